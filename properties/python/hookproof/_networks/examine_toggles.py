"""Checks a declaration's toggles, and measures how each one works."""

import contextlib
import itertools
import sys
from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._networks import line_helpers as lines
from hookproof._networks.declaration import Toggle
from hookproof._networks.mistakes import reject
from hookproof._networks.model_helpers import Refused, State, device_of, modules_of, own_tensors
from hookproof._networks.trial import Trial, changes, is_a_slip, state_of, users_traceback
from hookproof._networks.words import word_for

MOST_OPTION_SETS = 16
REGISTRIES = {"accelerate's": "accelerate", "diffusers'": "diffusers"}


def looks_of(state: State) -> dict[str, Any]:
    """Returns something for each module that differs if the module has been changed in any way."""
    return {
        state.side.keys.get(module, path): (
            type(module),
            lines.hooks_in(module),
            [
                (name, id(value))
                for name, value in [*vars(module).items(), *module._modules.items()]
            ],
            [
                (id(t), t._version, t.dtype, t.device, t.requires_grad)
                for t in module.parameters(False)
            ],
        )
        for path, module in modules_of(state.side.model)
    }


def compiled_frames() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return sum(dynamo.counters[name].total() for name in ("frames", "stats")) if dynamo else 0


def uses_with(trial: Trial, name: str) -> list[tuple[str, str]]:
    """Returns each line that makes a call while the toggle is on, as its keyword and call."""
    uses = [("run", call) for call in trial.net.calls]
    if all(trial.net.toggles[each].trains for each in trial.with_needs(name)):
        uses += [("train", call) for call in trial.calls if trial.calls[call].get("has_gradient")]
    return uses


def has_effect(trial: Trial, name: str, line: str, choices: dict[str, int]) -> bool:
    for use, call in uses_with(trial, name):
        results = []
        for is_on in (False, True):
            state = trial.prepared(name)
            if is_on:
                trial.switch(state, line, name, choices)
            if lines.moves(trial.net.toggles[name]) and (not is_on or line == "imitate"):
                lines.place(state)
            results.append(trial.results(state, use, call, may_fail=True))
            lines.disable_all(state)
        # Freezing weights is an effect, but not of an adapter that begins at zero.
        is_adapter = len({len(each.get("trainable", ())) for each in results}) > 1
        kinds = {kind for kind, *_ in lines.differences(*results)}
        if kinds - ({"trainable"} if is_adapter else set()):
            return True
    return False


def unlike_reference(trial: Trial, name: str, choices: dict[str, int]) -> list[str]:
    """Returns the lines in which the toggle and its reference draw other random numbers.

    A skipped block still draws for its dropout, and a deleted one does not.
    """
    found = []
    for use, call in uses_with(trial, name):
        draws = []
        for line in ("enable", "imitate"):
            state = trial.prepared(name)
            trial.switch(state, line, name, choices)
            if line == "imitate" and lines.moves(trial.net.toggles[name]):
                lines.place(state)
            results = trial.results(state, use, call, may_fail=True)
            draws.append(
                (results, [torch.rand(2, device=d).tolist() for d in ("cpu", trial.device)])
            )
            lines.disable_all(state)
        (own, own_next), (twin, twin_next) = draws
        if own_next != twin_next and lines.differences(twin, own):
            found.append(f"{use} {word_for(call)}")
            trial.not_compared.append(
                f"`{found[-1]}` with the reference of {name}, which draws other random numbers"
            )
    return found


def changes_other_models(trial: Trial) -> bool:
    call = next(iter(trial.net.calls))
    return bool(
        lines.differences(
            trial.baseline("run", call, False), trial.results(trial.fresh(), "run", call)
        )
    )


