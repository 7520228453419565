"""Runs the hookproof command on the installed diffusers, with patches applied in memory.

Usage: patched_diffusers.py LAUNCHER PATCH[,PATCH...] ARGUMENTS...
"""

import runpy
import sys

from diffusers.hooks.hooks import HookRegistry, StateManager


def fix_splice():
    """The next newer hook keeps its around callback, and gets a new link inward."""
    remove_hook = HookRegistry.remove_hook

    def fixed(self, name, recurse=True):
        order = self._hook_order
        outer = self._fn_refs[order.index(name) + 1] if name in order[:-1] else None
        around = outer.forward if outer and outer.original_forward else None
        remove_hook(self, name, recurse)
        if around:
            outer.original_forward, outer.forward = outer.forward, around

    HookRegistry.remove_hook = fixed


def fix_child_cache():
    """Descendants are looked for each time."""
    get_child_registries = getattr(HookRegistry, "_get_child_registries", None)

    def fixed(self):
        self._child_registries_cache = None
        return get_child_registries(self)

    HookRegistry._get_child_registries = fixed


def break_reset():
    """A new fault: reset forgets the context but keeps the states."""
    StateManager.reset = lambda self: self.set_context(None)


if __name__ == "__main__":
    launcher, patches = sys.argv[1:3]
    for patch in patches.split(","):
        globals()[patch]()
    del sys.argv[1:3]
    runpy.run_path(launcher, run_name="__main__")
