"""Checks that a toggle does its job, and that a removed hook is let go."""

import contextlib
import gc
import inspect
import types
from collections.abc import Iterator
from typing import Any

from hookproof._networks.model_helpers import *  # noqa: F403
from hookproof._networks.model_helpers import State, device_of, invoke, modules_of, observations


def is_alone(state: State, name: str) -> bool:
    """Whether nothing has happened to the model but calls, this toggle and those that it needs."""
    return state.side.past <= {name, *state.net.toggles[name].needs}


@contextlib.contextmanager
def noting_failure(name: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        cause = str(error).partition("\n")[0] or "its `verify` failed"
        observations.append(("effect", f"of {name}", f"{name} did not do its job: {cause}"))


def start_verifying(state: State, name: str) -> Any:
    side = state.side
    offered = {
        "device": device_of(state),
        "handle": side.handles[name],
        "is_alone": is_alone(state, name),
    }
    return invoke(state, state.net.toggles[name].verify, side.model, **offered, **side.chosen[name])


def verify_now(state: State, name: str) -> None:
    function = state.net.toggles[name].verify
    if function and not inspect.isgeneratorfunction(function):
        with noting_failure(name):
            start_verifying(state, name)


@contextlib.contextmanager
def verifying(state: State) -> Iterator[None]:
    """Goes round one call, and checks each toggle that is on."""
    names = [*state.side.handles]
    watchers = {}
    with contextlib.ExitStack() as stack:
        for name in names:
            if inspect.isgeneratorfunction(state.net.toggles[name].verify):
                watchers[name] = stack.enter_context(
                    contextlib.closing(start_verifying(state, name))
                )
                with noting_failure(name):
                    next(watchers[name], None)
        yield
        for name, watcher in watchers.items():
            with noting_failure(name):
                next(watcher, None)
    for name in names:
        verify_now(state, name)


def library_hooks(model: Any) -> list[Any]:
    """Returns the hook objects that diffusers and accelerate have on the model."""
    found: list[Any] = []
    for _, module in modules_of(model):
        found += getattr(vars(module).get("_diffusers_hook"), "hooks", {}).values()
        if hook := vars(module).get("_hf_hook"):
            found += [hook, *getattr(hook, "hooks", ())]
    return found


def held_by(model: Any) -> set[int]:
    """Returns the ids of all that the model refers to, apart from code and its globals."""
    seen, left = set(), [model]
    while left:
        value = left.pop()
        if id(value) in seen or isinstance(value, type | types.ModuleType):
            continue
        seen.add(id(value))
        if isinstance(value, types.FunctionType):
            left += [value.__closure__, value.__defaults__, vars(value)]
        else:
            left += gc.get_referents(value)
    return seen


def look_for_kept_hooks(state: State) -> None:
    """A user may well keep a hook. Only the model must not."""
    alive = [(name, hook) for name, link in state.side.removed if (hook := link()) is not None]
    held = held_by(state.side.model) if alive else ()
    for name, hook in alive:
        if id(hook) in held:
            seen = (
                f"the model still held the {type(hook).__name__} that `disable {name}` had removed"
            )
            observations.append(("kept-hook", "", seen))
            return
