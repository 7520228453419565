"""check --exhaustive."""

import pytest


@pytest.mark.parametrize(("depth", "modules", "count"), [(6, 1, 171_694), (4, 3, 135_570)])
def test_hookchain_passes_every_short_program(search, depth, modules, count):
    status, report = search(f"check --exhaustive {depth} --modules {modules}")
    assert (status, report["stats"]["programs"], report["seed"]) == (0, count, None)
    assert report["notes"]["exhaustive"].startswith(f"all {count:,} programs")
    assert "add M NAME around; " in report["notes"]["alphabet"]


def test_a_fault_is_found_at_its_own_length_and_not_before(search):
    assert search("check seeded:plan-keyed-by-length --exhaustive 4")[0] == 0
    status, report = search("check seeded:plan-keyed-by-length --exhaustive 5 --first")
    assert (status, report["findings"][0]["ops"]) == (1, 5)
    assert report["notes"]["exhaustive"].startswith("only ")


def test_a_crash_ends_one_program_and_the_rest_are_still_run(search):
    status, report = search("check seeded:canary --exhaustive 3")
    assert (status, report["stats"]["programs"]) == (1, 334)
    assert [finding["ops"] for finding in report["findings"]] == [3]


def test_a_shard_claims_only_its_share(search):
    reports = [search(f"check --exhaustive 3 --shard {i}/3")[1] for i in (1, 2, 3)]
    assert [report["stats"]["programs"] for report in reports] == [112, 111, 111]
    assert reports[0]["notes"]["exhaustive"].startswith("only 112 of the 334")


@pytest.mark.parametrize(
    "arguments",
    [
        "--exhaustive 0",
        "--exhaustive 12",
        "--exhaustive 2 --programs 1",
        "--exhaustive 2 --shard 0/2",
        "--exhaustive 2 --shard 3/2",
        "--exhaustive 2 --shard 1",
        "--exhaustive 1 --shard 9/9",
        "--modules 2",
        "libtorch --exhaustive 2",
    ],
)
def test_bad_usage_gets_exit_2(hookproof, arguments):
    assert hookproof("check", *arguments.split()).returncode == 2
