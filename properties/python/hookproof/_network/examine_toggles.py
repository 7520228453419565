"""Checks a declaration's toggles, and measures how each one works."""

import contextlib
import itertools
import sys
from collections import Counter, OrderedDict
from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._network.compare import differences
from hookproof._network.facts import ToggleFacts
from hookproof._network.inspection import hooks_in, inspect_
from hookproof._network.mistakes import reject
from hookproof._network.state import Refused, State
from hookproof._network.switching import disable_all, place
from hookproof._network.trial import Trial, changes, is_a_slip, state_of, users_traceback
from hookproof._network.words import names_in, word_for

MOST_OPTION_SETS = 16
HOLDERS = {dict, OrderedDict, list}
REGISTRIES = {"accelerate's": "accelerate", "diffusers'": "diffusers"}


def looks_of(state: State) -> dict[str, Any]:
    """Returns something for each module that differs if the module has been changed in any way."""
    found = {}
    for key, module in state.side.modules():
        own = vars(module)
        holders = [value for value in own.values() if value.__class__ in HOLDERS and value]
        held = [each.values() if isinstance(each, dict) else each for each in holders]
        tensors = [t for t in dict(own["_parameters"].items()).values() if t is not None]
        found[key] = (
            type(module),
            hooks_in(module),
            [*own, *map(id, own.values()), *map(id, itertools.chain(*held))],
            [(t._version, t.dtype, t.device, t.requires_grad) for t in tensors],
        )
    return found


def compiled_frames() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return sum(dynamo.counters[name].total() for name in ("frames", "stats")) if dynamo else 0


def uses_with(trial: Trial, name: str) -> list[tuple[str, str]]:
    """Returns each line that makes a call while the toggle is on, as its keyword and call."""
    uses = [("run", call) for call in trial.net.calls]
    if all(trial.net.toggles[each].trains for each in trial.with_needs(name)):
        uses += [("train", call) for call, facts in trial.facts.calls.items() if facts.has_gradient]
    return uses


def has_effect(trial: Trial, name: str, line: str, choices: dict[str, int]) -> bool:
    for use, call in uses_with(trial, name):
        results = []
        for is_on in (False, True):
            state = trial.prepared(name)
            if is_on:
                trial.switch(state, line, name, choices)
            if trial.net.toggles[name].is_moving and (not is_on or line == "imitate"):
                place(state)
            results.append(trial.results(state, use, call, may_fail=True))
            disable_all(state)
        # Freezing weights is an effect, but not of an adapter that begins at zero.
        is_adapter = len({len(each.get("trainable", ())) for each in results}) > 1
        kinds = {kind for kind, *_ in differences(*results)}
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
            if line == "imitate" and trial.net.toggles[name].is_moving:
                place(state)
            results = trial.results(state, use, call, may_fail=True)
            following = [torch.rand(2, device=d).tolist() for d in ("cpu", trial.device)]
            draws.append((results, following))
            disable_all(state)
        (own, own_next), (twin, twin_next) = draws
        if own_next != twin_next and differences(twin, own):
            found.append(f"{use} {word_for(call)}")
            trial.facts.not_compared.append(
                f"`{found[-1]}` with the reference of {name}, which draws other random numbers"
            )
    return found


def shared_by_all_models(classes: list[type]) -> object:
    return hooks_in(nn.modules.module), [vars(each).get("forward") for each in classes]


def note_hooks(facts: ToggleFacts, model: Any, added: list[Counter[str]]) -> None:
    facts.replaces_forward = any(each["place of forward"] for each in added)
    for table, registry in REGISTRIES.items():
        if any(each[table] for each in added):
            facts.kinds.append(registry)
            facts.replaces_forward = True
            # A pipeline takes accelerate's hooks off and puts them on again, and a probe with them.
            if isinstance(model, nn.Module) or registry != "accelerate":
                facts.registry = registry


