"""Slow work that makes a race between real CUDA streams certain.

A missing wait shows only if the stream that should have been waited for is the later one, and two
streams cannot both be. So the calls of a program take turns. In the first, the side streams are
late before each layer: a computation that does not wait for a copy reads too early, and a host that
does not wait writes too early. In the next, the computing stream is late at each layer, so a copy
that does not wait for it overwrites memory that it still needs.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

# CUDA hands out this many streams of each priority in turn.
STREAMS_IN_POOL = 32
# A GPU has at most 32 queues for all streams, and a stream that waits holds up the others in its
# queue. If we delayed the whole pool, the computing stream would be late too.
DELAYED_STREAMS = 3
# A GPU does one or two million cycles in a millisecond.
SIDE_STREAM_CYCLES = 2_000_000
LAYER_CYCLES = 400_000
CUDA: Any = torch.cuda


def latest_streams(device: torch.device) -> list[Any]:
    """A whole turn leaves the pool where it was, and ends with the streams that were taken last."""
    turns = ([CUDA.Stream(device, urgency) for _ in range(STREAMS_IN_POOL)] for urgency in (0, -1))
    return [stream for turn in turns for stream in turn[-DELAYED_STREAMS:]]


@contextlib.contextmanager
def delaying_streams(device: torch.device, calls_before: int) -> Iterator[None]:
    """Goes round one call."""
    are_side_streams_late = calls_before % 2 == 0
    side_streams = latest_streams(device)

    def delay_side_streams() -> None:
        for stream in side_streams:
            with CUDA.stream(stream):
                CUDA._sleep(SIDE_STREAM_CYCLES)

    def delay_layer(module: Any, arguments: Any) -> None:
        if module._parameters and not torch.compiler.is_compiling():
            delay_side_streams() if are_side_streams_late else CUDA._sleep(LAYER_CYCLES)

    if are_side_streams_late:
        delay_side_streams()
    with torch.nn.modules.module.register_module_forward_pre_hook(delay_layer):
        yield
