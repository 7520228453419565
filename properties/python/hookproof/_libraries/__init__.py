"""The libraries that hookproof comes with, one folder for each.

A folder's `__init__.py` declares its subject as SUBJECT, and must not import the library itself.
docs/libraries.md has the evidence for each library's dialect.
"""

import importlib

from hookproof._shipped import Shipped

FOLDERS = (
    "diffusers",
    "accelerate",
    "mixed",
    "transformers",
    "peft",
    "torch",
    "paddle",
)

_DECLARED: list[Shipped] = [importlib.import_module(f"{__name__}.{f}").SUBJECT for f in FOLDERS]
SHIPPED = {subject.name: subject for subject in _DECLARED}
