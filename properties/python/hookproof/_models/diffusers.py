"""diffusers' networks."""

from functools import partial
from typing import Any

import torch

from hookproof._models import cache_plans as caches
from hookproof._models import denoisers as models
from hookproof._models.copying import copies_of
from hookproof._models.declaring import PLACING, Toggles, choices, given, is_met, network
from hookproof._models.training import for_training, quantisers
from hookproof._network.declaration import Network, Toggle
from hookproof.toggles import diffusers
from hookproof.toggles.diffusers.features import remove_hooks_named
from hookproof.toggles.torch import moved

USES = ("accelerate", "transformers", "peft")
STEPS = {"step": models.one_step, "steps": models.all_steps, "guided": models.guided_steps}
STEP = {"step": models.one_step}
# For each choice: the patterns and the classes of the modules that keep their type. The last two
# ignore the layers that a model names, so they suit only one that names none.
UNCAST: dict[str, Any] = {
    "default": {},
    "chosen": {"patterns": (r"\.1\b",), "classes": ("Conv2d", "Embedding")},
    "class": {"patterns": (), "classes": ("LayerNorm", "Conv3d")},
    "auto": {"patterns": "auto"},
    "nothing": {"patterns": ()},
}
# For each transformer: the modules that get probes and exceptions, beside the root.
BLOCKS = {
    "blocks": ("transformer_blocks.0", "transformer_blocks.1.attn1"),
    "flux": ("transformer_blocks.0", "transformer_blocks.1.attn", "single_transformer_blocks.0"),
    "wan": ("blocks.0", "blocks.1.attn1", "blocks.2"),
    "cosmos": ("layers.0",),
    "nucleus": ("transformer_blocks.0",),
}
SKIPPED_PARTS = ("whole", "feed-forward", "attention")
REMOVALS: dict[str, Any] = {"always_runs": True, "options": {"removal": ["delete", "unload"]}}


def groups(stream: bool, disk: bool, has_one_path: bool = False) -> Toggle:
    """A stream loads ahead, so what a call then leaves out rightly stays on the accelerator."""
    levels: Any = {"block": {}, "leaf": {"level": "leaf_level"}}
    if disk or not stream:  # A stream makes single blocks of pairs, which one toggle can show.
        levels["pair"] = {"blocks": 2}
    recorded, unpinned = {"record_stream": True}, {"low_cpu_mem_usage": True}
    copies = choices("arguments", pinned={}, recorded=recorded, unpinned=unpinned)
    kinds = {"groups": True, "stream": stream, "disk": disk}
    return diffusers.group_offload(
        stream=stream,
        disk=disk,
        offloads=has_one_path or not stream,
        options={"level": levels} | ({"copies": copies} if stream else {}),
        loads=True,
        kinds=[kind for kind, applies in kinds.items() if applies],
        excludes=["groups", "align"],
        calls=["step", "whole", "short", "conditioned", "encode", "decode", "pipeline"],
    )


def casting(*skipped: str, **more: Any) -> Toggle:
    storage = {"torch.bfloat16": {}, "torch.float16": {"storage": "float16"}}
    options = {"skipped": {word: UNCAST[word] for word in skipped}, "storage": storage}
    calls = ["step", "whole", "encode", "decode"]
    return diffusers.layerwise_casting(options=options, kinds=["cast"], calls=calls, **more)


def skipping(blocks: str, is_plain: bool = False) -> Toggles:
    """Only plain attention can skip its scores, and only a single output can have dropout."""
    parts: Any = {part: {"part": part} for part in SKIPPED_PARTS}
    if is_plain:
        parts["scores"] = {"part": "scores"}
        parts |= {f"{part}-dropout": {"part": part, "dropout": 0.5} for part in SKIPPED_PARTS}
    options = {"part": parts, "block": choices("block", last=-1, first=0)}
    return {"skip": diffusers.layer_skip(blocks=blocks, options=options, calls=["step"])}


