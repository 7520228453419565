"""Compares how soon hookproof and the two baselines first meet the real bugs that both find.

Usage: sooner.py BUILD [--keep FOLDER]

Each tool gets the default budget of `check` on three seeds. It exits 1 unless hookproof is at least
twice as soon as each baseline.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from search import HERE, TOOLS, Searcher, read

SECONDS, SEEDS, LEAST_RATIO = 10, (1, 2, 3), 2


def main(build: Path, keep: Path | None) -> int:
    # A bug that neither baseline has found in a minute is not worth their time here.
    results = [json.loads((HERE / f"results-{by}.json").read_text()) for by in TOOLS[1:]]
    within_reach = {bug["name"] for each in results for bug in each["bugs"] if bug["program"]}
    bugs = [bug for bug in read("bugs")["bug"] if bug["name"] in within_reach]
    rows = {
        by: [row for seed in SEEDS for row in Searcher(build, by, seed, SECONDS, keep).scores(bugs)]
        for by in reversed(TOOLS)
    }
    found = {by: sum(bool(row["program"]) for row in its) for by, its in rows.items()}
    print(f"Of {len(bugs)} bugs on {len(SEEDS)} seeds, each tool has found: {found}")
    ratios = []
    for by in TOOLS[1:]:
        both = [
            (theirs["seconds"], ours["seconds_to_meet"], ours["seconds"])
            for theirs, ours in zip(rows[by], rows["hookproof"], strict=True)
            if theirs["program"] and ours["program"]
        ]
        their, met, shrunk = map(statistics.geometric_mean, zip(*both, strict=True))
        ratios.append(their / met)
        print(
            f"{by}, in {len(both)} cases: met after {their:.2f} s. "
            f"hookproof: met after {met:.2f} s, "
            f"which is {their / met:.1f} times as soon, and shrunk after {shrunk:.2f} s"
        )
    return int(min(ratios) < LEAST_RATIO)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("--keep", type=Path, help=Searcher.__doc__)
    sys.exit(main(**vars(parser.parse_args())))
