"""Joins an Adapter to real modules, in the form that the engine calls."""

from __future__ import annotations

import contextlib
import copy
import gc
import importlib
import io
import json
import pickle
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from hookproof._adapter import Adapter
from hookproof._appearance import ObservedChange
from hookproof._engine import Layer, Probe
from hookproof._errors import PlannedError, Unavailable, strays
from hookproof._shipped import Shipped, version_of
from hookproof._statements.lines import Module, Performer
from hookproof._suspects import Locator, folders_of
from hookproof._tracer import Tracer

if TYPE_CHECKING:
    from hookproof._network.library import Networks
    from hookproof._registries.torch.network import Network, Twins

T = TypeVar("T")

YOUNG_OBJECTS_BETWEEN_COLLECTIONS = 20_000

METHODS = {
    "state": ("reset", "context"),
    **{name: (name,) for name in ("list", "find", "context_scope", "hook_scope")},
}


def through_pickle(value: T) -> T:
    """Pickles the value and loads it again. The copy shares the engine's probes and layers."""
    kept: list[object] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            if not isinstance(obj, Layer | Probe):
                return None
            kept.append(obj)
            return len(kept) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: int) -> object:
            return kept[pid]

    file = io.BytesIO()
    Pickler(file).dump(value)
    loaded: T = Unpickler(io.BytesIO(file.getvalue())).load()
    kept.clear()
    return loaded


class Subject:
    """One registry on one set of modules, which it knows by index.

    For an operation that needs no help from here, the engine calls `adapter` itself.
    """

    def __init__(
        self, network: Network, adapters: Sequence[Adapter], twins: Sequence[Twins], side: bool
    ) -> None:
        self._network = network
        self.modules = [*network.modules]
        self._adapters = adapters
        self.adapter = adapters[0]
        self._all_twins = twins
        self._twins = twins[side]
        self.second = Subject(network, adapters[1:], twins, side) if adapters[1:] else None

    def _is_refusal(self, error: Exception) -> bool:
        return isinstance(error, self.adapter.refusal or ()) and not isinstance(error, PlannedError)

    def add(self, index: int, name: str, probe: Probe) -> bool:
        try:
            self.adapter.add(self.modules[index], name, probe)
        except Exception as error:
            if not self._is_refusal(error):
                raise
            return False
        return True

    def call(self, index: int, number: int, key: int) -> tuple[int, bool]:
        return self._network.call(index, number, key, self._twins)

    def list(self, index: int) -> Iterable[Probe]:
        return tuple(self.adapter.list(self.modules[index]))

    def in_context(self, index: int, name: str, body: Callable[[], None]) -> None:
        with self.adapter.context_scope(self.modules[index], name):
            body()

    def with_hook(self, index: int, name: str, probe: Probe, body: Callable[[], None]) -> bool:
        module = self.modules[index]
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.adapter.hook_scope(module, name, probe))
            except Exception as error:
                if not self._is_refusal(error):
                    raise
                return False
            body()
        return True

    def reload(self, index: int) -> bool:
        return self._network.reload(index, self._twins, self.adapter.wrap)

    def left_behind(self) -> ObservedChange | None:
        return self._network.appearance.first_change()

    def wrong_gradient(self) -> ObservedChange | None:
        return self._network.wrong_gradient(self._twins)

    def clone(self, layers: Sequence[Layer], saved: bool) -> Subject:
        both = self._network, self._adapters
        network, adapters = through_pickle(both) if saved else copy.deepcopy(both)
        network.become(layers, self._all_twins[layers[0].side])
        return Subject(network, adapters, self._all_twins, layers[0].side)

    def close(self) -> None:
        if not vars(self):
            return
        detaches = self.adapter.dialect.get("teardown") == "detaches"
        try:
            if self.second:
                self.second.close()
            self.adapter.close()
        finally:
            vars(self).clear()
        if detaches:  # Modules and hooks form cycles, so only the collector frees them.
            gc.collect()
        strays.raise_first()


def check_declaration(adapter: type[Adapter]) -> None:
    if isinstance(adapter.features, str) or isinstance(adapter.packages, str):
        raise Unavailable(f"{adapter.__name__}'s features and packages are lists, not strings")
    needed = [method for feature in adapter.features for method in METHODS.get(feature, ())]
    for method in ("add", "remove", *needed):
        if getattr(adapter, method) is getattr(Adapter, method):
            raise Unavailable(f"{adapter.__name__} needs the method {method}, for its features")


class Library:
    """The library under test, with the methods that the engine calls."""

    def __init__(
        self,
        adapter: type[Adapter],
        framework: Shipped,
        networks: Networks | None,
        has_statements: bool,
    ) -> None:
        self.networks = networks
        self._modules = importlib.import_module(f"{framework.package}.network")
        self.adapter = adapter
        self._performers: dict[str, type[Performer]] = {}
        if has_statements:
            statements = importlib.import_module(f"{framework.package}.statements")
            self._performers = {each.family: each for each in statements.PERFORMERS}
        self._classes = [adapter, adapter.second] if adapter.second else [adapter]
        for cls in self._classes:
            check_declaration(cls)
        packages = [framework.name, *(name for cls in self._classes for name in cls.packages)]
        self.versions = {name: version_of(name) for name in packages}
        self.versions |= networks.versions() if networks else {}
        own = [*self._modules.HOOK_CODE, adapter.__module__]
        folders = folders_of(packages[1:] or own)
        self.tracer = Tracer(lambda file: file.startswith(folders))
        self.locator = networks.locator if networks else Locator(packages[1:] or own)
        # Otherwise each full collection would touch all of torch, and copy its pages in a worker.
        gc.freeze()

    def start(self, device: str) -> None:
        # The same warning would otherwise be printed for thousands of programs.
        warnings.simplefilter("ignore")
        strays.listen()
        if self.networks:  # They may have to fork ranks before the device is opened.
            self.networks.start(device)
        self._device = self._modules.open_device(device)
        self._twins = [self._modules.Twins(self._device, seed) for seed in (0, 1)]
        # Most objects then meet the collector only once, after their program has ended.
        gc.set_threshold(YOUNG_OBJECTS_BETWEEN_COLLECTIONS)
        gc.freeze()

    def build(self, layers: Sequence[Layer]) -> Subject:
        gc.collect(0)  # The last program's objects are still in the processor's cache.
        network = self._modules.Network(layers, self._twins[0], self.adapter.wrap)
        adapters = [cls(network.modules) for cls in self._classes]
        network.remember()
        return Subject(network, adapters, self._twins, False)

    def words(self) -> list[str]:
        return [word for each in self._performers.values() for word in each.supported()]

    def statement_dialect(self) -> list[str]:
        return [flag for each in self._performers.values() for flag in each.dialect]

    def prepare(self, family: str) -> None:
        if family == "network" and self.networks:
            self.networks.prepare()
        else:
            self._performers[family].prepare()
        gc.freeze()

    def build_for(self, family: str, modules: str) -> Performer:
        declared = [Module(**module) for module in json.loads(modules)]
        return self._performers[family](declared, self._device)

    def set_grad(self, enabled: bool) -> None:
        self._modules.set_grad_enabled(enabled)

    def collect(self) -> None:
        # A finaliser that one pass runs may free more for the next.
        for _ in range(3):
            if gc.collect() == 0:
                return
