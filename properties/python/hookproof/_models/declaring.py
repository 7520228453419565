"""What the declarations of the libraries' own networks share."""

import contextlib
import dataclasses
import importlib.util
import logging
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from hookproof._network.declaration import Network, Toggle
from hookproof._shipped import series, version_of
from hookproof.toggles._modules import Declined

T = TypeVar("T")
Toggles = dict[str, Toggle]

# accelerate expects a model to be placed in one way at a time.
PLACING: dict[str, Any] = {"kinds": ["placing"], "excludes": ["placing"]}

# We know how these libraries decline, so any other exception of theirs is a finding.
REFUSALS = (
    Declined,
    "Caching has already been enabled",
    "Cannot apply group offloading to a module that is already applying an alternative",
    "You are trying to apply model/sequential CPU offloading",
    "does not support gradient checkpointing",
    "does not support activation checkpointing",
    "is not compatible with gradient checkpointing",
    "no `model_cpu_offload_seq` class attribute is set",
    "does not support group offloading",
    "SyncBatchNorm layers only work with GPU modules",
)


def quieten_libraries() -> contextlib.ExitStack:
    """Closing the result makes them log as they did."""
    undoing = contextlib.ExitStack()
    for name in {"accelerate", "transformers", "diffusers"} & sys.modules.keys():
        undoing.callback((logger := logging.getLogger(name)).setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        log = sys.modules.get(f"{name}.utils.logging")
        if log and log.is_progress_bar_enabled():
            log.disable_progress_bar()
            undoing.callback(log.enable_progress_bar)
    return undoing


def is_met(requirement: str) -> bool:
    name, _, oldest = requirement.partition(" ")
    if not importlib.util.find_spec(name):
        return False
    version = series(version_of(name))
    return not any(version) or version >= series(oldest)


def given(*requirements: str, **named: T) -> dict[str, T]:
    """Returns nothing unless each requirement, such as "diffusers 0.36" or "peft", is installed."""
    is_there = all(map(is_met, requirements))
    return {name.replace("_", "-"): value for name, value in named.items() if is_there}


def choices(setting: str, **words: Any) -> dict[str, dict[str, Any]]:
    """Gives each of a setting's values a word, for a toggle's `options`."""
    return {word.replace("_", "-"): {setting: value} for word, value in words.items()}


def network(build: Any, calls: Mapping[str, Any], toggles: Toggles, **more: Any) -> Network:
    """Several networks share a toggle, so it may name calls and toggles that this one lacks."""
    missing = {
        n: t._requires for n, t in toggles.items() if t._requires and not is_met(t._requires)
    }
    toggles = {name: its for name, its in toggles.items() if name not in missing}
    toggles = {name: its for name, its in toggles.items() if {*its.needs} <= toggles.keys()}
    words = {*toggles, *(kind for its in toggles.values() for kind in its.kinds)}
    for name, its in toggles.items():
        toggles[name] = dataclasses.replace(
            its,
            excludes=[word for word in its.excludes if word in words],
            calls=[call for call in its.calls if call in calls],
            refusal=REFUSALS if its.refusal == Toggle.refusal else its.refusal,
        )
    return Network(build, calls, toggles, must_save=True, _not_run=missing, **more)
