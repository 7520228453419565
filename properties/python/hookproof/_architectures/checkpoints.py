"""The networks for `hf:NAME`. Only a checkpoint's configuration is read. No code of it runs."""

import importlib
import json
from pathlib import Path
from typing import Any

from hookproof._architectures import require
from hookproof._architectures.fitting import describe
from hookproof._errors import BadUsage, NotBuilt, Unavailable
from hookproof._network.declaration import Network
from hookproof._shipped import pip_command


def names() -> list[str]:
    return []


def file_of(checkpoint: str, name: str) -> Path | None:
    folder = Path(checkpoint).expanduser()
    if folder.is_dir():
        return folder / name if (folder / name).is_file() else None
    if checkpoint.startswith((".", "/", "~")) or not checkpoint:
        raise BadUsage(f"there is no folder '{checkpoint}'")
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError as error:
        raise Unavailable(f"hf: needs a library. Try: {pip_command('transformers')}") from error
    try:
        return Path(hf_hub_download(checkpoint, name))
    except errors.LocalEntryNotFoundError as error:
        raise Unavailable(f"the hub did not give {checkpoint}: {describe(error)}") from None
    except errors.EntryNotFoundError:
        return None
    except (errors.HfHubHTTPError, ValueError) as error:
        raise BadUsage(f"the hub did not give {checkpoint}: {describe(error)}") from None


def settings_in(checkpoint: str, name: str) -> dict[str, Any]:
    if not (file := file_of(checkpoint, name)):
        return {}
    try:
        return {**json.loads(file.read_bytes())}
    except (ValueError, TypeError) as error:
        raise BadUsage(f"{file} is no JSON object: {error}") from None


def derive(checkpoint: str) -> Network:
    settings = settings_in(checkpoint, "config.json") or settings_in(checkpoint, "model_index.json")
    if not settings:
        raise BadUsage(f"{checkpoint} has neither a config.json nor a model_index.json")
    library = "diffusers" if "_class_name" in settings else "transformers"
    require(library, f"hf:{checkpoint}")
    networks = importlib.import_module(f"hookproof._architectures.{library}.networks")
    kind = str(settings.get("_class_name") or settings.get("model_type"))
    classes = map(networks.class_for, map(str, [*(settings.get("architectures") or ()), kind]))
    if not (cls := next(filter(None, classes), None)):
        reason = f"the installed {library} has no model '{kind}', and no remote code is run"
        raise NotBuilt(reason, f"import {library}", "...", "...")
    if library == "transformers":
        # These would have the library fetch code, or another checkpoint.
        for key in ("auto_map", "quantization_config", "attn_implementation"):
            settings.pop(key, None)
        try:
            given = cls.config_class.from_dict(settings)
        except Exception as error:
            raise BadUsage(f"{library} rejects {checkpoint}: {describe(error)}") from None
    elif hasattr(cls, "forward"):
        given = settings
    else:
        parts = [name for name, its in settings.items() if its and str(its).startswith("['diff")]
        given = {name: settings_in(checkpoint, f"{name}/config.json") for name in parts}
    net: Network = networks.derive_from(cls, given)
    return net
