"""Paddle's code for the autograd and compile lines."""

from typing import ClassVar

from hookproof._statements.autograd import Autograd, tensor
from hookproof._statements.compiled import Compiled
from hookproof._statements.emitter import Line

DEVICES = {"cpu": '"cpu"', "cuda": '"gpu"'}


class PaddleAutograd(Autograd):
    """Paddle has no backward hooks on a Layer, no saving on the host, and no guard on packing."""

    framework = "paddle"
    devices = DEVICES
    dialect = (
        "scopes-do-not-nest",
        "adding-is-live",
        "removal-is-live",
        "view-hooks-stay-behind",
        "change-consumes-view",
    )

    def inplace(self, line: Line) -> str:
        return f"{tensor(line)}.scale_(2.0)"


class PaddleCompiled(Compiled):
    framework = "paddle"
    devices = DEVICES
    dialect = ("whole-traces-once", "whole-refuses-taps")
    base = "paddle.nn.Layer"
    registers: ClassVar = {"pre": "register_forward_pre_hook", "post": "register_forward_post_hook"}
