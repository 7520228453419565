"""diffusers' other features: layer skips, LoRA, fusion, checkpointing and a user's hook."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    LORA_CHECKS,
    Declined,
    check_deleted,
    check_recomputing,
    give_modes_back,
    modes_of,
)
from hookproof.toggles.diffusers.parts import (
    as_output,
    component,
    inputs_of_module,
    is_attention,
    names_of_lists,
    remove_named_hooks,
    streams_into,
    surround,
)


def remove_hooks_named(model: Any, on: str, name: str) -> None:
    remove_named_hooks(component(model, on), name)


def _stop_skipping(model: Any, on: str) -> None:
    from diffusers.hooks.layer_skip import _LAYER_SKIP_HOOK

    remove_hooks_named(model, on, _LAYER_SKIP_HOOK)  # diffusers' guiders do the same.


def _list_of_blocks(module: Any, blocks: str) -> Any:
    return module.get_submodule(names_of_lists(module)[0] if blocks == "auto" else blocks)


def _skip(model: Any, on: str, block: int, blocks: str, part: str, dropout: float) -> None:
    from diffusers.hooks import LayerSkipConfig, apply_layer_skip

    module = component(model, on)
    index = block if block >= 0 else len(_list_of_blocks(module, blocks)) + block
    given: Any = {
        "whole": {},
        "feed-forward": {"skip_attention": False},
        "attention": {"skip_ff": False},
        "scores": {"skip_attention": False, "skip_ff": False, "skip_attention_scores": True},
    }[part] | ({"dropout": dropout} if dropout < 1 else {})
    apply_layer_skip(module, LayerSkipConfig([index], blocks, **given))


def _bypassed(module: Any, part: str, dropout: float, inner: Any, *args: Any, **kwargs: Any) -> Any:
    from unittest import mock

    import torch

    if dropout < 1:
        return torch.nn.functional.dropout(inner(*args, **kwargs), dropout)
    if part == "whole":
        return as_output(streams_into(module, args, kwargs))
    if part == "scores":
        attend = "torch.nn.functional.scaled_dot_product_attention"
        with mock.patch(attend, lambda query, key, value, *_, **__: value):
            return inner(*args, **kwargs)
    image, text = inputs_of_module(module, args, kwargs)
    is_joint = text is not None and getattr(module, "added_kv_proj_dim", None)
    return (image, text) if is_joint else image


def _bypass(model: Any, on: str, block: int, blocks: str, part: str, dropout: float) -> None:
    layer = _list_of_blocks(component(model, on), blocks)[block]
    if part == "whole":
        surround(layer, _bypassed, part, dropout)
    for module in layer.modules():
        # Skipping a whole block with dropout also drops within its feed-forward layers.
        if part in ("whole", "feed-forward") and type(module).__name__.endswith("FeedForward"):
            surround(module, _bypassed, "feed-forward", dropout)
        is_cross = getattr(module, "is_cross_attention", False)
        if part in ("attention", "scores") and is_attention(module) and not is_cross:
            surround(module, _bypassed, part, dropout)


def layer_skip(
    on: str = "",
    block: int = 0,
    blocks: str = "auto",
    part: str = "whole",
    dropout: float = 1.0,
    **options: Any,
) -> Toggle:
    """Skips one block of the list of modules `blocks`, or its "feed-forward", its "attention" or
    its attention's "scores". With a `dropout` below 1, the part runs and its output is dropped."""
    more = {"reference": _bypass, "rtol": 1e-5, "other_draws": True}
    return toggle(_skip, _stop_skipping, locals(), "diffusers-skip", **more)


def _add_style(model: Any, on: str, targets: Any) -> None:
    from peft import LoraConfig

    config = LoraConfig(r=2, target_modules=[*targets], init_lora_weights=False)
    modes = modes_of(module := component(model, on))
    module.add_adapter(config, "style")
    give_modes_back(module, modes)


def _remove_style(model: Any, on: str, removal: str) -> None:
    module = component(model, on)
    if removal == "delete":
        module.delete_adapters("style")
    else:
        module.unload_lora()
    check_deleted(module, "style")


# Adding an adapter freezes the other weights, and nothing says that removing it thaws them. torch
# multiplies by a frozen weight in another way.
ADAPTING = {
    "changes_output": True,
    "leaves": ["requires_grad"],
    "rtol": 1e-5,
    "verify": LORA_CHECKS,
}


def lora(
    on: str = "",
    targets: Sequence[str] = ("to_v",),
    removal: str = "delete",
    always_runs: bool = False,
    **options: Any,
) -> Toggle:
    """Adds a LoRA with the model's own `add_adapter`. `removal` is "delete" or "unload"."""
    return toggle(
        _add_style,
        _remove_style,
        locals() | {"adapter": "style"},
        "diffusers-lora adding-adapter",
        **ADAPTING,
    )


def _call_method(model: Any, on: str, method: str) -> None:
    getattr(component(model, on), method)()


