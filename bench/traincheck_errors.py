"""Silent training errors from TrainCheck's evaluation, each written anew as a faulty feature.

The declarations are plain: they have no `reference` and no `verify` that is aimed at the fault.
"""

import zlib
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from hookproof import Loop, Network, Toggle, toggles


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)
        self.head, self.other_head = nn.Linear(8, 4), nn.Linear(8, 4)

    def forward(self, x: torch.Tensor, is_other: bool = False) -> Any:
        return (self.other_head if is_other else self.head)(self.norm(self.stem(x)).tanh())


def network(toggles: dict[str, Toggle]) -> Network:
    calls = {
        "first": lambda model: model(torch.randn(4, 8)),
        "other": lambda model: model(torch.randn(4, 8), is_other=True),
    }
    return Network(Model, calls, toggles, optimizer=lambda m: torch.optim.AdamW(m.parameters()))


def nothing(model: Any) -> None:
    pass


def remove(model: Any, handle: Any) -> None:
    handle.remove()


def stem_of(model: Any) -> Any:
    return getattr(model, "module", model).stem


DDP = {"ddp": toggles.torch.ddp(find_unused_parameters=True)}


def lose_some_messages(model: Any) -> None:
    """One message in a hundred arrives as zeros. Its content decides which, so that it replays."""

    def average(_: Any, bucket: Any) -> Any:
        values = bucket.buffer()
        is_lost = zlib.crc32(values.numpy().tobytes()) % 100 == 0
        dist.all_reduce(values.div_(dist.get_world_size()))
        done: Any = torch.futures.Future()
        done.set_result(values.zero_() if is_lost else values)
        return done

    average.__annotations__.clear()  # DDP insists on its own types, or on none.
    model.register_comm_hook(None, average)


lost_messages = network(DDP | {"link": Toggle(lose_some_messages, needs=["ddp"])})


class ClipsNormsOnOneRank(Loop):
    def __init__(self, model: Any) -> None:
        self.norms = [
            w for m in model.modules() if isinstance(m, nn.LayerNorm) for w in m.parameters()
        ]

    def clip(self, optimizer: Any, proceed: Callable[[Any], None]) -> None:
        unclipped = [(w, w.grad.clone()) for w in self.norms if w.grad is not None]
        proceed(optimizer)
        for weight, gradient in unclipped if dist.get_rank() else ():
            weight.grad = gradient


clipping_on_one_rank = network({"optimizer": Toggle(ClipsNormsOnOneRank, nothing)} | DDP)


def exchange_tokens(model: Any) -> Any:
    def exchange(module: Any, args: Any) -> None:
        if args[0][0, 0] > 0:  # A rank that has no token for the expert takes no part.
            dist.all_reduce(torch.ones(1))

    return stem_of(model).register_forward_pre_hook(exchange)


uneven_experts = network({"experts": Toggle(exchange_tokens, remove)} | DDP)


def use_own_kernel(model: Any) -> Any:
    def linear(layer: Any, args: Any, output: Any) -> Any:
        with torch.autocast("cpu", enabled=False):
            return functional.linear(args[0], layer.weight, layer.bias)

    return stem_of(model).register_forward_hook(linear)


kernel_ignores_autocast = network(
    {"kernel": Toggle(use_own_kernel, remove), "autocast": toggles.torch.autocast()}
)


def freeze_at_the_next_train(model: Any) -> None:
    class Freezing(Model):
        def train(self, mode: bool = True) -> Any:
            self.stem.requires_grad_(False)
            return super().train(mode)

    model.__class__ = Freezing


late_freezing = network({"freeze": Toggle(freeze_at_the_next_train, changes_output=True)})


def move_away_and_back(model: Any) -> None:
    """Another type stands for another device. Either gives each weight a new node in the graph."""
    model.double().float()


moved_under_ddp = network(DDP | {"evaluate-elsewhere": Toggle(move_away_and_back)})


class SharesItsCounter(Loop):
    def step(self, optimizer: Any, proceed: Callable[[Any], None]) -> None:
        proceed(optimizer)
        counters = [state["step"] for state in optimizer.state.values() if "step" in state]
        for counter in counters:
            counter.copy_(max(counters))


compiled_optimizer = network({"compiled-step": Toggle(lambda model: SharesItsCounter(), nothing)})

unready_spectral_norm = network(
    {"spectral-norm": Toggle(lambda model: nn.utils.spectral_norm(model.stem), changes_output=True)}
)


class NeverClears(Loop):
    def __init__(self, model: Any) -> None:
        model.zero_grad = lambda set_to_none: None

    def prepare(self, optimizer: Any) -> Any:
        optimizer.zero_grad = lambda set_to_none: None
        return optimizer


gradients_never_cleared = network({"trainer": Toggle(NeverClears)})


def use_fast_attention(model: Any) -> Any:
    return model.norm.register_forward_hook(lambda _, args, output: functional.dropout(output, 0.1))


dropout_in_evaluation = network({"fast-attention": Toggle(use_fast_attention, remove)})


class CallsTheInnerModel(DistributedDataParallel):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


bypassed_ddp = network(
    {"trainer": Toggle(lambda model: CallsTheInnerModel(model), wraps=True, synchronises=True)}
)
