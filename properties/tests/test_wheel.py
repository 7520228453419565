"""The wheel, installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.usefixtures("launcher")
def test_the_wheel_gives_the_command_and_the_helper_and_links_no_libtorch(tmp_path):
    if "HOOKPROOF_PINNED" not in os.environ:
        pytest.skip("this needs the pinned environment of ci/test")

    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    # Without optimisation it builds in half the time.
    subprocess.run([ROOT / "ci/wheel", tmp_path, "-Ccmake.build-type=None"], check=True)
    subprocess.run(
        [sys.executable, "-m", "venv", "--system-site-packages", tmp_path / "venv"], check=True
    )
    python, hookproof = tmp_path / "venv/bin/python", tmp_path / "venv/bin/hookproof"
    assert (
        run(python, "-m", "pip", "install", "--no-index", *tmp_path.glob("*.whl")).returncode == 0
    )

    [engine] = tmp_path.glob("venv/lib/python*/site-packages/hookproof/_engine*.so")
    libraries = run("ldd", engine).stdout
    assert "libc.so" in libraries
    assert not any(word in libraries for word in ("torch", "libc10", "not found", sys.prefix))

    result = run(hookproof, "check", "torch", "--programs", "300", "--seed", "1", "--json")
    files = [finding["known_as"] for finding in json.loads(result.stdout)["findings"]]
    assert result.returncode == 0
    assert files
    assert all(file.startswith(str(engine.parent)) for file in files)
    assert "name a subject" in run(hookproof, "check").stderr

    (tmp_path / "test_it.py").write_text(
        "import hookproof\ndef test(): hookproof.check('torch', programs=300)"
    )
    assert "1 passed" in run(python, "-m", "pytest", "-q", "test_it.py").stdout
