"""Makes inputs for any model of diffusers', by rules on the names of its parameters."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch

from hookproof._architectures.diffusers.sizes import WIDTH
from hookproof._architectures.fitting import BATCH, Inputs, Tokens, each_row, is_named, noise, ones

LENGTH = 6
SIDE = 8
FRAMES = 2
# A model that takes patches as a sequence gets a square with this many on each side.
PATCHES = 4
Shape = tuple[int, ...]


def channels_of(config: Any) -> int:
    names = "audio_acoustic_hidden_dim in_channels encoder_in_channels input_channels"
    names += " in_visual_dim audio_channels io_channels num_channels"
    names += " mel_bins num_mels latent_channels latent_dim"
    return next(filter(None, map(config.get, names.split())), WIDTH)


def shapes_for(model: Any) -> Iterator[Shape]:
    """Yields the layouts of the main input without the batch, the likeliest first."""
    name, count = type(model).__name__, channels_of(model.config)
    image, sequence = (count, SIDE, SIDE), (PATCHES**2, count)
    videos = [(count, FRAMES, SIDE, SIDE), (FRAMES, count, SIDE, SIDE)]
    if hasattr(model, "encode") or "Adapter" in name:
        is_video = any(isinstance(each, torch.nn.Conv3d) for each in model.modules())
        count = 3 if name.endswith("Mochi") else count  # It adds Fourier features itself.
        for frames, side in ((5, 16), (7, 16), (9, 32)) if is_video else ():
            yield count, frames, side, side
        yield from ((count, side, side) for side in (16, 32, 64))
        yield count, 1, 32, 32
        yield from ((channels, 4096) for channels in (count, 1))
        return
    yield from videos if is_named(name, "3D|Video|Motion|Temporal|I2V|Sparse") else ()
    yield from (sequence, image, (count, 8 * SIDE), (LENGTH, WIDTH), (WIDTH,), *videos)
    yield from ((FRAMES, SIDE, SIDE, count), (count, 1, SIDE, SIDE), (count, 2 * SIDE, 2 * SIDE))


def like(key: str, shape: Shape, config: Any, fields: int) -> Any:
    """Returns the input of that name, or None. Positions have `fields` numbers each."""
    text, rows = noise(BATCH, LENGTH, WIDTH), torch.arange(PATCHES**2)[:, None]
    is_sequence, is_a_unet = len(shape) == 2, "norm_num_groups" in config
    control = is_a_unet and config.get(
        "conditioning_channels", config.get("ctrl_conditioning_channels")
    )
    if "motion_max_seq_length" in config and not control:  # Each frame has a text of its own.
        text = noise(BATCH * FRAMES, LENGTH, WIDTH)
    if "num_text_layers" in config:
        text = noise(BATCH, LENGTH, config["num_text_layers"], WIDTH)
    rules = {
        r"^(r_|audio_)?timesteps?(_ratio)?$|^t$": each_row(0.5),
        r"^timestep_r$": each_row(0.25) if is_sequence else None,
        r"^context_latents$": noise(BATCH, shape[0], config.get("in_channels", 0) - shape[-1])
        if is_sequence
        else None,
        r"^prior_token_id$": ones(BATCH, PATCHES**2),
        r"^prior_token_drop$": each_row(False),
        r"^indices_latents$": torch.arange(FRAMES),
        r"^position_ids$": torch.arange(LENGTH + PATCHES**2)[:, None].repeat(1, fields),
        r"^audio_hidden_states$": noise(BATCH, SIDE, shape[-1]) if is_sequence else None,
        r"^audio_num_frames$": SIDE,
        r"^clip_text_pooled$": noise(BATCH, 1, WIDTH),
        r"^global_hidden_states$": noise(BATCH, *[1][: "sample_size" in config], WIDTH),
        r"^guidance$": each_row(3.5) if config.get("guidance_embeds") else None,
        r"^(encoder|text|lyric|source)_\w*mask(_2|_t5)?$": ones(BATCH, LENGTH),
        r"^(audio_)?encoder_hidden_states(_2|_t5)?$|^(text_bth|cap_feats|hidden_states_1)$": text,
        r"^(text|source)_hidden_states$": text,
        r"^encoder_hidden_states_llama3$": noise(1, BATCH, LENGTH, WIDTH),
        r"^text_encoder_layers$": [noise(BATCH, LENGTH, WIDTH // 2)] * 4,
        r"pooled|^proj_embedding$|^image_embeddings$": noise(BATCH, WIDTH),
        r"^image_embeds$": text
        if config.get("image_embed_dim", config.get("image_proj_dim"))
        else None,
        r"^img_ids$": rows.repeat(1, fields).float() if is_sequence else None,
        r"^txt_ids$": torch.zeros(LENGTH, fields),
        r"^img_shapes$": [[(1, PATCHES, PATCHES)]] * BATCH,
        r"^(original|target)_size$|^crop_coords$": each_row([8.0, 8.0]),
        r"^added_time_ids$": each_row([1.0, 2.0, 3.0]),
        r"^class_labels$": ones(BATCH) if config.get("norm_type") == "ada_norm_zero" else None,
        r"^text_lens$": each_row(LENGTH),
        r"^target_input_ids$": Tokens((BATCH, LENGTH), (3, 4, 5)),
        r"^(height|width)$": PATCHES,
        r"^num_frames$": 1,
        r"^fps$": each_row(8) if is_a_unet else None,
        r"^(start_|end_)?seconds$": each_row(1.0),
        r"^image_latents$": noise(BATCH, *shape),
        r"^control_hidden_states$": noise(BATCH, config.get("vace_in_channels", 1), *shape[1:]),
        r"^controlnet_cond$": noise(BATCH, *((control, 8 * SIDE, 8 * SIDE) if control else shape)),
        r"^(visual_rope_pos)$": [torch.arange(count) for count in (FRAMES, SIDE // 2, SIDE // 2)],
        r"^text_rope_pos$": torch.arange(LENGTH),
    }
    return next((value for pattern, value in rules.items() if is_named(key, pattern)), None)


def attempts(model: Any) -> Iterator[Inputs]:
    """Yields inputs for each layout: first all that have a rule, and then fewer."""
    main, *others = inspect.signature(model.forward).parameters.values()
    fields = len(model.config.get("axes_dims_rope") or "...")
    for shape in shapes_for(model):
        found = {each.name: like(each.name, shape, model.config, fields) for each in others}
        inputs = {main.name: noise(BATCH, *shape)}
        inputs |= {key: value for key, value in found.items() if value is not None}
        yield inputs
        optional = {each.name for each in others if each.default is not each.empty}
        rare = {key for key in optional & inputs.keys() if is_named(key, "mask|_2$|_t5$|pooled")}
        if rare:
            yield {key: value for key, value in inputs.items() if key not in rare}
        if len(shape) == 4 and "r_timestep" in inputs:  # Each frame has its own.
            yield inputs | dict.fromkeys(("timestep", "r_timestep"), each_row([0.5] * FRAMES))
        if not model.config.get("cross_attention_dim", 1) and "encoder_hidden_states" in optional:
            yield {key: value for key, value in inputs.items() if not key.startswith("encoder_")}
