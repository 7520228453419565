"""Toggles for accelerate's offloading, dispatch and casting.

`preloaded` names the classes of modules that use their children's weights without calling them.
With `infers_device`, the model is moved to the accelerator first, and accelerate is not told which
device to use.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._compiling import regional_compile as regional_compile
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    Declined,
    is_on_the_accelerator,
    layers_outside,
    module_at,
    round_weights,
    stores_the_smaller_type,
    torch_classes,
    types_in,
)
from hookproof.toggles._places import (
    allocated_on,
    device_map_for,
    keeps_its_places,
    parts_to_place,
    place_for,
    places_of_tensors,
    stays_within_limits,
)
from hookproof.toggles._preparing import prepare as prepare


def _decline_if_cast(model: Any) -> None:
    for hook in (getattr(module, "_hf_hook", None) for module in model.modules()):
        if any("Casting" in type(each).__name__ for each in getattr(hook, "hooks", [hook])):
            raise Declined("this would remove the casting hooks too")


def _remove_hooks(model: Any, buffers: bool) -> None:
    from accelerate import hooks

    _decline_if_cast(model)
    if buffers:  # There are two ways to do this, and each should be tried.
        hooks.remove_hook_from_module(model, recurse=True)
    else:
        hooks.remove_hook_from_submodules(model)
    assert "to" not in vars(model), "the model's `to` still warns of hooks"
    vars(model).pop("hf_device_map", None)
    model.cpu()  # What was not offloaded stays on the accelerator, by design.


def _lists_its_weights(model: Any) -> None:
    """Libraries go through a hook's map of weights to save an offloaded model."""
    for path, module in model.named_modules():
        weights: Any = getattr(vars(module).get("_hf_hook"), "weights_map", None)
        if hasattr(weights, "dataset") and path:
            own = {f"{path}.{name}" for name, _ in module.named_parameters(recurse=False)}
            keys = [*weights.dataset]
            assert own <= {*weights} <= {*keys}, f"the map of {path} lists other weights"
            assert len(weights.dataset) == len(keys) == len({*keys}), "a weight is listed twice"


def _placing(enable: Any, settings: dict[str, Any], origin: str, **more: Any) -> Toggle:
    verify = (_follows_its_map, *more.pop("verify", ()))
    defaults: Any = {"moves": True, "trains": False, "verify": verify} | more
    return toggle(
        enable,
        defaults.pop("disable", _remove_hooks),
        settings,
        f"accelerate-placing {origin}",
        **defaults,
    )


def _follows_its_map(model: Any, device: Any, handle: Any, entered: Any, buffers: bool) -> None:
    if entered is None:
        handle["due"] = places_of_tensors(model, device, handle.get("map", {"": "cpu"}), buffers)
        _lists_its_weights(model)
    keeps_its_places(model, handle, entered)


def _cpu_offload(
    model: Any, device: Any, buffers: bool, preloaded: Any, infers_device: bool
) -> dict[str, Any]:
    from accelerate import cpu_offload

    given = (model.to(device), None) if infers_device else (model, device)
    cpu_offload(*given, offload_buffers=buffers, preload_module_classes=preloaded)
    return {}


def _can_be_read_back(model: Any, entered: Any, reads_back: bool) -> None:
    from accelerate.utils.modeling import get_state_dict_offloaded_model

    if reads_back and entered is None:
        read = get_state_dict_offloaded_model(model)
        for module in model.modules():
            weights: Any = getattr(vars(module).get("_hf_hook"), "weights_map", None)
            for name in weights if hasattr(weights, "dataset") else ():
                assert read[name].cpu().equal(weights.dataset[name]), f"{name} cannot be read back"


def cpu_offload(
    buffers: bool = False,
    preloaded: Sequence[str] | None = None,
    infers_device: bool = False,
    reads_back: bool = False,
    **options: Any,
) -> Toggle:
    """`reads_back` also checks accelerate's reader of offloaded weights, which saving uses."""
    return _placing(
        _cpu_offload,
        locals(),
        "accelerate-offload",
        offloads="parameters",
        verify=(_can_be_read_back,),
    )


