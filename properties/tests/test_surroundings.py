"""No false alarm from an older release, or from what earlier tests did to the process."""

import contextlib
import importlib.util
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SUITES = Path(__file__).with_name("suites")


def write(name, program):
    Path(name).write_text(f"hookproof 1; {program}".replace("; ", "\n"))


def replay(hookproof, subject, programs, *options):
    """Returns for each program "passes", "unsupported" or the law that it breaks."""
    files = {f"program-{number}.hooks": program for number, program in enumerate(programs)}
    for name, program in files.items():
        write(name, program)
    result = hookproof("replay", *files, "--subject", subject, "--no-known", "--json", *options)
    assert result.returncode < 3, result.stderr
    findings = json.loads(result.stdout)["findings"] if result.stdout else []
    outcomes = {finding["file"]: finding["law"] for finding in findings}
    for line in result.stderr.splitlines():
        if "unsupported" in line:
            outcomes[line.partition(":")[0]] = "unsupported"
    return {program: outcomes.get(name, "passes") for name, program in files.items()}


def test_old_diffusers_is_checked_for_what_it_has_and_its_own_bug_is_found(hookproof, python_of):
    python_of("OLD_DIFFUSERS")
    expected = {
        "module root flux; enable cache method=taylor; run": "unsupported",
        "module root flux; enable cache method=magnitude direct; run": "unsupported",
        "module root flux; enable cache method=pyramid; run steps=2": "passes",
        "module root wan; enable groups stream; run steps=2": "passes",
        # It tells the allocator of the side stream, where it means the stream that computes.
        "module root flux; enable groups stream record; run": "ready",
    }
    assert replay(hookproof, "diffusers", expected, "--device=virtual") == expected


def test_old_diffusers_offloads_on_a_machine_with_no_accelerator(hookproof, python_of):
    python_of("OLD_DIFFUSERS")
    expected = {
        "module root flux; enable groups; run": "passes",
        "module root wan; enable groups leaf disk; run": "passes",
    }
    assert replay(hookproof, "diffusers", expected, "--device=cpu") == expected


def test_a_script_exported_from_old_diffusers_shows_its_bug(hookproof, python_of, run_script):
    python_of("OLD_DIFFUSERS")
    write("record.hooks", "module root flux; enable groups stream record; run")
    script = hookproof("export", "record.hooks", "--subject=diffusers").stdout
    result = run_script(script, "diffusers")
    assert (result.returncode, "a side stream took memory" in result.stdout) == (1, True), result


def test_global_hooks_are_checked_on_old_torch(hookproof, python_of):
    python_of("OLD_TORCH")
    expected = {
        "module root linear; add root a post global; call root": "passes",
        "module root linear; add root a pre post global kwargs; call root kwargs": "passes",
    }
    assert replay(hookproof, "torch", expected) == expected


def test_transformers_that_old_torch_cannot_run_are_unsupported(hookproof, python_of):
    python_of("OLD_TORCH")
    expected = {
        "module root flux; run": "unsupported",
        "module root linear; add root a post; call root": "passes",
    }
    assert replay(hookproof, "diffusers", expected) == expected


def test_compiling_is_unsupported_where_old_torch_has_no_compiler(hookproof, python_of):
    python_of("OLD_TORCH_WITHOUT_COMPILER")
    expected = {"compile; evaluate": "unsupported", "watch x a; backward x": "passes"}
    assert replay(hookproof, "torch", expected) == expected


@pytest.mark.parametrize("library", ["torch", "diffusers", "accelerate"])
def test_a_release_that_is_too_old_gets_exit_3(hookproof, python_of, library):
    python_of("TOO_OLD_TORCH" if library == "torch" else "TOO_OLD_LIBRARIES")
    result = hookproof("check", library, "--programs=10", "--seed=1", fresh=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert f"hookproof: {library} " in result.stderr
    assert "is too old: the oldest release that hookproof supports is" in result.stderr


def test_the_documented_oldest_releases_are_the_ones_that_are_enforced(launcher):
    runpy.run_path(str(launcher))
    from hookproof._errors import Unavailable
    from hookproof._shipped import SHIPPED

    page = (Path(__file__).parents[2] / "docs/libraries.md").read_text().lower()
    for package in ("diffusers", "accelerate", "torch", "paddle"):
        oldest, refuse_if_old = SHIPPED[package].oldest, SHIPPED[package].refuse_if_old
        assert f"| {package} | {oldest} |" in page
        for version in (f"{oldest}.0", f"{oldest}.0a0+git1234", "10.0.0", "0.0.0", "unknown"):
            refuse_if_old(version)
        with pytest.raises(Unavailable, match=f"{package} 0.9.1 is too old"):
            refuse_if_old("0.9.1")


@pytest.fixture
def start(launcher, tmp_path):
    """Starts a file of tests in a pytest of its own, since those tests spoil their process."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("this needs torch")
    started = []

    def run(file, *options):
        code = (
            f"import runpy, sys, pytest; runpy.run_path({str(launcher)!r}); sys.exit(pytest.main())"
        )
        for each in ("registry.py", file):
            (tmp_path / each).write_text((SUITES / each).read_text())
        process = subprocess.Popen(
            [sys.executable, "-B", "-c", code, "-q", "-p", "no:cacheprovider", file, *options],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell makes its background jobs ignore SIGINT, and their children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("file", ["after_backward.py", "after_accelerator.py"])
def test_the_helper_works_after_earlier_tests(start, file):
    process = start(file)
    output, _ = process.communicate(timeout=900)
    assert process.returncode == 0, output


def test_the_helper_works_after_earlier_tests_on_cuda(start, gpu):
    process = start("after_cuda.py")
    output, _ = process.communicate(timeout=900)
    assert process.returncode == 0, output


def eventually(condition):
    """Waits until the condition holds. The deadline only ends a test that is failing."""
    deadline = time.monotonic() + 300
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_an_interrupt_sends_sigterm_and_then_ends_even_processes_that_ignore_it(start, tmp_path):
    process = start("interrupted.py", "-k", "stubborn")
    assert eventually((tmp_path / "processes").exists)
    family = (tmp_path / "processes").read_text().split()
    assert [is_running(each) for each in family] == [True] * 3
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=300)
    left = list(filter(is_running, family))
    for each in left:
        os.kill(int(each), signal.SIGKILL)
    assert (left, (tmp_path / "terminated").exists()) == ([], True)


def test_the_search_ends_when_the_test_runner_is_killed(start, tmp_path):
    process = start("interrupted.py", "-k", "endless")
    assert eventually((tmp_path / "processes").exists)
    family = (tmp_path / "processes").read_text().split()
    process.kill()
    assert eventually(lambda: not any(map(is_running, family)))
