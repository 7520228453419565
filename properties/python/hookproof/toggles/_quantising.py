"""What the toggles of the quantisers share."""

from collections.abc import Callable
from typing import Any

from hookproof.toggles._modules import Declined, modules_of


def layers_to_quantise(model: Any) -> list[Any]:
    """Returns each plain linear layer that is no part of an adapter."""
    import torch

    for _, module in modules_of(model):
        hooks = getattr(vars(module).get("_diffusers_hook"), "hooks", ())
        if "_hf_hook" in vars(module) or "group_offloading" in hooks:
            raise Declined("an offloader holds the weights, so they must be quantised before it")
    found = [
        layer
        for path, layer in modules_of(model)
        if type(layer) is torch.nn.Linear and "lora_" not in path
        if type(layer._parameters.get("weight")) is torch.nn.Parameter and layer.weight.numel()
    ]
    if not found:
        raise Declined("the model has no linear layer to quantise")
    return found


def imitate(layer: Any, values: Any, product: Callable[[Any], Any], rtol: float) -> None:
    """Makes a layer the reference for a quantised one: a plain layer with the dequantised `values`.

    It goes on with the quantiser's `product` of its input wherever that is within `rtol` of its
    own. So each layer's error is judged alone, and a deep model cannot magnify the rounding.
    """
    import torch

    def round_alike(layer: Any, args: Any, named: Any, plain: Any) -> Any:
        if not plain.numel():
            return plain
        given = args[0] if args else named["input"]
        rounded = product(given.reshape(-1, layer.in_features)).reshape(plain.shape).clone()
        allowed = max(rtol, 4 * torch.finfo(plain.dtype).eps) * plain.abs().max()
        return rounded if (rounded - plain).abs().max() <= allowed else plain

    layer.weight = torch.nn.Parameter(values.to(layer.weight.dtype), requires_grad=False)
    layer.register_forward_hook(round_alike, prepend=True, with_kwargs=True)
