"""The autograd lines, in any framework. model/program/gradient.h has the same numbers."""

from collections.abc import Collection
from typing import Any, ClassVar

from hookproof._statements.lines import Line, Module, Performer


def written(gradient: Any) -> str:
    """Formats a gradient. A hook may receive None, and the model decides if that is right."""
    return "nothing" if gradient is None else f"{gradient.item():.12g}"


def hooked(gradient: Any, number: int) -> Any:
    return None if gradient is None else gradient * 2 + number


class Autograd(Performer):
    family = "autograd"
    words: ClassVar[Collection[str]] = (
        *("mul", "sum", "view", "apply", "inplace", "ties", "backward", "pack", "endpack"),
        *("watch", "once", "adds", "removes", "watch-weight", "unwatch"),
    )
    # The framework's context manager for a pack hook and an unpack hook.
    saved_tensors_hooks: ClassVar[Any]

    def __init__(self, modules: list[Module], device: Any) -> None:
        super().__init__(modules, device)
        self.layers = {i: self.linear(2.0 + i % 3) for i, each in enumerate(modules) if each.real}
        self.leaves = {
            f"of the weight of {modules[i].path}": layer.weight for i, layer in self.layers.items()
        }
        for holder, owner in (each.tied for each in modules if each.tied):
            self.layers[holder].weight = self.layers[owner].weight
        self.tensors: dict[str, Any] = {}
        # Each hook's handle and tensor, and the gradients that it has seen in this backward pass.
        self.handles: dict[str, tuple[Any, Any]] = {}
        self.seen: dict[str, list[str]] = {}
        self.scopes: list[Any] = []
        self.unpacked_by: set[int] = set()
        self.hooks_made = self.scopes_made = 0

    def tensor(self, line: Line, slot: str = "tensor") -> Any:
        """An unknown name creates a new leaf."""
        if (name := line[slot]) not in self.tensors:
            self.tensors[name] = self.leaves[f"of {name}"] = self.leaf(2.0 + name.encode()[0] % 3)
        return self.tensors[name]

    def mul(self, line: Line) -> None:
        self.tensors[line["result"]] = self.tensor(line) * self.tensor(line, "other")

    def sum(self, line: Line) -> None:
        self.tensors[line["result"]] = self.tensor(line) + self.tensor(line, "other")

    def view(self, line: Line) -> None:
        self.tensors[line["result"]] = self.tensor(line).view([1, 1])

    def apply(self, line: Line) -> None:
        self.tensors[line["result"]] = self.layers[line.module](self.tensor(line))

    def add_hook(self, tensor: Any, name: str, number: int, words: dict[str, str]) -> None:
        has_to_add, removes = bool(words.get("adds")), words.get("removes", "")

        def hook(gradient: Any) -> Any:
            nonlocal has_to_add
            self.seen.setdefault(name, []).append(written(gradient))
            if words.get("once"):
                self.remove_hook(name)
            if removes in self.handles and self.handles[removes][1] is tensor:
                self.remove_hook(removes)
            if has_to_add:
                has_to_add = False
                self.add_hook(tensor, f"(added by {name})", number + 100, {})
            return hooked(gradient, number)

        self.handles[name] = tensor.register_hook(hook), tensor

    def remove_hook(self, name: str) -> None:
        if name in self.handles:
            self.handles.pop(name)[0].remove()

    def watch(self, line: Line) -> None:
        self.hooks_made += 1
        self.add_hook(self.tensor(line), line["hook"], self.hooks_made, line.words)

    def watch_weight(self, line: Line) -> None:
        self.hooks_made += 1
        self.add_hook(self.layers[line.module].weight, line["hook"], self.hooks_made, {})

    def watch_module(self, line: Line) -> None:
        number = self.hooks_made = self.hooks_made + 1

        def hook(module: Any, inputs: Any, outputs: Any) -> Any:
            seen = f"{written(inputs[0])} for {written(outputs[0])}"
            self.seen.setdefault(line["hook"], []).append(seen)
            return (hooked(inputs[0], number),)

        handle = self.layers[line.module].register_full_backward_hook(hook)
        self.handles[line["hook"]] = handle, None

    def unwatch(self, line: Line) -> None:
        self.remove_hook(line["hook"])

    def packing_scope(self, line: Line) -> Any:
        number = self.scopes_made

        def pack(tensor: Any) -> Any:
            if (observation := ("scope", "that packed", str(number))) not in self.observations:
                self.observations.append(observation)
            return tensor.detach() * 4

        def unpack(kept: Any) -> Any:
            self.unpacked_by.add(number)
            return kept / 4

        return self.saved_tensors_hooks(pack, unpack)

    def pack(self, line: Line) -> None:
        self.scopes_made += 1
        scope = self.packing_scope(line)
        scope.__enter__()
        self.scopes.append(scope)

    def endpack(self, line: Line | None = None) -> None:
        self.scopes.pop().__exit__(None, None, None)

    def backward(self, line: Line) -> None:
        root = self.tensor(line)
        for leaf in self.leaves.values():
            self.clear_gradient(leaf)
        root.backward(retain_graph=True)
        for name, gradients in sorted(self.seen.items()):
            seen = ", ".join(sorted(gradients))
            self.observations.append(("gradient", f"that hook {name} saw", seen))
        self.observations += [("unpacking", f"by scope {n}", "done") for n in self.unpacked_by]
        self.seen, self.unpacked_by = {}, set()
        for about, leaf in self.leaves.items():
            # Paddle clears a gradient to zero. No real gradient in these programs is zero.
            if leaf.grad is not None and leaf.grad.item() != 0:
                self.observations.append(("gradient", about, written(leaf.grad)))

    def close(self) -> None:
        while self.scopes:
            self.endpack()
