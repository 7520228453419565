"""Makes one-line faults mechanically in the libraries' hook, offloading, casting and cache code."""

import ast
import copy
import importlib.util
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FILES = (
    *(f"accelerate/{name}.py" for name in ("hooks", "big_modeling", "utils/offload")),
    "diffusers/models/cache_utils.py",
    *(f"diffusers/hooks/{name}.py" for name in ("hooks", "group_offloading", "layerwise_casting")),
    *(f"diffusers/hooks/{name}.py" for name in ("layer_skip", "pyramid_attention_broadcast")),
    *(f"diffusers/hooks/{name}_cache.py" for name in ("first_block", "faster", "mag", "sea")),
    *(f"diffusers/hooks/{name}_cache.py" for name in ("taylorseer", "text_kv")),
)
# Code that only prints, or that needs a quantisation library, a TPU or several processes, gets no
# fault. This is matched against a function's name, a condition, and a simple statement.
LEFT_OUT = re.compile(
    r"logger\.|print\(|__repr__|torchao|bnb|bitsandbytes|8bit|fp16_statistics|tpu'|_parallel"
)
OTHER_OPERATOR: dict[type[ast.AST], type[ast.AST]] = {
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is},
    **{ast.In: ast.NotIn, ast.NotIn: ast.In, ast.And: ast.Or, ast.Or: ast.And},
    **{ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt},
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult},
}


@dataclass(frozen=True)
class Fault:
    file: str
    function: str
    line: int
    before: str
    after: str
    # The whole file, with the fault in it.
    source: str


def installed(file: str) -> Path:
    package, _, rest = file.partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{package} is not installed")
    return Path(spec.origin).parent / rest


def only_reports(statement: ast.stmt) -> bool:
    """Whether the statement only prints, or only rejects a caller's mistake."""
    if isinstance(statement, ast.If):
        return all(map(only_reports, statement.body + statement.orelse))
    is_printed = isinstance(statement, ast.Expr) and LEFT_OUT.search(ast.unparse(statement))
    return isinstance(statement, ast.Raise | ast.Assert) or bool(is_printed)


def nodes_in(node: ast.AST) -> Iterator[ast.AST]:
    """Yields each node in a function's body that may get a fault."""
    heading = getattr(node, "name", "") if isinstance(node, ast.FunctionDef) else ""
    if isinstance(node, ast.If):
        heading = ast.unparse(node.test)
    elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
        heading = ast.unparse(node)
    if isinstance(node, ast.If) and LEFT_OUT.search(heading):
        children: list[ast.AST] = [*node.orelse]
    elif LEFT_OUT.search(heading) or (isinstance(node, ast.stmt) and only_reports(node)):
        return
    elif isinstance(node, ast.FunctionDef):
        children = [*node.body]
    else:
        yield node
        annotation = getattr(node, "annotation", None)
        children = [child for child in ast.iter_child_nodes(node) if child is not annotation]
    for child in children:
        yield from nodes_in(child)


def replacements(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """The mutation operators. Yields a node, and the node to put in its place."""
    if isinstance(node, ast.If | ast.IfExp | ast.While) and not isinstance(node.test, ast.Compare):
        yield node.test, ast.UnaryOp(ast.Not(), node.test)
    if isinstance(node, ast.Compare) and type(node.ops[0]) in OTHER_OPERATOR:
        compared = copy.copy(node)
        vars(compared)["ops"] = [OTHER_OPERATOR[type(node.ops[0])](), *node.ops[1:]]
        yield node, compared
    if isinstance(node, ast.BoolOp | ast.BinOp | ast.AugAssign) and type(node.op) in OTHER_OPERATOR:
        other = copy.copy(node)
        vars(other)["op"] = OTHER_OPERATOR[type(node.op)]()
        yield node, other
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        value = node.value
        yield node, ast.Constant(not value if isinstance(value, bool) else value + 1)
    has_effect = isinstance(node, ast.AugAssign | ast.Delete | ast.Continue | ast.Break)
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    is_stored = isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name)
    if has_effect or is_call or is_stored:
        yield node, ast.Pass()


def faults_in(file: str) -> list[Fault]:
    source = installed(file).read_bytes()
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
    tops = ast.parse(source).body
    members = {m: f"{top.name}." for top in tops if isinstance(top, ast.ClassDef) for m in top.body}
    faults = []
    for function in (node for node in [*tops, *members] if isinstance(node, ast.FunctionDef)):
        name = members.get(function, "") + function.name
        for old, new in (pair for node in nodes_in(function) for pair in replacements(node)):
            place = vars(old)
            first = starts[place["lineno"] - 1] + place["col_offset"]
            end = starts[place["end_lineno"] - 1] + place["end_col_offset"]
            after = ast.unparse(new)
            text = after if isinstance(old, ast.stmt) else f"({after})"
            whole = source[:first].decode() + text + source[end:].decode()
            line = place["lineno"]
            faults.append(Fault(file, name, line, ast.unparse(old), after, whole))
    return faults


def draw(seed: int, count: int) -> list[Fault]:
    """The files take turns, so that a long file gets no more faults than a short one."""
    chance = random.Random(seed)
    pools = [faults_in(file) for file in FILES]
    for pool in pools:
        chance.shuffle(pool)
    turns = range(max(map(len, pools)))
    return [pool[turn] for turn in turns for pool in pools if turn < len(pool)][:count]
