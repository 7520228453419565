"""Patches one-line faults into a temporary copy of impl/, each of which must be caught.

hookproof must catch all of them, and impl/tests/state_machine_test.cpp those that it can reach.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = 20_000


class Mutant(NamedTuple):
    mistake: str
    file: str
    right: str
    wrong: str
    # It shows with no exception, no edit from a callback, and no gradient.
    is_plain: bool = False


MUTANTS = [
    Mutant(
        "a new hook goes innermost",
        "chain.cpp",
        "(innermost) : links.begin(),\n      entry->link);",
        "(innermost) : links.end(),\n      entry->link);",
        is_plain=True,
    ),
    Mutant(
        "detach is never called",
        "chain.cpp",
        "Entry::~Entry() { hook->detach(*module); }",
        "Entry::~Entry() = default;",
        is_plain=True,
    ),
    Mutant(
        "a reset stops at the first hook with no state",
        "registry.cpp",
        "continue;\n    for (const auto& state : entry->hook->states_) state->reset();",
        "break;\n    for (const auto& state : entry->hook->states_) state->reset();",
        is_plain=True,
    ),
    Mutant(
        "a hook whose post throws is unwound too",
        "call.cpp",
        "while (entered > 0) links[--entered].hook->post(call);",
        "for (; entered > 0; --entered) links[entered - 1].hook->post(call);",
    ),
    Mutant(
        "only one hook is unwound",
        "call.cpp",
        "while (entered > 0) links[--entered].hook->unwind",
        "if (entered > 0) links[--entered].hook->unwind",
    ),
    Mutant(
        "a failed attach keeps its name",
        "registry.cpp",
        "    std::erase(reserved_, *name);\n    throw;",
        "    throw;",
    ),
    Mutant(
        "a name is free during its attach", "registry.cpp", "  reserved_.push_back(*name);\n", ""
    ),
    Mutant(
        "a call does not hold its chain",
        "registry.cpp",
        "const auto chain = registry.snapshot();\n  dispatch",
        "const auto* chain = registry.snapshot().get();\n  dispatch",
    ),
    Mutant(
        "reset leaves the states",
        "registry.cpp",
        "for (const auto& state : entry->hook->states_) state->reset();",
        "",
        is_plain=True,
    ),
    Mutant("reset keeps the context", "state.cpp", "  context_.reset();\n", "", is_plain=True),
    Mutant(
        "a removal detaches before it has reached the whole tree",
        "tree.cpp",
        "removed.push_back(std::move(entry));",
        "removed.emplace_back();",
    ),
    Mutant(
        "children are reached before their parents",
        "walk.cpp",
        "found.push_back(hooks);",
        "found.insert(found.begin(), hooks);",
        is_plain=True,
    ),
    Mutant(
        "a hook on a view stays on the view's node",
        "gradient.cpp",
        "    if (viewing_) put(base_edge_, {hook, last, 0, viewing_, true});\n",
        "",
    ),
    Mutant(
        "the outermost scope packs",
        "saved.cpp",
        "auto scope = open.rbegin(); scope != open.rend()",
        "auto scope = open.begin(); scope != open.end()",
    ),
    Mutant(
        "a shared module is reached once for each place",
        "walk.cpp",
        "if ((has_hooks || !children.empty()) && !seen.insert(&module).second) return;",
        "seen.insert(&module);",
        is_plain=True,
    ),
    Mutant("a cast's copy outlives a write", "store.cpp", "  small_.reset();\n", ""),
    Mutant(
        "a forward's writes are dropped",
        "temporary.cpp",
        "may_be_written() ? maker()() : Tensor()",
        "Tensor()",
    ),
    Mutant(
        "a write to a returned view is dropped",
        "temporary.cpp",
        "  real_.copy_(with_changes(real_, before_, now_));\n",
        "",
    ),
    Mutant(
        "the first of two threads to return swaps the weight out",
        "weight.cpp",
        "update([&] { --widenings_; })",
        "update([&] { widenings_ = 0; })",
    ),
    Mutant("weight norm divides by zero", "weight_norm.cpp", " & (now != 0)", ""),
]


def check(copy: Path) -> list[dict[str, Any]]:
    command = [str(copy / "ci/hookproof"), "check", "--first", "--seed=1", f"--programs={PROGRAMS}"]
    result = subprocess.run([*command, "--json"], cwd=copy, capture_output=True, check=False)
    if result.returncode > 1:
        sys.exit(result.stderr.decode(errors="replace"))
    findings: list[dict[str, Any]] = json.loads(result.stdout)["findings"]
    return findings


def state_machine_fails(copy: Path) -> bool:
    test = 'exec "$build/impl/tests/state_machine_test" >/dev/null'
    script = f"source ci/setup && build_targets state_machine_test && RC_PARAMS=seed=1 {test}"
    status = subprocess.run(["bash", "-c", script], cwd=copy, check=False).returncode
    if status == 3:
        sys.exit("the state machine could not be built")
    return status != 0


def is_caught(copy: Path, mutant: Mutant) -> bool:
    file = copy / "impl/src" / mutant.file
    original = file.read_text(encoding="utf-8")
    if original.count(mutant.right) != 1:
        sys.exit(f"{mutant.file} no longer has the line for '{mutant.mistake}'")
    file.write_text(original.replace(mutant.right, mutant.wrong), encoding="utf-8")
    findings = check(copy)
    is_missed_there = mutant.is_plain and not state_machine_fails(copy)
    file.write_text(original, encoding="utf-8")
    verdict = "MISSED"
    if findings:
        verdict = "{law}, {ops} operations, {cpu_seconds:.1f} s".format(**findings[0])
    if mutant.is_plain:
        verdict += f"; the state machine {'MISSED' if is_missed_there else 'caught'} it"
    print(f"{mutant.mistake}: {verdict}", flush=True)
    return bool(findings) and not is_missed_there


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "hookproof"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "dist"))
        where = ["bash", "-c", 'source ci/setup && echo "$build"']
        build = subprocess.check_output(where, cwd=copy, text=True).strip()
        try:
            if check(copy) or state_machine_fails(copy):
                sys.exit("hookchain fails without any fault")
            missed = sum(not is_caught(copy, mutant) for mutant in MUTANTS)
        finally:
            shutil.rmtree(build, ignore_errors=True)
            Path(f"{build}.lock").unlink(missing_ok=True)
    print(f"{len(MUTANTS) - missed} of {len(MUTANTS)} caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
