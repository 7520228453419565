"""Sound networks of many kinds, which need only torch. A finding on any is a false alarm."""

import collections
import dataclasses
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_padded_sequence

from hookproof import Network, Toggle, toggles


def linear():
    return nn.Sequential(nn.Linear(6, 6), nn.GELU(), nn.Linear(6, 2))


def rows(model, device):
    return model(torch.randn(4, 6).to(device))


def remove(model, handle):
    handle.remove()


def shift(model):
    first = next(module for module in model.modules() if isinstance(module, nn.Linear))
    return first.register_forward_hook(lambda module, args, output: output + 1)


def network(build, calls=rows, **more):
    usual = {"watch": toggles.torch.forward_hook(), "before": toggles.torch.pre_hook()}
    return Network(build, calls if isinstance(calls, dict) else {"f": calls}, usual | more)


SHIFT = Toggle(shift, remove, changes_output=True)


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(6, 2)
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return super().forward(x) / self.steps


class Window(nn.Linear):
    def __init__(self):
        super().__init__(6, 2)
        self.latest = collections.deque(maxlen=3)

    def forward(self, x):
        self.latest.append(x.detach())
        return super().forward(x + sum(self.latest))


class Memory(nn.Linear):
    """Keeps what it has seen for good, as a cache of keys does."""

    def __init__(self):
        super().__init__(6, 2)
        self.state = {"keys": []}

    def forward(self, x):
        self.state["keys"].append(x.detach())
        return super().forward(x + torch.stack(self.state["keys"]).mean(0))


class Masked(nn.Linear):
    """Makes a mask for each length once."""

    def __init__(self):
        super().__init__(6, 6)
        self.masks = {}

    def forward(self, x):
        if len(x) not in self.masks:
            self.masks[len(x)] = torch.ones(len(x), len(x)).tril()
        return self.masks[len(x)] @ super().forward(x)


class OwnDice(nn.Linear):
    def __init__(self):
        super().__init__(6, 2)
        self.python, self.numpy = random.Random(1), np.random.default_rng(1)

    def forward(self, x):
        return super().forward(x) * self.python.random() + self.numpy.random()


class Enclosed(nn.Linear):
    def __init__(self):
        super().__init__(6, 2)
        numbers = iter(range(10**9))
        self.next_number = lambda: next(numbers)

    def forward(self, x):
        return super().forward(x) + self.next_number()


