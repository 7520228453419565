"""Toggles for transformers' models."""

from collections.abc import Iterator, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._capturing import Capture
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    LORA_CHECKS,
    Declined,
    check_deleted,
    check_recomputing,
    give_modes_back,
    method_of,
    modes_of,
    modules_of,
    remove_handle,
)
from hookproof.toggles._places import device_map_for, place_for


def blocks_of(model: Any) -> dict[str, Any]:
    """Returns the blocks that can be checkpointed, by path."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    return {p: m for p, m in modules_of(model) if isinstance(m, GradientCheckpointingLayer)}


def _enable_checkpointing(model: Any, on: str, reentrant: bool) -> None:
    """transformers 6 has only the first of these names, and older releases only the second."""
    enable = method_of(
        model, on, "activation_checkpointing_enable", "gradient_checkpointing_enable"
    )
    enable({"use_reentrant": reentrant})


def _disable_checkpointing(model: Any, on: str) -> None:
    method_of(model, on, "activation_checkpointing_disable", "gradient_checkpointing_disable")()


def _recomputes_its_blocks(model: Any, entered: Any) -> None:
    check_recomputing((m for block in blocks_of(model).values() for m in block.modules()), entered)


def gradient_checkpointing(reentrant: bool = False, on: str = "", **options: Any) -> Toggle:
    ways = _enable_checkpointing, _disable_checkpointing
    return toggle(*ways, locals(), "transformers-checkpointing", verify=_recomputes_its_blocks)


def _enable_input_gradients(model: Any) -> Any:
    method_of(model, "", "enable_input_require_grads")()
    return method_of(model, "", "get_input_embeddings")()


def _disable_input_gradients(model: Any, on_submodels: bool) -> None:
    if not on_submodels:
        method_of(model, "", "disable_input_require_grads")()
    for part in [*model.modules()][1:] if on_submodels else ():
        if {"_require_grads_hook", "_require_grads_hooks"} & {*vars(part)}:
            part.disable_input_require_grads()


def _embeddings_need_gradients(model: Any, handle: Any) -> Iterator[None]:
    import torch

    seen = []

    def look(module: Any, args: Any, output: Any) -> None:
        if not torch.compiler.is_compiling():
            seen.append(getattr(output, "requires_grad", True))

    with handle.register_forward_hook(look):
        yield
    assert all(seen), "the embeddings' output needs no gradient"


def input_gradients(on_submodels: bool = False, **options: Any) -> Toggle:
    """With `on_submodels`, it is switched off on each tower, as code that freezes one does."""
    more = {"verify": _embeddings_need_gradients}
    return toggle(
        _enable_input_gradients,
        _disable_input_gradients,
        locals(),
        "input-gradients-of-transformers",
        **more,
    )


def _has_tied_embeddings(model: Any) -> bool:
    return model.get_input_embeddings().weight is model.get_output_embeddings().weight


def _resize(model: Any, size: int) -> Any:
    import torch

    is_plain = isinstance(model.get_output_embeddings(), torch.nn.Linear)
    if not is_plain or any(weight.is_meta for weight in model.parameters()):
        raise Declined("transformers resizes only plain layers that hold their weights")
    before = model.get_input_embeddings().weight.detach().clone(), _has_tied_embeddings(model)
    model.resize_token_embeddings(size, mean_resizing=False)
    return before


def _keeps_rows_and_ties(model: Any, handle: Any, entered: Any, size: int) -> None:
    (rows, was_tied), weight = handle, model.get_input_embeddings().weight
    assert len(weight) == len(model.get_output_embeddings().weight) == size, "a size is wrong"
    if entered is None:
        assert weight[: len(rows)].equal(rows[:size]), "the old tokens have other embeddings"
        is_due = was_tied or model.config.get_text_config().tie_word_embeddings
        assert _has_tied_embeddings(model) in (was_tied, is_due), (
            "the embeddings were tied or untied"
        )


def resized_embeddings(size: int, **options: Any) -> Toggle:
    """Changes the size of the vocabulary. It is one-way."""
    more: Any = {"changes_output": True, "verify": _keeps_rows_and_ties}
    return toggle(_resize, None, locals(), "transformers-resize", **more)


def _keep_up(model: Any, method: str) -> None:
    if method.startswith("set_"):
        getattr(model, method)(getattr(model, method.replace("set_", "get_"))())
    else:
        getattr(model, method)()


def upkeep(method: str = "post_init", **options: Any) -> Toggle:
    """Calls a method that must leave a finished model as it is, such as `post_init`, `tie_weights`
    or `resize_token_embeddings` with no size. A setter is given what its getter returns."""
    return toggle(_keep_up, None, locals())


def map_of_blocks(model: Any, device: Any, blocks: str, rest: str) -> dict[str, Any]:
    """Places the last list of blocks, which in a model with two is the decoder's."""
    paths = [*blocks_of(model)]
    last = [path for path in paths if path.rpartition(".")[0] == paths[-1].rpartition(".")[0]]
    return device_map_for(model, device, dict.fromkeys(last, blocks), rest)


