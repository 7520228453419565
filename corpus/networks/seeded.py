"""For each law, a network of that name with a toggle that breaks it as real features have."""

import models
import torch

import hookproof as hp


def network(**toggles):
    return hp.Network(models.mlp, {"forward": models.on_vectors}, toggles)


def remove(model, handle):
    handle.remove()


def nothing(model):
    pass


def resurrect_hooks(model, handle):
    model[0]._forward_hooks.update(handle)


def reverse_hooks(model):
    for key in reversed([*model[0]._forward_hooks]):
        model[0]._forward_hooks.move_to_end(key)


def shift(model):
    model.amount = 0.5
    return model.register_forward_hook(lambda module, _, output: output + module.amount)


def count(model):
    """It keeps its count under the name that `shift` uses."""
    model.amount = 0


def halve_precision(model):
    return model[1].register_forward_hook(lambda module, _, output: output.half().float())


def cut_the_graph(model):
    return model[1].register_forward_hook(lambda module, _, output: output.detach())


def freeze(model):
    model[0][0].bias.requires_grad_(False)


def record(model):
    kept = []
    return model.register_forward_hook(lambda module, _, output: kept.append(output.clone()))


def rescale_then_refuse(model):
    if hasattr(model, "amount"):
        model[0][0].weight.data *= 2
        raise ValueError("this does not work together with `shift`")


def double_while_running(model):
    """Its pre-hook changes a weight, and only its forward hook changes that back."""

    def before(module, arguments):
        module.weight.data *= 2
        return arguments[0] / 2

    def after(module, arguments, output):
        module.weight.data /= 2

    return model[2][0].register_forward_pre_hook(before), model[2][0].register_forward_hook(after)


def remove_both(model, handle):
    for each in handle:
        each.remove()


def refuse_gradients(model):
    return model.register_forward_hook(lambda module, _, output: torch.from_numpy(output.numpy()))


SHIFT = hp.Toggle(shift, remove, changes_output=True)

once = network(tidy=hp.Toggle(nothing, lambda model: model[0]._forward_hooks.clear()))
gone = network(snapshot=hp.Toggle(lambda model: {**model[0]._forward_hooks}, resurrect_hooks))
order = network(sort=hp.Toggle(reverse_hooks, nothing))
isolate = network(shift=SHIFT, count=hp.Toggle(count, nothing))
ready = network(half=hp.Toggle(halve_precision, remove))
grad = network(cut=hp.Toggle(cut_the_graph, remove))
restore = network(freeze=hp.Toggle(freeze, nothing, trains=False))
release = network(record=hp.Toggle(record, remove))
atomic = network(shift=SHIFT, rescale=hp.Toggle(rescale_then_refuse, nothing))
balance = network(double=hp.Toggle(double_while_running, remove_both))
safe = network(convert=hp.Toggle(refuse_gradients, remove))
