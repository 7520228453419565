"""The libraries' known causes are recognised on a user's network, and their workarounds work."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

KNOWN = Path(__file__).resolve().parents[2] / "corpus/known"
LIBRARIES = ("accelerate", "diffusers", "peft", "transformers")
# A user's copy of one of a library's networks, whose toggles have other names.
RENAMED = """
import dataclasses, hookproof
from hookproof._models import {library} as models
own = (models.networks() | getattr(models, "trained_networks", dict)())[{network!r}]
def renamed(toggle):
    needs = ["my-" + name for name in toggle.needs]
    return dataclasses.replace(toggle, needs=needs, excludes=(), kinds=(), calls=())
toggles = {{"my-" + name: renamed(own.toggles[name]) for name in {names!r}}}
net = dataclasses.replace(own, toggles=toggles)
"""
LLAMA = """
import accelerate, peft, torch, transformers
config = transformers.LlamaConfig(
    vocab_size=8, hidden_size=32, intermediate_size=8, num_hidden_layers=1,
    tie_word_embeddings=True)
def build(): return transformers.LlamaForCausalLM(config).eval()
model = build()
"""
# These workarounds are no lines of a program. Each script asserts the fault, and then its cure.
SCRIPTS = {
    "offload-unties": """
accelerate.cpu_offload(model, torch.device("cpu"))
accelerate.hooks.remove_hook_from_submodules(model)
assert model.lm_head.weight is not model.model.embed_tokens.weight
model.tie_weights()
assert model.lm_head.weight is model.model.embed_tokens.weight
""",
    "checkpointing-leaves-hook": """
model.gradient_checkpointing_enable()
model.gradient_checkpointing_disable()
assert model.model.embed_tokens._forward_hooks
model.disable_input_require_grads()
assert not model.model.embed_tokens._forward_hooks
""",
    "unloading-leaves-weights-frozen": """
model = peft.get_peft_model(model, peft.LoraConfig()).unload()
assert not any(weight.requires_grad for weight in model.parameters())
model.requires_grad_(True)
assert all(weight.requires_grad for weight in model.parameters())
""",
    "disabling-thaws-adapter": """
model = peft.get_peft_model(model, peft.LoraConfig(inference_mode=True))
with model.disable_adapter(): pass
assert any(weight.requires_grad for weight in model.parameters())
model.requires_grad_(False)
assert not any(weight.requires_grad for weight in model.parameters())
""",
}


def note(text, key):
    found = re.search(rf"^# {key}: (.*)", text, re.M)
    return found and found[1]


def recognised(library):
    """Yields the cause, the text and the network of each witness that has a workaround."""
    for file in sorted((KNOWN / library / "networks").iterdir()):
        text = file.read_text()
        if note(text, "workaround"):
            network = re.search(r"^network (.*)", text, re.M)[1]
            yield note(text, "cause") or file.stem, text, network


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_workaround_passes(search, library):
    Path("avoided").mkdir()
    for cause, text, network in recognised(library):
        assert bool(note(text, "avoided by")) != (cause in SCRIPTS), cause
        if lines := note(text, "avoided by"):
            opening = "" if lines.startswith("network ") else f"network {network}; "
            program = f"hookproof 1; {opening}{lines}".replace("; ", "\n")
            Path("avoided", f"{cause}.hooks").write_text(program)
    status, report = search(f"replay avoided --subject {library} --no-known")
    assert (status, report["findings"], report["refusals"]) == (0, [], [])


@pytest.mark.parametrize("cause", SCRIPTS)
def test_each_workaround_in_code_cures_its_fault(run_script, cause):
    result = run_script(LLAMA + SCRIPTS[cause], "peft")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "library",
    ["peft", *(pytest.param(each, marks=pytest.mark.long) for each in LIBRARIES if each != "peft")],
)
def test_each_cause_is_recognised_whatever_the_toggles_are_called(search, library):
    by_network = defaultdict(dict)
    for cause, text, network in recognised(library):
        if not note(text, "intermittent"):
            lines = [line for line in text.splitlines() if not line.startswith(("#", "network "))]
            program = re.sub(r"(?m)^(enable|disable|cycle) ", r"\1 my-", "\n".join(lines))
            by_network[network][cause] = program
    for network, programs in by_network.items():
        names = sorted({*re.findall(r" my-(\S+)", "\n".join(programs.values()))})
        Path("mine.py").write_text(RENAMED.format(library=library, network=network, names=names))
        for cause, program in programs.items():
            Path(f"{cause}.hooks").write_text(program)
        files = " ".join(f"{cause}.hooks" for cause in programs)
        _, report = search(f"replay {files} --subject mine.py:net")
        found = [(each["upstream"] or {}).get("cause") for each in report["findings"]]
        assert sorted(found, key=str) == sorted(programs)


def test_a_known_cause_fails_the_run_after_the_users_own_until_it_is_accepted(search, hookproof):
    declaration = """
import hookproof as hp
def negate(model): return model.lm_head.register_forward_hook(lambda m, a, output: -output)
mine = {"save-memory": hp.toggles.transformers.gradient_checkpointing()}
calls = {"f": lambda model: model(torch.tensor([[1, 2]])).logits}
sound = hp.Network(build, calls, mine)
faulty = hp.Network(build, calls, mine | {"negate": hp.Toggle(negate)})
"""
    Path("mine.py").write_text(LLAMA + declaration)
    least, cause = "--programs 20 --seed 1 --jobs 1", "checkpointing-leaves-hook"
    status, report = search(f"check mine.py:faulty {least}")
    assert (status, report["findings"][0]["upstream"]) == (1, None)
    assert report["findings"][-1]["upstream"]["cause"] == cause
    assert "disable_input_require_grads" in report["findings"][-1]["upstream"]["workaround"]
    assert search(f"check mine.py:faulty {least} --accept all")[0] == 1
    assert search(f"check mine.py:sound {least} --accept offload-unties")[0] == 1
    assert search(f"check mine.py:sound {least} --accept {cause}")[0] == 0
    assert hookproof("check", "mine.py:sound", "--accept", "no-such-cause").returncode == 2
