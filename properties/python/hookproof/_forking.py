"""Finds out whether a fork of this process can still use torch as a check needs to.

torch starts autograd's threads once, at the first backward pass, for the devices that it has then:

- If it had no accelerator, a fork can run backward passes. A device that the fork adds has no
  thread, but works if autograd is told to use the calling thread.
- If it had one, every backward pass in a fork is refused.

CUDA, once started, cannot be used in a fork either.
"""

import enum
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from hookproof import _virtual
from hookproof._child import run_in_child
from hookproof._errors import Unavailable

# A trial takes well under a second, unless it is the first to compile the virtual device.
TRIAL_SECONDS = 900


class Way(enum.IntEnum):
    """How to start the check. Each value is also a trial's exit status."""

    FORK = 0
    FORK_WITHOUT_AUTOGRAD_THREADS = 10
    FRESH_INTERPRETER = 11


@dataclass(frozen=True)
class Needs:
    """What a check may ask of torch."""

    devices: Sequence[str]
    backward: bool
    # torch.compile and the offloaders look at CUDA whichever device they are given.
    may_touch_cuda: bool


def use_no_autograd_threads() -> None:
    import torch

    torch.autograd.set_multithreading_enabled(False)


def _exists(device: str) -> bool:
    """Whether the device is available. If not, the check reports that, however it is started."""
    import torch

    if device != "virtual":
        return device == "cpu" or (device == "cuda" and torch.cuda.is_available())
    try:
        _virtual.library()
    except Unavailable:
        return False
    return True


def _use(device: str, backward: bool) -> None:
    import torch

    where = _virtual.virtual_device() if device == "virtual" else torch.device(device)
    with torch.enable_grad():
        value = (torch.ones(1, device=where, requires_grad=True) * 2).sum()
        if backward:
            torch.autograd.backward(value)


def _trial(needs: Needs) -> Way:
    """Tries torch in a throwaway fork. Prints the reason if the check cannot run in a fork."""
    import torch

    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # As the command does.
    torch.set_num_threads(1)

    def refuse(cause: str) -> Way:
        os.write(1, f"\n{cause}".encode())
        return Way.FRESH_INTERPRETER

    if (needs.may_touch_cuda or "cuda" in needs.devices) and torch.cuda._is_in_bad_fork():
        return refuse("this process has started CUDA, which a fork cannot use")
    if "cuda" in needs.devices and _virtual.has_started():
        return refuse("this process has loaded the virtual device, which takes CUDA's place")
    devices = [device for device in needs.devices if _exists(device)]
    try:
        for device in devices:
            _use(device, backward=False)
    except Exception as error:
        return refuse(f"a fork cannot use the {device} device ({_first_line(error)})")
    for way in (Way.FORK, Way.FORK_WITHOUT_AUTOGRAD_THREADS):
        try:
            for device in devices:
                _use(device, needs.backward)
            return way
        except Exception as error:
            cause = _first_line(error)
            use_no_autograd_threads()
    return refuse(f"a fork cannot run a backward pass ({cause})")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__


def choose_way(needs: Needs) -> tuple[Way, str]:
    """Prefers a fork. Also returns the reason if a fresh interpreter is needed instead."""
    if "torch" not in sys.modules:
        return Way.FORK, ""
    with tempfile.TemporaryFile() as output:
        status = run_in_child(lambda: _trial(needs), output, TRIAL_SECONDS)
        output.seek(0)
        last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status not in tuple(Way):
        return Way.FRESH_INTERPRETER, f"a trial of torch in a fork ended with status {status}"
    return Way(status), last_line if status == Way.FRESH_INTERPRETER else ""
