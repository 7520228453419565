"""Helpers for Paddle's autograd lines."""

import functools  # noqa: F401

import paddle
from paddle import nn
from paddle.autograd import saved_tensors_hooks  # noqa: F401


def leaf(device: str, value: float) -> paddle.Tensor:
    return paddle.to_tensor([[value]], dtype="float64", place=device, stop_gradient=False)


def linear(device: str, weight: float) -> nn.Layer:
    layer = nn.Linear(1, 1, bias_attr=False)
    constant = nn.initializer.Constant(weight)
    layer.weight = layer.create_parameter([1, 1], dtype="float64", default_initializer=constant)
    return layer


def clear(tensor: paddle.Tensor) -> None:
    tensor.clear_gradient()
