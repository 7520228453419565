"""Says what an exception is: a refusal, a fault of the subject, or one of hookproof itself."""

import dis
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any, TypeVar

from hookproof._errors import Unavailable
from hookproof._network.declaration import Toggle

F = TypeVar("F", bound=Callable[..., Any])

PACKAGE = str(Path(__file__).parents[1])
STANDARD = sysconfig.get_path("stdlib")
# An exception below one of these comes from a computation, and nobody has declined anything.
COMPUTING = ("_call_impl", "__torch_dispatch__", "__torch_function__")
OPERATORS = (
    "/torch/nn/functional.py",
    "/torch/functional.py",
    "/torch/_tensor.py",
    "/torch/_ops.py",
)
LOOKUPS = ("__getattr__", "__getitem__")
# The code of the functions that hand control to the subject.
ENTRANCES: set[CodeType] = set()


class Refused(Exception):
    """The line was declined. The message gives the reason."""


def enters_the_subject(function: F) -> F:
    """Marks a function below which an exception is the subject's, and not our own."""
    ENTRANCES.add(function.__code__)
    return function


def frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def is_standard(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith(STANDARD) and "-packages/" not in file


def is_on_purpose(error: BaseException) -> bool:
    """Whether a library's `raise` statement made the exception, and not a failed operation."""
    trace: TracebackType | None = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or is_standard(trace.tb_frame):
        return False
    code = trace.tb_frame.f_code
    is_computing = any(frame.f_code.co_name in COMPUTING for frame in frames_of(error))
    if is_computing or code.co_filename.endswith(OPERATORS) or code.co_name in LOOKUPS:
        return False
    # Code that catches an accident and raises it again in other words has not declined either.
    if type(error.__context__) is type(error) and error.__context__ is not None:
        return is_on_purpose(error.__context__)
    return dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


def is_refusal(toggle: Toggle, error: Exception) -> bool:
    return "the virtual device lacks" not in str(error) and any(
        each in str(error)
        if isinstance(each, str)
        else isinstance(error, each) and is_on_purpose(error)
        for each in toggle.refusals
    )


def refusal_for(error: Exception) -> Refused:
    return Refused(f"{type(error).__name__}: {error}")


def is_our_own(error: BaseException) -> bool:
    frames = [frame for frame in frames_of(error) if frame.f_code.co_name not in LOOKUPS]
    ours = [frame for frame in frames if frame.f_code.co_filename.startswith(f"{PACKAGE}/_network")]
    ours = [frame for frame in ours if not frame.f_code.co_filename.endswith("/loop.py")]
    if ours and ours[-1].f_code not in ENTRANCES:
        return True
    # Our toggles and models use some private names of the libraries, and those may change.
    direct = [frame for frame in frames if "importlib" not in frame.f_code.co_filename]
    is_in_ours = direct[-1].f_code.co_filename.startswith(
        (f"{PACKAGE}/toggles", f"{PACKAGE}/_models", f"{PACKAGE}/_architectures")
    )
    return is_in_ours and isinstance(error, AttributeError | ImportError | NameError)


def raise_if_our_own(error: Exception) -> None:
    if isinstance(error, Unavailable) or "the virtual device lacks" in str(error):
        return
    if is_our_own(error):
        text = "".join(traceback.format_exception(error)).rstrip()
        raise Unavailable(
            "hookproof's own code has raised an exception. That is no fault of the subject. A "
            f"library may have changed a name that hookproof uses.\n\n{text}"
        ) from error
