"""Architectures that are checked by name, alone and in sweeps."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.usefixtures("launcher")
LONG = pytest.mark.long
KNOWN = Path(__file__).resolve().parents[2] / "corpus/known/architectures"


def lines(finding):
    return "; ".join(finding["program"].splitlines()[1:])


def rows(report):
    return {row["name"].partition(":")[2]: row for row in report["networks"]}


def line_at(finding):
    suspect = finding["suspects"][0]
    return Path(suspect["file"]).read_text().splitlines()[suspect["line"] - 1]


def note(text, key):
    found = re.search(rf"^# {key}: (.*)", text, re.M)
    return found and found[1]


SOUND = "transformers:llama transformers:t5 transformers:gpt2 transformers:mixtral"
SOUND += (
    " diffusers:UNet2DModel diffusers:WanTransformer3DModel diffusers:FluxPipeline torch:Conv2d"
)


@pytest.mark.parametrize(
    "subject", ["torch:GELU", *(pytest.param(each, marks=LONG) for each in SOUND.split())]
)
def test_a_sound_architectures_whole_table_passes(search, subject):
    status, report = search(f"check {subject} --seed 1")
    [row] = report["networks"]
    assert (status, row["name"], row["status"]) == (0, subject, "checked")
    assert set(row["cells"].values()) <= {"ok", "refused"}
    assert "untried" not in {cell["result"] for cell in report["pairs"]}


def test_a_model_that_was_left_on_the_accelerator_is_compared_there(search):
    """This one's attention rounds in another way on the host, where offloading leaves it."""
    switched = [f"{line} {name}" for name in ("moved", "offload") for line in ("enable", "disable")]
    Path("a.hooks").write_text("\n".join(["hookproof 1", *switched, "run forward"]))
    assert search("replay a.hooks --subject transformers:siglip2 --no-known")[0] == 0


@pytest.mark.parametrize(
    ("subject", "switches", "toggle"),
    [
        # It computes fewer positions unless it is asked for them all, which changes its rounding.
        (
            "transformers:gemma4_unified",
            "forward.logits_to_keep=1 text_config.num_kv_shared_layers=2",
            "outputs",
        ),
        # It has no attention left to fuse.
        ("diffusers:AutoencoderKL", "mid_block_add_attention=False", "fuse"),
        # It has only cross-attention, whose queries are not fused.
        (
            "diffusers:UNet2DConditionModel",
            "mid_block_type=UNetMidBlock2D only_cross_attention=True",
            "fuse",
        ),
    ],
)
def test_a_switch_raises_no_false_alarm(search, subject, switches, toggle):
    Path("a.hooks").write_text(f"hookproof 1\nconfigure {switches}\nenable {toggle}\nrun forward")
    assert search(f"replay a.hooks --subject {subject} --no-known")[0] == 0


@pytest.mark.parametrize(
    ("name", "switch", "refusals"),
    [
        ("VidTok", "", 0),
        ("VidTok", "configure dropout=0.25", 1),
        ("RAE", "", 0),
        ("RAE", "configure noise_tau=0.25", 1),
    ],
)
def test_slicing_is_trained_only_without_random_numbers(search, name, switch, refusals):
    Path("a.hooks").write_text(f"hookproof 1\n{switch}\nenable slice\ntrain forward")
    status, report = search(f"replay a.hooks --subject diffusers:Autoencoder{name} --no-known")
    assert (status, report["stats"]["refused"]) == (0, refusals)


NOISY_VAE = """
import torch
from diffusers import AutoencoderKLLTXVideo
from hookproof import Network, toggles

def build():
    sizes = dict(block_out_channels=(8,) * 4, decoder_block_out_channels=(8,) * 4)
    noise = (False, IS_NOISY, False, False, False)
    vae = AutoencoderKLLTXVideo(latent_channels=8, decoder_inject_noise=noise, **sizes)
    for name, weight in vae.named_parameters():
        if "per_channel_scale" in name:
            torch.nn.init.ones_(weight)
    return vae.eval()

def decode(model, device):
    return model.decode(torch.randn(2, 8, 1, 2, 2).to(device)).sample

slicing = toggles.diffusers.slicing(trains=False, rtol=2e-3)
both = {"slice": slicing, "checkpoint": toggles.diffusers.gradient_checkpointing()}
network = Network(build, calls={"decode": decode}, toggles=both)
"""


