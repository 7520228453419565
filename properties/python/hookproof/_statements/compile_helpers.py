"""Helpers for any framework's compile lines."""

from collections.abc import Callable
from typing import Any

observations: list[tuple[str, str, str]] = []


class Refused(Exception):
    pass


def triple(gradient: Any) -> Any:
    """A compiler may pass zero or None where an eager run skips the hook. Both are unchanged."""
    return None if gradient is None else gradient * 3


def pre_hook(module: Any, args: Any) -> Any:
    return (args[0] * 7, *args[1:])


def post_hook(module: Any, args: Any, output: Any) -> Any:
    return output * 11 + 1


def caller_of(net: Any) -> Callable[[Any, bool], Any]:
    def function(x: Any, positive: bool) -> Any:
        return net(x, positive)

    return function


def evaluate(call: Any, net: Any, x: Any, clear: Callable[[Any], None]) -> None:
    clear(net.linear.weight)
    positive = x.item() > 0
    try:
        output = call(x, positive)
    except Exception:
        # A tap on the weight stays registered after its evaluation. If the compiler refuses this
        # evaluation, run the eager forward so that later evaluations still find those taps.
        type(net).forward(net, x, positive)
        raise
    output.sum().backward()
    observations.append(("output", "", f"{output.item():.12g}"))
    for name, tensor in (("input", x), ("weight", net.linear.weight)):
        gradient = 0 if tensor.grad is None else tensor.grad.item()
        observations.append(("gradient", f"of the {name}", f"{gradient + 0.0:.12g}"))
