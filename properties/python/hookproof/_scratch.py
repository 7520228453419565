"""Temporary folders that last as long as the command.

A command that runs in a fork ends with os._exit, so Python's own clean-up at exit never runs.
"""

import contextlib
import tempfile

until_the_command_ends = contextlib.ExitStack()


def scratch_folder() -> str:
    # A folder that cannot be removed must not change the command's exit status.
    folder = tempfile.TemporaryDirectory(prefix="hookproof-", ignore_cleanup_errors=True)
    return until_the_command_ends.enter_context(folder)
