"""The tutorial's own code and commands give the output that it shows."""

import re
import shlex
from pathlib import Path

from test_manual import ROOT, blocks, without_versions

TUTORIAL = [ROOT / "docs/tutorial.md"]


def test_the_tutorial_leads_to_a_finding_whose_exported_test_fails(
    hookproof, launcher, python_of, run_script
):
    python_of("MODELS")
    [declaration] = blocks("python", TUTORIAL)
    finding, table, failure = blocks("text", TUTORIAL)
    # test_wheel.py tests the installation.
    _, check, export, test = map(shlex.split, "".join(blocks("sh", TUTORIAL)).splitlines())
    assert [check[0], export[0], export[-2], test[0]] == ["hookproof", "hookproof", ">", "pytest"]
    Path("gpt.py").write_text(declaration)

    checked = hookproof(*check[1:])
    assert checked.returncode == 1, checked.stderr
    assert without_versions(finding) in without_versions(checked.stdout)
    assert table in checked.stdout

    exported = hookproof(*export[1:-2])
    assert exported.returncode == 0, exported.stderr
    Path(export[-1]).write_text(exported.stdout)

    tested = run_script(f"import pytest\nraise SystemExit(pytest.main({test[1:]}))", "torch")
    assert tested.returncode == 1, tested.stdout + tested.stderr
    assert re.search(rf"^E +{re.escape(failure)}", tested.stdout, re.M), tested.stdout
