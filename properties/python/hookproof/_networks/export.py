"""Supplies the export template for a network's program, and the code that ran its lines."""

import functools
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hookproof._networks import line_helpers
from hookproof._networks.declaration import Network
from hookproof._networks.library import NetworkLibrary
from hookproof._networks.shipped import ShippedNetworks
from hookproof._networks.short_test import short_test
from hookproof._networks.words import call_for, named
from hookproof._statements.emitter import Emitter, Line
from hookproof._statements.export import with_definitions

REFUSABLE = ("enable", "disable", "cycle", "clone", "save", "load")


def function(name: str, net: Network, facts: dict[str, Any], lines: list[dict[str, Any]]) -> str:
    body = ["state = begin(net, device)"]
    for number, line in enumerate(lines, 1):
        helper, arguments, keywords = call_for(Line(**line), net, facts)
        words = ["state", *map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items())]
        code = f"{helper}({', '.join(words)})"
        if number == len(lines):
            body.append("observations.clear()\nstate.results = {}")
        may_refuse = helper in REFUSABLE and name == "program"
        body.append(f"with contextlib.suppress(Refused):\n    {code}" if may_refuse else code)
    body += ["disable_all(state)"] * (name == "twin") + ["return state.results"]
    return f"def {name}():\n" + textwrap.indent("\n".join(body), "    ")


def ready_made(library: NetworkLibrary, lines: list[dict[str, Any]]) -> Iterator[str]:
    """Yields the source of the ready-made toggles that the lines use, so that a reader sees it."""
    words = dict.fromkeys(line["words"]["toggle"] for line in lines if "toggle" in line["words"])
    shown = set()
    for name in (named(word, library.net.toggles) for word in words):
        own = {}
        for part in ("enable", "disable", "reference"):
            given = getattr(library.net.toggles[name], part)
            plain = given.func if isinstance(given, functools.partial) else given
            if not (getattr(plain, "__module__", None) or "").startswith("hookproof.toggles."):
                continue
            if plain not in shown:
                shown.add(plain)
                yield re.sub(r"  # type:.*", "", inspect.getsource(plain).strip())
            settings = f"**net.toggles[{name!r}].{part}.keywords"
            own[part] = (
                plain.__name__
                if plain is given
                else f"functools.partial({plain.__name__}, {settings})"
            )
        if own:
            parts = "".join(f"    {part}={code},\n" for part, code in own.items())
            toggle = f"net.toggles[{name!r}]"
            yield f"{toggle} = dataclasses.replace(\n    {toggle},\n{parts})"


def device_code(device: str) -> str:
    return Emitter.devices[device].removeprefix("hookproof.")


def users_network(library: NetworkLibrary, given: dict[str, Any], subject: str) -> dict[str, str]:
    """Returns the template's values for a network that the script imports from the user's file."""
    file, _, name = subject.rpartition(":")
    return {
        "file": repr(file),
        "whole_path": repr(str(Path(file).resolve())),
        "toggles": "".join(f"\n\n{code}\n" for code in ready_made(library, given["lines"])),
        "name": repr(name),
        "declaration": "",
        "device": device_code(given["device"]),
    }


def shipped_network(library: ShippedNetworks, given: dict[str, Any]) -> dict[str, str]:
    """Returns the values for a network whose code the script holds, with only what it uses."""
    net = library.module.networks()[given["network"]]
    words = [line["words"] for line in (*given["lines"], *given["twin"])]
    names = {
        id(value): name for module in library.module.HELPERS for name, value in vars(module).items()
    }

    def used(table: Any, *slots: str) -> str:
        chosen = dict.fromkeys(each[slot] for each in words for slot in slots if slot in each)
        return "{" + ", ".join(f"{word!r}: {names[id(table[word])]}" for word in chosen) + "}"

    moves = any(
        line_helpers.moves(net.toggles[each["toggle"]]) for each in words if "toggle" in each
    )
    parts = [names[id(net.build)], used(net.calls, "call", "other"), used(net.toggles, "toggle")]
    return {
        "toggles": "",
        "declaration": f"Architecture({', '.join(parts)}, blocks=[])",
        "device": device_code(given["device"] if moves else "cpu"),
    }


def template_for(
    program: str, library: NetworkLibrary | ShippedNetworks, subject: str
) -> tuple[str, dict[str, str]]:
    given = json.loads(program)
    if given["is_test"]:
        return short_test(library, given, device_code(given["device"]))
    helpers = [line_helpers]
    if isinstance(library, NetworkLibrary):
        net, facts, values = library.net, library.facts, users_network(library, given, subject)
    else:
        net, facts = library.nets[given["network"]], library.facts[given["network"]]
        values = shipped_network(library, given)
        helpers += library.module.HELPERS
    text = Path(__file__).with_name("export.template").read_text()
    # As the first definitions, these two come before the many helpers.
    for part, lines in (("program", given["lines"]), ("twin", given["twin"])):
        text += f"@@ define {part}\n{function(part, net, facts, lines)}\n" if lines else ""
    for module in helpers:
        text = with_definitions(text, module)
    return text, values | {key: repr(given[key]) for key in ("unchecked", "probes", "rtol", "atol")}
