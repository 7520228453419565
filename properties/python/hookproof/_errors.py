"""The exceptions that the engine tells apart from a library's own, and text for all others."""

import site
import sys
import sysconfig
import threading
import traceback
from types import CodeType, TracebackType

# Code in any other folder is the user's own.
INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class PlannedError(RuntimeError):
    """What a program makes a callback or a forward raise. An adapter must let it propagate."""


class Unavailable(RuntimeError):
    """The machine lacks something. The message says what, and how to get it. Exit status 3."""


class BadUsage(ValueError):
    """The command's arguments or input are wrong. Exit status 2."""


class Unknown(Exception):
    """A library has no architecture of that name. It has `other_names` beside those of a sweep."""

    def __init__(self, *other_names: str) -> None:
        self.other_names = other_names


class NotBuilt(Exception):
    """No small build of an architecture runs. `declaration` is one for the user to start from."""

    def __init__(self, reason: str, imports: str, build: str, call: str) -> None:
        super().__init__(reason)
        self.declaration = (
            f"import torch\n{imports}\nfrom hookproof import Network, toggles\n\n"
            f"net = Network(\n    build=lambda: {build},\n"
            f'    calls={{"forward": lambda model, device: model({call})}},\n'
            '    toggles={"offload": toggles.accelerate.cpu_offload()},\n)'
        )


class RankFailure(Exception):
    """Its two arguments are what `describe` and `origin_of` give for the failure of one rank."""


def failure_on(rank: int, error: BaseException) -> RankFailure:
    trace = error.__traceback__
    first, *rest = describe(error, trace, False).decode().split("\n")
    text = "\n".join([f"{first} (on rank {rank})", *rest])
    return RankFailure(text, origin_of(error, trace).decode())


def passes_a_call_on(code: CodeType) -> bool:
    """A real model's traceback has two of torch's frames for each module that was entered. Ours are
    there only while a toggle is watching, which must not make one failure look like two."""
    is_watching = "/hookproof/" in code.co_filename and code.co_name == "__torch_function__"
    is_ours = "/hookproof/_network/" in code.co_filename
    return is_watching or is_ours or code.co_name.endswith("_call_impl")


def describe(error: BaseException, trace: TracebackType | None, whole: bool) -> bytes:
    """Returns the error's type and message, and then its frames, innermost first."""
    if isinstance(error, RankFailure):
        return str(error.args[0]).encode()
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be shown)"
    lines = [f"{type(error).__name__}: {message}", "", "At:"]
    frames = list(traceback.walk_tb(trace))[::-1]
    is_network = any("/hookproof/_network/" in frame.f_code.co_filename for frame, _ in frames)
    for frame, line in frames:
        file = frame.f_code.co_filename
        if not whole and file.endswith(("hookproof/_library.py", "_statements/lines.py")):
            break
        if not whole and is_network and passes_a_call_on(frame.f_code):
            continue
        lines.append(f"  {file}({line}): {frame.f_code.co_name}")
    return "\n".join(lines).removesuffix("\n\nAt:").encode(errors="backslashreplace")


def origin_of(error: BaseException, trace: TracebackType | None) -> bytes:
    """Returns the error's type, and the innermost function that does more than pass a call on."""
    if isinstance(error, RankFailure):
        return str(error.args[1]).encode()
    functions = [
        frame.f_code.co_name
        for frame, _ in traceback.walk_tb(trace)
        if not passes_a_call_on(frame.f_code)
    ]
    return " in ".join([type(error).__name__, *functions[-1:]]).encode(errors="backslashreplace")


class Strays:
    """Keeps an exception that Python would only print: one in a finaliser, or in another thread."""

    def __init__(self) -> None:
        self._first: BaseException | None = None

    def listen(self) -> None:
        sys.unraisablehook = lambda stray: self._keep(stray.exc_value)
        threading.excepthook = lambda stray: self._keep(stray.exc_value)

    def _keep(self, error: BaseException | None) -> None:
        if self._first is None and not isinstance(error, PlannedError | SystemExit):
            self._first = error

    def raise_first(self) -> None:
        error, self._first = self._first, None
        if error is not None:
            raise error


strays = Strays()
