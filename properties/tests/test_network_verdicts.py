"""On a network, exit 0 means that it was checked, and exit 1 that a fault is real."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NETWORKS = Path(__file__).with_name("networks")
# With this budget, only the plan's minimum runs.
LEAST = "--programs 1 --seed 1 --jobs 1"


def names_in(file):
    """Returns the names of the networks that a file declares."""
    statements = ast.parse((NETWORKS / file).read_text()).body
    made = [each for each in statements if isinstance(each, ast.Assign)]
    makers = ("Network", "network", "decoder", "letters")
    return [each.targets[0].id for each in made if ast.unparse(each.value).startswith(makers)]


@pytest.fixture(autouse=True)
def _networks(hookproof, launcher):
    shutil.copytree(NETWORKS, ".", dirs_exist_ok=True)


def declare(code, file="mine.py"):
    Path(file).write_text(f"from unsound import *\n{code}\n")
    return f"{file}:net"


FAULTS = {
    "accidental_value_error": ("raises", "ValueError: invalid literal"),
    "disable_never_works": ("raises", "must go through"),
    "copy_fails_afterwards": ("raises", "a recorder cannot be copied"),
    "save_fails_afterwards": ("raises", "KeyError"),
    "mask_widens_tolerance": ("wrong", "off by"),
    "only_classes": ("wrong", "different from the twin's"),
    "type_after_disable": ("wrong", "of type torch.float64"),
    "verify_says_no": ("wrong", "returned False"),
    "cache_is_wrong": ("wrong", "f[1].layers[0].keys"),
    "late_repeat": ("wrong", "off by 1"),
    "earlier_result": ("wrong", "which an earlier one returned"),
    "renamed_weight": ("wrong", "gradient of 2.bias"),
    "lost_key": ("wrong", "the key 0.bias"),
    "gradients_left_off": ("wrong", "gradient"),
    "draws_numbers": ("wrong", "random state"),
    "stale_result": ("wrong", "off by"),
    "lost_toggle": ("wrong", "no effect"),
    "whole_stack": ("wrong", "off by 1"),
    "reversed_stack": ("wrong", "off by 1"),
    "load_is_missed": ("wrong", "off by"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_smallest_budget_finds_each_kind_of_fault(search, name):
    budget = "--seconds 1" if name.startswith(("accidental", "save")) else LEAST
    status, report = search(f"check unsound.py:{name} {budget}")
    severity, words = FAULTS[name]
    found = [(each["severity"], each["message"]) for each in report["findings"]]
    assert status == 1
    assert any(its == severity and words in message for its, message in found), found


def test_a_campaign_tries_the_minimum_too(hookproof):
    result = hookproof("fuzz", "unsound.py:reversed_stack", "--seconds", "0.1", "--out", "night")
    assert result.returncode == 1


@pytest.mark.parametrize("name", names_in("sound.py"))
@pytest.mark.parametrize(
    "budget", ["--programs 40", pytest.param("--seconds 20", marks=pytest.mark.long)]
)
def test_a_sound_network_passes(search, name, budget):
    status, report = search(f"check sound.py:{name} {budget} --seed 1 --jobs 1")
    assert (status, report["findings"]) == (0, [])


@pytest.mark.long
@pytest.mark.parametrize("name", names_in("sound_libraries.py"))
def test_a_sound_network_of_a_library_passes(search, name):
    assert search(f"check sound_libraries.py:{name} --seconds 20 --seed 1 --accept all")[0] == 0


def test_loading_weights_does_not_restart_the_twins_hidden_state(search):
    Path("a.hooks").write_text("hookproof 1\nenable shift\nrun f\ndisable shift\nload\nrun f\n")
    status, report = search("replay a.hooks --subject sound.py:own_dice")
    assert (status, report["stats"]["unspecified"]) == (0, 1)


def cells_with_gaps(report):
    assert {each["result"] for each in report["pairs"]} == {"ok"}
    return {(each["first"], each["second"]) for each in report["pairs"] if not each["compared"]}


def test_a_cell_says_so_if_no_twin_could_get_the_hidden_state(search):
    gaps = cells_with_gaps(search("check sound.py:own_dice --programs 80")[1])
    assert ("shift", "shift") in gaps
    assert ("watch", "before") not in gaps


@pytest.mark.parametrize(
    "toggle",
    [
        "Toggle(nothing, nothing, verify=lambda model: NotImplemented)",
        # The twin imitates it with its reference, which fails once the weights have changed.
        "after(torch.neg, reference=only_as_built)",
    ],
)
def test_a_cell_says_so_if_a_check_was_left_out(search, toggle):
    subject = declare(f"""
