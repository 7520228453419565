"""accelerate's offloading, dispatch and casting as toggles, with checks that they do their job."""

import contextlib
from collections.abc import Iterator
from typing import Any

import accelerate
import torch
from accelerate import big_modeling, hooks
from torch import nn

from hookproof._networks.shipped_helpers import *  # noqa: F403
from hookproof._networks.shipped_helpers import Feature, noise

PRELOADED = ["Fused"]


def offload_to_host(model: Any, device: Any, buffers: bool) -> dict[str, Any]:
    weights = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    if buffers:
        accelerate.cpu_offload(model.to(device), None, buffers, preload_module_classes=PRELOADED)
    else:
        accelerate.cpu_offload(model, device, preload_module_classes=PRELOADED)
    return {"places": {"": "cpu"}, "buffers": buffers, "device": device, "weights": weights}


def offload_to_disk(model: Any, device: Any, tmp_path: Any, buffers: bool) -> dict[str, Any]:
    if buffers:  # The folder may exist already, and the device is by default the model's.
        accelerate.disk_offload(model.to(device), tmp_path, None, buffers, PRELOADED)
    else:
        accelerate.disk_offload(
            model, tmp_path / "weights", device, preload_module_classes=PRELOADED
        )
    return {"places": {"": "disk"}, "buffers": buffers, "device": device}


def parts_of(model: Any) -> list[str]:
    """Returns the paths that a device map names: each block, and each module beside the blocks."""
    lists = (
        path for path, m in model.named_modules() if isinstance(m, nn.ModuleList | nn.ModuleDict)
    )
    above = {""} | {
        path[:end] for path in lists for end, letter in enumerate(path + ".") if letter == "."
    }
    return [
        path
        for path, _ in model.named_modules()
        if path not in above and path.rpartition(".")[0] in above
    ]


def places_for(model: Any, device: Any, layout: str) -> dict[str, Any]:
    """The first and the last part may share a weight, so they are always in the same place."""
    other = torch.device(device.type, 1 % torch.get_device_module(device).device_count())
    ends, *inner = {
        "mixed": (device, "cpu", "disk", "cpu"),
        "ends-offloaded": ("cpu", device, device.index, "disk"),
        "two-devices": (device, other, device),
        "ends-on-disk": ("disk", "cpu", device),
        "one-device": (device, device),
        "all-on-disk": ("disk", "disk"),
    }[layout]
    first, *others, last = parts_of(model)
    return {
        first: ends,
        **{path: inner[i % len(inner)] for i, path in enumerate(others)},
        last: ends,
    }


def options_for(buffers: bool) -> dict[str, Any]:
    options = {"skip_keys": "note", "preload_module_classes": PRELOADED}
    return options | ({"offload_buffers": True} if buffers else {})


def dispatch(model: Any, device: Any, tmp_path: Any, layout: str, buffers: bool) -> dict[str, Any]:
    places = places_for(model, device, layout)
    # Where the map names no accelerator, or two, the main one has to be given.
    main = device if layout in ("all-on-disk", "two-devices") else None
    folder = tmp_path if buffers else tmp_path / "weights"
    had_a_hook = hasattr(model, "_hf_hook")
    accelerate.dispatch_model(model, places, main, offload_dir=folder, **options_for(buffers))
    assert model.hf_device_map == places, "the model does not say where it is"
    has_hooks = layout != "one-device"
    is_hooked = hasattr(model, "_hf_hook")
    assert is_hooked == (has_hooks or had_a_hook), "one device needs no hooks, and several do"
    return {
        "places": places,
        "buffers": buffers,
        "device": device,
        "has_hooks": has_hooks,
        "skips": True,
    }


def empty_out(model: Any, buffers: bool) -> None:
    """Leaves the model as if it had been made under `init_empty_weights`."""
    register = nn.Module.register_parameter
    before = {
        name: weight.requires_grad
        for name, weight in model.named_parameters(remove_duplicate=False)
    }
    with accelerate.init_empty_weights(include_buffers=buffers or None):
        sample = nn.BatchNorm1d(2)
    assert sample.weight.is_meta, "a new module got weights"
    assert sample.get_buffer("running_mean").is_meta == buffers, "a new module's buffers are wrong"
    with accelerate.init_empty_weights():
        for module in model.modules():
            for name, weight in [*module.named_parameters(recurse=False)]:
                setattr(module, name, weight)
    assert nn.Module.register_parameter is register, "new modules are still made without weights"
    for name, weight in model.named_parameters(remove_duplicate=False):
        assert (weight.is_meta, weight.requires_grad) == (True, before[name]), (
            f"{name} was not just emptied"
        )
    model.tie_weights()  # accelerate's guide asks for this.


