"""Compares the known bugs' `versions:` lines with what each of several Pythons has.

Usage: matrix.py HOOKPROOF PYTHON...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

KNOWN = Path(__file__).resolve().parents[1] / "corpus/known"
SUBJECTS = ("diffusers", "diffusers+accelerate")


def claimed_versions(file: Path) -> list[str]:
    line = re.search(r"^# versions:.*diffusers (.*)", file.read_text(encoding="utf-8"), re.M)
    return line[1].split(", ") if line else []


def problems_in(hookproof: str, python: str, subject: str) -> list[str]:
    """Each check replays the known bugs, and then searches past those that are present."""
    with tempfile.TemporaryDirectory() as out:
        result = subprocess.run(
            [hookproof, "check", subject, "--programs=3000", "--seed=1", "--json", "--out", out],
            env={**os.environ, "HOOKPROOF_PYTHON": python},
            stdout=subprocess.PIPE,
            check=False,
        )
    if result.returncode > 1:
        return [f"{subject} could not be checked with {python}"]
    report = json.loads(result.stdout)
    version = report["versions"]["diffusers"]
    present = {finding["known_as"] for finding in report["findings"]}
    problems = [
        f"{subject} {version} has a new finding:\n{finding['program']}"
        for finding in report["findings"]
        if not finding["known"]
    ]
    for file in sorted((KNOWN / subject).glob("*.hooks")):
        has = str(file) in present
        print(f"diffusers {version:8} {'present' if has else 'absent':8} {subject}/{file.stem}")
        if has != (version in claimed_versions(file)):
            problems.append(f"{file.name} says otherwise of {version}")
    return problems


def main() -> int:
    hookproof, *pythons = sys.argv[1:]
    problems = [
        problem
        for python in pythons
        for subject in SUBJECTS
        for problem in problems_in(hookproof, python, subject)
    ]
    print("\n".join(problems) or "Each bug is in just the versions that its file names.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
