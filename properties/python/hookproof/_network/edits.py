"""The lines of a network with `is_edited`, which do what users do to a model between its calls."""

import torch

from hookproof._network.blame import enters_the_subject
from hookproof._network.state import State
from hookproof._network.switching import place


@enters_the_subject
def write(state: State, data: bool = False, zeros: bool = False, by: str = "fill") -> None:
    state.writes += 1
    # Each value is new, and is exact in every floating type of 16 bits.
    value = 1 + state.writes / 64
    # A buffer may be a variance, and one of zero would magnify every rounding error.
    tables = ["_parameters"] if zeros else ["_parameters", "_buffers"]
    with torch.no_grad():
        for tensor in dict.fromkeys(state.side.tensors(*tables).values()):
            if not tensor.is_floating_point() or tensor.numel() == 0:
                continue
            changed = tensor.data if data else tensor
            if by in ("set-data", "load"):
                changed = changed.clone()
            if zeros:
                (changed[0] if changed.ndim else changed).zero_()
            elif by == "pointer" and changed.is_cpu and changed.dtype == torch.float32:
                changed.detach().numpy()[(0,) * changed.ndim] = value
            else:
                changed[(0,) * changed.ndim] = value
            if by == "set-data":
                tensor.data = changed
            if by == "load":
                tensor.copy_(changed)


def to(state: State, target: str) -> None:
    if target in ("device", "host"):
        place(state, back=target == "host", bare=True)
        return
    state.side.clear_gradients()
    state.side.dtype = torch.float64 if target == "double" else torch.float32
    state.side.to(state.side.dtype)


@enters_the_subject
def mode(state: State, mode: str) -> None:
    for root in state.side.roots().values():
        root.train(mode == "train")
