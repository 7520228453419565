"""Runs the command in forks of a process that has imported the libraries, which saves seconds."""

import gc
import importlib
import os
import runpy
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


def warm_up(build: Path, *modules: str) -> None:
    runpy.run_path(str(build / "properties/python/launch.py"))
    for name in ("hookproof._network.library", "torch._dynamo", "accelerate", "peft", *modules):
        importlib.import_module(name)
    gc.freeze()


def run_each(commands: Iterable[Sequence[str]], jobs: int) -> Iterator[tuple[int, int, str, str]]:
    """Yields each command's number, exit status, output and errors, as it ends."""
    host = importlib.import_module("hookproof._catalogue").host
    left, running = [*enumerate(commands)][::-1], dict[int, int]()
    with tempfile.TemporaryDirectory() as top:
        while left or running:
            if left and len(running) < jobs:
                number, arguments = left.pop()
                (folder := Path(top, str(number))).mkdir()
                sys.stdout.flush()
                if not (child := os.fork()):
                    os.chdir(folder)
                    for stream in (1, 2):
                        os.dup2(os.open(str(stream), os.O_WRONLY | os.O_CREAT), stream)
                    os._exit(host(arguments))
                running[child] = number
                continue
            child, status = os.wait()
            number = running.pop(child)
            output, errors = (Path(top, str(number), name).read_text() for name in "12")
            yield number, os.waitstatus_to_exitcode(status), output, errors
