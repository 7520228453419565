"""The classes with which a user declares a network. Making one checks and imports nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, cast

Function = Callable[..., Any]
Refusal = type[Exception] | str


@dataclass(frozen=True, eq=False)
class Toggle:
    """A feature that users switch on, and perhaps off again.

    Each function takes the model first. It may also ask, by the name of a parameter, for `device`,
    for `rank`, for `tmp_path` (an empty folder), for the options, and in `disable` and `verify` for
    `handle` (what `enable` returned).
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
    options: Mapping[str, Sequence[Any] | Mapping[str, Mapping[str, Any]]] = field(
        default_factory=dict
    )
    """Keyword arguments, each with its choices, the simplest first. The choices may also be a dict
    that gives a name to each of several sets of keyword arguments."""
    refusal: Refusal | Collection[Refusal] = (ValueError, NotImplementedError)
    """The exceptions by which the library declines to enable or disable it. Each is a part of the
    message, or a type. A type counts only if the library has raised it on purpose."""
    verify: Function | Sequence[Function] | None = None
    """Asserts or returns that it does its job, after `enable`, each `run` and each backward pass. A
    function that asks for `entered` gets the modules that were entered, or None after `enable`. A
    generator is run up to its `yield` before each `run`, and to its end afterwards. It may ask for
    `calls_model`, which says whether the call enters the plain model's own forward."""
    saves: bool = True
    """If this is false, nothing is saved or loaded while the toggle is on."""
    loads: bool = False
    """A load must reach the weights, although the toggle changes results."""
    rebuilds: bool = False
    """It returns a new model, so it is refused while another toggle than those it needs is on."""
    kinds: Collection[str] = ()
    """Further names, which it may share with other toggles, for `excludes` and for triggers."""
    calls: Collection[str] = ()
    """The calls in which it acts, if not all. The table's programs make only those."""
    overrides: Collection[str] = ()
    """The names of the toggles whose effect it is meant to take away."""
    other_draws: bool = False
    """It may draw other random numbers than its `reference`. Where it does, it is compared with
    itself."""
    synchronises: bool | None = None
    """It keeps the ranks' gradients equal. By default it is taken to do so if a backward pass makes
    a collective while it is on."""
    new_optimizer: bool = False
    """Its library says that the optimizer must be made after it. That goes without saying if it
    wraps or moves the model, or changes a parameter's name, shape or type."""
    coarse_rtol: float = 0.0
    """It rounds coarsely, so this is added to `rtol` whenever any tolerance is in force."""
    _requires: str = field(default="", repr=False)
    """For a ready-made toggle, a library that few users have."""
    _origin: Collection[str] = field(default=(), repr=False)
    """For a ready-made toggle, the words by which a library's known causes name it."""
    _settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """For a ready-made toggle, the arguments that it was made with."""

    @property
    def is_moving(self) -> bool:
        return bool(self.moves or self.offloads)

    @property
    def verifiers(self) -> Sequence[Function]:
        if isinstance(self.verify, list | tuple):
            return self.verify
        return [] if self.verify is None else [cast(Function, self.verify)]

    @property
    def refusals(self) -> Collection[Refusal]:
        is_one = isinstance(self.refusal, str) or not isinstance(self.refusal, Collection)
        return cast(Collection[Refusal], [self.refusal] if is_one else self.refusal)

    def keywords(self, choices: Mapping[str, int]) -> dict[str, Any]:
        """`choices` has an index among its choices for each option that does not take the first."""
        found: dict[str, Any] = {}
        for option, its in self.options.items():
            choice = [*its][choices.get(option, 0)]
            found |= its[choice] if isinstance(its, Mapping) else {option: choice}
        return found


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
    is_edited: bool = False
    """Programs also train, convert and write to the model while toggles are on."""
    blocks: Sequence[str] = ()
    """The paths of the modules that get probes and exceptions. By default hookproof picks a few."""
    must_save: bool = False
    """An exception in a `save` is a finding, and no refusal."""
    restarts: bool = False
    """Programs also load a pickled model as a new process would, which meets a bug of torch's."""
    optimizer: Function | None = None
    """Returns a new optimizer for the model. The default is SGD with momentum."""
    ranks: int | None = None
    """The number of processes that train together. It is 2 if a toggle synchronises, or else 1."""
    switches: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Settings that programs vary, each with its choices, the default first. `build` and the calls
    ask for them by the name of a parameter."""
    _not_run: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The toggles that have been left out, each with the library that is missing."""

    @property
    def rank_count(self) -> int:
        return self.ranks or 1 + any(toggle.synchronises for toggle in self.toggles.values())
