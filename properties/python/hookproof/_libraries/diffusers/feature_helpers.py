"""diffusers' other features of a model as toggles: layer skips, LoRA, fusion and a user's hook."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from diffusers import hooks

from hookproof._libraries.diffusers.device_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.device_helpers import remove_hooks
from hookproof._libraries.diffusers.reference_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.reference_helpers import as_output, streams_into, surround
from hookproof._networks.shipped_helpers import Feature

SKIPPED_PARTS: dict[str, dict[str, Any]] = {
    "whole": {},
    "feed-forward": {"skip_attention": False},
    "attention": {"skip_ff": False},
    "scores": {"skip_attention": False, "skip_ff": False, "skip_attention_scores": True},
    "whole-dropout": {"dropout": 0.5},
    "feed-forward-dropout": {"skip_attention": False, "dropout": 0.5},
    "attention-dropout": {"skip_ff": False, "dropout": 0.5},
}


def first_blocks_of(model: Any) -> str:
    return "blocks" if hasattr(model, "blocks") else "transformer_blocks"


def skip_layer(model: Any, part: str, block: str) -> None:
    blocks = first_blocks_of(model)
    index = 0 if block == "first" else len(getattr(model, blocks)) - 1
    # "auto" searches an unordered list of names, so it suits only a model with one of them.
    name = "auto" if model.kind == "wan" else blocks
    hooks.apply_layer_skip(model, hooks.LayerSkipConfig([index], name, **SKIPPED_PARTS[part]))


def bypass_layer(model: Any, part: str, block: str) -> None:
    layer = getattr(model, first_blocks_of(model))[0 if block == "first" else -1]

    def around(module: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        if part.endswith("dropout"):
            return torch.nn.functional.dropout(inner(*args, **kwargs), 0.5)
        given = args[0] if args else kwargs["hidden_states"]
        if part == "whole":
            return as_output(streams_into(module, args, kwargs))
        is_joint = "Flux" in type(module).__name__
        return (given, kwargs["encoder_hidden_states"]) if is_joint else given

    # Skipping a whole block with dropout also drops within its feed-forward layers.
    names = ("ff", "ffn", "ff_context") if part.startswith(("feed", "whole")) else ("attn", "attn1")
    parts = [child for name, child in layer.named_children() if name in names]
    for module in [layer, *parts] if part.startswith("whole") else parts:
        if part == "scores":
            module.processor = lambda attention, x, **_: attention.to_out[0](attention.to_v(x))
        else:
            surround(module, functools.partial(around, module))


def stop_skipping(model: Any) -> None:
    remove_hooks(model, "layer_skip_hook")  # diffusers' guiders do the same.


def skip_feature(*parts: str) -> Feature:
    options = {"part": parts, "block": ["last", "first"]}
    return Feature(
        skip_layer,
        stop_skipping,
        reference=bypass_layer,
        options=options,
        rtol=1e-5,
        registry="diffusers",
        calls=("step",),
    )


def add_lora(model: Any, removal: str) -> str:
    from peft import LoraConfig

    model.add_adapter(LoraConfig(r=2, target_modules=["to_v"], init_lora_weights=False), "style")
    return removal


def remove_lora(model: Any, handle: str) -> None:
    if handle == "delete":
        model.delete_adapters("style")
    else:
        model.unload_lora()
    left = [name for name, _ in model.named_parameters() if "lora_" in name]
    assert not left, f"the model still has {left[0]}"


def runs_its_lora(model: Any, is_alone: bool) -> Iterator[None]:
    ran = []
    parts = [model] if isinstance(model, torch.nn.Module) else [denoiser_of(model)]
    with contextlib.ExitStack() as stack:
        for path, module in parts[0].named_modules() if is_alone else ():
            if path.endswith("lora_B.style"):
                stack.enter_context(module.register_forward_hook(lambda *_: ran.append(True)))
        yield
    assert ran or not is_alone, "no layer of the LoRA ran"


def denoiser_of(model: Any) -> Any:
    """Returns a pipeline's transformer or UNet, or else the model itself."""
    parts = {} if isinstance(model, torch.nn.Module) else model.components
    return parts.get("transformer") or parts.get("unet") or model


def fuse_projections(model: Any) -> None:
    model.fuse_qkv_projections()


def unfuse_projections(model: Any) -> None:
    model.unfuse_qkv_projections()


def has_fused_layers(model: Any) -> None:
    assert any(hasattr(module, "to_qkv") for module in model.modules()), "no layer was fused"


def enable_checkpointing(model: Any) -> None:
    model.enable_gradient_checkpointing()


def disable_checkpointing(model: Any) -> None:
    model.disable_gradient_checkpointing()


def halve_first(args: Any, kwargs: Any) -> Any:
    if args:
        return (args[0] / 2, *args[1:]), kwargs
    return args, kwargs | {"hidden_states": kwargs["hidden_states"] / 2}


class Halving(hooks.ModelHook):
    """A user's hook that changes the model's input, as context parallelism's does."""

    def pre_forward(self, module: Any, *args: Any, **kwargs: Any) -> Any:
        return halve_first(args, kwargs)


def add_own_hook(model: Any) -> str:
    module = denoiser_of(model)
    signature = str(inspect.signature(module.forward))
    hooks.HookRegistry.check_if_exists_or_initialize(module).register_hook(Halving(), "halving")
    return signature


def remove_own_hook(model: Any) -> None:
    remove_hooks(denoiser_of(model), "halving")


def halve_input(model: Any) -> None:
    denoiser_of(model).register_forward_pre_hook(
        lambda _, *given: halve_first(*given), with_kwargs=True
    )


def keeps_the_signature(model: Any, handle: str, is_alone: bool) -> None:
    """torch.export and the pipelines read the names of a forward's parameters."""
    if is_alone and isinstance(model, torch.nn.Module):
        now = str(inspect.signature(model.forward))
        assert now == handle, f"the forward's signature became {now[:60]}"


def enable_slicing(model: Any) -> None:
    model.enable_slicing()


def disable_slicing(model: Any) -> None:
    model.disable_slicing()


SKIP = skip_feature("whole", "feed-forward", "attention")
# Only diffusers' plainest attention can skip its scores, and only a single output can have dropout.
EVERY_SKIP = skip_feature(*SKIPPED_PARTS)
LORA = Feature(
    add_lora,
    remove_lora,
    changes_output=True,
    # Adding an adapter freezes the other weights, and nothing says that removing it thaws them.
    leaves=("requires_grad",),
    # torch multiplies by a frozen weight in another way.
    rtol=1e-5,
    options={"removal": ["delete", "unload"]},
    verify=runs_its_lora,
    calls=("step",),
    requires=("peft", "transformers"),
)
FUSE = Feature(
    fuse_projections,
    unfuse_projections,
    rtol=1e-4,
    trains=False,
    loads=True,
    verify=has_fused_layers,
    calls=("step",),
)
CHECKPOINT = Feature(enable_checkpointing, disable_checkpointing, calls=("step",))
OWN_HOOK = Feature(
    add_own_hook,
    remove_own_hook,
    reference=halve_input,
    verify=keeps_the_signature,
    registry="diffusers",
    calls=("step", "whole", "pipeline"),
)
SLICE = Feature(enable_slicing, disable_slicing, rtol=1e-4)
