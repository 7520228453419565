"""Measures what the engine needs to know of a network, and may check its declaration on the way.

This runs in a process of its own, because it uses the device and backward passes.
"""

import gc
import resource
import sys

from hookproof._network.configuring import parts_of_model
from hookproof._network.derived import Derived, derived_of
from hookproof._network.examine_calls import choose_blocks, examine_call, examine_sequences
from hookproof._network.examine_toggles import examine_toggle
from hookproof._network.facts import Facts
from hookproof._network.mistakes import reject
from hookproof._network.state import Side
from hookproof._network.trial import Trial
from hookproof._network.words import word_for


def peak_kilobytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def classes_by_file(side: Side, derived: Derived | None) -> dict[str, set[str]]:
    """Leaves out torch's layers, unless one of those is the architecture."""
    found: dict[str, set[str]] = {}
    for kind in dict.fromkeys([type(side.model), *(type(module) for _, module in side.modules())]):
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        is_under_test = derived and kind.__name__ == derived.class_name
        if file and (is_under_test or not kind.__module__.startswith(("torch.", "hookproof."))):
            found.setdefault(file, set()).add(kind.__name__)
    return found


def examine(trial: Trial, is_brief: bool = False) -> Facts:
    """Raises Unavailable for a mistake. With `is_brief`, it leaves out what only pairs of toggles
    and disturbances need."""
    net, facts, derived = trial.net, trial.facts, derived_of(trial.net)
    for call in net.calls if trial.checks else ():
        # It may import a library, so its time and memory are no measure.
        trial.baselines[call] = trial.results(trial.fresh(), "run", call)
    gc.freeze()
    facts.seconds, start = 0, peak_kilobytes()
    trained = [*net.calls][: 1 if is_brief else None]
    entered = {path for call in net.calls for path in examine_call(trial, call, call in trained)}
    if trial.checks:
        examine_sequences(trial)
    side = trial.fresh().side
    weights = side.tensors("_parameters")
    classes = [type(each).__name__ for each in (side.model, *side.roots().values())]
    classes += [derived.class_name] if derived else []
    facts.traits |= {f"class={word_for(name)}" for name in classes}
    if len({*map(id, weights.values())}) < len(weights):
        facts.traits.add("tied")
    if len({(key.rpartition(".")[0], id(each)) for key, each in weights.items()}) < len(weights):
        facts.traits.add("twice-named")
    tensors = {id(each): each for each in side.tensors("_parameters", "_buffers").values()}
    size = 2 * sum(each.numel() * each.element_size() for each in tensors.values()) >> 20
    facts.megabytes = max(size, (peak_kilobytes() - start) // 2 >> 10 if trial.checks else 0)
    facts.classes, facts.parts = classes_by_file(side, derived), parts_of_model(side)
    facts.modules = [path for path, _ in side.modules()]
    facts.blocks = [*net.blocks] or choose_blocks(side, entered)
    if trial.checks and (unknown := {*net.blocks} - {*facts.modules}):
        reject(f"`blocks` names {min(unknown)}, which is no module's path.")
    facts.modules += net.blocks
    roots = side.roots().values()
    facts.can_save_pretrained = any(hasattr(root, "save_pretrained") for root in roots)
    del side, roots, weights, tensors
    for name, toggle in net.toggles.items():
        if is_brief:
            facts.toggles[name].stays_on_device = toggle.is_moving and "devices" in toggle.leaves
            continue
        if derived:  # A toggle that the user has added may have a mistake.
            trial.checks = name not in derived.toggles or not toggle._origin
        examine_toggle(trial, name)
        touched = [key for key in facts.toggles[name].blocks if key in entered]
        facts.toggles[name].blocks = [*dict.fromkeys([*touched[:1], *touched[-1:]])]
    holders = [name for name, its in facts.toggles.items() if its.has_state]
    if net.rank_count > 1 and (holders or facts.has_hidden_state):
        when = "" if facts.has_hidden_state else f" beside {', '.join(holders)}"
        facts.not_compared.append(
            f"ranks that have different inputs{when}, since calls update state that a twin cannot "
            "put back. Those ranks get the same inputs"
        )
    return facts
