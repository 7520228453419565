"""Real paddle.nn layers for a program. This module has the same interface as torch's network.py."""

import functools
from collections.abc import Callable, Iterator, Sequence

import paddle
from paddle import nn

from hookproof._appearance import Appearance
from hookproof._engine import Layer
from hookproof._errors import Unavailable

TensorAndNumber = tuple[paddle.Tensor, int]
HOOK_CODE = ("paddle.nn.layer.layers",)
LEAVES: dict[str, Callable[[], nn.Layer]] = {
    "linear": lambda: nn.Linear(4, 4),
    "conv2d": lambda: nn.Sequential(
        nn.Unflatten(0, [1, 2]), nn.Conv2D(2, 2, 3, padding=1), nn.Flatten(0, 1)
    ),
    "layernorm": lambda: nn.LayerNorm(4),
    "attention": lambda: nn.MultiHeadAttention(4, 2),
}

set_grad_enabled = paddle.set_grad_enabled


def open_device(name: str) -> str:
    if name == "virtual":
        raise Unavailable("the virtual device is a backend of torch, so Paddle cannot use it")
    if name == "cuda" and not (
        paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count()
    ):
        raise Unavailable("--device cuda needs a GPU and a CUDA build of Paddle, and it finds none")
    device = "gpu" if name == "cuda" else name
    paddle.set_device(device)
    paddle.set_grad_enabled(False)
    return device


class Twins:
    """One layer of each kind. Hooks go on the Nodes that call these layers, never on the layers."""

    def __init__(self, device: str, seed: int) -> None:
        paddle.seed(seed)
        self.layers = {kind: make() for kind, make in LEAVES.items()}
        self.input = paddle.randn([2, 2, 4])
        self.output = functools.lru_cache(maxsize=2000)(self._output)
        self.output(tuple(LEAVES))

    def _output(self, kinds: tuple[str, ...]) -> paddle.Tensor:
        return functools.reduce(lambda x, kind: self.layers[kind](x), kinds, self.input)


class Node(nn.Layer):
    def __init__(self, layer: Layer, twins: Twins) -> None:
        super().__init__()
        # Bypass Layer.__setattr__, which would register the shared leaf as a child.
        self.__dict__.update(_hookproof=layer, leaf=twins.layers.get(layer.kind), inside=[])

    def forward(self, carried: TensorAndNumber) -> TensorAndNumber:
        tensor, number = carried
        if self.leaf:
            tensor = self.leaf(tensor)
        carried = tensor, self._hookproof.forward(number, 0, False)
        for child in self.inside:
            carried = child(carried)
        return carried

    def leaf_kinds(self) -> Iterator[str]:
        if self.leaf:
            yield self._hookproof.kind
        for child in self.inside:
            yield from child.leaf_kinds()


class Network:
    def __init__(self, layers: Sequence[Layer], twins: Twins, wrap: object) -> None:
        self.modules = [Node(layer, twins) for layer in layers]
        for node, layer in zip(self.modules, layers, strict=True):
            for position, child in enumerate(layer.children):
                node.inside.append(node.add_sublayer(str(position), self.modules[child]))

    def remember(self) -> None:
        """Takes a snapshot of the nodes' attributes. The nodes have no tensors of their own."""
        parts = [(index, "", node) for index, node in enumerate(self.modules)]
        self.appearance = Appearance(parts, lambda tensor: ())

    def call(self, index: int, number: int, key: int, twins: Twins) -> tuple[int, bool]:
        tensor, number = self.modules[index]((twins.input, number))
        expected = twins.output(tuple(self.modules[index].leaf_kinds()))
        return number, bool(paddle.equal_all(tensor, expected))
