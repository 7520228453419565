"""Writes a network's program as a plain test, with one statement for each line.

The test holds the source of the functions that build the model, switch the toggles and make the
calls. It uses nothing of hookproof's but the virtual device.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from hookproof._network.declaration import Network
from hookproof._network.derived import derived_of
from hookproof._network.lines import arguments_of
from hookproof._network.sources import Sources, refuse
from hookproof._network.state import asks_for_its_rank, signature_of
from hookproof._network.training import LARGEST_NORM, MOMENTUM, RATE
from hookproof._statements.lines import Line

Offered = dict[str, str]
SEEDING = "torch.manual_seed(0)"
ALWAYS_AT_HAND = {
    "torch": "import torch",
    "copy": "import copy",
    "functools": "import functools",
    "hookproof": "import hookproof",
}
DEVICES = {
    "cpu": 'torch.device("cpu")',
    "cuda": 'torch.device("cuda", 0)',
    "virtual": "hookproof.virtual_device()  # Any accelerator will do, such as a GPU.",
}
TENSORS = "[*{0}.named_parameters(remove_duplicate=False), *{0}.named_buffers()]"
TENSORS_IN = "[t for t in torch.utils._pytree.tree_leaves({0}) if torch.is_tensor(t)]"
# For each kind of observation that `inspect` makes: the same as an expression, on the model {0}.
INSPECTED = {
    "weight": "{0}.state_dict()",
    "update": "[*{0}.parameters()]",
    "device": f"[t.device for _, t in {TENSORS}]",
    "type": f"[t.dtype for _, t in {TENSORS}]",
    "requires_grad": "[p.requires_grad for p in {0}.parameters()]",
    "mode": "[m.training for m in {0}.modules()]",
    "tie": "len(list({0}.parameters()))",
    "hooks": "[len(m._forward_hooks) + len(m._forward_pre_hooks) for m in {0}.modules()]",
}


class Statements:
    """Writes the lines of the program, or of its twin. `model` is the name of the variable."""

    def __init__(self, net: Network, sources: Sources, model: str) -> None:
        self.net, self.sources, self.model = net, sources, model
        self.on: dict[str, dict[str, str]] = {}
        self.is_placed = self.has_optimizer = self.is_pending = self.is_plain = False
        self.lines = [SEEDING]
        # Where the latest call begins in `lines`.
        self.call_at: int | None = None
        # An expression for what the latest line has to show.
        self.result = ""
        self.add(model, net.build, "build", {})

    def device(self) -> str:
        is_moved = self.is_placed or any(self.net.toggles[name].is_moving for name in self.on)
        return "device" if is_moved else "torch.device('cpu')"

    def words(self, function: Any, wish: str, models: list[str], offered: Offered) -> list[str]:
        offered = {"device": self.device(), "tmp_path": "tmp_path", **offered}
        if "rank" in signature_of(function, len(models))[0] and asks_for_its_rank(function, 1):
            offered.setdefault("rank", "0")
        return self.sources.call(function, re.sub(r"\W", "_", wish), models, offered)

    def add(self, target: str, function: Any, wish: str, offered: Offered) -> None:
        models = [] if function is self.net.build else [self.model]
        self.lines += self.sources.statements(target, *self.words(function, wish, models, offered))

    def switch(self, name: str, part: str, offered: dict[str, str]) -> None:
        toggle = self.net.toggles[name]
        if "training" in toggle.kinds and not toggle._requires:
            refuse(f"it has no form for {name}, which takes part in the training loop")
        targets = [self.model] if toggle.wraps else []
        if part == "enable":
            targets.append(self.handle(name))
        if part != "disable" and (toggle.changes_output or toggle.reference):
            self.lines.append(SEEDING)
        self.add(" = ".join(targets), getattr(toggle, part), f"{part}_{name}", offered)

    def handle(self, name: str) -> str:
        return re.sub(r"\W", "_", f"{self.model}_{name}")

    def options(self, name: str, choices: dict[str, int]) -> dict[str, str]:
        keywords = self.net.toggles[name].keywords(choices)
        return {key: self.sources.literal(value) for key, value in keywords.items()}

    def enable(self, name: str, /, **choices: int) -> None:
        self.on[name] = self.options(name, choices)
        self.switch(name, "enable", self.on[name])

    def imitate(self, name: str, /, **choices: int) -> None:
        self.switch(name, "reference", self.options(name, choices))

    def disable(self, name: str) -> None:
        self.switch(name, "disable", {"handle": self.handle(name), **self.on[name]})
        del self.on[name]

    def cycle(self, name: str, /, **choices: int) -> None:
        self.enable(name, **choices)
        self.disable(name)

    def place(self) -> None:
        self.is_placed = True
        self.lines.append(f"{self.model}.to(device)")

    def clone(self) -> None:
        self.lines.append(f"{self.model} = copy.deepcopy({self.model})")

    def run(self, name: str, inputs: int = 0) -> None:
        self.result, self.call_at = f"{self.model}_output", len(self.lines)
        self.lines.append(f"torch.manual_seed({inputs})")
        self.add(self.result, self.net.calls[name], f"call_{name}", {})

    def train(self, name: str, inputs: int = 0) -> None:
        self.lines += [f"{self.model}.train().zero_grad()", "torch.set_grad_enabled(True)"]
        self.run(name, inputs)
        first = f"torch.utils._pytree.tree_leaves({self.result})[0]"
        self.lines += [
            f"{first}.float().square().sum().backward()",
            "torch.set_grad_enabled(False)",
            f"{self.model}.eval()",
        ]

    def forward(self, name: str, inputs: int = 0) -> None:
        model, optimizer = self.model, f"{self.model}_optimizer"
        if not self.has_optimizer and self.net.optimizer and not self.is_plain:
            self.add(optimizer, self.net.optimizer, "make_optimizer", {})
        elif not self.has_optimizer:
            self.lines.append(
                f"{optimizer} = torch.optim.SGD({model}.parameters(), {RATE}, {MOMENTUM})"
            )
        self.has_optimizer = True
        self.lines += [f"{model}.train()", "torch.set_grad_enabled(True)"]
        self.run(name, inputs)
        first = f"torch.utils._pytree.tree_leaves({self.result})[0]"
        self.lines.append(
            f"{model}_loss = {f'{model}_loss + ' * self.is_pending}{first}.float().square().mean()"
        )
        self.lines += ["torch.set_grad_enabled(False)", f"{model}.eval()"]
        self.is_pending = True

    def backward(self) -> None:
        self.lines += [
            f"{self.model}.train()",
            f"{self.model}_loss.backward()",
            f"{self.model}.eval()",
        ]
        self.is_pending = False

    def clip(self) -> None:
        self.lines.append(
            f"torch.nn.utils.clip_grad_norm_({self.model}.parameters(), {LARGEST_NORM})"
        )

    def step(self, keep: bool = False, plain: bool = False) -> None:
        if not self.has_optimizer:
            refuse("it has no form for a `step` without a `forward`")
        self.lines.append(f"{self.model}_optimizer.step()")
        if not keep:
            self.clear()

    def clear(self, zeros: bool = False) -> None:
        self.lines.append(f"{self.model}.zero_grad({'set_to_none=False' * zeros})")

    def forget(self) -> None:
        self.has_optimizer = self.is_pending = False
        self.clear()

    def save(self) -> None:
        self.result = f"{self.model}.state_dict()"

    def inspect(self) -> None:
        """The comparison does all of it."""

    def insist(self) -> None:
        """A refusal is an exception in any test."""

    def take(self, lines: list[dict[str, Any]]) -> None:
        self.is_plain = any(line["words"].get("plain") for line in lines)
        for line in (Line(**line) for line in lines):
            arguments, keywords = arguments_of(line, self.net)
            method: Callable[..., None] | None = getattr(self, line.keyword, None)
            known = inspect.signature(method).parameters.keys() if method else set()
            if method is None or (keywords.keys() - known and "toggle" not in line.words):
                refuse(f"it has no form for this `{line.keyword}` line")
            method(*arguments, **keywords)

    def verify(self) -> None:
        """Adds each toggle's own checks. One that is a generator goes round the last call."""
        for name, options in self.on.items():
            for function in self.net.toggles[name].verifiers:
                offered = {"handle": self.handle(name), "entered": "None", **options}
                offered["calls_model"] = "True"
                callee, *arguments = self.words(function, f"verify_{name}", [self.model], offered)
                code = f"{callee}({', '.join(arguments)})"
                if not inspect.isgeneratorfunction(function):
                    self.lines.append(code)
                elif self.call_at is not None:
                    watch = f"{self.handle(name)}_check"
                    self.lines.insert(self.call_at, f"next({watch} := {code}, None)")
                    self.lines.append(f"next({watch}, None)")


