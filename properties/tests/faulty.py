"""Adapters for one small registry. `Sound` is right, and each of the others is wrong or slow."""

import functools
import itertools
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import torch
from torch import nn

import hookproof


class Tapped(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.taps, self.gain = layer, {}, 1.0

    def forward(self, signal):
        return self.run_taps(self.layer(signal))

    def run_taps(self, signal):
        for probe in tuple(self.taps.values()):
            signal = probe.post(self, signal)
        return signal


class Sound(hookproof.Adapter):
    features = ("post", "list", *hookproof.LIFECYCLE)
    dialect = {"order": "flat", "edits": "per_phase"}  # noqa: RUF012
    refusal = LookupError
    wrap = Tapped

    def add(self, module, name, probe):
        if name in module.taps:
            raise LookupError(name)
        module.taps[name] = probe
        self.on_add(module)

    def remove(self, module, name, recurse):
        if module.taps.pop(name, None):
            self.on_remove(module)

    def list(self, module):
        return module.taps.values()

    def on_add(self, module):
        pass

    def on_remove(self, module):
        pass


def with_method(name, method):
    return type("Faulty", (Sound,), {name: lambda self, *given: method(*given)})


def with_taps(run_taps):
    """The function takes the module, the signal, and what the hooks make of it."""

    class Wrapper(Tapped):
        def run_taps(self, signal):
            return run_taps(self, signal, lambda: Tapped.run_taps(self, signal))

    return type("Faulty", (Sound,), {"wrap": Wrapper})


def later(harm):
    """A removal does the damage, which shows only as the next program's modules are built."""
    damaged = []

    class Later(Sound):
        def __init__(self, modules):
            if damaged:
                harm()

        def on_remove(self, module):
            damaged.append(True)

    return Later


def fail(*_):
    raise KeyError("planted")


AbortsLater = later(os.abort)
ExitsLater = later(lambda: os._exit(0))
RaisesLater = later(fail)
RaisesOnClose = with_method("close", fail)
RaisesInFinaliser = with_method("on_remove", lambda _: type("Doomed", (), {"__del__": fail})())


def raise_in_thread(_):
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()


RaisesInThread = with_method("on_remove", raise_in_thread)


@functools.cache
def start_children():
    """Each worker starts two. One shares its files, and one leaves its session as a daemon does."""
    if (child := os.fork()) == 0:
        time.sleep(600)
        os._exit(0)
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with Path("children").open("a") as file:
        print(child, daemon.pid, file=file)


AbortsBesideChildren = with_method("on_remove", lambda _: (start_children(), os.abort()))
Spawns = with_method("on_remove", lambda _: start_children())


def spoil_buffers(module):
    for buffer in module.buffers():
        buffer += 1


Freezes = with_method("on_add", lambda module: module.requires_grad_(False))
LeavesEval = with_method("on_add", lambda module: setattr(module, "training", False))
SpoilsBuffers = with_method("on_add", spoil_buffers)
LeavesBuffer = with_method("on_add", lambda module: module.register_buffer("left", torch.ones(1)))
LeavesAttribute = with_method("on_add", lambda module: setattr(module, "hooked", True))
ChangesAttribute = with_method("on_add", lambda module: setattr(module, "gain", 2.0))


class TidiesUp(Sound):
    """It is right: it keeps its books in a private attribute, and undoes what it does."""

    def on_add(self, module):
        module._count = len(module.taps)
        module.gain = 0.0

    def on_remove(self, module):
        module.gain = 0.0 if module.taps else 1.0


def changing_tensor(change):
    def run_taps(module, signal, hooked):
        tensor, number = hooked()
        return change(tensor) if module.taps else tensor, number

    return with_taps(run_taps)


Detaches = changing_tensor(lambda tensor: tensor.detach())
RestartsGraph = changing_tensor(lambda tensor: tensor.detach().requires_grad_())
ZeroesGradient = changing_tensor(lambda tensor: tensor.detach() + 0 * tensor)
NeverCalls = with_taps(lambda module, signal, hooked: signal)
Moody = with_taps(
    lambda module, signal, hooked: hooked() if random.SystemRandom().random() < 0.5 else signal
)
Moody.features = ("post",)


@functools.cache
def number_of_this_process():
    with open("processes", "a") as file:
        file.write(".")
        return file.tell()


def skip_by_chance(module, signal, hooked):
    """Fails late in the search, passes both confirmations, and fails after the earlier programs."""
    process, is_late = number_of_this_process(), next(calls_in_this_process) > 500
    return signal if (process == 1 and is_late) or process == 4 or process > 11 else hooked()


calls_in_this_process = itertools.count()
Unlucky = with_taps(skip_by_chance)
Unlucky.features = ("post",)


def stall_once(_):
    if not Path("stalled").exists():
        Path("stalled").touch()
        time.sleep(3.5)


def hang(*_):
    Path("hanging").touch()
    time.sleep(600)


def shout(_):
    raise ValueError("red \x1b[31m nul \x00 bell \x07 end")


StallsOnce = with_method("on_add", stall_once)
Slow = with_method("on_add", lambda _: time.sleep(0.05))
Hangs = with_method("on_remove", hang)
Shouts = with_method("on_remove", shout)


class SlowToShrink(Sound):
    """Each program takes a minute once one has failed."""

    def __init__(self, modules):
        self.is_slow = Path("failed").exists()

    def add(self, module, name, probe):
        for _ in range(1200 * self.is_slow):
            Path("shrinking").touch()
            time.sleep(0.05)
            probe.attach(module)
        super().add(module, name, probe)

    def on_remove(self, module):
        Path("failed").touch()
        fail()


if "HANG_ON_IMPORT" in os.environ:
    hang()
if "HANG_ON_FORK" in os.environ:
    os.register_at_fork(after_in_child=hang)
