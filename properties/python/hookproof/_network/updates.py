"""Finds the state that calls update, wherever a module keeps it, and carries it to a new build."""

import collections
import contextlib
import copy
import functools
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from hookproof._network.state import State
from hookproof._network.values import DEEPEST_OBJECT, has_values, kept, mark_of, parts_of

# A module's key, and the name of one of its attributes.
Place = tuple[str, str]
ABSENT = object()


@functools.cache
def torchs_own() -> set[str]:
    return {*vars(nn.Module())} - {"training"}


def owners(state: State) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yields each module with its key and its attributes, and then a pipeline itself."""
    for key, module in state.side.modules():
        own = {name: value for name, value in vars(module).items() if name not in torchs_own()}
        yield key, module, own | {**module._parameters, **module._buffers}
    if not isinstance(state.side.model, nn.Module):
        yield "", state.side.model, getattr(state.side.model, "__dict__", {})


def digest(value: Any, seen: dict[int, Any], depth: float = DEEPEST_OBJECT) -> Any:
    """Returns something that differs if the value has changed. `seen` has what was met so far."""
    if isinstance(value, int | float | str | None):
        return repr(value)
    if id(value) in seen or depth <= 0:
        return seen.get(id(value))
    seen[id(value)] = None
    if nn.parameter.is_lazy(value):
        found: Any = None
    elif isinstance(value, nn.Parameter):  # It may be large, and a write changes its version.
        found = value._version, mark_of(value)
    elif isinstance(value, torch.Tensor):
        values = kept(value, copy=False)
        found = has_values(value) and (*values.shape, repr(values.flatten().cumsum(0).sum().item()))
    elif isinstance(value, torch.Generator):
        found = value.get_state().tolist()
    elif isinstance(value, random.Random):
        found = value.getstate()
    elif type(value).__module__.startswith("numpy"):
        found = repr(value.__reduce__())
    else:
        found = [(name, digest(part, seen, depth - 1)) for name, part in parts_of(value).items()]
        found.append(len(value) if isinstance(value, collections.deque | set) else 0)
    seen[id(value)] = found
    return found


def digests(state: State, only_tensors: bool = False) -> dict[Place, Any]:
    seen: dict[int, Any] = {}
    return {
        (key, name): digest(value, seen)
        for key, owner, attributes in owners(state)
        for name, value in attributes.items()
        if not only_tensors or is_registered(owner, name)
    }


def is_registered(owner: Any, name: str) -> bool:
    is_module = isinstance(owner, nn.Module)
    return is_module and (name == "training" or name in owner._parameters or name in owner._buffers)


def changes(before: dict[Place, Any], after: dict[Place, Any]) -> set[Place]:
    return {place for place in after if before.get(place, ABSENT) != after[place]}


def take_updates(state: State) -> dict[Place, Any]:
    updates = {}
    for key, _, attributes in owners(state) if state.facts.updated else ():
        for name in (name for name in attributes if (key, name) in state.facts.updated):
            value = attributes[name]
            # What cannot be copied is left behind, and the declaration's check notices that.
            with contextlib.suppress(Exception):
                is_tensor = isinstance(value, torch.Tensor)
                updates[key, name] = value.detach().clone() if is_tensor else copy.deepcopy(value)
    return updates


def put_updates(state: State, updates: dict[Place, Any]) -> None:
    for key, owner, attributes in owners(state) if updates else ():
        for name in (name for its, name in updates if its == key):
            own, value = attributes.get(name), updates[key, name]
            if isinstance(own, torch.Tensor) and isinstance(value, torch.Tensor):
                own.data = value.to(own.device, own.dtype)
            elif isinstance(value, torch.Tensor):
                setattr(owner, name, value.to(state.home()))
            else:
                setattr(owner, name, value)
