from torch import nn

import hookproof


class Hookable(nn.Module):
    """The library under test: named hooks on a module's output."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.hooks = inner, {}

    def hook(self, name, function):
        if name in self.hooks:
            raise KeyError(name)
        self.hooks[name] = function

    def unhook(self, name):
        self.hooks.pop(name, None)

    def forward(self, x):
        x = self.inner(x)
        for function in list(self.hooks.values()):
            x = function(self, x)
        return x


class Hook:
    def __init__(self, probe):
        self.probe = probe

    def __call__(self, module, output):
        return self.probe.post(module, output)


class Ours(hookproof.Adapter):
    features = ["post", "list", *hookproof.LIFECYCLE]
    dialect = {"order": "flat", "edits": "per_phase"}
    refusal = KeyError
    wrap = Hookable

    def add(self, module, name, probe):
        module.hook(name, Hook(probe))

    def remove(self, module, name, recurse):
        module.unhook(name)

    def list(self, module):
        return [hook.probe for hook in module.hooks.values()]
