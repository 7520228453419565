"""Runs one round or shard on a Dask worker, which needs only the hookproof command installed.

cluster.py sends this file as text, so the client and the workers need not run the same Python. The
task runs the command in a temporary folder. It reports through the scheduler's events instead of
its result, so that saved files reach the client even if the task is killed later. Cancelling the
task interrupts the command, and the scheduler cancels the tasks of a client that has gone.
"""

import asyncio
import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import distributed

PR_SET_PDEATHSIG = 1
# The task reports this often, also when it has nothing new.
REPORT_SECONDS = 0.5
# An interrupted command has this long to print its report, and is then killed.
WIND_UP_SECONDS = 8
# A command that a signal has suspended for this long is killed.
SUSPENDED_SECONDS = 5
# If the scheduler is silent for this long, no cancellation could arrive, so the command is stopped.
SCHEDULER_SECONDS = 20
ERROR_BYTES = 4000


def find_command(clients: str) -> str:
    choices = (os.environ.get("HOOKPROOF_WORKER_COMMAND", ""), clients, "hookproof")
    for choice in choices:
        if found := shutil.which(choice):
            return os.path.abspath(found)
    raise RuntimeError("a worker has no hookproof; put it in PATH or HOOKPROOF_WORKER_COMMAND")


def members_of(session: int) -> list[int]:
    members = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            stat = Path("/proc", process, "stat").read_bytes()
            state, _, _, its_session = stat.rpartition(b") ")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                members.append(int(process))
    return members


def kill_session(session: int) -> None:
    """Kills the command and all that it started, whichever process groups they are in."""
    deadline = time.monotonic() + 2
    while (members := members_of(session)) and time.monotonic() < deadline:
        for member in members:
            with contextlib.suppress(OSError):
                os.kill(member, signal.SIGKILL)
        time.sleep(0.02)


def json_in(file: Path) -> dict[str, Any]:
    """Returns an empty object if the file is missing or does not hold one."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(content := json.loads(file.read_bytes()), dict):
            return content
    return {}


class Scratch:
    """The command's working folder, and what has changed in it."""

    def __init__(self, top: Path, files: dict[bytes, bytes]) -> None:
        self.top, self.out = top, top / "out"
        (self.out / "pending").mkdir(parents=True)
        for name, content in files.items():
            file = top / os.fsdecode(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        self.seen = self.list_programs()

    def list_programs(self) -> dict[Path, int]:
        """Returns each file's inode, which changes when the command writes the file again."""
        programs = {}
        # A finding is saved before its pending program is deleted. Listing pending/ first therefore
        # never shows that deletion without the finding.
        for folder in ("pending", "findings", "corpus", "."):
            with contextlib.suppress(FileNotFoundError), os.scandir(self.out / folder) as entries:
                for entry in entries:
                    if entry.name.lower().endswith(".hooks"):
                        programs[Path(entry.path)] = entry.inode()
        return programs

    def name_of(self, file: Path) -> bytes:
        return os.fsencode(file.relative_to(self.out))

    def news(self) -> dict[str, Any]:
        before, self.seen = self.seen, self.list_programs()
        saved = []
        for file, inode in self.seen.items():
            if before.get(file) != inode:
                with contextlib.suppress(FileNotFoundError):
                    saved.append((self.name_of(file), file.read_bytes()))
        gone = [file for file in before if file not in self.seen and file.parent.name == "pending"]
        record = json_in(self.out / "campaign.json")
        return {
            "saved": saved,
            "settled": [self.name_of(file) for file in gone],
            "stats": {
                **(record.get("samples") or [{}])[-1],
                "cpu_seconds": record.get("cpu_seconds", 0),
                "counts": record.get("counts", {}),
            },
        }

    def last_news(self, status: int) -> dict[str, Any]:
        news, report = self.news(), json_in(self.top / "stdout")
        if stats := report.get("stats"):
            news["stats"] |= {name: stats[name] for name in ("cpu_seconds", "counts")}
        # A file that was sent to the task may fail here without being rewritten, so send it too.
        for number, finding in enumerate(report.get("findings", [])):
            if finding["known"]:
                continue
            file = self.top / (finding["file"] or "")
            if file.is_file() and file.is_relative_to(self.out):
                news["saved"].append((self.name_of(file), file.read_bytes()))
            else:
                name = f"findings/unsaved-{self.top.name}-{number}.hooks"
                news["saved"].append((name.encode(), finding["program"].encode()))
        errors = (self.top / "stderr").read_bytes()[-ERROR_BYTES:].decode(errors="replace")
        return news | {"status": status, "has_report": bool(stats), "errors": errors.strip()}


class Task:
    def __init__(self, order: dict[str, Any]) -> None:
        self.order = order
        self.worker = distributed.get_worker()
        self.began = self.ran_at = self.answered_at = time.monotonic()
        self.echo = self.call_scheduler()

    def call_scheduler(self) -> Any:  # noqa: ANN401
        call = self.worker.scheduler.echo(data=None)
        return asyncio.run_coroutine_threadsafe(call, self.worker.loop.asyncio_loop)

    def send(self, news: dict[str, Any]) -> None:
        self.worker.log_event(self.order["topic"], {"key": self.order["key"], **news})

    def reason_to_stop(self) -> str | None:
        now = time.monotonic()
        if self.echo.done():
            if not self.echo.cancelled() and self.echo.exception() is None:
                self.answered_at = now
            self.echo = self.call_scheduler()
        state = self.worker.state.tasks.get(self.order["key"])
        if state is None or state.state == "cancelled":
            return "was cancelled"
        if self.worker.status.name in ("closing", "closed", "failed"):
            return "was on a worker that closed"
        if now - self.answered_at > SCHEDULER_SECONDS:
            return "could not reach the scheduler"
        if now - self.ran_at > SUSPENDED_SECONDS:
            return "was suspended"
        if now - self.began > self.order["limit"]:
            return f"did not end within {self.order['limit']:.0f} seconds"
        return None

    def start(self, scratch: Scratch) -> "subprocess.Popen[bytes]":
        command = [find_command(self.order["program"]), *self.order["arguments"]]
        prctl = ctypes.CDLL(None).prctl
        with (scratch.top / "stdout").open("w") as out, (scratch.top / "stderr").open("w") as err:
            return subprocess.Popen(
                [*command, "--out=out", "--json"],
                cwd=scratch.top,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    def follow(self, process: "subprocess.Popen[bytes]", scratch: Scratch) -> str | None:
        """Reports until the command ends or must be killed. Returns why it was stopped, if so."""
        reason, kill_at = None, float("inf")
        while time.monotonic() < kill_at:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(REPORT_SECONDS)
                break
            self.send(scratch.news())
            flags = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT
            if os.waitid(os.P_PID, process.pid, flags) is None:
                self.ran_at = time.monotonic()
            if reason is None and (reason := self.reason_to_stop()):
                # Use SIGTERM, since a worker started in a shell's background ignores SIGINT.
                process.terminate()
                process.send_signal(signal.SIGCONT)
                kill_at = time.monotonic() + WIND_UP_SECONDS
        return reason

    def run(self) -> None:
        self.send({})
        with tempfile.TemporaryDirectory() as top:
            scratch = Scratch(Path(top), self.order["files"])
            process = self.start(scratch)
            try:
                reason = self.follow(process, scratch)
            finally:
                kill_session(process.pid)
            news = scratch.last_news(process.wait(WIND_UP_SECONDS))
        self.send(news | {"stopped": reason})
