"""Writes a rig's program as a script: the helpers that it uses, then the code that the rig ran."""

import ast
import importlib
import inspect
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from hookproof._export.reproducer import Module
from hookproof._rigs.script import REFUSABLE, Line, Spelling

DEVICES = {
    "cpu": 'device = torch.device("cpu")',
    "cuda": 'device = torch.device("cuda", 0)',
    "virtual": '# Any accelerator will do, such as torch.device("cuda", 0).\n'
    "device = hookproof.virtual_device()",
}
# So that a script needs hookproof only for its virtual device.
STAND_INS = {
    "PlannedError": "class PlannedError(Exception):\n    pass",
    "take_race": 'def take_race():\n    virtual = sys.modules.get("hookproof._virtual")\n'
    "    return virtual and virtual.take_race()",
}


def definitions(helpers: ModuleType) -> Iterator[tuple[set[str], str]]:
    """Each top-level statement and the names that it makes, with those of imported helpers."""
    source = inspect.getsource(helpers)
    lines = source.splitlines()
    for node in ast.parse(source).body[1:]:
        start = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
        text = re.sub(r"  # (noqa|type):.*", "", "\n".join(lines[start - 1 : node.end_lineno]))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("hookproof"):
            if node.names[0].name == "*":
                yield from definitions(importlib.import_module(node.module or ""))
            elif "_rigs" in (node.module or ""):
                named = {alias.name for alias in node.names}
                others = definitions(importlib.import_module(node.module or ""))
                yield from (
                    d for d in others if d[0] & named or d[1].startswith(("import", "from"))
                )
            yield from (({a.name}, STAND_INS[a.name]) for a in node.names if a.name in STAND_INS)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                yield {alias.name.partition(".")[0]}, f"{origin}import {alias.name}"
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield {node.name}, text
        else:
            names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
            yield {name.id for name in names if isinstance(name.ctx, ast.Store)}, text


def needed_by(code: str, helpers: ModuleType) -> str:
    candidates = [({name}, f"import {name}") for name in ("contextlib", "gc", "sys", "torch")]
    candidates += definitions(helpers)
    used: dict[str, None] = {}
    while True:
        words = set(re.findall(r"(?<![.\w])\w+", "\n".join([code, *used])))
        wanted = dict.fromkeys(text for names, text in candidates if names & words)
        if wanted == used:
            break
        used = wanted
    imports = sorted(text for text in used if text.startswith(("import ", "from ")))
    return "\n\n\n".join(["\n".join(imports), *(text for text in used if text not in imports)])


def function(name: str, spelling: Spelling, lines: list[dict[str, Any]], closes: bool) -> str:
    """It gives the facts of its last line, or of its end."""
    body = [spelling.opening()]
    for number, line in enumerate(lines, 1):
        code = spelling.spell(Line(**line))
        if number == len(lines) and not closes:
            body += ["facts.clear()", code]
        elif line["keyword"] == "run" and any(other["keyword"] == "raise" for other in lines):
            body += ["with contextlib.suppress(PlannedError):", textwrap.indent(code, "    ")]
        elif REFUSABLE in code:
            before, refusable, rest = code.partition(REFUSABLE)
            body += [before, "with contextlib.suppress(Refused):"]
            body.append(textwrap.indent(refusable + rest, "    "))
        else:
            body.append(code)
    if closes:
        body.append(f"return {spelling.closing()[0]}")
    return f"def {name}():\n" + textwrap.indent("\n".join(filter(None, body)), "    ")


def spell(text: str, spellings: Mapping[int, type[Spelling]]) -> str:
    given = json.loads(text)
    cls, kind = spellings[given["family"]], given["kind"]
    modules = [Module(**module) for module in given["modules"]]
    parts = [DEVICES[given["device"]]]
    if cls.framework == "paddle":
        parts = ['device = "{}"'.format("cpu" if given["device"] == "cpu" else "gpu")]
    parts.append(function("program", cls(modules), given["lines"], given["closes"]))
    if given["twin"]:
        parts.append(function("twin", cls(modules), given["twin"], False))

    main = ["program()"]
    if given["closes"]:
        name, code = cls(modules).closing()
        main = [f"{name} = program()", "facts.clear()", code]
    if kind:
        # A wrong fact may well be followed by an exception, which is then no news.
        parts.append(
            "def seen(work):\n    try:\n        work()\n    except Exception as error:\n"
            '        print(f"{work.__name__} raised {error!r}")\n'
            f"    return [fact[1:] for fact in facts if fact[0] == {kind!r}]"
        )
        facts = [(about, value) for _, about, value in given["facts"]]
        main = main if given["closes"] else []
        main += [
            f"expected = {'seen(twin)' if given['twin'] else facts}",
            f"actual = seen({'lambda: None' if given['closes'] else 'program'})",
            'print(f"expected {expected}\\nactual   {actual}")',
            "sys.exit(int(actual[0][1]) > int(expected[0][1].split()[-1]))"
            if kind in ("peak", "idle")
            else "sys.exit(sorted(actual) != sorted(expected))",
        ]
    elif given["refused"]:
        main = [
            "with contextlib.suppress(Refused):",
            "    program()",
            '    sys.exit("not refused")',
        ]
    code = "\n\n\n".join([*parts, "\n".join(main)])
    heading = given["heading"].replace("\\", "\\\\").replace('"', "'")
    helpers = needed_by(code, cls.load_helpers())
    own = "import hookproof\n" if given["device"] == "virtual" else ""
    return f'"""{heading}\n\nExits 1 if the fault is there.\n"""\n\n{own}{helpers}\n\n\n{code}\n'
