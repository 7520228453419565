"""The libFuzzer targets, for a fixed number of runs."""

import re
import subprocess
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[2] / "corpus"


@pytest.fixture
def fuzz(build, hookproof):
    def run(name, runs, *seeds):
        target = build / f"fuzz/fuzz_{name}"
        if not target.exists():
            pytest.skip("the targets need Clang")
        Path("new").mkdir()
        command = [target, "-seed=1", f"-runs={runs}", "-max_len=4096", "new", *seeds]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    return run


def test_the_canary_fails_and_leaves_a_file_that_the_command_shrinks(fuzz, search):
    assert "Law `" in fuzz("canary", 20_000).stderr
    [crash] = Path().glob("crash-*")
    status, report = search(f"shrink {crash} --subject seeded:splice-drops-around")
    assert (status, report["findings"][0]["ops"] <= 5) == (1, True)


def test_the_chain_is_clean_and_its_corpus_is_of_programs(fuzz, search):
    result = fuzz("chain", 1000)
    assert result.returncode == 0, result.stderr[-3000:]
    assert int(re.search(r"DONE .* ft: (\d+)", result.stderr)[1]) > 1000
    programs = [str(file) for file in Path("new").iterdir() if file.stat().st_size > 0]
    assert search(f"replay {' '.join(programs)}")[0] == 0


def test_the_parser_round_trips(fuzz):
    result = fuzz("parser", 10_000, CORPUS / "regressions", CORPUS / "known")
    assert result.returncode == 0, result.stderr[-3000:]
