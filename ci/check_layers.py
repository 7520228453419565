"""Fails if a C++ file includes something that its part of the tree may not depend on.

Usage: check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBTORCH = ("torch/", "ATen/", "c10/")
ADAPTER_API = ("hookproof/",)
# The program types, and never the reference or an oracle.
RIG_API = (
    *ADAPTER_API,
    "model/format.h",
    "model/gradient.h",
    "model/program.h",
    "model/tree.h",
    "model/trace.h",
    "model/value.h",
    "properties/engine/examined.h",
    "properties/engine/rig.h",
)
ENGINE = (*ADAPTER_API, "model/", "properties/engine/")
HARNESS = (*ENGINE, "properties/seeded/", "properties/report/findings_test.h")
TEST_LIBRARIES = ("gtest/", "gmock/", "rapidcheck")

# What each part may include besides the standard library, the system's headers and files in its
# own folder. The longest matching prefix applies.
ALLOWED: dict[str, tuple[str, ...]] = {
    "model/": ("hookproof/traits.h",),
    "impl/": ("hookchain/", *LIBTORCH),
    "impl/src/": ("hookchain/",),
    "impl/src/module_access.h": LIBTORCH,
    **{
        f"impl/src/{stem}": ("hookchain/", *LIBTORCH)
        for stem in ("cache", "gradient", "saved", "schedule", "stock", "tensors", "weight")
    },
    "properties/device/": LIBTORCH,
    "properties/device/timeline": (),
    "properties/include/": ADAPTER_API,
    "properties/engine/": (*ENGINE, "rapidcheck"),
    "properties/report/": (*ENGINE, "nlohmann/"),
    "properties/command/": (*ENGINE, "properties/report/", "CLI/"),
    "properties/command/main.cpp": (
        "properties/engine/process.h",
        "properties/report/",
        "properties/seeded/",
        "properties/subjects/",
    ),
    "properties/python/": (*ADAPTER_API, "model/rules.h", "model/value.h", "pybind11/"),
    "properties/python/subject.cpp": (
        *RIG_API,
        "model/rules.h",
        "properties/engine/marks.h",
        "properties/report/spell.h",
        "pybind11/",
    ),
    "properties/python/bindings.cpp": (
        *("properties/command/", "properties/engine/printable.h", "properties/report/"),
        "pybind11/",
    ),
    "properties/examples/": ADAPTER_API,
    "properties/subjects/": (*RIG_API, "hookchain/", *LIBTORCH),
    "properties/seeded/": (*ADAPTER_API, "model/value.h"),
    "properties/seeded/offload": (*RIG_API, "properties/subjects/", "hookchain/", *LIBTORCH),
    "properties/seeded/faults.h": (*ADAPTER_API, "model/laws.h"),
    "fuzz/": (
        *ENGINE,
        "properties/command/",
        "properties/report/",
        "cluster_script.h",
        "nlohmann/",
    ),
    "fuzz/targets/": (*ENGINE, "fuzz/", "properties/", "hookchain/"),
    "bench/": (
        *(*ENGINE, "fuzz/guide.h", "properties/seeded/", "properties/subjects/"),
        *("hookchain/", "benchmark/", "pybind11/", *LIBTORCH),
    ),
}
SYSTEM_HEADER = re.compile(r"<(\w+|sys/\w+\.h|(unistd|fcntl|sched|dlfcn|poll|cxxabi|fnmatch)\.h)>")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"][^>"]+[>"])')


def allowed_for(path: str) -> tuple[str, ...]:
    parts = [part for part in ALLOWED if path.startswith(part)]
    allowed = ALLOWED[max(parts, key=len)] if parts else ()
    if not path.endswith("_test.cpp"):
        return allowed
    harness = HARNESS if path.startswith(("properties/", "fuzz/")) else ()
    return (*allowed, *harness, *TEST_LIBRARIES)


def is_allowed(root: Path, file: Path, include: str) -> bool:
    header = include[1:-1]
    if ".." in header:
        return False
    is_neighbour = (root / header).parent == file.parent or (file.parent / header).is_file()
    return (
        is_neighbour
        or SYSTEM_HEADER.fullmatch(include) is not None
        or header.startswith(allowed_for(file.relative_to(root).as_posix()))
    )


def code_of(file: Path) -> str:
    """Without the insides of raw strings, which may hold code to be printed."""
    text = file.read_text(encoding="utf-8")
    return re.sub(r'R"\(.*?\)"', lambda raw: "\n" * raw[0].count("\n"), text, flags=re.S)


def violations(root: Path) -> Iterator[str]:
    for top in ("model", "impl", "properties", "fuzz", "bench"):
        for file in sorted(f for f in (root / top).rglob("*") if f.suffix in (".h", ".cpp")):
            for number, line in enumerate(code_of(file).splitlines(), 1):
                if (match := INCLUDE.match(line)) and not is_allowed(root, file, match[1]):
                    yield f"{file.relative_to(root)}:{number}: may not include {match[1]}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    found = list(violations(root))
    print("\n".join(found) or "The layers hold.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
