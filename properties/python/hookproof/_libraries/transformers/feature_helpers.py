"""transformers' features as toggles, with checks that they do their job."""

from typing import Any

import torch
import transformers
from torch import nn

from hookproof._libraries.transformers.architecture_helpers import *  # noqa: F403
from hookproof._libraries.transformers.architecture_helpers import logits_of
from hookproof._networks.model_helpers import Refused
from hookproof._networks.shipped_helpers import Feature


def layers_of(model: Any) -> Any:
    """Returns the last list of blocks, which in a model with two is the decoder's."""
    lists = [m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == 2]
    return [
        each
        for each in lists
        if isinstance(each[0], transformers.modeling_layers.GradientCheckpointingLayer)
    ][-1]


def projections_in(module: Any, prefix: str = "") -> list[str]:
    """Returns the paths of the layers that an adapter can wrap, or has wrapped."""
    if hasattr(module, "base_layer") or getattr(module._parameters.get("weight"), "ndim", 0) == 2:
        return [prefix[:-1]]
    return [
        path
        for name, child in module.named_children()
        for path in projections_in(child, f"{prefix}{name}.")
    ]


def enable_checkpointing(model: Any, reentrant: bool) -> None:
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})


def disable_checkpointing(model: Any) -> None:
    model.gradient_checkpointing_disable()


def recomputes(model: Any, device: Any, is_alone: bool) -> None:
    if not is_alone:
        return
    entries: list[Any] = []
    part = next(layers_of(model)[0].children())
    part = part[0] if isinstance(part, nn.ModuleList) else part
    with part.register_forward_pre_hook(lambda *_: entries.append(True)), torch.enable_grad():
        logits_of(model.train(), device).sum().backward()
    model.eval().zero_grad()
    assert len(entries) == 2, f"a layer ran {len(entries)} times in one training step, not twice"


def enable_input_gradients(model: Any, removal: str) -> str:
    model.enable_input_require_grads()
    return removal


def disable_input_gradients(model: Any, handle: str) -> None:
    """Code that freezes one tower of a model switches this off on that tower."""
    inner = [
        m for m in model.modules() if isinstance(m, transformers.PreTrainedModel) and m is not model
    ]
    for part in inner if handle == "on-submodels" else [model]:
        if (
            hasattr(part, "_require_grads_hook")
            or hasattr(part, "_require_grads_hooks")
            or part is model
        ):
            part.disable_input_require_grads()


def embeddings_need_gradients(model: Any, device: Any, is_alone: bool) -> None:
    if is_alone:
        embeddings = model.get_input_embeddings()
        with torch.no_grad():
            output = embeddings(torch.zeros(1, 1, dtype=torch.long, device=device))
        assert output.requires_grad, "the embeddings' output needs no gradient"


def halve_output(module: Any, args: Any, output: Any) -> Any:
    return (output[0] / 2, *output[1:]) if isinstance(output, tuple) else output / 2


def add_steering(model: Any) -> Any:
    return layers_of(model)[0].register_forward_hook(halve_output)


def remove_steering(model: Any, handle: Any) -> None:
    handle.remove()


def is_tied(model: Any) -> bool:
    return model.get_input_embeddings().weight is model.get_output_embeddings().weight


def resize_embeddings(model: Any, size: int) -> tuple[Any, bool]:
    if not isinstance(model.get_output_embeddings(), nn.Linear) or any(
        w.is_meta for w in model.parameters()
    ):
        raise Refused("transformers resizes only plain layers that hold their weights")
    before = model.get_input_embeddings().weight.detach().clone(), is_tied(model)
    model.resize_token_embeddings(size, mean_resizing=False)
    return before


def keeps_rows_and_ties(model: Any, handle: Any, is_alone: bool, size: int) -> None:
    if is_alone:
        (rows, was_tied), weight = handle, model.get_input_embeddings().weight
        assert len(weight) == len(model.get_output_embeddings().weight) == size, "a size is wrong"
        assert torch.equal(weight[: len(rows)], rows[:size]), "the old tokens have other embeddings"
        assert is_tied(model) == was_tied, "the embeddings were tied or untied"


def initialise_again(model: Any) -> None:
    """This should leave alone every weight that is already initialised or tied."""
    model.post_init()


def offload_model(model: Any, device: Any) -> None:
    from accelerate import cpu_offload

    cpu_offload(model, device)


