"""Training loops, on one rank and on several."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from test_budgets import processes_here
from test_manual import ROOT, blocks

NETWORKS = Path(__file__).with_name("networks")
STACKS = ROOT / "corpus/networks/training_stack.py"
# With this budget, only the plan's minimum runs.
LEAST = "--programs 1 --seed 1 --jobs 1"
FAULTS = {
    "cuts_the_input": ("grad", "the gradient of the input of shape (3, 4) was missing"),
    "drops_accumulated": ("grad", "the gradient of 0.weight was off by"),
    "verify_fails_in_training": ("effect", "returned False"),
    "hook_fires_twice": ("once", "fired 2 times in one backward pass"),
    "hook_never_fires": ("once", "fired 0 times in one backward pass"),
    "stale_after_a_step": ("ready", "the output of f was off by"),
    "orphans_the_optimizer": ("grad", "0.weight"),
    "moves_a_frozen_weight": ("grad", "the step changed 0.weight, which is frozen"),
    "leaves_a_weight_behind": ("grad", "the step did not change 0.weight"),
    "resumes_without_state": ("grad", "after the step, the value of 0.weight was off by"),
    "keeps_each_loss": ("release", "each step with f kept 4 more bytes"),
    "sums_the_gradients": ("grad", "the gradient of 0.weight was off by"),
    "misses_a_weight": ("grad", "the gradient of 0.weight was off by"),
    "counter_spoils_on_ranks": ("grad", "the gradient of 0.weight was off by"),
    "ranks_drift": ("parity", "0.bias differed between ranks 0 and 1"),
    "bypasses_the_compiler": ("effect", "no compiled code ran"),
    "undoes_autocast": ("effect", "no layer computed in bfloat16"),
}
LOSSES = {
    "one_rank_raises": "KeyError: 'missing' (on rank 1)",
    "first_rank_raises": "KeyError: 'missing' (on rank 0)",
    "one_rank_dies": "rank 1 crashed (Aborted)",
    "first_rank_dies": "crashed (Aborted) on rank 0",
    "one_rank_hangs": "hung on rank 1",
}
SOUND = re.findall(r"^(sound_\w+) =", (NETWORKS / "training.py").read_text(), re.M)


@pytest.fixture(autouse=True)
def _networks(hookproof, launcher):
    shutil.copy(NETWORKS / "training.py", ".")


def program(*lines):
    Path("a.hooks").write_text("\n".join(["hookproof 1", *lines]))
    return "a.hooks"


@pytest.mark.parametrize("name", FAULTS)
def test_the_smallest_budget_finds_each_broken_law(search, name):
    status, report = search(f"check training.py:{name} {LEAST} --first")
    law, words = FAULTS[name]
    [finding] = report["findings"]
    assert (status, finding["law"]) == (1, law)
    assert words in finding["message"]


def test_a_replaced_weight_must_reach_the_optimizer_unless_the_toggle_says_otherwise(search):
    step = ["forward f", "backward", "step"]
    file = program(*step, "enable pin", *step)
    [finding] = search(f"replay {file} --subject training.py:orphans_the_optimizer")[1]["findings"]
    assert "the optimizer holds a parameter that it has replaced" in finding["message"]
    Path("mine.py").write_text(
        "from training import *\nnet = network(pin=Toggle(renew_weight, new_optimizer=True))"
    )
    assert search(f"check mine.py:net {LEAST}")[0] == 0


@pytest.mark.parametrize("name", LOSSES)
def test_a_lost_rank_is_one_finding_that_names_it_and_no_process_stays(search, name):
    status, report = search(f"check training.py:{name} {LEAST} --hang-seconds 10")
    [finding] = report["findings"]
    assert status == 1
    assert LOSSES[name] in finding["message"]
    assert processes_here() == []


def test_the_ranks_are_started_once_and_get_other_inputs(search):
    Path("mine.py").write_text("""
from training import *
def call(model, rank):
    x = torch.randn(3, 4)
    if dist.get_world_size() == 2:
        print(rank, os.getpid(), x[0, 0].item(), file=open("calls", "a"))
    return model(x)
