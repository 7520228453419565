"""Checks that a toggle does its job, and that a removed hook is let go."""

import contextlib
import gc
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from hookproof._network.blame import enters_the_subject
from hookproof._network.declaration import Function
from hookproof._network.state import Side, State, signature_of


@contextlib.contextmanager
def noting_failure(state: State, name: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        cause = str(error).partition("\n")[0] or "its `verify` failed"
        state.observe("effect", f"{name} did not do its job: {cause}", f"of {name}")


def check_answer(state: State, answer: Any) -> None:
    """A function that asserts returns None. One that returns its verdict is heard too."""
    if answer is NotImplemented:
        state.observe("skipped", "a `verify` could not tell")
    is_truth = isinstance(answer, bool) or "bool" in str(getattr(answer, "dtype", ""))
    if is_truth and not (answer if isinstance(answer, bool) else answer.all()):
        raise AssertionError("its `verify` returned False")


def call_verifier(state: State, name: str, function: Function, **more: Any) -> Any:
    side = state.side
    offered = {"device": state.model_device(), "handle": side.handles[name], **side.chosen[name]}
    return state.invoke(function, side.model, **offered, **more)


@enters_the_subject
def resume(watcher: Any) -> Any:
    try:
        return next(watcher)
    except StopIteration as ending:
        return ending.value


def follows_entries(function: Function) -> bool:
    return "entered" in signature_of(function)[0]


def verify_now(
    state: State, name: str, entered: list[nn.Module] | None, follows: bool | None = None
) -> None:
    """With `follows`, it calls only the functions that ask for `entered`, or only the others."""
    for function in state.net.toggles[name].verifiers:
        if not inspect.isgeneratorfunction(function) and follows in (
            None,
            follows_entries(function),
        ):
            with noting_failure(state, name):
                check_answer(state, call_verifier(state, name, function, entered=entered))


def verifiers_of(state: State) -> list[tuple[str, Function]]:
    return [
        (name, each) for name in state.side.handles for each in state.net.toggles[name].verifiers
    ]


def noting_entries(
    state: State, entered: list[nn.Module]
) -> contextlib.AbstractContextManager[Any]:
    def note(module: nn.Module, _: object) -> None:
        if not torch.compiler.is_compiling():
            entered.append(module)

    # Under a compiler a call enters only some of its modules, which would prove nothing.
    is_compiled = any(state.facts.toggles[name].compiles for name in state.side.handles)
    if is_compiled or not any(follows_entries(function) for _, function in verifiers_of(state)):
        return contextlib.nullcontext()
    return nn.modules.module.register_module_forward_pre_hook(note)


@contextlib.contextmanager
def verifying(state: State, call: str) -> Iterator[None]:
    """Goes round one call, and checks each toggle that is on."""
    entered: list[nn.Module] = []
    facts = {"calls_model": state.facts.calls[call].calls_model}
    with noting_entries(state, entered), contextlib.ExitStack() as stack:
        watchers = [
            (
                name,
                stack.enter_context(
                    contextlib.closing(call_verifier(state, name, function, **facts))
                ),
            )
            for name, function in verifiers_of(state)
            if inspect.isgeneratorfunction(function)
        ]

        def advance() -> None:
            for name, watcher in watchers:
                with noting_failure(state, name):
                    check_answer(state, resume(watcher))

        advance()
        yield
        advance()
    for name in [*state.side.handles]:
        verify_now(state, name, entered)


def library_hooks(side: Side) -> list[Any]:
    """Returns the hook objects that diffusers and accelerate have on the model."""
    found: list[Any] = []
    for _, module in side.modules():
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
            state.observe("kept-hook", seen)
            return
