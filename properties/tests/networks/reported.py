"""One fault for each kind of line, which `export --issue` must show in a script of its own."""

import torch
from torch import nn

from hookproof import Network, Toggle, toggles

KEPT = []


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)).eval()


def remove(model, handle):
    handle.remove()


def keep_bias(model):
    bias = model[2].bias.detach().clone()
    return model.register_forward_hook(lambda m, args, y: y + (bias - m[2].bias.detach()))


def keep_outputs(model):
    return model.register_forward_hook(lambda m, args, y: KEPT.append(y.detach()))


def drop_hooks(model, handle):
    model[0]._forward_pre_hooks.clear()


def count_depth(model):
    def enter(module, args):
        module.depth = getattr(module, "depth", 0) + 1

    def leave(module, args, output):
        module.depth -= 1
        return output + module.depth

    model.register_forward_pre_hook(enter)
    model.register_forward_hook(leave)


def halve_what_is_saved(model):
    def halve(module, state, *_):
        state["0.bias"] = state["0.bias"] / 2

    return model.register_state_dict_post_hook(halve)


def move_the_first(model, device):
    model[0].to(device)


def cut(model):
    return model[1].register_forward_hook(lambda m, args, y: y.detach())


def fail(model):
    raise RuntimeError("``` <b>")


net = Network(
    mlp,
    {"f": lambda model, device: model(torch.randn(3, 4).to(device))},
    {
        "stale": Toggle(keep_bias, remove),
        "leak": Toggle(keep_outputs, remove),
        "stay": Toggle(lambda model: model.register_forward_hook(lambda *_: None), lambda m: None),
        "tidy": Toggle(
            lambda model: model[0].register_forward_pre_hook(lambda *_: None), drop_hooks
        ),
        "depth": Toggle(count_depth),
        "halve": Toggle(halve_what_is_saved, remove),
        "split": Toggle(move_the_first, moves=True),
        "cut": Toggle(cut, remove),
        "freeze": Toggle(lambda model: model.requires_grad_(False)),
        "fail": Toggle(fail),
        "idle": Toggle(
            lambda model: model.register_forward_hook(lambda *_: None),
            remove,
            verify=lambda model: model.training,
        ),
        "bf16": toggles.torch.autocast(),
    },
    threads=True,
)
