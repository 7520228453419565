"""Finds the first module in which a model's values or gradients differ from its twin's."""

import contextlib
import functools
import json
import sys
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

from hookproof._network.compare import Leeway, tensor_error
from hookproof._network.locating import forward_of, place_of
from hookproof._network.state import State
from hookproof._network.values import kept, tensors_in
from hookproof._suspects import Place

INPUT, OUTPUT, GRADIENT = "an input", "the output", "the gradient of the output"


class Crossing(NamedTuple):
    """The tensors that have entered or left a module, and the code that has made them."""

    tensors: dict[str, Any]
    module: str
    place: Place | None


def plain_tensors_in(value: Any) -> dict[str, torch.Tensor]:
    """Reading a sharded tensor would take the other ranks, and a cache may rightly be empty."""
    return {name: its for name, its in tensors_in(value, "", 0.75) if type(its) is torch.Tensor}


def differ(due: Any, seen: Any, leeway: Leeway) -> bool:
    if torch.is_tensor(due) and torch.is_tensor(seen):
        return bool(tensor_error(due, seen, leeway))
    return type(due) is not type(seen)


class Follower:
    """It is on for one run of a finding, in which the twin runs too."""

    def __init__(self) -> None:
        self.is_on = False
        self._found: tuple[str, Place | None] | None = None

    def start(self) -> None:
        self.is_on, self._found = True, None

    def stop(self) -> str:
        self.is_on = False
        return json.dumps(self._found) if self._found else ""

    @contextlib.contextmanager
    def following(self, state: State) -> Iterator[None]:
        """Goes round one line. A backward pass meets the hooks of an earlier line's forward."""
        state.crossings, counts = {}, Counter[tuple[str, str]]()
        # A layer inside an adapter gives only a part of what the twin's layer may give.
        wrapped = {child for key, m in state.side.modules() if "#" in key for child in m.children()}
        keys = {m: key for key, m in state.side.modules() if "#" not in key and m not in wrapped}

        def caller() -> Place | None:
            frame: FrameType | None = sys._getframe()
            while frame and frame.f_code.co_filename not in state.facts.classes:
                frame = frame.f_back
            return place_of(frame) if frame else None

        def keep(name: Any, module: nn.Module, place: Place | None, tensors: Any) -> None:
            values = {key: kept(tensor) for key, tensor in plain_tensors_in(tensors).items()}
            state.crossings.setdefault(name, Crossing(values, type(module).__name__, place))

        def name_for(what: str, module: nn.Module) -> tuple[str, str, int]:
            counts[what, keys[module]] += 1
            return what, keys[module], counts[what, keys[module]]

        def is_followed(module: nn.Module) -> bool:
            return not torch.compiler.is_compiling() and module in keys and not state.ranks.own

        def enter(module: nn.Module, args: Any) -> None:
            if is_followed(module):
                keep(name_for(INPUT, module), module, caller(), args)

        def leave(module: nn.Module, args: Any, output: Any) -> None:
            if not is_followed(module):
                return
            above, own = caller(), forward_of(type(module))
            keep(
                name_for(OUTPUT, module),
                module,
                own if own[1] in state.facts.classes else above,
                output,
            )
            for tensor in [t for t in plain_tensors_in(output).values() if t.grad_fn][:1]:
                tensor.register_hook(
                    functools.partial(keep, name_for(GRADIENT, module), module, above)
                )  # type: ignore[no-untyped-call]

        hooks = nn.modules.module
        with (
            hooks.register_module_forward_pre_hook(enter),
            hooks.register_module_forward_hook(leave),
        ):
            yield
        state.results["module"] = state.crossings

    def compare(self, twin: dict[Any, Crossing], own: dict[Any, Crossing], leeway: Leeway) -> None:
        def is_wrong(name: tuple[str, str, int]) -> bool:
            what, key, _ = name
            if name not in own:
                has_gradient = what == GRADIENT and any(
                    t.any() for t in twin[name].tensors.values()
                )
                return has_gradient and (OUTPUT, key, 1) in own
            # Checkpointing runs a module again, and that must give what it gave at first.
            due, seen = twin.get(name, twin[what, key, 1]).tensors, own[name].tensors
            return any(differ(due[part], seen[part], leeway) for part in due.keys() & seen.keys())

        again = [name for name in own if name not in twin and (*name[:2], 1) in twin]
        again = [name for name in again if name[2] == 2 and name[0] != GRADIENT]
        in_order = sorted([*twin, *again], key=lambda name: name[0] == GRADIENT)
        for name in filter(is_wrong, in_order):
            _, module, place = own.get(name) or twin[name]
            when = ", when it runs again" if name in again else ""
            self._found = f"{name[0]} of {name[1]} ({module}){when}", place
            return
