"""A search that fails under ctest shows its report, its seed and a line that replays it."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SPLICE = "seeded:splice-drops-around"
FAULTY = ROOT / "properties/tests/faulty.py"
FAILING_TESTS = {
    "json": f"""
def test_it(search):
    status, _ = search("check {SPLICE} --first --programs 2000 --seed 7")
    shutil.rmtree("hookproof-findings")
    assert status == 0
""",
    "text": f"""
def test_it(hookproof):
    assert not hookproof("check", "{SPLICE}", "--first", "--seed", 7, "--out", "it's").returncode
""",
    "adapter": f"""
def test_it(search, launcher):
    shutil.copy({str(FAULTY)!r}, "ours.py")
    assert search("check ours.py:NeverCalls --profile core --first --programs 200 --seed 7")[0] == 0
""",
    "patched": """
def test_it(patched):
    command = "break_always_call | check torch --profile lifecycle --first --programs 2000"
    assert patched("fix_kwargs_table", command + " --seed 7 --json")[0][0] == 0
""",
}


def assert_replays(output, root=ROOT):
    """Runs the output's last replay line in a shell, and expects the same report from it."""
    line = re.findall(r"^  replay  (.*)", output, re.M)[-1]
    pasted = subprocess.run(line, shell=True, cwd=root, capture_output=True, text=True, timeout=300)
    assert pasted.returncode == 1, (line, pasted.stderr)
    assert re.search(r"^Law `.*", pasted.stdout, re.M)[0] in output
    assert re.search(r"expected +actual", output)


@pytest.mark.parametrize("kind", FAILING_TESTS)
def test_a_python_test_that_fails_shows_the_search(kind, build, tmp_path):
    # The fixtures run in a copy, so that their findings stay out of the checkout.
    root, tests = tmp_path / "root", tmp_path / "root/properties/tests"
    tests.mkdir(parents=True)
    for name in ("conftest.py", "patched.py", "patches.py"):
        shutil.copy(ROOT / "properties/tests" / name, tests)
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, root)
    (tests / "test_it.py").write_text("import shutil\n" + FAILING_TESTS[kind])
    if kind == "adapter" and importlib.util.find_spec("torch") is None:
        pytest.skip("this needs torch")
    command = [sys.executable, "-B", "-m", "pytest", "-q", f"--basetemp={tmp_path}/temporary"]
    result = subprocess.run(command, cwd=tests, capture_output=True, text=True, timeout=600)
    if "1 skipped" in result.stdout:
        pytest.skip("this build has no Python subjects")
    shutil.rmtree(tmp_path / "temporary")
    assert result.returncode == 1, result.stdout + result.stderr
    assert re.search(r"(^|, )seed 7\b", result.stdout, re.M)
    assert_replays(result.stdout, root)


def test_a_googletest_search_that_fails_shows_the_search(build):
    name = "SeededControl.DISABLED_AFaultyRegistryIsNotClean"
    command = [build / "properties/engine_test", "--gtest_also_run_disabled_tests"]
    result = subprocess.run([*command, f"--gtest_filter={name}"], capture_output=True, text=True)
    try:
        assert (result.returncode, "seed 7:" in result.stdout) == (1, True)
        assert_replays(result.stdout)
    finally:
        shutil.rmtree(ROOT / "hookproof-findings/tests" / name, ignore_errors=True)


def test_a_regression_that_fails_has_a_replay_line_that_runs_from_the_root(build, tmp_path):
    # A copy, because ctest writes its log in the folder that it reads.
    shutil.copy(build / "corpus/CTestTestfile.cmake", tmp_path)
    command = ["ctest", "--show-only=json-v1", "-R", "^regressions/splice-drops-around"]
    [test] = json.loads(subprocess.check_output(command, cwd=tmp_path))["tests"]
    given = {each["name"]: each["value"] for each in test["properties"]}
    assert test["command"][-2:] == ["--subject", "hookchain"]
    result = subprocess.run(
        [*test["command"][:-1], SPLICE],
        cwd=given["WORKING_DIRECTORY"],
        env=os.environ | dict(variable.split("=", 1) for variable in given["ENVIRONMENT"]),
        capture_output=True,
        text=True,
    )
    assert_replays(result.stdout)