def load_and_dispatch(
    model: Any, device: Any, tmp_path: Any, layout: str, buffers: bool, file: str
) -> dict[str, Any]:
    """Saves the model, empties it, and loads the file straight into a device map."""
    from safetensors.torch import save_file

    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    path = str(tmp_path / f"model.{file}")
    (save_file if file == "safetensors" else torch.save)(weights, path)
    empty_out(model, buffers)
    options = {"offload_folder": str(tmp_path / "weights"), **options_for(buffers)}
    if layout == "auto":  # There is room for about a third of the weights.
        room = {device.index: 300, "cpu": 150}
        whole = ["Unit", "Fused"]
        accelerate.load_checkpoint_and_dispatch(model, path, "auto", room, whole, **options)
        places = model.hf_device_map
        assert {*places.values()} > {device.index}, f"the map {places} does not fill the room"
    else:
        places = places_for(model, device, layout)
        # safetensors takes a device's name, and not the object.
        names = {part: to if isinstance(to, int) else str(to) for part, to in places.items()}
        accelerate.load_checkpoint_and_dispatch(model, path, names, **options)
    return {"places": places, "buffers": buffers, "device": device, "skips": True}


def hook_each_layer(model: Any, device: Any, buffers: bool) -> dict[str, Any]:
    """These hooks are given no weights, so each keeps its own."""
    hooks.add_hook_to_module(model, hooks.AlignDevicesHook(io_same_device=True), append=True)
    hooks.attach_align_device_hook(
        model, device, True, offload_buffers=buffers, preload_module_classes=PRELOADED
    )
    return {"places": {"": "cpu"}, "buffers": buffers, "device": device}


def align_whole(model: Any, device: Any, by: str) -> dict[str, Any]:
    if by == "blocks":
        places = dict.fromkeys(parts_of(model), False)
        hooks.attach_align_device_hook_on_blocks(model, device, places, skip_keys="note")
    elif by == "root":
        hooks.attach_align_device_hook_on_blocks(model, device, skip_keys="note")
    else:
        hooks.attach_align_device_hook(model, device)
    return {"places": {"": device}, "device": device, "has_hooks": by != "layer", "skips": True}


def remove_all_hooks(model: Any, handle: Any) -> None:
    if getattr(model, "is_cast", False):
        raise NotImplementedError("this would remove the casting hooks too")
    if handle.get("buffers"):
        hooks.remove_hook_from_module(model, recurse=True)
    else:
        hooks.remove_hook_from_submodules(model)
    assert "to" not in vars(model), "the model's `to` still warns of hooks"
    vars(model).pop("hf_device_map", None)
    model.cpu()  # What was not offloaded stays on the accelerator, by design.


def lists_its_weights(model: Any) -> None:
    """Libraries go through a hook's map of weights to save an offloaded model."""
    for path, module in model.named_modules():
        weights: Any = getattr(getattr(module, "_hf_hook", None), "weights_map", None)
        if hasattr(weights, "dataset"):
            own = {f"{path}.{name}" for name, _ in module.named_parameters(recurse=False)}
            keys = [*weights.dataset]
            assert own <= {*weights} <= {*keys}, f"the map of {path} lists other weights"
            assert len(weights.dataset) == len(keys) == len({*keys}), "a weight is listed twice"


def guards_against_moving(model: Any) -> None:
    """A dispatched model refuses `to` while any of its weights are offloaded, and only then."""
    try:
        is_refused = model.to(non_blocking=False) is not model
    except RuntimeError:
        is_refused = True
    assert is_refused == any(w.is_meta for w in model.parameters()), "`to` is guarded wrongly"


def keeps_its_places(model: Any, handle: Any, is_alone: bool) -> None:
    """Between calls, each tensor should be where the device map puts it, and nowhere else."""
    if not is_alone:
        return
    device, saved = handle["device"], model.state_dict(keep_vars=True)
    tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
    for name, tensor in tensors:
        place = next(
            to
            for path, to in handle["places"].items()
            if f"{name}.".startswith(f"{path}.") or not path
        )
        due = torch.device(device.type, place) if isinstance(place, int) else place
        if place in ("cpu", "disk"):
            goes = isinstance(tensor, nn.Parameter) or (handle["buffers"] and name in saved)
            due = torch.device("meta") if goes else device
        assert tensor.device == due, f"{name} is on {tensor.device}, not on {due}"
    lists_its_weights(model)
    if hasattr(model, "hf_device_map"):
        guards_against_moving(model)
    # accelerate's reader of offloaded weights does not handle preloaded classes.
    if "weights" in handle and not any(type(m).__name__ in PRELOADED for m in model.modules()):
        read = accelerate.utils.modeling.get_state_dict_offloaded_model(model)
        wrong = [
            name
            for name, due in handle["weights"].items()
            if not torch.equal(read[name].cpu(), due)
        ]
        assert not wrong, f"{wrong[0]} cannot be read back from where it is offloaded"
    if hasattr(model, "is_tied") and handle.get("has_hooks", True):
        with torch.no_grad():
            result = model(
                noise("cpu", 0, 2, 4), extra=noise("cpu", 1, 2, 4), note=noise("cpu", 2, 1)
            )
        assert result["output"].is_cpu, "the output did not return to the device of the input"
        assert result["note"].is_cpu, "an argument was moved for good"
        is_moved = any(getattr(module, "has_moved_note", False) for module in model.modules())
        assert not (is_moved and handle.get("skips")), "an argument that is to be skipped was moved"


