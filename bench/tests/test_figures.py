"""The README and the scoreboard claim what the corpus holds."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def scoreboard(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("scoreboard")


def claimed_in(page):
    text = " ".join((ROOT / page).read_text().split())
    claim = re.search(r"(\d+) causes\b[^|]{0,200}? (\d+) more that needs? no hook", text)
    assert claim, f"{page} must say 'N causes ... M more that need no hook'"
    return [int(number) for number in claim.groups()]


@pytest.mark.parametrize("page", ["README.md", "docs/scoreboard.md"])
def test_the_counts_of_causes_are_those_of_the_corpus(scoreboard, page):
    hooked, hookless = scoreboard.split_causes(scoreboard.read_causes())
    assert claimed_in(page) == [len(hooked), len(hookless)]


def test_files_of_one_cause_count_once_and_one_witness_without_a_hook_sets_it_apart(
    scoreboard, tmp_path
):
    files = {
        "a/main": "add m h",
        "a/other": "# cause: main\nadd m h",
        "b/autograd/third": "# cause: main\nwatch-weight m a",
        "a/twin": "add m h",
        "b/twin": "enable cast",
        "a/compile/plain": "# cause: plain\n# A comment that would add a hook.\nevaluate",
        "a/compile/tapped": "# cause: plain\ntap x",
    }
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        text = f"hookproof 1\n# Law `once` is broken.\n# versions: a 1\n{lines}\n"
        (tmp_path / f"{name}.hooks").write_text(text)
    hooked, hookless = scoreboard.split_causes(scoreboard.read_causes(tmp_path))
    assert {name: len(each) for name, each in hooked.items()} == {
        "main": 3,
        "a/twin": 1,
        "b/twin": 1,
    }
    assert list(hookless) == ["plain"]


def test_either_part_of_the_page_is_rewritten_alone(scoreboard):
    page = "# Top\n\n## One\n\nfirst\n\n### Below\n\nmore\n\n## Two\n\nsecond\n"
    assert (
        scoreboard.with_part(page, "## One", "new")
        == "# Top\n\n## One\n\nnew\n\n## Two\n\nsecond\n"
    )
    assert scoreboard.with_part(page, "## Two", "new") == page.replace("second", "new")
