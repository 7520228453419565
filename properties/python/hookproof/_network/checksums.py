"""Stands in for a twin's gradients and weights with their checksums.

All twins run before their program. A training loop would otherwise keep a copy of a large model's
gradients and weights for each of its steps.
"""

from typing import Any, NamedTuple

import torch

from hookproof._engine import hash_of_bytes
from hookproof._network.compare import Results
from hookproof._network.values import dense

KINDS = ("gradient", "update")


class Checksum(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype
    number: int


def checksum_of(tensor: torch.Tensor) -> Checksum:
    values = dense(tensor.detach()).to("cpu").resolve_conj().resolve_neg().contiguous()
    return Checksum(values.shape, values.dtype, hash_of_bytes(values.data_ptr(), values.nbytes))


def checksums_in(results: Results) -> dict[torch.Tensor, Checksum]:
    values = (value for kind in KINDS for value in results.get(kind, {}).values())
    return {tensor: checksum_of(tensor) for tensor in {*filter(torch.is_tensor, values)}}


def replaced(results: Results, others: dict[Any, Any]) -> Results:
    return results | {
        kind: {name: others.get(value, value) for name, value in results[kind].items()}
        for kind in KINDS
        if kind in results
    }


def condensed(results: Results) -> Results:
    return replaced(results, checksums_in(results))


def filled_in(twin: Results, own: Results) -> Results | None:
    """Puts back each of the twin's tensors, if the subject has one with the same bytes."""
    whole = replaced(twin, {checksum: tensor for tensor, checksum in checksums_in(own).items()})
    values = (value for kind in KINDS for value in whole.get(kind, {}).values())
    return None if any(isinstance(value, Checksum) for value in values) else whole
