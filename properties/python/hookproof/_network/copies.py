"""The lines that copy, save and load the model."""

import copy
import functools
import io
import sys
import tempfile
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils.hooks import RemovableHandle

from hookproof._network.blame import (
    LOOKUPS,
    Refused,
    enters_the_subject,
    frames_of,
    is_on_purpose,
    is_our_own,
    is_standard,
    refusal_for,
)
from hookproof._network.calls import run
from hookproof._network.process import seed
from hookproof._network.state import Side, State, parameter_names
from hookproof._network.values import has_values, kept

T = TypeVar("T")


def attempt(state: State, work: Callable[[Side], T], is_a_limit: Callable[[Exception], bool]) -> T:
    """An exception is a refusal if a fresh build has it too, or if it is a limit of something that
    is on the model. So what cannot work after a `disable` is a finding."""
    side = state.side
    try:
        return work(side)
    except Refused:
        raise
    except Exception as error:
        is_changed = side.handles or side.probed or side.has_leftovers
        if is_our_own(error) or (
            not (is_changed and is_a_limit(error)) and works_when_fresh(state, work)
        ):
            raise
        raise refusal_for(error) from error


def works_when_fresh(state: State, work: Callable[[Side], object]) -> bool:
    fresh = state.fresh()
    try:
        for name in state.side.hooking_calls:
            run(fresh, name)
        work(fresh.side)
    except Exception:
        return False
    return True


def cannot_be_copied(error: Exception) -> bool:
    """Python copies no lock and pickles no lambda, which is nobody's fault."""
    last = [frame for frame in frames_of(error) if frame.f_code.co_name not in LOOKUPS][-1]
    is_in_pickle = is_standard(last) or last.f_code.co_filename.endswith("/torch/serialization.py")
    is_in_tensor = last.f_code is torch.Tensor.__deepcopy__.__code__  # It copies only leaves.
    is_limit = is_in_pickle or is_in_tensor or is_on_purpose(error)
    return is_limit and not isinstance(error, RecursionError)


def holds_a_closure(handle: Any) -> bool:
    if isinstance(handle, dict | list | tuple):
        return any(map(holds_a_closure, handle.values() if isinstance(handle, dict) else handle))
    return isinstance(handle, types.FunctionType) and handle.__closure__ is not None


@enters_the_subject
def copy_of(side: Side, saved: bool) -> Any:
    whole = side.model, side.handles, side.probes, [(m, key) for key, m in side.modules()]
    with torch.enable_grad():
        if not saved:
            return copy.deepcopy(whole)
        file = io.BytesIO()
        torch.save(whole, file)
        return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def clone(state: State, saved: bool = False, restart: bool = False) -> None:
    """Copies the model together with the handles, so that each copy's handles are its own."""
    side = state.side
    if holds_a_closure(side.handles):
        raise Refused("a handle is a function that would act on the original")
    if state.facts.has_hidden_state:
        raise Refused("calls update something that a copy would share, such as a closure")
    tensors = side.tensors("_parameters", "_buffers").values()
    if side.handles and not all(tensor.is_meta or has_values(tensor) for tensor in tensors):
        raise Refused("torch cannot copy a tensor whose memory has been freed")
    copying = functools.partial(copy_of, saved=saved)
    model, handles, probes, keys = attempt(state, copying, cannot_be_copied)
    if restart:  # A new process numbers its hooks from the start, whatever it has loaded.
        RemovableHandle.next_id = state.first_hook_id
    made = Side(model, handles, weakref.WeakKeyDictionary(keys), probes, [*side.probed])
    made.chosen, made.saved_keys = {**side.chosen}, side.saved_keys
    made.is_placed, made.dtype, made.hooking_calls = side.is_placed, side.dtype, side.hooking_calls
    made.is_left_there = side.is_left_there
    made.has_gradients, made.has_leftovers = side.has_gradients, side.has_leftovers
    made.loops = {name: handles[name] for name in side.loops}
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


@enters_the_subject
def checkpoint_of(root: Any, pretrained: bool) -> Any:
    if not (pretrained and hasattr(root, "save_pretrained")):
        return root.state_dict()
    if not (all(map(has_values, root.parameters())) or hasattr(root, "hf_device_map")):
        raise Refused("only a model that has a device map can save its offloaded weights")
    is_quantised = any(hasattr(weight, "__tensor_flatten__") for weight in root.parameters())
    if is_quantised and not hasattr(root, "hf_quantizer"):
        raise Refused("only a model that its library has quantised can save such weights")
    with tempfile.TemporaryDirectory() as folder:
        root.save_pretrained(folder)
        seed("", torch.device("cpu"))  # Loading draws whatever weight the file lacks.
        return type(root).from_pretrained(folder).state_dict()


def save(state: State, pretrained: bool = False) -> None:
    """Keeps what a fresh build would load."""

    def work(side: Side) -> dict[str, Any]:
        return {
            f"{name}.{key}".removeprefix("root."): kept(value)
            for name, root in (roots_as_built(side) if pretrained else side.roots()).items()
            for key, value in checkpoint_of(root, pretrained).items()
            if isinstance(value, torch.Tensor)
        }

    def is_declined(error: Exception) -> bool:
        return is_on_purpose(error) and not state.net.must_save

    state.results["saved"] = attempt(state, work, is_declined)


def laid_out_like(own: Any, tensor: torch.Tensor) -> torch.Tensor:
    """A sharded model loads only sharded tensors."""
    if not hasattr(own, "device_mesh"):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor.detach(), own.device_mesh, own.placements)


@enters_the_subject
def load_into(root: Any, tensors: dict[str, Any]) -> None:
    own = root.state_dict() if "torch.distributed.tensor" in sys.modules else {}
    for key in tensors:  # A new dict would lack the versions that torch attaches to this one.
        tensors[key] = laid_out_like(own.get(key), tensors[key])
    root.load_state_dict(tensors, strict=False)


def load(state: State) -> None:
    """Loads the tensors of a fresh build, with each parameter made a sixteenth larger."""
    roots = roots_as_built(state.side)
    is_promised = any(state.net.toggles[name].loads for name in state.side.handles)
    if not (is_promised or all(map(has_values, state.side.tensors("_parameters").values()))):
        raise Refused("torch cannot load into a parameter that has no values")
    state.side.clear_gradients()
    for name, fresh in state.fresh().side.roots().items():
        weights = {id(weight) for weight in fresh.parameters() if weight.is_floating_point()}
        tensors = fresh.state_dict(keep_vars=True)
        for key, tensor in tensors.items():
            tensors[key] = tensor.detach() * 1.0625 if id(tensor) in weights else tensor
        load_into(roots[name], tensors)
    state.side.is_loaded = True
