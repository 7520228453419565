"""A check that several processes share."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

NETWORKS = Path(__file__).resolve().parents[2] / "corpus/networks"
NOTES_ITS_JOB = """
import os
from torch import nn
import hookproof as hp
from models import on_vectors

def build():
    open(f"job-{os.getppid()}-of-{os.getpid()}", "w").close()
    return nn.Linear(4, 4)

net = hp.Network(build, {"f": on_vectors})
"""


@pytest.fixture
def networks(hookproof, launcher):
    for file in ("models.py", "seeded.py"):
        shutil.copy(NETWORKS / file, file)
    Path("mine.py").write_text(NOTES_ITS_JOB)


def jobs_seen():
    return {int(file.name.split("-")[1]) for file in Path().glob("job-*")}


def assert_one_result(search, command):
    """Returns the report of one job, once two and five have given the same."""
    reports = [search(f"{command} --jobs {jobs}")[1] for jobs in (1, 2, 5)]
    shown = [
        ([(f["program"], f["fails"]) for f in report["findings"]], report.get("pairs"))
        for report in reports
    ]
    assert shown[0] == shown[1] == shown[2]
    assert "--first" in command or reports[0]["stats"]["counts"] == reports[2]["stats"]["counts"]
    return reports[0]


@pytest.mark.parametrize(
    ("options", "findings"),
    [
        ("seeded:canary --seed 3 --programs 200 --hang-seconds 1", 3),
        ("seeded:canary --seed 4 --programs 200 --hang-seconds 1 --first", 1),
        ("seeded:remove-absent-aborts --seed 1 --programs 150", 1),
        ("seeded:splice-drops-around --exhaustive 5", 1),
        ("hookchain --seed 1 --programs 300", 0),
    ],
)
def test_a_budget_in_programs_gives_the_same_findings_for_any_number_of_jobs(
    search, options, findings
):
    assert len(assert_one_result(search, f"check {options}")["findings"]) == findings


@pytest.mark.parametrize("law", ["ready", "gone"])
def test_a_networks_table_is_the_same_for_any_number_of_jobs(search, networks, law):
    report = assert_one_result(search, f"check seeded.py:{law} --seed 1 --programs 40")
    assert "wrong" in [pair["result"] for pair in report["pairs"]]


def test_jobs_that_meet_one_fault_at_once_report_it_once(search):
    status, report = search("check seeded:splice-drops-around --seconds 1 --jobs 4")
    assert (status, len(report["findings"])) == (1, 1)


def test_only_a_budget_in_seconds_has_a_job_for_each_core(search, networks):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this needs two cores")
    search("check mine.py:net --programs 20")
    assert len(jobs_seen()) == 1
    search("check mine.py:net --seconds 2")
    assert len(jobs_seen()) >= 1 + 2


@pytest.mark.parametrize(
    ("number", "status", "message"),
    [(signal.SIGKILL, 3, "a job crashed (Killed)"), (signal.SIGSTOP, 130, "")],
    ids=["a killed job is not a pass", "a suspended job does not hold up an interrupt"],
)
def test_a_job_that_is_lost(build, networks, number, status, message):
    command = [build / "hookproof", "check", "mine.py:net", "--seconds=600", "--jobs=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not jobs_seen() - {process.pid}:
                time.sleep(0.05)
            os.kill((jobs_seen() - {process.pid}).pop(), number)
            if number == signal.SIGSTOP:
                process.terminate()
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, message in errors) == (status, True)
