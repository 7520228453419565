"""A user's tests that never end. Each lists its processes in a file once they are all running."""

import os
import signal
import time
from pathlib import Path

import registry

import hookproof


def announce(*processes):
    Path("draft").write_text(" ".join(map(str, processes)))
    Path("draft").rename("processes")


def sleeper(leave):
    """Starts a process that leaves its parent's group, and that SIGTERM does not end."""
    if (child := os.fork()) == 0:
        leave()
        time.sleep(600)
        os._exit(0)
    return child


def test_stubborn():
    Path("stubborn.py").write_text("import interrupted\ninterrupted.hang()")
    hookproof.check("stubborn.py:Never")


def hang():
    signal.signal(signal.SIGTERM, lambda *_: Path("terminated").touch())
    announce(os.getpid(), sleeper(os.setpgrp), sleeper(os.setsid))
    time.sleep(600)


def test_endless():
    class Announcing(registry.Ours):
        def close(self):
            if not Path("processes").exists():
                announce(os.getpid(), os.getppid())

    hookproof.check(Announcing, programs=10**8)
