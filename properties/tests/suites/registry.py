"""A user's library and its adapter, for the suites that test_surroundings.py runs."""

from typing import ClassVar

import hookproof

REMOVES = True
SPARE = None
SETTINGS = {"removes": True}


class Hook:
    def __init__(self, probe):
        self.probe = probe

    def __call__(self, module, args, output):
        return self.probe.post(module, output)


def unhook(handle):
    if REMOVES and SETTINGS["removes"]:
        handle.remove()


class Ours(hookproof.Adapter):
    features: ClassVar = ["post", "exceptions", "grad", "clone", "pickle", "pickle_hooks"]
    dialect: ClassVar = {"order": "flat", "duplicate": "stacks"}
    hook = Hook

    def __init__(self, modules):
        self.handles = {}

    def add(self, module, name, probe):
        handle = module.register_forward_hook(self.hook(probe))
        self.handles.setdefault((module, name), []).append(handle)

    def remove(self, module, name, recurse):
        for handle in self.handles.pop((module, name), ()):
            unhook(handle)
