"""The compile lines, in any framework. A program's first lines write the source of a forward."""

import contextlib
import functools
import linecache
import zlib
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from hookproof._statements.lines import Line, Module, Performer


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


class Compiled(Performer):
    family = "compile"
    words: ClassVar[Collection[str]] = (
        *("scale", "combine", "layer", "tap", "on", "closure", "if", "dynamic", "else", "for"),
        *("while", "with", "try", "end", "hook", "at", "inner", "unhook"),
        *("compile", "whole", "function", "evaluate", "negative"),
    )
    # The base class of a layer, and the names of its methods that register hooks.
    base: ClassVar[type]
    registers: ClassVar[dict[str, str]]

    def __init__(self, modules: list[Module], device: Any) -> None:
        super().__init__(modules, device)
        self.names: dict[str, str] = {}
        self.body: list[str] = []
        # For each open block, where its body began and the lines that close it.
        self.blocks: list[tuple[int, list[str]]] = []
        self.handles: dict[str, Any] = {}
        self.compiled_net: Any = None

    def compiled(self, given: Any, whole: bool) -> Any:
        raise NotImplementedError

    def local(self, line: Line, slot: str = "tensor") -> str:
        return self.names.setdefault(line[slot], f"v{len(self.names)}")

    def write(self, *lines: str) -> None:
        self.body += ["    " * len(self.blocks) + line for line in lines]

    def open(self, *lines: str, closing: Sequence[str] = ()) -> None:
        self.write(*lines)
        self.blocks.append((len(self.body), list(closing)))

    def end(self, line: Line | None = None) -> None:
        began, closing = self.blocks[-1]
        if began == len(self.body):
            self.write("pass")
        self.blocks.pop()
        self.write(*closing)

    def scale(self, line: Line) -> None:
        self.write(f"{self.local(line, 'result')} = {self.local(line)} * 2")

    def combine(self, line: Line) -> None:
        result = self.local(line, "result")
        self.write(f"{result} = {self.local(line)} + {self.local(line, 'other')}")

    def layer(self, line: Line) -> None:
        self.write(f"{self.local(line, 'result')} = self.linear({self.local(line)})")

    def tap(self, line: Line) -> None:
        number, hook = len(self.body), "triple"
        if line["closure"]:
            hook = f"hook{number}"
            result = f"None if g is None else g * k{number}"
            self.write(f"k{number} = 5", f"def {hook}(g):", f"    return {result}")
        if line["on"] == "subscript":
            self.write(f"items = [{self.local(line)}]")
        place = {"input": "x", "attribute": "self.linear.weight", "subscript": "items[0]"}
        self.write(f"{place.get(line['on']) or self.local(line)}.register_hook({hook})")

    def if_(self, line: Line) -> None:
        self.open("if x.sum() > 0:" if line["dynamic"] else "if positive:")

    def else_(self, line: Line) -> None:
        self.end()
        self.open("else:")

    def for_(self, line: Line) -> None:
        self.open(f"for i{len(self.body)} in range(2):")

    def while_(self, line: Line) -> None:
        n = f"n{len(self.body)}"
        start = "x.detach().sum() * 0" if line["dynamic"] else "0"
        self.open(f"{n} = {start}", f"while {n} < 2:", closing=[f"    {n} = {n} + 1"])

    def with_(self, line: Line) -> None:
        self.open("with contextlib.nullcontext():")

    def try_(self, line: Line) -> None:
        self.open("try:", closing=["finally:", "    pass"])

    @functools.cached_property
    def net(self) -> Any:
        """The first line that needs the module ends its forward."""
        while self.blocks:
            self.end()
        first = [f"{name} = x * {number + 2}" for number, name in enumerate(self.names.values())]
        total = " + ".join(self.names.values()) or "x"
        lines = [*first, *self.body, f"return self.linear({total})"]
        body = "\n".join(" " * 8 + line for line in lines)
        code = f"class Net(Base):\n    def forward(self, x, positive):\n{body}\n"
        # A compiler may ask for a function's source, and remember it by its file.
        file = f"<program {zlib.crc32(code.encode()):08x}>"
        linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
        scope: dict[str, Any] = {"Base": self.base, "triple": triple, "contextlib": contextlib}
        scope["__name__"] = __name__
        exec(compile(code, file, "exec"), scope)
        net = scope["Net"]()
        net.linear = self.linear(2.0)
        return net

    def hook(self, line: Line) -> None:
        module = self.net.linear if line["inner"] else self.net
        register = getattr(module, self.registers[line["at"]])
        self.handles[line["hook"]] = register(pre_hook if line["at"] == "pre" else post_hook)

    def unhook(self, line: Line) -> None:
        self.handles.pop(line["hook"]).remove()

    def compile(self, line: Line) -> None:
        given = caller_of(self.net) if line["function"] else self.net
        self.compiled_net = self.compiled(given, whole=bool(line["whole"]))

    def evaluate(self, line: Line) -> None:
        net, positive = self.net, not line["negative"]
        x = self.leaf(1.0 if positive else -1.0)
        self.clear_gradient(net.linear.weight)
        try:
            output = (net if self.compiled_net is None else self.compiled_net)(x, positive)
        except Exception:
            # A tap on the weight stays registered after its evaluation. If the compiler refuses
            # this evaluation, run the eager forward, so that later ones still find those taps.
            type(net).forward(net, x, positive)
            raise
        output.sum().backward()
        self.observations.append(("output", "", f"{output.item():.12g}"))
        for name, tensor in (("input", x), ("weight", net.linear.weight)):
            gradient = 0 if tensor.grad is None else tensor.grad.item()
            self.observations.append(("gradient", f"of the {name}", f"{gradient + 0.0:.12g}"))
