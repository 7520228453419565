"""The state of the whole process that a call or a toggle may change."""

import ctypes
import random
import sys
import zlib
from typing import Any

import torch


def seed(name: str, device: torch.device) -> None:
    """Makes random weights, inputs, dropout and sampling come out the same in the twin."""
    number = zlib.crc32(name.encode(errors="replace"))
    random.seed(number)
    torch.default_generator.manual_seed(number)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed_all(number)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number)


def torch_numbers(device: torch.device) -> list[torch.Tensor]:
    """Returns the states of torch's generators, for the host and then for the accelerator."""
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def set_torch_numbers(states: list[torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(states[0])
    for state in states[1:]:
        torch.get_device_module(device).set_rng_state(state, device)


def random_state(device: torch.device) -> str:
    """Returns a digest of every generator that `seed` sets."""
    marks: list[Any] = [random.getstate()[1]]
    marks += [
        zlib.crc32(ctypes.string_at(state.data_ptr(), state.nbytes))
        for state in torch_numbers(device)
    ]
    if numpy := sys.modules.get("numpy"):
        _, keys, position, *_ = numpy.random.get_state()
        marks += [zlib.crc32(keys), position]
    return f"{hash(tuple(marks)) % 2**32:08x}"


def settings() -> dict[str, Any]:
    """Returns those settings of torch's that a feature may change, and forget to put back."""
    return {
        "default type": torch.get_default_dtype(),
        "matmul precision": torch.get_float32_matmul_precision(),
        "deterministic mode": torch.are_deterministic_algorithms_enabled(),
        "autocast": torch.is_autocast_enabled("cpu"),
    }


def restore(before: dict[str, Any]) -> None:
    """Keeps what one program has left from reaching the next."""
    setters: dict[str, Any] = {
        "default type": torch.set_default_dtype,
        "matmul precision": torch.set_float32_matmul_precision,
        "deterministic mode": torch.use_deterministic_algorithms,
        "autocast": lambda is_on: torch.set_autocast_enabled("cpu", is_on),
    }
    for name, value in settings().items():
        if value != before[name]:
            setters[name](before[name])
