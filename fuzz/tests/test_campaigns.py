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
CANARY = "seeded:canary --hang-seconds 2"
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
    process = start(f"fuzz {CANARY} --seconds 100 --jobs 1 --seed 1 --out night --json")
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
    process = start(f"fuzz {CANARY} --seconds 100 --jobs 2 --seed 1 --out night")
    wait_for(lambda: len(files("pending")) > 1 and files("corpus"))
    process.kill()
    wait_for(lambda: family(process.pid) == [])
    left = [file for file in Path("night").rglob("*") if file.is_file()]
    assert {file.suffix for file in left} == {".hooks", ".json"}
    assert record()["runs"] == 1
    assert hookproof("replay", "night", "--subject", "seeded:none").returncode == 0
    assert hookproof("report", "night").returncode == 0
    assert "pending/hangs.hooks" in Path("night/report.html").read_text()

    status, report = search(f"fuzz {CANARY} --seconds 0.1 --jobs 1 --seed 1 --out night")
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
    wait_for(lambda: has_run(before + 1000))
    os.killpg(process.pid, signal.SIGINT)
    output, errors = process.communicate()
    assert (process.returncode, family(process.pid)) == (130, [])
    assert "no findings in" in output
    assert "is replaced" in errors
    assert "no new findings" in Path("night/report.html").read_text()


def test_a_resumed_campaign_adds_to_its_counts_and_refuses_other_settings(search, hookproof):
    counts = [
        search("fuzz --profile core --seconds 0.2 --out night")[1]["stats"]["programs"]
        for _ in "ab"
    ]
    assert record()["counts"]["programs"] == sum(counts)
    for other, cause in (
        (SPLICE, "campaign on hookchain"),
        ("--profile=lifecycle", "--profile core"),
    ):
        result = hookproof("fuzz", other, "--seconds", 1, "--out", "night")
        assert (result.returncode, cause in result.stderr) == (2, True)
    assert record()["runs"] == 2


def test_a_resumed_campaign_keeps_its_stored_settings(search):
    search("fuzz --profile core --device virtual --seconds 0.1 --out night")
    _, report = search("fuzz --seconds 0.1 --out night")
    assert (report["device"], report["profile"]) == ("virtual", "core")

    for _ in "ab":
        _, report = search("fuzz --seconds 0.1 --jobs 1 --out both")
        assert (report["device"], report["devices"]["device"]) == ("cpu", "virtual")
        assert report["stats"]["programs_by_profile"]["device"] > 0
    earlier = json.loads(Path("both/campaign.json").read_text())
    del earlier["second_device"]
    Path("both/campaign.json").write_text(json.dumps(earlier))
    _, report = search("fuzz --seconds 0.1 --jobs 1 --out both")
    assert (set(report["devices"].values()), list(report["not_run"])) == ({"cpu"}, ["device"])


# This round is too short to find anything, so only what is already in the folder can make it fail.
RESUME = f"fuzz {SPLICE} --seconds 1e-9 --round --jobs 1 --out night"


@pytest.fixture
def finding(search):
    search(f"fuzz {SPLICE} --seconds 100 --first --jobs 1 --seed 1 --out night")
    [file] = files("findings")
    return file


@pytest.mark.parametrize("kept", [0, 5, -len("call root\n")])
def test_a_finding_whose_file_was_damaged_is_made_again_from_the_record(search, finding, kept):
    whole = finding.read_text()
    finding.write_text(whole[:kept])
    assert (search(RESUME)[0], finding.read_text()) == (1, whole)
    assert Path(f"{finding}.damaged").read_text() == whole[:kept]


def test_a_damaged_file_that_no_record_has_is_not_a_pass(hookproof, search, finding):
    finding.write_text("")
    Path("night/campaign.json").unlink()
    assert search(f"fuzz {SPLICE} --seconds 100 --first --jobs 1 --out night")[0] == 1

    Path("clean/findings").mkdir(parents=True)
    Path("clean/findings/a.hooks").touch()
    result = hookproof("fuzz", "seeded:none", "--seconds", 0.1, "--out", "clean")
    assert (result.returncode, "Mend or delete clean/findings/a" in result.stderr) == (2, True)


def test_a_finding_that_is_listed_as_known_is_not_new_as_well(search, finding):
    shutil.copytree("night/findings", "ours")
    status, report = search(f"fuzz {SPLICE} --seconds 0.1 --out night --known ours")
    assert (status, [f["known"] for f in report["findings"]]) == (0, [True])


@pytest.mark.parametrize(
    ("part", "comment", "status"),
    [("findings", "", 0), ("findings", "# flaky: yes\n", 1), ("pending", "", 1)],
)
def test_a_saved_failure_that_passes_is_cured_only_if_it_used_to_repeat(
    search, part, comment, status
):
    Path("night", part).mkdir(parents=True)
    Path("night", part, "a.hooks").write_text(f"hookproof 1\n{comment}module m linear\ncall m\n")
    for _ in "ab":
        assert search("fuzz seeded:none --seconds 0.1 --jobs 1 --out night")[0] == status


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 3}', '{"format": 1, "samples": 3}'])
def test_a_record_that_cannot_be_read_is_refused_and_left_as_it_is(hookproof, text):
    Path("night").mkdir()
    Path("night/campaign.json").write_text(text)
    for command in ("fuzz --seconds 1 --out night", "report night", "minimise night"):
        result = hookproof(*command.split())
        assert (result.returncode, result.stderr[:20]) == (2, "night/campaign.json:")
    assert Path("night/campaign.json").read_text() == text


def test_a_disk_that_takes_no_more_gets_a_clear_error_and_no_broken_file(build, hookproof):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    command = [build / "hookproof", "fuzz", "seeded:none", "--seconds=100", "--out=night"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert result.returncode == 3
    assert re.search("cannot write night/.*: File too large", result.stderr)
    assert record()["subject"] == "seeded:none"
    assert all(file.read_text().endswith("\n") for file in files("corpus"))
    assert not list(Path("night").rglob("*.part"))


def test_minimising_keeps_what_fails_and_what_is_not_its_own(start, wait_for, hookproof):
    shutil.copytree(CORPUS / "regressions", "regressions")
    process = start(f"fuzz {SPLICE} --seconds 600 --jobs 1 --out night --from regressions")
    wait_for(lambda: has_run(500) and files("findings"))
    process.terminate()
    process.communicate()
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
    search(f"fuzz {SPLICE} --seconds 0.6 --jobs 1 --out night")
    page = Page(Path("night/report.html").read_text())
    assert not page.tags & {"script", "img", "u", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert {"svg", "polyline", "mark"} <= page.tags
    assert page.text.count(name) >= 4


def test_a_python_subject_gives_feedback_from_its_librarys_lines(patched):
    [(status, report)] = patched(
        "", "fuzz diffusers --profile core --seconds 1 --jobs 1 --out night --json"
    )
    assert (status, "lines of the library" in report["notes"]["feedback"]) == (0, True)
    assert 50 < record()["samples"][-1]["code_marks"] < 1000
