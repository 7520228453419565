"""What is known of a network that was derived from an architecture's name."""

import functools
from collections.abc import Collection
from typing import Any

from hookproof._network.declaration import Network


class Derived(functools.partial[Any]):
    """The `build` of such a network."""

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


def derived_of(net: Network) -> Derived | None:
    return net.build if isinstance(net.build, Derived) else None
