"""Finds the patches that the tests have made, and packs them for a fresh interpreter."""

import contextlib
import functools
import gc
import inspect
import io
import os
import pickle
import pkgutil
import sys
import types
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import cloudpickle

from hookproof._errors import INSTALLED


def _namespace_of(owner: object) -> dict[str, Any]:
    """Like vars(), but does not make a lazily loaded module import its contents."""
    try:
        return dict(object.__getattribute__(owner, "__dict__"))
    except AttributeError:
        return {}


def _modules_of_the_tests() -> set[str]:
    """Returns the user's modules that are on the call stack, or that pytest would collect."""
    callers = {info.frame.f_globals.get("__name__") for info in inspect.stack(context=0)}
    tests = {"__main__"}
    for name, module in list(sys.modules.items()):
        last, file = name.rpartition(".")[2], _namespace_of(module).get("__file__")
        is_collected = last == "conftest" or last.startswith("test_") or last.endswith("_test")
        is_the_users = file and not file.startswith(INSTALLED) and not name.startswith("hookproof.")
        if is_the_users and (is_collected or name in callers):
            tests.add(name)
    return tests


def _is_a_tests_function(value: object, tests: Collection[str]) -> bool:
    return type(value) is types.FunctionType and value.__globals__.get("__name__") in tests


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
        elif self.key in _namespace_of(target):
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
    # Prefer __dict__, because getattr would unwrap a staticmethod.
    own = _namespace_of(target)
    return Patch(target, name, own[name] if name in own else getattr(target, name, Deleted))


def _item(target: Any, key: object) -> Patch:  # noqa: ANN401
    return Patch(target, key, target.get(key, Deleted), is_item=True)


def _recorded() -> Iterator[Patch]:
    """Yields the patches of pytest's monkeypatch and unittest.mock, from their undo records."""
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
            for key in {*now, *before}:
                if now.get(key, Deleted) is not before.get(key, Deleted):
                    yield _item(now, key)


def _owners(tests: Collection[str]) -> Iterator[tuple[object, dict[str, Any]]]:
    """Yields each module of a library and each class that it defines, with its contents."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), types.ModuleType) and name not in tests:
            contents = _namespace_of(module)
            yield module, contents
            for value in contents.values():
                if issubclass(type(value), type) and _namespace_of(value).get("__module__") == name:
                    yield value, _namespace_of(value)


def _assigned(tests: Collection[str]) -> Iterator[Patch]:
    """Yields patches made by plain assignment, found as functions of the tests inside a library."""
    for owner, contents in _owners(tests):
        for name, value in contents.items():
            function = value
            if type(value) in (staticmethod, classmethod):
                function = value.__func__
            elif type(value) is property:
                function = value.fget
            if _is_a_tests_function(function, tests):
                yield Patch(owner, name, value)


def _is_the_runners(patch: Patch) -> bool:
    """Whether the patch is pytest's own, or is to the environment, which a child inherits."""
    things = (patch.target, patch.value, type(patch.target), type(patch.value))
    homes = (str(_namespace_of(thing).get("__module__")) for thing in things)
    return patch.target is os.environ or any(home.startswith("_pytest") for home in homes)


def _anchored(patch: Patch, tests: Collection[str]) -> Patch:
    """Refers to the patch's target by an importable path, since patching a copy has no effect."""
    target = patch.target
    if isinstance(target, types.ModuleType) and target.__name__ in sys.modules:
        return patch
    # cloudpickle copies a class that a library has defined inside a function.
    if isinstance(target, type) and (target.__module__ in tests or "<" not in target.__qualname__):
        return patch
    for owner, contents in _owners(tests):
        for name, value in contents.items():
            if value is target:
                return Patch(owner, patch.key, patch.value, patch.is_item, (name,))
    raise pickle.PicklingError("the object is not an attribute of an importable module or class")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Handles patched names, which mean one object here and another after a fresh import."""

    def __init__(self, tests: Collection[str], patches: Collection[Patch]) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self._tests = tests
        self._patched = {patch.describe(): patch.value for patch in patches}
        # The classes and functions of the tests' modules that were saved, by module and name.
        self.definitions: dict[tuple[str, str], object] = {}

    def reducer_override(self, obj: Any) -> Any:  # noqa: ANN401
        if isinstance(obj, mock.NonCallableMock):
            raise pickle.PicklingError("a Mock cannot be copied to another process")
        if not isinstance(obj, type | types.FunctionType | functools._lru_cache_wrapper):
            return NotImplemented
        module, name = obj.__module__, getattr(obj, "__qualname__", "")
        if module in self._tests:
            if _namespace_of(sys.modules[module]).get(name) is obj:
                self.definitions[module, name] = obj
        elif (path := f"{module}.{name}") in self._patched:
            value = self._patched[path]
            is_the_patch = obj is value or obj is getattr(value, "__func__", None)
            if not (is_the_patch or _is_a_tests_function(obj, self._tests)):
                # This is the original. Save it by name, since patches are applied after loading.
                return pkgutil.resolve_name, (f"{module}:{name}",)
            # functools.wraps gave the patch the original's name, so it must be saved by value.
            if not isinstance(obj, types.FunctionType):
                raise pickle.PicklingError("it would be saved as the name of what it replaces")
            return self._dynamic_function_reduce(obj)
        return super().reducer_override(obj)


@dataclass
class PackedPatches:
    """`data` is for `unpack`. The lists describe the patches that are in it, and those left out."""

    data: bytes = b""
    carried: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def pack(adapter: object) -> PackedPatches:
    """Packs the adapter and each patch that can be pickled. Raises if the adapter cannot be."""
    tests = _modules_of_the_tests()
    found = [*_recorded(), *_assigned(tests)]
    patches = {(id(p.target), p.key, p.is_item): p for p in found if not _is_the_runners(p)}
    # A stub module that a test has put into sys.modules cannot be imported, so it is copied.
    stubs = [p.value for p in found if type(p.value) is types.ModuleType and not p.value.__spec__]
    copied = (tests | {stub.__name__ for stub in stubs}) & sys.modules.keys()
    packed, going = PackedPatches(), []
    with contextlib.ExitStack() as registered:
        for name in copied - cloudpickle.list_registry_pickle_by_value():
            if (module := sys.modules[name]).__name__ == name:  # An alias is not registered again.
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        for patch in patches.values():
            try:
                patch = _anchored(patch, tests)
                _Pickler(tests, found).dump(patch)
            except Exception as error:
                packed.left.append(f"{patch.describe()} ({error})")
            else:
                going.append(patch)
                packed.carried.append(patch.describe())
        # One pickler for all, so that what the adapter and the patches share is still shared.
        pickler = _Pickler(tests, found)
        pickler.dump((adapter, going))
        pickler.dump(dict(pickler.definitions))
    packed.data = pickler.file.getvalue()
    return packed


def unpack(data: bytes) -> Any:  # noqa: ANN401
    """Applies the patches to this process, and returns the adapter."""
    unpickler = pickle.Unpickler(io.BytesIO(data))
    (adapter, patches), definitions = unpickler.load(), unpickler.load()
    # A program may pickle a hook, and that needs the hook's class to be found by its name.
    for (module, name), value in definitions.items():
        setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, value)
    for patch in patches:
        patch.apply()
    return adapter
