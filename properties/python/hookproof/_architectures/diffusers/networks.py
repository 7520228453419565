"""The networks for `diffusers:NAME`."""

import functools
from pathlib import Path
from typing import Any

import diffusers
import diffusers.models

from hookproof._architectures.diffusers.models import fit_model
from hookproof._architectures.diffusers.pipelines import DENOISERS, fit_pipeline
from hookproof._architectures.features import adapters, placings, with_training
from hookproof._architectures.fitting import Fit, describe
from hookproof._architectures.switches import (
    Source,
    Switches,
    of_constructor,
    of_flags,
    optional_parameters,
    switch,
)
from hookproof._errors import NotBuilt, Unknown
from hookproof._models.declaring import PLACING, REFUSALS, Toggles, given
from hookproof._network.declaration import Network, Toggle
from hookproof._network.derived import Change
from hookproof.toggles import diffusers as features
from hookproof.toggles.diffusers.features import trains_on_the_whole_batch
from hookproof.toggles.torch import moved

# diffusers declines a cache for a model whose blocks it has not been told about.
CACHE_REFUSALS = (*REFUSALS, "not registered")


def class_for(name: str) -> Any:
    if not name.isidentifier():
        return None
    cls = getattr(diffusers, name, None) or getattr(diffusers.models, name, None)
    bases = (diffusers.ModelMixin, diffusers.DiffusionPipeline)
    return cls if isinstance(cls, type) and issubclass(cls, bases) and cls not in bases else None


@functools.cache
def names() -> list[str]:
    """A pipeline is not imported before its turn, since there are hundreds."""
    models = [name for name in dir(diffusers.models) if name[0].isupper() and class_for(name)]
    others = ("Auto", "Flax", "Onnx", "Modular", "DiffusionPipeline")
    pipelines = [name for name in dir(diffusers) if name.endswith("Pipeline")]
    pipelines = [
        name for name in pipelines if not name.startswith(others) and "Modular" not in name
    ]
    return sorted(models) + sorted(pipelines)


def is_defined_in(name: str, files: list[str]) -> bool:
    return any(f"\nclass {name}(" in text_of(file) for file in files)


@functools.cache
def text_of(file: str) -> str:
    return Path(file).read_text(errors="replace")


def group_offload() -> Toggle:
    """The first call with a stream only learns the order of the layers."""
    ways: Any = {"blocks": {}, "leaves": {"level": "leaf_level"}}
    ways |= {f"{name}-streamed": its | {"stream": True} for name, its in ways.items()}
    return features.group_offload(
        options={"by": ways}, loads=True, kinds=["placing"], excludes=["placing", "lora"]
    )


def has_projections_to_fuse(model: Any) -> bool:
    """Many models inherit the method, which passes over the older class of attention."""
    return hasattr(model, "fuse_qkv_projections") and (
        "fuse_qkv_projections" in vars(type(model))
        or any(getattr(module, "_supports_qkv_fusion", False) for module in model.modules())
    )


def toggles_of_model(model: Any, calls: list[str]) -> Toggles:
    """The excluded pairs have known faults on any model, and `check diffusers` tries those."""
    first = calls[:1]
    toggles = placings(model) | {"group-offload": group_offload()}
    toggles["cast"] = features.layerwise_casting(calls=calls, excludes=["placing", "lora"])
    toggles["checkpoint"] = features.gradient_checkpointing(calls=first, rtol=1e-4)
    if has_projections_to_fuse(model):
        refusal = (*REFUSALS, ValueError)
        more: Any = {"calls": first, "refusal": refusal, "excludes": ["placing", "lora", "cast"]}
        toggles["fuse"] = features.fused_projections(**more)
    if hasattr(model, "use_slicing"):
        trains = not trains_on_the_whole_batch(model)
        toggles["slice"] = features.slicing(trains=trains, rtol=2e-3)
    return with_training(model, first, toggles | adapters(model, first))


def toggles_of_pipeline(pipeline: Any) -> Toggles:
    on = next(name for name in DENOISERS if pipeline.components.get(name) is not None)
    toggles = {"moved": moved(**PLACING)} | given(
        "accelerate",
        model_offload=features.model_offload(**PLACING),
        sequential_offload=features.sequential_offload(**PLACING),
    )
    toggles["group-offload"] = features.group_offload(level="leaf_level", loads=True, **PLACING)
    toggles["cast"] = features.layerwise_casting(on, excludes=["placing"])
    if hasattr(pipeline.components[on], "enable_cache"):
        toggles["cache"] = features.first_block_cache(on, refusal=CACHE_REFUSALS)
    return toggles


def switches_of_model(fit: Fit) -> Switches:
    source = Source(fit.model)
    flags = of_flags("forward", fit.model.forward, fit.inputs_of("forward"), source)
    return of_constructor(type(fit.model), fit.build.args[2], source) | flags


def switches_of_pipeline(fit: Fit) -> Switches:
    """Guidance decides whether the denoiser runs on a negative prompt too."""
    wanted = dict(optional_parameters(fit.model.__call__, {}))
    found = {}
    for name in wanted.keys() & {"guidance_scale", "true_cfg_scale", "num_images_per_prompt"}:
        usual = wanted[name][0]
        other = 1.0 if (usual or 0) > 1 else 2
        found[f"pipeline.{name}"] = switch(
            usual, {other: Change(inputs={"pipeline": {name: other}})}
        )
    return dict(sorted(found.items()))


def derive_from(cls: Any, settings: dict[str, Any]) -> Network:
    is_model, errors = issubclass(cls, diffusers.ModelMixin), list[str]()
    try:
        fit = (fit_model if is_model else fit_pipeline)(cls, settings, errors)
    except Exception as error:
        fit, errors = None, [describe(error).removeprefix("ValueError: ")]
    if not fit:
        imports = f"from diffusers import {cls.__name__}"
        raise NotBuilt(errors[0], imports, f"{cls.__name__}(...)", "...")
    calls = [*fit.calls]
    toggles = toggles_of_model(fit.model, calls) if is_model else toggles_of_pipeline(fit.model)
    return fit.network(
        cls, toggles, switches_of_model(fit) if is_model else switches_of_pipeline(fit)
    )


def derive(name: str) -> Network:
    if cls := class_for(name):
        return derive_from(cls, {})
    if name in names():
        reason = "it needs a library that is not installed"
        raise NotBuilt(reason, f"from diffusers import {name}", f"{name}(...)", "...")
    raise Unknown