def _load_with_a_map(model: Any, device: Any, tmp_path: Any, blocks: str, rest: str) -> Any:
    model.save_pretrained(tmp_path / "saved")
    places = map_of_blocks(model, device, blocks, rest)
    return type(model).from_pretrained(
        tmp_path / "saved", device_map=places, offload_folder=tmp_path / "offloaded"
    )


def follows_the_map(model: Any, device: Any, entered: Any, blocks: str) -> None:
    """An adapter that comes later may keep its own weights on the accelerator."""
    last = [*blocks_of(model).values()][-1]
    if device.type != "cpu" and (entered is None or last in entered):
        due = "meta" if place_for(blocks, device) in ("cpu", "disk") else device.type
        found = {w.device.type for name, w in last.named_parameters() if "lora_" not in name}
        assert found == {due}, f"the last block's weights are on {found}, not on {due}"


def device_map(blocks: str = "cpu", rest: str = "name", **options: Any) -> Toggle:
    """Saves the model, and loads it with a map that has those places for its blocks and the rest.

    A place is "cpu", "disk", or "name" for the accelerator. It is one-way.
    """
    more = {"moves": True, "wraps": True, "rebuilds": True, "trains": False}
    return toggle(
        _load_with_a_map, None, locals(), "transformers-map", verify=follows_the_map, **more
    )


def _offload_its_own_way(model: Any, device: Any) -> None:
    if device.type == "cpu":
        raise Declined("this needs an accelerator")
    method_of(model, "", "enable_cpu_offload")(device.index)


def own_offload(**options: Any) -> Toggle:
    """Calls `enable_cpu_offload`, which a model of several stages may have. It is one-way."""
    more = {"moves": True, "trains": False}
    return toggle(_offload_its_own_way, None, locals(), "own-offload", **more)


def _only_drop_outputs(model: Any) -> None:
    Capture(model, asks=False)


def _captures_rightly(model: Any, handle: Any, entered: Any) -> None:
    complaint, handle.complaint = handle.complaint, ""
    assert not complaint, complaint


def captured_outputs(**options: Any) -> Toggle:
    """Each forward also asks for hidden states, attentions and router logits. They must be there,
    once each, and be what a plain hook sees. The other results must stay as they are."""
    # transformers leaves its capturing hooks on the model, by design.
    more = {"reference": _only_drop_outputs, "verify": _captures_rightly, "leaves": ["hooks"]}
    return toggle(Capture, remove_handle, locals(), "captured-outputs", **more)


def _add_extra_adapter(model: Any, targets: Any, copied: Any) -> None:
    from peft import LoraConfig

    config = LoraConfig(
        r=2, target_modules=targets, init_lora_weights=False, modules_to_save=copied
    )
    modes = modes_of(model)
    model.add_adapter(config, "extra")
    give_modes_back(model, modes)


def _delete_extra_adapter(model: Any) -> None:
    model.delete_adapter("extra")
    check_deleted(model, "extra")


def adapter(
    targets: Sequence[str] | None = None,
    copied: Sequence[str] | None = None,
    always_runs: bool = False,
    **options: Any,
) -> Toggle:
    """Adds a LoRA with the model's own `add_adapter`. It trains copies of `copied` too."""
    # Adding an adapter freezes the other weights, and nothing says that deleting it thaws them.
    more = {"changes_output": True, "leaves": ["requires_grad"], "verify": LORA_CHECKS}
    settings = locals() | {"adapter": "extra"}
    return toggle(_add_extra_adapter, _delete_extra_adapter, settings, "adding-adapter", **more)
