"""The script: a module class that logs its forward, a class for each hook, and the steps."""

from collections.abc import Sequence

from hookproof._export.helpers import HELPERS, REAL_LAYERS, used_helpers
from hookproof._export.reproducer import Operation, Reproducer, Step
from hookproof._export.spellings import SPELLINGS, Lines, Method, Spelling, text


def indented(lines: Lines) -> Lines:
    return [f"    {line}" if line else "" for line in lines]


def listed(items: Sequence[str]) -> str:
    short = f"[{', '.join(map(text, items))}]"
    return short if len(short) < 80 else "[\n" + "".join(f"    {text(i)},\n" for i in items) + "]"


class Script:
    def __init__(self, reproducer: Reproducer, spellings: Sequence[Spelling]) -> None:
        self.reproducer = reproducer
        self.spellings = spellings
        # These two compare something of the real layers with that of unhooked ones.
        self.compared = reproducer.detail if reproducer.detail in ("leftover", "gradient") else ""
        self.detail = "tensor" if self.compared else reproducer.detail
        self.modules = reproducer.modules
        self.operations = reproducer.operations()
        self.kinds = {operation.kind for operation in self.operations}
        self.classes: list[str] = []
        self.has_spare = False
        self.guards = 0

        roots = [index for index, module in enumerate(self.modules) if module.root]
        self.roots = [f"root{number or ''}" for number in range(len(roots))]
        self.places: dict[int, str] = {}
        for index, name in zip(roots, self.roots, strict=True):
            self.locate(index, name)

        # Attach and detach are left out unless something is to be seen in them.
        checked = [step for step in reproducer.steps if step.expected is not None]
        self.logs_attachments = any(
            not step.operation or step.operation.kind != "call" or step.operation.nested
            for step in checked
        ) or any(operation.nested for operation in self.operations)

    def locate(self, index: int, expression: str) -> None:
        if index not in self.places:
            self.places[index] = expression
            for position, child in enumerate(self.modules[index].children):
                self.locate(child, f"{expression}[{position}]")

    def spelling(self, operation: Operation) -> Spelling:
        return self.spellings[operation.has("second")]

    def layer_class(self) -> str:
        extra = {
            "value": " {x}",
            "grad": "{' grad' * torch.is_grad_enabled()}",
        }.get(self.detail, "")
        has_keys = any(op.kind == "call" and op.has("kwargs") for op in self.operations)
        note = f'f"forward {{self.name}}{extra}"'
        if has_keys and self.detail == "value":
            note += ' + (f" {key}" if key else "")'
        body = [f"log.append({note})"]
        if "fail" in self.kinds:
            body += ["""if (name := self.name.rstrip("'")) in failing:"""]
            body += indented(["failing.remove(name)", "raise Planned"])
        body += [
            f"return super().forward({'mix(x, self.factor)' if self.detail == 'value' else 'x'})"
        ]
        factor = ", factor" * (self.detail == "value")
        start = ["super().__init__(*children)", "self.name = name"]
        start += ["self.factor = factor"] * bool(factor)
        if self.compared == "leftover":
            start.append('self.register_buffer("statistic", torch.full((4,), 0.3))')
        members = [f"def __init__(self, name{factor}, *children):", *indented(start), ""]
        members += [f"def forward(self, x{', key=0' * has_keys}):", *indented(body)]
        return "\n".join(["class Layer(nn.Sequential):", *indented(members)])

    def construction(self) -> tuple[Lines, str]:
        """Statements for the shared modules, and an expression for the roots."""
        uses = [child for module in self.modules for child in module.children]
        shared: dict[int, str] = {}

        def make(index: int) -> str:
            module = self.modules[index]
            if index not in shared:
                parts = [text(module.path), *[str(module.factor)] * (self.detail == "value")]
                parts += [make(child) for child in module.children]
                if self.detail == "tensor" and module.kind in REAL_LAYERS:
                    parts.append(REAL_LAYERS[module.kind])
                made = f"Layer({', '.join(parts)})"
                if uses.count(index) + module.root < 2:
                    return made
                shared[index] = made
            return f"shared{index}"

        roots = ", ".join(make(i) for i, module in enumerate(self.modules) if module.root)
        return [f"shared{index} = {made}" for index, made in shared.items()], roots

    def start(self) -> Lines:
        statements, roots = self.construction()
        seed = ["torch.manual_seed(0)"] * (self.detail == "tensor")
        if statements or seed or "drop" in self.kinds:
            body = indented([*seed, *statements, f"return {roots}"])
            self.classes.append("\n".join(["def build():", *body]))
            roots = "build()"
        lines = ["torch.set_grad_enabled(False)"] * (self.detail == "grad")
        if self.detail != "value":
            lines.append(f"x = torch.ones({'2, 2, 4' if self.detail == 'tensor' else '1'})")
        lines += ["x.requires_grad_()"] * (self.compared == "gradient")
        return [*lines, f"{', '.join(self.roots)} = {roots}"]

    def note(self, add: Operation, point: str) -> str:
        line = f'log.append(f"{point} {{module.name}} "' + f" + {text(add.name)})"
        if add.name and add.name.isalnum():
            line = f'log.append(f"{point} {{module.name}} {add.name}")'
        if self.detail == "state" and add.has("state") and point in ("pre", "around", "post"):
            line = f"{line[:-1]} + seen(self.states))"
        return line

    def once(self) -> str:
        self.guards += 1
        return f"if first_time({self.guards}):"

    def effects(self, add: Operation, point: str) -> Lines:
        lines = []
        if point in add.throws:
            lines += [self.once(), "    raise Planned"]
        for inner in (inner for at, inner in add.nested if at == point):
            lines += [self.once(), *indented(self.guarded(inner))]
        return lines

    def changes(self, add: Operation, method: Method) -> Lines:
        """What a callback does to the value, and an around callback's calls inward."""
        inward = f"{self.spelling(add).inward}(x, **kwargs)"
        is_around = method.point == "around"
        if self.detail != "value" or method.point not in ("pre", "around", "post"):
            calls = [inward] * add.inward_calls or ["x"]
            return [*calls[:-1], f"return {calls[-1]}"] if is_around else []
        factor = add.factor + {"pre": 0, "around": 1, "post": 3}[method.point]
        lines = [f"x = mix(x, {factor})"]
        if add.has("kwargs") and "kwargs" in method.signature and method.point != "post":
            lines.append(f"kwargs = {{k: mix(v, {factor}) + 1 for k, v in kwargs.items()}}")
        if is_around:
            resume = f"result = (mix(result, {factor + 1}) + {inward}) % 65521"
            lines += ["result = x", *[resume] * add.inward_calls, "return result"]
        return lines

    def method(self, add: Operation, method: Method) -> Lines:
        effects = self.effects(add, method.point)
        if method.point in ("attach", "detach") and not (effects or self.logs_attachments):
            return []
        body = list(method.first)
        if method.point == "post" and add.has("always"):
            unwind = [self.note(add, "unwind"), *self.effects(add, "unwind"), "return None"]
            body += ["if unwinding():"]
            body += indented(unwind)
        if method.point != "post" or add.has("post"):
            body += [self.note(add, method.point), *effects, *self.changes(add, method)]
        return [
            f"def {method.signature}:",
            *indented([*body, method.last] if method.last else body),
        ]

    def hook(self, add: Operation) -> str:
        """Defines the hook's class, and gives an expression that makes one."""
        spelling = self.spelling(add)
        parts = [spelling.members(add), *(self.method(add, m) for m in spelling.methods(add))]
        body = [line for part in parts if part for line in (*part, "")][:-1] or ["pass"]
        name = f"Hook{sum(code.startswith('class Hook') for code in self.classes) + 1}"
        self.classes.append("\n".join([f"class {name}{spelling.base}:", *indented(body)]))
        return f"watch({name}())" if add.id == self.reproducer.leaked_hook else f"{name}()"

    def call(self, call: Operation) -> Lines:
        value = call.input if self.detail == "value" else "x"
        key = f", key={call.input + 1}" * call.has("kwargs")
        run = f"{self.places[call.module]}({value}{key})"
        forms = {"value": f'log.append(f"output {{{run}}}")', "tensor": f"output = {run}"}
        lines = [forms.get(self.detail, run)]
        for _, opener in reversed(call.nested):
            hook = self.hook(opener) if opener.kind == "add" else ""
            before, managers = self.spelling(opener).scope(opener, self.places[opener.module], hook)
            lines = [
                *before,
                f"with {managers}:",
                *indented(lines),
                *["hook = None"] * bool(before),
            ]
        return lines

    def whole_modules(self, operation: Operation) -> Lines:
        """Clone, swap and drop."""
        roots = ", ".join(self.roots)
        each = roots + "," * (len(self.roots) == 1)
        has_globals = any(op.has("global") for op in self.operations)
        if operation.kind == "clone":
            lines = ["close(*spare)"] * (has_globals and self.has_spare)
            self.has_spare = True
            copied = (
                "pickle.loads(pickle.dumps(spare))"
                if operation.has("saved")
                else "copy.deepcopy(spare)"
            )
            rename = f"renamed(nn.ModuleList({copied}))"
            return [*lines, f"spare = ({each})", f"({each}) = {rename}"]
        if operation.kind == "swap":
            return [f"({each}), spare = spare, ({each})"] if self.has_spare else []
        lines = [f"close({roots})"] * has_globals
        if self.detail == "leak" and self.reproducer.leaked_hook is None:
            lines.append(f"watched += [weakref.ref(m) for r in ({each}) for m in r.modules()]")
        had_spare, self.has_spare = self.has_spare, False
        return [*lines, f"({each}), spare = spare, None" if had_spare else f"{roots} = build()"]

    def statement(self, operation: Operation) -> Lines:
        module, kind = self.places[operation.module], operation.kind
        spelling = self.spelling(operation)
        if kind == "call":
            return self.call(operation)
        if kind in ("clone", "swap", "drop"):
            return self.whole_modules(operation)
        if kind == "list":
            names = spelling.names(module)
            return [f'log.extend(f"listed {{{module}.name}} {{name}}" for name in {names})']
        plain = {
            "skip": [],
            "collect": ["gc.collect()"],
            "fail": [f"failing.add({text(self.modules[operation.module].path)})"],
            "grad": [f"torch.set_grad_enabled({operation.has('on')})"],
            "reload": [f"{module}.load_state_dict({module}.state_dict())"],
        }
        if kind in plain:
            return plain[kind]
        return spelling.statement(operation, module, self.hook(operation) if kind == "add" else "")

    def guarded(self, operation: Operation) -> Lines:
        lines = self.statement(operation)
        if not operation.ending:
            return lines
        error = "ValueError" if operation.ending == "refused" else "Planned"
        return [
            "try:",
            *indented(lines),
            f"except {error}:",
            f'    log.append("{operation.ending}")',
        ]

    def against_unhooked(self, operation: Operation) -> Lines:
        roots = ", ".join(self.roots)
        if self.compared == "leftover":
            look = f"appearance({roots})"
            return [f"seen = {look}", f"{roots} = build()", f"assert seen == {look}"]
        module = self.places[operation.module]
        return [
            f"seen = gradients(output, x, {module})",
            f"{roots} = build()",
            f"torch.testing.assert_close(seen, gradients({module}(x), x, {module}))",
        ]

    def check(self, step: Step, lines: Lines) -> Lines:
        operation = step.operation
        if step.expected is None:
            return lines
        if self.detail == "leak":
            return [*lines, 'assert all(ref() is None for ref in watched), "still in memory"']
        if self.compared and operation:
            return [*lines, *self.against_unhooked(operation)]
        if self.detail == "tensor" and operation:
            module = self.places[operation.module]
            is_call = operation.kind == "call"
            lines += [] if is_call else [f"output = {module}.state_dict()"]
            twin = f"{module}(x)" if is_call else f"{module}.state_dict()"
            compare = f"torch.testing.assert_close(output, {twin}, rtol=0, atol=0)"
            return [*lines, f"{', '.join(self.roots)} = build()", compare]
        expected = [f"expected = {listed(step.expected)}"]
        if step.if_removed is not None and (hook := self.reproducer.doubtful_hook):
            names = self.spelling(hook).names(self.places[hook.module])
            expected += [
                f"if {text(hook.name)} not in {names}:  # Either is right, if it is so throughout.",
                *indented(f"expected = {listed(step.if_removed)}".split("\n")),
            ]
        verdict = 'assert log == expected, f"expected {expected}, got {log}"'
        return ["", *expected, "log.clear()", *lines, verdict]

    def write(self) -> str:
        main = self.start()
        for step in self.reproducer.steps:
            destroy = [f"del {', '.join(self.roots)}", "gc.collect()"]
            main += self.check(step, self.guarded(step.operation) if step.operation else destroy)
        blocks = [self.layer_class(), *self.classes, "\n".join(main)]
        helpers = dict(HELPERS)
        for spelling in self.spellings:
            helpers |= spelling.helpers
        needed = [line for spelling in self.spellings for line in spelling.imports]
        needed += used_helpers("\n".join(blocks), helpers)
        imports = [d for d in needed if d.startswith(("import ", "from "))]
        imports.sort(key=lambda line: (line.startswith("from "), line))
        short = [d for d in needed if "\n" not in d and d not in imports]
        heading = "\n".join(f"# {line}" for line in self.reproducer.heading.splitlines())
        top = "\n\n".join("\n".join(part) for part in ([heading, *imports], short))
        return "\n\n\n".join([top, *(d for d in needed if "\n" in d), *blocks]) + "\n"


def spell(reproducer: str, libraries: Sequence[str]) -> str:
    return Script(Reproducer(reproducer), [SPELLINGS[name] for name in libraries]).write()
