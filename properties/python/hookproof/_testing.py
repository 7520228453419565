"""The helper for pytest."""

import inspect
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Sequence
from typing import IO, NoReturn

from hookproof._adapter import Adapter
from hookproof._catalogue import Entry, host


def _run_as_child(arguments: Sequence[str], extra: Sequence[Entry], output: IO[bytes]) -> NoReturn:
    status = 3
    try:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        status = host(arguments, extra)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)


def check(
    subject: type[Adapter] | str,
    *,
    programs: int = 1000,
    seed: int = 0,
    profile: str = "all",
    device: str | None = None,
    known: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "hookproof-findings",
) -> None:
    """Runs `hookproof check` in a fork of this process, so that it sees the test's own patches.

    Raises AssertionError with the report if there is a new finding, and RuntimeError if the check
    could not be made.
    """
    __tracebackhide__ = True
    extra = []
    if isinstance(subject, str):
        name = subject
    else:
        if not (isinstance(subject, type) and issubclass(subject, Adapter)):
            raise TypeError(f"expected a subclass of hookproof.Adapter or a name, not {subject!r}")
        file = getattr(inspect.getmodule(subject), "__file__", None)
        name = f"{os.path.relpath(file)}:{subject.__name__}" if file else subject.__name__
        extra.append(Entry(name, "an adapter", lambda: subject))
    arguments = ["check", name, f"--programs={programs}", f"--seed={seed}", f"--profile={profile}"]
    arguments += ["--out", os.fspath(out), *(["--known", os.fspath(known)] if known else [])]
    arguments += ["--device", device] if device else []

    with tempfile.TemporaryFile() as output:
        sys.stdout.flush()
        with warnings.catch_warnings():
            # torch's idle threads do no harm, since the child uses none of them.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            _run_as_child(arguments, extra, output)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except BaseException:  # A time limit or an interrupt must not leave the search running.
            os.kill(child, 9)
            os.waitpid(child, 0)
            raise
        output.seek(0)
        report = output.read().decode(errors="replace")
    if status != 0:
        raise (AssertionError if status == 1 else RuntimeError)(f"hookproof:\n\n{report}")
    print(report, end="")
