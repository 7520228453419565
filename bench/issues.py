"""Counts the known causes on networks for which `export --issue` gives a script that fails.

Usage: issues.py BUILD [FOLDER]    FOLDER gets each report.
"""

import os
import re
import sys
from collections import defaultdict
from pathlib import Path

from warm import run_each, warm_up

KNOWN = Path(__file__).resolve().parents[1] / "corpus/known"


def main(build: Path, folder: Path | None) -> None:
    files = sorted([*KNOWN.glob("*/networks/*.hooks"), *KNOWN.glob("architectures/**/*.hooks")])
    libraries = [file.relative_to(KNOWN).parts[0] for file in files]
    commands = [
        [
            "export",
            str(file),
            "--issue",
            *([] if library == "architectures" else ["--subject", library]),
        ]
        for file, library in zip(files, libraries, strict=True)
    ]
    warm_up(build, "diffusers.models.modeling_utils")
    # For each cause that the installed releases have: the script of each witness, or "".
    scripts: defaultdict[str, list[str]] = defaultdict(list)
    for number, _, report, errors in run_each(commands, os.cpu_count() or 1):
        if "because it passes on" in errors or "unsupported" in errors:
            continue
        file = files[number]
        cause = re.search(r"^# cause: (.*)", file.read_text(), re.M)
        script = re.search(r"^```python\n(.*?)^```$", report, re.M | re.S)
        scripts[cause[1] if cause else file.stem].append(script[1] if script else "")
        if not script:
            print(f"{file.stem}: {errors.strip().rpartition('because ')[2][:200]}")
        elif folder:
            (folder / f"{libraries[number]}-{file.stem}.md").write_text(report)
    best = [
        min(filter(None, each), key=lambda text: text.count("\n"))
        for each in scripts.values()
        if any(each)
    ]
    print(f"{len(best)} of {len(scripts)} causes have a script that fails.")
    short, alone = (
        sum(each.count("\n") <= 40 for each in best),
        sum("hookproof" not in each for each in best),
    )
    print(f"Of those, {short} have at most 40 lines, and {alone} do not import hookproof.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve() if sys.argv[2:] else None)
