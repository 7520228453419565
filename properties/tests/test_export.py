"""Exported reproducers, which import hookproof, and short tests, which do not."""

import re
from pathlib import Path

import pytest
from test_known import FIXES, PROBES, cause_of

RUN_THE_TEST = "\n[test() for name, test in [*globals().items()] if name.startswith('test_')]\n"


@pytest.fixture
def run_scripts(run_script):
    """Takes each script's text and the patches to apply first. Returns its exception, or ''."""

    def ending(text, patches):
        result = run_script(text, "diffusers+accelerate", *patches)
        if result.returncode == 0:
            return ""
        # The exception is the first line after the last traceback that is not indented.
        return re.search(r"^\w.*", result.stderr.rpartition("call last):")[2], re.M)[0]

    return lambda scripts: [ending(*script) for script in scripts]


def test_each_known_bugs_reproducer_fails_and_passes_once_it_is_fixed(patched, run_scripts, known):
    files = [file for file in sorted(known.glob("*/*.hooks")) if "# fixed:" not in file.read_text()]
    files = [file for file in files if file.parent.name != "architectures"]
    exported = patched("", *(f"export '{file}' --subject {file.parent.name}" for file in files))
    assert len(files) >= 16
    assert all(status == 0 and text.count("\n") < 40 for status, text in exported)

    fixed = [
        (text, [fix])
        for file, (_, text) in zip(files, exported, strict=True)
        for fix, cured in FIXES.get(file.parent.name, {}).items()
        if cause_of(file) == cured
    ]
    endings = run_scripts([(text, []) for _, text in exported] + fixed)
    assert all(ending.startswith("AssertionError: hookproof:") for ending in endings[: len(files)])
    assert endings[len(files) :] == [""] * len(fixed)


def test_a_short_test_shows_the_detail_that_its_fault_needs(patched, run_scripts):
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
        f"{patch} | export {file} --subject diffusers --pytest"
        for patch, file in zip(faults, files, strict=True)
    ]
    texts = [text + RUN_THE_TEST for _, text in patched("", *exports)]
    assert not any("hookproof" in text for text in texts)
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
    assert run_scripts([(text, []) for text in scripts]) == [""] * len(programs)


def test_a_users_adapter_and_odd_names_are_exported_as_text(hookproof, run_script, launcher):
    faulty = Path(__file__).with_name("faulty.py").read_text()
    Path('it\'s "ours".py').write_text(faulty)
    subject = 'it\'s "ours".py:Freezes'
    Path("a.hooks").write_text(
        'hookproof 1\nmodule root linear\nadd root $body\\"é\nremove root $body\\"é\n'
    )
    result = run_script(hookproof("export", "a.hooks", "--subject", subject).stdout, ".py:")
    assert (result.returncode, 'add root $body\\"é' in result.stdout) == (1, True), result
