"""The classes with which a user declares a network. Making one checks and imports nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Toggle:
    """A feature that users switch on, and perhaps off again.

    Each function takes the model first. It may also ask, by the name of a parameter, for `device`,
    for `tmp_path` (an empty folder), and in `disable` for `handle` (what `enable` returned).
    """

    enable: Function
    disable: Function | None = None
    """Without this, the toggle is one-way."""
    _: KW_ONLY
    changes_output: bool = False
    """It is meant to change results. Without this, it promises not to."""
    reference: Function | None = None
    """An independent way to the same result, which the twin uses in place of `enable`."""
    wraps: bool = False
    """`enable` and `disable` return the model to go on with."""
    moves: bool = False
    """While it is on, the model runs on the accelerator."""
    offloads: bool | Literal["parameters"] = False
    """It moves, and leaves no parameter or buffer on the accelerator after a call."""
    trains: bool = True
    """If this is false, nothing trains while the toggle is on."""
    needs: Collection[str] = ()
    """The names of the toggles that must be on while it is."""
    excludes: Collection[str] = ()
    """The names of the toggles that must be off while it is on."""
    rtol: float = 0.0
    """The tolerance once it has been on, relative to a tensor's largest value."""
    atol: float = 0.0
    leaves: Collection[str] = ()
    """What it is meant not to restore, such as "requires_grad"."""
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Keyword arguments for `enable`, each with its choices, the simplest first."""
    refusal: type[Exception] | Collection[type[Exception]] = (ValueError, NotImplementedError)
    """The exceptions by which the library declines to enable or disable it."""
    verify: Function | None = None
    """Asserts that it does its job, after `enable` and after each `run`. A generator is run up to
    its `yield` before each `run`, and to its end afterwards."""
    saves: bool = True
    """If this is false, nothing is saved or loaded while the toggle is on."""


@dataclass(frozen=True, eq=False)
class Network:
    """A model, the ways in which it is called, and the features that are switched on and off."""

    build: Function
    """Returns a new model: an nn.Module, or a pipeline that holds some."""
    calls: Mapping[str, Function]
    """Each returns tensors, numbers and strings, in any nesting."""
    toggles: Mapping[str, Toggle] = field(default_factory=dict)
    _: KW_ONLY
    threads: bool = False
    """Two threads may call one model at once, and each must get what it would get alone."""
