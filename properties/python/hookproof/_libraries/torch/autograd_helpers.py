"""Helpers for torch's autograd lines."""

import contextlib
import functools  # noqa: F401
from collections.abc import Iterator

import torch
from torch import nn
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks  # noqa: F401
from torch.utils.checkpoint import checkpoint  # noqa: F401

from hookproof._statements.autograd_helpers import Refused


def leaf(device: torch.device, value: float) -> torch.Tensor:
    return torch.full((1, 1), value, dtype=torch.float64, device=device, requires_grad=True)


def linear(device: torch.device, weight: float) -> nn.Module:
    layer = nn.Linear(1, 1, bias=False)
    layer.weight = nn.Parameter(leaf(device, weight).detach())
    return layer


def clear(tensor: torch.Tensor) -> None:
    tensor.grad = None


@contextlib.contextmanager
def refusable() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "pack hook is modifying its input in place" not in str(error):
            raise
        raise Refused from error
