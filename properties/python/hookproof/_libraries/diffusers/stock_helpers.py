"""Helpers for diffusers' stock-hook lines: its own transformers, tiny and randomly initialised."""

import contextlib
import copy
import functools
import tempfile  # noqa: F401
from collections.abc import Callable, Iterator
from typing import Any

import diffusers
import torch
from diffusers import FluxTransformer2DModel, WanTransformer3DModel
from torch import nn

from hookproof._libraries.diffusers.device_helpers import *  # noqa: F403
from hookproof._statements.stock_helpers import *  # noqa: F403
from hookproof._statements.stock_helpers import Refused, checked, enter, generate, noise, step_input

diffusers.utils.logging.set_verbosity_error()


@functools.cache
def template(kind: str) -> nn.Module:
    torch.manual_seed(0)
    sizes = {"num_layers": 4, "num_attention_heads": 1, "attention_head_dim": 12, "in_channels": 4}
    net: nn.Module = (
        FluxTransformer2DModel(
            **sizes,
            num_single_layers=1,
            joint_attention_dim=8,
            pooled_projection_dim=8,
            axes_dims_rope=(4, 4, 4),
        )
        if kind == "flux"
        else WanTransformer3DModel(
            **sizes, out_channels=4, text_dim=8, freq_dim=8, ffn_dim=16, rope_max_seq_len=8
        )
    )
    return net.eval()


def watched(name: str, module: nn.Module) -> Callable[..., object]:
    """Wraps the module's own forward, inside all hooks, to record its run and check its weight."""
    forward = module.forward
    on_path = name.rpartition(".")[2].isdigit() and name.count(".") == 1
    on_path = on_path or name.endswith((".attn", ".attn1"))

    @functools.wraps(forward)
    def reporting(*args: Any, **kwargs: Any) -> object:
        if on_path:
            enter(name.replace("transformer_", "").replace("blocks.", ""))
        for weight in list(module.parameters(recurse=False))[: len(args[:1])]:
            checked(name, weight, args[0])
        return forward(*args, **kwargs)

    return reporting


def build(kind: str) -> nn.Module:
    # This fills uninitialised memory with NaN, so that reading it has a repeatable result.
    torch.use_deterministic_algorithms(True, warn_only=True)
    net = copy.deepcopy(template(kind))
    for name, module in list(net.named_modules())[1:]:
        module.forward = watched(name, module)
    return net


def run(net: Any, where: torch.device, **options: Any) -> None:
    """Runs one generation in the way that a pipeline does."""

    def call(step: int, branch: str) -> torch.Tensor:
        inputs = {"encoder_hidden_states": noise(len(branch), 1, 4, 8), "timestep": torch.ones(1)}
        if isinstance(net, FluxTransformer2DModel):
            inputs["hidden_states"] = step_input(step, branch, 1, 4, 4)
            inputs["pooled_projections"] = noise(0, 1, 8)
            inputs["img_ids"] = inputs["txt_ids"] = torch.zeros(4, 3)
        else:
            inputs["hidden_states"] = step_input(step, branch, 1, 4, 1, 4, 4)
        with net.cache_context(branch):
            output: torch.Tensor = net(**{k: v.to(where) for k, v in inputs.items()}).sample
        return output

    try:
        generate(call, **options)
    finally:
        net._reset_stateful_cache()


@contextlib.contextmanager
def refusable() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise Refused from error


def warm_up(device: torch.device) -> None:
    """Allocates the device's workspaces now, so that they are not mistaken for a leak later."""
    for kind in ("flux", "wan"):
        run(build(kind).to(device), device)
