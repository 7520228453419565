"""The networks that come with the subjects diffusers, accelerate, transformers and peft."""

import re
from pathlib import Path

import pytest

PROFILES = {"diffusers": "stock", "accelerate": "device", "transformers": "stock", "peft": "stock"}


def new(report):
    return [finding for finding in report["findings"] if not finding["known"]]


def witnesses(known, subject):
    files = (known / subject / "networks").iterdir()
    return sorted(file for file in files if "# fixed:" not in file.read_text())


def write(network, lines, file="a.hooks"):
    Path(file).write_text("\n".join(["hookproof 1", f"network {network}", *lines.split("; ")]))
    return file


def assert_clean(patched, known, subject, programs):
    command = f"check {subject} --profile {PROFILES[subject]} --programs {programs} --seed 1 --json"
    [(status, report)] = patched("", command)
    assert (status, new(report), report["changed"]) == (0, [], [])
    assert report["stats"]["share_lost"] <= 0.1
    present = {file for finding in report["findings"] for file in finding["witnesses"]}
    assert present >= set(map(str, witnesses(known, subject)))


@pytest.mark.parametrize(
    ("subject", "programs"), [("accelerate", 150), ("transformers", 20), ("peft", 20)]
)
def test_each_toggle_runs_and_only_the_known_bugs_fail(patched, known, subject, programs):
    # test_devices.py does the same for diffusers.
    assert_clean(patched, known, subject, programs)


@pytest.mark.long
@pytest.mark.parametrize("subject", PROFILES)
def test_only_the_known_bugs_fail_in_a_long_run(patched, known, subject):
    assert_clean(patched, known, subject, 1000)


def test_without_the_known_bugs_a_search_finds_one_and_its_file_replays(search):
    status, report = search("check transformers --no-known --first --programs 50 --seed 1")
    [finding] = report["findings"]
    assert (status, report["devices"]) == (1, {"stock": "virtual"})
    assert (finding["law"], finding["ops"]) == ("ready", 3)
    assert search(f"replay {finding['file']} --no-known")[0] == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("subject", "programs", "keywords"),
    [("diffusers", 220, ["raise", "load", "clone"]), ("transformers", 150, ["clone restart"])],
)
def test_the_first_programs_find_what_needs_an_exception_a_load_or_a_copy(
    search, subject, programs, keywords
):
    _, report = search(f"check {subject} --profile stock --no-known --programs {programs} --seed 1")
    for keyword in keywords:
        assert any(f"\n{keyword}" in finding["program"] for finding in report["findings"]), keyword


def test_a_feature_that_does_nothing_or_is_not_freed_is_a_finding(patched):
    cases = [
        ("break_casting", "diffusers", "stack", "enable cast; run whole", "effect"),
        (
            "break_prefetching",
            "diffusers",
            "stack",
            "enable prefetch; run whole; run whole",
            "effect",
        ),
        ("break_cache", "diffusers", "blocks", "enable pyramid; run steps", "ready"),
        (
            "keep_removed_hooks",
            "diffusers",
            "stack",
            "enable own-hook; disable own-hook; inspect",
            "release",
        ),
        (
            "break_buffer_offloading",
            "accelerate",
            "tower",
            "enable cpu-offload buffers=True",
            "effect",
        ),
    ]
    for subject in ("diffusers", "accelerate"):
        Path(subject).mkdir()
        own = [case for case in cases if case[1] == subject]
        laws = {
            write(net, lines, f"{subject}/{patch}.hooks"): law for patch, _, net, lines, law in own
        }
        replay = f"replay {subject} --subject {subject} --no-known --json"
        (sound, _), (_, report) = patched(
            "", replay, " | ".join([*(case[0] for case in own), replay])
        )
        assert sound == 0
        assert {finding["file"]: finding["law"] for finding in report["findings"]} == laws


def test_an_offloaded_weight_that_stays_in_device_memory_is_a_finding(patched):
    file = write("stages", "enable offload; run whole")
    replay = f"replay {file} --subject accelerate --no-known --json"
    (sound, _), (_, report) = patched("", replay, f"keep_loaded_weights | {replay}")
    assert sound == 0
    [finding] = report["findings"]
    assert re.search("offload did not do its job: the call loaded .* at once", finding["message"])


