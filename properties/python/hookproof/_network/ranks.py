"""What one program knows of the processes that perform it, and how those talk to each other.

They use pipes of their own, so that the process group carries only the subject's collectives.
"""

import contextlib
import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import torch.distributed as dist


class OtherRankEnded(Exception):
    """Rank 0 was waiting for a value, and got another message, or None if the rank has gone."""

    def __init__(self, rank: int, message: Any) -> None:
        self.rank, self.message = rank, message


def send(link: Connection, *message: Any) -> None:
    link.send_bytes(pickle.dumps(message))  # `send` would move tensors to shared memory.


def receive(link: Connection) -> Any:
    """Returns None if the other process has gone."""
    try:
        return pickle.loads(link.recv_bytes())
    except (EOFError, ConnectionError):
        return None


@dataclass
class Ranks:
    count: int = 1
    # This process's rank, or the one that a twin is playing.
    own: int = 0
    # Rank 0 has a link to each other rank, and any other has one to rank 0. A twin has none.
    links: list[Connection] = field(default_factory=list)
    gathers: int = 0
    share_inputs: bool = False

    @property
    def for_inputs(self) -> int:
        """The rank whose inputs a call gets."""
        return 0 if self.share_inputs else self.own

    @property
    def are_played(self) -> bool:
        """Whether this one process takes the part of each rank in turn."""
        return self.count > 1 and not (self.links or self.share_inputs)

    def gather(self, value: Any) -> list[Any]:
        """Returns the value of each rank. All of them must call this."""
        self.gathers += 1
        if self.own and self.links:
            send(self.links[0], "value", value)
            return [*receive(self.links[0])]
        values = [value]
        for rank, link in enumerate(self.links, 1):
            message = receive(link)
            if not message or message[0] != "value":
                raise OtherRankEnded(rank, message)
            values.append(message[1])
        for link in self.links:
            send(link, *values)
        return values


def collectives() -> int:
    """Returns how many collectives this process has begun, in all its groups."""
    groups: list[Any] = [*dist.distributed_c10d._world.pg_map]
    return sum(group._get_sequence_number_for_group() for group in groups)


def is_ddp(module: Any) -> bool:
    return isinstance(module, sys.modules["torch.nn.parallel"].DistributedDataParallel)


def is_sharded(module: Any) -> bool:
    return isinstance(module, getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ()))


@contextlib.contextmanager
def group_of_one() -> Iterator[None]:
    """Lets a declaration's functions be tried in one process."""
    use_the_loopback()
    store = dist.HashStore()  # type: ignore[attr-defined]
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        yield
    finally:
        dist.destroy_process_group()


def use_the_loopback() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
