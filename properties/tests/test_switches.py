"""A network's switches, the coverage of its code, and the first module that differs."""

import shutil
from pathlib import Path

import pytest
from test_architectures import line_at, lines
from test_training import program

LEAST = "--programs 1 --seed 1 --jobs 1"


@pytest.fixture(autouse=True)
def _networks(hookproof, launcher):
    shutil.copy(Path(__file__).with_name("networks") / "switched.py", ".")


def test_the_smallest_budget_finds_a_fault_behind_a_switch_and_names_its_module(search):
    status, report = search(f"check switched.py:faulty {LEAST} --first")
    [finding] = report["findings"]
    assert (status, lines(finding)) == (1, "configure reads_weight=True; enable shift; run f")
    assert finding["first_difference"] == "the output of head (Head)"
    assert "Head.forward" in [each["function"] for each in finding["suspects"][:3]]
    assert search(f"replay {finding['file']} --subject switched.py:faulty")[0] == 1


def test_shrinking_takes_each_switch_that_it_can_back_to_its_default(search):
    file = program("configure gain=3 reads_weight=True", "enable hook", "enable shift", "run f")
    [finding] = search(f"shrink {file} --subject switched.py:faulty")[1]["findings"]
    assert lines(finding) == "configure reads_weight=True; enable shift; run f"


def test_switches_count_only_in_the_first_line(search):
    file = program("enable shift", "configure reads_weight=True", "run f")
    assert search(f"replay {file} --subject switched.py:faulty")[0] == 0


def test_what_the_plain_model_rejects_is_refused_and_no_finding(search):
    status, report = search(f"check switched.py:sound {LEAST}")
    refusals = "\n".join(report["refusals"])
    assert (status, report["findings"]) == (0, [])
    assert "`configure gain=nan`: the plain model returns NaN" in refusals
    assert "`configure width=5`: the plain model raises RuntimeError" in refusals
    assert "`configure width=0`: the plain model crashed" in refusals
    assert "`configure norm=True`: f updates norm." in refusals
    assert "gain=2" not in refusals


@pytest.mark.parametrize(
    ("name", "words"),
    [("unasked", "has a parameter for the switch depth"), ("single", "two choices or more")],
)
def test_a_switch_that_cannot_act_is_a_mistake(hookproof, name, words):
    result = hookproof("check", f"switched.py:{name}")
    assert (result.returncode, words in result.stderr) == (3, True)


def test_a_file_with_an_unknown_switch_says_so(hookproof):
    result = hookproof(
        "replay", program("configure gain=7", "run f"), "--subject", "switched.py:faulty"
    )
    assert (result.returncode, "gain=7" in result.stderr) == (2, True)


def test_the_report_lists_the_branches_that_never_ran_with_a_toggle_on(search):
    def never_ran(name):
        coverage = search(f"check switched.py:{name} {LEAST}")[1]["coverage"]
        assert coverage["statements"] - coverage["ran"] == len(coverage["never_ran"])
        return [each.partition("  ")[2] for each in coverage["never_ran"]]

    assert never_ran("sound") == ["if self.reads_weight:", "if x.ndim > 2:"]
    assert never_ran("faulty") == ["if x.ndim > 2:"]


def test_a_campaign_on_a_network_is_guided_by_its_code(search):
    status, report = search("fuzz switched.py:faulty --seconds 2 --seed 1 --jobs 1 --out night")
    assert (status, lines(report["findings"][0])) == (
        1,
        "configure reads_weight=True; enable shift; run f",
    )
    assert "lines of the library" in report["notes"]["feedback"]
    assert not report["notes"]["corpus"].endswith(" 0 of code")
    page = Path("night/report.html").read_text()
    assert "torch.testing.assert_close(actual, expected" in page
    assert "if x.ndim &#62; 2:" in page


def test_an_architecture_varies_its_switches_only_under_a_budget_in_seconds(search):
    def configured(budget):
        report = search(f"check torch:LayerNorm {budget} --seed 1 --jobs 1 --round")[1]
        return report["stats"]["ops_by_kind"].get("configure", 0)

    assert configured("--programs 40") == 0
    assert configured("--seconds 4") > 0


def test_shared_key_value_layers_are_a_switch(search):
    lines = [
        "configure num_kv_shared_layers=2",
        "enable checkpoint reentrant=True",
        "train forward",
    ]
    subject = "--subject transformers:gemma3n_text"
    [finding] = search(f"shrink {program(*lines)} {subject}")[1]["findings"]
    assert finding["program"].splitlines()[1:] == lines
    assert finding["first_difference"].startswith("the gradient of the output of model.layers.1")
    assert finding["suspects"][0]["function"] == "Gemma3nTextAttention.forward"
    assert "_proj(" in line_at(finding) or "_norm(" in line_at(finding)


def test_no_switch_drops_the_few_layers_of_an_architecture(hookproof):
    subject = "--subject", "transformers:table-transformer"
    for switch, status in (("activation_dropout", 0), ("decoder_layerdrop", 2)):
        file = program(f"configure {switch}=0.25", "run forward")
        assert hookproof("replay", file, *subject).returncode == status


def test_a_finding_has_a_known_cause_of_its_class_only_if_shrinking_drops_its_switch(search):
    file = program("configure tie_word_embeddings=True", "enable lora", "run forward")
    [switched] = search(f"replay {file} --subject transformers:phimoe")[1]["findings"]
    [shrunk] = search(f"shrink {file} --subject transformers:phimoe")[1]["findings"]
    assert (switched["upstream"], lines(shrunk)) == (None, "enable lora; run forward")
    assert shrunk["upstream"]
