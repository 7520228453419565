"""Exported reproducers, run where there is no hookproof."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_known import FIXES, PROBES, cause_of


@pytest.fixture
def run_scripts(run_script):
    """Takes each script's text and the patches to apply first. Returns its exception, or ''."""

    def ending(text, patches):
        result = run_script(text, "diffusers+accelerate", "hide_hookproof", *patches)
        if result.returncode == 0:
            return ""
        # The exception is the first line after the last traceback that is not indented.
        return re.search(r"^\w.*", result.stderr.rpartition("call last):")[2], re.M)[0]

    return lambda scripts: [ending(*script) for script in scripts]


def test_a_reproducer_runs_in_a_python_that_has_never_loaded_hookproof(hookproof, known):
    file = known / "torch/kwargs-hook-removed-in-call.hooks"
    Path("script.py").write_text(hookproof("export", file, "--subject", "torch").stdout)
    result = subprocess.run([sys.executable, "-I", "script.py"], capture_output=True, text=True)
    threw = re.search(r"the subject threw (\w+)", Path("script.py").read_text())[1]
    assert (result.returncode, result.stderr.splitlines()[-1].split(":")[0]) == (1, threw)


def test_each_known_bugs_reproducer_fails_alone_and_passes_once_it_is_fixed(
    patched, run_scripts, known
):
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


def test_a_reproducer_shows_the_detail_that_its_fault_needs(patched, run_scripts):
    faults = {"break_weights": "ready", "break_reset": "reach", "break_release": "release"}
    faults |= {"break_mode": "restore", "break_gradient": "grad"}
    searches = [
        f"{patch} | check diffusers {PROBES} --first --programs 1000 --seed 1 --json"
        for patch in faults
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


def test_a_program_that_passes_gives_a_reproducer_that_passes(patched, run_scripts):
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
