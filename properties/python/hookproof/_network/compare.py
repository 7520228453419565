"""Compares a line's results with the twin's."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

Results = dict[str, dict[str, Any]]
# The kind of observation, what it is about, and the twin's side and the subject's.
Difference = tuple[str, str, str, str]

# From this tolerance on, a chosen token or class may rightly differ, so integers are not compared.
ROUNDING = 1e-3
# A gradient that is this much smaller than the largest may be nothing but rounding errors.
NEGLIGIBLE = 1e-4
MEMCMP = ctypes.CDLL(None).memcmp


def largest_in(tensor: torch.Tensor) -> float:
    if tensor.numel() == 0:
        return 0.0
    sizes = tensor.to_dense().abs()
    largest = sizes.max()
    return float(largest if largest.isfinite() else sizes.nan_to_num(0, 0, 0).max())


def have_equal_bytes(one: torch.Tensor, other: torch.Tensor) -> bool:
    """This is several times as fast as torch.equal, which matters for a real model's gradients."""
    for tensor in (one, other):
        is_plain = type(tensor) is torch.Tensor and not (tensor.is_conj() or tensor.is_neg())
        if not (is_plain and tensor.is_contiguous() and tensor.dtype == one.dtype):
            return False
    places = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (one, other)]
    return not MEMCMP(*places, ctypes.c_size_t(one.nbytes))


def tensor_error(
    due: torch.Tensor,
    seen: torch.Tensor,
    rtol: float,
    atol: float,
    scale: Callable[[], float] = float,
) -> str:
    """Says how `seen` differs, or returns "". `scale` gives the largest value of its kind."""
    if due.shape != seen.shape:
        return f"of shape {tuple(seen.shape)}, where the twin's is of shape {tuple(due.shape)}"
    if due.dtype != seen.dtype and not (rtol or atol):
        return f"of type {seen.dtype}, where the twin's is of type {due.dtype}"
    if due.layout != torch.strided or seen.layout != torch.strided:
        due, seen = due.to_dense(), seen.to_dense()
    if have_equal_bytes(due, seen) or (due.dtype == seen.dtype and torch.equal(due, seen)):
        return ""
    if not (due.is_floating_point() or due.is_complex()):
        wrong = int((due != seen).sum()) if rtol + atol < ROUNDING else 0
        return f"different from the twin's in {wrong} of {due.numel()} places" if wrong else ""
    wide = torch.complex128 if due.is_complex() else torch.float64
    due, seen = (t.to(wide if t.element_size() > 4 else torch.float32) for t in (due, seen))
    if (seen.isnan() & ~due.isnan()).any():
        return "NaN in places"
    equal = (due == seen) | (due.isnan() & seen.isnan())  # Equal infinities are equal.
    error = float((due - seen).abs().masked_fill_(equal, 0).nan_to_num_(torch.inf, torch.inf).max())
    largest = largest_in(due)
    if error <= atol + rtol * largest:
        return ""
    if rtol and largest < NEGLIGIBLE * scale() and error <= atol + rtol * scale():
        return ""
    return f"off by {error:.3g}, where the twin's largest value is {largest:.3g}"


def shown(value: Any) -> str:
    return "a tensor" if isinstance(value, torch.Tensor) else str(value)[:200]


def differences_in(
    kind: str, due: Any, seen: Any, rtol: float, atol: float
) -> Iterator[Difference]:
    # A toggle may add or rename what is saved.
    for name in [name for name in due if name in seen] if kind == "saved" else {**due, **seen}:
        expected, actual = due.get(name, "absent"), seen.get(name, "absent")
        if isinstance(expected, type) or isinstance(actual, type):
            continue  # These stand for objects that cannot be compared.
        if not (isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor)):
            if type(expected) is not type(actual) or expected != actual:
                yield kind, f"of {name}", shown(expected), shown(actual)
        elif kind == "output" and actual.isnan().any():
            yield kind, f"of {name}", "the twin's", "NaN in places"
        elif error := tensor_error(expected, actual, rtol, atol):
            yield kind, f"of {name}", "the twin's", error


def gradient_differences(
    twin: Results, own: Results, rtol: float, atol: float
) -> Iterator[Difference]:
    """Only parameters that both sides have are compared, since a toggle may replace some."""
    due, seen = twin["gradient"], own["gradient"]
    present = [gradient for gradient in due.values() if gradient is not None]
    if present and not any(due[name] is not None for name in due.keys() & seen.keys()):
        yield "gradient", "of every parameter", "the twin's", "missing"
    scale = functools.cache(lambda: max(map(largest_in, present)))
    for name in (name for name in due if name in seen):
        expected, actual = due[name], seen[name]
        if expected is not None and actual is not None:
            if error := tensor_error(expected, actual, rtol, atol, scale):
                yield "gradient", f"of {name}", "the twin's", error
        # A compiler may give zeros where there would be no gradient.
        elif any(one is not None and one.any() for one in (expected, actual)):
            flags = ["on" if side["trainable"][name] else "off" for side in (twin, own)]
            if flags[0] != flags[1]:
                yield "trainable", f"flag of {name}", flags[0], flags[1]
            else:
                how = "missing" if actual is None else "there, though the twin has none"
                yield "gradient", f"of {name}", "the twin's", how


def differences(twin: Results, own: Results, rtol: float = 0, atol: float = 0) -> list[Difference]:
    """Returns the first difference of each kind."""
    first: dict[str, Difference] = {}
    for kind in [kind for kind in twin if kind not in ("gradient", "trainable")]:
        for difference in differences_in(kind, twin[kind], own[kind], rtol, atol):
            first[kind] = difference
            break
    if "gradient" in twin:
        for difference in gradient_differences(twin, own, rtol, atol):
            first.setdefault(difference[0], difference)
            if "gradient" in first:
                break
    return [*first.values()]