biases = []
def negate_as_built(model, args, output):
    biases.append(model[0].bias.tolist())
    assert biases[-1] == biases[0]
    return -output
def only_as_built(model): return model.register_forward_hook(negate_as_built)
net = network(mine={toggle}, plain=Toggle(nothing, nothing))""")
    gaps = cells_with_gaps(search(f"check {subject} --programs 60")[1])
    assert ("mine", "mine") in gaps
    assert ("plain", "plain") not in gaps


def test_a_reference_that_draws_other_numbers_must_be_declared(hookproof, search):
    result = hookproof("check", "unsound.py:reference_draws", *LEAST.split())
    assert result.returncode == 3
    assert "other_draws=True" in result.stderr
    noise = "dataclasses.replace(reference_draws.toggles['noise'], other_draws=True)"
    assert search(f"check {declare(f'net = network(noise={noise})')} {LEAST}")[0] == 0


def test_a_refusal_is_shown_with_its_reason_and_is_never_ok(search):
    subject = declare("""
def second(model):
    if hasattr(model, "tag"): raise ValueError("a tagged model is frozen")
net = network(tag=accidental_value_error.toggles["tag"], second=Toggle(second, nothing))""")
    status, report = search(f"check {subject} --programs 40 --seed 1")
    [cell] = [
        each for each in report["pairs"] if (each["first"], each["second"]) == ("tag", "second")
    ]
    assert (status, cell["result"]) == (0, "refused")
    assert "a tagged model is frozen" in cell["reason"]
    assert cell["reason"] in report["refusals"]


WORSE = {"0.0": "off by", "torch.nan": "NaN"}


@pytest.mark.parametrize("factor", WORSE)
def test_a_known_rounding_error_hides_no_worse_one(search, factor):
    def scaled(by):
        return declare(f"net = network(fuse=after(lambda output: output * {by}))")

    assert search(f"check {scaled('(1 + 2**-21)')} {LEAST} --out known")[0] == 1
    assert search(f"check {scaled('(1 + 2**-20)')} {LEAST} --known known")[0] == 0
    status, report = search(f"check {scaled(factor)} {LEAST} --known known")
    assert status == 1
    assert any(WORSE[factor] in each["message"] for each in report["findings"] if not each["known"])


def two_versions(before, now):
    for folder, code in (("before", before), (".", now)):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "feature.py").write_text(code)
    return declare(
        "import feature\nnet = network(f=after(feature.change), g=Toggle(nothing, feature.stop))"
    )


@pytest.mark.parametrize(
    "now",
    [
        "change = lambda x: x * 2\nstop = lambda model: None",
        "change = lambda x: x * (1 + 2**-21)\ndef stop(model):\n"
        "    if model._forward_hooks: raise ValueError('not beside a hook')",
    ],
)
def test_a_grown_error_and_a_new_refusal_are_newly_broken(search, now):
    before = "change = lambda x: x * (1 + 2**-21)\nstop = lambda model: None"
    assert search(f"check {two_versions(before, now)} --against before --programs 40")[0] == 1


def test_a_comparison_lists_changed_files_that_never_ran(search):
    code = "import unused\nchange = lambda x: x\nstop = lambda model: None"
    subject = two_versions(code, code)
    Path("before/unused.py").write_text("def f():\n    return 1\n")
    Path("unused.py").write_text("def f():\n    return 2\n")
    status, report = search(f"check {subject} --against before {LEAST}")
    assert (status, [Path(file).name for file in report["against"]["changed_but_not_run"]]) == (
        0,
        ["unused.py"],
    )


def test_an_exception_in_our_own_code_is_no_finding(hookproof):
    subject = declare("""
import hookproof._network.compare as ours
ours.have_equal_bytes = None
net = network(hook=sound())""")
    result = hookproof("check", subject, *LEAST.split())
    assert result.returncode == 3
    assert "no fault of the subject" in result.stderr


def test_the_worst_finding_comes_first_in_every_report(hookproof):
    subject = declare("""
