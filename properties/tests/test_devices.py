"""The device and stock profiles, on the virtual device and on a GPU if there is one."""

import re
import shutil
from pathlib import Path

import pytest

SEEDED = ["no-wait", "wait-on-wrong-stream", "early-free", "tie-released-twice"]
SEEDED += ["view-outlives-copy", "host-runs-ahead"]


def lines(finding):
    return [line for line in finding["program"].splitlines()[1:] if not line.startswith("module")]


def new(report):
    return [finding["program"] for finding in report["findings"] if not finding["known"]]


def unfixed(folder):
    return [file for file in folder.iterdir() if "# fixed:" not in file.read_text()]


def assert_clean(search, device):
    for profile, programs in (("device", 400), ("stock", 100), ("core,lifecycle", 200)):
        status, report = search(
            f"check --profile {profile} --device {device} --programs {programs} --seed 1"
        )
        assert (status, report["findings"], report["device"]) == (0, [], device)


def test_hookchain_is_clean_on_the_virtual_device(search, regressions):
    assert_clean(search, "virtual")
    assert search(f"replay {regressions} --device virtual")[0] == 0


def test_a_correct_offloader_raises_no_alarm(search):
    assert search("check seeded:none-on-device --profile device --programs 300 --seed 1")[0] == 0


@pytest.mark.parametrize("fault", SEEDED)
def test_a_seeded_race_fails_on_twenty_runs_of_twenty(search, fault):
    _, report = search(f"check seeded:{fault} --profile device --first --programs 100 --seed 1")
    [finding] = report["findings"]
    # A weight that has left the device too early makes the next kernel throw.
    law = "safe" if fault == "tie-released-twice" else "ready"
    assert (finding["law"], finding["ops"]) == (law, 2)
    # Each replay of a file is one run in the shared worker and one in a fresh process.
    files = " ".join([finding["file"]] * 20)
    _, report = search(f"replay {files} --subject seeded:{fault} --device virtual")
    assert [(f["law"], f["flaky"]) for f in report["findings"]] == [(law, False)] * 20


def test_a_line_that_needs_an_accelerator_is_unsupported_on_the_cpu(hookproof):
    Path("a.hooks").write_text("hookproof 1\nmodule m linear\nenable align\nrun\n")
    result = hookproof("replay", "a.hooks", "--device", "cpu")
    assert result.returncode == 2
    assert "a.hooks:3:1: unsupported: this line needs --device virtual or cuda" in result.stderr
    assert hookproof("replay", "a.hooks").returncode == 0


@pytest.mark.long
def test_unaided_it_finds_accelerates_faults_and_nothing_beside_them(patched):
    (_, unaided), (status, steered), (probes, _) = patched(
        "",
        "check accelerate --profile device --no-known --programs 200 --seed 1 --json",
        "check accelerate --profile device --programs 200 --seed 2 --json",
        "check accelerate --profile lifecycle --device virtual --programs 150 --seed 1 --json",
    )
    found = [lines(finding) for finding in unaided["findings"]]
    assert ["network stages", "enable offload", "run reentered"] in found
    assert any(program[-1] == "inspect" and "tied" in program[0] for program in found)
    assert (status, new(steered), probes) == (0, [], 0)


@pytest.mark.long
def test_unaided_it_finds_the_tied_key_error_in_accelerate_1_5_1(search, python_of):
    python_of("OLD_ACCELERATE")
    _, report = search("check accelerate --profile device --no-known --programs 200 --seed 1")
    assert report["versions"]["accelerate"] == "1.5.1"
    found = [lines(f) for f in report["findings"] if "KeyError: 'npu:0'" in f["message"]]
    assert ["network tied-stages", "enable offload spelling=index", "run whole"] in found


CACHE_UNDER_PREFETCH = ["network flux-4", "enable groups stream=yes", "enable cache", "run steps"]


def test_the_cache_dying_under_stock_offloading_is_shrunk_to_three_lines(search):
    Path("a.hooks").write_text(
        "hookproof 1\nmodule m flux\nenable groups stream record\ninspect\nenable cache\n"
        "run steps=3\ninspect\nrun\n"
    )
    status, report = search("shrink a.hooks --subject diffusers")
    assert (status, lines(report["findings"][0])) == (1, CACHE_UNDER_PREFETCH)


@pytest.mark.long
def test_a_search_finds_the_cache_dying_under_stock_offloading(patched, known, monkeypatch):
    # The search avoids the other known bugs, because it would spend its time on shrinking those.
    shutil.copytree(known, "others")
    Path("others/diffusers/networks/prefetch-drops-later-cache.hooks").unlink()
    monkeypatch.setenv("KNOWN_LISTS", "others")
    search = "check diffusers --profile stock --first --programs 2000 --seed 1 --json"
    [(status, report)] = patched("use_other_known_lists", search)
    [found] = [" ".join(lines(finding)) for finding in report["findings"] if not finding["known"]]
    assert status == 1
    assert re.search("enable prefetch.* enable .* run", found), found


def test_each_known_stock_fault_is_present_and_there_is_nothing_beside_them(patched, known):
    [(status, report)] = patched(
        "", "check diffusers --profile stock --programs 30 --seed 1 --json"
    )
    assert (status, new(report)) == (0, [])
    present = {file for finding in report["findings"] for file in finding["witnesses"]}
    listed = unfixed(known / "diffusers/probes") + unfixed(known / "diffusers/networks")
    assert present == set(map(str, listed))


@pytest.mark.parametrize(("subject", "folder"), [("diffusers", "stock"), ("accelerate", "device")])
def test_each_known_fault_of_the_first_releases_networks_is_present(
    patched, known, subject, folder
):
    files = unfixed(known / subject / folder)
    [(status, report)] = patched(
        "", f"replay '{known / subject / folder}' --subject {subject} --json"
    )
    assert (status, new(report)) == (0, [])
    assert {finding["file"] for finding in report["findings"]} == set(map(str, files)) != set()


def test_hookchain_is_clean_on_cuda(search, gpu):
    assert_clean(search, "cuda")


def test_the_probe_hooks_of_torch_have_only_their_known_bugs_on_cuda(search, gpu):
    assert search("check torch --profile core,lifecycle --device cuda --programs 500")[0] == 0


def test_on_cuda_a_library_may_ask_for_the_gpu_as_it_is_imported_but_not_use_it(hookproof, gpu):
    def check(line):
        adapter = "from hookproof._registries.torch.adapter import Torch"
        Path("ours.py").write_text(f"import torch\n{adapter}\n{line}\n")
        options = "--profile core --device cuda --programs 50 --seed 1"
        return hookproof("check", "ours.py:Torch", *options.split(), fresh=True)

    assert check("torch.cuda.is_available()").returncode == 0
    result = check("torch.ones(1, device='cuda')")
    assert result.returncode == 3
    assert "CUDA was started before" in result.stderr
