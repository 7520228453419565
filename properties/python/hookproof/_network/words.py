"""Turns the names in a declaration into the words of a program, and back."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

LONGEST_WORD = 60


def word_for(name: str) -> str:
    """A program's words have no spaces, parentheses or other characters of its own syntax."""
    plain = "".join(c if c.isprintable() else " " for c in name)
    return re.sub(r"[\s()#=]+", "-", plain).strip("-")[:LONGEST_WORD] or "-"


def on_one_line(text: str) -> str:
    """A user's text must not start a line of a report, and must be valid UTF-8."""
    return text.replace("\n", "\\n").encode(errors="replace").decode()


def words_for(choices: Sequence[Any]) -> list[str]:
    """Numbers the choices if their texts are alike, or would differ from one run to the next."""
    texts = [getattr(choice, "__name__", None) or str(choice) for choice in choices]
    words = [word_for(text) for text in texts]
    if len(set(words)) == len(words) and not any(" at 0x" in text for text in texts):
        return words
    return [f"choice{number}" for number in range(1, len(words) + 1)]


def names_in(names: Iterable[str] | str) -> list[str]:
    """One name may be given without a tuple around it."""
    return [names] if isinstance(names, str) else list(names)


def named(word: str, names: Iterable[str]) -> str:
    return next(name for name in names if word_for(name) == word)
