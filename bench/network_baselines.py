"""What a user would write in place of a network's check: a Hypothesis machine, or a plain loop.

Both build the model for each program, enable, disable and run for 12 steps, and compare each output
with a twin's, which they cache. They use the toggles and the virtual device of hookproof, and none
of its other checks. A failure ends the program, and the search goes on.

Usage: network_baselines.py BUILD (hypothesis | loop) (LIBRARY | FILE.py:NAME) SEED SECONDS

It prints the calls that it compared, and the failing programs with the CPU time of each. Those are
shrunk after the time is up.
"""

import contextlib
import functools
import json
import os
import random
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

runpy.run_path(f"{sys.argv[1]}/properties/python/launch.py")

import torch  # noqa: E402

from hookproof._catalogue import ENTRIES  # noqa: E402
from hookproof._models.copying import copy_of  # noqa: E402
from hookproof._network.blame import is_refusal  # noqa: E402
from hookproof._network.declaration import Network  # noqa: E402
from hookproof._network.facts import Facts  # noqa: E402
from hookproof._network.library import Networks  # noqa: E402
from hookproof._network.process import seed  # noqa: E402
from hookproof._network.state import Side, State  # noqa: E402
from hookproof._network.values import leaves_of  # noqa: E402
from hookproof._network.words import word_for, words_for  # noqa: E402
from hookproof._scratch import scratch_for_the_command  # noqa: E402

STEPS = 12
# Two exceptions are alike if their types and this many letters are.
ERROR_LENGTH = 30
CPU = torch.device("cpu")
# A keyword, a toggle or call, and each option's name with the index of its choice.
Line = tuple[str, str, tuple[tuple[str, int], ...]]
Pick = Callable[[list[Any]], Any]


class World:
    """One program's model, and the toggles that are on."""

    calls = 0
    seconds_in_calls = 0.0

    def __init__(self, net: Network) -> None:
        self.net, self.state = net, State(net, accelerator, Facts())
        self.on: dict[str, tuple[Line, Any]] = {}
        self.rtol = self.atol = 0.0
        self.is_comparable, self.is_placed = True, False
        torch.manual_seed(0)
        with torch.enable_grad():
            if isinstance(net.build, functools.partial) and net.build.func is copy_of:
                make, *arguments = net.build.args
                self.model = make(*arguments)
            else:
                self.model = self.state.invoke(net.build, device=CPU)

    def moves(self, *names: str) -> bool:
        return any(self.net.toggles[n].is_moving for n in names if n in self.net.toggles)

    def invoke(self, function: Callable[..., Any], name: str, **offered: object) -> Any:  # noqa: ANN401
        device = accelerator if self.is_placed or self.moves(*self.on, name) else CPU
        seed(name, device)
        return self.state.invoke(function, self.model, device=device, **offered)

    def allows(self, keyword: str, name: str) -> bool:
        toggles = self.net.toggles

        def excludes(one: str, other: str) -> bool:
            return bool({other, *toggles[other].kinds} & {*toggles[one].excludes})

        if keyword == "disable":
            is_needed = any(name in toggles[other].needs for other in self.on)
            return name in self.on and toggles[name].disable is not None and not is_needed
        return keyword == "run" or not (
            name in self.on
            or {*toggles[name].needs} - {*self.on}
            or any(excludes(name, other) or excludes(other, name) for other in self.on)
        )

    def draw(self, keyword: str, pick: Pick) -> Line | None:
        names = self.net.calls if keyword == "run" else self.net.toggles
        if not (allowed := [name for name in names if self.allows(keyword, name)]):
            return None
        name = pick(allowed)
        options = self.net.toggles[name].options if keyword == "enable" else {}
        return keyword, name, tuple((k, pick([*range(len(v))])) for k, v in options.items())

    def take(self, line: Line) -> None:
        keyword, name, _ = line
        if keyword == "run":
            return self.run(name)
        try:
            with torch.enable_grad():
                self.switch(line)
        except Exception as error:
            if not is_refusal(self.net.toggles[name], error):
                raise

    def switch(self, line: Line) -> None:
        keyword, name, choices = line
        toggle = self.net.toggles[name]
        if keyword == "enable":
            result = self.invoke(toggle.enable, name, **toggle.keywords(dict(choices)))
            self.on[name] = line, result
            self.rtol, self.atol = max(self.rtol, toggle.rtol), max(self.atol, toggle.atol)
        elif toggle.disable:
            (*_, choices), handle = self.on[name]
            result = self.invoke(
                toggle.disable, name, handle=handle, **toggle.keywords(dict(choices))
            )
            del self.on[name]
            self.is_comparable &= not {"outputs", "output"} & {*toggle.leaves}
        self.model = result if toggle.wraps else self.model

    def outputs(self, call: str) -> list[torch.Tensor]:
        leaves = leaves_of(self.invoke(self.net.calls[call], f"run {call}"), call)
        return [value.cpu().double() for _, value in leaves if isinstance(value, torch.Tensor)]

    def run(self, call: str) -> None:
        before = time.process_time()
        seen = self.outputs(call)
        World.calls += 1
        World.seconds_in_calls += time.process_time() - before
        toggles = self.net.toggles
        changing = [n for n in self.on if toggles[n].changes_output or toggles[n].reference]
        needed = {*changing, *(other for name in changing for other in toggles[name].needs)}
        lines = tuple(self.on[name][0] for name in self.on if name in needed)
        twin = twin_of(self.net, lines, self.moves(*self.on) and not self.moves(*needed), call)
        for actual, due in zip(seen, twin if self.is_comparable else (), strict=False):
            limit = self.atol + self.rtol * float(due.nan_to_num(0, 0, 0).abs().max())
            assert torch.allclose(actual, due, 0, limit, equal_nan=True), "a wrong output"

    def close(self) -> None:
        for name in reversed([*self.on]):
            with contextlib.suppress(Exception):
                self.take(("disable", name, ()))


