"""Real torch.nn modules for a program's module tree, and their unhooked twins."""

import functools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import nn

from hookproof._engine import Recorder
from hookproof.errors import Unavailable

# What flows through the modules: a tensor whose shape every layer keeps, and the probes' number.
Signal = tuple[torch.Tensor, int]
# A module's kind, and the index of its parent.
Declaration = tuple[str, int | None]

CHANNELS = 2
WIDTH = 4


class Attention(nn.MultiheadAttention):
    def forward(self, x: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return super().forward(x, x, x, need_weights=False)[0]


class Node(nn.Module):
    """Mixed into a real layer's class, so that its forward takes a Signal and is reported."""

    module_id: int
    recorder: Recorder

    def forward(self, signal: Signal) -> Signal:
        tensor, value = signal
        return super().forward(tensor), self.recorder.forward(self.module_id, value)


class SequentialNode(Node, nn.Sequential):
    def forward(self, signal: Signal) -> Signal:
        tensor, value = signal
        entered = tensor, self.recorder.forward(self.module_id, value)
        result: Signal = nn.Sequential.forward(self, entered)  # type: ignore[no-untyped-call]
        return result


LAYERS: dict[str, tuple[type[nn.Module], tuple[int, ...]]] = {
    "linear": (nn.Linear, (WIDTH, WIDTH)),
    "conv2d": (nn.Conv2d, (CHANNELS, CHANNELS, 3, 1, 1)),
    "layernorm": (nn.LayerNorm, (WIDTH,)),
    "attention": (Attention, (WIDTH, 2)),
}


def _keep_weights_unset(_: nn.Module) -> None:
    """Stands in for random initialisation, which is slow and about to be overwritten."""


@functools.cache
def _node_class(kind: str) -> Callable[..., Node]:
    layer = LAYERS[kind][0]
    unset = dict.fromkeys(("reset_parameters", "_reset_parameters"), _keep_weights_unset)
    return type(f"{layer.__name__}Node", (Node, layer), unset)


class Twins:
    """One never-hooked layer of each kind, on one device. Each program gets copies of them."""

    def __init__(self, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise Unavailable(
                f"--device cuda needs a GPU and a CUDA build of torch, and torch "
                f"{torch.__version__} finds none"
            )
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        self.device = device
        self.layers = {kind: cls(*sizes).to(device) for kind, (cls, sizes) in LAYERS.items()}
        self.weights = {kind: list(layer.parameters()) for kind, layer in self.layers.items()}
        self.input = torch.randn(CHANNELS, 2, WIDTH).to(device)
        self.output = functools.lru_cache(maxsize=10_000)(self._output)
        # A device's first use of a layer can take seconds, which must not look like a hang.
        self.output(tuple(LAYERS))

    def _output(self, kinds: tuple[str, ...]) -> torch.Tensor:
        x = self.input
        for kind in kinds:
            x = self.layers[kind](x)
        return x

    def copy(self, kind: str) -> Node:
        if kind == "sequential":
            return SequentialNode()
        node = _node_class(kind)(*LAYERS[kind][1], device=self.device)
        for parameter, weight in zip(node.parameters(), self.weights[kind], strict=True):
            parameter.copy_(weight)
        return node


class Network:
    """The modules of one program."""

    def __init__(self, modules: Sequence[Declaration], recorder: Recorder, twins: Twins) -> None:
        self.nodes: list[Node] = []
        self._kinds = [kind for kind, _ in modules]
        self._children: list[list[int]] = [[] for _ in modules]
        self._twins = twins
        self._input = twins.input.clone()
        self._expected: dict[int, torch.Tensor] = {}
        for module_id, (kind, parent) in enumerate(modules):
            node = twins.copy(kind)
            vars(node).update(module_id=module_id, recorder=recorder)
            self.nodes.append(node)
            if parent is not None:
                self.nodes[parent].add_module(str(module_id), node)
                self._children[parent].append(module_id)

    def call(self, module: int, value: int) -> tuple[int, bool]:
        """Gives the number that came out, and whether the tensor equals the twins'."""
        tensor, value = self.nodes[module]((self._input, value))
        if module not in self._expected:
            self._expected[module] = self._twins.output(tuple(self._leaf_kinds(module)))
        return value, torch.equal(tensor, self._expected[module])

    def _leaf_kinds(self, module: int) -> Iterator[str]:
        if self._kinds[module] != "sequential":
            yield self._kinds[module]
        for child in self._children[module]:
            yield from self._leaf_kinds(child)
