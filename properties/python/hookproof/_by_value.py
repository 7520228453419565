"""Pickles the code that only this process has, for another run of the same interpreter.

pickle saves a class or a function as its name. That fails for one defined inside a function, and
for one in a test's file it would import the file again and lose what the test has changed. So those
are saved whole, with the globals and the closures that they use.
"""

import builtins
import dataclasses
import enum
import functools
import importlib
import io
import marshal
import pickle
import site
import sys
import sysconfig
import types
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

# The id of a module or a class, and the name of one of its attributes.
Slot = tuple[int, str]
Reduced = tuple[Any, ...]

INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parent / "_"),
)
CACHED = type(functools.cache(len))
MADE_BY_THE_CLASS = (types.GetSetDescriptorType, types.MemberDescriptorType)
# dataclasses compares its markers, such as MISSING, by identity.
MARKERS = {
    id(value): name
    for name, value in vars(dataclasses).items()
    if type(value).__module__ == "dataclasses"
}


def namespace_of(owner: object) -> dict[str, Any]:
    """Like vars(), but it does not wake a module that imports its contents on first use."""
    try:
        return dict(object.__getattribute__(owner, "__dict__"))
    except AttributeError:
        return {}


def files_of_the_tests() -> set[str]:
    """The user's files that are on the call stack, and those that pytest would collect."""
    files = set()
    frame: types.FrameType | None = sys._getframe()
    while frame:
        files.add(frame.f_code.co_filename)
        frame = frame.f_back
    for name, module in list(sys.modules.items()):
        last = name.rpartition(".")[2]
        if last in ("__main__", "conftest") or last.startswith("test_") or last.endswith("_test"):
            files.add(str(namespace_of(module).get("__file__")))
    return {file for file in files if not file.startswith((*INSTALLED, "<", "None"))}


def _can_import(package: str) -> bool:
    """Whether an import would find the module that this process has under that name."""
    loaded = namespace_of(sys.modules.get(package)).get("__file__")
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(package, None)):
            return not (loaded and spec.origin) or Path(loaded) == Path(spec.origin)
    return False


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _submodules(module: types.ModuleType, names: Collection[str]) -> Iterator[types.ModuleType]:
    """Code that says `a.b.c` needs `a.b` to have been imported, though its global is only `a`."""
    for name in names:
        if child := sys.modules.get(f"{module.__name__}.{name}"):
            yield child
            if child.__name__ == f"{module.__name__}.{name}":
                yield from _submodules(child, names)


