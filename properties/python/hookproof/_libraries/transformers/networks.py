"""The networks of the `stock` profile. docs/libraries.md lists them."""

from typing import Any

from hookproof._libraries.transformers import architecture_helpers as models
from hookproof._libraries.transformers import feature_helpers as features
from hookproof._networks.shipped_helpers import Architecture

HELPERS = (models, features)
USES = ("accelerate", "peft")
ENCODER_CALLS = {"logits": models.logits_of, "hidden-states": models.hidden_states_of}
DECODER_CALLS = ENCODER_CALLS | {"generate": models.generated_by}


def network(
    build: Any, toggles: Any, blocks: str, calls: Any = DECODER_CALLS, **more: Any
) -> Architecture:
    """The first call that asks for hidden states installs the hooks that capture them."""
    return Architecture(
        build,
        calls,
        toggles,
        threads=True,
        blocks=("root", f"{blocks}.0", f"{blocks}.1"),
        trained=("logits",),
        hooking=[*calls],
        # A probe would stay behind on the model that a device map replaces.
        has_probes="device-map" not in toggles,
        **more,
    )


def networks() -> dict[str, Architecture]:
    plain = {
        "checkpoint": features.CHECKPOINT,
        "steer": features.STEER,
        "offload": features.OFFLOAD,
    }
    text = plain | {"input-gradients": features.INPUT_GRADIENTS, "resize": features.RESIZE}
    whole = text | {"initialise": features.INITIALISE, "adapter": features.ADAPTER}
    mapped = {"device-map": features.DEVICE_MAP}
    return {
        "llama": network(models.LLAMA, whole, "model.layers", turns=3, draws_restarts=True),
        "tied-llama": network(models.TIED_LLAMA, whole | mapped, "model.layers", turns=2),
        "gpt2": network(models.GPT2, text, "transformer.h"),
        "t5": network(models.T5, text | mapped, "decoder.block"),
        "bert": network(models.BERT, text, "bert.encoder.layer", ENCODER_CALLS),
        "vit": network(models.VIT, plain | mapped, "vit.layers", ENCODER_CALLS),
        "llava": network(
            models.LLAVA,
            plain | {"input-gradients": features.TOWER_GRADIENTS},
            "model.language_model.layers",
        ),
        "experts": network(models.EXPERTS, plain | mapped, "model.layers"),
        "hybrid": network(models.HYBRID, plain, "model.layers", requires=("transformers 4.57",)),
    }
