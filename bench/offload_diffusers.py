"""Measures offload_bench's model under diffusers' group offloading, beside the same two baselines.

Usage: offload_diffusers.py DEVICE [TOKENS]. For the virtual device, BUILD names the build folder.
"""

import os
import runpy
import statistics
import sys
import time
from collections.abc import Callable

import torch

LAYERS, ROUNDS = 12, 21


def open_device(name: str) -> torch.device:
    if name != "virtual":
        return torch.device(name, 0)
    runpy.run_path(f"{os.environ['BUILD']}/properties/python/launch.py")
    device: torch.device = sys.modules["hookproof"].virtual_device()
    return device


def make_net(width: int) -> torch.nn.Module:
    return torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(LAYERS)))


def offloaded(width: int, device: torch.device, use_stream: bool) -> torch.nn.Module:
    from diffusers.hooks import apply_group_offloading

    net = make_net(width)
    apply_group_offloading(net, device, offload_type="leaf_level", use_stream=use_stream)
    return net


def medians(variants: dict[str, Callable[[], torch.Tensor]]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(ROUNDS):
        for name, call in variants.items():
            start = time.perf_counter()
            call().sum().item()  # Reading the result waits for the device.
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    device = open_device(sys.argv[1])
    width = 4096 if device.type == "cuda" else 256
    x = torch.randn(int(sys.argv[2]) if sys.argv[2:] else width // 2, width).to(device)
    torch.set_grad_enabled(False)
    pinned = [weight.pin_memory() for weight in make_net(width).parameters()]
    resident = make_net(width).to(device)
    plain, streamed = offloaded(width, device, False), offloaded(width, device, True)

    def copy() -> torch.Tensor:
        for weight in pinned:
            last = weight.to(device, non_blocking=True)
        return last

    times = medians(
        {
            "resident": lambda: resident(x),
            "a bare copy from pinned memory": copy,
            "diffusers": lambda: plain(x),
            "diffusers, with a stream": lambda: streamed(x),
        }
    )
    print(f"{LAYERS} linear layers of width {width} and {len(x)} tokens on {device}, from Python")
    for name, seconds in times.items():
        print(f"  {name}: {seconds * 1000:.3g} ms")
    computing, copying, in_turn, at_once = times.values()
    print(
        f"  Offloading takes {in_turn / (copying + computing):.3g} times the copy plus computing."
    )
    print(
        f"  Prefetching takes {at_once / max(copying, computing):.3g} times the longer of the two."
    )


if __name__ == "__main__":
    main()
