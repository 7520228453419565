"""Ready-made toggles, such as `hookproof.toggles.peft.lora()`. docs/networks.md lists them.

Each function returns a hookproof.Toggle, and passes any further keywords on to it. A library is
imported only when its toggle is enabled. An exported script holds the source of the toggles that it
uses, so each of their functions must need nothing from its module but `Any`.
"""

from hookproof.toggles import accelerate, diffusers, peft, torch, transformers

__all__ = ["accelerate", "diffusers", "peft", "torch", "transformers"]
