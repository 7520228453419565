"""Real torch.nn modules for a program's layers, and their unhooked twins."""

import functools
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import torch
from torch import nn

from hookproof._appearance import Appearance, ObservedChange
from hookproof._engine import Layer
from hookproof._errors import Unavailable
from hookproof._virtual import virtual_device

# What flows through the modules: a tensor whose shape every layer keeps, and the probes' number.
TensorAndNumber = tuple[torch.Tensor, int]
M = TypeVar("M", bound=nn.Module)
Wrap = Callable[[nn.Module], nn.Module]

ROWS = 2
WIDTH = 4
CONTAINERS = {dict, OrderedDict, set}
# The modules in which the framework's own hooks live.
HOOK_CODE = ("torch.nn.modules.module", "torch.utils.hooks")

set_grad_enabled = torch.set_grad_enabled


def open_device(name: str) -> torch.device:
    if name == "cuda":
        if torch.cuda._is_in_bad_fork():
            raise Unavailable(
                "--device cuda cannot be used, because CUDA was started before hookproof forked "
                "its worker. Do not use the GPU while the adapter or its library is being imported"
            )
        if not torch.cuda.is_available():
            raise Unavailable(
                f"--device cuda needs a GPU and a CUDA build of torch, and torch "
                f"{torch.__version__} finds none"
            )
        # Both are read as CUDA starts. With more queues, a stream that waits holds up fewer others.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # Results are compared bit for bit. Filling new memory would add kernels that users lack.
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return virtual_device() if name == "virtual" else torch.empty(0, device=name).device


class Attention(nn.MultiheadAttention):
    def forward(self, x: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return super().forward(x, x, x, need_weights=False)[0]


class Conv2d(nn.Conv2d):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x[None])[0]


class Node(nn.Module):
    """A mixin for a real layer's class. Its forward records an event and passes the number on."""

    _hookproof: Layer

    def forward(self, carried: TensorAndNumber, *, key: int = 0) -> TensorAndNumber:
        tensor, number = carried
        number = self._hookproof.forward(number, key, torch.is_grad_enabled())
        return super().forward(tensor), number


class SequentialNode(Node, nn.Sequential):
    def forward(self, carried: TensorAndNumber, *, key: int = 0) -> TensorAndNumber:
        tensor, number = carried
        entered = tensor, self._hookproof.forward(number, key, torch.is_grad_enabled())
        result: TensorAndNumber = nn.Sequential.forward(self, entered)  # type: ignore[no-untyped-call]
        return result


class LinearNode(Node, nn.Linear): ...  # type: ignore[misc]


class Conv2dNode(Node, Conv2d): ...  # type: ignore[misc]


class LayerNormNode(Node, nn.LayerNorm): ...  # type: ignore[misc]


class AttentionNode(Node, Attention): ...  # type: ignore[misc]


LEAVES: dict[str, tuple[Callable[..., nn.Module], type[Node], tuple[int, ...]]] = {
    "linear": (nn.Linear, LinearNode, (WIDTH, WIDTH)),
    "conv2d": (Conv2d, Conv2dNode, (1, 1, 3, 1, 1)),
    "layernorm": (nn.LayerNorm, LayerNormNode, (WIDTH,)),
    "attention": (Attention, AttentionNode, (WIDTH, 2)),
}


class Mould(Generic[M]):
    """Deep-copies a layer that has no hooks, far faster than its constructor makes one."""

    def __init__(self, module: nn.Module, cls: type[M]) -> None:
        self._cls, self._own = cls, vars(module)
        # Most are empty, and a new one is quicker to make than a copy.
        self._containers = [
            (name, value.copy if value else type(value))
            for name, value in self._own.items()
            if type(value) in CONTAINERS
        ]
        self._weights = [(n, w.detach()) for n, w in module.named_parameters(recurse=False)]
        self._children = [(n, Mould(child, type(child))) for n, child in module.named_children()]

    def cast(self) -> M:
        made = object.__new__(self._cls)
        own = vars(made)
        own.update(self._own)
        for name, make in self._containers:
            own[name] = make()
        for name, weight in self._weights:
            parameter = torch.Tensor._make_subclass(nn.Parameter, weight.clone(), True)
            own["_parameters"][name] = parameter
        for name, buffer in self._own["_buffers"].items():
            own["_buffers"][name] = buffer.clone()
        for name, child in self._children:
            own["_modules"][name] = child.cast()
        return made


