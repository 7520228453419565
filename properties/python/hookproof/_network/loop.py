"""The class with which a toggle takes part in the training loop. It imports no library."""

import contextlib
from collections.abc import Callable
from typing import Any


class Loop:
    """A toggle's `enable` or `reference` returns one if the feature changes how a script trains.

    Override the methods that concern it. With several on, the newest is the outermost, and
    `proceed` does what would be done without this one.
    """

    model: Any = None
    """For a toggle that `wraps`: the model to go on with."""

    def calling(self, device: Any) -> contextlib.AbstractContextManager[Any]:
        """Returns a context for each call."""
        return contextlib.nullcontext()

    def prepare(self, optimizer: Any) -> Any:
        """Returns what is to take the place of a new optimizer."""
        return optimizer

    def backward(self, loss: Any, proceed: Callable[[Any], None]) -> None:
        proceed(loss)

    def clip(self, optimizer: Any, proceed: Callable[[Any], None]) -> None:
        proceed(optimizer)

    def step(self, optimizer: Any, proceed: Callable[[Any], None]) -> None:
        proceed(optimizer)

    def state_dict(self) -> dict[str, Any]:
        """Returns what a checkpoint must hold, beside the model and the optimizer."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
