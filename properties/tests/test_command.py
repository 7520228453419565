"""The built command, as scripts and people use it."""

import collections
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

SPLICE = "seeded:splice-drops-around"
MINIMAL = """hookproof 1
module root linear
add root a
add root b around
remove root a
call root
"""
NOISY = """hookproof 1
module net sequential
module net.norm layernorm
module net.attn attention
add net.norm trace post
add net.attn offload pre post
context net cond
add net.attn cache twice state
call net
remove net offload recurse
call net
list net
"""


def test_check_passes_on_hookchain_and_says_what_it_covered(hookproof):
    result = hookproof("check", "--programs", 300, "--seed", 1)
    assert result.returncode == 0
    assert result.stdout.startswith("hookchain: no findings in 300 programs")
    for word in ["add", "remove", "reset", "context", "call", "list", "conv2d", "attention"]:
        assert re.search(rf"\b{word} [1-9]", result.stdout)
    assert not list(Path().iterdir())


def test_a_run_in_which_an_operation_never_ran_is_not_a_pass(hookproof):
    result = hookproof("check", "seeded:none", "--seconds", "1e-12")
    assert result.returncode == 2
    assert "never ran: add, remove, reset, context, call, list" in result.stderr


def test_json_is_one_object_with_the_agreed_fields(hookproof):
    result = hookproof("check", SPLICE, "--programs", 300, "--seed", 7, "--json", "--no-known")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert (report["subject"], report["device"], report["seed"]) == (SPLICE, "cpu", 7)
    assert report["versions"] == {}
    assert report["stats"]["programs"] == 300
    assert report["stats"]["ops"] == sum(report["stats"]["ops_by_kind"].values()) > 300
    [finding] = report["findings"]
    assert (finding["law"], finding["known"], finding["ops"]) == ("once", False, 4)
    assert finding["program"] == MINIMAL
    assert 0 < finding["cpu_seconds"] <= report["stats"]["cpu_seconds"]
    assert Path(finding["file"]).read_text().endswith(MINIMAL.removeprefix("hookproof 1\n"))


def test_a_seed_repeats_and_first_stops_early(hookproof):
    def stats(*arguments):
        found = json.loads(hookproof("check", SPLICE, "--json", *arguments).stdout)["stats"]
        return found["programs"], found["ops"]

    assert stats("--seed", 3, "--programs", 500) == stats("--seed", 3, "--programs", 500)
    assert stats("--seed", 3, "--programs", 500) != stats("--seed", 4, "--programs", 500)
    assert stats("--seed", 3, "--programs", 500, "--first")[0] < 500


def test_the_printed_replay_command_shows_the_same_finding(hookproof):
    found = hookproof("check", SPLICE, "--first", "--out", "it's here/new")
    replayed = hookproof(*shlex.split(re.search("replay  hookproof (.*)", found.stdout)[1]))
    assert replayed.returncode == 1
    assert replayed.stdout.split(f"\n{SPLICE}:")[0] == found.stdout.split(f"\n{SPLICE}:")[0]


def test_shrink_saves_a_new_file_and_leaves_the_old_one(hookproof):
    Path("noisy.hooks").write_text(NOISY)
    result = hookproof("shrink", "noisy.hooks", "--subject", SPLICE, "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["findings"][0]["program"] == MINIMAL
    assert Path("noisy.hooks").read_text() == NOISY

    result = hookproof("shrink", "noisy.hooks")
    assert result.returncode == 0
    assert "nothing to shrink" in result.stderr


def test_a_finding_that_cannot_be_saved_is_printed_whole(hookproof):
    report = json.loads(hookproof("check", SPLICE, "--first", "--json").stdout)
    saved = Path(report["findings"][0]["file"])
    saved.unlink()
    saved.mkdir()
    result = hookproof("check", SPLICE, "--first")
    assert result.returncode == 1
    assert MINIMAL in result.stdout
    assert f"cannot write {saved}" in result.stderr
    assert list(saved.parent.iterdir()) == [saved]


def test_the_regression_corpus_catches_every_seeded_fault(hookproof, regressions):
    faults = re.findall(r"^seeded:\S+", hookproof("subjects", "--all").stdout, re.MULTILINE)
    assert len(faults) > 15
    for fault in faults:
        status = hookproof("replay", regressions, "--subject", fault).returncode
        assert status == (0 if fault == "seeded:none" else 1), fault


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage|USAGE|check"),
        ("chek", "chek"),
        ("check --seconds 0", "--seconds takes a number above 0"),
        ("check --seconds nan", "--seconds takes a number above 0"),
        ("check --programs -1", "--programs takes a whole number"),
        ("check --seed 18446744073709551616", "--seed takes a whole number"),
        ("check --seconds 1 --programs 1", "excludes"),
        ("check --profile other", "core"),
        ("check --device tpu", "cuda"),
        ("check --out file/below", "file is not a folder"),
        ("replay", "PATH is required"),
        ("replay absent.hooks", "absent.hooks: cannot be read: No such file"),
        ("replay .", "no .hooks files"),
        ("replay file", "file:1:1: expected 'hookproof 1'"),
        ("replay /dev/zero", "/dev/zero:1:16777217: the file is larger than the limit"),
        ("shrink .", "shrink takes one file"),
    ],
)
def test_bad_usage_gets_exit_2_and_the_cause(hookproof, arguments, cause):
    Path("file").touch()
    result = hookproof(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(cause, result.stderr)


def test_every_bad_file_is_named_and_nothing_runs(hookproof):
    head = "hookproof 1\nmodule m linear\n"
    doubling = "".join(f"add m h{i} twice\n" for i in range(60))
    Path("a.hooks").write_text(head + "call n\n")
    Path("b.hooks").write_text(head)
    Path("c.hooks").write_text(head + doubling + "call m\n")
    Path("good.hooks").write_text(MINIMAL)
    result = hookproof("replay", ".")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.splitlines() == [
        "./a.hooks:3:6: module 'n' has not been declared",
        "./b.hooks:2:1: the program has no operations, so it would check nothing",
        "./c.hooks:63:1: over the limit of 1000000 events in one operation",
    ]


def test_cuda_without_a_gpu_is_a_broken_environment(hookproof, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = hookproof("check", "--device", "cuda")
    assert (result.returncode, result.stdout) == (3, "")
    assert "needs a GPU" in result.stderr


@pytest.mark.usefixtures("launcher")
def test_subjects_lists_both_hosts_and_an_unknown_one_is_refused(hookproof):
    names = [line.split()[0] for line in hookproof("subjects").stdout.splitlines()]
    assert names == ["hookchain", "diffusers"]
    result = hookproof("check", "difusers")
    assert result.returncode == 2
    assert "unknown subject 'difusers'" in result.stderr


def test_an_interrupt_still_gives_the_report_and_leaves_no_worker(build):
    command = [build / "hookproof", "check", "seeded:none", "--seconds", "100", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        status = Path(f"/proc/{process.pid}/status")
        while not int(re.search(r"SigCgt:\s(\w+)", status.read_text())[1], 16) & 2:
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert json.load(process.stdout)["findings"] == []
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_many_findings_of_one_law_are_all_saved_and_two_are_shown_in_full(hookproof):
    result = hookproof("check", "seeded:plan-frozen-when-hot", "--programs", 1000, "--seed", 1)
    saved = list(Path("hookproof-findings").iterdir())
    laws = collections.Counter(path.stem.split("-")[-2] for path in saved)
    assert len(saved) > result.stdout.count("  replay  ") == sum(min(n, 2) for n in laws.values())
    assert all(str(path) in result.stdout for path in saved)
