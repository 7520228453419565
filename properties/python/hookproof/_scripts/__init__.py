"""Writes a network's program as a plain script, which needs only the libraries.

Several scripts are drafted, the plainest first, and the first one that shows the failure is kept.
It holds the source of the functions that build the model, switch the toggles and make the calls.
Those serve any model, so what this one does not need is taken out, and the script is run again.
"""

import ast
import contextlib
import re
from collections.abc import Iterator
from typing import Any

from hookproof._errors import BadUsage
from hookproof._network.declaration import Network
from hookproof._network.facts import Facts
from hookproof._scripts.drafts import Draft, drafts_for
from hookproof._scripts.folding import folded
from hookproof._scripts.layout import TEST, as_script, as_test
from hookproof._scripts.tidying import tidied
from hookproof._trying import Ending, ending_of, in_a_fork

NUMBERS_AND_DEVICES = r"[\d.e+-]+|nan|inf|(cpu|npu|cuda):?"


def shows_the_failure(ending: Ending, draft: Draft, given: dict[str, Any]) -> bool:
    if given["has_crashed"]:
        return ending.kind == "crash"
    if given["kind"]:
        is_checking = ending.statement in draft.checks and ending.kind == "AssertionError"
        return is_checking and (given["kind"] != "effect" or is_the_same_effect(ending, given))
    kind, _, message = given["exception"].partition(": ")
    due = Ending(kind, message=re.sub(r" \(on rank \d+\)$", "", message))
    first_line = Ending(ending.kind, message=ending.message.partition("\n")[0])
    if first_line.is_like(due, ignored=NUMBERS_AND_DEVICES):
        return True
    # On another device, the same type of exception may well have another cause.
    return bool(ending.kind == kind) and (
        ending.origin == given["origin"] or draft.device == given["device"]
    )


def is_the_same_effect(ending: Ending, given: dict[str, Any]) -> bool:
    """The name of a module may differ, and a `verify` that returns False has no message."""
    due, seen = (re.findall(r"(?<= )[a-z]+(?= )", text) for text in (given["due"], ending.message))
    return {*seen} <= {*due}


def shorter_forms(draft: Draft) -> Iterator[ast.Module]:
    if draft.ranks == 1 and (tree := in_a_fork(lambda: tidied(folded(draft)))):
        yield tree
    with contextlib.suppress(RecursionError):
        yield tidied(draft.tree())
    yield draft.tree()


def ends_alike(script: str, draft: Draft, ending: Ending) -> bool:
    """The very numbers of the message must stay, unless the draft itself does not repeat them."""
    now = ending_of(script)
    return now.is_like(ending) or (
        now.is_like(ending, ignored=NUMBERS_AND_DEVICES)
        and not ending_of(ast.unparse(draft.tree())).is_like(ending)
    )


def finished(draft: Draft, ending: Ending, given: dict[str, Any]) -> str:
    """Each form is run as it is laid out, apart from what turns an exception into an assertion."""
    raises = not (given["kind"] or given["has_crashed"])
    draft.end_at(ending.statement, raises)
    for tree in shorter_forms(draft):
        if not given["is_issue"]:
            if ends_alike(f"{as_test(tree)}\n{TEST}()", draft, ending):
                return as_test(tree)
        elif ends_alike(as_script(tree, raises=False), draft, ending):
            return as_script(tree, raises)
    raise NotImplementedError("the one that was tried did not fail in the same way again")


def script_for(net: Network, facts: Facts, given: dict[str, Any]) -> str:
    """`given` comes from properties/export/statements.cpp. Raises BadUsage with the reason."""
    cause = "its failure is a hang, or takes too much memory"
    try:
        for draft in () if given["has_hung"] else drafts_for(net, facts, given):
            ending = ending_of(ast.unparse(draft.tree()), draft.first_statement())
            if shows_the_failure(ending, draft, given):
                return finished(draft, ending, given)
            how = f"fails with {ending.kind}: {ending.message[:200]}" if ending.kind else "passes"
            cause = (
                f"the one that was tried {how.splitlines()[0]}, and so does not show this failure"
            )
    except NotImplementedError as lack:
        cause = str(lack)
    what, option = ("plain script", "--issue") if given["is_issue"] else ("short test", "--pytest")
    raise BadUsage(f"a {what} cannot be written, because {cause}. Leave out {option}")
