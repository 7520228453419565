"""The stock-hook lines, as accelerate and diffusers spell them."""

import importlib
import inspect
from collections.abc import Collection
from typing import ClassVar

from hookproof._rigs.script import STOCK, Line, Spelling, keywords, refusable


def run_options(line: Line) -> str:
    steps = line["steps"] != "1" and line["steps"]
    return keywords(steps=steps, guided=bool(line["guided"]), reversed=bool(line["reversed"]))


def diffusers_can_attend() -> bool:
    """diffusers 0.35 installs beside torch 2.4, but passes attention an argument from 2.5."""
    import torch

    dispatch = importlib.import_module("diffusers.models.attention_dispatch")
    tiny = torch.ones(1, 1, 1, 1)
    try:
        dispatch.dispatch_attention_fn(tiny, tiny, tiny)
    except TypeError:
        return False
    return True


class Stock(Spelling):
    family = STOCK

    def opening(self) -> str:
        return 'baseline, where = begin(device), torch.device("cpu")\n' + self.network()

    def network(self) -> str:
        raise NotImplementedError

    def place(self, line: Line) -> str:
        return "net.to(device)\nwhere = device"

    def inspect(self, line: Line) -> str:
        return "inspect(net)"

    def closing(self) -> tuple[str, str]:
        return "baseline", "look_for_leak(device, baseline)"


class AccelerateStock(Stock):
    """It offloads to its main device only, and warns that a tie cannot span two devices."""

    helpers = "stages"
    vocabulary = (
        *("linear", "sequential", "sharing", "ties", "bounded", "place", "inspect"),
        *("enable align", "offload", "spelling", "mixed", "split", "disable align"),
        "one-main-device",
        *("omit", "reenter", "raise", "run", "steps", "reversed"),
    )
    SPELLINGS: ClassVar = {"device": "device", "index": "device.index", "type": "device.type"}

    @classmethod
    def supported(cls) -> Collection[str]:
        """Before 0.27 its hooks load a weight once for each name that the weight has."""
        hook = importlib.import_module("accelerate.hooks").AlignDevicesHook
        if "tied_params_map" in inspect.signature(hook).parameters:
            return cls.vocabulary
        return [word for word in cls.vocabulary if word not in ("ties", "sharing")]

    def network(self) -> str:
        real = [(i, module) for i, module in enumerate(self.modules) if module.real]
        lines = [
            f"m{i} = Stage({module.path!r}{keywords(seed=module.kind == 'linear' and i + 1)})"
            for i, module in real
        ]
        for i, module in real:
            lines += [f"m{i}.c{k} = m{child}" for k, child in enumerate(module.children)]
            lines += [f"m{i}.tied{k} = m{owner}.weight" for k, owner in enumerate(module.ties)]
        return "\n".join([*lines, "net = m0"])

    def enable_align(self, line: Line) -> str:
        main = self.SPELLINGS[line["spelling"]]
        apart = "device" if main == "device.index" else "device.index"
        apart = "other(device)" if line["split"] else apart
        rest = '"cpu"' if line["offload"] else main
        root = self.modules[0]
        places = {"": rest}
        if (line["mixed"] or line["split"]) and root.children:
            # Only the main device can be offloaded to, so the children that are apart stay put.
            places = {f"c{k}": apart if k % 2 else rest for k in range(len(root.children))}
            places |= {f"tied{k}": rest for k in range(len(root.ties))}
        device_map = ", ".join(f'"{name}": {place}' for name, place in places.items())
        state = keywords(state_dict=line["offload"] and "net.state_dict()")
        return f"dispatch_model(net, {{{device_map}}}, main_device={main}{state}, force_hooks=True)"

    def disable_align(self, line: Line) -> str:
        # Weights that were not offloaded stay on their devices, by design.
        return "remove_hook_from_submodules(net)\nnet.cpu()"

    def omit(self, line: Line) -> str:
        return f"route.omitted.add({self.modules[line.module].path!r})"

    def reenter(self, line: Line) -> str:
        return f"route.reentered.add({self.modules[line.module].path!r})"

    def raise_(self, line: Line) -> str:
        return f"route.raising.add({self.modules[line.module].path!r})"

    def run(self, line: Line) -> str:
        call = "lambda step, branch: net(step_input(step, branch, 1, WIDTH).to(where))"
        return (
            "with counting_weights(device, baseline, WEIGHT_BYTES):\n"
            f"    generate({call}{run_options(line)})"
        )


class DiffusersStock(Stock):
    """It has no way to switch group offloading off, and says nothing of how much stays resident."""

    helpers = "transformers"
    vocabulary = (
        *("flux", "wan", "place", "inspect", "raise", "run", "steps", "guided"),
        *("enable groups", "leaf", "size", "stream", "record", "disk"),
        *("enable cast", "disable cast", "cast-is-final", "enable skip", "part", "disable skip"),
        *("enable cache", "method", "direct", "disable cache"),
    )
    # Each method's configuration, its own way in, and the names of its hooks.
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
        """Caches have been added one at a time, so each method is a word of its own."""
        if not diffusers_can_attend():  # Then its transformers cannot run even without hooks.
            return ()
        hooks = importlib.import_module("diffusers.hooks")
        methods = [name for name, (_, apply, _) in cls.CACHES.items() if hasattr(hooks, apply)]
        words = [word for word in cls.vocabulary if word != "method"]
        return [*words, *(f"method={name}" for name in methods if "method" in cls.vocabulary)]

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
        return 'remove_hooks(net, "layer_skip_hook")'  # As its guiders do.

    def enable_cache(self, line: Line) -> str:
        config, apply, names = self.CACHES[line["method"]]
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
        return name, f"{code}\ntorch.use_deterministic_algorithms(False)"
