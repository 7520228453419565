"""Toggles for transformers' models."""

from typing import Any

from hookproof._networks.declaration import Toggle
from hookproof.toggles._making import toggle


def _enable_checkpointing(model: Any, reentrant: bool) -> None:
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})


def _disable_checkpointing(model: Any) -> None:
    model.gradient_checkpointing_disable()


def gradient_checkpointing(reentrant: bool = False, **options: Any) -> Toggle:
    functions: list[Any] = [_enable_checkpointing, _disable_checkpointing]
    return toggle(functions, {"reentrant": reentrant}, {}, options)


def _enable_input_gradients(model: Any) -> None:
    model.enable_input_require_grads()


def _disable_input_gradients(model: Any) -> None:
    model.disable_input_require_grads()


def input_gradients(**options: Any) -> Toggle:
    return toggle([_enable_input_gradients, _disable_input_gradients], {}, {}, options)
