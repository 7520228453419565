"""How a library's own networks are declared, and what they share."""

import copy
import functools
import io
import pickle
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hookproof._networks.declaration import *  # noqa: F403
from hookproof._networks.declaration import Network, Toggle
from hookproof._networks.model_helpers import *  # noqa: F403


@dataclass(frozen=True, eq=False, kw_only=True)
class Feature(Toggle):
    """A toggle that declares what is measured of a user's. `excludes` may also name kinds."""

    refusal: Any = ()
    registry: str = ""
    # Each call takes its hooks off and puts them on again, so no probe can share its registry.
    renews_hooks: bool = False
    compiles: bool = False
    # A load must reach the weights while it is on, though it is no plain toggle.
    loads: bool = False
    # Further words by which triggers and `excludes` can name it.
    kinds: Collection[str] = ()
    # The calls that show it. By default all do.
    calls: Collection[str] = ()
    # Such as "diffusers 0.36" or "peft". Without them, the toggle is left out.
    requires: Collection[str] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Architecture(Network):
    """A network that declares what is measured of a user's."""

    # The modules that probes and exceptions are put on.
    blocks: Sequence[str]
    # The calls that have a gradient, and those that leave hooks on the model.
    trained: Collection[str] = ()
    hooking: Collection[str] = ()
    has_probes: bool = True
    has_pretrained: bool = True
    draws_restarts: bool = False
    # Its share of a search's programs.
    turns: int = 1
    requires: Collection[str] = ()


@functools.cache
def pickled(make: Callable[..., Any], *arguments: Any) -> tuple[bytes, dict[int, Any]]:
    """Returns a new model without its tensors and its objects of local classes, and those by id."""
    file, apart = io.BytesIO(), {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not (isinstance(value, torch.Tensor) or "<locals>" in type(value).__qualname__):
                return None
            apart[id(value)] = value
            return id(value)

    torch.manual_seed(0)
    Pickler(file).dump(make(*arguments))
    return file.getvalue(), apart


def copy_of_part(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return copy.deepcopy(value)
    made = value.detach().clone()
    if isinstance(value, torch.nn.Parameter):
        made = torch.nn.Parameter(made, value.requires_grad)
    vars(made).update(vars(value))
    return made


def copy_of(make: Callable[..., Any], *arguments: Any) -> Any:
    """This is several times as fast as making the model again, or as a deep copy."""
    text, apart = pickled(make, *arguments)
    copies = {key: copy_of_part(value) for key, value in apart.items()}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return copies[key]

    return Unpickler(io.BytesIO(text)).load()


def copies_of(make: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    return functools.partial(copy_of, make, *arguments)


@functools.cache
def drawn(number: int, *shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(number))


def noise(device: Any, number: int, *shape: int) -> torch.Tensor:
    return drawn(number, *shape).to(device, copy=True)


def on_the_accelerator(module: Any) -> set[bool]:
    return {weight.device.type not in ("cpu", "meta") for weight in module.parameters()}
