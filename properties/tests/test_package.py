"""Rules on the Python package's own source, and on the ready-made toggles."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "python/hookproof"
# It enables each toggle, takes the feature off behind hookproof's back, and prints the toggle's
# name if no `verify` notices.
UNDO_EACH_TOGGLE = """
from hookproof._catalogue import ENTRIES
from hookproof._network import calls, gradients, switching
from hookproof._network.state import State

entry = next(entry for entry in ENTRIES if entry.name == SUBJECT)
entry.load()
networks, noticed = entry.loaded[0], {}
networks.prepare()
networks.start("virtual")
for network, net in networks.nets.items():
    for name, toggle in net.toggles.items():
        is_due = toggle.verify and toggle.disable and networks.profiles[network]
        is_due = is_due and networks.profiles[network] != "training"
        if not is_due or toggle.wraps or toggle.reference or noticed.get(name):
            continue
        state = State(net, networks.device, networks.facts[network]).fresh()
        for each in [*(n for need in toggle.needs for n in net.toggles[need].needs), *toggle.needs]:
            switching.enable(state, each)
        switching.enable(state, name)
        handle = state.side.handles[name]
        switching.disable(state, name)
        state.side.handles[name] = handle
        state.observations.clear()
        switching.verify_now(state, name, None)
        state.facts.calls[[*net.calls][0]].calls_model = True
        if toggle.is_moving:
            state.side.to(networks.device)
        for line in (calls.run, gradients.train) if toggle.trains else (calls.run,):
            if not state.observations:
                line(state, [*(toggle.calls or net.calls)][0])
        noticed[name] = ("effect", f"of {name}") in [seen[:2] for seen in state.observations]
assert noticed
print(*(name for name, was_noticed in noticed.items() if not was_noticed))
"""


def modules():
    for file in PACKAGE.rglob("*.py"):
        parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(file.read_text())


def test_there_is_no_star_import_and_no_import_cycle():
    trees = dict(modules())
    imported = {name: set() for name in trees}
    for name, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert "*" not in [alias.name for alias in node.names], name
                for part in (f"{node.module}.{alias.name}" for alias in node.names):
                    is_module = part in trees or part == "hookproof._engine"
                    imported[name].add(part if is_module else node.module)
    graphlib.TopologicalSorter(imported).prepare()


def test_no_two_functions_that_a_short_test_may_hold_have_the_same_name():
    names = Counter(
        node.name
        for name, tree in modules()
        if name.startswith("hookproof.toggles")
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.returns) != "Toggle"
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("subject", ["diffusers", "accelerate", "transformers", "peft"])
def test_each_toggles_own_check_notices_that_its_feature_has_gone(run_script, subject):
    result = run_script(f"SUBJECT = {subject!r}{UNDO_EACH_TOGGLE}", subject)
    assert (result.returncode, result.stdout.split()) == (0, []), result.stderr
