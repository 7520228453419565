"""Finds the line to look at in an architecture's own code."""

import contextlib
import inspect
import json
import linecache
import os
import re
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch
from torch import nn

from hookproof._network.blame import PACKAGE, enters_the_subject
from hookproof._network.derived import Derived
from hookproof._suspects import Locator, Place, Run, lines_in
from hookproof.toggles._modules import computes_with, modules_of

TORCH = os.path.dirname(torch.__file__) + os.sep
HOOKS_OF_TORCH = os.path.join(TORCH, "nn", "utils", "")
MODELS = re.compile("/(models|pipelines)/")
RUNS_MODELS = re.compile("/(models|pipelines|generation|schedulers)/")


def place_of(frame: FrameType) -> Place:
    function = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
    return function, frame.f_code.co_filename, frame.f_lineno


def is_plumbing(file: str) -> bool:
    """FSDP and DDP are features like any other, though they come with torch."""
    features = (os.path.join(TORCH, "distributed", "fsdp"), os.path.join(TORCH, "nn", "parallel"))
    return file.startswith((TORCH, PACKAGE)) and not file.startswith(features)


def callers() -> tuple[list[Place], list[Place]]:
    """Returns the innermost caller that is neither torch's nor ours, if there is one, and torch's
    functions that it has called, innermost first."""
    frame: FrameType | None = sys._getframe()
    torchs = []
    while frame and frame.f_code.co_filename.startswith((TORCH, PACKAGE)):
        if frame.f_code.co_filename.startswith(TORCH):
            torchs.append(place_of(frame))
        frame = frame.f_back
    return [place_of(frame)] if frame else [], torchs


def forward_of(cls: type) -> Place:
    method = inspect.getattr_static(cls, "forward", cls.__call__)
    if not (code := getattr(inspect.unwrap(method), "__code__", None)):  # It is TorchScript.
        return cls.__name__, "", 0
    lines, first = (
        linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :],
        code.co_firstlineno,
    )
    decorators = next((n for n, line in enumerate(lines) if line.lstrip().startswith("def ")), 0)
    return f"{cls.__name__}.{code.co_name}", code.co_filename, first + decorators


class ModelLocator(Locator):
    """Many faults are a weight that is used while its module is not running, where no hook of that
    module can act. Others show in the traceback, or in the module that the report names. Comparing
    the lines that ran is slow, and a sweep does without it."""

    def __init__(self, packages: Sequence[str], build: Derived, compares_lines: bool) -> None:
        super().__init__(packages[:1], packages[1:])
        self._build, self._undoing = build, contextlib.ExitStack()
        self._compares_lines = compares_lines
        self._running: list[nn.Module] = []
        # The first use of the meta device, and of a weight that an adapter has frozen.
        self._uses: dict[bool, list[Place]] = {}

    def _note(self, weight: nn.Parameter) -> None:
        is_its_turn = any(
            weight is own for module in self._running for own in module._parameters.values()
        )
        # A model that is being built writes to its frozen weights, but has none offloaded.
        if not (weight.is_meta or (self._running and not weight.requires_grad)):
            return
        own, torchs = callers()
        # A module's offloading hook may come after one of torch's, such as that of weight norm.
        found = [place for place in torchs if HOOKS_OF_TORCH in place[1]] if weight.is_meta else []
        if not is_its_turn:
            found += [place for place in own if MODELS.search(place[1])]
            # One of torch's layers may be what uses it.
            found += [place for place in torchs if place[0].endswith("forward")][:1]
        if found:
            self._uses.setdefault(weight.is_meta, found)

    def _note_loss_of_values(self) -> None:
        """A tensor that follows an offloaded weight to the meta device fails only much later."""
        if found := [place for place in callers()[0] if RUNS_MODELS.search(place[1])]:
            self._uses.setdefault(True, found)

    def _named_in(self, sentence: str) -> list[Place]:
        """Returns the forward of the innermost module of the library's that the sentence names,
        and of a pipeline that calls it."""
        model, words = self._build(), {*re.findall(r"[\w.]+", sentence)}
        found = type(model)
        for path, module in modules_of(model):
            is_named = type(module).__name__ in words or any(f".{path}." in f".{w}" for w in words)
            if is_named and MODELS.search(inspect.getfile(type(module))):
                found = type(module)
        named = forward_of(found if MODELS.search(inspect.getfile(found)) else type(module))
        return [named] if isinstance(model, nn.Module) else [named, forward_of(type(model))]

    def start(self) -> None:
        note, note_loss_of_values, running = self._note, self._note_loss_of_values, self._running

        class Uses(torch.overrides.TorchFunctionMode):
            @enters_the_subject
            def __torch_function__(
                self, func: Any, _: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                for each in args if computes_with(func) else ():
                    if isinstance(each, nn.Parameter):
                        note(each)
                result = func(*args, **(kwargs or {}))
                if isinstance(result, torch.Tensor) and result.is_meta:
                    note_loss_of_values()
                return result

        def leave(module: nn.Module, *_: object) -> None:
            del running[-1:]

        running.clear()
        self._uses.clear()
        hooks = nn.modules.module
        self._undoing.enter_context(
            hooks.register_module_forward_pre_hook(lambda m, _: running.append(m))
        )
        self._undoing.enter_context(hooks.register_module_forward_hook(leave, always_call=True))
        self._undoing.enter_context(Uses())
        self._lines.clear()
        if self._compares_lines:
            super().start()

    def stop(self) -> str:
        lines = super().stop()
        self._undoing.close()
        return json.dumps([lines, self._uses.get(True, []), self._uses.get(False, [])])

    def suspects(
        self, runs: Sequence[Run], differing: Place | None, message: str, folders: tuple[str, ...]
    ) -> list[Place]:
        parts = [json.loads(text or '["", [], []]') for text, *_ in runs]
        plain = [(lines, *rest) for (lines, *_), (_, *rest) in zip(parts, runs, strict=True)]
        ranked = self.by_their_lines(plain, message, folders)
        _, offloaded, frozen = parts[0]
        frames = re.findall(r"^  (.*)\((\d+)\): (.*)", message, re.M)
        named = {(file, line): function for file, function, line in lines_in(plain[0][0])}
        places = [(named.get((file, int(n)), name), file, int(n)) for file, n, name in frames]
        inner = [place for place in places if MODELS.search(place[1])]
        # The error may come from a feature's code, which the model has called.
        raising = [place for place in places if not is_plumbing(place[1])][:1]
        own = [frame for frame in inner if frame[1].startswith(self._build.sources)]
        first = (
            [*offloaded, *inner[:1], *raising, *own[:1], *inner[1:2]]
            if frames
            else [*offloaded, differing, *frozen]
        )
        found: list[Place] = [*filter(None, first)] or self._named_in(message)
        # With an earlier version, the lines that have changed say the most.
        return [*ranked, *found] if folders else [*found, *ranked]
