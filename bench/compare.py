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
ROUNDS = 7
SECONDS = 3
SEEDS = range(1, 11)


def baseline(*arguments: object) -> Any:  # noqa: ANN401
    command = [sys.executable, "-B", str(BENCH / "baselines.py"), *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def on_diffusers(patches: str, *commands: str) -> list[Any]:
    script = BENCH.parent / "properties/tests/patched.py"
    host = [sys.executable, "-B", str(script), str(BUILD / "properties/python/launch.py"), patches]
    runs = (
        subprocess.run([*host, *each.split(), "--no-known", "--json"], stdout=subprocess.PIPE)
        for each in commands
    )
    return [json.loads(run.stdout) for run in runs]


def on_hookchain(*arguments: str) -> tuple[Any, int]:
    """Runs hookproof, and returns its statistics and its peak memory in kilobytes."""
    process = subprocess.Popen([BUILD / "hookproof", *arguments, "--json"], stdout=subprocess.PIPE)
    assert process.stdout
    stats = json.load(process.stdout)["stats"]
    return stats, os.wait4(process.pid, 0)[2].ru_maxrss


def write_the_loops_programs(folder: Path) -> None:
    folder.mkdir()
    for number, (_, program) in enumerate(baseline("loop", "draw", 0, SECONDS)[:1000]):
        (folder / f"{number}.hooks").write_text(program)


def one_round(seed: int) -> dict[str, Any]:
    search = f"--profile=core --seconds={SECONDS} --seed={seed}"
    own, same = on_diffusers(
        "fix_splice,fix_child_cache", f"check diffusers {search}", "replay same --subject diffusers"
    )
    return {
        "Hypothesis": baseline("hypothesis", "speed", SECONDS),
        "A plain loop": baseline("loop", "speed", SECONDS),
        "hookproof on diffusers": own["stats"],
        "The same, replaying the loop's programs": same["stats"],
        "hookproof on hookchain": on_hookchain("check", *search.split())[0],
        "The engine, on a registry with no tensors": on_hookchain(
            "check", "seeded:none", *search.split()
        )[0],
    }


def compare_speed() -> None:
    write_the_loops_programs(Path("same"))
    rounds = [one_round(seed) for seed in range(ROUNDS)]
    rates = {
        name: statistics.median(each[name]["ops"] / each[name]["cpu_seconds"] for each in rounds)
        for name in rounds[0]
    }
    print("| | Operations a second | Times Hypothesis | Times the loop | Events in one operation |")
    print("|---|---|---|---|---|")
    for name, rate in rates.items():
        stats = rounds[0][name]
        events = sum(n for kind, n in stats["counts"].items() if kind.startswith("events/"))
        ratios = f"{rate / rates['Hypothesis']:.1f} | {rate / rates['A plain loop']:.2f}"
        print(f"| {name} | {rate:,.0f} | {ratios} | {events / stats['ops']:.1f} |")
    *_, whole, engine = rates.values()
    print(f"\nOn hookchain, the engine takes at most {whole / engine:.0%} of the time")


def compare_finding() -> None:
    reports = on_diffusers(
        "fix_child_cache",
        *(f"check diffusers --profile=core --first --seed={seed}" for seed in SEEDS),
    )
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
        # Each cycle removes the oldest hook, which is the slowest case for the reference model.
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
    for seed in range(3):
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
