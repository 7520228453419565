"""The helper for pytest."""

import inspect
import os
import pickle
import re
import shlex
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NoReturn

from hookproof._adapter import Adapter
from hookproof._architectures import is_architecture
from hookproof._catalogue import ENTRIES, Entry, host, is_subject
from hookproof._child import run_in_child
from hookproof._earlier import fresh_interpreter
from hookproof._forking import Needs, Way, choose_way, use_no_autograd_threads
from hookproof._network.declaration import Network
from hookproof._network.words import names_in

SERVE_REQUEST = "from hookproof._testing import _serve_request\n_serve_request(int(sys.argv[1]))"
OFFLOADING_PROFILES = {"device", "stock"}
Own = type[Adapter] | Network
# If this names a finding's file, a check of its subject replays that in place of a search.
REPLAY = "HOOKPROOF_REPLAY"


def _needs_of(subject: Own | str, profile: str, device: str | None, known: bool) -> Needs:
    """Returns what the check may need. Overestimating only costs a fresh interpreter."""
    if isinstance(subject, Network):
        moves = any(getattr(each, "is_moving", False) for each in dict(subject.toggles).values())
        usual = "virtual" if moves else "cpu"
        return Needs([device or usual], backward=True, may_touch_cuda=True)
    if isinstance(subject, str) and is_architecture(subject):
        return Needs([device or "virtual"], backward=True, may_touch_cuda=True)
    entry = next((entry for entry in ENTRIES if entry.name == subject), None)
    if entry and entry.framework.name != "torch":
        return Needs(devices=(), backward=False, may_touch_cuda=False)
    profiles = set(profile.split(","))
    has_statements = entry is not None and not profiles <= {"core", "lifecycle"}
    has_networks = has_statements and bool(entry and entry.libraries[0].networks)
    if isinstance(subject, str):
        has_grad = True
    else:
        has_grad = any("grad" in cls.features for cls in (subject, subject.second) if cls)
    # The core profile has no gradients, but the program of a known bug may.
    without_gradients = OFFLOADING_PROFILES | (set() if known or entry else {"core"})
    return Needs(
        devices=[device] if device else ["cpu", "virtual"] if has_networks else ["cpu"],
        backward=has_networks or (has_grad and not profiles <= without_gradients),
        may_touch_cuda=has_networks or (has_statements and subject == "torch"),
    )


def _host(arguments: Sequence[str], adapter: Own | None) -> int:
    name = next((word[10:] for word in arguments if word.startswith("--subject=")), arguments[1])
    if adapter and ".py:" not in name:
        os.environ["HOOKPROOF_COMMAND"] = ""  # The report then offers no command to replay with.
    return host(arguments, [Entry(name, "an adapter", lambda: adapter)] if adapter else [])


def _serve_request(descriptor: int) -> NoReturn:
    """Runs in the fresh interpreter."""
    from hookproof._patches import unpack

    with open(descriptor, "rb") as file:
        arguments, packed = pickle.load(file)
    status = _host(arguments, unpack(packed))
    sys.stdout.flush()
    os._exit(status)


def _run_fresh(arguments: Sequence[str], adapter: Own | None, cause: str, output: IO[bytes]) -> int:
    """Runs the command in a new interpreter. The output first lists which patches were copied."""
    from hookproof._patches import pack  # It imports cloudpickle, which a fork does not need.

    reason = f"The check runs in a fresh interpreter, because {cause}."
    try:
        packed = pack(adapter)
    except Exception as error:
        raise RuntimeError(
            f"hookproof: {reason} {arguments[1]} cannot be sent there: {error}. Define it "
            "in a module that can be imported, or run this test in a process of its own."
        ) from error
    lines = [reason]
    if packed.carried:
        lines.append(f"It sees these patches: {', '.join(packed.carried)}.")
    if packed.left:
        lines.append(f"It does not see these patches: {', '.join(packed.left)}.")
        warnings.warn(f"hookproof: {reason} {lines[-1]}", RuntimeWarning, stacklevel=3)
    lines.append("It sees no other change that this process has made to a library in memory.")
    output.write("\n".join([*lines, "\n"]).encode(errors="replace"))
    output.flush()

    with tempfile.TemporaryFile() as request:
        pickle.dump((arguments, packed.data), request)
        request.seek(0)

        def become_fresh() -> NoReturn:
            os.set_inheritable(request.fileno(), True)
            # The command would set this too late, since unpacking imports the libraries.
            os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
            os.execv(sys.executable, [*fresh_interpreter(SERVE_REQUEST), str(request.fileno())])

        return run_in_child(become_fresh, output)


def _run(arguments: list[str], adapter: Own | None, needs: Needs) -> str:
    """Prints the command's report, and returns a short form of it if there is a new finding."""
    __tracebackhide__ = True
    way, cause = choose_way(needs)

    def in_fork() -> int:
        tempfile.tempdir = scratch  # A fork ends without cleaning up.
        if way is Way.FORK_WITHOUT_AUTOGRAD_THREADS:
            use_no_autograd_threads()
        return _host(arguments, adapter)

    with tempfile.TemporaryFile() as output, tempfile.TemporaryDirectory() as scratch:
        brief = Path(scratch, "brief")
        arguments = [*arguments, "--brief", str(brief)]
        if way is Way.FRESH_INTERPRETER:
            status = _run_fresh(arguments, adapter, cause, output)
        else:
            status = run_in_child(in_fork, output)
        output.seek(0)
        report = output.read().decode(errors="replace")
        if status not in (0, 1):
            raise RuntimeError(f"hookproof:\n\n{report}")
        print(report, end="")
        if status == 0:
            return ""
        message = brief.read_text(encoding="utf-8", errors="replace")
    if way is Way.FRESH_INTERPRETER:  # The report begins with why, and which patches it sees.
        return report.partition("\n\n")[0] + "\n" + message
    return message


