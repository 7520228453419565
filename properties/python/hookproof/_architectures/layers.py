"""The networks for `torch:NAME`. The layer is the last of a small block with weights."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from hookproof._architectures.features import adapters, placings, with_training
from hookproof._architectures.fitting import (
    BATCH,
    Fit,
    Inputs,
    Tokens,
    awakened,
    call_of,
    describe,
    is_named,
    noise,
)
from hookproof._architectures.switches import Source, of_constructor
from hookproof._errors import NotBuilt, Unknown
from hookproof._network.declaration import Network
from hookproof.toggles import torch as features

WIDTH = 4
# The value of each argument that a constructor needs, by its name. All others are WIDTH.
ARGUMENTS: dict[str, Any] = {
    "kernel_size|factor|groups|heads?$|norm_type|^size$|num_layers|output_size": 2,
    "padding|dim$": 1,
    "^(value|threshold)$": 0.5,
    "cutoffs": [2],
    "unflattened_size": (2, 2),
}
# What some kinds of layer need beside that.
FAMILIES: dict[str, dict[str, Any]] = {
    "^(RNN|GRU|LSTM)$": {"input_size": WIDTH, "hidden_size": WIDTH},
    "^Embedding": {"embedding_dim": WIDTH},
    "^MultiheadAttention": {"embed_dim": WIDTH},
    "^FractionalMax": {"output_size": 2},
    "^Fold": {"output_size": 3},
    "^Upsampl": {"scale_factor": 2},
    "^Transformer.*Layer": {"dim_feedforward": WIDTH},
    "^Transformer$": {"d_model": WIDTH, "nhead": 2, "dim_feedforward": WIDTH}
    | {"num_encoder_layers": 1, "num_decoder_layers": 1},
    "Softm..$": {"dim": -1},
}


def class_for(name: str) -> Any:
    cls = getattr(nn, name, None)
    is_layer = isinstance(cls, type) and issubclass(cls, nn.Module)
    return cls if is_layer and cls.forward is not nn.Module.forward else None  # type: ignore[union-attr]


def names() -> list[str]:
    return [name for name in sorted(vars(nn)) if class_for(name)]


def needed_by(function: Any) -> list[str]:
    parameters = [*inspect.signature(function).parameters.values()][1:]
    return [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]


def make_layer(name: str, keywords: dict[str, Any]) -> Any:
    """A value that is a tuple of a name and keywords stands for another layer."""
    given = {
        key: make_layer(*value) if key.endswith(("_layer", "module")) else value
        for key, value in keywords.items()
    }
    return nn.Sequential(nn.Tanh()) if name == "Sequential" else getattr(nn, name)(**given)


class Block(nn.Module):
    def __init__(self, name: str, keywords: dict[str, Any]) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(WIDTH, WIDTH), make_layer(name, keywords)
        self.takes = "tokens" if "Embedding" in name and "Loss" not in name else name

    def forward(self, values: torch.Tensor, others: list[Any]) -> Any:
        values = self.first(values)
        if self.takes in ("tokens", "BCELoss"):
            values = values.argmax(-1) if self.takes == "tokens" else values.sigmoid()
        return self.last(values, *others)


def make_block(name: str, keywords: dict[str, Any]) -> Any:
    block = Block(name, keywords)
    return block.eval() if name.startswith("Lazy") else awakened(block)


def keywords_for(name: str) -> dict[str, Any]:
    found = {}
    for key in needed_by(getattr(nn, name).__init__):
        inner = {"module": "Linear"}.get(key, f"{name}Layer" if key.endswith("_layer") else "")
        values = (value for pattern, value in ARGUMENTS.items() if is_named(key, pattern))
        found[key] = (inner, keywords_for(inner)) if inner else next(values, WIDTH)
    for pattern, more in FAMILIES.items():
        found |= more if is_named(name, pattern) else {}
    return found


def attempts(name: str) -> Iterator[Inputs]:
    """Yields the inputs of more and more dimensions, with each kind of target."""
    others = needed_by(getattr(nn, name).forward)[1:]
    sides = [int(name[-2]) + 1] if name[-2:] in ("1d", "2d", "3d") else [1, 2, 3]
    for shape in ((BATCH, *[WIDTH] * count) for count in sides):
        lengths = torch.ones(WIDTH, dtype=torch.long)
        fixed = {"var": torch.ones(shape), "input_lengths": lengths * 2, "target_lengths": lengths}
        fixed |= {"targets": lengths[:, None], "indices": torch.arange(WIDTH).expand(shape)}
        classes = (Tokens(each, (0, 1)) for each in ((BATCH, *shape[2:]), shape))
        for target in (*classes, torch.full(shape, 0.25)):
            given = [fixed.get(key, target if "target" in key else noise(*shape)) for key in others]
            yield {"values": noise(*shape), "others": given}


def derive(name: str) -> Network:
    if not (cls := class_for(name)):
        raise Unknown
    errors = []
    for inputs in attempts(name):
        try:
            fit = Fit(make_block, name, keywords_for(name))
            fit.add("forward", call_of(inputs))
        except Exception as error:
            errors.append(describe(error))
            continue
        # The excluded pairs fail on any layer, because both toggles replace the same thing.
        toggles = placings(fit.model) | {"checkpoint": features.checkpointing(excludes=["placing"])}
        toggles["backward-hook"] = features.backward_hook("last")
        with contextlib.suppress(AttributeError):
            if fit.model.last.weight.ndim > 1 and not name.startswith("Embedding"):
                others = ["placing", "lora"]
                toggles["prune"] = features.prune("last", excludes=["weight-norm", *others])
                toggles["weight-norm"] = features.weight_norm("last", excludes=others)
        toggles |= adapters(fit.model.last, ["forward"])
        switches = of_constructor(cls, keywords_for(name), Source(fit.model.last))
        return fit.network(cls, with_training(fit.model, ["forward"], toggles), switches)
    raise NotBuilt(
        errors[0], "from torch import nn", f"nn.{name}()", "torch.randn(2, 4).to(device)"
    )