class Packer:
    """`patched` are the attributes whose values differ from what an import would give."""

    def __init__(self, test_files: Collection[str], patched: Collection[Slot]) -> None:
        self._test_files = test_files
        self._patched = patched
        self._can_import = functools.cache(_can_import)

    def is_importable(self, module: str) -> bool:
        """Whether the other interpreter gets this module by an import."""
        if module == "__main__" or module not in sys.modules:
            return False
        file = namespace_of(sys.modules[module]).get("__file__")
        return file not in self._test_files and self._can_import(module.partition(".")[0])

    def is_a_tests_function(self, value: object) -> bool:
        return type(value) is types.FunctionType and (
            value.__code__.co_filename in self._test_files
            or value.__globals__.get("__name__") == "__main__"
        )

    def has_name(self, value: type | types.FunctionType) -> bool:
        """Whether its name leads to it in the other interpreter too."""
        # functools.wraps gives a test's function the name of the one that it replaces.
        if self.is_a_tests_function(value):
            return False
        found: object = sys.modules.get(value.__module__)
        for part in value.__qualname__.split("."):
            if (id(found), part) in self._patched:
                return False
            found = getattr(found, part, None)
        return found is value and self.is_importable(value.__module__)

    def dumps(self, value: object) -> bytes:
        """For pickle.loads. Raises if the value holds something that cannot be saved."""
        file = io.BytesIO()
        _Pickler(file, self).dump(value)
        return file.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file)
        self._packer = packer
        self._homes: dict[int, _Home] = {}

    def reducer_override(self, obj: object) -> Any:  # noqa: ANN401
        if isinstance(obj, mock.NonCallableMock):
            raise pickle.PicklingError("a Mock cannot be copied to another process")
        if id(obj) in MARKERS:
            return getattr, (dataclasses, MARKERS[id(obj)])
        if isinstance(obj, types.FunctionType) and not self._packer.has_name(obj):
            return self._function(obj)
        if isinstance(obj, type) and _is_written_in_python(obj) and not self._packer.has_name(obj):
            return self._class(obj)
        if isinstance(obj, types.ModuleType):
            return self._module(obj)
        if isinstance(obj, types.CellType):
            return _new_cell, (), _contents(obj), None, None, _fill_cell
        if isinstance(obj, staticmethod | classmethod):
            return type(obj), (obj.__func__,)
        if isinstance(obj, property):
            return type(obj), (obj.fget, obj.fset, obj.fdel)
        if isinstance(obj, types.MappingProxyType):
            return _new_proxy, (dict(obj),)
        # pickle would save these two by name as well.
        if isinstance(obj, TypeVar) and not self._packer.is_importable(obj.__module__):
            return TypeVar, (obj.__name__,)
        if isinstance(obj, CACHED) and self._packer.is_a_tests_function(obj.__wrapped__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, _Home):
            return _stand_in, (obj.name, obj.file)
        return NotImplemented

    def _home(self, namespace: dict[str, Any]) -> "_Home":
        """One for each module, so that its functions still share their globals."""
        home = _Home(str(namespace.get("__name__")), namespace.get("__file__"))
        return self._homes.setdefault(id(namespace), home)

    def _module(self, module: types.ModuleType) -> Reduced:
        if self._packer.is_importable(module.__name__):
            return importlib.import_module, (module.__name__,)
        contents = {k: v for k, v in vars(module).items() if not k.startswith("__")}
        return _same, (self._home(vars(module)),), contents, None, None, _set_attributes

    def _function(self, function: types.FunctionType) -> Reduced:
        namespace, names = function.__globals__, set(_names_in(function.__code__))
        name = str(namespace.get("__name__"))
        home: object = sys.modules.get(name)
        used = {}
        if not (self._packer.is_importable(name) and vars(home) is namespace):
            home = self._home(namespace)
            used = {name: namespace[name] for name in sorted(names) if name in namespace}
        closed = [value for cell in function.__closure__ or () for value in _contents(cell)]
        modules = [value for value in (*used.values(), *closed) if type(value) is types.ModuleType]
        imports = [child for module in modules for child in _submodules(module, names)]
        own = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__")
        attributes = {name: getattr(function, name) for name in own} | vars(function)
        arguments = marshal.dumps(function.__code__), home, function.__closure__
        return _new_function, arguments, (used, attributes, imports), None, None, _fill_function

    def _class(self, cls: type) -> Reduced:
        if isinstance(cls, enum.EnumMeta):
            raise pickle.PicklingError(f"the enum {cls.__name__} is not in an importable module")
        early = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        early |= {
            name: vars(cls)[name] for name in ("__slots__", "__orig_bases__") if name in vars(cls)
        }
        attributes = {
            name: value
            for name, value in vars(cls).items()
            if not isinstance(value, MADE_BY_THE_CLASS)
            and name not in (*early, "_abc_impl", "__annotations__", "__annotate_func__")
        }
        # A program may pickle a hook, and that needs the hook's class to be found by its name.
        module = sys.modules.get(cls.__module__)
        is_global = namespace_of(module).get(cls.__qualname__) is cls
        has_stand_in = is_global and not self._packer.is_importable(cls.__module__)
        home = self._home(vars(module)) if has_stand_in else None
        arguments = type(cls), cls.__name__, cls.__bases__, early, home
        return _new_class, arguments, attributes, None, None, _set_attributes


def _is_written_in_python(cls: type) -> bool:
    is_on_the_heap, is_immutable = cls.__flags__ & 1 << 9, cls.__flags__ & 1 << 8
    return bool(is_on_the_heap and not is_immutable)


def _contents(cell: types.CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:  # Its variable has no value yet.
        return []


@dataclasses.dataclass
class _Home:
    """Is loaded as an empty module, which stands in for one that is not imported again."""

    name: str
    file: str | None


# The rest runs in the other interpreter. Each object is first made empty and then filled, since
# functions and classes refer to each other in cycles.


def _stand_in(name: str, file: str | None) -> types.ModuleType:
    module = types.ModuleType(name)
    module.__file__ = file
    # C code that imports a module, as the engine does, looks for these in its caller's globals.
    vars(module)["__builtins__"] = vars(builtins)
    if name == "__main__" or name not in sys.modules:
        sys.modules[name] = module
    return module


def _same(value: object) -> object:
    return value


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _new_proxy(contents: dict[str, object]) -> object:
    return types.MappingProxyType(contents)


def _new_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, contents: list[object]) -> None:
    if contents:
        cell.cell_contents = contents[0]


def _new_function(
    code: bytes, home: types.ModuleType, closure: tuple[types.CellType, ...] | None
) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), vars(home), closure=closure)


def _fill_function(
    function: types.FunctionType, state: tuple[dict[str, Any], dict[str, Any], object]
) -> None:
    used, attributes, _ = state
    function.__globals__.update(used)
    _set_attributes(function, attributes)


def _new_class(
    metaclass: Callable[..., type],
    name: str,
    bases: tuple[type, ...],
    early: dict[str, object],
    home: types.ModuleType | None,
) -> type:
    cls = metaclass(name, bases, early)
    if home:
        setattr(home, name, cls)
    return cls


def _set_attributes(owner: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)
