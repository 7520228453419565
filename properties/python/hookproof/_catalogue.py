"""The Python subjects. A library is imported only when its subject is used."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from types import ModuleType
from typing import Any

from hookproof import _architectures, _changes, _engine
from hookproof._adapter import Adapter
from hookproof._errors import BadUsage, Unavailable
from hookproof._library import Library
from hookproof._network.declaration import Network
from hookproof._network.derived import derived_of
from hookproof._scratch import scratch_for_the_command
from hookproof._shipped import SHIPPED, Shipped, pip_command
from hookproof._trying import exception_of_test

PACKAGE = Path(__file__).resolve().parent
# A wheel has the known bugs inside the package.
KNOWN = PACKAGE / "known" if (PACKAGE / "known").is_dir() else PACKAGE.parents[2] / "corpus/known"
# The folders of an earlier version, which come before even the folder of a user's file.
first_on_path: list[str] = []


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    # Returns None for a library that has only networks.
    find: Callable[[], type[Adapter] | Network | None]
    # For a subject that comes with hookproof: its libraries, in the order of its registries.
    libraries: tuple[Shipped, ...] = ()
    framework: Shipped = SHIPPED["torch"]
    is_sweep: bool = False
    # The subject is an architecture whose toggles are only tried alone.
    is_brief: bool = False
    # The subject's networks, once they have been loaded.
    loaded: list[Any] = field(default_factory=list)

    @property
    def is_framework(self) -> bool:
        return self.libraries == (self.framework,)

    def missing(self) -> dict[str, str]:
        """Returns the libraries that are not installed, each with its name on PyPI."""
        needed = (*self.libraries, self.framework)
        return {
            lib.name: lib.requirement for lib in needed if not importlib.util.find_spec(lib.name)
        }

    def describe(self) -> str:
        missing = self.missing()
        return f"{self.summary} (needs {', '.join(missing)})" if missing else self.summary

    def known_folders(self) -> list[str]:
        names = dict.fromkeys([*(library.name for library in self.libraries), self.name])
        # A user's network gets only the bugs that our own probes would meet on any model.
        folders = [KNOWN / name for name in (names if self.libraries else ["diffusers/probes"])]
        return [str(folder) if folder.is_dir() else "" for folder in folders]

    def upstream_folders(self) -> list[str]:
        return sorted(map(str, [*KNOWN.glob("*/networks"), *KNOWN.glob("architectures")]))

    def export_templates(self) -> list[str]:
        """Returns one text for each registry, or none unless every library has a template."""
        files = [resources.files(library.package) / "export.template" for library in self.libraries]
        if not all(file.is_file() for file in files):
            return []
        common = (PACKAGE / "export.template").read_text()
        return [common + file.read_text() for file in files]

    def write_test(self, program: str) -> str:
        from hookproof._scripts import script_for  # It imports torch.

        given, networks = json.loads(program), self.loaded[0]
        return script_for(networks.nets[given["network"]], networks.facts[given["network"]], given)

    try_test = staticmethod(exception_of_test)

    def derivation(self) -> tuple[bytes, float]:
        only = self.loaded[0].nets.get("") if self.loaded else None
        derived = derived_of(only) if only else None
        return (os.fsencode(derived.subject), derived.entered) if derived else (b"", 0)

    def members(self) -> list[str]:
        return _architectures.members(self.name)

    def member(self, name: bytes, is_brief: bool, trains: bool) -> "Entry":
        entry = architecture_entry(os.fsdecode(name), trains=trains)
        return dataclasses.replace(entry, is_brief=is_brief)

    def fingerprint(self) -> str:
        return _changes.fingerprint([PACKAGE, KNOWN, Path(_engine.__file__)])

    def changed_architectures(self) -> list[str]:
        if self.name not in ("transformers", "diffusers"):
            return []
        return _architectures.defined_in(self.name, [*_changes.markers])

    def load(self) -> object:
        if missing := self.missing():
            raise Unavailable(
                f"the {self.name} subject needs {' and '.join(missing)}, which cannot be found. "
                f"Install with: {pip_command(*missing.values())}"
            )
        try:
            with contextlib.redirect_stdout(sys.stderr):
                found = self.find()
                self.framework.import_library()
        except ImportError as error:
            cause = f"the {self.name} subject cannot use what is installed: {error}."
            if requirements := [library.requirement for library in self.libraries]:
                cause += f" Try: {pip_command('--upgrade', *requirements)}"
            raise Unavailable(cause) from error
        if isinstance(found, Network):
            derived = derived_of(found)
            return self.keep({"": found}, {"": "network"}, derived.libraries if derived else ())
        networks = None
        if len(self.libraries) == 1 and (profile := self.libraries[0].networks):
            models = importlib.import_module(f"hookproof._models.{self.name}")
            drawn = models.networks()
            stored = models.stored_networks() if hasattr(models, "stored_networks") else {}
            trained = models.trained_networks() if hasattr(models, "trained_networks") else {}
            profiles = dict.fromkeys(drawn, profile) | dict.fromkeys(stored, "")
            profiles |= dict.fromkeys(trained, "training")
            networks = self.keep(drawn | trained | stored, profiles, (self.name, *models.USES))
        if not found:
            return networks
        return Library(found, self.framework, networks, has_statements=self.is_framework)

    def keep(self, nets: dict[str, Network], profiles: dict[str, str], uses: Sequence[str]) -> Any:  # noqa: ANN401
        from hookproof._network.library import Networks  # It imports torch.

        self.loaded.append(Networks(nets, profiles, uses, self.is_brief, self.is_sweep))
        return self.loaded[0]


def is_subject(value: object) -> bool:
    is_adapter = isinstance(value, type) and issubclass(value, Adapter) and value is not Adapter
    return is_adapter or isinstance(value, Network)


def subject_in(module: ModuleType, name: str) -> type[Adapter] | Network:
    if not is_subject(vars(module).get(name)):
        found = ", ".join(key for key, value in vars(module).items() if is_subject(value))
        raise BadUsage(
            f"{module.__file__} has no hookproof.Network and no subclass of hookproof.Adapter "
            f"named '{name}'" + (f"; it has {found}" if found else "")
        )
    subject: type[Adapter] | Network = vars(module)[name]
    return subject


def entry_for(subject: Shipped) -> Entry:
    libraries = tuple(SHIPPED[name] for name in subject.name.split("+"))
    framework = SHIPPED[subject.framework]

    def find() -> type[Adapter] | Network | None:
        for library in (framework, *libraries):
            library.import_library()
        if not subject.adapter:
            return None
        return subject_in(importlib.import_module(f"{subject.package}.adapter"), subject.adapter)

    return Entry(subject.name, subject.summary, find, libraries, framework)


def architecture_entry(name: str, summary: str = "an architecture", trains: bool = True) -> Entry:
    is_sweep = _architectures.is_pattern(name)
    own = _architectures.WARMING_UP[name.partition(":")[0]] if is_sweep else name
    find = functools.partial(_architectures.network, own, training=trains)
    return Entry(name, summary, find, is_sweep=is_sweep)


ENTRIES = [entry_for(subject) for subject in SHIPPED.values()]
# These are only for the list of subjects.
FORMS = [
    architecture_entry("transformers:NAME", "a model type or class, or a sweep such as 'qwen*'"),
    architecture_entry("diffusers:NAME", "a model or pipeline class, or a sweep such as '*'"),
    architecture_entry("torch:NAME", "a layer of torch.nn, or a sweep"),
    architecture_entry("hf:CHECKPOINT", "the architecture of a checkpoint on the hub or on disk"),
]


def subject_in_file(path: Path, name: str) -> type[Adapter] | Network:
    # Let the file import the modules beside it, as a script can.
    sys.path.insert(len(first_on_path), str(path.resolve().parent))
    # The module gets a name of its own, since the file may be named after its library.
    spec = importlib.util.spec_from_file_location("_hookproof_adapter", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return subject_in(module, name)


def resolve(subject: bytes) -> Entry | None:
    """Returns an entry for an architecture, or for a user's FILE.py:NAME."""
    name = subject.decode(errors="replace")
    file, _, adapter = os.fsdecode(subject).rpartition(":")
    if not file.endswith(".py"):
        return architecture_entry(name) if _architectures.is_architecture(name) else None
    if not Path(file).is_file():
        raise BadUsage(f"there is no file {name.rpartition(':')[0]}")
    return Entry(name, "an adapter", functools.partial(subject_in_file, Path(file), adapter))


def host(arguments: Sequence[str], extra: Sequence[Entry] = ()) -> int:
    """Runs the command. It takes over the process's signals, so nothing should run after it."""
    # Python's own handler would only set a flag, which the engine never sees.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Importing a library may ask whether there is a GPU. By default torch starts CUDA to answer,
    # and then no fork can use the GPU.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    # Once a tokenizer has used its pool of threads, a fork would wait for that pool for ever.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.environ.setdefault("GLOG_minloglevel", "2")  # Paddle logs several lines for each program.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP would give advice in each rank.
    # Importing torchao or bitsandbytes lists the kernels that this machine cannot load.
    for name in ("torchao", "bitsandbytes", "torch.utils._pytree", "diffusers.quantizers"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # Programs may nest 512 hooks, and copying a chain takes a dozen frames for each.
    sys.setrecursionlimit(20_000)
    with scratch_for_the_command():
        return _engine.host(
            [os.fsencode(word) for word in arguments], [*extra, *ENTRIES, *FORMS], resolve
        )
