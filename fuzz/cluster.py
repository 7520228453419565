"""The Dask client behind --scheduler. It is compiled into the command, which runs it with -c.

A task runs the same command on a worker, in a temporary folder, and files travel with the task both
ways. What comes back goes to stdout, as messages that cluster.cpp reads.
"""

import argparse
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Files = dict[str, bytes]
Task = tuple[list[str], Files]
PR_SET_PDEATHSIG = 1
SECONDS_TO_WAIT = 30
SHARDS_FOR_EACH_THREAD = 4


def run_task(program: str, arguments: list[str], files: Files) -> list[tuple[str, bytes]]:
    """Runs on a worker, which may have nothing of ours but the command."""
    choices = (os.environ.get("HOOKPROOF_WORKER_COMMAND", ""), program, "hookproof")
    command = next(filter(None, map(shutil.which, choices)), None)
    if not command:
        raise RuntimeError("a worker has no hookproof; put it in PATH or HOOKPROOF_WORKER_COMMAND")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        (out / "pending").mkdir(parents=True)
        for name, content in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        prctl = ctypes.CDLL(None).prctl
        done = subprocess.run(
            [command, *arguments, "--out=out", "--json"],
            cwd=scratch,
            capture_output=True,
            check=False,
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        if done.returncode not in (0, 1, 2) or not done.stdout:
            raise RuntimeError(f"on a worker: {done.stderr.decode(errors='replace')[-4000:]}")
        left = {str(file.relative_to(scratch)): file for file in out.rglob("*.hooks")}
        messages = [
            ("corpus" if file.parent.name == "corpus" else "findings", file.read_bytes())
            for name, file in left.items()
            if name not in files
        ]
        messages += [
            ("settled", content)
            for name, content in files.items()
            if name.startswith("out/pending/") and name not in left
        ]
        record = out / "campaign.json"
        sample = json.loads(record.read_text())["samples"][-1] if record.exists() else {}
    stats = json.loads(done.stdout)["stats"]
    lines = [stats["cpu_seconds"]]
    lines += [sample.get(name, 0) for name in ("situation_marks", "code_marks", "megabytes")]
    lines += [f"{count} {name}" for name, count in stats["counts"].items()]
    return [*messages, ("effort", "\n".join(map(str, lines)).encode())]


def files_under(path: Path, there: str) -> Files:
    found = path.rglob("*.hooks") if path.is_dir() else [path] * path.exists()
    return {f"{there}/{file.relative_to(path.parent)}": file.read_bytes() for file in found}


def common_part(options: argparse.Namespace) -> Task:
    """The subject and its known bugs. An adapter's own file travels, and not what it imports."""
    subject, files = options.subject, {}
    if ".py:" in subject:
        files = files_under(Path(subject.rpartition(":")[0]), "adapter")
        subject = f"adapter/{Path(subject).name}"
    for number, path in enumerate(options.known):
        files |= files_under(Path(path).resolve(), f"known/{number}")
    known = ["--known=known"] * any(name.startswith("known/") for name in files)
    return [subject, *getattr(options, "pass"), *known], files


def shards(options: argparse.Namespace, threads: int) -> Iterator[Task]:
    arguments, files = common_part(options)
    count = SHARDS_FOR_EACH_THREAD * threads
    for shard in range(count):
        yield ["check", *arguments, f"--shard={shard + 1}/{count}"], files


def rounds(options: argparse.Namespace) -> Iterator[Task]:
    """A round ends at its first finding, so that a worker that is lost takes none with it."""
    arguments, common = common_part(options)
    deadline = time.monotonic() + options.seconds
    number = 0
    while (left := deadline - time.monotonic()) > 0.5 or number == 0:
        files = dict(common)
        for part in ("corpus", "findings", *["pending"] * (number == 0)):
            files |= files_under(Path(options.folder, part), "out")
        seconds = max(min(left, max(options.seconds / 4, 2), 300), 0.5)
        seed = (options.seed + number) % 2**64
        own = ["--jobs=1", "--first", f"--seconds={seconds}", f"--seed={seed}"]
        yield ["fuzz", *arguments, *own], files
        number += 1


def serve(options: argparse.Namespace, distributed: Any) -> None:  # noqa: ANN401
    with distributed.Client(options.scheduler, timeout=SECONDS_TO_WAIT / 3) as client:
        client.wait_for_workers(1, timeout=SECONDS_TO_WAIT)
        threads = options.jobs or sum(client.nthreads().values())
        tasks = rounds(options) if options.folder else shards(options, threads)
        running: set[Any] = set()
        while True:
            while len(running) < threads and (task := next(tasks, None)):
                running.add(client.submit(run_task, options.program, *task, pure=False))
            if not running:
                return
            # Dask itself gives a lost worker's task to another.
            try:
                done, running = distributed.wait(running, 5, return_when="FIRST_COMPLETED")
            except TimeoutError:
                client.wait_for_workers(1, timeout=SECONDS_TO_WAIT)
                continue
            for word, body in (message for future in done for message in future.result()):
                sys.stdout.buffer.write(word.encode() + b"\n" + body + b"\0")
            sys.stdout.flush()
            time.sleep(0.3 * bool(options.folder))  # For the files to be written.


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("--scheduler", "--subject", "--program", "--folder"):
        parser.add_argument(name)
    for name in ("--pass", "--known"):
        parser.add_argument(name, action="append", default=[])
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        import distributed
    except ImportError:
        sys.exit(f"hookproof: --scheduler needs Dask: {sys.executable} -m pip install distributed")
    try:
        serve(options, distributed)
    except Exception as error:
        sys.exit(f"hookproof: the cluster at {options.scheduler} failed: {error}")


if __name__ == "__main__":
    main()
