"""One built model with its toggles, and how the user's functions are called on it."""

import functools
import inspect
import tempfile
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from hookproof._network import process
from hookproof._network.blame import enters_the_subject
from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._network.loop import Loop
from hookproof._network.ranks import Ranks
from hookproof._statements.lines import Module

# What a function may ask for by name, beside its toggle's options.
SUPPLIED = ("device", "handle", "entered", "calls_model", "declared_modules")
cached_signature = functools.lru_cache(maxsize=1024)(inspect.signature)


@dataclass
class Pending:
    """The forwards that await a backward pass."""

    # The toggles that were on for the first, and whether it was to leave the gradients local.
    toggles: list[str]
    is_local: bool = False
    # The terms of the loss, for each rank that this process plays.
    terms: dict[int, list[torch.Tensor]] = field(default_factory=dict)
    # In a twin: the tensors that were given to the model and need a gradient.
    inputs: list[torch.Tensor] = field(default_factory=list)
    entered: list[nn.Module] = field(default_factory=list)
    # One of them has not gone through the model's own forward, nor so through a wrapper's.
    bypasses_wrappers: bool = False
    # For each trainable weight: a hook of ours, and how often it has fired.
    hooks: list[RemovableHandle] = field(default_factory=list)
    firings: dict[torch.Tensor, int] = field(default_factory=dict)


@dataclass
class Training:
    # The optimizer as the toggles have prepared it, and the names of its weights when it was made.
    optimizer: Any
    held: list[str | None]
    is_default: bool


@dataclass
class Side:
    """A model and what is on it. After a `clone` there are two."""

    model: Any
    # What `enable` returned, for each toggle that is on, oldest first.
    handles: dict[str, Any] = field(default_factory=dict)
    # Wrapping renames modules, so each keeps the key that it got when it was first seen.
    keys: Any = field(default_factory=weakref.WeakKeyDictionary)
    # The probes by name, and each module and registry that has had one.
    probes: dict[str, Any] = field(default_factory=dict)
    probed: list[tuple[str, str]] = field(default_factory=list)
    is_placed: bool = False
    # A toggle has gone, and has rightly left the model on the accelerator.
    is_left_there: bool = False
    # The options of each toggle that is on.
    chosen: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_loaded: bool = False
    # The type that a `to` line has given the model.
    dtype: torch.dtype | None = None
    # The keys of each root's `state_dict` as it was built.
    saved_keys: dict[str, set[str]] = field(default_factory=dict)
    # Each hook of diffusers' or accelerate's that a `disable` has taken off.
    removed: list[tuple[str, Any]] = field(default_factory=list)
    # Whether the toggles have left gradients on, and whether one that is off may leave anything.
    has_gradients: bool = True
    has_leftovers: bool = False
    # The calls so far that leave hooks on a plain model too.
    hooking_calls: frozenset[str] = frozenset()
    # The toggles that take part in the training loop, oldest first.
    loops: dict[str, Loop] = field(default_factory=dict)
    training: Training | None = None
    pending: Pending | None = None
    # The toggles that were on when a backward pass last made a collective.
    synchronised_with: list[str] | None = None

    def roots(self) -> dict[str, nn.Module]:
        """Returns the model itself as `root`, or the modules that a pipeline holds."""
        if isinstance(self.model, nn.Module):
            return {"root": self.model}
        parts = self.model if isinstance(self.model, dict) else getattr(self.model, "__dict__", {})
        return {str(name): part for name, part in parts.items() if isinstance(part, nn.Module)}

    def modules(self) -> Iterator[tuple[str, nn.Module]]:
        """Yields each module with its key, or with its path if it has no key yet."""
        seen: set[nn.Module] = set()
        for name, root in self.roots().items():
            for path, module in root.named_modules(seen, "" if root is self.model else name):
                yield self.keys.get(module, path or name), module

    def tensors(self, *tables: str) -> dict[str, torch.Tensor]:
        """Returns each module's `_parameters` or `_buffers`, under names that follow the build."""
        return {
            f"{key}.{name}".removeprefix("root."): tensor
            for key, module in self.modules()
            for table in tables
            for name, tensor in getattr(module, table).items()
            if tensor is not None and not nn.parameter.is_lazy(tensor)
        }

    def follow(self, toggle: str) -> None:
        """Gives a key to each module that the toggle has added, or has put in another's place."""
        modules = [*self.modules()]
        gone = {*self.keys.values()} - {self.keys.get(module) for _, module in modules}
        added = 0
        for path, module in modules:
            if module in self.keys:
                continue
            # A reference may add other containers than its toggle, so those are not counted.
            added += bool(module._parameters)
            key = f"{toggle}#{added if module._parameters or module._buffers else path}"
            self.keys[module] = path if path in gone or not toggle else key

    @enters_the_subject
    def to(self, target: torch.device | torch.dtype) -> None:
        for root in self.roots().values():
            root.to(target)

    def weights(self) -> list[torch.Tensor]:
        return [*dict.fromkeys(self.tensors("_parameters").values())]

    def clear_gradients(self) -> None:
        for weight in self.tensors("_parameters").values():
            weight.grad = None


