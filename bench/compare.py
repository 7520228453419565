"""Runs hookproof beside its baselines, and prints ratios of CPU time, without start-up.

Usage: compare.py BUILD FIRST_RELEASE_BUILD

The commands of a round run at the same time on one core. So whatever else slows the machine slows
them all alike.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
BUILD, FIRST_RELEASE = map(Path, sys.argv[1:])
SOUND = BENCH.parent / "corpus/networks/sound.py"
ROUNDS = 5
SEEDS = range(1, 11)
Command = Sequence[object]


def baseline(*arguments: object, script: str = "baselines.py") -> Command:
    return [sys.executable, "-B", BENCH / script, *arguments]


def on_diffusers(patches: str, command: str) -> Command:
    host = [BENCH.parent / "properties/tests/patched.py", BUILD / "properties/python/launch.py"]
    return [sys.executable, "-B", *host, patches, *command.split(), "--no-known", "--json"]


def hookproof(command: str, build: Path = BUILD) -> Command:
    return [build / "hookproof", *command.split(), "--json"]


def together(commands: Mapping[str, Command], on_one_core: bool = True) -> dict[str, Any]:
    """Returns the JSON that each command prints."""
    core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))] * on_one_core
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    started = {n: subprocess.Popen([*core, *map(str, c)], **pipes) for n, c in commands.items()}
    return {name: json.loads(process.communicate()[0]) for name, process in started.items()}


def alone(command: Command) -> Any:  # noqa: ANN401
    return together({"": command}, on_one_core=False)[""]


def write_the_loops_programs(folder: Path) -> None:
    folder.mkdir()
    for number, (_, program) in enumerate(alone(baseline("loop", "draw", 0, 3))[:2000]):
        (folder / f"{number}.hooks").write_text(program)


def one_round(seed: int) -> dict[str, Any]:
    """The numbers of programs give each command about the same time."""
    search, fixes = f"--profile=core --seed={seed} --programs", "fix_splice,fix_child_cache"
    reports = together(
        {
            "Hypothesis": baseline("hypothesis", "speed", 3),
            "A plain loop": baseline("loop", "speed", 3),
            "hookproof on diffusers": on_diffusers(fixes, f"check diffusers {search}=2000"),
            "The same, replaying the loop's programs": on_diffusers(
                fixes, "replay same --subject diffusers"
            ),
        }
    ) | together(
        {
            "The first release on hookchain": hookproof(f"check {search}=4000", FIRST_RELEASE),
            "hookproof on hookchain": hookproof(f"check {search}=4000"),
            "The engine, on a registry with no tensors": hookproof(
                f"check seeded:none {search}=12000"
            ),
        }
    )
    return {name: report.get("stats", report) for name, report in reports.items()}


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
    *_, first, whole, engine = rates.values()
    print(f"\nOn hookchain, it does {whole / first:.2f} times the first release's operations")
    print(f"There, the engine takes at most {whole / engine:.0%} of the time")


def compare_finding() -> None:
    search = "check diffusers --profile=core --first --jobs=1"
    times = [
        (
            alone(on_diffusers("fix_child_cache", f"{search} --seed={seed}"))["findings"][0],
            alone(baseline("hypothesis", "find", seed)),
        )
        for seed in SEEDS
    ]
    ours, theirs = (
        statistics.median(each["cpu_seconds"] for each in side) for side in zip(*times, strict=True)
    )
    print(
        f"\nThe removal bug, found and shrunk: {ours:.3f} s, and by Hypothesis {theirs:.1f} s",
        end="",
    )
    print(f" ({theirs / ours:.0f} times as long)")


def compare_networks() -> None:
    print(
        "\n| Compared calls a second | hookproof | Hypothesis | A plain loop | Its time in them |"
    )
    print("|---|---|---|---|---|")
    for name, subject, profile in (
        ("A tiny Llama", f"{SOUND}:llama", "all"),
        ("`transformers`", "transformers", "stock"),
    ):
        reports = together(
            {"own": hookproof(f"check {subject} --profile={profile} --programs=200 --seed=1")}
            | {
                by: baseline(BUILD, by, subject, 1, 15, script="network_baselines.py")
                for by in ("hypothesis", "loop")
            }
        )
        own = reports.pop("own")["stats"]
        own["calls"] = sum(own["counts"][f"network lines/{line}"] for line in ("run", "train"))
        rates = " | ".join(f"{r['calls'] / r['cpu_seconds']:.0f}" for r in (own, *reports.values()))
        share = reports["loop"]["seconds_in_calls"] / reports["loop"]["cpu_seconds"]
        print(f"| {name} | {rates} | {share:.0%} |")


def measure_jobs() -> None:
    for verb in ("check", "fuzz"):
        counts: dict[int, list[int]] = {1: [], 2: []}
        for seed in range(3):
            for jobs, each in counts.items():
                options = f"--seconds=4 --jobs={jobs} --seed={seed} --out={verb}-{jobs}-{seed}"
                each.append(alone(hookproof(f"{verb} --profile=core {options}"))["stats"]["ops"])
        ratio = statistics.median(counts[2]) / statistics.median(counts[1])
        print(f"By the wall clock, two jobs of `{verb}` do {ratio:.2f} times the operations of one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in (compare_speed, compare_finding, compare_networks, measure_jobs):
            part()
            sys.stdout.flush()
