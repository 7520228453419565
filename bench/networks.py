"""Measures what a network's whole table costs, how soon a fault that needs two toggles is reported,
and whether memory grows over a long search.

Usage: networks.py BUILD [MINUTES]    With 0 minutes, it leaves out the long search.

HOOKPROOF_PYTHON must name a Python with the libraries of corpus/networks/. It exits 1 if a figure
is over its limit.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SOUND = Path(__file__).resolve().parents[1] / "corpus/networks/sound.py"
# Each network, with the most CPU-seconds and megabytes that its table may take.
TABLES = [("llama", 30, 4096), ("distilgpt2", 45, 4096)]
# Memory is flat if the last third of a search peaks at most this much above the middle third. In
# the first third, the cache of twins is still filling.
MOST_GROWTH = 1.05
ONE_STEP = """
import models, torch
torch.set_num_threads(1)
model = models.distilgpt2().train()
optimizer = torch.optim.AdamW(model.parameters())
model(models.TOKENS, labels=models.TOKENS).loss.backward()
optimizer.step()
"""
# Disabling one toggle changes a weight, but only if another was enabled after it and is still on.
TWO_TOGGLES = """
import dataclasses, inspect, sound
net = dataclasses.replace(sound.distilgpt2, toggles=dict(sound.distilgpt2.toggles))
def wrapped(name):
    its = net.toggles[name]
    def enable(model):
        on = vars(next(model.parameters())).setdefault("on", [])
        on.append(name)
        return its.enable(model)
    def disable(model, handle):
        weight = next(model.parameters())
        if name == {0!r} and {1!r} in weight.on[weight.on.index(name):]:
            weight.data = weight.data * 2
        weight.on.remove(name)
        has_handle = "handle" in inspect.signature(its.disable).parameters
        return its.disable(model, handle=handle) if has_handle else its.disable(model)
    return dataclasses.replace(its, enable=enable, disable=disable)
net.toggles.update({{name: wrapped(name) for name in ({0!r}, {1!r})}})
"""
PAIRS = [("steer", "lora"), ("checkpoint", "pre"), ("backward", "checkpoint")]
MOST_TIMES_ONE_STEP = 2.5


@dataclass
class Run:
    programs: int
    cpu_seconds: float
    # A sample of all the command's processes together, twice a second.
    megabytes: list[float]


def megabytes_of(root: int) -> float:
    """Counts the process and its descendants. Pages that they share are counted once."""
    parents, total = {}, 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # It may have just ended.
            parents[int(file.parent.name)] = int(file.read_text().rpartition(")")[2].split()[1])
    family = [root]
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total / 1024


def cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def cpu_seconds_of(command: list[str], folder: str, *expected: str) -> float:
    """The command must fail and print each of `expected`, or else pass."""
    before = cpu_seconds_of_children()
    environment = os.environ | {"PYTHONPATH": str(SOUND.parent)}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode != bool(expected) or any(text not in result.stdout for text in expected):
        sys.exit(result.stdout + result.stderr)
    return cpu_seconds_of_children() - before


def finds_pairs_soon(build: Path) -> bool:
    ratios = []
    for pair in PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "two.py").write_text(TWO_TOGGLES.format(*pair))
            script = cpu_seconds_of([os.environ["HOOKPROOF_PYTHON"], "-B", "-c", ONE_STEP], folder)
            command = [
                str(build / "hookproof"),
                "check",
                "two.py:net",
                "--first",
                "--jobs=1",
                "--seed=1",
            ]
            lines = [f"enable {pair[0]}", f"enable {pair[1]}", f"disable {pair[0]}", "was off by"]
            ratios.append(cpu_seconds_of(command, folder, *lines) / script)
        print(
            f"a fault of {' and '.join(pair)}: {ratios[-1]:.1f} times one step's {script:.1f} s",
            flush=True,
        )
    return max(ratios) <= MOST_TIMES_ONE_STEP


def check(build: Path, name: str, *options: str) -> Run:
    """The time includes all start-up: the imports, and the check of the declaration."""
    before, samples = cpu_seconds_of_children(), []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [str(build / "hookproof"), "check", f"{SOUND}:{name}", "--json", "--seed=1"]
        command += ["--jobs=1"]
        with subprocess.Popen([*command, *options], cwd=folder, stdout=output) as process:
            while process.poll() is None:
                samples.append(megabytes_of(process.pid))
                time.sleep(0.5)
        output.seek(0)
        report = json.load(output)
    if process.returncode != 0 or any(pair["result"] == "untried" for pair in report["pairs"]):
        programs = "".join(f"\n{finding['program']}" for finding in report["findings"])
        sys.exit(f"{name} has a finding, or its table is not whole{programs}")
    return Run(report["stats"]["programs"], cpu_seconds_of_children() - before, samples)


def main(build: Path, minutes: float) -> int:
    is_within = finds_pairs_soon(build)
    for name, most_seconds, most_megabytes in TABLES:
        run = check(build, name)
        is_within &= run.cpu_seconds <= most_seconds and max(run.megabytes) <= most_megabytes
        print(
            f"the table of {name}: {run.programs} programs, {run.cpu_seconds:.0f} CPU-seconds of "
            f"{most_seconds}, {max(run.megabytes):.0f} MB of {most_megabytes}",
            flush=True,
        )
    for name, *_ in TABLES if minutes else ():
        run = check(build, name, f"--seconds={minutes * 60}")
        third = len(run.megabytes) // 3
        first, middle, last = (max(run.megabytes[i * third :][:third]) for i in range(3))
        is_within &= last <= MOST_GROWTH * middle
        print(
            f"{minutes:g} minutes on {name}: {run.programs} programs, and the thirds peak at "
            f"{first:.0f}, {middle:.0f} and {last:.0f} MB",
            flush=True,
        )
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 10))
