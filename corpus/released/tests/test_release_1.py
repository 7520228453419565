"""The first release's files still open whole.

README.md in the folder above says where each frozen copy came from. The counts in this file belong
to those copies, so they never change.
"""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

RELEASE = Path(__file__).resolve().parents[1] / "1"
KNOWN = RELEASE / "known"
SPLICE = "seeded:splice-drops-around"
TRIGGER = re.compile(r"^# when: .*\n", re.M)


def files_under(folder):
    return sorted(folder.rglob("*.hooks"))


def lines_of(program):
    """Returns the lines of a program's text, without comments and blank lines."""
    return [line for line in program.splitlines() if line.strip() and not line.startswith("#")]


def recorded_law(file):
    return re.search(r"^# Law `(\w+)` is broken", Path(file).read_text(), re.M)[1]


def test_the_frozen_folder_is_complete():
    counts = Counter(file.relative_to(RELEASE).parts[0] for file in files_under(RELEASE))
    assert counts == {
        **{"regressions": 52, "known": 57, "coverage": 29, "programs": 5},
        **{"campaign": 3, "python-adapter": 1},
    }
    assert sum(len(TRIGGER.findall(file.read_text())) for file in files_under(KNOWN)) == 69


# Program files


@pytest.mark.parametrize(
    ("path", "subject", "programs", "operations"),
    [
        ("regressions", "hookchain", 52, 282),
        # These count the lines that stock-hook lines have become. A `raise` and its `run` are one.
        ("coverage", "hookchain", 29, 447),
        ("programs/hookchain.hooks", "hookchain", 1, 22),
        ("programs/diffusers.hooks", "diffusers", 1, 23),
        ("programs/accelerate.hooks", "accelerate", 1, 11),
        ("programs/diffusers+accelerate.hooks", "diffusers+accelerate", 1, 8),
        ("programs/torch.hooks", "torch", 1, 14),
    ],
)
def test_every_operation_of_a_passing_program_runs(search, path, subject, programs, operations):
    status, report = search(f"replay {RELEASE / path} --subject {subject} --no-known")
    assert (status, report["findings"]) == (0, [])
    assert (report["stats"]["programs"], report["stats"]["ops"]) == (programs, operations)


def test_each_regression_still_breaks_its_law_on_the_fault_that_it_is_named_after(search):
    checked = 0
    for file in files_under(RELEASE / "regressions"):
        if claim := re.search(r"^# Breaks `(\w+)`", file.read_text(), re.M):
            status, report = search(f"replay {file} --subject seeded:{file.stem}")
            [finding] = report["findings"]
            assert (status, finding["law"]) == (1, claim[1]), file
            assert lines_of(finding["program"]) == lines_of(file.read_text())
            checked += 1
    assert checked == 46


# Known lists


@pytest.fixture
def with_list(patched, search, python_of, monkeypatch):
    """Runs a command with the known lists under a folder in place of today's lists."""

    def run(top, subject, command):
        if subject == "libtorch":  # Today's list is compiled in, so the other one is added to it.
            return search(f"{command} --known {top}/libtorch")
        if subject == "paddle":
            python_of("EXTRAS")
        monkeypatch.setenv("KNOWN_LISTS", str(top))
        return patched("use_other_known_lists", f"{command} --json")[0]

    return run


# These behaviours have since become part of their library's dialect, so their programs pass.
NOW_IN_A_DIALECT = {
    KNOWN / "libtorch/autograd/view-hook-lost.hooks",
    KNOWN / "torch/autograd/view-hook-lost.hooks",
    KNOWN / "torch/compile/late-hook-ignored.hooks",
    KNOWN / "paddle/compile/reordering-breaks-forward.hooks",
    KNOWN / "paddle/compile/removed-hook-runs.hooks",
}
FOLDERS = sorted({str(file.parent.relative_to(KNOWN)) for file in files_under(KNOWN)})


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_known_bug_breaks_its_law_and_is_recognised_by_its_trigger(with_list, folder):
    subject = folder.partition("/")[0]
    files = sorted((KNOWN / folder).glob("*.hooks"))
    # A witness is recognised by its text alone. With a line more, the trigger has to recognise it.
    Path("longer").mkdir()
    for file in files:
        text = file.read_text()
        more = "inspect" if folder.endswith(("stock", "device")) else lines_of(text)[-1]
        Path("longer", file.name).write_text(f"{text}{more}\n")
    status, report = with_list(KNOWN, subject, f"replay longer --subject {subject}")
    assert (status, report["stats"]["programs"]) == (0, len(files))

    found = {Path(finding["file"]).name: finding for finding in report["findings"]}
    assert found
    for file in files:
        versions = re.search(r"^# versions: (.*)", file.read_text(), re.M)[1]
        is_claimed = all(report["versions"][name] in versions for name in subject.split("+"))
        if file in NOW_IN_A_DIALECT:
            assert file.name not in found
        elif is_claimed and folder.endswith(("stock", "device")):
            assert found[file.name]["known"]  # A network's line may show it by another law.
        elif is_claimed:
            assert (found[file.name]["known"], found[file.name]["law"]) == (
                True,
                recorded_law(file),
            )


