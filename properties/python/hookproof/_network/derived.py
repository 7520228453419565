"""What is known of a network that was derived from an architecture's name."""

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from hookproof._network.declaration import Network


@dataclass(frozen=True)
class Change:
    # Settings of the model, by their paths in its nested keywords.
    settings: Mapping[tuple[str, ...], Any] = field(default_factory=dict)
    # For some of the calls, the inputs that they gain. One that is None is left out.
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Derived(functools.partial[Any]):
    """The `build` of such a network. Its arguments are a maker, a class's name and keywords."""

    subject = ""
    # The share of its modules with weights that its calls enter.
    entered = 0.0
    # The class whose code is under test, and the files or folders that have that code.
    class_name = ""
    sources: tuple[str, ...] = ()
    # The libraries that it uses, with the one that has that class first.
    libraries: tuple[str, ...] = ()
    # The names of the toggles that came with it, and so need no check for mistakes.
    toggles: Collection[str] = ()
    # What each choice of its own switches changes, by the switch's name and the choice's word.
    switches: Mapping[str, Mapping[str, Change]] = MappingProxyType({})
    # Returns those keywords without what the model's class has by default.
    without_defaults: Callable[[Any], Any] = dict


def changed(net: Network, changes: list[Change]) -> Network:
    """Returns a derived network with other settings and inputs."""
    assert isinstance(net.build, Derived)
    make, name, keywords, *more = net.build.args
    keywords, calls = copy.deepcopy(keywords), dict[str, Any](net.calls)
    for change in changes:
        for (*parts, last), value in change.settings.items():
            functools.reduce(operator.getitem, parts, keywords)[last] = value
        # A user may have removed a call, or replaced it.
        for call in (call for call in change.inputs if hasattr(calls.get(call), "keywords")):
            inputs = calls[call].keywords["inputs"] | change.inputs[call]
            inputs = {
                k: v for k, v in inputs.items() if v is not None or k not in change.inputs[call]
            }
            calls[call] = functools.partial(calls[call], inputs=inputs)
    build = Derived(net.build.func, make, name, keywords, *more)
    vars(build).update(vars(net.build))
    return dataclasses.replace(net, build=build, calls=calls)


def derived_of(net: Network) -> Derived | None:
    return net.build if isinstance(net.build, Derived) else None
