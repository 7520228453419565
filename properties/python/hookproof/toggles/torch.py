"""Toggles for torch's own features. `on` is the path of a submodule, such as "model.layers.0"."""

from collections.abc import Callable
from typing import Any

from hookproof._networks.declaration import Toggle
from hookproof.toggles._making import toggle


def _add_hook(model: Any, on: str, method: str, hook: Any) -> Any:
    # A wrapper renames the modules inside it, so the path need only end with `on`.
    modules = [m for path, m in model.named_modules() if not on or f".{path}".endswith(f".{on}")]
    if not modules:
        raise LookupError(f"the model has no module {on!r}")
    return getattr(modules[0], method)(hook or (lambda *_: None))


def _remove_hook(model: Any, handle: Any) -> None:
    handle.remove()


def _hook(method: str, on: str, hook: Callable[..., Any] | None, options: dict[str, Any]) -> Toggle:
    return toggle(
        [_add_hook, _remove_hook], {"on": on, "method": method, "hook": hook}, {}, options
    )


def forward_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    """The default hook does nothing. Pass changes_output=True with one that changes the output."""
    return _hook("register_forward_hook", on, hook, options)


def pre_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    return _hook("register_forward_pre_hook", on, hook, options)


def backward_hook(on: str = "", hook: Callable[..., Any] | None = None, **options: Any) -> Toggle:
    return _hook("register_full_backward_hook", on, hook, options)


def _reparametrize(model: Any, on: str, amount: float | None) -> Any:
    from torch.nn.utils import parametrizations, prune

    weighted = [
        module
        for path, module in model.named_modules()
        if (not on or f".{path}".removesuffix(".base_layer").endswith(f".{on}"))
        and getattr(getattr(module, "weight", None), "ndim", 0) > 1
        and not hasattr(module, "base_layer")
        and not hasattr(module, "num_embeddings")
    ]
    if not weighted:
        raise LookupError(f"the model has no module {on!r} with a weight matrix")
    if amount is None:
        return parametrizations.weight_norm(weighted[0])
    return prune.l1_unstructured(weighted[0], "weight", amount)  # type: ignore[no-untyped-call]


def _undo_pruning(model: Any, handle: Any) -> None:
    from torch.nn.utils import prune

    handle.weight_mask.fill_(1)  # Otherwise the pruned weights would stay zero.
    prune.remove(handle, "weight")  # type: ignore[no-untyped-call]


def _remove_weight_norm(model: Any, handle: Any) -> None:
    from torch.nn.utils import parametrize

    parametrize.remove_parametrizations(handle, "weight")


def prune(on: str = "", amount: float = 0.5, **options: Any) -> Toggle:
    """Masks the smallest weights of one layer, which by default is the first."""
    settings = {"on": on, "amount": amount}
    return toggle([_reparametrize, _undo_pruning], settings, {"changes_output": True}, options)


def weight_norm(on: str = "", **options: Any) -> Toggle:
    """Splits one layer's weight into a length and a direction."""
    settings = {"on": on, "amount": None}
    return toggle([_reparametrize, _remove_weight_norm], settings, {"rtol": 1e-4}, options)


def _checkpoint(model: Any, on: str) -> Any:
    import types

    from torch.utils.checkpoint import checkpoint

    class Checkpointed:
        """Unlike a closure, this follows its module into a deep copy."""

        def __init__(self, forward: Any) -> None:
            self.__wrapped__ = forward

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return checkpoint(self.__wrapped__, *args, use_reentrant=False, **kwargs)

    modules = [m for path, m in model.named_modules() if f".{path}".endswith(f".{on}")]
    if not modules:
        raise LookupError(f"the model has no module {on!r}")
    wrapper = modules[0].forward = Checkpointed(modules[0].forward)
    return types.SimpleNamespace(module=modules[0], wrapper=wrapper)


def _stop_checkpointing(model: Any, handle: Any) -> None:
    if vars(handle.module).get("forward") is not handle.wrapper:
        raise NotImplementedError("something else has replaced the module's forward since")
    handle.module.forward = handle.wrapper.__wrapped__


def checkpointing(on: str = "", **options: Any) -> Toggle:
    """Recomputes one module's activations in the backward pass."""
    return toggle([_checkpoint, _stop_checkpointing], {"on": on}, {}, options)


def _compile(model: Any, backend: str, fullgraph: bool) -> Any:
    import torch

    torch.compiler.reset()  # Otherwise earlier programs would use up the limit on recompiling.
    model.compile(backend=backend, fullgraph=fullgraph)
    return model


def _stop_compiling(model: Any, handle: Any) -> None:
    handle._compiled_call_impl = None


def compile(backend: str = "eager", fullgraph: bool = False, **options: Any) -> Toggle:
    """Compiles the model in place. The default backend traces as any does, and is the quickest."""
    defaults = {} if backend == "eager" else {"rtol": 1e-4}
    settings = {"backend": backend, "fullgraph": fullgraph}
    return toggle([_compile, _stop_compiling], settings, defaults, options)