@pytest.mark.parametrize(("subject", "count"), [("diffusers", 7), ("accelerate", 3)])
def test_a_search_reports_each_known_bug_and_is_steered_by_the_triggers(with_list, subject, count):
    shutil.copytree(KNOWN, "stripped")
    for file in files_under(Path("stripped")):
        file.write_text(TRIGGER.sub("", file.read_text()))
    command = f"check {subject} --profile core,lifecycle --programs 100 --seed 1"
    _, report = with_list(KNOWN, subject, command)
    _, without_triggers = with_list("stripped", subject, command)
    reported = [finding["known_as"] for finding in report["findings"] if finding["known"]]
    files = sorted(map(str, (KNOWN / subject).glob("*.hooks")))
    assert (sorted(reported + report["expired"]), len(files)) == (files, count)
    assert report["changed"] == []
    assert 0 < report["stats"]["ops_lost"] != without_triggers["stats"]["ops_lost"]


def test_every_trigger_is_read(hookproof):
    """A trigger that was taken for a plain comment would not be refused once it is spoiled."""
    read = 0
    for file in files_under(KNOWN):
        text = file.read_text()
        for trigger in TRIGGER.finditer(text):
            Path("a.hooks").write_text(
                f"{text[: trigger.end() - 1]} oops{text[trigger.end() - 1 :]}"
            )
            result = hookproof("check", "seeded:none", "--known", "a.hooks", "--programs", 1)
            line = text.count("\n", 0, trigger.end())
            assert result.returncode == 2, file
            assert re.match(rf"a.hooks:{line}:\d+: unknown condition 'oops'", result.stderr), file
            read += 1
    assert read == 69


# The campaign folder


def record():
    return json.loads(Path("night/campaign.json").read_text())


@pytest.fixture
def campaign(hookproof):
    """Copies the release's campaign to night/, and returns its record."""
    shutil.copytree(RELEASE / "campaign", "night")
    return record()


def test_the_campaigns_report_has_its_counts_and_its_finding(hookproof, campaign):
    assert hookproof("report", "night").returncode == 0
    page = Path("night/report.html").read_text()
    [finding] = campaign["findings"]
    for text in (SPLICE, "523", finding["message"], finding["file"], "forward root (33)"):
        assert text in page
    assert record() == campaign


def test_the_campaign_resumes_with_its_settings_counts_corpus_and_finding(search, campaign):
    status, report = search(f"fuzz {SPLICE} --seconds 0.2 --jobs 1 --seed 1 --out night")
    assert (status, report["profile"], report["device"]) == (1, "core", "cpu")
    [finding] = report["findings"]
    assert (finding["law"], Path(finding["file"]).name) == ("once", campaign["findings"][0]["file"])

    after, added = record(), report["stats"]["counts"]
    assert after["runs"] == 2
    for name, count in campaign["counts"].items():
        combine = max if name.startswith("largest/") else sum
        assert after["counts"][name] == combine([count, added.get(name, 0)]), name
    assert after["samples"][:2] == campaign["samples"]
    for file in files_under(RELEASE / "campaign"):
        kept = "night" / file.relative_to(RELEASE / "campaign")
        assert kept.read_text() == file.read_text()


def test_the_campaign_can_be_replayed_and_minimised(search, hookproof, campaign):
    status, report = search(f"replay night --subject {SPLICE}")
    assert (status, report["stats"]["programs"], len(report["findings"])) == (1, 3, 1)
    assert hookproof("minimise", "night").returncode == 0
    assert len(files_under(Path("night/findings"))) == 1
    assert files_under(Path("night/corpus"))


# A user's known list


def test_the_known_bug_of_transformer_lens_is_still_recognised(search, python_of):
    python_of("LENS")
    adapter = RELEASE.parents[2] / "properties/examples/lens.py"
    known = RELEASE / "python-adapter/lens-known"
    status, report = search(f"check {adapter}:Lens --known {known} --programs 200 --seed 1")
    found = [(finding["law"], finding["known"]) for finding in report["findings"]]
    assert (status, found) == (0, [("isolate", True)])
