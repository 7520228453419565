"""The lines that call the model, and keep its outputs and gradients."""

import contextlib
import dataclasses
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from hookproof._network.delays import delaying_streams
from hookproof._network.probes import Planned, watching
from hookproof._network.state import Side, State, seed
from hookproof._network.verifying import verifying
from hookproof._virtual import take_race


def leaves_of(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each part of a nested result, under a name such as `logits[0].scores`."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
        value = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from leaves_of(part, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for index, part in enumerate(value):
            yield from leaves_of(part, f"{name}[{index}]")
    elif isinstance(value, torch.Tensor | str | bytes | None):
        yield name, value
    elif isinstance(value, numbers.Number):
        yield name, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    elif hasattr(value, "__array_interface__"):  # A NumPy array or an image.
        import numpy

        array = numpy.array(value)
        yield name, torch.from_numpy(array) if array.dtype.kind in "biufc" else repr(array.tolist())
    else:
        yield name, type(value)


def kept(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return "a tensor with no values" if value.is_meta else value.detach().to("cpu", copy=True)


def call(state: State, name: str, raises_in: str = "", is_watched: bool = True) -> dict[str, Any]:
    device = state.model_device()
    seed(name, device)
    with contextlib.ExitStack() as stack:
        if device.type == "cuda" and state.is_moved():
            stack.enter_context(delaying_streams(device, state.delayed_calls))
            state.delayed_calls += 1
        if state.side.dtype:  # The call then makes its inputs in the model's type.
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(state.side.dtype)
        if is_watched:
            stack.enter_context(watching(state, raises_in))
        result = state.invoke(state.net.calls[name], state.side.model, device=device)
    return dict(leaves_of(result, name))


def conclude(state: State, outputs: dict[str, Any]) -> None:
    """Keeps the outputs, and looks at what the call has left on the accelerator."""
    state.results["output"] = {name: kept(value) for name, value in outputs.items()}
    if state.device.type == "cpu":
        return
    if race := take_race():
        state.observe("race", race)
    for kind in ("parameter", "buffer"):
        for name, tensor in state.side.tensors(f"_{kind}s").items():
            if tensor.device.type == state.device.type:
                seen = f"the {kind} {name} was still on the accelerator after the call"
                state.observe(f"resident-{kind}", seen)
                break


def run(state: State, name: str) -> None:
    with torch.no_grad(), verifying(state):
        conclude(state, call(state, name))


def raise_(state: State, name: str, module: str = "") -> None:
    """The call may wrap the exception in one of its own, or may never enter that module."""
    try:
        with torch.no_grad():
            call(state, name, module or state.facts.blocks[-1])
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, Planned):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise


@contextlib.contextmanager
def in_training_mode(side: Side) -> Iterator[None]:
    modes = {module: module.training for _, module in side.modules()}
    roots = side.roots().values()
    for root in roots:
        root.train()
    try:
        yield
    finally:
        for root in roots:  # A module's own `train` may do more than set the flag.
            root.train(modes[root])
        for module, mode in modes.items():
            module.training = mode


def weighted_sum(output: torch.Tensor) -> torch.Tensor:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    real = torch.view_as_real(output) if output.is_complex() else output.float()
    weights = torch.arange(real.numel()).remainder(1009).cos().reshape(real.shape)
    return (torch.where(real.isfinite(), real, 0) * weights.to(real.device)).sum()


def train(state: State, name: str) -> None:
    """In an edited network, the gradients add up until a `step`."""
    if not state.net.is_edited:
        state.side.clear_gradients()
    with in_training_mode(state.side), torch.enable_grad(), verifying(state, trains=True):
        outputs = call(state, name)
        tensors = [value for value in outputs.values() if isinstance(value, torch.Tensor)]
        if sums := [weighted_sum(tensor) for tensor in tensors if tensor.requires_grad]:
            torch.autograd.backward(sums)
    weights = state.side.tensors("_parameters")
    found = {weight: weight.grad for weight in weights.values()}
    on_host = {
        weight: None if g is None or g.is_meta else g.detach().to("cpu", copy=state.net.is_edited)
        for weight, g in found.items()
    }
    state.results["gradient"] = {key: on_host[weight] for key, weight in weights.items()}
    state.results["trainable"] = {key: weight.requires_grad for key, weight in weights.items()}
    if not state.net.is_edited:
        state.side.clear_gradients()
    conclude(state, outputs)
