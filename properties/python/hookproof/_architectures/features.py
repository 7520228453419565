"""The toggles that apply to a model of any library."""

from dataclasses import replace
from typing import Any

from torch import nn

from hookproof._models.declaring import PLACING, REFUSALS, Toggles, given
from hookproof._models.training import for_training, quantisers
from hookproof.toggles import accelerate, peft, torch
from hookproof.toggles._places import parts_to_place

# The LoRA is scaled down, so that a deep model does not magnify the rounding of a merge.
LORA = {"r": 2, "lora_alpha": 1, "target_modules": "all-linear", "init_lora_weights": False}
# Whatever else peft raises on purpose as it adds an adapter says that it cannot adapt the model.
ADAPTER_REFUSALS = (*REFUSALS, ValueError)


def splits_of(model: Any) -> dict[str, dict[str, Any]]:
    """Returns each place at which a device map can split the model, the middle first.

    The last choices put the parts on the devices in turns. Any two parts that are near each other
    are apart in one of those, so a sweep needs no others, and shrinking then finds the split.
    """
    paths = [part[0] for part in parts_to_place(model)]
    middle = max(len(paths) // 2, 1)
    places = {"middle": {"at": middle}}
    places |= {paths[at]: {"at": at} for at in range(1, len(paths)) if at != middle}
    turns = [size for size in (2, 1) if len(paths) > 4]
    return places | {f"turns-of-{size}": {"at": size, "in_turns": True} for size in turns}


def placings(model: Any) -> Toggles:
    toggles = {"moved": torch.moved(**PLACING)}
    toggles |= given("accelerate", offload=accelerate.cpu_offload(saves=False, **PLACING))
    if hasattr(model, "_no_split_modules"):
        # Offloading less only takes faults away, so this one needs no other split. Only
        # transformers can save such a model.
        with_cpu = accelerate.split("cpu", saves=hasattr(model, "config_class"), **PLACING)
        with_other = accelerate.split("other", options={"at": splits_of(model)}, **PLACING)
        toggles |= given("accelerate", device_map=with_cpu, two_devices=with_other)
    return toggles


def adapters(model: Any, calls: list[str]) -> Toggles:
    if not any(isinstance(m, nn.Linear) or hasattr(m, "nf") for m in model.modules()):
        return {}
    # The model stays frozen afterwards, and torch multiplies by a frozen weight in another way.
    more: Any = {
        "leaves": ["requires_grad"],
        "rtol": 5e-4,
        "refusal": ADAPTER_REFUSALS,
        "calls": calls,
    }
    merged = peft.merged(rtol=2e-3, calls=calls, excludes=["placing"])
    lora = given("peft", lora=peft.adapter("LoraConfig", LORA, **more))
    return lora | {"merge": merged}


def with_training(model: Any, calls: list[str], toggles: Toggles) -> Toggles:
    """Puts the toggles for training round the others, in the order of a usual stack."""
    has_layers = any(type(module) is nn.Linear for module in model.modules())
    first = quantisers(calls=calls) if has_layers else {}
    every = first | toggles | for_training("placing", "cast", calls=calls)
    # A deep model magnifies FSDP's rounding errors, and some gradients are nothing else.
    return {
        name: replace(toggle, rtol=2e-3, atol=1e-6) if name == "fsdp" else toggle
        for name, toggle in every.items()
    }
