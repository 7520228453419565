"""A subject's networks, in the form that the engine calls."""

import contextlib
import ctypes
import functools
import gc
import importlib
import importlib.util
import json
import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import IO, Any

import torch

from hookproof import _changes
from hookproof._child import Deadlock, run_in_child
from hookproof._errors import INSTALLED, Unavailable, strays
from hookproof._model_code import ModelCode
from hookproof._models.copying import prepare_copies
from hookproof._models.declaring import quieten_libraries
from hookproof._network.blame import PACKAGE
from hookproof._network.configuring import with_switches
from hookproof._network.declaration import Network
from hookproof._network.derived import derived_of
from hookproof._network.describe import describe
from hookproof._network.examine import examine
from hookproof._network.facts import Facts
from hookproof._network.following import Follower
from hookproof._network.lines import LACKED
from hookproof._network.locating import ModelLocator
from hookproof._network.mistakes import check_declaration, reject
from hookproof._network.ranks import Ranks, group_of_one
from hookproof._network.state import State
from hookproof._network.subject import NetworkSubject
from hookproof._network.team import SubjectOnRanks, Team, backend_for
from hookproof._network.trial import Trial
from hookproof._registries.torch.network import open_device
from hookproof._scratch import scratch_folder
from hookproof._shipped import SHIPPED, version_of
from hookproof._statements.lines import Module
from hookproof._suspects import Locator
from hookproof._tracer import Tracer
from hookproof._virtual import library_file

# A report gives the versions of those of these that the networks use.
PACKAGES: tuple[str, ...] = (
    "torch",
    "transformers",
    "diffusers",
    "accelerate",
    "peft",
    "timm",
    "torchvision",
)
PACKAGES += ("torchao", "bitsandbytes")
SHOWN_BYTES_OF_OUTPUT = 4000
SLOW_IMPORTS = {
    "accelerate": "accelerate",
    "peft": "peft",
    "transformers": "transformers.modeling_utils",
}