def pipeline(kind: str, *names: str) -> Network:
    on = "transformer" if kind == "flux" else "unet"
    every = {
        **given(
            "accelerate",
            model_offload=diffusers.model_offload(**PLACING),
            sequential_offload=diffusers.sequential_offload(**PLACING),
            align=diffusers.aligned_components(**PLACING | {"excludes": ["placing", "groups"]}),
        ),
        **given("peft", lora=diffusers.loaded_lora(**REMOVALS)),
        "fuse-lora": diffusers.fused_lora(excludes=["sequential-offload", "cast"]),
        "own-hook": diffusers.input_hook(on),
        "first-block": diffusers.first_block_cache(on, 10.0, kinds=["cache", "spanning"]),
        "cast": diffusers.layerwise_casting(on),
        "offload": groups(stream=False, disk=False),
        "prefetch": groups(stream=True, disk=False),
    }
    toggles = {name: every[name] for name in names if name in every}
    inner = ["transformer.transformer_blocks.0"] if kind == "flux" else []
    build, calls = copies_of(models.make_pipeline, kind), {"pipeline": models.two_steps}
    return network(build, calls, toggles, blocks=(on, *inner, "vae.decoder"))


def transformer(kind: str, calls: Any, toggles: Toggles) -> Network:
    build = copies_of(models.make_transformer, kind)
    return network(build, calls, toggles, blocks=("root", *BLOCKS[kind]))


def autoencoder(make: Any, toggles: Toggles, *blocks: str) -> Network:
    calls = {"encode": models.encoded, "decode": models.decoded}
    return network(copies_of(make), calls, toggles, blocks=("encoder", "decoder", *blocks))


def networks() -> dict[str, Network]:
    """A toggle's options are tried first on the first network that has it, so that is cheap."""
    if not is_met("torch 2.5"):  # diffusers 0.35 accepts 2.4, but its attention needs 2.5.
        return {}
    offload, prefetch = {"offload": groups(False, False)}, {"prefetch": groups(True, False)}
    to_disk = {"offload-to-disk": groups(stream=False, disk=True)}
    in_memory, cast = offload | prefetch, {"cast": casting("default", "chosen", "class")}
    lora = given("peft", "transformers", lora=diffusers.lora(calls=["step"], **REMOVALS))
    adapted = lora | {
        "fuse": diffusers.fused_projections(loads=True, calls=["step"]),
        "checkpoint": diffusers.gradient_checkpointing(calls=["step"]),
    }
    # peft's layers must not cast their inputs to the type in which their weights are stored.
    over_lora = {"cast-over-lora": casting("class", "default", needs=["lora"], excludes=["cast"])}
    of_stacks = in_memory | to_disk | {"prefetch-from-disk": groups(stream=True, disk=True)}
    of_stacks |= {"cast": casting(*UNCAST), "own-hook": diffusers.input_hook(calls=["whole"])}
    of_blocks = caches.pyramid_cache() | caches.faster_cache("batched", "distilled")
    of_blocks |= skipping("transformer_blocks", is_plain=True) | offload
    # Flux's output is no image, so its unconditional half cannot be extrapolated.
    of_flux = caches.usual_caches() | caches.faster_cache("distilled")
    of_flux["applied-first-block"] = caches.first_block(0.1, direct=True, excludes=["cache"])
    of_flux |= caches.sea_cache() | skipping("transformer_blocks") | in_memory
    of_wan = caches.sea_cache() | caches.faster_cache("batched", "distilled")
    of_wan |= caches.usual_caches() | skipping("auto") | cast | prefetch
    of_vaes, sliced = in_memory | cast, {"slice": diffusers.slicing()}
    cosmos = transformer("cosmos", STEPS, caches.sea_cache() | offload)
    guided = STEP | {"guided": models.guided_steps}
    nucleus = transformer("nucleus", guided, caches.text_cache() | offload)
    placed = "model-offload", "sequential-offload", "align", "lora", "own-hook"
    return {
        "stack": network(
            copies_of(models.make_stack, False),
            {"whole": models.whole_stack, "short": models.short_stack},
            of_stacks,
            blocks=("root", "blocks.0", "blocks.1", "blocks.2", "blocks.3.linear"),
        ),
        "one-path": network(
            copies_of(models.make_stack, True),
            {"whole": models.whole_stack},
            {"prefetch": groups(stream=True, disk=False, has_one_path=True)},
            blocks=("root", "blocks.0"),
        ),
        "blocks": transformer("blocks", STEP | {"steps": models.all_steps}, of_blocks),
        "flux": transformer("flux", STEPS, of_flux),
        "flux-lora": transformer("flux", STEP, lora | cast | in_memory),
        "flux-fused": transformer("flux", STEP, adapted | cast | over_lora | to_disk),
        "wan": transformer("wan", STEPS, of_wan),
        **given("diffusers 0.42", cosmos=cosmos),
        **given("diffusers 0.38", nucleus=nucleus),
        "unet": network(
            copies_of(models.make_unet),
            {"step": models.unet_step, "conditioned": models.conditioned_unet_step},
            in_memory | adapted | cast,
            blocks=("root", "down_blocks.0", "mid_block", "conv_out"),
        ),
        "vae": autoencoder(models.make_vae, of_vaes | sliced, "decoder.mid_block"),
        "video-vae": autoencoder(models.make_video_vae, of_vaes),
        **given(
            "transformers",
            placed_pipeline=pipeline("unet", *placed),
            flux_pipeline=pipeline("flux", *placed, "first-block", "cast", "offload"),
            unet_pipeline=pipeline("unet", "lora", "fuse-lora", "model-offload", "prefetch"),
        ),
    }


