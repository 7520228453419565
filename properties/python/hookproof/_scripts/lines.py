"""Writes each line of a network's program as statements of a script."""

import copy
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from hookproof._network.configuring import with_switches
from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._network.lines import LOOP, arguments_of
from hookproof._network.state import asks_for_its_rank, signature_of
from hookproof._network.training import LARGEST_NORM, MOMENTUM, RATE
from hookproof._scripts.sources import Sources
from hookproof._statements.lines import Line

Offered = dict[str, str]
CPU = "torch.device('cpu')"
# What a leak's loop leaves is compared after the second time and after the last.
REPEATS = 5
HOOKS = {
    "accelerate": "accelerate.hooks.add_hook_to_module({0}, {1}, append=True)",
    "diffusers": "diffusers.hooks.HookRegistry.check_if_exists_or_initialize({0})"
    ".register_hook({1}, {2!r})",
}
UNHOOKS = {
    "accelerate": "accelerate.hooks.remove_hook_from_module({0})",
    "diffusers": "{0}._diffusers_hook.remove_hook({1!r}, recurse=False)",
}


@dataclass(frozen=True)
class Style:
    # An exact script also has what few failures need, such as `no_grad` and the same seeds.
    is_exact: bool
    ranks: int
    is_on_the_cpu: bool
    # What is counted after each turn of the last line's loop, on the model {0}.
    measure: str = ""
    # The module whose probes note that they have fired.
    watched: str = ""


@dataclass
class Side:
    """What is on one model. After a `clone` there are two."""

    # The toggles, each with its options.
    on: dict[str, Offered] = field(default_factory=dict)
    # Those toggles and references that take part in the training loop.
    loops: list[str] = field(default_factory=list)
    # The probes, each with its registry.
    probes: dict[str, str] = field(default_factory=dict)
    is_placed: bool = False


def indented(statements: list[str]) -> str:
    return "".join(f"\n    {line}" for each in statements for line in each.splitlines())


