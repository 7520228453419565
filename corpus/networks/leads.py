"""Plain declarations in which real features of real libraries do not compose."""

import models

import hookproof as hp
from hookproof import toggles

LOGITS = {"logits": models.logits}
STEP = {"step": models.flux_step}


def offload_the_base(model, device):
    from accelerate import cpu_offload

    cpu_offload(model.get_base_model(), device)


def remove_hooks(model):
    from accelerate.hooks import remove_hook_from_module

    remove_hook_from_module(model, recurse=True)


def add_adapter(model):
    from peft import LoraConfig

    model.add_adapter(LoraConfig(r=2, target_modules=["to_q"], init_lora_weights=False))


def sample_gradients(model):
    from opacus import GradSampleModule

    return GradSampleModule(model)


# Only `unloaded_lora` is about the weights that peft leaves frozen.
LORA = toggles.peft.lora(leaves=["requires_grad"])

unloaded_lora = hp.Network(models.llama, LOGITS, {"lora": toggles.peft.lora()})
lora_and_offload = hp.Network(
    models.llama, LOGITS, {"offload": toggles.accelerate.cpu_offload(), "lora": LORA}
)
untied = hp.Network(models.distilgpt2, LOGITS, {"offload": toggles.accelerate.cpu_offload()})
offloaded_base = hp.Network(
    models.llama,
    LOGITS,
    {
        "lora": LORA,
        "offload": hp.Toggle(
            offload_the_base, remove_hooks, offloads="parameters", trains=False, needs=["lora"]
        ),
    },
)
checkpointing = hp.Network(
    models.llama, LOGITS, {"checkpoint": toggles.transformers.gradient_checkpointing()}
)
lora_under_checkpointing = hp.Network(
    models.llama,
    LOGITS,
    {"checkpoint": toggles.transformers.gradient_checkpointing(leaves=["hooks"]), "lora": LORA},
)
weight_norm = hp.Network(
    models.mlp, {"forward": models.on_vectors}, {"norm": toggles.torch.weight_norm()}
)
casting = hp.Network(models.flux, STEP, {"cast": toggles.diffusers.layerwise_casting()})
two_offloads = hp.Network(
    models.flux,
    STEP,
    {"group": toggles.diffusers.group_offload(), "offload": toggles.accelerate.cpu_offload()},
)
streams = hp.Network(
    models.flux,
    STEP,
    {
        "group": toggles.diffusers.group_offload(stream=True),
        "adapter": hp.Toggle(add_adapter, changes_output=True),
    },
)
# Each cache works alone, and diffusers refuses a second one. A copy of a cached model fails.
caches = hp.Network(
    models.flux,
    {"steps": models.flux_steps},
    {
        "first block": toggles.diffusers.first_block_cache(),
        "pyramid": toggles.diffusers.pyramid_cache(),
        "faster": toggles.diffusers.faster_cache(),
        "taylor": toggles.diffusers.taylor_cache(),
        "magnitude": toggles.diffusers.magnitude_cache(),
    },
)
hook_after_compiling = hp.Network(
    models.mlp,
    {"forward": models.on_vectors},
    {
        "compile": toggles.torch.compile(),
        "steer": toggles.torch.forward_hook("1", lambda m, args, y: y + 1, changes_output=True),
    },
)
opacus = hp.Network(
    models.mlp,
    {"forward": models.on_vectors},
    {"private": hp.Toggle(sample_gradients, lambda model: model.to_standard_module(), wraps=True)},
)