def _disk_offload(
    model: Any, device: Any, tmp_path: Any, buffers: bool, preloaded: Any, infers_device: bool
) -> dict[str, Any]:
    from accelerate import disk_offload

    # The folder may exist already, or not.
    given = (model.to(device), tmp_path) if infers_device else (model, tmp_path / "weights", device)
    disk_offload(*given, offload_buffers=buffers, preload_module_classes=preloaded)
    return {}


def disk_offload(
    buffers: bool = False,
    preloaded: Sequence[str] | None = None,
    infers_device: bool = False,
    **options: Any,
) -> Toggle:
    return _placing(_disk_offload, locals(), "accelerate-offload", offloads="parameters")


def _hook_each_layer(model: Any, device: Any, buffers: bool, preloaded: Any) -> dict[str, Any]:
    from accelerate import hooks

    hooks.add_hook_to_module(model, hooks.AlignDevicesHook(io_same_device=True), append=True)
    hooks.attach_align_device_hook(
        model, device, True, offload_buffers=buffers, preload_module_classes=preloaded
    )
    return {}


def offload_hooks(
    buffers: bool = False, preloaded: Sequence[str] | None = None, **options: Any
) -> Toggle:
    """Gives each layer a hook that keeps its own weights. It does not tie weights again."""
    return _placing(_hook_each_layer, locals(), "accelerate-offload", offloads="parameters")


def _align(model: Any, device: Any, parts: Any, each_layer: bool, skip_keys: Any) -> dict[str, Any]:
    from accelerate import hooks

    if each_layer:
        hooks.add_hook_to_module(model, hooks.AlignDevicesHook(io_same_device=True), append=True)
        hooks.attach_align_device_hook(model, device, skip_keys=skip_keys)
    else:
        offloaded = dict.fromkeys(parts, False) or False
        hooks.attach_align_device_hook_on_blocks(model, device, offloaded, skip_keys=skip_keys)
    return {"map": {"": device}}


def align(
    parts: Sequence[str] = (), each_layer: bool = False, skip_keys: Any = None, **options: Any
) -> Toggle:
    """Moves the model, with hooks that only move inputs: on the root, `parts` or each layer."""
    return _placing(_align, locals() | {"buffers": False}, "", trains=True)


def _dispatch(
    model: Any,
    device: Any,
    tmp_path: Any,
    places: Any,
    rest: str,
    main: str,
    buffers: bool,
    arguments: Any,
    limits: Any,
) -> dict[str, Any]:
    from accelerate import dispatch_model

    places = places(model, rest, main) if callable(places) else places
    device_map, before = device_map_for(model, device, places, rest), allocated_on(device)
    limits = limits(model, device_map) if callable(limits) else limits
    is_hooked = hasattr(model, "_hf_hook") or arguments.get("force_hooks")
    given = {"offload_dir": tmp_path if buffers else tmp_path / "weights", **arguments}
    if rest == "cpu":  # With one place in the map, accelerate does not collect the weights itself.
        given["state_dict"] = model.state_dict()
    given |= {"offload_buffers": True} if buffers else {}
    dispatch_model(model, device_map, place_for(main, device) if main else None, **given)
    is_hooked = bool(is_hooked) or len(used := {*device_map.values()}) > 1 or "disk" in used
    grown = allocated_on(device) - before
    return {"map": device_map, "limits": limits, "grown": grown, "is_hooked": is_hooked}


def _is_dispatched(model: Any, handle: Any, entered: Any) -> None:
    if entered is not None:
        return
    assert getattr(model, "hf_device_map", None) == handle["map"], "the model gives no such map"
    has_hook = hasattr(model, "_hf_hook")
    assert has_hook == handle.get("is_hooked", has_hook), "only several devices need hooks"
    if handle.get("limits"):
        assert handle["grown"] <= handle["limits"][0], f"it took {handle['grown']:,} bytes"
    try:
        is_refused = model.to(non_blocking=False) is not model
    except RuntimeError:
        is_refused = True
    # A dispatched model refuses `to` while any of its weights are offloaded, and only then.
    assert is_refused == any(w.is_meta for w in model.parameters()), "`to` is guarded wrongly"


