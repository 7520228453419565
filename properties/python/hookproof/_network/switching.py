"""The lines that change which toggles are on."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch

from hookproof._network.blame import Refused, is_refusal, refusal_for
from hookproof._network.copies import load
from hookproof._network.loop import Loop
from hookproof._network.process import seed
from hookproof._network.ranks import is_ddp, is_sharded
from hookproof._network.state import State, signature_of
from hookproof._network.updates import put_updates, take_updates
from hookproof._network.verifying import library_hooks, verify_now
from hookproof._network.words import names_in


def switch(state: State, name: str, function: Callable[..., Any] | None, **offered: Any) -> Any:
    """Calls one of the toggle's functions, and raises Refused if the library declines."""
    assert function
    toggle = state.net.toggles[name]
    device = state.device if toggle.is_moving else state.model_device()
    seed(name, state.device)
    try:
        with torch.set_grad_enabled(state.side.has_gradients):
            result = state.invoke(function, state.side.model, device=device, **offered)
            state.side.has_gradients = torch.is_grad_enabled()
            return result
    except Exception as error:
        if not is_refusal(toggle, error):
            raise
        raise refusal_for(error) from error


def refuse_beside_ranks(state: State, name: str) -> None:
    """Raises Refused if the toggle cannot be switched while DDP or FSDP is on, or the reverse."""
    toggle, side = state.net.toggles[name], state.side
    if state.net.rank_count == 1:
        return
    is_wrapped = any(is_ddp(module) or is_sharded(module) for _, module in side.modules())
    is_virtual = state.device.type not in ("cpu", "cuda")
    is_away = state.is_moved() or state.model_device() != state.home()
    if (toggle.is_moving and is_wrapped) or (toggle.synchronises and is_away):
        raise Refused(
            "the virtual device has no collectives and no sharded tensors"
            if is_virtual
            else "DDP and FSDP place the model themselves"
        )
    if is_wrapped and state.facts.toggles[name].changes_weights:
        raise Refused("torch documents that parameters must not change under DDP or FSDP")


def take_result(state: State, name: str, result: Any) -> None:
    side = state.side
    if isinstance(result, Loop):
        side.loops[name] = result
    if state.net.toggles[name].wraps:
        side.model = result.model if isinstance(result, Loop) else result
    side.follow(name)


def enable_with(state: State, name: str, options: dict[str, Any]) -> None:
    toggle, side = state.net.toggles[name], state.side
    if toggle.rebuilds and side.handles.keys() - names_in(toggle.needs):
        raise Refused("it gives a new model, which would have none of the other toggles")
    refuse_beside_ranks(state, name)
    handle = switch(state, name, toggle.enable, **options)
    side.handles[name], side.chosen[name] = handle, options
    take_result(state, name, handle)
    verify_now(state, name, None)


def enable(state: State, name: str, /, **choices: int) -> None:
    enable_with(state, name, state.net.toggles[name].keywords(choices))


def imitate(state: State, name: str, /, **choices: int) -> None:
    toggle = state.net.toggles[name]
    result = switch(state, name, toggle.reference, **toggle.keywords(choices))
    take_result(state, name, state.side.model if result is None else result)


def disable(state: State, name: str) -> None:
    toggle, side = state.net.toggles[name], state.side
    refuse_beside_ranks(state, name)
    before = library_hooks(side)
    # A `disable` that takes any keywords, as `nn.Module.to` does, does not mean the options.
    asked = signature_of(toggle.disable)[0] if toggle.disable else ()
    options = {key: value for key, value in side.chosen[name].items() if key in asked}
    result = switch(state, name, toggle.disable, handle=side.handles[name], **options)
    del side.handles[name]
    side.loops.pop(name, None)
    side.has_leftovers |= bool(toggle.leaves)
    if toggle.wraps:
        side.model = result
    left = {*map(id, library_hooks(side))} if before else ()
    side.removed = [(by, link) for by, link in side.removed if link() is not None]
    side.removed += [(name, weakref.ref(hook)) for hook in before if id(hook) not in left]
    side.follow(name)
    # From then on either place is right after a `disable`, and the twin stays on the accelerator.
    if side.is_left_there and toggle.is_moving and state.model_device() != state.device:
        side.to(state.device)
    side.is_left_there |= state.facts.toggles[name].stays_on_device


def place(state: State, back: bool = False, bare: bool = False) -> None:
    if bare:
        state.side.clear_gradients()
    state.side.to(state.home() if back else state.device)
    state.side.is_placed, state.side.is_left_there = not back, False


def disable_all(state: State) -> None:
    """A toggle may have changed the whole process. Its removal is not checked here."""
    for name in reversed([*state.side.handles]):
        if state.net.toggles[name].disable:
            with contextlib.suppress(Exception):
                disable(state, name)


def renew(state: State, shaken: int = 0) -> None:
    """Goes on with a fresh build, which gets the weights and all else that lines have changed."""
    state.shaken = shaken or state.shaken
    updates, was_loaded = take_updates(state), state.side.is_loaded
    disable_all(state)
    state.build()
    if was_loaded:
        load(state)
    put_updates(state, updates)
