"""The installed accelerate's own add_hook_to_module, remove_hook_from_module and ModelHook."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from accelerate.hooks import ModelHook, SequentialHook, add_hook_to_module, remove_hook_from_module
from torch import nn

from hookproof import LIFECYCLE, Adapter, Probe

# The first call imports torch's compiler. Make it now, or the delay would look like a hang.
SequentialHook().pre_forward(None)


class ProbeHook(ModelHook):
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.no_grad = probe.has("nograd")

    def init_hook(self, module: nn.Module) -> nn.Module:
        self.probe.attach(module)
        return module

    def detach_hook(self, module: nn.Module) -> nn.Module:
        self.probe.detach(module)
        return module

    def pre_forward(self, module: nn.Module, *args: object, **kwargs: object) -> object:
        return self.probe.pre(module, args, kwargs)

    def post_forward(self, module: nn.Module, output: object) -> object:
        return self.probe.post(module, output)


def probes_in(hook: ModelHook | None) -> Iterator[Probe]:
    if isinstance(hook, SequentialHook):
        for member in hook.hooks:
            yield from probes_in(member)
    elif hook is not None:
        yield hook.probe


class Accelerate(Adapter):
    features: ClassVar = (
        *("pre", "post", "replace", "kwargs", "nograd", "attach", "recurse", "list"),
        *(*LIFECYCLE, "failing_detach", "pickle"),
    )
    dialect: ClassVar = {
        "order": "flat",
        "duplicate": "stacks",
        "removal": "all",
        "append": "reattaches",
        "edits": "unspecified",
    }
    packages = ("accelerate",)

    def add(self, module: nn.Module, name: str, probe: Probe) -> None:
        add_hook_to_module(module, ProbeHook(probe), append=not probe.has("replace"))

    def remove(self, module: nn.Module, name: str, recurse: bool) -> None:
        remove_hook_from_module(module, recurse=recurse)

    def list(self, module: nn.Module) -> Iterable[Probe]:
        return probes_in(getattr(module, "_hf_hook", None))
