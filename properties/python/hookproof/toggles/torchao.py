"""A toggle for torchao's quantisation."""

from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import layers_to_quantise


def _quantise_with_torchao(model: Any, kind: Any) -> list[Any]:
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    layers = layers_to_quantise(model)
    # By default torchao also lowers the precision of every product in the process.
    config = Int8WeightOnlyConfig(version=2, set_inductor_config=False) if kind == "int8" else kind
    for layer in layers:
        quantize_(layer, config)
    return layers


def _use_torchaos_values(model: Any, kind: Any) -> None:
    import torch

    for layer in _quantise_with_torchao(model, kind):
        layer.weight = torch.nn.Parameter(layer.weight.dequantize(), requires_grad=False)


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
        rtol=1e-4,  # torchao scales after the product, and the reference before it.
        new_optimizer=True,
        kinds=["training"],
        _requires="torchao",
    )
