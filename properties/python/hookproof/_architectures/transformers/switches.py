"""The switches of a model of transformers': its configuration and its calls' optional inputs."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from transformers import CONFIG_MAPPING

from hookproof._architectures.fitting import (
    BATCH,
    Fit,
    Inputs,
    Noise,
    Tokens,
    each_row,
    is_named,
    ones,
    parameters_of,
)
from hookproof._architectures.switches import (
    SOME_COUNT,
    Source,
    Switches,
    of_flags,
    of_settings,
    switch,
)
from hookproof._architectures.transformers.inputs import MEDIA, setting
from hookproof._architectures.transformers.sizes import fields_of
from hookproof._network.derived import Change

# The library's shared code reads these, so a model's own need not.
READ_BY_THE_LIBRARY = ("tie_word_embeddings", "use_cache")
GENERATING: dict[str, tuple[Any, Any, Inputs]] = {
    "num_beams": (1, 2, {}),
    "do_sample": (False, True, {}),
    "cache_implementation": (None, "static", {"disable_compile": True}),
}


def declared_fields(config_class: Any) -> dict[str, Any]:
    is_declared = dataclasses.is_dataclass(config_class)
    return {each.name: each for each in dataclasses.fields(config_class)} if is_declared else {}


def without_defaults(config_class: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    declared, shorter = declared_fields(config_class), {}
    for name, value in keywords.items():
        if isinstance(value, dict) and value.get("model_type") in CONFIG_MAPPING:
            shorter[name] = without_defaults(CONFIG_MAPPING[value["model_type"]], value)
        elif (
            name not in ("id2label", "label2id")
            and getattr(declared.get(name), "default", ...) != value
        ):
            shorter[name] = value
    return shorter


def of_layer_types(fields: dict[str, Any], source: Source, *path: str) -> Switches:
    """A sliding window takes several settings at once."""
    kinds = fields.get("layer_types") or []
    window = {"sliding_window": SOME_COUNT, "use_sliding_window": True}
    changes = {}
    if len({*kinds}) > 1:
        changes["reversed"] = Change({(*path, "layer_types"): kinds[::-1]})
    if kinds and "sliding_attention" not in kinds and source.reads("sliding_attention"):
        settings = {name: its for name, its in window.items() if name in fields}
        settings |= {"layer_types": ["sliding_attention", *kinds[1:]]}  # type: ignore[dict-item]
        changes["sliding"] = Change({(*path, name): its for name, its in settings.items()})
    return {".".join([*path, "layer_types"]): switch("usual", changes)} if changes else {}


def of_shared_layers(fields: dict[str, Any], *path: str) -> Switches:
    """A layer can only share with an earlier one of its kind, so each layer is repeated."""
    depth = fields.get("num_hidden_layers")
    names = [name for name, its in fields.items() if is_named(name, "shared_layers$") and its == 0]
    lists = {k: its * 2 for k, its in fields.items() if type(its) is list and len(its) == depth}
    found = {}
    for name in names if depth else ():
        settings = lists | {"num_hidden_layers": 2 * fields["num_hidden_layers"], name: depth}
        change = Change({(*path, key): its for key, its in settings.items()})
        found[".".join([*path, name])] = switch(0, {depth: change})
    return found


def of_configuration(config: Any, keywords: dict[str, Any], source: Source, *path: str) -> Switches:
    fields, declared = fields_of(config), declared_fields(type(config))
    settings = {
        name: (value, str(declared[name].type) if name in declared else "")
        for name, value in fields.items()
        if name in READ_BY_THE_LIBRARY or source.reads(name)
    }
    found = of_settings(settings, source, *path) | of_layer_types(fields, source, *path)
    found |= of_shared_layers(fields, *path)
    for name, part in fields.items():
        if hasattr(part, "model_type") and isinstance(keywords.get(name), dict):
            found |= of_configuration(part, keywords[name], source, *path, name)
    return found


def optional_inputs(fit: Fit, inputs: Inputs) -> Iterator[tuple[str, str, Inputs]]:
    """Yields a parameter of the forward, a word for what it gets, and the inputs that change."""
    if torch.is_tensor(logits := getattr(fit.results["forward"], "logits", None)):
        shape = (BATCH, 2) if "CTC" in type(fit.model).__name__ else tuple(logits.shape[:-1])
        yield "labels", "given", {"labels": Tokens(shape, (1,))}
    if "decoder_input_ids" in inputs:
        yield (
            "decoder_attention_mask",
            "given",
            {"decoder_attention_mask": ones(*inputs["decoder_input_ids"].shape)},
        )
    if "attention_mask" not in inputs:
        return
    length = inputs["attention_mask"].shape[1]
    for word, place in (("padded-left", 0), ("padded-right", -1)):
        mask = ones(BATCH, length)
        mask[0, place] = 0
        yield "attention_mask", word, {"attention_mask": mask}
    yield "attention_mask", "absent", {"attention_mask": None}
    yield "position_ids", "given", {"position_ids": each_row([*range(length)])}
    yield "token_type_ids", "given", {"token_type_ids": 0 * ones(BATCH, length)}
    yield "logits_to_keep", "1", {"logits_to_keep": 1}
    width = setting(fit.model.config, "embedding_size hidden_size", 1, "text")
    # Reentrant checkpointing needs an input that has a gradient, as torch documents.
    embeddings = Noise((BATCH, length, width), needs_gradient=True)
    yield (
        "inputs_embeds",
        "given",
        {"input_ids": None, "inputs_embeds": embeddings},
    )
    for name in inputs.keys() & MEDIA.keys():
        yield name, "absent", {name: None}


def switches_for(fit: Fit) -> Switches:
    model, source = fit.model, Source(fit.model)
    found = of_configuration(model.config, fit.build.args[2], source)
    if (kind := model.config._attn_implementation) != "eager":
        found["attn_implementation"] = switch(
            kind, {"eager": Change({("attn_implementation",): "eager"})}
        )
    if "forward" in fit.calls:
        inputs, wanted = fit.inputs_of("forward"), parameters_of(model.forward)
        found |= of_flags("forward", model.forward, inputs | {"use_cache": ""}, source)
        for name, word, changes in sorted(optional_inputs(fit, inputs), key=lambda each: each[:2]):
            calls = ["forward", "generate"] if word in ("padded-left", "absent") else ["forward"]
            if name in wanted:
                its = found.setdefault(f"forward.{name}", {"usual": Change()})
                its[word] = Change(inputs=dict.fromkeys(calls, changes))
    for name, (usual, other, more) in GENERATING.items() if "generate" in fit.calls else ():
        changes = {name: other, **more}
        # A placeholder that is drawn by chance would lack its picture or its sound.
        marks = getattr(fit.inputs_of("generate").get("input_ids"), "marks", ())
        if name == "do_sample" and marks:
            changes["suppress_tokens"] = sorted({*marks})
        found[f"generate.{name}"] = switch(usual, {other: Change(inputs={"generate": changes})})
    return found
