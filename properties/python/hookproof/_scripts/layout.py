"""Lays a finished script out as text, for a bug report or as a pytest case."""

import ast
import re
import textwrap

from hookproof._scripts.tidying import names_in

# properties/export/export.h has this number too.
MOST_LINES = 40
TEST = "test_features_together"
COMMENTS = {
    "twin = ": "# A plain model gives the expected result.",
    "model = ": "# This model has the fault.",
}
ACCELERATOR = "  # Any accelerator will do, such as torch.device('cuda')."


def parts_of(tree: ast.Module) -> tuple[list[str], list[str], list[str]]:
    """Returns the imports, the definitions with the constants that they read, and the rest."""
    defined = [each for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    read = {name for each in defined for name in names_in(each)} - {"model"}
    imports, definitions, statements = list[str](), list[str](), list[str]()
    for node in tree.body:
        text = re.sub(r"\n\n+", "\n", ast.unparse(node).strip())
        text = re.sub(r"^assert (torch\.testing\.assert_close\(.*\)) is None$", r"\1", text)
        text += ACCELERATOR if text.endswith("virtual_device()") else ""
        is_read = not statements and bool(read & {*names_in(node, ast.Store)})
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.append(text)
        else:
            (definitions if node in defined or is_read else statements).append(text)
    return imports, definitions, statements


def joined_imports(imports: list[str], is_tight: bool) -> str:
    by_origin: dict[str, list[str]] = {}
    for line in imports:
        origin, _, name = line.rpartition("import ")
        is_covered = not origin and any(
            re.fullmatch(rf"{line}\.[\w.]+", other) for other in imports
        )
        if not is_covered:
            by_origin.setdefault(
                origin or ("" if is_tight else " " * (len(by_origin) + 1)), []
            ).append(name)
    return "\n".join(
        f"{origin.lstrip()}import {', '.join(names)}" for origin, names in by_origin.items()
    )


def with_comments(statements: list[str]) -> list[str]:
    """Each comment comes before the seed of its model, and needs both models."""
    starts = {
        start: next((n for n, each in enumerate(statements) if each.startswith(start)), None)
        for start in COMMENTS
    }
    commented = [*statements]
    for start, number in starts.items() if None not in starts.values() else ():
        seeds = [n for n in range(number or 0) if statements[n] == "torch.manual_seed(0)"]
        commented[seeds[-1] if seeds else 0] = (
            f"{COMMENTS[start]}\n{statements[seeds[-1] if seeds else 0]}"
        )
    return commented


def as_script(tree: ast.Module, raises: bool) -> str:
    imports, definitions, statements = parts_of(tree)
    if raises:
        last = statements[-1].removeprefix("if True:\n")
        last = textwrap.indent(textwrap.dedent(last), "    ")
        handling = "assert False, f'this must work, but it raised {error!r}'"
        statements[-1] = f"try:\n{last}\nexcept Exception as error:\n    {handling}"
    roomy = "\n\n".join(
        [joined_imports(imports, False), *definitions, "\n".join(with_comments(statements))]
    )
    tight = "\n".join([joined_imports(imports, True), *definitions, *statements])
    seeded = re.sub(r"^(torch\.manual_seed\(.*\))\n(?!.*:$)", r"\1; ", tight, flags=re.M)
    return next((each for each in (roomy, tight, seeded) if each.count("\n") < MOST_LINES), tight)


def as_test(tree: ast.Module) -> str:
    imports, definitions, statements = parts_of(tree)
    shared = {name for each in definitions for name in names_in(ast.parse(each))}
    shared &= {name for each in statements for name in names_in(ast.parse(each), ast.Store)}
    declared = (
        [f"global {', '.join(sorted(shared & {'device', 'fired'}))}"]
        if shared & {"device", "fired"}
        else []
    )
    body = textwrap.indent("\n".join([*declared, *statements]), "    ")
    return "\n\n\n".join([joined_imports(imports, False), *definitions, f"def {TEST}():\n{body}"])
