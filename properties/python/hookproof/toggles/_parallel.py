"""Data parallelism over several ranks, with whole copies of the model or with shards."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof._network.loop import Loop
from hookproof.toggles._making import apart, toggle
from hookproof.toggles._modules import Declined
from hookproof.toggles._precision import COARSE_RTOL

# The methods that use a model's weights without going through its forward.
OTHER_FORWARDS = r"generate|encode|decode|get_\w+_features"


@functools.cache
def reaching_ddp() -> Any:
    """Returns a DDP that passes on what it lacks, so that one call works with it and without."""
    from torch.nn.parallel import DistributedDataParallel

    class Reaching(DistributedDataParallel):
        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name == "module" or name.startswith("__"):
                    raise
                return getattr(self.module, name)

        def __getitem__(self, key: Any) -> Any:
            return self.module[key]

    return Reaching


def decline_a_second_wrapper(model: Any) -> None:
    import torch

    if not isinstance(model, torch.nn.Module):
        raise Declined("only an nn.Module can be spread over ranks")
    is_spread = any(hasattr(weight, "device_mesh") for weight in model.parameters()) or any(
        isinstance(module, torch.nn.parallel.DistributedDataParallel) for module in model.modules()
    )
    if is_spread:
        raise Declined("the model is already spread over the ranks")


def quantised_weights(model: Any) -> dict[str, Any]:
    """torchao's tensors can be neither broadcast nor split, and bitsandbytes' lose their scales.
    They are frozen, and are the same on each rank, so DDP and FSDP are told to leave them."""
    return {
        name: weight
        for name, weight in model.named_parameters(remove_duplicate=False)
        if type(weight).__module__.startswith(("torchao", "bitsandbytes"))
        and not weight.requires_grad
    }


def hide_quantised_weights(model: Any) -> None:
    if ignored := [*quantised_weights(model)]:
        reaching_ddp()._set_params_and_buffers_to_ignore_for_model(model, ignored)


def _wrap_in_ddp(model: Any, arguments: Any) -> Any:
    decline_a_second_wrapper(model)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise Declined("DDP needs a weight that is trained")
    hide_quantised_weights(model)
    wrapper = reaching_ddp()(model, **arguments)
    wrapper.training = model.training
    return wrapper


def unwrap_ddp(model: Any) -> Any:
    model._remove_autograd_hooks()  # Otherwise they would stay until the wrapper is collected.
    return model.module


def _averages_gradients(model: Any, handle: Any, entered: Any) -> None:
    import torch

    if not (
        torch.is_grad_enabled() and handle in (entered or ()) and handle.require_backward_grad_sync
    ):
        return
    weights = [(name, w.grad) for name, w in handle.module.named_parameters() if w.grad is not None]
    own = {name: repr(gradient.sum().item()) for name, gradient in weights}
    each_ranks: list[Any] = [None] * handle.process_group.size()
    torch.distributed.all_gather_object(each_ranks, own, handle.process_group)
    unlike = sorted(name for its in each_ranks for name, _ in own.items() ^ its.items())
    assert not unlike, f"the ranks have different gradients for {unlike[0]}"


def ddp(**keywords: Any) -> Toggle:
    """Wraps the model in DistributedDataParallel, which gets the keywords that a Toggle lacks."""
    more = {"wraps": True, "synchronises": True, "verify": _averages_gradients}
    return toggle(_wrap_in_ddp, unwrap_ddp, apart(keywords), "ddp", kinds=["training"], **more)


def blocks_to_shard(model: Any, blocks: Sequence[str] | None) -> list[Any]:
    """Returns the blocks, inner ones first. A weight that a block shares stays with the root."""
    import torch

    if blocks is None:
        listed = [getattr(module, "_no_split_modules", None) or () for module in model.modules()]
        blocks = [name for names in listed for name in names]
    found = [module for module in model.modules() if type(module).__name__ in blocks]
    if not blocks:
        lists = [
            m for m in model.modules() if isinstance(m, torch.nn.ModuleList | torch.nn.Sequential)
        ]
        # A container is never called, so FSDP would not gather its weights.
        found = [
            child
            for each in lists[:1]
            for child in each
            if type(child).forward is not torch.nn.Module.forward
        ]
    uses = [id(weight) for _, weight in model.named_parameters(remove_duplicate=False)]

    def keeps_its_weights(block: Any) -> bool:
        own = [id(weight) for _, weight in block.named_parameters(remove_duplicate=False)]
        return bool(own) and all(own.count(each) == uses.count(each) for each in own)

    return [block for block in reversed(found) if block is not model and keeps_its_weights(block)]


def only_from_outside(model: Any, registered: Any, plain: Any) -> Any:
    """A registered method shards the root as it returns, even if a forward has called it."""

    @functools.wraps(plain)
    def method(*args: Any, **kwargs: Any) -> Any:
        is_inside = model._get_fsdp_state()._training_state.name == "FORWARD"
        return (plain if is_inside else registered)(*args, **kwargs)

    return method


def _shard(model: Any, device: Any, blocks: Any, arguments: Any) -> Any:
    import torch.distributed as dist
    from torch.distributed import fsdp
    from torch.distributed.device_mesh import init_device_mesh

    decline_a_second_wrapper(model)
    if any(weight.ndim == 0 for weight in model.parameters()):  # It would stop half-way.
        raise Declined("FSDP does not support a parameter that has no dimensions")
    # A root that stayed whole after an evaluation would miss the optimizer's next step.
    given = {
        "mesh": init_device_mesh(device.type, (dist.get_world_size(),)),
        "reshard_after_forward": True,
    }
    if ignored := quantised_weights(model):
        given["ignored_params"] = {*ignored.values()}
    for module in (*blocks_to_shard(model, blocks), model):
        fsdp.fully_shard(module, **(given | arguments))
    for name in dir(model):
        if (
            re.fullmatch(OTHER_FORWARDS, name)
            and callable(getattr(type(model), name, None) or getattr(model, name))
            and name not in model._modules
        ):
            plain = getattr(model, name)
            fsdp.register_fsdp_forward_method(model, name)
            setattr(model, name, only_from_outside(model, getattr(model, name), plain))
    return [*(given | arguments).get("ignored_params", ())]


def _is_sharded(model: Any, handle: Any, entered: Any) -> None:
    """`handle` has the weights that are left whole on purpose."""
    if entered is None:
        left = {*map(id, handle)}
        for name, weight in model.named_parameters():
            assert hasattr(weight, "device_mesh") or id(weight) in left, f"{name} is not sharded"


class InLowerPrecision(Loop):
    """Computes with copies of the weights, as FSDP does under a policy for mixed precision."""

    def __init__(self, model: Any, blocks: Any, policy: Any) -> None:
        import torch
        from torch.utils._pytree import tree_map_only

        def cast(value: Any, dtype: Any) -> Any:
            return tree_map_only(
                torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, value
            )

        self.modules, self.dtype = [*model.modules()], policy.param_dtype
        for block in (*blocks_to_shard(model, blocks), model):
            if policy.cast_forward_inputs:
                block.register_forward_pre_hook(
                    lambda _, *given: cast(given, self.dtype), prepend=True, with_kwargs=True
                )
            if policy.output_dtype:
                block.register_forward_hook(lambda _, args, out: cast(out, policy.output_dtype))

    @contextlib.contextmanager
    def calling(self, device: Any) -> Iterator[None]:
        tables = [(module._parameters, {**module._parameters}) for module in self.modules]
        weights = {w for _, own in tables for w in own.values() if w is not None}
        copies = {w: w.to(self.dtype) for w in weights if w.is_floating_point()}
        try:
            for table, own in tables:
                table.update({name: copies.get(weight, weight) for name, weight in own.items()})
            yield
        finally:
            for table, own in tables:
                table.update(own)


def _lower_precision(model: Any, blocks: Any, arguments: Any) -> Loop:
    return InLowerPrecision(model, blocks, arguments["mp_policy"])


def fsdp(blocks: Sequence[str] | None = None, **keywords: Any) -> Toggle:
    """Shards each block and then the model with FSDP2's `fully_shard`, which gets the keywords that
    a Toggle lacks. `blocks` names their classes. It is one-way."""
    more: dict[str, Any] = {"synchronises": True, "verify": _is_sharded, "kinds": ["training"]}
    more["rtol"] = 1e-5  # The gradients of an input that blocks share are added in another order.
    policy = keywords.get("mp_policy")
    if policy and policy.param_dtype:
        more |= {"reference": _lower_precision, "loads": True}
    if policy and (policy.param_dtype or policy.reduce_dtype):
        more["rtol"] = COARSE_RTOL
    return toggle(_shard, None, apart(keywords) | {"blocks": blocks}, "fsdp", **more)
