"""What a script may need beside the network's own functions. Only their source is used."""

import gc
import sys
import threading
from typing import Any

import torch


def tensors_in(result: Any) -> Any:
    return [each for each in torch.utils._pytree.tree_leaves(result) if torch.is_tensor(each)]


def joined(tensors: Any) -> Any:
    return torch.cat([each.flatten().cpu() for each in tensors if each is not None])


def loss_of(result: Any) -> Any:
    terms = [each.sin().mean().cpu() for each in tensors_in(result) if each.requires_grad]
    return sum(terms, torch.zeros((), requires_grad=True))


def modules_in(whole: Any) -> Any:
    parts = whole if isinstance(whole, dict) else vars(whole)
    return torch.nn.ModuleDict({k: v for k, v in parts.items() if isinstance(v, torch.nn.Module)})


def tensors_of(model: Any) -> Any:
    return [*model.parameters(), *model.buffers()]


def plain_values(tensor: Any) -> Any:
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def count_hooks(model: Any) -> Any:
    own = [(name, its) for module in model.modules() for name, its in vars(module).items()]
    chains = [
        len(getattr(its, "hooks", [its])) for name, its in own if name.endswith("_hook") and its
    ]
    return sum(chains) + sum(len(its) for name, its in own if name.endswith("_hooks"))


def hooks_of_libraries(model: Any) -> Any:
    found = [vars(module).get("_hf_hook") for module in model.modules()]
    for module in model.modules():
        found += getattr(vars(module).get("_diffusers_hook"), "hooks", {}).values()
    return filter(None, found)


def count_forwards(model: Any) -> Any:
    own = [(type(module).forward, module.forward) for module in model.modules()]
    return sum(getattr(forward, "__func__", None) is not usual for usual, forward in own)


def count_bytes() -> Any:
    gc.collect()
    return sum(each.nbytes for each in gc.get_objects() if type(each) is torch.Tensor)


def interrupt_at(module: Any) -> None:
    def trace(frame: Any, *_: Any) -> None:
        if frame.f_code.co_name == "forward" and frame.f_locals.get("self") is module:
            raise InterruptedError

    sys.settrace(trace)


def overlapped(one: Any, other: Any, boundaries: int) -> Any:
    results: dict[str, Any] = {}
    left = iter(range(boundaries - 1, -(10**9), -1))
    thread = threading.Thread(target=lambda: results.update(other=torch.no_grad()(other)()))

    def cross(*_: Any) -> None:
        if next(left) == 0:
            thread.start()
            thread.join()

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(cross), hooks.register_module_forward_hook(cross):
        return one(), results.get("other")


def synchronise(model: Any, is_on: bool) -> None:
    for module in model.modules():
        if hasattr(type(module), "no_sync"):
            module.require_backward_grad_sync = is_on
        if hasattr(type(module), "set_requires_gradient_sync"):
            module.set_requires_gradient_sync(is_on)


def average_gradients(model: Any) -> None:
    for gradient in [each.grad for each in model.parameters() if each.grad is not None]:
        torch.distributed.all_reduce(gradient.div_(torch.distributed.get_world_size()))


def of_each_rank(value: Any) -> Any:
    torch.distributed.all_gather_object(found := [None] * torch.distributed.get_world_size(), value)
    return found
