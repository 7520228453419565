"""Toggles for accelerate's offloading. They are for inference only."""

from typing import Any

from hookproof._networks.declaration import Toggle
from hookproof.toggles._making import toggle


def _cpu_offload(model: Any, device: Any, buffers: bool) -> None:
    from accelerate import cpu_offload

    cpu_offload(model, device, offload_buffers=buffers)


def _disk_offload(model: Any, device: Any, tmp_path: Any, buffers: bool) -> None:
    from accelerate import disk_offload

    disk_offload(model, tmp_path, device, offload_buffers=buffers)


def _dispatch(model: Any, device: Any, offloaded: Any) -> None:
    from accelerate import dispatch_model

    def places(module: Any, prefix: str) -> Any:
        if any(f".{prefix}".endswith(f".{name}.") for name in offloaded):
            return {prefix[:-1]: "cpu"}
        found: dict[str, Any] = {}
        for name, child in module.named_children():
            found |= places(child, f"{prefix}{name}.")
        if "cpu" not in found.values():
            return {prefix[:-1]: device}
        own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        return found | {prefix + name: device for name, _ in own}

    dispatch_model(model, places(model, ""), main_device=device, force_hooks=True)


def _remove_hooks(model: Any) -> None:
    from accelerate.hooks import remove_hook_from_submodules

    remove_hook_from_submodules(model)
    model.cpu()  # What was not offloaded stays on the accelerator, by design.


def _offloading(enable: Any, buffers: bool, options: dict[str, Any]) -> Toggle:
    defaults = {"offloads": "parameters", "trains": False}
    return toggle([enable, _remove_hooks], {"buffers": buffers}, defaults, options)


def cpu_offload(buffers: bool = False, **options: Any) -> Toggle:
    return _offloading(_cpu_offload, buffers, options)


def disk_offload(buffers: bool = False, **options: Any) -> Toggle:
    return _offloading(_disk_offload, buffers, options)


def dispatch(*offloaded: str, **options: Any) -> Toggle:
    """Puts the model on the accelerator, apart from the modules at these paths."""
    defaults = {"moves": True, "trains": not offloaded}
    return toggle([_dispatch, _remove_hooks], {"offloaded": offloaded}, defaults, options)
