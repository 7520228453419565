"""The networks that a library's subject comes with, in the form that the engine calls."""

import contextlib
import dataclasses
import gc
import importlib
import importlib.util
import io
import logging
import sys
import warnings
from typing import Any

import torch

from hookproof._errors import Unavailable
from hookproof._library import version_of
from hookproof._networks.library import PACKAGES, NetworkSubject, describe, start_worker
from hookproof._networks.model_helpers import State
from hookproof._networks.shipped_helpers import Architecture, Feature
from hookproof._scratch import scratch_folder
from hookproof._shipped import Shipped, series
from hookproof._suspects import Locator


def is_met(requirement: str) -> bool:
    name, _, oldest = requirement.partition(" ")
    if not importlib.util.find_spec(name):
        return False
    version = series(version_of(name))
    return not any(version) or version >= series(oldest)


def as_installed(net: Architecture) -> Architecture:
    """Leaves out the toggles that the installed releases lack, and writes out the kinds."""
    features = {
        name: toggle
        for name, toggle in net.toggles.items()
        if isinstance(toggle, Feature) and all(map(is_met, toggle.requires))
    }
    toggles: dict[str, Feature] = {}
    for name, toggle in features.items():
        if not {*toggle.needs} <= toggles.keys():
            continue
        others = [
            n for n, t in features.items() if n != name and {n, *t.kinds} & {*toggle.excludes}
        ]
        calls = [call for call in toggle.calls if call in net.calls]
        toggles[name] = dataclasses.replace(toggle, excludes=others, calls=calls)
    for name, toggle in toggles.items():
        toggles[name] = dataclasses.replace(
            toggle, excludes=[n for n in toggle.excludes if n in toggles]
        )
    return dataclasses.replace(net, toggles=toggles)


def facts_of(net: Architecture) -> dict[str, Any]:
    """Returns what examine() would measure."""
    toggles = {}
    for name, toggle in net.toggles.items():
        assert isinstance(toggle, Feature)
        toggles[name] = {
            "registry": "" if toggle.renews_hooks else toggle.registry,
            "replaces_forward": bool(toggle.registry),
            "compiles": toggle.compiles,
            "kinds": [*toggle.kinds, *filter(None, [toggle.registry])],
            "calls": [*toggle.calls],
            **({"loads": True} if toggle.loads else {}),
        }
    calls = [
        {
            "name": name,
            "has_gradient": name in net.trained,
            "installs_hooks": name in net.hooking,
        }
        for name in net.calls
    ]
    return {
        "toggles": toggles,
        "calls": calls,
        "modules": [*net.blocks],
        "blocks": [*net.blocks],
        "can_save_pretrained": net.has_pretrained,
        "turns": net.turns,
        "draws_restarts": net.draws_restarts,
        **({} if net.has_probes else {"registries": {}}),
    }


class QuietSubject(NetworkSubject):
    """Some features print progress bars or advice, which thousands of programs would repeat."""

    def perform(self, line: str) -> bool:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return super().perform(line)


class ShippedNetworks:
    """A subject's networks. Their modules import no library until a model is built."""

    def __init__(self, subject: Shipped) -> None:
        self.subject = subject
        self.module = importlib.import_module(f"{subject.package}.networks")
        self.locator = Locator([subject.name], self.module.USES)
        self.nets: dict[str, Architecture] = {
            name: as_installed(net)
            for name, net in self.module.networks().items()
            if all(map(is_met, net.requires))
        }
        self.facts = {name: facts_of(net) for name, net in self.nets.items()}
        # Holds every `tmp_path`, so that none is left behind by a worker that is killed.
        self._scratch = scratch_folder()

    def versions(self) -> dict[str, str]:
        used = [
            name for name in PACKAGES if name in ("torch", self.subject.name, *self.module.USES)
        ]
        return {name: version_of(name) for name in used if importlib.util.find_spec(name)}

    def describe_networks(self) -> list[dict[str, Any]]:
        own = {"profile": self.subject.networks}
        return [
            describe(net, self.facts[name]) | own | {"name": name}
            for name, net in self.nets.items()
        ]

    def prepare(self, family: str) -> None:
        """Builds and calls each model once, so that no worker has to import what that needs."""
        torch.set_num_threads(1)
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            for name in (self.subject.name, *self.module.USES):
                if not importlib.util.find_spec(name):
                    continue
                try:
                    importlib.import_module(name)
                except Exception as error:
                    raise Unavailable(
                        f"{name} is installed, but cannot be imported: {error}"
                    ) from error
            logging.getLogger("accelerate").setLevel(logging.ERROR)
            for name in ("transformers", "diffusers"):
                if name in sys.modules:
                    log = importlib.import_module(f"{name}.utils.logging")
                    log.set_verbosity(log.CRITICAL)
                    log.disable_progress_bar()
            for net in self.nets.values():
                # A program will meet any exception again, and report it.
                with contextlib.suppress(Exception), torch.no_grad():
                    for call in net.calls.values():
                        call(net.build(), torch.device("cpu"))
        gc.freeze()

    def start(self, device: str) -> None:
        self._device = start_worker(device, self._scratch)

    def build_network(self, name: str) -> NetworkSubject:
        return QuietSubject(State(self.nets[name], self._device), self.facts[name])
