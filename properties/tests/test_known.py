"""Searches on the real libraries report their known bugs, and still find other faults."""

import re
from pathlib import Path

import pytest

# Each fix, with the cause that it cures.
FIXES = {
    "diffusers": {
        "fix_splice": "remove-drops-around",
        "fix_child_cache": "cache-after-first-run",
        "fix_detach": "failed-remove-is-partial",
        "fix_copy": "copy-runs-original",
    },
    "accelerate": {
        "fix_no_grad": "append-drops-no-grad",
        "fix_replace": "replace-skips-detach",
        "fix_failed_append": "failed-append-drops-others",
    },
    "torch": {
        "fix_kwargs_table": "kwargs-hook-removed-in-call",
        "fix_global_always": "global-always-call-without-kwargs",
        "fix_unwinding": "edit-while-unwinding",
    },
}
PROBES = "--profile core,lifecycle"
SUBJECTS = [*FIXES, "diffusers+accelerate"]


def new(report):
    return [finding for finding in report["findings"] if not finding["known"]]


def is_fixed(file):
    return "# fixed:" in Path(file).read_text()


def cause_of(file):
    named = re.search("^# cause: (.*)", Path(file).read_text(), re.M)
    return named[1] if named else Path(file).stem


def test_with_the_known_list_each_subject_passes_and_says_what_it_cost(patched, known):
    commands = [f"check {subject} {PROBES} --programs 800 --seed 1 --json" for subject in SUBJECTS]
    for subject, (status, report) in zip(SUBJECTS, patched("", *commands), strict=True):
        assert (status, new(report)) == (0, [])
        assert 0 < report["stats"]["share_lost"] <= 0.1
        present = {file for finding in report["findings"] for file in finding["witnesses"]}
        assert len(report["findings"]) == len(set(map(cause_of, present)))
        for file in (known / subject).glob("*.hooks"):
            versions = re.search("^# versions: (.*)", file.read_text(), re.M)[1]
            claimed = all(report["versions"][name] in versions for name in subject.split("+"))
            assert (str(file) in present) == claimed != (str(file) in report["expired"])


@pytest.mark.long
@pytest.mark.parametrize("subject", FIXES)
def test_unaided_it_finds_each_fault_and_nothing_that_the_fixes_do_not_cure(patched, subject):
    fixes = FIXES[subject]
    replay = f"replay hookproof-findings --subject {subject} --no-known --json"
    search, *results = patched(
        "",
        f"check {subject} {PROBES} --no-known --programs 2000 --seed 1 --json",
        " | ".join([*fixes, replay]),
        *(" | ".join([*(other for other in fixes if other != fix), replay]) for fix in fixes),
        *(f"{fix} | check {subject} {PROBES} --programs 60 --seed 1 --json" for fix in fixes),
    )
    assert search[0] == 1
    assert (results[0][0], results[0][1]["findings"]) == (0, [])
    for fix, (status, _) in zip(fixes, results[1 : 1 + len(fixes)], strict=True):
        assert status == 1, f"no finding needs {fix}"
    for cured, (_, report) in zip(fixes.values(), results[1 + len(fixes) :], strict=True):
        assert {cause_of(file) for file in report["expired"] if not is_fixed(file)} == {cured}


def test_unaided_it_finds_each_library_dropping_the_others_hook(patched):
    [(_, report)] = patched(
        "", "check diffusers+accelerate --no-known --programs 300 --seed 1 --json"
    )
    programs = [finding["program"].split("linear\n")[-1] for finding in report["findings"]]
    assert "add root a second\nadd root b pre\nremove root a second\ncall root\n" in programs
    assert "add root a\nadd root b pre second\nremove root a\ncall root\n" in programs


def assert_no_alarm(patched, programs):
    commands = [
        " | ".join([*fixes, f"check {subject} --no-known --profile lifecycle --seed 2 --json"])
        + f" --programs {programs}"
        for subject, fixes in FIXES.items()
    ]
    for status, report in patched("", *commands):
        assert (status, report["findings"], report["stats"]["programs"]) == (0, [], programs)


def test_with_every_fault_fixed_there_is_no_alarm(patched):
    assert_no_alarm(patched, 500)


@pytest.mark.long
def test_with_every_fault_fixed_there_is_no_alarm_in_a_long_run(patched):
    assert_no_alarm(patched, 100_000)


