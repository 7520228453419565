"""The built command, as scripts and people use it."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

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
    result = hookproof("check", "--programs", 300, "--seed", 1, fresh=True)
    assert result.returncode == 0
    # Its networks add the few programs that their minimum needs.
    assert re.match(r"hookchain: no findings in 3\d\d programs", result.stdout)
    for word in ["add", "remove", "reset", "context", "call", "list", "conv2d", "attention"]:
        assert re.search(rf"\b{word} [1-9]", result.stdout)
    assert not list(Path().iterdir())


def test_a_run_in_which_an_operation_never_ran_is_not_a_pass(hookproof):
    result = hookproof("check", "seeded:none", "--programs", 1, "--seed", 1)
    assert result.returncode == 2
    assert re.search("these operations never ran: .*(reset|context)", result.stderr)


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
    found = hookproof(
        "check", SPLICE, "--first", "--programs", 1000, "--no-known", "--out", "it's here/new"
    )
    assert f"--subject {SPLICE} --no-known\n" in found.stdout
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
    search = ["check", SPLICE, "--first", "--programs", 1000, "--seed", 1]
    report = json.loads(hookproof(*search, "--json").stdout)
    saved = Path(report["findings"][0]["file"])
    saved.unlink()
    saved.mkdir()
    result = hookproof(*search)
    assert result.returncode == 1
    assert MINIMAL in result.stdout
    assert f"cannot write {saved}" in result.stderr
    assert list(saved.parent.iterdir()) == [saved]


def test_the_regression_corpus_catches_every_seeded_fault(hookproof, regressions):
    faults = re.findall(r"^seeded:(\S+)", hookproof("subjects", "--all").stdout, re.MULTILINE)
    # hookchain has no keywords, no nograd and no detach that throws, so it cannot replay theirs.
    elsewhere = {"around-drops-keyword", "nograd-leaks", "failed-detach-halfway"}
    elsewhere |= {"canary", "glutton"}  # These are for campaigns.
    on_device = {
        "none-on-device",
        "no-wait",
        "wait-on-wrong-stream",
        "early-free",
        "tie-released-twice",
    }
    assert len(faults) > 45
    for fault in set(faults) - elsewhere:
        device = "virtual" if fault in on_device else "cpu"
        result = hookproof(
            "replay", regressions, "--subject", f"seeded:{fault}", "--device", device, "--json"
        )
        assert bool(json.loads(result.stdout)["findings"]) != fault.startswith("none"), fault


def test_an_unsupported_file_is_never_a_pass_and_does_not_stop_the_others(hookproof):
    Path("a.hooks").write_text(MINIMAL)
    Path("b.hooks").write_text(MINIMAL + "add root c pre:(add root d global)\n")
    result = hookproof("replay", ".", "--json")
    assert result.returncode == 2
    assert result.stderr == "./b.hooks:7:1: unsupported: hookchain lacks the feature 'global'\n"
    assert json.loads(result.stdout)["stats"]["programs"] == 1
    assert hookproof("replay", ".", "--subject", SPLICE).returncode == 1
    for verb in ("replay", "shrink", "export"):
        result = hookproof(verb, "b.hooks")
        assert (result.returncode, result.stdout) == (2, "")


def test_a_saved_finding_serves_as_a_known_bug_until_it_is_fixed(hookproof):
    search = ["--programs", 500, "--seed", 1, "--known", "ours"]
    assert (
        hookproof("check", SPLICE, "--first", "--programs", 1000, "--out", "ours").returncode == 1
    )
    result = hookproof("check", SPLICE, *search)
    assert result.returncode == 0
    assert "no new findings and 1 known" in result.stdout
    assert re.search(r"known bugs  [1-9][\d.]*% of programs were cut short", result.stdout)
    assert hookproof("check", SPLICE, *search, "--no-known").returncode == 1

    Path("noisy.hooks").write_text(NOISY)
    result = hookproof("replay", "noisy.hooks", "--subject", SPLICE, "--known", "ours", "--json")
    assert (result.returncode, json.loads(result.stdout)["findings"][0]["known"]) == (0, True)

    result = hookproof("check", "seeded:swap-and-pop", *search)
    assert result.returncode == 1
    assert "Not present in this version, so its area was searched: ours/" in result.stdout


def test_junit_has_a_case_for_each_file_or_finding(hookproof):
    def cases(*arguments):
        hookproof(*arguments, "--junit", "reports/junit.xml")
        suite = ElementTree.parse("reports/junit.xml").find("testsuite")
        assert int(suite.get("tests")) == len(suite.findall("testcase"))
        return [[child.tag for child in case] for case in suite.findall("testcase")]

    odd = Path(os.fsdecode(b'<&"\x01\xff.hooks'))
    odd.write_text(MINIMAL.replace(" b ", " <b>&é "))
    Path("passes.hooks").write_text(MINIMAL.replace("around", ""))
    assert cases("replay", ".", "--subject", SPLICE, "--json") == [[], ["failure"]]
    odd.rename("bug.hooks")
    assert cases("check", SPLICE, "--programs", 300, "--seed", 1, "--known", "bug.hooks") == [
        [],
        ["skipped"],
    ]
    assert cases("check", "seeded:none", "--programs", 1, "--seed", 1) == [["error"]]


def progress_shown(build, folder, ours, theirs, ending):
    """Stops a search once its errors contain `ending`, and returns all that it wrote there."""
    command = [build / "hookproof", "check", "seeded:none", "--json", "--seconds", "120"]
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "env": {"TERM": "xterm"}}
    shown = b""
    with subprocess.Popen(command, stderr=theirs, **options) as process:
        os.close(theirs)
        # A terminal that nobody has open gives an error where a pipe gives its end.
        with contextlib.suppress(OSError):
            while more := os.read(ours, 1 << 16):
                if ending in shown + more and ending not in shown:
                    process.terminate()
                shown += more
    os.close(ours)
    progress, interruption, _ = shown.partition(b"hookproof: interrupted")
    assert (process.returncode, bool(interruption)) == (130, True), shown
    return progress


def test_progress_is_one_line_on_a_terminal(build, tmp_path):
    shown = progress_shown(build, tmp_path, *pty.openpty(), b"findings\r")
    assert re.fullmatch(rb"(\r\x1b\[K\d+ s, [\d,]+ programs?, 0 new findings)+\r\x1b\[K", shown)


def test_progress_is_plain_lines_in_a_log(build, tmp_path):
    logged = progress_shown(build, tmp_path, *os.pipe(), b"\n")
    line = rb"hookproof: seeded:none: (\d+) s, [\d,]+ programs?, 0 new findings\n"
    assert re.fullmatch(b"(%s)+" % line, logged)
    # By the command's own count, the first line comes only after five seconds.
    assert int(re.match(line, logged)[1]) >= 5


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
        ("export .", "export takes one file"),
        ("check seeded:none --profile lifecycle", "no feature of the lifecycle profile"),
        ("check --known absent", "absent: cannot be read"),
        ("check --known trigger.txt", "trigger.txt:2:1: unknown condition 'big'"),
        ("check --junit .", "--junit cannot write '.', because it is not a plain file"),
        ("check --junit file/a.xml", "file is not a folder"),
        ("export trigger.txt --subject seeded:none", "cannot be exported"),
    ],
)
def test_bad_usage_gets_exit_2_and_the_cause(hookproof, arguments, cause):
    Path("file").touch()
    Path("trigger.txt").write_text(MINIMAL.replace("\n", "\n# when: add big\n", 1))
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
    ]
    # This one is too large only by the subject's own rules.
    result = hookproof("replay", "c.hooks")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "c.hooks:63:1: over the limit of 1000000 events in one operation\n"


def test_cuda_without_a_gpu_is_a_broken_environment(hookproof, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = hookproof("check", "--device", "cuda", fresh=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert "needs a GPU" in result.stderr


@pytest.mark.usefixtures("launcher")
def test_subjects_lists_both_hosts_and_an_unknown_one_is_refused(hookproof):
    names = [line.split()[0] for line in hookproof("subjects").stdout.splitlines()]
    assert (
        " ".join(names) == "hookchain libtorch diffusers accelerate diffusers+accelerate "
        "transformers peft torch paddle transformers:NAME diffusers:NAME torch:NAME hf:CHECKPOINT"
    )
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


def test_findings_that_seem_to_share_a_cause_are_all_saved_and_shown_together(hookproof):
    search = ["check", "seeded:plan-frozen-when-hot", "--programs", 1000, "--seed", 1]
    findings = json.loads(hookproof(*search, "--json").stdout)["findings"]
    text = hookproof(*search, "--details").stdout
    firsts = [finding for finding in findings if finding["follows"] is None]
    assert len(findings) > len(firsts) == text.count("  replay  ")
    assert all(Path(finding["file"]).exists() and finding["file"] in text for finding in findings)
