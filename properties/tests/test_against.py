"""What a maintainer gets: the comparison with an earlier version, suspects and short tests."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest
from test_export import RUN_THE_TEST

PROBES = "check diffusers --profile core,lifecycle --programs 150 --seed 1 --json --against before"
STEERING = """
def steer(model):
    return model[0].register_forward_hook(lambda module, args, output: output + 1)


def stop_steering(model, handle):
    handle.remove()


def freeze(model):
    model.requires_grad_(False)


def thaw(model):
    pass
"""
NETWORK = """
import torch
from hookproof import Network, Toggle
from steering import freeze, steer, stop_steering, thaw

net = Network(
    build=lambda: torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)),
    calls={"forward": lambda model: model(torch.ones(2))},
    toggles={
        "steer": Toggle(steer, stop_steering, changes_output=True),
        "freeze": Toggle(freeze, thaw, trains=False),
    },
)
"""
BROKEN = ("    handle.remove()", "    handle.id")
MENDED = ("    pass", "    model.requires_grad_(True)")


@pytest.fixture
def before(patched):
    """The installed diffusers stands for the earlier version, and a patch for the change."""
    Path("before").mkdir()
    Path("before/diffusers").symlink_to(Path(importlib.util.find_spec("diffusers").origin).parent)


def programs(findings):
    return ["; ".join(finding["program"].splitlines()[1:]) for finding in findings]


def test_only_a_wrong_fix_of_the_removal_bug_is_newly_broken(patched, before):
    (same, unchanged), (right, fixed), (wrong, broken) = patched(
        "", PROBES, f"fix_splice | {PROBES}", f"fix_splice_wrongly | {PROBES}"
    )
    assert (same, right, wrong) == (0, 0, 1)
    assert unchanged["against"]["fixed"] == []
    assert len(unchanged["against"]["failing_in_both"]) == 4
    assert [Path(f["known_as"]).stem for f in fixed["against"]["fixed"]] == ["remove-drops-around"]
    assert broken["findings"] == broken["against"]["newly_broken"]
    assert broken["findings"][0]["before"].startswith("It failed in another way.")


def test_two_jobs_find_what_one_finds(patched, before):
    one, two = patched("fix_splice_wrongly", f"{PROBES} --jobs 1", f"{PROBES} --jobs 2")
    assert (one[0], two[0]) == (1, 1)
    for part in ("newly_broken", "fixed", "failing_in_both"):
        assert programs(one[1]["against"][part]) == programs(two[1]["against"][part]), part


def test_with_no_known_bugs_a_new_fault_is_told_from_the_old_ones(patched, before):
    [(status, report)] = patched("break_reset,fix_splice", f"{PROBES} --no-known")
    assert status == 1
    assert all("reset" in program for program in programs(report["findings"]))
    removal = "module root linear; add root a; add root b around; remove root a; call root"
    assert removal in programs(report["against"]["fixed"])


def git(*words):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return subprocess.run(["git", *who, *words], check=True, capture_output=True).stdout


@pytest.fixture
def checkout(hookproof, launcher):
    """A library whose `thaw` is broken, with a network beside it."""
    Path("steering.py").write_text(STEERING)
    Path("ours.py").write_text(NETWORK)
    git("init")
    git("add", ".")
    git("commit", "-m", "The first version")


def test_a_revision_of_a_networks_library_sorts_its_failures_and_the_change_is_the_suspect(
    search, checkout
):
    command = "check ours.py:net --against-rev HEAD --programs 40 --seed 1"
    Path("steering.py").write_text(STEERING.replace(*BROKEN))
    status, report = search(f"{command} --markdown a.md")
    assert status == 1
    in_both = programs(report["against"]["failing_in_both"])
    assert in_both[0] == "enable freeze; disable freeze; inspect"
    assert not any("steer" in program for program in in_both)
    assert all("steer" in program for program in programs(report["findings"]))
    suspect = report["findings"][0]["suspects"][0]
    line = STEERING.splitlines().index(BROKEN[0]) + 1
    assert suspect == {
        "function": "stop_steering",
        "file": str(Path.cwd() / "steering.py"),
        "line": line,
    }
    assert "### Newly broken" in Path("a.md").read_text()
    assert git("diff", "--name-only") == b"steering.py\n"

    Path("steering.py").write_text(STEERING.replace(*MENDED))
    status, report = search(command)
    assert (status, programs(report["against"]["fixed"])) == (0, in_both)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ours.py:net --against missing", "missing"),
        ("ours.py:net --against empty", "nothing was imported from"),
        ("ours.py:net --against-rev nowhere", "has no revision 'nowhere'"),
        ("torch --profile core --against-rev HEAD", "imported from a git checkout"),
        ("hookchain --against empty", "is compiled in"),
    ],
)
def test_an_earlier_version_that_is_not_there_is_refused(hookproof, checkout, arguments, cause):
    Path("empty").mkdir()
    result = hookproof("check", *arguments.split())
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_in_pytest_the_failure_fits_on_a_screen(run_script, checkout):
    Path("steering.py").write_text(STEERING.replace(*BROKEN))
    code = "import sys; sys.path.insert(0, '.')\nimport hookproof, ours\n"
    result = run_script(code + "hookproof.check(ours.net, programs=40, against_rev='HEAD')", ".py:")
    message = result.stderr.rpartition("AssertionError: ")[2]
    assert "newly broken" in message, result.stderr
    assert "look at stop_steering" in message, result.stderr
    assert len(message.splitlines()) <= 24
    assert "Failing in both: " in result.stdout


def test_a_replay_of_a_known_list_says_what_became_of_each_entry(patched, known):
    files = " ".join(f"'{file}'" for file in (known / "diffusers").glob("*.hooks"))
    replay = f"replay {files} --subject diffusers"
    (_, report), (_, text) = patched("fix_copy,fix_splice_at_the_start", f"{replay} --json", replay)
    names = {key: {Path(file).stem for file in each} for key, each in report["entries"].items()}
    assert "copy-runs-original" in names["fixed"]
    assert names["failing_differently"] == {"remove-drops-around"}
    assert "failed-remove-is-partial" in names["still_failing"]
    assert re.search(r"Now failing differently: 1\n  .*remove-drops-around.hooks\n", text)


def test_each_group_is_cured_by_one_patch_and_names_its_function(patched):
    fixes = ("fix_splice", "fix_child_cache", "fix_detach", "fix_copy")
    search = "check diffusers --profile core,lifecycle --no-known --programs 600 --seed 1"
    (_, report), (_, text) = patched("", f"{search} --json", search)
    findings = report["findings"]
    replay = "replay hookproof-findings --subject diffusers --no-known --json"
    left = patched("", *(f"{fix} | {replay}" for fix in fixes))
    groups = {}
    for index, finding in enumerate(findings):
        cures = {
            fix
            for fix, (_, after) in zip(fixes, left, strict=True)
            if finding["file"] not in [other["file"] for other in after["findings"]]
        }
        groups.setdefault(index if finding["follows"] is None else finding["follows"], []).append(
            cures
        )
    assert all(set.intersection(*cures) for cures in groups.values()), groups
    assert len(groups) <= 5 < len(findings)
    assert findings[0]["suspects"][0]["function"] == "HookRegistry.remove_hook"
    assert len(re.findall("(?m)^Law `", text)) == len(groups)
    assert text.count("Law `") == len(findings)
    count, folder = re.search(r"others  (\d+) more programs? .*, in (.*)", text).groups()
    assert len(list(Path(folder).iterdir())) == int(count)


def test_known_bugs_take_one_line_unless_details_are_asked_for(patched):
    check = "check diffusers --profile core --programs 5 --seed 1"
    (_, short), (_, long) = patched("", check, f"{check} --details")
    assert re.findall("^Known.*", short, re.M) == ["Known: 4 bugs, which --details lists."]
    assert len(re.findall("^Known: Law", long, re.M)) == 4


PATCHES = {
    "diffusers/remove-drops-around": "fix_splice",
    "diffusers/context-misses-new-child": "fix_child_cache",
    "diffusers/failed-remove-is-partial": "fix_detach",
    "diffusers/copy-runs-original": "fix_copy",
    "accelerate/append-drops-no-grad": "fix_no_grad",
    "accelerate/replace-skips-detach": "fix_replace",
    "accelerate/failed-append-drops-others": "fix_failed_append",
    "torch/kwargs-hook-removed-in-call": "fix_kwargs_table",
    "torch/global-always-call-without-kwargs": "fix_global_always",
    "torch/edit-while-unwinding": "fix_unwinding",
}


@pytest.mark.parametrize(("bug", "fix"), PATCHES.items())
def test_an_exported_test_fails_before_its_patch_and_passes_after(
    patched, run_script, known, bug, fix
):
    subject = bug.partition("/")[0]
    [(_, test)] = patched("", f"export '{known / bug}.hooks' --subject {subject} --pytest")
    assert 0 < len(test.splitlines()) <= 40
    assert "hookproof" not in test
    # The libraries' own hooks and tests use these two attributes.
    assert not re.search(r"\._(?!_|hf_hook|is_stateful)", test), "it uses a private name"
    outcomes = {"hide_hookproof": 1, fix: 0}
    if fix == "fix_splice":
        outcomes["fix_splice_wrongly"] = 1
    for patch, status in outcomes.items():
        assert run_script(test + RUN_THE_TEST, subject, patch).returncode == status, patch


def test_building_the_model_is_not_suspected_when_no_neighbour_passes(search, checkout):
    """A program of one line, for the only toggle, has no neighbour that passes."""
    settings = "".join(f"    model.setting_{n} = {n}\n" for n in range(20))
    Path("leaky.py").write_text(
        "import torch\nfrom hookproof import Network, Toggle\n"
        f"def build():\n    model = torch.nn.Linear(2, 2)\n{settings}    return model\n"
        "def watch(model):\n    model.register_forward_hook(lambda *_: None)\n"
        "net = Network(build=build, calls={'forward': lambda model: model(torch.ones(2))},\n"
        "              toggles={'watch': Toggle(watch, lambda model: None)})\n"
    )
    Path("leak.hooks").write_text("hookproof 1\ncycle watch\n")
    status, report = search("replay leak.hooks --subject leaky.py:net")
    assert status == 1
    assert report["findings"][0]["suspects"][0]["function"] != "build"


def test_a_networks_exported_test_needs_only_the_library(hookproof, run_script, checkout):
    Path("a.hooks").write_text("hookproof 1\nenable steer\ndisable steer\nrun forward\n")
    export = ("export", "a.hooks", "--subject", "ours.py:net", "--pytest")
    assert "it passes" in hookproof(*export).stderr
    Path("steering.py").write_text(STEERING.replace(*BROKEN))
    test = hookproof(*export).stdout
    assert 0 < len(test.splitlines()) <= 40
    assert "from steering import steer, stop_steering" in test
    script = f"import sys; sys.path.insert(0, '.')\n{test}{RUN_THE_TEST}"
    assert run_script(script, ".py:", "hide_hookproof").returncode == 1
    Path("steering.py").write_text(STEERING)
    assert run_script(script, ".py:", "hide_hookproof").returncode == 0


def test_a_short_test_that_has_lost_the_failure_is_refused(hookproof, checkout):
    # A short test counts the hooks of modules, and so misses one that is left on a weight.
    on_a_weight = "model[0].weight.register_hook(abs)\n    return model[0]"
    Path("steering.py").write_text(STEERING.replace("return model[0]", on_a_weight))
    Path("a.hooks").write_text("hookproof 1\nenable steer\ndisable steer\ninspect\n")
    result = hookproof("export", "a.hooks", "--subject", "ours.py:net", "--pytest")
    assert (result.returncode, result.stdout) == (2, "")
    assert "that was tried passes, and so does not show this failure" in result.stderr


def test_a_shipped_adapter_can_be_subclassed(search, launcher):
    Path("fork.py").write_text(
        "from hookproof.adapters import Torch\n\n"
        "class Fork(Torch):\n    def remove(self, module, name, recurse):\n        pass\n"
    )
    status, report = search("check fork.py:Fork --profile core --programs 20 --first --seed 1")
    assert (status, report["findings"][0]["law"]) == (1, "gone")
