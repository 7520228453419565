"""Finds the patches that the tests have made, and packs them for a fresh interpreter."""

import functools
import gc
import os
import pickle
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from hookproof._by_value import Packer, files_of_the_tests, namespace_of


class Deleted:
    """The value of an attribute or an item that a patch has removed."""


@dataclass
class Patch:
    """The present value of an attribute of `target`, or of one of its items."""

    target: Any
    key: Any
    value: object
    is_item: bool = False
    # The attributes that lead from `target` to what is patched, if that is no module or class.
    path: tuple[str, ...] = ()

    def apply(self) -> None:
        target = functools.reduce(getattr, self.path, self.target)
        if self.is_item and self.value is Deleted:
            target.pop(self.key, None)
        elif self.is_item:
            target[self.key] = self.value
        elif self.value is not Deleted:
            setattr(target, self.key, self.value)
        elif self.key in namespace_of(target):
            delattr(target, self.key)

    def describe(self) -> str:
        if isinstance(self.target, types.ModuleType):
            owner = self.target.__name__
        elif isinstance(self.target, type):
            owner = f"{self.target.__module__}.{self.target.__qualname__}"
        else:
            owner = f"<{type(self.target).__name__} object>"
        last = f"[{self.key!r}]" if self.is_item else f".{self.key}"
        return ".".join([owner, *self.path]) + last


def _attribute(target: object, name: str) -> Patch:
    # A class's own table keeps a static method as one, which getattr would not.
    own = namespace_of(target)
    return Patch(target, name, own[name] if name in own else getattr(target, name, Deleted))


def _item(target: Any, key: object) -> Patch:  # noqa: ANN401
    return Patch(target, key, target.get(key, Deleted), is_item=True)


def _recorded() -> Iterator[Patch]:
    """Those of pytest's monkeypatch and of unittest.mock, which keep records to undo them."""
    monkeypatch = getattr(sys.modules.get("pytest"), "MonkeyPatch", None)
    for record in gc.get_objects():
        kind = type(record)
        if kind is monkeypatch:
            yield from (_attribute(target, name) for target, name, _ in record._setattr)
            yield from (_item(target, key) for target, key, _ in record._setitem)
        elif kind is mock._patch and hasattr(record, "temp_original"):
            yield _attribute(record.target, record.attribute)
        elif kind is mock.patch.dict and record._original is not None:
            now, before = record.in_dict, record._original
            changed = (
                k for k in {*now, *before} if now.get(k, Deleted) is not before.get(k, Deleted)
            )
            yield from (_item(now, key) for key in changed)


def _owners(packer: Packer) -> Iterator[tuple[object, dict[str, Any]]]:
    """Each module that can be imported again and each class that it defines, with its contents."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), types.ModuleType) and packer.is_importable(name):
            contents = namespace_of(module)
            yield module, contents
            for value in contents.values():
                if issubclass(type(value), type) and namespace_of(value).get("__module__") == name:
                    yield value, namespace_of(value)


def _assigned(packer: Packer) -> Iterator[Patch]:
    """A plain assignment leaves no record, but a test's function in a library shows that it ran."""
    for owner, contents in _owners(packer):
        for name, value in contents.items():
            function = value
            if type(value) in (staticmethod, classmethod):
                function = value.__func__
            elif type(value) is property:
                function = value.fget
            if packer.is_a_tests_function(function):
                yield Patch(owner, name, value)


def _is_the_runners(patch: Patch) -> bool:
    """pytest patches itself. The environment needs no carrying, since a child inherits it."""
    things = (patch.target, patch.value, type(patch.target), type(patch.value))
    homes = (str(namespace_of(thing).get("__module__")) for thing in things)
    return patch.target is os.environ or any(home.startswith("_pytest") for home in homes)


def _anchored(patch: Patch, packer: Packer) -> Patch:
    """Names an object by a way to it, since to patch a copy of the object would change nothing."""
    if isinstance(patch.target, type | types.ModuleType):
        return patch
    for owner, contents in _owners(packer):
        for name, value in contents.items():
            if value is patch.target:
                return Patch(owner, patch.key, patch.value, patch.is_item, (name,))
    raise pickle.PicklingError("the object is not an attribute of an importable module or class")


@dataclass
class Luggage:
    """`data` is for `unpack`. The lists describe the patches that are in it, and those left out."""

    data: bytes = b""
    carried: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def pack(adapter: type | None) -> Luggage:
    """Packs the adapter and every patch that can go. Raises if the adapter cannot be packed."""
    test_files = files_of_the_tests()
    found = [*_recorded(), *_assigned(Packer(test_files, ()))]
    patches = {(id(p.target), p.key, p.is_item): p for p in found if not _is_the_runners(p)}
    packer = Packer(test_files, {(target, key) for target, key, is_item in patches if not is_item})
    luggage, going = Luggage(), []
    for patch in patches.values():
        try:
            patch = _anchored(patch, packer)
            packer.dumps(patch)
        except Exception as error:
            luggage.left.append(f"{patch.describe()} ({error})")
        else:
            going.append(patch)
            luggage.carried.append(patch.describe())
    # One pickle for all, so that what the adapter and the patches share is still shared.
    luggage.data = packer.dumps((adapter, going))
    return luggage


def unpack(data: bytes) -> Any:  # noqa: ANN401
    """Applies the patches to this process, and returns the adapter."""
    adapter, patches = pickle.loads(data)
    for patch in patches:
        patch.apply()
    return adapter
