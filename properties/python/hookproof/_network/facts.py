"""What is measured of a network, under the names that model/program/network.h explains."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class ToggleFacts:
    is_refused: bool = False
    is_never_disabled: bool = False
    is_process_wide: bool = False
    compiles: bool = False
    has_state: bool = False
    replaces_forward: bool = False
    adds_weights: bool = False
    needs_new_optimizer: bool = False
    # It changes what a parameter is, or whether it is trained.
    changes_weights: bool = False
    shards: bool = False
    # Its `enable` returns a Loop.
    is_loop: bool = False
    stays_on_device: bool = False
    unlike_reference: list[str] = field(default_factory=list)
    registry: str = ""
    # The libraries whose hooks it adds, even if probes cannot share their registry.
    kinds: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)


@dataclass
class CallFacts:
    has_gradient: bool = False
    updates_when_run: bool = False
    updates_when_trained: bool = False
    installs_hooks: bool = False
    draws: bool = False
    # It enters the model's own forward, which a method such as `encode` does not.
    calls_model: bool = False


@dataclass
class Facts:
    toggles: dict[str, ToggleFacts] = field(default_factory=lambda: defaultdict(ToggleFacts))
    calls: dict[str, CallFacts] = field(default_factory=lambda: defaultdict(CallFacts))
    modules: list[str] = field(default_factory=lambda: ["root"])
    blocks: list[str] = field(default_factory=lambda: ["root"])
    can_save_pretrained: bool = False
    traits: set[str] = field(default_factory=set)
    has_hidden_state: bool = False
    # The names of the model's classes by their files, that of the whole model first.
    classes: dict[str, set[str]] = field(default_factory=dict)
    # What `parts_of_model` gives with the default switches.
    parts: set[str] = field(default_factory=set)
    # What calls update, each as a module's key and the name of an attribute.
    updated: set[tuple[str, str]] = field(default_factory=set)
    # The outputs that a later call changes even on a fresh build, and the calls that grow it.
    reused: set[str] = field(default_factory=set)
    growing: set[str] = field(default_factory=set)
    not_compared: list[str] = field(default_factory=list)
    seconds: float = 0.0
    megabytes: int = 0
