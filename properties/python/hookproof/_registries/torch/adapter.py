"""The installed torch's own forward hooks, on one module and on all."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle

from hookproof import LIFECYCLE, Adapter, Probe

Args = tuple[object, ...]
Handles = dict[tuple[nn.Module, str], list[RemovableHandle]]

# Before torch 2.6 a global hook cannot ask for the keyword arguments, so it goes without them.
GLOBAL_KWARGS = "with_kwargs" in inspect.signature(register_module_forward_hook).parameters


class Hook:
    """Each method has exactly the signature that torch documents, so that a wrong call raises."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe

    def pre(self, module: nn.Module, args: Args) -> Args:
        return self.probe.pre(module, args, {})[0]

    def pre_with_kwargs(
        self, module: nn.Module, args: Args, kwargs: dict[str, Any]
    ) -> tuple[Args, dict[str, Any]]:
        return self.probe.pre(module, args, kwargs)

    def post(self, module: nn.Module, args: Args, output: object) -> Any:  # noqa: ANN401
        return self.probe.post(module, output)

    def post_with_kwargs(
        self, module: nn.Module, args: Args, kwargs: dict[str, Any], output: object
    ) -> Any:  # noqa: ANN401
        return self.probe.post(module, output)


def register(module: nn.Module, probe: Probe) -> Iterator[RemovableHandle]:
    hook, kwargs, always = Hook(probe), probe.has("kwargs"), probe.has("always")
    options = {"prepend": probe.has("prepend"), "with_kwargs": kwargs}
    if probe.has("pre") and probe.has("global"):
        yield register_module_forward_pre_hook(hook.pre)  # type: ignore[arg-type]
    elif probe.has("pre"):
        pre = hook.pre_with_kwargs if kwargs else hook.pre
        yield module.register_forward_pre_hook(pre, **options)
    if probe.has("post") or always:
        post = hook.post_with_kwargs if kwargs else hook.post
        if not probe.has("global"):
            yield module.register_forward_hook(post, always_call=always, **options)
        elif GLOBAL_KWARGS:
            yield register_module_forward_hook(post, with_kwargs=kwargs, always_call=always)
        else:
            yield register_module_forward_hook(hook.post, always_call=always)


class Torch(Adapter):
    features: ClassVar = (
        *("pre", "post", "prepend", "global", "always", "kwargs", "recurse"),
        *(*LIFECYCLE, "hook_scope", "pickle", "pickle_hooks"),
    )
    dialect: ClassVar = {"order": "flat", "duplicate": "stacks", "edits": "per_phase"}

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        # torch's hooks have no names, so these map each module and name to torch's handles.
        self.handles: Handles = {}
        self.global_handles: Handles = {}

    def __getstate__(self) -> dict[str, Handles]:
        """Leaves the global hooks out of a copy."""
        return {"handles": self.handles, "global_handles": {}}

    def keep(self, module: nn.Module, name: str, probe: Probe) -> list[RemovableHandle]:
        handles = list(register(module, probe))
        table = self.global_handles if probe.has("global") else self.handles
        table.setdefault((module, name), []).extend(handles)
        return handles

    def add(self, module: nn.Module, name: str, probe: Probe) -> None:
        self.keep(module, name, probe)

    def remove(self, module: nn.Module, name: str, recurse: bool) -> None:
        for reached in module.modules() if recurse else [module]:
            for table in (self.global_handles, self.handles):
                for handle in table.pop((reached, name), ()):
                    handle.remove()

    def hook_scope(self, module: nn.Module, name: str, probe: Probe) -> contextlib.ExitStack:
        scope = contextlib.ExitStack()
        for handle in self.keep(module, name, probe):
            scope.enter_context(handle)
        return scope

    def close(self) -> None:
        for handles in self.global_handles.values():
            for handle in handles:
                handle.remove()
