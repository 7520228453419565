"""The helper for pytest."""

import inspect
import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Sequence
from typing import IO, NoReturn

from hookproof import _engine, _virtual
from hookproof._adapter import Adapter
from hookproof._catalogue import ENTRIES, Entry, host
from hookproof._child import run_in_child
from hookproof._forking import Needs, Way, choose_way, use_no_autograd_threads
from hookproof._statements.stock import Stock

# The script for a fresh interpreter. It loads the engine by path, as it may be in a build folder.
BOOTSTRAP = """
import os, sys
sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(3))  # 1 would mean a finding.
engine, request, *sys.path[:] = sys.argv[1:]
import importlib.util
spec = importlib.util.spec_from_file_location("hookproof._engine", engine)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
from hookproof._testing import _serve_request
_serve_request(int(request))
"""
OFFLOADING_PROFILES = {"device", "stock"}


def _needs_of(subject: type[Adapter] | str, profile: str, device: str | None, known: bool) -> Needs:
    """Returns what the check may need. Overestimating only costs a fresh interpreter."""
    entry = next((entry for entry in ENTRIES if entry.name == subject), None)
    if entry and entry.framework.name != "torch":
        return Needs(devices=(), backward=False, may_touch_cuda=False)
    profiles = set(profile.split(","))
    emitters = entry.emitters if entry and not profiles <= {"core", "lifecycle"} else ()
    offloads = any(issubclass(emitter, Stock) for emitter in emitters)
    if isinstance(subject, str):
        has_grad = True
    else:
        has_grad = any("grad" in cls.features for cls in (subject, subject.second) if cls)
    # The core profile has no gradients, but the program of a known bug may.
    without_gradients = OFFLOADING_PROFILES | (set() if known or entry else {"core"})
    return Needs(
        devices=[device] if device else ["cpu", "virtual"] if offloads else ["cpu"],
        backward=has_grad and not profiles <= without_gradients,
        may_touch_cuda=bool(emitters),
    )


def _host(arguments: Sequence[str], adapter: type[Adapter] | None) -> int:
    return host(arguments, [Entry(arguments[1], "an adapter", lambda: adapter)] if adapter else [])


def _serve_request(descriptor: int) -> NoReturn:
    """Runs in the fresh interpreter."""
    from hookproof._patches import unpack

    with open(descriptor, "rb") as file:
        arguments, built, packed = pickle.load(file)
    _virtual.built.update(built)
    status = _host(arguments, unpack(packed))
    sys.stdout.flush()
    os._exit(status)


def _run_fresh(
    arguments: Sequence[str], adapter: type[Adapter] | None, cause: str, output: IO[bytes]
) -> int:
    """Runs the command in a new interpreter. The output first lists which patches were copied."""
    from hookproof._patches import pack  # It imports cloudpickle, which a fork does not need.

    reason = f"The check runs in a fresh interpreter, because {cause}."
    try:
        packed = pack(adapter)
    except Exception as error:
        raise RuntimeError(
            f"hookproof: {reason} {arguments[1]} cannot be sent there: {error}. Define the adapter "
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
        pickle.dump((arguments, _virtual.built, packed.data), request)
        request.seek(0)

        def become_fresh() -> NoReturn:
            os.set_inheritable(request.fileno(), True)
            # The command would set this too late, since unpacking imports the libraries.
            os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
            command = [
                sys.executable,
                *(["-B"] if sys.dont_write_bytecode else []),
                "-c",
                BOOTSTRAP,
            ]
            command += [str(_engine.__file__), str(request.fileno()), *map(str, sys.path)]
            os.execv(sys.executable, command)

        return run_in_child(become_fresh, output)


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

    If earlier use of CUDA or of autograd has left a fork unable to do the work, it runs in a fresh
    interpreter instead. The adapter and the patches are then copied there, the report says which,
    and a RuntimeWarning names any patch that could not be copied.

    Raises AssertionError with the report if there is a new finding, and RuntimeError if the check
    could not be made. No process outlives the call, even if a timeout or an interrupt ends it.
    """
    __tracebackhide__ = True
    adapter = None
    if isinstance(subject, str):
        name = subject
    else:
        if not (isinstance(subject, type) and issubclass(subject, Adapter)):
            raise TypeError(f"expected a subclass of hookproof.Adapter or a name, not {subject!r}")
        file = getattr(inspect.getmodule(subject), "__file__", None)
        name = f"{os.path.relpath(file)}:{subject.__name__}" if file else subject.__name__
        adapter = subject
    arguments = ["check", name, f"--programs={programs}", f"--seed={seed}", f"--profile={profile}"]
    arguments += ["--out", os.fspath(out), *(["--known", os.fspath(known)] if known else [])]
    arguments += ["--device", device] if device else []
    way, cause = choose_way(_needs_of(subject, profile, device, bool(known)))

    def in_fork() -> int:
        if way is Way.FORK_WITHOUT_AUTOGRAD_THREADS:
            use_no_autograd_threads()
        return _host(arguments, adapter)

    with tempfile.TemporaryFile() as output:
        if way is Way.FRESH_INTERPRETER:
            status = _run_fresh(arguments, adapter, cause, output)
        else:
            status = run_in_child(in_fork, output)
        output.seek(0)
        report = output.read().decode(errors="replace")
    if status != 0:
        raise (AssertionError if status == 1 else RuntimeError)(f"hookproof:\n\n{report}")
    print(report, end="")
