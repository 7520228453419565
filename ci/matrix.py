"""Compares the known bugs' `versions:` lines with what each of several Pythons has.

Usage: matrix.py HOOKPROOF PYTHON...
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

KNOWN = Path(__file__).resolve().parents[1] / "corpus/known"
SUBJECTS = ("diffusers", "diffusers+accelerate")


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
