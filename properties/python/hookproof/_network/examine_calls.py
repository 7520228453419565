"""Checks a declaration's calls, and measures what they update and which modules they enter."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._network import process
from hookproof._network.calls import run
from hookproof._network.compare import differences, tensor_error
from hookproof._network.inspection import hook_tables, repeat
from hookproof._network.mistakes import reject
from hookproof._network.state import Side, State
from hookproof._network.switching import place, renew
from hookproof._network.trial import Trial
from hookproof._network.updates import Place, changes, digests, is_registered, owners
from hookproof._network.values import Held, kept
from hookproof._network.words import word_for


def check_outputs(trial: Trial, name: str, outputs: dict[str, Any]) -> None:
    for part, value in outputs.items():
        if isinstance(value, type) and not any(key.startswith(f"{part}.") for key in outputs):
            trial.facts.not_compared.append(f"{part}, a {value.__name__} that holds no tensor")
        elif torch.is_tensor(value) and not isinstance(part, Held) and value.isnan().any():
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


def outputs_differ(one: Any, other: Any) -> bool:
    return bool(differences({"output": one["output"]}, {"output": other["output"]}))


def updates_of(
    trial: Trial, state: State, line: str, name: str, before: dict[Place, Any]
) -> set[Place]:
    """Returns what the call, which has just been made for the first time, has updated.

    Many modules keep an attribute that no result depends on, or that each call sets anew. Such an
    attribute counts only if another call then gives other results, or the same one changes it
    again.
    """
    first, after = state.results, digests(state, only_tensors=not trial.checks)
    changed = changes(before, after)
    modules = {key: owner for key, owner, _ in owners(state)}
    registered = {(key, its) for key, its in changed if is_registered(modules[key], its)}
    if not trial.checks:
        return registered
    state.observations.clear()
    again = trial.results(state, line, name, may_fail=line == "train")
    if changes(after, digests(state)) or outputs_differ(first, again):
        return changed | changes(after, digests(state)) | {("", "")}
    for other in trial.baselines if changed - registered else ():
        if outputs_differ(trial.baselines[other], trial.results(state, "run", other)):
            return changed
    return registered


@contextlib.contextmanager
def noting_entries(seen: set[nn.Module], traits: set[str]) -> Iterator[None]:
    running: set[nn.Module] = set()

    def enter(module: nn.Module, _: Any) -> None:
        if module in running:
            traits.add("reentered")
        seen.add(module)
        running.add(module)

    with (
        nn.modules.module.register_module_forward_pre_hook(enter),
        nn.modules.module.register_module_forward_hook(lambda module, *_: running.discard(module)),
    ):
        yield


def examine_call(trial: Trial, name: str, trains: bool) -> list[str]:
    """Returns the paths of the modules that the call enters, and that a line can name."""
    facts, one, seen = trial.facts.calls[name], trial.fresh(), set[nn.Module]()
    other = second_build(trial, one) if trial.checks else None
    before, hooks = digests(one, only_tensors=not trial.checks), hook_tables(one)
    process.seed(name, trial.device)
    undrawn = process.random_state(trial.device)
    with noting_entries(seen, trial.facts.traits):
        first = trial.baselines[name] = trial.results(one, "run", name)
    facts.calls_model = any(module is one.side.model for module in seen)
    facts.draws = first["process"]["random state"] != undrawn
    facts.installs_hooks = hook_tables(one) != hooks
    when_run = updates_of(trial, one, "run", name, before)
    facts.updates_when_run = bool(when_run)
    trial.facts.updated |= when_run
    if other:
        check_outputs(trial, name, first["output"])
        agree(name, "", first, trial.results(other, "run", name))
        if any(toggle.is_moving for toggle in trial.net.toggles.values()):
            check_on_the_accelerator(trial, name)
    outputs = first["output"].values()
    if trains and any(isinstance(v, torch.Tensor) and v.is_floating_point() for v in outputs):
        examine_training(
            trial, name, *((trial.fresh(), trial.fresh()) if other and when_run else (one, other))
        )
    seen = {module for module in seen if not isinstance(module, torch.jit.ScriptModule)}
    return [
        path for path, module in one.side.modules() if module in seen and word_for(path) == path
    ]


def examine_training(trial: Trial, name: str, one: State, other: State | None) -> None:
    facts, before = trial.facts.calls[name], digests(one, only_tensors=not trial.checks)
    try:
        trained = trial.results(one, "train", name, may_fail=True)
        when_trained = updates_of(trial, one, "train", name, before)
    except Unavailable:
        raise
    except Exception:  # Many models cannot be trained through one of their calls.
        if trial.checks:
            unchecked = f"the gradients of {name}, since training through it raises"
            trial.facts.not_compared.append(unchecked)
        return
    # A model that is frozen as it is built may still train with an adapter.
    is_frozen = not any(trained["trainable"].values())
    facts.has_gradient = is_frozen or any(g is not None for g in trained["gradient"].values())
    facts.updates_when_trained = bool(when_trained)
    # Training may have left a layer out at random. It would have updated what its like have.
    classes = {key: type(owner) for key, owner, _ in owners(one)}
    alike = {(classes.get(key), its) for key, its in when_trained}
    trial.facts.updated |= {
        (key, its) for key in classes for cls, its in alike if cls is classes[key]
    }
    if facts.has_gradient and other:
        agree(name, " in training mode", trained, trial.results(other, "train", name))


def examine_sequences(trial: Trial) -> None:
    """Measures what the plain model does from call to call, which no toggle is blamed for."""
    facts, calls, state = trial.facts, [*trial.net.calls], trial.fresh()
    for inputs, name in [(0, name) for name in calls] + [(1, name) for name in calls]:
        earlier = {key: (tensor, kept(tensor)) for key, tensor in state.returned.items()}
        with trial.step(f"the call {name}", "It must work after the other calls too."):
            run(state, name, inputs)
        facts.reused |= {k for k, (now, was) in earlier.items() if tensor_error(was, kept(now))}
    updating = [name for name in calls if facts.calls[name].updates_when_run]
    for name in updating:
        state.observations.clear()
        with trial.step(f"the call {name}", "It must work again and again."):
            repeat(state, name)
        facts.growing |= {name for kind, *_ in state.observations if kind == "more-memory"}
    for name in updating:
        one, other = trial.fresh(), trial.fresh()
        for each in (one, other):
            trial.results(each, "run", name)
        renew(other)
        pairs = ([trial.results(each, "run", call) for each in (one, other)] for call in calls)
        facts.has_hidden_state |= any(outputs_differ(*pair) for pair in pairs)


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
