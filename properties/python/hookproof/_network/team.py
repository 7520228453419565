"""Starts the other ranks, and has them perform each line together with this process, rank 0.

They are forks of the worker, in its process group, so they end when it does. They serve one program
after another, until a line fails and may have left one of them waiting in a collective.
"""

import contextlib
import ctypes
import gc
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from hookproof._child import PR_SET_PDEATHSIG
from hookproof._errors import RankFailure, Unavailable, failure_on
from hookproof._network.ranks import (
    OtherRankEnded,
    Ranks,
    collectives,
    receive,
    send,
    use_the_loopback,
)
from hookproof._network.subject import NetworkSubject

# Makes a rank's subject, from a network's name and its tree.
Maker = Callable[[str, str, Ranks], NetworkSubject]
SECONDS_BETWEEN_REPORTS = 0.02
SECONDS_FOR_A_LAST_MESSAGE = 2


def is_a_lost_connection(error: BaseException | None) -> bool:
    while error and "gloo/transport" not in str(error):
        error = error.__cause__ or error.__context__
    return error is not None


class Team:
    """One process's part in a process group. `on_start` tells each process its rank."""

    def __init__(
        self, count: int, make: Maker, on_start: Callable[[int], None], backend: str
    ) -> None:
        self.ranks, self.is_over = Ranks(count), False
        self._children: list[int] = []
        # The engine's RankProgress, which another process reads after a hang.
        self._progress, self._is_busy = 0, False
        file = os.path.join(tempfile.mkdtemp(), "store")
        for rank in range(1, count):
            near, far = Pipe()
            if child := os.fork():
                far.close()
                self._children.append(child)
                self.ranks.links.append(near)
            else:
                self.ranks = Ranks(count, rank, [far])
                self._serve(make, lambda: self._join(file, backend, on_start))
        self._join(file, backend, on_start)

    def _join(self, file: str, backend: str, on_start: Callable[[int], None]) -> None:
        own, count = self.ranks.own, self.ranks.count
        use_the_loopback()
        on_start(own)
        store = dist.FileStore(file, count)  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=own, world_size=count)
        self._all = dist.GroupMember.WORLD
        self._alone = dist.new_subgroups(1)[0]
        dist.GroupMember.WORLD = None  # Programs on one process must not find a group.
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    def _report(self) -> None:
        if self._progress:
            count = 1 + collectives() + self.ranks.gathers if self._is_busy else 0
            (ctypes.c_uint64 * self.ranks.count).from_address(self._progress)[self.ranks.own] = (
                count
            )

    def _keep_reporting(self) -> None:
        while not self.is_over:
            time.sleep(SECONDS_BETWEEN_REPORTS)
            with contextlib.suppress(Exception):  # A group may be half made.
                self._report()

    @contextlib.contextmanager
    def working(self, alone: bool = False) -> Iterator[None]:
        """Makes the team's group the default one, or with `alone` a group of just this process."""
        dist.GroupMember.WORLD, self._is_busy = self._alone if alone else self._all, not alone
        self._report()
        try:
            yield
        finally:
            dist.GroupMember.WORLD, self._is_busy = None, False
            self._report()

    def _serve(self, make: Maker, join: Callable[[], None]) -> NoReturn:
        link = self.ranks.links[0]
        try:
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            gc.freeze()  # An earlier team's groups would wait for threads that a fork lacks.
            join()
            while order := receive(link):
                if order[0] == "build":
                    _, name, tree, self._progress, self.ranks.share_inputs = order
                    subject = make(name, tree, self.ranks)
                    continue
                with self.working():
                    result = getattr(subject, order[0])(*order[1:])
                send(link, "done", result, subject.refusal, subject.take_observations())
        except BaseException as error:
            if is_a_lost_connection(error):
                receive(link)  # Another rank is at fault, and rank 0 will hear of that one.
            elif isinstance(error, Unavailable):
                send(link, "error", Unavailable(str(error)))
            else:
                send(link, "error", failure_on(self.ranks.own, error))
        finally:
            os._exit(0)  # That frees any rank that waits for this one in a collective.

    def build(self, name: str, tree: str, progress: int, share_inputs: bool) -> None:
        self._progress, self.ranks.share_inputs = progress, share_inputs
        for link in self.ranks.links:
            send(link, "build", name, tree, progress, share_inputs)

    def together(self, subject: NetworkSubject, method: str, *arguments: Any) -> Any:
        """Calls the method on every rank. Returns rank 0's result, and adds what others saw."""
        try:
            for link in self.ranks.links:
                with contextlib.suppress(ConnectionError):  # Its missing answer will show that.
                    send(link, method, *arguments)
            with self.working():
                result = getattr(subject, method)(*arguments)
            for rank, link in enumerate(self.ranks.links, 1):
                answer = receive(link)
                if not answer or answer[:2] != ("done", result):
                    raise OtherRankEnded(rank, answer)
                subject.add_observations(rank, answer[3])
        except BaseException as error:
            failure = self._failure_behind(error)
            self.end()
            raise failure from None
        return result

    def _failure_behind(self, error: BaseException) -> BaseException:
        if is_a_lost_connection(error):
            for link in wait(self.ranks.links, SECONDS_FOR_A_LAST_MESSAGE)[:1]:
                assert isinstance(link, Connection)
                error = OtherRankEnded(1 + self.ranks.links.index(link), receive(link))
        if not isinstance(error, OtherRankEnded):
            return error if isinstance(error, Unavailable) else failure_on(0, error)
        rank, message = error.rank, error.message
        if message and message[0] == "error":
            failure: BaseException = message[1]
            return failure
        if message:
            refusal = message[2] if message[0] == "done" and message[1] is False else ""
            how = f"was alone in refusing the line ({refusal})" if refusal else "fell out of step"
        else:
            status = os.waitstatus_to_exitcode(os.waitpid(self._children.pop(rank - 1), 0)[1])
            how = (
                f"crashed ({signal.strsignal(-status)})"
                if status < 0
                else f"exited with status {status}"
            )
        return RankFailure(f"RankFailure: rank {rank} {how}", f"a rank {how.split()[0]}")

    def end(self) -> None:
        self.is_over, self._progress = True, 0
        for child in self._children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        for link in self.ranks.links:
            link.close()
        dist.GroupMember.WORLD = self._all
        dist.destroy_process_group()


class SubjectOnRanks:
    """Has the methods of a NetworkSubject. A twin is one process, in a group of its own."""

    def __init__(self, subject: NetworkSubject, team: Team, is_twin: bool) -> None:
        self._subject, self._team, self._is_twin = subject, team, is_twin

    def __getattr__(self, name: str) -> Any:
        return getattr(self._subject, name)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._team.is_over:
            return getattr(self._subject, method)(*arguments)
        if not self._is_twin:
            return self._team.together(self._subject, method, *arguments)
        with self._team.working(alone=True):
            return getattr(self._subject, method)(*arguments)

    def perform(self, text: str) -> Any:
        return self._call("perform", text)

    def close(self) -> None:
        self._call("close")


def backend_for(device: str, count: int) -> str:
    """NCCL needs a GPU for each rank. With fewer, the ranks share the first one through gloo."""
    has_enough = device == "cuda" and torch.cuda.device_count() >= count
    return "cpu:gloo,cuda:nccl" if has_enough else "gloo"
