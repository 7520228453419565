"""Puts a declaration and its measured facts into the fields of the engine's NetworkInfo."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hookproof._network.declaration import Network, Toggle
from hookproof._network.derived import derived_of
from hookproof._network.facts import Facts, ToggleFacts
from hookproof._network.state import signature_of
from hookproof._network.words import names_in, on_one_line, word_for, words_for
from hookproof._shipped import pip_command


def toggles_named(words: Collection[str], name: str, net: Network) -> list[str]:
    """Returns the toggles that an `excludes` or `overrides` names, with each kind written out."""
    found = []
    for word in names_in(words):
        of_kind = [other for other, its in net.toggles.items() if word in names_in(its.kinds)]
        if word in net.toggles or not of_kind:
            found.append(word)
        found += [other for other in of_kind if other != name]
    return [*map(word_for, found)]


def tags_of(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yields `NAME=VALUE` for each plain value, and for each item of a list. A list that is not
    empty also gives its name."""
    for name, value in settings.items():
        if isinstance(value, int | str):
            yield word_for(name) + f"={word_for(str(value))}"
        elif isinstance(value, list | tuple) and value:
            yield word_for(name)
            yield from (tag for item in value for tag in tags_of({name: item}))
        elif name == "arguments" and isinstance(value, Mapping):
            yield from tags_of(value)
        elif name == "places" and isinstance(value, Mapping):
            yield from tags_of({name: [*value.values()]})


def origin_of(toggle: Toggle) -> dict[str, list[str]]:
    found, fixed = {}, {**toggle._settings}
    for option, choices in toggle.options.items():
        given = (
            [*choices.values()] if isinstance(choices, Mapping) else [{option: c} for c in choices]
        )
        defaults = {name: fixed.pop(name, None) for name in {key for each in given for key in each}}
        for word, keywords in zip(words_for([*choices]), given, strict=True):
            found[f"{option}={word}"] = [*tags_of(defaults | {**keywords})]
    return found | {"": [*toggle._origin, *tags_of(fixed)]}


def describe_toggle(name: str, toggle: Toggle, facts: ToggleFacts) -> dict[str, Any]:
    changes_output = bool(toggle.changes_output or toggle.reference)
    return dataclasses.asdict(facts) | {
        "name": word_for(name),
        "title": on_one_line(name),
        "can_disable": toggle.disable is not None,
        "changes_output": changes_output,
        "has_reference": toggle.reference is not None,
        "wraps": bool(toggle.wraps),
        "rebuilds": bool(toggle.rebuilds),
        "moves": toggle.is_moving,
        "offloads_parameters": bool(toggle.offloads),
        "offloads_buffers": bool(toggle.offloads) and toggle.offloads != "parameters",
        "trains": bool(toggle.trains),
        "synchronises": bool(toggle.synchronises or facts.shards),
        "needs_new_optimizer": bool(toggle.new_optimizer or facts.needs_new_optimizer),
        "coarse_rtol": toggle.coarse_rtol,
        "saves": bool(toggle.saves),
        # Such a toggle may keep weights of its own, which a load cannot be expected to reach.
        "loads": bool(toggle.saves and (toggle.loads or not changes_output)),
        "needs": [*map(word_for, names_in(toggle.needs))],
        "kinds": [*map(word_for, names_in(toggle.kinds)), *facts.kinds],
        "origin": origin_of(toggle) if toggle._origin else {},
        "calls": [*map(word_for, names_in(toggle.calls))],
        "leaves": names_in(toggle.leaves),
        "tolerance": {"rtol": toggle.rtol, "atol": toggle.atol},
        "options": [
            {"name": option, "choices": words_for([*choices])}
            for option, choices in toggle.options.items()
        ],
    }


def not_run(net: Network) -> str:
    if not net._not_run:
        return ""
    command = pip_command(*dict.fromkeys(net._not_run.values()))
    return on_one_line(f"{', '.join(net._not_run)}. Install with: {command}")


def describe(name: str, profile: str, net: Network, facts: Facts) -> str:
    # Searches of a library leave out what would move a model from the CPU to the CPU.
    is_for_an_accelerator = profile in ("device", "stock", "training")
    # An architecture or a library's network has toggles for ranks among many others.
    is_always_on_ranks = bool(net.ranks or (net.rank_count > 1 and not (name or derived_of(net))))
    toggles = [
        describe_toggle(its_name, toggle, facts.toggles[its_name])
        | {
            "excludes": toggles_named(toggle.excludes, its_name, net),
            "overrides": toggles_named(toggle.overrides, its_name, net),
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
        "switches": [{"name": key, "choices": words_for(its)} for key, its in net.switches.items()],
        "has_derived_switches": bool(derived_of(net)),
        "modules": [path for path in facts.modules if path.isprintable()],
        "blocks": facts.blocks,
        "not_compared": on_one_line("; ".join(facts.not_compared)),
        "not_run": not_run(net),
        "ranks": net.rank_count,
        "is_trained": bool(net.optimizer or is_always_on_ranks),
        "is_always_on_ranks": is_always_on_ranks,
        "seconds": facts.seconds,
        "megabytes": facts.megabytes,
        "can_save_pretrained": facts.can_save_pretrained,
        "traits": [*facts.traits],
        "has_hidden_state": facts.has_hidden_state,
        "allows_threads": bool(net.threads),
        "is_edited": bool(net.is_edited),
        "restarts": bool(net.restarts),
        "takes_tree": "declared_modules" in signature_of(net.build, 0)[0],
    }
    return json.dumps(fields)
