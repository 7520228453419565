"""Slow work that makes a race between real CUDA streams certain.

The side streams begin each call late, so a computation that does not wait for a copy reads too
early, and a host that does not wait writes too early. The computation then falls behind at each
layer, so a copy that does not wait for it overwrites memory that it still needs.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

# CUDA hands out this many streams of each priority in turn.
STREAMS_IN_POOL = 32
# A GPU does one or two million cycles in a millisecond.
SIDE_STREAM_CYCLES = 40_000_000
LAYER_CYCLES = 400_000
CUDA: Any = torch.cuda


def delay_layer(module: Any, arguments: Any) -> None:
    if module._parameters and not torch.compiler.is_compiling():
        CUDA._sleep(LAYER_CYCLES)


@contextlib.contextmanager
def delaying_streams(device: torch.device) -> Iterator[None]:
    """Goes round one call."""
    slow = CUDA.Stream(device)
    with CUDA.stream(slow):
        CUDA._sleep(SIDE_STREAM_CYCLES)
    for priority in (0, -1) * STREAMS_IN_POOL:
        CUDA.Stream(device, priority).wait_stream(slow)
    with torch.nn.modules.module.register_module_forward_pre_hook(delay_layer):
        yield
