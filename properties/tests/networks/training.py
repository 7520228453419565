"""A toggle that breaks each law of training, and sound ones that are easy to get wrong."""

import copy
import functools
import os
import time

import torch
import torch.distributed as dist
import torch.utils.checkpoint
from torch import nn
from torch.nn import functional

from hookproof import Loop, Network, Toggle, toggles


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3))


def adamw(model):
    return torch.optim.AdamW(model.parameters())


def network(build=mlp, call=lambda model: model(torch.randn(3, 4)), ranks=None, **its):
    return Network(build, {"f": call}, its, optimizer=adamw, ranks=ranks)


def remove(model, handle):
    for each in handle if isinstance(handle, list) else [handle]:
        each.remove()


def nothing(model):
    pass


def first(model):
    return next(module for module in model.modules() if isinstance(module, nn.Linear))


def before(hook, **options):
    return Toggle(lambda model: first(model).register_forward_pre_hook(hook), remove, **options)


def loop(**methods):
    def enable(model):
        made = type("Faulty", (Loop,), methods)()
        made.layer = first(model)
        return made

    return Toggle(enable, nothing)


DDP, FSDP = toggles.torch.ddp(), toggles.torch.fsdp()

cuts_the_input = network(
    call=lambda model: model(torch.randn(3, 4, requires_grad=True)),
    log=before(lambda layer, args: args[0].detach()),
)
drops_accumulated = network(free=before(lambda layer, args: layer.zero_grad()))
verify_fails_in_training = network(
    log=before(lambda *_: None, verify=lambda model: first(model).weight.grad is None)
)


def split_backward(self, loss, proceed):
    (loss / 2).backward(retain_graph=True)
    proceed(loss / 2)


hook_fires_twice = network(halves=loop(backward=split_backward))


def fill_in_gradients(self, loss, proceed):
    weights = self.weights
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient if weight.grad is None else weight.grad + gradient


def fuse_accumulation(model):
    return type(
        "Fused", (Loop,), {"backward": fill_in_gradients, "weights": [*model.parameters()]}
    )()


hook_never_fires = network(fused=Toggle(fuse_accumulation, nothing))


def pack(model):
    layer, packed = first(model), []

    def use(layer, args, output):
        packed[:] = packed or [layer.weight.detach().clone()]
        return None if torch.is_grad_enabled() else functional.linear(args[0], *packed, layer.bias)

    clear = layer.register_load_state_dict_post_hook(lambda *_: packed.clear())
    return [layer.register_forward_hook(use), clear]


stale_after_a_step = network(pack=Toggle(pack, remove))


def renew_weight(model):
    first(model).weight = nn.Parameter(first(model).weight.detach().clone())


orphans_the_optimizer = network(pin=Toggle(renew_weight))


def half_frozen():
    model = mlp()
    model[0].requires_grad_(False)
    return model


def decay_everything(self, optimizer, proceed):
    proceed(optimizer)
    self.layer.weight.data.mul_(0.99)


moves_a_frozen_weight = network(half_frozen, decay=loop(step=decay_everything))


def skip_one_weight(self, optimizer, proceed):
    kept = self.layer.weight.detach().clone()
    proceed(optimizer)
    self.layer.weight.data.copy_(kept)


def with_default_optimizer(net):
    return Network(net.build, net.calls, net.toggles)


leaves_a_weight_behind = with_default_optimizer(network(shadow=loop(step=skip_one_weight)))


def forget_the_state(self, optimizer):
    optimizer.load_state_dict = lambda state: None
    return optimizer


resumes_without_state = network(wrapper=loop(prepare=forget_the_state))


def keep_each_loss(self, loss, proceed):
    vars(self).setdefault("losses", []).append(loss.detach().clone())
    proceed(loss)


keeps_each_loss = network(log=loop(backward=keep_each_loss))


def by_hooks(divisor, left_out=0):
    def average(weight):
        dist.all_reduce(weight.grad.div_(divisor or dist.get_world_size()))

    def enable(model):
        return [
            w.register_post_accumulate_grad_hook(average) for w in [*model.parameters()][left_out:]
        ]

    return network(sync=Toggle(enable, remove), ranks=2)


