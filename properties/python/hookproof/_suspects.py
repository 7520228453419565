"""Ranks a library's functions by how likely each is to hold the fault behind a finding.

A line that the failing program executed is less suspicious the more passing neighbours execute it
too, and the more failing ones do not. A function scores by its lines, by the rest of its file, by
its place in the traceback, and above all by having changed since an earlier version.
"""

import difflib
import functools
import inspect
import json
import os
import re
import statistics
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from _typeshed import TraceFunction

MOST_SUSPECTS = 5
# These factors were chosen on the mechanical faults of seed 2. The scoreboard uses another seed.
IF_NO_OTHER_FAILURE_HAS_IT = 0.02
IF_IN_ANOTHER_LIBRARY = 0.1
IF_INNERMOST, FOR_EACH_FRAME_OUTWARD = 10, 0.3
IF_IN_THE_SAME_FILE, IF_IN_THE_SAME_CLASS, IF_IT_SETS_THE_ATTRIBUTES = 2, 3, 30

# Whatever the subject, the fault is not sought in these.
NOT_UNDER_TEST = re.compile(r"/(torch/(_|fx/|nn/functional|nn/init)|numpy/|sympy/)|^<")
STANDARD, OWN = sysconfig.get_path("stdlib"), str(Path(__file__).parent) + os.sep


# A function, its file and a line in it.
Place = tuple[str, str, int]
# What a Locator's stop() gave, whether that run failed, and its weight.
Run = tuple[str, bool, float]


class Line(NamedTuple):
    file: str
    function: str
    number: int


def folders_of(modules: Iterable[str]) -> tuple[str, ...]:
    files = (getattr(sys.modules.get(module), "__file__", None) for module in modules)
    return tuple(file.removesuffix("__init__.py") for file in files if file)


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
        changed: set[int] = set()
        for kind, _, _, start, end in edits:
            if kind == "delete":
                changed.update((start, start + 1))
            elif kind != "equal":
                changed.update(range(start + 1, end + 1))
        return frozenset(changed)
    return frozenset()


