"""Helpers for torch.compile. Dynamo and AOTAutograd handle hooks, so Inductor is not used."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch._dynamo

from hookproof._libraries.torch.autograd_helpers import linear
from hookproof._statements.compile_helpers import Refused

SKIPS_GUARDS = torch._dynamo.config.skip_nnmodule_hook_guards


def begin() -> None:
    torch._dynamo.config.skip_nnmodule_hook_guards = SKIPS_GUARDS  # A `guard` line changes it.
    torch.set_grad_enabled(True)


def with_linear(net: Any, device: torch.device) -> Any:
    net.linear = linear(device, 2.0)
    return net


def compiled(given: Any, whole: bool) -> Any:
    torch.compiler.reset()
    return torch.compile(given, backend="aot_eager", fullgraph=whole)


@contextlib.contextmanager
def refusable() -> Iterator[None]:
    try:
        yield
    except (torch._dynamo.exc.Unsupported, torch._dynamo.exc.UserError) as error:
        raise Refused from error