def trained_networks() -> dict[str, Network]:
    toggles = quantisers() | given("peft", "transformers", lora=diffusers.lora(excludes=["groups"]))
    toggles["checkpoint"] = diffusers.gradient_checkpointing()
    toggles |= {"offload": groups(stream=False, disk=False)} | for_training("groups")
    return given("torch 2.5", trained_flux=transformer("flux", STEP, toggles))


def stored_networks() -> dict[str, Network]:
    """model/text/upgrade.h says what the lines of earlier files become.

    Those lines were compared with the same features on a plain model, and with no reference.
    """
    plainly: Any = {"reference": None, "changes_output": True}
    flags = {
        "leaf": {"level": "leaf_level"},
        "stream": {"stream": True},
        "record": {"arguments": {"record_stream": True}},
        "disk": {"disk": True},
    }
    grouping: Any = {name: {"no": {}, "yes": settings} for name, settings in flags.items()}
    grouping["size"] = {str(size): {"blocks": size} for size in (1, 2, 3)}
    series = {
        "cache_interval": 2,
        "disable_cache_before_step": 1,
        "taylor_factors_dtype": torch.float32,
    }
    ratios = {"num_inference_steps": 5, "mag_ratios": [1.0] * 5}
    middle = {"current_timestep_callback": partial(int, 500)}
    methods = {
        "first-block": ("FirstBlockCacheConfig", {}),
        "pyramid": ("PyramidAttentionBroadcastConfig", middle),
        **given("diffusers 0.36", taylor=("TaylorSeerCacheConfig", series)),
        **given("diffusers 0.37", magnitude=("MagCacheConfig", ratios)),
    }
    caching = {
        "method": {word: {"config": c, "arguments": a} for word, (c, a) in methods.items()},
        "direct": choices("direct", no=False, yes=True),
    }
    remove_casting = partial(remove_hooks_named, on="", name="layerwise_casting")
    toggles = {
        "groups": diffusers.group_offload(options=grouping),
        "place": moved(excludes=["groups"]),
        "cast": diffusers.layerwise_casting(
            disable=remove_casting, refusal=NotImplementedError, **plainly
        ),
        "cache": diffusers.first_block_cache(options=caching, **plainly),
    }
    calls = STEP | {
        "steps": partial(models.denoise, steps=5),
        "guided": partial(models.denoise, steps=5, branches=("cond", "uncond")),
    }

    def of(kind: str, blocks: str) -> Network:
        skips = {}
        for block in range(4):
            kinds = ["skip", "block"] if block > 0 else ["skip"]
            more = {"options": {"part": SKIPPED_PARTS}, "kinds": kinds, **plainly}
            skips[f"skip-{block}"] = diffusers.layer_skip("", block, blocks, **more)
        return network(copies_of(models.make_transformer, kind, 4, 4), calls, toggles | skips)

    return given("torch 2.5", flux_4=of("flux", "transformer_blocks"), wan_4=of("wan", "blocks"))
