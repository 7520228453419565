"""Toggles for torch's own features. `on` is the path of a submodule, such as "model.layers.0"."""

from collections.abc import Callable
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._compiling import compile as compile
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    Declined,
    check_recomputing,
    module_at,
    modules_of,
    remove_handle,
)
from hookproof.toggles._parallel import ddp as ddp
from hookproof.toggles._parallel import fsdp as fsdp
from hookproof.toggles._precision import autocast as autocast


def _do_nothing(*arguments: Any) -> None:
    pass


def _add_hook(model: Any, on: str, method: str, hook: Any) -> Any:
    return getattr(module_at(model, on), method)(hook or _do_nothing)


def _is_registered(model: Any, handle: Any) -> None:
    """The table goes with its module, which a wrapper may have taken with it."""
    table = handle.hooks_dict_ref()
    assert table is None or handle.id in table, "something else has removed the hook"


def _hook(method: str, on: str, hook: Callable[..., Any] | None, options: dict[str, Any]) -> Toggle:
    return toggle(_add_hook, remove_handle, locals(), "torch-hook", verify=_is_registered)


def forward_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    """The default hook does nothing. Pass changes_output=True with one that changes the output."""
    return _hook("register_forward_hook", on, hook, options)


def pre_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    return _hook("register_forward_pre_hook", on, hook, options)


def backward_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    return _hook("register_full_backward_hook", on, hook, options)


def _weighted_layer(model: Any, on: str) -> Any:
    for path, module in modules_of(model):
        if (
            (not on or f".{path}".removesuffix(".base_layer").endswith(f".{on}"))
            and getattr(getattr(module, "weight", None), "ndim", 0) > 1
            and not hasattr(module, "base_layer")
            and not hasattr(module, "num_embeddings")
        ):
            return module
    raise LookupError(f"the model has no module {on!r} with a weight matrix")


def _prune(model: Any, on: str, amount: float) -> Any:
    from torch.nn.utils.prune import l1_unstructured

    return l1_unstructured(_weighted_layer(model, on), "weight", amount)  # type: ignore[no-untyped-call]


def _undo_pruning(model: Any, handle: Any) -> None:
    from torch.nn.utils.prune import remove

    handle.weight_mask.fill_(1)  # Otherwise the pruned weights would stay zero.
    remove(handle, "weight")  # type: ignore[no-untyped-call]


def _is_masked(model: Any, handle: Any, amount: float) -> None:
    weight = handle.weight
    due = amount if isinstance(amount, int) else round(amount * weight.numel())
    assert weight.is_meta or (weight == 0).sum() >= due, "too few of the weights are zero"


def prune(on: str = "", amount: float = 0.5, **options: Any) -> Toggle:
    """Masks the smallest weights of one layer, which by default is the first."""
    return toggle(
        _prune, _undo_pruning, locals(), "pruning", changes_output=True, verify=_is_masked
    )


def _add_weight_norm(model: Any, on: str) -> Any:
    from torch.nn.utils import parametrizations

    return parametrizations.weight_norm(_weighted_layer(model, on))


def _remove_weight_norm(model: Any, handle: Any) -> None:
    from torch.nn.utils import parametrize

    parametrize.remove_parametrizations(handle, "weight")


def _is_split(model: Any, handle: Any) -> None:
    assert "weight" in getattr(handle, "parametrizations", ()), "the weight is a plain one"


def weight_norm(on: str = "", **options: Any) -> Toggle:
    """Splits one layer's weight into a length and a direction."""
    return toggle(
        _add_weight_norm, _remove_weight_norm, locals(), "weight-norm", rtol=1e-4, verify=_is_split
    )


class _Checkpointed:
    """Unlike a closure, this follows its module into a deep copy."""

    def __init__(self, forward: Any) -> None:
        self.__wrapped__ = forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from torch.utils.checkpoint import checkpoint

        return checkpoint(self.__wrapped__, *args, use_reentrant=False, **kwargs)


def _checkpoint(model: Any, on: str) -> Any:
    module = module_at(model, on)
    module.forward = _Checkpointed(module.forward)
    return module, module.forward


def _stop_checkpointing(model: Any, handle: Any) -> None:
    module, wrapper = handle
    if vars(module).get("forward") is not wrapper:
        raise Declined("something else has replaced the module's forward since")
    module.forward = wrapper.__wrapped__


def _recomputes_its_layers(model: Any, handle: Any, entered: Any) -> None:
    check_recomputing([*handle[0].modules()][1:], entered)


def checkpointing(on: str = "", **options: Any) -> Toggle:
    """Recomputes one module's activations in the backward pass."""
    return toggle(
        _checkpoint,
        _stop_checkpointing,
        locals(),
        "torch-checkpointing",
        verify=_recomputes_its_layers,
    )


def moved(**options: Any) -> Toggle:
    """Moves the model to the accelerator. It stays there when the toggle goes off."""
    more = {"moves": True, "leaves": ["devices"]}
    return toggle(lambda model, device: model.to(device), _do_nothing, locals(), "moving", **more)
