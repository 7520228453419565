"""The line `configure`, which gives some of a network's switches other choices."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import torch

from hookproof._errors import Unavailable
from hookproof._network.blame import Refused
from hookproof._network.calls import run
from hookproof._network.compare import differences
from hookproof._network.declaration import Function, Network
from hookproof._network.derived import changed, derived_of
from hookproof._network.gradients import train
from hookproof._network.inspection import hook_tables
from hookproof._network.state import Side, State, signature_of
from hookproof._network.updates import changes, digests
from hookproof._network.values import Held

MOST_OBJECTIONS_KEPT = 10_000
# For each network and its switches: what is wrong with the plain model, or "".
objections: dict[object, str] = {}


def with_switches(net: Network, choices: Mapping[str, int]) -> Network:
    """`choices` has an index among its choices for each switch that does not take the first."""
    values = {name: its[choices.get(name, 0)] for name, its in net.switches.items()}

    def bound(function: Function, skipped: int) -> Function:
        asked = values.keys() & signature_of(function, skipped)[0]
        given = {name: values[name] for name in sorted(asked)}
        return functools.partial(function, **given) if given else function

    if not values:
        return net
    if derived := derived_of(net):
        own = [name for name in choices if name in derived.switches]
        net = changed(net, [derived.switches[name][values[name]] for name in own]) if own else net
        values = {name: value for name, value in values.items() if name not in derived.switches}
    calls = {name: bound(call, 1) for name, call in net.calls.items()}
    return dataclasses.replace(net, build=bound(net.build, 0), calls=calls)


def parts_of_model(side: Side) -> set[str]:
    """A switch may add a bias or tie two weights, and yet run no other line."""
    weights = side.tensors("_parameters").values()
    found = {
        f"{type(m).__name__}.{name}"
        for _, m in side.modules()
        for name, its in m._parameters.items()
        if its is not None
    }
    return found | {f"{len(weights) - len({*map(id, weights)})} ties"}


def objection_to(plain: State) -> str:
    """The twin is made by what has been measured with the default switches, so that must hold."""
    plain.build()
    first: dict[str, Any] = {}
    is_updated = False
    for name in plain.net.calls:
        facts = plain.facts.calls[name]
        lines: list[Any] = [(run, facts.updates_when_run), (train, facts.updates_when_trained)]
        for line, may_update in lines[: 1 + facts.has_gradient]:
            before, hooks = digests(plain, only_tensors=True), hook_tables(plain)
            line(plain, name)
            outputs = plain.results["output"]
            first, is_updated = first or outputs, is_updated or may_update
            own = (
                v for key, v in outputs.items() if torch.is_tensor(v) and not isinstance(key, Held)
            )
            if any(value.isnan().any() for value in own):
                return f"the plain model returns NaN in {name}"
            updated = changes(before, digests(plain, only_tensors=True))
            if updated - (plain.facts.updated if may_update else set()):
                return f"{name} updates {'.'.join(min(updated))}, which it does not by default"
            if not facts.installs_hooks and hook_tables(plain) != hooks:
                return f"{name} leaves hooks, which it does not by default"
    run(plain, next(iter(plain.net.calls)))
    has_changed = not is_updated and differences(
        {"output": first}, {"output": plain.results["output"]}
    )
    if has_changed or plain.observations:
        return "a call changes what another returns, which it does not by default"
    return ""


def configure(state: State, /, **choices: int) -> None:
    key, net = (state.net, *sorted(choices.items())), with_switches(state.net, choices)
    if key not in objections:
        if len(objections) > MOST_OBJECTIONS_KEPT:
            objections.clear()
        try:
            objections[key] = objection_to(State(net, state.device, state.facts, state.tree))
        except Unavailable:
            raise
        except Exception as error:
            objections[key] = f"the plain model raises {type(error).__name__}: {error}"
    if objections[key]:
        raise Refused(objections[key])
    state.net = net
    state.build()
