"""Ready-made toggles, such as `hookproof.toggles.peft.lora()`. docs/toggles.md lists them.

Each function returns a hookproof.Toggle, and passes any further keywords on to it. Its own
parameters are the toggle's settings, and `options` can give several choices for most of them.

A library is imported only when its toggle is enabled, so imports stand inside the functions. A
short test for upstream holds the source of the functions that it uses, so no two functions in this
package may have the same name, apart from those that make toggles.
"""

from hookproof.toggles import (
    accelerate,
    bitsandbytes,
    diffusers,
    peft,
    torch,
    torchao,
    transformers,
)

__all__ = ["accelerate", "bitsandbytes", "diffusers", "peft", "torch", "torchao", "transformers"]
