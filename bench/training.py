"""Measures what a program on two ranks costs, and whether a long run's memory is flat.

Usage: training.py BUILD [SECONDS]
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STACKS = Path(__file__).resolve().parents[1] / "corpus/networks/training_stack.py"
PARTS = 5
THREE_STEPS = ["forward loss", "backward", "step"] * 3
TOGGLES = [f"enable {name}" for name in ("int8", "lora", "checkpoint", "bf16", "ranks")]


def family_of(process: int) -> list[int]:
    children: list[str] = []
    with contextlib.suppress(OSError):  # It may end while it is being read.
        for task in Path(f"/proc/{process}/task").iterdir():
            children += (task / "children").read_text().split()
    return [process, *(each for child in children for each in family_of(int(child)))]


def megabytes_of(process: int) -> float:
    """Returns the process's share of the memory that it uses, so that forks add up."""
    with contextlib.suppress(OSError, IndexError):
        return (
            int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
            / 1024
        )
    return 0


def cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def cost_of_three_steps(build: Path, name: str, folder: Path, copies: int = 40) -> float:
    """Returns the CPU time of a program on both ranks. Its twin is made only once."""
    times = []
    for count in (1, 1 + copies):
        for number in range(count):
            (folder / f"{number}.hooks").write_text(
                "\n".join(["hookproof 1", *TOGGLES, *THREE_STEPS])
            )
        files = [str(folder / f"{number}.hooks") for number in range(count)]
        before = cpu_seconds()
        command = [str(build / "hookproof"), "replay", *files, "--subject", f"{STACKS}:{name}"]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        times.append(cpu_seconds() - before)
    return (times[1] - times[0]) / copies


def long_run(build: Path, name: str, seconds: int, folder: Path) -> str:
    options = f"--seconds {seconds} --jobs 1 --seed 1 --accept all --json".split()
    samples, before = [], cpu_seconds()
    with (folder / "report.json").open("w+") as output:
        command = [str(build / "hookproof"), "check", f"{STACKS}:{name}", *options]
        run = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        while run.poll() is None:
            samples.append(sum(map(megabytes_of, family_of(run.pid))))
            time.sleep(1)
        output.seek(0)
        programs = json.load(output)["stats"]["programs"]
    size = len(samples) // PARTS
    medians = [f"{statistics.median(samples[i * size : (i + 1) * size]):.0f}" for i in range(PARTS)]
    return (
        f"`check {name}` for {seconds} s exited {run.returncode} after {programs:,} programs, "
        f"of {1000 * (cpu_seconds() - before) / programs:.0f} ms of CPU each. In each fifth of "
        f"the run, all its processes together held {', '.join(medians)} MB."
    )


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    build, seconds = Path(sys.argv[1]).resolve(), int([*sys.argv, "600"][2])
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("llama_ddp", "llama_fsdp"):
            cost = 1000 * cost_of_three_steps(build, name, Path(scratch))
            print(f"{name}: five toggles and three steps take {cost:.0f} ms of CPU.", flush=True)
        print(long_run(build, "llama_fsdp", seconds, Path(scratch)))


if __name__ == "__main__":
    main()
