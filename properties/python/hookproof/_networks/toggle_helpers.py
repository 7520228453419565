"""The lines that change which toggles are on."""

import weakref
from collections.abc import Callable, Collection
from typing import Any

import torch

from hookproof._networks.model_helpers import (
    Refused,
    State,
    build,
    device_of,
    follow,
    invoke,
    is_shipped,
    modules_of,
    move,
    moves,
    own_tensors,
    seed,
)
from hookproof._networks.verify_helpers import *  # noqa: F403
from hookproof._networks.verify_helpers import is_alone, library_hooks, verify_now


def switch(state: State, name: str, function: Callable[..., Any], **offered: Any) -> Any:
    """Calls one of the toggle's functions, and raises Refused if the library declines."""
    toggle, side = state.net.toggles[name], state.side
    device = state.device if moves(toggle) else device_of(state)
    refusal: Any = toggle.refusal if isinstance(toggle.refusal, type) else tuple(toggle.refusal)
    seed(name, device)
    try:
        with torch.enable_grad():
            return invoke(
                state,
                function,
                side.model,
                device=device,
                is_alone=is_alone(state, name),
                **offered,
            )
    except refusal as error:
        if "the virtual device lacks" in str(error) or (
            is_shipped(state) and is_alone(state, name)
        ):
            raise
        raise Refused(f"{type(error).__name__}: {error}") from error


def options_of(state: State, name: str, choices: dict[str, int]) -> dict[str, Any]:
    return {k: list(v)[choices.get(k, 0)] for k, v in state.net.toggles[name].options.items()}


def enable(state: State, name: str, /, **choices: int) -> None:
    """`choices` has an index among its choices for each option that does not take the first."""
    toggle, side = state.net.toggles[name], state.side
    options = options_of(state, name, choices)
    handle = switch(state, name, toggle.enable, **options)
    side.handles[name], side.chosen[name] = handle, options
    side.past.add(name)
    if toggle.wraps:
        side.model = handle
    follow(side, name)
    verify_now(state, name)


def imitate(state: State, name: str, /, **choices: int) -> None:
    toggle, side = state.net.toggles[name], state.side
    result = switch(state, name, toggle.reference, **options_of(state, name, choices))
    if toggle.wraps and result is not None:
        side.model = result
    side.past.add(name)
    follow(side, name)


def disable(state: State, name: str) -> None:
    toggle, side = state.net.toggles[name], state.side
    before = library_hooks(side.model)
    result = switch(state, name, toggle.disable, handle=side.handles[name])
    del side.handles[name]
    side.past.add("a disable")
    if toggle.wraps:
        side.model = result
    left = {*map(id, library_hooks(side.model))} if before else ()
    side.removed = [(by, link) for by, link in side.removed if link() is not None]
    side.removed += [(name, weakref.ref(hook)) for hook in before if id(hook) not in left]
    follow(side, name)


def place(state: State) -> None:
    move(state.side.model, state.device)
    state.side.is_placed = True


def disable_all(state: State) -> None:
    """A toggle may have changed the whole process. Its removal is not checked here."""
    for name in reversed([*state.side.handles]):
        if state.net.toggles[name].disable:
            try:
                disable(state, name)
            except Exception:
                continue


def renew(state: State, updated: Collection[str]) -> None:
    """Goes on with a fresh build, which gets the tensors and modes that calls have updated."""
    tensors = own_tensors(state.side, "_parameters", "_buffers")
    tensors = {name: tensor.detach().clone() for name, tensor in tensors.items() if name in updated}
    modes = {state.side.keys.get(m): m.training for _, m in modules_of(state.side.model)}
    disable_all(state)
    build(state)
    for path, module in modules_of(state.side.model):
        prefix = f"{path}.".removeprefix("root.")
        if f"{prefix}training" in updated:
            module.training = modes[path]
        for table in (module._parameters, module._buffers):
            for name, own in table.items():
                if own is not None and prefix + name in updated:
                    own.data = tensors[prefix + name].to(own.device, own.dtype)
