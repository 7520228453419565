"""Trees of layers whose weights are large enough to be counted on a device, and their toggles."""

from collections.abc import Iterator
from typing import Any

import accelerate
import torch
from torch import nn

from hookproof._libraries.accelerate.feature_helpers import *  # noqa: F403
from hookproof._libraries.accelerate.feature_helpers import placing
from hookproof._networks.shipped_helpers import copies_of, noise

STAGE_WIDTH = 128
STAGE_BYTES = 4 * STAGE_WIDTH * STAGE_WIDTH


class Stage(nn.Module):
    """Applies its children, and then each weight that it holds."""

    def __init__(self, *children: nn.Module, has_weight: bool = True) -> None:
        super().__init__()
        if has_weight:
            self.weight = nn.Parameter(torch.randn(STAGE_WIDTH, STAGE_WIDTH) / STAGE_WIDTH**0.5)
        for index, child in enumerate(children):
            self.add_module(f"c{index}", child)

    def forward(self, x: Any, route: str = "") -> Any:
        if route == "reentered" and not self._modules:
            x = self(x).to(x.device)
        children: list[Any] = [*self._modules.values()]
        for child in {"reversed": children[::-1], "short": children[::2]}.get(route, children):
            x = child(x, route).to(x.device)
        for weight in self._parameters.values():
            x = nn.functional.linear(x, weight).tanh()  # type: ignore[arg-type]
        return x


def make_stages(kind: str) -> Any:
    first, second, inner = Stage(), Stage(), Stage()
    holder = Stage(inner, has_weight=kind != "tied")
    root = Stage(first, second, holder, Stage(), *[first] * (kind == "tied"), has_weight=False)
    if kind == "tied":
        root.tied, holder.tied = second.weight, inner.weight
    if kind == "twice-named":
        first.again = first.weight
    return root.eval()


def along(route: str) -> Any:
    return lambda model, device: model(noise(device, 0, 1, STAGE_WIDTH), route)


def dispatch_stages(model: Any, device: Any, spelling: str, layout: str, to: Any) -> dict[str, Any]:
    """`mixed` names the same device in another way for every second child, and `split` another."""
    main = {"device": device, "index": device.index, "type": device.type}[spelling]
    apart = device if spelling == "index" else device.index
    if layout == "split":
        apart = torch.device(device.type, 1 % torch.get_device_module(device).device_count())
    places = {"": to or main}
    if layout != "whole":
        places = {name: apart if i % 2 else to or main for i, name in enumerate(model._modules)}
        places |= dict.fromkeys(model._parameters, to or main)
    weights = model.state_dict() if to else None
    accelerate.dispatch_model(model, places, main, weights, force_hooks=True)
    return {"device": device}


def weights_on(device: Any) -> int:
    return int(torch.get_device_module(device).memory_allocated(device)) // STAGE_BYTES


def keep_stages(model: Any, device: Any, spelling: str, layout: str) -> dict[str, Any]:
    distinct, before = len([*model.parameters()]), weights_on(device)
    dispatch_stages(model, device, spelling, layout, None)
    return {"distinct": distinct, "copies": weights_on(device) - before}


def offload_stages(model: Any, device: Any, spelling: str, layout: str) -> dict[str, Any]:
    return dispatch_stages(model, device, spelling, layout, "cpu")


def keeps_one_copy(model: Any, handle: Any, is_alone: bool) -> None:
    for name, weight in model.named_parameters(remove_duplicate=False) if is_alone else ():
        assert not weight.is_cpu, f"{name} is still on the host"
    assert handle["copies"] <= handle["distinct"], "a tied weight is on one device twice"


def loads_few_weights(model: Any, handle: Any, is_alone: bool) -> Iterator[None]:
    """Only the root, a stage and that stage's child run at once, and they hold two weights."""
    device = handle["device"]
    backend = torch.get_device_module(device)
    backend.reset_peak_memory_stats(device)
    before = weights_on(device)
    yield
    loaded = backend.max_memory_allocated(device) // STAGE_BYTES - before
    left = weights_on(device) - before
    # On CUDA, a first call also allocates workspaces, each as large as many weights.
    if is_alone and left < 8:
        assert loaded <= 2, f"the call loaded {loaded} weights at once, where two are enough"
        assert left <= 0, f"the call left {left} more weights on the device"


STAGES = copies_of(make_stages, "plain")
TIED_STAGES = copies_of(make_stages, "tied")
TWICE_NAMED = copies_of(make_stages, "twice-named")
IN_ORDER = along("")
REVERSED = along("reversed")
SHORT = along("short")
REENTERED = along("reentered")

SPELLINGS = {"spelling": ["device", "index", "type"]}
ON_ONE_DEVICE = SPELLINGS | {"layout": ["whole", "mixed"]}
ON_ANY_DEVICE = SPELLINGS | {"layout": ["whole", "mixed", "split"]}
RESIDENT: dict[str, Any] = {"verify": keeps_one_copy, "kinds": ("placing",)}
KEEP_STAGES = placing(keep_stages, ON_ANY_DEVICE, **RESIDENT)
OFFLOAD_STAGES = placing(offload_stages, ON_ANY_DEVICE, verify=loads_few_weights)
# accelerate warns that a tie cannot span two devices.
KEEP_TIED_STAGES = placing(keep_stages, ON_ONE_DEVICE, **RESIDENT)
OFFLOAD_TIED_STAGES = placing(offload_stages, ON_ONE_DEVICE, verify=loads_few_weights)
