"""hookproof fuzz, report, minimise and promote, as someone would use them overnight."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

SPLICE = "seeded:splice-drops-around"
CORPUS = Path(__file__).parents[2] / "corpus"


def files(part):
    return sorted(Path("night", part).glob("*.hooks"))


def record():
    return json.loads(Path("night/campaign.json").read_text())


def has_run(programs=1):
    return (
        Path("night/campaign.json").exists() and record()["counts"].get("programs", 0) >= programs
    )


def test_the_canary_gives_exit_1_and_three_findings_and_the_campaign_goes_on(start, wait_for):
    process = start("fuzz seeded:canary --seconds 100 --jobs 1 --seed 1 --out night --json")
    wait_for(lambda: has_run(1000) and len(record()["findings"]) >= 3)
    os.killpg(process.pid, signal.SIGINT)
    report = json.loads(process.communicate()[0])
    assert process.returncode == 1
    assert sorted((f["ops"], f["message"].split(": ")[1]) for f in report["findings"]) == [
        (3, "the subject crashed (Segmentation fault)."),
        (4, "the subject hung."),
        (5, "hook b on root came before hook a on root."),
    ]
    assert (len(files("findings")), files("pending")) == (3, [])


def test_memory_that_grows_without_end_is_a_shrunk_finding(search):
    status, report = search(
        "fuzz seeded:glutton --seconds 100 --first --jobs 1 --seed 1 --out night"
    )
    [finding] = report["findings"]
    assert (status, finding["ops"]) == (1, 3)
    assert "took more than 1024 MB of memory" in finding["message"]


def test_kill_9_while_shrinking_loses_nothing_and_the_same_command_resumes(
    start, hookproof, search, wait_for, family
):
    Path("hangs.hooks").write_text(
        "hookproof 1\nmodule m linear\nadd m a pre\nadd m b\nadd m c post\ncall m\ncontext m p\n"
    )
    Path("night/pending").mkdir(parents=True)
    shutil.copy("hangs.hooks", "night/pending")
    process = start("fuzz seeded:canary --seconds 100 --jobs 2 --seed 1 --out night")
    wait_for(lambda: len(files("pending")) > 1 and files("corpus"))
    process.kill()
    wait_for(lambda: family(process.pid) == [])
    left = [file for file in Path("night").rglob("*") if file.is_file()]
    assert {file.suffix for file in left} == {".hooks", ".json"}
    assert record()["runs"] == 1
    assert hookproof("replay", "night", "--subject", "seeded:none").returncode == 0
    assert hookproof("report", "night").returncode == 0
    assert "pending/hangs.hooks" in Path("night/report.html").read_text()

    status, report = search("fuzz seeded:canary --seconds 0.1 --jobs 1 --seed 1 --out night")
    assert (status, record()["runs"], files("pending")) == (1, 2, [])
    assert [f["ops"] for f in report["findings"] if "hung" in f["message"]] == [4]


def test_a_killed_job_is_replaced_and_ctrl_c_leaves_a_report_and_no_process(
    start, hookproof, wait_for, family
):
    process = start("fuzz seeded:none --seconds 100 --jobs 1 --out night")
    wait_for(has_run)
    second = hookproof("fuzz", "seeded:none", "--seconds", 1, "--out", "night")
    assert (second.returncode, "another command is using" in second.stderr) == (2, True)
    for member in set(family(process.pid)) - {process.pid}:
        os.kill(member, signal.SIGKILL) if Path(f"/proc/{member}").exists() else None
    before = record()["counts"]["programs"]
    wait_for(lambda: has_run(2 * before + 2000))
    os.killpg(process.pid, signal.SIGINT)
    output, errors = process.communicate()
    assert (process.returncode, family(process.pid)) == (130, [])
    assert "no findings in" in output
    assert "is replaced" in errors
    assert "no new findings" in Path("night/report.html").read_text()


def test_a_resumed_campaign_adds_to_its_counts_and_refuses_other_settings(search, hookproof):
    counts = [
        search("fuzz --profile core --seconds 1 --out night")[1]["stats"]["programs"] for _ in "ab"
    ]
    assert record()["counts"]["programs"] == sum(counts)
    for other, cause in (
        (SPLICE, "campaign on hookchain"),
        ("--profile=lifecycle", "--profile core"),
    ):
        result = hookproof("fuzz", other, "--seconds", 1, "--out", "night")
        assert (result.returncode, cause in result.stderr) == (2, True)
    assert record()["runs"] == 2


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 2}', '{"format": 1, "samples": 3}'])
def test_a_record_that_cannot_be_read_is_refused_and_left_as_it_is(hookproof, text):
    Path("night").mkdir()
    Path("night/campaign.json").write_text(text)
    for command in ("fuzz --seconds 1 --out night", "report night", "minimise night"):
        result = hookproof(*command.split())
        assert (result.returncode, result.stderr[:20]) == (2, "night/campaign.json:")
    assert Path("night/campaign.json").read_text() == text


def test_a_campaign_of_the_first_release_still_opens(hookproof, search):
    shutil.copytree(Path(__file__).with_name("campaign-1"), "night")
    before = record()
    assert hookproof("report", "night").returncode == 0
    assert before["findings"][0]["message"] in Path("night/report.html").read_text()
    _, report = search(f"fuzz {SPLICE} --seconds 0.5 --jobs 1 --out night")
    assert (
        record()["counts"]["programs"] == before["counts"]["programs"] + report["stats"]["programs"]
    )


def test_a_disk_that_takes_no_more_gets_a_clear_error_and_no_broken_file(build, hookproof):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    command = [build / "hookproof", "fuzz", "seeded:none", "--seconds=100", "--out=night"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert result.returncode == 3
    assert re.search("cannot write night/.*: File too large", result.stderr)
    assert record()["subject"] == "seeded:none"
    assert all(file.read_text().endswith("\n") for file in files("corpus"))
    assert not list(Path("night").rglob("*.part"))


def test_minimising_keeps_what_fails_and_what_is_not_its_own(search, hookproof):
    shutil.copytree(CORPUS / "regressions", "regressions")
    search(f"fuzz {SPLICE} --seconds 1.5 --out night --from regressions")
    shutil.copy("regressions/name-not-freed.hooks", "night/corpus")
    before, findings = files("corpus"), files("findings")
    result = hookproof("minimise", "night")
    assert result.returncode == 1
    assert Path(re.search("Kept, because it fails: (.*)", result.stdout)[1]).exists()
    assert Path("night/corpus/name-not-freed.hooks") in files("corpus")
    assert 10 < len(files("corpus")) < len(before)
    assert files("findings") == findings
    assert sorted(os.listdir("regressions")) == sorted(os.listdir(CORPUS / "regressions"))


def test_a_folder_of_regressions_cannot_be_taken_for_a_campaigns(hookproof):
    shutil.copytree(CORPUS / "regressions", "corpus/regressions")
    assert "is not a campaign's" in hookproof("minimise", "corpus").stderr
    assert "is not a campaign's" in hookproof("fuzz", "--seconds", 1, "--out", ".").stderr


def test_one_command_promotes_a_finding_and_overwrites_nothing(search, hookproof):
    finding = search(f"fuzz {SPLICE} --seconds 100 --first --out night")[1]["findings"][0]["file"]
    assert "name the regressions' folder with --to" in hookproof("promote", finding).stderr
    Path("corpus/regressions").mkdir(parents=True)
    assert (
        hookproof("promote", finding, "--name", "splice").stdout
        == "corpus/regressions/splice.hooks\n"
    )
    assert (
        hookproof(
            "promote", CORPUS / "regressions/swap-and-pop.hooks", "--name", "splice"
        ).returncode
        == 2
    )
    assert Path("corpus/regressions/splice.hooks").read_bytes() == Path(finding).read_bytes()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(search):
    name = "<img/src='x'onerror=\"y\">&amp;"
    Path("night/findings").mkdir(parents=True)
    Path("night/findings/<script>.hooks").write_text(
        f"hookproof 1\nmodule <u> linear\nadd <u> a\nadd <u> {name} around\nremove <u> a\ncall <u>"
    )
    search(f"fuzz {SPLICE} --seconds 1 --out night")
    page = Page(Path("night/report.html").read_text())
    assert not page.tags & {"script", "img", "u", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert {"svg", "polyline", "mark"} <= page.tags
    assert page.text.count(name) >= 4


@pytest.mark.usefixtures("launcher")
def test_a_python_subject_gives_feedback_from_its_librarys_lines(search):
    pytest.importorskip("diffusers")
    status, report = search("fuzz diffusers --profile core --seconds 3 --jobs 1 --out night")
    assert (status, "lines of the library" in report["notes"]["feedback"]) == (0, True)
    assert 50 < record()["samples"][-1]["code_marks"] < 1000
