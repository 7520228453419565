"""The Dask client behind --scheduler. It is compiled into the command, which runs it with -c.

It passes the messages of tasks.cpp on to the scheduler, and the tasks' news back. A message is a
map in MessagePack, after its size. One with `arguments` starts a task, and any other cancels it.
"""

import logging
import os
import signal
import socket
import struct
import sys
import threading
import time
import uuid
from typing import Any

try:
    import distributed
    import msgpack
except ImportError:
    sys.exit(f"hookproof: --scheduler needs Dask: {sys.executable} -m pip install distributed")

# All commands share one topic, because the scheduler keeps each topic's latest events forever.
TOPIC = "hookproof"
CONNECT_SECONDS = 10
MOST_ATTEMPTS = 10
SIZE = struct.Struct("N")

task_source, address, descriptor = sys.argv[1:]
link = socket.socket(fileno=int(descriptor))
sending = threading.Lock()
prefix = f"hookproof-{uuid.uuid4().hex}-"


def tell(message: bytes | dict[str, Any]) -> None:
    packed = message if isinstance(message, bytes) else msgpack.packb(message)
    with sending:
        link.sendall(SIZE.pack(len(packed)) + packed)


def pass_on(event: tuple[float, tuple[str, bytes]]) -> None:
    key, news = event[1]
    if key.startswith(prefix):
        tell(news)


def report_error(future: Any) -> None:  # noqa: ANN401
    if future.status == "error":
        tell({"failure": f"a task was lost too often. The last time, it {future.exception()}"})


def watch(client: Any) -> None:  # noqa: ANN401
    try:
        while True:
            tell({"threads": sum(client.nthreads().values())})
            time.sleep(0.5)
    except Exception as error:
        tell({"failure": f"the connection was lost ({error!r})"})


def serve() -> None:
    client = distributed.Client(address, timeout=CONNECT_SECONDS)
    logging.disable(logging.CRITICAL)  # A lost connection is reported once, without tracebacks.
    client.subscribe_topic(TOPIC, pass_on)
    threading.Thread(target=watch, args=[client], daemon=True).start()
    futures: dict[str, Any] = {}
    orders = link.makefile("rb")
    while size := orders.read(SIZE.size):
        packed = orders.read(*SIZE.unpack(size))
        order = msgpack.unpackb(packed, unicode_errors="surrogateescape")
        key = f"{prefix}{order['task']}"
        if "arguments" not in order:
            futures.pop(key).release()
            continue
        names = {"__name__": "hookproof_task", "given": (TOPIC, key, packed)}
        code = f"{task_source}\nTask(*given).run()"
        futures[key] = client.submit(exec, code, names, key=key, retries=MOST_ATTEMPTS - 1)
        futures[key].add_done_callback(report_error)


# After a signal to the whole process group, the command still collects what the tasks have.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
try:
    serve()
except Exception as error:
    tell({"failure": f"it cannot be reached ({error!r})"})
# Skip Dask's clean-up, which waits for the scheduler. The scheduler cancels the leftover tasks.
os._exit(0)
