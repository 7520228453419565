"""Turns a name such as `transformers:whisper` into a plain Network. docs/architectures.md is the
manual.

Each kind of name has a module here, in which `names()` lists what a sweep covers, and
`derive(name)` returns the network, or raises Unknown or NotBuilt. Importing this package imports
no library.
"""

import dataclasses
import difflib
import fnmatch
import importlib
import importlib.util
import re
import warnings
from types import ModuleType

from hookproof._errors import BadUsage, NotBuilt, Unavailable, Unknown
from hookproof._network.declaration import Network
from hookproof._shipped import SHIPPED, pip_command

# For each kind of name: its module, and the libraries that it cannot do without.
KINDS = {
    "transformers": ("transformers.networks", ("torch", "transformers")),
    "diffusers": ("diffusers.networks", ("torch", "diffusers")),
    "torch": ("layers", ("torch",)),
    "hf": ("checkpoints", ("torch",)),
}
# A sweep first checks this architecture, so that its forks find everything imported.
WARMING_UP = {
    "transformers": "transformers:llama",
    "diffusers": "diffusers:FluxTransformer2DModel",
    "torch": "torch:Linear",
}


def is_architecture(subject: str) -> bool:
    kind, colon, _ = subject.partition(":")
    return bool(colon) and kind in KINDS


def is_pattern(subject: str) -> bool:
    return not subject.startswith("hf:") and bool(re.search(r"[*?\[,]", subject))


def require(library: str, subject: str) -> None:
    if not importlib.util.find_spec(library):
        raise Unavailable(
            f"{subject} needs {library}, which cannot be found. "
            f"Install with: {pip_command(library)}"
        )
    SHIPPED[library].import_library()


def module_for(subject: str) -> ModuleType:
    module, libraries = KINDS[subject.partition(":")[0]]
    for library in libraries:
        require(library, subject)
    return importlib.import_module(f"{__name__}.{module}")


def unknown(subject: str, choices: list[str]) -> BadUsage:
    kind, _, name = subject.partition(":")
    spelled = {re.sub(r"[-_]", "", each.lower()): each for each in reversed(choices)}
    near = difflib.get_close_matches(re.sub(r"[-_*?]", "", name.lower()), spelled, 5, 0.4)
    advice = f". The nearest are {', '.join(f'{kind}:{spelled[each]}' for each in near)}"
    return BadUsage(f"{kind} has no architecture '{name}'{advice if near else ''}")


def members(pattern: str) -> list[str]:
    """Returns the subjects that a sweep covers. Commas may join several patterns or names."""
    found: list[str] = []
    kind = pattern.partition(":")[0]
    for each in filter(None, map(str.strip, pattern.split(","))):
        subject = each if is_architecture(each) else f"{kind}:{each}"
        kind, _, wanted = subject.partition(":")
        module = module_for(subject)
        names = fnmatch.filter(module.names(), wanted)
        if not names and kind != "hf" and not module.class_for(wanted):
            raise unknown(subject, module.names())
        found += [f"{kind}:{name}" for name in names or [wanted]]
    return [*dict.fromkeys(found)]


def defined_in(library: str, files: list[str]) -> list[str]:
    """Returns the library's architectures that have code of their own in those files."""
    module = module_for(f"{library}:")
    return [f"{library}:{name}" for name in module.names() if module.is_defined_in(name, files)]


def network(subject: str, training: bool = True) -> Network:
    """Returns a small network for an architecture, with every toggle that applies to it.

    `subject` is as on the command line, such as "transformers:whisper", "diffusers:AutoencoderKL",
    "torch:BatchNorm1d" or "hf:openai/whisper-tiny". Raises ValueError for a name that is unknown,
    and RuntimeError if no small build of the architecture runs. Without `training`, it lacks the
    toggles for mixed precision, quantisation and several ranks.
    """
    if not (isinstance(subject, str) and is_architecture(subject)) or is_pattern(subject):
        raise BadUsage(f'expected one architecture, such as "transformers:llama", not {subject!r}')
    module, name = module_for(subject), subject.partition(":")[2]
    from hookproof._architectures.fitting import undisturbed  # It imports torch.

    try:
        with undisturbed(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            net: Network = module.derive(name)
    except Unknown as error:
        raise unknown(subject, [*module.names(), *error.other_names]) from None
    except NotBuilt as error:
        raise Unavailable(
            f"{subject} cannot be built: {error}\n\nDeclare it yourself, with sizes and inputs "
            f"that suit it, and check it as FILE.py:net:\n\n{error.declaration}"
        ) from None
    vars(net.build)["subject"] = subject
    if training:
        return net
    toggles = {name: its for name, its in net.toggles.items() if "training" not in its.kinds}
    return dataclasses.replace(net, toggles=toggles, _not_run={})
