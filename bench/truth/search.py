"""Searches each release of bugs.toml with no hint, and says which of its bugs were found.

Usage: search.py BUILD --seed N [--keep FOLDER] [--by hookproof | loop | hypothesis]

A finding is a bug's if it matches the bug's pattern in signs.toml, and if the release that has the
fix does not fail on its program in the same way. The baselines are those of
network_baselines.py, and hookproof replays what they find to give it a message.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tomllib

HERE = Path(__file__).resolve().parent
SECONDS = 60
HYPOTHESIS = "hypothesis==6.177.3"


def python_for(requirements: list[str]) -> str:
    if not requirements:
        return sys.executable
    script = f'source "{HERE}/../../ci/setup" && use_environment && python_with "$@"'
    return subprocess.check_output(["bash", "-c", script, "-", *requirements], text=True).strip()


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


def search_by_baseline(
    build: Path, python: str, library: str, by: str, seed: int
) -> dict[str, Any]:
    script = [str(HERE.parent / "network_baselines.py"), str(build), by, library]
    # Hypothesis is installed in a folder of its own, so that any release's Python can import it.
    site = "import site; print(site.getsitepackages()[0])"
    folder = subprocess.check_output([python_for([HYPOTHESIS]), "-c", site], text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        printed = subprocess.check_output(
            [python, "-B", *script, str(seed), str(SECONDS)],
            cwd=scratch,
            env={**os.environ, "PYTHONPATH": folder},
            stderr=subprocess.DEVNULL,
        )
    found = json.loads(printed)["findings"]
    findings = replayed(build, python, library, found) if found else []
    for finding in findings:  # Each file is named by its place in `found`.
        finding["cpu_seconds"] = found[int(Path(finding["file"]).stem)]["cpu_seconds"]
    return {"findings": findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument(
        "--keep", type=Path, help="keeps each search's report, and reuses those that are there"
    )
    parser.add_argument("--by", choices=["hookproof", "loop", "hypothesis"], default="hookproof")
    given = parser.parse_args()
    truth, signs = (
        tomllib.loads((HERE / f"{name}.toml").read_text()) for name in ("bugs", "signs")
    )
    pythons = {name: python_for(each) for name, each in truth["environments"].items()}

    def search(where: tuple[str, str]) -> dict[str, Any]:
        kept = given.keep and given.keep / f"{'-'.join(where)}-{given.by}-{given.seed}.json"
        if kept and kept.exists():
            return dict(json.loads(kept.read_text()))
        python, library = pythons[where[0]], where[1]
        budget = f"--seconds={SECONDS}", f"--seed={given.seed}", "--jobs=1"
        report = (
            hookproof(given.build, python, "check", library, *budget)
            if given.by == "hookproof"
            else search_by_baseline(given.build, python, library, given.by, given.seed)
        )
        if kept:
            kept.write_text(json.dumps(report))
        return report

    def score(bug: dict[str, str]) -> dict[str, Any]:
        findings = reports[bug["environment"], bug["library"]]["findings"]
        sign = signs.get(bug["name"])
        matching = [finding for finding in findings if sign and re.search(sign, outline(finding))]
        if matching and "fixed_environment" in bug:
            unfixed = fails_alike(
                given.build, pythons[bug["fixed_environment"]], bug["library"], matching
            )
            matching = [finding for finding in matching if finding not in unfixed]
        first = min(matching, key=lambda finding: finding["cpu_seconds"], default=None)
        row = {name: bug.get(name) for name in ("name", "thread", "has", "fixed")}
        return row | {
            "program": first and first["program"],
            "seconds": first and first["cpu_seconds"],
        }

    searches = sorted({(bug["environment"], bug["library"]) for bug in truth["bug"]})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = dict(zip(searches, pool.map(search, searches), strict=True))
        rows = [*pool.map(score, truth["bug"])]
    (HERE / ("results.json" if given.by == "hookproof" else f"results-{given.by}.json")).write_text(
        json.dumps({"seed": given.seed, "bugs": rows}, indent=1) + "\n"
    )
    missed = [row["name"] for row in rows if not row["program"]]
    print(f"{len(rows) - len(missed)} of {len(rows)} bugs were found. Missed: {missed}")


if __name__ == "__main__":
    main()
