"""Runs a script once, and puts the values of our own helpers' expressions in their places.

A ready-made toggle looks for its modules and computes its settings in a way that suits any model. A
maintainer only needs to see what it then asks of the library. An expression is replaced if it
always had the same plain value, and if nothing in it has acted on a model or called a library.
"""

import ast
import contextlib
import copy
import inspect
import math
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import nn

from hookproof._network.blame import PACKAGE
from hookproof._scripts.drafts import Draft
from hookproof._scripts.tidying import functions_in, names_in, with_imports_first
from hookproof._trying import FILE, new_scope

FOLDED = (ast.Call, ast.Name, ast.Attribute, ast.Subscript, ast.BinOp, ast.BoolOp, ast.Compare)
FOLDED += (ast.IfExp, ast.UnaryOp, ast.ListComp, ast.DictComp, ast.SetComp, ast.JoinedStr)  # type: ignore[assignment]
# A library's functions with these names only look at something.
LOOKING = re.compile(
    r"^(named_|__(get|len|iter|hash|cont|eq|inst)|get_device_m|device_count|is_)|^(modules|children|parameters|buffers|items|keys|values|components)$"
)
CHANGING = ("append", "extend", "insert", "update", "setdefault", "add", "pop", "remove", "clear")
STANDARD = sysconfig.get_path("stdlib")
LONGEST_VALUE = 4000


def path_to(module: object, model: object) -> str:
    """Returns an expression for the module, from the variable `model`."""
    parts = {"": model} if isinstance(model, nn.Module) else getattr(model, "components", {})
    for name, part in parts.items():
        for path, each in part.named_modules(prefix=name) if isinstance(part, nn.Module) else ():
            if each is module:
                steps = re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", f".{path}") if path else ""
                return f"model{steps}"
    raise ValueError


def code_for(value: Any, model: object, device: Any) -> str:
    """Raises ValueError unless the value is plain."""
    if isinstance(value, torch.device) and value.type == device.type != "cpu":
        return "device" if value == device else f"torch.device(device.type, {value.index})"
    if isinstance(value, str) and device.type != "cpu" and value in (device.type, str(device)):
        return "device.type" if value == device.type else "str(device)"
    if type(value) in (str, int, bool, type(None), torch.dtype) or (
        type(value) is float and math.isfinite(value)
    ):
        return repr(value)
    if type(value) is dict:
        items = (
            f"{code_for(k, model, device)}: {code_for(v, model, device)}" for k, v in value.items()
        )
        return f"{{{', '.join(items)}}}"
    if type(value) in (list, tuple):
        inner = "".join(f"{code_for(each, None, device)}, " for each in value)
        return f"[{inner}]" if type(value) is list else f"({inner})"
    if isinstance(value, nn.Module):
        return path_to(value, model)
    if inspect.ismethod(value) and isinstance(value.__self__, nn.Module):
        return f"{path_to(value.__self__, model)}.{value.__name__}"
    if isinstance(value, type):
        name = value.__name__
        for package in ("torch.nn", value.__module__.partition(".")[0]):
            is_library = package not in ("builtins", "exported_script")
            if is_library and getattr(sys.modules[package], name, None) is value:
                return f"{package}.{name}"
    raise ValueError


def sets_attributes(function: ast.AST) -> bool:
    """A new module's mode is only set so that no inspection blames the toggle for it."""
    stores = (
        n
        for n in ast.walk(function)
        if isinstance(n, ast.Attribute) and not isinstance(n.ctx, ast.Load)
    )
    return any(each.attr != "training" for each in stores)


