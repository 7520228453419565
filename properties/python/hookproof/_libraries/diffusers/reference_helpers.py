"""What each cache should compute, written without diffusers' hooks. Twins use these."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import torch

from hookproof._libraries.diffusers.architecture_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.architecture_helpers import TIMESTEPS, inputs_for

Streams = tuple[torch.Tensor, ...]


def surround(module: Any, around: Callable[..., Any]) -> None:
    """`around` gets the module's present forward before the arguments."""
    module.forward = functools.partial(around, module.forward)


def as_streams(output: Any) -> Streams:
    return output if isinstance(output, tuple) else (output,)


def as_output(streams: Any) -> Any:
    return tuple(streams) if len(streams) > 1 else streams[0]


def streams_into(block: Any, args: Any, kwargs: Any) -> Streams:
    """Returns a block's inputs in the order of its outputs. The image comes last."""
    image = args[0] if args else kwargs["hidden_states"]
    return (kwargs["encoder_hidden_states"], image) if "Flux" in type(block).__name__ else (image,)


def blocks_in(model: Any) -> list[Any]:
    return [
        block for name, part in model.named_children() if name.endswith("blocks") for block in part
    ]


def span_blocks(model: Any, first: Callable[..., Streams], last: Callable[..., None]) -> None:
    """`first` stands for the first block, and says whether the others are skipped."""
    blocks = blocks_in(model)

    def around(block: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory, given = model.clock.memory(model.clock.branch), streams_into(block, args, kwargs)
        if block is blocks[0]:
            return as_output(first(memory, given, lambda: as_streams(inner(*args, **kwargs))))
        if "skips" not in memory:  # Something else has taken the place of the first block.
            return inner(*args, **kwargs)
        if memory["skips"]:
            return as_output(given)
        output = inner(*args, **kwargs)
        if block is blocks[-1]:
            last(memory, as_streams(output))
        return output

    for block in blocks:
        surround(block, functools.partial(around, block))


def relative_change(now: torch.Tensor, before: torch.Tensor) -> float:
    return float((now - before).abs().mean() / before.abs().mean())


def like_first_block_cache(model: Any, threshold: float) -> None:
    """While the first block adds about what it last did, the others are taken to do so too."""

    def first(memory: Any, given: Streams, compute: Any) -> Streams:
        output: Streams = compute()
        added = output[-1] - given[-1]
        memory["skips"] = (
            "added" in memory and not relative_change(added, memory["added"]) > threshold
        )
        if memory["skips"]:
            return tuple(map(torch.add, memory["rest"], output))
        memory.update(added=added, output=output)
        return output

    def last(memory: Any, output: Streams) -> None:
        memory["rest"] = tuple(map(torch.sub, output, memory["output"]))

    span_blocks(model, first, last)


def like_magnitude_cache(
    model: Any, ratios: Any, kept_share: float, most: int, threshold: float
) -> None:
    """Reuses what the blocks last added, until the ratios say that it is too far off."""
    steps = len(TIMESTEPS)

    def first(memory: Any, given: Streams, compute: Any) -> Streams:
        step = model.clock.step
        skipped = [
            *memory.get("skipped", ()),
            ratios[round(step * (len(ratios) - 1) / (steps - 1))],
        ]
        error = sum(abs(1 - math.prod(skipped[: n + 1])) for n in range(len(skipped)))
        may_skip = "added" in memory and step >= int(kept_share * steps + 0.5)
        memory["skips"] = may_skip and error <= threshold and len(skipped) <= most
        memory.update(skipped=skipped if memory["skips"] else (), given=given[-1])
        output: Streams = (
            (*given[:-1], given[-1] + memory["added"]) if memory["skips"] else compute()
        )
        return output

    span_blocks(
        model, first, lambda memory, output: memory.update(added=output[-1] - memory["given"])
    )


def filtered(latent: torch.Tensor, sigma: float) -> torch.Tensor:
    """Applies the Wiener filter for a spectrum that falls with the cube of the frequency."""
    sigma, gain = min(sigma, 1 - 1e-6), torch.ones(())
    for size in latent.shape[1:]:
        power = 1 / (torch.fft.fftfreq(size).abs() ** 3 + 1e-16)
        gain = gain[..., None] * (1 - sigma) * power / ((1 - sigma) ** 2 * power + sigma**2)
    spectrum = torch.fft.fftn(latent.cpu(), dim=(1, 2, 3)) * gain / gain.mean()
    result: torch.Tensor = torch.fft.ifftn(spectrum, dim=(1, 2, 3)).real
    return result


def videos_in(model: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """Returns a call's latents, each with channels, frames, rows and columns."""
    latents = kwargs["hidden_states"] if "hidden_states" in kwargs else kwargs["vision_tokens"][0]
    return [*(latents if latents.ndim == 5 else latents.unflatten(2, (1, 2, 2)))]


def first_move(model: Any) -> float:
    """Returns how far the filtered latents move in the step that the sea cache first decides on."""
    latents, clock = [], model.clock
    clock.branch = "cond"
    for clock.step in (0, 1):
        videos = videos_in(model, (), inputs_for(model, "cpu", None))
        latents.append([filtered(video, clock.timestep() / 1000) for video in videos])
    return sum(map(relative_change, latents[1], latents[0])) / len(latents[0])


def like_sea_cache(model: Any, threshold: float, order: int, most: int) -> None:
    """Extrapolates what the blocks add, until the filtered latents have moved far enough."""
    clock = model.clock

    def note_latents(inner: Any, **kwargs: Any) -> Any:
        memory = clock.memory(clock.branch)
        now = [filtered(x, clock.timestep() / 1000) for x in videos_in(model, (), kwargs)]
        before, skipped = memory.get("latents", now), memory.get("skipped", 0)
        moved = memory.get("moved", 0) + sum(map(relative_change, now, before)) / len(now)
        is_inner = 0 < clock.step < len(TIMESTEPS) - 1 and not torch.is_grad_enabled()
        skips = is_inner and moved < threshold and skipped < (most or math.inf)
        memory.update(latents=now, skips=skips, moved=moved * skips, skipped=(skipped + 1) * skips)
        return inner(**kwargs)

    def first(memory: Any, given: Streams, compute: Any) -> Streams:
        memory["given"] = given[-1]
        if not memory["skips"]:
            output: Streams = compute()
            return output
        (earlier, before), (later, added) = memory["added"][-1 - order :][0], memory["added"][-1]
        if earlier != later:
            added = added + (added - before) * ((clock.step - later) / (later - earlier))
        return (*memory["text"], given[-1] + added)

    def last(memory: Any, output: Streams) -> None:
        memory.setdefault("added", []).append((clock.step, output[-1] - memory["given"]))
        memory["text"] = output[:-1]

    def whole_decoder(inner: Any, text: Any, image: Any, rotation: Any) -> Streams:
        memory = clock.memory(clock.branch)
        output = first(memory, (text, image), lambda: inner(text, image, rotation))
        if not memory["skips"]:
            last(memory, output)
        return output

    surround(model, note_latents)
    if model.kind == "cosmos":
        model._run_decoder_stack = functools.partial(whole_decoder, model._run_decoder_stack)
    else:
        span_blocks(model, first, last)


def attention_in(model: Any) -> list[tuple[str, Any]]:
    """Returns each attention module, with the word for it in the caches' configurations."""
    found = []
    for path, module in model.named_modules():
        if match := re.fullmatch(r"(temporal_)?\w*blocks\.\d+\.attn(\d?)", path):
            found.append(
                ("cross" if match[2] == "2" else "temporal" if match[1] else "spatial", module)
            )
    return found


def like_pyramid_cache(model: Any, periods: dict[str, int]) -> None:
    """In the middle of a generation, attention is computed only once in each period."""

    def around(module: Any, period: int, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory = model.clock.memory(module)
        count = memory["count"] = memory.get("count", -1) + 1
        if count % period == 0 or not 100 < model.clock.timestep() < 800:
            memory["output"] = inner(*args, **kwargs)
        return memory["output"]

    for kind, module in attention_in(model):
        if kind in periods:
            surround(module, functools.partial(around, module, periods[kind]))


def like_faster_cache(model: Any, periods: dict[str, int], is_guided: bool) -> None:
    """Late in a generation, attention is extrapolated, and so is the unconditional half."""
    clock = model.clock

    def attention(module: Any, period: int, inner: Any, *args: Any, **kwargs: Any) -> Any:
        memory, is_half = clock.memory(module), clock.memory().get("is_half")
        count = memory["count"] = memory.get("count", -1) + 1
        if count % period and clock.timestep() < 681 and (is_half or not is_guided):
            output = tuple(b + (b - a) * 0.5 for a, b in zip(*memory["outputs"], strict=True))
        else:
            output = as_streams(inner(*args, **kwargs))
        half = tuple(part[1:] if is_guided and not is_half else part for part in output)
        memory["outputs"] = (memory.get("outputs", [half])[-1], half)
        return as_output(output)

    def denoiser(inner: Any, **kwargs: Any) -> Any:
        memory, timestep = clock.memory(), clock.timestep()
        count = memory["count"] = memory.get("count", -1) + 1
        memory["is_half"] = count % 3 and timestep < 641
        output = inner(
            **{name: value[1:] if memory["is_half"] else value for name, value in kwargs.items()}
        )
        image = output if isinstance(output, torch.Tensor) else output.sample
        if not memory["is_half"]:
            memory["gap"] = torch.fft.fft2((image[:1] - image[1:]).cpu())
            return image
        rows, columns = (torch.fft.fftfreq(size, 1 / size).round() for size in image.shape[-2:])
        is_low = rows[:, None] ** 2 + columns**2 <= (min(image.shape[-2:]) // 5) ** 2
        low, high = (1.1 if 99 < timestep < 901 else 1.0), (1.1 if timestep < 301 else 1.0)
        memory["gap"] = memory["gap"] * torch.where(is_low, low, high)
        return torch.cat([image + torch.fft.ifft2(memory["gap"]).real.to(image.device), image])

    if is_guided:
        surround(model, denoiser)
    for kind, module in attention_in(model):
        if kind in periods:
            surround(module, functools.partial(attention, module, periods[kind]))


def like_taylor_cache(
    model: Any, predicted: str, zeroed: str, order: int, end: int, storage: Any
) -> None:
    """After two steps, modules run at every third step, and a Taylor series fills the gaps."""

    def around(module: Any, is_zeroed: bool, inner: Any, *args: Any, **kwargs: Any) -> Any:
        step, memory = model.clock.step, model.clock.memory(module, model.clock.branch)
        gap = step - memory.get("step", 0)
        if not (step < 2 or step % 3 == 0 or step >= end):
            terms = [
                [d.float() * (gap**n / math.factorial(n)) for n, d in enumerate(ds)]
                for ds in memory["series"]
            ]
            return as_output([sum(each) * (not is_zeroed) for each in terms])
        output = inner(*args, **kwargs)
        series = [[part] for part in as_streams(output)]
        for new, old in zip(series, memory.get("series", ()), strict=False):
            for derivative in old[:order]:
                new.append((new[-1] - derivative.float()) / gap)
        memory.update(step=step, series=[[d.to(storage) for d in each] for each in series])
        return output

    for path, module in model.named_modules():
        if path and re.fullmatch(f"{predicted}|{zeroed}", path):
            surround(module, functools.partial(around, module, bool(re.fullmatch(zeroed, path))))
