"""What each cache should compute, written without diffusers' hooks. Twins use these.

Each function takes the model, the cache's configuration and a Generation.
"""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from typing import Any

from hookproof.toggles.diffusers.parts import (
    as_output,
    as_streams,
    is_attention,
    names_of_lists,
    place_of_image,
    streams_into,
    surround,
)


class Generation:
    """Follows the contexts and the resets of a model's caller, and keeps a reference's state."""

    def __init__(self, model: Any, has_contexts: bool) -> None:
        self.has_contexts, self.name = has_contexts, ""
        # What the caller has said of the present step.
        self.step: dict[str, Any] = {}
        # The state of a cache that ignores contexts. That of the others is inside it.
        self.shared: dict[Any, Any] = {}
        model.generation, model.cache_context = self, self.within
        model._reset_stateful_cache = self.reset

    @contextlib.contextmanager
    def within(self, name: str, **step: Any) -> Iterator[None]:
        if self.has_contexts:
            self.name, self.step = name, step
        yield
        self.name, self.step = "", {}

    def reset(self, recurse: bool = True) -> None:
        self.shared.clear()

    def memory(self, owner: Any = None) -> Any:
        return self.shared.setdefault((self.name, owner), {})


def count_call(memory: Any) -> int:
    memory["step"] = memory.get("step", -1) + 1
    return int(memory["step"])


def is_between(bounds: Any, config: Any) -> bool:
    return bool(bounds[0] < config.current_timestep_callback() < bounds[1])


