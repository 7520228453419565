"""Runs hookproof commands on the installed diffusers, with patches applied in memory.

Usage: patched_diffusers.py LAUNCHER PATCH[,PATCH...] COMMAND...

Each command is one argument and must print JSON. They share one import of the library.
"""

import json
import os
import runpy
import sys
import tempfile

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


def break_weights():
    """A new fault: registering a hook nudges the module's weights."""
    register_hook = HookRegistry.register_hook

    def broken(self, hook, name):
        register_hook(self, hook, name)
        for parameter in self._module_ref.parameters():
            parameter.mul_(1.001)

    HookRegistry.register_hook = broken


def claim(reset_context, teardown):
    from hookproof import _engine, diffusers_subject

    diffusers_subject.Library.dialect = _engine.Dialect(
        getattr(_engine.ResetContext, reset_context), getattr(_engine.Teardown, teardown)
    )


def claim_context_is_kept():
    claim("keeps", "silent")


def claim_teardown():
    claim("clears", "detaches")


def run_in_child(main, command):
    with tempfile.TemporaryFile() as output:
        if (child := os.fork()) == 0:
            os.dup2(output.fileno(), 1)
            sys.argv[1:] = command.split()
            os._exit(main())
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return {"status": status, "report": json.load(output)}


if __name__ == "__main__":
    launcher, patches, *commands = sys.argv[1:]
    host = runpy.run_path(launcher)["main"]
    for patch in filter(None, patches.split(",")):
        globals()[patch]()
    print(json.dumps([run_in_child(host, command) for command in commands]))
