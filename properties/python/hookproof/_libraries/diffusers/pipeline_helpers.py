"""Whole pipelines, and the features that are switched on through a pipeline."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import diffusers
import torch
from diffusers import hooks

from hookproof._libraries.diffusers.architecture_helpers import (
    make_transformer,
    make_unet,
    make_vae,
)
from hookproof._libraries.diffusers.device_helpers import FOLLOWS_THE_DEVICE
from hookproof._libraries.diffusers.feature_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.feature_helpers import denoiser_of, runs_its_lora
from hookproof._networks.model_helpers import move, roots_of
from hookproof._networks.shipped_helpers import Feature, copies_of, noise, on_the_accelerator


def make_pipeline(kind: str) -> Any:
    if kind == "flux":
        absent = dict.fromkeys(("text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"))
        parts = {"vae": make_vae(1), "transformer": make_transformer("flux")}
        pipeline = diffusers.FluxPipeline(
            diffusers.FlowMatchEulerDiscreteScheduler(), **parts, **absent
        )
    else:
        absent = dict.fromkeys(("text_encoder", "tokenizer", "safety_checker", "feature_extractor"))
        parts = {"vae": make_vae(), "unet": make_unet()}
        scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
        pipeline = diffusers.StableDiffusionPipeline(
            scheduler=scheduler, **parts, **absent, requires_safety_checker=False
        )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def two_steps(model: Any, device: Any) -> Any:
    given = {"prompt_embeds": noise(device, 0, 1, 3, 8), "guidance_scale": 1.0, "output_type": "pt"}
    if hasattr(model, "transformer"):
        given |= {
            "pooled_prompt_embeds": noise(device, 1, 1, 8),
            "latents": noise(device, 2, 1, 4, 4),
        }
        return model(**given, height=4, width=4, num_inference_steps=2).images
    return model(
        **given, latents=noise(device, 2, 1, 4, 8, 8), height=8, width=8, num_inference_steps=2
    ).images


def offload_models(model: Any, device: Any) -> None:
    model.enable_model_cpu_offload(device=device)


def offload_sequentially(model: Any, device: Any) -> None:
    model.enable_sequential_cpu_offload(device=device)


def align_components(model: Any, device: Any) -> None:
    """Puts a hook that only moves inputs on each component, as a device map does."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    for part in roots_of(model).values():
        add_hook_to_module(part.to(device), AlignDevicesHook(device, place_submodules=True))


def stays_resident(model: Any) -> None:
    assert on_the_accelerator(denoiser_of(model)) == {True}, "the weights have left the accelerator"


def stop_offloading(model: Any) -> None:
    model.remove_all_hooks()
    move(model, torch.device("cpu"))


def holds_one_model(model: Any, is_alone: bool) -> Iterator[None]:
    """The denoiser should have left the accelerator by the time that the image is decoded."""
    seen: list[set[bool]] = []
    with model.vae.decoder.register_forward_pre_hook(
        lambda *_: seen.append(on_the_accelerator(denoiser_of(model)))
    ):
        yield
    assert seen == [{False}] or not is_alone, "the denoiser was on the accelerator beside the VAE"


@contextlib.contextmanager
def finding(device: Any) -> Iterator[None]:
    """Loading a LoRA offloads again, and an older diffusers looks for only the usual devices."""
    answer = mock.patch("diffusers.pipelines.pipeline_utils.get_device", return_value=device.type)
    with contextlib.nullcontext() if FOLLOWS_THE_DEVICE else answer:
        yield


def load_lora(model: Any, device: Any, removal: str) -> str:
    prefix = "transformer" if hasattr(model, "transformer") else "unet"
    path, layer = next((p, m) for p, m in denoiser_of(model).named_modules() if p.endswith(".to_v"))
    weights = {
        f"{prefix}.{path}.lora_A.weight": noise("cpu", 0, 2, layer.in_features),
        f"{prefix}.{path}.lora_B.weight": noise("cpu", 1, layer.out_features, 2),
    }
    with finding(device):
        model.load_lora_weights(weights, adapter_name="style")
    return removal


def unload_lora(model: Any, handle: str) -> None:
    if handle == "delete":
        model.delete_adapters("style")
    else:
        model.unload_lora_weights()


def fuse_lora(model: Any) -> None:
    model.fuse_lora(components=["transformer" if hasattr(model, "transformer") else "unet"])


def unfuse_lora(model: Any) -> None:
    model.unfuse_lora(components=["transformer" if hasattr(model, "transformer") else "unet"])


def cache_denoiser(model: Any) -> None:
    model.transformer.enable_cache(hooks.FirstBlockCacheConfig(10.0))


def stop_caching(model: Any) -> None:
    model.transformer.disable_cache()


def cast_denoiser(model: Any) -> None:
    denoiser_of(model).enable_layerwise_casting(torch.bfloat16, torch.float32)


def moving_feature(enable: Any, *excludes: str, **more: Any) -> Feature:
    """The pipeline's two kinds of offloading refuse to go over group offloading."""
    fixed: dict[str, Any] = {
        "trains": False,
        "registry": "accelerate",
        "renews_hooks": True,
        "requires": ("accelerate",),
        "refusal": ValueError,
    }
    return Feature(
        enable,
        stop_offloading,
        kinds=("placing",),
        excludes=("placing", *excludes),
        **fixed,
        **more,
    )


FLUX_PIPELINE = copies_of(make_pipeline, "flux")
UNET_PIPELINE = copies_of(make_pipeline, "unet")
MODEL_OFFLOAD = moving_feature(offload_models, offloads=True, verify=holds_one_model)
SEQUENTIAL_OFFLOAD = moving_feature(offload_sequentially, offloads="parameters", saves=False)
ALIGN = moving_feature(align_components, "groups", moves=True, verify=stays_resident)
LOADED_LORA = Feature(
    load_lora,
    unload_lora,
    changes_output=True,
    leaves=("requires_grad",),
    rtol=1e-5,
    options={"removal": ["delete", "unload"]},
    verify=runs_its_lora,
    requires=("peft",),
)
# Weights that accelerate has offloaded have no values to merge into.
FUSED_LORA = Feature(
    fuse_lora,
    unfuse_lora,
    needs=("lora",),
    rtol=1e-4,
    saves=False,
    excludes=("sequential-offload", "cast"),
)
DENOISER_CACHE = Feature(
    cache_denoiser,
    stop_caching,
    changes_output=True,
    registry="diffusers",
    kinds=("cache", "spanning"),
)
DENOISER_CAST = Feature(cast_denoiser, changes_output=True, registry="diffusers")
