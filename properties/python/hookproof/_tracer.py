"""Coverage feedback from a library's Python code. It needs sys.monitoring, of Python 3.12."""

import os
import sys
import zlib
from collections.abc import Iterable
from types import CodeType
from typing import Any

from hookproof._suspects import folders_of

monitoring: Any = getattr(sys, "monitoring", None)


class Tracer:
    """Records each transition from one line to the next, in the given packages and modules."""

    available = monitoring is not None

    def __init__(self, modules: Iterable[str]) -> None:
        self._places = folders_of(modules)
        self._numbers: dict[str, int] = {}
        self._steps: set[int] = set()
        self._last = 0
        self._started = False

    def _on_line(self, code: CodeType, line: int) -> object:
        file = code.co_filename
        if file not in self._numbers:
            if not file.startswith(self._places):
                return monitoring.DISABLE
            self._numbers[file] = zlib.crc32(os.fsencode(file)) >> 2
        here = self._numbers[file] + line
        self._steps.add((self._last * 40503 ^ here) & 0x7FFFFFFF)
        self._last = here
        return None

    def take(self) -> list[int]:
        if self.available and not self._started:
            self._started = True
            tool = next(tool for tool in range(3, 6) if not monitoring.get_tool(tool))
            monitoring.use_tool_id(tool, "hookproof")
            monitoring.register_callback(tool, monitoring.events.LINE, self._on_line)
            monitoring.set_events(tool, monitoring.events.LINE)
        steps, self._steps, self._last = self._steps, set(), 0
        return list(steps)
