"""A user's network, in the form that the engine calls."""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import pickle
import signal
import sys
import tempfile
import warnings
from typing import Any

from hookproof._child import run_in_child
from hookproof._errors import Unavailable, strays
from hookproof._libraries import SHIPPED
from hookproof._libraries.torch.network import open_device
from hookproof._library import version_of
from hookproof._networks import line_helpers as lines
from hookproof._networks.declaration import Network, Toggle
from hookproof._networks.examine import examine
from hookproof._networks.mistakes import check_declaration, reject
from hookproof._networks.model_helpers import Refused, State, observations
from hookproof._networks.words import LEAVES, OTHER_NAMES, call_for, names_in, word_for, words_for
from hookproof._scratch import scratch_folder
from hookproof._statements.emitter import Line
from hookproof._suspects import Locator
from hookproof._virtual import take_race

# A report gives the versions of those of these that the network uses.
PACKAGES = ("torch", "transformers", "diffusers", "accelerate", "peft", "timm", "torchvision")
BYTES_FOR_A_RESULT = 512
# A model that a library still holds at a freeze is never collected, so freezes are rare.
MODELS_BETWEEN_FREEZES = 16


def keep_freed_memory() -> None:
    """Each program allocates the same large tensors. New pages for them would triple its time."""
    trim_threshold, most_mappings = -1, -4  # These are glibc's numbers for the two settings.
    ctypes.CDLL(None).mallopt(most_mappings, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def leaves_of(toggle: Toggle) -> list[str]:
    return [OTHER_NAMES.get(name, name) for name in names_in(toggle.leaves)]


def describe_toggle(name: str, toggle: Toggle) -> dict[str, Any]:
    # Any other toggle may keep weights of its own, which a load cannot be expected to reach.
    is_plain = not (
        toggle.changes_output
        or toggle.reference
        or toggle.rtol
        or toggle.atol
        or lines.moves(toggle)
    )
    return {
        "name": word_for(name),
        "title": name.encode(errors="replace"),
        "can_disable": toggle.disable is not None,
        "changes_output": bool(toggle.changes_output or toggle.reference),
        "has_reference": toggle.reference is not None,
        "wraps": bool(toggle.wraps),
        "moves": lines.moves(toggle),
        "offloads_parameters": bool(toggle.offloads),
        "offloads_buffers": bool(toggle.offloads) and toggle.offloads != "parameters",
        "trains": bool(toggle.trains),
        "saves": bool(toggle.saves) and toggle.reference is None,
        "loads": bool(toggle.saves) and is_plain,
        "needs": [word_for(other) for other in names_in(toggle.needs)],
        "excludes": [word_for(other) for other in names_in(toggle.excludes)],
        "leaves": [LEAVES[name] for name in leaves_of(toggle)],
        "rtol": float(toggle.rtol),
        "atol": float(toggle.atol),
        "options": {option: words_for(list(choices)) for option, choices in toggle.options.items()},
    }


def describe(net: Network, facts: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of NetworkInfo. `facts` has those that were measured or declared."""
    toggles = [describe_toggle(n, t) | facts["toggles"].get(n, {}) for n, t in net.toggles.items()]
    registries = {}
    for name in ("torch", *(toggle["registry"] for toggle in toggles if toggle.get("registry"))):
        adapters = importlib.import_module(f"{SHIPPED[name].package}.adapter")
        registries[name] = getattr(adapters, SHIPPED[name].adapter)
    calls = [{"name": word_for(name)} for name in net.calls]
    declared = {"calls": calls, "can_save": True, "allows_threads": bool(net.threads)}
    return {**declared, "registries": registries, **facts, "toggles": toggles}


def start_worker(device: str, scratch: str) -> Any:
    """Sets up a process that will run networks, and returns its device."""
    import torch

    warnings.simplefilter("ignore")
    strays.listen()
    keep_freed_memory()
    tempfile.tempdir = scratch
    opened = open_device(device)
    # The backward pass then works in any fork, and a probe sees what it calls.
    torch.autograd.set_multithreading_enabled(False)
    gc.freeze()
    return opened


class NetworkSubject:
    """One program's model. It is built at the first line, so that a failure there is a finding."""

    modules_seen = 0
    closed = 0

    def __init__(self, state: State, facts: dict[str, Any]) -> None:
        self._state, self._facts = state, facts

    def perform(self, line: str) -> bool:
        state = self._state
        name, arguments, keywords = call_for(Line(**json.loads(line)), state.net, self._facts)
        state.results = {}
        if state.side.model is None:
            take_race()
            lines.build(state)
        try:
            getattr(lines, name)(state, *arguments, **keywords)
        except Refused:
            return False
        return True

    def take_observations(self) -> list[list[bytes]]:
        taken = [[text.encode(errors="replace") for text in each] for each in observations]
        observations.clear()
        return taken

    def take_results(self) -> tuple[object, int]:
        """Returns the latest line's results, and about how many bytes they hold."""
        values = [value for named in self._state.results.values() for value in named.values()]
        distinct = {
            id(value): getattr(value, "nbytes", 0)
            for value in values
            if not isinstance(value, type)
        }
        return self._state.results, sum(distinct.values()) + BYTES_FOR_A_RESULT * len(values)

    def compare(self, twin: Any, rtol: float, atol: float) -> list[list[bytes]]:
        found = lines.differences(twin, self._state.results, rtol, atol)
        return [[text.encode(errors="replace") for text in difference] for difference in found]

    def close(self) -> None:
        state = self._state
        for _ in range(2 if state.spare else 1):
            lines.disable_all(state)
            lines.swap(state)
        for folder in state.folders:
            folder.cleanup()
        vars(state).update(vars(State(state.net, state.device)))
        gc.collect()  # A hooked model is full of cycles, and may be large.
        # What has been imported or cached by now would otherwise slow every later collection.
        NetworkSubject.closed += 1
        if len(sys.modules) > self.modules_seen or self.closed % MODELS_BETWEEN_FREEZES == 0:
            NetworkSubject.modules_seen = len(sys.modules)
            gc.freeze()
        strays.raise_first()


class NetworkLibrary:
    def __init__(self, net: Network) -> None:
        check_declaration(net)
        self.net = net
        self.locator = Locator()
        self.facts: dict[str, Any] = {"toggles": {}}
        # Holds every `tmp_path`, so that none is left behind by a worker that is killed.
        self._scratch = scratch_folder()

    def versions(self) -> dict[str, str]:
        return {name: version_of(name) for name in PACKAGES if name in sys.modules}

    def describe_networks(self) -> list[dict[str, Any]]:
        """The measured fields are there only after examine()."""
        return [describe(self.net, self.facts)]

    def prepare(self, family: str) -> None:
        """examine() has imported all that the network needs."""

    def examine(self, device: str, seconds: float) -> None:
        with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as output:

            def work() -> int:
                before = set(sys.modules)
                leaves = {name: leaves_of(toggle) for name, toggle in self.net.toggles.items()}
                try:
                    self.start(device)
                    facts = examine(self.net, self._device, seconds, leaves)
                except Unavailable as error:
                    facts = {"mistake": str(error)}
                pickle.dump((facts, [name for name in sys.modules if name not in before]), answer)
                answer.flush()
                return 0

            if status := run_in_child(work, output):
                how = (
                    f"crashed ({signal.strsignal(-status)})" if status < 0 else "ended the process"
                )
                output.seek(max(output.seek(0, os.SEEK_END) - 4000, 0))
                reject(f"a first use of it {how}.\n\n{output.read().decode(errors='replace')}")
            answer.seek(0)
            self.facts, imported = pickle.load(answer)
        if "mistake" in self.facts:
            raise Unavailable(self.facts["mistake"])
        # Otherwise each new worker would import these again.
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            for name in imported:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
        gc.freeze()

    def start(self, device: str) -> None:
        self._device = start_worker(device, self._scratch)

    def build_network(self, name: str) -> NetworkSubject:
        return NetworkSubject(State(self.net, self._device), self.facts)