@functools.cache
def twin_of(
    net: Network, lines: tuple[Line, ...], is_placed: bool, call: str
) -> list[torch.Tensor]:
    with contextlib.closing(World(net)) as world:
        for line in lines:
            world.take(line)
        if is_placed:
            Side(world.model).to(accelerator)
            world.is_placed = True
        return world.outputs(call)


def error_in(world: World, line: Line) -> str:
    try:
        world.take(line)
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:ERROR_LENGTH]}"
    return ""


class Program:
    """Takes steps until one fails, and then notes that."""

    def __init__(self, pick: Pick) -> None:
        self.name = pick([*nets])
        self.world, self.error = World(nets[self.name]), ""
        self.lines: list[Line] = []

    def step(self, keyword: str, pick: Pick) -> None:
        if self.error or not (line := self.world.draw(keyword, pick)):
            return
        self.lines.append(line)
        self.error = error_in(self.world, line)
        if self.error:
            failures.append((time.process_time() - start, self.name, self.lines, self.error))


def with_a_loop(number: int) -> None:
    pick = random.Random(number).choice
    program = Program(pick)
    for _ in range(STEPS):
        program.step(pick(("enable", "disable", "run")), pick)
    program.world.close()


def with_hypothesis(number: int) -> None:
    import hypothesis
    from hypothesis import stateful
    from hypothesis import strategies as st

    def picker(data: st.DataObject) -> Pick:
        return lambda choices: data.draw(st.sampled_from(choices))

    class Machine(stateful.RuleBasedStateMachine):
        program: Program | None = None

        @stateful.initialize(data=st.data())
        def build(self, data: st.DataObject) -> None:
            if time.process_time() - start < seconds:
                self.program = Program(picker(data))

        @stateful.rule(keyword=st.sampled_from(("enable", "disable", "run")), data=st.data())
        def step(self, keyword: str, data: st.DataObject) -> None:
            if self.program:
                self.program.step(keyword, picker(data))

        def teardown(self) -> None:
            if self.program:
                self.program.world.close()

    settings = hypothesis.settings(
        stateful_step_count=STEPS + 1,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    # The time limit and a library's state may change what a repeated prefix draws next.
    with contextlib.suppress(hypothesis.errors.Flaky):
        stateful.run_state_machine_as_test(hypothesis.seed(number)(Machine), settings=settings)


def fails_with(net: Network, lines: list[Line], error: str) -> bool:
    with contextlib.closing(World(net)) as world:
        errors = (error_in(world, line) for line in lines if world.allows(*line[:2]))
        return next(filter(None, errors), "") == error


def shrunk(net: Network, lines: list[Line], error: str) -> list[Line]:
    """Drops each line that is not needed, and then each option."""
    for i in reversed(range(len(lines))):
        if fails_with(net, shorter := lines[:i] + lines[i + 1 :], error):
            return shrunk(net, shorter, error)
    for i in range(len(lines)):
        for option in (option for option, index in lines[i][2] if index > 0):
            keyword, name, choices = lines[i]
            plain = keyword, name, tuple((k, 0 if k == option else n) for k, n in choices)
            if fails_with(net, simpler := [*lines[:i], plain, *lines[i + 1 :]], error):
                lines = simpler
    return lines


def contains(lines: list[Line], pattern: list[Line]) -> bool:
    rest = iter(lines)
    return all(
        any(line[:2] == due[:2] and {c for c in due[2] if c[1]} <= {*line[2]} for line in rest)
        for due in pattern
    )


def text_of(name: str, lines: list[Line]) -> str:
    text = "hookproof 1\n" + (f"network {name}\n" if name else "")
    for keyword, word, choices in lines:
        options = nets[name].toggles[word].options if choices else {}
        chosen = [f"{k}={words_for([*options[k]])[index]}" for k, index in choices if index]
        text += " ".join([keyword, word_for(word), *chosen]) + "\n"
    return text


def distinct_failures() -> Iterator[dict[str, Any]]:
    known: list[tuple[str, str, list[Line]]] = []
    for spent, name, lines, error in failures:
        if not any((n, e) == (name, error) and contains(lines, p) for n, e, p in known):
            known.append((name, error, shrunk(nets[name], lines, error)))
            yield {"cpu_seconds": spent, "program": text_of(name, known[-1][2]), "error": error}


def networks_of(subject: str) -> Networks:
    file, _, name = subject.partition(":")
    if name:
        sys.path.insert(0, os.path.dirname(file))
        return Networks({"": runpy.run_path(file)[name]}, {"": "network"})
    entry = next(entry for entry in ENTRIES if entry.name == subject)
    entry.load()
    networks: Networks = entry.loaded[0]
    networks.prepare()
    return networks


if __name__ == "__main__":
    search = {"hypothesis": with_hypothesis, "loop": with_a_loop}[sys.argv[2]]
    number, seconds = 1_000_000 * int(sys.argv[4]), float(sys.argv[5])
    failures: list[tuple[float, str, list[Line], str]] = []
    with scratch_for_the_command(), contextlib.redirect_stdout(sys.stderr):
        networks = networks_of(sys.argv[3])
        nets = {name: net for name, net in networks.nets.items() if networks.profiles[name]}
        networks.start("virtual")
        accelerator = networks.device
        World(next(iter(nets.values())))  # A first build imports much.
        start = time.process_time()
        while time.process_time() - start < seconds:
            search(number := number + 1)
        report = {
            "calls": World.calls,
            "seconds_in_calls": World.seconds_in_calls,
            "cpu_seconds": time.process_time() - start,
        }
        findings = [*distinct_failures()]
    print(json.dumps({**report, "findings": findings}))
