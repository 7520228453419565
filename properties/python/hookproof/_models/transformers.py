"""transformers' networks."""

from typing import Any

from hookproof._models import language
from hookproof._models.copying import copies_of
from hookproof._models.declaring import PLACING, Toggles, choices, given, is_met, network
from hookproof._network.declaration import Network
from hookproof.toggles import accelerate, torch, transformers

USES = ("accelerate", "peft")
ENCODER_CALLS = {"logits": language.logits_of, "hidden-states": language.hidden_states_of}
DECODER_CALLS = ENCODER_CALLS | {"generate": language.generated_by}
UPKEEP = ["post_init", "tie_weights", "resize_token_embeddings", "set_input_embeddings"]
LAYOUTS = choices("blocks", blocks_on_host="cpu", blocks_on_disk="disk") | {
    "rest-on-disk": {"blocks": "name", "rest": "disk"},
    "one-device": {"blocks": "name"},
}


def for_memory() -> Toggles:
    # The gradients of a weight that is used twice may be added in another order.
    reentrant = {"reentrant": [False, True]}
    checkpoint = transformers.gradient_checkpointing(options=reentrant, rtol=1e-5)
    # `save_pretrained` fetches offloaded weights only for a model that has a device map.
    offload = accelerate.cpu_offload(saves=False, **PLACING)
    return {"checkpoint": checkpoint} | given("accelerate", offload=offload)


def networks() -> dict[str, Network]:
    def of(kind: str, blocks: str, more: Toggles, calls: Any = DECODER_CALLS) -> Network:
        steer = torch.forward_hook(f"{blocks}.0", language.halve_output, changes_output=True)
        return network(
            copies_of(language.make_model, kind),
            calls,
            for_memory() | {"steer": steer} | more,
            threads=True,
            blocks=("root", f"{blocks}.0", f"{blocks}.1"),
            restarts=kind == "llama",
        )

    def gradients(**removals: bool) -> Toggles:
        options = {"removal": choices("on_submodels", on_the_model=False, **removals)}
        return {"input-gradients": transformers.input_gradients(options=options)}

    text = gradients() | {"resize": transformers.resized_embeddings(16, options={"size": [16, 10]})}
    copied = {"copied": choices("copied", nothing=None) | {"lm_head": {"copied": ["lm_head"]}}}
    adapter = transformers.adapter(
        ["q_proj", "k_proj"], always_runs=True, options=copied, kinds=["adapting"]
    )
    # It would also initialise the layers that an adapter has added.
    initialise = transformers.upkeep(options={"method": UPKEEP}, excludes=["adapting", "placing"])
    whole = text | {"initialise": initialise} | given("peft", adapter=adapter)
    device_map = transformers.device_map(options={"layout": LAYOUTS}, **PLACING)
    mapped = given("accelerate", device_map=device_map)
    vit_blocks = "vit.layers" if is_met("transformers 5.8") else "vit.encoder.layer"
    return {
        "llama": of("llama", "model.layers", whole),
        "tied-llama": of("tied-llama", "model.layers", whole | mapped),
        "gpt2": of("gpt2", "transformer.h", text),
        "t5": of("t5", "decoder.block", text | mapped),
        "bert": of("bert", "bert.encoder.layer", text, ENCODER_CALLS),
        "vit": of("vit", vit_blocks, mapped, ENCODER_CALLS),
        "llava": of("llava", "model.language_model.layers", gradients(on_submodels=True)),
        "experts": of("experts", "model.layers", mapped),
    } | given("transformers 4.57", hybrid=of("hybrid", "model.layers", {}))