def offload_in_turn(model: Any, device: Any) -> list[Any]:
    """Each part stays on the accelerator until the next one runs, as in a pipeline."""
    handles: list[Any] = [None]
    for path in parts_of(model):
        handles.append(
            accelerate.cpu_offload_with_hook(model.get_submodule(path), device, handles[-1])[1]
        )
    return handles[1:]


def remove_in_turn(model: Any, handle: Any) -> None:
    if getattr(model, "is_cast", False):
        raise NotImplementedError("this would remove the casting hooks too")
    for each in handle:
        each.offload()
        each.remove()


def holds_one_part(model: Any, handle: Any, is_alone: bool) -> Iterator[None]:
    ran = []
    with contextlib.ExitStack() as stack:
        for each in handle:
            stack.enter_context(each.model.register_forward_hook(lambda part, *_: ran.append(part)))
        yield
    loaded = [each.model for each in handle if not next(each.model.parameters()).is_cpu]
    if is_alone and len(ran) == len(handle):
        assert loaded == ran[-1:], (
            f"{len(loaded)} parts are on the accelerator, where only the last should be"
        )


# For each choice: the patterns and the classes of the modules that keep their type, and the layers
# that are then cast.
UNCAST = {
    "by-name": (("^last$", "2"), None, ("first", "blocks.1.linear", "blocks.10.linear")),
    "by-class": (None, (nn.Sequential,), ("first", "blocks.1.linear", "blocks.10.linear", "last")),
}


def cast_layers(model: Any, skipped: str) -> None:
    big_modeling.attach_layerwise_casting_hooks(
        model, torch.bfloat16, torch.float32, *UNCAST[skipped][:2]
    )
    model.is_cast = True


def round_layers(model: Any, skipped: str) -> None:
    for path in UNCAST[skipped][2]:
        model.get_submodule(path).bfloat16().float()


def stores_the_smaller_type(model: Any, is_alone: bool, skipped: str) -> None:
    for name, weight in model.named_parameters() if is_alone else ():
        due = torch.bfloat16 if name.rpartition(".")[0] in UNCAST[skipped][2] else torch.float32
        assert weight.dtype == due, f"{name} is stored as {weight.dtype}, not as {due}"


def compile_whole(model: Any) -> None:
    torch.compiler.reset()  # Otherwise earlier programs would use up the limit on recompiling.
    model.compile(backend="eager", fullgraph=True)


def stop_compiling(model: Any) -> None:
    model._compiled_call_impl = None


def placing(enable: Any, options: Any, disable: Any = remove_all_hooks, **more: Any) -> Feature:
    """accelerate expects a model to be placed in one way at a time."""
    defaults: dict[str, Any] = {
        "moves": True,
        "trains": False,
        "verify": keeps_its_places,
        "kinds": ("placing", "offloading"),
    }
    fixed: dict[str, Any] = {
        "registry": "accelerate",
        "excludes": ("placing",),
        "refusal": NotImplementedError,
    }
    return Feature(enable, disable, options=options, **fixed, **defaults | more)


BUFFERS = {"buffers": [False, True]}
LAYOUTS = ["mixed", "ends-offloaded", "two-devices", "ends-on-disk", "one-device", "all-on-disk"]
CPU_OFFLOAD = placing(offload_to_host, BUFFERS, offloads="parameters")
DISK_OFFLOAD = placing(offload_to_disk, BUFFERS, offloads="parameters")
DISPATCH = placing(dispatch, {"layout": LAYOUTS, **BUFFERS})
# Its weights have never been in memory, so there is nothing to restore.
LOAD_CHECKPOINT = placing(
    load_and_dispatch,
    {"layout": [*LAYOUTS[:4], "auto"], **BUFFERS, "file": ["safetensors", "bin"]},
    None,
)
OFFLOAD_HOOK = placing(hook_each_layer, BUFFERS, offloads="parameters")
ALIGN = placing(align_whole, {"by": ["root", "layer", "blocks"]}, trains=True, kinds=("placing",))
OFFLOAD_IN_TURN = placing(
    offload_in_turn, {}, remove_in_turn, verify=holds_one_part, kinds=("placing",)
)
CAST = Feature(
    cast_layers,
    reference=round_layers,
    trains=False,
    options={"skipped": [*UNCAST]},
    verify=stores_the_smaller_type,
    registry="accelerate",
    requires=("accelerate 1.6",),
)
COMPILE = Feature(compile_whole, stop_compiling, compiles=True, trains=False)
