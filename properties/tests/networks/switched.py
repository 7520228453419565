"""A model whose switches open the way to a fault, and some that it rejects."""

import os

import torch
from torch import nn

from hookproof import Network, Toggle, toggles


class Head(nn.Module):
    def __init__(self, reads_weight):
        super().__init__()
        self.inner, self.reads_weight = nn.Linear(4, 4), reads_weight

    def forward(self, x):
        if self.reads_weight:
            return x @ self.inner.weight.T + self.inner.bias
        if x.ndim > 2:
            x = x.flatten(0, 1)
        return self.inner(x)


class Model(nn.Module):
    def __init__(self, reads_weight=False, width=4, norm=False):
        super().__init__()
        if width == 0:
            os.abort()
        self.first, self.head = nn.Linear(4, width), Head(reads_weight)
        self.norm = nn.BatchNorm1d(4) if norm else nn.Identity()

    def forward(self, x, gain):
        return self.head(self.norm(self.first(x))).tanh() * gain


def add_one(model):
    return model.head.inner.register_forward_hook(lambda layer, args, output: output + 1)


def add_to_the_bias(model):
    model.head.inner.bias.data += 1


def network(**switches):
    return Network(
        lambda reads_weight=False, width=4, norm=False: Model(reads_weight, width, norm).eval(),
        {"f": lambda model, gain=1: model(torch.randn(3, 4), gain)},
        {
            "shift": Toggle(
                add_one,
                lambda _, handle: handle.remove(),
                reference=add_to_the_bias,
                rtol=1e-5,
                saves=False,
                trains=False,
            ),
            "hook": toggles.torch.forward_hook("first"),
        },
        switches=switches,
    )


faulty = network(gain=[1, 2, 3], reads_weight=[False, True])
sound = network(gain=[1, 2, float("nan")], width=[4, 5, 0], norm=[False, True])
unasked = network(depth=[1, 2])
single = network(gain=[1])
