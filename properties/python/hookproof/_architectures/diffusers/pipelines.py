"""Finds a small build of a pipeline of diffusers', and arguments with which it runs.

A tokenizer needs files, so the pipeline has no text encoder, and gets its prompts as embeddings.
"""

import inspect
import typing
from collections.abc import Iterator
from typing import Any

import diffusers
import torch

from hookproof._architectures.diffusers.inputs import LENGTH
from hookproof._architectures.diffusers.models import fit_model, make_diffusers_model
from hookproof._architectures.diffusers.sizes import WIDTH, defaults_of
from hookproof._architectures.fitting import (
    Fit,
    Inputs,
    call_of,
    describe,
    is_named,
    noise,
    ones,
    only,
    parameters_of,
)

DENOISERS = ("transformer", "unet")
# SDXL conditions its U-Net on six sizes, and on a pooled prompt.
WITH_SIZES = {
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 8,
    "projection_class_embeddings_input_dim": 6 * 8 + WIDTH,
}


def make_pipeline(name: str, parts: dict[str, Any]) -> Any:
    """Each part is None, or the name of a class with its keywords."""
    made = dict.fromkeys(parts)
    for key, (kind, keywords) in ((key, its) for key, its in parts.items() if its):
        is_model = not kind.endswith("Scheduler")
        made[key] = make_diffusers_model(kind, keywords) if is_model else getattr(diffusers, kind)()
    pipeline = getattr(diffusers, name)(**made)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def class_of_part(key: str, parameter: inspect.Parameter) -> Any:
    kinds = typing.get_args(parameter.annotation) or [parameter.annotation]
    kinds = [getattr(diffusers, kind, None) if isinstance(kind, str) else kind for kind in kinds]
    own = (diffusers.ModelMixin, diffusers.SchedulerMixin)
    found = (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, own))
    return next(found, diffusers.DDIMScheduler if key == "scheduler" else None)


def parts_for(cls: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError if one of the models cannot be built."""
    parts: dict[str, Any] = {}
    for key, parameter in [*inspect.signature(cls.__init__).parameters.items()][1:]:
        kind = class_of_part(key, parameter)
        is_needed = parameter.default is parameter.empty
        if kind and issubclass(kind, diffusers.SchedulerMixin):
            parts[key] = kind.__name__, {}
        elif kind and (is_needed or key in DENOISERS):
            errors: list[str] = []
            if not (fit := fit_model(kind, given.get(key, {}), errors)):
                raise ValueError(f"its {key} cannot be built. {errors[0]}")
            parts[key] = kind.__name__, fit.build.args[-1]
            if kind.__name__ == "ControlNetModel":  # It must scale an image as the VAE does.
                parts[key] = (
                    kind.__name__,
                    parts[key][1] | {"conditioning_embedding_out_channels": [8]},
                )
        elif is_needed:
            parts[key] = None
    if not any(map(parts.get, DENOISERS)):
        raise ValueError("it has no transformer and no U-Net of diffusers'")
    return parts


def variants(cls: Any, parts: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The same autoencoder serves several denoisers, each with latents of its own width."""
    if "pooled_prompt_embeds" in parameters_of(cls.__call__):
        for key in filter(parts.get, ("unet", "controlnet")):
            is_conditioned = (
                WITH_SIZES.keys() <= defaults_of(getattr(diffusers, parts[key][0])).keys()
            )
            parts = (
                parts | {key: (parts[key][0], parts[key][1] | WITH_SIZES)}
                if is_conditioned
                else parts
            )
    if not parts.get("vae") or parts["vae"][0] != "AutoencoderKL":
        yield parts
        return
    kind, keywords = next(filter(None, map(parts.get, DENOISERS)))
    channels = (defaults_of(getattr(diffusers, kind)) | keywords).get("in_channels") or 4
    for width in dict.fromkeys([channels // 4 if channels >= 64 else channels, channels]):
        more = {"latent_channels": width, "shift_factor": 0.0}
        yield parts | {"vae": ("AutoencoderKL", parts["vae"][1] | more)}


def arguments_for(cls: Any, side: int) -> Inputs:
    wanted = parameters_of(cls.__call__)
    image = torch.linspace(0, 1, 3 * side * side).reshape(1, 3, side, side)
    mask = (image[:, :1] > 0.2).float()
    found = only(wanted, height=side, width=side, num_frames=5, num_inference_steps=2, strength=1.0)
    found |= only(wanted, image=image, mask_image=mask, control_image=image, output_type="pt")
    found |= only(wanted, prompt=None, negative_prompt=None, use_resolution_binning=False)
    found |= only(wanted, class_labels=[1], duration=0.05, max_area=side * side, _auto_resize=False)
    for key in wanted:
        if is_named(key, r"^(negative_)?(pooled_)?prompt_embeds(_2)?$"):
            found[key] = noise(1, WIDTH) if "pooled" in key else noise(1, LENGTH, WIDTH)
        elif is_named(key, r"^(negative_)?prompt_(embeds|attention)_mask(_2)?$"):
            found[key] = ones(1, LENGTH)
    return dict(sorted(found.items()))


def fit_pipeline(cls: Any, given: dict[str, Any], errors: list[str]) -> Fit | None:
    """Adds to `errors` why each attempt failed."""
    for parts in variants(cls, parts_for(cls, given)):
        fit = Fit(make_pipeline, cls.__name__, parts)
        for side in (16, 32):
            try:
                fit.add("pipeline", call_of(arguments_for(cls, side)))
            except Exception as error:
                errors.append(describe(error))
            else:
                return fit
    return None
