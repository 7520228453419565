"""Turns whatever a model holds or returns into plain tensors on the host, under names."""

import dataclasses
import numbers
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

WITHOUT_VALUES = "a tensor with no values"
# We look this far into an object of any other class, such as a cache that holds layers.
DEEPEST_OBJECT = 3
NEVER_OPENED = (nn.Module, type, types.ModuleType, types.FunctionType, types.MethodType)


class Held(str):
    """The name of a tensor that was found inside an object."""


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the values of a sharded, quantised, nested or sparse tensor."""
    if type(tensor) not in (torch.Tensor, nn.Parameter) and not tensor.is_nested:
        if hasattr(tensor, "full_tensor"):
            return dense(tensor.full_tensor())
        if hasattr(tensor, "__tensor_flatten__"):
            parts = [dense(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0]]
            if type(tensor).dequantize is torch.Tensor.dequantize:
                return parts[0] if len(parts) == 1 else torch.cat([p.flatten() for p in parts])
            return dense(tensor.dequantize())
        with torch._C.DisableTorchFunctionSubclass():
            return tensor.as_subclass(torch.Tensor)
    if tensor.is_nested:
        return torch.cat([part.flatten() for part in tensor.unbind()])
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def has_values(tensor: torch.Tensor) -> bool:
    """Offloading moves a tensor to the meta device, or shrinks its storage to nothing."""
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided
    is_freed = is_plain and tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0
    return not (tensor.is_meta or is_freed)


def kept(value: Any, copy: bool = True) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return dense(value.detach()).to("cpu", copy=copy) if has_values(value) else WITHOUT_VALUES


def mark_of(tensor: torch.Tensor) -> object:
    """Returns something small that differs between two tensors unless they begin alike."""
    if not has_values(tensor):
        return WITHOUT_VALUES
    values = dense(tensor.detach())
    return (*values.shape, repr(values.flatten()[:16].tolist()))


def parts_of(value: Any) -> dict[str, Any]:
    """Returns a container's items, or an object's attributes, by what follows its name."""
    if isinstance(value, Mapping):
        return {f".{key}": part for key, part in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{index}]": part for index, part in enumerate(value)}
    if isinstance(value, NEVER_OPENED):
        return {}
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    own = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    return {f".{name}": part for name, part in own.items()}


def tensors_in(value: Any, name: str, depth: float = DEEPEST_OBJECT) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield Held(name), value
    elif depth > 0:
        is_container = isinstance(value, Mapping | list | tuple)
        for suffix, part in parts_of(value).items():
            # A container counts too, though for less, since it may hold itself.
            yield from tensors_in(part, name + suffix, depth - (0.25 if is_container else 1))


def leaves_of(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each part of a nested result, under a name such as `logits[0].scores`.

    An object of any other class gives its class, and then the tensors inside it.
    """
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
        value = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    if isinstance(value, Mapping | list | tuple):
        for suffix, part in parts_of(value).items():
            yield from leaves_of(part, name + suffix)
    elif isinstance(value, torch.Tensor | str | bytes | None):
        yield name, value
    elif isinstance(value, numbers.Number):
        yield name, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    elif hasattr(value, "__array_interface__"):  # A NumPy array or an image.
        import numpy

        array = numpy.array(value)
        yield name, torch.from_numpy(array) if array.dtype.kind in "biufc" else repr(array.tolist())
    else:
        yield name, type(value)
        yield from tensors_in(value, name)
