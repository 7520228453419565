"""What the ready-made toggles share."""

import functools
from collections.abc import Callable
from typing import Any

from hookproof._networks.declaration import Toggle


def toggle(
    functions: list[Callable[..., Any]],
    settings: dict[str, Any],
    defaults: dict[str, Any],
    given: dict[str, Any],
) -> Toggle:
    """`functions` are `enable` and perhaps `disable`. Each gets the settings that it names."""

    def bound(function: Callable[..., Any]) -> Callable[..., Any]:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        own = {name: value for name, value in settings.items() if name in names}
        return functools.partial(function, **own) if own else function

    return Toggle(*map(bound, functions), **(defaults | given))
