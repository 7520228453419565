"""The Python package, installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    "HOOKPROOF_PINNED" not in os.environ, reason="this needs the pinned environment of ci/test"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a program of a new venv, which sees the pinned libraries and none of the build tools."""
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "venv"], check=True)
    path = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
    env = os.environ | {"PATH": os.pathsep.join(path), "HOOKPROOF_CACHE": str(tmp_path / "cache")}

    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=env)

    return run


def assert_it_stands_alone(run, *options):
    [engine] = Path.cwd().glob("venv/lib/python*/site-packages/hookproof/_engine*.so")
    libraries = subprocess.check_output(["ldd", engine], text=True)
    assert "libc.so" in libraries
    foreign = ("torch", "libc10", "not found", sys.prefix, "/cache/")
    assert [word for word in foreign if word in libraries] == []

    result = run("hookproof", "check", "diffusers", *options, "--seed", "1", "--json")
    assert result.returncode == 0, result.stderr
    files = [finding["known_as"] for finding in json.loads(result.stdout)["findings"]]
    assert files
    assert all(file.startswith(str(engine.parent)) for file in files)


def test_the_wheel_gives_the_command_and_the_helper_and_links_no_libtorch(run):
    # Without optimisation it builds in half the time.
    subprocess.run([ROOT / "ci/wheel", Path.cwd(), "-Ccmake.build-type=None"], check=True)
    # It needs no index, because the venv sees the pinned environment's cloudpickle.
    assert run("pip", "install", "--no-index", *Path().glob("*.whl")).returncode == 0
    assert_it_stands_alone(run, "--profile=core", "--programs=300")
    assert "name a subject" in run("hookproof", "check").stderr

    Path("test_it.py").write_text(
        "import hookproof\ndef test(): hookproof.check('torch', programs=300, profile='core')"
    )
    assert "1 passed" in run("python", "-m", "pytest", "-q", "test_it.py").stdout


@pytest.mark.skipif("HOOKPROOF_LONG" not in os.environ, reason="set HOOKPROOF_LONG=1")
def test_pip_installs_from_git_with_only_a_compiler_though_it_takes_long(run):
    without_packages = "-Ccmake.define.CMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"
    result = run("pip", "install", without_packages, f"git+file://{ROOT}")
    assert result.returncode == 0, result.stderr
    assert list(Path("cache").glob("tools-*/include/rapidcheck.h"))
    assert_it_stands_alone(run)

    result = run(
        "hookproof", "check", "accelerate", "--profile=device", "--programs=50", "--seed=1"
    )
    assert result.returncode == 0, result.stderr
    assert "compiling the virtual device" in result.stderr