net = network(call=call, ddp=DDP)""")
    assert search("check mine.py:net --programs 10 --seed 1 --jobs 1")[0] == 0
    calls = [line.split() for line in Path("calls").read_text().splitlines()]
    assert len({(rank, process) for rank, process, _ in calls}) == 2
    inputs = [{value for rank, _, value in calls if rank == each} for each in "01"]
    assert all(inputs)
    assert not inputs[0] & inputs[1]


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize(
    "budget", ["--programs 30", pytest.param("--seconds 20", marks=pytest.mark.long)]
)
def test_a_sound_stack_passes(search, name, budget):
    status, report = search(f"check training.py:{name} {budget} --seed 1 --jobs 1")
    assert (status, report["findings"]) == (0, [])


def test_a_step_on_a_removed_adapter_does_not_reach_the_next_one(hookproof):
    Path("mine.py").write_text(
        "from training import *\nnet = network(lora=toggles.peft.lora(['0']))"
    )
    step = ["forward f", "backward", "step"]
    file = program("enable lora", *step, "disable lora", "enable lora", "run f", *step, "run f")
    assert hookproof("replay", file, "--subject", "mine.py:net").returncode == 0


@pytest.mark.parametrize("name", ["drops_accumulated", "stale_after_a_step"])
def test_a_finding_exports_as_a_plain_test_that_fails(hookproof, search, run_script, name):
    [finding] = search(f"check training.py:{name} {LEAST} --first")[1]["findings"]
    exported = hookproof("export", finding["file"], "--subject", f"training.py:{name}", "--pytest")
    assert "backward()" in exported.stdout
    assert "hookproof." not in exported.stdout
    assert (
        "AssertionError"
        in run_script(f"{exported.stdout}\ntest_features_together()", "torch").stderr
    )


def test_a_finding_on_ranks_exports_as_a_script_that_fails(hookproof, search, run_script):
    [finding] = search(f"check training.py:ranks_drift {LEAST} --first")[1]["findings"]
    exported = hookproof("export", finding["file"], "--subject", "training.py:ranks_drift")
    assert "differed between ranks" in run_script(exported.stdout, "torch").stderr


def test_a_missing_library_is_named_with_its_command(hookproof):
    if subprocess.run(["python", "-c", "import torchao"], capture_output=True).returncode == 0:
        pytest.skip("torchao is installed")
    listed = hookproof("check", "torch:Linear", "--programs", "1", "--first")
    assert re.search(
        r"not run +torchao, bitsandbytes\. Install with: .* torchao bitsandbytes", listed.stdout
    )
    declared = hookproof("check", f"{STACKS}:llama_ddp")
    assert declared.returncode == 3
    assert "pip install torchao" in declared.stderr


def test_a_sweep_tries_the_toggles_for_training_only_when_asked(search):
    for option, has_them in (("", False), ("--training", True)):
        status, report = search(f"check torch:Linear,Conv1d {option}")
        cells = [network["cells"] for network in report["networks"]]
        assert status == 0
        assert [each.get("fsdp") == each.get("autocast") == "ok" for each in cells] == [
            has_them
        ] * 2


LONG_STACKS = [
    pytest.param(f"{kind}_{last}", seed, "--seconds 15", marks=pytest.mark.long)
    for kind in ("llama", "bert", "gpt2")
    for last in ("ddp", "fsdp")
    for seed in range(1, 6)
]


@pytest.mark.parametrize(
    ("name", "seed", "budget"), [("llama_fsdp", 1, "--programs 1"), *LONG_STACKS]
)
def test_a_fine_tuning_stack_has_only_known_causes(search, python_of, name, seed, budget):
    python_of("TRAINING")
    assert search(f"check {STACKS}:{name} {budget} --seed {seed} --accept all")[0] == 0


@pytest.mark.parametrize(
    "subject",
    [
        "torch",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("accelerate", "peft", "diffusers")
        ),
    ],
)
def test_a_librarys_quantised_networks_have_only_known_causes(search, python_of, subject):
    python_of("TRAINING")
    assert (
        search(f"check {subject} --profile training --device virtual --programs 30 --seed 1")[0]
        == 0
    )


@pytest.mark.parametrize(
    ("subject", "toggle", "status"),
    [
        # These deep models would magnify each layer's rounding beyond the tolerance.
        ("transformers:cpmant", "bitsandbytes", 0),
        pytest.param("transformers:hgnet_v2", "torchao", 0, marks=pytest.mark.long),
        # This one normalises two values, so its gradients are mostly rounding errors.
        ("transformers:d_fine", "fsdp", 0),
        # It converts its input to the type of a quantised weight.
        ("transformers:cosmos3_edge_vision", "bitsandbytes", 1),
        # Its forward calls `encode`, which FSDP must not take for the end of the forward.
        ("diffusers:AutoencoderKL", "fsdp", 0),
    ],
)
def test_only_an_architectures_own_fault_is_found(search, python_of, subject, toggle, status):
    python_of("TRAINING")
    loop = ["run forward", "forward forward", "backward", "step", "train forward"]
    file = program(f"enable {toggle}", *loop)
    assert search(f"replay {file} --subject {subject} --no-known")[0] == status


def test_a_buffer_that_follows_the_type_of_the_latest_call_is_no_finding(search):
    lines = ["enable autocast", "forward forward", "disable autocast", "run forward", "inspect"]
    assert search(f"replay {program(*lines)} --subject transformers:wav2vec2-conformer")[0] == 0


def test_a_quantised_layer_that_is_far_from_its_dequantised_weights_is_found(search, python_of):
    python_of("TRAINING")
    Path("doubled.py").write_text(
        "import hookproof as hp, torch\n"
        "from bitsandbytes.nn import Linear8bitLt as Layer\n"
        "plain = Layer.forward\n"
        "Layer.forward = lambda layer, given: 2 * plain(layer, given)\n"
        "calls = {'f': lambda model: model(torch.randn(2, 8))}\n"
        "toggles = {'int8': hp.toggles.bitsandbytes.quantize()}\n"
        "build = lambda: torch.nn.Sequential(torch.nn.Linear(8, 8)).eval()\n"
        "net = hp.Network(build, calls, toggles)"
    )
    _, report = search(f"replay {program('enable int8', 'run f')} --subject doubled.py:net")
    assert "the output of f was off by" in report["findings"][0]["message"]


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_manuals_test_of_a_pretrained_model_passes(run_script, monkeypatch, is_whole):
    test = blocks("python", [ROOT / "docs/training.md"])[0]
    assert len([line for line in test.splitlines() if line]) <= 15
    if not is_whole:  # The whole table takes minutes.
        lines = [f"enable {name}" for name in ("lora", "checkpoint", "bf16", "ddp")]
        monkeypatch.setenv(
            "HOOKPROOF_REPLAY", program(*lines, *["forward loss", "backward", "step"] * 3)
        )
    result = run_script(f"{test}\ntest_my_stack()", "transformers")
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_short_check_of_a_library_with_several_profiles_of_networks_passes(search):
    assert search("check diffusers --seconds 1 --seed 1")[0] == 0


def test_a_call_that_spoils_the_plain_models_backward_pass_too_is_no_finding(search):
    shutil.copy(NETWORKS / "sound.py", ".")
    file = program("forward f", "run f", "backward")
    assert search(f"replay {file} --subject sound.py:renormalised_ties")[0] == 0


def test_a_failure_on_ranks_before_the_toggle_that_starts_them_is_shrunk(search):
    Path("mine.py").write_text(
        "import hookproof as hp\n"
        "def enable(model, rank):\n"
        "    assert rank == 0\n"
        "net = hp.network('torch:Tanh')\n"
        "net.toggles['mine'] = hp.Toggle(enable, excludes=['ddp', 'fsdp', 'prepare'])\n"
    )
    file = program("enable mine", "run forward", "enable ddp")
    options = "--first --seconds 60 --jobs 1 --out a --accept all"
    status, report = search(f"fuzz mine.py:net --from {file} {options}")
    # Any toggle that starts ranks shows it, and a campaign may meet another before it stops.
    shown = {(each["flaky"], each["ops"]) for each in report["findings"] if not each["known"]}
    assert (status, shown) == (1, {(False, 2)})
    [shrunk] = search(f"shrink {file} --subject mine.py:net")[1]["findings"]
    assert shrunk["program"].splitlines()[1:] == ["enable mine", "enable ddp"]
    idle = program("enable mine", "disable ddp")
    assert search(f"replay {idle} --subject mine.py:net")[0] == 0


@pytest.mark.parametrize(
    ("toggle", "lines"),
    [
        ("ddp", "train f; clone; train f"),
        ("ddp", "train f; train f; enable ddp"),
        ("ddp", "enable ddp; to double; train f"),
        ("fsdp", "enable fsdp; write; run f"),
        ("fsdp", "train f; enable fsdp; train f; step; run f"),
    ],
)
def test_an_edited_network_has_no_false_finding_on_ranks(search, toggle, lines):
    Path("mine.py").write_text(
        "import hookproof as hp, torch\n"
        "net = hp.Network(\n"
        "    lambda: torch.nn.Linear(2, 2).eval(),\n"
        "    {'f': lambda model: model(torch.randn(2))},\n"
        f"    {{'{toggle}': hp.toggles.torch.{toggle}()}},\n"
        "    is_edited=True,\n"
        ")\n"
    )
    status, report = search(f"replay {program(*lines.split('; '))} --subject mine.py:net")
    assert (status, report["findings"]) == (0, [])
