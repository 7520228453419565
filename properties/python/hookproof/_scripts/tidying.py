"""Makes a script shorter by rules that need no run: it drops what is dead, and writes out small
functions. The rules are not safe for every program, so the result must be run again."""

import ast
import copy
import itertools
from collections import Counter
from typing import Any

# A function that is called twice is written out only if it is at most this long.
LONGEST_REPEATED = 110
# A reader looks for these variables.
SHOWN = ("model", "twin", "device", "expected", "actual")
ON_THE_CPU = ".to(torch.device('cpu'))"
PURE = ("type", "getattr", "len", "str", "dict", "list", "torch.device", "copy.deepcopy")


def names_in(node: ast.AST, context: type = ast.Load) -> Counter[str]:
    nodes = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return Counter(each.id for each in nodes if isinstance(each.ctx, context))


def functions_in(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    return {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def with_imports_first(tree: ast.Module) -> ast.Module:
    """Each import then binds one name. One that may fail on purpose stays where it is."""
    found: dict[str, ast.stmt] = {}

    class Hoisting(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                return node if isinstance(node, ast.Try) else self.generic_visit(node)
            for alias in node.names:
                (single := copy.copy(node)).names = [alias]
                found[ast.unparse(single)] = single
            return ast.Pass()

    rest = [each for each in Hoisting().visit(tree).body if not isinstance(each, ast.Pass)]
    in_order = sorted(found, key=lambda text: (text.startswith("from"), text))
    return ast.fix_missing_locations(ast.Module([*map(found.__getitem__, in_order), *rest], []))


def is_pure(node: ast.AST) -> bool:
    if getattr(node, "is_pure", False) or isinstance(node, ast.Lambda):
        return True
    if isinstance(node, ast.NamedExpr | ast.Yield) or (
        isinstance(node, ast.Call) and ast.unparse(node.func) not in PURE
    ):
        return False
    return all(map(is_pure, ast.iter_child_nodes(node)))


def truth_of(node: ast.expr) -> bool | None:
    try:
        return bool(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None


def pass_on_a_value(body: list[ast.stmt], read: Counter[str]) -> None:
    """Joins one assignment to the next statement, if nothing else can see its variable."""
    for number, (first, second) in enumerate(itertools.pairwise(body)):
        targets = [ast.unparse(each) for each in getattr(first, "targets", [])]
        if not (
            isinstance(first, ast.Assign)
            and len(targets) == 1
            and isinstance(second, ast.Assign | ast.Return | ast.Expr)
        ):
            continue
        [name] = targets
        is_deferred = any(
            isinstance(each, ast.Lambda | ast.comprehension) for each in ast.walk(second)
        )
        is_replaced = name in names_in(second, ast.Store)
        is_last = is_replaced or (read[name] == 1 and name not in SHOWN)
        is_read_once = second.value and names_in(second)[name] == names_in(second.value)[name] == 1
        if is_last and is_read_once and second.value and not is_deferred:
            second.value = Substituting({name: first.value}).visit(second.value)
            del body[number]
            return


class Simplifying(ast.NodeTransformer):
    """`read` has the names that the present function reads, or at the top those of the script."""

    def __init__(self, read: Counter[str]) -> None:
        self.read = read

    def generic_visit(self, node: Any) -> Any:
        super().generic_visit(node)
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body = [ast.Pass()]  # type: ignore[union-attr]
        if isinstance(node, ast.FunctionDef):
            ends = [n for n, each in enumerate(node.body, 1) if isinstance(each, ast.Return)]
            node.body = node.body[: min(ends, default=None)]
        if isinstance(node, ast.FunctionDef | ast.Module):
            pass_on_a_value(node.body, self.read)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return Simplifying(names_in(node) + self.augmented(node)).generic_visit(node)

    @staticmethod
    def augmented(node: ast.AST) -> Counter[str]:
        changes = (each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign))
        return Counter(each.id for each in changes if isinstance(each, ast.Name))

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        return node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.NamedExpr):
            return ast.Assign([node.value.target], node.value.value, lineno=0)
        if isinstance(node.value, ast.Tuple):
            return [*map(ast.Expr, node.value.elts)]
        return None if is_pure(node.value) else self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return ast.Assign([node.target], node.value, lineno=0) if node.value else None

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        truth = truth_of(node.test)
        return (
            node
            if truth is None or "barrier" in ast.unparse(node)
            else node.body
            if truth
            else node.orelse
        )

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        truth = truth_of(node.test)
        return node if truth is None else node.body if truth else node.orelse

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        is_idle = isinstance(node.body[0], ast.Pass) and is_pure(node.iter)
        return None if is_idle or truth_of(node.iter) is False else node

    def visit_Assign(self, node: ast.Assign) -> Any:
        def is_needed(target: ast.expr) -> bool:
            if isinstance(target, ast.Tuple):
                return any(map(is_needed, target.elts))
            is_itself = ast.unparse(target) == ast.unparse(node.value)
            return not isinstance(target, ast.Name) or (target.id in self.read and not is_itself)

        self.generic_visit(node)
        node.targets = [*filter(is_needed, node.targets)]
        return node if node.targets else ast.Expr(node.value)

    def visit_Call(self, node: ast.Call) -> Any:
        """Writes out `*(a, b)`, `**{"a": b}` and `getattr(a, "b")`."""
        self.generic_visit(node)
        arguments: list[Any] = []
        for each in node.args:
            is_listed = isinstance(each, ast.Starred) and isinstance(
                each.value, ast.Tuple | ast.List
            )
            arguments += each.value.elts if is_listed else [each]  # type: ignore[attr-defined]
        keywords: list[ast.keyword] = []
        for keyword in node.keywords:
            keys = [getattr(key, "value", None) for key in getattr(keyword.value, "keys", [None])]
            if keyword.arg is None and all(
                isinstance(key, str) and key.isidentifier() for key in keys
            ):
                keywords += map(ast.keyword, keys, keyword.value.values)  # type: ignore[attr-defined]
            else:
                keywords.append(keyword)
        node.args, node.keywords = arguments, keywords
        if isinstance(node.func, ast.Attribute) and ast.unparse(node).endswith(ON_THE_CPU):
            return node.func.value
        if (
            ast.unparse(node.func) == "getattr"
            and len(arguments) == 2
            and isinstance(arguments[1], ast.Constant)
        ):
            return ast.Attribute(arguments[0], str(arguments[1].value), ast.Load())
        return node


class Substituting(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> Any:
        value = copy.deepcopy(self.values.get(node.id, node))
        return ast.Name(value.id, node.ctx) if isinstance(value, ast.Name) else value


def arguments_in(call: ast.Call, function: ast.FunctionDef) -> dict[str, ast.expr] | None:
    """Returns None if the call or the function is not plain enough to be written out."""
    wanted, names = function.args, [each.arg for each in function.args.args]
    inner = [each for statement in function.body for each in ast.walk(statement)]
    returns = [each for each in inner if isinstance(each, ast.Return)]
    is_starred = any(isinstance(a, ast.Starred) for a in call.args) or any(
        not k.arg for k in call.keywords
    )
    if wanted.vararg or wanted.kwarg or wanted.kwonlyargs or function.decorator_list or is_starred:
        return None
    if returns not in ([], function.body[-1:]) or any(
        isinstance(each, ast.Yield | ast.YieldFrom | ast.FunctionDef | ast.Global) for each in inner
    ):
        return None
    given = dict(zip(reversed(names), reversed(wanted.defaults), strict=False))
    given |= dict(zip(names, call.args, strict=False)) | {
        str(k.arg): k.value for k in call.keywords
    }
    lambdas = {arg.arg for each in inner if isinstance(each, ast.Lambda) for arg in each.args.args}
    return given if given.keys() == {*names} and not lambdas & given.keys() else None


class Inlining(ast.NodeTransformer):
    """Writes out one call, and then stops."""

    def __init__(self, tree: ast.Module) -> None:
        self.functions, self.uses, self.is_done = functions_in(tree), names_in(tree), False
        self.stored = names_in(tree, ast.Store)
        self.parameters = {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}

    def callee_of(self, node: Any) -> tuple[ast.FunctionDef, dict[str, ast.expr]] | None:
        function = self.functions.get(getattr(getattr(node, "func", None), "id", ""))
        if self.is_done or not function or function.name in names_in(function):
            return None
        is_short = len(function.body) == 1 and len(ast.unparse(function.body[0])) < LONGEST_REPEATED
        given = arguments_in(node, function) if self.uses[function.name] == 1 or is_short else None
        return None if given is None else (copy.deepcopy(function), given)

    def visit_Call(self, node: ast.Call) -> Any:
        function, given = self.callee_of(node) or (None, {})
        result = function.body[0] if function and len(function.body) == 1 else None
        if not (isinstance(result, ast.Return) and result.value):
            return self.generic_visit(node)
        uses, inner = names_in(result), names_in(result, ast.Store).keys()
        if any(
            (uses[name] != 1 and not is_pure(its)) or (uses[name] and inner & names_in(its).keys())
            for name, its in given.items()
        ):
            return self.generic_visit(node)
        self.is_done = True
        return Substituting(given).visit(result.value)

    def visit_statement(self, node: Any) -> Any:
        if not (found := self.callee_of(node.value)):
            return self.generic_visit(node)
        function, given = found
        self.is_done, stored, first = True, names_in(function, ast.Store), []
        # Its variables must not hide others, apart from those that this statement is about to set.
        others = {*(self.stored - stored), *self.parameters} - {*names_in(node, ast.Store)}
        values: dict[str, ast.expr] = {
            name: ast.Name(f"{name}_", ast.Load())
            for name in stored
            if name in others or name in self.functions
        }
        for name, value in given.items():
            if (
                name in stored
                or not is_pure(value)
                or (isinstance(value, ast.Dict | ast.List) and names_in(function)[name] > 1)
            ):
                variable = values.setdefault(name, ast.Name(f"{name}_", ast.Load()))
                first.append(ast.Assign([ast.Name(variable.id, ast.Store())], value, lineno=0))  # type: ignore[attr-defined]
            else:
                values[name] = value
        body = [Substituting(values).visit(each) for each in function.body]
        node.value = (
            body.pop().value if isinstance(body[-1], ast.Return) else None
        ) or ast.Constant(None)
        return [*first, *body, node]

    visit_Expr = visit_Assign = visit_Return = visit_statement


def without_unused(tree: ast.Module) -> ast.Module:
    def is_used(node: ast.stmt) -> bool:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return bound_by(node.names[0]) in read
        return not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name in read

    read = names_in(tree)
    tree.body = [*filter(is_used, tree.body)]
    drop_unused_methods(tree)
    for function in functions_in(tree).values():
        drop_unused_parameters(function, tree)
    return tree


def drop_unused_methods(tree: ast.Module) -> None:
    """Only the script itself calls the methods of a Loop."""
    named = {each.attr for each in ast.walk(tree) if isinstance(each, ast.Attribute)}
    loops = {"Loop"}
    for node in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        if {node.name, *map(ast.unparse, node.bases)} & loops:
            loops.add(node.name)
            names = [
                getattr(each, "name", None) or ast.unparse(getattr(each, "target", ast.Name("__")))
                for each in node.body
            ]
            kept = [
                each
                for each, name in zip(node.body, names, strict=True)
                if name in named or name.startswith("__")
            ]
            node.body = kept or [ast.Pass()]


def drop_unused_parameters(function: ast.FunctionDef, tree: ast.Module) -> None:
    calls = [
        each
        for each in ast.walk(tree)
        if getattr(getattr(each, "func", None), "id", "") == function.name
    ]
    bound = [arguments_in(each, function) for each in calls]  # type: ignore[arg-type]
    if len(calls) != names_in(tree)[function.name] or None in bound:
        return
    kept = [
        each
        for each in function.args.args
        if each.arg in names_in(function)
        or not all(its and is_pure(its[each.arg]) for its in bound)
    ]
    if len(kept) < len(function.args.args):
        function.args.args, function.args.defaults = kept, []
        for call, given in zip(calls, bound, strict=True):
            call.args, call.keywords = [given[each.arg] for each in kept], []  # type: ignore[attr-defined, index]


def tidied(tree: ast.Module) -> ast.Module:
    """The last statement is the one that fails, so it stays even if it seems to do nothing."""
    tree, before = with_imports_first(tree), ""
    while before != (before := ast.unparse(ast.fix_missing_locations(tree))):
        read = names_in(tree) + Simplifying.augmented(tree)
        tree = without_unused(Simplifying(read).generic_visit(tree))
        if ast.unparse(ast.fix_missing_locations(tree)) == before:
            tree = Inlining(tree).visit(tree)
    return tree
