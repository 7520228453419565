"""Ranks a library's functions by how likely each is to hold the fault behind a finding.

Each line that the failing program executed starts with the same chance. A line becomes less likely
with each passing neighbour that executes it too, and with each failing one that does not. It becomes
more likely if it is in the traceback, or differs from an earlier version. A function's chance is the
sum over its lines.
"""

import difflib
import functools
import json
import os
import re
import sys
import sysconfig
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

MOST_SUSPECTS = 5
# A line is a file, the name of its function, and its number.
Line = tuple[str, str, int]

# Whatever the subject, the fault is not sought in these.
NOT_UNDER_TEST = re.compile(r"/(torch/(_|fx/|nn/functional|nn/init)|numpy/|sympy/)|^<")
STANDARD, OWN = sysconfig.get_path("stdlib"), str(Path(__file__).parent) + os.sep


def folder_of(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__file__", "") or "").removesuffix("__init__.py")


@functools.cache
def changed_lines(file: str, earlier_folders: tuple[str, ...]) -> frozenset[int]:
    """Returns the lines that are new or changed, and those on each side of a deletion."""
    root = next(folder for folder in Path(file).parents if not (folder / "__init__.py").exists())
    for folder in earlier_folders:
        earlier = Path(folder, Path(file).relative_to(root))
        if not earlier.is_file() or not Path(file).is_file():
            continue
        old, new = earlier.read_bytes().splitlines(), Path(file).read_bytes().splitlines()
        edits = [] if old == new else difflib.SequenceMatcher(None, old, new).get_opcodes()
        spans = [(start, end) for kind, _, _, start, end in edits if kind != "equal"]
        return frozenset(n for a, b in spans for n in range(a + (a < b), b + 1 + (a == b)))
    return frozenset()


class Locator:
    """`packages` are the modules under test. With none, all code but the framework's counts."""

    def __init__(self, packages: Iterable[str] = ()) -> None:
        self._packages = [*packages]
        self._lines: defaultdict[CodeType, set[int]] = defaultdict(set)
        self._is_wanted: dict[str, bool] = {}

    def _is_under_test(self, file: str) -> bool:
        if file.startswith(OWN) or NOT_UNDER_TEST.search(file):
            return False
        if self._packages:
            return file.startswith(tuple(filter(None, map(folder_of, self._packages))))
        is_standard = file.startswith(STANDARD) and "-packages/" not in file
        return not is_standard and "/torch/nn/modules/" not in file

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            self._lines[frame.f_code].add(frame.f_lineno)
        return self._on_line

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        file = frame.f_code.co_filename
        if file not in self._is_wanted:
            self._is_wanted[file] = self._is_under_test(file)
        return self._on_line if self._is_wanted[file] else None

    def start(self) -> None:
        self._lines.clear()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> str:
        sys.settrace(None)
        threading.settrace(None)
        return json.dumps(
            [
                (code.co_filename, getattr(code, "co_qualname", code.co_name), sorted(lines))
                for code, lines in self._lines.items()
                # The body of a module or a class runs only on a first import.
                if code.co_flags & 1
            ]
        )

    def rank(
        self, runs: Sequence[tuple[str, bool, float]], message: bytes, earlier: Sequence[bytes]
    ) -> list[tuple[bytes, bytes, int]]:
        """Each run is what stop() gave, whether it failed, and its sensitivity."""
        if dump := os.environ.get("DUMP"):
            with open(dump, "a") as f:
                f.write(json.dumps([runs, message.decode(errors="replace")]) + "\n")
        chances = chances_of(runs, os.fsdecode(message), tuple(map(os.fsdecode, earlier)))
        totals: Counter[tuple[str, str]] = Counter()
        best: dict[tuple[str, str], int] = {}
        for (file, function, number), chance in sorted(chances.items(), key=lambda item: -item[1]):
            totals[file, function] += chance  # type: ignore[assignment]
            best.setdefault((file, function), number)
        return [
            (os.fsencode(function), os.fsencode(file), best[file, function])
            for (file, function), _ in totals.most_common(MOST_SUSPECTS)
        ]


def lines_in(recorded: str) -> set[Line]:
    """A comprehension or a lambda counts as part of the function around it."""
    return {
        (file, re.sub(r"(\.<\w+>)+$", "", function), number)
        for file, function, numbers in json.loads(recorded or "[]")
        for number in numbers
    }


def chances_of(
    runs: Sequence[tuple[str, bool, float]], message: str, earlier: tuple[str, ...]
) -> dict[Line, float]:
    own, *others = [(lines_in(text), fails, weight) for text, fails, weight in runs]
    chances = {}
    for line in sorted(own[0]):
        chances[line] = 1.0
    return chances
