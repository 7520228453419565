"""The scripts that may show a failure, before any of them has been run or made shorter."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._scripts.checks import MEASURES, OF_AN_ACCELERATOR, Check, checks_for
from hookproof._scripts.lines import Statements, Style, indented
from hookproof._scripts.sources import Sources
from hookproof._statements.lines import Module

DEVICES = {
    "cpu": "torch.device('cpu')",
    "cuda": "torch.device('cuda', 0)",
    "virtual": "hookproof.virtual_device()",
}
LOOPBACK = "os.environ['GLOO_SOCKET_IFNAME'] = 'lo'"
ALONE = (
    "store = torch.distributed.HashStore()",
    "torch.distributed.init_process_group('gloo', store=store, rank=0, world_size=1)",
)
TOGETHER = (
    "store = f'file://{{tempfile.mkdtemp()}}/store'",
    "rank = next((rank for rank in range(1, {0}) if not os.fork()), 0)",
    "torch.distributed.init_process_group('gloo', store, rank=rank, world_size={0})",
)


@dataclass
class Draft:
    sources: Sources
    statements: list[str]
    # The numbers of the statements that are checks.
    checks: set[int]
    device: str
    ranks: int

    def definitions(self) -> list[ast.stmt]:
        return ast.parse("\n".join(self.sources.needed_by("\n".join(self.statements)))).body

    def first_statement(self) -> int:
        return len(self.definitions())

    def tree(self) -> ast.Module:
        return ast.Module([*self.definitions(), *ast.parse("\n".join(self.statements)).body], [])

    def end_at(self, statement: int, raises: bool) -> None:
        """Leaves out what follows the statement that has failed. Only rank 0 gives the exit status,
        so it must hear of another rank's exception."""
        if statement >= 0:
            del self.statements[statement + 1 :]
        if raises and self.ranks > 1:
            waiting = [self.statements[-1], "torch.distributed.barrier()"]
            self.statements[-1] = f"if True:{indented(waiting)}"


def statements_of(own: Statements, twin: Statements, check: Check) -> list[str]:
    """The twin comes first, since a toggle may change the whole process."""
    lines = [] if check.of_twin is None else [*twin.lines, *check.of_twin]
    for number, line in enumerate([*own.lines, ""]):
        lines += [*check.among.get(number, ()), *filter(None, [line])]
    return lines + check.last


def drafts_in(
    style: Style, device: str, net: Network, facts: Facts, given: dict[str, Any]
) -> Iterator[Draft]:
    sources = Sources(style.is_exact)
    own, twin = (Statements(net, facts, sources, style, model) for model in ("model", "twin"))
    if tree := [Module(**module) for module in json.loads(given["tree"])]:
        own.tree = twin.tree = {"declared_modules": sources.literal(tree)}
    own.take(given["lines"], given["refused"])
    twin.take(given["twin"], [])
    opening = [f"device = {DEVICES[device]}"]
    if given["ranks"] > 1:
        together = [each.format(style.ranks) for each in TOGETHER]
        opening = [LOOPBACK, *(together if style.ranks > 1 else ALONE), *opening]
    for check in checks_for(own, twin, given):
        statements = opening + statements_of(own, twin, check)
        checks = {n for n, each in enumerate(statements) if each.startswith("assert ")}
        yield Draft(sources, statements, checks, device, style.ranks)


def drafts_for(net: Network, facts: Facts, given: dict[str, Any]) -> Iterator[Draft]:
    """Yields the plainest first: on the CPU, and in one process. Raises NotImplementedError."""
    if given["ranks"] > 1 and not given["is_issue"]:
        raise NotImplementedError("it has no form for several ranks")
    kind = given["kind"]
    devices = [given["device"]] if kind in OF_AN_ACCELERATOR else ["cpu", given["device"]]
    watched = re.sub(r"^of \w+ on ", "", given["about"]) if kind == "probes" else ""
    count = 0
    for device in dict.fromkeys(devices):
        for ranks in dict.fromkeys([1, given["ranks"]]):
            for is_exact in (True,) if kind == "mode" else (False, True):
                style = Style(is_exact, ranks, device == "cpu", MEASURES.get(kind, ""), watched)
                for draft in drafts_in(style, device, net, facts, given):
                    count += 1
                    yield draft
    if not count:
        raise NotImplementedError(f"it has no check for `{kind}`")
