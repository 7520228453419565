import os
import subprocess
import time
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wait_for():
    """Waits until a condition holds. The deadline only ends a test that is failing."""

    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def family():
    """Lists the living processes of a process group."""

    def members(group):
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                state, _, its_group = stat.read_text().rpartition(") ")[2].split()[:3]
            except OSError:
                continue
            if int(its_group) == group and state != "Z":
                found.append(int(stat.parent.name))
        return found

    return members


@pytest.fixture
def start(build, hookproof, family, note_run):
    """Starts the command in a process group of its own."""
    started = []

    def spell(arguments):
        return [build / "hookproof", *arguments]

    class Noted(subprocess.Popen):
        def communicate(self, **options):
            output, errors = super().communicate(**options)
            note_run(spell, self.args[1:], self.returncode, output, errors)
            return output, errors

    def run(command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(Noted(spell(command.split()), start_new_session=True, **pipes))
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, 9)
        process.communicate()
