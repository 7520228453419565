"""diffusers' group offloading and layerwise casting as toggles, and checks of their effect."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import torch
from diffusers import hooks
from torch import nn

from hookproof._libraries.diffusers.device_helpers import *  # noqa: F403
from hookproof._libraries.diffusers.device_helpers import as_the_accelerator
from hookproof._networks.shipped_helpers import *  # noqa: F403
from hookproof._networks.shipped_helpers import Feature, noise, on_the_accelerator


def offload_groups(
    model: Any, device: Any, tmp_path: Any, level: str, stream: bool, disk: bool, copies: str = ""
) -> dict[str, Any]:
    options = {
        "offload_type": "leaf_level" if level == "leaf" else "block_level",
        "num_blocks_per_group": {"leaf": None, "block": 1, "pair": 2}[level],
        "use_stream": stream,
        "record_stream": copies == "recorded",
        "low_cpu_mem_usage": copies == "unpinned",
    }
    parts: dict[str, Any] = {"": model} if isinstance(model, nn.Module) else model.components
    with as_the_accelerator(device):
        for name, part in parts.items():
            if hasattr(part, "enable_group_offload"):
                folder = str(tmp_path / name / "groups") if disk else None
                part.enable_group_offload(device, **options, offload_to_disk_path=folder)
    return {"stream": stream, "folder": disk and tmp_path, "calls": 0, "order": None}


def offloads_in_turn(
    model: Any, device: Any, handle: Any, is_alone: bool, level: str, copies: str = ""
) -> Iterator[None]:
    """As a unit is entered, the accelerator should hold its group, if that is loaded, and no more.

    A stream loads each unit ahead, once a first call has shown the order.
    """
    if not (is_alone and hasattr(model, "offset")):
        return
    leaves = [m for m in model.modules() if isinstance(m, nn.Linear)]
    units = leaves if level == "leaf" else [*model.blocks]
    seen: dict[int, set[int]] = {}

    def look(module: Any, _: Any) -> None:
        seen[units.index(module)] = {
            i for i, unit in enumerate(units) if True in on_the_accelerator(unit)
        }

    assert on_the_accelerator(model) == {False} or handle["calls"], "the weights were not offloaded"
    with contextlib.ExitStack() as stack:
        for unit in units:
            stack.enter_context(unit.register_forward_pre_hook(look))
        yield
    handle["order"] = [*seen] if handle["order"] in (None, [*seen]) else "mixed"
    handle["calls"] += 1
    if handle["order"] == "mixed" or len(seen) < len(units):
        return
    for index, loaded in seen.items():
        due = {index} if handle["stream"] and handle["calls"] > 1 else set()
        if level == "pair" and index % 2 and not handle["stream"]:
            due = {index - 1, index}
        assert loaded == due, (
            f"as unit {index} was entered, the accelerator held {loaded or 'none'}"
        )
    assert on_the_accelerator(model) == {False}, "weights stayed on the accelerator"
    if handle["folder"]:
        assert any(handle["folder"].glob("*/*.safetensors")), "nothing was written to the disk"
    elif handle["stream"]:
        pinned = {weight.is_pinned() for unit in units for weight in unit.parameters()}
        assert pinned == {copies != "unpinned"}, (
            "the weights' memory is not pinned as it was asked to be"
        )
    if handle["calls"] > 1:
        output, note = model(
            noise("cpu", 0, 2, 4), extra=noise("cpu", 1, 2, 4), note=noise("cpu", 2, 1)
        )
        assert output.device.type == device.type, "inputs on the host were not moved"
        assert note.is_cpu or not hasattr(
            hooks.group_offloading.GroupOffloadingConfig, "exclude_kwargs"
        ), "an excluded argument was moved"


def group_feature(stream: bool, disk: bool, has_one_path: bool = False) -> Feature:
    """diffusers has no way to switch group offloading off, and refuses it beside accelerate's.

    A stream loads ahead, so what a call then leaves out rightly stays on the accelerator.
    """
    # A stream makes single blocks of pairs, which one toggle is enough to show.
    options: dict[str, Any] = {"level": ["block", "leaf", *["pair"] * (disk or not stream)]}
    return Feature(
        functools.partial(offload_groups, stream=stream, disk=disk),
        moves=True,
        offloads=has_one_path or not stream,
        trains=False,
        options=options | ({"copies": ["pinned", "recorded", "unpinned"]} if stream else {}),
        verify=offloads_in_turn,
        refusal=ValueError,
        registry="diffusers",
        loads=True,
        kinds=("groups", *["stream"] * stream, *["disk"] * disk),
        excludes=("groups", "align"),
        calls=("step", "whole", "short", "conditioned", "encode", "decode", "pipeline"),
    )


# For each choice: the patterns and the classes of the modules that keep their type.
UNCAST = {
    "default": (("pos_embed", "patch_embed", "norm", "^proj_in$", "^proj_out$"), ()),
    "chosen": ((r"\.1\b",), (nn.Conv2d, nn.Embedding)),
    "class": ((), (nn.LayerNorm, nn.Conv3d)),
    "auto": (("pos_embed", "patch_embed", "norm", "^proj_in$", "^proj_out$"), ()),
    "nothing": ((), ()),
}


def patterns_for(model: Any, skipped: str) -> tuple[str, ...]:
    """A model names the layers that it cannot do without in its own type."""
    own = model._skip_layerwise_casting_patterns, model._keep_in_fp32_modules
    return (*UNCAST[skipped][0], *(pattern for each in own for pattern in each or ()))


def layers_to_cast(model: Any, skipped: str) -> list[Any]:
    patterns, classes = patterns_for(model, skipped), UNCAST[skipped][1]
    if skipped == "nothing":
        return [model]
    patterns += ("lora_",) if skipped == "default" else ()
    kinds = (nn.Linear, nn.Conv2d, nn.Conv3d, nn.Embedding)
    left = [
        path
        for path, m in model.named_modules()
        if isinstance(m, classes) or any(re.search(p, path) for p in patterns)
    ]
    return [
        module
        for path, module in model.named_modules()
        if isinstance(module, kinds)
        and not any(f"{path}.".startswith(f"{other}.") for other in left)
    ]


def cast_layers(model: Any, skipped: str, storage: Any) -> list[Any]:
    patterns, classes = patterns_for(model, skipped), UNCAST[skipped][1]
    if skipped == "default":
        model.enable_layerwise_casting(storage, torch.float32)
    elif skipped == "auto":
        hooks.apply_layerwise_casting(model, storage, torch.float32)
    else:
        hooks.apply_layerwise_casting(
            model, storage, torch.float32, patterns or None, classes or None
        )
    return layers_to_cast(model, skipped)


def round_layers(model: Any, skipped: str, storage: Any) -> None:
    for layer in layers_to_cast(model, skipped):
        layer.to(storage).float()


def stores_the_smaller_type(model: Any, handle: Any, is_alone: bool, storage: Any) -> None:
    if is_alone:
        small = {weight for layer in handle for weight in layer.parameters()}
        for name, weight in model.named_parameters():
            due = storage if weight in small else torch.float32
            assert weight.dtype == due, f"{name} is stored as {weight.dtype}, not as {due}"


def cast_feature(*skipped: str, **more: Any) -> Feature:
    return Feature(
        cast_layers,
        reference=round_layers,
        trains=False,
        options={"skipped": skipped, "storage": [torch.bfloat16, torch.float16]},
        verify=stores_the_smaller_type,
        registry="diffusers",
        kinds=("cast",),
        calls=("step", "whole", "encode", "decode"),
        **more,
    )


OFFLOAD = group_feature(stream=False, disk=False)
OFFLOAD_TO_DISK = group_feature(stream=False, disk=True)
PREFETCH = group_feature(stream=True, disk=False)
PREFETCH_FROM_DISK = group_feature(stream=True, disk=True)
PREFETCH_ON_ONE_PATH = group_feature(stream=True, disk=False, has_one_path=True)
CAST = cast_feature("default", "chosen", "class")
# The other two choices ignore the layers that a model names, so they suit only one that names none.
EVERY_CAST = cast_feature(*UNCAST)
# peft's layers must not cast their inputs to the type in which their weights are stored.
CAST_OVER_LORA = cast_feature("class", "default", needs=("lora",), excludes=("cast",))
