"""diffusers and accelerate on the same modules. Both work by replacing `forward`."""

from typing import ClassVar

from hookproof._subjects.accelerate import Accelerate
from hookproof._subjects.diffusers import Diffusers


class Mixed(Diffusers):
    second = Accelerate
    dialect: ClassVar = {**Diffusers.dialect, "edits": Accelerate.dialect["edits"]}
