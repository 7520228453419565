"""The lines that call the model, and keep its outputs."""

import contextlib
from typing import Any

import torch

from hookproof._network import process
from hookproof._network.compare import tensor_error
from hookproof._network.delays import delaying_streams
from hookproof._network.probes import Planned, watching
from hookproof._network.state import State
from hookproof._network.values import has_values, kept, leaves_of
from hookproof._network.verifying import verifying
from hookproof._virtual import take_race


def call(
    state: State, name: str, inputs: int = 0, raises_in: str = "", is_watched: bool = True
) -> dict[str, Any]:
    device = state.model_device()
    process.seed(f"{name}{inputs or ''}{'@' * state.ranks.for_inputs}", state.device)
    if state.facts.calls[name].installs_hooks:
        state.side.hooking_calls |= {name}
    with contextlib.ExitStack() as stack:
        if device.type == "cuda" and state.is_moved():
            stack.enter_context(delaying_streams(device, state.delayed_calls))
            state.delayed_calls += 1
        if state.side.dtype:  # The call then makes its inputs in the model's type.
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(state.side.dtype)
        for loop in reversed(state.side.loops.values()):
            stack.enter_context(state.invoke(loop.calling, device))
        if is_watched:
            stack.enter_context(watching(state, raises_in))
        result = state.invoke(state.net.calls[name], state.side.model, device=device)
    return dict(leaves_of(result, name))


def checked_call(state: State, name: str, inputs: int) -> dict[str, Any]:
    """Also looks at what the call does to the process, and to the results of the call before it."""
    earlier = {key: kept(tensor) for key, tensor in state.returned.items()}
    had_gradients = torch.is_grad_enabled()
    outputs = call(state, name, inputs)
    is_kept = torch.is_grad_enabled() == had_gradients
    state.results["process"] = {
        "gradient mode": "as it had been" if is_kept else "switched",
        "seed": torch.initial_seed(),
        "random state": process.random_state(state.device),
    }
    for key, values in earlier.items():
        if isinstance(now := kept(state.returned[key]), str) or tensor_error(values, now):
            state.observe(
                "earlier-output", f"the call changed {key}, which an earlier one returned"
            )
            break
    weights = {*map(id, state.side.tensors("_parameters", "_buffers").values())}
    state.returned = {
        key: value.detach()
        for key, value in outputs.items()
        if isinstance(value, torch.Tensor) and has_values(value)
        if key not in state.facts.reused and id(value) not in weights
    }
    return outputs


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


def run(state: State, name: str, inputs: int = 0) -> None:
    with torch.no_grad(), verifying(state, name):
        conclude(state, checked_call(state, name, inputs))


def raise_(state: State, name: str, module: str = "", inputs: int = 0) -> None:
    """The call may wrap the exception in one of its own, or may never enter that module."""
    try:
        with torch.no_grad():
            call(state, name, inputs, module or state.facts.blocks[-1])
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, Planned):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
