"""Measures whether time and memory grow in proportion, at one size and at ten times that size.

Usage: growth.py BUILD

It exits 1 if ten times the work takes more than 20 times the CPU time, or the memory.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
MOST_GROWTH = 20
# Each cycle removes the oldest hook, which is the slowest case for the reference model.
CORE = "add m h{1} pre around post\nremove m h{0}\ncall m\nlist m\n"
COPIES = "add m h{1} pre post\nremove m h{0}\nclone\ncall m\nswap\ndrop\ncall m\ncollect\n"
NETWORK = """
from torch import nn
import torch, torch._dynamo, hookproof as hp  # The first optimizer would import Dynamo.
net = hp.Network(
    lambda: nn.Sequential(nn.Linear(4, 4), nn.Tanh()),
    {{"f": lambda model: model(torch.ones(2, 4))}},
    {{f"t{{i}}": hp.toggles.torch.forward_hook("0") for i in range({})}},
)
"""
FAULTS = """
def shifting(amount):
    return lambda model: model[0].register_forward_hook(lambda *given: given[2] + amount)
for i in range({}):
    net.toggles[f"t{{i}}"] = hp.Toggle(shifting(i + 1), lambda model, handle: handle.remove())
"""
# CPU-seconds and peak megabytes.
Cost = tuple[float, float]


def run(*arguments: object, status: int = 0) -> Cost:
    """The time is without start-up, unless the verb has no report."""
    process = subprocess.Popen([BUILD / "hookproof", *map(str, arguments)], stdout=subprocess.PIPE)
    assert process.stdout
    output = process.stdout.read()
    _, ending, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"hookproof {arguments} failed: {output.decode()[:2000]}")
    whole = usage.ru_utime + usage.ru_stime
    seconds = json.loads(output)["stats"]["cpu_seconds"] if "--json" in arguments else whole
    return seconds, usage.ru_maxrss / 1024


def replay(text: str) -> Cost:
    Path("one.hooks").write_text(f"hookproof 1\n{text}")
    return run("replay", "one.hooks", "--json")


def cycles(cycle: str) -> Callable[[int], Cost]:
    period = cycle.count("\n")
    return lambda size: replay(
        "module m linear\n" + "".join(cycle.format(i, i + 1) for i in range(size // period))
    )


def modules(size: int) -> Cost:
    tree = "module m sequential\n" + "".join(f"module m.c{i} linear\n" for i in range(size - 1))
    adds = "".join(f"add m.c{i} h pre post state\n" for i in range(size - 1))
    uses = "context m a\ncall m\nreset m recurse\nclone\ndrop\ncollect\n" * 20
    return replay(tree + adds + uses + "remove m h recurse\ncall m\n")


def toggles(size: int) -> Cost:
    """The table has a cell for each pair, so this gives each toggle the same number of programs."""
    Path("mine.py").write_text(NETWORK.format(size))
    return run("check", "mine.py:net", f"--programs={20 * size}", "--seed=1", "--json")


def steps(size: int) -> Cost:
    Path("mine.py").write_text(NETWORK.format(1))
    Path("one.hooks").write_text("hookproof 1\nenable t0\n" + "forward f\nbackward\nstep\n" * size)
    return run("replay", "one.hooks", "--subject=mine.py:net", "--json")


def findings(size: int) -> Cost:
    Path("mine.py").write_text(NETWORK.format(0) + FAULTS.format(size))
    return run("check", "mine.py:net", f"--programs={2 * size}", "--seed=1", "--json", status=1)


def architectures(size: int) -> Cost:
    """These layers are about equally slow."""
    kinds = (
        "Conv",
        "ConvTranspose",
        "AvgPool",
        "MaxPool",
        "AdaptiveAvgPool",
        "BatchNorm",
        "Dropout",
    )
    names = [f"{kind}{count}d" for count in (1, 2, 3) for kind in kinds][:size]
    return run("check", f"torch:{','.join(names)}", "--jobs=1", "--seed=1", "--json")


def write_corpus(size: int) -> Path:
    folder, pick = Path(f"corpus-{size}"), random.Random(1).choice
    folder.mkdir(exist_ok=True)
    lines = [f"add m {name} {flag}" for name in "abcd" for flag in ("pre", "around", "post state")]
    lines += [*(f"remove m {name}" for name in "abcd"), "call m", "reset m", "context m a"]
    for number in range(size):
        text = "\n".join(pick(lines) for _ in range(12))
        (folder / f"{number}.hooks").write_text(f"hookproof 1\nmodule m linear\n{text}\n")
    return folder


def minimise(size: int) -> Cost:
    out = f"campaign-{size}"
    run(
        "fuzz",
        "--profile=core",
        "--seconds=0.1",
        "--jobs=1",
        "--out",
        out,
        "--from",
        write_corpus(size),
    )
    return run("minimise", out)


CASES: list[tuple[str, int, Callable[[int], Cost]]] = [
    ("Operations of `core` in one program", 10_000, cycles(CORE)),
    ("Operations with `clone`, `drop` and `collect`", 10_000, cycles(COPIES)),
    ("Modules, each with a hook", 400, modules),
    ("Toggles of a network", 6, toggles),
    ("Training steps in one program", 6, steps),
    ("Findings on a network", 4, findings),
    ("Architectures in a sweep", 2, architectures),
    ("Files of a corpus, replayed", 1000, lambda size: run("replay", write_corpus(size), "--json")),
    ("Files of a corpus, minimised", 1000, minimise),
]


def main() -> int:
    print("| What grows | Sizes | CPU-seconds | Megabytes |\n|---|---|---|---|")
    is_linear = True
    for name, size, measure in CASES:
        small, large = measure(size), measure(10 * size)
        is_linear &= all(b <= MOST_GROWTH * a for a, b in zip(small, large, strict=True))
        print(
            f"| {name} | {size:,} and {10 * size:,} | {small[0]:.2f} and {large[0]:.2f} "
            f"| {small[1]:.0f} and {large[1]:.0f} |",
            flush=True,
        )
    return 0 if is_linear else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(main())
