"""Takes a snapshot of modules' visible state, to compare with once their hooks have been removed.

It imports no framework. The caller supplies the function that reads a tensor.
"""

from collections.abc import Callable, Iterable
from typing import Any

# A module's index, the name of what changed in it, the old value and the new value.
ObservedChange = tuple[int, str, str, str]
# Returns a tensor's FACTS, and then its values, in objects that `==` can compare.
Read = Callable[[Any], tuple[object, ...]]
FACTS = ("requires_grad", "dtype", "device", "shape")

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


class Appearance:
    """A snapshot of the modules' attributes and tensors. It is copied together with the modules."""

    def __init__(self, parts: Iterable[tuple[int, str, Any]], read: Read) -> None:
        """Each part is an index, a prefix for the names inside it, and a module."""
        self._read = read
        self._parts = [
            (index, prefix, module, self._attributes(module), self._tensors(module))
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

    def _tensors(self, module: object) -> dict[str, tuple[object, ...]]:
        own, read = vars(module), self._read
        tensors = (*own["_parameters"].items(), *own["_buffers"].items())
        return {name: read(tensor) for name, tensor in tensors if tensor is not None}

    def take_new_weights(self, modules: Iterable[Any]) -> None:
        """Updates the snapshot after hookproof itself has given these modules other weights."""
        changed = set(map(id, modules))
        for _, _, module, _, tensors in self._parts:
            for name, weight in vars(module)["_parameters"].items():
                if id(module) in changed and weight is not None and name in tensors:
                    tensors[name] = *tensors[name][:-1], self._read(weight)[-1]

    def first_change(self) -> ObservedChange | None:
        for index, prefix, module, attributes, tensors in self._parts:
            change = self._in_attributes(attributes, self._attributes(module))
            if change := change or self._in_tensors(tensors, self._tensors(module)):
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

    @staticmethod
    def _in_tensors(was: dict[str, Any], now: dict[str, Any]) -> tuple[str, str, str] | None:
        if was == now:
            return None
        name = next(name for name in {**was, **now} if was.get(name) != now.get(name))
        if name not in was or name not in now:
            return (name, "a tensor", ABSENT) if name in was else (name, ABSENT, "a tensor")
        for fact, old, new in zip(FACTS, was[name], now[name], strict=False):
            if old != new:
                return f"{name}.{fact}", str(old), str(new)
        return name, "as it was built", "changed"
