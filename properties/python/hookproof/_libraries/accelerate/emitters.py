"""accelerate's code for the stock-hook lines."""

import importlib
import inspect
from collections.abc import Collection
from typing import ClassVar

from hookproof._statements.emitter import Line, keywords
from hookproof._statements.stock import Stock, run_options


class AccelerateStock(Stock):
    """accelerate offloads to its main device only, and warns that a tie cannot span two."""

    words = (
        *("linear", "sequential", "sharing", "ties", "place", "inspect"),
        *("enable align", "offload", "spelling", "mixed", "split", "disable align"),
        *("omit", "reenter", "raise", "run", "steps", "reversed"),
    )
    dialect = ("bounded", "one-main-device")
    SPELLINGS: ClassVar = {"device": "device", "index": "device.index", "type": "device.type"}

    @classmethod
    def supported(cls) -> Collection[str]:
        """Before accelerate 0.27, hooks load a weight once for each name that the weight has."""
        hook = importlib.import_module("accelerate.hooks").AlignDevicesHook
        if "tied_params_map" in inspect.signature(hook).parameters:
            return cls.words
        return [word for word in cls.words if word not in ("ties", "sharing")]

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
            # Only the main device supports offloading, so the odd children stay on their device.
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
