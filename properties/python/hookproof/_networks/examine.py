"""Checks a declaration by running it, and measures what the engine needs to know of it.

This runs in a process of its own, because it uses the device and backward passes.
"""

import gc
import resource
from typing import Any

import torch

from hookproof._networks import line_helpers as lines
from hookproof._networks.declaration import Network
from hookproof._networks.examine_calls import examine_call, modules_entered
from hookproof._networks.examine_toggles import examine_toggle
from hookproof._networks.model_helpers import modules_of, own_tensors
from hookproof._networks.trial import Trial


def examine(
    net: Network, device: torch.device, seconds: float, leaves: dict[str, list[str]]
) -> dict[str, Any]:
    """Returns the fields of NetworkInfo that are measured. Raises Unavailable for a mistake."""
    trial = Trial(net, device, seconds)
    for call in net.calls:
        trial.results(trial.fresh(), "run", call)  # It may import a library.
    gc.freeze()
    trial.slowest = 0
    start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    entered, blocks = modules_entered(trial)
    for call in net.calls:
        examine_call(trial, call)
        if any(map(lines.moves, net.toggles.values())):
            trial.baseline("run", call, True)
    state = trial.fresh()
    weights = {*own_tensors(state.side, "_parameters", "_buffers").values()}
    size = 2 * sum(weight.numel() * weight.element_size() for weight in weights) >> 20
    peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) // 2 >> 10
    modules = [path for path, _ in modules_of(state.side.model)]
    roots = lines.roots_of(state.side.model).values()
    can_save_pretrained = any(hasattr(root, "save_pretrained") for root in roots)
    del state, weights, roots
    toggles = {}
    for name, toggle in net.toggles.items():
        facts = toggles[name] = examine_toggle(trial, name, toggle, leaves[name])
        touched = [key for key in facts.get("blocks", ()) if key in entered]
        facts["blocks"] = [*dict.fromkeys([*touched[:1], *touched[-1:]])]
    return {
        "toggles": toggles,
        "calls": [*trial.calls.values()],
        "modules": modules,
        "blocks": blocks,
        "can_save_pretrained": can_save_pretrained,
        "updated": sorted(trial.updated),
        "not_compared": "; ".join(trial.not_compared),
        "seconds": 2 * trial.slowest,
        "megabytes": max(size, peak),
    }
