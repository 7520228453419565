"""Temporary folders that last as long as the command, however it ends."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

# It waits in a session of its own until the command and all of its forks have closed its input.
CLEANER = 'exec 3<&0; (trap "" INT TERM HUP; read -r _ <&3; rm -rf -- "$0") &'
_folders: list[str] = []


@contextlib.contextmanager
def scratch_for_the_command() -> Iterator[None]:
    """A command may be killed, or end with os._exit, so another process removes its folder."""
    # A folder that cannot be removed must not change the command's exit status.
    with tempfile.TemporaryDirectory(prefix="hookproof-", ignore_cleanup_errors=True) as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            ["/bin/sh", "-c", CLEANER, folder], start_new_session=True, cwd="/", **pipes
        ) as cleaner:  # type: ignore[call-overload]
            cleaner.wait()
            _folders.append(folder)
            try:
                yield
            finally:
                _folders.pop()
                os.write(cleaner.stdin.fileno(), b"\n")
                cleaner.stdout.read()


def scratch_folder() -> str:
    return tempfile.mkdtemp(dir=_folders[-1] if _folders else None)
