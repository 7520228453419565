"""The page of a check, in a real browser."""

import json
import os
import subprocess
from pathlib import Path

import pytest

MARKUP = "<img src=x><script>document.body.remove()</script><marquee>" + "w" * 200
NETWORK = f"""
import torch
from hookproof import Network, Toggle, toggles

def hook(model):
    return model.register_forward_hook(lambda *_: None)

def fragile(model):
    if model._forward_hooks:
        raise TypeError({MARKUP!r})

net = Network(
    build=lambda: torch.nn.Linear(2, 2),
    calls={{"forward": lambda model: model(torch.ones(2))}},
    toggles={{
        "<a href=x>hook": Toggle(hook, lambda model, handle: handle.remove()),
        "fragile": Toggle(fragile, lambda model: None),
        **{{f"a rather long name {{i}}": toggles.torch.pre_hook() for i in range(3)}},
    }},
)
"""


@pytest.fixture
def look_at():
    python = os.environ.get("HOOKPROOF_BROWSER_PYTHON")
    if not python:
        pytest.skip("this needs HOOKPROOF_BROWSER_PYTHON")

    def look(page):
        script = Path(__file__).with_name("look_at_page.py")
        shown = subprocess.run([python, "-I", script, page], capture_output=True, timeout=200)
        assert shown.returncode == 0, shown.stderr
        return json.loads(shown.stdout)

    return look


def test_the_page_shows_the_table_and_the_suspects_at_any_width_and_text_stays_text(
    hookproof, launcher, look_at
):
    Path("ours.py").write_text(NETWORK)
    options = "--programs 32 --seed 1 --html page.html"
    result = hookproof("check", "ours.py:net", *options.split())
    assert result.returncode == 1, result.stderr
    phone, desk = look_at("page.html")
    assert phone["width"] == 375
    for seen in (phone, desk):
        assert seen["needs"] <= seen["width"]
        assert (seen["foreign"], MARKUP[:60] in seen["text"]) == (0, True)
        assert len(seen["cells"]) == 25
        assert seen["cells"][1] == "raises 1"
        assert seen["suspects"][0].startswith("fragile, at ")
        assert "What was not exercised" in seen["headings"]


def test_a_sweeps_rows_can_be_filtered_and_its_cells_lead_to_their_findings(
    hookproof, launcher, look_at
):
    options = "torch:BatchNorm1d,BatchNorm2d,RReLU,Tanh --no-known --html page.html"
    assert hookproof("check", *options.split()).returncode == 1
    for seen in look_at("page.html"):
        assert seen["needs"] <= seen["width"]
        assert seen["rows"] == {
            "all": ["torch:BatchNorm1d", "torch:BatchNorm2d", "torch:RReLU", "torch:Tanh"],
            "wrong": ["torch:BatchNorm1d", "torch:BatchNorm2d", "torch:RReLU"],
            "named": ["torch:RReLU"],
        }
        assert seen["target"].startswith("torch:RReLU")
        assert "enable checkpoint; train forward" in seen["target"]
