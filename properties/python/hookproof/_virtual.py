"""Loads the virtual accelerator into this process. docs/devices.md says what it does."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.machinery
import importlib.util
import operator
import os
import shlex
import subprocess
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from hookproof._errors import Unavailable

if TYPE_CHECKING:
    import torch

# accelerate and safetensors accept only the backends that they know by name. This is the name of
# Ascend's, which is a PrivateUse1 backend too.
NAME = "npu"
PACKAGE = Path(__file__).resolve().parent
# Compiling takes well under a minute. This timeout is only for a compiler that is stuck.
COMPILE_SECONDS = 840
SHOWN_LETTERS_OF_ERRORS = 4000
# The size that the device reports. Nothing enforces it.
TOTAL_BYTES = 16 << 30
# These are the same in torch.accelerator as in a device's own module.
GENERIC_FUNCTIONS = (
    *("current_stream", "set_stream", "synchronize", "empty_cache", "memory_stats"),
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("reset_peak_memory_stats", "reset_accumulated_memory_stats"),
)

# These functions look for an accelerator, and remember their first answer.
REMEMBERED_ANSWERS = (
    ("accelerate.utils.imports", f"is_{NAME}_available"),
    ("diffusers.utils.torch_utils", "TorchDeviceBackend._detect_device_type"),
)

# The paths of prebuilt virtual-device libraries, by the LibTorch version that they were built for.
built: dict[str, str] = {}


def compile_library() -> Path:
    """Compiles and caches the backend. It works only with the torch that it was compiled for."""
    import torch

    folder = next(
        f for f in (PACKAGE / "device", PACKAGE.parents[1] / "virtual_device") if f.is_dir()
    )
    sources = sorted(file for file in folder.iterdir() if not file.stem.endswith("_test"))
    key = hashlib.sha256(f"{torch.__file__} {torch.__version__}".encode())
    for source in sources:
        key.update(source.read_bytes())
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hookproof"
    library = (
        Path(os.environ.get("HOOKPROOF_CACHE") or usual) / f"virtual-{key.hexdigest()[:12]}.so"
    )
    if library.exists():
        return library

    print(
        "hookproof: compiling the virtual device for this torch (once)", file=sys.stderr, flush=True
    )
    home = Path(torch.__file__).parent
    # conda keeps torch's headers and libraries with those of the rest of the environment.
    roots = [home, *(parent for parent in home.parents if (parent / "include/ATen").is_dir())]
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-O1", "-shared", "-fPIC"]
    # Nearly all the time goes to torch's headers, which one unit reads only once. LibTorch's
    # releases are built with NDEBUG, which changes the members of some of their classes.
    *others, last = (str(source) for source in sources if source.suffix == ".cpp")
    command += ["-DNDEBUG", *(word for source in others for word in ("-include", source)), last]
    command += [
        f"-{flag}{root / part}" for root in roots for flag, part in (("I", "include"), ("L", "lib"))
    ]
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            made = Path(scratch) / library.name
            command += ["-ltorch_cpu", "-lc10", "-o", str(made)]
            subprocess.run(command, check=True, capture_output=True, timeout=COMPILE_SECONDS)
            made.replace(library)
    except (OSError, subprocess.SubprocessError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or b"")
        raise Unavailable(
            "the virtual device could not be compiled. It needs a C++20 compiler, which CXX may "
            f"name, and a writable {library.parent}: {said[:SHOWN_LETTERS_OF_ERRORS] or error}"
        ) from error
    return library


@functools.cache
def file_or_cause() -> Path | Unavailable:
    import torch

    if torch.__version__ < "2.9":
        return Unavailable(f"the virtual device needs torch 2.9 or later, not {torch.__version__}")
    ready = Path(built.get(torch.__version__.split("+")[0], ""))
    try:
        return ready if ready.is_file() else compile_library()
    except Unavailable as error:
        return error


def library_file() -> Path:
    """Call this before a fork, so that the compiler runs once and the user hears of it."""
    if isinstance(found := file_or_cause(), Unavailable):
        raise found
    return found


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_file()))
    loaded.hookproof_virtual_seed.argtypes = [ctypes.c_uint64]
    loaded.hookproof_virtual_copy_state.argtypes = [ctypes.c_void_p, ctypes.c_bool]
    loaded.hookproof_virtual_start.restype = ctypes.c_char_p
    loaded.hookproof_virtual_hazard.restype = ctypes.c_char_p
    return loaded


def lacking(owner: str) -> Callable[[str], object]:
    """Returns a module's `__getattr__`. The engine knows these words for a limit of hookproof's."""

    def fail(name: str) -> NoReturn:
        raise AttributeError(f"the virtual device lacks {owner}.{name}")

    return fail


def vendor_package() -> types.ModuleType:
    """Returns a stand-in for the backend's own package, which libraries look for and import."""
    package = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(f"torch_{NAME}", None))

    def attribute(name: str) -> object:
        if not name.startswith(f"{NAME}_"):
            return lacking(package.__name__)(name)
        return lambda *_, **__: lacking(package.__name__)(name)  # A fused kernel of the vendor's.

    vars(package)["__getattr__"] = attribute
    return package


