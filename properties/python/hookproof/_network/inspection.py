"""The lines that look for what toggles leave behind: changes to the model, hooks and memory."""

import collections
import ctypes
import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from hookproof._network import process, training
from hookproof._network.calls import call
from hookproof._network.compare import differences_in
from hookproof._network.state import State, own_forward
from hookproof._network.switching import disable, enable
from hookproof._network.values import kept
from hookproof._network.verifying import look_for_kept_hooks

# Something has leaked only if it grows with each of this many repeats. A cache fills up sooner.
REPEATS = 32
# The allocator's own count varies by less than this from one repeat to the next.
HEAP_NOISE_BYTES = 64 * 1024
LIBC = ctypes.CDLL(None)


def has_other_forward(module: nn.Module) -> bool:
    """Libraries put the module's own forward back as an attribute, which is no hook."""
    forward = vars(module).get("forward")
    is_own = getattr(forward, "__func__", None) is own_forward(module)
    if forward is None or isinstance(forward, torch.ScriptMethod):
        return False
    return not (is_own and forward.__self__ is module)


def count_accelerates(hook: Any) -> int:
    return sum(map(count_accelerates, hook.hooks)) if hasattr(hook, "hooks") else hook is not None


def hooks_in(owner: Any) -> collections.Counter[str]:
    """Counts a module's hooks by table, or for the Python module of nn.Module the global ones."""
    own = vars(owner)
    found = {
        name: len(table)
        for name, table in own.items()
        if name[-6:] == "_hooks" and name[0] == "_" and isinstance(table, dict) and table
    }
    if isinstance(owner, nn.Module):
        weights = [w for _, w in owner._parameters.items() if isinstance(w, torch.Tensor)]
        for name in ("_backward_hooks", "_post_accumulate_grad_hooks") if weights else ():
            found[f"a parameter's {name}"] = sum(len(getattr(w, name, None) or ()) for w in weights)
        found["accelerate's"] = count_accelerates(own.get("_hf_hook"))
        found["diffusers'"] = len(getattr(own.get("_diffusers_hook"), "hooks", ()))
        found["place of forward"] = "forward" in own and has_other_forward(owner)
    return collections.Counter({name: int(count) for name, count in found.items() if count})


def hook_tables(state: State) -> dict[str, collections.Counter[str]]:
    tables = {key: hooks_in(module) for key, module in state.side.modules()}
    return tables | {"all modules": hooks_in(nn.modules.module)}


def inspect_(state: State) -> None:
    """Modules that a toggle has added are left out, since they need not go when it does."""
    tensors = state.side.tensors("_parameters", "_buffers")
    tensors = {name: tensor for name, tensor in tensors.items() if "#" not in name}
    modes = {key: module.training for key, module in state.side.modules()}
    owners: dict[int, str] = {}
    ties = {name: owners.setdefault(id(tensors[name]), name) for name in sorted(tensors)}
    values = {name: kept(tensors[name], copy=False) for name in owners.values()}
    hooks = {
        key: ", ".join(f"{count} in {name}" for name, count in sorted(table.items())) or "none"
        for key, table in hook_tables(state).items()
    }
    look_for_kept_hooks(state)
    state.results = {
        "tie": {name: "not tied" if to == name else f"tied to {to}" for name, to in ties.items()},
        "device": {name: str(tensor.device) for name, tensor in tensors.items()},
        "type": {name: str(tensor.dtype) for name, tensor in tensors.items()},
        "weight": {name: values[to] for name, to in ties.items()},
        "requires_grad": {name: str(tensor.requires_grad) for name, tensor in tensors.items()},
        "mode": {k: "training" if mode else "eval" for k, mode in modes.items() if "#" not in k},
        "hooks": {key: text for key, text in hooks.items() if "#" not in key},
        "process": {"gradient mode": state.side.has_gradients} | process.settings(),
    }


class HeapUse(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g allocated i j".split()]  # noqa: SIM905


def footprint(state: State) -> tuple[int, int, int]:
    """Returns the number of hooks, the bytes in Python's tensors, and the bytes on the heap."""
    gc.collect()
    kinds = (torch.Tensor, nn.Parameter)
    tensors = sum(
        t.numel() * t.element_size()
        for t in gc.get_objects()
        if type(t) in kinds and not t.is_nested
    )
    heap = 0
    if ask := getattr(LIBC, "mallinfo2", None):
        ask.restype = HeapUse
        heap = (use := ask()).mapped + use.allocated
    return sum(table.total() for table in hook_tables(state).values()), tensors, heap


def look_for_growth(state: State, work: Callable[[], object], what: str) -> None:
    work()  # The first time may set things up for good.
    first = last = footprint(state)
    growing = [True, True, True]
    for _ in range(REPEATS):
        work()
        before, last = last, footprint(state)
        least = zip(growing, before, last, (1, 1, HEAP_NOISE_BYTES), strict=True)
        growing = [so_far and now - was >= step for so_far, was, now, step in least]
        if not any(state.ranks.gather(any(growing))):  # Each rank must make the same calls.
            return
    hooks, tensors, heap = ((now - was) // REPEATS for was, now in zip(first, last, strict=True))
    if growing[0]:
        seen = f"each {what} left {hooks} more hook{'s' * (hooks > 1)}"
        state.observe("more-hooks", seen)
    if growing[1] or growing[2]:
        seen = f"each {what} kept {tensors if growing[1] else heap:,} more bytes"
        state.observe("more-memory", seen)


def repeat_steps(state: State, name: str, inputs: int) -> None:
    def look(state: State) -> bool:
        def work() -> None:
            training.forward(state, name, inputs=inputs)
            training.backward(state)
            training.step(state)
            state.results, state.observations = {}, []

        look_for_growth(state, work, f"step with {name}")
        return bool(state.observations)

    if look(state) and look(state.fresh()):  # No toggle is blamed for what the plain model keeps.
        state.observations = []


def repeat(
    state: State, name: str, long: bool = False, steps: bool = False, inputs: int = 0
) -> None:
    if steps:
        return repeat_steps(state, name, inputs)

    def work() -> None:
        outputs = {key: kept(value) for key, value in call(state, name, inputs).items()}
        if any(differences_in("", state.results.setdefault("output", outputs), outputs)):
            state.unlike_first = outputs

    with torch.no_grad():
        look_for_growth(state, work, f"call of {name}")
        if name in state.facts.growing:
            state.observations = [each for each in state.observations if each[0] != "more-memory"]
        for _ in range(REPEATS if long else 0):
            work()


def cycle(state: State, name: str, /, **choices: int) -> None:
    def work() -> None:
        enable(state, name, **choices)
        disable(state, name)

    look_for_growth(state, work, f"enable and disable of {name}")