def measure(trial: Trial, name: str, choices: dict[str, int], facts: dict[str, Any]) -> None:
    toggle, call = trial.net.toggles[name], next(iter(trial.net.calls))
    state, bystander = trial.prepared(name), trial.fresh()
    before, compiled = looks_of(state), compiled_frames()
    buffers = own_tensors(state.side, "_buffers").keys()
    shared = (
        lines.hooks_in(nn.modules.module),
        [(m, vars(m).get("forward")) for m, *_ in before.values()],
    )
    trial.switch(state, "enable", name, choices)
    try:
        after = looks_of(state)
        touched = [key for key in before if after.get(key, before[key]) != before[key]]
        facts["blocks"] = touched
        used = [after[key][1] - before[key][1] for key in touched]
        facts["replaces_forward"] = any(each["place of forward"] for each in used)
        for table, registry in REGISTRIES.items():
            if any(each[table] for each in used):
                facts |= {"registry": registry, "replaces_forward": True}
        now = (
            lines.hooks_in(nn.modules.module),
            [(m, vars(m).get("forward")) for m, _ in shared[1]],
        )
        facts["is_process_wide"] = after == before or now != shared
        if toggle.changes_output and not facts["is_process_wide"]:
            seen = trial.results(bystander, "run", call, may_fail=True)
            facts["is_process_wide"] = bool(
                lines.differences(trial.baseline("run", call, False), seen)
            )
        marks, hooks = state_of(state), lines.library_hooks(state.side.model)
        trial.results(state, "run", call, may_fail=True)
        # A pipeline's model offloading removes all of accelerate's hooks after each call.
        if hooks and not {*map(id, hooks)} & {*map(id, lines.library_hooks(state.side.model))}:
            facts["registry"] = ""
        facts["compiles"] = compiled_frames() > compiled
        if toggle.changes_output and (own := own_tensors(state.side, "_buffers").keys() - buffers):
            if toggle.trains and trial.calls[call].get("has_gradient"):
                trial.results(state, "train", call, may_fail=True)
            facts["has_state"] = bool(own & {*changes(marks, state_of(state))})
        if toggle.disable:
            with contextlib.suppress(Refused):
                trial.switch(state, "disable", name, {})
                facts["stays_on_device"] = "devices" in facts["leaves"] and device_of(
                    state
                ) != lines.home_of(state)
    finally:
        lines.disable_all(state)


def refusal_leaves_a_trace(trial: Trial, name: str) -> bool:
    seen = []
    for is_asked in (False, True):
        state = trial.prepared(name)
        try:
            with contextlib.suppress(Refused):
                if is_asked:
                    trial.switch(state, "enable", name, {})
            outputs = trial.results(state, "run", next(iter(trial.net.calls)), may_fail=True)
            lines.disable_all(state)
            lines.inspect_(state)
        except Unavailable:
            raise
        except Exception:
            return True
        seen.append(outputs | state.results)
    return bool(lines.differences(seen[0], seen[1]))


def examine_refusal(trial: Trial, name: str, refusal: Refused) -> dict[str, Any]:
    """The toggle is refused on a fresh build. That is right if this model does not support it."""
    error = refusal.__cause__ or refusal
    trial.refused.add(name)
    if refusal_leaves_a_trace(trial, name):
        return {"is_refused": True}  # The search will report it.
    toggles = trial.net.toggles
    is_nothing_left = all(trial.refused & {*trial.with_needs(other)} for other in toggles)
    if toggles[name].changes_output or is_nothing_left or is_a_slip(error):
        reject(
            f"the toggle {name} is refused on a fresh build, so it would never be checked. "
            f"Correct it, or say what it `needs`.{users_traceback(error)}"
        )
    cause = str(refusal).partition("\n")[0]
    trial.not_compared.append(f"the toggle {name}, which is always refused ({cause})")
    return {"is_refused": True}


def examine_toggle(trial: Trial, name: str, toggle: Toggle, leaves: list[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {"leaves": leaves}
    indices = itertools.product(*(range(len(choices)) for choices in toggle.options.values()))
    is_measured, refusal = False, None
    for each in itertools.islice(indices, MOST_OPTION_SETS):
        choices = dict(zip(toggle.options, each, strict=True))
        try:
            if not is_measured:
                measure(trial, name, choices, facts)
            is_measured = True
            if not (toggle.changes_output or toggle.reference):
                break
            if facts["is_process_wide"] and not toggle.disable and changes_other_models(trial):
                reject(
                    f"the toggle {name} changes other models' results too, so it needs a `disable`."
                )
            if toggle.reference and "unlike_reference" not in facts:
                facts["unlike_reference"] = unlike_reference(trial, name, choices)
            if any(
                has_effect(trial, name, line, choices)
                for line in ["enable", *["imitate"] * bool(toggle.reference)]
            ):
                break
        except Refused as error:
            refusal = error
        except Unavailable:
            raise
        except Exception:  # The search will report it.
            break
    else:
        if not is_measured and refusal:
            return examine_refusal(trial, name, refusal)
        reject(
            f"the toggle {name} has changes_output=True, but changes no call's result, so the "
            "twin would hide a feature that does nothing. Make it do something. A new LoRA "
            "starts at zero, for example, unless it has init_lora_weights=False."
        )
    del facts["leaves"]
    return facts
