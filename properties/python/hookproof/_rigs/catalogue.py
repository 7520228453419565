"""Which library has which rigs."""

from hookproof._rigs.autograd import PaddleAutograd, TorchAutograd
from hookproof._rigs.compiled import PaddleCompiled, TorchCompiled
from hookproof._rigs.script import Spelling
from hookproof._rigs.stock import AccelerateStock, DiffusersStock

RIGS: dict[str, tuple[type[Spelling], ...]] = {
    "accelerate": (AccelerateStock,),
    "diffusers": (DiffusersStock,),
    "paddle": (PaddleAutograd, PaddleCompiled),
    "torch": (TorchAutograd, TorchCompiled),
}


def spellings_of(subject: str) -> dict[int, type[Spelling]]:
    """By family."""
    return {spelling.family: spelling for spelling in RIGS.get(subject, ())}