def dispatch(
    *offloaded: str,
    places: Any = None,
    rest: str = "device",
    main: str = "device",
    buffers: bool = False,
    arguments: Mapping[str, Any] | None = None,
    limits: Any = None,
    **options: Any,
) -> Toggle:
    """Puts the model on the accelerator, apart from the modules at the paths `offloaded`.

    `places` gives a place for more paths, and `rest` is that of all else. A place is "cpu", "disk",
    "other" for a second accelerator, or a spelling of the first: "device", "name", "index" or
    "type". `main` is the main device, or "" to let accelerate choose. `arguments` go to
    `dispatch_model`. `limits` are the most bytes that the dispatch may take on the accelerator,
    that a call may add at once, and that it may leave. `places` may be a function of the model,
    `rest` and `main`, and `limits` one of the model and the map.
    """
    if not callable(places):
        places = dict.fromkeys(offloaded, "cpu") | (places or {})
    arguments = {"force_hooks": True} if arguments is None else arguments
    trains = not places and rest == "device"
    origin = "accelerate-dispatch" if trains else "accelerate-dispatch accelerate-offload"
    return _placing(
        _dispatch, locals(), origin, verify=(_is_dispatched, stays_within_limits), trains=trains
    )


def _split(model: Any, device: Any, second: str, at: int, in_turns: bool) -> dict[str, Any]:
    from accelerate import dispatch_model
    from accelerate.utils.modeling import clean_device_map

    parts, other = parts_to_place(model), place_for(second, device)
    if not any(getattr(module, "_no_split_modules", None) for module in model.modules()):
        raise Declined("the model does not support device maps: it has no `_no_split_modules`")
    if device.type == "cpu" or other == device or at >= len(parts):
        raise Declined("this needs two devices, and a model that has parts for both")
    places = (device.index, "cpu" if second == "cpu" else other.index)
    turns = [number // at % 2 if in_turns else number >= at for number in range(len(parts))]
    device_map = clean_device_map(
        {path: places[turn] for part, turn in zip(parts, turns, strict=True) for path in part}
    )
    for path, place in device_map.items():  # `from_pretrained` has loaded each weight in its place.
        part = operator.attrgetter(path)(model)
        if place != "cpu" and hasattr(part, "modules"):
            part.to(f"{device.type}:{place}")
        elif place != "cpu":
            part.data = part.data.to(f"{device.type}:{place}")
    dispatch_model(model, device_map, skip_keys=getattr(model, "_skip_keys_device_placement", None))
    return {"map": device_map}


def split(second: str = "cpu", at: int = 1, in_turns: bool = False, **options: Any) -> Toggle:
    """Dispatches the model as `device_map="auto"` does when the accelerator has room for only `at`
    of its parts. The rest goes to `second`, which is "cpu", or "other" for a second accelerator.
    With `in_turns`, the two get that many parts in turn."""
    trains = second != "cpu"
    origin = f"accelerate-dispatch {'two-devices' if trains else 'accelerate-offload'}"
    # Gradients that come from two devices may be added in another order.
    more = {"trains": trains, "rtol": 1e-4 * trains}
    return _placing(_split, locals() | {"buffers": False}, origin, **more)


def _empty_out(model: Any, buffers: bool) -> None:
    """Leaves the model as if it had been made under `init_empty_weights`."""
    from accelerate import init_empty_weights
    from torch import nn

    register = nn.Module.register_parameter
    flags = {name: w.requires_grad for name, w in model.named_parameters(remove_duplicate=False)}
    with init_empty_weights(include_buffers=buffers or None):
        sample = nn.BatchNorm1d(2)
    assert sample.weight.is_meta, "a new module got weights"
    assert sample.get_buffer("running_mean").is_meta == buffers, "a new module's buffers are wrong"
    with init_empty_weights():
        for module in model.modules():
            for name, weight in [*module.named_parameters(recurse=False)]:
                setattr(module, name, weight)
    assert nn.Module.register_parameter is register, "new modules are still made without weights"
    for name, weight in model.named_parameters(remove_duplicate=False):
        assert (weight.is_meta, weight.requires_grad) == (True, flags[name]), f"{name} is not empty"
    if hasattr(model, "tie_weights"):
        model.tie_weights()  # accelerate's guide asks for this.


def _load_and_dispatch(
    model: Any,
    device: Any,
    tmp_path: Any,
    places: Any,
    room: Any,
    buffers: bool,
    file: str,
    arguments: Any,
) -> dict[str, Any]:
    import torch
    from accelerate import load_checkpoint_and_dispatch
    from safetensors.torch import save_file

    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    path = str(tmp_path / f"model.{file}")
    (save_file if file == "safetensors" else torch.save)(weights, path)
    _empty_out(model, buffers)
    given = {"offload_folder": str(tmp_path / "weights"), **arguments}
    given |= {"offload_buffers": True} if buffers else {}
    if room:
        load_checkpoint_and_dispatch(
            model, path, "auto", {device.index: room[0], "cpu": room[1]}, **given
        )
        found = model.hf_device_map
        assert device.index in found.values(), f"the map {found} leaves the accelerator empty"
        return {"map": found}
    # safetensors takes a device's name, and not the object.
    found = device_map_for(model, device, places, "name")
    found = {part: to if isinstance(to, int) else str(to) for part, to in found.items()}
    load_checkpoint_and_dispatch(model, path, found, **given)
    return {"map": found}


def load_and_dispatch(
    places: Mapping[str, str] | None = None,
    room: tuple[int, int] | None = None,
    buffers: bool = False,
    file: str = "safetensors",
    arguments: Mapping[str, Any] | None = None,
    **options: Any,
) -> Toggle:
    """Saves the model, empties it, and loads the file straight into a device map. It is one-way.

    The map has `places`, as in `dispatch`, or accelerate makes it from `room`, which has the bytes
    on the accelerator and on the host. `arguments` go to `load_checkpoint_and_dispatch`.
    """
    places, arguments = places or {}, arguments or {}
    return _placing(
        _load_and_dispatch,
        locals(),
        "accelerate-dispatch accelerate-offload",
        disable=None,
        verify=(_is_dispatched,),
    )


def _offload_in_turn(model: Any, device: Any, parts: Any) -> list[Any]:
    from accelerate import cpu_offload_with_hook

    handles: list[Any] = [None]
    for path in parts:
        handles.append(cpu_offload_with_hook(module_at(model, path), device, handles[-1])[1])
    return handles[1:]


def _remove_in_turn(model: Any, handle: Any) -> None:
    _decline_if_cast(model)
    for each in handle:
        each.offload()
        each.remove()


def _holds_one_part(model: Any, device: Any, handle: Any, entered: Any) -> None:
    parts = [each.model for each in handle]
    if device.type != "cpu" and [part for part in entered or () if part in parts] == parts:
        loaded = [part for part in parts if is_on_the_accelerator(part)]
        assert loaded == parts[-1:], f"{len(loaded)} parts are loaded, not just the last"


def offload_in_turn(*parts: str, **options: Any) -> Toggle:
    """Each part stays on the accelerator until the next one runs, as in a pipeline."""
    more = {"moves": True, "trains": False, "verify": _holds_one_part}
    return toggle(_offload_in_turn, _remove_in_turn, locals(), **more)


def _layers_for_accelerate(model: Any, patterns: Any, classes: Any) -> list[Any]:
    from accelerate.utils.constants import SUPPORTED_PYTORCH_LAYERS_FOR_UPCASTING as KINDS

    is_whole = not (patterns or classes)
    return [model] if is_whole else layers_outside(model, KINDS, patterns, torch_classes(classes))


def _attach_casting(model: Any, storage: str, patterns: Any, classes: Any) -> Any:
    import torch
    from accelerate.big_modeling import attach_layerwise_casting_hooks

    before, skipped = types_in(model), (patterns or None, torch_classes(classes) or None)
    attach_layerwise_casting_hooks(model, getattr(torch, storage), torch.float32, *skipped)
    return model, before, _layers_for_accelerate(model, patterns, classes)


def _round_like_accelerate(model: Any, storage: str, patterns: Any, classes: Any) -> None:
    round_weights(_layers_for_accelerate(model, patterns, classes), storage)


def layerwise_casting(
    storage: str = "bfloat16",
    patterns: Sequence[str] = ("norm",),
    classes: Sequence[str] = (),
    **options: Any,
) -> Toggle:
    """Stores weights in that type of torch's, and computes in float32. It is one-way.

    Modules whose paths match `patterns`, or of those `classes` of torch.nn, keep their type.
    """
    more = {"reference": _round_like_accelerate, "verify": stores_the_smaller_type, "trains": False}
    return toggle(_attach_casting, None, locals(), "accelerate-cast", **more)
