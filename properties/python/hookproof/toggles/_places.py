"""Writes device maps, and checks that a model follows one."""

from collections.abc import Iterator
from typing import Any


def place_for(word: str, device: Any) -> Any:
    """A map can spell the accelerator in several ways, and libraries do not treat them alike."""
    import torch

    if word == "other":
        return torch.device(device.type, 1 % torch.get_device_module(device).device_count())
    spellings = {"device": device, "name": str(device), "index": device.index, "type": device.type}
    return spellings.get(word, word)


def device_map_for(model: Any, device: Any, places: Any, rest: str) -> dict[str, Any]:
    """`places` has a word for the ends of some modules' paths. All else goes to `rest`."""

    def below(module: Any, prefix: str) -> dict[str, str] | None:
        for end, word in places.items():
            if f".{prefix}".endswith(f".{end}."):
                return {prefix[:-1]: word}
        parts = {**module._parameters, **module._buffers, **module._modules}
        found = {
            prefix + name: below(part, f"{prefix}{name}.") if name in module._modules else None
            for name, part in parts.items()
            if part is not None
        }
        if not any(found.values()):
            return None
        return {k: v for path, inner in found.items() for k, v in (inner or {path: rest}).items()}

    words = below(model, "") or {"": rest}
    return {path: place_for(word, device) for path, word in words.items()}


def unsplit_paths(module: Any, prefix: str, whole: Any) -> Iterator[tuple[str, list[Any]]]:
    """Yields what a device map can place by itself, with its tensors, in the order in which
    `device_map="auto"` fills the devices."""
    own = {
        prefix + name: weight for name, weight in module._parameters.items() if weight is not None
    }
    yield from ((path, [*own.values()]) for path in own)
    for name, child in module._modules.items():
        kind = type(child)
        is_a_layer = not hasattr(kind, "__len__") and any(
            base.__module__.startswith("torch.") and base.__name__ != "Module"
            for base in kind.__mro__
        )
        if child is None:
            continue
        if (
            is_a_layer
            or kind.__name__ in whole
            or hasattr(child, "base_layer")
            or not child._modules
        ):
            yield prefix + name, [*child.parameters(), *child.buffers()]
        else:
            yield from unsplit_paths(child, f"{prefix}{name}.", whole)
    yield from ((prefix + k, [b]) for k, b in module._buffers.items() if b is not None)


def parts_to_place(model: Any) -> list[list[str]]:
    """Returns the paths in each part that a map keeps together. Tied weights are in one part, and
    what has no parameter goes with the part before it."""
    from torch import nn

    whole = {name for m in model.modules() for name in getattr(m, "_no_split_modules", None) or ()}
    parts: list[tuple[list[str], set[int]]] = []
    for path, tensors in unsplit_paths(model, "", whole):
        own = {*map(id, tensors)}
        tied = [part for part in parts if part[1] & own]
        if not tied and (not parts or any(isinstance(each, nn.Parameter) for each in tensors)):
            parts.append(([], set()))
        paths, held = (tied or parts[-1:])[0]
        for other in tied[1:]:
            paths += other[0]
            held |= other[1]
            parts.remove(other)
        paths.append(path)
        held |= own
    return [paths for paths, _ in parts]


def places_of_tensors(model: Any, device: Any, device_map: Any, buffers: bool) -> list[Any]:
    """Returns each module, a name of a tensor in it, and where that should be between calls."""
    import torch

    due: dict[Any, list[Any]] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
            key = f"{path}.{name}.".lstrip(".")
            place = next((to for k, to in device_map.items() if key.startswith(f"{k}.")), None)
            place = device_map.get("", device) if place is None else place
            if place in ("cpu", "disk", 1) and key[:-1] in device_map:
                continue  # accelerate keeps a single tensor with its module.
            if place in ("cpu", "disk"):
                is_saved = name not in module._non_persistent_buffers_set
                place = "meta" if name in module._parameters or (buffers and is_saved) else device
            place = torch.device(device.type, place) if isinstance(place, int) else place
            place = device if place == device.type else torch.device(place)
            due.setdefault(tensor, []).append((module, name, key[:-1], place))
    # A tied weight that the map puts in two places can be in only one of them.
    agreed = [each for tensor, each in due.items() if len({p for *_, p in each}) == 1]
    return [place for each in agreed for place in each] if device.type != "cpu" else []


def keeps_its_places(model: Any, handle: Any, entered: Any) -> None:
    """`handle["due"]` comes from `places_of_tensors`. A module in which a call has raised may stay
    loaded until it runs again, so only those that have just run are looked at."""
    seen = {*(entered or ())}
    for module, name, key, due in handle["due"]:
        tensor = module._parameters.get(name, module._buffers.get(name))
        if tensor is not None and (entered is None or module in seen):
            assert tensor.device == due, f"{key} is on {tensor.device}, not on {due}"


def allocated_on(device: Any) -> int:
    import torch

    return 0 if device.type == "cpu" else torch.get_device_module(device).memory_allocated(device)


def stays_within_limits(model: Any, device: Any, handle: Any) -> Iterator[None]:
    import torch

    if not handle.get("limits") or device.type == "cpu":
        return
    _, most_loaded, most_left = handle["limits"]
    backend = torch.get_device_module(device)
    backend.reset_peak_memory_stats(device)
    before = allocated_on(device)
    yield
    loaded, left = backend.max_memory_allocated(device) - before, allocated_on(device) - before
    # On CUDA, a first call also allocates workspaces of several megabytes.
    if device.type != "cuda" or left < 2**20:
        assert loaded <= most_loaded, f"the call loaded {loaded:,} bytes at once"
        assert left <= most_left, f"the call left {left:,} more bytes on the device"
