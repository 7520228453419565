"""TransformerLens's hook points. Run it with: hookproof check lens.py:Lens"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from torch import nn
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

import hookproof


class WithPoint(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner, self.point = inner, HookPoint()

    def forward(self, x: object) -> object:
        return self.point(self.inner(x))


class Hook:
    def __init__(self, probe: hookproof.Probe) -> None:
        self.probe = probe

    def __call__(self, output: object, *, hook: HookPoint) -> object:
        return self.probe.post(hook, output)


class Lens(hookproof.Adapter):
    features = ("post", "prepend", "recurse", "list", "hook_scope", *hookproof.LIFECYCLE)
    dialect: ClassVar = {
        "order": "flat",
        "duplicate": "stacks",
        "removal": "all",
        "edits": "per_phase",
    }
    packages = ("transformer_lens",)

    @staticmethod
    def wrap(module: nn.Module) -> nn.Module:
        return WithPoint(module)

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        self.model = HookedRootModule()
        self.model.blocks = nn.ModuleList(modules)
        self.model.setup()

    def add(self, module: Any, name: str, probe: hookproof.Probe) -> None:
        self.model.add_hook(module.point.name, Hook(probe), prepend=probe.has("prepend"))

    def remove(self, module: Any, name: str, recurse: bool) -> None:
        for point in module.modules() if recurse else [module.point]:
            if isinstance(point, HookPoint):
                point.remove_hooks()

    def list(self, module: Any) -> Iterable[hookproof.Probe]:
        return [handle.user_hook.probe for handle in module.point.fwd_hooks]

    @contextmanager
    def hook_scope(self, module: Any, name: str, probe: hookproof.Probe) -> Iterator[None]:
        with self.model.hooks():
            level = self.model.context_level
            module.point.add_hook(Hook(probe), level=level, prepend=probe.has("prepend"))
            yield