def assertions(given: dict[str, Any], own: Statements, twin: Statements) -> Iterator[str]:
    kind = given["kind"]
    tolerance = f"rtol={given['rtol']}, atol={given['atol'] or given['rtol']}"
    if kind.startswith("resident-"):
        whole = "torch.nn.ModuleList(filter(lambda m: hasattr(m, 'modules'), vars(model).values()))"
        yield f"whole = model if hasattr(model, 'modules') else {whole}"
        yield f"assert device.type not in [t.device.type for t in whole.{kind[9:]}s()]"
        return
    if kind == "gradient":
        sides = [f"[p.grad for p in {model}.parameters()]" for model in ("model", "twin")]
    elif kind == "keys":
        yield "assert model.state_dict().keys() == twin.state_dict().keys()"
        return
    elif kind in INSPECTED:
        sides = [INSPECTED[kind].format(model) for model in ("model", "twin")]
    elif kind in ("", "output", "saved"):
        sides = [own.result, twin.result]
        if derived_of(own.net):  # Its calls return all that the model does, such as a cache.
            sides = [side and TENSORS_IN.format(side) for side in sides]
    else:
        refuse(f"it has no check for `{kind}`")
    if kind in INSPECTED and kind not in ("weight", "update"):
        yield f"assert {sides[0]} == {sides[1]}"
    elif all(sides):
        yield f"torch.testing.assert_close({', '.join(sides)}, {tolerance}, check_device=False)"


