"""Checks a declaration's calls, and measures what they update and which modules they enter."""

from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._network.calls import run
from hookproof._network.compare import differences
from hookproof._network.inspection import hook_tables
from hookproof._network.mistakes import reject
from hookproof._network.state import Side, State
from hookproof._network.switching import place
from hookproof._network.trial import Trial, changes, state_of
from hookproof._network.words import word_for


def check_outputs(trial: Trial, name: str, outputs: dict[str, Any]) -> None:
    for part, value in outputs.items():
        if isinstance(value, type):
            trial.facts.not_compared.append(f"{part}, a {value.__name__}")
        elif isinstance(value, torch.Tensor) and value.isnan().any():
            reject(f"the output {part} is NaN on a fresh build. Change the model or its input.")
    if all(isinstance(value, type | None) for value in outputs.values()):
        reject(f"the call {name} returns nothing to compare. Return tensors, numbers or strings.")


def agree(name: str, how: str, one: Any, other: Any) -> None:
    for kind, about, expected, actual in differences(one, other):
        seen = actual if expected == "the twin's" else f"{actual} instead of {expected}"
        reject(
            f"two builds disagree in the call {name}{how}: the {kind} {about} was {seen}. "
            "hookproof seeds torch, NumPy and `random`. Seed or remove any other randomness."
        )


def second_build(trial: Trial, one: State) -> State:
    other = trial.fresh()
    weights = [state.side.tensors("_parameters").values() for state in (one, other)]
    if one.side.model is other.side.model or {*map(id, weights[0])} & {*map(id, weights[1])}:
        reject("`build` returned the same model twice. Make a new one each time, or a deep copy.")
    return other


def check_on_the_accelerator(trial: Trial, name: str) -> None:
    state, advice = (
        trial.fresh(),
        "The model was on the accelerator, so move the inputs to `device`.",
    )
    with trial.step("moving the model", "It must be able to go to the accelerator."):
        place(state)
    with trial.step(f"the call {name}", advice):
        run(state, name)


def examine_call(trial: Trial, name: str) -> list[str]:
    """Returns the paths of the modules that the call enters, and that a line can name."""
    facts, one, seen = trial.facts.calls[name], trial.fresh(), set()
    other = second_build(trial, one) if trial.checks else None
    before, hooks = state_of(one), hook_tables(one)
    with nn.modules.module.register_module_forward_pre_hook(lambda module, _: seen.add(module)):
        first = trial.baselines[name] = trial.results(one, "run", name)
    when_run = changes(before, state_of(one))
    facts.updates_when_run, facts.installs_hooks = bool(when_run), hook_tables(one) != hooks
    trial.facts.updated.update(when_run)
    if other:
        check_outputs(trial, name, first["output"])
        agree(name, "", first, trial.results(other, "run", name))
        if any(toggle.is_moving for toggle in trial.net.toggles.values()):
            check_on_the_accelerator(trial, name)
    if any(isinstance(v, torch.Tensor) and v.is_floating_point() for v in first["output"].values()):
        examine_training(trial, name, one, other)
    seen = {module for module in seen if not isinstance(module, torch.jit.ScriptModule)}
    return [
        path for path, module in one.side.modules() if module in seen and word_for(path) == path
    ]


def examine_training(trial: Trial, name: str, one: State, other: State | None) -> None:
    facts, before = trial.facts.calls[name], state_of(one)
    try:
        trained = trial.results(one, "train", name, may_fail=True)
    except Unavailable:
        raise
    except Exception:  # Many models cannot be trained through one of their calls.
        if trial.checks:
            trial.facts.not_compared.append(
                f"the gradients of {name}, since training through it raises"
            )
        return
    # A model that is frozen as it is built may still train with an adapter.
    is_frozen = not any(trained["trainable"].values())
    facts.has_gradient = is_frozen or any(g is not None for g in trained["gradient"].values())
    when_trained = changes(before, state_of(one))
    facts.updates_when_trained = bool(when_trained)
    trial.facts.updated.update(when_trained)
    if facts.has_gradient and other:
        agree(name, " in training mode", trained, trial.results(other, "train", name))


def choose_blocks(side: Side, seen: set[str]) -> list[str]:
    """Returns the few of the modules that calls enter which programs usually name."""
    modules = dict(side.modules())
    entered = [path for path in modules if path in seen]
    lists = [path for path, m in modules.items() if isinstance(m, nn.ModuleList | nn.Sequential)]
    blocks = [p for p in entered if (p.rpartition(".")[0] or "root") in lists and p != "root"]
    outer = [p for p in blocks if not any(p.startswith(f"{other}.") for other in blocks)]
    leaves = [path for path in entered if next(modules[path].children(), None) is None]
    inner = [path for path in leaves if outer and path.startswith(f"{outer[-1]}.")] or leaves
    chosen = [*entered[:1], *outer[:2], *outer[-1:], *inner[:1], *inner[-1:]]
    return [*dict.fromkeys(chosen)] or [*modules][:1]
