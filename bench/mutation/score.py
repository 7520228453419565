"""Gives each mechanical fault a default check of 15 seconds, and counts those that exit 1.

Usage: score.py BUILD --seed N [--count N] [--upstream FOLDER] [--out FILE]

FOLDER holds checkouts of diffusers and accelerate at the installed releases. With it, each fault
also meets those libraries' own hook tests.
"""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from faults import Fault, draw, installed

SECONDS = 15
# This only ends a run that is stuck, which then counts as a miss for hookproof.
LIMIT_SECONDS = 300
UPSTREAM_TESTS = {
    "diffusers": ["tests/hooks"],
    "accelerate": ["tests/test_hooks.py", "tests/test_big_modeling.py", "tests/test_offload.py"],
}


def overlay(fault: Fault, folder: Path) -> dict[str, str]:
    """Links the package into the folder, with the one file changed. Returns the environment."""
    real, made = installed(fault.file).parents[fault.file.count("/")], folder
    *folders, name = fault.file.split("/")
    for part, following in zip(folders, [*folders[1:], name], strict=True):
        real, made = real / part, made / part
        made.mkdir()
        for entry in real.iterdir():
            if entry.name != following:
                (made / entry.name).symlink_to(entry)
    (made / name).write_text(fault.source, encoding="utf-8")
    # Otherwise the fault would be compiled into the real package's cache.
    return {**os.environ, "PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def run(command: list[str], folder: Path, environment: dict[str, str]) -> tuple[int | None, str]:
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            capture_output=True,
            timeout=LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None, ""
    return result.returncode, result.stdout.decode(errors="replace")


def check(build: Path, library: str, folder: Path, environment: dict[str, str]) -> dict[str, Any]:
    """Returns the exit status, and the start of the first new finding with its three suspects."""
    command = [str(build.resolve() / "hookproof"), "check", library, f"--seconds={SECONDS}"]
    command += ["--jobs=1"]
    status, report = run(command, folder, environment)
    first = re.search(r"^(Law .{0,120})(?s:.*?)^  tested ", report, re.M)
    suspects = (
        re.findall(r"^  (?:look at| {7}) (\S+), at (.*):\d+$", first[0], re.M) if first else []
    )
    return {
        "status": status,
        "finding": first[1] if first else "",
        "suspects": [f"{Path(file).name}:{function}" for function, file in suspects],
    }


def pytest_command(library: str, *more: str) -> list[str]:
    return [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        *UPSTREAM_TESTS[library],
        *more,
    ]


def failing_without_a_fault(library: str, upstream: Path) -> list[str]:
    """Returns the options that leave out the tests that fail anyway."""
    _, output = run(
        pytest_command(library, "-rfE"), upstream / library, {**os.environ, "HF_HUB_OFFLINE": "1"}
    )
    print(f"{library}'s own tests, without a fault: {output.splitlines()[-1]}", file=sys.stderr)
    if " passed" not in output:
        sys.exit(f"none of the tests in {upstream / library} passed")
    return [f"--deselect={name}" for name in re.findall(r"^(?:FAILED|ERROR) (\S+)", output, re.M)]


def score(
    fault: Fault, build: Path, upstream: Path | None, left_out: dict[str, list[str]]
) -> dict[str, Any]:
    library = fault.file.partition("/")[0]
    row = {name: value for name, value in dataclasses.asdict(fault).items() if name != "source"}
    with tempfile.TemporaryDirectory() as scratch:
        environment = overlay(fault, Path(scratch))
        row |= check(build, library, Path(scratch), environment)
        if upstream:
            command = pytest_command(library, "-x", *left_out[library])
            status, _ = run(command, upstream / library, {**environment, "HF_HUB_OFFLINE": "1"})
            row["upstream"] = status != 0
    print(json.dumps(row), file=sys.stderr, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--upstream", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.json"))
    given = parser.parse_args()
    for library in UPSTREAM_TESTS:
        with tempfile.TemporaryDirectory() as scratch:
            if check(given.build, library, Path(scratch), {**os.environ})["status"] != 0:
                sys.exit(
                    f"`check {library}` fails even without a fault, so a score would mean nothing"
                )
    libraries = UPSTREAM_TESTS if given.upstream else ()
    left_out = {library: failing_without_a_fault(library, given.upstream) for library in libraries}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = draw(given.seed, given.count)
        rows = [*pool.map(lambda f: score(f, given.build, given.upstream, left_out), faults)]
    given.out.write_text(json.dumps({"seed": given.seed, "faults": rows}, indent=1) + "\n")
    print(f"{sum(row['status'] == 1 for row in rows)} of {len(rows)} faults were caught.")


if __name__ == "__main__":
    main()
