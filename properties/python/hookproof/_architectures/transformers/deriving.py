"""Finds a small build of a model of transformers', and the calls that work on it."""

import contextlib
import copy
import re
from collections.abc import Iterator
from typing import Any

import transformers

from hookproof._architectures.fitting import (
    BATCH,
    GOOD_SHARE,
    Fit,
    Inputs,
    awakened,
    call_of,
    describe,
    only,
    parameters_of,
)
from hookproof._architectures.transformers.families import GENERATION
from hookproof._architectures.transformers.inputs import MEDIA, Marks, media_of, setting, texts
from hookproof._architectures.transformers.sizes import Shrinker

# The second token is the first that uses the cache.
GENERATING = {"max_new_tokens": 2, "min_new_tokens": 2, "do_sample": False}
WITH_LOGITS = {"return_dict_in_generate": True, "output_logits": True}
MOST_PLACEHOLDERS = 300


def shrinkers() -> Iterator[Shrinker]:
    yield Shrinker()
    yield Shrinker(8, keeps_heads=True)
    yield Shrinker(16)
    yield Shrinker(4)


def make_model(name: str, keywords: dict[str, Any], generation: dict[str, Any]) -> Any:
    cls = getattr(transformers, name)
    model = cls._from_config(cls.config_class(**copy.deepcopy(keywords)))
    if generation:
        model.generation_config = transformers.GenerationConfig()
        vars(model.generation_config).update(copy.deepcopy(generation))
    return awakened(model)


def forward_with(fit: Fit, media: Inputs, marks: Marks, key: str) -> Inputs:
    """Only the model knows how many placeholders `key` needs, and it says so in its error."""
    method = "generate" if fit.model.forward.__name__ == "_forward_unimplemented" else "forward"
    config, wanted = fit.model.config, parameters_of(getattr(fit.model, method))
    wanted |= {"attention_mask"} if method == "generate" else set()
    token = setting(config, MEDIA[key][1]) if key and "input_ids" in wanted else None

    def attempt(count: int) -> Inputs:
        more = {} if token is None else {key: (token, count)}
        inputs = texts(config, wanted, marks | more, media) | media
        fit.add(method, call_of(inputs, "" if method == "forward" else method))
        marks.update(more)
        return inputs

    try:
        return attempt(1)
    except (ValueError, RuntimeError) as error:
        if token is None or "token" not in str(error).lower():
            raise
        width = setting(config, "hidden_size", 1, "text")
        largest = max(map(int, re.findall(r"\d+", str(error))), default=0)
        # Some give the number of the features' elements.
        for count in (largest // BATCH // width, largest // BATCH):
            with contextlib.suppress(ValueError, RuntimeError):
                if 1 < count <= MOST_PLACEHOLDERS:
                    return attempt(count)
        raise


def fit_forward(fit: Fit, errors: list[str]) -> tuple[Inputs, bool]:
    """Adds one kind of input after another. Returns the inputs, and whether none was left out."""
    model, inputs, is_whole = fit.model, {}, True
    media: Inputs = {}
    marks: Marks = {}
    for key in media_of(model):
        for layout in MEDIA[key][0](model.config, parameters_of(model.forward), key):
            try:
                inputs = forward_with(fit, media | layout, marks, key)
            except Exception as error:
                errors.append(describe(error))
            else:
                media |= layout
                break
        else:
            is_whole = False
    return inputs or forward_with(fit, {}, {}, ""), is_whole


def add_other_calls(fit: Fit, inputs: Inputs) -> None:
    """Users call more than the forward, and such a method may read a weight in its own way."""
    model = fit.model
    if model.can_generate() and "generate" not in fit.calls:
        prompt = {key: value for key, value in inputs.items() if not key.startswith("decoder_")}
        fit.add_if_it_works("generate", call_of(prompt | GENERATING | WITH_LOGITS, "generate"))
    for method in ("encode", "get_text_features", "get_image_features", "get_audio_features"):
        # The forward of a model that generates has gone through these.
        if hasattr(model, method) and not model.can_generate():
            given = only(parameters_of(getattr(model, method)), **inputs)
            fit.add_if_it_works(method.removeprefix("get_"), call_of(given, method))
        if method == "encode" and method in fit.calls and hasattr(model, "decode"):
            codes = only(
                parameters_of(model.decode), **getattr(fit.results[method], "__dict__", {})
            )
            fit.add_if_it_works("decode", call_of(codes, "decode"))


def fit_model(cls: Any, config: Any, errors: list[str]) -> Fit | None:
    """Adds to `errors` why each attempt failed."""
    best: tuple[Fit, Inputs] | None = None
    generation = GENERATION.get(config.model_type, {})
    for shrinker in shrinkers():
        try:
            fit = Fit(make_model, cls.__name__, shrinker.keywords(config), generation)
            inputs, is_whole = fit_forward(fit, errors)
        except Exception as error:
            errors.append(describe(error))
            if isinstance(error, ImportError):
                break
            continue
        if not best or fit.share() > best[0].share():
            best = fit, inputs
        if is_whole or fit.share() >= GOOD_SHARE:
            break
    if best:
        add_other_calls(*best)
    return best[0] if best else None
