"""Finds the mistakes in a declaration that show without running it."""

import importlib.util
import inspect
import math
from collections.abc import Collection, Mapping
from typing import NoReturn

from hookproof._errors import Unavailable
from hookproof._network.declaration import Network, Toggle
from hookproof._network.derived import derived_of
from hookproof._network.state import SUPPLIED, signature_of
from hookproof._shipped import pip_command

# model/program/network.h has this number too.
MOST_RANKS = 16


def reject(cause: str) -> NoReturn:
    raise Unavailable(f"the network's declaration is wrong: {cause}")


def check_function(
    what: str, function: object, offered: Collection[str], takes_model: bool = True
) -> None:
    is_a_model = hasattr(function, "named_modules") and not isinstance(function, type)
    if not callable(function) or is_a_model:
        reject(f"{what} is a {type(function).__name__}. Give a function, such as a lambda.")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        reject(f"the parameters of {what} cannot be read. Wrap it in a lambda.")
    if takes_model and not (parameters and parameters[0].kind <= inspect.Parameter.VAR_POSITIONAL):
        reject(f"{what} takes no model. Give it a first parameter for that.")
    for parameter in parameters[takes_model:]:
        is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_needed = parameter.default is parameter.empty and not is_starred
        if is_needed and parameter.name not in offered:
            reject(
                f"{what} asks for `{parameter.name}`, which hookproof cannot supply. It may ask "
                f"for {', '.join(offered)}. Rename the parameter, or give it a default."
            )


def check_options(what: str, toggle: Toggle) -> None:
    if not isinstance(toggle.options, Mapping):
        reject(f"the options of {what} must be a dict, such as {{'size': [1, 2]}}.")
    for option, choices in toggle.options.items():
        are_sets = isinstance(choices, dict) and all(isinstance(c, dict) for c in choices.values())
        if not (are_sets or isinstance(choices, list | tuple | range)) or not choices:
            reject(f"the option {option} of {what} needs a list of choices, such as [1, 2].")
    offered = ["device", "rank", "tmp_path", *toggle.keywords({})]
    check_function(f"`enable` of {what}", toggle.enable, offered)
    wanted, takes_any = signature_of(toggle.enable)
    if callable(toggle.disable) and toggle.options:
        wanted = wanted | signature_of(toggle.disable)[0]
    for option, choices in toggle.options.items():
        if option not in wanted and not takes_any and not isinstance(choices, dict):
            reject(f"`enable` of {what} has no parameter for the option {option}. Add one.")


def check_toggle(what: str, toggle: object) -> None:
    if not isinstance(toggle, Toggle):
        reject(f"{what} is a {type(toggle).__name__}. Give a hookproof.Toggle(enable, disable).")
    if toggle._requires and not importlib.util.find_spec(toggle._requires):
        raise Unavailable(
            f"{what} was not run, because it needs {toggle._requires}, which cannot be found. "
            f"Install with: {pip_command(toggle._requires)}"
        )
    check_options(what, toggle)
    options = [*toggle.keywords({})]
    if toggle.disable is not None:
        offered = ["device", "rank", "tmp_path", "handle", *options]
        check_function(f"`disable` of {what}", toggle.disable, offered)
    if toggle.reference is not None:
        check_function(
            f"`reference` of {what}", toggle.reference, ["device", "rank", "tmp_path", *options]
        )
    for function in toggle.verifiers:
        offered = ["device", "rank", "handle", *options]
        offered.append("calls_model" if inspect.isgeneratorfunction(function) else "entered")
        check_function(f"`verify` of {what}", function, offered)
    if toggle.offloads not in (False, True, "parameters"):
        reject(f'`offloads` of {what} is {toggle.offloads!r}. Give True or "parameters".')
    for name in ("rtol", "atol", "coarse_rtol"):
        value = getattr(toggle, name)
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            reject(f"`{name}` of {what} is {value!r}. Give a number that is not negative.")
    for name in ("needs", "excludes", "leaves", "kinds", "calls", "overrides"):
        value = getattr(toggle, name)
        if not (isinstance(value, Collection) and all(isinstance(each, str) for each in value)):
            reject(f"`{name}` of {what} must be a list of names.")
    for each in toggle.refusals:
        is_a_type = isinstance(each, type) and issubclass(each, Exception)
        if not (is_a_type or (isinstance(each, str) and each)):
            reject(
                f"`refusal` of {what} must be exception types or parts of their messages, such as "
                "(ValueError,)."
            )


def check_switches(net: Network) -> None:
    if not isinstance(net.switches, Mapping):
        reject("`switches` must be a dict, such as {'bias': [False, True]}.")
    derived = derived_of(net)
    asked = signature_of(net.build, 0)[0].union(*(signature_of(c)[0] for c in net.calls.values()))
    for name, choices in net.switches.items():
        if not isinstance(choices, list | tuple | range) or len(choices) < 2:
            reject(f"the switch {name} needs a list of two choices or more, such as [1, 2].")
        if name in (*SUPPLIED, "rank", "tmp_path"):
            reject(f"hookproof supplies `{name}` itself. Give the switch another name.")
        if name not in asked and not (derived and name in derived.switches):
            reject(f"neither `build` nor a call has a parameter for the switch {name}. Add one.")


def check_declaration(net: Network) -> None:
    switches = [*net.switches] if isinstance(net.switches, Mapping) else []
    offered = ["device", "rank", "tmp_path", "declared_modules", *map(str, switches)]
    check_function("`build`", net.build, offered, takes_model=False)
    for part in ("calls", "toggles"):
        named = getattr(net, part)
        if not (isinstance(named, Mapping) and all(isinstance(name, str) for name in named)):
            reject(f"`{part}` must be a dict with a name for each.")
    for name, call in net.calls.items():
        check_function(
            f"the call {name}", call, ["device", "rank", "tmp_path", *map(str, switches)]
        )
    check_switches(net)
    for name, toggle in net.toggles.items():
        check_toggle(f"the toggle {name}", toggle)
    if net.optimizer is not None:
        check_function("`optimizer`", net.optimizer, ["device", "rank"])
    if net.ranks is not None and not (type(net.ranks) is int and 1 <= net.ranks <= MOST_RANKS):
        reject(f"`ranks` is {net.ranks!r}. Give a whole number from 1 to {MOST_RANKS}.")
