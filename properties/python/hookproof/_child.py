"""Runs a function in a child process, and leaves no process behind."""

import contextlib
import ctypes
import math
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, NoReturn

# How long a child has to stop its workers and write its report, between SIGTERM and SIGKILL.
GRACE_SECONDS = 3.0
POLL_SECONDS = 0.01
PR_SET_PDEATHSIG = 1


def _serve(work: Callable[[], int], output: IO[bytes], parent: int) -> NoReturn:
    status = 3
    try:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        # Everything that the child starts is in this session, even after its own parent has died.
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        # A test runner may be killed, or exit at once on a timeout, with no chance to clean up.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() == parent:
            status = work()
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)


class Deadlock:
    """Tells whether a fork has waited for seconds on a lock that none of its threads could free."""

    SECONDS = 5

    def __init__(self) -> None:
        self._seen: object = None
        self._since = time.monotonic()
        # A fork loses the other threads of its parent. One of those is the command's watchdog.
        self._has_lost_threads = len(os.listdir("/proc/self/task")) > 2

    def __call__(self, child: int) -> bool:
        if not self._has_lost_threads:
            return False
        try:
            threads = [*Path(f"/proc/{child}/task").iterdir()]
            seen = [(each / "schedstat").read_text() for each in threads]
            is_waiting = all("futex" in (each / "wchan").read_text() for each in threads)
        except OSError:
            return False
        if seen != self._seen or not is_waiting:
            self._seen, self._since = seen, time.monotonic()
        return time.monotonic() - self._since > self.SECONDS


def _ends_within(child: int, seconds: float, is_stuck: Callable[[int], bool] | None = None) -> bool:
    """Waits without reaping the child, so that no other process can reuse its id meanwhile."""
    deadline = time.monotonic() + seconds
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() >= deadline or (is_stuck and is_stuck(child)):
            return False
        time.sleep(POLL_SECONDS)
    return True


def _family_of(child: int) -> set[int]:
    """Returns the live processes among the child, its session, and their descendants."""
    parents: dict[int, int] = {}
    family: set[int] = set()
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, ValueError):  # It may end while it is being read.
            stat = Path(f"/proc/{process}/stat").read_bytes()
            state, parent, _, session = stat.rpartition(b")")[2].split()[:4]
            if state not in (b"Z", b"X"):
                parents[process] = int(parent)
                if child in (process, int(session)):
                    family.add(process)
    while more := {process for process, parent in parents.items() if parent in family} - family:
        family |= more
    return family


def _end(child: int) -> int:
    """Ends the child if it is still running, and all that it started. Returns its exit status."""
    try:
        os.kill(child, signal.SIGTERM)
        _ends_within(child, GRACE_SECONDS)
    finally:  # A second interrupt skips the wait, but not the clean-up.
        deadline = time.monotonic() + GRACE_SECONDS
        while (family := _family_of(child)) and time.monotonic() < deadline:
            for process in family:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(process, signal.SIGKILL)
            time.sleep(POLL_SECONDS)
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
    return os.waitstatus_to_exitcode(status)


def run_in_child(
    work: Callable[[], int],
    output: IO[bytes],
    seconds: float = math.inf,
    is_stuck: Callable[[int], bool] | None = None,
) -> int:
    """Calls `work` in a fork that writes to `output`, and returns the fork's exit status.

    The status is what `work` returned, 3 if it raised, or minus the number of a fatal signal. After
    `seconds`, once `is_stuck` says so, or if the wait is interrupted by an exception,
    the child gets SIGTERM and then
    SIGKILL. However the call ends, the processes that the child started have ended too.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    parent, child = os.getpid(), 0
    try:
        with warnings.catch_warnings():
            # torch's idle threads do no harm, since the child uses none of them.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            _serve(work, output, parent)
        _ends_within(child, seconds, is_stuck)
    finally:
        if os.getpid() != parent:  # An interrupt must not let the child return into the tests.
            os._exit(3)
        if child:
            status = _end(child)
    return status
