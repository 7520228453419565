"""Rewrites parts of docs/scoreboard.md, and their tables in bench/results.md.

Usage: scoreboard.py BUILD [real | seeded | traincheck | unread | truth | mutation]...

By default it rewrites the first two. The seeded part needs a Python that has Hypothesis. The last
three show the results that bench/truth/search.py and bench/mutation/score.py have saved.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import scores
from traincheck import traincheck_part

ROOT = Path(__file__).resolve().parents[1]
KNOWN = ROOT / "corpus/known"
PAGE, TABLES = ROOT / "docs/scoreboard.md", ROOT / "bench/results.md"
SECONDS = {"core,lifecycle": 5, "autograd": 5, "device": 20, "stock": 60, "compile": 30}
SECONDS["training"] = 20
SEEDS = 9
LIMIT = 2
BASELINES = {"hypothesis": "Hypothesis", "loop": "A plain loop"}
HOOK_LINE = re.compile(r"^\s*(add|watch\S*|tap|hook|pack|enable|cycle|probe)(\s|$)", re.M | re.I)
HEADINGS = {
    "unread": "## Bugs that we had not read",
    "truth": "## Real bugs from public threads",
    "mutation": "## Mechanical faults",
    "traincheck": "## Silent errors in training",
    "real": "## Real faults",
    "seeded": "## Seeded faults",
}
CAUSE_COLUMNS = (
    "| Cause | Subjects | Versions | Laws | Witnesses | Lines | Seconds |\n" + "|---" * 7 + "|"
)
REAL = """`bench/run real` wrote this part, on {machine}.

`corpus/known/` holds {hooked} causes of faults in hooks, and {hookless} more that need no hook.
Those of architectures are not counted.

### In hooks

`Lines` counts the operations of the shortest of a cause's witnesses, of which there are
{witnesses}. The time is in CPU-seconds, from one unaided search of a witness's subject and profile
(`check --no-known --seed 1`) until it had shrunk a program with the law and keywords of a witness.
A dash means that the search gave no such program, or that only an older release has the fault. The
searches' budgets in seconds are {budgets}.

{hooked_table}

### Without a hook

Each of these has a witness with no `add`, `watch`, `tap`, `hook`, `pack`, `enable`, `cycle` or
`probe` line.

{hookless_table}
"""
SEEDED = """`bench/run seeded` wrote this part, on {machine}. We wrote {faults} faults ourselves,
and the tests require that random search finds each. The four operations of the baselines reach
{reached}.

### By the source of programs

The figures are CPU-milliseconds until the first failure, as the median of {seeds} seeds. A miss is
{limit} seconds without one, and counts as that in the mean. `Random` is what `check` does. A search
by libFuzzer has that share of new random programs. The exhaustive search is on three modules.

{sources}

### Beside the baselines

[The baselines](../docs/benchmarks.md#hook-registries) have four operations (add, remove,
reset and call), five modules, four one-letter hook names, two kinds of hook and 50 steps a program.
This table has only the {reached} of the {faults} faults that are within their reach. It says
nothing of how a baseline with more operations would do on the others.

A fault is within reach if a program made of those operations alone shows it. Up to 5,000 programs
from each of the last three columns are tried, however long they take. So each fault here is
certainly within reach, and a fault that only a very rare program of that kind shows may be missing.

For `same operations`, each of hookproof's random programs is moved onto the baselines' modules,
names and hooks, and loses every other operation. Each source draws in its own time. hookproof runs
and judges all the programs, which checks more than a baseline's own assertions would.

