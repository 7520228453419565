"""The code for the autograd lines that is the same in every framework."""

from collections.abc import Collection
from typing import ClassVar

from hookproof._statements.emitter import Emitter, Line, keywords


def tensor(line: Line, slot: str = "tensor") -> str:
    return f"t[{line[slot]!r}]"


class Autograd(Emitter):
    family = "autograd"
    helpers = ("hookproof._statements.autograd_helpers", "..autograd_helpers")
    words: ClassVar[Collection[str]] = (
        *("mul", "sum", "view", "apply", "inplace", "ties", "backward", "pack", "endpack"),
        *("watch", "once", "adds", "removes", "watch-weight", "unwatch"),
    )
    hooks = 0
    scopes = 0

    def opening(self) -> str:
        lines = [
            f"{self.framework}.set_grad_enabled(True)",
            "t = Graph(functools.partial(leaf, device))",
        ]
        for i, module in enumerate(self.modules):
            if module.real:
                lines.append(f"m{i} = linear(device, {2.0 + i % 3})")
                lines.append(f"t.leaves[{f'of the weight of {module.path}'!r}] = m{i}.weight")
        for module in self.modules:
            if module.tied:
                lines.append("m{}.weight = m{}.weight".format(*module.tied))
        return "\n".join(lines)

    def closing(self) -> tuple[str, str]:
        return "t", "while t.scopes:\n    t.leave()"

    def assign(self, line: Line, value: str) -> str:
        return f"{tensor(line, 'result')} = {value}"

    def mul(self, line: Line) -> str:
        return self.assign(line, f"{tensor(line)} * {tensor(line, 'other')}")

    def sum(self, line: Line) -> str:
        return self.assign(line, f"{tensor(line)} + {tensor(line, 'other')}")

    def view(self, line: Line) -> str:
        return self.assign(line, f"{tensor(line)}.view([1, 1])")

    def apply(self, line: Line) -> str:
        if line["checkpoint"]:
            return self.assign(
                line, f"checkpoint(m{line.module}, {tensor(line)}, use_reentrant=False)"
            )
        return self.assign(line, f"m{line.module}({tensor(line)})")

    def named(self, line: Line) -> str:
        self.hooks += 1
        return f"{line['hook']!r}, {self.hooks}"

    def watch(self, line: Line) -> str:
        removes = line["removes"] and repr(line["removes"])
        options = keywords(once=bool(line["once"]), adds=bool(line["adds"]), removes=removes)
        return f"t.watch({tensor(line)}, {self.named(line)}{options})"

    def watch_weight(self, line: Line) -> str:
        return f"t.watch(m{line.module}.weight, {self.named(line)})"

    def watch_module(self, line: Line) -> str:
        return f"t.watch_module(m{line.module}, {self.named(line)})"

    def unwatch(self, line: Line) -> str:
        return f"t.unwatch({line['hook']!r})"

    def pack(self, line: Line) -> str:
        self.scopes += 1
        scope = {
            "copy": f"saved_tensors_hooks(*t.packers({self.scopes}))",
            "host": "save_on_cpu()",
            "mutation": "saved_tensors_hooks(lambda x: x.add_(1).detach(), lambda x: x)",
        }
        return f"t.enter({scope[line['by']]})"

    def endpack(self, line: Line) -> str:
        return "t.leave()"

    def backward(self, line: Line) -> str:
        return f"t.backward({tensor(line)}, clear)"
