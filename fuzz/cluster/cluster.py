"""The Dask client behind --scheduler. It is compiled into the command, which runs it with -c.

It gives each free thread of the cluster a round or a shard, which cluster_task.py runs there. What
comes back goes to stdout, as messages that cluster.cpp reads. The main thread never waits for Dask,
so a scheduler or worker that stalls cannot keep it past a deadline. SIGTERM stops the tasks and
collects what they have.
"""

import argparse
import contextlib
import logging
import math
import os
import pickle
import queue
import re
import signal
import sys
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The contents of files, by their paths in a task's folder.
Files = dict[bytes, bytes]
News = dict[str, Any]

# All commands share one topic, because the scheduler keeps each topic's latest events forever.
TOPIC = "hookproof"
CONNECT_SECONDS = 10
# The command gives up if the scheduler is silent, or has no worker, for this long.
SCHEDULER_SECONDS = 30
# A task that is silent for this long goes to another worker.
TASK_SECONDS = 20
# The silent task's worker then gets no task for this long, unless there is no other worker.
REST_SECONDS = 60
# The command gives up if it hears from no task at all for this long.
CLUSTER_SECONDS = 60
# Replaces SCHEDULER_SECONDS and TASK_SECONDS once the budget is used or the client is told to stop.
CLOSING_SECONDS = 5
# A task that waited for longer than this to begin is stopped when the budget is used.
QUEUE_SECONDS = 2
SHORTEST_TASK_SECONDS = 0.5
LONGEST_ROUND_SECONDS = 300
# The command gives up when one round or shard has been lost this many times.
MOST_LOSSES = 10
SHARDS_FOR_EACH_THREAD = 4


class ClusterError(Exception):
    """The work cannot go on. The message gives the cause."""


def tell(word: str, name: bytes = b"", body: bytes = b"") -> None:
    sys.stdout.buffer.write(b"%s\0%s\0%d\0%s" % (word.encode(), name, len(body), body))
    sys.stdout.buffer.flush()


def warn(text: str) -> None:
    print(f"hookproof: {text}", file=sys.stderr, flush=True)


def files_under(path: Path, there: str) -> Files:
    found = [path] if path.is_file() else path.rglob("*.[hH][oO][oO][kK][sS]")
    return {
        os.fsencode(f"{there}/{file.relative_to(path.parent)}"): file.read_bytes()
        for file in found
        if file.is_file()
    }


def why_lost(news: News) -> str | None:
    """Returns why an ended task must run again, or None. Raises if a retry would not help."""
    status = news["status"]
    if news["stopped"]:
        return str(news["stopped"])
    # A shell that wraps the command turns a signal into a status above 128.
    if status < 0 or status > 128:
        number = -status if status < 0 else status - 128
        name = signal.strsignal(number) if number in signal.valid_signals() else None
        return f"was ended by signal {number} ({name or 'unknown'})"
    if status > 2 or not news["has_report"]:
        raise ClusterError(f"on a worker, hookproof exited with status {status}: {news['errors']}")
    return "was interrupted" if "interrupted before the budget" in news["errors"] else None


class Link:
    """The connection to the scheduler. Each call that can block is made on its own thread."""

    def __init__(self, address: str, distributed: Any) -> None:  # noqa: ANN401
        # Messages are `workers` (each one's thread count), `news` (from a task) and `error`.
        self.inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.client: Any = None
        threading.Thread(target=self.watch, args=(address, distributed), daemon=True).start()

    def watch(self, address: str, distributed: Any) -> None:  # noqa: ANN401
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS)
            # A lost connection is reported once, by us, without Dask's tracebacks.
            logging.disable(logging.CRITICAL)
            self.client.subscribe_topic(TOPIC, lambda event: self.inbox.put(("news", event[1])))
            while True:
                self.inbox.put(("workers", self.client.nthreads()))
                time.sleep(0.5)
        except BaseException as error:
            what = "the connection was lost" if self.client else "it cannot be reached"
            self.inbox.put(("error", f"{what} ({type(error).__name__}: {error})"))

    def submit(self, worker: str, source: str, order: dict[str, Any]) -> Any:  # noqa: ANN401
        code = f"{source}\nimport pickle\nTask(pickle.loads(order)).run()"
        names = {"__name__": "hookproof_task", "order": pickle.dumps(order, protocol=4)}
        return self.client.submit(exec, code, names, key=order["key"], workers=[worker])