sums_the_gradients = by_hooks(1)
misses_a_weight = by_hooks(None, left_out=1)


def nudge_on_one_rank(self, optimizer, proceed):
    proceed(optimizer)
    self.layer.bias.data.add_(1e-6 * dist.get_rank())


ranks_drift = network(jitter=loop(step=nudge_on_one_rank), ddp=DDP)


def on_rank(number, work):
    def enable(model, rank):
        return first(model).register_forward_pre_hook(
            lambda *_: work() if rank == number and dist.get_world_size() > 1 else None
        )

    return network(fault=Toggle(enable, remove), ddp=DDP)


one_rank_raises = on_rank(1, lambda: {}["missing"])
first_rank_raises = on_rank(0, lambda: {}["missing"])
one_rank_dies = on_rank(1, os.abort)
first_rank_dies = on_rank(0, os.abort)
one_rank_hangs = on_rank(1, lambda: time.sleep(3600))


def uncompiled(model):
    class Bypass(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = model

        def forward(self, x):
            return self.inner.forward(x)

    return Bypass()


bypasses_the_compiler = network(
    compile=toggles.torch.compile(), wrap=Toggle(uncompiled, lambda model: model.inner, wraps=True)
)


def in_full_precision(model):
    for layer in (model[0], model[2]):
        layer.forward = torch.autocast("cpu", enabled=False)(layer.forward)


undoes_autocast = network(
    bf16=toggles.torch.autocast(), exact=Toggle(in_full_precision, rtol=1e-3, changes_output=False)
)


def with_statistics():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 3))


def tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    return model


def average_of_weights(self, optimizer, proceed):
    proceed(optimizer)
    self.average = copy.deepcopy(self.layer.state_dict())


class MakesALeaf(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.zeros(4, requires_grad=True))


def reentrant(model):
    checkpoint = torch.utils.checkpoint.checkpoint
    model[1].forward = functools.partial(checkpoint, model[1].forward, use_reentrant=True)


sound_inner_leaf = network(
    lambda: nn.Sequential(nn.Linear(4, 4), MakesALeaf(4, 4)), again=Toggle(reentrant)
)


def shard(model):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model)


SCALED = toggles.torch.autocast("float16", scaler=True)
sound_by_hooks = by_hooks(None)
sound_statistics = network(with_statistics, amp=SCALED, ddp=DDP, fsdp=FSDP)
sound_ties = network(
    tied, again=toggles.torch.checkpointing("0"), bf16=toggles.torch.autocast(), fsdp=FSDP
)
sound_on_three_ranks = network(
    call=lambda model, rank: model(torch.randn(2 + rank, 4)), ranks=3, ddp=DDP
)
sound_own_sharding = network(ranks=2, shard=Toggle(shard))
sound_prepared = network(ranks=2, prepare=toggles.accelerate.prepare("bf16"))
sound_splitting = network(
    norm=toggles.torch.weight_norm("0", disable=None), average=loop(step=average_of_weights)
)
sound_offloading = network(
    call=lambda model, device: model(torch.randn(3, 4).to(device)),
    moved=toggles.torch.moved(),
    fsdp=FSDP,
)
sound_sparse = Network(
    lambda: nn.Embedding(8, 4, sparse=True),
    {"f": lambda model: model(torch.randint(8, (3,)))},
    {"log": toggles.torch.forward_hook()},
    optimizer=adamw,
)


class WarmingUp:
    """Scales a layer's output by a factor that grows with each call, and that only it knows."""

    def __init__(self, is_wrong):
        self.is_wrong, self.factor = is_wrong, 1

    def __call__(self, layer, args, output):
        self.factor += 1
        return output * self.factor + self.is_wrong * (output - output.detach())


def warm_up(is_wrong):
    return Toggle(
        lambda model: first(model).register_forward_hook(WarmingUp(is_wrong)),
        remove,
        reference=lambda model: first(model).register_forward_hook(WarmingUp(False)),
    )


sound_counter_on_ranks = network(warm=warm_up(False), ddp=DDP)
counter_spoils_on_ranks = network(warm=warm_up(True), ddp=DDP)