def short_test(net: Network, given: dict[str, Any]) -> str:
    if given["has_tree"]:
        refuse("it has no form for a declared tree")
    if given["ranks"] > 1:
        refuse("it has no form for several ranks")
    sources = Sources()
    sources.definitions |= ALWAYS_AT_HAND
    own, twin = (Statements(net, sources, model) for model in ("model", "twin"))
    own.take(given["lines"])
    if given["kind"] == "effect":
        own.verify()
        lines = own.lines
    else:
        twin.take(given["twin"])
        checks = [*assertions(given, own, twin)]
        needs_twin = any("twin" in check for check in checks)
        lines = [*own.lines, *(twin.lines if needs_twin else ()), *checks]
    body = "\n".join(lines)
    # A handle that nothing reads needs no name.
    for name in re.findall(r"^(?:\w+ = )?((?:model|twin)_\w+) = ", body, re.M):
        if len(re.findall(rf"\b{name}\b", body)) == 1:
            body = re.sub(
                rf"^{name} = (None|{{}})\n|{name} = ", "", body + "\n", flags=re.M
            ).rstrip()
    if re.search(r"(?<![.\w])device\b(?!=)", body):
        body = f"device = {DEVICES[given['device']]}\n{body}"
    fixtures = "tmp_path" if "tmp_path" in body else ""
    heading = f"@torch.no_grad()\ndef test_features_together({fixtures}):"
    test = "\n    ".join([heading, *body.splitlines()])
    return "\n\n\n".join([*sources.needed_by(test), test])
