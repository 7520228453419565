"""Finds bugs in neural-network hooks, and the shortest program for each.

The names below are the whole public API. docs/networks.md and docs/adapters.md are the guides.
"""

from hookproof import toggles
from hookproof._adapter import LIFECYCLE, Adapter
from hookproof._architectures import network
from hookproof._engine import Probe
from hookproof._errors import PlannedError
from hookproof._network.declaration import Network, Toggle
from hookproof._network.loop import Loop
from hookproof._testing import check, replay
from hookproof._virtual import take_race, virtual_device

__all__ = [
    "LIFECYCLE",
    "Adapter",
    "Loop",
    "Network",
    "PlannedError",
    "Probe",
    "Toggle",
    "check",
    "network",
    "replay",
    "take_race",
    "toggles",
    "virtual_device",
]
