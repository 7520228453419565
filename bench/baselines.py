"""What a user would write in place of hookproof: a Hypothesis state machine, or a plain loop.

Both run the same rules on diffusers' registry, on 5 modules and for 50 steps a program, and check
each call's trace and output.

Usage: baselines.py (hypothesis | loop) (speed SECONDS | find SEED | draw SEED SECONDS)
"""

import contextlib
import json
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import hypothesis
import torch
from diffusers.hooks import HookRegistry, ModelHook
from hypothesis import stateful
from hypothesis import strategies as st
from torch import nn

STEPS = 50
MODULES = range(5)
NAMES = "abcd"
BOTH = (False, True)
CHILDREN = {0: (1, 2), 1: (), 2: (3, 4), 3: (), 4: ()}
PATHS = ("m", "m.x", "m.s", "m.s.y", "m.s.z")
registry = HookRegistry.check_if_exists_or_initialize
Trace = list[tuple[str, int, str]]


class Logger(ModelHook):
    _is_stateful = True

    def __init__(self, trace: Trace, module: int, name: str) -> None:
        super().__init__()
        self.trace, self.key = trace, (module, name)

    def pre_forward(self, module: nn.Module, *args: object, **kwargs: object) -> object:
        self.trace.append(("pre", *self.key))
        return args, kwargs

    def post_forward(self, module: nn.Module, output: object) -> object:
        self.trace.append(("post", *self.key))
        return output

    def reset_state(self, module: nn.Module) -> nn.Module:
        self.trace.append(("reset", *self.key))
        return module


class AroundLogger(Logger):
    def new_forward(self, module: nn.Module, *args: object, **kwargs: object) -> object:
        self.trace.append(("around", *self.key))
        return self.fn_ref.original_forward(*args, **kwargs)


def below(module: int) -> list[int]:
    return [module, *(inner for child in CHILDREN[module] for inner in below(child))]


class World:
    """The modules, and a list of the hooks that each should have."""

    operations = 0
    # The number of callbacks and forwards that have run.
    events = 0

    def __init__(self) -> None:
        x, y, z = (nn.Linear(4, 4) for _ in range(3))
        inner = nn.Sequential(y, z)
        self.modules: list[nn.Module] = [nn.Sequential(x, inner), x, inner, y, z]
        self.input = torch.randn(2, 4)
        self.outputs = [module(self.input) for module in self.modules]
        self.hooks: list[dict[str, bool]] = [{} for _ in MODULES]
        self.trace: Trace = []

    def check(self, expected: Trace) -> None:
        World.operations += 1
        World.events += len(expected)
        assert self.trace == expected
        self.trace.clear()

    def add(self, module: int, name: str, around: bool) -> None:
        hook = (AroundLogger if around else Logger)(self.trace, module, name)
        refused = True
        with contextlib.suppress(ValueError):
            registry(self.modules[module]).register_hook(hook, name)
            refused = False
        assert refused == (name in self.hooks[module])
        self.hooks[module].setdefault(name, around)
        self.check([])

    def remove(self, module: int, name: str, recurse: bool) -> None:
        registry(self.modules[module]).remove_hook(name, recurse=recurse)
        for reached in below(module) if recurse else [module]:
            self.hooks[reached].pop(name, None)
        self.check([])

    def reset(self, module: int) -> None:
        registry(self.modules[module]).reset_stateful_hooks()
        self.check([("reset", m, name) for m in below(module) for name in reversed(self.hooks[m])])

    def call(self, module: int) -> None:
        assert torch.equal(self.modules[module](self.input), self.outputs[module])
        World.events += len(below(module))
        self.check(self.expected(module))

    def expected(self, module: int) -> Trace:
        trace = [event for child in CHILDREN[module] for event in self.expected(child)]
        for name, around in self.hooks[module].items():
            entry = [("pre", module, name), *[("around", module, name)] * around]
            trace = [*entry, *trace, ("post", module, name)]
        return trace