def assert_exports_fail(patched, run_script, subject, files):
    for file in files:
        [(_, script)] = patched("", f"export '{file}' --subject {subject}")
        result = run_script(script, subject)
        law = re.search(r"Law `\w+`", file.read_text())[0]
        assert (result.returncode, law in result.stderr) == (1, True), (file, result.stderr)


def test_an_exported_script_fails_and_that_of_a_sound_program_passes(patched, run_script, known):
    names = ("merge-changes-tied-weight", "adapter-on-offloaded-model")
    assert_exports_fail(
        patched, run_script, "peft", [known / f"peft/networks/{name}.hooks" for name in names]
    )
    [(_, script)] = patched(
        "", f"export {write('llama', 'enable lora; enable merge; run logits')} --subject peft"
    )
    assert run_script(script, "peft").returncode == 0


@pytest.mark.long
@pytest.mark.parametrize("subject", PROFILES)
def test_the_script_of_every_known_bug_fails(patched, run_script, known, subject):
    files = [
        file for file in witnesses(known, subject) if "# intermittent:" not in file.read_text()
    ]
    assert_exports_fail(patched, run_script, subject, files)


def test_an_address_that_a_second_dispatch_frees_is_a_known_bug(hookproof, known):
    # The allocator decides which dispatch fails, so the program has many.
    cycle = "enable dispatch buffers=True\nrun whole\nrun whole\ndisable dispatch\nrun whole\n"
    program = "network tied-tower\n" + cycle * 39
    entry = (known / "accelerate/networks/freed-address-stays-tied.hooks").read_text()
    # It also decides which law is broken, so this witness has the entry's triggers and no law.
    triggers = "".join(line for line in entry.splitlines(True) if line.startswith("# when:"))
    header = "hookproof 1\n# device: virtual\n"
    Path("list").mkdir()
    Path("list/freed.hooks").write_text(header + triggers + program)
    Path("again.hooks").write_text(header + program)
    result = hookproof("replay", "again.hooks", "--subject=accelerate", "--known=list")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "no new findings and 1 known" in result.stdout


def test_a_known_bug_with_too_many_lines_is_refused_by_its_file_and_line(hookproof):
    Path("long.hooks").write_text("hookproof 1\nnetwork tied-tower\n" + "run whole\n" * 201)
    result = hookproof("check", "accelerate", "--programs=1", "--known=long.hooks")
    assert result.returncode == 2
    assert "long.hooks:203:1: over the limit of 200 lines" in result.stderr


def test_a_file_for_a_network_that_the_subject_lacks_says_which_it_has(hookproof):
    Path("unnamed.hooks").write_text("hookproof 1\nrun whole\n")
    files = [
        write("towr", "run whole"),
        "unnamed.hooks",
        write("tower", "enable dispatch", "moves.hooks"),
    ]
    result = hookproof("replay", *files, "--subject", "accelerate", "--device", "cpu", "--no-known")
    assert result.returncode == 2
    for file in files[:2]:
        assert re.search(f"{file}:2:1: .*networks of accelerate: tower, tied-tower", result.stderr)
    assert "moves.hooks:3:1: unsupported: this line needs --device virtual or cuda" in result.stderr


def test_a_campaign_keeps_the_networks_programs_and_resumes(search):
    for _ in range(2):
        status, _ = search(
            "fuzz accelerate --profile device --seconds 2 --jobs 1 --seed 1 --out night"
        )
        assert status == 0
    assert any("\nnetwork " in file.read_text() for file in Path("night/corpus").iterdir())


def test_a_group_that_a_cache_skips_whole_need_not_be_loaded(search):
    lines = "network flux\nenable offload level=pair\nenable taylor plan=lite\nrun steps\n"
    Path("a.hooks").write_text(f"hookproof 1\n{lines}")
    status, report = search("replay a.hooks --subject diffusers --no-known")
    assert (status, report["findings"]) == (0, [])


def test_steps_may_magnify_the_rounding_of_a_toggle_that_has_a_tolerance(search):
    steps = "forward logits; backward; step; forward hidden-states; backward; step"
    file = write("hybrid", f"enable checkpoint reentrant=True; {steps}; train logits")
    status, report = search(f"replay {file} --subject transformers --no-known")
    assert (status, report["findings"]) == (0, [])
