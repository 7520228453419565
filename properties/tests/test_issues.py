"""`export --issue` writes a bug report whose script fails by itself."""

import re
import shutil
from pathlib import Path

import pytest
from test_training import NETWORKS, program

KNOWN = Path(__file__).resolve().parents[2] / "corpus/known"
PROGRAMS = {
    "load": "enable stale; load; run f",
    "step": "enable stale; forward f; backward; clip; step; run f",
    "resume": "enable stale; forward f; backward; step; resume; run f",
    "copies": "enable stale; clone; swap; load; run f",
    "repeat": "enable leak; repeat f",
    "cycle": "cycle stay",
    "inspect": "enable stay; disable stay; inspect",
    "probes": "probe a 0; probe b 0; unprobe a; enable tidy; disable tidy; run f",
    "raise": "enable depth; raise f in=2; run f",
    "overlap": "enable depth; overlap f f first=3 second=24",
    "save": "enable halve; save",
    "train": "enable cut; train f",
    "no gradient": "enable freeze; train f",
    "autocast": "enable bf16; enable cut; forward f; backward",
    "verify": "enable idle",
    "exception": "enable fail",
    "accelerator": "enable split; run f",
}


@pytest.fixture(autouse=True)
def _networks(hookproof, launcher):
    for name in ("reported.py", "training.py"):
        shutil.copy(NETWORKS / name, ".")


@pytest.fixture
def issue(hookproof):
    """Returns the report and its script."""

    def export(file, *options):
        result = hookproof("export", file, "--issue", *options)
        assert result.returncode == 0, result.stderr
        return result.stdout, re.search(r"^(`{3,})python\n(.*?)^\1$", result.stdout, re.M | re.S)[2]

    return export


def ends_in_an_assertion(script, result):
    last = script.splitlines()[-1].strip()
    return last.startswith(("assert ", "torch.testing.assert_close(")) and re.search(
        "^AssertionError", result.stderr, re.M
    )


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_line_has_a_script_that_fails(issue, run_script, name):
    report, script = issue(program(*PROGRAMS[name].split("; ")), "--subject", "reported.py:net")
    assert ends_in_an_assertion(script, run_script(script, "torch"))
    assert len(script.splitlines()) <= 40
    assert ("hookproof" in script) == (name == "accelerator")
    headings = re.findall("^## (.*)", report, re.M)
    assert {"What is wrong", "What is right", "To reproduce", "Versions"} <= {*headings}


@pytest.mark.parametrize(
    ("name", "fault", "fix"),
    [
        ("train", "y.detach()", "y"),
        ("probes", "._forward_pre_hooks.clear()", "._forward_pre_hooks.popitem()"),
        ("raise", "return output + module.depth", "return output"),
        ("repeat", "KEPT.append(y.detach())", "None"),
    ],
)
def test_the_script_passes_once_the_fault_is_fixed(issue, run_script, name, fault, fix):
    _, script = issue(program(*PROGRAMS[name].split("; ")), "--subject", "reported.py:net")
    assert fault in script
    assert run_script(script.replace(fault, fix), "torch").returncode == 0


def test_a_message_cannot_close_its_fence_or_become_markup(issue):
    report, _ = issue(program("enable fail"), "--subject", "reported.py:net")
    assert "\\<b\\>" in report.splitlines()[0]
    assert "````text\nit raises RuntimeError: ``` <b>" in report


def test_a_fault_of_ranks_has_a_script_that_starts_them(issue, search, run_script):
    subject = "training.py:sums_the_gradients"
    [finding] = search(f"check {subject} --programs 1 --seed 1 --jobs 1 --first")[1]["findings"]
    _, script = issue(finding["file"], "--subject", subject)
    assert "hookproof" not in script
    assert "world_size=2" in script
    assert ends_in_an_assertion(script, run_script(script, "torch"))


@pytest.mark.parametrize(
    ("file", "words", "needs_an_accelerator"),
    [
        ("architectures/lora-on-dt-proj-has-no-effect", "model.merge_adapter()", False),
        ("architectures/parts-meet-on-two-devices", "dispatch_model(model", True),
        ("architectures/router-reads-offloaded-classifier", "cpu_offload(model", False),
    ],
)
def test_an_architectures_script_calls_the_libraries_directly(
    issue, run_script, file, words, needs_an_accelerator
):
    report, script = issue(KNOWN / f"{file}.hooks")
    assert words in script
    assert ("hookproof" in script) == needs_an_accelerator
    assert len(script.splitlines()) <= 40
    assert ends_in_an_assertion(script, run_script(script, "peft"))
    assert re.search(r"^1\. `\w+\.\w+, at transformers/models/.*:\d+`$", report, re.M)
    assert re.search(r"torch \d.*transformers \d", report)


def test_probe_hooks_have_a_script_too(issue, run_script):
    lines = ["module root linear", "add root a", "add root b around", "remove root a", "call root"]
    _, script = issue(program(*lines), "--subject", "diffusers")
    assert "AssertionError" in run_script(script, "diffusers").stderr


@pytest.mark.parametrize(
    ("lines", "subject", "reason"),
    [
        ("enable cut; run f", "reported.py:net", "it passes on reported.py:net"),
        ("module m linear; call m", "hookchain", "--issue is for the probe hooks and networks"),
    ],
)
def test_it_says_why_there_is_no_script(hookproof, lines, subject, reason):
    result = hookproof("export", program(*lines.split("; ")), "--issue", "--subject", subject)
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr
