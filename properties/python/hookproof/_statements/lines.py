"""A program's declarations and lines as the engine sends them, and what performs them."""

import json
import keyword
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Module:
    """One declaration of a program."""

    path: str
    kind: str
    # False for a `share` or a `tie`, which declares no module of its own.
    real: bool
    # The modules whose weights this one holds too.
    ties: list[int]
    # For a `tie`: the module that holds the weight, and the one that owns it.
    tied: list[int]
    children: list[int]


@dataclass(frozen=True)
class Line:
    keyword: str
    module: int
    # A flag that is off, and a name that is left out, are empty.
    words: dict[str, str]

    def __getitem__(self, slot: str) -> str:
        return self.words[slot]


class Performer:
    """One program's subject. The method `watch_weight` performs the line `watch-weight`."""

    # The family's name in model/program/family.h.
    family: ClassVar[str]
    # See Capabilities and StatementDialect in model/program/rules.h. An unknown word is an error.
    words: ClassVar[Collection[str]]
    dialect: ClassVar[Collection[str]] = ()

    def __init__(self, modules: list[Module], device: Any) -> None:
        self.device = device
        self.observations: list[tuple[str, str, str]] = []

    @classmethod
    def supported(cls) -> Collection[str]:
        """Returns those of `words` that the installed release can do. Programs use no others.

        This runs before any worker is forked, so it must not start a device or a backward pass.
        """
        return cls.words

    @classmethod
    def prepare(cls) -> None:
        """Imports what is slow to import, before the workers are forked."""

    # Each framework supplies these four. The tensors hold one number, in double precision.
    def leaf(self, value: float) -> Any:
        raise NotImplementedError

    def linear(self, weight: float) -> Any:
        raise NotImplementedError

    def clear_gradient(self, tensor: Any) -> None:
        raise NotImplementedError

    def is_refusal(self, error: Exception) -> bool:
        return False

    def perform(self, text: str) -> bool:
        line = Line(**json.loads(text))
        method = line.keyword.replace("-", "_")
        try:
            getattr(self, f"{method}_" if keyword.iskeyword(method) else method)(line)
        except Exception as error:
            if not self.is_refusal(error):
                raise
            return False
        return True

    def close(self) -> None:
        """Undoes what would outlive the program."""

    def take_observations(self) -> list[tuple[str, str, str]]:
        taken, self.observations = self.observations, []
        return taken