def _by_methods(
    enable: str, disable: str, settings: dict[str, Any], origin: str = "", **more: Any
) -> Toggle:
    on_, off = (functools.partial(_call_method, method=name) for name in (enable, disable))
    return toggle(on_, off, settings, origin, **more)


def _has_fused_layers(model: Any, on: str) -> None:
    """A switch may have left the model with no attention, or with only cross-attention, in which
    the queries stay apart."""
    layers = [*component(model, on).modules()]
    if any(hasattr(layer, "to_q") for layer in layers):
        is_fused = any(hasattr(layer, name) for layer in layers for name in ("to_qkv", "to_kv"))
        assert is_fused, "no layer was fused"


def fused_projections(on: str = "", **options: Any) -> Toggle:
    more = {"rtol": 1e-4, "trains": False, "verify": _has_fused_layers}
    return _by_methods(
        "fuse_qkv_projections", "unfuse_qkv_projections", locals(), "diffusers-fusion", **more
    )


def _recomputes_listed_blocks(model: Any, entered: Any, on: str) -> None:
    owners = [m for m in component(model, on).modules() if vars(m).get("gradient_checkpointing")]
    assert owners, "no module has checkpointing on"
    lists = [part for m in owners for part in m.children() if type(part).__name__ == "ModuleList"]
    check_recomputing((module for each in lists for module in each.modules()), entered)


def gradient_checkpointing(on: str = "", **options: Any) -> Toggle:
    methods = "enable_gradient_checkpointing", "disable_gradient_checkpointing"
    return _by_methods(
        *methods, locals(), "diffusers-checkpointing", verify=_recomputes_listed_blocks
    )


def _decodes_in_slices(model: Any, on: str) -> None:
    assert component(model, on).use_slicing, "slicing is off"


def _has_setting(model: Any, word: str) -> bool:
    """Says whether a setting with the word in its name is on. It may have a value per block."""
    values = (value for name, value in getattr(model, "config", {}).items() if word in name)
    return any(any(value) if isinstance(value, list | tuple) else value for value in values)


def trains_on_the_whole_batch(model: Any) -> bool:
    """Dropout and noise are drawn for all rows at once, and batch norm averages over all rows."""
    from torch.nn.modules.batchnorm import _BatchNorm
    from torch.nn.modules.dropout import _DropoutNd

    return _has_setting(model, "noise") or any(
        (isinstance(layer, _DropoutNd) and layer.p > 0) or isinstance(layer, _BatchNorm)
        for layer in model.modules()
    )


def _slice(model: Any, on: str, trains: bool) -> None:
    vae = component(model, on)
    if _has_setting(vae, "inject_noise"):
        raise Declined("this VAE adds noise in every call, and each slice would draw its own")
    if trains and trains_on_the_whole_batch(vae):
        raise Declined(
            "slicing changes how dropout, noise and batch norm train, so give it trains=False"
        )
    vae.enable_slicing()


def _stop_slicing(model: Any, on: str) -> None:
    component(model, on).disable_slicing()


def slicing(on: str = "", trains: bool = True, **options: Any) -> Toggle:
    """Makes a VAE work on one row of a batch at a time."""
    more = {"rtol": 1e-4, "verify": _decodes_in_slices, "trains": trains}
    return toggle(_slice, _stop_slicing, locals(), "slicing", **more)


def _halve_image(args: Any, kwargs: Any) -> Any:
    if args:
        return (args[0] / 2, *args[1:]), kwargs
    return args, kwargs | {"hidden_states": kwargs["hidden_states"] / 2}


def _change_inputs(change: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    return change(args, kwargs)


def _add_input_hook(model: Any, on: str, change: Any) -> str:
    from diffusers.hooks import HookRegistry, ModelHook

    module, hook = component(model, on), ModelHook()
    signature = str(inspect.signature(module.forward))
    hook.pre_forward = functools.partial(_change_inputs, change)
    HookRegistry.check_if_exists_or_initialize(module).register_hook(hook, "input_hook")
    return signature


def _change_inputs_with_torch(model: Any, on: str, change: Any) -> None:
    module = component(model, on)
    module.register_forward_pre_hook(lambda _, *given: change(*given), with_kwargs=True)


def _keeps_the_signature(model: Any, handle: str, entered: Any, on: str) -> None:
    """torch.export reads the names of the parameters of a whole model's forward."""
    if entered is None and not on:
        now = str(inspect.signature(model.forward))
        assert now == handle, f"the forward's signature became {now[:60]}"


def input_hook(on: str = "", change: Callable[..., Any] = _halve_image, **options: Any) -> Toggle:
    """A hook in diffusers' registry that changes the inputs, as those of context parallelism do.

    `change` takes the arguments and the keyword arguments, and returns both.
    """
    more = {"reference": _change_inputs_with_torch, "verify": _keeps_the_signature}
    return toggle(
        _add_input_hook,
        remove_hooks_named,
        locals() | {"name": "input_hook"},
        "diffusers-hook",
        **more,
    )
