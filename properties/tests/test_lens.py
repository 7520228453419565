"""The guide's proof: TransformerLens, adapted with the public API only."""

import json
import os
import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.usefixtures("launcher")
@pytest.mark.long
def test_transformer_lens_has_one_fault_and_passes_with_it_known(hookproof, monkeypatch):
    if "HOOKPROOF_LENS_PYTHON" not in os.environ:
        pytest.skip("this needs TransformerLens, which ci/test installs")
    monkeypatch.setenv("HOOKPROOF_PYTHON", os.environ["HOOKPROOF_LENS_PYTHON"])
    assert not re.search(r"hookproof\._|\._[a-z]", (EXAMPLES / "lens.py").read_text())
    search = ["check", f"{EXAMPLES}/lens.py:Lens", "--programs", 1000, "--seed", 1, "--json"]
    report = json.loads(hookproof(*search).stdout)
    assert "transformer_lens" in report["versions"]
    assert [(finding["law"], finding["ops"]) for finding in report["findings"]] == [("isolate", 3)]
    assert hookproof(*search, "--known", EXAMPLES / "lens-known").returncode == 0
