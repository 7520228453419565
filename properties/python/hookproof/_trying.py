"""Runs an exported test or script in a fork, to make sure that it shows the failure."""

import ast
import inspect
import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hookproof._child import run_in_child
from hookproof._errors import origin_of

T = TypeVar("T")
SECONDS = 300
FILE = "exported_script.py"


@dataclass(frozen=True)
class Ending:
    # The name of the exception's type, or "crash". It is empty if nothing was raised.
    kind: str = ""
    origin: str = ""
    message: str = ""
    # Which of the statements raised it, not counting the definitions.
    statement: int = -1

    def is_like(self, other: "Ending", ignored: str = r"0x\w+|/tmp\S*") -> bool:
        one, two = (re.sub(ignored, "", each.message) for each in (self, other))
        return (self.kind, one) == (other.kind, two)


def in_a_fork(work: Callable[[], T]) -> T | None:
    """Returns None if the work raises, crashes or hangs. If it forks, the first answer counts."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        answer = Path(folder, "answer")

        def serve() -> int:
            warnings.simplefilter("ignore")
            tempfile.tempdir = folder
            result = pickle.dumps(work())
            with answer.open("ab") as file:
                file.write(result)
            return 0

        run_in_child(serve, output, SECONDS)
        return pickle.loads(answer.read_bytes()) if answer.exists() else None


def new_scope() -> dict[str, Any]:
    """A script may pickle what it defines, and pickle then looks for its module."""
    module = sys.modules["exported_script"] = type(sys)("exported_script")
    return vars(module)


def ending_of(script: str, first_statement: int = 0) -> Ending:
    def work() -> Ending:
        scope, statements = new_scope(), ast.parse(script).body
        for number, statement in enumerate(statements, -first_statement):
            try:
                exec(compile(ast.Module([statement], []), FILE, "exec"), scope)
            except Exception as error:
                if "gloo/transport" in str(error):  # Another rank has crashed first.
                    return Ending("crash")
                origin = origin_of(error, error.__traceback__).decode()
                return Ending(type(error).__name__, origin, str(error), number)
        return Ending()

    return in_a_fork(work) or Ending("crash")


def exception_of_test(source: bytes) -> str:
    """Returns the name of the type that the test raises, or "" if it passes."""

    def work() -> str:
        scope = new_scope()
        try:
            exec(compile(source, FILE, "exec"), scope)
            test = scope[[name for name in scope if name.startswith("test_")][-1]]
            # `tmp_path` is the only fixture that a test may ask for.
            test(*[Path(tempfile.gettempdir())] * len(inspect.signature(test).parameters))
        except BaseException as error:  # pytest's own failures are no Exception.
            return "AssertionError" if type(error).__name__ == "Failed" else type(error).__name__
        return ""

    return "crash" if (name := in_a_fork(work)) is None else name