def measure(trial: Trial, name: str, choices: dict[str, int]) -> None:
    toggle, call = trial.net.toggles[name], next(iter(trial.net.calls))
    facts, state = trial.facts.toggles[name], trial.prepared(name)
    bystander = trial.fresh() if toggle.changes_output and trial.checks else None
    before, compiled = looks_of(state), compiled_frames()
    buffers = state.side.tensors("_buffers").keys()
    classes = [its_class for its_class, *_ in before.values()]
    shared = shared_by_all_models(classes)
    trial.switch(state, "enable", name, choices)
    try:
        after = looks_of(state)
        facts.blocks = [key for key in before if after.get(key, before[key]) != before[key]]
        added = [after[key][1] - before[key][1] for key in facts.blocks]
        note_hooks(facts, state.side.model, added)
        facts.is_process_wide = after == before or shared_by_all_models(classes) != shared
        if bystander and not facts.is_process_wide:
            seen = trial.results(bystander, "run", call, may_fail=True)
            facts.is_process_wide = bool(differences(trial.baselines[call], seen))
        own = state.side.tensors("_buffers").keys() - buffers if toggle.changes_output else set()
        marks = state_of(state) if own else {}
        trial.results(state, "run", call, may_fail=True)
        facts.compiles = compiled_frames() > compiled
        if own and toggle.trains and trial.facts.calls[call].has_gradient:
            trial.results(state, "train", call, may_fail=True)
        facts.has_state = bool(own and own & {*changes(marks, state_of(state))})
        if toggle.disable:
            with contextlib.suppress(Refused):
                trial.switch(state, "disable", name, {})
                is_away = state.model_device() != state.home()
                facts.stays_on_device = is_away and "devices" in names_in(toggle.leaves)
    finally:
        disable_all(state)


def refusal_leaves_a_trace(trial: Trial, name: str) -> bool:
    seen = []
    for is_asked in (False, True):
        state = trial.prepared(name)
        try:
            with contextlib.suppress(Refused):
                if is_asked:
                    trial.switch(state, "enable", name, {})
            outputs = trial.results(state, "run", next(iter(trial.net.calls)), may_fail=True)
            disable_all(state)
            inspect_(state)
        except Unavailable:
            raise
        except Exception:
            return True
        seen.append(outputs | state.results)
    return bool(differences(seen[0], seen[1]))


def examine_refusal(trial: Trial, name: str, refusal: Refused) -> None:
    """The toggle is refused on a fresh build. That is right if this model does not support it."""
    error, toggles, facts = refusal.__cause__ or refusal, trial.net.toggles, trial.facts.toggles
    facts[name].is_refused = True
    if refusal_leaves_a_trace(trial, name):
        return  # The search will report it.
    is_nothing_left = all(
        any(facts[each].is_refused for each in trial.with_needs(other)) for other in toggles
    )
    if toggles[name].changes_output or is_nothing_left or is_a_slip(error):
        reject(
            f"the toggle {name} is refused on a fresh build, so it would never be checked. "
            f"Correct it, or say what it `needs`.{users_traceback(error)}"
        )
    cause = str(refusal).partition("\n")[0]
    trial.facts.not_compared.append(f"the toggle {name}, which is always refused ({cause})")


def changes_a_result(trial: Trial, name: str, choices: dict[str, int]) -> bool:
    toggle, facts = trial.net.toggles[name], trial.facts.toggles[name]
    if facts.is_process_wide and not toggle.disable:
        call = next(iter(trial.net.calls))
        if differences(trial.baselines[call], trial.results(trial.fresh(), "run", call)):
            reject(f"the toggle {name} changes other models' results too, so it needs a `disable`.")
    if toggle.reference and not facts.unlike_reference:
        facts.unlike_reference = unlike_reference(trial, name, choices)
    lines = ["enable", "imitate"] if toggle.reference else ["enable"]
    return any(has_effect(trial, name, line, choices) for line in lines)


def examine_toggle(trial: Trial, name: str) -> None:
    toggle = trial.net.toggles[name]
    must_change = trial.checks and (toggle.changes_output or toggle.reference)
    indices = itertools.product(*(range(len(choices)) for choices in toggle.options.values()))
    is_measured, refusal = False, None
    for each in itertools.islice(indices, MOST_OPTION_SETS):
        choices = dict(zip(toggle.options, each, strict=True))
        try:
            if not is_measured:
                measure(trial, name, choices)
            is_measured = True
            if not must_change or changes_a_result(trial, name, choices):
                return
        except Refused as error:
            refusal = error
        except Unavailable:
            raise
        except Exception:  # The search will report it.
            return
    if is_measured:
        reject(
            f"the toggle {name} has changes_output=True, but changes no call's result, so the "
            "twin would hide a feature that does nothing. Make it do something. A new LoRA "
            "starts at zero, for example, unless it has init_lora_weights=False."
        )
    if refusal and trial.checks:
        examine_refusal(trial, name, refusal)
