"""The tutorial's own code and commands give the output that it shows."""

import re
import shlex
from pathlib import Path

from test_manual import ROOT, blocks, without_versions

TUTORIAL = [ROOT / "docs/tutorial.md"]


def follow_the_tutorial(hookproof, run_pytest):
    """Takes two functions that run those commands with the arguments that they are given."""
    [declaration] = blocks("python", TUTORIAL)
    finding, failure = blocks("text", TUTORIAL)
    # test_wheel.py tests the installation.
    _, check, export, test = map(shlex.split, "".join(blocks("sh", TUTORIAL)).splitlines())
    assert [check[0], export[0], export[-2], test[0]] == ["hookproof", "hookproof", ">", "pytest"]
    Path("gpt.py").write_text(declaration)

    checked = hookproof(*check[1:])
    assert checked.returncode == 1, checked.stderr
    assert without_versions(finding) in without_versions(checked.stdout)

    exported = hookproof(*export[1:-2])
    assert exported.returncode == 0, exported.stderr
    Path(export[-1]).write_text(exported.stdout)

    tested = run_pytest(*test[1:])
    assert tested.returncode == 1, tested.stdout + tested.stderr
    assert re.search(rf"^E +{re.escape(failure)}", tested.stdout, re.M), tested.stdout


def test_the_tutorial_leads_to_a_finding_whose_exported_test_fails(
    hookproof, launcher, python_of, run_script
):
    def run_pytest(*arguments):
        return run_script(f"import pytest\nraise SystemExit(pytest.main({[*arguments]}))", "torch")

    python_of("MODELS")
    follow_the_tutorial(hookproof, run_pytest)
