"""Checks a declaration's toggles, and measures how each one works."""

import contextlib
import itertools
import sys
from collections import Counter, OrderedDict
from typing import Any

import torch
from torch import nn

from hookproof._errors import Unavailable
from hookproof._network.blame import Refused
from hookproof._network.compare import Leeway, differences
from hookproof._network.derived import derived_of
from hookproof._network.examine_calls import outputs_differ
from hookproof._network.facts import ToggleFacts
from hookproof._network.inspection import hooks_in, inspect_
from hookproof._network.mistakes import reject
from hookproof._network.ranks import is_sharded
from hookproof._network.state import State
from hookproof._network.switching import disable_all, place
from hookproof._network.trial import Trial, users_traceback
from hookproof._network.updates import changes, digests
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
        if kinds - {"process", *(["trainable"] if is_adapter else [])}:
            return True
    return False


def unlike_reference(trial: Trial, name: str, choices: dict[str, int]) -> list[str]:
    """Returns the lines in which the toggle and its reference draw other random numbers.

    A skipped block still draws for its dropout, and a deleted one does not.
    """
    toggle, found = trial.net.toggles[name], []
    for use, call in uses_with(trial, name):
        results = []
        for line in ("enable", "imitate", ""):
            state = trial.prepared(name)
            if line:
                trial.switch(state, line, name, choices)
            if line != "enable" and toggle.is_moving:
                place(state)
            results.append(trial.results(state, use, call, may_fail=True))
            disable_all(state)
        own, twin, plain = (each.pop("process")["random state"] for each in results)
        if own == twin or not differences(results[1], results[0], Leeway(toggle.rtol, toggle.atol)):
            continue
        line = f"{use} {word_for(call)}"
        if toggle.other_draws:
            found.append(line)
            unchecked = f"`{line}` with the reference of {name}, which draws other random numbers"
            trial.facts.not_compared.append(unchecked)
        # If the toggle alone draws more than the plain model, the search reports its results.
        elif twin != plain:
            raise Unavailable(
                f"the reference of {name} draws other random numbers than the toggle in `{line}`, "
                "so the two cannot be compared. Make them draw alike. If the difference is meant, "
                "pass other_draws=True, and the toggle is compared with itself there."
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


def weights_of(state: State) -> list[dict[str, Any]]:
    """Returns the parameters' forms, their classes, and whether they are trained."""
    weights = state.side.tensors("_parameters").items()
    ways = (lambda w: (w.shape, w.dtype), type, lambda w: w.requires_grad)
    return [{name: way(weight) for name, weight in weights} for way in ways]


def note_weights(trial: Trial, name: str, state: State, before: list[dict[str, Any]]) -> None:
    toggle, facts = trial.net.toggles[name], trial.facts.toggles[name]
    changed = [was != now for was, now in zip(before, weights_of(state), strict=True)]
    facts.adds_weights = changed[0] and not (toggle.is_moving or toggle.synchronises)
    facts.needs_new_optimizer = any(changed[:2]) or name in state.side.loops
    facts.changes_weights, facts.is_loop = any(changed), name in state.side.loops
    facts.shards = changed[1] and any(is_sharded(module) for _, module in state.side.modules())


def enabled(trial: Trial, name: str, choices: dict[str, int]) -> State:
    state = trial.prepared(name)
    trial.switch(state, "enable", name, choices)
    return state


def is_kept_on(trial: Trial, state: State, name: str) -> bool:
    try:
        trial.switch(state, "disable", name, {})
    except Refused:
        return True
    return False


def has_state(
    trial: Trial, name: str, state: State, first: Any, marks: Any, plain: set[Any]
) -> bool:
    """Whether calls update something of the toggle's own. `first` has the first call's results, and
    `marks` the digests from before it. `plain` has the places that the model has without it."""
    calls, facts = [*trial.net.calls], trial.facts.calls
    again = trial.results(state, "run", calls[0], may_fail=True)
    if not facts[calls[0]].updates_when_run and outputs_differ(first, again):
        return True
    own = {*state.side.tensors("_parameters", "_buffers")}
    places = {
        (key, its)
        for key, its in marks.keys() - plain
        if f"{key}.{its}".removeprefix("root.") in own
    }
    for use, call in uses_with(trial, name)[1:] if places else ():
        trial.results(state, use, call, may_fail=True)
    return bool(places and places & changes(marks, digests(state)))


def check_tolerance(trial: Trial, name: str) -> None:
    toggle = trial.net.toggles[name]
    for call, results in trial.baselines.items() if toggle.rtol or toggle.atol else ():
        outputs = results["output"]
        zeros = {
            key: torch.zeros_like(v) if torch.is_tensor(v) else v for key, v in outputs.items()
        }
        sides = {"output": outputs}, {"output": zeros}
        if differences(*sides) and not differences(*sides, Leeway(toggle.rtol, toggle.atol)):
            reject(
                f"the tolerance of {name} is so wide that the call {call} could return zeros. "
                "Narrow it, or give the toggle a `reference`."
            )


def measure(trial: Trial, name: str, choices: dict[str, int]) -> None:
    toggle, call = trial.net.toggles[name], next(iter(trial.net.calls))
    facts, state = trial.facts.toggles[name], trial.prepared(name)
    may_have_state = trial.checks and (toggle.changes_output or toggle.reference)
    bystander = trial.fresh() if toggle.changes_output and trial.checks else None
    before, compiled = looks_of(state), compiled_frames()
    plain = digests(state).keys() if may_have_state else None
    classes = [its_class for its_class, *_ in before.values()]
    shared, weights = shared_by_all_models(classes), weights_of(state)
    trial.switch(state, "enable", name, choices)
    try:
        after = looks_of(state)
        facts.blocks = [key for key in before if after.get(key, before[key]) != before[key]]
        added = [after[key][1] - before[key][1] for key in facts.blocks]
        note_hooks(facts, state.side.model, added)
        note_weights(trial, name, state, weights)
        is_unseen = after == before and name not in state.side.loops
        facts.is_process_wide = is_unseen or shared_by_all_models(classes) != shared
        if bystander and not facts.is_process_wide:
            seen = trial.results(bystander, "run", call, may_fail=True)
            facts.is_process_wide = bool(differences(trial.baselines[call], seen))
        marks = {} if plain is None else digests(state)
        first = trial.results(state, "run", call, may_fail=True)
        facts.compiles = compiled_frames() > compiled
        if plain is not None:
            facts.has_state = has_state(trial, name, state, first, marks, {*plain})
        if toggle.disable and is_kept_on(trial, state, name):
            facts.is_never_disabled = trial.checks and is_kept_on(
                trial, enabled(trial, name, choices), name
            )
        elif toggle.disable:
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
    if toggles[name].changes_output or is_nothing_left:
        reject(
            f"the toggle {name} is refused on a fresh build, so it would never be checked. "
            f"Correct it or its settings, or say what it `needs`.{users_traceback(error)}"
        )
    trial.facts.not_compared.append(f"the toggle {name}, which is always refused")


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
    if trial.checks:
        check_tolerance(trial, name)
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
    elif refusal and derived_of(trial.net):
        trial.facts.toggles[name].is_refused = True
