"""The Python twin of network.cpp beside it."""

import torch
from torch import nn

from hookproof import Network, Toggle


def hook(make, is_removed=True):
    """`make` gets the last layer's bias, and returns a function of that layer's output."""

    def add(model):
        change = make(model[2].bias)
        return model[2].register_forward_hook(lambda module, args, output: change(output))

    return Toggle(add, lambda model, handle: is_removed and handle.remove())


def stale(bias):
    old = bias.detach().clone()
    return lambda output: output + (old - bias.detach())


net = Network(
    lambda: nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 4)).eval(),
    {"f": lambda model: model(torch.randn(3, 4))},
    {
        "look": hook(lambda _: lambda output: output),
        "shift": hook(lambda _: lambda output: output + 1),
        "stay": hook(lambda _: lambda output: output, is_removed=False),
        "cut": hook(lambda _: torch.Tensor.detach),
        "stale": hook(stale),
        "narrow": hook(lambda _: torch.Tensor.float),
    },
    is_edited=True,
    threads=True,
    blocks=("0", "2"),
)
