"""Counts the known causes that a search finds again when it is not told of them.

Usage: known_causes.py BUILD [--seeds N] [--first-seed K] [--seconds S] [SUBJECT...]
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

KNOWN = Path(__file__).resolve().parents[1] / "corpus/known"
SUBJECTS = ["diffusers", "accelerate", "transformers", "peft"]


def findings_of(build: Path, *arguments: object) -> list[dict[str, Any]]:
    command = [str(build / "hookproof"), *map(str, arguments), "--json"]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode not in (0, 1):
        raise SystemExit(run.stderr)
    findings: list[dict[str, Any]] = json.loads(run.stdout)["findings"]
    return findings


def causes_in(findings: list[dict[str, Any]]) -> list[str]:
    """An entry's first witness is named after its cause. Other findings have an empty name."""
    return [Path(finding["known_as"] or "").stem for finding in findings]


def score(build: Path, subject: str, seeds: range, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            search = ["--no-known", f"--seconds={seconds}", f"--seed={seed}"]
            findings_of(build, "check", subject, *search, f"--out={scratch}/{seed}")
        # Every search lists the known bugs that the installed release has.
        listed = findings_of(build, "check", subject, "--seconds=1", f"--out={scratch}/new")
        present = set(causes_in(listed)) - {""}
        # The known list says which cause each finding has.
        judged = findings_of(
            build, "replay", *(f"{scratch}/{s}" for s in seeds), "--subject", subject
        )
    found: dict[int, set[str]] = {seed: set() for seed in seeds}
    for finding, cause in zip(judged, causes_in(judged), strict=True):
        found[int(Path(finding["file"]).relative_to(scratch).parts[0])].add(cause)
    counts = sorted(len(causes & present) for causes in found.values())
    missed = Counter(cause for causes in found.values() for cause in present - causes)
    print(
        f"| {subject} | {len(present)} | {counts[0]} to {counts[-1]} "
        f"| {counts.count(len(present))} of {len(seeds)} "
        f"| {', '.join(f'`{cause}` ({n})' for cause, n in missed.most_common())} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("subjects", nargs="*", default=SUBJECTS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_intermixed_args()
    print("| Subject | Causes | Found | Seeds that find all | Missed, and on how many seeds |")
    print("|---|---|---|---|---|")
    for subject in options.subjects:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        score(options.build, subject, seeds, options.seconds)
