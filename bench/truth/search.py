"""Searches each release of bugs.toml with no hint, and says which of its bugs were found.

Usage: search.py BUILD --seed N [--keep FOLDER] [--by hookproof | loop | hypothesis] [--unread]

A finding is a bug's if it matches the bug's pattern in signs.toml, and if the release that has the
fix does not fail on its program in the same way. The baselines are those of
network_baselines.py, and hookproof replays what they find to give it a message.
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

HERE = Path(__file__).resolve().parent
SECONDS = 60
TOOLS = ("hookproof", "loop", "hypothesis")
HYPOTHESIS = "hypothesis==6.177.3"


def python_for(requirements: list[str]) -> str:
    if not requirements:
        return sys.executable
    script = f'source "{HERE}/../../ci/setup" && use_environment && python_with "$@"'
    return subprocess.check_output(["bash", "-c", script, "-", *requirements], text=True).strip()


@functools.cache
def python_of(environment: str) -> str:
    return python_for(read("bugs")["environments"][environment])


def hookproof(build: Path, python: str, *arguments: str) -> dict[str, Any]:
    command = [str(build / "hookproof"), *arguments, "--no-known", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        environment = {**os.environ, "HOOKPROOF_PYTHON": python}
        result = subprocess.run(
            command, cwd=scratch, env=environment, capture_output=True, check=False
        )
    if not result.stdout:
        sys.exit(f"{' '.join(command)} gave no report: {result.stderr.decode(errors='replace')}")
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def outline(finding: dict[str, Any]) -> str:
    """Returns what a sign is matched against: the program's lines, and then the message."""
    return "; ".join([*finding["program"].splitlines()[1:], finding["message"]])


def replayed(build: Path, python: str, library: str, findings: list[Any]) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        for number, finding in enumerate(findings):
            Path(folder, f"{number}.hooks").write_text(finding["program"], encoding="utf-8")
        return [*hookproof(build, python, "replay", folder, "--subject", library)["findings"]]


def fails_alike(build: Path, python: str, library: str, findings: list[Any]) -> list[Any]:
    """Returns those of the findings that fail in the same way with that Python."""
    again = {(f["program"], f["fails"]) for f in replayed(build, python, library, findings)}
    return [finding for finding in findings if (finding["program"], finding["fails"]) in again]


def search_by_baseline(searcher: "Searcher", python: str, library: str) -> dict[str, Any]:
    build = searcher.build
    script = [str(HERE.parent / "network_baselines.py"), str(build), searcher.by, library]
    # Hypothesis is installed in a folder of its own, so that any release's Python can import it.
    site = "import site; print(site.getsitepackages()[0])"
    folder = subprocess.check_output([python_for([HYPOTHESIS]), "-c", site], text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        printed = subprocess.check_output(
            [python, "-B", *script, str(searcher.seed), str(searcher.seconds)],
            cwd=scratch,
            env={**os.environ, "PYTHONPATH": folder},
            stderr=subprocess.DEVNULL,
        )
    found = json.loads(printed)["findings"]
    findings = replayed(build, python, library, found) if found else []
    for finding in findings:  # Each file is named by its place in `found`.
        spent = found[int(Path(finding["file"]).stem)]["cpu_seconds"]
        finding["cpu_seconds"] = finding["cpu_seconds_to_meet"] = spent
    return {"findings": findings}


def read(name: str) -> dict[str, Any]:
    return tomllib.loads((HERE / f"{name}.toml").read_text())


@dataclass(frozen=True)
class Searcher:
    """`keep` is a folder that keeps each search's report, and whose reports are used again."""

    build: Path
    by: str
    seed: int
    seconds: int = SECONDS
    keep: Path | None = None

    def search(self, environment: str, library: str) -> dict[str, Any]:
        name = f"{environment}-{library}-{self.by}-{self.seed}-{self.seconds}.json"
        if self.keep and (self.keep / name).exists():
            return dict(json.loads((self.keep / name).read_text()))
        python = python_of(environment)
        budget = f"--seconds={self.seconds}", f"--seed={self.seed}", "--jobs=1"
        report = (
            hookproof(self.build, python, "check", library, *budget)
            if self.by == "hookproof"
            else search_by_baseline(self, python, library)
        )
        if self.keep:
            (self.keep / name).write_text(json.dumps(report))
        return report

    def score(self, bug: dict[str, str], findings: list[Any]) -> dict[str, Any]:
        """A baseline shrinks after its time is up, so its two times are the same."""
        sign = read("signs").get(bug["name"])
        matching = [finding for finding in findings if sign and re.search(sign, outline(finding))]
        if matching and "fixed_environment" in bug:
            fixed = python_of(bug["fixed_environment"])
            unfixed = fails_alike(self.build, fixed, bug["library"], matching)
            matching = [finding for finding in matching if finding not in unfixed]
        first = min(matching, key=lambda finding: finding["cpu_seconds"], default=None)
        return {name: bug.get(name) for name in ("name", "thread", "has", "fixed")} | {
            "program": first and first["program"],
            "seconds": first and first["cpu_seconds"],
            "seconds_to_meet": min((f["cpu_seconds_to_meet"] for f in matching), default=None),
        }

    def scores(self, bugs: list[dict[str, str]]) -> list[dict[str, Any]]:
        places = [(bug["environment"], bug["library"]) for bug in bugs]
        searches = sorted({*places})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            reports = dict(
                zip(searches, pool.map(lambda at: self.search(*at), searches), strict=True)
            )
            return [*pool.map(self.score, bugs, [reports[at]["findings"] for at in places])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--keep", type=Path, help=Searcher.__doc__)
    parser.add_argument("--by", choices=TOOLS, default="hookproof")
    parser.add_argument("--unread", action="store_true", help="scores unread.toml instead")
    given = parser.parse_args()
    searcher = Searcher(given.build, given.by, given.seed, keep=given.keep)
    rows = searcher.scores(read("unread" if given.unread else "bugs")["bug"])
    ending = ("-unread" if given.unread else "") + (
        "" if given.by == "hookproof" else f"-{given.by}"
    )
    (HERE / f"results{ending}.json").write_text(
        json.dumps({"seed": given.seed, "bugs": rows}, indent=1) + "\n"
    )
    missed = [row["name"] for row in rows if not row["program"]]
    print(f"{len(rows) - len(missed)} of {len(rows)} bugs were found. Missed: {missed}")


if __name__ == "__main__":
    main()
