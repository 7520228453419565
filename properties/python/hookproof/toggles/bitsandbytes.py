"""A toggle for bitsandbytes' quantisation."""

import functools
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import Declined, models_in
from hookproof.toggles._quantising import imitate, layers_to_quantise

# Its 8-bit product also rounds the inputs and the result.
RTOLS = {"int8": 0.1, "nf4": 0.05}


def quantised_copy(layer: Any, kind: str) -> Any:
    """Also freezes the bias, which bitsandbytes converts in place to the type of each input."""
    import bitsandbytes as bnb

    if layer.bias is not None:
        layer.bias.requires_grad_(False)
    sizes = layer.in_features, layer.out_features, layer.bias is not None
    values, device = layer.weight.detach().to("cpu", copy=True), layer.weight.device
    if kind == "int8":
        made = bnb.nn.Linear8bitLt(*sizes, has_fp16_weights=False, device="meta")
        made.weight = bnb.nn.Int8Params(values, requires_grad=False).to(device)
    else:
        made = bnb.nn.Linear4bit(*sizes, values.dtype, quant_type=kind, device="meta")
        made.weight = bnb.nn.Params4bit(values, quant_type=kind, module=made).to(device)
    return made


def _quantise_with_bitsandbytes(model: Any, kind: str) -> list[Any]:
    """Each layer is converted in place, so that it keeps its hooks. peft looks for the mark."""
    layers = layers_to_quantise(model)
    if any(getattr(layer.forward, "__func__", None) is not type(layer).forward for layer in layers):
        raise Declined("something has replaced a layer's forward, and would call the plain one")
    for layer in layers:
        vars(layer).pop("forward", None)
        made = quantised_copy(layer, kind)
        layer.__class__, layer.weight = type(made), made.weight
        vars(layer).update(vars(made) | vars(layer))
    for part in models_in(model).values():
        setattr(part, f"is_loaded_in_{8 if kind == 'int8' else 4}bit", True)
    return layers


def _bitsandbytes_product(layer: Any, quantised: Any, given: Any) -> Any:
    """It has another kernel for training."""
    quantised.bias, quantised.training = layer.bias, layer.training
    return quantised.forward(given)


def _use_bitsandbytes_values(model: Any, kind: str) -> None:
    from bitsandbytes.functional import dequantize_4bit

    for layer in layers_to_quantise(model):
        quantised = quantised_copy(layer, kind)
        weight = quantised.weight
        if kind == "int8":
            values = weight.data * weight.SCB[:, None] / 127
        else:
            values = dequantize_4bit(weight.data, weight.quant_state)
        imitate(
            layer, values, functools.partial(_bitsandbytes_product, layer, quantised), RTOLS[kind]
        )


def _holds_integers(model: Any, handle: Any) -> None:
    for weight in (layer.weight for layer in handle):
        assert not weight.is_floating_point(), f"a weight is a tensor of {weight.dtype} again"


def quantize(kind: str = "int8", **options: Any) -> Toggle:
    """Quantises the linear layers, to the kind "int8" or "nf4". It is one-way.

    Such layers cannot load what they save, so nothing is saved while it is on.
    """
    if kind not in RTOLS:
        raise ValueError(f'the kind is {kind!r}. Give "int8" or "nf4".')
    return toggle(
        _quantise_with_bitsandbytes,
        None,
        locals(),
        "bitsandbytes",
        reference=_use_bitsandbytes_values,
        verify=_holds_integers,
        rtol=RTOLS[kind],
        saves=False,
        new_optimizer=True,
        kinds=["training"],
        _requires="bitsandbytes",
    )
