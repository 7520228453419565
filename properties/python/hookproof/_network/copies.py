"""The lines that copy, save and load the model."""

import contextlib
import copy
import io
import tempfile
import types
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from hookproof._network.calls import kept
from hookproof._network.state import Refused, Side, State, parameter_names, seed


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Refused(f"{type(error).__name__}: {error}") from error


def holds_a_closure(handle: Any) -> bool:
    if isinstance(handle, dict | list | tuple):
        return any(map(holds_a_closure, handle.values() if isinstance(handle, dict) else handle))
    return isinstance(handle, types.FunctionType) and handle.__closure__ is not None


def through_a_file(value: Any) -> Any:
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def clone(state: State, saved: bool = False, restart: bool = False) -> None:
    """Copies the model together with the handles, so that each copy's handles are its own."""
    side = state.side
    if holds_a_closure(side.handles):
        raise Refused("a handle is a function that would act on the original")
    keys = [(module, key) for key, module in side.modules()]
    with refusing(), torch.enable_grad():
        whole = side.model, side.handles, side.probes, keys
        model, handles, probes, keys = through_a_file(whole) if saved else copy.deepcopy(whole)
    if restart:  # A new process numbers its hooks from the start, whatever it has loaded.
        RemovableHandle.next_id = state.first_hook_id
    made = Side(model, handles, weakref.WeakKeyDictionary(keys), probes, [*side.probed])
    made.chosen, made.saved_keys = {**side.chosen}, side.saved_keys
    made.is_placed, made.dtype = side.is_placed, side.dtype
    state.side, state.spare = made, side


def swap(state: State) -> None:
    if state.spare:
        state.side, state.spare = state.spare, state.side


def roots_as_built(side: Side) -> dict[str, Any]:
    """A file fits a fresh build only while no toggle has renamed a parameter."""
    roots = side.roots()
    for name, keys in side.saved_keys.items():
        if name not in roots or not keys <= parameter_names(roots[name]):
            raise Refused("a parameter has another name than in a fresh build")
    return {name: roots[name] for name in side.saved_keys}


def saved_and_loaded(root: Any) -> Any:
    if not hasattr(root, "save_pretrained"):
        return root
    with tempfile.TemporaryDirectory() as folder:
        root.save_pretrained(folder)
        seed("", torch.device("cpu"))  # Loading draws whatever weight the file lacks.
        return type(root).from_pretrained(folder)


def save(state: State, pretrained: bool = False) -> None:
    """Keeps what a fresh build would load. An offloaded tensor may have no values, by design."""
    tensors = {}
    with contextlib.nullcontext() if state.net.must_save else refusing():
        roots = roots_as_built(state.side) if pretrained else state.side.roots()
        for name, root in roots.items():
            source = saved_and_loaded(root) if pretrained else root
            for key, value in source.state_dict().items():
                if isinstance(value, torch.Tensor) and not value.is_meta:
                    tensors[f"{name}.{key}".removeprefix("root.")] = kept(value)
    state.results["saved"] = tensors


def load(state: State) -> None:
    """Loads the tensors of a fresh build, with each parameter made a sixteenth larger."""
    roots = roots_as_built(state.side)
    state.side.clear_gradients()
    for name, fresh in state.fresh().side.roots().items():
        weights = {weight for weight in fresh.parameters() if weight.is_floating_point()}
        tensors = {
            key: tensor.detach() * 1.0625 if tensor in weights else tensor
            for key, tensor in fresh.state_dict(keep_vars=True).items()
            if isinstance(tensor, torch.Tensor)
        }
        roots[name].load_state_dict(tensors, strict=False)
    state.side.is_loaded = True
