"""Probe hooks on a real model, and a watch on the entries into its modules."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import nn

from hookproof._network.blame import enters_the_subject
from hookproof._network.state import Side, State, own_forward


class Planned(RuntimeError):
    """The exception of a `raise` line."""


@dataclass
class Entry:
    """One call of a watched module."""

    module: nn.Module
    # The frame that the entry ends with.
    frame: FrameType
    # Each callback that has fired, with its registry.
    fired: list[tuple[str, str]] = field(default_factory=list)
    forwards: int = 0
    is_in_forward: bool = False


# Probes are copied and pickled with their model, so they cannot refer to a State.
entries: list[Entry] = []


@dataclass
class Probe:
    """It leaves every value as it is."""

    name: str
    via: str
    handles: list[Any] = field(default_factory=list)
    module: nn.Module | None = None

    def fire(self, callback: str, module: nn.Module) -> None:
        entry = next((entry for entry in reversed(entries) if entry.module is module), None)
        # A forward may call its own hook, as diffusers' autoencoders do. That is not the registry.
        if entry and not entry.is_in_forward:
            entry.fired.append((self.via, f"{callback} {self.name}"))

    def pre(self, module: nn.Module, *_: Any) -> None:
        self.fire("pre", module)

    def post(self, module: nn.Module, *_: Any) -> None:
        self.fire("post", module)

    def pre_forward(self, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        self.pre(module)
        return args, kwargs

    def post_forward(self, module: nn.Module, output: Any) -> Any:
        self.post(module)
        return output

    def as_hook(self, base: type) -> Any:
        """diffusers' and accelerate's hooks have the same methods."""
        hook = base()
        hook.pre_forward, hook.post_forward = self.pre_forward, self.post_forward
        return hook


def module_at(side: Side, key: str) -> nn.Module | None:
    """Returns None if a toggle has taken the module out of the model."""
    return next((module for module, its in [*side.keys.items()][::-1] if its == key), None)


@enters_the_subject
def probe(state: State, name: str, key: str, via: str = "torch", prepend: bool = False) -> None:
    found = module_at(state.side, key)
    module = nn.Module() if found is None else found
    made = state.side.probes[name] = Probe(name, via, module=module)
    if via == "torch":
        made.handles.append(module.register_forward_pre_hook(made.pre, prepend=prepend))
        made.handles.append(module.register_forward_hook(made.post, prepend=prepend))
    elif via == "diffusers":
        from diffusers.hooks import HookRegistry, ModelHook

        registry = HookRegistry.check_if_exists_or_initialize(module)
        registry.register_hook(made.as_hook(ModelHook), f"probe {name}")
    else:
        from accelerate import hooks

        older = getattr(getattr(module, "_hf_hook", None), "__dict__", {})
        hooks.add_hook_to_module(module, made.as_hook(hooks.ModelHook), append=True)
        # Pipelines read the older hook's `execution_device`, which appending would hide.
        settings = {name: value for name, value in older.items() if not callable(value)}
        vars(module._hf_hook).update(settings | vars(module._hf_hook))
    if (key, via) not in state.side.probed:
        state.side.probed.append((key, via))


@enters_the_subject
def unprobe(state: State, name: str) -> None:
    made = state.side.probes.pop(name)
    for handle in made.handles:
        handle.remove()
    if made.via == "diffusers":
        from diffusers.hooks import HookRegistry

        registry = HookRegistry.check_if_exists_or_initialize(made.module)
        registry.remove_hook(f"probe {name}", recurse=False)
    elif made.via == "accelerate":
        from accelerate import hooks

        hooks.remove_hook_from_module(made.module)


def report(state: State, entry: Entry, key: str, registries: list[str]) -> None:
    for via in registries:
        # A hook in the forward's place runs only if the newer ones pass the call on, exactly once.
        if via == "torch" or entry.forwards == 1:
            fired = ", ".join(callback for its, callback in entry.fired if its == via)
            seen = ("probes", f"of {via} on {key}", fired or "none")
            if seen not in state.observations:
                state.observations.append(seen)


@contextlib.contextmanager
def watching(state: State, raises_in: str = "") -> Iterator[None]:
    """Reports each entry into a module that has had probes, or raises as one module is entered.

    A profiler sees the entries, because no toggle can remove it as it could remove a hook.
    """
    side = state.side
    keys = [raises_in] if raises_in else [key for key, _ in side.probed]
    watched = {id(module): key for key in keys if (module := module_at(side, key)) is not None}
    forwards = {
        getattr(inspect.unwrap(own_forward(module)), "__code__", None)
        for module in side.keys
        if id(module) in watched
    }
    codes = {nn.Module._call_impl.__code__, *forwards}

    def see(frame: FrameType, event: str, result: Any) -> None:
        if frame.f_code not in codes or event not in ("call", "return"):
            return
        module = frame.f_locals.get(frame.f_code.co_varnames[0])
        if (key := watched.get(id(module))) is None or module is None:
            return
        is_forward = frame.f_code in forwards
        if is_forward:
            if raises_in and event == "call":
                raise Planned(f"the program's own exception, in {key}")
            for entry in [entry for entry in entries if entry.module is module][-1:]:
                entry.is_in_forward = event == "call"
                entry.forwards += event == "call"
        elif event == "call":
            entries.append(Entry(module, frame))
        elif entries and entries[-1].frame is frame:
            entry = entries.pop()
            if result is not None and not raises_in:  # Otherwise an exception may have ended it.
                report(state, entry, key, [via for its, via in side.probed if its == key])

    before = sys.getprofile()
    sys.setprofile(see if watched else before)
    try:
        yield
    finally:
        sys.setprofile(before)
        entries.clear()
