"""diffusers' group offloading and layerwise casting. It has no way to switch either off."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    is_on_the_accelerator,
    layers_outside,
    models_in,
    round_weights,
    stores_the_smaller_type,
    torch_classes,
    types_in,
)
from hookproof.toggles.diffusers.parts import component, hooks_of_diffusers


@contextlib.contextmanager
def as_the_accelerator(device: Any) -> Iterator[None]:
    """Lets a diffusers before 0.41 offload to a device other than a GPU.

    Such a release asks torch for the machine's accelerator, and fails if there is none. It also
    makes streams only for CUDA or XPU. Its XPU code suits any accelerator, so we pose as an XPU.
    """
    from unittest import mock

    from diffusers.utils import torch_utils

    answers = {"torch.cuda.is_available": False, "torch.xpu.is_available": True}
    answers["diffusers.pipelines.pipeline_utils.get_device"] = device.type
    if device.type == "cpu":
        answers = {"torch.accelerator.current_accelerator": device}
    with contextlib.ExitStack() as stack:
        if device.type != "cuda" and not hasattr(torch_utils, "TorchDeviceBackend"):
            for question, answer in answers.items():
                stack.enter_context(mock.patch(question, return_value=answer))
        yield


def _offload_groups(
    model: Any,
    device: Any,
    tmp_path: Any,
    on: str,
    level: str,
    blocks: int,
    stream: bool,
    disk: bool,
    arguments: Any,
) -> dict[str, Any]:
    from diffusers.hooks import apply_group_offloading

    parts = models_in(component(model, on))
    size = blocks if level == "block_level" else None
    given = {"offload_type": level, "num_blocks_per_group": size, "use_stream": stream, **arguments}
    with as_the_accelerator(device):
        # One that will refuse goes first, so that a refusal leaves the others as they were.
        for name in sorted(parts, key=lambda n: getattr(parts[n], "_supports_group_offloading", 1)):
            part = parts[name]
            given["offload_to_disk_path"] = str(tmp_path / name / "groups") if disk else None
            getattr(type(part), "enable_group_offload", apply_group_offloading)(
                part, device, **given
            )
    return {"parts": [*parts.values()], "folder": tmp_path}


def _groups_in(module: Any, level: str, size: int) -> list[list[Any]]:
    """Returns the blocks or layers that should be loaded together."""
    from torch import nn

    if level != "block_level":
        return [[layer] for layer in module.modules() if type(layer) in (nn.Linear, nn.Conv2d)]
    lists = [[*part] for part in module.children() if isinstance(part, nn.ModuleList)]
    return [each[start : start + size] for each in lists for start in range(0, len(each), size)]


def _is_offloaded(
    model: Any, device: Any, handle: Any, entered: Any, stream: bool, disk: bool, arguments: Any
) -> None:
    if entered is not None or device.type == "cpu":
        return
    assert not any(map(is_on_the_accelerator, handle["parts"])), "the weights were not offloaded"
    if disk:
        assert any(handle["folder"].rglob("*.safetensors")), "nothing was written to the disk"
    elif stream:
        groups = [g for part in handle["parts"] for g in _groups_in(part, "block_level", 1)]
        pinned = {weight.is_pinned() for (unit,) in groups for weight in unit.parameters()}
        due = not arguments.get("low_cpu_mem_usage")
        assert pinned <= {due}, "the weights' memory is not pinned as it was asked to be"


def _loads_in_turn(
    model: Any, device: Any, handle: Any, level: str, blocks: int, stream: bool
) -> Iterator[None]:
    """As a block or layer is entered, the accelerator should hold no other group's weights.

    A stream should have loaded it by then, if the forward goes the way that the first one went.
    What an earlier one has left loaded, by raising or by leaving it out, is not counted.
    """
    import torch

    module = handle["parts"][0]
    forwards: list[Any] = []
    if len(handle["parts"]) > 1 or device.type == "cpu":
        return
    groups = _groups_in(module, level, 1 if stream else blocks)
    # The tables are read directly, since this looks at every unit as each one is entered.
    tables = {u: [m._parameters for m in u.modules() if m._parameters] for g in groups for u in g}
    group_of = {unit: group for group in groups for unit in group if tables[unit]}

    def loaded() -> set[Any]:
        return {
            unit
            for unit, its in tables.items()
            if any(w is not None and w.device == device for t in its for w in t.values())
        }

    def look(unit: Any, args: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if unit is module:
            hooks = hooks_of_diffusers(module).values()
            tracer = next((hook for hook in hooks if hasattr(hook, "execution_order")), None)
            forwards.append((tracer, not (tracer and tracer.execution_order), loaded(), []))
        elif forwards:
            forwards[-1][-1].append((unit, loaded() if unit in group_of else None))

    with torch.nn.modules.module.register_module_forward_pre_hook(look):
        yield
    for tracer, is_first, stale, seen in forwards:
        way, is_ahead = [each for each, _ in seen], stream and not tracer
        units = [(unit, held) for unit, held in seen if unit in group_of]
        order = [unit for unit, _ in units]
        if tracer:
            weighted = [
                each for each in way if each in group_of or each._parameters or each._buffers
            ]
            handle["way"] = way if is_first and len(weighted) == len({*weighted}) else None
        if is_ahead and way != handle.get("way"):
            continue
        for index, (unit, held) in enumerate(units):
            group = group_of[unit]
            is_skipped = not unit._parameters and {*unit.modules()}.isdisjoint({*way} - {unit})
            if is_skipped and not (is_ahead or held - stale):
                continue  # A cache has answered for it, so its weights were not needed.
            is_due = is_ahead or (unit is not group[0] and order[index - 1] in group)
            if held - stale != ({*group} & {*group_of} if is_due else set()) - stale:
                paths = {each: path for path, each in module.named_modules()}
                names = ", ".join(sorted(paths[each] for each in held)) or "none"
                raise AssertionError(f"as {paths[unit]} was entered, the accelerator held {names}")


def group_offload(
    on: str = "",
    level: str = "block_level",
    blocks: int = 1,
    stream: bool = False,
    disk: bool = False,
    arguments: dict[str, Any] | None = None,
    **options: Any,
) -> Toggle:
    """On a pipeline without `on`, it offloads each component. `arguments` go to diffusers."""
    arguments = arguments or {}
    more = {"moves": True, "trains": False, "verify": (_is_offloaded, _loads_in_turn)}
    return toggle(_offload_groups, None, locals(), "diffusers-groups", **more)


def _skipped_patterns(module: Any, patterns: Any) -> Any:
    """A model names the layers that it cannot do without in its own type."""
    usual = ("pos_embed", "patch_embed", "norm", "^proj_in$", "^proj_out$")
    if patterns == "auto":
        return usual
    names = ("_skip_layerwise_casting_patterns", "_keep_in_fp32_modules")
    own = [pattern for name in names for pattern in getattr(module, name, None) or ()]
    return (*((*usual, "lora_") if patterns is None else patterns), *own)


def _layers_for_diffusers(module: Any, patterns: Any, classes: Any) -> list[Any]:
    from diffusers.hooks._common import _GO_LC_SUPPORTED_PYTORCH_LAYERS as KINDS

    patterns = _skipped_patterns(module, patterns)
    is_whole = not (patterns or classes)
    return [module] if is_whole else layers_outside(module, KINDS, patterns, torch_classes(classes))


def _cast_layers(model: Any, on: str, storage: str, patterns: Any, classes: Any) -> Any:
    import torch
    from diffusers.hooks import apply_layerwise_casting

    module, types = component(model, on), (getattr(torch, storage), torch.float32)
    before, kinds = types_in(module), torch_classes(classes) or None
    if patterns is None:
        module.enable_layerwise_casting(*types, skip_modules_classes=kinds)
    elif patterns == "auto":
        apply_layerwise_casting(module, *types, skip_modules_classes=kinds)
    else:
        apply_layerwise_casting(module, *types, _skipped_patterns(module, patterns) or None, kinds)
    return module, before, _layers_for_diffusers(module, patterns, classes)


def _round_like_diffusers(model: Any, on: str, storage: str, patterns: Any, classes: Any) -> None:
    round_weights(_layers_for_diffusers(component(model, on), patterns, classes), storage)


def layerwise_casting(
    on: str = "",
    storage: str = "bfloat16",
    patterns: Sequence[str] | None = None,
    classes: Sequence[str] = (),
    **options: Any,
) -> Toggle:
    """Stores weights in that type of torch's, and computes in float32.

    Modules whose paths match `patterns`, or of those `classes` of torch.nn, keep their type. By
    default the model chooses, and with "auto" `apply_layerwise_casting` does.
    """
    more = {"reference": _round_like_diffusers, "verify": stores_the_smaller_type, "trains": False}
    return toggle(_cast_layers, None, locals(), "diffusers-cast", **more)
