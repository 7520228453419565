"""The Python subjects. A library is imported only when its subject is used."""

import contextlib
import functools
import importlib
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from hookproof import _engine
from hookproof._adapter import Adapter
from hookproof._errors import BadUsage, Unavailable
from hookproof._export import lines
from hookproof._export.script import spell
from hookproof._releases import import_supported, pip_command, project_of
from hookproof._rigs.catalogue import spellings_of

PACKAGE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    find_adapter: Callable[[], type[Adapter]]
    # The libraries of a subject that comes with hookproof, in the order of its registries.
    registries: tuple[str, ...] = ()
    framework: str = "torch"

    def missing(self) -> list[str]:
        packages = dict.fromkeys((*self.registries, self.framework))
        return [name for name in packages if importlib.util.find_spec(name) is None]

    def describe(self) -> str:
        missing = self.missing()
        return f"{self.summary} (needs {', '.join(missing)})" if missing else self.summary

    def known_folders(self) -> list[str]:
        # A wheel has them inside the package.
        top = PACKAGE / "known"
        if not top.is_dir():
            top = PACKAGE.parents[2] / "corpus/known"
        together = [self.name] if len(self.registries) > 1 else []
        return [str(top / name) for name in (*self.registries, *together)]

    def spell(self, reproducer: str) -> str:
        return spell(reproducer, self.registries)

    def spell_lines(self, reproducer: str) -> str:
        return lines.spell(reproducer, spellings_of(self.name))

    def load(self) -> object:
        if missing := self.missing():
            raise Unavailable(
                f"the {self.name} subject needs {' and '.join(missing)}, which cannot be found. "
                f"Install with: {pip_command(*map(project_of, missing))}"
            )
        try:
            with contextlib.redirect_stdout(sys.stderr):
                adapter = self.find_adapter()
                import_supported(self.framework)
        except ImportError as error:
            cause = f"the {self.name} subject cannot use what is installed: {error}."
            if self.registries:
                cause += f" Try: {pip_command('--upgrade', *map(project_of, self.registries))}"
            raise Unavailable(cause) from error
        return importlib.import_module("hookproof._library").Library(
            adapter, spellings_of(self.name), self.framework
        )


def adapter_in(module: ModuleType, name: str) -> type[Adapter]:
    def is_adapter(value: object) -> bool:
        return isinstance(value, type) and issubclass(value, Adapter) and value is not Adapter

    if not is_adapter(vars(module).get(name)):
        found = ", ".join(key for key, value in vars(module).items() if is_adapter(value))
        raise BadUsage(
            f"{module.__file__} has no subclass of hookproof.Adapter named '{name}'"
            + (f"; it has {found}" if found else "")
        )
    adapter: type[Adapter] = vars(module)[name]
    return adapter


def shipped(name: str, summary: str, module: str, adapter: str, framework: str = "torch") -> Entry:
    registries = tuple(name.split("+"))

    def find() -> type[Adapter]:
        for package in (framework, *registries):
            import_supported(package)
        return adapter_in(importlib.import_module(f"hookproof._subjects.{module}"), adapter)

    return Entry(name, summary, find, registries, framework)


ENTRIES = (
    shipped("diffusers", "the installed diffusers' HookRegistry", "diffusers", "Diffusers"),
    shipped("accelerate", "the installed accelerate's model hooks", "accelerate", "Accelerate"),
    shipped("diffusers+accelerate", "both of those on the same modules", "mixed", "Mixed"),
    shipped("torch", "the installed torch's hooks, eager and compiled", "torch", "Torch"),
    shipped(
        "paddle", "the installed Paddle's hooks, eager and static", "paddle", "Paddle", "paddle"
    ),
)


def adapter_in_file(path: Path, name: str) -> type[Adapter]:
    # As for a script, so that it can import what lies beside it.
    sys.path.insert(0, str(path.resolve().parent))
    # Under a name of its own, since the file may be called after the library that it adapts.
    spec = importlib.util.spec_from_file_location("_hookproof_adapter", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return adapter_in(module, name)


def resolve(subject: bytes) -> Entry | None:
    """A user's adapter, as FILE.py:CLASS."""
    name = subject.decode(errors="replace")
    file, _, adapter = os.fsdecode(subject).rpartition(":")
    if not file.endswith(".py"):
        return None
    if not Path(file).is_file():
        raise BadUsage(f"there is no file {name.rpartition(':')[0]}")
    return Entry(name, "an adapter", functools.partial(adapter_in_file, Path(file), adapter))


def host(arguments: Sequence[str], extra: Sequence[Entry] = ()) -> int:
    """Runs the command. It takes over the process's signals, so nothing should run after it."""
    # Python would only note the signal, and the engine would never see it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Importing a library may ask whether there is a GPU, and after the usual way of answering no
    # fork can use one.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    os.environ.setdefault("GLOG_minloglevel", "2")  # Paddle logs several lines for each program.
    # Programs may nest 512 hooks, and copying a chain takes a dozen frames for each.
    sys.setrecursionlimit(20_000)
    return _engine.host([os.fsencode(word) for word in arguments], [*extra, *ENTRIES], resolve)
