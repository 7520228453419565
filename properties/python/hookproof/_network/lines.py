"""The function for each line of a network's program, and how a line's words become its arguments.

model/program/syntax.cpp has the lines' words. A test checks that each line is in one of the two
tables here.
"""

from collections.abc import Callable
from typing import Any

from hookproof._network import (
    calls,
    configuring,
    copies,
    edits,
    gradients,
    inspection,
    probes,
    switching,
    threads,
    training,
)
from hookproof._network.declaration import Network
from hookproof._network.words import named, words_for
from hookproof._statements.lines import Line

LOOP: dict[str, Callable[..., None]] = {
    "forward": training.forward,
    "backward": training.backward,
    "clip": training.clip,
    "step": training.step,
    "clear": training.clear,
    "resume": training.resume,
}
LINES: dict[str, Callable[..., None]] = {
    "enable": switching.enable,
    "disable": switching.disable,
    "cycle": inspection.cycle,
    "probe": probes.probe,
    "unprobe": probes.unprobe,
    "clone": copies.clone,
    "swap": copies.swap,
    "load": copies.load,
    "overlap": threads.overlap,
    "raise": calls.raise_,
    "run": calls.run,
    "train": gradients.train,
    "repeat": inspection.repeat,
    "inspect": inspection.inspect_,
    "save": copies.save,
    "insist": lambda state: None,  # Only the oracle has to know of it.
    "configure": configuring.configure,
    **LOOP,
    "write": edits.write,
    "to": edits.to,
    "mode": edits.mode,
    "both": threads.both,
    "imitate": switching.imitate,
    "place": switching.place,
    "renew": switching.renew,
    "forget": training.forget,
}
# No program is drawn with these, and a file that has one is told that it is unsupported.
LACKED = ("copy", "read", "fit", "inference", "overlap-copies")


def arguments_of(line: Line, net: Network) -> tuple[list[Any], dict[str, Any]]:
    """Returns what the line's function takes after the state.

    Names come in their order. Options, switches and the line's other words come as keywords.
    """
    words = {slot: word for slot, word in line.words.items() if word}
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    options: Any = net.switches
    if "toggle" in words:
        arguments.append(name := named(words.pop("toggle"), net.toggles))
        options = net.toggles[name].options
    for option, _, choice in (word.partition("=") for word in words.pop("options", "").split()):
        keywords[option] = words_for([*options[option]]).index(choice)
    arguments += [named(words.pop(slot), net.calls) for slot in ("call", "other") if slot in words]
    arguments += [words.pop(slot) for slot in ("hook", "module", "in") if slot in words]
    for slot, word in words.items():
        keywords[slot] = True if word == slot else int(word) if word.isdigit() else word
    return arguments, keywords
