"""What a user can see of some modules, kept so that it can be compared once their hooks have gone.

It imports no framework. Tensors are compared by a function that the caller gives.
"""

from collections.abc import Callable, Iterable
from typing import Any

# The index of a module, what differs in it, and how that was and is.
ObservedChange = tuple[int, str, str, str]
# Takes a tensor as it was and as it is. Gives what differs, as the last three of a ObservedChange.
Compare = Callable[[Any, Any], tuple[str, str, str] | None]

PLAIN = (bool, int, float, complex, str, bytes)
ABSENT = "absent"
LONGEST_VALUE = 60


def is_plain(value: object) -> bool:
    """Lists, dicts, functions and other objects are where a registry keeps its own books."""
    if isinstance(value, tuple):
        return bool(value) and all(map(is_plain, value))
    return isinstance(value, PLAIN)


class Other:
    """Stands for a value that is not plain."""

    def __init__(self, value: object) -> None:
        self.kind = type(value).__name__

    def __repr__(self) -> str:
        return f"a {self.kind}"


def shown(value: object) -> str:
    return ascii(value)[:LONGEST_VALUE]


def tensors_of(module: object) -> dict[str, Any]:
    own = vars(module)
    return {**own["_parameters"], **own["_buffers"]}


class Appearance:
    """It is copied together with the modules."""

    def __init__(
        self, parts: Iterable[tuple[int, str, Any]], copy: Callable[[Any], Any], compare: Compare
    ) -> None:
        """Each part is an index, a prefix for the names inside it, and a module."""
        self._copy = copy
        self._compare = compare
        self._parts = [
            (index, prefix, module, self._attributes(module), self._copies(module))
            for index, prefix, module in parts
        ]

    @staticmethod
    def _attributes(module: object) -> dict[str, Any]:
        """It keeps no object of the registry's, which would keep that in memory."""
        return {
            name: value if value is None or is_plain(value) else Other(value)
            for name, value in vars(module).items()
            if name[0] != "_"
        }

    def _copies(self, module: object) -> dict[str, Any]:
        return {
            name: None if tensor is None else self._copy(tensor)
            for name, tensor in tensors_of(module).items()
        }

    def take_new_weights(self, modules: Iterable[Any]) -> None:
        """For when the harness itself has given these modules other weights."""
        changed = set(map(id, modules))
        for _, _, module, _, tensors in self._parts:
            for name, weight in vars(module)["_parameters"].items():
                if id(module) in changed and weight is not None and name in tensors:
                    tensors[name].data = weight.detach().clone()

    def first_change(self) -> ObservedChange | None:
        for index, prefix, module, attributes, tensors in self._parts:
            change = self._in_attributes(attributes, self._attributes(module))
            if change := change or self._in_tensors(tensors, tensors_of(module)):
                return index, prefix + change[0], change[1], change[2]
        return None

    @staticmethod
    def _in_attributes(was: dict[str, Any], now: dict[str, Any]) -> tuple[str, str, str] | None:
        for name, value in was.items():
            if name not in now:
                return name, shown(value), ABSENT
            other = now[name]
            if other is value or not (is_plain(value) or is_plain(other)):
                continue
            if type(other) is not type(value) or other != value:
                return name, shown(value), shown(other)
        for name in sorted(now.keys() - was.keys()):
            if is_plain(now[name]) or repr(now[name]) == "a Tensor":
                return name, ABSENT, shown(now[name])
        return None

    def _in_tensors(self, was: dict[str, Any], now: dict[str, Any]) -> tuple[str, str, str] | None:
        for name in {**was, **now}:
            before, after = was.get(name), now.get(name)
            if (before is None) != (after is None):
                there, absent = "a tensor", ABSENT
                return (name, absent, there) if before is None else (name, there, absent)
            if before is not None and (change := self._compare(before, after)):
                return f"{name}{change[0]}", change[1], change[2]
        return None
