"""Which library has which rigs."""

from collections.abc import Collection

from hookproof._rigs.autograd import PaddleAutograd, TorchAutograd
from hookproof._rigs.compiled import PaddleCompiled, TorchCompiled
from hookproof._rigs.script import Spelling
from hookproof._rigs.stock import AccelerateStock, DiffusersStock


class TorchCompiledIfAvailable(TorchCompiled):
    @classmethod
    def supported(cls) -> Collection[str]:
        """torch often runs on a new Python before its compiler does, as 2.5 does on Python 3.13."""
        import torch

        try:
            # With no model it only checks the interpreter, and imports no compiler.
            torch.compile(backend="eager")
        except RuntimeError:
            return ()
        return super().supported()


RIGS: dict[str, tuple[type[Spelling], ...]] = {
    "accelerate": (AccelerateStock,),
    "diffusers": (DiffusersStock,),
    "paddle": (PaddleAutograd, PaddleCompiled),
    "torch": (TorchAutograd, TorchCompiledIfAvailable),
}


def spellings_of(subject: str) -> dict[int, type[Spelling]]:
    """By family."""
    return {spelling.family: spelling for spelling in RIGS.get(subject, ())}
