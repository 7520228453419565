"""torch's code for the autograd and compile lines."""

from collections.abc import Collection
from typing import ClassVar

from hookproof._statements.autograd import Autograd, tensor
from hookproof._statements.compiled import Compiled
from hookproof._statements.emitter import Line, refusable


class TorchAutograd(Autograd):
    words = (*Autograd.words, "checkpoint", "by", "watch-module")
    dialect = ("hooked-output-is-fixed", "view-hooks-stay-behind")
    mutates = False

    def pack(self, line: Line) -> str:
        self.mutates |= line["by"] == "mutation"
        return super().pack(line)

    def assign(self, line: Line, value: str) -> str:
        code = super().assign(line, value)
        return refusable(code) if self.mutates else code

    def inplace(self, line: Line) -> str:
        return f"{tensor(line)}.mul_(2)"


class TorchCompiled(Compiled):
    words = (*Compiled.words, "guard")
    dialect = ("empty-tables-are-unguarded",)
    base = "torch.nn.Module"
    registers: ClassVar = {"pre": "register_forward_pre_hook", "post": "register_forward_hook"}

    def guard(self, line: Line) -> str:
        return f"{self.definition()}torch._dynamo.config.skip_nnmodule_hook_guards = False"

    @classmethod
    def supported(cls) -> Collection[str]:
        """Returns nothing if torch.compile rejects this Python, as torch 2.5 rejects 3.13."""
        import torch

        try:
            # With no model it only checks the interpreter, and imports no compiler.
            torch.compile(backend="eager")
        except RuntimeError:
            return ()
        return super().supported()