@pytest.mark.parametrize("is_noisy", [False, True])
def test_slicing_is_refused_on_a_vae_that_always_adds_noise(search, is_noisy):
    Path("vae.py").write_text(NOISY_VAE.replace("IS_NOISY", str(is_noisy)))
    Path("a.hooks").write_text("hookproof 1\nenable slice\nrun decode")
    status, report = search("replay a.hooks --subject vae.py:network --no-known")
    assert (status, report["stats"]["refused"]) == (0, int(is_noisy))


def test_shrinking_drops_a_toggle_that_only_watches_the_failing_operation(hookproof):
    Path("a.hooks").write_text("hookproof 1\nenable two-devices\nenable lora\nrun forward\n")
    result = hookproof("shrink", "a.hooks", "--subject", "transformers:glm4v_vision")
    assert "enable two-devices" in result.stdout
    assert "lora" not in result.stdout


def test_a_sweep_groups_by_cause_and_names_the_line_in_each(search, hookproof):
    names = "transformers:phimoe,llama4_text,neomme,mistral,timm_wrapper"
    status, report = search(f"check {names} --no-known --junit a.xml --markdown a.md")
    found, leads = rows(report), [f for f in report["findings"] if f["follows"] is None]
    assert status == 1
    assert (found["timm_wrapper"]["status"], found["neomme"]["entered"] > 0.5) == (
        "not-built",
        True,
    )
    assert found["neomme"]["cells"]["offload"] == "wrong"
    assert (found["phimoe"]["cells"]["lora"], found["mistral"]["cells"]["lora"]) == ("raises", "ok")
    order = [("wrong", "raises", "leftover").index(each["severity"]) for each in leads]
    assert order == sorted(order)

    silent = report["findings"][found["neomme"]["findings"]["offload"]]
    assert "unembedding_projection.weight" in line_at(silent)
    router = report["findings"][found["phimoe"]["findings"]["lora"]]
    assert router["networks"] == ["transformers:llama4_text", "transformers:phimoe"]
    assert "self.router(" in line_at(router)
    assert hookproof("replay", router["file"], "--subject", router["subject"]).returncode == 0
    assert hookproof("replay", router["file"], fresh=True).returncode == 1

    skipped = [case.get("name") for case in ElementTree.parse("a.xml").iterfind(".//*[skipped]")]
    assert skipped == ["transformers:timm_wrapper"]
    assert "modeling\\_phimoe.py" in Path("a.md").read_text()
    assert not list(Path("hookproof-findings").glob("sweep-*"))


SAMPLE = "transformers:bert,whisper,qwen2_vl,mamba2,vit,bark"
SAMPLE += ",diffusers:AutoencoderKL,FluxImg2ImgPipeline,torch:BatchNorm1d,LSTM,LazyLinear"


def test_a_sample_passes_with_the_known_causes_and_says_what_it_left(hookproof):
    result = hookproof("check", SAMPLE)
    assert result.returncode == 0, result.stdout
    for words in (
        "checked     11 of 11 architectures",
        "pairs       not tried",
        "own-offload: 1 ok",
        "checkpointing-updates-batch-norm-twice (wrong), on 1 architecture: torch:BatchNorm1d",
        "first-block-cache-lacks-a-context (raises), on 1 architecture",
    ):
        assert words in result.stdout
    assert result.stdout.count("checkpointing-leaves-hook") == 1


def test_with_a_budget_a_sweep_goes_on_to_pairs(search):
    status, report = search("check torch:Tanh,ReLU --programs 20 --seed 1")
    assert (status, report["not_exercised"]) == (0, [])
    assert report["stats"]["programs"] >= 2 * (20 + len(report["networks"][0]["cells"]))


def test_a_known_finding_of_one_architecture_does_not_excuse_another(search):
    assert search("check torch:RReLU, --no-known --out mine")[0] == 1
    _, report = search("check torch:RReLU,Tanh --known mine")
    assert {each["subject"] for each in report["findings"]} == {"torch:RReLU"}
    assert rows(report)["Tanh"]["cells"]["checkpoint"] == "ok"


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("check transformers:wisper", 2, "The nearest are transformers:whisper"),
        ("check torch:batchnorm1d", 2, "The nearest are torch:BatchNorm1d"),
        ("check diffusers:Nothing*", 2, "diffusers has no architecture 'Nothing*'"),
        ("check transformers:timm_wrapper", 3, "net = Network("),
        ("check transformers:timm*", 3, "none of the architectures can be built"),
        ("check hf:./missing", 2, "there is no folder './missing'"),
        ("fuzz torch:* --from . --seconds 1 --out night", 2, "--from is for"),
        ("check torch:Tanh --scheduler tcp://127.0.0.1:1", 2, "a sweep of architectures"),
    ],
)
def test_a_name_that_cannot_be_checked_says_why(hookproof, command, status, words):
    result = hookproof(*command.split())
    assert (result.returncode, words in result.stderr) == (status, True), result.stderr