def read(tensor: torch.Tensor) -> tuple[object, ...]:
    """For tensors as small as these, lists are quicker to make and to compare than copies."""
    values = None if tensor.is_meta else tensor.tolist()
    return tensor.requires_grad, tensor.dtype, tensor.device, tensor.shape, values


class Twins:
    """One never-hooked layer of each kind, on one device. Each program gets copies of them."""

    def __init__(self, device: torch.device, seed: int) -> None:
        torch.manual_seed(seed)
        self.layers = {kind: cls(*sizes).to(device) for kind, (cls, _, sizes) in LEAVES.items()}
        # No layer uses this buffer. Like a running mean, it is something a registry could damage.
        for layer in self.layers.values():
            layer.register_buffer("statistic", torch.full((WIDTH,), 0.3).to(device))
        for weight in self.layers["layernorm"].parameters():  # Its initial weights ignore the seed.
            weight.detach().uniform_(-1, 1)
        self.moulds = {kind: Mould(layer, LEAVES[kind][1]) for kind, layer in self.layers.items()}
        self.moulds["sequential"] = Mould(nn.Sequential(), SequentialNode)
        self.input = torch.randn(ROWS, WIDTH).to(device)
        self.output = functools.lru_cache(maxsize=2000)(self._output)
        self.gradient = functools.lru_cache(maxsize=2000)(self._gradient)
        # A device's first use of a layer can take seconds, which must not look like a hang.
        self.output(tuple(LEAVES))

    def _output(self, kinds: tuple[str, ...]) -> tuple[torch.device, object]:
        x = self.input
        with torch.no_grad():
            for kind in kinds:
                x = self.layers[kind].forward(x)  # A call would run global hooks.
        return x.device, x.tolist()

    def _gradient(self, kinds: tuple[str, ...]) -> torch.Tensor:
        x = output = self.input.clone().requires_grad_()
        for kind in kinds:
            output = self.layers[kind].forward(output)
        return torch.autograd.grad(output, x, self.input)[0]

    def load(self, node: Node, kind: str) -> None:
        """Copies the twin's weights in place, so that anything that shares their memory changes."""
        named = node.named_parameters(remove_duplicate=False)
        own = (parameter for name, parameter in named if not name.startswith("tied"))
        for parameter, weight in zip(own, self.layers[kind].parameters(), strict=True):
            parameter.data.copy_(weight.detach())


