"""accelerate's networks."""

from functools import partial
from typing import Any

from hookproof._models import stages, towers
from hookproof._models.copying import copies_of
from hookproof._models.declaring import PLACING, Toggles, choices, given, is_met, network
from hookproof._models.stages import WEIGHT_BYTES
from hookproof._models.torch import branches
from hookproof._models.training import UNUSED, for_training, quantisers
from hookproof._network.declaration import Network, Toggle
from hookproof.toggles import accelerate, torch

USES = ("safetensors",)
PRELOADED = ["Fused"]
OFFLOADING: dict[str, Any] = PLACING | {"kinds": ["placing", "offloading"], "trains": False}
BUFFERS = {"buffers": [False, True]}
TOWER_PARTS = ("first", "blocks.1", "blocks.10", "blocks.2", "last")
# The first and the last part may share a weight, so they are always in the same place.
LAYOUTS = {
    "mixed": ("device", "cpu", "disk", "cpu", "device"),
    "ends-offloaded": ("cpu", "device", "index", "disk", "cpu"),
    "two-devices": ("device", "other", "device", "other", "device"),
    "ends-on-disk": ("disk", "cpu", "device", "cpu", "disk"),
    "one-device": ("device",) * 5,
    "all-on-disk": ("disk",) * 5,
}
# What a call of the stages holds beside their weights.
SPARE_BYTES = WEIGHT_BYTES // 2


def offloads(reads_back: bool = False) -> Toggles:
    """accelerate's reader of offloaded weights does not handle preloaded classes."""
    options = {"buffers": {"False": {}, "True": {"buffers": True, "infers_device": True}}}
    common = {"preloaded": PRELOADED, "options": options, **OFFLOADING}
    return {
        "cpu-offload": accelerate.cpu_offload(reads_back=reads_back, **common),
        "disk-offload": accelerate.disk_offload(**common),
    }


def dispatches() -> Toggles:
    arguments = {"skip_keys": "note", "preload_module_classes": PRELOADED}
    maps = {word: dict(zip(TOWER_PARTS, its, strict=True)) for word, its in LAYOUTS.items()}
    # Where the map names no accelerator, or two, the main one has to be given.
    mains = {"all-on-disk": "device", "two-devices": "device"}
    layouts = {word: {"places": its, "main": mains.get(word, "")} for word, its in maps.items()}
    loaded: dict[str, Any] = {word: {"places": maps[word]} for word in [*maps][:4]}
    whole = arguments | {"no_split_module_classes": ["Unit", "Fused"]}
    loaded["auto"] = {"room": (300, 150), "arguments": whole}  # About a third of the weights fit.
    files = {"layout": loaded, **BUFFERS, "file": ["safetensors", "bin"]}
    common = {"arguments": arguments, **OFFLOADING}
    return {
        "dispatch": accelerate.dispatch(options={"layout": layouts, **BUFFERS}, **common),
        "load-checkpoint": accelerate.load_and_dispatch(options=files, **common),
    }


def aligned(parts: tuple[str, ...]) -> Toggles:
    ways: Any = {"root": {}, "layer": {"each_layer": True}, "blocks": {"parts": parts}}
    return {"align": accelerate.align(skip_keys="note", options={"by": ways}, **PLACING)}


def tower_networks() -> dict[str, Network]:
    skipped: Any = {
        "by-name": {"patterns": ("^last$", "2")},
        "by-class": {"patterns": (), "classes": ("Sequential",)},
    }
    # These leave it to their caller to tie weights again.
    by_hand = aligned(TOWER_PARTS) | {
        "offload-hook": accelerate.offload_hooks(False, PRELOADED, options=BUFFERS, **OFFLOADING),
        "offload-in-turn": accelerate.offload_in_turn(*TOWER_PARTS, **PLACING),
    }
    cast = given("accelerate 1.6", cast=accelerate.layerwise_casting(options={"skipped": skipped}))
    calls = {"whole": towers.whole_tower, "short": towers.short_tower}
    blocks = ("root", "first", "blocks.1", "blocks.10.linear", "blocks.2.0", "last")

    def tower(is_tied: bool, toggles: Toggles) -> Network:
        build = copies_of(towers.make_tower, is_tied)
        return network(build, calls, offloads() | dispatches() | toggles, blocks=blocks)

    def pair(kind: str, toggles: Toggles) -> Network:
        build, forward = copies_of(towers.Pair, kind), {"forward": towers.through_pair}
        return network(build, forward, toggles, blocks=("root", "first", "last"))

    compiled = {"compile": torch.compile(fullgraph=True, trains=False)}
    return {
        "tower": tower(False, by_hand | cast),
        "tied-tower": tower(True, {}),
        "nested": pair("nested", offloads(reads_back=True) | aligned(("first", "last"))),
        "unsaved-buffer": pair("fused", offloads()),
        "compiled": pair("linear", aligned(("first", "last")) | compiled),
    }


