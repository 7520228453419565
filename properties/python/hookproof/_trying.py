"""Runs an exported test once, to make sure that it shows the failure."""

import inspect
import sys
import tempfile
from pathlib import Path

from hookproof._child import run_in_child

SECONDS = 300


def exception_of_test(source: bytes) -> str:
    """Returns the name of the type that the test raises, or "" if it passes."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        answer = Path(folder, "answer")

        def work() -> int:
            module = sys.modules["exported_test"] = type(sys)("exported_test")
            scope = vars(module)
            try:
                exec(compile(source, "exported_test.py", "exec"), scope)
                test = getattr(module, [name for name in scope if name.startswith("test_")][-1])
                # `tmp_path` is the only fixture that a test may ask for.
                test(*[Path(folder)] * len(inspect.signature(test).parameters))
            except BaseException as error:  # pytest's own failures are no Exception.
                name = type(error).__name__
                answer.write_text("AssertionError" if name == "Failed" else name)
            return 0

        if run_in_child(work, output, SECONDS) != 0:
            return "crash"
        return answer.read_text() if answer.exists() else ""
