"""Compares a line's results with the twin's."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from hookproof._network.values import WITHOUT_VALUES, Held

Results = dict[str, dict[str, Any]]
# The kind of observation, what it is about, and the twin's side and the subject's.
Difference = tuple[str, str, str, str]

# From this tolerance on, a chosen token or class may rightly differ.
ROUNDING = 1e-3
# A gradient that is this much smaller than the largest may be nothing but rounding errors.
NEGLIGIBLE = 1e-4
# The values of a mask are nearly equal, at least this large, and this many times any other value.
SMALLEST_MASK, MASK_FACTOR = 1e3, 100
# About how large a few steps are, beside the largest weight.
SHARE_OF_A_STEP = 1 / 16
COMPARED_APART = ("gradient", "input", "update", "trainable", "mark", "saved", "process", "module")
MEMCMP = ctypes.CDLL(None).memcmp


@dataclass(frozen=True)
class Leeway:
    """How the subject's results may differ from the twin's. By default they may not."""

    rtol: float = 0
    atol: float = 0
    allows_other_types: bool = False
    # A toggle that is meant to change results, or has a tolerance, may draw random numbers.
    allows_other_draws: bool = False
    # Checkpointing switches a model's cache off in training.
    allows_empty_objects: bool = False
    # A toggle that is on may rename what is saved, or add to it.
    allows_other_keys: bool = False
    # After an optimizer's step, even the plain model may give NaN.
    has_stepped: bool = False


EXACT = Leeway()


def scale_of(sizes: torch.Tensor) -> float:
    """Returns the largest of the sizes that is not a mask's, such as a logit of -1e9."""
    largest = float(sizes.max()) if sizes.numel() else 0.0
    if largest < SMALLEST_MASK:
        return largest
    rest = sizes.masked_fill(sizes >= 0.9 * largest, 0)
    return scale_of(rest) if 0 < MASK_FACTOR * float(rest.max()) < largest else largest


def sizes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.abs().nan_to_num_(0, 0, 0)


def largest_in(tensor: torch.Tensor) -> float:
    """Returns its `scale_of`. Most tensors have no mask, and then one pass is enough."""
    if tensor.is_floating_point() and tensor.numel():
        low, high = map(float, tensor.aminmax())
        if low > -SMALLEST_MASK and high < SMALLEST_MASK:
            return max(-low, high)
    return scale_of(sizes_of(tensor))


def have_equal_bytes(one: torch.Tensor, other: torch.Tensor) -> bool:
    """This is several times as fast as torch.equal, which matters for a real model's gradients."""
    for tensor in (one, other):
        is_plain = not (tensor.is_conj() or tensor.is_neg())
        is_alike = tensor.dtype == one.dtype and tensor.shape == one.shape
        if not (is_plain and tensor.is_contiguous() and is_alike):
            return False
    places = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (one, other)]
    return not MEMCMP(*places, ctypes.c_size_t(one.nbytes))


def tensor_error(
    due: torch.Tensor,
    seen: torch.Tensor,
    leeway: Leeway = EXACT,
    scale: Callable[[], float] = float,
    has_floats: bool = True,
) -> str:
    """Says how `seen` differs, or returns "". `scale` gives the largest value of its kind, and
    `has_floats` says whether the line has floating-point results that are compared too."""
    if due.shape != seen.shape:
        return f"of shape {tuple(seen.shape)}, where the twin's is of shape {tuple(due.shape)}"
    if due.dtype != seen.dtype and not leeway.allows_other_types:
        return f"of type {seen.dtype}, where the twin's is of type {due.dtype}"
    if have_equal_bytes(due, seen):
        return ""
    if not (due.is_floating_point() or due.is_complex()):
        wrong, size = int((due != seen).sum()), due.numel()
        allowed = max(size // 2, 1) if has_floats else size // 10
        if wrong <= (allowed if leeway.rtol + leeway.atol >= ROUNDING else 0):
            return ""
        return f"different from the twin's in {wrong} of {size} places"
    is_wide = max(due.element_size(), seen.element_size()) > 4
    wide = torch.complex128 if due.is_complex() else torch.float64 if is_wide else torch.float32
    due, seen = due.to(wide), seen.to(wide)
    largest = largest_in(due)
    if not due.numel() or (due - seen).abs().max() <= leeway.atol + leeway.rtol * largest:
        return ""
    if (seen.isnan() & ~due.isnan()).any():
        return "NaN in places"
    equal = (due == seen) | (due.isnan() & seen.isnan())  # Equal infinities are equal.
    errors = (due - seen).abs().masked_fill_(equal, 0).nan_to_num_(torch.inf, torch.inf)
    sizes = sizes_of(due)
    least = scale() if leeway.rtol and largest < NEGLIGIBLE * scale() else largest
    if leeway.rtol:  # The rounding errors of large gradients reach the small ones.
        least = max(least, leeway.rtol * scale())
    error = float(
        errors.masked_fill_(errors <= leeway.atol + leeway.rtol * sizes.clamp(least), 0).max()
    )
    return f"off by {error:.3g}, where the twin's largest value is {largest:.3g}" if error else ""


def shown(value: Any) -> str:
    return "a tensor" if isinstance(value, torch.Tensor) else str(value)[:200]


def differences_in(kind: str, due: Any, seen: Any, leeway: Leeway = EXACT) -> Iterator[Difference]:
    has_floats = any(torch.is_tensor(each) and each.is_floating_point() for each in due.values())
    if leeway.has_stepped and leeway.rtol and has_floats and kind != "output":
        # A weight that began at zero holds nothing but steps, whose errors may be as large as it.
        floats = [
            each for each in due.values() if torch.is_tensor(each) and each.is_floating_point()
        ]
        largest = max(largest_in(each.float()) for each in floats)
        leeway = replace(leeway, atol=leeway.atol + leeway.rtol * largest * SHARE_OF_A_STEP)
    is_nan_wrong = kind == "output" and not leeway.has_stepped
    for name in {**due, **seen}:
        expected, actual = due.get(name, "absent"), seen.get(name, "absent")
        is_object = isinstance(expected, type) or isinstance(actual, type)
        is_one_sided = name not in due or name not in seen
        if leeway.allows_empty_objects and (is_object or (is_one_sided and isinstance(name, Held))):
            continue
        if isinstance(expected, type) and isinstance(actual, type):
            continue  # What they hold is compared, and a toggle may use a class of its own.
        if not (isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor)):
            if type(expected) is not type(actual) or expected != actual:
                yield kind, f"of {name}", shown(expected), shown(actual)
        elif is_nan_wrong and not isinstance(name, Held) and actual.isnan().any():
            yield kind, f"of {name}", "the twin's", "NaN in places"
        elif error := tensor_error(expected, actual, leeway, has_floats=has_floats):
            yield kind, f"of {name}", "the twin's", error