class Statements:
    """Writes the lines of the program, or of its twin. `model` is the name of the variable."""

    def __init__(
        self, net: Network, facts: Facts, sources: Sources, style: Style, model: str
    ) -> None:
        self.net, self.facts, self.sources, self.style, self.model = (
            net,
            facts,
            sources,
            style,
            model,
        )
        self.side, self.spare = Side(), Side()
        self.has_optimizer = self.is_pending = self.is_plain = self.is_local = False
        self.is_loaded = self.is_last = self.is_wrapped = self.is_training = False
        self.lines: list[str] = []
        self.tree: Offered = {}
        # Where in `lines` the latest line begins, and where each toggle's `enable` ends.
        self.line_at = 0
        self.enabled_at: dict[str, int] = {}
        # The variables that hold what the latest line has to show, and what the one before had.
        self.result = self.earlier = ""

    def name(self, word: str) -> str:
        plain = re.sub(r"\W", "_", word)
        return (
            plain if self.model == "model" and word.startswith("probe") else f"{self.model}_{plain}"
        )

    def whole(self, model: str = "") -> str:
        """Returns an expression for an nn.Module that holds all the modules."""
        model = model or self.model
        return model if "root" in self.facts.modules else f"modules_in({model})"

    def module(self, key: str) -> str:
        if key == "root" and not self.is_wrapped:
            return self.model
        if not self.is_wrapped:
            return f"{self.whole()}.get_submodule({key!r})"
        if key == "root":
            return f"next(m for m in {self.model}.modules() if type(m) is {self.name('class')})"
        modules = f"{self.whole()}.named_modules()"
        return f"next(m for path, m in {modules} if f'.{{path}}'.endswith({'.' + key!r}))"

    def accelerator(self) -> str:
        return CPU if self.style.is_on_the_cpu else "device"

    def device(self) -> str:
        is_moved = any(self.net.toggles[name].is_moving for name in self.side.on)
        is_fixed = not any(toggle.is_moving for toggle in self.net.toggles.values())
        return self.accelerator() if is_moved or self.side.is_placed or is_fixed else CPU

    def code(self, function: Any, wish: str, offered: Offered, models: int = 1) -> str:
        offered = {
            "device": self.device(),
            "tmp_path": "pathlib.Path(tempfile.mkdtemp())",
            **offered,
        }
        if "rank" in signature_of(function, models)[0] and asks_for_its_rank(
            function, self.style.ranks
        ):
            offered.setdefault("rank", "rank" if self.style.ranks > 1 else "0")
        return self.sources.call(function, re.sub(r"\W", "_", wish), [self.model] * models, offered)

    def seed(self, name: str, number: int = 0, for_each_rank: bool = False) -> None:
        number = zlib.crc32(name.encode(errors="replace")) if self.style.is_exact else number
        more = " + 1000 * rank" if for_each_rank and self.style.ranks > 1 else ""
        self.lines.append(f"torch.manual_seed({number}{more})")

    def build(self, target: str) -> None:
        home = {"device": CPU}
        self.seed("")
        self.lines.append(f"{target} = {self.code(self.net.build, 'build', home | self.tree, 0)}")
        if (
            self.device() != CPU and not self.side.on
        ):  # Without a toggle that moves it, it lives there.
            self.lines.append(f"{self.whole(target)}.to(device)")
        if target == self.model:
            self.lines.append(f"{self.name('class')} = type({target})")
            self.is_wrapped = self.is_training = False

    def switch(self, name: str, part: str, offered: Offered) -> None:
        toggle, handle = self.net.toggles[name], self.name(name)
        is_loop = self.facts.toggles[name].is_loop and part != "disable"
        if part != "disable" and (toggle.changes_output or toggle.reference):
            self.seed(name)
        offered = offered | ({"device": self.accelerator()} if toggle.is_moving else {})
        code = self.code(getattr(toggle, part), f"{part}_{name}", offered)
        self.is_wrapped |= toggle.wraps
        if part == "disable":
            self.lines.append(f"{self.model} = {code}" if toggle.wraps else code)
        elif is_loop:
            self.lines.append(f"{handle} = {code}" + (" or Loop()" if part == "reference" else ""))
            self.lines += [f"{self.model} = {handle}.model or {self.model}"] * toggle.wraps
            self.side.loops.append(name)
        elif toggle.wraps and part == "reference":
            self.lines.append(f"{self.model} = {code} or {self.model}")
        else:
            self.lines.append(f"{handle} = {f'{self.model} = ' * toggle.wraps}{code}")

    def options(self, name: str, choices: dict[str, int]) -> Offered:
        keywords = self.net.toggles[name].keywords(choices)
        return {key: self.sources.literal(value) for key, value in keywords.items()}

    def configure(self, **choices: int) -> None:
        self.net = with_switches(self.net, choices)

    def enable(self, name: str, /, **choices: int) -> None:
        self.side.on[name] = self.options(name, choices)
        self.switch(name, "enable", self.side.on[name])
        self.enabled_at[name] = len(self.lines)

    def imitate(self, name: str, /, **choices: int) -> None:
        self.switch(name, "reference", self.options(name, choices))

    def disable(self, name: str) -> None:
        asked = signature_of(self.net.toggles[name].disable or id)[0]
        options = {key: value for key, value in self.side.on[name].items() if key in asked}
        self.switch(name, "disable", {"handle": self.name(name), **options})
        del self.side.on[name]
        self.side.loops = [each for each in self.side.loops if each != name]

    def in_a_loop(self, start: int, times: int = REPEATS) -> None:
        body = self.lines[start:]
        if self.is_last and self.style.measure:
            body.append(f"counts.append({self.style.measure.format(self.whole())})")
        self.lines[start:] = ["counts = []", f"for _ in range({times}):{indented(body)}"]

    def cycle(self, name: str, /, **choices: int) -> None:
        start = len(self.lines)
        self.enable(name, **choices)
        self.disable(name)
        self.in_a_loop(start)

    def repeat(self, name: str, long: bool = False, steps: bool = False, inputs: int = 0) -> None:
        if steps:
            self.make_optimizer()
        start = len(self.lines)
        if steps:
            self.forward(name, inputs=inputs)
            self.backward()
            self.step()
        else:
            self.run(name, inputs, has_gradients=False)
        self.in_a_loop(start, 8 * REPEATS if long else REPEATS)

    def probe(self, name: str, key: str, via: str = "torch", prepend: bool = False) -> None:
        probe, notes = self.name(f"probe_{name}"), key == self.style.watched
        body = f"fired.append({name!r})" if notes else "pass"
        self.side.probes[name] = via
        if via == "torch":
            self.sources.definitions[f"hook_{probe}"] = f"def hook_{probe}(*_):\n    {body}"
            more = ", prepend=True" * prepend
            self.lines.append(
                f"{probe} = {self.module(key)}.register_forward_pre_hook(hook_{probe}{more})"
            )
            return
        hook = f"{via}.hooks.ModelHook"
        if notes:
            inner = indented([body, "return args, kwargs"])
            method = f"def pre_forward(self, module, *args, **kwargs):{inner}"
            self.sources.definitions[f"Hook_{probe}"] = (
                f"class Hook_{probe}({hook}):{indented([method])}"
            )
            hook = f"Hook_{probe}"
        self.lines += [f"{probe} = {self.module(key)}", HOOKS[via].format(probe, f"{hook}()", name)]

    def unprobe(self, name: str) -> None:
        probe, via = self.name(f"probe_{name}"), self.side.probes.pop(name)
        self.lines.append(
            f"{probe}.remove()" if via == "torch" else UNHOOKS[via].format(probe, name)
        )

    def variables(self) -> str:
        """Returns the model and the handles that a `disable` or an `unprobe` may need."""
        disabling = {name: self.net.toggles[name].disable for name in self.side.on}
        held = [name for name, its in disabling.items() if its and "handle" in signature_of(its)[0]]
        words = [
            *dict.fromkeys(held + self.side.loops),
            *(f"probe_{name}" for name in self.side.probes),
        ]
        return ", ".join([self.model, *map(self.name, words)])

    def clone(self, saved: bool = False, restart: bool = False) -> None:
        self.lines.append(f"original = {self.variables()}")
        loading = "torch.load(io.BytesIO(file.getvalue()), weights_only=False)"
        self.lines += ["torch.save(original, file := io.BytesIO())"] * saved
        self.lines.append(f"{self.variables()} = {loading if saved else 'copy.deepcopy(original)'}")
        if restart:
            self.lines.insert(0, "first_id = torch.utils.hooks.RemovableHandle.next_id")
            self.lines.append("torch.utils.hooks.RemovableHandle.next_id = first_id")
        self.spare = copy.deepcopy(self.side)

    def swap(self) -> None:
        leaving = self.variables()
        self.side, self.spare = self.spare, self.side
        self.lines.append(f"({self.variables()}), original = original, ({leaving})")

    def load(self) -> None:
        self.build("other")
        weights = f"{self.whole('other')}.named_parameters(remove_duplicate=False)"
        scaled = f"{{name: weight * 1.0625 for name, weight in {weights}}}"
        self.lines.append(f"{self.whole()}.load_state_dict({scaled}, strict=False)")
        self.is_loaded = True

    def save(self, pretrained: bool = False) -> None:
        self.result, model = self.name("saved"), self.whole()
        if pretrained:
            self.lines.append(f"{self.model}.save_pretrained(folder := tempfile.mkdtemp())")
            model = self.whole(f"type({self.model}).from_pretrained(folder)")
        self.lines.append(f"{self.result} = {model}.state_dict()")

    def call(self, name: str, inputs: int, draws: bool = False) -> str:
        if draws or self.facts.calls[name].draws:
            self.seed(f"{name}{inputs or ''}", inputs, for_each_rank=True)
        self.sources.seed = inputs
        return self.code(self.net.calls[name], f"call_{name}", {})

    def within(self, statement: str, *more: str) -> None:
        loops = [
            f"{self.name(name)}.calling({self.device()})" for name in reversed(self.side.loops)
        ]
        contexts = ", ".join([*more, *loops])
        self.lines.append(f"with {contexts}:{indented([statement])}" if contexts else statement)

    def run(self, name: str, inputs: int = 0, has_gradients: bool = True) -> None:
        self.earlier, self.result = self.result, self.name("output")
        contexts = ["torch.no_grad()"] if self.style.is_exact or not has_gradients else []
        self.within(f"{self.result} = {self.call(name, inputs)}", *contexts)

    def raise_(self, name: str, module: str = "", inputs: int = 0) -> None:
        code = self.call(name, inputs)
        self.lines.append(f"interrupt_at({self.module(module or self.facts.blocks[-1])})")
        self.within(code, "torch.no_grad()", "contextlib.suppress(InterruptedError)")

    def overlap(self, name: str, other: str, first: int = 1, second: int = 1) -> None:
        """The second thread makes its whole call while the first waits."""
        self.result, calls = self.name("output"), [self.call(each, 0) for each in (name, other)]
        self.within(
            f"{self.result} = overlapped(lambda: {calls[0]}, lambda: {calls[1]}, {first})",
            "torch.no_grad()",
        )

    def both(self, name: str, other: str) -> None:
        self.result, calls = self.name("output"), [self.call(each, 0) for each in (name, other)]
        self.within(f"{self.result} = {', '.join(calls)}", "torch.no_grad()")

    def call_in_training(self, name: str, inputs: int) -> str:
        self.result = self.name("output")
        self.lines += [] if self.is_training else [f"{self.whole()}.train()"]
        self.is_training = True
        self.within(f"{self.result} = {self.call(name, inputs, draws=True)}")
        return f"loss_of({self.result})"

    def end_backward(self) -> None:
        is_left = not any(self.net.toggles[name].synchronises for name in self.side.on)
        if self.style.ranks > 1 and is_left and not self.is_local:
            self.lines.append(f"average_gradients({self.whole()})")

    def train(self, name: str, inputs: int = 0) -> None:
        self.lines.append(f"{self.call_in_training(name, inputs)}.backward()")
        self.end_backward()
        if not (self.is_last or self.net.is_edited):
            self.clear()

    def make_optimizer(self) -> str:
        optimizer, declared = self.name("optimizer"), self.net.optimizer
        if not self.has_optimizer:
            code = f"torch.optim.SGD({self.whole()}.parameters(), {RATE}, {MOMENTUM})"
            code = (
                self.code(declared, "make_optimizer", {})
                if declared and not self.is_plain
                else code
            )
            for name in self.side.loops:
                code = f"{self.name(name)}.prepare({code})"
            self.lines.append(f"{optimizer} = {code}")
        self.has_optimizer = True
        return optimizer

    def through_loops(self, method: str, value: str, last: str) -> None:
        """`last` is what is done without any toggle, to the value {0}."""
        for name in self.side.loops:
            last = f"{self.name(name)}.{method}({{0}}, lambda each: {last.format('each')})"
        self.lines.append(last.format(value))

    def forward(self, name: str, nosync: bool = False, inputs: int = 0) -> None:
        self.make_optimizer()
        if nosync != self.is_local and self.model == "model":
            self.lines.append(f"synchronise({self.whole()}, {not nosync})")
        loss, term = self.name("loss"), self.call_in_training(name, inputs)
        self.lines.append(f"{loss} = {f'{loss} + ' * self.is_pending}{term}")
        self.is_pending, self.is_local = True, nosync

    def backward(self) -> None:
        self.through_loops("backward", self.name("loss"), "{0}.backward()")
        self.end_backward()
        self.is_pending = False

    def clip(self) -> None:
        clipping = f"torch.nn.utils.clip_grad_norm_({self.whole()}.parameters(), {LARGEST_NORM})"
        self.through_loops("clip", self.make_optimizer(), clipping)

    def step(self, keep: bool = False, plain: bool = False) -> None:
        self.through_loops("step", self.make_optimizer(), "{0}.step()")
        if not (keep or (self.is_last and not self.style.measure)):
            self.clear()

    def clear(self, zeros: bool = False) -> None:
        self.lines.append(f"{self.whole()}.zero_grad({'set_to_none=False' * zeros})")

    def forget(self, keep: bool = False) -> None:
        self.has_optimizer = self.is_pending = False
        if not keep:
            self.clear()

    def resume(self) -> None:
        parts = [self.whole(), *map(self.name, self.side.loops), self.make_optimizer()]
        self.lines.append(
            f"checkpoint = copy.deepcopy([{', '.join(f'{each}.state_dict()' for each in parts)}])"
        )
        on, self.side, self.has_optimizer = self.side.on, Side(), False
        self.build(self.model)
        for name, options in on.items():
            self.side.on[name] = options
            self.switch(name, "enable", options)
        self.make_optimizer()
        self.lines += [f"{each}.load_state_dict(checkpoint[{n}])" for n, each in enumerate(parts)]

    def renew(self) -> None:
        self.lines.append(f"buffers = dict({self.whole()}.named_buffers())")
        self.side = Side()
        self.build(self.model)
        if self.is_loaded:
            self.load()
        self.lines.append(f"{self.whole()}.load_state_dict(buffers, strict=False)")

    def place(self, back: bool = False, bare: bool = False) -> None:
        if bare:
            self.clear()
        self.side.is_placed = not back
        self.lines.append(f"{self.whole()}.to({CPU if back else self.accelerator()})")

    def to(self, target: str) -> None:
        if target in ("device", "host"):
            return self.place(back=target == "host", bare=True)
        self.clear()
        self.lines += [f"{self.whole()}.{target}()", f"torch.set_default_dtype(torch.{target})"]

    def mode(self, mode: str) -> None:
        self.lines.append(f"{self.whole()}.{mode}()")

    def write(self, data: bool = False, zeros: bool = False, by: str = "fill") -> None:
        change = (
            f"{'weight.data' if data else 'weight.detach()'}.view(-1)[0] = {0 if zeros else 1.5}"
        )
        self.lines.append(f"for weight in {self.whole()}.parameters():{indented([change])}")

    def inspect(self) -> None:
        """The comparison does all of it."""

    def insist(self) -> None:
        """A refusal is an exception in any script."""

    def take(self, lines: list[dict[str, Any]], refused: list[int]) -> None:
        """`refused` has the numbers of those lines that the library has declined."""
        self.is_plain = any(line["words"].get("plain") for line in lines)
        for number, line in enumerate(Line(**line) for line in lines):
            if not self.lines and line.keyword != "configure":
                self.build(self.model)
            if self.is_training and not (self.is_pending or line.keyword in ("train", *LOOP)):
                self.lines.append(f"{self.whole()}.eval()")
                self.is_training = False
            arguments, keywords = arguments_of(line, self.net)
            self.line_at, self.is_last = len(self.lines), number == len(lines) - 1
            before = copy.deepcopy(self.side)
            getattr(self, line.keyword.replace("raise", "raise_"))(*arguments, **keywords)
            if number in refused:
                self.side, tried = before, indented(self.lines[self.line_at :])
                self.lines[self.line_at :] = [f"with contextlib.suppress(Exception):{tried}"]
