"""Small models with buffers, ties, and weights that are used from outside their module."""

from typing import Any

import torch
from torch import nn

from hookproof._models.copying import noise


class Fused(nn.Module):
    """Uses its child's weight without calling it, so it must be among the preloaded classes."""

    def __init__(self, saves_table: bool = True) -> None:
        super().__init__()
        self.inner = nn.Linear(4, 4)
        self.inner.register_buffer("table", torch.rand(4), persistent=saves_table)

    def forward(self, x: torch.Tensor) -> Any:
        table = self.inner.get_buffer("table")
        return nn.functional.linear(x, self.inner.weight, self.inner.bias) + table


class Unit(nn.Module):
    kept: torch.Tensor
    unsaved: torch.Tensor
    half_sized: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.rand(()), requires_grad=False)
        self.register_buffer("kept", torch.rand(4))
        self.register_buffer("half_sized", torch.rand(4).bfloat16())
        self.register_buffer("unsaved", torch.rand(4), persistent=False)
        self.linear, self.norm = nn.Linear(4, 4), nn.LayerNorm(4)

    def forward(self, x: torch.Tensor, note: Any = None) -> Any:
        self.has_moved_note = note is not None and not note.is_cpu
        return self.norm(self.linear(x * self.gain + self.kept + self.unsaved + self.half_sized))


class Tower(nn.Module):
    def __init__(self, is_tied: bool = False) -> None:
        super().__init__()
        self.is_tied = is_tied
        self.first = nn.Linear(4, 4, bias=False)
        # Ten has the same first digit as one, so the two paths begin alike.
        self.blocks = nn.ModuleDict({"1": Unit(), "10": Unit(), "2": nn.Sequential(Fused())})
        self.last = nn.Linear(4, 4, bias=False)
        self.tie_weights()

    def tie_weights(self) -> None:
        if self.is_tied:
            self.last.weight = self.first.weight

    def forward(self, x: Any, extra: Any, note: Any = None, omitted: str = "") -> Any:
        x = self.first(x + extra)
        for name, block in self.blocks.items():
            if name != omitted:
                x = (block(x, note=note) if isinstance(block, Unit) else block(x)).to(x.device)
        return {"output": self.last(x), "note": note}


def make_tower(is_tied: bool) -> Any:
    return Tower(is_tied).eval()


def hooks_on(module: nn.Module) -> list[Any]:
    found = [getattr(module, "_hf_hook", None)]
    for hook in found:
        found += getattr(hook, "hooks", ())
    return [hook for hook in found if type(hook).__name__ == "AlignDevicesHook"]


def whole_tower(model: Any, device: Any) -> Any:
    """A hook on the root takes inputs from the host, and returns the output there."""
    device = torch.device("cpu") if hooks_on(model) else device
    x, extra = noise(device, 0, 2, 4), noise(device, 1, 2, 4)
    result = model(x, extra=extra, note=noise("cpu", 2, 1))
    is_skipped = any(hook.skip_keys for module in model.modules() for hook in hooks_on(module))
    is_moved = any(getattr(module, "has_moved_note", False) for module in model.modules())
    return {
        "output": result["output"],
        "is_with_the_input": result["output"].device == x.device,
        "has_moved_a_skipped_argument": is_skipped and is_moved,
    }


def short_tower(model: Any, device: Any) -> Any:
    return model(noise(device, 2, 2, 4), extra=noise(device, 1, 2, 4), omitted="10")


class Pair(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.first = nn.Sequential(Unit()) if kind == "nested" else nn.Linear(4, 4)
        self.last = Fused(saves_table=False) if kind == "fused" else nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> Any:
        return self.last(self.first(x))


def through_pair(model: Any, device: Any) -> Any:
    return model(noise(device, 0, 3, 4))
