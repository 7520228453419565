"""Supplies the export template for a program of statements, and the code that ran its lines."""

import ast
import importlib.util
import inspect
import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hookproof._statements.emitter import REFUSABLE, Emitter, Line, Module


def definitions(file: Path) -> Iterator[tuple[set[str], str]]:
    """Yields the names and the code of each top-level statement."""
    source = importlib.util.decode_source(file.read_bytes())
    lines = source.split("\n")
    for node in ast.parse(source).body:
        start = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
        text = re.sub(r"  # (noqa|type):.*", "", "\n".join(lines[start - 1 : node.end_lineno]))
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                name = alias.asname or alias.name.partition(".")[0]
                yield {name}, f"{origin}import {ast.unparse(alias)}"
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield {node.name}, text
        else:
            used = (n for n in ast.walk(node) if isinstance(n, ast.Name))
            yield {name.id for name in used if isinstance(name.ctx, ast.Store)}, text


def is_import(code: str) -> bool:
    return code.startswith(("import ", "from "))


def with_definitions(template: str, helpers: Sequence[ModuleType]) -> str:
    for module in helpers:
        for names, code in definitions(Path(inspect.getfile(module))):
            if names and not code.startswith("from hookproof"):
                kind = "import" if is_import(code) else "define"
                template += f"@@ {kind} {' '.join(names)}\n{code}\n"
    return template


def function(name: str, emitter: Emitter, lines: list[dict[str, Any]], closes: bool) -> str:
    """Returns a function that leaves the observations of its last line in `observations`."""
    body = [emitter.opening()]
    for number, line in enumerate(lines, 1):
        code = emitter.emit(Line(**line))
        if number == len(lines) and not closes:
            body += ["observations.clear()", code]
        elif REFUSABLE in code:
            before, refusable, rest = code.partition(REFUSABLE)
            body += [before, "with contextlib.suppress(Refused):"]
            body.append(textwrap.indent(refusable + rest, "    "))
        else:
            body.append(code)
    if closes:
        body.append(f"return {emitter.closing()[0]}")
    return f"def {name}():\n" + textwrap.indent("\n".join(filter(None, body)), "    ")


def template_for(program: str, emitters: Sequence[type[Emitter]]) -> tuple[str, dict[str, str]]:
    given = json.loads(program)
    cls = next(emitter for emitter in emitters if emitter.family == given["family"])
    modules = [Module(**module) for module in given["modules"]]
    functions = [function("program", cls(modules), given["lines"], given["closes"])]
    if given["twin"]:
        functions.append(function("twin", cls(modules), given["twin"], False))
    text = Path(__file__).with_name("export.template").read_text()
    text = with_definitions(text, cls.load_helpers())
    kept, closing = cls(modules).closing()
    device = cls.devices[given["device"]]
    return text, {
        "device": device,
        "functions": "\n\n\n".join(functions),
        "kept": kept,
        "closing": closing,
    }
