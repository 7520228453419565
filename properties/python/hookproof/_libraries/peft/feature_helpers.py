"""peft's adapters as toggles: added, switched, mixed in a batch, merged, scaled and deleted."""

import contextlib
import os
from typing import Any

import peft
import torch

from hookproof._libraries.transformers.architecture_helpers import TOKENS, make_model
from hookproof._libraries.transformers.feature_helpers import *  # noqa: F403
from hookproof._libraries.transformers.feature_helpers import layers_of, map_for, projections_in
from hookproof._networks.model_helpers import Refused
from hookproof._networks.shipped_helpers import Feature, copies_of

# The adapter for each row of a mixed batch. "__base__" is peft's name for none.
ROWS = ("default", "__base__", "other")


def base_of(model: Any) -> Any:
    return model.get_base_model() if isinstance(model, peft.PeftModel) else model


def batch_logits(model: Any, device: Any) -> Any:
    tokens, batching = TOKENS.to(device), getattr(base_of(model), "batching", "")
    if batching == "mixed":
        return model(input_ids=tokens, adapter_names=[*ROWS]).logits
    if batching != "row by row":
        return model(input_ids=tokens).logits
    rows = []
    for row, name in zip(tokens, ROWS, strict=True):
        model.set_adapter("default" if name == "__base__" else name)
        with model.disable_adapter() if name == "__base__" else contextlib.nullcontext():
            rows.append(model(input_ids=row[None]).logits)
    model.set_adapter("default")
    return torch.cat(rows)


def config_for(model: Any, kind: str) -> Any:
    """A default adapter starts at zero, and would change no result."""
    paths = {module: path for path, module in base_of(model).named_modules()}
    target = projections_in(layers_of(model)[-1], f"{paths[layers_of(model)[-1]]}.")[0]
    if kind in ("on-embeddings", "on-head"):
        part = (
            base_of(model).get_input_embeddings()
            if kind == "on-embeddings"
            else base_of(model).get_output_embeddings()
        )
        target = paths[part]
    if kind == "ia3":
        return peft.IA3Config(
            target_modules=[target], feedforward_modules=[], init_ia3_weights=False
        )
    return peft.LoraConfig(
        r=2,
        target_modules=[target],
        init_lora_weights=False,
        use_rslora=kind == "rank-stabilised",
        use_dora=kind == "dora",
        inference_mode=kind == "frozen",
        modules_to_save=["lm_head"] if kind == "with-head" else None,
    )


def add_first(model: Any, kind: str) -> Any:
    return peft.get_peft_model(model, config_for(model, kind)).train(model.training)


def unload(model: Any) -> Any:
    return model.unload()


def changes_the_logits(model: Any, device: Any, is_alone: bool, kind: str) -> None:
    if not is_alone:
        return
    trainable = [weight.requires_grad for weight in model.parameters()]
    with torch.no_grad():
        adapted = batch_logits(model, device)
        with model.disable_adapter():
            plain = batch_logits(model, device)
    afterwards = [weight.requires_grad for weight in model.parameters()]
    for weight, flag in zip(model.parameters(), trainable, strict=True):
        weight.requires_grad = flag
    assert kind == "dora" or not torch.equal(adapted, plain), "the adapter changes no logit"
    assert any(trainable) == (kind != "frozen"), (
        "the adapter is not as trainable as it was asked to be"
    )
    assert trainable == afterwards, "switching it off and on changed what is trained"


def add_second(model: Any) -> None:
    is_ia3 = isinstance(model.peft_config["default"], peft.IA3Config)
    model.add_adapter("other", config_for(model, "ia3" if is_ia3 else "plain"))
    model.train(model.training)


def delete_second(model: Any) -> None:
    model.delete_adapter("other")
    left = [name for name, _ in model.named_parameters() if ".other" in name]
    assert not left, f"the model still has {left[0]}"


def switch_to_second(model: Any) -> None:
    model.set_adapter("other")


def switch_back(model: Any) -> None:
    model.set_adapter("default")


def mix_batches(model: Any) -> None:
    config = model.peft_config["default"]
    if not isinstance(config, peft.LoraConfig) or config.use_dora or config.modules_to_save:
        raise Refused("peft mixes only plain LoRAs, which have copied the same modules")
    base_of(model).batching = "mixed"


def run_rows_apart(model: Any) -> None:
    base_of(model).batching = "row by row"


def stop_mixing(model: Any) -> None:
    del base_of(model).batching


def merge_active(model: Any) -> None:
    model.merge_adapter()


def unmerge(model: Any) -> None:
    model.unmerge_adapter()


def is_merged(model: Any, is_alone: bool) -> None:
    """Choosing the active adapter undoes a merge, by design."""
    assert not is_alone or any(getattr(module, "merged", False) for module in model.modules()), (
        "no layer is merged"
    )


