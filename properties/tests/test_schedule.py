"""The order of a search, which decides how soon a fault is met."""

import itertools
import json
import signal
import subprocess
from pathlib import Path

import pytest
from test_architectures import lines
from test_training import program

# The toggle `second` has the fault that a test puts in its place.
DECLARATION = """
import hookproof as hp, torch
from torch import nn

def build():
    model = nn.Sequential(nn.Embedding({rows}, 32), nn.Linear(32, 2))
    model[1].bias.requires_grad_(False).zero_()
    return model

def hook(model):
    return model[1].register_forward_hook(print_nothing)

def print_nothing(*given):
    pass

def unhook(model, handle):
    handle.remove()

{fault}

toggles = {{name: hp.Toggle(hook, unhook) for name in ("first", "second", "third")}}
toggles["second"] = second
net = hp.Network(build, {{"f": lambda model: model(torch.arange(2))}}, toggles)
"""
BREAKS_A_NEWER_ONE = """
def spoil(model, handle):
    if max(model[1]._forward_hooks) != handle.id:
        model[1].bias.data += 1
    handle.remove()

second = hp.Toggle(hook, spoil)
"""
STAYS_AFTER_AN_EXCEPTION = """
def shift(model):
    def enter(*given):
        model[1].bias.data += 1
    def leave(*given):
        model[1].bias.data -= 1
    return [model[0].register_forward_pre_hook(enter), model[0].register_forward_hook(leave)]

second = hp.Toggle(shift, lambda model, handle: [each.remove() for each in handle])
"""
ACTS_ON_THE_ORIGINAL = """
def watch(model):
    return model[1].register_forward_hook(lambda layer, args, out: out + (layer is not model[1]))

second = hp.Toggle(watch, unhook)
"""
CANNOT_BE_COPIED = """
def lock(model):
    model.lock = __import__("threading").Lock()

net.toggles["first"] = hp.Toggle(lock, lambda model: delattr(model, "lock"))
"""

pytestmark = pytest.mark.usefixtures("launcher")


def test_the_first_program_finds_a_fault_in_the_order_of_removal(search):
    Path("mine.py").write_text(DECLARATION.format(rows=2, fault=BREAKS_A_NEWER_ONE))
    status, report = search("check mine.py:net --first --programs 50 --seed 1")
    assert (status, report["stats"]["programs"]) == (1, 1)
    assert lines(report["findings"][0]).endswith("disable second; run f")


def test_a_large_networks_toggles_are_disturbed_together_and_a_fault_is_traced_to_one(search):
    def check(rows, fault):
        Path("mine.py").write_text(DECLARATION.format(rows=rows, fault=fault))
        return search("check mine.py:net --first --programs 1 --seed 1")

    sound = "second = hp.Toggle(hook, unhook)"
    small, large = (check(rows, sound)[1]["stats"]["ops_by_kind"] for rows in (2, 2**18 + 1))
    assert (small["resume"], large["resume"]) == (3, 1)

    [finding] = check(2**18 + 1, STAYS_AFTER_AN_EXCEPTION)[1]["findings"]
    assert lines(finding).startswith("enable second; raise f")


def test_a_line_that_one_toggle_of_a_group_refuses_is_still_tried_for_the_others(search):
    declaration = DECLARATION.format(rows=2**18 + 1, fault=ACTS_ON_THE_ORIGINAL)
    Path("mine.py").write_text(declaration + CANNOT_BE_COPIED)
    status, report = search("check mine.py:net --first --programs 1 --seed 1")
    assert (status, lines(report["findings"][0])) == (1, "enable second; clone; run f")
    failed = [pair for pair in report["pairs"] if pair["result"] in ("wrong", "raises")]
    assert [(pair["first"], pair["second"]) for pair in failed] == [("second", "second")]


def test_the_quick_pass_announces_failures_and_goes_on_and_an_interrupt_keeps_one(build, hookproof):
    options = "check peft --no-known --profile stock --seconds 600 --jobs 1 --seed 1 --json"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([build / "hookproof", *options.split()], **pipes) as process:
        announced = (line for line in process.stderr if "has failed, and will be shrunk" in line)
        assert len([*itertools.islice(announced, 2)]) == 2
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate()[0])
    # Any other search would have shrunk the first failure before it met the second.
    [finding] = report["findings"]
    assert (process.returncode, finding["cut_short"]) == (1, True)
    assert 0 < finding["cpu_seconds_to_meet"] < finding["cpu_seconds"]


def test_a_known_bug_is_not_announced(hookproof):
    result = hookproof("check", "accelerate", "--profile=device", "--seconds=2", "--seed=1")
    assert (result.returncode, "has failed" in result.stderr) == (0, False)


def test_a_merged_lora_is_not_taken_to_change_the_whole_process(search):
    file = program("network llama", "enable lora", "enable merge", "clone", "run logits")
    status, report = search(f"replay {file} --subject peft")
    assert (status, report["stats"]["ops_by_kind"].get("clone")) == (0, 1)


def test_a_check_from_python_can_stop_at_the_first_finding(run_script, launcher):
    Path("mine.py").write_text(DECLARATION.format(rows=2, fault=BREAKS_A_NEWER_ONE))
    start = f"import runpy, sys; runpy.run_path({str(launcher)!r}); sys.path.insert(0, '.')"
    check = "import hookproof, mine; hookproof.check(mine.net, first=True, programs=50)"
    result = run_script(f"{start}\n{check}", "torch")
    assert (result.returncode, " in 1 program " in result.stdout) == (1, True)
