"""Finds a small build of a model of diffusers', and the calls that work on it."""

import functools
from typing import Any

import diffusers
import diffusers.models

from hookproof._architectures.diffusers.inputs import attempts
from hookproof._architectures.diffusers.sizes import keyword_sets
from hookproof._architectures.fitting import (
    GOOD_SHARE,
    Fit,
    Inputs,
    awakened,
    call_of,
    describe,
    made,
    noise,
)


def make_diffusers_model(name: str, keywords: dict[str, Any]) -> Any:
    return awakened((getattr(diffusers, name, None) or getattr(diffusers.models, name))(**keywords))


def latents_of(model: Any, device: Any, inputs: Inputs) -> Any:
    """The result of `encode` may be a distribution, of which this takes the mean."""
    encoded = model.encode(*made(inputs, device).values())[0]
    return encoded if hasattr(encoded, "shape") else encoded.mode()


def decoded_by(model: Any, device: Any, latents: Any) -> Any:
    return model.decode(made(latents, device))


def add_halves(fit: Fit, inputs: Inputs) -> None:
    """Pipelines call an autoencoder's halves, and never its forward."""
    sample = dict([*inputs.items()][:1])
    fit.add_if_it_works("encode", functools.partial(latents_of, inputs=sample))
    if "encode" in fit.calls:
        fit.add_if_it_works(
            "decode", functools.partial(decoded_by, latents=noise(*fit.results["encode"].shape))
        )


def fit_model(cls: Any, given: dict[str, Any], errors: list[str]) -> Fit | None:
    """Adds to `errors` why each attempt failed."""
    best = None
    for keywords in keyword_sets(cls, given):
        try:
            fit = Fit(make_diffusers_model, cls.__name__, keywords)
            tries = [*attempts(fit.model)]
        except Exception as error:
            errors.append(describe(error))
            continue
        for inputs in tries:
            try:
                fit.add("forward", call_of(inputs))
            except Exception as error:
                errors.append(describe(error))
                continue
            if hasattr(cls, "encode"):
                add_halves(fit, inputs)
            if fit.share() >= GOOD_SHARE:
                return fit
            best = fit if not best or fit.share() > best.share() else best
            break
    return best
