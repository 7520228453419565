"""Says which of a model's own statements have run while a toggle was on."""

import ast
import linecache
import mmap
import os
from collections.abc import Collection, Iterator, Mapping

# These run as the model is built, before any toggle can be on.
BUILDING = ("__init__", "_init_weights", "reset_parameters", "compute_default_rope_parameters")
LONGEST_TEXT = 90


def names_in(node: ast.AST) -> set[str]:
    """A base class's `_init_weights` names the layers of every model in the file."""
    if getattr(node, "name", "") == "_init_weights":
        return set()
    return (
        {node.id}
        if isinstance(node, ast.Name)
        else set().union(*map(names_in, ast.iter_child_nodes(node)))
    )


def functions_of(tree: ast.Module, classes: Collection[str]) -> Iterator[ast.FunctionDef]:
    """Yields the methods of those classes, and of the classes and functions that they name. A file
    also has other models, such as those with other heads."""
    defined = {
        each.name: each for each in tree.body if isinstance(each, ast.ClassDef | ast.FunctionDef)
    }
    used, left = set[str](), {*classes}
    while left := left & defined.keys() - used:
        used |= left
        left = {name for each in left for name in names_in(defined[each])}
    for node in (each for name, each in defined.items() if name in used):
        for each in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(each, ast.FunctionDef) and each.name not in BUILDING:
                yield each


def counts(statement: ast.AST) -> bool:
    """Refusals, warnings and docstrings are no part of a model's computation."""
    if isinstance(statement, ast.Expr):
        text = ast.unparse(statement)
        return not (
            isinstance(statement.value, ast.Constant) or text.startswith(("logger.", "warnings."))
        )
    return isinstance(statement, ast.stmt) and not isinstance(statement, ast.Raise | ast.Pass)


class ModelCode:
    """`classes` has the names of the model's classes by file, and `reported` those files that the
    report is about. Every later fork writes to the same marks."""

    def __init__(self, classes: Mapping[str, Collection[str]], reported: Collection[str]) -> None:
        self.files = classes
        self._marks = {file: mmap.mmap(-1, len(linecache.getlines(file)) + 1) for file in reported}

    def mark(self, file: str, line: int) -> None:
        if (marks := self._marks.get(file)) and line < len(marks):
            marks[line] = 1

    def _has_run(self, file: str, statement: ast.stmt) -> bool:
        return any(self._marks[file][statement.lineno : (statement.end_lineno or 0) + 1])

    def _never_run(self, file: str, owner: ast.AST) -> Iterator[tuple[int, str]]:
        """Yields each outermost block that never ran, as the line that opens it."""
        for part in ("body", "orelse"):
            block: list[ast.stmt] = getattr(owner, part, [])
            if any(self._has_run(file, each) for each in block):
                for each in block:
                    yield from self._never_run(file, each)
            elif any(map(counts, block)) and not isinstance(block[-1], ast.Raise):
                opening: ast.stmt = owner  # type: ignore[assignment]
                text = linecache.getline(file, opening.lineno).strip()[:LONGEST_TEXT]
                yield (
                    (opening.lineno, text)
                    if part == "body"
                    else (block[0].lineno, f"the else of: {text}")
                )

    def coverage(self) -> tuple[bytes, int, int, list[str]]:
        """Returns the fields of the engine's Coverage. The branches come before the functions."""
        have_run, places = [], []
        for file in self._marks:
            tree = ast.parse("".join(linecache.getlines(file)))
            for function in functions_of(tree, self.files[file]):
                inner = (each for top in function.body for each in ast.walk(top))
                have_run += [
                    self._has_run(file, each)
                    for each in inner
                    if isinstance(each, ast.stmt) and counts(each)
                ]
                name = os.path.basename(file)
                places += [
                    (text.startswith("def "), name, line, text)
                    for line, text in self._never_run(file, function)
                ]
        never_ran = [f"{name}:{line}  {text}" for _, name, line, text in sorted(places)]
        files = ", ".join(map(os.path.basename, self._marks)) if have_run else ""
        return (
            os.fsencode(files),
            len(have_run),
            sum(have_run),
            [each.encode(errors="replace").decode() for each in never_ran],
        )
