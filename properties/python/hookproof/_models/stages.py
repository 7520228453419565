"""Trees of layers whose weights are large enough to be counted on a device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from hookproof._models.copying import noise

WIDTH = 128
WEIGHT_BYTES = 4 * WIDTH * WIDTH


class Stage(nn.Module):
    """Applies its children, and then each weight that it holds."""

    number = -1
    is_omitted = is_reentered = False

    def __init__(self, *children: nn.Module, has_weight: bool = True) -> None:
        super().__init__()
        if has_weight:
            self.weight = nn.Parameter(torch.randn(WIDTH, WIDTH) / WIDTH**0.5)
        for index, child in enumerate(children):
            self.add_module(f"c{index}", child)

    def forward(self, x: Any, route: str = "", is_inside: bool = False) -> Any:
        if not is_inside and (self.is_reentered or (route == "reentered" and not self._modules)):
            x = self(x, is_inside=True).to(x.device)
        children: list[Any] = [*self._modules.values()]
        for child in {"reversed": children[::-1], "short": children[::2]}.get(route, children):
            x = x if child.is_omitted else child(x, route).to(x.device)
        for weight in self._parameters.values():
            x = nn.functional.linear(x, weight).tanh()  # type: ignore[arg-type]
        return x


def make_stages(kind: str) -> Any:
    first, second, inner = Stage(), Stage(), Stage()
    holder = Stage(inner, has_weight=kind != "tied")
    root = Stage(first, second, holder, Stage(), has_weight=False)
    if kind == "tied":
        root.c4 = first
        root.tied, holder.tied = second.weight, inner.weight
    if kind == "twice-named":
        first.again = first.weight
    return root.eval()


def make_tree(declared_modules: Sequence[Any] = ()) -> Any:
    """Each stage keeps its number among the program's declarations, if there are any."""
    if not declared_modules:
        return make_stages("plain")
    real = {number: module for number, module in enumerate(declared_modules) if module.real}
    stages: dict[int, Any] = {n: Stage(has_weight=m.kind == "linear") for n, m in real.items()}
    for number, stage in stages.items():
        stage.number = number
        for index, child in enumerate(real[number].children):
            stage.add_module(f"c{index}", stages[child])
        for index, owner in enumerate(real[number].ties):
            stage.register_parameter(f"tied{index}", stages[owner].weight)
    return stages[0].eval()


def mark_stage(model: Any, number: int, flag: str, value: int) -> None:
    for stage in model.modules():
        if stage.number == number:
            setattr(stage, flag, value)


def through_stages(model: Any, device: Any, route: str = "") -> Any:
    return model(noise(device, 0, 1, WIDTH), route)


def along_routes(model: Any, device: Any, routes: Sequence[str]) -> Any:
    return [through_stages(model, device, route) for route in routes]
