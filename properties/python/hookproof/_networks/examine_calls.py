"""Checks a declaration's calls, and measures what they update and which modules they enter."""

from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._networks import line_helpers as lines
from hookproof._networks.mistakes import reject
from hookproof._networks.model_helpers import modules_of, own_tensors
from hookproof._networks.trial import Trial, changes, state_of
from hookproof._networks.words import word_for


def check_outputs(trial: Trial, name: str, outputs: dict[str, Any]) -> None:
    for part, value in outputs.items():
        if isinstance(value, type):
            trial.not_compared.append(f"{part}, a {value.__name__}")
        elif isinstance(value, torch.Tensor) and value.isnan().any():
            reject(f"the output {part} is NaN on a fresh build. Change the model or its input.")
    if all(isinstance(value, type | None) for value in outputs.values()):
        reject(f"the call {name} returns nothing to compare. Return tensors, numbers or strings.")


def agree(trial: Trial, name: str, how: str, one: Any, other: Any) -> None:
    for kind, about, expected, actual in lines.differences(one, other):
        seen = actual if expected == "the twin's" else f"{actual} instead of {expected}"
        reject(
            f"two builds disagree in the call {name}{how}: the {kind} {about} was {seen}. "
            "hookproof seeds torch, NumPy and `random`. Seed or remove any other randomness."
        )


def examine_call(trial: Trial, name: str) -> None:
    one, other = trial.fresh(), trial.fresh()
    weights = [own_tensors(state.side, "_parameters").values() for state in (one, other)]
    if one.side.model is other.side.model or {*map(id, weights[0])} & {*map(id, weights[1])}:
        reject("`build` returned the same model twice. Make a new one each time, or a deep copy.")
    before, hooks = state_of(one), lines.hook_tables(one)
    first = trial.results(one, "run", name)
    check_outputs(trial, name, first["output"])
    when_run = changes(before, state_of(one))
    agree(trial, name, "", first, trial.results(other, "run", name))
    facts = trial.calls[name] = {"name": word_for(name), "updates_when_run": bool(when_run)}
    facts["installs_hooks"] = lines.hook_tables(one) != hooks
    trial.baselines["run", name, False] = first
    trial.updated.update(when_run)
    if not any(
        isinstance(v, torch.Tensor) and v.is_floating_point() for v in first["output"].values()
    ):
        return
    before = state_of(one)
    try:
        trained = trial.results(one, "train", name, may_fail=True)
    except Unavailable:
        raise
    except Exception:  # Many models cannot be trained through one of their calls.
        trial.not_compared.append(f"the gradients of {name}, since training through it raises")
        return
    # A model that is frozen as it is built may still train with an adapter.
    is_frozen = not any(trained["trainable"].values())
    facts["has_gradient"] = is_frozen or any(g is not None for g in trained["gradient"].values())
    when_trained = changes(before, state_of(one))
    facts["updates_when_trained"] = bool(when_trained)
    trial.updated.update(when_trained)
    if facts["has_gradient"]:
        agree(trial, name, " in training mode", trained, trial.results(other, "train", name))


def modules_entered(trial: Trial) -> tuple[list[str], list[str]]:
    """Returns each module that the calls enter, and the few that programs usually name."""
    state, seen = trial.fresh(), set()
    handle = nn.modules.module.register_module_forward_pre_hook(lambda m, _: seen.add(m))
    with handle:
        for name in trial.net.calls:
            trial.results(state, "run", name)
    modules = {
        path: module
        for path, module in modules_of(state.side.model)
        if word_for(path) == path and not isinstance(module, torch.jit.ScriptModule)
    }
    entered = [path for path, module in modules.items() if module in seen]
    lists = [path for path, m in modules.items() if isinstance(m, nn.ModuleList | nn.Sequential)]
    blocks = [p for p in entered if (p.rpartition(".")[0] or "root") in lists and p != "root"]
    outer = [p for p in blocks if not any(p.startswith(f"{other}.") for other in blocks)]
    leaves = [path for path in entered if next(modules[path].children(), None) is None]
    inner = [path for path in leaves if outer and path.startswith(f"{outer[-1]}.")] or leaves
    chosen = [*entered[:1], *outer[:2], *outer[-1:], *inner[:1], *inner[-1:]]
    return entered, [*dict.fromkeys(chosen)] or [*modules][:1]
