"""Finds the class of transformers' that a name stands for."""

import functools
from typing import Any

import transformers
from transformers.models.auto import configuration_auto, modeling_auto

# A type gets the first of these heads that it has, since that one uses most of the model.
HEADS = (
    "IMAGE_TEXT_TO_TEXT",
    "MULTIMODAL_LM",
    "SPEECH_SEQ_2_SEQ",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "MASKED_LM",
    "CAUSAL_LM",
    "CTC",
    "OBJECT_DETECTION",
    "IMAGE_CLASSIFICATION",
)


@functools.cache
def classes_by_type() -> dict[str, list[str]]:
    """Returns the names of each model type's classes, the best first."""
    tables = [f"MODEL_FOR_{head}_MAPPING_NAMES" for head in HEADS] + ["MODEL_MAPPING_NAMES"]
    tables += [name for name in vars(modeling_auto) if name.startswith("MODEL_FOR_")]
    found: dict[str, list[str]] = {}
    for table in (name for name in tables if name.endswith("_NAMES")):
        for kind, names in getattr(modeling_auto, table, {}).items():
            if kind in configuration_auto.CONFIG_MAPPING_NAMES:
                found.setdefault(kind, []).extend([names] if isinstance(names, str) else names)
    return dict(sorted(found.items()))


def names() -> list[str]:
    return [*classes_by_type()]


def is_real(cls: type) -> bool:
    """A class that needs a missing library is a stand-in, which raises whatever it is asked."""
    return transformers.PreTrainedModel in cls.__mro__


def class_for(name: str) -> Any:
    """Returns None for a name that is neither a model type nor a model's class."""
    if name in classes_by_type():
        config = configuration_auto.CONFIG_MAPPING[name]
        classes: list[Any] = [getattr(transformers, each, None) for each in classes_by_type()[name]]
        # The text-only class of a model that sees takes only a part of its configuration.
        classes = [each for each in classes if isinstance(each, type) and is_real(each)]
        own = [each for each in classes if each.config_class is config]
        return next(iter(own + classes), None)
    found: Any = getattr(transformers, name, None) if name.isidentifier() else None
    is_model = isinstance(found, type) and is_real(found)
    return found if is_model and found.config_class else None
