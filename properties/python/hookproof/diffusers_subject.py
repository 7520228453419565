"""The diffusers subject: the installed library's own HookRegistry, ModelHook and StateManager."""

from collections.abc import Sequence
from typing import Any

import diffusers
import torch
from diffusers.hooks import hooks
from diffusers.hooks.hooks import BaseState, HookRegistry, ModelHook, StateManager

from hookproof._engine import Dialect, Probe, Recorder, ResetContext, Teardown
from hookproof.layers import Declaration, Network, Node, Signal, Twins

# Both spellings below are what `CacheMixin.cache_context` does, in newer and in older releases.
HAS_CACHE_CONTEXT = hasattr(hooks, "CacheContext")


class Uses(BaseState):
    count = 0

    def reset(self) -> None:
        self.count = 0


class ProbeHook(ModelHook):
    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.probe = probe
        self.has_pre = probe.has_pre
        self.has_post = probe.has_post
        self._is_stateful = probe.has_state
        if self._is_stateful:
            self.states = StateManager(Uses)

    def use_state(self) -> tuple[str, int] | None:
        if not self._is_stateful:
            return None
        try:
            uses = self.states.get_state()
        except ValueError:  # No context is set.
            return None
        uses.count += 1
        name = self.states.context.name if HAS_CACHE_CONTEXT else self.states._current_context
        return name, uses.count

    def initialize_hook(self, module: Node) -> Node:
        self.probe.attach(module.module_id)
        return module

    def deinitalize_hook(self, module: Node) -> Node:  # The library's spelling.
        self.probe.detach(module.module_id)
        return module

    def reset_state(self, module: Node) -> Node:
        self.probe.reset(module.module_id)
        if self._is_stateful:
            self.states.reset()
        return module

    def pre_forward(self, module: Node, signal: Signal) -> tuple[tuple[Signal], dict[str, Any]]:
        if self.has_pre:
            signal = signal[0], self.probe.pre(module.module_id, signal[1], self.use_state())
        return (signal,), {}

    def post_forward(self, module: Node, output: Signal) -> Signal:
        if self.has_post:
            return output[0], self.probe.post(module.module_id, output[1], self.use_state())
        return output


class AroundProbeHook(ProbeHook):
    def new_forward(self, module: Node, signal: Signal) -> Signal:
        signal = signal[0], self.probe.around(module.module_id, signal[1], self.use_state())
        result = signal
        for _ in range(self.probe.inward_calls):
            tensor, value = self.fn_ref.original_forward(signal)
            result = tensor, self.probe.resume(result[1], value)
        return result


class Subject(Network):
    def registry(self, module: int) -> HookRegistry:
        return HookRegistry.check_if_exists_or_initialize(self.nodes[module])

    def add(self, module: int, name: str, probe: Probe) -> bool:
        hook = AroundProbeHook(probe) if probe.has_around else ProbeHook(probe)
        try:
            self.registry(module).register_hook(hook, name)
        except ValueError:  # The name is taken.
            return False
        return True

    def remove(self, module: int, name: str, recurse: bool) -> None:
        self.registry(module).remove_hook(name, recurse=recurse)

    def reset(self, module: int, recurse: bool) -> None:
        self.registry(module).reset_stateful_hooks(recurse=recurse)

    def context(self, module: int, name: str | None) -> None:
        if HAS_CACHE_CONTEXT:
            context = None if name is None else hooks.CacheContext(name)
            hooks._set_cache_context(self.nodes[module], context)
        else:
            self.registry(module)._set_context(name)

    def names(self, module: int) -> list[str]:
        return list(self.registry(module)._hook_order)

    def find(self, module: int, name: str) -> int | None:
        hook = self.registry(module).get_hook(name)
        return None if hook is None else hook.probe.id


class Library:
    # The evidence for each field is in docs/laws.md.
    dialect = Dialect(reset_context=ResetContext.clears, teardown=Teardown.silent)

    def __init__(self, device: str) -> None:
        self.versions = {"diffusers": diffusers.__version__, "torch": str(torch.__version__)}
        self.device = device

    def start(self) -> None:
        self.twins = Twins(self.device)

    def build(self, modules: Sequence[Declaration], recorder: Recorder) -> Subject:
        return Subject(modules, recorder, self.twins)
