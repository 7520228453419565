"""Tries a declaration's functions on fresh builds, and turns a failure into advice."""

import contextlib
import faulthandler
import gc
import os
import time
import traceback
from collections.abc import Iterator
from typing import IO, Any

import torch

from hookproof._errors import INSTALLED, Unavailable
from hookproof._network.blame import PACKAGE, Refused, frames_of, raise_if_our_own
from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._network.lines import LINES
from hookproof._network.mistakes import reject
from hookproof._network.state import State
from hookproof._network.words import names_in, word_for

# If the user's own code raises one of these on a fresh build, that is a slip and no finding.
SLIPS = (NameError, AttributeError, TypeError, LookupError)


def users_traceback(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(f"{PACKAGE}/_")]
    text = [*traceback.format_list(own), *traceback.format_exception_only(error)]
    return "\n\nTraceback (most recent call last):\n" + "".join(text).rstrip()


def is_in_a_toggle(error: BaseException) -> bool:
    """On a fresh build, a ready-made toggle that raises has probably been given the wrong model."""
    return any(
        frame.f_code.co_filename.startswith(f"{PACKAGE}/toggles") for frame in frames_of(error)
    )


def is_a_slip(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    last = next(f for f in reversed(frames) if f.name not in ("__getattr__", "__getitem__"))
    is_ready_made = last.filename.startswith(f"{PACKAGE}/toggles")
    is_own = is_ready_made or not last.filename.startswith(INSTALLED)
    is_unmeant = isinstance(error, ValueError) and "raise " not in (last.line or "raise ")
    # A `disable` that cannot undo what `enable` has done is a fault of the feature.
    is_unmeant &= not any(frame.f_code is LINES["disable"].__code__ for frame in frames_of(error))
    return isinstance(error, ImportError) or (is_own and (isinstance(error, SLIPS) or is_unmeant))


class Trial:
    """The declaration, the time that each step may take, and what has been measured so far.

    Unless `checks`, the declaration is taken to be right, and an exception is passed on as it is.
    """

    def __init__(
        self, net: Network, device: torch.device, seconds: float, checks: bool, log: IO[bytes]
    ) -> None:
        self.net, self.device, self.limit, self.checks = net, device, seconds, checks
        # It has the latest step's name, and where that step stood if its time ran out.
        self.log = log.fileno()
        self.facts = Facts()
        # The results of each call on a fresh build.
        self.baselines: dict[str, Any] = {}

    @contextlib.contextmanager
    def step(self, what: str, advice: str, may_fail: bool = False) -> Iterator[None]:
        """With `may_fail`, an exception that is no slip is passed on, for the search to report."""
        os.ftruncate(self.log, 0)
        os.lseek(self.log, 0, os.SEEK_SET)
        os.write(self.log, what.encode(errors="replace") + b"\0")
        # Its thread needs no lock of Python's, so it ends this process even inside native code.
        faulthandler.dump_traceback_later(self.limit, exit=True, file=self.log)
        began = time.process_time()
        try:
            yield
        except (Unavailable, Refused):
            raise
        except (Exception, SystemExit) as error:
            if (lack := str(error).find("the virtual device lacks")) >= 0:
                limit = str(error)[lack:].partition("\n")[0]
                raise Unavailable(
                    f"{limit}, which {what} needs. That is a limit of hookproof, and no fault of "
                    "the network. Use --device cuda, or --device cpu to check the rest."
                ) from error
            if isinstance(error, Exception) and self.checks and not is_in_a_toggle(error):
                raise_if_our_own(error)
            if "does not require grad" in str(error) and "training" not in advice:
                advice = (
                    "Calls run under torch.no_grad(), so one that trains needs torch.enable_grad()."
                )
            if not self.checks or (may_fail and not is_a_slip(error)):
                raise
            reject(f"{what} raised an exception on a fresh build. {advice}{users_traceback(error)}")
        finally:
            faulthandler.cancel_dump_traceback_later()
            self.facts.seconds = max(self.facts.seconds, 2 * (time.process_time() - began))

    def fresh(self) -> State:
        if self.facts.megabytes or self.checks:
            gc.collect()
        with self.step("`build`", "It must return a new model each time."):
            state = State(self.net, self.device, self.facts).fresh()
        if not state.side.roots():
            kind = type(state.side.model).__name__
            reject(f"`build` returned a {kind}. Return an nn.Module, or an object that holds some.")
        return state

    def results(self, state: State, line: str, call: str, may_fail: bool = False) -> Any:
        advice = "Every call must work there."
        if line == "train":
            advice = "That was in training mode. If it is for inference only, detach its result."
        state.results = {}
        with self.step(f"the call {call}", advice, may_fail):
            LINES[line](state, call)
        return state.results

    def with_needs(self, name: str) -> list[str]:
        words = {*map(word_for, names_in(self.net.toggles[name].needs))}
        needs = [other for other in self.net.toggles if word_for(other) in words]
        return [*dict.fromkeys([*(each for need in needs for each in self.with_needs(need)), name])]

    def switch(self, state: State, line: str, name: str, choices: dict[str, int]) -> None:
        what = f"`{'reference' if line == 'imitate' else line}` of the toggle {name}"
        is_ready_made = bool(self.net.toggles[name]._origin)
        advice = "Check its settings, such as `on`." if is_ready_made else "Correct the function."
        with self.step(what, advice, may_fail=True):
            LINES[line](state, name, **choices)
        if not state.side.roots():
            kind = type(state.side.model).__name__
            reject(
                f"{what} returned a {kind}. With wraps=True it must return the model to go on with."
            )

    def prepared(self, name: str) -> State:
        """Returns a fresh build with what the toggle needs."""
        state = self.fresh()
        for need in self.with_needs(name)[:-1]:
            self.switch(state, "enable", need, {})
        return state
