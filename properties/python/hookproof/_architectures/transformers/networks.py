"""The networks for `transformers:NAME`."""

import functools
import re
from typing import Any

from transformers.models.auto import configuration_auto

from hookproof._architectures.features import adapters, placings, with_training
from hookproof._architectures.fitting import Fit, describe
from hookproof._architectures.transformers.classes import class_for, classes_by_type, names
from hookproof._architectures.transformers.deriving import fit_model
from hookproof._architectures.transformers.switches import switches_for, without_defaults
from hookproof._errors import NotBuilt, Unknown
from hookproof._models.declaring import PLACING, Toggles, given
from hookproof._network.declaration import Network
from hookproof.toggles import transformers as features

__all__ = ["class_for", "derive", "derive_from", "is_defined_in", "names"]


def is_defined_in(name: str, files: list[str]) -> bool:
    folder = configuration_auto.model_type_to_module_name(name)
    own = re.compile(rf"/models/{folder}/(modeling|configuration|generation)_\w+\.py$")
    return any(map(own.search, files))


def toggles_for(fit: Fit) -> Toggles:
    model, calls = fit.model, [*fit.calls]
    first = calls[:1]
    # The gradients of a weight that is used twice may be added in another order.
    reentrant: Any = {"options": {"reentrant": [False, True]}, "rtol": 1e-4}
    toggles = placings(model)
    if hasattr(model, "enable_cpu_offload"):
        toggles |= given("accelerate", own_offload=features.own_offload(**PLACING))
    toggles["checkpoint"] = features.gradient_checkpointing(calls=first, **reentrant)
    if "forward" in calls:
        # Unless it is asked, a model may leave out some positions, which changes its rounding.
        toggles["outputs"] = features.captured_outputs(calls=first, rtol=1e-5)
    return with_training(model, first, toggles | adapters(model, first))


def derive_from(cls: Any, config: Any = None) -> Network:
    errors: list[str] = []
    try:
        fit = fit_model(cls, config or cls.config_class(), errors)
    except Exception as error:  # Some configurations have no defaults, or need another library.
        fit, errors = None, [describe(error)]
    if not fit:
        name = cls.__name__
        build = f"{name}({name}.config_class(hidden_size=32, num_hidden_layers=2)).eval()"
        tokens = "torch.randint(8, (2, 6)).to(device)"
        raise NotBuilt(errors[0], f"from transformers import {name}", build, tokens)
    fit.build.without_defaults = functools.partial(without_defaults, cls.config_class)
    return fit.network(cls, toggles_for(fit), switches_for(fit))


def derive(name: str) -> Network:
    if cls := class_for(name):
        return derive_from(cls)
    if name in classes_by_type():
        reason = "its class is missing, or needs a library that is not installed"
        raise NotBuilt(reason, "import transformers", "...", "...")
    raise Unknown(*(each for classes in classes_by_type().values() for each in classes))