def merge_and_delete(model: Any) -> None:
    """Deleting a merged adapter should either be refused or take it out of the weights."""
    model.add_adapter(
        "passing",
        config_for(
            model, "ia3" if isinstance(model.peft_config["default"], peft.IA3Config) else "plain"
        ),
    )
    model.merge_adapter(["passing"])
    try:
        model.delete_adapter("passing")
    except ValueError:
        model.unmerge_adapter()
        model.delete_adapter("passing")
    model.unmerge_adapter()
    model.train(model.training)


def switch_off(model: Any) -> None:
    model.base_model.disable_adapter_layers()


def switch_on(model: Any) -> None:
    model.base_model.enable_adapter_layers()


def scale_by_one(model: Any) -> None:
    for module in model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.set_scale("default", 1.0)


def load_onto_a_map(model: Any, device: Any, tmp_path: Any, is_alone: bool, layout: str) -> Any:
    """Saves the base model and the adapter, and loads both again with a device map."""
    if not is_alone:
        raise Refused("loading gives a new model, which has none of the other toggles")
    model.save_pretrained(tmp_path / "adapter")
    base = model.unload()
    base.save_pretrained(tmp_path / "base")
    folder = str(tmp_path / "offloaded")
    # peft drops the leading slash of a path that it writes to, and would fill the working folder.
    os.chdir(tmp_path.anchor)
    places = map_for(base, device, layout)
    base = type(base).from_pretrained(tmp_path / "base", device_map=places, offload_folder=folder)
    places = {f"base_model.model.{path}": place for path, place in places.items()}
    return peft.PeftModel.from_pretrained(
        base, tmp_path / "adapter", device_map=places, offload_folder=folder
    )


def make_uncached() -> Any:
    model = make_model("llama")
    model.config.use_cache = model.generation_config.use_cache = False  # X-LoRA demands this.
    return model


def add_mixture(model: Any, tmp_path: Any) -> Any:
    """X-LoRA weighs several saved LoRAs by hooks that it adds for each forward."""
    experts = {name: str(tmp_path / name) for name in "01"}
    for folder in experts.values():
        add_first(UNCACHED_LLAMA(), "plain").save_pretrained(folder)
    config = peft.XLoraConfig(
        task_type="CAUSAL_LM", hidden_size=model.config.hidden_size, adapters=experts
    )
    return peft.get_peft_model(model, config).eval()


def lora_feature(*kinds: str) -> Feature:
    """An adapter freezes the other weights, and nothing says that unloading it thaws them."""
    fixed: dict[str, Any] = {
        "changes_output": True,
        "wraps": True,
        "kinds": ("adapting",),
        "leaves": ("requires_grad",),
    }
    return Feature(add_first, unload, options={"kind": kinds}, verify=changes_the_logits, **fixed)


UNCACHED_LLAMA = copies_of(make_uncached)
LORA = lora_feature(
    "plain", "rank-stabilised", "dora", "ia3", "frozen", "with-head", "on-embeddings", "on-head"
)
LAYER_LORA = lora_feature("plain", "dora")
EMBEDDING_LORA = lora_feature("on-embeddings", "on-head", "plain")
SECOND = Feature(add_second, delete_second, needs=("lora",), kinds=("adapting",))
# peft documents that the adapter which is set becomes trainable.
SWITCH = Feature(
    switch_to_second,
    switch_back,
    needs=("second",),
    changes_output=True,
    leaves=("requires_grad",),
    excludes=("merge",),
)
MIX = Feature(
    mix_batches,
    stop_mixing,
    reference=run_rows_apart,
    needs=("second",),
    excludes=("switch", "merge", "off"),
    trains=False,
    rtol=1e-4,
    calls=("logits",),
)
MERGE = Feature(
    merge_active,
    unmerge,
    needs=("lora",),
    excludes=("off", "placing"),
    trains=False,
    rtol=1e-4,
    saves=False,
    verify=is_merged,
)
MERGE_AND_DELETE = Feature(
    merge_and_delete, needs=("lora",), excludes=("merge", "placing"), rtol=1e-4
)
OFF = Feature(
    switch_off, switch_on, reference=unload, needs=("lora",), excludes=("switch",), trains=False
)
SCALE = Feature(scale_by_one, needs=("lora",))
RELOAD = Feature(
    load_onto_a_map,
    moves=True,
    wraps=True,
    trains=False,
    saves=False,
    needs=("lora",),
    options={"layout": ["one-device", "blocks-on-host", "blocks-on-disk"]},
    kinds=("placing",),
    excludes=("placing",),
    requires=("accelerate",),
)
MIXTURE = Feature(add_mixture, changes_output=True, wraps=True, trains=False, kinds=("adapting",))
