"""Ends a script with the assertion for one kind of wrong observation."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hookproof._network.derived import derived_of
from hookproof._network.words import named
from hookproof._scripts.lines import Statements

# What a loop counts to show a leak, on the model {0}.
MEASURES = {"more-hooks": "count_hooks({0})", "more-memory": "count_bytes()"}
# These fail on any model if the device is the CPU, or never do.
OF_AN_ACCELERATOR = ("resident-parameter", "resident-buffer", "race", "device")
# For some kinds: what must be equal in the model {0} and in its twin, and what must be close.
EQUAL = {
    "device": "{{each.device for each in tensors_of({0})}}",
    "type": "[each.dtype for each in tensors_of({0})]",
    "requires_grad": "sum(each.requires_grad for each in {0}.parameters())",
    "trainable": "sum(each.requires_grad for each in {0}.parameters())",
    "mode": "{{each.training for each in {0}.modules()}}",
    "tie": "len(list({0}.parameters()))",
    "hooks": "count_hooks({0}), count_forwards({0})",
}
CLOSE = {
    "weight": "[plain_values(each) for each in tensors_of({0})]",
    "update": "[plain_values(each) for each in tensors_of({0})]",
    "step": "[plain_values(each) for each in {0}.parameters()]",
    "gradient": "[plain_values(each.grad) for each in {0}.parameters()]",
}
SETTINGS = (
    "torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_float32_matmul_precision(), "
    "torch.are_deterministic_algorithms_enabled(), torch.is_autocast_enabled('cpu'), "
    "torch.rand(()).item()"
)


@dataclass
class Check:
    # The statements after the model's lines. Those that begin with `assert` may fail.
    last: list[str]
    # Statements to put among the model's lines, by the number of the one that they come before.
    among: dict[int, list[str]] = field(default_factory=dict)
    # Statements after the twin's lines, or None if the twin is not needed.
    of_twin: list[str] | None = None


def equal(actual: str, expected: str, among: dict[int, list[str]] | None = None) -> Check:
    last = [f"actual = {actual}", "assert actual == expected, (actual, expected)"]
    return Check(last, among or {}, [f"expected = {expected}"])


def close(actual: str, expected: str, given: dict[str, Any]) -> Check:
    """Each side is a tensor or a list of them. A tolerance is relative to the largest value."""
    rtol, atol, more = given["rtol"], given["atol"], "check_device=False"
    if rtol or atol:
        are_lists = actual.startswith(("[", "tensors_in("))
        actual, expected = (f"joined({side})" if are_lists else side for side in (actual, expected))
        scaled = f"{rtol:g} * expected.nan_to_num().abs().max().item()" + (
            f" + {atol:g}" if atol else ""
        )
        more += f", check_dtype=False, rtol=0, atol={scaled}"
    last = f"assert torch.testing.assert_close(actual, expected, {more}) is None"
    return Check([f"actual = {actual}", last], of_twin=[f"expected = {expected}"])


def of_results(own: Statements, twin: Statements, given: dict[str, Any]) -> Iterator[Check]:
    """The report names the part that differs, which may be an attribute or a key."""
    part = re.sub(r"^of [^.\[]*", "", given["about"])
    keyed = re.sub(r"\.(\w+)", r"['\1']", part)
    parts = [part, keyed] if re.fullmatch(r"(\.[A-Za-z_]\w*|\[\d+\])*", part) else []
    for each in dict.fromkeys(parts[: 1 if derived_of(own.net) else 2]):
        yield close(own.result + each, twin.result + each, given)
    yield close(f"tensors_in({own.result})", f"tensors_in({twin.result})", given)
    if "the twin" not in given["due"]:
        yield equal(own.result, twin.result)


def of_gradients(own: Statements, twin: Statements, given: dict[str, Any]) -> Iterator[Check]:
    name = given["about"].removeprefix("of ")
    if not (own.is_wrapped or twin.is_wrapped or re.search("[ #]", name) or own.style.ranks > 1):
        actual, expected = (f"{its.whole()}.get_parameter({name!r}).grad" for its in (own, twin))
        yield close(actual, expected, given)
    yield close(
        CLOSE["gradient"].format(own.whole()), CLOSE["gradient"].format(twin.whole()), given
    )


def of_effects(own: Statements, name: str) -> Iterator[Check]:
    """Yields one for each of the toggle's own checks."""
    offered = {"handle": own.name(name), "calls_model": "True", **own.side.on[name]}
    noting = (
        "torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: entered.append(m))"
    )
    for function in own.net.toggles[name].verifiers:
        at_first, at_last = (
            own.code(function, f"verify_{name}", offered | {"entered": entered})
            for entered in ("None", "entered")
        )
        if inspect.isgeneratorfunction(function):
            yield Check(
                ["assert next(check, None) is not False"],
                {own.line_at: [f"next(check := {at_last}, None)"]},
            )
            continue
        among = {own.enabled_at[name]: [f"assert {at_first} is not False"]}
        if "entered" in at_last:
            among.setdefault(own.line_at, []).extend(["entered = []", noting])
        yield Check([f"assert {at_last} is not False"], among)


