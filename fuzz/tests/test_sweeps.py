"""A sweep of architectures goes on after it has been killed."""

import json
import os
from pathlib import Path

SWEEP = "check torch:*Pad*,RReLU --no-known --jobs 1 --json"


def test_a_sweep_resumes_after_kill_9_with_nothing_lost(start, wait_for, family, launcher):
    def results():
        return list(Path("hookproof-findings").glob("sweep-*/*.json"))

    first = start(SWEEP)
    wait_for(lambda: len(results()) >= 3)
    os.kill(first.pid, 9)
    first.communicate()
    wait_for(lambda: not family(first.pid))
    kept = len(results())
    second = start(SWEEP)
    report = json.loads(second.communicate()[0])
    assert second.returncode == 1
    assert report["notes"]["resumed"] == f"with the results of {kept} architectures"
    assert [row["status"] for row in report["networks"]] == ["checked"] * 16
    assert {each["subject"] for each in report["findings"]} == {"torch:RReLU"}
    assert not results()
