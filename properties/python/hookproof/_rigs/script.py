"""A rig spells each line as Python and runs that, so an exported script is just what was run."""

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

from hookproof._export.reproducer import Module

# As the engine numbers them.
STOCK, AUTOGRAD, COMPILE = 1, 2, 3
REFUSABLE = "with refusable():"


@dataclass(frozen=True)
class Line:
    keyword: str
    module: int
    # A flag that is off, and a name that is left out, are empty.
    words: dict[str, str]

    def __getitem__(self, slot: str) -> str:
        return self.words[slot]


def keywords(**arguments: object) -> str:
    """Those that are not false, each after a comma."""
    return "".join(f", {name}={value}" for name, value in arguments.items() if value)


def refusable(code: str) -> str:
    """One statement that the library may refuse openly. It comes last in its line's code."""
    return f"{REFUSABLE}\n    {code}"


class Spelling:
    """One library's Python for one program. Its module does not import that library.

    The code sees the names of the module `helpers`, which has a list `facts` and an exception
    `Refused`, and `device`. The line `enable cache` is spelled by the method `enable_cache`.
    """

    family: ClassVar[int]
    vocabulary: ClassVar[Collection[str]]
    helpers: ClassVar[str]
    framework: ClassVar[str] = "torch"

    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = modules

    @classmethod
    def supported(cls) -> Collection[str]:
        """The part of the vocabulary that the installed release can do. Programs use no other.

        This runs before any worker is forked, so it must not start a device or a backward pass.
        """
        return cls.vocabulary

    @classmethod
    def load_helpers(cls) -> ModuleType:
        return importlib.import_module(f"hookproof._rigs.{cls.helpers}")

    def opening(self) -> str:
        raise NotImplementedError

    def spell(self, line: Line) -> str:
        method = line.keyword.replace(" ", "_").replace("-", "_") + "_" * keyword.iskeyword(
            line.keyword
        )
        code: str = getattr(self, method)(line)
        return code

    def closing(self) -> tuple[str, str]:
        """A name that the opening made, and code for when all the other names have gone."""
        return "", ""


class ScriptRig:
    """What the engine calls."""

    def __init__(self, spelling: type[Spelling], modules: str, device: object) -> None:
        self._spelling = spelling([Module(**module) for module in json.loads(modules)])
        self._helpers = spelling.load_helpers()
        self._fresh = {**vars(self._helpers), "device": device}
        self._scope = dict(self._fresh)
        self._run(self._spelling.opening())

    def _run(self, code: str) -> None:
        # A compiler may ask for a function's source, and remember it by its file.
        file = f"<program {zlib.crc32(code.encode()):08x}>" if "class " in code else "<program>"
        linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
        exec(compile(code, file, "exec"), self._scope)

    def perform(self, line: str) -> bool:
        try:
            self._run(self._spelling.spell(Line(**json.loads(line))))
        except self._helpers.Refused:
            return False
        return True

    def close(self) -> None:
        name, code = self._spelling.closing()
        kept = {name: self._scope.get(name)}
        # A compiler keeps names of its own in a function's globals, and removes those itself.
        for own in [own for own in self._scope if not own.startswith("__")]:
            del self._scope[own]
        if code:
            self._scope.update(self._fresh | kept)
            self._run(code)

    def take_facts(self) -> list[Any]:
        facts, self._helpers.facts[:] = self._helpers.facts[:], []
        return list(facts)
