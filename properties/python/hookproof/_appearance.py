"""Takes a snapshot of modules' visible state, to compare with once their hooks have been removed.

It imports no framework. The caller supplies the function that compares tensors.
"""

from collections.abc import Callable, Iterable
from typing import Any

# A module's index, the name of what changed in it, the old value and the new value.
ObservedChange = tuple[int, str, str, str]
# Takes the old and the new tensor. Returns the last three fields of an ObservedChange, or None.
Compare = Callable[[Any, Any], tuple[str, str, str] | None]

PLAIN = (bool, int, float, complex, str, bytes)
SURELY_KEPT = {*PLAIN, type(None)}
ABSENT = "absent"
LONGEST_VALUE = 60


def is_plain(value: object) -> bool:
    """Whether to compare the value. Lists, dicts and other objects may be a registry's own data."""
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
    """A snapshot of the modules' attributes and tensors. It is copied together with the modules."""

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
        """Returns the public attributes, but keeps no registry object, which would then leak."""
        return {
            name: value if type(value) in SURELY_KEPT or is_plain(value) else Other(value)
            for name, value in vars(module).items()
            if name[0] != "_"
        }

    def _copies(self, module: object) -> dict[str, Any]:
        return {
            name: None if tensor is None else self._copy(tensor)
            for name, tensor in tensors_of(module).items()
        }

    def take_new_weights(self, modules: Iterable[Any]) -> None:
        """Updates the snapshot after hookproof itself has given these modules other weights."""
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
