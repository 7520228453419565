"""Makes inputs for any model of transformers', by rules on the names of its parameters."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from transformers import PretrainedConfig

from hookproof._architectures.fitting import (
    BATCH,
    Inputs,
    Tokens,
    each_row,
    noise,
    ones,
    only,
    parameters_of,
)

LENGTH = 6
# An image that is given as patches has this many on each side.
SIDE = 4
# For each input that a text stands for: its placeholder token, and how many of those it takes.
Marks = dict[str, tuple[int, int]]


def setting(config: Any, names: str, default: Any = None, near: str = "vision") -> Any:
    """Returns the first of those fields in the configuration or in a part of it. The parts whose
    names match `near` come first."""
    own = (getattr(config, name, None) for name in names.split())
    parts = [each for each in vars(config).items() if isinstance(each[1], PretrainedConfig)]
    parts.sort(key=lambda each: not re.search(near, each[0]))
    inner = (setting(part, names, None, near) for _, part in parts)
    return next((v for values in (own, inner) for v in values if v is not None), default)


def pair_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, dict):
        return value["height"], value["width"]
    return (*value, *value)[-2:] if isinstance(value, list | tuple) else (value, value)


def patches(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    """Yields the layouts in which an image has been cut into patches beforehand."""
    patch = pair_of(setting(config, "patch_size spatial_patch_size", 16))
    colours = setting(config, "num_channels in_channels", 3)
    flat, count = colours * patch[0] * patch[1], SIDE * SIDE
    grid, merges = each_row([1, SIDE, SIDE]), each_row(2)
    if grids := only(wanted, image_grid_thw=grid, grid_thw=grid, image_grid_hw=grid[:, 1:]):
        grids |= only(wanted, merge_sizes=merges, image_merge_sizes=merges)
        frames = setting(config, "temporal_patch_size patch_temporal", 1)
        for shape in ((flat * frames,), (colours, *patch)):
            yield {key: noise(BATCH * count, *shape), **grids}
        yield {key: noise(BATCH, count, flat * frames), **grids}
    if "spatial_shapes" in wanted:
        more = {"spatial_shapes": grid[:, 1:], "pixel_attention_mask": ones(BATCH, count)}
        yield {key: noise(BATCH, count, flat), **more}
    if "target_sizes" in wanted:
        row = (1, colours, patch[0], BATCH * count * patch[1])
        yield {key: noise(*row), "target_sizes": grid[:, 1:]}
    side = 2 * setting(config, "pooling_kernel_size", 2)
    places = torch.cartesian_prod(*[torch.arange(side)] * 2).repeat(BATCH, 1, 1)
    if positions := only(wanted, image_position_ids=places, pixel_position_ids=places):
        yield {key: noise(BATCH, side * side, flat), **positions}


def images(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    yield from patches(config, wanted, key)
    size = pair_of(setting(config, "image_size img_size max_img_size input_size", 64))
    colours = setting(config, "num_channels in_channels", 3)
    sizes = only(wanted, image_sizes=each_row(size))
    frames = setting(config, "num_frames frames_per_clip max_num_tiles", 2)
    tiles = only(wanted, aspect_ratio_ids=ones(BATCH, 1), aspect_ratio_mask=ones(BATCH, 1, frames))
    if tiles:
        yield {key: noise(BATCH, 1, frames, colours, *size), **tiles}
    if sizes:
        yield {key: noise(BATCH, colours, *size), **sizes}
    yield {key: noise(BATCH, colours, *size)}
    yield {key: noise(BATCH, frames, colours, *size), **sizes}
    yield {key: noise(BATCH, 1, colours, *size)}


def flat_patches(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    """Each patch begins with its row and its column."""
    width = setting(config, "patch_embed_hidden_size")
    values = torch.arange(BATCH * LENGTH * (width + 2.0)).cos().reshape(BATCH, LENGTH, -1)
    yield {key: values.index_fill(-1, torch.arange(2), 1)}


def spectra(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    names = "num_mel_bins input_feat_per_channel feature_projection_input_dim feature_size"
    bins = setting(config, f"{names} input_dim input_feat_size n_mels", 80, "audio|enc")
    steps = 2 * setting(config, "max_source_positions", 16, "audio|enc")
    steps = setting(config, "max_length", steps) if key == "input_values" else steps
    mask = ones(BATCH, steps)
    masks = only(wanted, input_features_mask=mask, feature_attention_mask=mask)
    masks |= only(wanted, audio_mel_mask=mask == 0)
    stacked = bins * setting(config, "num_stacked_frames", 4, "audio|enc")
    for shape in ((bins, steps), (steps, bins), (steps, stacked), (1, steps, bins)):
        yield {key: noise(BATCH, *shape), **masks}
    yield {key: noise(BATCH, steps, bins)}


def sounds(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    samples = 3840
    for shape in ((samples,), (1, samples)):
        yield {key: noise(BATCH, *shape), **only(wanted, padding_mask=ones(BATCH, samples))}
    yield from spectra(config, wanted, key)


def series(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
    steps = setting(config, "context_length", 32) + max(setting(config, "lags_sequence", [0]))
    if "past_time_features" in wanted:
        ahead = config.prediction_length
        past = {
            "past_time_features": noise(BATCH, steps, 0),
            "past_observed_mask": ones(BATCH, steps),
        }
        future = {
            "future_values": noise(BATCH, ahead),
            "future_time_features": noise(BATCH, ahead, 0),
        }
        yield {key: noise(BATCH, steps), **past, **future}
    yield {key: noise(BATCH, steps, setting(config, "num_input_channels", 1))}
    more = only(wanted, past_values_padding=0 * ones(BATCH, steps), freq=0 * ones(BATCH, 1))
    yield {key: noise(BATCH, steps), **more}


def vectors(names: str) -> Callable[..., Iterator[Inputs]]:
    def layouts(config: Any, wanted: set[str], key: str) -> Iterator[Inputs]:
        inputs = {key: noise(BATCH, LENGTH, setting(config, names))}
        states = noise(BATCH, LENGTH, setting(config, "encoder_hidden_size hidden_size"))
        more = only(wanted, visual_pos=noise(BATCH, LENGTH, 4), encoder_hidden_states=states)
        yield inputs | more | only(wanted, visual_token_type_ids=ones(BATCH, LENGTH))

    return layouts


# For each kind of input beside text: its layouts, and the fields that name its placeholder token.
MEDIA: dict[str, tuple[Callable[..., Iterator[Inputs]], str]] = {
    "pixel_values": (images, "image_token_id image_token_index"),
    "pixel_values_images": (images, "image_token_id image_token_index"),
    "pixel_values_videos": (images, "video_token_id video_token_index"),
    "hidden_states": (patches, ""),
    "flattened_patches": (flat_patches, ""),
    "input_values": (sounds, "audio_token_id audio_token_index"),
    "input_features": (spectra, "audio_token_id audio_token_index"),
    "audio_mel": (spectra, ""),
    "past_values": (series, ""),
    "query_embeds": (vectors("hidden_size"), ""),
    "visual_feats": (vectors("visual_feat_dim"), ""),
    "visual_embeds": (vectors("visual_embedding_dim"), ""),
}


def media_of(model: Any) -> list[str]:
    """Returns the parameters for images, sound and so on that reach a tower of their own."""
    wanted = parameters_of(model.forward)
    spare = {"pixel_values_videos"} if "pixel_values" in wanted else set()
    if {"input_features", "input_values"} <= wanted and "codec" not in model.config.model_type:
        spare |= {"input_features", "input_values"} - {model.main_input_name}
    return [key for key in MEDIA if key in wanted - spare]


def special_tokens(config: Any) -> Iterator[Any]:
    for name, value in vars(config).items():
        if isinstance(value, PretrainedConfig):
            yield from special_tokens(value)
        elif re.search("token_(id|index)", name):
            yield from value if isinstance(value, list) else [value]


def ordinary_tokens(config: Any) -> tuple[int, ...]:
    size, special = setting(config, "vocab_size", 20, "text"), [*special_tokens(config)]
    return tuple(token for token in range(3, min(size, 20)) if token not in special) or (0,)


def texts(config: Any, wanted: set[str], marks: Marks, media: Inputs) -> Inputs:
    words = ordinary_tokens(config)
    placeholders = tuple(token for token, count in marks.values() for _ in range(count))
    length, plain = LENGTH + len(placeholders), Tokens((BATCH, LENGTH), words)
    # transformers numbers the kinds of token: 0 for text, 1 for an image and 3 for sound.
    kinds = [1 if "pixel" in key else 3 for key, (_, count) in marks.items() for _ in range(count)]
    is_first = (torch.arange(length) == 0).long().repeat(BATCH, 1)
    made = only(wanted, decoder_input_ids=plain, qformer_input_ids=plain, entity_ids=plain)
    made |= only(wanted, task_inputs=Tokens((BATCH, setting(config, "task_seq_len", 0)), words))
    made |= only(wanted, entity_position_ids=ones(BATCH, LENGTH, 2))
    if "input_ids" not in wanted:
        return made
    made |= only(wanted, attention_mask=ones(BATCH, length), global_attention_mask=is_first)
    made |= only(wanted, bbox=each_row([[0.0, 0, 1, 1]] * length).long())
    if marks:
        made |= only(wanted, mm_token_type_ids=each_row([0, *kinds, *[0] * (LENGTH - 1)]))
    if media and "image_embeds_position_mask" in wanted:
        is_image = torch.arange(length) < config.latent_query_num
        made["image_embeds_position_mask"] = is_image.long().repeat(BATCH, 1)
    if media:
        made |= only(wanted, image_attention_mask=ones(BATCH, length, 1))
    return made | {"input_ids": Tokens((BATCH, LENGTH), words, placeholders)}
