"""Puts an earlier version of a library first on the path, in the process that runs that version."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hookproof import _engine, _virtual
from hookproof._architectures import is_architecture
from hookproof._catalogue import Entry, first_on_path
from hookproof._errors import INSTALLED, BadUsage, Unavailable
from hookproof._scratch import scratch_folder

# The script for a fresh interpreter. It loads the engine by path, as it may be in a build folder.
LOAD_ENGINE = """
import json, os, sys
sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(3))  # 1 would mean a finding.
engine, sys.path[:], built = json.loads(sys.argv.pop(1))
import importlib.util
spec = importlib.util.spec_from_file_location("hookproof._engine", engine)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("hookproof._virtual").built.update(built)
"""
OWN_ROOT = Path(__file__).resolve().parents[1]
# The checkout of `--against-rev`, with the folder that holds the revision's files.
copies: dict[Path, Path] = {}


def fresh_interpreter(script: str) -> list[str]:
    """Returns a command that runs the script with this process's path and engine."""
    settings = json.dumps([_engine.__file__, [*map(str, sys.path)], _virtual.built])
    flags = ["-B"] if sys.dont_write_bytecode else []
    return [sys.executable, *flags, "-c", LOAD_ENGINE + script, settings]


def fresh_command(entry: Entry) -> list[bytes]:
    if not (entry.libraries or ".py:" in entry.name or is_architecture(entry.name)):
        raise BadUsage(
            "the earlier version runs in another process, which must be able to import the "
            "subject. Define it at the top level of a file"
        )
    script = "from hookproof.__main__ import main\nsys.exit(main())"
    return [*map(os.fsencode, fresh_interpreter(script))]


def git(folder: Path, *arguments: str, **variables: str) -> str | None:
    """Returns what it prints, or None if it fails."""
    if not shutil.which("git"):
        raise Unavailable("--against-rev needs git, which cannot be found")
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


def root_of(package: str) -> list[Path]:
    """Returns the folder that the package would be imported from, even by an editable install."""
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    if spec is None or not spec.has_location:
        return []
    folder = Path(str(spec.origin)).resolve().parent
    return [folder.parent if spec.submodule_search_locations else folder]


def source_roots(entry: Entry) -> list[Path]:
    """Returns the folders that the library under test may be imported from."""
    if entry.libraries:
        return [root for library in entry.libraries for root in root_of(library.name)]
    if is_architecture(entry.name):
        kind = entry.name.partition(":")[0]
        libraries = ("transformers", "diffusers") if kind == "hf" else (kind,)
        return [root for library in libraries for root in root_of(library)]
    roots = [Path(entry.name.rpartition(":")[0]).resolve().parent]
    roots += [Path(folder).resolve() for folder in sys.path]
    nearby = [*Path().glob("*/__init__.py"), *Path().glob("src/*/__init__.py")]
    roots += [root for file in nearby for root in root_of(file.parent.name)]
    installed = [Path(folder).resolve() for folder in INSTALLED]
    return [r for r in roots if r != OWN_ROOT and not any(map(r.is_relative_to, installed))]


def checkout_among(roots: list[Path]) -> tuple[Path, list[Path]]:
    """Returns a checkout, and the roots whose files it tracks. That of the working folder wins."""
    checkouts: dict[Path, list[Path]] = {}
    for root in dict.fromkeys(roots):
        if root.is_dir() and git(root, "ls-files", "--", "*.py"):
            top = Path(git(root, "rev-parse", "--show-toplevel") or "").resolve()
            checkouts.setdefault(top, []).append(root)
    here = [top for top in checkouts if Path.cwd().is_relative_to(top)]
    if len(chosen := here or [*checkouts]) == 1:
        return chosen[0], checkouts[chosen[0]]
    if chosen:
        raise BadUsage(
            f"--against-rev could mean any of {', '.join(map(str, chosen))}. Run it in the "
            "library's checkout, or use --against with a folder"
        )
    raise BadUsage(
        f"--against-rev needs the library to be imported from a git checkout, and it comes from "
        f"{' or '.join(map(str, dict.fromkeys(roots))) or 'nowhere'}. Install the checkout with "
        "`pip install -e`, or put it on PYTHONPATH"
    )


def check_out(entry: Entry, revision: str) -> list[str]:
    """Copies the revision's files without touching the checkout, and returns their roots."""
    top, roots = checkout_among(source_roots(entry))
    tree = git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    if not tree:
        raise BadUsage(f"{top} has no revision '{revision}'. In a shallow clone, fetch it first")
    copy = Path(scratch_folder())
    for command in (["read-tree", tree], ["checkout-index", "--all", f"--prefix={copy}/files/"]):
        if git(top, *command, GIT_INDEX_FILE=str(copy / "index")) is None:
            raise Unavailable(f"git could not copy the files of '{revision}' from {top}")
    copies[top] = copy / "files"
    return [str(copy / "files" / root.relative_to(top)) for root in roots]


def use(entry: Entry, folder: bytes, revision: bytes) -> None:
    if folder:
        first_on_path[:] = [str(Path(os.fsdecode(folder)).resolve())]
    else:
        first_on_path[:] = check_out(entry, os.fsdecode(revision))
    sys.path[:0] = first_on_path
    importlib.invalidate_caches()


def folders_in_use() -> list[bytes]:
    """With a wrong folder, both processes would run the same code, and any change would pass."""
    files = [vars(module).get("__file__") or "" for module in [*sys.modules.values()] if module]
    if not any(file.startswith(folder + os.sep) for file in files for folder in first_on_path):
        raise BadUsage(
            f"nothing was imported from {' or '.join(first_on_path)}. It must be the folder that "
            "holds the library's package, such as a checkout's `src`"
        )
    for name, module in [*sys.modules.items()]:
        file = getattr(module, "__dict__", {}).get("__file__")
        if (
            file
            and name != "_hookproof_adapter"
            and (own := earlier_file(name, Path(os.path.abspath(file))))
        ):
            raise BadUsage(
                f"both versions load {file}, so its change would not be compared. The earlier "
                f"version should load {own}. Do not put that file's folder on sys.path from your "
                "own code. Install it with `pip install -e`, or put it on PYTHONPATH"
            )
    return [*map(os.fsencode, first_on_path)]


def earlier_file(name: str, loaded: Path) -> Path | None:
    """Returns the earlier version's own file for a module, if it has loaded another instead."""
    if any(map(loaded.is_relative_to, first_on_path)):
        return None
    inside = Path(*loaded.parts[-name.count(".") - 1 - (loaded.name == "__init__.py") :])
    found = [Path(folder, inside) for folder in first_on_path]
    found += [
        copy / loaded.relative_to(top) for top, copy in copies.items() if loaded.is_relative_to(top)
    ]
    is_ours = name.partition(".")[0] == "hookproof"
    differs = (own for own in found if own.is_file() and own.read_bytes() != loaded.read_bytes())
    return None if is_ours or not loaded.is_file() else next(differs, None)
