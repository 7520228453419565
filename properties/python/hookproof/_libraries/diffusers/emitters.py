"""diffusers' code for the stock-hook lines of stored programs. No search draws them."""

import importlib
from collections.abc import Collection
from typing import ClassVar

from hookproof._statements.emitter import Line, keywords, refusable
from hookproof._statements.stock import Stock, run_options


def diffusers_can_attend() -> bool:
    """Whether attention works. diffusers 0.35 accepts torch 2.4 but uses an argument from 2.5."""
    import torch

    dispatch = importlib.import_module("diffusers.models.attention_dispatch")
    tiny = torch.ones(1, 1, 1, 1)
    try:
        dispatch.dispatch_attention_fn(tiny, tiny, tiny)
    except TypeError:
        return False
    return True


class DiffusersStock(Stock):
    """diffusers cannot switch group offloading off, and promises no limit on resident weights."""

    words = (
        *(
            "kind=flux",
            "kind=wan",
            "default-method=first-block",
            "place",
            "inspect",
            "raise",
            "run",
            "steps",
            "guided",
        ),
        *("enable groups", "leaf", "size", "stream", "record", "disk"),
        *("enable cast", "disable cast", "enable skip", "part", "disable skip"),
        *("enable cache", "method", "direct", "disable cache"),
    )
    dialect = ("cast-is-final",)
    # For each cache: its configuration, the function that applies it, and the names of its hooks.
    CACHES: ClassVar = {
        "first-block": (
            "FirstBlockCacheConfig()",
            "apply_first_block_cache",
            ("fbc_leader_block_hook", "fbc_block_hook"),
        ),
        "pyramid": (
            "PyramidAttentionBroadcastConfig(2, current_timestep_callback=lambda: 500)",
            "apply_pyramid_attention_broadcast",
            ("pyramid_attention_broadcast",),
        ),
        "taylor": (
            "TaylorSeerCacheConfig(2, 1, taylor_factors_dtype=torch.float32)",
            "apply_taylorseer_cache",
            ("taylorseer_cache",),
        ),
        "magnitude": (
            "MagCacheConfig(num_inference_steps=5, mag_ratios=[1.0] * 5)",
            "apply_mag_cache",
            ("mag_cache_leader_block_hook", "mag_cache_block_hook"),
        ),
    }
    undo_cache = ""

    @classmethod
    def supported(cls) -> Collection[str]:
        """Declares each cache method separately, because older releases lack some of them."""
        if not diffusers_can_attend():  # Then its transformers cannot run even without hooks.
            return ()
        hooks = importlib.import_module("diffusers.hooks")
        methods = [name for name, (_, apply, _) in cls.CACHES.items() if hasattr(hooks, apply)]
        words = [word for word in cls.words if word != "method"]
        return [*words, *(f"method={name}" for name in methods if "method" in cls.words)]

    def network(self) -> str:
        return f"net = build({self.modules[0].kind!r})"

    def enable_groups(self, line: Line) -> str:
        options = keywords(
            offload_type=line["leaf"] and '"leaf_level"',
            num_blocks_per_group=not line["leaf"] and line["size"],
            use_stream=bool(line["stream"]),
            record_stream=bool(line["record"]),
            offload_to_disk_path=line["disk"] and "folder.name",
        )
        folder = "folder = tempfile.TemporaryDirectory()\n" if line["disk"] else ""
        code = f"net.enable_group_offload(device{options})"
        if not self.load_helpers().FOLLOWS_THE_DEVICE:
            code = f"with as_the_accelerator(device):\n    {code}"
        return f"{folder}{code}\nwhere = device"

    def enable_cast(self, line: Line) -> str:
        return "net.enable_layerwise_casting(torch.bfloat16, torch.float32)"

    def disable_cast(self, line: Line) -> str:
        return refusable('remove_hooks(net, "layerwise_casting")')

    def enable_skip(self, line: Line) -> str:
        kept = {"feed-forward": "skip_attention", "attention": "skip_ff"}.get(line["part"])
        blocks = "transformer_blocks" if self.modules[0].kind == "flux" else "blocks"
        options = f", {kept}=False" if kept else ""
        config = f"hooks.LayerSkipConfig([{line['block']}], {blocks!r}{options})"
        return f"hooks.apply_layer_skip(net, {config})"

    def disable_skip(self, line: Line) -> str:
        return 'remove_hooks(net, "layer_skip_hook")'  # diffusers' guiders do the same.

    def enable_cache(self, line: Line) -> str:
        config, apply, names = self.CACHES[line["method"] or "first-block"]
        if not line["direct"]:
            self.undo_cache = "net.disable_cache()"
            return f"net.enable_cache(hooks.{config})"
        self.undo_cache = f"remove_hooks(net, {', '.join(map(repr, names))})"
        return f"hooks.{apply}(net, hooks.{config})"

    def disable_cache(self, line: Line) -> str:
        return self.undo_cache

    def raise_(self, line: Line) -> str:
        return 'route.raising.add("2")'

    def run(self, line: Line) -> str:
        return f"run(net, where{run_options(line)})"

    def closing(self) -> tuple[str, str]:
        name, code = super().closing()
        # On CUDA the kernels stay deterministic, for the networks that run later.
        undo = "torch.use_deterministic_algorithms(torch.cuda.is_initialized(), warn_only=True)"
        return name, f"{code}\n{undo}"
