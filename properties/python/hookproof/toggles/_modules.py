"""Finds the modules on which a toggle acts, and checks what several libraries' toggles share."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any


class Declined(NotImplementedError):
    """The toggle does not apply to the model as it is now."""


def models_in(model: Any) -> dict[str, Any]:
    """Returns a pipeline's components that are modules, or else the model itself."""
    if hasattr(model, "named_modules"):
        return {"": model}
    parts = model if isinstance(model, dict) else getattr(model, "components", None) or vars(model)
    return {name: part for name, part in parts.items() if hasattr(part, "named_modules")}


def modules_of(model: Any) -> Iterator[tuple[str, Any]]:
    for name, part in models_in(model).items():
        yield from part.named_modules(prefix=name)


def method_of(model: Any, on: str, *names: str) -> Any:
    """Returns the first of those methods, from the outermost module that has one. So it reaches
    through a wrapper such as DistributedDataParallel, and into a dict."""
    for _, module in modules_of(module_at(model, on) if on else model):
        for name in names:
            if hasattr(module, name):
                return getattr(module, name)
    raise LookupError(f"the model has no module with the method {names[-1]}")


def give_modes_back(model: Any, modes: dict[Any, bool]) -> Any:
    """`modes` has each module's mode from before an adapter came. A new one gets its parent's."""
    model.training = modes.get(model, next(iter(modes.values())))
    for parent in model.modules():
        for child in parent.children():
            child.training = modes.get(
                child, modes.get(getattr(child, "base_layer", 0), parent.training)
            )
    return model


def modes_of(model: Any) -> dict[Any, bool]:
    return {module: module.training for module in model.modules()}


def module_at(model: Any, on: str) -> Any:
    """A wrapper renames the modules inside it, so a path need only end with `on`."""
    for path, module in modules_of(model):
        if hasattr(type(module), "no_sync"):  # DDP's wrapper may go again, with all that is on it.
            continue
        if not on or f".{path}".endswith(f".{on}"):
            return module
    raise LookupError(f"the model has no module {on!r}")


def remove_handle(model: Any, handle: Any) -> None:
    handle.remove()


def is_compiled(model: Any) -> bool:
    modules = [module for _, module in modules_of(model)]
    return any(vars(m).get("_compiled_call_impl") or "_orig_mod" in m._modules for m in modules)


def is_on_the_accelerator(module: Any) -> bool:
    return any(weight.device.type not in ("cpu", "meta") for weight in module.parameters())


def layers_outside(model: Any, kinds: Any, patterns: Any, classes: Any) -> list[Any]:
    """Returns the layers of those kinds that no module with such a path or class holds."""
    left = [
        f"{path}.".lstrip(".")
        for path, module in model.named_modules()
        if isinstance(module, classes) or any(re.search(each, path) for each in patterns)
    ]
    return [
        module
        for path, module in model.named_modules()
        if isinstance(module, kinds) and not f"{path}.".startswith(tuple(left))
    ]


def torch_classes(names: Any) -> Any:
    import torch

    return tuple(getattr(torch.nn, name) for name in names)


def round_weights(layers: Any, storage: str) -> None:
    import torch

    for layer in layers:
        layer.to(getattr(torch, storage)).float()


def types_in(model: Any) -> dict[str, Any]:
    return {name: weight.dtype for name, weight in model.named_parameters()}


def stores_the_smaller_type(model: Any, handle: Any, entered: Any, storage: str) -> None:
    """`handle` has the module, its types before the cast, and the layers that are to be cast.

    A layer in which a call has raised keeps the larger type until it runs again.
    """
    module, before, layers = handle
    layers = layers if entered is None else {*layers} & {*entered}
    small = {w for layer in layers for w in layer.parameters() if w.is_floating_point()}
    for name, weight in module.named_parameters():
        due = f"torch.{storage}" if weight in small else str(before.get(name))
        if weight in small or entered is None:
            assert str(weight.dtype) == due, f"{name} is stored as {weight.dtype}, not as {due}"


def check_recomputing(parts: Any, entered: Any) -> None:
    """The gradient of a weight matrix needs its layer's input, so that layer must run again."""
    import torch

    if not (entered and torch.is_grad_enabled()):
        return
    weights = {part: part._parameters.get("weight") for part in {*parts} & {*entered}}
    trained = [part for part, w in weights.items() if w is not None and w.grad is not None]
    counts = [entered.count(part) for part in trained if not hasattr(part, "num_embeddings")]
    counts = counts if any(weights[part].ndim > 1 for part in trained) else []
    assert max(counts, default=2) > 1, "no layer ran again in the backward pass"


def runs_its_lora(model: Any, entered: Any, always_runs: bool) -> None:
    """A call may switch every adapter off by itself, unless the LoRA `always_runs`."""
    seen = {*(entered or ())}
    ran = [
        bool(seen & {*layer.lora_B.values()})
        for layer in seen
        if type(layer).__name__ in ("Linear", "Conv2d")
        and getattr(layer, "base_layer", None) in seen
        and {*layer.active_adapters} & {*getattr(layer, "lora_B", ())}
        and not (layer.merged or layer.disable_adapters)
    ]
    assert all(ran) or not (always_runs or any(ran)), "a layer ran without its LoRA"


def computes_with(function: Any) -> bool:
    """Whether a function of torch's needs the values of its tensors, and not only their types."""
    others = r"^(__get__|__set__|new_\w+|\w+_like|type_as|size|dim|numel|is_\w+|data_ptr|__len__)$"
    return not re.match(others, getattr(function, "__name__", ""))


def is_applied_to_each_weight(model: Any) -> Iterator[None]:
    """A parent may compute with a layer's weight without calling the layer. Its LoRA then has no
    effect, though it is saved and merged like the others."""
    import torch

    layers = {
        id(layer.base_layer._parameters.get("weight")): path
        for path, layer in modules_of(model)
        if type(layer).__name__ == "Linear" and getattr(layer, "lora_B", None)
        if not (layer.merged or layer.disable_adapters)
    }
    called: set[int] = set()
    read: list[int] = []

    class Reads(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            # In `x.to(weight)`, the weight only gives its type.
            given = args[:1] if func is torch.Tensor.to else args
            if (used := layers.keys() & {*map(id, given)}) and computes_with(func):
                read.extend(used)
            return func(*args, **(kwargs or {}))

    with contextlib.ExitStack() as stack:
        if not is_compiled(model):
            watch = torch.nn.modules.module.register_module_forward_pre_hook
            stack.enter_context(watch(lambda m, _: called.add(id(m._parameters.get("weight")))))
            stack.enter_context(Reads())
        yield
    missed = [layers[key] for key in read if key not in called]
    assert not missed, f"the weight of {missed[0]} was used without its LoRA"


def weights_of_adapter(model: Any, adapter: str) -> list[str]:
    return [name for name, _ in model.named_parameters() if adapter in name.split(".")]


def check_deleted(model: Any, adapter: str) -> None:
    left = weights_of_adapter(model, adapter)
    assert not left, f"the model still has {left[0]}"


def has_its_adapter(model: Any, adapter: str) -> None:
    modules = models_in(model).values()
    assert any(weights_of_adapter(each, adapter) for each in modules), "the model lacks the adapter"


LORA_CHECKS = (has_its_adapter, runs_its_lora, is_applied_to_each_weight)
