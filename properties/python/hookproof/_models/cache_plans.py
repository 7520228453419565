"""The caches of diffusers' networks, set so that each skips some steps and not others."""

from functools import partial
from typing import Any

import torch

from hookproof._models.declaring import Toggles, choices, given
from hookproof._models.denoisers import TIMESTEPS, inputs_for
from hookproof._network.declaration import Toggle
from hookproof.toggles.diffusers import cache, first_block_cache
from hookproof.toggles.diffusers.references import filtered, relative_change, videos_in

STEPS = len(TIMESTEPS)
ANY: dict[str, Any] = {"kinds": ["cache"], "calls": ["steps", "guided"]}
SPANNING: dict[str, Any] = ANY | {"kinds": ["cache", "spanning"]}
# Such a cache counts calls, whatever their context, so both branches must be in one batch.
COUNTING = ANY | {"calls": ["steps"]}


def magnitude(ratios: Any, kept_share: float, most: int, error: float, steps: int = STEPS) -> Any:
    """It always runs that share of the steps, and skips at most so many in a row."""
    limits = {"retention_ratio": kept_share, "max_skip_steps": most, "threshold": error}
    return {"mag_ratios": [*map(float, ratios)], "num_inference_steps": steps, **limits}


def flux_videos(model: Any, args: Any, kwargs: Any) -> list[Any]:
    return [*kwargs["hidden_states"].unflatten(2, (1, 2, 2))]


def sea(model: Any, threshold: float, order: int, most: int, is_relative: bool = False) -> Any:
    """A relative threshold is a multiple of the first move that the cache decides on, so that the
    least error in its filter changes that decision."""
    videos = flux_videos if model.kind == "flux" else None
    if is_relative:
        latents = []
        for model.clock.step in (0, 1):
            found = (videos or videos_in)(model, (), inputs_for(model, "cpu", "cond", None))
            latents.append([filtered(video, model.clock.timestep() / 1000) for video in found])
        threshold *= sum(map(relative_change, latents[1], latents[0])) / len(latents[0])
    limits = {"threshold": threshold, "residual_order": order, "max_consecutive_cached": most}
    return {"raw_vision_callback": videos, **limits}


def pyramid(model: Any, **periods: int) -> Any:
    found: Any = {f"{kind}_attention_block_skip_range": period for kind, period in periods.items()}
    for kind in ("spatial", "cross"):  # The default names would take in the temporal blocks too.
        found[f"{kind}_attention_block_identifiers"] = ("^(single_)?(transformer_)?blocks",)
    return found | {"current_timestep_callback": model.clock.timestep}


def faster(model: Any, is_distilled: bool) -> Any:
    return {
        "spatial_attention_block_skip_range": 2,
        "temporal_attention_block_skip_range": 3,
        "unconditional_batch_skip_range": 3,
        "tensor_format": "BCFHW" if model.kind == "wan" else "BCHW",
        "is_guidance_distilled": is_distilled,
        "current_timestep_callback": model.clock.timestep,
    }


def planned(config: str, option: str, kinds: Any, plain_loop: Any = None, **plans: Any) -> Toggle:
    words = choices("arguments", **plans)
    if plain_loop:
        words["plain-loop"] = {"arguments": plain_loop, "contexts": False}
    return cache(config, {}, options={option: words}, **kinds)


def first_block(*thresholds: float, **more: Any) -> Toggle:
    words = {str(each): {"arguments": {"threshold": each}} for each in thresholds}
    return first_block_cache(options={"threshold": words}, **SPANNING, **more)


def faster_cache(*guidance: str) -> Toggles:
    plans = {word: partial(faster, is_distilled=word == "distilled") for word in guidance}
    return {"faster": planned("FasterCacheConfig", "guidance", COUNTING, **plans)}


def pyramid_cache() -> Toggles:
    periods = {"all": partial(pyramid, spatial=2, temporal=3, cross=4), "spatial": pyramid}
    periods["cross"] = partial(pyramid, cross=3)
    return {"pyramid": planned("PyramidAttentionBroadcastConfig", "attention", COUNTING, **periods)}


def sea_cache() -> Toggles:
    linear = partial(sea, threshold=0.25, order=1, most=2)
    barely = partial(sea, order=1, most=0, is_relative=True)
    plans = {
        "linear": linear,
        "constant": partial(sea, threshold=0.6, order=0, most=0),
        "barely-skipping": partial(barely, threshold=1.0005),
        "barely-computing": partial(barely, threshold=0.9995),
    }
    return given("diffusers 0.42", sea=planned("SeaCacheConfig", "plan", SPANNING, linear, **plans))


def text_cache() -> Toggles:
    loops = {"loop": choices("contexts", with_contexts=True, plain=False)}
    made = cache("TextKVCacheConfig", {}, options=loops, kinds=["cache"], calls=["guided"])
    return {"text-cache": made}


def usual_caches() -> Toggles:
    by_magnitude = planned(
        "MagCacheConfig",
        "plan",
        SPANNING,
        # A plain loop goes straight on to a new generation.
        magnitude((1, 1.01, 1, 1.3), 0.1, 2, 0.05, steps=5),
        each_step=magnitude((1, 1, 1.02, 0.99, 1.2, 1, 1.01, 1.01), 0.2, 2, 0.06),
        interpolated=magnitude((1, 1.04, 1, 1.3), 0.0, 3, 0.1),
        calibrating={"calibrate": True, "num_inference_steps": STEPS},
    )
    series = {"cache_interval": 3, "disable_cache_before_step": 2}
    exact = series | {"taylor_factors_dtype": torch.float32}
    chosen = {"max_order": 2, "disable_cache_after_step": 7}
    named = {
        "cache_identifiers": [r".*blocks\.0\.attn\d?"],
        "skip_predict_identifiers": [r".*blocks\.1\.ffn?"],
    }
    plans = {"default": series, "chosen": exact | chosen | named}
    plans["lite"] = exact | {"use_lite_mode": True}
    return (
        {"first-block": first_block(0.1, 0.0)}
        | given("diffusers 0.37", magnitude=by_magnitude)
        | given("diffusers 0.36", taylor=planned("TaylorSeerCacheConfig", "plan", ANY, **plans))
        | pyramid_cache()
    )
