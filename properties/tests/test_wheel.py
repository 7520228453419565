"""The Python package, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import pytest
from test_manual import README, blocks, commands
from test_tutorial import follow_the_tutorial

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    "HOOKPROOF_PINNED" not in os.environ, reason="this needs the pinned environment of ci/test"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a program of a new venv, which sees the pinned libraries and none of the build tools."""
    monkeypatch.chdir(tmp_path)
    # It sees the pinned environment's pip too, so it needs none of its own.
    venv = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv"]
    subprocess.run(venv, check=True)
    path = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
    env = os.environ | {"PATH": os.pathsep.join(path), "HOOKPROOF_CACHE": str(tmp_path / "cache")}

    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=env)

    return run


def installed_engine():
    [engine] = Path.cwd().glob("venv/lib/python*/site-packages/hookproof/_engine*.so")
    return engine


def assert_it_links_none_of(*foreign):
    libraries = subprocess.check_output(["ldd", installed_engine()], text=True)
    assert "libc.so" in libraries
    assert [word for word in ("torch", "libc10", "not found", *foreign) if word in libraries] == []


def assert_it_uses_its_own_known_lists(run, command, *options):
    result = run(*command, "check", "diffusers", *options, "--seed", "1", "--json")
    assert result.returncode == 0, result.stderr
    files = [finding["known_as"] for finding in json.loads(result.stdout)["findings"]]
    assert files
    assert all(file.startswith(str(installed_engine().parent)) for file in files)


def assert_the_command_and_the_helper_work(run, *command):
    assert_it_uses_its_own_known_lists(run, command, "--profile=core", "--programs=300")
    assert "name a subject" in run(*command, "check").stderr

    Path("test_it.py").write_text(
        "import hookproof\ndef test(): hookproof.check('torch', programs=300, profile='core')"
    )
    assert "1 passed" in run("python", "-m", "pytest", "-q", "test_it.py").stdout


def assert_the_readmes_first_example_works(run):
    result = run("hookproof", *commands([README])[0])
    assert (result.returncode, blocks("text", [README])[0] in result.stdout) == (1, True)


def assert_the_tutorial_works(run):
    follow_the_tutorial(partial(run, "hookproof"), partial(run, "python", "-m", "pytest"))


def test_the_package_works_outside_the_checkout_and_links_no_libtorch(run, build):
    # Building a wheel compiles the engine again, so this test copies the files as a wheel has them.
    [packages] = Path().glob("venv/lib/python*/site-packages")
    shutil.copytree(ROOT / "properties/python/hookproof", packages / "hookproof")
    shutil.copytree(ROOT / "corpus/known", packages / "hookproof/known")
    engine = f"_engine{sysconfig.get_config_var('EXT_SUFFIX')}"
    shutil.copy(build / "properties/python" / engine, packages / "hookproof")
    assert_it_links_none_of()
    assert_the_command_and_the_helper_work(run, "python", "-m", "hookproof")


@pytest.mark.long
def test_the_wheel_gives_the_command_and_the_helper_and_links_no_libtorch(run):
    subprocess.run([ROOT / "ci/wheel", Path.cwd()], check=True)
    [wheel] = Path().glob("*-manylinux_*.whl")
    # It needs no index, because the venv sees the pinned environment's cloudpickle.
    assert run("python", "-m", "pip", "install", "--no-index", wheel).returncode == 0
    assert_it_links_none_of(sys.prefix, "/cache/")
    assert_the_command_and_the_helper_work(run, "hookproof")
    assert_the_readmes_first_example_works(run)
    assert_the_tutorial_works(run)


@pytest.mark.long
def test_pip_installs_from_git_with_only_a_compiler(run):
    without_packages = "-Ccmake.define.CMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"
    result = run("python", "-m", "pip", "install", without_packages, f"git+file://{ROOT}")
    assert result.returncode == 0, result.stderr
    assert list(Path("cache").glob("tools-*/include/rapidcheck.h"))
    assert_it_links_none_of(sys.prefix, "/cache/")

    result = run(
        "hookproof", "check", "accelerate", "--profile=device", "--programs=50", "--seed=1"
    )
    assert result.returncode == 0, result.stderr
    assert "compiling the virtual device" in result.stderr
    assert_it_uses_its_own_known_lists(run, ["hookproof"])
    assert_the_readmes_first_example_works(run)
    assert_the_tutorial_works(run)
