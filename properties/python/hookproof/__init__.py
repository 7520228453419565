"""Finds bugs in neural-network hook registries, and the shortest program for each.

The names below are the whole public API. docs/adapters.md is the guide.
"""

from hookproof._adapter import LIFECYCLE, Adapter
from hookproof._engine import Probe
from hookproof._errors import PlannedError
from hookproof._testing import check
from hookproof._virtual import virtual_device

__all__ = ["LIFECYCLE", "Adapter", "PlannedError", "Probe", "check", "virtual_device"]
