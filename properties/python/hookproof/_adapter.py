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
    """Its deliberate choices, where they are not the defaults."""
    packages: ClassVar[Collection[str]] = ()
    """Those whose versions a report should give, besides torch."""
    refusal: ClassVar[type[Exception] | None] = None
    """What `add` raises for a name that is taken."""
    second: ClassVar[type[Adapter] | None] = None
    """Another registry, to be used on the same modules."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        """Takes all of the program's modules, before any operation."""

    @staticmethod
    def wrap(module: nn.Module) -> nn.Module:
        """Gives what stands in the model for `module`, if the registry needs a module of its own.

        A probe takes any part of the wrapper for the module itself.
        """
        return module

    def add(self, module: nn.Module, name: str, probe: Probe) -> None:
        raise NotImplementedError

    def remove(self, module: nn.Module, name: str, recurse: bool) -> None:
        raise NotImplementedError

    def reset(self, module: nn.Module, recurse: bool) -> None:
        """For the feature `state`."""
        raise NotImplementedError

    def context(self, module: nn.Module, name: str | None) -> None:
        """For the feature `state`."""
        raise NotImplementedError

    def list(self, module: nn.Module) -> Iterable[Probe]:
        """For the feature `list`. Oldest first, or where the order is flat, as they run."""
        raise NotImplementedError

    def find(self, module: nn.Module, name: str) -> Probe | None:
        """For the feature `find`."""
        raise NotImplementedError

    def context_scope(self, module: nn.Module, name: str) -> AbstractContextManager[object]:
        """For the feature `context_scope`."""
        raise NotImplementedError

    def hook_scope(
        self, module: nn.Module, name: str, probe: Probe
    ) -> AbstractContextManager[object]:
        """For the feature `hook_scope`. The hook is there only inside the scope."""
        raise NotImplementedError

    def close(self) -> None:
        """Undoes what would outlive the modules, such as global hooks."""
