"""What ci/overnight and the workflows run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
WORKFLOWS = ROOT / ".github/workflows"


@pytest.fixture(scope="module")
def commands():
    """The words of each step's command, in the parts that the nightly workflow runs."""
    parts = re.findall(r"\{ part: (\w+)", (WORKFLOWS / "night.yml").read_text())
    variables = {"HOOKPROOF_DRY_RUN": "1", "HOOKPROOF_PARTS": " ".join(parts)}
    variables["HOOKPROOF_SEARCH_ONLY"] = "0"
    command = [ROOT / "ci/overnight", "/night", "240"]
    listing = subprocess.check_output(command, env=os.environ | variables, text=True)
    return [line.split("\t")[2].split() for line in listing.splitlines()]


def campaigns_in(commands):
    return [words for words in commands if words[1:2] == ["fuzz"]]


def value_of(option, words):
    return words[words.index(option) + 1]


def test_every_subject_has_a_nightly_campaign(commands, hookproof):
    subjects = {line.split()[0] for line in hookproof("subjects").stdout.splitlines()}
    assert "hookchain" in subjects
    campaigns = campaigns_in(commands)
    assert {name for name in subjects if ":" not in name} <= {words[2] for words in campaigns}
    sweeps = {word for words in commands for word in words if word.endswith(":*")}
    assert sweeps == {"transformers:*", "diffusers:*", "torch:*"}
    assert {"hookchain", "diffusers", "accelerate"} <= {w[2] for w in campaigns if "virtual" in w}


def test_every_campaigns_corpus_is_minimised_next(commands):
    for words in (words for words in campaigns_in(commands) if not words[2].endswith(":*")):
        folder = value_of("--out", words)
        assert commands[commands.index(words) + 1] == [words[0], "minimise", folder]


def test_the_searches_share_the_minutes_that_they_are_given(commands):
    seconds = [value_of("--seconds", words) for words in campaigns_in(commands)]
    seconds += [words[-1] for words in commands if words[0] == "libfuzzer"]
    assert sum(map(int, seconds)) == 240 * 60


def test_the_long_tests_and_the_matrix_run_each_night(commands):
    lines = [" ".join(words) for words in commands]
    assert any(f"HOOKPROOF_LONG=1 {ROOT}/ci/test" in line for line in lines)
    assert f"{ROOT}/ci/matrix" in lines


def test_a_step_that_hangs_is_stopped_and_the_next_ones_still_run():
    script = """source ci/setup; source ci/steps
        step hangs 1 bash -c 'sleep 600 & wait'; step fails 60 false; step passes 60 echo ran
        finish_steps clean"""
    # The output's pipe would stay open, and this would time out, if `sleep` were left behind.
    result = subprocess.run(
        ["bash", "-euc", script], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stdout) == (1, "ran\n")
    failed = re.findall("FAILED: (.*)", result.stderr)
    assert failed == ["hangs (stopped at its timeout of 1 seconds)", "fails (exit 1)"]
    at_once = re.findall(r"hookproof: (.*): \d+ seconds", result.stderr)
    assert at_once == [*failed, "passes (passed)"]


@pytest.mark.parametrize("workflow", sorted(WORKFLOWS.glob("*.yml")), ids=lambda path: path.name)
def test_each_step_of_a_workflow_has_a_timeout_and_findings_are_uploaded(workflow):
    steps = re.split(r"^      - ", workflow.read_text(), flags=re.M)[1:]
    assert [step for step in steps if "timeout-minutes:" not in step] == []
    [upload] = [step for step in steps if "upload-artifact" in step]
    assert upload.startswith("if: always()\n")
    assert "hookproof-findings" in upload
