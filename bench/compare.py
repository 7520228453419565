"""Runs hookproof and the two baselines in turns, and prints ratios of CPU time, without start-up.

Usage: compare.py BUILD
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1])
ROUNDS = 3
SECONDS = 5
SEEDS = range(1, 11)


def baseline(*arguments: object) -> Any:  # noqa: ANN401
    command = [sys.executable, "-B", str(BENCH / "baselines.py"), *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def on_diffusers(patches: str, *commands: str) -> list[Any]:
    script = BENCH.parent / "properties/tests/patched.py"
    host = [sys.executable, "-B", str(script), str(BUILD / "properties/python/launch.py"), patches]
    options = "diffusers --profile core --no-known --json"
    output = subprocess.check_output([*host, *(f"check {options} {each}" for each in commands)])
    return [json.loads(text) for _, text in json.loads(output)]


def on_hookchain(*arguments: str) -> tuple[Any, int]:
    """Its counts, and its peak memory in kilobytes."""
    process = subprocess.Popen([BUILD / "hookproof", *arguments, "--json"], stdout=subprocess.PIPE)
    assert process.stdout
    stats = json.load(process.stdout)["stats"]
    return stats, os.wait4(process.pid, 0)[2].ru_maxrss


def compare_speed() -> None:
    runs: dict[str, list[Any]] = {}
    for seed in range(ROUNDS):
        budget = f"--seconds={SECONDS} --seed={seed}"
        for name, stats in {
            "Hypothesis": baseline("hypothesis", "speed", SECONDS),
            "A plain loop": baseline("loop", "speed", SECONDS),
            "hookproof on diffusers": on_diffusers("fix_splice,fix_child_cache", budget)[0][
                "stats"
            ],
            "hookproof on hookchain": on_hookchain("check", "--profile=core", *budget.split())[0],
        }.items():
            runs.setdefault(name, []).append(stats)
    rates = {
        name: statistics.median(stats["ops"] / stats["cpu_seconds"] for stats in each)
        for name, each in runs.items()
    }
    print("| | Operations a second | Times Hypothesis | Times the loop | Events in one operation |")
    print("|---|---|---|---|---|")
    for name, rate in rates.items():
        stats = runs[name][0]
        events = sum(n for kind, n in stats["counts"].items() if kind.startswith("events/"))
        ratios = f"{rate / rates['Hypothesis']:.1f} | {rate / rates['A plain loop']:.2f}"
        print(f"| {name} | {rate:,.0f} | {ratios} | {events / stats['ops']:.1f} |")


def compare_finding() -> None:
    reports = on_diffusers("fix_child_cache", *(f"--first --seed={seed}" for seed in SEEDS))
    ours = statistics.median(report["findings"][0]["cpu_seconds"] for report in reports)
    theirs = statistics.median(baseline("hypothesis", "find", s)["cpu_seconds"] for s in SEEDS)
    print(
        f"\nThe removal bug, found and shrunk: {ours:.3f} s, and by Hypothesis {theirs:.1f} s",
        end="",
    )
    print(f" ({theirs / ours:.0f} times as long)")


def measure_growth() -> None:
    print("\n| Replayed on hookchain | Seconds | Megabytes |\n|---|---|---|")
    for files, length in ((1, 12), (1, 10_000), (1, 100_000), (1000, 12), (10_000, 12)):
        # The oldest hook goes each time, which leaves the reference the most to walk past.
        cycle = "add m h{1} pre around post\nremove m h{0}\ncall m\nlist m\n"
        lines = "".join(cycle.format(i, i + 1) for i in range(length // 4))
        folder = Path(f"{files}-{length}")
        folder.mkdir()
        for number in range(files):
            (folder / f"{number}.hooks").write_text(f"hookproof 1\nmodule m linear\n{lines}")
        stats, peak = on_hookchain("replay", str(folder))
        print(
            f"| {files:,} of {length:,} operations | {stats['cpu_seconds']:.3f} | {peak // 1024} |"
        )


def measure_jobs() -> None:
    counts: dict[int, list[int]] = {1: [], 2: []}
    for seed in range(ROUNDS):
        for jobs, each in counts.items():
            options = f"--seconds=10 --jobs={jobs} --seed={seed} --out={jobs}-jobs-{seed}"
            each.append(on_hookchain("fuzz", *options.split())[0]["ops"])
    ratio = statistics.median(counts[2]) / statistics.median(counts[1])
    print(f"\nBy the wall clock, two jobs do {ratio:.2f} times the operations of one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in (compare_speed, compare_finding, measure_growth, measure_jobs):
            part()
            sys.stdout.flush()
