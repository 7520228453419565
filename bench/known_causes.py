"""Counts the known causes that a search finds again when it is not told of them.

Usage: known_causes.py BUILD [--seeds N] [--first-seed K] [--seconds S] [SUBJECT...]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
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


def cause_of(witness: str) -> str:
    named = re.search(r"^# cause: *([^\s#]+)", Path(witness).read_text(encoding="utf-8"), re.M)
    return named[1] if named else Path(witness).stem


def exception_of(finding: dict[str, Any]) -> tuple[str, str] | None:
    """Returns the message of an exception, and the library's function that is first to look at."""
    has_both = " threw " in finding["fails"] and finding["suspects"]
    return (finding["message"], finding["suspects"][0]["function"]) if has_both else None


def present_causes(build: Path, subject: str) -> tuple[set[str], dict[object, str]]:
    """Returns the causes that the installed release has, and the exceptions that only one gives."""
    failing = findings_of(build, "replay", KNOWN / subject, "--subject", subject, "--no-known")
    causes = defaultdict(set)
    for finding in failing:
        causes[exception_of(finding)].add(cause_of(finding["file"]))
    own: dict[object, str] = {e: min(of) for e, of in causes.items() if e and len(of) == 1}
    return set().union(*causes.values()), own


def score(build: Path, subject: str, seeds: range, seconds: float) -> None:
    present, by_exception = present_causes(build, subject)
    found: dict[int, set[str]] = {seed: set() for seed in seeds}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            search = ["--no-known", f"--seconds={seconds}", f"--seed={seed}"]
            # The known list names only the first known bug that a program meets.
            for finding in findings_of(build, "check", subject, *search, f"--out={scratch}/{seed}"):
                found[seed].add(by_exception.get(exception_of(finding), ""))
        # The known list says which cause each finding has.
        judged = findings_of(build, "replay", scratch, "--subject", subject)
    for finding in judged:
        if finding["known_as"]:
            seed = int(Path(finding["file"]).relative_to(scratch).parts[0])
            found[seed].add(cause_of(finding["known_as"]))
        else:
            print(
                f"This is no known bug:\n{finding['program']}{finding['message']}", file=sys.stderr
            )
    counts = sorted(len(causes & present) for causes in found.values())
    missed = Counter(cause for causes in found.values() for cause in present - causes)
    print(
        f"| {subject} | {len(present)} | {sum(counts) / len(counts) / len(present):.0%} "
        f"| {', '.join(f'`{cause}` ({n})' for cause, n in missed.most_common())} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("subjects", nargs="*", default=SUBJECTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_intermixed_args()
    print("| Subject | Causes | Found, as a mean | Missed, and on how many seeds |")
    print("|---|---|---|---|")
    for subject in options.subjects:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        score(options.build, subject, seeds, options.seconds)
