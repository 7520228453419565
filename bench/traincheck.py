"""Checks each declaration of traincheck_errors.py, and returns the scoreboard's part for them."""

import json
import subprocess
import tempfile
from pathlib import Path

ERRORS = Path(__file__).with_name("traincheck_errors.py")
SECONDS = 60
# For each error of the evaluation: what goes wrong, and its declaration if it is in our job.
CASES = {
    "pytorch-84803, pytorch-96600, baichuan2-86": (
        "A link between devices loses data",
        "lost_messages",
    ),
    "deepspeed-1801": ("Only one rank clips the norms' gradients", "clipping_on_one_rank"),
    "deepspeed-5794": ("A rank with no tokens leaves out a collective", "uneven_experts"),
    "lightning-thunder-725": ("A compiler's kernel ignores autocast", "kernel_ignores_autocast"),
    "mmpretrain-702": ("Stages are frozen only by a call of `train()`", "late_freezing"),
    "pytorch-104336": ("Moving the model takes DDP's hooks off", "moved_under_ddp"),
    "pytorch-115607": ("A compiled optimizer miscounts its steps", "compiled_optimizer"),
    "pytorch-51800": ("Spectral norm is not ready before training", "unready_spectral_norm"),
    "stackoverflow-60335387": ("Gradients are never cleared", "gradients_never_cleared"),
    "transformers-33844": ("An attention backend drops out in evaluation", "dropout_in_evaluation"),
    "x-jxmnop-ddp-out-of-sync": ("A trainer calls the model inside DDP", "bypassed_ddp"),
    "pytorch-forum-84911": ("The user froze more layers than was wise", ""),
    "stackoverflow-67180955": ("Data loaders share a random seed", ""),
    "transformers-17877": ("Weights are initialised twice, which is only slow", ""),
    "transformers-23723": ("`generate` miscounts its tokens", ""),
    "transformers-34204": ("A processor batches its inputs wrongly", ""),
}
TEXT = """`bench/run traincheck` wrote this part.
[TrainCheck's evaluation](https://github.com/OrderLab/TrainCheck-Evaluation-Workloads)
has {all} silent errors. {written} of them can be had on the CPU as a feature that breaks training,
and **{found} of those were found**. The others are in no feature that is switched on, so they are
outside our job.

We read their descriptions, and then [wrote each fault anew](../bench/traincheck_errors.py) on a
small model. So this is a training score, it is model-labelled, and it says nothing of the original
code. Each gets one `check --first --seconds {seconds} --seed 1 --jobs 1`. A toggle that is meant to
change results, and has no `reference` or `verify`, is only compared with itself.

| Error | What goes wrong | Result | Program |
|---|---|---|---|
{rows}
"""


def result_of(build: Path, name: str) -> tuple[str, str]:
    if not name:
        return "Outside our job", ""
    options = f"--first --seconds {SECONDS} --seed 1 --jobs 1 --hang-seconds 3 --json".split()
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build / "hookproof"), "check", f"{ERRORS}:{name}", *options]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode not in (0, 1):
        raise SystemExit(run.stderr)
    for finding in json.loads(run.stdout)["findings"]:
        lines = [line for line in finding["program"].splitlines()[1:] if not line.startswith("#")]
        return "Found", f"`{'; '.join(lines)}`"
    return "**Missed**", ""


def traincheck_part(build: Path) -> str:
    results = {ids: result_of(build, name) for ids, (_, name) in CASES.items()}
    counts = {ids: len(ids.split()) for ids in CASES}
    return TEXT.format(
        all=sum(counts.values()),
        written=sum(counts[ids] for ids, (_, name) in CASES.items() if name),
        found=sum(counts[ids] for ids, (result, _) in results.items() if result == "Found"),
        seconds=SECONDS,
        rows="\n".join(
            f"| {ids} | {CASES[ids][0]} | {' | '.join(its)} |" for ids, its in results.items()
        ),
    )
