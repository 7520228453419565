"""One program's model, with the methods that the engine calls."""

import contextlib
import gc
import io
import json
import sys
from collections.abc import Callable
from typing import Any

import torch

from hookproof._errors import strays
from hookproof._network import process
from hookproof._network.blame import Refused, raise_if_our_own
from hookproof._network.checksums import condensed, filled_in
from hookproof._network.compare import Leeway, differences
from hookproof._network.configuring import parts_of_model
from hookproof._network.copies import swap
from hookproof._network.following import Follower
from hookproof._network.lines import LINES, LOOP, arguments_of
from hookproof._network.ranks import OtherRankEnded
from hookproof._network.state import Side, State
from hookproof._network.switching import disable_all
from hookproof._network.training import reshard
from hookproof._network.words import on_one_line
from hookproof._statements.lines import Line
from hookproof._tracer import Tracer
from hookproof._virtual import take_race

BYTES_FOR_A_RESULT = 512
# A model that a library still holds at a freeze is never collected, so freezes are rare.
MODELS_BETWEEN_FREEZES = 16


class NetworkSubject:
    """One program's model. It is built at the first line, so that a failure there is a finding."""

    modules_seen = 0
    closed = 0

    def __init__(self, state: State, tracer: Tracer, follower: Follower) -> None:
        self._state, self.refusal = state, ""
        self._tracer, self._follower = tracer, follower
        # The lines of the training loop so far, and the calls between them.
        self._loop: list[Callable[[State], None]] = []

    def _fails_without_toggles(self, error: Exception) -> bool:
        """Not every model can take each line of a loop. A sparse gradient cannot be clipped."""
        try:
            fresh = self._state.fresh()
            for line in self._loop:
                line(fresh)
        except Exception as plain:
            return type(plain) is type(error) and str(plain)[:40] == str(error)[:40]
        return False

    def _take(self, keyword: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        state = self._state
        if state.side.model is None:
            take_race()
            if keyword != "configure":  # That line builds the model itself.
                state.build()
        on = () if state.is_twin else state.side.handles
        following = (
            self._follower.following(state) if self._follower.is_on else contextlib.nullcontext()
        )
        with self._tracer.under(on, is_training=keyword in ("train", *LOOP)), following:
            LINES[keyword](state, *arguments, **keywords)
        if keyword == "configure":
            self._tracer.note(parts_of_model(state.side) - state.facts.parts)
        reshard(state)

    def perform(self, text: str) -> bool:
        state, line = self._state, Line(**json.loads(text))
        arguments, keywords = arguments_of(line, state.net)
        state.results, state.unlike_first = {}, None
        is_in_loop = line.keyword in LOOP or "steps" in keywords
        is_between = line.keyword in ("forget", "mode") or "call" in line.words
        if is_in_loop or (self._loop and is_between):
            self._loop.append(lambda its: LINES[line.keyword](its, *arguments, **keywords))
        # Some features print progress bars or advice, which thousands of programs would repeat.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            try:
                self._take(line.keyword, arguments, keywords)
                return True
            except Refused as refusal:
                reason = str(refusal)
            except OtherRankEnded:
                raise
            except Exception as error:
                raise_if_our_own(error)
                if not (is_in_loop and self._fails_without_toggles(error)):
                    raise
                reason = f"the plain model raises {type(error).__name__} too: {error}"
        self.refusal = on_one_line(reason.partition("\n")[0])
        return False

    def add_observations(self, rank: int, seen: list[list[str]]) -> None:
        """Adds the faults that another rank has seen, and this one has not."""
        kinds = {"probes", *(kind for kind, *_ in self._state.observations)}
        for kind, about, value in seen:
            if kind not in kinds:
                self._state.observe(kind, f"on rank {rank}, {value}", about)

    def take_observations(self) -> list[list[str]]:
        taken, self._state.observations = self._state.observations, []
        return [[*map(on_one_line, each)] for each in taken]

    def take_results(self, condenses: bool) -> tuple[object, int]:
        """Returns the latest line's results, and about how many bytes they hold."""
        results = condensed(self._state.results) if condenses else self._state.results
        values = [value for named in results.values() for value in named.values()]
        distinct = {id(value): value.nbytes for value in values if isinstance(value, torch.Tensor)}
        return results, sum(distinct.values()) + BYTES_FOR_A_RESULT * len(values)

    def fill_in(self, twin: Any) -> object:
        return filled_in(twin, self._state.results)

    def compare(
        self, twin: Any, rtol: float, atol: float, other_types: bool, has_stepped: bool
    ) -> list[list[str]]:
        state, side = self._state, self._state.side
        on = [state.net.toggles[name] for name in side.handles]
        trains = "trainable" in twin or any(root.training for root in side.roots().values())
        draws = any(toggle.reference or toggle.rtol or toggle.atol for toggle in on)
        leeway = Leeway(rtol, atol, other_types, draws, trains and bool(on), bool(on), has_stepped)
        try:
            found = differences(twin, state.results, leeway)
            if not found and state.unlike_first:
                found = differences(twin, {"output": state.unlike_first}, leeway)
            if found and self._follower.is_on:
                self._follower.compare(twin.get("module", {}), state.crossings, leeway)
        except Exception as error:
            raise_if_our_own(error)
            raise
        return [[*map(on_one_line, difference)] for difference in found]

    def close(self) -> None:
        state = self._state
        for _ in range(2 if state.spare else 1):
            disable_all(state)
            swap(state)
        for folder in state.folders:
            folder.cleanup()
        process.restore(state.settings)
        self._loop = []
        state.side, state.spare, state.results, state.returned = Side(None), None, {}, {}
        gc.collect()  # A hooked model is full of cycles, and may be large.
        # What has been imported or cached by now would otherwise slow every later collection.
        NetworkSubject.closed += 1
        if len(sys.modules) > self.modules_seen or self.closed % MODELS_BETWEEN_FREEZES == 0:
            NetworkSubject.modules_seen = len(sys.modules)
            gc.freeze()
        strays.raise_first()
