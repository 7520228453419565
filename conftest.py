"""What the Python tests in every folder share."""

import json
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    if "HOOKPROOF_BUILD" not in os.environ:
        pytest.fail("run these tests with ci/test, or set HOOKPROOF_BUILD to a build folder")
    return Path(os.environ["HOOKPROOF_BUILD"])


@pytest.fixture(scope="session")
def launcher(build):
    path = build / "properties/python/launch.py"
    if not path.exists():
        pytest.skip("this build has no Python subjects")
    return path


@pytest.fixture
def hookproof(build, tmp_path, monkeypatch):
    """Runs the built command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOOKPROOF_COMMAND", raising=False)

    def run(*arguments):
        command = [build / "hookproof", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def search(hookproof):
    """Runs a command that must not be refused, and gives its exit status and its JSON."""

    def run(command):
        result = hookproof(*command.split(), "--json")
        assert result.returncode < 2, result.stderr
        return result.returncode, json.loads(result.stdout)

    return run


@pytest.fixture
def python_of(monkeypatch):
    """Has the command use one of the Pythons that ci/test or ci/matrix makes."""

    def use(name):
        python = os.environ.get(f"HOOKPROOF_{name}_PYTHON")
        if not python:
            pytest.skip(f"this needs HOOKPROOF_{name}_PYTHON")
        monkeypatch.setenv("HOOKPROOF_PYTHON", python)
        return python

    return use