def test_a_new_fault_beside_the_known_ones_gives_exit_1(patched):
    # Where a fault breaks two laws, the seed decides which of them the search meets first.
    faults = [
        ("break_reset", "diffusers", "reach"),
        ("break_release", "diffusers", "release"),
        ("break_scope", "diffusers", "balance reach"),
        ("break_copy", "diffusers", "order isolate"),
        ("break_replace", "accelerate", "gone balance"),
        ("break_chained_no_grad", "accelerate", "grad"),
        ("break_recursion", "accelerate", "balance"),
        ("break_recursion", "diffusers+accelerate", "balance"),
        ("break_always_call", "torch", "balance"),
    ]
    commands = [
        f"{patch} | check {name} {PROBES} --first --programs 2000 --seed 1 --json"
        for patch, name, _ in faults
    ]
    for (status, report), (patch, _, laws) in zip(patched("", *commands), faults, strict=True):
        assert status == 1, patch
        assert new(report)[0]["law"] in laws.split(), patch


def test_a_right_fix_expires_its_entry_and_a_wrong_or_partial_one_fails(patched):
    fixes = ["", "_wrongly", "_at_the_start", "_past_the_start", "_before_the_end", "_far_along"]
    fixes.append("_in_short_chains")
    search = "check diffusers --profile core --programs 400 --first --seed 1"
    (status, text), *others = patched("", *(f"fix_splice{fix} | {search}" for fix in fixes))
    assert status == 0
    assert re.search("This entry has expired.*diffusers/remove-drops-around.hooks", text)
    assert [status for status, _ in others] == [1] * len(others)
    assert all("A known bug has changed" in text for _, text in others[:-1])


def test_a_failure_behind_an_excuse_replays_as_itself_and_not_as_the_known_bug(patched):
    Path("a.hooks").write_text(
        "hookproof 1\nmodule m linear\nadd m a\nadd m b pre replace\ncall m\n"
    )
    replay = "replay a.hooks --subject accelerate --json"
    (known, _), (status, report) = patched("", replay, f"break_replace | {replay}")
    assert (known, status, report["findings"][0]["law"]) == (0, 1, "once")


def test_an_excuse_for_a_call_holds_when_the_call_is_repeated(search):
    Path("a.hooks").write_text(
        "hookproof 1\nnetwork llama\nrun hidden-states\nenable steer\nrepeat hidden-states\n"
    )
    status, report = search("replay a.hooks --subject transformers")
    [finding] = report["findings"]
    assert (status, Path(finding["known_as"]).stem) == (0, "capture-order-depends-on-history")


def test_a_bug_of_older_releases_is_found_unaided_if_it_comes_back(patched):
    command = (
        "check diffusers --no-known --profile lifecycle --first --programs 3000 --seed 1 --json"
    )
    [(_, report)] = patched(",".join([*FIXES["diffusers"], "break_scope"]), command)
    assert [(finding["law"], finding["ops"]) for finding in report["findings"]] == [("balance", 3)]


def test_a_registry_too_broken_to_list_after_a_failed_removal_is_a_finding(patched):
    Path("a.hooks").write_text("hookproof 1\nmodule m linear\nadd m a throw=detach\nremove m a\n")
    [(status, report)] = patched(
        "break_listing", "replay a.hooks --subject diffusers --no-known --json"
    )
    assert (status, report["findings"][0]["law"]) == (1, "safe")
    assert "KeyError" in report["findings"][0]["message"]


def test_flipping_any_field_of_a_dialect_makes_the_real_library_fail(patched):
    flips = {
        "diffusers": "removal=all append=reattaches edits=snapshot detach=deferred copy=bare "
        "reset=keeps teardown=detaches",
        "accelerate": "order=nested duplicate=refused removal=by_name append=plain edits=snapshot "
        "copy=bare teardown=detaches",
        "torch": "duplicate=refused removal=all edits=snapshot edits=live copy=bare",
    }
    commands = [
        " | ".join(
            [
                *FIXES[name],
                f"{flip}@{name}",
                f"check {name} {PROBES} --no-known --first --programs 1000 --seed 1",
            ]
        )
        for name, claims in flips.items()
        for flip in claims.split()
    ]
    passed = [
        command
        for command, (status, _) in zip(commands, patched("", *commands), strict=True)
        if status != 1
    ]
    assert passed == []


def test_a_witness_that_a_change_has_taken_from_its_trigger_does_not_end_the_run(search):
    Path("mine.py").write_text("""
import torch, hookproof
call = lambda model: model(torch.ones(2)) + hasattr(model, "mark")
marks = hookproof.Toggle(lambda model: setattr(model, "mark", True))
toggles = {"quiet": hookproof.toggles.torch.forward_hook(), "marks": marks}
net = hookproof.Network(lambda: torch.nn.Linear(2, 2), {"f": call}, toggles)""")
    Path("old.hooks").write_text("hookproof 1\n# when: run with:diffusers\nenable quiet\nrun f\n")
    status, report = search("check mine.py:net --known old.hooks --programs 5 --first")
    assert (status, "enable marks" in report["findings"][0]["program"]) == (1, True)