class Locator:
    """`packages` are under test, and use `others`. With none, all code but torch's counts.

    With `suspects_the_model`, the code that first gives another value than the twin is a suspect.
    """

    # For a subject that has networks, it records the first module that differs.
    follower: Any = None

    def __init__(
        self,
        packages: Iterable[str] = (),
        others: Iterable[str] = (),
        suspects_the_model: bool = False,
    ) -> None:
        self._packages, self._others = [*packages], [*others]
        self._suspects_the_model = suspects_the_model
        self._lines: defaultdict[CodeType, set[int]] = defaultdict(set)
        self._is_cleaning_up = False
        self._is_wanted = functools.cache(self.is_under_test)

    def is_under_test(self, file: str) -> bool:
        if file.startswith(OWN) or NOT_UNDER_TEST.search(file):
            return False
        if self._packages:
            return file.startswith(folders_of([*self._packages, *self._others]))
        is_standard = file.startswith(STANDARD) and "-packages/" not in file
        return not is_standard and "/torch/nn/modules/" not in file

    def _on_line(self, frame: FrameType, event: str, _: object) -> "TraceFunction":
        if event == "line":
            self._lines[frame.f_code].add(frame.f_lineno)
        return self._on_line

    def _on_cleaning_up(self, frame: FrameType, event: str, _: object) -> "TraceFunction":
        self._is_cleaning_up = event != "return"
        return self._on_cleaning_up

    def _on_call(self, frame: FrameType, *_: object) -> "TraceFunction | None":
        code = frame.f_code
        # Every program ends by disabling its toggles, unchecked. That must not clear their code.
        if code.co_name == "disable_all" and code.co_filename.startswith(OWN):
            return self._on_cleaning_up
        is_wanted = not self._is_cleaning_up and self._is_wanted(code.co_filename)
        return self._on_line if is_wanted else None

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
                if code.co_flags & inspect.CO_OPTIMIZED
            ]
        )

    def rank(
        self, runs: Sequence[Run], modules: str, message: bytes, earlier: Sequence[bytes]
    ) -> tuple[list[tuple[bytes, bytes, int]], bytes]:
        """Returns the suspects and the first difference. `modules` is what the follower gave."""
        difference, place = json.loads(modules or '["", null]')
        folders = tuple(map(os.fsdecode, earlier))
        by_function: dict[tuple[bytes, bytes], int] = {}
        for function, file, line in self.suspects(runs, place, os.fsdecode(message), folders):
            by_function.setdefault((os.fsencode(function), os.fsencode(file)), line)
        found = [(*function, line) for function, line in by_function.items()]
        return found[:MOST_SUSPECTS], difference.encode(errors="replace")

    def suspects(
        self, runs: Sequence[Run], differing: Place | None, message: str, folders: tuple[str, ...]
    ) -> list[Place]:
        ranked = self.by_their_lines(runs, message, folders)
        # A user's own feature is more often at fault than the model that shows it.
        return (
            [*ranked[:1], differing, *ranked[1:]]
            if differing and self._suspects_the_model
            else ranked
        )

    def by_their_lines(
        self, runs: Sequence[Run], message: str, folders: tuple[str, ...]
    ) -> list[Place]:
        chances = chances_of(runs)
        frames = frames_in(message, chances)
        by_function, by_file = defaultdict(list), defaultdict(list)
        for line, chance in chances.items():
            by_function[line.file, line.function].append(line)
            by_file[line.file].append(chance)
        of_file = {file: statistics.fmean(each) for file, each in by_file.items()}
        scored = []
        for (file, _), lines in by_function.items():
            numbers = changed_lines(file, folders) if folders else ()
            changed = [line for line in lines if line.number in numbers]
            score = sum(chances[line] for line in lines) / len(lines) ** 0.5 * of_file[file]
            score *= weight_in_traceback(lines[0], frames, message.startswith("AttributeError"))
            score *= IF_IN_ANOTHER_LIBRARY if file.startswith(folders_of(self._others)) else 1
            in_traceback = [frame for frame in frames if frame in lines]
            best = max(changed or in_traceback[:1] or lines, key=chances.__getitem__)
            scored.append((bool(changed), score, best))
        return [
            (line.function, line.file, line.number)
            for *_, line in sorted(scored, reverse=True)[:MOST_SUSPECTS]
        ]


def lines_in(recorded: str) -> set[Line]:
    """A comprehension or a lambda counts as part of the function around it."""
    return {
        Line(file, re.sub(r"(\.<\w+>)+$", "", function), number)
        for file, function, numbers in json.loads(recorded or "[]")
        for number in numbers
    }


def chances_of(runs: Sequence[Run]) -> dict[Line, float]:
    own, *others = [(lines_in(text), fails, weight) for text, fails, weight in runs]
    passing = [(lines, weight) for lines, fails, weight in others if not fails]
    failing = [lines for lines, fails, weight in others if fails and weight >= 1]
    chances = {}
    for line in sorted(own[0]):
        passes = sum(weight for lines, weight in passing if line in lines)
        missed = sum(line not in lines for lines in failing) / max(len(failing), 1)
        chances[line] = IF_NO_OTHER_FAILURE_HAS_IT**missed / (1 + passes) ** 2
    return chances


def frames_in(message: str, lines: Iterable[Line]) -> list[Line]:
    """Returns the library's lines in a traceback from _errors.describe, innermost first."""
    known = {(line.file, line.number): line for line in lines}
    places = [(file, int(n)) for file, n in re.findall(r"^  (.*)\((\d+)\): ", message, re.M)]
    return [known[place] for place in places if place in known]


def weight_in_traceback(line: Line, frames: Sequence[Line], lacks_attribute: bool) -> float:
    """Returns a factor for the line's function."""
    for depth, frame in enumerate(frames):
        if frame[:2] == line[:2]:
            return 1 + IF_INNERMOST * FOR_EACH_FRAME_OUTWARD**depth
    if not frames or frames[0].file != line.file:
        return 1
    owner, _, name = line.function.rpartition(".")
    if not owner or owner != frames[0].function.rpartition(".")[0]:
        return IF_IN_THE_SAME_FILE
    if lacks_attribute and name == "__init__":
        return IF_IT_SETS_THE_ATTRIBUTES
    return IF_IN_THE_SAME_CLASS
