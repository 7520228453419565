"""Says which bugs of bugs.toml and unread.toml are present in the libraries that this Python has.

Usage: python bench/truth/reproduce.py [NAME...]

Without names, it tries every bug. Each reproducer runs in its own fork, so the libraries are
imported once and no reproducer affects another. hookproof must be importable, because some
reproducers use its virtual device. Any exception counts as "present", so read the error when you
use an environment that bugs.toml does not name for that bug.
"""

import importlib
import inspect
import os
import sys
from collections.abc import Callable

LISTS = ("diffusers", "accelerate", "transformers", "peft", "unread")


def load_reproducers() -> dict[str, Callable[[], None]]:
    """Returns the public functions of the modules, by the name of their bug."""
    found = {}
    for kind in LISTS:
        module = importlib.import_module(f"reproducers.{kind}_bugs")
        for name, function in vars(module).items():
            own = inspect.isfunction(function) and function.__module__ == module.__name__
            if own and not name.startswith("_"):
                found[name.replace("_", "-")] = function
    return found


def run_in_fork(name: str, reproducer: Callable[[], None]) -> None:
    child = os.fork()
    if child == 0:
        try:
            reproducer()
            verdict = "absent"
        except Exception as error:
            verdict = "present: " + f"{type(error).__name__}: {error}".splitlines()[0]
        print(name, verdict, flush=True)
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        print(name, f"present: the process ended with code {code}", flush=True)


def main() -> None:
    # A thread pool does not survive a fork, and the models are too small to need one.
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"
    reproducers = load_reproducers()
    names = sys.argv[1:] or list(reproducers)
    if unknown := [name for name in names if name not in reproducers]:
        sys.exit(f"there is no reproducer for {', '.join(unknown)}")
    for name in names:
        run_in_fork(name, reproducers[name])


if __name__ == "__main__":
    main()
