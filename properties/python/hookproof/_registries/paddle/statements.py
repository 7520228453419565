"""Paddle's part of the autograd and compile lines."""

import os
import sys
from typing import Any, ClassVar

import paddle
from paddle import nn
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.symbolic.compile_cache import CompileSIRCache

from hookproof._statements.autograd import Autograd
from hookproof._statements.compiled import Compiled
from hookproof._statements.lines import Line, Module, Performer


class InPaddle(Performer):
    def __init__(self, modules: list[Module], device: Any) -> None:
        os.environ["TRANSLATOR_DISABLE_NEW_ERROR"] = "1"  # Keeps an error's first line useful.
        paddle.disable_static()
        paddle.set_grad_enabled(True)
        super().__init__(modules, device)

    def leaf(self, value: float) -> Any:
        return paddle.to_tensor([[value]], dtype="float64", place=self.device, stop_gradient=False)

    def linear(self, weight: float) -> Any:
        layer = nn.Linear(1, 1, bias_attr=False)
        constant = nn.initializer.Constant(weight)
        layer.weight = layer.create_parameter([1, 1], dtype="float64", default_initializer=constant)
        return layer

    def clear_gradient(self, tensor: Any) -> None:
        tensor.clear_gradient()


class PaddleAutograd(InPaddle, Autograd):
    """Paddle has no backward hooks on a Layer, no saving on the host, and no guard on packing."""

    dialect = (
        "scopes-do-not-nest",
        "adding-is-live",
        "removal-is-live",
        "view-hooks-stay-behind",
        "change-consumes-view",
    )
    saved_tensors_hooks = paddle.autograd.saved_tensors_hooks

    def inplace(self, line: Line) -> None:
        self.tensor(line).scale_(2.0)


class PaddleCompiled(InPaddle, Compiled):
    """to_static uses the AST route for a whole graph, and otherwise SOT."""

    dialect = ("whole-traces-once", "whole-refuses-taps")
    base = nn.Layer
    registers: ClassVar = {"pre": "register_forward_pre_hook", "post": "register_forward_post_hook"}

    def is_refusal(self, error: Exception) -> bool:
        if isinstance(error, AssertionError):
            return "only can be called by `paddle.Tensor` in dynamic graph mode" in str(error)
        untranslatable = paddle.jit.dy2static.utils.Dygraph2StaticException
        return isinstance(error, NotImplementedError | untranslatable)

    def compiled(self, given: Any, whole: bool) -> Any:
        # SOT caches translations by code object alone. An earlier program's translation would run
        # with that program's globals, and a function with 20 of them is silently left uncompiled.
        OpcodeExecutorCache().clear()
        CompileSIRCache().clear()
        return paddle.jit.to_static(given, full_graph=whole)

    def evaluate(self, line: Line) -> None:
        try:
            super().evaluate(line)
        finally:
            # A trace that raises leaves its parameters on record under the address of its program.
            # A later program that happens to get the same address would be run with them.
            if records := sys.modules.get("paddle.jit.dy2static.parameter_recorder"):
                records._global_parameter_recorder.__init__()
                records._global_inplace_map.__init__()


PERFORMERS = (PaddleAutograd, PaddleCompiled)
