"""The autograd and compile profiles."""

import subprocess
import sys
from pathlib import Path

import pytest


def programs(report, known=False):
    found = (f["program"] for f in report["findings"] if f["known"] == known)
    return ["; ".join(text.splitlines()[1:]) for text in found]


def assert_known_bugs_only(search, known, subject, profile, count):
    status, report = search(f"check {subject} --profile {profile} --programs {count} --seed 1")
    assert (status, programs(report)) == (0, [])
    version = f"{subject} {report['versions'][subject]}"
    files = (known / subject / profile).iterdir()
    claimed = {str(file) for file in files if f"# versions: {version}" in file.read_text()}
    assert {finding["known_as"] for finding in report["findings"]} == claimed != set()
    return sorted(claimed)


def status_of_script(hookproof, python, file, subject):
    Path("script.py").write_text(hookproof("export", file, "--subject", subject).stdout)
    return subprocess.run([python, "-I", "script.py"], capture_output=True, text=True)


@pytest.mark.parametrize("device", ["cpu", "virtual"])
def test_hookchain_is_clean_and_refuses_a_pack_hook_that_changes_its_input(search, known, device):
    status, report = search(f"check --profile autograd --device {device} --programs 2000 --seed 1")
    assert (status, report["findings"]) == (0, [])
    assert report["stats"]["refused"] > 0
    assert search(f"replay {known}/libtorch {known}/torch/autograd --device {device}")[0] == 0


def test_a_subject_without_that_guard_is_caught(search):
    _, report = search("check seeded:unguarded-pack --first --programs 500 --seed 1")
    assert programs(report) == ["pack by=mutation; mul x x x"]


def test_unaided_it_finds_the_faults_of_libtorchs_own_hooks(search, known):
    _, report = search("check libtorch --no-known --programs 1000 --seed 1")
    assert set(programs(report)) >= {
        "watch x a once; backward x",
        "watch x a adds; backward x",
        "sum x x x; watch x a; inplace x; watch x b; unwatch a; backward x",
        "sum x x x; view x x; watch x a; inplace x; backward x",
    }
    assert_known_bugs_only(search, known, "libtorch", "autograd", 2000)


@pytest.mark.usefixtures("launcher")
def test_torch_has_only_its_known_autograd_bugs(search, hookproof, known):
    assert_known_bugs_only(search, known, "torch", "autograd", 600)
    Path("a.hooks").write_text("hookproof 1\npack by=mutation\nmul x x x\n")
    status, report = search("replay a.hooks --subject torch --no-known")
    assert (status, report["stats"]["refused"]) == (0, 1)
    file = known / "torch/autograd/view-hook-lost.hooks"
    ending = status_of_script(hookproof, sys.executable, file, "torch")
    assert (ending.returncode, ending.stderr) == (1, "")


@pytest.mark.usefixtures("launcher")
def test_torch_has_only_its_known_compile_bugs(search, hookproof, known):
    [file, *_] = assert_known_bugs_only(search, known, "torch", "compile", 24)
    ending = status_of_script(hookproof, sys.executable, file, "torch")
    assert (ending.returncode, ending.stdout[:8]) == (1, "expected")


def test_paddles_layer_hooks_are_clean(search, python_of):
    python_of("EXTRAS")
    assert search("check paddle --profile core --programs 200 --seed 1")[0] == 0


def test_paddle_has_only_its_known_autograd_bugs(search, hookproof, known, python_of):
    python = python_of("EXTRAS")
    assert_known_bugs_only(search, known, "paddle", "autograd", 500)
    file = known / "paddle/autograd/view-misses-inplace.hooks"
    ending = status_of_script(hookproof, python, file, "paddle")
    assert (ending.returncode, ending.stdout[:8]) == (1, "expected")


def test_paddle_has_only_its_known_compile_bugs(search, known, python_of):
    python_of("EXTRAS")
    assert_known_bugs_only(search, known, "paddle", "compile", 24)


@pytest.mark.parametrize("subject", ["torch", "paddle"])
def test_a_compiler_remembers_nothing_of_an_earlier_program(search, python_of, launcher, subject):
    if subject == "paddle":
        python_of("EXTRAS")

    def failing(program, copies):
        folder = Path(f"copies-{copies}")
        folder.mkdir()
        for copy in range(copies):
            (folder / f"{copy}.hooks").write_text(f"hookproof 1; {program}".replace("; ", "\n"))
        return len(search(f"replay {folder} --subject {subject} --no-known")[1]["findings"])

    assert failing("if dynamic; scale x x; compile; evaluate", 2) == 0
    # More often than either would compile one function before it gave up and ran eagerly.
    late_hook = "scale x x; scale x y; compile function; evaluate; hook a inner; evaluate"
    assert failing(late_hook, 24) == 24


def test_unaided_it_finds_the_to_static_bug_in_paddle_2_6(search, python_of):
    python_of("OLD_PADDLE")
    _, report = search("check paddle --profile compile --no-known --programs 150 --seed 2")
    assert "tap x on=attribute; compile whole; evaluate" in programs(report)


# Each word of a dialect, with a program whose outcome depends on it.
DEPENDS_ON = {
    "removal-is-live": "watch x a removes=b; watch x b; backward x",
    "adding-is-live": "watch x a adds; backward x",
    "scopes-do-not-nest": "pack; pack; mul x x x",
    "hooked-output-is-fixed": "module m linear; watch-module m a; apply m y x; inplace y",
}


def assert_flips_fail(patched, subject, words, **options):
    commands = []
    for word in words:
        Path(f"{word}.hooks").write_text(f"hookproof 1; {DEPENDS_ON[word]}".replace("; ", "\n"))
        replay = f"replay {word}.hooks --subject {subject} --no-known"
        commands += [replay, f"{word}@{subject} | {replay}"]
    assert [status for status, _ in patched("", *commands, **options)] == [0, 1] * len(words)


def test_flipping_a_word_of_its_dialect_makes_torch_fail(patched):
    assert_flips_fail(patched, "torch", DEPENDS_ON.keys() - {"scopes-do-not-nest"})


def test_flipping_a_word_of_its_dialect_makes_paddle_fail(patched, python_of):
    words = DEPENDS_ON.keys() - {"hooked-output-is-fixed"}
    assert_flips_fail(patched, "paddle", words, python=python_of("EXTRAS"))
