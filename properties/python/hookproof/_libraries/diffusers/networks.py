"""The networks of the `stock` profile. docs/libraries.md lists them."""

from hookproof._libraries.diffusers import architecture_helpers as models
from hookproof._libraries.diffusers import cache_helpers as caches
from hookproof._libraries.diffusers import feature_helpers as features
from hookproof._libraries.diffusers import offload_helpers as memory
from hookproof._libraries.diffusers import pipeline_helpers as pipelines
from hookproof._networks.declaration import Toggle
from hookproof._networks.shipped_helpers import Architecture

HELPERS = (models, caches, features, memory, pipelines)
# The other libraries that some of the networks use, if they are installed.
USES = ("accelerate", "transformers", "peft")
Toggles = dict[str, Toggle]


def networks() -> dict[str, Architecture]:
    """A toggle's options are tried first on the first network that has it, so that is cheap."""
    steps = {"step": models.one_step, "steps": models.all_steps, "guided": models.guided_steps}
    in_memory: Toggles = {"offload": memory.OFFLOAD, "prefetch": memory.PREFETCH}
    on_disk: Toggles = {
        "offload-to-disk": memory.OFFLOAD_TO_DISK,
        "prefetch-from-disk": memory.PREFETCH_FROM_DISK,
    }
    cast: Toggles = {"cast": memory.CAST}
    skip: Toggles = {"skip": features.SKIP}
    own: Toggles = {"own-hook": features.OWN_HOOK}
    adapted: Toggles = {
        "lora": features.LORA,
        "fuse": features.FUSE,
        "checkpoint": features.CHECKPOINT,
    }
    both_caches: Toggles = {
        "first-block": caches.FIRST_BLOCK,
        "magnitude": caches.MAGNITUDE,
        "taylor": caches.TAYLOR,
        "pyramid": caches.PYRAMID,
    }
    coding = {"encode": models.encoded, "decode": models.decoded}
    of_pipelines: Toggles = {
        "model-offload": pipelines.MODEL_OFFLOAD,
        "sequential-offload": pipelines.SEQUENTIAL_OFFLOAD,
        "align": pipelines.ALIGN,
        "lora": pipelines.LOADED_LORA,
        **own,
    }
    flux_blocks = (
        "root",
        "transformer_blocks.0",
        "transformer_blocks.1.attn",
        "single_transformer_blocks.0",
    )
    return {
        "stack": Architecture(
            models.STACK,
            {"whole": models.whole_stack, "short": models.short_stack},
            in_memory | on_disk | {"cast": memory.EVERY_CAST} | own,
            blocks=("root", "blocks.0", "blocks.1", "blocks.2", "blocks.3.linear"),
            trained=("whole",),
        ),
        "one-path": Architecture(
            models.EAGER_STACK,
            {"whole": models.whole_stack},
            {"prefetch": memory.PREFETCH_ON_ONE_PATH},
            blocks=("root", "blocks.0"),
        ),
        "blocks": Architecture(
            models.BLOCKS,
            {"step": models.one_step, "steps": models.all_steps},
            {
                "pyramid": caches.PYRAMID,
                "faster": caches.FASTER,
                "skip": features.EVERY_SKIP,
                "offload": memory.OFFLOAD,
            },
            blocks=("root", "transformer_blocks.0", "transformer_blocks.1.attn1"),
            trained=("step",),
            has_pretrained=False,
        ),
        "flux": Architecture(
            models.FLUX,
            steps,
            both_caches
            | {
                "faster": caches.DISTILLED_FASTER,
                "applied-first-block": caches.APPLIED_FIRST_BLOCK,
                "sea": caches.SEA,
            }
            | skip
            | in_memory,
            blocks=flux_blocks,
            trained=("step",),
        ),
        "flux-lora": Architecture(
            models.FLUX,
            {"step": models.one_step},
            {"lora": features.LORA} | cast | in_memory,
            blocks=flux_blocks,
            trained=("step",),
            turns=4,
        ),
        "flux-fused": Architecture(
            models.FLUX,
            {"step": models.one_step},
            adapted
            | cast
            | {"cast-over-lora": memory.CAST_OVER_LORA, "offload-to-disk": memory.OFFLOAD_TO_DISK},
            blocks=flux_blocks,
            trained=("step",),
        ),
        "wan": Architecture(
            models.WAN,
            steps,
            {"sea": caches.SEA, "faster": caches.FASTER}
            | both_caches
            | skip
            | cast
            | {"prefetch": memory.PREFETCH},
            blocks=("root", "blocks.0", "blocks.1.attn1", "blocks.2"),
            trained=("step",),
        ),
        "cosmos": Architecture(
            models.COSMOS,
            steps,
            {"sea": caches.SEA, "offload": memory.OFFLOAD},
            blocks=("root", "layers.0"),
            has_pretrained=False,
            requires=("diffusers 0.42",),
        ),
        "nucleus": Architecture(
            models.NUCLEUS,
            {"step": models.one_step, "guided": models.guided_steps},
            {"text-cache": caches.TEXT_CACHE, "offload": memory.OFFLOAD},
            blocks=("root", "transformer_blocks.0"),
            requires=("diffusers 0.38",),
        ),
        "unet": Architecture(
            models.UNET,
            {"step": models.unet_step, "conditioned": models.conditioned_unet_step},
            in_memory | adapted | cast,
            blocks=("root", "down_blocks.0", "mid_block", "conv_out"),
            trained=("step",),
        ),
        "vae": Architecture(
            models.VAE,
            coding,
            in_memory | cast | {"slice": features.SLICE},
            blocks=("encoder", "decoder", "decoder.mid_block"),
            trained=("encode",),
        ),
        "video-vae": Architecture(
            models.VIDEO_VAE, coding, in_memory | cast, blocks=("encoder", "decoder")
        ),
        # The ways to place a pipeline's models, and the features that each must keep.
        "placed-pipeline": Architecture(
            pipelines.UNET_PIPELINE,
            {"pipeline": pipelines.two_steps},
            of_pipelines,
            blocks=("unet", "vae.decoder"),
            turns=4,
            requires=("transformers",),
        ),
        "flux-pipeline": Architecture(
            pipelines.FLUX_PIPELINE,
            {"pipeline": pipelines.two_steps},
            of_pipelines
            | {
                "first-block": pipelines.DENOISER_CACHE,
                "cast": pipelines.DENOISER_CAST,
                "offload": memory.OFFLOAD,
            },
            blocks=("transformer", "transformer.transformer_blocks.0", "vae.decoder"),
            requires=("transformers",),
        ),
        "unet-pipeline": Architecture(
            pipelines.UNET_PIPELINE,
            {"pipeline": pipelines.two_steps},
            {
                "lora": pipelines.LOADED_LORA,
                "fuse-lora": pipelines.FUSED_LORA,
                "model-offload": pipelines.MODEL_OFFLOAD,
                "prefetch": memory.PREFETCH,
            },
            blocks=("unet", "vae.decoder"),
            requires=("transformers",),
        ),
    }
