"""Exported reproducers, run where there is no hookproof."""

import json
import re
import subprocess
import sys
from pathlib import Path

from test_known import FIXES, PROBES, cause_of

# Imports the libraries once, and runs each script in a fork of that.
RUNNER = """
import importlib.util, json, os, runpy, sys, traceback
import accelerate.hooks, diffusers.hooks
accelerate.hooks.SequentialHook().pre_forward(None)
assert importlib.util.find_spec("hookproof") is None
sys.path.append(sys.argv[1])
import patches
endings = []
for script, fixes in json.loads(sys.argv[2]):
    if (child := os.fork()) == 0:
        for fix in fixes:
            getattr(patches, fix)()
        try:
            runpy.run_path(script)
        except BaseException as error:
            with open("ending", "w") as file:
                file.write(f"{type(error).__name__}: {error}")
        os._exit(0)
    os.waitpid(child, 0)
    endings.append(open("ending").read() if os.path.exists("ending") else "")
    endings[-1] and os.remove("ending")
print(json.dumps(endings))
"""


def run_scripts(scripts):
    """Takes each script's text and the fixes to apply first. Gives its exception, or ''."""
    jobs = []
    for number, (text, fixes) in enumerate(scripts):
        Path(f"script{number}.py").write_text(text)
        jobs.append((f"script{number}.py", fixes))
    command = [sys.executable, "-I", "-B", "-c", RUNNER, Path(__file__).parent, json.dumps(jobs)]
    return json.loads(subprocess.check_output(command))


def test_each_known_bugs_reproducer_fails_alone_and_passes_once_it_is_fixed(patched, known):
    files = [file for file in sorted(known.glob("*/*.hooks")) if "# fixed:" not in file.read_text()]
    exported = patched("", *(f"export '{file}' --subject {file.parent.name}" for file in files))
    assert len(files) >= 16
    assert all(status == 0 and "hookproof" not in text for status, text in exported)
    assert max(text.count("\n") for _, text in exported) < 120

    fixed = [
        (text, [fix])
        for file, (_, text) in zip(files, exported, strict=True)
        for fix, cured in FIXES.get(file.parent.name, {}).items()
        if cause_of(file) == cured
    ]
    endings = run_scripts([(text, []) for _, text in exported] + fixed)
    for (_, text), ending in zip(exported, endings, strict=False):
        threw = re.search(r"the subject threw (\w+)", text)
        assert ending.startswith(threw[1] if threw else "AssertionError"), text
    assert endings[len(files) :] == [""] * len(fixed)


def test_a_reproducer_shows_the_detail_that_its_fault_needs(patched):
    faults = {"break_weights": "ready", "break_reset": "reach", "break_release": "release"}
    faults |= {"break_mode": "restore", "break_gradient": "grad"}
    searches = [
        f"{patch} | check diffusers {PROBES} --programs 300 --seed 1 --json" for patch in faults
    ]
    files = [
        next(f["file"] for f in report["findings"] if not f["known"] and f["law"] == law)
        for law, (_, report) in zip(faults.values(), patched("", *searches), strict=True)
    ]
    exports = [
        f"{patch} | export {file} --subject diffusers"
        for patch, file in zip(faults, files, strict=True)
    ]
    texts = [text for _, text in patched("", *exports)]
    endings = run_scripts(
        [*zip(texts, ([patch] for patch in faults), strict=True), *((t, []) for t in texts)]
    )
    assert [ending.split(":")[0] for ending in endings] == ["AssertionError"] * 5 + [""] * 5


def test_a_program_that_passes_gives_a_reproducer_that_passes(patched):
    subjects = [*FIXES, "diffusers+accelerate"]
    programs = [Path(__file__).with_name("programs") / f"{name}.hooks" for name in subjects]
    commands = [
        f"replay {p} --subject {s} --no-known" for p, s in zip(programs, subjects, strict=True)
    ]
    commands += [f"export {p} --subject {s}" for p, s in zip(programs, subjects, strict=True)]
    results = patched("", *commands)
    assert [status for status, _ in results] == [0] * 2 * len(programs)
    scripts = [text for _, text in results[len(programs) :]]
    spoiled = [text.replace("factor * number", "factor + number") for text in scripts]
    endings = run_scripts([(text, []) for text in scripts + spoiled])
    assert [ending.split(":")[0] for ending in endings] == [""] * 4 + ["AssertionError"] * 4
