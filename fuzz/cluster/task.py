"""Runs one round, shard or batch on a Dask worker, which needs only the hookproof command.

client.py sends this file as text, so the client and the workers need not run the same Python. The
task runs the command in a temporary folder. It reports through the scheduler's events instead of
its result, so that saved files reach the client even if the task is killed later. Cancelling the
task interrupts the command, and the scheduler cancels the tasks of a client that has gone.
"""

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import distributed
import msgpack
import psutil

PR_SET_PDEATHSIG = 1
# The task reports this often, also when it has nothing new.
REPORT_SECONDS = 0.5
# An interrupted command has this long to print its report, and is then killed.
WIND_UP_SECONDS = 8
# A command that a signal has suspended for this long is killed.
SUSPENDED_SECONDS = 5
ERROR_CHARACTERS = 4000
# Files and their names need not be UTF-8, and this keeps their bytes as they are.
ANY_BYTES = "surrogateescape"


def find_command(clients: str) -> str:
    for choice in (os.environ.get("HOOKPROOF_WORKER_COMMAND", ""), clients, "hookproof"):
        if found := shutil.which(choice):
            return os.path.abspath(found)
    raise RuntimeError(
        "found no hookproof. Put it in the workers' PATH or HOOKPROOF_WORKER_COMMAND"
    )


def kill_session(session: int) -> None:
    """Kills the command and all that it started, whichever process groups they are in."""
    for process in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(process) == session:
                os.kill(process, signal.SIGKILL)


def json_in(file: Path) -> dict[str, Any]:
    """Returns an empty object if the file is missing or does not hold one."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(content := json.loads(file.read_bytes()), dict):
            return content
    return {}


class Scratch:
    """The command's working folder, and what has changed in it."""

    def __init__(self, top: Path, order: dict[str, Any]) -> None:
        self.top, self.out, self.order = top, top / "out", order
        (self.out / "pending").mkdir(parents=True)
        for name, content in order["files"].items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_bytes(content.encode(errors=ANY_BYTES))
        self.seen = self.list_programs()

    def list_programs(self) -> dict[str, int]:
        """Returns each file's inode, which changes when the command writes the file again."""
        programs = {}
        # A finding is saved before its pending program is deleted. Listing pending/ first therefore
        # never shows that deletion without the finding.
        parts = ("pending/", "findings/", "corpus/", "")
        members = [f"architectures/{each.name}/" for each in self.out.glob("architectures/*")]
        for folder in (*parts, "results/", *(each + part for each in members for part in parts)):
            suffix = ".json" if folder == "results/" or folder in members else ".hooks"
            with contextlib.suppress(FileNotFoundError), os.scandir(self.out / folder) as entries:
                for entry in entries:
                    if entry.name.lower().endswith(suffix):
                        programs[folder + entry.name] = entry.inode()
        return programs

    def read(self, name: str) -> str:
        """Returns a program, in whose comments the subject has the user's path and not ours."""
        here, at_home = self.order["arguments"][1], self.order["subject_at_home"]
        pattern = r"(?m)^(# (?:subject:|Found on) )(?:.*/)?" + re.escape(here)
        text = (self.out / name).read_bytes().decode(errors=ANY_BYTES)
        return re.sub(pattern, lambda line: line[1] + at_home, text)

    def news(self) -> dict[str, Any]:
        before, self.seen = self.seen, self.list_programs()
        saved = {}
        for name, inode in self.seen.items():
            if before.get(name) != inode:
                with contextlib.suppress(FileNotFoundError):
                    saved[name] = self.read(name)
        settled = [
            name for name in before.keys() - self.seen if Path(name).parent.name == "pending"
        ]
        record = json_in(self.out / "campaign.json")
        stats = {name: record[name] for name in ("cpu_seconds", "counts") if name in record}
        stats |= (record.get("samples") or [{}])[-1]
        return {"saved": saved, "settled": settled, "stats": stats}

    def last_news(self, report: dict[str, Any]) -> dict[str, Any]:
        news = self.news()
        news["stats"] |= report.get("stats", {})
        # A file that was sent to the task may fail here without being rewritten, so send it too.
        for number, finding in enumerate(report.get("findings", [])):
            if finding["known"]:
                continue
            name = (finding["file"] or "").removeprefix("out/")
            if (self.out / name).is_file():
                news["saved"][name] = self.read(name)
            else:
                name = f"findings/unsaved-{self.top.name}-{number}.hooks"
                news["saved"][name] = finding["program"]
        return news


class Task:
    def __init__(self, topic: str, key: str, order: bytes) -> None:
        self.topic, self.key = topic, key
        self.order = msgpack.unpackb(order, unicode_errors=ANY_BYTES)
        self.worker = distributed.get_worker()
        self.began = self.ran_at = time.monotonic()

    def send(self, **news: object) -> None:
        packed = msgpack.packb({"task": self.order["task"], **news}, unicode_errors=ANY_BYTES)
        self.worker.log_event(self.topic, (self.key, packed))

    def reason_to_stop(self) -> str | None:
        state = self.worker.state.tasks.get(self.key)
        if state is None or state.state == "cancelled":
            return "was cancelled"
        if self.worker.status.name in ("closing", "closed", "failed"):
            return "was on a worker that closed"
        if time.monotonic() - self.ran_at > SUSPENDED_SECONDS:
            return "was suspended"
        if time.monotonic() - self.began > self.order["limit"]:
            return f"did not end within {self.order['limit']:.0f} seconds"
        return None

    def start(self, top: Path) -> "subprocess.Popen[bytes]":
        prctl = ctypes.CDLL(None).prctl
        with (top / "stdout").open("w") as output, (top / "stderr").open("w") as errors:
            return subprocess.Popen(
                [find_command(self.order["program"]), *self.order["arguments"]],
                cwd=top,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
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
            self.send(**scratch.news())
            if psutil.Process(process.pid).status() != psutil.STATUS_STOPPED:
                self.ran_at = time.monotonic()
            if reason is None and (reason := self.reason_to_stop()):
                # Use SIGTERM, since a worker started in a shell's background ignores SIGINT.
                process.terminate()
                process.send_signal(signal.SIGCONT)
                kill_at = time.monotonic() + WIND_UP_SECONDS
        return reason

    def run(self) -> None:
        """Raises if the command was lost, so that Dask runs the task again."""
        self.send(begins=True)
        with tempfile.TemporaryDirectory() as top:
            scratch = Scratch(Path(top), self.order)
            process = self.start(scratch.top)
            try:
                loss = self.follow(process, scratch)
            finally:
                kill_session(process.pid)
            status, report = process.wait(), json_in(scratch.top / "stdout")
            errors = (scratch.top / "stderr").read_text(errors="replace")[-ERROR_CHARACTERS:]
            news = scratch.last_news(report) | {"has_failed": status == 1 and bool(report)}
        # A shell that wraps the command turns a signal into a status above 128.
        if not loss and (status < 0 or status > 128):
            loss = f"was ended by signal {abs(status) % 128}"
        if not loss and "hookproof: interrupted" in errors:
            loss = "was interrupted"
        if loss:
            self.send(**news, ends=True, lost=f"on {self.worker.address} {loss}")
            raise RuntimeError(loss)
        if status > 2 or not report:
            news["failure"] = f"on a worker, hookproof exited with status {status}: {errors}"
        self.send(**news, ends=True)