def _name_of(subject: Own) -> str:
    """Returns FILE.py:NAME, with which the command finds the subject again, if it can."""
    if not isinstance(subject, Network):
        file = getattr(inspect.getmodule(subject), "__file__", None)
        return f"{os.path.relpath(file)}:{subject.__name__}" if file else subject.__name__
    # The file that defines `build` is the likeliest to define the network too.
    scopes = [getattr(subject.build, "__globals__", {})]
    scopes += [caller.frame.f_globals for caller in inspect.stack(context=0)]
    scopes += [getattr(module, "__dict__", {}) for module in [*sys.modules.values()]]
    for scope in scopes:
        for name, value in scope.items():
            if value is subject and os.path.isfile(scope.get("__file__") or ""):
                return f"{os.path.relpath(scope['__file__'])}:{name}"
    # Each parametrised test has its own name, so that none overwrites another's findings.
    return (
        re.sub(r"[^\w.]+", "-", _running_test().replace(".py::", "::")).strip("-")[-150:]
        or "network"
    )


def _running_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def check(
    subject: type[Adapter] | Network | str,
    *,
    seconds: float | None = None,
    programs: int | None = None,
    seed: int = 0,
    first: bool = False,
    profile: str = "all",
    device: str | None = None,
    known: str | os.PathLike[str] | None = None,
    accept: str | Sequence[str] = (),
    out: str | os.PathLike[str] = "hookproof-findings",
    markdown: str | os.PathLike[str] | None = None,
    html: str | os.PathLike[str] | None = None,
    against: str | os.PathLike[str] | None = None,
    against_rev: str | None = None,
    hang_seconds: float | None = None,
    memory_mb: int | None = None,
    jobs: int | None = None,
) -> None:
    """Runs `hookproof check` in a fork of this process, so that it sees the test's own patches.

    The keywords are the command's options. With neither `seconds` nor `programs`, a network gets
    its whole table and at least 10 seconds, and any other subject gets 1000 programs.

    If earlier use of CUDA or of autograd has left a fork unable to do the work, it runs in a fresh
    interpreter instead. The adapter and the patches are then copied there, the report says which,
    and a RuntimeWarning names any patch that could not be copied.

    With `against` or `against_rev`, only what is newly broken fails. The earlier version runs in a
    fresh interpreter, which imports the subject's file and sees none of the test's patches.

    Prints the report. Raises AssertionError with a short form of it if there is a new finding, and
    RuntimeError if the check could not be made. No process outlives the call, even if a timeout or
    an interrupt ends it.
    """
    __tracebackhide__ = True
    if not (isinstance(subject, str) or is_subject(subject)):
        raise TypeError(
            "expected a hookproof.Network, a subclass of hookproof.Adapter or a name, "
            f"not {subject!r}"
        )
    name, adapter = (subject, None) if isinstance(subject, str) else (_name_of(subject), subject)
    has_table = isinstance(subject, Network) or is_architecture(name)
    if seconds is None and programs is None and not has_table:
        programs = 1000
    options = {"seconds": seconds, "programs": programs, "seed": seed, "profile": profile}
    options |= {"device": device or None, "hang-seconds": hang_seconds, "memory-mb": memory_mb}
    options |= {"against-rev": against_rev, "jobs": jobs}
    arguments = ["check", name, *(f"--{k}={v}" for k, v in options.items() if v is not None)]
    arguments += ["--first"] if first else []
    paths = {"out": out, "known": known or None, "markdown": markdown, "html": html}
    for option, path in (paths | {"against": against}).items():
        arguments += [] if path is None else [f"--{option}", os.fspath(path)]
    if file := os.environ.get(REPLAY):
        arguments = [
            "replay",
            file,
            f"--subject={name}",
            *(word for word in arguments if word.startswith("--device=")),
        ]
    arguments += [f"--accept={cause}" for cause in names_in(accept)]
    failure = _run(arguments, adapter, _needs_of(subject, profile, device, bool(known)))
    if failure and isinstance(subject, Network) and ".py:" not in name:
        if test := _running_test():
            failure += f"To replay a finding, run: {REPLAY}=FILE pytest {shlex.quote(test)}\n"
        failure += "To use the other verbs, define the network at the top level of a file.\n"
    if failure:
        raise AssertionError(f"hookproof: {failure}")


def replay(program: str, subject: str, *, device: str = "cpu") -> None:
    """Runs `hookproof replay` on a program's text, with no known bugs. It raises as `check` does.

    `subject` is a library's name, an architecture, or FILE.py:NAME.
    """
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "program.hooks")
        file.write_text(program, encoding="utf-8")
        arguments = ["replay", str(file), f"--subject={subject}", f"--device={device}"]
        failure = _run([*arguments, "--no-known"], None, Needs([device], True, may_touch_cuda=True))
    if failure:  # The line that says how to replay it names a file that has gone.
        raise AssertionError("hookproof: " + re.sub(r"(?m)^  replay .*\n", "", failure))
