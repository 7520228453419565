"""Runs hookproof with each of several Pythons, which have different releases of the libraries.

Usage: matrix.py known HOOKPROOF PYTHON...
           Compares the known bugs' `versions:` lines with what each release does.
       matrix.py clean HOOKPROOF SUBJECT PYTHON...
           Requires a default check of the subject to exit 0.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

KNOWN = Path(__file__).resolve().parents[1] / "corpus/known"
SUBJECTS = ("diffusers", "diffusers+accelerate")
# A count of programs, unlike a time, gives the same search on every machine.
PROGRAMS = 3000
# This only ends a command that is stuck.
LIMIT_SECONDS = 1200


def claimed_law(file: Path, version: str) -> str | None:
    """The law that the file says it breaks on that release of diffusers."""
    text = file.read_text(encoding="utf-8")
    law = re.search(r"^# Law `(\w+)`", text, re.M)
    versions = re.search(r"^# versions:.*diffusers (.*)", text, re.M)
    return law[1] if law and versions and version in versions[1].split(", ") else None


def problems_in(hookproof: str, python: str, subject: str) -> list[str]:
    result = subprocess.run(
        [hookproof, "replay", str(KNOWN / subject), "--subject", subject, "--no-known", "--json"],
        env={**os.environ, "HOOKPROOF_PYTHON": python},
        stdout=subprocess.PIPE,
        check=False,
        timeout=LIMIT_SECONDS,
    )
    if result.returncode > 1:
        return [f"{subject} could not be checked with {python}"]
    report = json.loads(result.stdout)
    version = report["versions"]["diffusers"]
    laws = {finding["file"]: finding["law"] for finding in report["findings"]}
    problems = []
    for file in sorted((KNOWN / subject).glob("*.hooks")):
        law = laws.get(str(file))
        print(f"diffusers {version:8} {law or '-':8} {subject}/{file.stem}")
        if law != claimed_law(file, version):
            problems.append(f"{file.name} says otherwise of {version}")
    return problems


def compare_known(hookproof: str, pythons: Sequence[str]) -> int:
    problems = [
        problem
        for python in pythons
        for subject in SUBJECTS
        for problem in problems_in(hookproof, python, subject)
    ]
    print("\n".join(problems) or "Each bug is in just the versions that its file names.")
    return 1 if problems else 0


def require_clean(hookproof: str, subject: str, pythons: Sequence[str]) -> int:
    failed = []
    for python in pythons:
        command = [hookproof, "check", subject, f"--programs={PROGRAMS}", "--seed=1"]
        command += ["--out", tempfile.mkdtemp(prefix="hookproof-matrix-")]
        print(f"HOOKPROOF_PYTHON={shlex.quote(python)} {shlex.join(command)}", flush=True)
        env = {**os.environ, "HOOKPROOF_PYTHON": python}
        status = subprocess.run(command, env=env, check=False, timeout=LIMIT_SECONDS).returncode
        if status != 0:
            failed.append(f"check {subject} exited {status} with {python}")
    print("\n".join(failed) or f"Each check of {subject} exited 0.")
    return 1 if failed else 0


def main() -> int:
    match sys.argv[1:]:
        case ["known", hookproof, *pythons] if pythons:
            return compare_known(hookproof, pythons)
        case ["clean", hookproof, subject, *pythons] if pythons:
            return require_clean(hookproof, subject, pythons)
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
