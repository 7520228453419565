"""Puts a declaration and its measured facts into the fields of the engine's NetworkInfo."""

import dataclasses
import json
from typing import Any

from hookproof._network.declaration import Network, Toggle
from hookproof._network.facts import Facts, ToggleFacts
from hookproof._network.state import signature_of
from hookproof._network.words import names_in, word_for, words_for


def excluded_by(name: str, net: Network) -> list[str]:
    """Returns the toggles that `excludes` names, with each kind written out."""
    found = []
    for word in names_in(net.toggles[name].excludes):
        of_kind = [other for other, its in net.toggles.items() if word in names_in(its.kinds)]
        if word in net.toggles or not of_kind:
            found.append(word)
        found += [other for other in of_kind if other != name]
    return found


def describe_toggle(name: str, toggle: Toggle, facts: ToggleFacts) -> dict[str, Any]:
    changes_output = bool(toggle.changes_output or toggle.reference)
    # Any other toggle may keep weights of its own, which a load cannot be expected to reach.
    is_plain = not (changes_output or toggle.rtol or toggle.atol or toggle.is_moving)
    return dataclasses.asdict(facts) | {
        "name": word_for(name),
        "title": name.encode(errors="replace").decode(),
        "can_disable": toggle.disable is not None,
        "changes_output": changes_output,
        "has_reference": toggle.reference is not None,
        "wraps": bool(toggle.wraps),
        "rebuilds": bool(toggle.rebuilds),
        "moves": toggle.is_moving,
        "offloads_parameters": bool(toggle.offloads),
        "offloads_buffers": bool(toggle.offloads) and toggle.offloads != "parameters",
        "trains": bool(toggle.trains),
        "saves": bool(toggle.saves),
        "loads": bool(toggle.saves and (toggle.loads or is_plain)),
        "needs": [*map(word_for, names_in(toggle.needs))],
        "kinds": [*map(word_for, names_in(toggle.kinds)), *facts.kinds],
        "calls": [*map(word_for, names_in(toggle.calls))],
        "leaves": names_in(toggle.leaves),
        "tolerance": {"rtol": toggle.rtol, "atol": toggle.atol},
        "options": [
            {"name": option, "choices": words_for([*choices])}
            for option, choices in toggle.options.items()
        ],
    }


def describe(name: str, profile: str, net: Network, facts: Facts) -> str:
    # Searches of a library leave out what would move a model from the CPU to the CPU.
    is_for_an_accelerator = profile in ("device", "stock")
    toggles = [
        describe_toggle(its_name, toggle, facts.toggles[its_name])
        | {
            "excludes": [*map(word_for, excluded_by(its_name, net))],
            "needs_accelerator": toggle.is_moving and is_for_an_accelerator,
        }
        for its_name, toggle in net.toggles.items()
    ]
    calls = [
        {"name": word_for(call), **dataclasses.asdict(facts.calls[call])} for call in net.calls
    ]
    fields = {
        "name": name,
        "profile": profile,
        "toggles": toggles,
        "calls": calls,
        "modules": [path for path in facts.modules if path.isprintable()],
        "blocks": facts.blocks,
        "not_compared": "; ".join(facts.not_compared).encode(errors="replace").decode(),
        "seconds": facts.seconds,
        "megabytes": facts.megabytes,
        "can_save_pretrained": facts.can_save_pretrained,
        "allows_threads": bool(net.threads),
        "is_edited": bool(net.is_edited),
        "restarts": bool(net.restarts),
        "takes_tree": "declared_modules" in signature_of(net.build, 0)[0],
    }
    return json.dumps(fields)
