"""The Python subjects. A library is imported only when its subject is used."""

import contextlib
import gc
import importlib
import importlib.util
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass

from hookproof.errors import Unavailable


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    module: str
    packages: tuple[str, ...]

    def missing(self) -> list[str]:
        return [name for name in self.packages if importlib.util.find_spec(name) is None]

    def install_command(self) -> str:
        return shlex.join([sys.executable, "-m", "pip", "install", *self.missing()])

    def describe(self) -> str:
        missing = self.missing()
        return f"{self.summary} (needs {', '.join(missing)})" if missing else self.summary

    def load(self, device: str) -> object:
        if missing := self.missing():
            raise Unavailable(
                f"the {self.name} subject needs {' and '.join(missing)}, which cannot be found. "
                f"Install with: {self.install_command()}"
            )
        try:
            with contextlib.redirect_stdout(sys.stderr):
                library = importlib.import_module(self.module).Library(device)
        except ImportError as error:
            upgrade = [sys.executable, "-m", "pip", "install", "--upgrade", self.packages[0]]
            raise Unavailable(
                f"the {self.name} subject cannot use what is installed: {error}. "
                f"Try: {shlex.join(upgrade)}"
            ) from error
        # Or every full collection would visit, and copy into the worker, all that torch imported.
        gc.freeze()
        return library


ENTRIES = (
    Entry(
        name="diffusers",
        summary="the installed diffusers' HookRegistry",
        module="hookproof.diffusers_subject",
        packages=("diffusers", "torch"),
    ),
)


def subjects() -> list[tuple[str, str, Callable[[str], object]]]:
    return [(entry.name, entry.describe(), entry.load) for entry in ENTRIES]