def leave(model): model.register_forward_hook(lambda *_: None)
crash = after(lambda x: x.view(7))
net = network(leave=Toggle(leave, nothing), crash=crash, negate=after(torch.neg))""")
    result = hookproof("check", subject, "--programs", "40", "--json", "--markdown", "a.md")
    findings = json.loads(result.stdout)["findings"]
    assert [*dict.fromkeys(each["severity"] for each in findings)] == [
        "wrong",
        "raises",
        "leftover",
    ]
    markdown = Path("a.md").read_text()
    assert markdown.count("is broken") == len(findings)


def test_a_finding_that_has_no_cell_is_in_the_markdown(hookproof):
    hookproof("check", "unsound.py:whole_stack", *LEAST.split(), "--markdown", "a.md")
    assert "enable f" in Path("a.md").read_text()


def test_a_thread_that_was_started_on_import_is_named_within_seconds(hookproof):
    subject = declare("""
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
net = network(call=lambda model: pool.submit(rows, model).result())""")
    result = hookproof("check", subject, *LEAST.split())
    assert result.returncode == 3
    assert "waits for a thread that does not exist" in result.stderr


def test_a_deadline_holds_while_native_code_is_blocked(hookproof):
    subject = declare("""
import ctypes
def spin(model):
    lock = (ctypes.c_int * 1)(0)
    ctypes.PyDLL(None).pthread_spin_lock(lock)
net = network(call=spin)""")
    result = hookproof("check", subject, "--hang-seconds", "1")
    assert result.returncode == 3
    assert "the call f did not end" in result.stderr


def test_a_users_text_never_becomes_a_command_of_a_log(hookproof):
    subject = declare("""
def shout(output): raise RuntimeError("a\\n::error::b\\n  ##[error]c")
net = network(**{"::error::d": after(shout)})""")
    result = hookproof("check", subject, *LEAST.split())
    text = result.stdout + result.stderr
    assert result.returncode == 1
    assert "##[" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


def test_a_script_is_pointed_to_the_recipe(hookproof):
    result = hookproof("shrink", "unsound.py")
    assert result.returncode == 2
    assert "From a script" in result.stderr
    assert "## From a script" in (NETWORKS.parents[2] / "docs/networks.md").read_text()


def test_parametrised_tests_keep_their_own_findings_and_replay_them(launcher, monkeypatch):
    Path("test_each.py").write_text("""
import pytest, hookproof
from unsound import after, network
@pytest.mark.parametrize("factor", [2, 3])
def test_it(factor): hookproof.check(network(fuse=after(lambda x: x * factor)), programs=1, jobs=1)
""")
    code = f"import runpy; runpy.run_path({str(launcher)!r}); import pytest; pytest.main()"

    def run():
        command = [sys.executable, "-c", code, "-q", "test_each.py"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    assert "2 failed" in run()
    files = sorted(Path("hookproof-findings").glob("*.hooks"))
    assert ["test_it-2" in file.name for file in files] == [True, False]
    monkeypatch.setenv("HOOKPROOF_REPLAY", str(files[0]))
    assert "2 failed" in run()


def test_a_gradient_may_cancel_the_momentum(search):
    subject = declare("net = network(negated=after(torch.neg, changes_output=True))")
    lines = "enable negated; forward f; forward f; disable negated; backward; step"
    lines += "; forward f; backward; step"
    Path("a.hooks").write_text("hookproof 1\n" + lines.replace("; ", "\n"))
    assert search(f"replay a.hooks --subject {subject}")[0] == 0


LARGE = """
def large(): return nn.Sequential(nn.Linear(6, 3000), nn.Linear(3000, 3000))
def bend(gradient):
    gradient = gradient.clone()
    gradient[-1, -1] += 1
    return gradient
def on_gradient(change): return Toggle(lambda model: model[1].weight.register_hook(change), remove)
net = network(large, bent=on_gradient(bend), same=on_gradient(torch.clone))
"""


def test_a_large_networks_loop_is_compared_to_the_last_value(search):
    """Its twins keep only checksums, and must run again to say how far off a gradient is."""
    replay = f"replay a.hooks --subject {declare(LARGE)}"
    loop = "forward f\nbackward\nstep\nforward f\nbackward\nstep\n"
    Path("a.hooks").write_text(f"hookproof 1\nenable same\n{loop}")
    status, report = search(replay)
    assert (status, report["stats"]["unspecified"]) == (0, 0)
    Path("a.hooks").write_text(f"hookproof 1\n{loop}enable bent\n{loop}")
    [finding] = search(replay)[1]["findings"]
    assert "gradient of 1.weight was off by 1," in finding["message"]
