"""The features that are switched on through a pipeline of diffusers'."""

from collections.abc import Iterator
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import is_on_the_accelerator, models_in, module_at
from hookproof.toggles.diffusers.features import ADAPTING
from hookproof.toggles.diffusers.memory import as_the_accelerator
from hookproof.toggles.peft import is_merged


def _denoiser_name(pipeline: Any) -> str:
    return "transformer" if "transformer" in pipeline.components else "unet"


def _offload_models(model: Any, device: Any) -> None:
    model.enable_model_cpu_offload(device=device)


def _stop_placing(model: Any) -> None:
    model.remove_all_hooks()
    for part in models_in(model).values():
        part.cpu()


def _holds_one_model(model: Any) -> Iterator[None]:
    """The denoiser should have left the accelerator by the time that the image is decoded."""
    decoder = getattr(model.components.get("vae"), "decoder", None)
    denoiser, seen = model.components.get(_denoiser_name(model)), []
    if decoder is not None and denoiser is not None:
        with decoder.register_forward_pre_hook(
            lambda *_: seen.append(is_on_the_accelerator(denoiser))
        ):
            yield
    assert not any(seen), "the denoiser was on the accelerator beside the VAE"


def model_offload(**options: Any) -> Toggle:
    more = {"offloads": True, "trains": False, "verify": _holds_one_model}
    return toggle(_offload_models, _stop_placing, locals(), "pipeline-offload", **more)


def _offload_sequentially(model: Any, device: Any) -> None:
    model.enable_sequential_cpu_offload(device=device)


def sequential_offload(**options: Any) -> Toggle:
    more = {"offloads": "parameters", "trains": False, "saves": False}
    return toggle(
        _offload_sequentially,
        _stop_placing,
        locals(),
        "pipeline-offload pipeline-sequential accelerate-offload",
        **more,
    )


def _align_components(model: Any, device: Any) -> None:
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    for part in models_in(model).values():
        add_hook_to_module(part.to(device), AlignDevicesHook(device, place_submodules=True))


def _stays_resident(model: Any, device: Any) -> None:
    places = {weight.device for part in models_in(model).values() for weight in part.parameters()}
    assert places == {device}, "the weights have left the accelerator"


def aligned_components(**options: Any) -> Toggle:
    """Moves each component, and gives it a hook that only moves inputs, as a device map does."""
    more = {"moves": True, "trains": False, "verify": _stays_resident}
    return toggle(_align_components, _stop_placing, locals(), "pipeline-align", **more)


def _load_style(model: Any, device: Any, target: str) -> None:
    import torch

    name = _denoiser_name(model)
    layer = module_at(model.components[name], target)
    path = next(p for p, module in model.components[name].named_modules() if module is layer)
    weights = {
        f"{name}.{path}.lora_A.weight": torch.randn(2, layer.in_features),
        f"{name}.{path}.lora_B.weight": torch.randn(layer.out_features, 2),
    }
    with as_the_accelerator(device):  # Loading a LoRA offloads the pipeline again.
        model.load_lora_weights(weights, adapter_name="style")


def _unload_style(model: Any, removal: str) -> None:
    if removal == "delete":
        model.delete_adapters("style")
    else:
        model.unload_lora_weights()


def loaded_lora(
    target: str = "to_v", removal: str = "delete", always_runs: bool = False, **options: Any
) -> Toggle:
    """Loads a LoRA for one layer of the denoiser. `removal` is "delete" or "unload"."""
    return toggle(
        _load_style, _unload_style, locals() | {"adapter": "style"}, "pipeline-lora", **ADAPTING
    )


def _fuse_style(model: Any) -> None:
    model.fuse_lora(components=[_denoiser_name(model)])


def _unfuse_style(model: Any) -> None:
    model.unfuse_lora(components=[_denoiser_name(model)])


def _is_fused(model: Any, entered: Any) -> None:
    is_merged(model.components[_denoiser_name(model)], entered)


def fused_lora(lora: str = "lora", **options: Any) -> Toggle:
    """Fuses the LoRA of the toggle of that name. Weights that accelerate has offloaded have no
    values to merge into, so it must exclude `sequential_offload`."""
    more = {"needs": [lora], "rtol": 1e-4, "saves": False, "verify": _is_fused}
    return toggle(_fuse_style, _unfuse_style, locals(), "pipeline-fused-lora", **more)
