"""Finds the source of a network's functions, and writes their calls and arguments as code."""

import ast
import dataclasses
import functools
import importlib
import inspect
import math
import re
import symtable
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import torch

from hookproof._architectures.fitting import Noise, Tokens
from hookproof._errors import INSTALLED
from hookproof._models.copying import copy_of
from hookproof._network import loop
from hookproof._network.blame import PACKAGE
from hookproof._network.derived import Derived
from hookproof._network.state import SUPPLIED
from hookproof._scripts import helpers

AT_HAND = (
    "accelerate.hooks contextlib copy diffusers.hooks functools gc hookproof io os pathlib "
    "tempfile torch weakref"
)
# A script has these in place of our functions. An architecture's inputs come with their device.
PLAINER = {
    "made": "def made(value, device):\n    return value",
    "noise": "def noise(device, number, *shape):\n"
    "    generator = torch.Generator().manual_seed(number)\n"
    "    return torch.randn(shape, generator=generator).to(device)",
}
# Few failures need what these do, so only an exact script has them in full.
INEXACT = {
    "awakened": "def awakened(model):\n    return model.eval()",
    "give_modes_back": "def give_modes_back(model, modes):\n    return model",
}
MOST_VALUES_LISTED = 200


def refuse(cause: str) -> NoReturn:
    raise NotImplementedError(cause)


def is_import(code: str) -> bool:
    return code.startswith(("import ", "from "))


def imports_in(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Yields each name that the statement binds, with a statement for that name alone."""
    origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        yield alias.asname or alias.name.partition(".")[0], f"{origin}import {ast.unparse(alias)}"


def definitions(file: str) -> Iterator[tuple[str, str]]:
    """Yields each top-level name of the file, with the code that defines it."""
    for node in ast.parse(Path(file).read_bytes()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from imports_in(node)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, bare(node)
        else:
            yield from ((name, bare(node)) for name in stored_in(node))


def stored_in(*nodes: ast.AST) -> set[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def bare(tree: ast.AST) -> str:
    """Leaves out annotations, docstrings and comments, and puts each statement on one line."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            texts = [
                each
                for each in node.body
                if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
            ]
            node.body = [each for each in node.body if each not in texts] or [ast.Pass()]
    return ast.unparse(tree)


def source_of_lambda(function: Any) -> str:
    """The right lambda is the one on its line that compiles to the same instructions."""
    code = function.__code__
    for node in ast.walk(ast.parse(Path(code.co_filename).read_bytes())):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            own = eval(compile(ast.Expression(node), "", "eval"), {}).__code__
            is_alike = own.co_varnames == code.co_varnames and {*code.co_names} <= {*own.co_names}
            if is_alike and own.co_consts == code.co_consts:
                return ast.unparse(node)
    refuse("the source of a lambda cannot be found")


def globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    """What a script sets for itself, such as `model`, needs no definition."""
    is_top = table.get_type() == "module"
    symbols = (each for each in table.get_symbols() if not (is_top and each.is_assigned()))
    yield from (each.get_name() for each in symbols if each.is_global())
    for child in table.get_children():
        yield from globals_in(child)


def code_for_tensor(tensor: torch.Tensor) -> str:
    is_usual = tensor.dtype in (torch.float32, torch.int64, torch.bool) and tensor.numel() > 0
    more = "" if is_usual else f", dtype={tensor.dtype}"
    if tensor.numel() > 1 and (tensor == tensor.flatten()[0]).all():
        return f"torch.full({tuple(tensor.shape)}, {tensor.flatten()[0].item()}{more})"
    ramp = torch.linspace(0, 1, tensor.numel()).reshape(tensor.shape)
    if tensor.numel() > MOST_VALUES_LISTED and tensor.is_floating_point():
        code = f"torch.linspace(0, 1, {tensor.numel()}).reshape{tuple(tensor.shape)}"
        return code if tensor.equal(ramp) else f"{code}.round()"
    return f"torch.tensor({tensor.tolist()}{more})"


