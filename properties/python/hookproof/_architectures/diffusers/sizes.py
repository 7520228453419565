"""Makes any model of diffusers' small, by rules on the names of its constructor's parameters."""

import inspect
from collections.abc import Iterator
from typing import Any

from hookproof._architectures.fitting import is_named

WIDTH = 32
HEAD_WIDTH = 16
GROUPS = 4

DEPTH = r"layers$|depths?$|(num|n)_\w*blocks|layers_per_block|blocks_per_stage"
HEADS = r"heads$|^num_trans_head$"
OF_A_HEAD = r"head_dim|dim_head|^d_kv$"
# Rotary embeddings give each axis a section of a head.
AXES = r"axes_dim|rope_dim(_list)?$"
SECTIONS = {2: [8, 8], 3: [4, 6, 6], 4: [4, 4, 4, 4]}
WIDE = (
    r"(^|_)dim\d?($|_)|hidden|intermediate|^d_(model|ff)|(model|caption|mid|base|decoder|encoder)"
    r"_channels$|^ch(annels)?$|initial_channel|in_features|_num_channels|pooled_in_channels"
    r"|(timestep|guidance)_channels|_(trans|proj)_channel$"
)
# The width of a latent is how a pipeline's components agree, and is small already.
NOT_WIDE = r"^(z|latent|in|out)_dim$|_visual_dim|indices"
STAGES = r"(block|embedding)_out_channels|stage_channels|^channels$"
# Some constructors leave these to each checkpoint.
WHEN_MISSING: dict[str, Any] = {
    r"^(in|out|latent)_channels$": 4,
    r"^patch_size$": 2,
    r"^(caption_channels|cross_attention_dim|\w+_(encoder|encoder_1|model)_dim)$": WIDTH,
    r"^conditioning_dim$": WIDTH,
    r"^sample_size$": 8,
    r"^(min_value|layers_per_block)$": 1,
    r"^max_value$": 8,
}
# What the general rules cannot know of some families of models. No entry is here because of a bug.
FAMILIES: dict[str, dict[str, Any]] = {
    "AutoencoderKLHunyuanImage$": {"block_out_channels": [32, 32], "spatial_compression_ratio": 2},
    "AutoencoderKLMochi": {"encoder_block_out_channels": [32] * 4},
    "CogVideoXTransformer|ConsisID": {"sample_width": 8, "sample_height": 8, "sample_frames": 5}
    | {"max_text_seq_length": 6},
    "CogView3Plus": {"pos_embed_max_size": 8},
    "HunyuanDiT2D": {"in_channels": 4, "patch_size": 2, "text_len": 6, "text_len_t5": 6}
    | {"use_style_cond_and_image_meta_size": False, "sample_size": 8, "transformer_num_layers": 6},
    "Latte": {"video_length": 2, "num_embeds_ada_norm": 10, "norm_type": "ada_norm_single"}
    | {"sample_size": 8},
    "PixArt": {"use_additional_conditions": False, "caption_channels": WIDTH},
    "PriorTransformer": {"num_embeddings": 6},
    "Lumina": {"num_kv_heads": 2, "multiple_of": 8},
    "PRX": {"axes_dim": [8, 8]},
    "UNetSpatioTemporal": {"projection_class_embeddings_input_dim": 3 * WIDTH},
    "^Transformer(2D|Temporal)|DreamLiteTransformer": {"in_channels": WIDTH},
    "UNet2D": {"sample_size": 16},
    "Oobleck": {"encoder_hidden_size": 2, "decoder_channels": 2, "decoder_input_channels": 1},
    "RAE": {"encoder_hidden_size": 64, "encoder_input_size": 28},
    "KVAE$|KVAEVideo": {"channels": 32, "ch": 32},
    "Kandinsky[56]": {"axes_dims": [4, 6, 6]},
    "StableAudioDiT": {"num_key_value_attention_heads": 2},
    "WanVACE": {"vace_layers": [0, 1]},
    "Kandinsky3UNet": {"groups": GROUPS},
    "HiDream": {"patch_size": 2, "in_channels": 4, "caption_channels": [WIDTH] * 2}
    | {"llama_layers": [0] * 4, "max_resolution": [8, 8], "axes_dims_rope": [8, 4, 4]},
    "Bria(Fibo)?Transformer": {"pooled_projection_dim": WIDTH},
    "BriaFiboTransformer": {"text_encoder_dim": WIDTH // 2},
    "Chroma": {"approximator_num_channels": 32},
    "StableCascade": {"down_num_layers_per_block": [1, 1], "up_num_layers_per_block": [1, 1]},
    "Cosmos.*(Transformer3D|ControlNet)": {"concat_padding_mask": False},
}


def defaults_of(cls: Any) -> dict[str, Any]:
    parameters = [*inspect.signature(cls.__init__).parameters.values()][1:]
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return {each.name: None if each.default is each.empty else each.default for each in named}


def small(key: str, value: Any, stage: int, keeps_ratios: bool, depth: int) -> Any:
    """`stage` is the width of the narrowest stage of a convolutional model."""
    if isinstance(value, list | tuple) and value and all(type(each) is int for each in value):
        if is_named(key, AXES):
            return SECTIONS.get(len(value), value)
        if is_named(key, STAGES):
            return [stage * (round(each / min(value)) if keeps_ratios else 1) for each in value]
        is_count = is_named(key, f"{DEPTH}|{HEADS}", "^(vace|llama|dual)")
        return [small(key, each, stage, keeps_ratios, 1) for each in value] if is_count else value
    if type(value) is not int:
        return value
    if is_named(key, DEPTH):
        return min(value, 1 if is_named(key, "per_|res_blocks") else depth)
    if is_named(key, HEADS):
        return min(value, WIDTH // HEAD_WIDTH)
    if is_named(key, OF_A_HEAD):
        return min(value, HEAD_WIDTH, stage)
    if is_named(key, "num_groups|num_experts"):
        return min(value, GROUPS)
    if is_named(key, "vocab_size|codebook_size"):
        return min(value, 64)
    if is_named(key, "^(base_dim|ch|channels|base_channels|decoder_base_dim)$"):
        return stage
    return min(value, WIDTH) if is_named(key, WIDE, NOT_WIDE) else value


def keyword_sets(cls: Any, given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the arguments to try, the smallest model first. `given` are a checkpoint's."""
    defaults = defaults_of(cls)
    old = defaults | {key: value for key, value in given.items() if key in defaults}
    family: dict[str, Any] = {}
    for pattern, more in FAMILIES.items():
        family |= more if is_named(cls.__name__, pattern) else {}
    missing = {
        key: value
        for pattern, value in WHEN_MISSING.items()
        for key in old
        if old[key] is None and is_named(key, pattern)
    }
    is_convolutional = is_named(cls.__name__, "Autoencoder|VAE|Vae|VQ")
    stages = [(8, False), (8, True)] if is_convolutional else []
    tried = []
    for stage, keeps_ratios in [*stages, (WIDTH, False), (WIDTH, True)]:
        for filled in ({}, missing):
            new = {key: small(key, value, stage, keeps_ratios, 2) for key, value in old.items()}
            new |= filled | {key: value for key, value in family.items() if key in old}
            new = {key: value for key, value in new.items() if value != defaults[key]}
            if new not in tried:
                tried.append(new)
                yield new