def test_a_checkpoint_gives_its_own_configuration_and_none_of_its_code_runs(run_script):
    Path("ours").mkdir()
    Path("ours/code.py").write_text("open('ran', 'w')")
    settings = {"model_type": "llama", "architectures": ["LlamaForSequenceClassification"]}
    settings |= {"hidden_act": "relu", "pad_token_id": 0, "auto_map": {"AutoConfig": "code.Config"}}
    Path("ours/config.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    Path("other").mkdir()
    Path("other/config.json").write_text(json.dumps({"model_type": "x", "auto_map": {}}))
    script = """
import hookproof, pytest, torch
before = torch.get_rng_state()
model = hookproof.network("hf:./ours").build()
assert type(model).__name__ == "LlamaForSequenceClassification"
assert (model.config.hidden_act, model.config.hidden_size) == ("relu", 32)
assert before.equal(torch.get_rng_state())
with pytest.raises(RuntimeError, match="no remote code is run"):
    hookproof.network("hf:other")
with pytest.raises(ValueError, match="expected one architecture"):
    hookproof.network("transformers:*")
assert "generate" in hookproof.network("hf:openai/whisper-tiny").calls
"""
    result = run_script(script, "transformers")
    assert (result.returncode, Path("ran").exists()) == (0, False), result.stderr


MINE = """
import hookproof, torch
from transformers.models.mixtral import modeling_mixtral as mixtral
from transformers.utils import output_capturing as capturing
net = hookproof.network("transformers:mixtral")
{change}
"""
CAPTURING_FAULTS = {
    "are probabilities": """
route = mixtral.MixtralTopKRouter.forward
def forward(self, states):
    logits, *rest = route(self, states)
    return logits.softmax(-1), *rest
mixtral.MixtralTopKRouter.forward = forward""",
    "entries, for 2 runs": """
install = capturing.install_output_capuring_hook
capturing.install_output_capuring_hook = lambda *given: [install(*given), install(*given)]""",
    "differ from what a hook sees": """
install = capturing.install_output_capuring_hook
def wrongly(module, key, index, *rest):
    install(module, key, index, *rest)
    def spoil(*_):
        if found := (capturing._active_collector.get() or {}).get("attentions"):
            found[-1] = found[-1] * 2
    module.register_forward_hook(spoil)
capturing.install_output_capuring_hook = wrongly""",
    "are missing": """
install = capturing.install_output_capuring_hook
capturing.install_output_capuring_hook = lambda *given: "attentions" in given or install(*given)""",
}


@pytest.mark.parametrize("words", CAPTURING_FAULTS)
def test_each_way_to_capture_outputs_wrongly_is_found(search, words):
    Path("mine.py").write_text(MINE.format(change=CAPTURING_FAULTS[words]))
    Path("a.hooks").write_text("hookproof 1\nenable outputs\nrun forward\nrun forward\n")
    status, report = search("replay a.hooks --subject mine.py:net")
    assert (status, words in report["findings"][0]["message"]) == (1, True), report["findings"]


def test_a_toggle_that_is_added_to_a_derived_network_is_checked(search, hookproof):
    declaration = """
import hookproof
net, mistaken = hookproof.network("torch:Tanh"), hookproof.network("torch:Tanh")
def negate(model): return model.first.register_forward_hook(lambda m, args, output: -output)
net.toggles["mine"] = hookproof.Toggle(negate, lambda model, handle: handle.remove())
mistaken.toggles["mine"] = hookproof.Toggle(lambda model: model.typo)
"""
    Path("mine.py").write_text(declaration)
    status, report = search("check mine.py:net --programs 20 --seed 1")
    assert (status, lines(report["findings"][0])) == (1, "enable mine; run forward")
    assert report["findings"][0]["networks"] == ["torch:Tanh"]
    assert hookproof("check", "mine.py:mistaken").returncode == 3


def test_an_architecture_that_hangs_crashes_or_eats_memory_costs_only_itself(run_script):
    script = """
import os, time, hookproof, pytest, torch
from torch import nn
nn.ELU.__init__ = lambda self: time.sleep(1000)
nn.SELU.__init__ = lambda self: os.abort()
nn.Mish.__init__ = lambda self: [torch.ones(2**26) for _ in range(12)] and time.sleep(1000)
forward = nn.SiLU.forward
nn.SiLU.forward = lambda self, input: forward(self, input) if input.is_cpu else os.abort()
with pytest.raises(AssertionError, match="On torch:SiLU|--subject torch:SiLU"):
    hookproof.check("torch:ELU,SELU,Mish,SiLU,Tanh", hang_seconds=12)
"""
    result = run_script(script, "torch")
    assert result.returncode == 0, result.stdout + result.stderr
    for words in (
        "torch:ELU: building it did not end",
        "torch:SELU: building it crashed",
        "torch:Mish: building it took more than 2,048 MB",
        "checked     2 of 5 architectures",
    ):
        assert words in result.stdout


# An exported test has no form for a line that is refused.
REFUSING = "import diffusers, hookproof, peft, pytest\n"
AFTER_A_REFUSAL = {
    "refused-lora-stays-in-part": """
model = hookproof.network("transformers:qwen3_omni_moe_thinker").build()
with pytest.raises(ValueError, match="is not supported"):
    peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
assert any("lora_A" in name for name in model.state_dict())
""",
    "refused-cache-stays-in-part": """
model = hookproof.network("diffusers:BriaTransformer2DModel").build()
with pytest.raises(ValueError, match="not registered"):
    model.enable_cache(diffusers.FirstBlockCacheConfig())
assert any("forward" in vars(module) for module in model.modules())
""",
    "refused-prepare-keeps-autocast": """
import accelerate, os, torch, torch.distributed as dist
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
for state in (accelerate.PartialState(), accelerator.state):
    state.distributed_type = accelerate.DistributedType.MULTI_CPU
model = torch.nn.SyncBatchNorm(2)
with pytest.raises(ValueError, match="only work with GPU modules"):
    accelerator.prepare(model)
assert "forward" in vars(model)
""",
}


def witnesses():
    quick = ("checkpointing-loses-rrelu-noise", "tied-head-reads-offloaded-projection")
    files = sorted(KNOWN.iterdir())
    return [pytest.param(f, id=f.stem, marks=[] if f.stem in quick else LONG) for f in files]


@pytest.mark.parametrize("file", witnesses())
def test_each_known_cause_still_fails_and_a_plain_test_confirms_it(
    search, hookproof, run_script, python_of, file
):
    text = file.read_text()
    if re.search("^enable (torchao|bitsandbytes)", text, re.M):
        python_of("TRAINING")
    subject = f"--subject {note(text, 'subject')}"
    _, report = search(f"replay {file} {subject}")
    if note(text, "flaky") and not report["findings"]:
        pytest.skip("it does not show on every machine, or on every run")
    [finding] = report["findings"]
    assert (finding["known"], finding["upstream"]["cause"]) == (True, note(text, "cause"))
    if avoided := note(text, "avoided by"):
        Path("a.hooks").write_text(f"hookproof 1; {avoided}".replace("; ", "\n"))
        assert search(f"replay a.hooks {subject} --no-known")[0] == 0
    if file.stem in AFTER_A_REFUSAL:
        assert run_script(REFUSING + AFTER_A_REFUSAL[file.stem], "peft").returncode == 0
    elif "class=" in text:
        # export runs the plain script, and prints it only if it fails.
        exported = hookproof("export", file, *subject.split(), "--issue")
        assert exported.returncode == 0, exported.stderr


@LONG
def test_a_changed_architecture_is_checked_against_its_earlier_version(launcher, hookproof):
    installed = Path(find_spec("transformers").origin).parent
    shutil.copytree(installed, "new/transformers", ignore=shutil.ignore_patterns("*.pyc"))
    file = Path("new/transformers/models/whisper/modeling_whisper.py")
    line = "        hidden_states = self.layer_norm(hidden_states)\n"
    fault = "        if self.training and self.layers[0].gradient_checkpointing:\n"
    fault += "            hidden_states = hidden_states.detach()\n"
    file.write_text(file.read_text().replace(line, fault + line, 1))
    command = [sys.executable, launcher, "check", "transformers", "--against", installed.parent]
    result = subprocess.run(
        [*command, "--programs=1", "--seed=1", "--json"],
        env=os.environ | {"PYTHONPATH": str(Path("new").resolve())},
        capture_output=True,
    )
    report = json.loads(result.stdout)
    assert (result.returncode, [*rows(report)]) == (1, ["whisper"]), result.stderr
    assert report["against"]["changed_but_not_run"] == []
    assert {lines(each) for each in report["findings"]} == {"enable checkpoint; train forward"}
    assert line_at(report["findings"][0]) in fault
