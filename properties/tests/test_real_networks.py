"""Networks of real libraries: the faults that they have, and the features that do compose."""

import os
import subprocess
from pathlib import Path

import pytest
from test_networks import NETWORKS, cells, lines

pytestmark = pytest.mark.usefixtures("launcher", "models")
LONG = pytest.mark.long


@pytest.fixture
def models(python_of):
    python_of("MODELS")


# For each network of leads.py: the number of programs that reaches the fault, and its lines.
LEADS = [
    ("lora_and_offload", 3, "enable offload; enable lora; run logits"),
    ("offloaded_base", 2, "enable lora; enable offload; disable offload"),
    ("checkpointing", 1, "enable checkpoint; disable checkpoint; inspect"),
    ("lora_under_checkpointing", 8, "enable checkpoint; cycle lora"),
    ("weight_norm", 1, "enable norm; disable norm; inspect"),
    ("unloaded_lora", 1, "enable lora; disable lora; inspect"),
    ("casting", 4, "enable cast; clone; run step"),
    ("two_offloads", 3, "enable group; enable offload; run step"),
    ("streams", 3, "enable group; enable adapter; run step"),
    ("opacus", 5, "enable private; clone; train forward"),
    ("hook_after_compiling", 17, "enable compile; run forward; enable steer; run forward"),
    pytest.param("caches", 50, "enable first-block; clone; run steps", marks=LONG),
    # test_tutorial.py finds this one too.
    pytest.param("untied", 1, "enable offload; disable offload; inspect", marks=LONG),
]


@pytest.mark.parametrize(("name", "programs", "program"), LEADS)
def test_a_real_fault_is_found_and_shrunk(search, name, programs, program):
    status, report = search(f"check {NETWORKS}/leads.py:{name} --programs {programs} --seed 1")
    assert status == 1
    assert program in ["; ".join(lines(finding)) for finding in report["findings"]]


def test_features_that_compose_give_a_clean_table(search):
    status, report = search(f"check {NETWORKS}/sound.py:llama --programs 40 --seed 1")
    assert (status, report["findings"]) == (0, [])
    assert {cells(report)[name, name] for name, _ in cells(report)} == {"ok"}


SOUND = [f"{name} --seconds 60" for name in ("dropout", "tied", "batch_norm", "llama")]
# On a busy machine, a minute is too short for the table of a large one.
SOUND += [f"{name} --programs 120" for name in ("distilgpt2", "resnet50")]


@LONG
@pytest.mark.parametrize("words", SOUND)
def test_a_sound_network_has_no_finding_in_a_long_run(search, words):
    status, report = search(f"check {NETWORKS}/sound.py:{words}")
    assert (status, report["findings"]) == (0, [])


@pytest.mark.parametrize(
    "lines",
    [
        "enable backward; enable compile; run forward",
        "enable compile; train forward; enable backward; run forward",
        "enable backward; enable checkpoint; enable compile; run forward; disable checkpoint; "
        "run forward",
    ],
)
def test_a_graph_break_may_leave_nothing_to_compile(search, lines):
    Path("a.hooks").write_text("\n".join(["hookproof 1", *lines.split("; ")]))
    status, report = search(f"replay a.hooks --subject {NETWORKS}/sound.py:dropout")
    assert (status, report["stats"]["unspecified"]) == (0, 1)


ON_THE_VIRTUAL_DEVICE = """
import runpy, sys
runpy.run_path({launcher!r})
import hookproof, torch
device = hookproof.virtual_device()
sys.path.insert(0, {folder!r})
import models

def results(build, call, device):
    torch.manual_seed(0)
    model = build().to(device)
    output = call(model, device)
    output.square().sum().backward()
    return [t.cpu() for t in (output, *(w.grad for w in model.parameters() if w.grad is not None))]

def derived(name):
    net = hookproof.network(name)
    return net.build, lambda model, device: net.calls["forward"](model, device=device)[0]

for build, call in [
    (models.llama, models.logits), (models.resnet, models.classify),
    (models.flux, models.flux_step), derived("transformers:t5"), derived("transformers:vit"),
    derived("diffusers:UNet2DConditionModel"), derived("diffusers:AutoencoderKL"),
    (lambda: torch.nn.LSTM(4, 4), lambda model, device: models.on_vectors(model, device)[0]),
    (lambda: torch.nn.GRU(4, 4), lambda model, device: models.on_vectors(model, device)[0]),
]:
    expected = results(build, call, "cpu")
    assert len(expected) > 1
    torch.testing.assert_close(results(build, call, device), expected, rtol=1e-3, atol=1e-3)

strided = torch.randn(1, 16, 4).transpose(1, 2).reshape(1, 4, 4, 4)
normalised = [torch.nn.functional.group_norm(strided.to(d), 2).cpu() for d in (device, "cpu")]
torch.testing.assert_close(*normalised)

backend = torch.get_device_module(device)
with backend.stream(backend.Stream()):
    held = torch.randn(1024, device=device, generator=torch.Generator(device=device))
assert backend.max_memory_allocated() >= backend.memory_allocated() >= held.nbytes
"""


def test_real_models_give_the_cpus_results_on_the_virtual_device(launcher):
    # It runs in a new interpreter, so that the libraries are imported after the device is loaded.
    code = ON_THE_VIRTUAL_DEVICE.format(launcher=str(launcher), folder=str(NETWORKS))
    command = [os.environ["HOOKPROOF_PYTHON"], "-B", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
