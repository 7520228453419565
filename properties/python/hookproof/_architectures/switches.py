"""Finds the switches of any model: its flags, choices and small counts that are off by default."""

import functools
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from hookproof._architectures.fitting import is_named
from hookproof._network.derived import Change
from hookproof._network.words import word_for

Switches = dict[str, dict[str, Change]]

# These would fetch something, need another library, or repeat what a toggle does.
NEVER = (
    r"^output_|^return_|is_encoder_decoder|torchscript|pretrained|timm|backbone$|kernels?$|flash"
    r"|cuda|triton|xformers|checkpoint|dtype|float16|fp16|device|inplace|sparse$|^processor"
)
COUNT = r"(^|_)(n|num)_|layers?$|groups?$|chunk|shared|window|_tp$|interval|step$|freq$|every|rank$"
NO_COUNT = r"token|_ids?$|index|vocab|label|channels|^(num|n)_(hidden_|..coder_)layers?$|heads?$"
MOST_CHOICES = 3
# What a count or a factor gets that is None by default.
SOME_COUNT, SOME_FACTOR = 4, 0.25


class Source:
    """The code of a model's modules, which shows what they read and what they compare it with."""

    def __init__(self, model: nn.Module) -> None:
        modules = {sys.modules[type(module).__module__] for module in model.modules()}
        files = sorted(
            str(each.__file__) for each in modules if not each.__name__.startswith("torch.")
        )
        self._text = "".join(line for file in files for line in linecache.getlines(file))

    def reads(self, name: str) -> bool:
        return name in self._text

    @functools.cached_property
    def _compared(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for match in re.finditer(r' (?:[=!]= |in [\[({])((?:"[\w.-]+"(?:, )?)+)', self._text):
            before = self._text[max(match.start() - 80, 0) : match.start()]
            if name := re.search(r"(\w+)(\[\w+\])?( not)?$", before):
                found.setdefault(name[1], []).extend(re.findall(r'"(.*?)"', match[1]))
        return found

    def texts_for(self, name: str) -> list[str]:
        return self._compared.get(name, [])


def other_values(name: str, value: Any, annotation: str, source: Source) -> list[Any]:
    if is_named(name, NEVER):
        return []
    if type(value) is bool:
        return [not value]
    if type(value) is int:
        if is_named(name, "key_value_heads|kv_heads"):
            return [1] if value == 2 else []
        return [value + 1] if value in (0, 1) and is_named(name, COUNT, NO_COUNT) else []
    if type(value) is float:
        # A model of one or two layers would sometimes drop them all, which no real model does.
        is_random = is_named(name, "drop|jitter|noise", "layer_?drop")
        return [SOME_FACTOR] if value == 0 and is_random else []
    if value is not None and not isinstance(value, str):
        return []
    listed = re.findall(r"'([\w.-]+)'", annotation) if "Literal" in annotation else []
    if texts := [
        text for text in dict.fromkeys([*listed, *source.texts_for(name)]) if text != value
    ]:
        return texts[:MOST_CHOICES]
    kinds = {*re.findall(r"\w+", annotation)} - {
        "None",
        "NoneType",
        "typing",
        "Optional",
        "Union",
        "class",
    }
    if value is None and kinds == {"int"}:
        return [] if is_named(name, NO_COUNT) else [SOME_COUNT]
    if value is None and kinds in ({"bool"}, {"float"}, {"float", "int"}):
        return [True if "bool" in kinds else SOME_FACTOR]
    return []


def switch(default: Any, changes: Mapping[Any, Change]) -> dict[str, Change]:
    return {word_for(str(value)): its for value, its in {default: Change(), **changes}.items()}


def of_settings(settings: Mapping[str, tuple[Any, str]], source: Source, *path: str) -> Switches:
    """`settings` has each one's value and its annotation."""
    found = {}
    for name, (value, annotation) in settings.items():
        if others := other_values(name, value, annotation, source):
            changes = {other: Change({(*path, name): other}) for other in others}
            found[".".join([*path, name])] = switch(value, changes)
    return found


def optional_parameters(
    function: Any, given: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[Any, str]]]:
    for name, its in inspect.signature(function).parameters.items():
        if its.default is not its.empty:
            yield name, (given.get(name, its.default), str(its.annotation))


def of_constructor(cls: Any, keywords: Mapping[str, Any], source: Source) -> Switches:
    return of_settings(dict(optional_parameters(cls.__init__, keywords)), source)


def of_flags(call: str, function: Any, inputs: Mapping[str, Any], source: Source) -> Switches:
    """Returns a switch for each flag of a call."""
    found = {}
    for name, (value, annotation) in optional_parameters(function, inputs):
        for other in other_values(name, value, annotation, source)[:1]:
            if type(other) is bool:
                found[f"{call}.{name}"] = switch(
                    value, {other: Change(inputs={call: {name: other}})}
                )
    return found
