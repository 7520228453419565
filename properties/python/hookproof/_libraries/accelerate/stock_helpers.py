"""Helpers for accelerate's stock-hook lines: a tree of declared modules."""

import logging

import torch
from accelerate import dispatch_model  # noqa: F401
from accelerate.hooks import remove_hook_from_submodules  # noqa: F401
from torch import nn

from hookproof._statements.stock_helpers import *  # noqa: F403
from hookproof._statements.stock_helpers import backend, checked, enter, noise, route

logging.getLogger("accelerate").setLevel(logging.ERROR)
# Older releases warn through the root logger, once for each program that offloads.
logging.getLogger().addFilter(lambda record: record.funcName != "dispatch_model")

WIDTH = 128
WEIGHT_BYTES = 4 * WIDTH * WIDTH


class Stage(nn.Module):
    """Has a weight if given a seed. Runs its children, then its own and its tied weights."""

    def __init__(self, name: str, seed: int | None = None) -> None:
        super().__init__()
        self.name = name
        if seed is not None:
            self.weight = nn.Parameter(noise(seed, WIDTH, WIDTH) / WIDTH**0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.name in route.reentered:
            route.reentered.remove(self.name)
            x = self(x).to(x.device)
        enter(self.name)
        children = [child for child in self._modules.values() if isinstance(child, Stage)]
        for child in children[::-1] if route.reversed else children:
            if child.name not in route.omitted:
                x = child(x).to(x.device)
        for weight in self._parameters.values():
            assert weight is not None
            x = nn.functional.linear(x, checked(self.name, weight, x)).tanh()
        return x


def other(device: torch.device) -> torch.device:
    return torch.device(device.type, 1 % backend(device).device_count())


def warm_up(device: torch.device) -> None:
    """Allocates the device's workspaces now, so that they are not mistaken for a leak later."""
    for each in (device, other(device)):
        Stage("", 0).to(each)(noise(0, 1, WIDTH).to(each))
