"""Faulty networks, each of a kind that a lax check would pass."""

import dataclasses
import functools

import torch
import torch.nn.functional as F
from torch import nn

from hookproof import Network, Toggle, toggles


def linear():
    return nn.Sequential(nn.Linear(6, 6), nn.GELU(), nn.Linear(6, 4))


def rows(model):
    return model(torch.randn(4, 6))


def remove(model, handle):
    handle.remove()


def nothing(model):
    pass


def network(build=linear, call=rows, **features):
    return Network(build, {"f": call}, features)


def after(change, **fields):
    def add(model):
        return model.register_forward_hook(lambda module, args, output: change(output))

    return Toggle(add, remove, **fields)


def sound():
    return toggles.torch.forward_hook("0")


# An accident is no refusal.


def parse_tag(model):
    int(getattr(model, "tag", "0"))


def never_off(model):
    raise NotImplementedError


class Recorded(nn.Sequential):
    def __deepcopy__(self, memo):
        if hasattr(self, "recorder"):
            raise RuntimeError("a recorder cannot be copied")
        return Recorded(*linear())


def lose_weight(model):
    model.register_state_dict_post_hook(lambda module, found, *_: found.pop("absent"))


accidental_value_error = network(
    tag=Toggle(lambda m: setattr(m, "tag", "v1"), lambda m: delattr(m, "tag")),
    parse=Toggle(parse_tag, nothing),
)
disable_never_works = network(stuck=Toggle(nothing, never_off))
copy_fails_afterwards = network(
    lambda: Recorded(*linear()), record=Toggle(lambda m: setattr(m, "recorder", 1), nothing)
)
save_fails_afterwards = network(export=Toggle(lose_weight, nothing))


# No check switches itself off.


def masked_by_a_number(model):
    return rows(model) - 1e9 * torch.tensor([0, 0, 0, 1])


def stay_double(model, handle):
    handle.remove()
    model.register_forward_hook(lambda module, args, output: output.double())


mask_widens_tolerance = network(call=masked_by_a_number, fused=after(torch.neg, rtol=1e-5))
only_classes = network(call=lambda m: rows(m).argmax(-1), half=after(torch.neg, rtol=1e-2))
type_after_disable = network(
    cast=dataclasses.replace(after(torch.clone, rtol=1e-2, leaves=["hooks"]), disable=stay_double)
)
verify_says_no = network(idle=Toggle(nothing, nothing, verify=lambda m: m[0].bias.eq(0).all()))
reference_draws = network(
    noise=after(
        lambda output: output + 1,
        reference=after(lambda output: output + 1 + torch.randn(1)).enable,
    )
)


# All that a user would notice is compared.


class Cache:
    def __init__(self, keys):
        self.layers = [{"keys": keys}]


class Decoder(nn.Sequential):
    def forward(self, x):
        return super().forward(x), Cache(x + 1)


def wears_out(model):
    count = iter(range(10**9))
    return model.register_forward_hook(lambda m, a, output: output + (next(count) == 20))


def reuse_output(model):
    kept = torch.zeros(4, 4)

    def into_kept(module, args, output):
        return output if output.requires_grad else kept.copy_(output)

    return model.register_forward_hook(into_kept)


def rename_and_freeze(model):
    layer = model[2]
    layer.kept_bias = layer._parameters.pop("bias")
    layer.bias = layer.kept_bias.detach()


def drop_key(model):
    model.register_state_dict_post_hook(lambda m, found, *_: (found.pop("0.bias"), None)[1])


def memoise(model):
    results = {}
    return model.register_forward_hook(
        lambda m, a, output: output if output.requires_grad else results.setdefault(0, output) + 0
    )


def replace_forward(factor, model):
    model[0].forward = lambda x: factor * F.linear(x, model[0].weight, model[0].bias)


cache_is_wrong = network(
    lambda: Decoder(*linear()), shrink=after(lambda output: (output[0], Cache(torch.zeros(4, 6))))
)
late_repeat = network(worn=Toggle(wears_out, remove))
earlier_result = network(pool=Toggle(reuse_output, remove))
renamed_weight = network(rename=Toggle(rename_and_freeze))
lost_key = network(slim=Toggle(drop_key))
gradients_left_off = network(quick=Toggle(lambda m: torch.set_grad_enabled(False), nothing))
draws_numbers = network(log=after(lambda output: (torch.rand(1), None)[1]))
stale_result = network(memo=Toggle(memoise, remove))
lost_toggle = network(
    **{
        name: Toggle(functools.partial(replace_forward, factor), changes_output=True)
        for name, factor in (("twice", 2), ("thrice", 3))
    }
)


# The plan's minimum runs whatever the budget.


class Ordered(nn.Linear):
    def __init__(self, bad):
        super().__init__(6, 4)
        self.on, self.bad = [], bad

    def forward(self, x):
        return super().forward(x) + ("".join(self.on) == self.bad)


def letters(bad):
    def of(name):
        return Toggle(lambda m: m.on.append(name), lambda m: m.on.remove(name))

    return network(lambda: Ordered(bad), **{name: of(name) for name in "abcdef"})


def pack(model):
    packed = model[0].weight.detach().clone()
    return model[0].register_forward_hook(lambda m, a, _: F.linear(a[0], packed, m.bias))


whole_stack = letters("abcdef")
reversed_stack = letters("fedcba")
load_is_missed = network(
    **{f"hook-{n}": sound() for n in range(8)}, pack=Toggle(pack, remove, trains=False)
)
