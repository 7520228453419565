"""Finds a pipeline's components, and a transformer's blocks and their inputs."""

import functools
import inspect
from typing import Any

signature_of_forward = functools.cache(inspect.signature)


def component(model: Any, on: str) -> Any:
    return (model[on] if isinstance(model, dict) else getattr(model, on)) if on else model


def hooks_of_diffusers(module: Any) -> dict[str, Any]:
    """Returns the hooks in a module's registry, by name."""
    from diffusers.hooks import HookRegistry

    found = (value.hooks for value in vars(module).values() if isinstance(value, HookRegistry))
    return next(found, {})


def names_of_hooks(module: Any) -> set[str]:
    """A hook's name is private to diffusers, so a toggle finds out which ones it has added."""
    return {name for part in module.modules() for name in hooks_of_diffusers(part)}


def remove_named_hooks(module: Any, *names: str) -> None:
    from diffusers.hooks import HookRegistry

    for name in names:
        HookRegistry.check_if_exists_or_initialize(module).remove_hook(name, recurse=True)


def surround(module: Any, around: Any, *more: Any) -> None:
    """`around` gets the module, `more` and the module's present forward before the arguments."""
    module.forward = functools.partial(around, module, *more, module.forward)


def as_streams(output: Any) -> Any:
    return output if isinstance(output, tuple) else (output,)


def as_output(streams: Any) -> Any:
    return tuple(streams) if len(streams) > 1 else streams[0]


def place_of_image(block: Any) -> tuple[int, int | None]:
    """Returns where the image is among a block's outputs, and where the text is, if anywhere."""
    from diffusers.hooks._helpers import TransformerBlockRegistry

    known = TransformerBlockRegistry.get(type(block))
    return known.return_hidden_states_index, known.return_encoder_hidden_states_index


def inputs_of_module(module: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Returns the image and the text among the arguments of a block, or of a part of one."""
    given = signature_of_forward(type(module).forward).bind(module, *args, **kwargs).arguments
    return given.get("hidden_states", [*given.values()][1]), given.get("encoder_hidden_states")


def streams_into(block: Any, args: Any, kwargs: Any) -> Any:
    """Returns a block's inputs in the order of its outputs."""
    image, text = inputs_of_module(block, args, kwargs)
    image_at, text_at = place_of_image(block)
    return (image,) if text_at is None else (image, text) if image_at < text_at else (text, image)


def names_of_lists(module: Any) -> list[str]:
    """Returns those of the module's children that diffusers takes for lists of blocks."""
    from diffusers.hooks._common import _ALL_TRANSFORMER_BLOCK_IDENTIFIERS as NAMES

    return [name for name in NAMES if hasattr(module, name)]


def is_attention(module: Any) -> bool:
    return hasattr(module, "processor") and hasattr(module, "set_processor")