@dataclass
class State:
    """Everything that one program works on."""

    net: Network
    # The accelerator, or the only device if no toggle moves the model.
    device: torch.device
    facts: Facts
    # The modules that the program declares, for a network whose `build` asks for them.
    tree: Sequence[Module] = ()
    ranks: Ranks = field(default_factory=Ranks)
    is_twin: bool = False
    # Unless this is 0, it seeds a change in the last bits of each build's weights.
    shaken: int = 0
    side: Side = field(default_factory=lambda: Side(None))
    spare: Side | None = None
    # The latest line's tensors and texts, by the kind of observation and then by name.
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    # What the lines have seen apart from that, each as its kind, its subject and its value.
    observations: list[tuple[str, str, str]] = field(default_factory=list)
    # The latest call of a `repeat` whose outputs differed from those of its first call.
    unlike_first: dict[str, Any] | None = None
    # The tensors that the latest call returned, which the next one must not change.
    returned: dict[str, torch.Tensor] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=process.settings)
    # While a Follower is on: what has entered and left each module in the latest line.
    crossings: dict[Any, Any] = field(default_factory=dict)
    writes: int = 0
    folders: list[Any] = field(default_factory=list)
    delayed_calls: int = 0
    # The number that torch gives to the program's first hook.
    first_hook_id: int = field(default_factory=lambda: RemovableHandle.next_id)

    def observe(self, kind: str, seen: str, about: str = "") -> None:
        self.observations.append((kind, about, seen))

    def is_moved(self) -> bool:
        return any(self.net.toggles[name].is_moving for name in self.side.handles)

    def home(self) -> torch.device:
        can_move = any(toggle.is_moving for toggle in self.net.toggles.values())
        lacks_collectives = self.net.rank_count > 1 and self.device.type != "cuda"
        return torch.device("cpu") if can_move or lacks_collectives else self.device

    def model_device(self) -> torch.device:
        """Returns the accelerator while a toggle moves the model, and otherwise where it is."""
        if self.side.is_placed or self.is_moved():
            return self.device
        weights = (w for root in self.side.roots().values() for w in root.parameters())
        return next((weight.device for weight in weights if not weight.is_meta), self.home())

    @enters_the_subject
    def invoke(self, function: Callable[..., Any], /, *model: Any, **offered: Any) -> Any:
        """Calls a user's function with the model, and with whatever else it asks for by name."""
        names, takes_any = signature_of(function, len(model))
        given = {name: offered.pop(name) for name in SUPPLIED if name in offered}
        if "rank" in names and asks_for_its_rank(function, self.ranks.count):
            is_a_call = function in self.net.calls.values()
            given["rank"] = self.ranks.for_inputs if is_a_call else self.ranks.own
        if "tmp_path" in names:
            self.folders.append(tempfile.TemporaryDirectory())
            given["tmp_path"] = Path(self.folders[-1].name)
        given = {name: value for name, value in (given | offered).items() if name in names}
        return function(*model, **(given | offered if takes_any else given))

    def build(self) -> None:
        home = self.home()
        process.seed("", self.device)
        tree = {"declared_modules": self.tree} if self.tree else {}
        with torch.enable_grad():
            side = self.side = Side(self.invoke(self.net.build, device=home, **tree))
        if home.type != "cpu":
            side.to(home)
        # A lazy module draws its weights in its first call, which must be the same in the twin.
        if any("_initialize_hook" in vars(module) for _, module in side.modules()):
            with torch.no_grad():
                for call in self.net.calls.values():
                    self.invoke(call, side.model, device=home)
        if self.shaken:
            shake(side.weights(), self.shaken)
        side.follow("")
        side.saved_keys = {name: parameter_names(root) for name, root in side.roots().items()}

    def fresh(self) -> "State":
        """Returns a state that has a fresh build of the same network."""
        state = State(self.net, self.device, self.facts, self.tree)
        state.build()
        return state


def shake(weights: list[Any], seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    for weight in filter(torch.is_floating_point, weights):
        noise = torch.randn(weight.shape, generator=generator).to(weight)
        weight.data = weight.data + weight.data * noise * 2 * seed * torch.finfo(weight.dtype).eps


def signature_of(function: Callable[..., Any], skipped: int = 1) -> tuple[set[str], bool]:
    """Returns the names of the parameters after the model's, and whether it takes any keyword."""
    look_up = cached_signature if isinstance(function, Hashable) else inspect.signature
    wanted = list(look_up(function).parameters.values())[skipped:]
    return {each.name for each in wanted}, any(each.kind is each.VAR_KEYWORD for each in wanted)


def asks_for_its_rank(function: Callable[..., Any], ranks: int) -> bool:
    """A `rank` whose default is another number, such as 8, is a LoRA's."""
    default = inspect.signature(function).parameters["rank"].default
    return default is inspect.Parameter.empty or (ranks > 1 and default in (0, None))


def parameter_names(root: nn.Module) -> set[str]:
    return {name for name, _ in root.named_parameters(remove_duplicate=False)}


def own_forward(module: nn.Module) -> Any:
    """Returns the forward of the module's class. A plain lookup raises for TorchScript."""
    return inspect.getattr_static(type(module), "forward")
