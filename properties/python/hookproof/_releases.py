"""The oldest release of each library that hookproof can check. docs/libraries.md lists them."""

import contextlib
import importlib
import importlib.metadata
import re
import shlex
import sys

from hookproof._errors import Unavailable

# By the name that is imported. ci/matrix runs on each of these releases.
OLDEST = {"torch": "2.4", "diffusers": "0.35", "accelerate": "0.26", "paddle": "2.6"}
# On PyPI, where the name differs.
PROJECTS = {"paddle": "paddlepaddle"}


def project_of(package: str) -> str:
    return PROJECTS.get(package, package)


def pip_command(*arguments: str) -> str:
    """A line to paste, which installs into the Python that is running."""
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])


def series(version: str) -> tuple[int, ...]:
    """Returns (2, 5) for "2.5.1+cpu" and for "2.5.0a0", and () for text that is no version."""
    match = re.match(r"(\d+)\.(\d+)", version)
    return tuple(map(int, match.groups())) if match else ()


def refuse_if_old(package: str, version: str) -> None:
    # A build from source may have no version, or 0.0.0 as Paddle's has. It is not an old release.
    if any(series(version)) and series(version) < series(OLDEST[package]):
        upgrade = pip_command(f"{project_of(package)}>={OLDEST[package]}")
        raise Unavailable(
            f"{package} {version} is too old: the oldest release that hookproof supports is "
            f"{OLDEST[package]}. Upgrade with: {upgrade}"
        )


def import_supported(package: str) -> None:
    """Imports one of the packages in OLDEST, and raises Unavailable if its release is older."""
    try:
        module = importlib.import_module(package)
    except Exception:
        # An old release often cannot be imported beside newer packages, so its age is the cause.
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            refuse_if_old(package, importlib.metadata.version(project_of(package)))
        raise
    # The module knows better than the installed metadata, since it may be a checkout.
    refuse_if_old(package, str(getattr(module, "__version__", "")))
