"""Temporary folders that last as long as the command.

A command that runs in a fork ends with os._exit, so Python's own clean-up at exit never runs.
"""

import contextlib
import tempfile

until_the_command_ends = contextlib.ExitStack()


def scratch_folder() -> str:
    return until_the_command_ends.enter_context(tempfile.TemporaryDirectory(prefix="hookproof-"))