def keep_freed_memory() -> None:
    """Each program allocates the same large tensors. New pages for them would triple its time."""
    trim_threshold, most_mappings = -1, -4  # These are glibc's numbers for the two settings.
    ctypes.CDLL(None).mallopt(most_mappings, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        yield


def import_for_forks(modules: Iterable[str]) -> None:
    """Otherwise each fork would import these again. One that needs them reports any error."""
    for module in modules:
        with quietly(), contextlib.suppress(Exception):
            importlib.import_module(module)


def imports_of(net: Network) -> list[str]:
    """Returns the slow imports that its ready-made toggles will make."""
    functions = (getattr(its.enable, "func", its.enable) for its in net.toggles.values())
    homes = {getattr(function, "__module__", "") for function in functions}
    return [module for name, module in SLOW_IMPORTS.items() if f"hookproof.toggles.{name}" in homes]


def how_it_ended(status: int, log: IO[bytes]) -> str:
    """Says why the fork that measures a network ended early. `log` is that of its Trial."""
    log.seek(0)
    step, _, stack = log.read().decode(errors="replace").partition("\0")
    step = step or "a first use of it"
    if stack:
        frames = [line for line in stack.splitlines()[1:] if f"{PACKAGE}/_" not in line]
        return "\n".join(
            [f"{step} did not end. If it is only slow, raise --hang-seconds.\n", *frames]
        )
    if status == -signal.SIGTERM:
        return (
            f"{step} waits for a thread that does not exist. hookproof runs each program in a "
            "fork, which has none of the threads that were started earlier. Start a process group, "
            "a pool or a thread inside `build` or a toggle, and not as the file is imported."
        )
    return (
        f"{step} crashed ({signal.strsignal(-status)})."
        if status < 0
        else f"{step} ended the process."
    )


def adapter_of(registry: str) -> object:
    adapters = importlib.import_module(f"{SHIPPED[registry].package}.adapter")
    return getattr(adapters, SHIPPED[registry].adapter)


class Networks:
    """`profiles` gives the profile that draws each network, or "" for one that nothing draws.

    A subject's only network has the name "". `packages` are the libraries that the networks use,
    the one under test first, if those are known before a model is built.

    With `is_brief`, each toggle is only tried alone, in a process that is there for this network.
    With `is_for_forks`, the network only warms the process up for the forks of a sweep.
    """

    def __init__(
        self,
        nets: Mapping[str, Network],
        profiles: Mapping[str, str],
        packages: Collection[str] = (),
        is_brief: bool = False,
        is_for_forks: bool = False,
    ) -> None:
        for net in nets.values():
            check_declaration(net)
        self.nets = {name: with_switches(net, {}) for name, net in nets.items()}
        self.profiles = profiles
        self._packages = [name for name in packages if importlib.util.find_spec(name)]
        self.facts = {name: Facts() for name in nets}
        derived = derived_of(nets[""]) if "" in nets else None
        self.locator = Locator(
            self._packages[:1], self._packages[1:], suspects_the_model="" in nets
        )
        if derived:
            compares_lines = not is_brief or bool(_changes.markers)
            self.locator = ModelLocator(self._packages, derived, compares_lines)
        self.locator.follower = Follower()
        self.tracer = Tracer(self.locator.is_under_test, follows_steps=False)
        self.is_brief, self.is_for_forks = is_brief, is_for_forks
        # Holds every `tmp_path`, so that none is left behind by a worker that is killed.
        self._scratch = scratch_folder()
        self._most_ranks = max((net.rank_count for net in nets.values()), default=1)
        self._team: Team | None = None

    def versions(self) -> dict[str, str]:
        needed = [its._requires for net in self.nets.values() for its in net.toggles.values()]
        used = ["torch", *self._packages, *needed] if self._packages else sys.modules
        return {name: version_of(name) for name in PACKAGES if name in used}

    def describe(self) -> list[tuple[str, Collection[str], dict[str, object]]]:
        """Returns each network's fields as JSON, the lines that it lacks, and its registries."""
        described: list[tuple[str, Collection[str], dict[str, object]]] = []
        for name, net in self.nets.items():
            used = [facts.registry for facts in self.facts[name].toggles.values() if facts.registry]
            registries = {registry: adapter_of(registry) for registry in ("torch", *used)}
            fields = describe(name, self.profiles[name], net, self.facts[name])
            described.append((fields, LACKED, registries))
        return described

    def prepare(self) -> None:
        """Imports the libraries here, so that no worker has to."""
        for name in self._packages:
            try:
                with quietly():
                    importlib.import_module(name)
            except Exception as error:
                raise Unavailable(
                    f"{name} is installed, but cannot be imported: {error}"
                ) from error
        if self._packages:
            quieten_libraries()  # For good.

    def start(self, device: str) -> None:
        """Sets up a process that will run networks."""
        self._set_up(device)
        if device == "cuda" and self._most_ranks > 1:
            self._team_of(self._most_ranks)  # No fork can use CUDA once it has started.
        else:
            self._open_device()

    def _open_device(self, rank: int = 0) -> None:
        if "nccl" in backend_for(self._device_name, self._most_ranks) and self._most_ranks > 1:
            torch.cuda.set_device(rank)
        self.device = open_device(self._device_name)
        gc.freeze()

    def _team_of(self, count: int) -> Team:
        if self._team and self._team.ranks.count != count and not self._team.is_over:
            self._team.end()
        if not self._team or self._team.is_over:
            backend = backend_for(self._device_name, count)
            self._team = Team(count, self._subject_for, self._open_device, backend)
        return self._team

    def _set_up(self, device: str) -> None:
        warnings.simplefilter("ignore")
        strays.listen()
        keep_freed_memory()
        tempfile.tempdir, self._device_name = self._scratch, device
        if device != "cuda" and (self._most_ranks > 1 or self.is_brief or self.is_for_forks):
            # A fork of this process can run backward passes only if the first one came before any
            # accelerator. `_forking.py` explains that.
            torch.set_num_threads(1)
            with torch.enable_grad():
                torch.ones(1, requires_grad=True).sum().backward()  # type: ignore[no-untyped-call]
        # The backward pass then works in any fork, and a probe sees what it calls.
        torch.autograd.set_multithreading_enabled(False)
        # torch documents that any hook turns this path off, and it pads and rounds in its own way.
        torch.backends.mha.set_fastpath_enabled(False)

    def _start_for_measuring(self, device: str, may_fall_back: bool) -> None:
        self._set_up(device)
        try:
            self._open_device()
        except Unavailable:
            # The search then runs on the CPU too, or says that it cannot run.
            if not may_fall_back:
                raise
            self._device_name = "cpu"
            self._open_device()

    def _facts_of(self, name: str, seconds: float, log: IO[bytes]) -> Facts:
        checks = not (name or derived_of(self.nets[name]))
        with group_of_one() if self.nets[name].rank_count > 1 else contextlib.nullcontext():
            return examine(Trial(self.nets[name], self.device, seconds, checks, log), self.is_brief)

    def _examine_in_place(self, device: str, seconds: float) -> None:
        """This saves a fork, and the later forks find torch's and the libraries' caches filled."""
        self.start(device)
        with tempfile.TemporaryFile() as log, quietly():
            self.facts[""] = self._facts_of("", seconds, log)
        gc.freeze()

    def _measure(
        self, names: list[str], device: str, seconds: float, answers: IO[bytes], log: IO[bytes]
    ) -> int:
        """Runs in a fork. It answers for each network in turn, in case the next one crashes."""
        known = set(sys.modules)
        for name in names:
            answer: Facts | str
            try:
                if name == names[0]:
                    self._start_for_measuring(device, may_fall_back=bool(name))
                answer = self._facts_of(name, seconds, log)
            except Exception as error:
                if not name and not isinstance(error, Unavailable):
                    raise
                answer = str(error)
            pickle.dump((answer, [each for each in sys.modules if each not in known]), answers)
            answers.flush()
            known = set(sys.modules)
        return 0

    def examine(self, names: Collection[str], device: str, seconds: float) -> None:
        """A network that fails among several is left to the search, which will meet that fault."""
        has_gpu = device == "cuda" or torch.cuda.is_available() or torch.xpu.is_available()
        if (self.is_brief or self.is_for_forks) and not has_gpu:
            return self._examine_in_place(device, seconds)
        ordered = [name for name in self.nets if name in names]
        with quietly():
            for name in ordered:
                prepare_copies(self.nets[name].build)
                import_for_forks(imports_of(self.nets[name]))
        if device == "virtual":
            with contextlib.suppress(Unavailable):  # The fork meets it again, and deals with it.
                library_file()
        with contextlib.ExitStack() as stack:
            answers, output, log = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
            work = functools.partial(self._measure, ordered, device, seconds, answers, log)
            status = run_in_child(work, output, is_stuck=Deadlock() if "" in names else None)
            how = how_it_ended(status, log)
            output.seek(max(output.seek(0, os.SEEK_END) - SHOWN_BYTES_OF_OUTPUT, 0))
            if status and "" in names:
                reject(f"{how}\n\n{output.read().decode(errors='replace')}".rstrip())
            answers.seek(0)
            for name in ordered:
                answer, imported = pickle.load(answers) if answers.peek(1) else (how, [])
                self._take(name, answer, imported)
        if "" in names and self.tracer.available:
            self._watch_the_model()
        gc.freeze()

    def _watch_the_model(self) -> None:
        classes, derived = self.facts[""].classes, derived_of(self.nets[""])
        own = [file for file in classes if derived and file.startswith(derived.sources)]
        # A user's model may be made of a library's parts, or be a library's model.
        own = own or [file for file in classes if not file.startswith(INSTALLED)] or [*classes][:1]
        self.tracer.model = ModelCode(classes, own)

    def _take(self, name: str, answer: Facts | str, imported: list[str]) -> None:
        if isinstance(answer, Facts):
            self.facts[name] = answer
        elif not name:
            raise Unavailable(answer)
        else:
            cause = answer.partition("\n")[0]
            unchecked = f"gradients and probes, since a first use failed ({cause})"
            self.facts[name].not_compared = [unchecked]
        import_for_forks(imported)

    def _subject_for(
        self, name: str, tree: str, ranks: Ranks, is_twin: bool = False
    ) -> NetworkSubject:
        modules: list[Any] = [Module(**module) for module in json.loads(tree)]
        state = State(self.nets[name], self.device, self.facts[name], modules, ranks, is_twin)
        return NetworkSubject(state, self.tracer, self.locator.follower)

    def build_network(
        self, name: str, tree: str, ranks: int, progress: int, share_inputs: bool
    ) -> object:
        """`progress` is the address of the engine's RankProgress, or zero for a twin."""
        is_twin = not progress
        if ranks == 1:
            return self._subject_for(name, tree, Ranks(), is_twin)
        team = self._team_of(ranks)
        if not is_twin:
            team.build(name, tree, progress, share_inputs)
        own = Ranks(ranks, share_inputs=share_inputs) if is_twin else team.ranks
        return SubjectOnRanks(self._subject_for(name, tree, own, is_twin), team, is_twin)
