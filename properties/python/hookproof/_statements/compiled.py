"""The code for the compile lines in any framework. A program's first lines write a forward."""

import textwrap
from collections.abc import Collection, Sequence
from typing import ClassVar

from hookproof._statements.emitter import Emitter, Line, Module, refusable


class Compiled(Emitter):
    family = "compile"
    helpers = ("..autograd_helpers", "hookproof._statements.compile_helpers", "..compile_helpers")
    words: ClassVar[Collection[str]] = (
        *("scale", "combine", "layer", "tap", "on", "closure", "if", "dynamic", "else", "for"),
        *("while", "with", "try", "end", "hook", "at", "inner", "unhook"),
        *("compile", "whole", "function", "evaluate", "negative"),
    )
    # The base class of a layer, and the names of its methods that register hooks.
    base: ClassVar[str]
    registers: ClassVar[dict[str, str]]

    def __init__(self, modules: Sequence[Module]) -> None:
        super().__init__(modules)
        self.names: dict[str, str] = {}
        self.body: list[str] = []
        # For each open block, where its body began and the lines that close it.
        self.blocks: list[tuple[int, list[str]]] = []
        self.defined = False

    def opening(self) -> str:
        return "begin()"

    def local(self, line: Line, slot: str = "tensor") -> str:
        return self.names.setdefault(line[slot], f"v{len(self.names)}")

    def write(self, *lines: str) -> str:
        self.body += ["    " * len(self.blocks) + line for line in lines]
        return ""

    def open(self, *lines: str, closing: Sequence[str] = ()) -> str:
        self.write(*lines)
        self.blocks.append((len(self.body), list(closing)))
        return ""

    def end(self, line: Line | None = None) -> str:
        began, closing = self.blocks[-1]
        self.write(*["pass"] * (began == len(self.body)))
        self.blocks.pop()
        return self.write(*closing)

    def scale(self, line: Line) -> str:
        return self.write(f"{self.local(line, 'result')} = {self.local(line)} * 2")

    def combine(self, line: Line) -> str:
        result = self.local(line, "result")
        return self.write(f"{result} = {self.local(line)} + {self.local(line, 'other')}")

    def layer(self, line: Line) -> str:
        return self.write(f"{self.local(line, 'result')} = self.linear({self.local(line)})")

    def tap(self, line: Line) -> str:
        number, hook = len(self.body), "triple"
        if line["closure"]:
            hook = f"hook{number}"
            result = f"None if g is None else g * k{number}"
            self.write(f"k{number} = 5", f"def {hook}(g):", f"    return {result}")
        if line["on"] == "subscript":
            self.write(f"items = [{self.local(line)}]")
        place = {"input": "x", "attribute": "self.linear.weight", "subscript": "items[0]"}
        return self.write(f"{place.get(line['on']) or self.local(line)}.register_hook({hook})")

    def if_(self, line: Line) -> str:
        return self.open("if x.sum() > 0:" if line["dynamic"] else "if positive:")

    def else_(self, line: Line) -> str:
        self.end()
        return self.open("else:")

    def for_(self, line: Line) -> str:
        return self.open(f"for i{len(self.body)} in range(2):")

    def while_(self, line: Line) -> str:
        n = f"n{len(self.body)}"
        start = "x.detach().sum() * 0" if line["dynamic"] else "0"
        return self.open(f"{n} = {start}", f"while {n} < 2:", closing=[f"    {n} = {n} + 1"])

    def with_(self, line: Line) -> str:
        return self.open("with contextlib.nullcontext():")

    def try_(self, line: Line) -> str:
        return self.open("try:", closing=["finally:", "    pass"])

    def definition(self) -> str:
        if self.defined:
            return ""
        self.defined = True
        while self.blocks:
            self.end()
        first = [f"{name} = x * {number + 2}" for number, name in enumerate(self.names.values())]
        total = " + ".join(self.names.values()) or "x"
        body = "\n".join([*first, *self.body, f"return self.linear({total})"])
        return (
            f"class Net({self.base}):\n    def forward(self, x, positive):\n"
            f"{textwrap.indent(body, ' ' * 8)}\n\n"
            "net = call = with_linear(Net(), device)\nhandles = {}\n"
        )

    def hook(self, line: Line) -> str:
        owner = "net.linear" if line["inner"] else "net"
        register = f"{owner}.{self.registers[line['at']]}({line['at']}_hook)"
        return f"{self.definition()}handles[{line['hook']!r}] = {register}"

    def unhook(self, line: Line) -> str:
        return f"handles.pop({line['hook']!r}).remove()"

    def compile(self, line: Line) -> str:
        given = "caller_of(net)" if line["function"] else "net"
        return f"{self.definition()}call = compiled({given}, whole={bool(line['whole'])})"

    def evaluate(self, line: Line) -> str:
        value = -1.0 if line["negative"] else 1.0
        code = f"evaluate(call, net, leaf(device, {value}), clear)"
        return self.definition() + refusable(code)
