"""A network's line means the same in Python and in C++, or the subject says that it lacks it."""

import json
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYTHON = f"{HERE}/lines/network.py:net"
# Each program's lines, and the law that it breaks. With `look` for its toggle, it breaks none.
CASES = {
    "enable shift; run f": "ready",
    "enable shift; overlap f f first=2": "isolate",
    "enable shift; raise f in=0; run f": "balance",
    "enable shift; probe a 2; mode train; run f; unprobe a": "ready",
    "enable stay; repeat f; disable stay; inspect": "restore",
    "cycle stay": "release",
    "enable cut; train f": "grad",
    "enable stale; run f; save; load; run f": "ready",
    "enable stale; train f; step; run f": "ready",
    "enable cut; forward f; forward f; backward": "grad",
    "enable stale; forward f; backward; step keep; clear zeros; run f": "ready",
    "enable stay; forward f; backward; clip; step; resume; repeat f steps": None,
    "enable stale; write; run f": "ready",
    "enable stale; write data by=pointer; run f": "ready",
    "enable narrow; run f; to double; run f": "ready",
}
FAULTY = re.compile(r"\b(shift|stay|cut|stale|narrow)\b")


def test_both_subjects_give_each_case_the_same_verdict(build, search):
    Path("cases").mkdir()
    due = {}
    for number, (lines, law) in enumerate(CASES.items()):
        text = "\n".join(["hookproof 1", *lines.split("; ")])
        Path(f"cases/{number}.hooks").write_text(text)
        Path(f"cases/{number}-sound.hooks").write_text(FAULTY.sub("look", text))
        due |= {f"cases/{number}.hooks": law} if law else {}
    command = [build / "properties/tests/lines_network", "replay", "cases", "--json"]
    in_cpp = json.loads(subprocess.run(command, capture_output=True).stdout)
    _, in_python = search(f"replay cases --subject {PYTHON}")
    for report in (in_cpp, in_python):
        assert {finding["file"]: finding["law"] for finding in report["findings"]} == due


def test_python_performs_each_line_of_the_table_or_says_that_it_lacks_it(run_script):
    table = (HERE.parents[1] / "model/program/syntax.cpp").read_text()
    keywords = sorted(re.findall(r'return row\("([\w-]+)"', table))
    code = "from hookproof._network.lines import LACKED, LINES\nprint(*sorted([*LINES, *LACKED]))"
    assert run_script(code, PYTHON).stdout.split() == keywords


def test_a_line_that_python_lacks_is_unsupported(hookproof):
    Path("a.hooks").write_text("hookproof 1\ninference on\n")
    result = hookproof("replay", "a.hooks", "--subject", PYTHON)
    assert (result.returncode, "a.hooks:2:1: unsupported" in result.stderr) == (2, True)
