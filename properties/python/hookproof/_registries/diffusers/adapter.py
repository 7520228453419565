"""The installed diffusers' own HookRegistry, ModelHook and StateManager."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from diffusers.hooks import hooks
from diffusers.hooks.hooks import BaseState, HookRegistry, ModelHook, StateManager
from diffusers.models.cache_utils import CacheMixin
from torch import nn

from hookproof import LIFECYCLE, Adapter, Probe

# Newer releases set a context through CacheContext. Both cases below follow `cache_context`.
HAS_CACHE_CONTEXT = hasattr(hooks, "CacheContext")

registry = HookRegistry.check_if_exists_or_initialize


class Slots(BaseState):
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def reset(self) -> None:
        self.values.clear()


class ProbeHook(ModelHook):
    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.probe = probe
        self._is_stateful = probe.has("state")
        if self._is_stateful:
            self.states = StateManager(Slots)

    def state(self) -> tuple[str, dict[str, Any]] | None:
        if not self._is_stateful:
            return None
        try:
            slots = self.states.get_state()
        except ValueError:  # No context is set.
            return None
        name = self.states.context.name if HAS_CACHE_CONTEXT else self.states._current_context
        return name, slots.values

    def initialize_hook(self, module: nn.Module) -> nn.Module:
        self.probe.attach(module)
        return module

    def deinitalize_hook(self, module: nn.Module) -> nn.Module:  # The library's spelling.
        self.probe.detach(module)
        return module

    def reset_state(self, module: nn.Module) -> nn.Module:
        self.probe.reset(module)
        if self._is_stateful:
            self.states.reset()
        return module

    def pre_forward(self, module: nn.Module, *args: object, **kwargs: object) -> object:
        return self.probe.pre(module, args, kwargs, self.state())

    def post_forward(self, module: nn.Module, output: object) -> object:
        return self.probe.post(module, output, self.state())


class AroundProbeHook(ProbeHook):
    def new_forward(self, module: nn.Module, *args: object, **kwargs: object) -> object:
        return self.probe.around(module, self.inward, args, kwargs, self.state())

    def inward(self, *args: object, **kwargs: object) -> object:
        return self.fn_ref.original_forward(*args, **kwargs)


class Diffusers(Adapter):
    features: ClassVar = (
        *("pre", "around", "post", "state", "kwargs", "attach", "recurse", "list", "find"),
        *(*LIFECYCLE, "failing_detach", "context_scope", "pickle"),
    )
    dialect: ClassVar = {"edits": "live"}
    packages = ("diffusers",)
    refusal = ValueError

    def add(self, module: nn.Module, name: str, probe: Probe) -> None:
        hook = AroundProbeHook(probe) if probe.has("around") else ProbeHook(probe)
        registry(module).register_hook(hook, name)

    def remove(self, module: nn.Module, name: str, recurse: bool) -> None:
        registry(module).remove_hook(name, recurse=recurse)

    def reset(self, module: nn.Module, recurse: bool) -> None:
        registry(module).reset_stateful_hooks(recurse=recurse)

    def context(self, module: nn.Module, name: str | None) -> None:
        if HAS_CACHE_CONTEXT:
            hooks._set_cache_context(module, None if name is None else hooks.CacheContext(name))
        else:
            registry(module)._set_context(name)

    def context_scope(self, module: nn.Module, name: str) -> AbstractContextManager[object]:
        scope: AbstractContextManager[object] = CacheMixin.cache_context(module, name)
        return scope

    def list(self, module: nn.Module) -> Iterable[Probe]:
        return [registry(module).hooks[name].probe for name in registry(module)._hook_order]

    def find(self, module: nn.Module, name: str) -> Probe | None:
        hook = registry(module).get_hook(name)
        return None if hook is None else hook.probe
