"""Writes docs/scoreboard.md: every real fault, and every seeded one.

Usage: scoreboard.py BUILD    With a Python that has Hypothesis.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1])
SECONDS = {"core,lifecycle": 5, "autograd": 5, "device": 15, "stock": 90, "compile": 45}
SEEDS = 9
LIMIT = 2
BASELINES = {"hypothesis": "Hypothesis", "loop": "A plain loop"}
PAGE = """# Scoreboard

`bench/run scoreboard` wrote this page, on {cores} cores of this processor: {processor}.

## Real faults

Each is a file in `corpus/known/`, whose comment gives the cause. The time is in CPU-seconds, from
one unaided search of its subject and profile (`check --no-known --seed 1`) until it had shrunk a
program of the same law, length and keywords. That includes shrinking whatever came first. A dash is
a fault that this search did not give in that form, or one that only an older release has.

| Subject | Fault | Versions | Law | Lines | Seconds |
|---|---|---|---|---|---|
{real}

## Seeded faults

CPU-milliseconds until the first failure, as the median of {seeds} seeds. A miss is {limit}
seconds without one, and counts as that in the mean. `Random` is what `check` does. A guided search
has that share of new random programs. The exhaustive search is on three modules.

The last two columns are [the baselines](benchmarks.md#beside-hypothesis-and-a-plain-loop). Each
draws its programs in its own time, and hookproof runs and judges them, which checks more than a
baseline's own assertions would. They have four rules (add, remove, reset and call) and four
one-letter hook names, so they miss whatever needs another rule or a longer name.

{seeded}"""


def outline(law: str, program: str) -> tuple[str, list[str]]:
    lines = re.findall(r"^(?!#|hookproof|module)(?:(?:en|dis)able )?\S+", program, re.M)
    return law, sorted(lines)


def rows(folder: Path) -> list[str]:
    subject, *profiles = folder.relative_to(ROOT / "corpus/known").parts
    profile = profiles[0] if profiles else "core,lifecycle"
    command = [str(BUILD / "hookproof"), "check", subject, f"--profile={profile}", "--no-known"]
    command += ["--seed=1", f"--seconds={SECONDS[profile]}", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=False)
    report = json.loads(result.stdout)
    findings = sorted(report["findings"], key=lambda finding: finding["cpu_seconds"])
    made = []
    for file in sorted(folder.glob("*.hooks")):
        text = file.read_text(encoding="utf-8")
        law, versions = (re.findall(p, text)[0] for p in (r"# Law `(\w+)`", "# versions: (.*)"))
        wanted = outline(law, text)
        alike = [f for f in findings if outline(f["law"], f["program"]) == wanted]
        present = all(report["versions"][name] in versions for name in subject.split("+"))
        seconds = f"{alike.pop(0)['cpu_seconds']:.2f}" if alike and present else "-"
        findings = [f for f in findings if f in alike or outline(f["law"], f["program"]) != wanted]
        length = sum(keyword not in ("tie", "share") for keyword in wanted[1])
        made.append(f"| {subject} | `{file.stem}` | {versions} | `{law}` | {length} | {seconds} |")
    return made


def record(baseline: str, folder: Path) -> Path:
    """Writes its programs as search_bench reads them."""
    folder.mkdir()
    for seed in map(str, range(1, SEEDS + 1)):
        command = [sys.executable, "-B", str(ROOT / "bench/baselines.py"), baseline, "draw"]
        drawn = json.loads(subprocess.check_output([*command, seed, str(LIMIT)]))
        (folder / seed).write_text("".join(f"{seconds} {text}\0" for seconds, text in drawn))
    return folder


def seeded_table() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [record(name, Path(scratch, title)) for name, title in BASELINES.items()]
        command = [BUILD / "bench/search_bench", SEEDS, LIMIT, *folders]
        return subprocess.check_output([str(word) for word in command], text=True)


if __name__ == "__main__":
    folders = sorted({file.parent for file in (ROOT / "corpus/known").rglob("*.hooks")})
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    page = PAGE.format(
        cores=os.cpu_count(),
        processor=processors[0] if processors else os.uname().machine,
        real="\n".join(row for folder in folders for row in rows(folder)),
        seeds=SEEDS,
        limit=LIMIT,
        seeded=seeded_table(),
    )
    (ROOT / "docs/scoreboard.md").write_text(page, encoding="utf-8")
