"""Makes a ready-made toggle from its functions and its settings."""

import dataclasses
import functools
import inspect
from typing import Any

from hookproof._network.declaration import Function, Toggle


def toggle(
    enable: Function, disable: Function | None, settings: Any, origin: str = "", /, **defaults: Any
) -> Toggle:
    """`settings` are the locals of the function that makes the toggle.

    Each function gets those that it names. The user's keywords, in `options`, go over `defaults`.
    `origin` has the words by which the `anywhere:` comments of known causes name the toggle.
    """

    def bound(function: Any) -> Any:
        if isinstance(function, tuple):
            return tuple(map(bound, function))
        names = inspect.signature(function).parameters if function else ()
        own = {name: value for name, value in settings.items() if name in names}
        return functools.partial(function, **own) if own else function

    functions = {"enable": enable, "disable": disable}
    functions |= {name: defaults.get(name) for name in ("reference", "verify")}
    bound_functions = {name: bound(function) for name, function in functions.items()}
    given = settings["options"]
    # With a user's own `disable`, what goes wrong may be the user's fault.
    words = ["ready-made", *origin.split()] if "disable" not in given else []
    return Toggle(**(defaults | bound_functions | given), _origin=words, _settings={**settings})


def apart(keywords: dict[str, Any]) -> dict[str, Any]:
    """Returns settings in which `options` has a Toggle's keywords, and `arguments` all others."""
    fields = {field.name for field in dataclasses.fields(Toggle)}
    options = {name: value for name, value in keywords.items() if name in fields}
    return {"options": options, "arguments": {k: v for k, v in keywords.items() if k not in fields}}
