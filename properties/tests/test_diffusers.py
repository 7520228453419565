"""The diffusers subject on the core profile, on the installed library."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FIXES = "fix_splice,fix_child_cache"
REMOVAL_BUG = """hookproof 1
module root linear
add root a
add root b around
remove root a
call root
"""


def test_check_reports_each_real_fault_once_and_saves_files_that_replay(hookproof, patched):
    arguments = "check diffusers --profile core --no-known --programs 400 --seed 1 --json"
    result = hookproof(*arguments.split(), fresh=True)
    findings = {finding["law"]: finding for finding in json.loads(result.stdout)["findings"]}
    assert result.returncode == 1
    assert {law: finding["ops"] for law, finding in findings.items()} == {
        "once": 4,
        "gone": 5,
        "reach": 4,
    }
    assert len(list(Path("hookproof-findings").iterdir())) == 3

    replay = "replay hookproof-findings --subject diffusers --no-known --json"
    replayed = json.loads(hookproof(*replay.split()).stdout)["findings"]
    assert {f["law"]: f["file"] for f in replayed} == {k: f["file"] for k, f in findings.items()}
    # Each fix cures its own findings and no other, so they are the library's faults.
    [(_, without_splice)] = patched("fix_splice", replay)
    assert [finding["law"] for finding in without_splice["findings"]] == ["reach"]
    [(_, without_cache)] = patched("fix_child_cache", replay)
    assert sorted(finding["law"] for finding in without_cache["findings"]) == ["gone", "once"]


@pytest.mark.parametrize("seeds", [3, pytest.param(20, marks=pytest.mark.long)])
def test_the_removal_bug_is_found_and_shrunk_on_every_seed(patched, seeds):
    def finds_it(command):
        [(status, report)] = patched("", command)
        assert status == 1
        return REMOVAL_BUG in [finding["program"] for finding in report["findings"]]

    for seed in range(seeds):
        command = f"check diffusers --profile core --no-known --programs 100 --seed {seed} --json"
        # It is usually the first finding, and then the rest of the search would add nothing.
        assert finds_it(f"{command} --first") or finds_it(command)


def test_a_new_fault_is_reported_beside_the_real_ones(patched):
    [(_, report)] = patched(
        "break_reset", "check diffusers --profile core --no-known --programs 400 --seed 1 --json"
    )
    assert any("\nreset " in finding["program"] for finding in report["findings"])
    assert REMOVAL_BUG in [finding["program"] for finding in report["findings"]]


def assert_no_alarm(patched, programs, device="cpu"):
    command = f"check diffusers --profile core --no-known --seed 1 --json --programs {programs}"
    command += f" --device {device}"
    [(status, report)] = patched(FIXES, command)
    assert (status, report["findings"], report["stats"]["programs"]) == (0, [], programs)


def test_fixed_diffusers_raises_no_alarm(patched):
    assert_no_alarm(patched, 1500)


@pytest.mark.long
def test_fixed_diffusers_raises_no_alarm_in_a_long_run(patched):
    assert_no_alarm(patched, 100_000)


def test_fixed_diffusers_raises_no_alarm_on_cuda(patched, gpu):
    assert_no_alarm(patched, 1000, "cuda")


def test_the_deepest_program_allowed_does_not_overflow_python(patched):
    paths = [".".join("m" * depth) for depth in range(1, 65)]
    lines = ["hookproof 1", *(f"module {path} sequential" for path in paths)]
    lines += [f"add {paths[i % 64]} h{i} pre around post" for i in range(512)]
    Path("deep.hooks").write_text("\n".join([*lines, "call m"]))
    [(status, _)] = patched("", "replay deep.hooks --subject diffusers --json")
    assert status == 0


def test_changed_weights_fail(patched):
    [(_, report)] = patched(
        "break_weights", "check diffusers --profile core --first --programs 200 --seed 1 --json"
    )
    assert "ready" in [finding["law"] for finding in report["findings"]]


def test_a_missing_library_gets_exit_3_and_how_to_install_it(launcher, tmp_path):
    def without_packages(*arguments):
        command = [sys.executable, "-I", "-S", launcher, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    result = without_packages("check", "diffusers")
    assert (result.returncode, result.stdout) == (3, "")
    assert "-m pip install diffusers" in result.stderr
    # Input is checked before the library is even looked for.
    (tmp_path / "bad.hooks").write_text("hookproof 1\ncall m\n")
    assert without_packages("replay", "bad.hooks", "--subject", "diffusers").returncode == 2
