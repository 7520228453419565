"""peft's networks, on transformers' models."""

from typing import Any

from hookproof._models import language
from hookproof._models.copying import copies_of
from hookproof._models.declaring import PLACING, Toggles, choices, given, network
from hookproof._models.training import adamw, for_training, quantisers
from hookproof._models.transformers import for_memory
from hookproof._network.declaration import Network
from hookproof.toggles import peft, transformers

USES = ("accelerate", "transformers")
CALLS = {"logits": language.batch_logits, "generate": language.generated_by}
USES_OF_AN_ADAPTER = ["merged", "merged-safely", "unmerged", "unused"]
ADAPTING: dict[str, Any] = {"kinds": ["adapting"]}
# For each model: its list of blocks, and the layer in a block that adapters wrap.
LAYERS = {
    "gpt2": ("transformer.h", "attn.c_attn"),
    "bert": ("bert.encoder.layer", "attention.self.query"),
    "": ("model.layers", "self_attn.q_proj"),
}


def first_adapter(targets: list[str], *kinds: str) -> Toggles:
    """A default adapter starts at zero, and would change no result."""
    lora = {"r": 2, "target_modules": targets, "init_lora_weights": False}
    ways: Any = choices(
        "arguments",
        plain=lora,
        rank_stabilised=lora | {"use_rslora": True},
        dora=lora | {"use_dora": True},
        ia3={"target_modules": targets, "feedforward_modules": [], "init_ia3_weights": False},
        frozen=lora | {"inference_mode": True},
        with_head=lora | {"modules_to_save": ["lm_head"]},
        on_embeddings=lora | {"target_modules": ["embed_tokens"]},
        on_head=lora | {"target_modules": ["lm_head"]},
    )
    ways["ia3"]["config"] = "IA3Config"
    options = {"kind": {kind: ways[kind] for kind in kinds or ways}}
    # An adapter freezes the other weights, and nothing says that unloading it thaws them.
    more = {"options": options, "leaves": ["requires_grad"], **ADAPTING}
    return {"lora": peft.adapter("LoraConfig", lora, always_runs=True, **more)}


def of(kind: str, adapters: tuple[str, ...], *names: str, calls: Any = CALLS) -> Network:
    blocks, layer = LAYERS.get(kind, LAYERS[""])
    targets = [f"{blocks}.1.{layer}"]
    layouts = choices("blocks", one_device="name", blocks_on_host="cpu", blocks_on_disk="disk")
    every = {
        "merge": peft.merged(excludes=["off", "placing"]),
        "off": peft.disabled(excludes=["switch"]),
        "second": peft.second_adapter(targets, **ADAPTING),
        "switch": peft.switched(excludes=["merge"]),
        "mix": peft.mixed_batches(excludes=["switch", "merge", "off"], calls=["logits"]),
        "scale": peft.scaled(options={"factor": [1.0, 0.5, 0.0]}),
        "merge-and-delete": peft.passing_adapter(
            targets=targets, options={"use": USES_OF_AN_ADAPTER}, excludes=["merge", "placing"]
        ),
        "mixture": peft.mixture(targets, **ADAPTING),
        **given("accelerate", reload=peft.reloaded(options={"layout": layouts}, **PLACING)),
        **for_memory(),
    }
    toggles = {name: every[name] for name in names if name in every}
    if kind == "x-lora":
        build = copies_of(language.make_uncached)
    else:
        build = copies_of(language.make_model, kind)
        toggles = first_adapter(targets, *adapters) | toggles
    return network(build, calls, toggles, blocks=("root", f"{blocks}.0", f"{blocks}.1"))


def trained_networks() -> dict[str, Network]:
    targets = ["q_proj", "v_proj"]
    toggles = quantisers() | first_adapter(targets, "plain")
    toggles |= {"second": peft.second_adapter(targets), "switch": peft.switched(trains_both=True)}
    toggles |= {"checkpoint": transformers.gradient_checkpointing()} | for_training()
    toggles.pop("prepare", None)
    build, calls = copies_of(language.make_model, "llama"), {"logits": language.random_logits}
    blocks = ("root", "model.layers.0")
    return {"trained-llama": network(build, calls, toggles, blocks=blocks, optimizer=adamw)}


def networks() -> dict[str, Network]:
    on_layers, on_embeddings = ("plain", "dora"), ("on-embeddings", "on-head", "plain")
    merged, beside = ("merge", "off"), ("checkpoint", "offload")
    several = (*merged, "second", "switch", "mix")
    return {
        "llama": of("llama", (), *several, "scale", "merge-and-delete", *beside),
        "tied-llama": of("tied-llama", on_embeddings, *merged, "reload"),
        "gemma": of("gemma", on_embeddings, *merged, *beside),
        "gpt2": of("gpt2", on_layers, *several, *beside),
        "bert": of("bert", on_layers, *several, "reload", calls={"logits": CALLS["logits"]}),
        # This one does not say that it leaves the other weights frozen.
        "unloaded": network(copies_of(language.make_model, "llama"), CALLS, {"lora": peft.lora()}),
        "x-lora": of("x-lora", (), "mixture", *beside),
    }
