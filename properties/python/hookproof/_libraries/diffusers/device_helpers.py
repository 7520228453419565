"""What the stock-hook lines and the networks of diffusers share."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import torch
from diffusers import hooks
from diffusers.utils import torch_utils
from torch import nn

# Whether group offloading finds its backend from the device that it is given, as it does from 0.41.
FOLLOWS_THE_DEVICE = hasattr(torch_utils, "TorchDeviceBackend")


@contextlib.contextmanager
def as_the_accelerator(device: torch.device) -> Iterator[None]:
    """Lets an older diffusers offload to a device other than a GPU.

    Such a release asks torch for the machine's accelerator, and fails if there is none. It also
    makes streams only for CUDA or XPU. Its XPU code suits any accelerator, so we pose as an XPU.
    """
    answers: dict[str, object] = {}
    if FOLLOWS_THE_DEVICE:
        pass
    elif device.type == "cpu" and hasattr(torch, "accelerator"):
        answers = {"torch.accelerator.current_accelerator": device}
    elif device.type not in ("cpu", "cuda"):
        answers = {"torch.cuda.is_available": False, "torch.xpu.is_available": True}
    with contextlib.ExitStack() as stack:
        for question, answer in answers.items():
            stack.enter_context(mock.patch(question, return_value=answer))
        yield


def remove_hooks(net: nn.Module, *names: str) -> None:
    for name in names:
        hooks.HookRegistry.check_if_exists_or_initialize(net).remove_hook(name, recurse=True)
