"""accelerate's `Accelerator`, which prepares a model and its optimizer for training."""

import functools
import os
import weakref
from collections.abc import Iterator
from typing import Any, ClassVar
from unittest import mock

from hookproof._network.declaration import Toggle
from hookproof._network.loop import Loop
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import Declined
from hookproof.toggles._parallel import (
    decline_a_second_wrapper,
    hide_quantised_weights,
    reaching_ddp,
    unwrap_ddp,
)
from hookproof.toggles._precision import COARSE_RTOL, computes_in

TYPES = {"bf16": "bfloat16"}


def forget_the_accelerator() -> None:
    """accelerate keeps one state for the whole process, and documents this way to reset it."""
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


class Prepared(Loop):
    # Those that are on, in any model. A copy is made without `__init__`.
    in_use: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()

    def __new__(cls, *arguments: Any) -> "Prepared":
        cls.in_use.add(made := super().__new__(cls))
        return made

    def __init__(self, model: Any, device: Any, mixed_precision: str, arguments: Any) -> None:
        import torch.distributed as dist
        from accelerate import Accelerator, DistributedDataParallelKwargs

        ranks, rank = (dist.get_world_size(), dist.get_rank()) if dist.is_initialized() else (1, 0)
        # A launcher would set these.
        launched = {
            "WORLD_SIZE": ranks,
            "LOCAL_WORLD_SIZE": ranks,
            "RANK": rank,
            "LOCAL_RANK": rank,
            "OMP_NUM_THREADS": 1,
        }
        forget_the_accelerator()
        with mock.patch.dict(
            os.environ, {name: str(value) for name, value in launched.items()} if ranks > 1 else {}
        ):
            self.accelerator = Accelerator(
                cpu=device.type == "cpu",
                device_placement=False,
                mixed_precision=mixed_precision,
                kwargs_handlers=[DistributedDataParallelKwargs(**arguments or {})],
            )
            self.model = self.accelerator.prepare(model)
        self.is_wrapped = self.model is not model
        if self.is_wrapped:
            self.model.__class__, self.model.training = reaching_ddp(), model.training
        self.ranks, self.forward = ranks, vars(model).get("forward")

    def prepare(self, optimizer: Any) -> Any:
        return self.accelerator.prepare(optimizer)


def _prepare(model: Any, device: Any, mixed_precision: str, arguments: Any) -> Loop:
    import torch.distributed as dist

    if dist.is_initialized() and dist.get_world_size() > 1:
        decline_a_second_wrapper(model)
        hide_quantised_weights(model)
    return Prepared(model, device, mixed_precision, arguments)


def _unprepare(model: Any, handle: Any, unwraps: bool) -> Any:
    inner = model.module if handle.is_wrapped else model
    is_lowered = "_original_forward" in vars(inner)
    if is_lowered and not unwraps and vars(inner).get("forward") is not handle.forward:
        raise Declined("something else has replaced the model's forward since")
    model = unwrap_ddp(model) if handle.is_wrapped else model
    if unwraps:
        model = handle.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    elif is_lowered:
        model.forward = vars(model).pop("_original_forward")
    vars(model).pop("_is_accelerate_prepared", None)  # `prepare` would pass over the model.
    Prepared.in_use.discard(handle)
    if not Prepared.in_use:
        forget_the_accelerator()
    return model


def forward_in(dtype: str, device: Any, forward: Any, *args: Any, **kwargs: Any) -> Any:
    import torch
    from torch.utils._pytree import tree_map_only

    lower = getattr(torch, dtype)
    with torch.autocast(device.type, lower):
        output = forward(*args, **kwargs)
    return tree_map_only(torch.Tensor, lambda x: x.float() if x.dtype == lower else x, output)


def _prepare_by_hand(model: Any, device: Any, mixed_precision: str) -> Any:
    lowered = functools.partial(forward_in, TYPES[mixed_precision], device, model.forward)
    model.forward = functools.update_wrapper(lowered, model.forward)
    return model


def _is_prepared(
    model: Any, handle: Any, calls_model: bool, mixed_precision: str
) -> Iterator[None]:
    is_trained = any(weight.requires_grad for weight in model.parameters())
    assert handle.is_wrapped or handle.ranks == 1 or not is_trained, "the model is not under DDP"
    yield from computes_in(model, calls_model, TYPES.get(mixed_precision))


def prepare(
    mixed_precision: str = "no", arguments: Any = None, unwraps: bool = False, **options: Any
) -> Toggle:
    """Passes the model and the optimizer through `Accelerator.prepare`. On several ranks that wraps
    the model in DDP, which gets the `arguments`. `mixed_precision` is "no" or "bf16".

    `disable` puts the model's forward back, or with `unwraps` leaves that to `unwrap_model`.
    """
    if mixed_precision not in ("no", *TYPES):
        raise ValueError(f'mixed_precision is {mixed_precision!r}. Give "no" or "bf16".')
    more: dict[str, Any] = {"wraps": True, "verify": _is_prepared, "kinds": ["training"]}
    if mixed_precision != "no":
        more |= {"reference": _prepare_by_hand, "coarse_rtol": COARSE_RTOL, "loads": True}
    return toggle(_prepare, _unprepare, locals(), "accelerate-prepare", **more)
