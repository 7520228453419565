"""Tries small builds of a model, and inputs for them, until one runs."""

import contextlib
import functools
import inspect
import math
import os
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from hookproof._models.copying import copy_of
from hookproof._models.declaring import Toggles, network, quieten_libraries
from hookproof._network.declaration import Network
from hookproof._network.derived import Change, Derived
from hookproof._network.values import Held, leaves_of

MOST_WEIGHTS = 6_000_000
MOST_VALUES = 1_500_000
MOST_ENTRIES_FOR_A_MODULE = 8
BATCH = 2
# A build whose calls enter less of the model is kept only if no other does better.
GOOD_SHARE = 0.9
Inputs = dict[str, Any]


@dataclass(frozen=True)
class Noise:
    """An input that is drawn anew for each call."""

    shape: tuple[int, ...]
    needs_gradient: bool = False

    def draw(self) -> torch.Tensor:
        return torch.randn(self.shape, requires_grad=self.needs_gradient)


@dataclass(frozen=True)
class Tokens:
    """Each token is one of `choices`. In each row, the tokens `marks` follow the first one."""

    shape: tuple[int, ...]
    choices: tuple[int, ...]
    marks: tuple[int, ...] = ()

    def draw(self) -> torch.Tensor:
        drawn = torch.tensor(self.choices)[torch.randint(len(self.choices), self.shape)]
        if not self.marks:
            return drawn
        return torch.cat([drawn[:, :1], torch.tensor([self.marks] * len(drawn)), drawn[:, 1:]], 1)


def noise(*shape: int) -> Noise:
    return Noise(shape)


def ones(*shape: int) -> torch.Tensor:
    return torch.ones(shape, dtype=torch.long)


def each_row(row: Any) -> torch.Tensor:
    return torch.tensor([row] * BATCH)


def parameters_of(function: Any) -> set[str]:
    return {*inspect.signature(function).parameters}


def only(wanted: set[str], **inputs: Any) -> Inputs:
    return {key: value for key, value in inputs.items() if key in wanted}


def is_named(key: str, wanted: str, unwanted: str = "^$") -> bool:
    return bool(re.search(wanted, key)) and not re.search(unwanted, key)


def made(value: Any, device: Any) -> Any:
    """Returns an input as a model takes it. Each call gets its own, since a model may change it."""
    if isinstance(value, Noise | Tokens):
        return value.draw().to(device)
    if isinstance(value, torch.Tensor):
        return value.to(device, copy=True)
    if isinstance(value, dict):
        return {key: made(part, device) for key, part in value.items()}
    return [made(part, device) for part in value] if isinstance(value, list) else value


def use(model: Any, device: Any, inputs: Inputs) -> Any:
    return model(**made(inputs, device))


def use_method(model: Any, device: Any, method: str, inputs: Inputs) -> Any:
    return getattr(model, method)(**made(inputs, device))


def call_of(inputs: Inputs, method: str = "") -> Callable[..., Any]:
    call = functools.partial(use_method, method=method) if method else use
    return functools.partial(call, inputs=inputs)


def awakened(model: Any) -> Any:
    """A gate or a bias that starts at zero, or nearly, would hide whole branches."""
    with torch.no_grad():
        for weight in model.parameters():
            if (
                weight.is_floating_point()
                and weight.numel()
                and not 1e-4 < weight.abs().max() < 1e4
            ):
                weight.normal_(0, 0.05)
    return model.eval()


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Leaves the caller's process as it was. A fork cannot use threads that have been started."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]), quieten_libraries():
            yield
    finally:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def within_the_limit() -> Iterator[None]:
    """Ends a build as soon as it is too large. torch has not touched that weight's memory yet."""
    left = MOST_WEIGHTS

    def count(module: nn.Module, name: str, weight: Any) -> None:
        nonlocal left
        left -= 0 if weight is None or name in module._parameters else weight.numel()
        if left < 0:
            raise MemoryError(f"it is still too large at {type(module).__name__}.{name}")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def describe(error: BaseException) -> str:
    """Returns one line, which ends with the place in the library."""
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if is_named(f.filename, "/(models|pipelines)/")
    ]
    text = " ".join(str(error).split())[:200]
    place = f", at {frames[-1].filename.rpartition('/')[2]}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {text}{place}"


class Fit:
    """A build, the calls that work on it, and the modules that those enter."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.build = Derived(copy_of, make, *arguments)
        with within_the_limit(), torch.enable_grad():
            self.model = self.build()
        self.calls: dict[str, Callable[..., Any]] = {}
        self.entered: set[nn.Module] = set()
        self.results: dict[str, Any] = {}

    def add(self, name: str, call: Callable[..., Any], most_entries: float = math.inf) -> None:
        """Raises whatever the call does, and then does not keep it."""
        seen: list[nn.Module] = []

        def note(module: nn.Module, args: Any) -> None:
            seen.append(module)
            if len(seen) > most_entries:
                raise TimeoutError("it takes too many steps")
            if args and torch.is_tensor(args[0]) and args[0].numel() > MOST_VALUES:
                raise MemoryError(f"the input of {type(module).__name__} is still too large")

        with nn.modules.module.register_module_forward_pre_hook(note), torch.no_grad():
            result = call(self.model, device=torch.device("cpu"))
        parts = [(key, v) for key, v in leaves_of(result, "") if torch.is_tensor(v)]
        if not parts or any(v.isnan().any() for key, v in parts if not isinstance(key, Held)):
            raise ValueError("it returns NaN, or no tensor")
        self.calls[name], self.results[name] = call, result
        self.entered |= {*seen}

    def inputs_of(self, name: str) -> Inputs:
        inputs: Inputs = self.calls[name].keywords["inputs"]  # type: ignore[attr-defined]
        return inputs

    def add_if_it_works(self, name: str, call: Callable[..., Any]) -> None:
        with contextlib.suppress(Exception):
            self.add(name, call, MOST_ENTRIES_FOR_A_MODULE * len(self.entered))

    def share(self) -> float:
        """Returns the share of the modules with weights that the calls enter."""
        parts = getattr(self.model, "components", {"": self.model}).values()
        modules = [m for part in parts if isinstance(part, nn.Module) for m in part.modules()]
        # These only hold weights for their parent, and have no forward.
        holders = nn.ParameterList | nn.ParameterDict | nn.utils.parametrize.ParametrizationList
        weighted = [
            module
            for module in modules
            if any(weight is not None for weight in module._parameters.values())
            and not isinstance(module, holders)
        ]
        return sum(module in self.entered for module in weighted) / len(weighted) if weighted else 1

    def network(
        self, cls: Any, toggles: Toggles, switches: dict[str, dict[str, Change]]
    ) -> Network:
        """`cls` is the class under test. Where it has a folder of its own, all of that counts."""
        words = {name: [*its] for name, its in switches.items()}
        net = network(self.build, self.calls, toggles, switches=words)
        file = inspect.getfile(cls)
        has_folder = cls.__module__.startswith("transformers.")
        self.build.sources = (os.path.dirname(file) + os.sep if has_folder else file,)
        self.build.entered, self.build.class_name = self.share(), cls.__name__
        others = ["accelerate", *(["peft"] if "lora" in toggles else [])]
        self.build.libraries = (cls.__module__.partition(".")[0], *others)
        self.build.toggles, self.build.switches = [*net.toggles], switches
        return net
