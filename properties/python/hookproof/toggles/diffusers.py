"""Toggles for diffusers' models. In a pipeline, `on` names the component, such as "transformer"."""

from typing import Any

from hookproof._networks.declaration import Toggle
from hookproof.toggles._making import toggle


def _group_offload(model: Any, device: Any, on: str, level: str, blocks: int, stream: bool) -> None:
    from diffusers.hooks import apply_group_offloading

    apply_group_offloading(
        getattr(model, on) if on else model,
        device,
        offload_type=level,
        num_blocks_per_group=blocks if level == "block_level" else None,
        use_stream=stream,
    )


def group_offload(
    on: str = "", level: str = "block_level", blocks: int = 1, stream: bool = False, **options: Any
) -> Toggle:
    """It is one-way, because diffusers has no way to switch it off."""
    settings = {"on": on, "level": level, "blocks": blocks, "stream": stream}
    return toggle([_group_offload], settings, {"moves": True, "trains": False}, options)


def _cast(model: Any, on: str, storage: str) -> None:
    import torch

    module = getattr(model, on) if on else model
    module.enable_layerwise_casting(getattr(torch, storage), torch.float32)


def layerwise_casting(on: str = "", storage: str = "bfloat16", **options: Any) -> Toggle:
    """Stores weights in that type of torch's, and computes in float32. It is one-way."""
    defaults = {"changes_output": True, "trains": False}
    return toggle([_cast], {"on": on, "storage": storage}, defaults, options)


def _skip(model: Any, on: str, block: int, blocks: str) -> None:
    from diffusers.hooks import LayerSkipConfig, apply_layer_skip

    apply_layer_skip(getattr(model, on) if on else model, LayerSkipConfig([block], blocks))


def _stop_skipping(model: Any, on: str) -> None:
    from diffusers.hooks import HookRegistry

    registry = HookRegistry.check_if_exists_or_initialize(getattr(model, on) if on else model)
    registry.remove_hook("layer_skip_hook", recurse=True)  # diffusers' guiders do the same.


def layer_skip(on: str = "", block: int = 0, blocks: str = "auto", **options: Any) -> Toggle:
    """Skips one block of the list of modules `blocks`."""
    settings = {"on": on, "block": block, "blocks": blocks}
    return toggle([_skip, _stop_skipping], settings, {"changes_output": True}, options)


def _enable_cache(model: Any, on: str, config: str, arguments: Any) -> None:
    from diffusers import hooks

    module = getattr(model, on) if on else model
    module.enable_cache(getattr(hooks, config)(**arguments))


def _disable_cache(model: Any, on: str) -> None:
    (getattr(model, on) if on else model).disable_cache()


def cache(config: str, arguments: dict[str, Any], on: str = "", **options: Any) -> Toggle:
    """Enables any cache, by the name of its configuration in diffusers.hooks.

    A cache changes results only over several steps, so a call must make a whole generation, and
    reset the cache afterwards as a pipeline does.
    """
    settings = {"on": on, "config": config, "arguments": arguments}
    defaults = {"changes_output": True, "trains": False}
    return toggle([_enable_cache, _disable_cache], settings, defaults, options)


def first_block_cache(on: str = "", threshold: float = 0.2, **options: Any) -> Toggle:
    return cache("FirstBlockCacheConfig", {"threshold": threshold}, on, **options)


def pyramid_cache(on: str = "", **options: Any) -> Toggle:
    arguments = {"spatial_attention_block_skip_range": 2, "current_timestep_callback": lambda: 500}
    return cache("PyramidAttentionBroadcastConfig", arguments, on, **options)


def _enable_faster_cache(model: Any, on: str) -> None:
    import types

    from diffusers.hooks import FasterCacheConfig

    def timestep(module: Any) -> int:
        """A generation must begin above the range of timesteps in which this cache acts."""
        hook = module._diffusers_hook.get_hook("faster_cache_denoiser")
        return 1000 if hook.state.iteration < 2 else 500

    module = getattr(model, on) if on else model
    config = FasterCacheConfig(
        spatial_attention_block_skip_range=2,
        current_timestep_callback=types.MethodType(timestep, module),
        attention_weight_callback=lambda _: 0.5,
        is_guidance_distilled=True,
    )
    module.enable_cache(config)


def faster_cache(on: str = "", **options: Any) -> Toggle:
    defaults = {"changes_output": True, "trains": False}
    return toggle([_enable_faster_cache, _disable_cache], {"on": on}, defaults, options)


def taylor_cache(on: str = "", **options: Any) -> Toggle:
    arguments = {"cache_interval": 2, "disable_cache_before_step": 1, "taylor_factors_dtype": None}
    return cache("TaylorSeerCacheConfig", arguments, on, **options)


def magnitude_cache(on: str = "", steps: int = 4, **options: Any) -> Toggle:
    """`steps` is the number of steps in one generation."""
    arguments = {"num_inference_steps": steps, "mag_ratios": [1.0] * steps}
    return cache("MagCacheConfig", arguments, on, **options)
