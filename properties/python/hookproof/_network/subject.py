"""One program's model, with the methods that the engine calls."""

import contextlib
import gc
import io
import json
import sys
from typing import Any

import torch

from hookproof._errors import strays
from hookproof._network.compare import differences
from hookproof._network.copies import swap
from hookproof._network.lines import LINES, arguments_of
from hookproof._network.state import Refused, Side, State
from hookproof._network.switching import disable_all
from hookproof._statements.lines import Line
from hookproof._virtual import take_race

BYTES_FOR_A_RESULT = 512
# A model that a library still holds at a freeze is never collected, so freezes are rare.
MODELS_BETWEEN_FREEZES = 16


class NetworkSubject:
    """One program's model. It is built at the first line, so that a failure there is a finding."""

    modules_seen = 0
    closed = 0

    def __init__(self, state: State) -> None:
        self._state = state

    def perform(self, text: str) -> bool:
        state, line = self._state, Line(**json.loads(text))
        arguments, keywords = arguments_of(line, state.net)
        state.results = {}
        # Some features print progress bars or advice, which thousands of programs would repeat.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if state.side.model is None:
                take_race()
                state.build()
            try:
                LINES[line.keyword](state, *arguments, **keywords)
            except Refused:
                return False
        return True

    def take_observations(self) -> list[list[bytes]]:
        taken, self._state.observations = self._state.observations, []
        return [[text.encode(errors="replace") for text in each] for each in taken]

    def take_results(self) -> tuple[object, int]:
        """Returns the latest line's results, and about how many bytes they hold."""
        values = [value for named in self._state.results.values() for value in named.values()]
        distinct = {id(value): value.nbytes for value in values if isinstance(value, torch.Tensor)}
        return self._state.results, sum(distinct.values()) + BYTES_FOR_A_RESULT * len(values)

    def compare(self, twin: Any, rtol: float, atol: float) -> list[list[bytes]]:
        found = differences(twin, self._state.results, rtol, atol)
        return [[text.encode(errors="replace") for text in difference] for difference in found]

    def close(self) -> None:
        state = self._state
        for _ in range(2 if state.spare else 1):
            disable_all(state)
            swap(state)
        for folder in state.folders:
            folder.cleanup()
        state.side, state.spare, state.results = Side(None), None, {}
        gc.collect()  # A hooked model is full of cycles, and may be large.
        # What has been imported or cached by now would otherwise slow every later collection.
        NetworkSubject.closed += 1
        if len(sys.modules) > self.modules_seen or self.closed % MODELS_BETWEEN_FREEZES == 0:
            NetworkSubject.modules_seen = len(sys.modules)
            gc.freeze()
        strays.raise_first()
