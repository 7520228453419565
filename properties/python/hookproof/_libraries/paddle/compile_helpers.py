"""Helpers for Paddle's to_static, which uses the AST route for a whole graph and otherwise SOT."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import paddle
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.symbolic.compile_cache import CompileSIRCache

from hookproof._libraries.paddle.autograd_helpers import linear
from hookproof._statements.compile_helpers import Refused


def begin() -> None:
    os.environ["TRANSLATOR_DISABLE_NEW_ERROR"] = "1"  # Keeps an error's first line useful.
    paddle.disable_static()
    paddle.set_grad_enabled(True)


def with_linear(net: Any, device: str) -> Any:
    net.linear = linear(device, 2.0)
    return net


def compiled(given: Any, whole: bool) -> Any:
    # SOT caches translations by code object alone. An earlier program's translation would run with
    # that program's globals, and a function with 20 translations is silently left uncompiled.
    OpcodeExecutorCache().clear()
    CompileSIRCache().clear()
    return paddle.jit.to_static(given, full_graph=whole)


def forget_failed_traces() -> None:
    """A trace that raises leaves its parameters on record under the address of its program.

    A later program that happens to get the same address would be run with them.
    """
    if records := sys.modules.get("paddle.jit.dy2static.parameter_recorder"):
        records._global_parameter_recorder.__init__()
        records._global_inplace_map.__init__()


@contextlib.contextmanager
def refusable() -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, paddle.jit.dy2static.utils.Dygraph2StaticException) as error:
        raise Refused from error
    except AssertionError as error:
        if "only can be called by `paddle.Tensor` in dynamic graph mode" not in str(error):
            raise
        raise Refused from error
    finally:
        forget_failed_traces()
