"""Exit 0 means that the subject was exercised and that nothing unknown went wrong."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

SPLICE = "seeded:splice-drops-around"
BUG = "module root linear\nadd root a\nadd root b around\nremove root a\ncall root\n"


@pytest.fixture
def check(patched):
    """Searches each of the named adapters of faulty.py, and returns its exit status and report."""
    shutil.copy(Path(__file__).with_name("faulty.py"), ".")

    def run(names, options="--programs 200 --first"):
        commands = [f"check faulty.py:{name} --seed 1 {options} --json" for name in names.split()]
        return patched("", *commands)

    return run


def laws(results):
    return [(status, *{f["law"] for f in report["findings"]}) for status, report in results]


def test_damage_that_shows_in_the_next_program_is_saved_as_a_run_of_programs(check, patched):
    names = "AbortsLater ExitsLater RaisesLater"
    results = check(names, "--profile core --programs 20")
    assert laws(results) == [(1, "safe")] * 3
    replays = []
    for name, (_, report) in zip(names.split(), results, strict=True):
        [finding] = report["findings"]
        _, damage, last = finding["program"].split("hookproof 1\n")
        assert damage == "module root linear\nadd root a\nremove root a\n\n"
        assert (last.count("\n"), finding["flaky"]) == (2, False)
        replays.append(f"replay {finding['file']} --subject faulty.py:{name} --json")
    assert laws(patched("", *replays)) == [(1, "safe")] * 3


def test_damage_that_the_last_program_does_is_found_too(check, patched):
    Path("a.hooks").write_text("hookproof 1\nmodule m linear\nadd m a\nremove m a\n")
    replay = "replay a.hooks --json --subject faulty.py:"
    assert laws(patched("", f"{replay}AbortsLater", f"{replay}Sound")) == [(1, "safe"), (0,)]


def test_an_exception_that_python_would_only_print_is_a_finding(check, patched):
    results = check("RaisesOnClose RaisesInFinaliser RaisesInThread")
    assert laws(results) == [(1, "safe")] * 3
    assert all("KeyError" in report["findings"][0]["message"] for _, report in results)
    file = results[0][1]["findings"][0]["file"]
    assert patched("", f"replay {file} --subject faulty.py:RaisesOnClose")[0][0] == 1


def test_a_crash_beside_other_processes_is_a_crash_and_none_is_left(check):
    (status, report), (passing, _) = check("AbortsBesideChildren Spawns")
    assert (status, passing) == (1, 0)
    assert "crashed (Aborted)" in report["findings"][0]["message"]
    children = Path("children").read_text().split()
    assert children
    assert [child for child in children if Path("/proc", child).exists()] == []


def test_all_that_a_user_would_notice_must_be_restored(check):
    noticed = {
        "Freezes": "weight.requires_grad of root was False instead of True",
        "LeavesEval": "training of root was False instead of True",
        "SpoilsBuffers": "statistic of root was changed",
        "LeavesBuffer": "left of root was a tensor instead of absent",
        "LeavesAttribute": "hooked of root was True instead of absent",
        "ChangesAttribute": "gain of root was 2.0 instead of 1.0",
    }
    results = check(" ".join(noticed))
    assert laws(results) == [(1, "restore")] * len(noticed)
    for phrase, (_, report) in zip(noticed.values(), results, strict=True):
        assert phrase in report["findings"][0]["message"]
        assert report["findings"][0]["ops"] == 2
    assert laws(check("Sound TidiesUp")) == [(0,), (0,)]


def test_gradients_must_flow_through_a_hooked_module(check):
    assert laws(check("Detaches RestartsGraph ZeroesGradient")) == [(1, "grad")] * 3


def test_a_search_in_which_a_callback_never_ran_is_not_a_pass(check, patched):
    Path("wide.hooks").write_text(
        "hookproof 1\n# when: post\nmodule m linear\nadd m a post\ncall m\n"
    )
    search = "show_errors | {} faulty.py:NeverCalls --known wide.hooks {}"
    for status, output in patched(
        "",
        search.format("check", "--programs 200 --seed 1"),
        search.format("check", "--exhaustive 3"),
    ):
        assert (status, "these callbacks never ran: post" in output) == (2, True)


def test_a_campaign_in_which_a_callback_never_ran_is_not_a_pass(hookproof, regressions):
    # It gives up only after 2,000 programs, which a C++ subject runs much sooner than a Python one.
    program = (regressions / "posts-in-pre-order.hooks").read_text()
    Path("wide.hooks").write_text(f"{program}# when: post\n")
    options = "--known wide.hooks --seconds 0.1 --jobs 1 --out night --profile core"
    result = hookproof("fuzz", "seeded:posts-in-pre-order", *options.split())
    assert (result.returncode, "these callbacks never ran: post" in result.stderr) == (2, True)


def test_a_step_that_ends_is_no_hang(check):
    assert laws(check("StallsOnce")) == [(0,)]
    assert Path("stalled").exists()


def test_a_slow_subject_goes_on_until_each_operation_has_run(check):
    [(status, report)] = check("Slow", "--profile core --seconds 0.001")
    assert (status, report["stats"]["counts"]["events/post"] > 0) == (0, True)


def test_control_characters_are_shown_escaped(check, patched):
    [(status, text)] = patched("", "check faulty.py:Shouts --first --programs 200 --seed 1")
    assert (status, text.count(r"red \x1b[31m nul \x00 bell \x07 end")) == (1, 2)
    assert "): shout" in text
    [saved] = Path("hookproof-findings").iterdir()
    assert not {"\x1b", "\x00", "\x07"} & set(text + saved.read_text())


def test_an_intermittent_failure_is_not_blamed_on_earlier_programs(check):
    [(status, report)] = check("Unlucky")
    [finding] = report["findings"]
    assert (status, finding["flaky"]) == (1, False)
    assert finding["program"] == "hookproof 1\nmodule root linear\nadd root a post\ncall root\n"


def test_an_intermittent_failure_never_passes_when_its_campaign_is_resumed(check, patched):
    fuzz = "fuzz faulty.py:Moody --jobs 1 --out night --seconds"
    results = patched("", f"{fuzz} 100 --first", *[f"{fuzz} 0.001 --round"] * 6)
    assert [(status, "passes now" in text) for status, text in results] == [(1, False)] * 7


def saved(search, command):
    return search(f"check {command} --first --programs 5000 --seed 1")[1]["findings"][0]


def test_a_finding_replays_on_its_own_subject_and_device(search, hookproof):
    on_cpu = saved(search, SPLICE)
    on_virtual = saved(search, "seeded:no-wait")
    for finding, device in ((on_cpu, "cpu"), (on_virtual, "virtual")):
        status, report = search(f"replay {finding['file']}")
        assert (status, report["device"]) == (1, device)
        assert report["findings"][0]["message"] == finding["message"]
        assert search(f"shrink {finding['file']} --out shrunk")[0] == 1
    assert search(f"replay {on_cpu['file']} --subject hookchain")[0] == 0

    both = hookproof("replay", "hookproof-findings")
    assert (both.returncode, both.stdout.count("  replay  ")) == (1, 2)
    assert "several subjects" in hookproof("replay", "hookproof-findings", "--json").stderr


@pytest.mark.usefixtures("launcher")
def test_a_finding_of_a_python_subject_replays_as_it_failed(search):
    finding = saved(search, "torch --no-known --profile lifecycle")
    status, report = search(f"replay {finding['file']}", fresh=True)
    assert (status, report["subject"]) == (1, "torch")
    assert search(f"replay {finding['file']} --subject torch")[0] == 0


@pytest.mark.usefixtures("launcher")
def test_a_file_never_has_a_users_code_imported(hookproof):
    Path("it's.py").write_text("open('imported', 'w')")
    Path("a.hooks").write_text(f"hookproof 1\n# subject: it's.py:Ours\n# device: cpu\n{BUG}")
    Path("night").mkdir()
    record = {"format": 1, "subject": "it's.py:Ours", "device": "cpu"}
    Path("night/campaign.json").write_text(json.dumps(record))
    for command in ("replay a.hooks", "shrink a.hooks", "export a.hooks", "minimise night"):
        result = hookproof(*command.split())
        assert result.returncode == 2
        assert f"hookproof {command} --subject 'it'\\''s.py:Ours'" in result.stderr
    assert not Path("imported").exists()


def knowing(hookproof, text):
    Path("bug.hooks").write_text(f"hookproof 1\n{text}")
    return hookproof("check", SPLICE, "--programs", 300, "--seed", 1, "--known", "bug.hooks")


@pytest.mark.parametrize(
    "comment",
    [
        "# when : {}",
        "## when: {}",
        "#When:{}",
        "# when {}",
        "# when: {} # why",
        "# when the hook goes\n# when remove is called, it breaks\n# when: {}",
        "call root # when: {}",
    ],
)
def test_a_trigger_is_read_however_it_is_typed(hookproof, comment):
    def share(text):
        result = knowing(hookproof, text)
        assert result.returncode == 0
        return result.stdout.partition("known bugs")[2]

    trigger = "remove next:around"
    assert share(BUG + comment.format(trigger)) == share(f"# when: {trigger}\n{BUG}") != share(BUG)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"# when: backward\n{BUG}", "2:1: the file's own program never meets"),
        (f"# when: remove next:state\n{BUG}", "2:1: the file's own program never meets"),
        (f"# when remove next:arond\n{BUG}", "2:1: unknown condition 'arond'"),
        (f"{BUG}call root # when: remove big", "7:11: unknown condition 'big'"),
        (f"# excuse: remove\n{BUG}", "2:1: an excuse begins with"),
    ],
)
def test_a_trigger_that_cannot_work_is_an_error_with_its_position(hookproof, text, cause):
    result = knowing(hookproof, text)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"bug.hooks:{cause}" in result.stderr


def test_by_default_every_profile_runs_and_the_report_says_where(search, hookproof):
    status, report = search("check --programs 200 --seed 1")
    assert (status, report["device"], report["not_run"]) == (0, "cpu", {})
    assert report["devices"] == {
        **dict.fromkeys(("core", "lifecycle", "autograd"), "cpu"),
        **dict.fromkeys(("device", "stock"), "virtual"),
    }
    counts = report["stats"]["programs_by_profile"].values()
    assert min(counts) > 0
    assert 200 <= sum(counts) == report["stats"]["programs"] < 250
    text = hookproof("check", "--programs", 200, "--seed", 1, "--device", "cpu").stdout
    assert "not run     device: it needs --device virtual or cuda" in text


def test_a_virtual_device_that_cannot_start_is_named_and_changes_no_status(patched):
    [(status, report)] = patched(
        "break_virtual_device", "check accelerate --programs 200 --seed 1 --json"
    )
    assert (status, report["not_run"]) == (0, {"device": "it has been unplugged"})


def test_junit_is_valid_whatever_the_bytes_of_a_name(hookproof):
    for number, name in enumerate((b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"\x1b")):
        Path(os.fsdecode(b"%d%s\xef\xbf\xbf.hooks" % (number, name))).write_text(
            f"hookproof 1\n{BUG}"
        )
    assert hookproof("replay", ".", "--junit", "a.xml").returncode == 0
    assert len(ElementTree.parse("a.xml").findall("testsuite/testcase")) == 4


def test_the_version_is_printed(hookproof):
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    result = hookproof("--version", fresh=True)
    assert (result.returncode, f'"{result.stdout.split()[1]}"' in project) == (0, True)
