"""The class that a registry's adapter derives from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar

from hookproof._engine import Probe

if TYPE_CHECKING:
    from torch import nn

LIFECYCLE = ("exceptions", "reactions", "sharing", "grad", "reload", "clone", "drop", "ties")
"""The features of the lifecycle profile for which an adapter needs no code."""


class Adapter:
    """Translates a program's operations for one registry, on one set of real modules.

    It should keep no list of hooks of its own, beyond handles that the registry gives it. Whatever
    it keeps is copied together with the modules.
    """

    features: ClassVar[Collection[str]] = ()
    """What the registry can do. Programs use nothing else."""
    dialect: ClassVar[Mapping[str, str]] = {}
    """The registry's deliberate choices, where they differ from the defaults."""
    packages: ClassVar[Collection[str]] = ()
    """The packages whose versions a report should list, besides torch."""
    refusal: ClassVar[type[Exception] | None] = None
    """What `add` raises for a name that is taken."""
    second: ClassVar[type[Adapter] | None] = None
    """Another registry, to be used on the same modules."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        """Receives all of the program's modules, before any operation runs."""

    @staticmethod
    def wrap(module: nn.Module) -> nn.Module:
        """Returns the module to use in place of `module`, if the registry needs a wrapper.

        A probe treats the wrapper and its submodules as `module` itself.
        """
        return module

    def add(self, module: nn.Module, name: str, probe: Probe) -> None:
        raise NotImplementedError

    def remove(self, module: nn.Module, name: str, recurse: bool) -> None:
        raise NotImplementedError

    def reset(self, module: nn.Module, recurse: bool) -> None:
        """Discards the hooks' states. Needed for the feature `state`."""
        raise NotImplementedError

    def context(self, module: nn.Module, name: str | None) -> None:
        """Sets the hooks' context, or clears it for None. Needed for the feature `state`."""
        raise NotImplementedError

    def list(self, module: nn.Module) -> Iterable[Probe]:
        """Returns the probes oldest first, or in call order if that is flat. Needed for `list`."""
        raise NotImplementedError

    def find(self, module: nn.Module, name: str) -> Probe | None:
        """Returns the named hook's probe, or None. Needed for the feature `find`."""
        raise NotImplementedError

    def context_scope(self, module: nn.Module, name: str) -> AbstractContextManager[object]:
        """Returns a scope in which the context is set. Needed for the feature `context_scope`."""
        raise NotImplementedError

    def hook_scope(
        self, module: nn.Module, name: str, probe: Probe
    ) -> AbstractContextManager[object]:
        """Returns a scope in which the hook is registered. Needed for the feature `hook_scope`."""
        raise NotImplementedError

    def close(self) -> None:
        """Undoes what would outlive the modules, such as global hooks."""
