"""Finds the files that differ from an earlier version's, and which of them no program has run."""

import filecmp
import functools
import hashlib
import inspect
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType

from hookproof._errors import BadUsage
from hookproof._scratch import scratch_folder

# For each changed file, the marker that a worker creates once it has run one of its functions.
markers: dict[str, Path] = {}


def counterparts(folders: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """Yields each imported package or module that the earlier version has too, with that one."""
    for name, module in [*sys.modules.items()]:
        file = getattr(module, "__dict__", {}).get("__file__")
        if "." in name or not file or not name.isidentifier():
            continue
        own = Path(os.path.abspath(file))
        own = own.parent if own.name == "__init__.py" else own
        earlier = (
            Path(folder, own.name) for folder in folders if own.name.partition(".")[0] == name
        )
        yield from [(own, each) for each in earlier if each.exists()][:1]


def note_start(code: CodeType, _: int) -> object:
    # The body of a module or of a class runs on import, and shows nothing.
    if code.co_filename in markers and code.co_flags & inspect.CO_OPTIMIZED:
        markers[code.co_filename].touch()
    return sys.monitoring.DISABLE


def folders_of_libraries() -> list[Path]:
    libraries = map(sys.modules.get, ("transformers", "diffusers", "accelerate", "peft"))
    return [Path(str(module.__file__)).parent for module in libraries if module]


@functools.cache
def digest_of_libraries() -> str:
    """A checkout changes without a new version."""
    files = (file for folder in folders_of_libraries() for file in sorted(folder.rglob("*.py")))
    return f"{functools.reduce(lambda crc, file: zlib.crc32(file.read_bytes(), crc), files, 0):08x}"


def fingerprint(own: Sequence[Path]) -> str:
    """Returns a digest of the names, sizes and times of those files, and of the libraries'."""
    roots = [*own, *folders_of_libraries()]
    files = [file for root in roots for file in [root, *sorted(root.rglob("*"))]]
    marks = ((f, f.stat()) for f in files if f.suffix in (".py", ".hooks", ".so"))
    text = repr([(file, stat.st_size, stat.st_mtime_ns) for file, stat in marks])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def watch(folders: Sequence[bytes]) -> None:
    if markers:  # This is a fork that checks one of the changed architectures.
        return
    pairs = [*counterparts([*map(os.fsdecode, folders)])]
    if pairs and all(own.parent.resolve() == earlier.parent for own, earlier in pairs):
        raise BadUsage(
            f"both versions load {pairs[0][1]}, so nothing would be compared. --against takes the "
            "folder of the earlier version, and the present one must be found without it"
        )
    scratch = Path(scratch_folder())
    for own, earlier in pairs:
        for file in sorted(own.rglob("*.py")) if own.is_dir() else [own]:
            old = earlier / file.relative_to(own)
            if not (old.is_file() and filecmp.cmp(file, old, shallow=False)):
                markers[str(file)] = scratch / hashlib.sha256(bytes(file)).hexdigest()
    if markers and sys.version_info >= (3, 12):
        tool = next(number for number in (4, 3) if not sys.monitoring.get_tool(number))
        sys.monitoring.use_tool_id(tool, "hookproof's changed files")
        sys.monitoring.register_callback(tool, sys.monitoring.events.PY_START, note_start)
        sys.monitoring.set_events(tool, sys.monitoring.events.PY_START)


def not_run() -> list[bytes]:
    """Python before 3.12 cannot watch at no cost, so there a file has run if it was imported."""
    files = {getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]}
    imported = files if sys.version_info < (3, 12) else set()
    return [
        os.fsencode(f) for f, marker in markers.items() if not (marker.exists() or f in imported)
    ]
