"""Golden files pin the reports. After a deliberate change, HOOKPROOF_UPDATE=1 rewrites them."""

import os
import re
import shutil
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parents[1] / "report/golden"


def assert_golden(name, output):
    output = re.sub(r"[\d.]+ CPU-seconds", "N CPU-seconds", output)
    if os.environ.get("HOOKPROOF_UPDATE"):
        (GOLDEN / f"{name}.txt").write_text(output)
    assert output == (GOLDEN / f"{name}.txt").read_text()


@pytest.mark.parametrize(
    "fault",
    [
        "splice-drops-around",
        "duplicate-replaces",
        "posts-in-pre-order",
        "remove-absent-aborts",
        "state-keyed-by-name",
        "teardown-skips-children",
        "around-mask-overflows",
        "detach-leaves-weights",
        "unwind-skips-outer",
        "copy-runs-original",
        "removed-hook-retained",
        "post-swallows",
    ],
)
def test_a_finding_reads_as_pinned(hookproof, regressions, fault):
    shutil.copy(regressions / f"{fault}.hooks", "program.hooks")
    assert_golden(
        fault, hookproof("shrink", "program.hooks", "--subject", f"seeded:{fault}").stdout
    )


def test_a_trace_reads_as_pinned(hookproof, regressions):
    assert_golden(
        "trace", hookproof("replay", regressions / "every-feature.hooks", "--trace").stdout
    )


def test_a_clean_run_reads_as_pinned(hookproof):
    output = hookproof("check", "seeded:none-in-lifecycle", "--programs", 200, "--seed", 1).stdout
    # The counts change whenever the generator does.
    assert_golden("clean", re.sub(r"(?<= )[1-9](,?\d)+(?![\d.])|(?<=\()\d[\d,]*", "N", output))
