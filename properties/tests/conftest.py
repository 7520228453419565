import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def regressions():
    return Path(__file__).parents[2] / "corpus/regressions"


@pytest.fixture(scope="session")
def known():
    return Path(__file__).resolve().parents[2] / "corpus/known"


@pytest.fixture
def patched(launcher, tmp_path, monkeypatch, note_run):
    """Runs each command on patched libraries, and gives its exit status and its JSON or text."""
    pytest.importorskip("diffusers")
    pytest.importorskip("accelerate")
    monkeypatch.chdir(tmp_path)

    def run(patches, *commands, python=sys.executable):
        script = Path(__file__).with_name("patched.py")
        output = subprocess.check_output([python, "-B", script, launcher, patches, *commands])
        results = json.loads(output)
        for command, (status, text) in zip(commands, results, strict=True):
            *own, last = command.split(" | ")
            every = ",".join(filter(None, [patches, *own]))

            def spell(arguments, every=every):
                return [python, "-B", script, "--show", launcher, every, shlex.join(arguments)]

            note_run(spell, shlex.split(last), status, text, "")
        return [
            (status, json.loads(text) if "--json" in command else text)
            for command, (status, text) in zip(commands, results, strict=True)
        ]

    return run