{baselines}
"""
Outline = tuple[str, tuple[str, ...]]


def outline(law: str, program: str) -> Outline:
    """Returns the law and the sorted keywords, which are used to match a finding to a witness."""
    pattern = r"^(?!#|hookproof |module |network |tie |share )(?:(?:en|dis)able )?\S+"
    return law, tuple(sorted(re.findall(pattern, program, re.M)))


def comment(pattern: str, text: str) -> str | None:
    found = re.search(f"^# {pattern}", text, re.M)
    return found[1].strip() if found else None


@dataclass(frozen=True)
class Witness:
    subject: str
    profile: str
    versions: str
    outline: Outline
    needs_hook: bool


def read_causes(known: Path = KNOWN) -> dict[str, list[Witness]]:
    """Returns each cause's witnesses. A file with no `# cause:` line is its own cause.

    The causes in architectures have a page of their own, and are left out.
    """
    paths = [file for file in sorted(known.rglob("*.hooks")) if file.parent.name != "architectures"]
    files = {file: file.read_text(encoding="utf-8") for file in paths}
    named = {file: comment(r"cause: *([^\s#]+)", text) for file, text in files.items()}
    causes: dict[str, list[Witness]] = {}
    for file, text in files.items():
        subject, *profiles = file.parent.relative_to(known).parts
        namesakes = [other for other in files if (named[other] or other.stem) == file.stem]
        # A file with no cause is named by its stem, plus its subject if two such files share it.
        is_ambiguous = sum(not named[other] for other in namesakes) > 1
        name = named[file] or (f"{subject}/{file.stem}" if is_ambiguous else file.stem)
        law, versions = comment(r"Law `(\w+)`", text), comment("versions:(.*)", text)
        if not law or not versions:
            raise ValueError(f"{file} must give its law and its versions")
        profile = profiles[0] if profiles else "core,lifecycle"
        if re.search(r"^network (branches|trained-)", text, re.M):
            profile = "training"
        elif profile == "networks":
            profile = "device" if subject == "accelerate" else "stock"
        needs_hook = HOOK_LINE.search(text) is not None
        witness = Witness(subject, profile, versions, outline(law, text), needs_hook)
        causes.setdefault(name, []).append(witness)
    return causes


def split_causes(
    causes: dict[str, list[Witness]],
) -> tuple[dict[str, list[Witness]], dict[str, list[Witness]]]:
    """Returns the causes that need a hook, and those that do not."""
    hooked = {name: each for name, each in causes.items() if all(w.needs_hook for w in each)}
    return hooked, {name: each for name, each in causes.items() if name not in hooked}


def search(build: Path, subject: str, profile: str) -> dict[str, Any]:
    print(f"searching {subject}, profile {profile}", file=sys.stderr)
    command = [str(build / "hookproof"), "check", subject, f"--profile={profile}", "--no-known"]
    command += ["--seed=1", "--jobs=1", f"--seconds={SECONDS[profile]}", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=False)
    if not result.stdout:
        sys.exit(f"{subject} could not be searched")
    report: dict[str, Any] = json.loads(result.stdout)
    report["findings"].sort(key=lambda finding: finding["cpu_seconds"])
    return report


def claim_finding(witness: Witness, report: dict[str, Any]) -> float | None:
    """Removes the first finding that matches the witness from the report, and returns its time."""
    installed = [report["versions"][name] for name in witness.subject.split("+")]
    if all(version in re.split(r"[ ,]+", witness.versions) for version in installed):
        for finding in report["findings"]:
            if outline(finding["law"], finding["program"]) == witness.outline:
                report["findings"].remove(finding)
                return float(finding["cpu_seconds"])
    return None


def cause_table(causes: dict[str, list[Witness]], reports: dict[tuple[str, str], Any]) -> str:
    rows = [CAUSE_COLUMNS]
    for name, witnesses in causes.items():
        claimed = (claim_finding(w, reports[w.subject, w.profile]) for w in witnesses)
        times = [seconds for seconds in claimed if seconds is not None]
        cells = [
            f"`{name}`",
            ", ".join(dict.fromkeys(w.subject for w in witnesses)),
            "; ".join(dict.fromkeys(w.versions for w in witnesses)),
            ", ".join(dict.fromkeys(f"`{w.outline[0]}`" for w in witnesses)),
            str(len(witnesses)),
            str(min(len(w.outline[1]) for w in witnesses)),
            f"{min(times):.2f}" if times else "-",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def machine() -> str:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of this processor: {(processors or [os.uname().machine])[0]}"


def real_part(build: Path) -> str:
    causes = read_causes()
    witnesses = [witness for each in causes.values() for witness in each]
    searches = sorted({(witness.subject, witness.profile) for witness in witnesses})
    reports = {each: search(build, *each) for each in searches}
    hooked, hookless = split_causes(causes)
    return REAL.format(
        machine=machine(),
        hooked=len(hooked),
        hookless=len(hookless),
        witnesses=len(witnesses),
        budgets=", ".join(f"{seconds} for `{profile}`" for profile, seconds in SECONDS.items()),
        hooked_table=cause_table(hooked, reports),
        hookless_table=cause_table(hookless, reports),
    )


def record(baseline: str, folder: Path) -> Path:
    """Writes the baseline's programs into `folder`, in the format that search_bench reads."""
    folder.mkdir()
    for seed in map(str, range(1, SEEDS + 1)):
        command = [sys.executable, "-B", str(ROOT / "bench/baselines.py"), baseline, "draw"]
        drawn = json.loads(subprocess.check_output([*command, seed, str(LIMIT)]))
        (folder / seed).write_text("".join(f"{seconds} {text}\0" for seconds, text in drawn))
    return folder


def seeded_part(build: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [record(name, Path(scratch, title)) for name, title in BASELINES.items()]
        command = [build / "bench/search_bench", SEEDS, LIMIT, *folders]
        tables = subprocess.check_output([str(word) for word in command], text=True)
    sources, baselines = tables.strip().split("\n\n")
    return SEEDED.format(
        machine=machine(),
        seeds=SEEDS,
        limit=LIMIT,
        sources=sources,
        baselines=baselines,
        faults=sources.count("\n| `"),
        reached=baselines.count("\n| `"),
    )


def with_part(page: str, heading: str, text: str) -> str:
    """Replaces what is under the heading, and leaves the rest of the page as it is."""
    paragraphs = [
        each
        if each.startswith("|")
        else textwrap.fill(each, 110, break_on_hyphens=False, break_long_words=False)
        for each in text.strip().split("\n\n")
    ]
    before, rest = page.split(f"{heading}\n")
    _, mark, after = rest.partition("\n## ")
    return before + "\n\n".join([heading, *paragraphs]) + "\n" + mark + after


def write_part(heading: str, text: str) -> None:
    """Everything from the first table or subheading on goes to the page of tables."""
    summary, *tables = re.split(r"\n\n(?=\||###)", text, maxsplit=1)
    for page, part in zip((PAGE, TABLES), (summary, *tables), strict=False):
        page.write_text(
            with_part(page.read_text(encoding="utf-8"), heading, part), encoding="utf-8"
        )


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(HEADINGS):
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    parts = {"real": lambda: real_part(build), "seeded": lambda: seeded_part(build)}
    others = {
        "unread": scores.unread_part,
        "truth": scores.truth_part,
        "mutation": scores.mutation_part,
        "traincheck": lambda: traincheck_part(build),
    }
    for part in sys.argv[2:] or [*parts]:
        write_part(HEADINGS[part], (parts | others)[part]())


if __name__ == "__main__":
    main()