def of_probes(own: Statements, given: dict[str, Any]) -> Check:
    """A call may enter the module several times."""
    due = re.findall(r"pre (\S+?)(?:,|$)", given["due"])
    last = f"assert fired == {due} * max(len(fired) // {max(len(due), 1)}, 1), fired"
    return Check([last], {0: ["fired = []"]} | {own.line_at: ["fired = []"]})


def without_twin(own: Statements, given: dict[str, Any]) -> Iterator[Check]:
    kind, whole = given["kind"], own.whole()
    if kind.startswith("resident-"):
        tensors = f"{whole}.named_{kind.partition('-')[2]}s()"
        left = f"[name for name, each in {tensors} if each.device.type == device.type]"
        yield Check([f"left_on_device = {left}", "assert not left_on_device, left_on_device"])
    elif kind in MEASURES:
        yield Check(["assert counts[-1] <= counts[1], counts"])
    elif kind == "race":
        yield Check(["assert not (race := hookproof.take_race()), race"])
    elif kind == "effect":
        for name in (name for name in own.side.on if given["about"] == f"of {name}"):
            yield from of_effects(own, name)
    elif kind == "probes":
        yield of_probes(own, given)
    elif kind == "earlier-output" and own.earlier:
        keeping = [
            f"earlier = tensors_in({own.earlier})",
            "expected = [each.clone() for each in earlier]",
        ]
        yield Check(close("earlier", "", {"rtol": 0, "atol": 0}).last, {own.line_at: keeping})
    elif kind == "ranks":
        sums = f"sums = of_each_rank([each.sum().item() for each in {whole}.parameters()])"
        yield Check([sums, "assert all(each == sums[0] for each in sums), sums"])
    elif kind == "gradient-hook":
        weight = f"{whole}.get_parameter({given['due'].split()[6]!r})"
        noting = ["fired = []", f"{weight}.register_post_accumulate_grad_hook(fired.append)"]
        yield Check(["assert len(fired) == 1, len(fired)"], {own.line_at: noting})
    elif kind == "kept-hook":
        hooks = f"hooks_of_libraries({whole})"
        among = {
            own.enabled_at[named(given["due"].split()[-3][:-1], own.net.toggles)]: [
                f"hooks = [*map(weakref.ref, {hooks})]"
            ]
        }
        yield Check(["gc.collect()", "assert not any(hook() for hook in hooks)"], among)


def checks_for(own: Statements, twin: Statements, given: dict[str, Any]) -> Iterator[Check]:
    """Yields those to try, the plainest first."""
    kind = given["kind"]
    if not kind:
        yield Check([])
        for name in own.side.on:  # A toggle's own check calls the library too.
            yield from of_effects(own, name)
    yield from without_twin(own, given)
    if not twin.lines:
        return
    if kind == "output":
        yield from of_results(own, twin, given)
    elif kind == "gradient":
        yield from of_gradients(own, twin, given)
    elif kind == "saved":
        key = given["about"].removeprefix("of ")
        yield close(f"{own.result}[{key!r}]", f"{twin.result}[{key!r}]", given)
    elif kind == "keys":
        yield equal(f"sorted({own.result})", f"sorted({twin.result})")
    elif kind == "process":
        yield equal(SETTINGS, SETTINGS)
    elif kind in EQUAL:
        yield equal(EQUAL[kind].format(own.whole()), EQUAL[kind].format(twin.whole()))
    elif kind in CLOSE:
        yield close(CLOSE[kind].format(own.whole()), CLOSE[kind].format(twin.whole()), given)