def device_module() -> types.ModuleType:
    """Returns the module `torch.npu`, which is to this device what `torch.cuda` is to CUDA."""
    import torch

    generic = torch.accelerator

    def place_of(device: Any) -> torch.device:  # noqa: ANN401
        return (
            torch.device(NAME, device) if isinstance(device, int) else torch.device(device or NAME)
        )

    class Stream(torch.Stream):
        def __new__(cls, device: object = None, priority: int = 0) -> Any:  # noqa: ANN401
            return super().__new__(cls, device=place_of(device), priority=priority)

    class Event(torch.Event):
        def __new__(cls, enable_timing: bool = False, blocking: bool = False) -> Any:  # noqa: ANN401
            return super().__new__(cls, NAME, enable_timing=enable_timing, blocking=blocking)

    def get_rng_state(device: object = None) -> torch.Tensor:
        state = torch.get_rng_state()
        library().hookproof_virtual_copy_state(state.data_ptr(), False)
        return state

    def set_rng_state(state: torch.Tensor, device: object = None) -> None:
        torch.Generator().set_state(state)  # It refuses anything that is no state.
        library().hookproof_virtual_copy_state(state.data_ptr(), True)

    def default_stream(device: Any = None) -> torch.Stream:  # noqa: ANN401
        now = generic.current_stream(device)
        return torch.Stream(stream_id=0, device_index=now.device_index, device_type=now.device_type)

    module = types.ModuleType(f"torch.{NAME}")
    for name in GENERIC_FUNCTIONS:
        vars(module)[name] = getattr(generic, name)
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        init=lambda: None,
        device_count=lambda: 2,
        current_device=generic.current_device_index,
        set_device=generic.set_device_index,
        device=lambda at: generic.device_index(None if at is None else place_of(at).index),
        get_device_name=lambda device=None: "hookproof's virtual device",
        default_stream=default_stream,
        Stream=Stream,
        Event=Event,
        stream=lambda stream: contextlib.nullcontext() if stream is None else stream,
        mem_get_info=lambda at=None: (TOTAL_BYTES - generic.memory_allocated(at), TOTAL_BYTES),
        manual_seed=library().hookproof_virtual_seed,
        manual_seed_all=library().hookproof_virtual_seed,
        initial_seed=lambda: torch.Generator().set_state(get_rng_state()).initial_seed(),
        get_rng_state=get_rng_state,
        set_rng_state=set_rng_state,
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        is_bf16_supported=lambda *_, **__: True,
        _initialized=True,
        _is_in_bad_fork=lambda: False,
        __getattr__=lacking(module.__name__),
    )
    return module


@functools.cache
def virtual_device() -> torch.device:
    """Installs the virtual accelerator in this process for good, and returns its first device."""
    import torch

    if cause := library().hookproof_virtual_start(NAME.encode()):
        raise Unavailable(f"the virtual device cannot start: {cause.decode()}")
    torch.utils.backend_registration.rename_privateuse1_backend(NAME)
    torch._register_device_module(NAME, device_module())
    torch.utils.backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    # The allocator cannot offer this in a way that suits every torch.
    vars(torch.accelerator)["get_memory_info"] = getattr(torch, NAME).mem_get_info
    sys.modules.setdefault(f"torch_{NAME}", vendor_package())
    for module, path in REMEMBERED_ANSWERS:
        with contextlib.suppress(AttributeError):
            operator.attrgetter(path)(sys.modules.get(module)).cache_clear()
    return torch.device(NAME, 0)


def has_started() -> bool:
    return virtual_device.cache_info().currsize > 0


def take_race() -> str:
    """Returns the first race that the virtual device has seen since the last call, or ""."""
    return str(library().hookproof_virtual_hazard().decode()) if has_started() else ""
