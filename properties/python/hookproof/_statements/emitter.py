"""An Emitter turns each line of a program into Python code, and an EmittedSubject runs it."""

from __future__ import annotations

import importlib
import json
import keyword
import linecache
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

REFUSABLE = "with refusable():"


@dataclass(frozen=True)
class Module:
    """One declaration of a program."""

    path: str
    kind: str
    # False for a `share` or a `tie`, which declares no module of its own.
    real: bool
    # The modules whose weights this one holds too.
    ties: list[int]
    # For a `tie`: the module that holds the weight, and the one that owns it.
    tied: list[int]
    children: list[int]


@dataclass(frozen=True)
class Line:
    keyword: str
    module: int
    # A flag that is off, and a name that is left out, are empty.
    words: dict[str, str]

    def __getitem__(self, slot: str) -> str:
        return self.words[slot]


def keywords(**arguments: object) -> str:
    """Returns code for the arguments that are not false, each after a comma."""
    return "".join(f", {name}={value}" for name, value in arguments.items() if value)


def refusable(code: str) -> str:
    """Wraps a statement that the library may refuse. It must come last in its line's code."""
    return f"{REFUSABLE}\n    {code}"


class Emitter:
    """Writes one library's code for one program. Its Python module must not import that library.

    The code can use `device` and the names in the modules `helpers`, which include a list
    `observations` and an exception `Refused`. The line `enable cache` is written by the method
    `enable_cache`.
    """

    # The family's name in model/program/family.h.
    family: ClassVar[str]
    # See Capabilities and StatementDialect in model/program/rules.h. An unknown word is an error.
    words: ClassVar[Collection[str]]
    dialect: ClassVar[Collection[str]] = ()
    # The names of modules. One that begins with two dots is in the library's folder.
    helpers: ClassVar[Sequence[str]]
    framework: ClassVar[str] = "torch"
    # How an exported script names each device.
    devices: ClassVar[dict[str, str]] = {
        "cpu": 'torch.device("cpu")',
        "cuda": 'torch.device("cuda", 0)',
        "virtual": "hookproof.virtual_device()  # Any accelerator will do, such as a GPU.",
    }

    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = modules

    @classmethod
    def supported(cls) -> Collection[str]:
        """Returns those of `words` that the installed release can do. Programs use no others.

        This runs before any worker is forked, so it must not start a device or a backward pass.
        """
        return cls.words

    @classmethod
    def load_helpers(cls) -> list[ModuleType]:
        return [importlib.import_module(name, cls.__module__) for name in cls.helpers]

    def opening(self) -> str:
        raise NotImplementedError

    def emit(self, line: Line) -> str:
        method = line.keyword.replace(" ", "_").replace("-", "_") + "_" * keyword.iskeyword(
            line.keyword
        )
        code: str = getattr(self, method)(line)
        return code

    def closing(self) -> tuple[str, str]:
        """Returns a name that the opening made, and code to run once all other names are gone."""
        return "", ""


class EmittedSubject:
    """One program's subject, with the methods that the engine calls."""

    def __init__(self, emitter: type[Emitter], modules: str, device: object) -> None:
        self._emitter = emitter([Module(**module) for module in json.loads(modules)])
        self._fresh = {k: v for module in emitter.load_helpers() for k, v in vars(module).items()}
        self._fresh["device"] = device
        self._scope = dict(self._fresh)
        self._run(self._emitter.opening())

    def _run(self, code: str) -> None:
        # A compiler may ask for a function's source, and remember it by its file.
        file = f"<program {zlib.crc32(code.encode()):08x}>" if "class " in code else "<program>"
        linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
        exec(compile(code, file, "exec"), self._scope)

    def perform(self, line: str) -> bool:
        try:
            self._run(self._emitter.emit(Line(**json.loads(line))))
        except self._fresh["Refused"]:
            return False
        return True

    def close(self) -> None:
        name, code = self._emitter.closing()
        kept = {name: self._scope.get(name)}
        # A compiler keeps names of its own in a function's globals, and removes those itself.
        for own in [own for own in self._scope if not own.startswith("__")]:
            del self._scope[own]
        if code:
            self._scope.update(self._fresh | kept)
            self._run(code)

    def take_observations(self) -> list[Any]:
        taken = [*self._fresh["observations"]]
        self._fresh["observations"].clear()
        return taken
