"""Compares guided campaigns on architectures with random programs, at equal CPU time.

Usage: guidance.py BUILD [SECONDS [NAME...]]
"""

import json
import os
import re
import statistics
import sys
from pathlib import Path
from typing import Any

from warm import run_each, warm_up

# A campaign has shown that each of these has a fault behind a switch.
NAMES = ["axk1", "deberta-v2", "encoder-decoder", "ernie", "gemma3n_text", "gemma4_text"]
NAMES += ["gradium_phonon_tts", "mvp", "swin", "table-transformer"]
SEEDS = (1, 2, 3)


def failures_in(report: dict[str, Any]) -> dict[str, float]:
    """Returns the CPU time at which each failure that needs a switch had been shrunk. Two are the
    same if they have the same switches and the same kind of failure, under any toggle."""
    found: dict[str, float] = {}
    for finding in report["findings"]:
        switches = re.search(r"^configure (.*)", finding["program"], re.M)
        if switches and Path(finding["file"]).parent.name != "pending":
            names = re.sub(r"=\S+", "", switches[1])
            key = f"{names}: {finding['severity']}"
            found[key] = min(finding["cpu_seconds"], found.get(key, finding["cpu_seconds"]))
    return found


def main(build: Path, seconds: float, names: list[str]) -> None:
    runs = [(name, seed) for name in names for seed in SEEDS]
    common = ["--round", "--jobs=1", "--json", "--out=night", f"--seconds={seconds}"]
    commands = [
        ["fuzz", f"transformers:{name}", f"--seed={seed}", *common, *more]
        for name, seed in runs
        for more in ([], ["--unguided"])
    ]
    warm_up(build, "transformers.modeling_utils")
    reports = {
        number: json.loads(output)
        for number, _, output, _ in run_each(commands, os.cpu_count() or 1)
    }
    ratios, misses, ran = [], [0, 0], []
    for index, (name, seed) in enumerate(runs):
        both = reports[2 * index], reports[2 * index + 1]
        times = [*map(failures_in, both)]
        ran.append([each["coverage"]["ran"] for each in both])
        # Both are cut off at the same time, and one that has missed a failure meets it then.
        end = min(each["stats"]["cpu_seconds"] for each in both)
        times = [{key: at for key, at in its.items() if at <= end} for its in times]
        for key in sorted(times[0].keys() | times[1].keys()):
            guided, unguided = (its.get(key, end) for its in times)
            ratios.append(unguided / guided)
            misses = [count + (key not in its) for count, its in zip(misses, times, strict=True)]
            print(f"{name}, seed {seed}: {key}: {guided:.1f} s guided, {unguided:.1f} s at random")
    spent = [
        sum(reports[n]["stats"]["cpu_seconds"] for n in reports if n % 2 == side) for side in (0, 1)
    ]
    print(f"CPU-seconds: {spent[0]:.0f} guided, {spent[1]:.0f} at random")
    print(f"Statements run: {sum(a for a, _ in ran)} guided, {sum(b for _, b in ran)} at random")
    more, fewer = sum(a > b for a, b in ran), sum(a < b for a, b in ran)
    print(f"Guided ran more in {more} of {len(ran)} pairs, and fewer in {fewer}")
    print(f"Of {len(ratios)} failures, guided missed {misses[0]} and random {misses[1]}")
    print(f"Guided meets them {statistics.geometric_mean(ratios):.2f} times as soon")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 10, sys.argv[3:] or NAMES)