class Codebook(nn.Module):
    """Moves its codes towards the inputs in training."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(6, 3)
        self.register_buffer("codes", torch.randn(5, 3))

    def forward(self, x):
        x = self.encode(x)
        nearest = torch.cdist(x, self.codes).argmin(-1)
        if self.training:
            self.codes.index_add_(0, nearest, 0.1 * (x.detach() - self.codes[nearest]))
        return x + (self.codes[nearest] - x).detach(), nearest


class StaticOutput(nn.Linear):
    """Returns the same tensor from each call, as a captured graph does."""

    def __init__(self):
        super().__init__(6, 2)
        self.register_buffer("output", torch.zeros(4, 2), persistent=False)

    def forward(self, x):
        return self.output.copy_(super().forward(x).detach())[:]


class Graph(nn.Linear):
    def __init__(self):
        super().__init__(6, 2)
        self.register_buffer("edges", torch.eye(4).roll(1, 0).to_sparse())

    def forward(self, x):
        return torch.sparse.mm(self.edges, super().forward(x))


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 3, num_layers=2, dropout=0.2, bidirectional=True)

    def forward(self, x):
        return self.lstm(pack_padded_sequence(x.reshape(2, 2, 6), [2, 1]))


@dataclasses.dataclass
class Scores:
    values: torch.Tensor
    best: int
    note: str


class Slotted:
    __slots__ = ("parts",)

    def __init__(self, *parts):
        self.parts = parts


def in_objects(model, device):
    scores = rows(model, device)
    return Scores(scores, int(scores.argmax()), "ok"), Slotted({"half": scores / 2})


def with_two_lengths():
    return {f"of-{n}": lambda model, n=n: model(torch.randn(n, 6)) for n in (2, 5)}


def sampled(model, device):
    logits = rows(model, device).masked_fill(torch.tensor([False, True]), -1e9)
    return logits, torch.multinomial(logits.softmax(-1), 1)


def nested(model):
    parts = [torch.randn(2, 6), torch.randn(3, 6)]
    return model(torch.nested.nested_tensor(parts, layout=torch.jagged))


def with_gradient_inside(model):
    with torch.enable_grad():
        x = torch.randn(4, 6, requires_grad=True)
        return torch.autograd.grad(model(x).sum(), x)


def in_inference_mode(model):
    with torch.inference_mode():
        return model(torch.randn(4, 6))


def seeded_by_itself(model):
    torch.manual_seed(7)
    return model(torch.randn(4, 6))


def tied():
    model = nn.Sequential(nn.Embedding(9, 6, max_norm=1.0), nn.Linear(6, 6), nn.Linear(6, 9))
    model[2].weight = model[0].weight
    return model


def observed():
    model = nn.Sequential(torch.ao.quantization.QuantStub(), *linear()).train()
    model.qconfig = torch.ao.quantization.get_default_qat_qconfig()
    return torch.ao.quantization.prepare_qat(model)


def attended(model):
    x = torch.randn(2, 3, 6)
    return model(x, x, x, key_padding_mask=torch.tensor([[0, 0, 1], [0, 0, 0]]).bool())


def scale(model):
    return model[2].register_forward_hook(lambda module, args, output: output * 2)


def silence(model):
    return model.register_forward_hook(lambda module, args, output: output * 0)


def with_noise(model):
    return model[0].register_forward_hook(lambda m, a, output: F.dropout(output, 0.5))


counter = network(Counting, shift=SHIFT)
window = network(Window, shift=SHIFT)
growing_memory = network(Memory)
masks = network(Masked, with_two_lengths(), shift=SHIFT)
own_dice = network(OwnDice, shift=SHIFT)
closure = network(Enclosed, shift=SHIFT)
codebook = network(Codebook, shift=SHIFT)
static_output = network(StaticOutput, shift=SHIFT)
sparse_buffer = network(Graph, shift=SHIFT)
sparse_bags = network(
    lambda: nn.EmbeddingBag(9, 4, sparse=True), lambda model: model(torch.randint(9, (2, 3)))
)
nested_batch = network(linear, nested)
packed_sequences = network(Packed)
objects = network(linear, in_objects, shift=SHIFT)
sampling = network(linear, sampled, rounded=toggles.torch.forward_hook(rtol=1e-5))
complex_numbers = network(
    lambda: nn.Linear(6, 2, dtype=torch.cfloat), lambda m: m(torch.randn(4, 6, dtype=torch.cfloat))
)
spectral_norm = network(lambda: parametrizations.spectral_norm(nn.Linear(6, 2)), shift=SHIFT)
gradient_in_a_call = network(linear, with_gradient_inside, shift=SHIFT)
inference_mode = network(linear, in_inference_mode, shift=SHIFT)
own_seed = network(linear, seeded_by_itself, shift=SHIFT)
renormalised_ties = network(tied, lambda model: model(torch.randint(9, (2, 3))), shift=SHIFT)
quantisation_aware = network(observed)
attention = network(lambda: nn.MultiheadAttention(6, 2, 0.1, batch_first=True).eval(), attended)
pruned = network(linear, prune=toggles.torch.prune("2"), shift=SHIFT)
split_weight = network(linear, norm=Toggle(lambda m: parametrizations.weight_norm(m[0]), rtol=1e-4))
random_toggle = network(linear, noise=Toggle(with_noise, remove, changes_output=True), shift=SHIFT)
meant_override = network(
    linear,
    scale=Toggle(scale, remove, changes_output=True),
    silence=Toggle(silence, remove, changes_output=True, overrides=["scale"]),
)
