"""diffusers' caches as toggles. Each is compared with a reference that skips the same steps."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch
from diffusers import hooks

from hookproof._libraries.diffusers.architecture_helpers import TIMESTEPS
from hookproof._libraries.diffusers.device_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.device_helpers import remove_hooks
from hookproof._libraries.diffusers.reference_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.reference_helpers import (
    first_move,
    like_faster_cache,
    like_first_block_cache,
    like_magnitude_cache,
    like_pyramid_cache,
    like_sea_cache,
    like_taylor_cache,
    videos_in,
)
from hookproof._networks.shipped_helpers import Feature


def disable_cache(model: Any) -> None:
    model.disable_cache()
    model.clock.is_plain_loop = False
    assert not model.is_cache_enabled, "the model still says that it has a cache"


def cache_feature(
    enable: Any, reference: Any, options: Any, *requires: str, **more: Any
) -> Feature:
    """A model refuses a second cache."""
    defaults: dict[str, Any] = {
        "disable": disable_cache,
        "calls": ("steps", "guided"),
        "kinds": ("cache",),
    }
    fixed: dict[str, Any] = {
        "trains": False,
        "rtol": 1e-4,
        "refusal": ValueError,
        "registry": "diffusers",
    }
    return Feature(
        enable, reference=reference, options=options, requires=requires, **fixed, **defaults | more
    )


def enable_first_block(model: Any, threshold: float) -> None:
    model.enable_cache(hooks.FirstBlockCacheConfig(threshold))


def apply_first_block(model: Any, threshold: float) -> None:
    hooks.apply_first_block_cache(model, hooks.FirstBlockCacheConfig(threshold))


def remove_first_block(model: Any) -> None:
    remove_hooks(model, "fbc_leader_block_hook", "fbc_block_hook")


# For each plan: the ratios, the share of steps that always run, the most steps that are skipped in
# a row, and the largest error. A calibration skips nothing.
MAGNITUDE_PLANS = {
    "each-step": ((1, 1, 1.02, 0.99, 1.2, 1, 1.01, 1.01), 0.2, 2, 0.06),
    "interpolated": ((1, 1.04, 1, 1.3), 0.0, 3, 0.1),
    "calibrating": ((1,), 0.2, 0, 0.06),
    "plain-loop": ((1, 1.01, 1, 1.3), 0.1, 2, 0.05),
}


def enable_magnitude(model: Any, plan: str) -> None:
    ratios, kept_share, most, threshold = MAGNITUDE_PLANS[plan]
    given = {"calibrate": True} if plan == "calibrating" else {"mag_ratios": [*map(float, ratios)]}
    model.enable_cache(
        hooks.MagCacheConfig(threshold, most or 3, kept_share, len(TIMESTEPS), **given)
    )
    model.clock.is_plain_loop = plan == "plain-loop"


def imitate_magnitude(model: Any, plan: str) -> None:
    like_magnitude_cache(model, *MAGNITUDE_PLANS[plan])
    model.clock.is_plain_loop = plan == "plain-loop"


def sea_settings(model: Any, plan: str) -> tuple[float, int, int]:
    """Returns the threshold, the order of the extrapolation, and the most skips in a row."""
    if plan.startswith("barely"):  # The least error in the filter changes the first decision.
        return first_move(model) * (1.0005 if plan == "barely-skipping" else 0.9995), 1, 0
    return (0.6, 0, 0) if plan == "constant" else (0.25, 1, 2)


def enable_sea(model: Any, plan: str) -> None:
    threshold, order, most = sea_settings(model, plan)
    config = hooks.SeaCacheConfig(threshold, order, max_consecutive_cached=most)
    config.raw_vision_callback = videos_in if model.kind == "flux" else None
    model.enable_cache(config)
    model.clock.is_plain_loop = plan == "plain-loop"


def imitate_sea(model: Any, plan: str) -> None:
    """Without a context, the cache must compute every step."""
    model.clock.is_plain_loop = plan == "plain-loop"
    if plan != "plain-loop":
        like_sea_cache(model, *sea_settings(model, plan))


SEA_PLANS = ("linear", "constant", "barely-skipping", "barely-computing", "plain-loop")
PERIODS = {
    "all": {"spatial": 2, "temporal": 3, "cross": 4},
    "spatial": {"spatial": 2},
    "cross": {"cross": 3},
}


def enable_pyramid(model: Any, attention: str) -> None:
    # The default is spatial attention with a period of 2.
    periods = {} if attention == "spatial" else PERIODS[attention]
    given: dict[str, Any] = {
        f"{kind}_attention_block_skip_range": period for kind, period in periods.items()
    }
    for kind in ("spatial", "cross"):  # The default names would take in the temporal blocks too.
        given[f"{kind}_attention_block_identifiers"] = ("^(single_)?(transformer_)?blocks",)
    model.enable_cache(
        hooks.PyramidAttentionBroadcastConfig(
            current_timestep_callback=model.clock.timestep, **given
        )
    )


def imitate_pyramid(model: Any, attention: str) -> None:
    like_pyramid_cache(model, PERIODS[attention])


def enable_faster(model: Any, guidance: str) -> None:
    config = hooks.FasterCacheConfig(
        spatial_attention_block_skip_range=2,
        temporal_attention_block_skip_range=3,
        unconditional_batch_skip_range=3,
        tensor_format="BCFHW" if model.kind == "wan" else "BCHW",
        is_guidance_distilled=guidance == "distilled",
        current_timestep_callback=model.clock.timestep,
    )
    model.enable_cache(config)


def imitate_faster(model: Any, guidance: str) -> None:
    like_faster_cache(model, {"spatial": 2, "temporal": 3}, guidance != "distilled")


# For each plan: the modules that are predicted and those that give zeros, the order of the series,
# the step from which all run again, and the type in which the series is stored.
TAYLOR_PLANS = {
    "default": (r"\w*blocks\.\d+\.attn", "", 1, len(TIMESTEPS), torch.bfloat16),
    "chosen": (r".*blocks\.0\.attn\d?", r".*blocks\.1\.ffn?", 2, 7, torch.float32),
    "lite": ("proj_out", r"\w*blocks\.\d+", 1, len(TIMESTEPS), torch.float32),
}


def enable_taylor(model: Any, plan: str) -> None:
    predicted, zeroed, order, end, storage = TAYLOR_PLANS[plan]
    config = hooks.TaylorSeerCacheConfig(3, 2, max_order=order, taylor_factors_dtype=storage)
    config.use_lite_mode = plan == "lite"
    if plan == "chosen":
        config.cache_identifiers, config.skip_predict_identifiers = [predicted], [zeroed]
        config.disable_cache_after_step = end
    model.enable_cache(config)


def imitate_taylor(model: Any, plan: str) -> None:
    like_taylor_cache(model, *TAYLOR_PLANS[plan])


def enable_text_cache(model: Any, loop: str) -> None:
    model.enable_cache(hooks.TextKVCacheConfig())
    model.clock.is_plain_loop = loop == "plain"


def projects_text_once(model: Any, is_alone: bool) -> Iterator[None]:
    """Each block should project each branch's text once in a generation."""
    seen: list[Any] = []
    layers = [m for path, m in model.named_modules() if re.fullmatch(r".*\.encoder_proj", path)]
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(
                layer.register_forward_hook(lambda m, *_: seen.append((m, model.clock.branch)))
            )
        yield
    if is_alone:
        assert len(seen) == len({*seen}), "a block projected the same text again"
        assert {layer for layer, _ in seen} == {*layers}, (
            "a block used the text of an earlier generation"
        )