class Network:
    """The modules of one program. It can be copied, and holds nothing that a copy would share."""

    def __init__(self, layers: Sequence[Layer], twins: Twins, wrap: Wrap) -> None:
        self._nodes = [twins.moulds[layer.kind].cast() for layer in layers]
        self._input = twins.input.clone()
        self._leaves: dict[int, tuple[tuple[int, ...], tuple[str, ...]]] = {}
        # The module, the input and the output of the latest call that had gradients on.
        self._latest: tuple[int, torch.Tensor, torch.Tensor] | None = None
        # The nodes and the parts of their wrappers.
        self._tagged: list[nn.Module] = []
        built: dict[int, nn.Module] = {}
        for layer in layers:
            self._build(layer.id, layers, wrap, built)
        ties = [
            (node, f"tied{number}", next(self._nodes[owner].parameters()))
            for node, layer in zip(self._nodes, layers, strict=True)
            for number, owner in enumerate(layer.ties)
        ]
        for node, name, weight in ties:
            node.register_parameter(name, weight)
        self.modules = [built[layer.id] for layer in layers]

    def _build(
        self, index: int, layers: Sequence[Layer], wrap: Wrap, built: dict[int, nn.Module]
    ) -> nn.Module:
        if index not in built:
            layer, node = layers[index], self._nodes[index]
            for position, child in enumerate(layer.children):
                node._modules[str(position)] = self._build(child, layers, wrap, built)
            self._tag(node, layer)
            built[index] = wrap(node)
            self._tag(built[index], layer)
        return built[index]

    def _tag(self, module: nn.Module, layer: Layer) -> None:
        if "_hookproof" in vars(module):
            return
        vars(module)["_hookproof"] = layer
        self._tagged.append(module)
        if not isinstance(module, Node):
            for child in module.children():
                self._tag(child, layer)

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the latest call, because a tensor that has a graph cannot be copied."""
        return {**vars(self), "_latest": None}

    def remember(self) -> None:
        """Takes a snapshot of the modules. Call it after the adapters have been made."""
        parts = [(vars(module)["_hookproof"].id, "", module) for module in self._tagged]
        parts += [
            (index, f"{name}.", inner)
            for index, node in enumerate(self._nodes)
            if node._modules and not isinstance(node, SequentialNode)
            for name, inner in node.named_children()
        ]
        self.appearance = Appearance(parts, read)

    def become(self, layers: Sequence[Layer], twins: Twins) -> None:
        """Gives a copy its own layers and weights."""
        for module in self._tagged:
            vars(module)["_hookproof"] = layers[vars(module)["_hookproof"].id]
        changed: list[nn.Module] = [*self._nodes]
        for node, layer in zip(self._nodes, layers, strict=True):
            if layer.kind != "sequential":
                twins.load(node, layer.kind)
                changed += node.children()
        self.appearance.take_new_weights(changed)
        self._input = twins.input.clone()

    def call(self, index: int, number: int, key: int, twins: Twins) -> tuple[int, bool]:
        """Returns the output's number, and whether the output's tensor equals the twins'."""
        x = self._input.clone().requires_grad_() if torch.is_grad_enabled() else self._input
        module, carried = self.modules[index], (x, number)
        tensor, number = module(carried, key=key) if key else module(carried)
        self._latest = (index, x, tensor) if x.requires_grad else None
        if index not in self._leaves:
            leaves = tuple(self._leaves_under(index))
            self._leaves[index] = leaves, tuple(self._nodes[i]._hookproof.kind for i in leaves)
        return number, (tensor.device, tensor.tolist()) == twins.output(self._leaves[index][1])

    def _leaves_under(self, index: int) -> Iterator[int]:
        layer = self._nodes[index]._hookproof
        if layer.kind != "sequential":
            yield index
        for child in layer.children:
            yield from self._leaves_under(child)

    def wrong_gradient(self, twins: Twins) -> ObservedChange | None:
        """Checks that the input's gradient equals the twins', and no weight's is missing."""
        if self._latest is None:
            return None
        (index, x, output), self._latest = self._latest, None
        leaves, kinds = self._leaves[index]
        weights = [
            (leaf, name, weight)
            for leaf in dict.fromkeys(leaves)
            for name, weight in self._nodes[leaf].named_parameters()
            if weight.requires_grad and not name.startswith("tied")
        ]
        of_input = None
        if output.requires_grad:
            wrt = [x, *(weight for *_, weight in weights)]
            of_input, *of_weights = torch.autograd.grad(output, wrt, twins.input, allow_unused=True)
        if of_input is None:
            return index, "gradient for the input", "there", "missing"
        if not torch.allclose(of_input, twins.gradient(kinds), rtol=1e-4):
            return index, "gradient for the input", "that of unhooked layers", "different"
        for (leaf, name, _), gradient in zip(weights, of_weights, strict=True):
            if gradient is None:
                return leaf, f"gradient for the {name}", "there", "missing"
        return None

    def reload(self, index: int, twins: Twins, wrap: Wrap) -> bool:
        """Saves and loads the state dict. Returns whether it then equals an unhooked module's."""
        module = self.modules[index]
        saved = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        for parameter in module.parameters():
            parameter.data.zero_()
        module.load_state_dict(saved)
        unhooked = Network([node._hookproof for node in self._nodes], twins, wrap).modules[index]
        expected, actual = unhooked.state_dict(), module.state_dict()
        return list(actual) == list(expected) and all(
            torch.equal(actual[name], expected[name]) for name in expected
        )
