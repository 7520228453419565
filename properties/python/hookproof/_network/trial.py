"""Tries a declaration's functions on fresh builds, and turns a failure into advice."""

import contextlib
import gc
import signal
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from hookproof._errors import INSTALLED, Unavailable
from hookproof._network.calls import kept
from hookproof._network.compare import differences_in
from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._network.lines import LINES
from hookproof._network.mistakes import reject
from hookproof._network.state import Refused, State
from hookproof._network.words import names_in, word_for

PACKAGE = str(Path(__file__).parents[1])
# If the user's own code raises one of these on a fresh build, that is a slip and no finding.
SLIPS = (NameError, AttributeError, TypeError, LookupError)


class TooSlow(BaseException):
    pass


def users_traceback(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(f"{PACKAGE}/_")]
    text = [*traceback.format_list(own), *traceback.format_exception_only(error)]
    return "\n\nTraceback (most recent call last):\n" + "".join(text).rstrip()


def is_a_slip(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    last = next(f for f in reversed(frames) if f.name not in ("__getattr__", "__getitem__"))
    is_ready_made = last.filename.startswith(f"{PACKAGE}/toggles")
    is_own = is_ready_made or not last.filename.startswith(INSTALLED)
    is_unmeant = isinstance(error, ValueError) and "raise " not in (last.line or "raise ")
    return isinstance(error, ImportError) or (is_own and (isinstance(error, SLIPS) or is_unmeant))


def state_of(state: State) -> dict[str, Any]:
    """Returns what a call may update: copies of the buffers, and marks of the parameters."""
    marks: dict[str, Any] = {
        name: (weight._version, float(weight.detach().flatten()[:64].float().sum()))
        for name, weight in state.side.tensors("_parameters").items()
        if not weight.is_meta
    }
    for name, buffer in state.side.tensors("_buffers").items():
        marks[name] = kept(buffer)
    for path, module in state.side.modules():
        marks[f"{path}.training".removeprefix("root.")] = module.training
    return marks


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    names = (about.removeprefix("of ") for _, about, *_ in differences_in("", before, after, 0, 0))
    return [name for name in names if name in after]


class Trial:
    """The declaration, the time that each step may take, and what has been measured so far.

    Unless `checks`, the declaration is taken to be right, and an exception is passed on as it is.
    """

    def __init__(self, net: Network, device: torch.device, seconds: float, checks: bool) -> None:
        self.net, self.device, self.limit, self.checks = net, device, seconds, checks
        self.facts = Facts()
        # The results of each call on a fresh build.
        self.baselines: dict[str, Any] = {}

    @contextlib.contextmanager
    def step(self, what: str, advice: str, may_fail: bool = False) -> Iterator[None]:
        """With `may_fail`, an exception that is no slip is passed on, for the search to report."""

        def stop(*_: object) -> None:
            raise TooSlow(f"stopped after {self.limit:g} seconds")

        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, self.limit)
        began = time.process_time()
        try:
            yield
        except TooSlow as error:
            reject(
                f"{what} did not end. If it is only slow, raise --hang-seconds."
                + users_traceback(error)
            )
        except (Unavailable, Refused):
            raise
        except (Exception, SystemExit) as error:
            if (lack := str(error).find("the virtual device lacks")) >= 0:
                limit = str(error)[lack:].partition("\n")[0]
                raise Unavailable(
                    f"{limit}, which {what} needs. That is a limit of hookproof, and no fault of "
                    "the network. Use --device cuda, or --device cpu to check the rest."
                ) from error
            if not self.checks or (may_fail and not is_a_slip(error)):
                raise
            reject(f"{what} raised an exception on a fresh build. {advice}{users_traceback(error)}")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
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
        with self.step(what, "Correct the function.", may_fail=True):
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