def stop_offloading(model: Any) -> None:
    from accelerate.hooks import remove_hook_from_submodules

    remove_hook_from_submodules(model)
    model.cpu()


def map_for(model: Any, device: Any, layout: str) -> dict[str, Any]:
    """Returns a device map that puts the last list of blocks, or all else, away from the device."""
    blocks = next(path for path, module in model.named_modules() if module is layers_of(model))
    device = str(device)  # safetensors takes a device's name, and not the object.
    inner, rest = {
        "blocks-on-host": ("cpu", device),
        "blocks-on-disk": ("disk", device),
        "rest-on-disk": (device, "disk"),
        "one-device": (device, device),
    }[layout]
    places = {f"{blocks}.{index}": inner for index in range(2)}
    for path, module in model.named_modules():
        if f"{blocks}.".startswith(f"{path}.".lstrip(".")) and path != blocks:
            tensors = [*module._modules, *module._parameters, *module._buffers]
            names = [
                f"{path}.{name}".lstrip(".")
                for name in tensors
                if getattr(module, name) is not None
            ]
            places |= {name: rest for name in names if not f"{blocks}.".startswith(f"{name}.")}
    return places


def load_with_a_map(model: Any, device: Any, tmp_path: Any, is_alone: bool, layout: str) -> Any:
    if not is_alone:
        raise Refused("loading gives a new model, which has none of the other toggles")
    model.save_pretrained(tmp_path / "saved")
    places = map_for(model, device, layout)
    return type(model).from_pretrained(
        tmp_path / "saved", device_map=places, offload_folder=tmp_path / "offloaded"
    )


def follows_the_map(model: Any, device: Any, is_alone: bool, layout: str) -> None:
    due = "meta" if layout.startswith("blocks") else device.type
    found = {weight.device.type for weight in layers_of(model).parameters()}
    assert found == {due} or not is_alone, f"the blocks' weights are on {found}, not on {due}"


def add_adapter(model: Any, copied: str) -> None:
    from peft import LoraConfig

    targets = projections_in(layers_of(model)[0])
    saved = None if copied == "nothing" else [copied]
    config = LoraConfig(
        r=2, target_modules=targets[:2], init_lora_weights=False, modules_to_save=saved
    )
    model.add_adapter(config, "extra")
    model.train(model.training)


def delete_adapter(model: Any) -> None:
    model.delete_adapter("extra")
    left = [name for name, _ in model.named_parameters() if ".extra." in name]
    assert not left, f"the model still has {left[0]}"


def placing(enable: Any, disable: Any = None, **more: Any) -> Feature:
    fixed: dict[str, Any] = {"trains": False, "registry": "accelerate", "requires": ("accelerate",)}
    return Feature(enable, disable, kinds=("placing",), excludes=("placing",), **fixed, **more)


# The gradients of a weight that is used twice may be added in another order.
CHECKPOINT = Feature(
    enable_checkpointing,
    disable_checkpointing,
    options={"reentrant": [False, True]},
    verify=recomputes,
    rtol=1e-5,
)
INPUT_GRADIENTS = Feature(
    enable_input_gradients,
    disable_input_gradients,
    options={"removal": ["on-the-model"]},
    verify=embeddings_need_gradients,
)
TOWER_GRADIENTS = Feature(
    enable_input_gradients,
    disable_input_gradients,
    options={"removal": ["on-the-model", "on-submodels"]},
)
STEER = Feature(add_steering, remove_steering, changes_output=True)
RESIZE = Feature(
    resize_embeddings, changes_output=True, options={"size": [16, 10]}, verify=keeps_rows_and_ties
)
# It would also initialise the layers that an adapter has added.
INITIALISE = Feature(initialise_again, excludes=("adapting", "placing"))
# `save_pretrained` fetches offloaded weights only for a model that has a device map.
OFFLOAD = placing(offload_model, stop_offloading, offloads="parameters", saves=False)
DEVICE_MAP = placing(
    load_with_a_map,
    moves=True,
    wraps=True,
    options={"layout": ["blocks-on-host", "blocks-on-disk", "rest-on-disk", "one-device"]},
    verify=follows_the_map,
)
ADAPTER = Feature(
    add_adapter,
    delete_adapter,
    changes_output=True,
    # Adding an adapter freezes the other weights, and nothing says that deleting it thaws them.
    leaves=("requires_grad",),
    options={"copied": ["nothing", "lm_head"]},
    kinds=("adapting",),
    requires=("peft",),
)
