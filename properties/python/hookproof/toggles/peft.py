"""Toggles for LoRA with peft."""

from collections.abc import Sequence
from typing import Any

from hookproof._networks.declaration import Toggle
from hookproof.toggles._making import toggle


def _add_lora(model: Any, targets: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    # A default LoRA starts at zero, and would change no result.
    config = LoraConfig(r=rank, target_modules=targets, init_lora_weights=False)
    return get_peft_model(model, config).train(model.training)


def _unload(model: Any) -> Any:
    return model.unload()


def lora(targets: str | Sequence[str] | None = None, rank: int = 2, **options: Any) -> Toggle:
    """Wraps the model in a PeftModel, and unloads it again. peft knows many models' targets."""
    defaults = {"changes_output": True, "wraps": True}
    return toggle([_add_lora, _unload], {"targets": targets, "rank": rank}, defaults, options)


def _merge(model: Any) -> None:
    model.merge_adapter()


def _unmerge(model: Any) -> None:
    model.unmerge_adapter()


def merged(lora: str = "lora", **options: Any) -> Toggle:
    """Merges the LoRA of the toggle of that name into the weights, which must keep the results."""
    defaults = {"needs": [lora], "trains": False, "saves": False, "rtol": 1e-4}
    return toggle([_merge, _unmerge], {}, defaults, options)


def _switch_off(model: Any) -> None:
    model.disable_adapter_layers()


def _switch_on(model: Any) -> None:
    model.enable_adapter_layers()


def disabled(lora: str = "lora", **options: Any) -> Toggle:
    """Switches the LoRA of the toggle of that name off for a while, which must give no LoRA."""
    defaults = {"needs": [lora], "trains": False, "reference": _unload}
    return toggle([_switch_off, _switch_on], {}, defaults, options)
