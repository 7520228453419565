"""What the engine hands over: a program with its expectations. See report/reproducer.h."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Module:
    path: str
    kind: str
    # False for the entry of a `share` or a `tie`.
    real: bool
    root: bool
    ties: list[int]
    # For the entry of a `tie`, its holder and its owner.
    tied: list[int]
    children: list[int]
    factor: int


@dataclass(frozen=True)
class Operation:
    id: int
    kind: str
    module: int
    name: str | None
    flags: list[str]
    throws: list[str]
    nested: list[tuple[str, Operation]]
    inward_calls: int
    # For pre. Those of around, resume and post follow it.
    factor: int
    input: int
    # What the log gets if it raises: "refused", "caught" or nothing.
    ending: str

    @staticmethod
    def read(fields: dict[str, Any]) -> Operation:
        nested = [(point, Operation.read(inner)) for point, inner in fields["nested"]]
        return Operation(**{**fields, "nested": nested})

    def has(self, flag: str) -> bool:
        return flag in self.flags

    def walk(self) -> Iterator[Operation]:
        yield self
        for _, inner in self.nested:
            yield from inner.walk()


@dataclass(frozen=True)
class Step:
    # None for the modules' destruction.
    operation: Operation | None
    expected: list[str] | None
    if_removed: list[str] | None


class Reproducer:
    def __init__(self, text: str) -> None:
        fields = json.loads(text)
        self.heading: str = fields["heading"]
        self.detail: str = fields["detail"]
        self.modules = [Module(**module) for module in fields["modules"]]
        self.steps = [
            Step(s["operation"] and Operation.read(s["operation"]), s["expected"], s["if_removed"])
            for s in fields["steps"]
        ]
        doubtful = fields["doubtful_hook"]
        self.doubtful_hook = Operation.read(doubtful) if doubtful else None
        self.leaked_hook: int | None = fields["leaked_hook"]

    def operations(self) -> list[Operation]:
        return [op for step in self.steps if step.operation for op in step.operation.walk()]
