"""Finds the source of a network's functions, and turns their calls into a test's statements."""

import ast
import dataclasses
import functools
import importlib
import inspect
import math
import re
import symtable
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from hookproof._errors import BadUsage
from hookproof._models.copying import copy_of
from hookproof._network.state import SUPPLIED

# A function is written out in the test if it has only these statements, and then perhaps a return.
PLAIN = (ast.Import, ast.ImportFrom, ast.Assign, ast.Expr)


def refuse(cause: str) -> NoReturn:
    raise BadUsage(f"a short test cannot be written, because {cause}. Leave out --pytest")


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
            yield node.name, tidied(node)
        else:
            yield from ((name, tidied(node)) for name in stored_in(node))


def stored_in(*nodes: ast.AST) -> set[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def tidied(tree: ast.AST) -> str:
    """Leaves out annotations, docstrings and comments, and puts each statement on one line."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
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
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from globals_in(child)


class Substitute(ast.NodeTransformer):
    def __init__(self, values: dict[str, str]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.parse(self.values.get(node.id, node.id), mode="eval").body


class Sources:
    """Collects the definitions that the test may need."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._files: set[str] = set()

    def add_file(self, file: str) -> None:
        if file in self._files:
            return
        self._files.add(file)
        for name, code in definitions(file):
            # The ready-made toggles and our models share some functions.
            if shared := re.match(
                r"from (hookproof\.(?:toggles\.|_models\.|_architectures\.)[\w.]+) import", code
            ):
                self.add_file(inspect.getfile(importlib.import_module(shared[1])))
            elif "hookproof" not in code and "= Network(" not in code:
                self.definitions.setdefault(name, code)

    def name_of(self, function: Any, wish: str) -> str:
        """Returns an expression for the function. A lambda becomes a function named `wish`."""
        file = inspect.getsourcefile(function)
        if file is None:
            refuse(f"{function!r} has no source")
        self.add_file(file)
        if "<locals>" not in function.__qualname__ and function.__name__ != "<lambda>":
            return str(function.__name__)
        if function.__name__ != "<lambda>":
            refuse(f"{function.__name__} is defined inside another function")
        node: Any = ast.parse(source_of_lambda(function), mode="eval").body
        held = inspect.getclosurevars(function).nonlocals
        lines = [f"def {wish}({ast.unparse(node.args)}):"]
        lines += [f"    {name} = {self.literal(value)}" for name, value in held.items()]
        self.definitions[wish] = "\n".join([*lines, f"    return {ast.unparse(node.body)}"])
        return wish

    def literal(self, value: Any) -> str:
        if inspect.isfunction(value) or inspect.isclass(value):
            return self.name_of(value, "helper")
        if isinstance(value, functools.partial):
            settings = [f"{key}={self.literal(each)}" for key, each in value.keywords.items()]
            parts = [*map(self.literal, [value.func, *value.args]), *settings]
            return f"functools.partial({', '.join(parts)})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k!r}: {self.literal(v)}" for k, v in value.items()) + "}"
        if type(value) is list or (type(value) is tuple and len(value) > 1):
            items = ", ".join(map(self.literal, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if hasattr(value, "tolist") and str(getattr(value, "dtype", "")).startswith("torch."):
            return f"torch.tensor({value.tolist()}, dtype={value.dtype})"
        if dataclasses.is_dataclass(value) and hasattr(value, "draw"):
            self.name_of(type(value), "")
            return repr(value)
        if not re.fullmatch(r"torch\.\w+", text := repr(value)):
            try:
                ast.literal_eval(text)
            except (ValueError, SyntaxError):
                refuse(f"a {type(value).__name__} cannot be written as code")
        return text

    def call(
        self, function: Any, wish: str, model: list[str], offered: dict[str, str]
    ) -> list[str]:
        """Returns the function and its arguments: the model, and what else it asks for by name."""
        words, fixed = [*model], {}
        if isinstance(function, functools.partial):
            function, arguments, fixed = function.func, function.args, function.keywords
            if function is copy_of:
                function, *arguments = arguments
            words = [*map(self.literal, arguments), *words]
        if not (inspect.isfunction(function) or inspect.isclass(function)):
            refuse(f"{function!r} is neither a function nor a class")
        wanted = [*inspect.signature(function).parameters.values()][len(words) :]
        names = [each.name for each in wanted]
        if any(each.kind is each.VAR_KEYWORD for each in wanted):
            names += [name for name in offered if name not in (*SUPPLIED, "tmp_path")]
        given = offered | {key: self.literal(v) for key, v in fixed.items() if key not in offered}
        words += [
            f"{name}={given[name]}" for name in dict.fromkeys([*names, *fixed]) if name in given
        ]
        return [self.name_of(function, wish), *words]

    def statements(self, target: str, name: str, *arguments: str) -> list[str]:
        """Returns `target = name(arguments)`, with the function written out if it is plain."""
        call = [f"{target} = {name}({', '.join(arguments)})".removeprefix(" = ")]
        node: Any = ast.parse(self.definitions.get(name, "pass")).body[0]
        if not isinstance(node, ast.FunctionDef) or node.decorator_list or node.args.kwarg:
            return call
        result: Any = node.body.pop() if isinstance(node.body[-1], ast.Return) else None
        names = [each.arg for each in node.args.args]
        values: dict[str, str] = {}
        for index, argument in enumerate(arguments):
            keyword = re.fullmatch(r"(\w+)=(.*)", argument, re.S)
            by_position = dict.fromkeys(names[index : index + 1], argument)
            values |= {keyword[1]: keyword[2]} if keyword else by_position
        inner = [each for part in [*node.body, result] if part for each in ast.walk(part)]
        stored = stored_in(*inner)
        if (
            not all(isinstance(each, PLAIN) for each in node.body)
            or values.keys() != {*names}
            or stored & {*names, "model", "twin", "device"}
            or any(isinstance(each, ast.Lambda | ast.Yield) for each in inner)
        ):
            return call
        # A local variable must not hide one of the file's.
        substitute = Substitute(values | {n: f"{n}_" for n in stored & self.definitions.keys()})
        lines = []
        for each in node.body:
            if isinstance(each, ast.Import | ast.ImportFrom):
                self.definitions.update(imports_in(each))
            else:
                lines.append(ast.unparse(substitute.visit(each)))
        value = ast.unparse(substitute.visit(result.value)) if result and result.value else ""
        if target:
            return [*lines, f"{target} = {value or None}"]
        return [*lines, value] if "(" in value else lines

    def needed_by(self, code: str) -> list[str]:
        """Returns the imports and then the definitions that the code uses, directly or not."""
        needed: set[str] = set()
        left = [code]
        while left:
            for name in globals_in(symtable.symtable(left.pop(), "test", "exec")):
                if (found := self.definitions.get(name)) and found not in needed:
                    needed.add(found)
                    left.append(found)
        origins: dict[str, list[str]] = {}
        for line in sorted(filter(is_import, needed)):
            origin, _, name = line.rpartition("import ")
            origins.setdefault(origin or line, []).append(name)
        imports = [
            o if o.startswith("import") else f"{o}import {', '.join(n)}" for o, n in origins.items()
        ]
        imports.sort(key=lambda line: line.startswith("from"))
        others = [
            each for each in self.definitions.values() if each in needed and not is_import(each)
        ]
        return ["\n".join(imports), *dict.fromkeys(others)]
