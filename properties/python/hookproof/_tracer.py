"""Coverage of Python code, as feedback and for reports. It needs Python 3.12's sys.monitoring."""

import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from hookproof._model_code import ModelCode

monitoring: Any = getattr(sys, "monitoring", None)


@functools.cache
def number_of(text: str) -> int:
    return zlib.crc32(os.fsencode(text)) >> 2


def signal_of(first: int, second: int) -> int:
    return (first * 40503 ^ second) & 0x7FFFFFFF


class Tracer:
    """Gives signals for the files that `is_wanted` accepts.

    With `follows_steps`, there is one for each step from a line to the next. A real model runs too
    many lines for that, so otherwise a line gives one only the first time. The lines of the `model`
    always give one for each toggle that is on, since a fault needs both.
    """

    available = monitoring is not None

    def __init__(self, is_wanted: Callable[[str], bool], follows_steps: bool = True) -> None:
        self.model: ModelCode | None = None
        self._is_wanted, self._follows_steps = functools.cache(is_wanted), follows_steps
        self._is_started = self._gives_signals = self._has_toggles = False
        self._signals: set[int] = set()
        # The model's lines that the present line of the program has run.
        self._lines: set[int] = set()
        self._last = 0

    def _on_line(self, code: CodeType, line: int) -> object:
        file = code.co_filename
        if self.model and file in self.model.files:
            if self._has_toggles:
                self.model.mark(file, line)
            self._lines.add(number_of(file) + line)
            return monitoring.DISABLE if self._has_toggles and not self._gives_signals else None
        if not (self._gives_signals and self._is_wanted(file)):
            return monitoring.DISABLE
        here = number_of(file) + line
        self._signals.add(signal_of(self._last, here))
        if not self._follows_steps:
            return monitoring.DISABLE
        self._last = here
        return None

    def _start(self) -> None:
        if not self._is_started:
            self._is_started = True
            tool = next(tool for tool in range(3, 6) if not monitoring.get_tool(tool))
            monitoring.use_tool_id(tool, "hookproof")
            monitoring.register_callback(tool, monitoring.events.LINE, self._on_line)
            monitoring.set_events(tool, monitoring.events.LINE)

    @contextlib.contextmanager
    def under(self, toggles: Iterable[str], is_training: bool) -> Iterator[None]:
        """Goes round one line of a network's program."""
        states = [number_of(f"{name} {is_training}") for name in toggles]
        if self.model:
            self._start()
        self._has_toggles, self._lines = bool(states), set()
        try:
            yield
        finally:
            self._has_toggles = False
            for state in (states or [0]) if self._gives_signals else ():
                self._signals.update(signal_of(state, line) for line in self._lines)

    def note(self, facts: Iterable[str]) -> None:
        """Gives a signal for each."""
        self._signals.update(map(number_of, facts))

    def take(self) -> list[int]:
        if self.available and not self._gives_signals:
            self._gives_signals = True
            self._start()
            monitoring.restart_events()
        signals, self._signals, self._last = self._signals, set(), 0
        return list(signals)

    def coverage(self) -> tuple[bytes, int, int, list[str]]:
        return self.model.coverage() if self.model else (b"", 0, 0, [])