class Transcript:
    """Records the steps as a .hooks program instead of running them."""

    # Each program's lines, and the CPU time at which it began.
    made: ClassVar[list[tuple[float, list[str]]]] = []

    def __init__(self) -> None:
        kinds = ["sequential" if CHILDREN[module] else "linear" for module in MODULES]
        self.lines = ["hookproof 1", *(f"module {PATHS[m]} {kinds[m]}" for m in MODULES)]
        self.made.append((time.process_time(), self.lines))

    def add(self, module: int, name: str, around: bool) -> None:
        self.lines.append(f"add {PATHS[module]} {name} pre post state{' around' * around}")

    def remove(self, module: int, name: str, recurse: bool) -> None:
        self.lines.append(f"remove {PATHS[module]} {name}{' recurse' * recurse}")

    def reset(self, module: int) -> None:
        self.lines.append(f"reset {PATHS[module]} recurse")

    def call(self, module: int) -> None:
        self.lines.append(f"call {PATHS[module]}")


Target = type[World] | type[Transcript]
Baseline = Callable[[int, Target], None]


class Machine(stateful.RuleBasedStateMachine):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.world = target()

    @stateful.rule(
        module=st.sampled_from(MODULES), name=st.sampled_from(NAMES), around=st.booleans()
    )
    def add(self, module: int, name: str, around: bool) -> None:
        self.world.add(module, name, around)

    @stateful.rule(
        module=st.sampled_from(MODULES), name=st.sampled_from(NAMES), recurse=st.booleans()
    )
    def remove(self, module: int, name: str, recurse: bool) -> None:
        self.world.remove(module, name, recurse)

    @stateful.rule(module=st.sampled_from(MODULES))
    def reset(self, module: int) -> None:
        self.world.reset(module)

    @stateful.rule(module=st.sampled_from(MODULES))
    def call(self, module: int) -> None:
        self.world.call(module)


def with_hypothesis(seed: int, target: Target) -> None:
    settings = hypothesis.settings(
        stateful_step_count=STEPS,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    factory = hypothesis.seed(seed)(lambda: Machine(target))
    stateful.run_state_machine_as_test(factory, settings=settings)


def with_a_loop(seed: int, target: Target) -> None:
    pick = random.Random(seed).choice
    for _ in range(100):
        world = target()
        for _ in range(STEPS):
            rule, module = pick(("add", "remove", "reset", "call")), pick(MODULES)
            more = (pick(NAMES), pick(BOTH)) if rule in ("add", "remove") else ()
            getattr(world, rule)(module, *more)


def draw(run: Baseline, number: int, seconds: int) -> list[tuple[float, str]]:
    """Returns each generated program, with the CPU time at which it was complete."""
    run(0, Transcript)  # Warm up, because Hypothesis imports many modules on first use.
    Transcript.made.clear()
    start, seed = time.process_time(), 1000 * number
    while (now := time.process_time()) - start < seconds:
        run(seed := seed + 1, Transcript)
    starts, programs = zip(*Transcript.made, strict=True)
    ends = (*starts[1:], now)
    return [(end - start, "\n".join(lines)) for end, lines in zip(ends, programs, strict=True)]


def measure(run: Baseline, mode: str, number: int) -> dict[str, Any]:
    if mode == "speed":  # Patch diffusers' removal bug, which would otherwise end the run.
        sys.path.append(str(Path(__file__).parents[1] / "properties/tests"))
        __import__("patches").fix_splice()
    World().call(0)
    start, seed = time.process_time(), 1000 * number
    try:
        while mode == "find" or time.process_time() - start < number:
            run(seed := seed + 1, World)
    except AssertionError:
        if mode == "speed":
            raise
    spent = time.process_time() - start
    return {"ops": World.operations, "cpu_seconds": spent, "counts": {"events/all": World.events}}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    run = {"hypothesis": with_hypothesis, "loop": with_a_loop}[sys.argv[1]]
    mode, numbers = sys.argv[2], map(int, sys.argv[3:])
    print(json.dumps(draw(run, *numbers) if mode == "draw" else measure(run, mode, *numbers)))
