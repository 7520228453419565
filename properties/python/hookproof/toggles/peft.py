"""Toggles for peft's adapters. `lora` is the name of the toggle that adds the first one."""

import contextlib
import copy
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import (
    Declined,
    check_deleted,
    give_modes_back,
    has_its_adapter,
    is_applied_to_each_weight,
    modes_of,
    remove_handle,
    runs_its_lora,
)
from hookproof.toggles.transformers import follows_the_map, map_of_blocks


def _add_lora(model: Any, targets: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as TARGETS

    kind = getattr(getattr(model, "config", None), "model_type", None)
    targets = targets or (None if kind in TARGETS else "all-linear")
    # A default LoRA starts at zero, and would change no result.
    config, modes = (
        LoraConfig(r=rank, target_modules=targets, init_lora_weights=False),
        modes_of(model),
    )
    return give_modes_back(get_peft_model(model, config), modes)


def _unload(model: Any) -> Any:
    return model.unload()


def _is_as_trainable_as_asked(model: Any, entered: Any) -> None:
    if entered is not None:
        return
    flags = [weight.requires_grad for weight in model.parameters()]
    with model.disable_adapter():
        pass
    afterwards = [weight.requires_grad for weight in model.parameters()]
    for weight, flag in zip(model.parameters(), flags, strict=True):
        weight.requires_grad = flag
    is_frozen = model.peft_config["default"].inference_mode
    assert any(flags) != is_frozen, "the adapter is not as trainable as it was asked to be"
    assert flags == afterwards, "switching it off and on changed what is trained"


def _adapting(enable: Any, settings: dict[str, Any]) -> Toggle:
    verify = (_is_as_trainable_as_asked, runs_its_lora, is_applied_to_each_weight)
    more = {"changes_output": True, "wraps": True, "verify": verify}
    return toggle(enable, _unload, settings, "peft-adapter adding-adapter", **more)


def lora(
    targets: str | Sequence[str] | None = None,
    rank: int = 2,
    always_runs: bool = False,
    **options: Any,
) -> Toggle:
    """Wraps the model in a PeftModel, and unloads it again. For a model whose targets peft does
    not know, the default is all linear layers."""
    return _adapting(_add_lora, locals())


def _add_adapter(model: Any, config: str, arguments: Any) -> Any:
    import peft

    modes = modes_of(model)
    return give_modes_back(peft.get_peft_model(model, getattr(peft, config)(**arguments)), modes)


def adapter(
    config: str, arguments: Mapping[str, Any], always_runs: bool = False, **options: Any
) -> Toggle:
    """Adds any adapter, by the name of its configuration in peft. It must not start at zero."""
    return _adapting(_add_adapter, locals())


def is_merged(model: Any, entered: Any) -> None:
    """Choosing the active adapter later undoes a merge, by design."""
    if entered is None:
        assert any(vars(m).get("merged_adapters") for m in model.modules()), "no layer is merged"


def merged(lora: str = "lora", **options: Any) -> Toggle:
    """Merges the adapter into the weights, which must keep the results."""
    more = {"needs": [lora], "trains": False, "saves": False, "rtol": 1e-4}
    ways = (lambda model: model.merge_adapter(), lambda model: model.unmerge_adapter())
    return toggle(*ways, locals(), "peft-merge", verify=is_merged, **more)


def disabled(lora: str = "lora", **options: Any) -> Toggle:
    """Switches the adapter off for a while, which must give the results of no adapter."""
    more = {"needs": [lora], "trains": False, "reference": _unload, "other_draws": True}
    ways = (lambda m: m.disable_adapter_layers(), lambda m: m.enable_adapter_layers())
    return toggle(*ways, locals(), "peft-off", **more)


def _add_another(model: Any, targets: Any, name: str = "other") -> None:
    """One model can hold only one type of adapter."""
    import peft

    first = model.peft_config["default"]
    targets = targets or first.target_modules
    if isinstance(first, peft.IA3Config):
        config = peft.IA3Config(
            target_modules=targets, feedforward_modules=[], init_ia3_weights=False
        )
    else:
        config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    modes = modes_of(model)
    model.add_adapter(name, config)
    give_modes_back(model, modes)


def _delete_another(model: Any) -> None:
    model.delete_adapter("other")
    check_deleted(model, "other")


def second_adapter(
    targets: Sequence[str] | None = None, lora: str = "lora", **options: Any
) -> Toggle:
    """Adds another LoRA or IA3, which must change nothing while it is not the active one."""
    more = {"needs": [lora], "verify": has_its_adapter}
    return toggle(
        _add_another, _delete_another, locals() | {"adapter": "other"}, "adding-adapter", **more
    )


def _uses_another(model: Any) -> None:
    assert model.active_adapters == ["other"], f"the active adapters are {model.active_adapters}"


def _choose_adapter(model: Any, name: str, trains_both: bool) -> None:
    model.set_adapter(name)
    for path, weight in model.named_parameters() if trains_both else ():
        weight.requires_grad |= bool({"default", "other"} & {*path.split(".")})


def switched(second: str = "second", trains_both: bool = False, **options: Any) -> Toggle:
    """Makes the second adapter the active one. peft documents that it becomes trainable, and the
    first one frozen. With `trains_both`, the first is made trainable again."""
    more = {"needs": [second], "changes_output": True, "leaves": ["requires_grad"]}
    ways = [functools.partial(_choose_adapter, name=name) for name in ("other", "default")]
    return toggle(ways[0], ways[1], locals(), "peft-switch", verify=_uses_another, **more)


def _adapters_of_rows(args: Any, kwargs: Any) -> list[str]:
    """ "__base__" is peft's name for no adapter."""
    batch = next(value for value in (*args, *kwargs.values()) if hasattr(value, "shape"))
    return [("default", "__base__", "other")[row % 3] for row in range(len(batch))]


def _name_the_adapters(model: Any, args: Any, kwargs: Any) -> Any:
    return args, kwargs | {"adapter_names": _adapters_of_rows(args, kwargs)}


def _mix_batches(model: Any) -> Any:
    config = model.peft_config["default"]
    if config.peft_type != "LORA" or config.use_dora or config.modules_to_save:
        raise Declined("peft mixes only plain LoRAs, which have copied the same modules")
    return model.register_forward_pre_hook(_name_the_adapters, with_kwargs=True)


def _rows_apart(model: Any, args: Any, kwargs: Any, output: Any) -> Any:
    import torch
    from torch.utils._pytree import tree_map, tree_map_only

    rows = []
    for row, name in enumerate(_adapters_of_rows(args, kwargs)):
        given = tree_map_only(torch.Tensor, lambda x, row=row: x[row : row + 1], (args, kwargs))  # type: ignore[misc]
        model.set_adapter("default" if name == "__base__" else name)
        with model.disable_adapter() if name == "__base__" else contextlib.nullcontext():
            rows.append(model.forward(*given[0], **given[1]))
    model.set_adapter("default")
    return tree_map(lambda *xs: torch.cat(xs) if getattr(xs[0], "ndim", 0) else xs[0], *rows)


def _run_rows_apart(model: Any) -> None:
    model.register_forward_hook(_rows_apart, with_kwargs=True, prepend=True)


def mixed_batches(second: str = "second", **options: Any) -> Toggle:
    """In a forward, the rows take the first adapter, none and the second in turn.

    Each must get what it would get alone. The call must not return a loss, which is a mean.
    """
    more = {
        "needs": [second],
        "trains": False,
        "rtol": 1e-4,
        "reference": _run_rows_apart,
        "other_draws": True,
    }
    return toggle(_mix_batches, remove_handle, locals(), "peft-mix", **more)


def _use_and_delete(model: Any, targets: Any, use: str) -> None:
    _add_another(model, targets, "passing")
    if use != "unused":
        model.merge_adapter(["passing"], safe_merge=use == "merged-safely")
    if use == "unmerged":
        model.unmerge_adapter()
    try:
        model.delete_adapter("passing")
    except ValueError:
        model.unmerge_adapter()
        model.delete_adapter("passing")
    model.unmerge_adapter()


def passing_adapter(
    use: str = "merged", targets: Sequence[str] | None = None, lora: str = "lora", **options: Any
) -> Toggle:
    """Adds an adapter and deletes it again, which must change nothing. In between it is "merged",
    "merged-safely", "unmerged" after a merge, or "unused". peft may ask for an unmerge first."""
    return toggle(_use_and_delete, None, locals(), needs=[lora], rtol=1e-4)


def lora_layers(model: Any) -> list[Any]:
    from peft.tuners.lora import LoraLayer

    return [m for m in model.modules() if isinstance(m, LoraLayer) and "default" in m.scaling]


def _set_scale(model: Any, factor: float) -> None:
    if factor != 1 and any(layer.merged for layer in lora_layers(model)):
        raise Declined("a merged adapter keeps the scale that it had")
    for layer in lora_layers(model):
        layer.set_scale("default", factor)


def _multiply_scale(model: Any, factor: float) -> None:
    for layer in lora_layers(model):
        layer.scaling["default"] *= factor


def scaled(factor: float = 0.5, lora: str = "lora", **options: Any) -> Toggle:
    """Sets the LoRA's scale to a multiple of what its configuration gives. It is one-way."""
    more = {"needs": [lora], "reference": _multiply_scale, "loads": True}
    return toggle(_set_scale, None, locals(), **more)


def _load_onto_a_map(model: Any, device: Any, tmp_path: Any, blocks: str) -> Any:
    from peft import PeftModel

    model.save_pretrained(tmp_path / "adapter")
    base = model.unload()
    base.save_pretrained(tmp_path / "base")
    given = {"offload_folder": str(tmp_path / "offloaded")}
    # peft drops the leading slash of a path that it writes to, and would fill the working folder.
    os.chdir(tmp_path.anchor)
    places = map_of_blocks(base, device, blocks, "name")
    base = type(base).from_pretrained(tmp_path / "base", device_map=places, **given)
    places = {f"base_model.model.{path}": place for path, place in places.items()}
    return PeftModel.from_pretrained(base, tmp_path / "adapter", device_map=places, **given)


def reloaded(blocks: str = "cpu", lora: str = "lora", **options: Any) -> Toggle:
    """Saves a model of transformers' and its adapter, and loads both as `device_map` does."""
    more = {"moves": True, "wraps": True, "rebuilds": True, "trains": False, "saves": False}
    return toggle(
        _load_onto_a_map,
        None,
        locals(),
        "peft-reload",
        needs=[lora],
        verify=follows_the_map,
        **more,
    )


def _add_mixture(model: Any, tmp_path: Any, targets: Any) -> Any:
    import peft

    experts = {name: str(tmp_path / name) for name in "01"}
    for folder in experts.values():
        _add_lora(type(model)(copy.deepcopy(model.config)), targets, 2).save_pretrained(folder)
    size = model.config.hidden_size
    config = peft.XLoraConfig(task_type="CAUSAL_LM", hidden_size=size, adapters=experts)
    return peft.get_peft_model(model, config).eval()


def mixture(targets: Sequence[str] | None = None, **options: Any) -> Toggle:
    """X-LoRA's mixture of two LoRAs, on a language model without `use_cache`. It is one-way."""
    return toggle(_add_mixture, None, locals(), changes_output=True, wraps=True, trains=False)
