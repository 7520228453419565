"""Toggles for diffusers' models. In a pipeline, `on` names the component, such as "transformer"."""

from hookproof.toggles.diffusers.caches import (
    cache,
    faster_cache,
    first_block_cache,
    magnitude_cache,
    pyramid_cache,
    taylor_cache,
)
from hookproof.toggles.diffusers.features import (
    fused_projections,
    gradient_checkpointing,
    input_hook,
    layer_skip,
    lora,
    slicing,
)
from hookproof.toggles.diffusers.memory import group_offload, layerwise_casting
from hookproof.toggles.diffusers.pipelines import (
    aligned_components,
    fused_lora,
    loaded_lora,
    model_offload,
    sequential_offload,
)

__all__ = [
    "aligned_components",
    "cache",
    "faster_cache",
    "first_block_cache",
    "fused_lora",
    "fused_projections",
    "gradient_checkpointing",
    "group_offload",
    "input_hook",
    "layer_skip",
    "layerwise_casting",
    "loaded_lora",
    "lora",
    "magnitude_cache",
    "model_offload",
    "pyramid_cache",
    "sequential_offload",
    "slicing",
    "taylor_cache",
]
