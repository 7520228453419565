"""Makes two calls at once. Only one thread runs at a time, so a race repeats exactly."""

import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import nn

from hookproof._networks.call_helpers import *  # noqa: F403
from hookproof._networks.call_helpers import call, conclude
from hookproof._networks.model_helpers import State

SECONDS_BETWEEN_LOOKS = 0.02
# A thread that sleeps at so many looks in a row is waiting for a lock that the other one holds.
LOOKS_AT_A_BLOCKED_THREAD = 5


def is_asleep(thread: threading.Thread) -> bool:
    try:
        return (
            Path(f"/proc/self/task/{thread.native_id}/stat").read_text().rpartition(") ")[2][0]
            == "S"
        )
    except OSError:
        return False


class Caller(threading.Thread):
    """Makes one call, and lets the other caller go on at one of the module boundaries."""

    other: Any

    def __init__(self, state: State, call_name: str, boundaries: int) -> None:
        super().__init__(daemon=True)
        self.state, self.call_name, self.left = state, call_name, boundaries
        self.turn = threading.Event()
        self.outputs: dict[str, Any] = {}
        self.error: BaseException | None = None

    def wait_for_turn(self) -> None:
        looks = 0
        while looks < LOOKS_AT_A_BLOCKED_THREAD and not self.turn.wait(SECONDS_BETWEEN_LOOKS):
            looks = looks + 1 if is_asleep(self.other) else 0

    def see(self, frame: FrameType, event: str, result: Any) -> None:
        if frame.f_code is not nn.Module._call_impl.__code__ or event not in ("call", "return"):
            return
        self.left -= 1
        if self.left == 0 and self.other.left >= 0:
            numbers = torch.get_rng_state()  # Each call draws what it would draw alone.
            self.turn.clear()
            self.other.turn.set()
            self.wait_for_turn()
            torch.set_rng_state(numbers)

    def run(self) -> None:
        self.turn.wait()
        sys.setprofile(self.see)
        try:
            with torch.no_grad():
                self.outputs = call(self.state, self.call_name, is_watched=False)
        except BaseException as error:
            self.error = error
        sys.setprofile(None)
        self.left = -1
        self.other.turn.set()


def conclude_both(state: State, outputs: list[dict[str, Any]]) -> None:
    named = zip(("first", "second"), outputs, strict=True)
    conclude(
        state, {f"the {n} call's {key}": value for n, each in named for key, value in each.items()}
    )


def overlap(state: State, name: str, other: str, first: int = 1, second: int = 1) -> None:
    """The first call stops at boundary `first`, and the other at `second`. Then both finish."""
    one, two = Caller(state, name, first), Caller(state, other, second)
    one.other, two.other = two, one
    state.side.past.add("an overlap")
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
