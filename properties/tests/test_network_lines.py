"""Saving, loading, two calls at once, and a toggle's own check, on a user's network."""

import textwrap
from pathlib import Path

import pytest

OPENING = """
import threading
import torch
from torch import nn
import hookproof as hp

def mlp(): return nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3), nn.Linear(4, 4))
def remove(model, handle):
    for each in handle: each.remove()
def nothing(*_): pass
CALLS = {"f": lambda model: model(torch.randn(2, 4)), "g": lambda model: model(torch.rand(2, 4))}
def network(toggle, **options): return hp.Network(mlp, CALLS, {"it": toggle}, **options)
"""
# It keeps a call's input between two hooks, in whatever `place` is.
KEEPS_THE_INPUT = """
def add(model):
    def keep(module, args): place.kept = args[0]
    def use(module, args, output): return output + (place.kept - args[0])
    return model.register_forward_pre_hook(keep), model.register_forward_hook(use)
net = network(hp.Toggle(add, remove), threads=True)
"""
FAULTS = {
    "a race": ("class place: pass\n" + KEEPS_THE_INPUT, "isolate", "overlap "),
    "a hook that changes what is saved": (
        """
        def halve(module, state, *_): state["0.bias"] = state["0.bias"] / 2
        def add(model): return [model.register_state_dict_post_hook(halve)]
        net = network(hp.Toggle(add, remove))""",
        "ready",
        "save",
    ),
    "a copy of a weight that a load does not reach": (
        """
        def add(model):
            bias = model[2].bias.detach().clone()
            return [model.register_forward_hook(lambda m, _, y: y + (bias - m[2].bias.detach()))]
        net = network(hp.Toggle(add, remove))""",
        "ready",
        "load",
    ),
    "a hook that forgets its setting when it is pickled": (
        """
        class Scale:
            factor = 1
            def __call__(self, module, args, output): return output * self.factor
            def __getstate__(self): return None
            def __deepcopy__(self, memo): return self
        def add(model):
            hook = Scale()
            hook.factor = 2
            return [model.register_forward_hook(hook)]
        net = network(hp.Toggle(add, remove, changes_output=True))""",
        "isolate",
        "clone saved",
    ),
    "a feature that does nothing": (
        """
        def is_frozen(model): assert not model[0].weight.requires_grad, "nothing is frozen"
        net = network(hp.Toggle(nothing, nothing, verify=is_frozen))""",
        "effect",
        "enable it",
    ),
    "a feature that does nothing during a call": (
        """
        def skips(model):
            ran = []
            with model[2].register_forward_pre_hook(lambda *_: ran.append(1)):
                yield
            assert not ran, "the layer ran"
        net = network(hp.Toggle(nothing, nothing, verify=skips))""",
        "effect",
        "run f",
    ),
}
SOUND = {
    "a value for each thread": "place = threading.local()\n" + KEEPS_THE_INPUT,
    "a lock that is held throughout a call": """
        lock = threading.Lock()
        def add(model):
            return (model.register_forward_pre_hook(lambda *_: lock.acquire() and None),
                    model.register_forward_hook(lambda *_: lock.release(), always_call=True))
        net = network(hp.Toggle(add, remove), threads=True)""",
    "a race on a network that allows no threads": "class place: pass\n"
    + KEEPS_THE_INPUT.replace("True", "False"),
    "a toggle that says that it cannot be saved": FAULTS["a hook that changes what is saved"][
        0
    ].replace("remove))", "remove, saves=False))"),
}


def check(search, code):
    Path("mine.py").write_text(OPENING + textwrap.dedent(code))
    return search("check mine.py:net --programs 25 --seed 1")


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_is_shrunk_and_its_file_and_its_export_fail(search, hookproof, run_script, fault):
    code, law, line = FAULTS[fault]
    status, report = check(search, code)
    [finding] = [f for f in report["findings"] if f["law"] == law and f"\n{line}" in f["program"]][
        :1
    ]
    assert (status, finding["flaky"]) == (1, False)
    assert finding["ops"] <= 3
    assert search(f"replay {finding['file']} --subject mine.py:net")[0] == 1
    result = run_script(
        hookproof("export", finding["file"], "--subject", "mine.py:net").stdout, "mine.py:"
    )
    assert f"Law `{law}` is broken" in result.stderr


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_network_has_no_finding(search, case):
    status, report = check(search, SOUND[case])
    assert (status, report["findings"]) == (0, [])
    assert ("overlap" in report["stats"]["ops_by_kind"]) == ("threads=True" in SOUND[case])