THRESHOLDS = {"threshold": [0.1, 0.0]}
FIRST_BLOCK = cache_feature(
    enable_first_block, like_first_block_cache, THRESHOLDS, kinds=("cache", "spanning")
)
# As diffusers' tests and older guides do it, without `enable_cache`.
APPLIED_FIRST_BLOCK = cache_feature(
    apply_first_block,
    like_first_block_cache,
    {"threshold": [0.1]},
    disable=remove_first_block,
    kinds=("cache", "spanning"),
    excludes=("cache",),
)
MAGNITUDE = cache_feature(
    enable_magnitude,
    imitate_magnitude,
    {"plan": [*MAGNITUDE_PLANS]},
    "diffusers 0.37",
    kinds=("cache", "spanning"),
)
SEA = cache_feature(
    enable_sea, imitate_sea, {"plan": [*SEA_PLANS]}, "diffusers 0.42", kinds=("cache", "spanning")
)
# These two count calls, whatever their context, so both branches must be in one batch.
PYRAMID = cache_feature(
    enable_pyramid, imitate_pyramid, {"attention": [*PERIODS]}, calls=("steps",)
)
FASTER = cache_feature(
    enable_faster, imitate_faster, {"guidance": ["batched", "distilled"]}, calls=("steps",)
)
# Flux's output is no image, so its unconditional half cannot be extrapolated.
DISTILLED_FASTER = cache_feature(
    enable_faster, imitate_faster, {"guidance": ["distilled"]}, calls=("steps",)
)
TAYLOR = cache_feature(enable_taylor, imitate_taylor, {"plan": [*TAYLOR_PLANS]}, "diffusers 0.36")
TEXT_CACHE = cache_feature(
    enable_text_cache,
    None,
    {"loop": ["with-contexts", "plain"]},
    verify=projects_text_once,
    calls=("guided",),
)
