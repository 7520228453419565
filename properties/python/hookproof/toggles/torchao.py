"""A toggle for torchao's quantisation."""

import functools
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._quantising import imitate, layers_to_quantise

# torchao scales after the product, and a plain layer has the scale in its weight.
RTOL = 1e-4


def _quantise_with_torchao(model: Any, kind: Any) -> list[Any]:
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    layers = layers_to_quantise(model)
    # By default torchao also lowers the precision of every product in the process.
    config = Int8WeightOnlyConfig(version=2, set_inductor_config=False) if kind == "int8" else kind
    for layer in layers:
        quantize_(layer, config)
    return layers


def _torchaos_product(layer: Any, weight: Any, given: Any) -> Any:
    import torch

    return torch.nn.functional.linear(given, weight.to(given.device), layer.bias)


def _use_torchaos_values(model: Any, kind: Any) -> None:
    for layer in _quantise_with_torchao(model, kind):
        product = functools.partial(_torchaos_product, layer, layer.weight)
        imitate(layer, layer.weight.dequantize(), product, RTOL)


def _holds_torchaos_tensors(model: Any, handle: Any) -> None:
    """An offloader may keep a weight elsewhere between calls."""
    for weight in (layer.weight for layer in handle):
        is_quantised = type(weight).__module__.startswith("torchao")
        assert is_quantised or weight.is_meta, f"a weight is a plain tensor of {weight.dtype} again"


def quantize(kind: Any = "int8", **options: Any) -> Toggle:
    """Quantises the weights of the linear layers. `kind` is "int8", or one of torchao's
    configurations for weights alone. It is one-way."""
    if isinstance(kind, str) and kind != "int8":
        raise ValueError(f'the kind is {kind!r}. Give "int8", or a configuration of torchao\'s.')
    return toggle(
        _quantise_with_torchao,
        None,
        locals(),
        "torchao",
        reference=_use_torchaos_values,
        verify=_holds_torchaos_tensors,
        rtol=RTOL,
        new_optimizer=True,
        kinds=["training"],
        _requires="torchao",
    )