def span_blocks(model: Any, generation: Generation, first: Any, last: Any) -> None:
    """`first` stands for the first block, and says whether the others are skipped.

    Both get a block's streams with the image last.
    """
    lists = names_of_lists(model)
    blocks = [block for name, part in model.named_children() if name in lists for block in part]

    def around(block: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory, way = generation.memory(), 1 if place_of_image(block)[0] else -1
        given = streams_into(block, args, kwargs)[::way]

        def compute() -> Any:
            output = as_streams(inner(*args, **kwargs))[::way]
            if block is blocks[-1] and block is not blocks[0] and "skips" in memory:
                last(memory, output)
            return output

        if block is blocks[0]:
            output = first(memory, given, compute)
            if len(blocks) == 1 and not memory["skips"]:
                last(memory, output)
        else:  # Something else may have taken the place of the first block.
            output = given if memory.get("skips") else compute()
        return as_output(output[::way])

    for block in blocks:
        surround(block, around)


def relative_change(now: Any, before: Any) -> float:
    return float((now - before).abs().mean() / before.abs().mean())


def like_first_block_cache(model: Any, config: Any, generation: Generation) -> None:
    """While the first block adds about what it last did, the others are taken to do so too."""
    limit = config.threshold

    def first(memory: Any, given: Any, compute: Any) -> Any:
        output = compute()
        added = output[-1] - given[-1]
        must_compute = "added" not in memory or relative_change(added, memory["added"]) > limit
        memory["skips"] = not must_compute
        if memory["skips"]:
            return [rest + own for rest, own in zip(memory["rest"], output, strict=True)]
        memory.update(added=added, output=output)
        return output

    def last(memory: Any, output: Any) -> None:
        memory["rest"] = [end - own for end, own in zip(output, memory["output"], strict=True)]

    span_blocks(model, generation, first, last)


def like_magnitude_cache(model: Any, config: Any, generation: Generation) -> None:
    """Reuses what the blocks last added, until the ratios say that it is too far off."""
    steps, ratios = config.num_inference_steps, [1] if config.calibrate else config.mag_ratios

    def first(memory: Any, given: Any, compute: Any) -> Any:
        step = count_call(memory) % steps
        ratio = ratios[round(step * (len(ratios) - 1) / max(steps - 1, 1))]
        skipped = [*memory.get("skipped", ()), float(ratio)]
        error = sum(abs(1 - math.prod(skipped[: n + 1])) for n in range(len(skipped)))
        may_skip = step >= max(1, int(config.retention_ratio * steps + 0.5)) and "added" in memory
        is_near = error <= config.threshold and len(skipped) <= config.max_skip_steps
        skips = may_skip and is_near and not config.calibrate
        memory.update(skips=skips, skipped=skipped if skips else (), given=given[-1])
        return (*given[:-1], given[-1] + memory["added"]) if skips else compute()

    def last(memory: Any, output: Any) -> None:
        memory["added"] = output[-1] - memory["given"]

    span_blocks(model, generation, first, last)


def filtered(latent: Any, sigma: float, exponent: float = 3) -> Any:
    """Applies the Wiener filter for a spectrum that falls with that power of the frequency."""
    import torch

    sigma, gain = min(sigma, 1 - 1e-6), torch.ones(())
    for size in latent.shape[1:]:
        power = 1 / (torch.fft.fftfreq(size).abs() ** exponent + 1e-16)
        gain = gain[..., None] * (1 - sigma) * power / ((1 - sigma) ** 2 * power + sigma**2)
    spectrum = torch.fft.fftn(latent.cpu(), dim=(1, 2, 3)) * gain / gain.mean()
    return torch.fft.ifftn(spectrum, dim=(1, 2, 3)).real


def videos_in(model: Any, args: Any, kwargs: Any) -> list[Any]:
    """Returns a call's latents, each with channels, frames, rows and columns."""
    batches = kwargs.get("vision_tokens") or [args[0] if args else kwargs["hidden_states"]]
    return [video for batch in batches for video in batch]


def like_sea_cache(model: Any, config: Any, generation: Generation) -> None:
    """Extrapolates what the blocks add, until the filtered latents have moved far enough."""
    import torch

    def note_latents(model: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory, step = generation.memory(), generation.step
        memory["skips"] = False
        if "sigma" in step:  # Without a context, the cache must compute every step.
            videos = (config.raw_vision_callback or videos_in)(model, args, kwargs)
            now = [filtered(video, float(step["sigma"]), config.power_exp) for video in videos]
            before, skipped = memory.get("latents", now), memory.get("skipped", 0)
            moved = memory.get("moved", 0) + sum(map(relative_change, now, before)) / len(now)
            end = step["num_inference_steps"] - config.cache_end_steps
            is_inner = max(1, config.retention_steps) <= step["step_index"] < end
            most_skipped = config.max_consecutive_cached or math.inf
            is_near = moved < config.threshold and skipped < most_skipped
            skips = is_inner and is_near and not torch.is_grad_enabled()
            memory.update(latents=now, skips=skips, moved=moved * skips)
            memory["skipped"] = skipped + 1 if skips else 0
        return inner(*args, **kwargs)

    def first(memory: Any, given: Any, compute: Any) -> Any:
        memory["given"] = given[-1]
        if not memory["skips"]:
            return compute()
        known = memory["added"][-1 - config.residual_order :]
        (earlier, before), (later, added) = known[0], known[-1]
        if earlier != later:
            share = (generation.step["step_index"] - later) / (later - earlier)
            added = added + (added - before) * share
        return (*memory["text"], given[-1] + added)

    def last(memory: Any, output: Any) -> None:
        added = generation.step.get("step_index"), output[-1] - memory["given"]
        memory.update(added=[*memory.get("added", ())[-1:], added], text=output[:-1])

    def whole_decoder(inner: Any, text: Any, image: Any, *rest: Any) -> Any:
        memory = generation.memory()
        output = first(memory, (text, image), lambda: inner(text, image, *rest))
        if not memory["skips"]:
            last(memory, output)
        return output

    surround(model, note_latents)
    if hasattr(model, "_run_decoder_stack"):  # Such a model lets the cache replace all its layers.
        model._run_decoder_stack = functools.partial(whole_decoder, model._run_decoder_stack)
    else:
        span_blocks(model, generation, first, last)


def surround_attention(model: Any, config: Any, around: Any) -> None:
    """`around` also gets the period and the timesteps of the first kind that takes the module."""
    for path, module in model.named_modules():
        is_cross = getattr(module, "is_cross_attention", False)
        for kind in ("cross",) if is_cross else ("spatial", "temporal"):
            names = "block_skip_range", "block_identifiers", "timestep_skip_range"
            period, paths, bounds = (getattr(config, f"{kind}_attention_{n}", None) for n in names)
            if is_attention(module) and period and any(re.search(p, path) for p in paths or ()):
                surround(module, around, period, bounds)
                break


def like_pyramid_cache(model: Any, config: Any, generation: Generation) -> None:
    """In the middle of a generation, attention is computed only once in each period."""

    def around(module: Any, period: int, bounds: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory = generation.shared.setdefault(module, {})
        if count_call(memory) % period == 0 or not is_between(bounds, config):
            memory["output"] = inner(*args, **kwargs)
        return memory["output"]

    if not any(value for name, value in vars(config).items() if name.endswith("block_skip_range")):
        config.spatial_attention_block_skip_range = 2
    surround_attention(model, config, around)


def like_faster_cache(model: Any, config: Any, generation: Generation) -> None:
    """Late in a generation, attention is extrapolated, and so is the unconditional half."""
    import torch

    is_guided, shared = not config.is_guidance_distilled, generation.shared

    def attention(module: Any, period: int, bounds: Any, inner: Any, *args: Any, **kw: Any) -> Any:
        memory, is_half = shared.setdefault(module, {}), shared["is_half"]
        if count_call(memory) % period and is_between(bounds, config) and is_half == is_guided:
            weight = (config.attention_weight_callback or (lambda _: 0.5))(module)
            output = [b + (b - a) * weight for a, b in zip(*memory["outputs"], strict=True)]
        else:
            output = as_streams(inner(*args, **kw))
        half = [part.chunk(2)[1] if is_guided and not is_half else part for part in output]
        memory["outputs"] = (memory.get("outputs", [half])[-1], half)
        return as_output(output)

    def weight_of(band: str) -> float:
        if callback := getattr(config, f"{band}_frequency_weight_callback"):
            return float(callback(model))
        bounds = getattr(config, f"{band}_frequency_weight_update_timestep_range")
        return getattr(config, f"alpha_{band}_frequency") if is_between(bounds, config) else 1.0

    def denoiser(model: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        is_due = bool(count_call(shared) % config.unconditional_batch_skip_range)
        is_late = is_between(config.unconditional_batch_timestep_skip_range, config)
        shared["is_half"] = is_guided and is_due and is_late
        if shared["is_half"]:
            names = {*config._unconditional_conditional_input_kwargs_identifiers} & {*kwargs}
            kwargs |= {name: kwargs[name].chunk(2)[1] for name in names}
            args = tuple(each.chunk(2)[1] if torch.is_tensor(each) else each for each in args)
        output = inner(*args, **kwargs)
        image = output if torch.is_tensor(output) else output[0]
        if not shared["is_half"]:
            if is_guided:
                shared["gap"] = torch.fft.fft2(torch.sub(*image.chunk(2)).cpu())
            return output
        rows, columns = (torch.fft.fftfreq(size, 1 / size).round() for size in image.shape[-2:])
        is_low = rows[:, None] ** 2 + columns**2 <= (min(image.shape[-2:]) // 5) ** 2
        shared["gap"] = shared["gap"] * torch.where(is_low, weight_of("low"), weight_of("high"))
        both = torch.cat([image + torch.fft.ifft2(shared["gap"]).real.to(image), image])
        if torch.is_tensor(output):
            return both
        return (both, *output[1:]) if isinstance(output, tuple) else type(output)(both)

    surround(model, denoiser)
    surround_attention(model, config, attention)


def like_taylor_cache(model: Any, config: Any, generation: Generation) -> None:
    """After the first steps, modules run once a period, and a Taylor series fills the gaps."""
    start, end = config.disable_cache_before_step, config.disable_cache_after_step

    def around(module: Any, is_zeroed: bool, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory = generation.memory(module)
        step = count_call(memory)
        gap = step - memory.get("computed", 0)
        is_due = (step - start - 1) % config.cache_interval == 0
        if not (step < start or is_due or (end is not None and step >= end)):
            terms = [
                [d.to(dtype) * (gap**n / math.factorial(n)) for n, d in enumerate(series)]
                for dtype, series in zip(memory["types"], memory["series"], strict=True)
            ]
            return as_output([sum(each) * (not is_zeroed) for each in terms])
        output = inner(*args, **kwargs)
        series = [[part] for part in as_streams(output)]
        for new, old in zip(series, memory.get("series", ()), strict=False):
            for derivative in old[: config.max_order]:
                new.append((new[-1] - derivative.to(new[0].dtype)) / gap)
        stored = [[d.to(config.taylor_factors_dtype or d.dtype) for d in each] for each in series]
        memory.update(computed=step, series=stored, types=[each[0].dtype for each in series])
        return output

    predicted = config.cache_identifiers or [r"((single_|temporal_)?transformer_)?blocks.*attn"]
    zeroed = config.skip_predict_identifiers or []
    if config.use_lite_mode:
        predicted, zeroed = ["proj_out"], [r"[^.]*block[^.]*\.[^.]+"]
    for path, module in model.named_modules():
        if any(re.fullmatch(pattern, path) for pattern in (*predicted, *zeroed)):
            surround(module, around, any(re.fullmatch(pattern, path) for pattern in zeroed))
