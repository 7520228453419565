"""Builds a tiny model once in each process, and copies it for each program."""

import contextlib
import copy
import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

import torch

# An architecture has a model for each set of switches, so the oldest are let go.
MOST_BYTES_KEPT, BYTES_FOR_A_PART = 64 << 20, 512
# Each model that has been made, by the function and the arguments that make it.
originals: dict[tuple[Any, str], tuple[bytes, dict[int, Any]] | None] = {}


def made_anew(make: Callable[..., Any], *arguments: Any) -> Any:
    torch.default_generator.manual_seed(0)
    return make(*arguments)


def pickled(model: Any) -> tuple[bytes, dict[int, Any]] | None:
    """Returns the model without its tensors and its objects of local classes, and those by id.
    Returns None for a model that cannot be copied so, such as one that holds a lambda."""
    file, apart = io.BytesIO(), {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            is_local = "<locals>" in type(value).__qualname__
            if not (isinstance(value, torch.Tensor) or is_local):
                return None
            apart[id(value)] = value
            return id(value)

    try:
        Pickler(file).dump(model)
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        return None
    return (
        None if any(map(torch.nn.parameter.is_lazy, apart.values())) else (file.getvalue(), apart)
    )


def copy_of_part(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return copy.deepcopy(value)
    made = value.detach().clone()
    if isinstance(value, torch.nn.Parameter):
        made = torch.nn.Parameter(made, value.requires_grad)
    vars(made).update(vars(value))
    return made


def bytes_of(original: tuple[bytes, dict[int, Any]] | None) -> int:
    text, apart = original or (b"", {})
    return len(text) + sum(
        getattr(value, "nbytes", 0) + BYTES_FOR_A_PART for value in apart.values()
    )


def copy_of(make: Callable[..., Any], *arguments: Any) -> Any:
    """This is several times as fast as making the model again, or as a deep copy."""
    if (key := (make, repr(arguments))) not in originals:
        made = pickled(made_anew(make, *arguments))
        while sum(map(bytes_of, originals.values())) > MOST_BYTES_KEPT:
            del originals[next(iter(originals))]
        originals[key] = made
    if not (original := originals[key]):
        return made_anew(make, *arguments)
    text, apart = original
    copies = {key: copy_of_part(value) for key, value in apart.items()}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return copies[key]

    return Unpickler(io.BytesIO(text)).load()


def copies_of(make: Callable[..., Any], *arguments: Any) -> functools.partial[Any]:
    return functools.partial(copy_of, make, *arguments)


def prepare_copies(build: Callable[..., Any]) -> None:
    """Makes the original of a `copies_of` now, so that no fork has to."""
    if isinstance(build, functools.partial) and build.func is copy_of:
        torch.set_num_threads(1)  # A fork cannot use threads that its parent has started.
        with contextlib.suppress(Exception):  # A program will meet it again, and report it.
            build()


@functools.cache
def drawn(number: int, *shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(number))


def noise(device: Any, number: int, *shape: int) -> torch.Tensor:
    return drawn(number, *shape).to(device, copy=True)