def saved_differences(twin: Results, own: Results, leeway: Leeway) -> Iterator[Difference]:
    due, seen = twin["saved"], own["saved"]
    lost, added = (
        [key for key in one if key not in other] for one, other in ((due, seen), (seen, due))
    )
    # A key may be missing only if a toggle that is on saves something in its place.
    for key in lost if not (leeway.allows_other_keys and added) else ():
        yield "keys", f"of {key}", "there", "missing"
    for key in added if not leeway.allows_other_keys else ():
        yield "keys", f"of {key}", "missing", "there"
    # An offloaded tensor may have no values, by design.
    excused = (WITHOUT_VALUES,) if leeway.allows_other_keys else ()
    both = [key for key in due if key in seen and shown(seen[key]) not in excused]
    yield from differences_in(
        "saved", {k: due[k] for k in both}, {k: seen[k] for k in both}, leeway
    )


def counterparts(twin: Results, own: Results) -> dict[str, str]:
    """Returns the subject's name for each weight of the twin's that it has, perhaps renamed."""
    due, seen = twin["mark"], own["mark"]
    # A weight that has been split, as by weight norm, has no gradient of its own.
    is_split = len(seen) > len(due)
    renamed = {mark: name for name, mark in seen.items() if name not in due and not is_split}
    names = {name: name if name in seen else renamed.get(mark) for name, mark in due.items()}
    return {name: its for name, its in names.items() if its is not None}


def gradient_differences(twin: Results, own: Results, leeway: Leeway) -> Iterator[Difference]:
    due, seen, names = twin["gradient"], own["gradient"], counterparts(twin, own)
    present = {name: gradient for name, gradient in due.items() if gradient is not None}
    # A toggle may replace a weight by others, and then some of those must learn in its place.
    if not any(seen[name] is not None for name in seen.keys() - names.values()):
        for name in present:
            if name not in names and "#" not in name:
                yield "gradient", f"of {name}", "the twin's", "missing"
    scale = functools.cache(lambda: max(map(largest_in, present.values())))
    for name, its in names.items():
        expected, actual = due[name], seen[its]
        if expected is not None and actual is not None:
            if error := tensor_error(expected, actual, leeway, scale):
                yield "gradient", f"of {name}", "the twin's", error
        # A compiler may give zeros where there would be no gradient.
        elif any(one is not None and one.any() for one in (expected, actual)):
            flags = [
                "on" if is_on else "off"
                for is_on in (twin["trainable"][name], own["trainable"][its])
            ]
            if flags[0] != flags[1]:
                yield "trainable", f"flag of {name}", flags[0], flags[1]
            else:
                how = "missing" if actual is None else "there, though the twin has none"
                yield "gradient", f"of {name}", "the twin's", how


def input_differences(twin: Results, own: Results, leeway: Leeway) -> Iterator[Difference]:
    """An input is known by its shape and its first values."""
    due, seen = twin["input"], own["input"]
    for mark, expected in due.items():
        if expected is None:
            continue
        about = f"of the input of shape {tuple(expected.shape)}"
        if (actual := seen.get(mark)) is None:
            error = "missing" if expected.any() else ""
        else:
            error = tensor_error(expected, actual, leeway)
        if error:
            yield "gradient", about, "the twin's", error


def all_differences(twin: Results, own: Results, leeway: Leeway) -> Iterator[Iterator[Difference]]:
    for kind in twin:
        if kind in own and kind not in COMPARED_APART:
            yield differences_in(kind, twin[kind], own[kind], leeway)
    if "update" in twin:  # Which weights have a gradient has been compared before.
        both = [name for name in twin["update"] if name in own["update"]]
        sides = ({name: side["update"][name] for name in both} for side in (twin, own))
        yield differences_in("update", next(sides), next(sides), leeway)
    if "saved" in twin:
        yield saved_differences(twin, own, leeway)
    if "gradient" in twin:
        yield gradient_differences(twin, own, leeway)
    if "input" in twin:
        yield input_differences(twin, own, leeway)
    if "process" in twin and "process" in own:
        ignored = {"random state": None} if leeway.allows_other_draws else {}
        yield differences_in("process", twin["process"] | ignored, own["process"] | ignored)


def differences(twin: Results, own: Results, leeway: Leeway = EXACT) -> list[Difference]:
    """Returns the first difference of each kind."""
    first: dict[str, Difference] = {}
    for found in all_differences(twin, own, leeway):
        for difference in found:
            first.setdefault(difference[0], difference)
            if difference[0] not in ("keys", "trainable"):
                break
    return [*first.values()]
