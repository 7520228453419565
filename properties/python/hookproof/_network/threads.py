"""Makes two calls at once. Only one thread runs at a time, so a race repeats exactly."""

import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import nn

from hookproof._network.calls import call, conclude
from hookproof._network.process import set_torch_numbers, torch_numbers
from hookproof._network.state import State

SECONDS_BETWEEN_LOOKS = 0.02
# A thread that sleeps through so many looks in a row is waiting for the other one's lock.
LOOKS_AT_A_BLOCKED_THREAD = 5


def is_asleep(thread: threading.Thread) -> bool:
    try:
        status = Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
    except OSError:
        return False
    return status.rpartition(") ")[2].startswith("S")


class Caller(threading.Thread):
    """Makes one call, and lets the other caller go on at one of the module boundaries."""

    other: Any
    # The number of functions that it has entered or left.
    events = 0
    # From when it gives way until it goes on: the state of torch's random numbers.
    numbers: list[torch.Tensor] | None = None

    def __init__(self, state: State, call_name: str, boundaries: int) -> None:
        super().__init__(daemon=True)
        self.state, self.call_name, self.left = state, call_name, boundaries
        self.turn, self.is_done = threading.Event(), False
        self.outputs: dict[str, Any] = {}
        self.error: BaseException | None = None

    def wait_for_turn(self, numbers: list[torch.Tensor]) -> None:
        looks, events = 0, -1
        while not self.turn.wait(SECONDS_BETWEEN_LOOKS):
            is_still, events = events == self.other.events, self.other.events
            looks = looks + 1 if is_still and is_asleep(self.other) else 0
            if looks == LOOKS_AT_A_BLOCKED_THREAD:
                self.other.give_way()
        set_torch_numbers(numbers, self.state.device)
        self.numbers = None

    def give_way(self) -> list[torch.Tensor]:
        """A thread that is blocked now stops as soon as it wakes."""
        self.numbers = torch_numbers(self.state.device)  # Each call draws what it would draw alone.
        self.turn.clear()
        self.other.turn.set()
        return self.numbers

    def see(self, frame: FrameType, event: str, result: Any) -> None:
        self.events += 1
        if self.numbers is not None:
            self.wait_for_turn(self.numbers)
        if frame.f_code is nn.Module._call_impl.__code__ and event in ("call", "return"):
            self.left -= 1
            if self.left == 0 and not self.other.is_done:
                self.wait_for_turn(self.give_way())

    def run(self) -> None:
        self.turn.wait()
        sys.setprofile(self.see)
        try:
            with torch.no_grad():
                self.outputs = call(self.state, self.call_name, is_watched=False)
        except BaseException as error:
            self.error = error
        sys.setprofile(None)
        self.is_done = True
        self.other.turn.set()


def conclude_both(state: State, outputs: list[dict[str, Any]]) -> None:
    named = zip(("first", "second"), outputs, strict=True)
    whole = {
        type(key)(f"the {n} call's {key}"): value
        for n, each in named
        for key, value in each.items()
    }
    conclude(state, whole)


def overlap(state: State, name: str, other: str, first: int = 1, second: int = 1) -> None:
    """The first call stops at boundary `first`, and the other at `second`. Then both finish."""
    one, two = Caller(state, name, first), Caller(state, other, second)
    one.other, two.other = two, one
    one.start()
    two.start()
    one.turn.set()
    one.join()
    two.join()
    if error := one.error or two.error:
        raise error
    conclude_both(state, [one.outputs, two.outputs])


def both(state: State, name: str, other: str) -> None:
    with torch.no_grad():
        conclude_both(state, [call(state, each) for each in (name, other)])
