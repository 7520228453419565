"""The Python side of dispatch_bench. Each function returns a call of a module with no-op hooks."""

import functools
from collections.abc import Callable

import torch
from diffusers.hooks import HookRegistry, ModelHook
from torch import nn


def in_diffusers(hooks: int) -> Callable[[], object]:
    layer = nn.Identity()
    for index in range(hooks):
        HookRegistry.check_if_exists_or_initialize(layer).register_hook(ModelHook(), str(index))
    return functools.partial(layer, torch.ones(4))


def in_torch(hooks: int) -> Callable[[], object]:
    layer = nn.Identity()
    for _ in range(hooks):
        layer.register_forward_pre_hook(lambda module, args: None)
        layer.register_forward_hook(lambda module, args, output: None)
    return functools.partial(layer, torch.ones(4))