@dataclass
class Work:
    """A round or a shard, over all its attempts."""

    shard: str | None = None
    losses: int = 0


@dataclass
class Attempt:
    work: Work
    worker: str
    # Releasing the future cancels the task. This field is None after that.
    future: Any
    # The pending programs that this attempt is shrinking. They are sent to no other round.
    held: set[bytes]
    # When the task last reported, on the clock Dispatcher.awake.
    heard_at: float
    has_begun: bool = False
    began_late: bool = False
    stats: dict[str, Any] = field(default_factory=dict)

    def cancel(self) -> None:
        if self.future is not None:
            self.future.release()
        self.future = None


class Dispatcher:
    def __init__(self, options: argparse.Namespace, link: Link) -> None:
        self.options, self.link = options, link
        self.noun = "round" if options.folder else "shard"
        self.subject, self.files = options.subject, self.read_files()
        # The adapter's file is sent to the workers, but the modules that it imports are not.
        if (adapter := options.subject.rpartition(":")[0]).endswith(".py"):
            self.files |= files_under(Path(adapter), "adapter")
            self.subject = f"adapter/{Path(options.subject).name}"
        self.prefix = f"hookproof-{uuid.uuid4().hex}-"
        self.workers: dict[str, int] = {}
        self.silent_since: dict[str, float] = {}
        self.waiting: list[Work] = []
        self.attempts: dict[str, Attempt] = {}
        self.submitted = 0
        self.programs = 0
        self.last_loss = ""
        self.stop_requested = False
        # A time.monotonic() value. The budget starts when the first worker appears.
        self.deadline = math.inf
        # Silence is measured on a clock that stands still while this process is suspended.
        self.awake = self.scheduler_heard_at = self.worker_seen_at = self.task_heard_at = 0.0

    def read_files(self) -> Files:
        files: Files = {}
        for number, path in enumerate(self.options.known):
            files |= files_under(Path(path).resolve(), f"known/{number}")
        for part in ("corpus", "findings", "pending") if self.options.folder else ():
            files |= files_under(Path(self.options.folder, part), "out")
        return files

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def timeout(self, seconds: float) -> float:
        return CLOSING_SECONDS if self.stop_requested or self.seconds_left() < 0 else seconds

    def has_work(self) -> bool:
        if self.stop_requested or self.seconds_left() < -self.options.grace:
            return False
        if not (self.options.folder or self.waiting or self.submitted == 0):
            return False
        # However small the budget, something must have run.
        is_idle = self.programs == 0 and not self.attempts and (self.waiting or not self.submitted)
        return self.seconds_left() > SHORTEST_TASK_SECONDS or bool(is_idle)

    def begin(self) -> None:
        self.deadline = time.monotonic() + self.options.seconds
        self.task_heard_at = self.awake
        if not self.options.folder:
            # Under a budget all shards run at once, so that the shortest programs still come first.
            each = SHARDS_FOR_EACH_THREAD if self.deadline == math.inf else 1
            count = each * sum(self.workers.values())
            self.waiting = [Work(f"{shard + 1}/{count}") for shard in range(count)]

    def free_worker(self) -> str | None:
        if self.options.jobs and len(self.attempts) >= self.options.jobs:
            return None
        free = Counter(
            {
                worker: threads
                for worker, threads in self.workers.items()
                if self.awake - self.silent_since.get(worker, -math.inf) > REST_SECONDS
            }
            or self.workers
        )
        free.subtract(attempt.worker for attempt in self.attempts.values())
        return next((worker for worker, threads in free.most_common(1) if threads > 0), None)

    def submit(self, worker: str) -> None:
        options = self.options
        work = self.waiting.pop(0) if self.waiting else Work()
        seconds = max(self.seconds_left(), SHORTEST_TASK_SECONDS)
        if work.shard:
            arguments = ["check", self.subject, "--jobs=1", f"--shard={work.shard}"]
        else:
            seconds = min(seconds, max(options.seconds / 4, 2), LONGEST_ROUND_SECONDS)
            seed = (options.seed + self.submitted) % 2**64
            arguments = ["fuzz", self.subject, "--jobs=1", f"--seed={seed}"]
        arguments += getattr(options, "pass")
        arguments += [f"--seconds={seconds}"] * (seconds < math.inf)
        arguments += ["--known=known"] * any(name.startswith(b"known/") for name in self.files)
        taken = {name for attempt in self.attempts.values() for name in attempt.held}
        files = {name: content for name, content in self.files.items() if name not in taken}
        key = f"{self.prefix}{self.submitted}"
        order = {"topic": TOPIC, "key": key, "program": options.program, "arguments": arguments}
        order |= {"files": files, "limit": seconds + options.grace}
        held = {name for name in files if name.startswith(b"out/pending/")}
        future = self.link.submit(worker, options.task, order)
        self.attempts[key] = Attempt(work, worker, future, held, self.awake)
        self.submitted += 1

    def as_at_home(self, content: bytes) -> bytes:
        """Replaces the worker's path to the adapter, in a file's comments, with the user's path."""
        there, here = os.fsencode(self.subject), os.fsencode(self.options.subject)
        pattern = rb"(?m)^(# (?:subject:|Found on) )(?:.*/)?" + re.escape(there)
        return content if here == there else re.sub(pattern, lambda line: line[1] + here, content)

    def take_files(self, news: News, held: set[bytes]) -> None:
        for name, content in news.get("saved", ()):
            part, _, base = name.partition(b"/")
            if self.options.folder:
                self.files[b"out/" + name] = content
            if part == b"pending":
                held.add(b"out/" + name)
            word = part.decode() if base else "findings"
            tell(word, base or name, self.as_at_home(content))
        for name in news.get("settled", ()):
            self.files.pop(b"out/" + name, None)
            tell("settled", name.partition(b"/")[2])

    def take_news(self, news: News) -> None:
        if not news["key"].startswith(self.prefix):
            return
        self.task_heard_at = self.awake
        # Keep a task's files even if the task has already been abandoned.
        attempt = self.attempts.get(news["key"])
        self.take_files(news, attempt.held if attempt else set())
        if attempt is None:
            return
        if not attempt.has_begun:
            attempt.began_late = self.awake - attempt.heard_at > QUEUE_SECONDS
        attempt.has_begun, attempt.heard_at = True, self.awake
        attempt.stats = news.get("stats", attempt.stats)
        self.silent_since.pop(attempt.worker, None)
        if "status" not in news:
            return
        if news["status"] == 1 and news["has_report"]:
            tell("failed")
        loss = None
        try:
            loss = why_lost(news) if attempt.future is not None else None
        finally:
            self.end(news["key"], loss)

    def end(self, key: str, loss: str | None) -> None:
        attempt = self.attempts.pop(key)
        attempt.cancel()
        # A shard that is lost starts again, so its programs must not be counted twice.
        if not (loss and attempt.work.shard):
            self.count(attempt.stats)
        if not loss:
            return
        attempt.work.losses += 1
        self.last_loss = f"a {self.noun} on {attempt.worker} {loss}"
        if attempt.work.losses >= MOST_LOSSES:
            raise ClusterError(f"{self.last_loss}, and it has been lost {MOST_LOSSES} times")
        self.waiting.insert(0, attempt.work)
        warn(self.last_loss + ", and is replaced" * self.has_work())

    def count(self, stats: dict[str, Any]) -> None:
        names = ("cpu_seconds", "situation_marks", "code_marks", "megabytes")
        counts = stats.get("counts", {})
        lines = [str(stats.get(name, 0)) for name in names]
        lines += [f"{count} {name}" for name, count in counts.items()]
        self.programs += counts.get("programs", 0)
        tell("stats", body="\n".join(lines).encode())

    def read_inbox(self) -> None:
        """Handles every message that has arrived, after waiting briefly for the first."""
        with contextlib.suppress(queue.Empty):
            waiting = [self.link.inbox.get(timeout=0.1)]
            waiting += [self.link.inbox.get() for _ in range(self.link.inbox.qsize())]
            for word, content in waiting:
                if word == "error":
                    raise ClusterError(content)
                self.scheduler_heard_at = self.awake
                if word == "news":
                    self.take_news(content)
                else:
                    self.workers = content

    def check_attempts(self) -> None:
        left = self.seconds_left()
        for key, attempt in list(self.attempts.items()):
            if attempt.future is not None and attempt.future.status == "error":
                error = attempt.future.exception(timeout=CLOSING_SECONDS)
                if type(error).__name__ != "KilledWorker":
                    raise ClusterError(f"on a worker: {error}")
            silence = self.awake - attempt.heard_at
            if attempt.future is None and not attempt.has_begun and silence > QUEUE_SECONDS:
                self.end(key, None)
            elif attempt.worker not in self.workers:
                self.end(key, "was lost with its worker")
            elif silence > self.timeout(TASK_SECONDS):
                self.silent_since[attempt.worker] = self.awake
                self.end(key, "stopped answering" if attempt.has_begun else "never began")
            elif self.stop_requested or (left < 0 and attempt.began_late and self.has_run(attempt)):
                attempt.cancel()

    def has_run(self, attempt: Attempt) -> bool:
        """Whether stopping the attempt would leave the command with something to report."""
        return self.programs > 0 or bool(attempt.stats.get("counts"))

    def check_cluster(self) -> None:
        if self.workers:
            self.worker_seen_at = self.awake
        if self.awake - self.scheduler_heard_at > self.timeout(SCHEDULER_SECONDS):
            raise ClusterError("the scheduler stopped answering")
        if self.awake - self.worker_seen_at > self.timeout(SCHEDULER_SECONDS):
            raise ClusterError("it has no worker")
        if self.submitted and self.awake - self.task_heard_at > CLUSTER_SECONDS:
            raise ClusterError(f"no worker answered for {CLUSTER_SECONDS} seconds")

    def is_all_silent(self) -> bool:
        return all(worker in self.silent_since for worker in self.workers)

    def run(self) -> None:
        while self.attempts or self.has_work():
            before = time.monotonic()
            tell("alive")
            self.read_inbox()
            self.check_cluster()
            self.check_attempts()
            if self.seconds_left() < 0 and self.is_all_silent() and not self.attempts:
                break
            if self.workers and not self.submitted:
                self.begin()
            while self.has_work() and (worker := self.free_worker()):
                self.submit(worker)
            self.awake += min(time.monotonic() - before, 1)
        if self.stop_requested:
            return
        # The end of the budget must not turn a cluster that has failed into a pass.
        if self.last_loss and self.is_all_silent():
            raise ClusterError(f"no worker answers; {self.last_loss}")
        if self.programs == 0 and self.last_loss:
            raise ClusterError(f"no program ran; {self.last_loss}")

    def dismiss(self, *_: object) -> None:
        self.stop_requested = True

    def abandon(self) -> None:
        """Stops the tasks after a failure, and collects from those that still answer."""
        self.dismiss()
        with contextlib.suppress(Exception):
            self.run()
        for attempt in self.attempts.values():
            self.count(attempt.stats)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("--scheduler", "--subject", "--program", "--folder", "--task"):
        parser.add_argument(name)
    for name in ("--pass", "--known"):
        parser.add_argument(name, action="append", default=[])
    parser.add_argument("--seconds", type=float, default=math.inf)
    # How long past its own budget a task may run.
    parser.add_argument("--grace", type=float)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--jobs", type=int)
    return parser.parse_args()


def serve(options: argparse.Namespace) -> str | None:
    """Returns why the work was not finished, if it was not."""
    try:
        import distributed
    except ImportError:
        return f"--scheduler needs Dask: {sys.executable} -m pip install distributed"
    dispatcher = Dispatcher(options, Link(options.scheduler, distributed))
    signal.signal(signal.SIGTERM, dispatcher.dismiss)
    try:
        dispatcher.run()
    except Exception as error:
        dispatcher.abandon()
        cause = error if isinstance(error, ClusterError) else repr(error)
        return f"the cluster at {options.scheduler} failed: {cause}"
    return "the cluster's client was told to stop" if dispatcher.stop_requested else None


if __name__ == "__main__":
    if failure := serve(read_options()):
        tell("failure", body=failure.encode(errors="replace"))
    # Skip Dask's clean-up, which waits for the scheduler. The scheduler cancels the leftover tasks.
    os._exit(0)
