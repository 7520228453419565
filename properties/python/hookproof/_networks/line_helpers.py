"""Gathers the helpers. Each line of a network's program is a call of one of these functions."""

from hookproof._networks.compare_helpers import *  # noqa: F403
from hookproof._networks.copy_helpers import *  # noqa: F403
from hookproof._networks.inspect_helpers import *  # noqa: F403
from hookproof._networks.model_helpers import moves as moves
from hookproof._networks.thread_helpers import *  # noqa: F403
