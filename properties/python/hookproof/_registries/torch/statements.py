"""torch's part of the autograd and compile lines."""

import importlib
from collections.abc import Collection
from typing import Any, ClassVar

import torch
from torch import nn
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

from hookproof._statements.autograd import Autograd
from hookproof._statements.compiled import Compiled
from hookproof._statements.lines import Line, Module, Performer


class InTorch(Performer):
    def __init__(self, modules: list[Module], device: Any) -> None:
        torch.set_grad_enabled(True)
        super().__init__(modules, device)

    def leaf(self, value: float) -> torch.Tensor:
        return torch.tensor([[value]], dtype=torch.float64, device=self.device, requires_grad=True)

    def linear(self, weight: float) -> nn.Module:
        layer = nn.Linear(1, 1, bias=False)
        layer.weight = nn.Parameter(self.leaf(weight).detach())
        return layer

    def clear_gradient(self, tensor: torch.Tensor) -> None:
        tensor.grad = None


class TorchAutograd(InTorch, Autograd):
    words = (*Autograd.words, "checkpoint", "by", "watch-module")
    dialect = ("hooked-output-is-fixed", "view-hooks-stay-behind")
    saved_tensors_hooks = saved_tensors_hooks

    def is_refusal(self, error: Exception) -> bool:
        return "pack hook is modifying its input in place" in str(error)

    def packing_scope(self, line: Line) -> Any:
        if line["by"] == "mutation":
            return saved_tensors_hooks(lambda x: x.add_(1).detach(), lambda x: x)
        return save_on_cpu() if line["by"] == "host" else super().packing_scope(line)

    def apply(self, line: Line) -> None:
        if not line["checkpoint"]:
            return super().apply(line)
        layer = self.layers[line.module]
        self.tensors[line["result"]] = checkpoint(layer, self.tensor(line), use_reentrant=False)

    def inplace(self, line: Line) -> None:
        self.tensor(line).mul_(2)


class TorchCompiled(InTorch, Compiled):
    """Dynamo and AOTAutograd handle hooks, so Inductor is not used."""

    words = (*Compiled.words, "guard")
    dialect = ("empty-tables-are-unguarded",)
    base = nn.Module
    registers: ClassVar = {"pre": "register_forward_pre_hook", "post": "register_forward_hook"}
    skips_guards: ClassVar[bool]

    def __init__(self, modules: list[Module], device: Any) -> None:
        super().__init__(modules, device)
        torch._dynamo.config.skip_nnmodule_hook_guards = self.skips_guards

    @classmethod
    def supported(cls) -> Collection[str]:
        """Returns nothing if torch.compile rejects this Python, as torch 2.5 rejects 3.13."""
        try:
            # With no model it only checks the interpreter, and imports no compiler.
            torch.compile(backend="eager")
        except RuntimeError:
            return ()
        return cls.words

    @classmethod
    def prepare(cls) -> None:
        cls.skips_guards = importlib.import_module("torch._dynamo").config.skip_nnmodule_hook_guards

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, torch._dynamo.exc.Unsupported | torch._dynamo.exc.UserError)

    def compiled(self, given: Any, whole: bool) -> Any:
        torch.compiler.reset()
        return torch.compile(given, backend="aot_eager", fullgraph=whole)

    def guard(self, line: Line) -> None:
        torch._dynamo.config.skip_nnmodule_hook_guards = False


PERFORMERS = (TorchAutograd, TorchCompiled)