class Run:
    """What the expressions of one run have given. They are known by their numbers."""

    def __init__(self, setters: set[str]) -> None:
        self.setters, self.effects = setters, 0
        # The code for each one's value, or "" if that has varied or is not plain.
        self.values: dict[int, str] = {}
        self.acting: set[int] = set()
        self.scope = new_scope()
        self.scope |= {"_run": self}

    def see(self, frame: FrameType, event: str, called: Any) -> None:
        code = frame.f_code
        if event == "c_call" and code.co_filename == FILE:
            is_torchs = isinstance(
                getattr(called, "__self__", None), torch.Tensor
            ) or "torch" in str(called.__module__)
            self.effects += (is_torchs and not LOOKING.search(called.__name__)) or called in (
                setattr,
                delattr,
            )
        elif event == "call" and code.co_filename == FILE:
            self.effects += code.co_name in self.setters
        elif event == "call" and frame.f_back and frame.f_back.f_code.co_filename == FILE:
            is_standard = (
                code.co_filename.startswith((STANDARD, "<"))
                and "-packages/" not in code.co_filename
            )
            self.effects += not (
                is_standard or LOOKING.search(code.co_name) or code.co_filename.startswith(PACKAGE)
            )

    def note(self, number: int, name: str, effects_before: int, value: Any) -> Any:
        if self.effects != effects_before:
            self.acting.add(number)
        code, variables = "", sys._getframe(1).f_locals
        if (
            self.values.get(number) != ""
            and number not in self.acting
            and (not name or name in variables)
        ):
            with contextlib.suppress(ValueError):
                model = None if name else variables.get("model")
                code = code_for(value, model, self.scope.get("device", torch.device("cpu")))
        is_usable = self.values.get(number, code) == code and len(code) < LONGEST_VALUE
        self.values[number] = code if is_usable else ""
        return value


def expressions_in(node: ast.AST) -> Iterator[ast.expr]:
    """Leaves out assertions, and a list or a dict that may be about to change."""
    for name, part in ast.iter_fields(node):
        for child in part if isinstance(part, list) else [part]:
            if not isinstance(child, ast.AST) or isinstance(
                child, ast.Assert | ast.Lambda | ast.arguments
            ):
                continue
            is_stored = not isinstance(getattr(child, "ctx", ast.Load()), ast.Load)
            is_base = name == "value" and (
                isinstance(node, ast.Attribute)
                or isinstance(getattr(node, "ctx", 0), ast.Store | ast.Del)
            )
            binds = any(
                isinstance(each, ast.NamedExpr | ast.Yield) or getattr(each, "attr", "") in CHANGING
                for each in ast.walk(child)
            )
            if isinstance(child, FOLDED) and not (
                is_stored or binds or (is_base and isinstance(child, ast.Name))
            ):
                yield child
            if not isinstance(child, ast.JoinedStr):
                yield from expressions_in(child)


class Noting(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        if (number := getattr(node, "number", None)) is None:
            return node
        call: Any = ast.parse(
            f"_run.note({number}, {getattr(node, 'id', '')!r}, _run.effects)", mode="eval"
        ).body
        call.args.append(node)
        return call


class Folding(ast.NodeTransformer):
    def __init__(self, run: Run) -> None:
        self.run = run

    def visit(self, node: Any) -> Any:
        number = getattr(node, "number", None)
        if number in self.run.values and number not in self.run.acting:
            if code := self.run.values[number]:
                return ast.parse(code, mode="eval").body
            node.is_pure = True
        return self.generic_visit(node)


def reached_from(statements: list[ast.stmt], functions: dict[str, ast.FunctionDef]) -> set[str]:
    found, left = set[str](), {name for each in statements for name in names_in(each)}
    while left := left & functions.keys() - found:
        found |= left
        left = {name for each in left for name in names_in(functions[each])}
    return found


def folded(draft: Draft) -> ast.Module:
    """Call this in a fork. What a check computes is left alone, since it must hold after a fix."""
    tree = draft.tree()
    statements = tree.body[draft.first_statement() :]
    checking = [
        each
        for n, each in enumerate(statements)
        if n in draft.checks or "check" in names_in(each, ast.Store)
    ]
    functions = functions_in(tree := with_imports_first(tree))
    ours = draft.sources.ours & functions.keys() - reached_from(checking, functions)
    nodes = [node for name in sorted(ours) for node in expressions_in(functions[name])]
    for number, node in enumerate(nodes):
        node.number = number  # type: ignore[attr-defined]
    run = Run(
        {
            name
            for name, its in functions.items()
            if name not in draft.sources.ours or sets_attributes(its)
        }
    )
    code = compile(ast.fix_missing_locations(Noting().visit(copy.deepcopy(tree))), FILE, "exec")
    sys.setprofile(run.see)
    with contextlib.suppress(Exception):
        exec(code, run.scope)
    sys.setprofile(None)
    Folding(run).visit(tree)
    packages = {
        name
        for name in names_in(tree)
        if name in ("transformers", "diffusers", "peft", "accelerate")
    }
    tree.body[:0] = [ast.Import([ast.alias(name)]) for name in sorted(packages)]
    return ast.fix_missing_locations(tree)
