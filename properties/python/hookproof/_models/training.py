"""The toggles for training, which the libraries' networks and the architectures share."""

from typing import Any

from hookproof._models.declaring import Toggles, given
from hookproof.toggles import accelerate, bitsandbytes, torch, torchao

# A quantised weight cannot be added to, cast, joined or masked.
QUANTISING: dict[str, Any] = {
    "kinds": ["training", "quantising"],
    "excludes": ["quantising", "merge", "cast", "fuse", "prune", "weight-norm"],
}
# Many models leave some weight unused in a call, which DDP has to be told.
UNUSED = {"find_unused_parameters": True}
PRECISIONS = {"bfloat16": {}, "scaled-float16": {"dtype": "float16", "scaler": True}}


def adamw(model: Any) -> Any:
    from torch.optim import AdamW

    return AdamW(model.parameters(), foreach=False)


def quantisers(**more: Any) -> Toggles:
    """These come first in a stack."""
    # Its layers keep their own references to their weights, so the model cannot be moved.
    unmoved: dict[str, Any] = {"excludes": [*QUANTISING["excludes"], "placing", "groups"]}
    return {
        "torchao": torchao.quantize(**QUANTISING | more),
        "bitsandbytes": bitsandbytes.quantize(**QUANTISING | unmoved | more),
    }


def for_training(*others: str, **more: Any) -> Toggles:
    """These come last in a stack. Those that spread the model over ranks exclude the `others`."""
    spreading: Any = {
        "kinds": ["training", "spreading"],
        "excludes": ["spreading", *others],
        **more,
    }
    prepare = accelerate.prepare("bf16", UNUSED, synchronises=True, **spreading)
    return {
        "autocast": torch.autocast(options={"type": PRECISIONS}, **more),
        "ddp": torch.ddp(**UNUSED, **spreading),
        **given("torch 2.6", fsdp=torch.fsdp(**spreading)),
        **given("accelerate 1.0", prepare=prepare),
    }
