"""The subjects that come with hookproof, and which of their releases can be checked."""

import contextlib
import importlib
import importlib.metadata
import re
import shlex
import sys
from dataclasses import dataclass

from hookproof._errors import Unavailable


def pip_command(*arguments: str) -> str:
    """Returns a command that the user can paste to install into the running Python."""
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])


def series(version: str) -> tuple[int, ...]:
    """Returns (2, 5) for "2.5.1+cpu" and for "2.5.0a0", and () for text that is no version."""
    match = re.match(r"(\d+)\.(\d+)", version)
    return tuple(map(int, match.groups())) if match else ()


def version_of(package: str) -> str:
    """Prefers the imported module's version to the installed one, since it may be a checkout."""
    if version := getattr(sys.modules.get(package), "__version__", None):
        return str(version)
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "unknown"


@dataclass(frozen=True)
class Shipped:
    # The name that is imported. A subject for two libraries has both names, joined by "+".
    name: str
    summary: str
    # The name of its Adapter, which in lower case is also that of its folder in `_registries`.
    adapter: str = ""
    # The oldest release that can be checked. docs/libraries.md lists it, and ci/matrix runs it.
    oldest: str = "0.0"
    # The name on PyPI, if it differs.
    project: str = ""
    # The library whose folder has `network.py`, which builds the modules, and `statements.py`.
    framework: str = "torch"
    # The profile that draws its networks, if `hookproof._models` has a module of its name.
    networks: str = ""

    @property
    def requirement(self) -> str:
        return self.project or self.name

    @property
    def package(self) -> str:
        return f"hookproof._registries.{self.adapter.lower()}".removesuffix(".")

    def refuse_if_old(self, version: str) -> None:
        # A build from source may have no version, or 0.0.0 as Paddle's has. It is not old.
        if any(series(version)) and series(version) < series(self.oldest):
            upgrade = pip_command(f"{self.requirement}>={self.oldest}")
            raise Unavailable(
                f"{self.name} {version} is too old: the oldest release that hookproof supports is "
                f"{self.oldest}. Upgrade with: {upgrade}"
            )

    def import_library(self) -> None:
        """Imports the library, and raises Unavailable if its release is too old."""
        try:
            module = importlib.import_module(self.name)
        except Exception:
            # An old release often cannot be imported beside newer packages. Report its age then.
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                self.refuse_if_old(importlib.metadata.version(self.requirement))
            raise
        # Prefer the module's version to the installed metadata, since it may be a checkout.
        self.refuse_if_old(str(getattr(module, "__version__", "")))


SUBJECTS = (
    Shipped(
        "diffusers",
        "the installed diffusers' HookRegistry",
        "Diffusers",
        oldest="0.35",
        networks="stock",
    ),
    Shipped(
        "accelerate",
        "the installed accelerate's model hooks",
        "Accelerate",
        oldest="0.26",
        networks="device",
    ),
    Shipped("diffusers+accelerate", "both of those on the same modules", "Mixed"),
    Shipped(
        "transformers",
        "the installed transformers' features, on its own models",
        oldest="4.56",
        networks="stock",
    ),
    Shipped(
        "peft",
        "the installed peft's adapters, on transformers' models",
        oldest="0.15",
        networks="stock",
    ),
    Shipped(
        "torch",
        "the installed torch's hooks, eager and compiled",
        "Torch",
        oldest="2.4",
        networks="training",
    ),
    Shipped(
        "paddle",
        "the installed Paddle's hooks, eager and static",
        "Paddle",
        oldest="2.6",
        project="paddlepaddle",
        framework="paddle",
    ),
)
SHIPPED = {subject.name: subject for subject in SUBJECTS}
