"""The networks of the `device` profile. docs/library-networks.md lists them."""

from typing import Any

from hookproof._libraries.accelerate import architecture_helpers as models
from hookproof._libraries.accelerate import feature_helpers as features
from hookproof._libraries.accelerate import stage_helpers as stages
from hookproof._networks.shipped_helpers import Architecture

HELPERS = (models, features, stages)
USES = ("safetensors",)


def network(*declared: Any, **facts: Any) -> Architecture:
    return Architecture(*declared, **facts, has_pretrained=False, requires=("accelerate 1.0",))


def stage_networks() -> dict[str, Architecture]:
    calls = {"whole": stages.IN_ORDER, "reversed": stages.REVERSED, "short": stages.SHORT}
    untied = {"keep": stages.KEEP_STAGES, "offload": stages.OFFLOAD_STAGES}
    tied = {"keep": stages.KEEP_TIED_STAGES, "offload": stages.OFFLOAD_TIED_STAGES}
    blocks = ("root", "c1", "c2", "c2.c0")
    return {
        "stages": network(
            stages.STAGES, calls | {"reentered": stages.REENTERED}, untied, blocks=blocks, turns=3
        ),
        "tied-stages": network(stages.TIED_STAGES, calls, tied, blocks=blocks, turns=4),
        "twice-named": network(stages.TWICE_NAMED, {"whole": stages.IN_ORDER}, tied, blocks=blocks),
    }


def networks() -> dict[str, Architecture]:
    calls = {"whole": models.whole_tower, "short": models.short_tower}
    offloads = {"cpu-offload": features.CPU_OFFLOAD, "disk-offload": features.DISK_OFFLOAD}
    placing = offloads | {
        "dispatch": features.DISPATCH,
        "load-checkpoint": features.LOAD_CHECKPOINT,
    }
    # These leave it to their caller to tie weights again.
    by_hand = {"offload-hook": features.OFFLOAD_HOOK, "align": features.ALIGN}
    blocks = ("root", "first", "blocks.1", "blocks.10.linear", "blocks.2.0", "last")
    return {
        "tower": network(
            models.TOWER,
            calls,
            placing
            | by_hand
            | {"offload-in-turn": features.OFFLOAD_IN_TURN, "cast": features.CAST},
            blocks=blocks,
            trained=("whole",),
            turns=8,
        ),
        "tied-tower": network(
            models.TIED_TOWER, calls, placing, blocks=blocks, trained=("whole",), turns=6
        ),
        "nested": network(
            models.NESTED_PAIR,
            {"forward": models.through_pair},
            offloads | {"align": features.ALIGN},
            blocks=("root", "first", "last"),
            trained=("forward",),
            turns=2,
        ),
        "unsaved-buffer": network(
            models.FUSED_PAIR, {"forward": models.through_pair}, offloads, blocks=("root", "last")
        ),
        "compiled": network(
            models.PAIR,
            {"forward": models.through_pair},
            {"align": features.ALIGN, "compile": features.COMPILE},
            blocks=("root", "first"),
        ),
    } | stage_networks()
