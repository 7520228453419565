"""Asks a model of transformers' for its inner outputs, and compares them with what hooks see."""

import dataclasses
import functools
import inspect
import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from hookproof.toggles._modules import modules_of

CAPTURED = ("hidden_states", "attentions", "cross_attentions", "router_logits")
# The fields that asking adds to a result.
ADDED = re.compile(
    "(hidden|intermediate)_states$|attentions$|router|(aux|z)_loss$|^encoder_last_hidden_state$"
)


def recorders_of(part: Any, key: str) -> list[Any]:
    found = (getattr(part, "_can_record_outputs", None) or {}).get(key, [])
    return found if isinstance(found, list) else [found]


def index_recorded(recorder: Any, key: str, path: str, module: Any) -> int | None:
    """Returns which of the module's outputs the model says that it records, if any."""
    is_bare = isinstance(recorder, type | str)
    target = recorder if is_bare else recorder.target_class or recorder.class_name
    is_target = path.endswith(target) if isinstance(target, str) else isinstance(module, target)
    layer = "" if is_bare else (recorder.layer_name or "").strip(".")
    if not is_target or (layer and f".{layer}." not in f".{path}."):
        return None
    return int(key != "hidden_states") if is_bare else int(recorder.index)


def own_modules(part: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """A model inside another does its own recording."""
    for name, child in part.named_children():
        if not hasattr(child, "config_class"):
            yield f"{prefix}.{name}", child
            yield from own_modules(child, f"{prefix}.{name}")


def are_probabilities(values: Any) -> bool:
    rows = values.detach().float()
    is_wide = rows.ndim > 1 and rows.shape[-1] > 1 and rows.numel() > 0
    return is_wide and bool(rows.min() >= 0) and bool((rows.sum(-1) - 1).abs().max() < 1e-4)


def mismatch(key: str, got: Any, seen: list[Any]) -> str:
    """The hidden states may begin with the first layer's input, and end with a normalised one."""
    if not got:
        return "are missing"
    if not all(hasattr(entry, "shape") for entry in got):
        return ""  # The model has arranged them in a way of its own.
    if len(got) - len(seen) not in ((0, 1) if key == "hidden_states" else (0,)):
        return f"have {len(got)} entries, for {len(seen)} runs of the layers that give them"
    pairs = [*zip(got[-len(seen) :], seen, strict=True)]
    for number, (entry, due) in enumerate(pairs[:-1] if key == "hidden_states" else pairs):
        is_alike = hasattr(due, "shape") and entry.shape == due.shape
        if is_alike and not entry.cpu().nan_to_num().equal(due.cpu().nan_to_num()):
            return f"differ from what a hook sees on layer {number}"
    if key == "router_logits" and all(map(are_probabilities, got)):
        return "are probabilities, and no logits"
    return ""


def without_added(output: Any) -> Any:
    """A model that is asked for its router logits adds a term for them to its loss."""
    has_term = any(name.endswith("aux_loss") for name in getattr(output, "__dict__", ()))
    for name, value in [*output.items()] if isinstance(output, OrderedDict) else ():
        if ADDED.search(name) or (name == "loss" and has_term):
            OrderedDict.__delitem__(output, name)  # The class itself forbids that.
            vars(output)[name] = None
        else:
            without_added(value)
    return output


class Capture:
    """Two hooks on the model, which ask in each forward, and take the answers off its result.

    Only eager attention gives its weights. A caller that says what it wants returned, as `generate`
    does, is left alone.
    """

    def __init__(self, model: Any, asks: bool = True) -> None:
        self.root = next(m for _, m in modules_of(model) if hasattr(type(m), "config_class"))
        self.asks, self.complaint = asks, ""
        self.watching: list[Any] = []
        self.seen: dict[tuple[Any, str], list[Any]] = {}
        self.answers: dict[Any, list[tuple[Any, Any]]] = {}
        parts = (m for m in self.root.modules() if hasattr(m, "config_class"))
        self.attention = [(m.config, m.config._attn_implementation_internal) for m in parts]
        for config, _ in self.attention:
            config._attn_implementation_internal = "eager"
        self.hooks = [
            self.root.register_forward_pre_hook(self.ask, with_kwargs=True),
            self.root.register_forward_hook(self.end, with_kwargs=True, always_call=True),
        ]

    def remove(self) -> None:
        for config, kind in self.attention:
            config._attn_implementation_internal = kind
        for hook in self.hooks:
            hook.remove()

    def ask(self, root: Any, args: Any, kwargs: Any) -> Any:
        if "return_dict" in kwargs or not self.asks:
            return None
        keys = {"hidden_states", "attentions"}
        for path, part in root.named_modules():
            if hasattr(part, "config_class"):
                keys |= {*self.watch(path, part)} & {"router_logits"}
        wanted = inspect.signature(type(root).forward).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        flags = [f"output_{key}" for key in keys if takes_any or f"output_{key}" in wanted]
        return args, kwargs | dict.fromkeys(flags, True)

    def watch(self, path: str, part: Any) -> Iterator[str]:
        """Yields the kind of output of each module that the part says it records."""
        if path:
            self.watching.append(part.register_forward_hook(self.note_answer, with_kwargs=True))
        for inner, module in own_modules(part, path):
            for key in CAPTURED:
                for recorder in recorders_of(part, key):
                    if (index := index_recorded(recorder, key, inner, module)) is not None:
                        note = functools.partial(self.note_output, (part, key), index)
                        self.watching.append(module.register_forward_hook(note))
                        yield key

    def note_answer(self, part: Any, args: Any, kwargs: Any, output: Any) -> None:
        is_structured = dataclasses.is_dataclass(output)
        self.answers.setdefault(part, []).append(
            (kwargs, {**vars(output)} if is_structured else {})
        )

    def note_output(self, place: Any, index: int, module: Any, args: Any, output: Any) -> None:
        value = output[index] if isinstance(output, tuple) else output
        if value is not None:
            self.seen.setdefault(place, []).append(value)

    def complaints(self) -> Iterator[str]:
        for (part, key), seen in self.seen.items():
            # A model may call a tower several times, or ask it for something else.
            [(kwargs, fields), *others] = self.answers.get(part, [({}, {})])
            was_asked = kwargs.get(f"output_{key.removeprefix('cross_')}") is True
            inner = [each for each in part.modules() if each is not part and each in self.answers]
            passed_on = [its.get(key) for each in inner for _, its in self.answers[each]]
            is_own = not any(fields.get(key) is each for each in passed_on if each)
            is_due = was_asked and key in fields and is_own and not others
            if is_due and (wrong := mismatch(key, fields[key], seen)):
                yield f"the {key} of {type(part).__name__} {wrong}"
        [(kwargs, fields)] = self.answers[self.root]
        for key in ("hidden_states", "attentions", "router_logits"):
            own = [
                value for name, value in fields.items() if re.fullmatch(f"(decoder_)?{key}", name)
            ]
            is_there = any(each is not None and len(each) for each in own)
            if own and not is_there and kwargs.get(f"output_{key}") and self.has(key):
                yield f"the {key} of {type(self.root).__name__} are missing"

    def has(self, key: str) -> bool:
        """Whether the model has computed any. Not each model has attention, or a router."""
        given = (fields.get(key) for each in self.answers.values() for _, fields in each)
        was_seen = any(its == key for _, its in self.seen)
        return key == "hidden_states" or was_seen or any(isinstance(g, tuple) and g for g in given)

    def end(self, root: Any, args: Any, kwargs: Any, output: Any) -> Any:
        if self.asks and "return_dict" not in kwargs and output is not None:
            self.note_answer(root, args, kwargs, output)
            self.complaint = next(self.complaints(), "")
        for hook in self.watching:
            hook.remove()
        self.watching, self.seen, self.answers = [], {}, {}
        return None if "return_dict" in kwargs else without_added(output)
