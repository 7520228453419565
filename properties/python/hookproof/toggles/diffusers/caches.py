"""diffusers' caches. Each is compared with a reference that skips the same steps.

A cache changes results only over several steps, so a call must make a whole generation, and reset
the cache afterwards as a pipeline does.
"""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles.diffusers.parts import (
    component,
    hooks_of_diffusers,
    names_of_hooks,
    remove_named_hooks,
)
from hookproof.toggles.diffusers.references import (
    Generation,
    like_faster_cache,
    like_first_block_cache,
    like_magnitude_cache,
    like_pyramid_cache,
    like_sea_cache,
    like_taylor_cache,
)

# The function of each configuration that can be applied directly.
APPLIED = {
    "FirstBlockCacheConfig": "apply_first_block_cache",
    "MagCacheConfig": "apply_mag_cache",
    "TaylorSeerCacheConfig": "apply_taylorseer_cache",
    "PyramidAttentionBroadcastConfig": "apply_pyramid_attention_broadcast",
}
REFERENCES = {
    "FirstBlockCacheConfig": like_first_block_cache,
    "MagCacheConfig": like_magnitude_cache,
    "TaylorSeerCacheConfig": like_taylor_cache,
    "PyramidAttentionBroadcastConfig": like_pyramid_cache,
    "FasterCacheConfig": like_faster_cache,
    "SeaCacheConfig": like_sea_cache,
}


def _no_context(*args: Any, **kwargs: Any) -> Any:
    return contextlib.nullcontext()


def _enable_cache(
    model: Any, on: str, config: str, arguments: Any, contexts: bool, direct: bool
) -> list[str]:
    from diffusers import hooks

    module = component(model, on)
    made = getattr(hooks, config)(**(arguments(module) if callable(arguments) else arguments))
    before = names_of_hooks(module)
    if direct:
        getattr(hooks, APPLIED[config])(module, made)
    else:
        module.enable_cache(made)
    if not contexts:
        module.cache_context = _no_context
    return sorted(names_of_hooks(module) - before)


def _disable_cache(model: Any, handle: Any, on: str, direct: bool) -> None:
    module = component(model, on)
    vars(module).pop("cache_context", None)
    if direct:
        remove_named_hooks(module, *handle)
    else:
        module.disable_cache()
        assert not module.is_cache_enabled, "the model still says that it has a cache"


def _imitate_cache(
    model: Any, on: str, config: str, arguments: Any, contexts: bool, like: Any
) -> None:
    """The reference gets the configuration's defaults, and the arguments as they were given."""
    from diffusers import hooks

    module = component(model, on)
    given = arguments(module) if callable(arguments) else arguments
    settings = types.SimpleNamespace(**vars(getattr(hooks, config)(**given)) | given)
    like(module, settings, Generation(module, contexts))


def _projects_text_once(model: Any, on: str) -> Iterator[None]:
    """Each block should project each text once in a generation."""
    seen: list[Any] = []
    layers = [
        m for path, m in component(model, on).named_modules() if path.endswith(".encoder_proj")
    ]
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(lambda *given: seen.append(given)))
        yield
    texts = [(layer, float(args[0].sum())) for layer, args in seen]
    assert len(texts) == len({*texts}), "a block projected the same text again"
    assert {layer for layer, _ in seen} == {*layers}, "a block used an earlier generation's text"


def cache(
    config: str,
    arguments: Any,
    on: str = "",
    contexts: bool = True,
    direct: bool = False,
    **options: Any,
) -> Toggle:
    """Enables any cache, by the name of its configuration in diffusers.hooks.

    `arguments` is a dict, or a function of the model that returns one. Without `contexts`, the
    cache is never told of one, as in a plain loop. With `direct`, it is applied by its own
    function, as older guides do, and not by `enable_cache`.
    """
    like = REFERENCES.get(config)
    more: dict[str, Any] = {"reference": _imitate_cache, "rtol": 1e-4, "other_draws": True}
    if config == "TextKVCacheConfig":  # It saves work, and must keep the results.
        more = {"verify": _projects_text_once, "rtol": 1e-4}
    elif not like:
        more = {"changes_output": True}
    origin = "diffusers-cache"
    if config in ("FirstBlockCacheConfig", "MagCacheConfig", "SeaCacheConfig"):
        origin += " spanning-cache"  # Its hooks on the first and the last block work together.
    return toggle(_enable_cache, _disable_cache, locals(), origin, trains=False, **more)


def first_block_cache(on: str = "", threshold: float = 0.2, **options: Any) -> Toggle:
    return cache("FirstBlockCacheConfig", {"threshold": threshold}, on, **options)


def pyramid_cache(on: str = "", **options: Any) -> Toggle:
    given = {"spatial_attention_block_skip_range": 2, "current_timestep_callback": lambda: 500}
    return cache("PyramidAttentionBroadcastConfig", given, on, **options)


def _falling_timestep(module: Any) -> int:
    """A generation must begin above the range of timesteps in which FasterCache acts."""
    if generation := vars(module).get("generation"):
        return 1000 if generation.shared.get("step", 0) < 2 else 500
    hooks = hooks_of_diffusers(module).values()
    hook = next(each for each in hooks if type(each).__name__.startswith("FasterCache"))
    return 1000 if hook.state.iteration < 2 else 500


def _distilled_faster_cache(module: Any) -> dict[str, Any]:
    timestep = functools.partial(_falling_timestep, module)
    return {"current_timestep_callback": timestep, "is_guidance_distilled": True}


def faster_cache(on: str = "", **options: Any) -> Toggle:
    return cache("FasterCacheConfig", _distilled_faster_cache, on, **options)


def taylor_cache(on: str = "", **options: Any) -> Toggle:
    arguments = {"cache_interval": 2, "disable_cache_before_step": 1, "taylor_factors_dtype": None}
    return cache("TaylorSeerCacheConfig", arguments, on, **options)


def magnitude_cache(on: str = "", steps: int = 4, **options: Any) -> Toggle:
    """`steps` is the number of steps in one generation."""
    arguments = {"num_inference_steps": steps, "mag_ratios": [1.0] * steps}
    return cache("MagCacheConfig", arguments, on, **options)
