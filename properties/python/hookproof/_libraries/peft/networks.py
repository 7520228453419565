"""The networks of the `stock` profile. docs/libraries.md lists them."""

from typing import Any

from hookproof._libraries.peft import feature_helpers as adapters
from hookproof._libraries.transformers import architecture_helpers as models
from hookproof._libraries.transformers import feature_helpers as features
from hookproof._networks.shipped_helpers import Architecture

HELPERS = (models, features, adapters)
USES = ("accelerate", "transformers")
CALLS = {"logits": adapters.batch_logits, "generate": models.generated_by}


def network(build: Any, toggles: Any, blocks: str, calls: Any = CALLS, **more: Any) -> Architecture:
    return Architecture(
        build,
        calls,
        toggles,
        blocks=("root", f"{blocks}.0", f"{blocks}.1"),
        trained=("logits",),
        # A probe would stay behind on the model that a reload replaces.
        has_probes="reload" not in toggles,
        **more,
    )


def networks() -> dict[str, Architecture]:
    merged = {"merge": adapters.MERGE, "off": adapters.OFF}
    several = {"second": adapters.SECOND, "switch": adapters.SWITCH, "mix": adapters.MIX}
    further = {"scale": adapters.SCALE, "merge-and-delete": adapters.MERGE_AND_DELETE}
    beside = {"checkpoint": features.CHECKPOINT, "offload": features.OFFLOAD}
    on_layers, on_embeddings = {"lora": adapters.LAYER_LORA}, {"lora": adapters.EMBEDDING_LORA}
    layers = "model.layers"
    return {
        "llama": network(
            models.LLAMA,
            {"lora": adapters.LORA} | merged | several | further | beside,
            layers,
            turns=6,
        ),
        "tied-llama": network(
            models.TIED_LLAMA, on_embeddings | merged | {"reload": adapters.RELOAD}, layers
        ),
        "gemma": network(models.GEMMA, on_embeddings | merged | beside, layers),
        "gpt2": network(models.GPT2, on_layers | merged | several | beside, "transformer.h"),
        "bert": network(
            models.BERT,
            on_layers | merged | several | {"reload": adapters.RELOAD},
            "bert.encoder.layer",
            {"logits": adapters.batch_logits},
        ),
        "x-lora": network(adapters.UNCACHED_LLAMA, {"mixture": adapters.MIXTURE} | beside, layers),
    }
