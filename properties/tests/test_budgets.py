"""Every wait has a deadline, and a signal ends any phase with the report.

Each subject here would take ten minutes if the command waited for it. So a test only has to see
that the command ends, and never measures how long it took.
"""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

SECONDS_TO_WAIT = 120


def wait_for(condition):
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes_here():
    """Returns the other processes whose working folder is this test's."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink() == Path.cwd():
                found.append(int(process.name))
        except OSError:
            continue
    return [process for process in found if process != os.getpid()]


@pytest.fixture
def start(build, launcher, hookproof):
    """Starts the command, with a variable set that may tell faulty.py where to hang."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("this needs torch")
    shutil.copy(Path(__file__).with_name("faulty.py"), ".")
    started = []

    def run(command, variable="NO_HANG"):
        arguments = [build / "hookproof", *command.split(), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(arguments, env={**os.environ, variable: "1"}, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def ending(process):
    output, errors = process.communicate(timeout=SECONDS_TO_WAIT)
    assert processes_here() == []
    return process.returncode, output and json.loads(output), errors


@pytest.mark.parametrize("variable", ["HANG_ON_IMPORT", "HANG_ON_FORK"])
def test_start_up_has_a_deadline(start, hookproof, monkeypatch, variable):
    # The fork server has imported torch already, so only the planted hang can use up the time.
    monkeypatch.setenv(variable, "1")
    result = hookproof("check", "faulty.py:Sound", "--hang-seconds", 1)
    assert (result.returncode, "the subject hung while" in result.stderr) == (3, True)
    assert processes_here() == []
    assert Path("hanging").exists()


@pytest.mark.parametrize(
    ("command", "variable", "number"),
    [
        ("check faulty.py:Sound", "HANG_ON_IMPORT", signal.SIGINT),
        ("check faulty.py:Sound", "HANG_ON_FORK", signal.SIGTERM),
        ("replay a.hooks --subject faulty.py:Hangs", "NO_HANG", signal.SIGTERM),
        ("check faulty.py:Hangs --known a.hooks", "NO_HANG", signal.SIGINT),
        ("fuzz faulty.py:Hangs --seconds 600 --jobs 2 --out night", "NO_HANG", signal.SIGTERM),
    ],
)
def test_a_signal_ends_a_wait_with_the_report(start, command, variable, number):
    Path("a.hooks").write_text("hookproof 1\nmodule m linear\nadd m a\nremove m a\n")
    process = start(f"{command} --hang-seconds 600", variable)
    wait_for(Path("hanging").exists)
    process.send_signal(number)
    status, report, _ = ending(process)
    assert (status, report["findings"]) == (130, [])


def test_a_killed_command_takes_its_workers_forks_with_it(start):
    Path("children").touch()
    process = start("check faulty.py:Spawns --seconds 600 --profile core --jobs 2")
    wait_for(lambda: len(Path("children").read_text().splitlines()) == 2)
    # Only the command itself can find a process that has left the worker's group.
    for daemon in Path("children").read_text().split()[1::2]:
        os.kill(int(daemon), signal.SIGKILL)
    process.kill()
    wait_for(lambda: processes_here() == [])


@pytest.mark.parametrize(
    "verb", ["check", pytest.param("fuzz --out night", marks=pytest.mark.long)]
)
def test_shrinking_stops_at_a_signal_and_at_the_overall_limit(start, verb):
    search = f"{verb} faulty.py:SlowToShrink --profile core --seed 1 --jobs 1"
    process = start(f"{search} --seconds 600")
    wait_for(Path("shrinking").exists)
    process.terminate()
    status, report, _ = ending(process)
    assert (status, [finding["law"] for finding in report["findings"]]) == (1, ["safe"])
    assert Path(report["findings"][0]["file"]).exists()

    Path("failed").unlink()
    shutil.rmtree("night", ignore_errors=True)
    status, report, _ = ending(start(f"{search} --seconds 0.5"))
    assert (status, [finding["law"] for finding in report["findings"]]) == (1, ["safe"])


def test_an_exhaustive_search_stops_at_its_budget_and_says_how_far_it_got(search):
    status, report = search("check seeded:none --exhaustive 11 --seconds 0.2")
    assert status == 0
    assert report["notes"]["exhaustive"].startswith(f"only {report['stats']['programs']:,} of the")
    _, report = search("check seeded:none --exhaustive 3 --seconds 600")
    assert report["notes"]["exhaustive"].startswith("all 334 programs")