class Sources:
    """Collects the definitions that a script may need."""

    def __init__(self, is_exact: bool) -> None:
        self.definitions: dict[str, str] = {}
        # The names of those that come from our toggles and models.
        self.ours: set[str] = set()
        # What draws the tokens of an architecture's next call.
        self.seed = 0
        self._files: set[str] = set()
        self._is_exact = is_exact
        self._at_hand = dict(
            each for file in (helpers, loop) for each in definitions(inspect.getfile(file))
        )
        self._at_hand |= {each.partition(".")[0]: f"import {each}" for each in AT_HAND.split()}

    def add_file(self, file: str) -> None:
        if file in self._files:
            return
        self._files.add(file)
        plainer = PLAINER | ({} if self._is_exact else INEXACT)
        for name, code in definitions(file):
            # The ready-made toggles and our models share some functions.
            if shared := re.match(
                r"from (hookproof\.(?:toggles\.|_models\.|_architectures\.)[\w.]+) import", code
            ):
                self.add_file(inspect.getfile(importlib.import_module(shared[1])))
            elif (
                "hookproof" not in code
                and "= Network(" not in code
                and name not in self.definitions
            ):
                is_ours = file.startswith(PACKAGE)
                is_plainer = is_ours and name in plainer and "Noise(" not in code
                self.definitions[name] = plainer[name] if is_plainer else code
                self.ours |= {name} if is_ours else set()

    def name_of(self, function: Any, wish: str) -> str:
        """Returns an expression for the function. An inner one becomes a function named `wish`."""
        file = inspect.getsourcefile(function)
        if file is None:
            refuse(f"{function!r} has no source")
        is_inner = "<" in function.__qualname__
        if file.startswith(INSTALLED) and not file.startswith(PACKAGE) and not is_inner:
            name = function.__qualname__.partition(".")[0]
            self.definitions[name] = f"from {function.__module__} import {name}"
            return str(function.__qualname__)
        self.add_file(file)
        if not is_inner:
            return str(function.__qualname__)
        if inspect.isclass(function):
            refuse(f"{function.__name__} is defined inside a function")
        if function.__name__ == "<lambda>":
            node: Any = ast.parse(source_of_lambda(function), mode="eval").body
            body = [f"return {ast.unparse(node.body)}"]
        else:
            node = ast.parse(bare(ast.parse(textwrap.dedent(inspect.getsource(function))))).body[0]
            body = [*map(ast.unparse, node.body)]
        held = inspect.getclosurevars(function).nonlocals
        first = [
            f"{name} = {self.literal(value, f'{wish}_{name}')}" for name, value in held.items()
        ]
        text = textwrap.indent("\n".join(first + body), "    ")
        self.definitions[wish] = f"def {wish}({ast.unparse(node.args)}):\n{text}"
        self.ours |= {wish} if file.startswith(PACKAGE) else set()
        return wish

    def literal(self, value: Any, wish: str = "helper", device: str = "") -> str:
        """With `device`, each tensor is moved there."""
        inner = functools.partial(self.literal, wish=wish, device=device)
        if inspect.isfunction(value) or inspect.isclass(value):
            return self.name_of(value, wish)
        if isinstance(value, functools.partial):
            settings = [f"{key}={inner(each)}" for key, each in value.keywords.items()]
            parts = [*map(inner, [value.func, *value.args]), *settings]
            return f"functools.partial({', '.join(parts)})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k!r}: {inner(v)}" for k, v in value.items()) + "}"
        if type(value) in (list, tuple):
            items = "".join(f"{inner(each)}, " for each in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, torch.Tensor | Noise | Tokens):
            moving = f".to({device})" if device == "device" else ""
            return self.code_for_input(value) + moving
        if dataclasses.is_dataclass(value):
            self.name_of(type(value), "")
            return repr(value)
        if not re.fullmatch(r"torch\.\w+", text := repr(value)):
            try:
                ast.literal_eval(text)
            except (ValueError, SyntaxError):
                refuse(f"a {type(value).__name__} cannot be written as code")
        return text

    def code_for_input(self, value: torch.Tensor | Noise | Tokens) -> str:
        if isinstance(value, Noise):
            return f"torch.randn({value.shape}{', requires_grad=True' * value.needs_gradient})"
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            return code_for_tensor(value.draw() if isinstance(value, Tokens) else value)

    def call(self, function: Any, wish: str, model: list[str], offered: dict[str, str]) -> str:
        """Returns a call with the model, and with what else the function asks for by name."""
        words, fixed = [*model], {}
        if isinstance(whole := function, functools.partial):
            function, arguments, fixed = whole.func, [*whole.args], whole.keywords
            if isinstance(whole, Derived) and not self._is_exact:
                arguments[2] = whole.without_defaults(arguments[2])
            if function is copy_of:
                function, *arguments = arguments
            words = [*map(self.literal, arguments), *words]
        if not (inspect.isfunction(function) or inspect.isclass(function)):
            refuse(f"{function!r} is neither a function nor a class")
        wanted = [*inspect.signature(function).parameters.values()][len(words) :]
        names = [each.name for each in wanted]
        if any(each.kind is each.VAR_KEYWORD for each in wanted):
            names += [name for name in offered if name not in (*SUPPLIED, "tmp_path")]
        device = offered["device"] if function.__module__.startswith("hookproof._arch") else ""
        given = offered | {
            k: self.literal(v, f"{wish}_{k}", device) for k, v in fixed.items() if k not in offered
        }
        words += [
            f"{name}={given[name]}" for name in dict.fromkeys([*names, *fixed]) if name in given
        ]
        return f"{self.name_of(function, wish)}({', '.join(words)})"

    def needed_by(self, code: str) -> list[str]:
        """Returns the imports and then the definitions that the code uses, directly or not."""
        known = self._at_hand | self.definitions
        needed = {
            f"import {each}" for each in AT_HAND.split() if "." in each and f"{each}." in code
        }
        left = [code]
        while left:
            for name in globals_in(symtable.symtable(left.pop(), "script", "exec")):
                if (found := known.get(name)) and found not in needed:
                    needed.add(found)
                    left.append(found)
        others = [each for each in known.values() if each in needed and not is_import(each)]
        return [*sorted(filter(is_import, needed)), *dict.fromkeys(others)]
