"""Helpers for any framework's autograd lines. model/program/gradient.h has the same numbers."""

from collections.abc import Callable
from typing import Any

observations: list[tuple[str, str, str]] = []


class Refused(Exception):
    pass


def written(gradient: Any) -> str:
    """Formats a gradient. A hook may receive None, and the model decides if that is right."""
    return "nothing" if gradient is None else f"{gradient.item():.12g}"


def hooked(gradient: Any, number: int) -> Any:
    return None if gradient is None else gradient * 2 + number


class Graph(dict[str, Any]):
    """The tensors by name, and what the hooks have seen. An unknown name creates a new leaf."""

    def __init__(self, make_leaf: Callable[[float], Any]) -> None:
        self.make_leaf = make_leaf
        self.leaves: dict[str, Any] = {}
        self.handles: dict[str, tuple[Any, Any]] = {}
        self.seen: dict[str, list[str]] = {}
        self.unpacked_by: set[int] = set()
        self.scopes: list[Any] = []

    def __missing__(self, name: str) -> Any:
        self[name] = self.leaves[f"of {name}"] = self.make_leaf(2.0 + name.encode()[0] % 3)
        return self[name]

    def watch(
        self,
        tensor: Any,
        name: str,
        number: int,
        once: bool = False,
        adds: bool = False,
        removes: str = "",
    ) -> None:
        to_add = [f"(added by {name})"] * adds

        def hook(gradient: Any) -> Any:
            self.seen.setdefault(name, []).append(written(gradient))
            if once:
                self.unwatch(name)
            if removes in self.handles and self.handles[removes][1] is tensor:
                self.unwatch(removes)
            if to_add:
                self.watch(tensor, to_add.pop(), number + 100)
            return hooked(gradient, number)

        self.handles[name] = tensor.register_hook(hook), tensor

    def watch_module(self, module: Any, name: str, number: int) -> None:
        def hook(module: Any, inputs: Any, outputs: Any) -> Any:
            seen = f"{written(inputs[0])} for {written(outputs[0])}"
            self.seen.setdefault(name, []).append(seen)
            return (hooked(inputs[0], number),)

        self.handles[name] = module.register_full_backward_hook(hook), None

    def unwatch(self, name: str) -> None:
        if name in self.handles:
            self.handles.pop(name)[0].remove()

    def packers(self, number: int) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
        def pack(tensor: Any) -> Any:
            if (observation := ("scope", "that packed", str(number))) not in observations:
                observations.append(observation)
            return tensor.detach() * 4

        def unpack(kept: Any) -> Any:
            self.unpacked_by.add(number)
            return kept / 4

        return pack, unpack

    def enter(self, scope: Any) -> None:
        scope.__enter__()
        self.scopes.append(scope)

    def leave(self) -> None:
        self.scopes.pop().__exit__(None, None, None)

    def backward(self, root: Any, clear: Callable[[Any], None]) -> None:
        for leaf in self.leaves.values():
            clear(leaf)
        root.backward(retain_graph=True)
        for name, gradients in sorted(self.seen.items()):
            observations.append(("gradient", f"that hook {name} saw", ", ".join(sorted(gradients))))
        observations.extend(
            ("unpacking", f"by scope {number}", "done") for number in self.unpacked_by
        )
        self.seen, self.unpacked_by = {}, set()
        for about, leaf in self.leaves.items():
            # Paddle clears a gradient to zero. No real gradient in these programs is zero.
            if leaf.grad is not None and leaf.grad.item() != 0:
                observations.append(("gradient", about, f"{leaf.grad.item():.12g}"))
