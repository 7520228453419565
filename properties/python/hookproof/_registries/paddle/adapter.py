"""The installed Paddle's own forward hooks on a Layer."""

from collections.abc import Sequence
from typing import Any, ClassVar

from paddle import nn

from hookproof import Adapter, Probe


class Paddle(Adapter):
    features: ClassVar = ("pre", "post", "recurse")
    dialect: ClassVar = {"order": "flat", "duplicate": "stacks"}

    def __init__(self, modules: Sequence[nn.Layer]) -> None:
        # Paddle's hooks have no names, so this maps each module and name to Paddle's handles.
        self.handles: dict[tuple[int, str], list[Any]] = {}

    def add(self, module: nn.Layer, name: str, probe: Probe) -> None:
        def pre(layer: nn.Layer, args: tuple[object, ...]) -> object:
            return probe.pre(layer, args, {})[0]

        def post(layer: nn.Layer, args: tuple[object, ...], output: object) -> object:
            return probe.post(layer, output)

        handles = self.handles.setdefault((id(module), name), [])
        if probe.has("pre"):
            handles.append(module.register_forward_pre_hook(pre))
        if probe.has("post"):
            handles.append(module.register_forward_post_hook(post))

    def remove(self, module: nn.Layer, name: str, recurse: bool) -> None:
        for reached in module.sublayers(include_self=True) if recurse else [module]:
            for handle in self.handles.pop((id(reached), name), ()):
                handle.remove()
