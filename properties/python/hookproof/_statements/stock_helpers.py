"""Helpers for any library's stock-hook lines. They run a network and record what it did."""

import contextlib
import functools
import gc
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from hookproof import PlannedError
from hookproof._virtual import take_race

observations: list[tuple[str, str, str]] = []


class Refused(Exception):
    pass


@dataclass
class Route:
    """What the next step is to do, and what it has seen."""

    omitted: set[str] = field(default_factory=set)
    reentered: set[str] = field(default_factory=set)
    raising: set[str] = field(default_factory=set)
    reversed: bool = False
    path: list[str] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)


route = Route()


def enter(name: str) -> None:
    route.path.append(name)
    if name in route.raising:
        raise PlannedError


def checked(name: str, weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    route.devices.add(x.device.type)
    if (weight.device, weight.dtype) != (x.device, x.dtype):
        seen = f"a {weight.dtype} weight on {weight.device} for a {x.dtype} input on {x.device}"
        observations.insert(0, ("unready", "weight", f"{name} read {seen}"))
    return weight


@functools.cache
def noise(seed: int, *sizes: int) -> torch.Tensor:
    return torch.randn(sizes, generator=torch.Generator().manual_seed(seed))


def step_input(step: int, branch: str, *sizes: int) -> torch.Tensor:
    """Returns a step's input. As in a sampler, some steps change it a little and others a lot."""
    return noise(len(branch), *sizes) + (step // 2 + step / 1000) * noise(0, *sizes)


def digest(tensor: torch.Tensor) -> str:
    if tensor.is_meta:
        return "no value"
    host = tensor.detach().cpu().float().contiguous()
    return "not a number" if host.isnan().any() else f"{zlib.crc32(host.numpy()):08x}"


def backend(device: torch.device) -> Any:
    """Uses torch.cuda for CUDA, because torch.accelerator counts memory only from torch 2.9."""
    return torch.cuda if device.type == "cuda" else torch.accelerator


def device_bytes(device: torch.device) -> tuple[int, int]:
    """Returns the bytes that are allocated now, and the peak since the last call."""
    live = peak = 0
    for index in range(0 if device.type == "cpu" else backend(device).device_count()):
        stats = backend(device).memory_stats(index)
        live += stats.get("allocated_bytes.all.current", 0)
        peak += stats.get("allocated_bytes.all.peak", 0)
        backend(device).reset_peak_memory_stats(index)
    return live, peak


def begin(device: torch.device) -> int:
    """Resets the state for a new program, and returns the bytes that the device already holds."""
    torch.set_grad_enabled(False)
    vars(route).update(vars(Route()))
    take_race()
    return device_bytes(device)[0]


@contextlib.contextmanager
def counting_weights(device: torch.device, baseline: int, unit: int) -> Iterator[None]:
    device_bytes(device)
    try:
        yield
    finally:
        live, peak = device_bytes(device)
        for kind, held in (("peak", peak), ("idle", live)):
            observations.append(
                (kind, "count of weights on the device", str((held - baseline) // unit))
            )


def generate(
    call: Callable[[int, str], torch.Tensor],
    steps: int = 1,
    guided: bool = False,
    reversed: bool = False,
) -> None:
    """`call` takes a step and a branch of guidance."""
    for step in range(steps):
        for branch in ("cond", "uncond")[: 1 + guided]:
            about = f"of step {step + 1}{'b' * (branch == 'uncond')}"
            route.reversed = reversed and step % 2 == 0
            try:
                output = digest(call(step, branch))
                observations.append(("path", about, " ".join(route.path)))
                observations.append(("device", about, " ".join(sorted(route.devices))))
                observations.append(("output", about, output))
            finally:
                vars(route).update(vars(Route()))
                if race := take_race():
                    observations.insert(0, ("race", "", race))


def inspect(net: nn.Module) -> None:
    owners: dict[int, str] = {}
    for name, weight in net.state_dict(keep_vars=True).items():
        owner = owners.setdefault(id(weight), name)
        seen = f"{weight.dtype} {digest(weight)} on {weight.device}"
        observations.append(("weight", name, seen if owner == name else f"tied to {owner}"))


def look_for_leak(device: torch.device, baseline: int) -> None:
    gc.collect()
    if (left := device_bytes(device)[0] - baseline) > 0:
        observations.append(("leak", "on the device", f"{left} bytes"))
