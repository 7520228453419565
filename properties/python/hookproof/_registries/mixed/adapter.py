"""diffusers and accelerate on the same modules. Both work by replacing `forward`."""

from typing import ClassVar

from hookproof._registries.accelerate.adapter import Accelerate
from hookproof._registries.diffusers.adapter import Diffusers


class Mixed(Diffusers):
    second = Accelerate
    dialect: ClassVar = {**Diffusers.dialect, "edits": Accelerate.dialect["edits"]}
