"""Writes docs/scoreboard.md: every real fault, and every seeded one.

Usage: scoreboard.py BUILD
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1])
SECONDS = {"core,lifecycle": 5, "autograd": 5, "device": 15, "stock": 90, "compile": 45}
PAGE = """# Scoreboard

`bench/run scoreboard` writes this page. [Benchmarks](benchmarks.md) names the machine.

## Real faults

Each is a file in `corpus/known/`, whose comment gives the cause. The time is in CPU-seconds, from
one unaided search of its subject and profile (`check --no-known --seed 1`) until it had shrunk a
program of the same law, length and keywords. That includes shrinking whatever came first. A dash is
a fault that this search did not give in that form, or one that only an older release has.

| Subject | Fault | Versions | Law | Lines | Seconds |
|---|---|---|---|---|---|
{real}

## Seeded faults

CPU-milliseconds until the first failure, as the median of 9 seeds. A miss is 2 seconds without one.
The exhaustive search is on three modules. A guided search has that share of new random programs.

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


if __name__ == "__main__":
    folders = sorted({file.parent for file in (ROOT / "corpus/known").rglob("*.hooks")})
    real = "\n".join(row for folder in folders for row in rows(folder))
    seeded = subprocess.check_output([BUILD / "bench/search_bench"], text=True)
    (ROOT / "docs/scoreboard.md").write_text(
        PAGE.format(real=real, seeded=seeded), encoding="utf-8"
    )
