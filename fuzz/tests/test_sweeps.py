"""Sweeps of architectures go on where they stopped, and say what an upgrade has changed."""

import json
import os
import shutil
from importlib.util import find_spec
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


def night(start, seconds=1):
    command = start(
        f"fuzz torch:Linear,Tanh,DataParallel --seconds {seconds} --seed 1 --out night --json"
    )
    report = json.loads(command.communicate()[0])
    return command.returncode, report


def records():
    found = (json.loads(file.read_text()) for file in Path("night").glob("*/*/campaign.json"))
    return {record["subject"]: record for record in found}


def test_a_night_gives_its_time_to_what_still_grows(start, launcher, hookproof):
    status, report = night(start)
    assert status == 0
    assert [row["status"] for row in report["networks"]] == ["checked", "checked", "not-built"]
    assert report["networks"][0]["coverage"]["ran"] > 0
    for file in Path("night").glob("*/*/campaign.json"):
        record = json.loads(file.read_text())
        file.write_text(json.dumps(record | {"growth": 9 * (record["subject"] == "torch:Tanh")}))
    start("fuzz torch:Linear,Tanh,DataParallel --seconds 3 --out night --jobs 1").communicate()
    assert {name: each["runs"] for name, each in records().items()} == {
        "torch:Linear": 1,
        "torch:Tanh": 2,
    }
    Path("night/report.html").unlink()
    assert hookproof("report", "night").returncode == 0
    assert "ran with a toggle on" in Path("night/report.html").read_text()


def test_a_night_after_an_upgrade_says_what_is_newly_broken_and_fixed(start, launcher, monkeypatch):
    assert night(start)[0] == 0
    shutil.copytree(Path(find_spec("accelerate").origin).parent, "newer/accelerate")
    hooks = Path("newer/accelerate/hooks.py")
    sound, ending = (
        hooks.read_text(),
        "def post_forward(self, module, output):\n        if self.offload:",
    )
    assert ending in sound
    hooks.write_text(sound.replace(ending, ending.replace("self.offload", "False")))
    monkeypatch.setenv("PYTHONPATH", str(Path("newer").resolve()))
    status, report = night(start)
    broken = [each["file"] for each in report["findings"] if each["before"] and not each["known"]]
    assert status == 1
    assert broken
    assert {*broken} <= {*report["newly_broken"]}
    hooks.write_text(sound)
    status, report = night(start)
    assert (status, report["newly_broken"]) == (0, [])
    assert {*broken} <= {*report["fixed"]}