def by_turns(model: Any, rest: str, main: str, is_split: bool = False) -> dict[str, str]:
    """Gives every second child another spelling of the main device, or another device.

    accelerate warns that a tie cannot span two devices.
    """
    has_ties = len([*model.parameters()]) < len([*model.named_parameters(remove_duplicate=False)])
    apart = "other" if is_split and not has_ties else "device" if main == "index" else "index"
    return {child: apart if index % 2 else rest for index, child in enumerate(model._modules)}


def stage_limits(model: Any, device_map: dict[str, Any]) -> list[int]:
    """Each weight is on the device once at most. A call adds those of a stage and its parents."""

    def at_once(stage: Any, held: set[Any]) -> int:
        held = held | {*stage.parameters(recurse=False)}
        return max((at_once(child, held) for child in stage.children()), default=len(held))

    places = {*device_map.values()}
    kept = 0 if places == {"cpu"} else len([*model.parameters()])
    loaded = at_once(model, set()) if "cpu" in places else 0
    return [count * WEIGHT_BYTES + SPARE_BYTES for count in (kept, loaded, 0)]


SPELLINGS = ("device", "index", "type")
STAGE_LAYOUTS: dict[str, Any] = {"whole": {}}
STAGE_LAYOUTS |= choices("places", mixed=by_turns, split=partial(by_turns, is_split=True))
KEPT_BY_SPELLING = {word: {"main": word, "rest": word} for word in SPELLINGS}


def stage_network(kind: str, *routes: str, layouts: int = 2) -> Network:
    layout = {"layout": dict([*STAGE_LAYOUTS.items()][:layouts])}
    kept = {"spelling": KEPT_BY_SPELLING} | layout
    offloaded = {"spelling": {word: {"main": word} for word in SPELLINGS}} | layout
    toggles = {
        "keep": accelerate.dispatch(limits=stage_limits, options=kept, trains=False, **PLACING),
        "offload": accelerate.dispatch(
            rest="cpu", limits=stage_limits, options=offloaded, **OFFLOADING
        ),
    }
    calls = {route: partial(stages.through_stages, route=route) for route in ("whole", *routes)}
    build = copies_of(stages.make_stages, kind)
    return network(build, calls, toggles, blocks=("root", "c1", "c2", "c2.c0"))


def trained_networks() -> dict[str, Network]:
    if not is_met("accelerate 1.0"):
        return {}
    toggles = quantisers() | {"cpu-offload": accelerate.cpu_offload(**OFFLOADING)}
    toggles |= for_training("placing")
    # This one makes no process group, so a program without DDP and FSDP runs in one process.
    spreading: Any = {"kinds": ["training", "spreading"], "excludes": ["spreading", "placing"]}
    toggles["prepare-alone"] = accelerate.prepare("bf16", UNUSED, unwraps=True, **spreading)
    regional = accelerate.regional_compile(
        excludes=["placing", "quantising", "ddp", "fsdp", "prepare"]
    )
    return {"branches": branches(toggles | given("accelerate 1.7", regional=regional))}


def networks() -> dict[str, Network]:
    if not is_met("accelerate 1.0"):
        return {}
    return tower_networks() | {
        "stages": stage_network("plain", "reversed", "short", "reentered", layouts=3),
        "tied-stages": stage_network("tied", "reversed", "short"),
        "twice-named": stage_network("twice-named"),
    }


def stored_networks() -> dict[str, Network]:
    """model/text/upgrade.h says what the lines of earlier files become."""
    options: Any = {
        "spelling": KEPT_BY_SPELLING,
        "offload": {"no": {}, "yes": {"rest": "cpu"}},
        **{word: {"no": {}, "yes": STAGE_LAYOUTS[word]} for word in ("mixed", "split")},
    }
    align = accelerate.dispatch(limits=stage_limits, options=options, trains=False)
    toggles = {"align": align, "place": torch.moved(excludes=["align"])}
    for word, flag in (("omit", "is_omitted"), ("reenter", "is_reentered")):
        for number in range(32):
            mark = partial(stages.mark_stage, number=number, flag=flag)
            on, off = partial(mark, value=1), partial(mark, value=0)
            toggles[f"{word}-{number}"] = Toggle(on, off, changes_output=True, kinds=[word])
    routes = {"step": [""], "steps": [""] * 5, "reversed": ["reversed", ""] * 2 + ["reversed"]}
    calls = {call: partial(stages.along_routes, routes=its) for call, its in routes.items()}
    return {"tree": network(stages.make_tree, calls, toggles)}
