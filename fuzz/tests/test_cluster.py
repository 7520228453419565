"""--scheduler, on a real Dask cluster on the loopback interface."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def cluster(python_of, tmp_path, wait_for):
    """Gives the scheduler's address, and each worker's process and folder of temporary files."""
    python = python_of("EXTRAS")
    processes = []

    def launch(name, tool, *arguments):
        home = tmp_path / name
        home.mkdir()
        command = [python, "-m", f"distributed.cli.{tool}", "--host=127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0", f"--scheduler-file={tmp_path}/address"]
        environment = {**os.environ, "TMPDIR": str(home)}
        with (home / "log").open("w") as log:
            processes.append(
                subprocess.Popen([*command, *arguments], cwd=home, env=environment, stderr=log)
            )
        return processes[-1], home

    try:
        launch("scheduler", "dask_scheduler", "--port=0")
        workers = [launch(name, "dask_worker", "--nthreads=1", "--no-nanny") for name in "ab"]
        wait_for(lambda: all("Registered to" in (home / "log").read_text() for _, home in workers))
        yield json.loads((tmp_path / "address").read_text())["address"], workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_campaign_outlives_a_worker_and_brings_corpus_and_findings_home(cluster, start, wait_for):
    address, [(victim, home), _] = cluster
    process = start(
        f"fuzz seeded:plan-frozen-when-hot --seconds 12 --seed 1 --out night --json "
        f"--scheduler {address}"
    )
    # A later round, which has been sent what the earlier ones found.
    wait_for(lambda: list(Path("night/findings").glob("*")) and list(home.glob("*/out/corpus/*")))
    victim.send_signal(signal.SIGKILL)
    output, errors = process.communicate()
    assert process.returncode == 1, errors
    report = json.loads(output)
    assert not any(finding["flaky"] for finding in report["findings"])
    assert all(finding["ops"] <= 103 for finding in report["findings"])
    assert report["stats"]["programs"] > 100
    assert len(list(Path("night/corpus").iterdir())) > 50


def test_exhaustive_shards_add_up_though_a_worker_is_killed(cluster, start, search, wait_for):
    address, [(victim, home), _] = cluster
    process = start(f"check --exhaustive 5 --json --scheduler {address}")
    wait_for(lambda: list(home.glob("*/out")))
    victim.send_signal(signal.SIGKILL)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert json.loads(output)["notes"]["exhaustive"].startswith("all 20,398 programs")

    status, report = search(
        f"check seeded:splice-drops-around --exhaustive 4 --scheduler {address}"
    )
    assert (status, [(f["law"], f["ops"]) for f in report["findings"]]) == (1, [("once", 4)])


def test_without_dask_it_says_what_to_install(hookproof, tmp_path, monkeypatch):
    subprocess.run(["python3", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv("HOOKPROOF_PYTHON", str(tmp_path / "bare/bin/python"))
    result = hookproof("fuzz", "--seconds", 1, "--out", "night", "--scheduler", "127.0.0.1:0")
    assert (result.returncode, "pip install distributed" in result.stderr) == (3, True)
