"""Fails if a C++ file includes something that its folder may not depend on.

The linker already checks the calls between layers. This also covers code that is only in headers.

Usage: check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).parents[1]
LIBTORCH = ("torch/", "ATen/", "c10/")
# The headers of each target that a layer can name after LINKS.
LINKED = {"hookchain": ("hookchain/", *LIBTORCH), "rapidcheck": ("rapidcheck",)}
LINKED |= {"nlohmann_json": ("nlohmann/",), "CLI11": ("CLI/",)}
ANY_LAYER = ("hookproof/", "model/", "properties/", "fuzz/")
CHAIN = ("call", "chain", "directory", "handle", "registry", "state")
TEST_LIBRARIES = ("gtest/", "gmock/", "rapidcheck")

# What the folders that are no layer may include, besides the standard library, the system's headers
# and their own files. The longest matching prefix applies.
ALLOWED: dict[str, tuple[str, ...]] = {
    "impl/": LINKED["hookchain"],
    # The chain is built without LibTorch, so that it can run under ThreadSanitizer.
    **{f"impl/src/{stem}.": ("hookchain/",) for stem in CHAIN},
    "properties/virtual_device/": LIBTORCH,
    "properties/virtual_device/region": (),
    "properties/virtual_device/timeline": (),
    "properties/include/": ("hookproof/",),
    "properties/include/hookproof/network.h": ("hookproof/", *LIBTORCH),
    "properties/examples/": ("hookproof/",),
    "properties/examples/network": ("hookproof/", *LINKED["hookchain"]),
    "properties/main/": ANY_LAYER,
    "properties/python/": (*ANY_LAYER, "pybind11/", "nlohmann/"),
    "properties/tests/lines/": ("hookproof/", *LINKED["hookchain"]),
    "fuzz/targets/": (*ANY_LAYER, "hookchain/"),
    "bench/": (*ANY_LAYER, *LINKED["hookchain"], "benchmark/", "pybind11/"),
}
SYSTEM_HEADER = re.compile(
    r"<(\w+|sys/\w+\.h|(unistd|fcntl|sched|dlfcn|poll|cxxabi|fnmatch|malloc|link)\.h)>"
)
INCLUDE = re.compile(r'\s*#\s*include\s*([<"][^>"]+[>"])')


def add_layers() -> None:
    """Adds each layer that a CMakeLists.txt declares. It may include the layers below it."""
    below: dict[str, set[str]] = {}
    for top in ("model", "properties", "fuzz"):
        text = (PROJECT / top / "CMakeLists.txt").read_text()
        for folder, rest in re.findall(r"add_layer\(([\w/]+)(.*)\)", text):
            uses, _, links = rest.partition("LINKS")
            own = {f"{top}/{folder}/", "hookproof/"}
            below[Path(folder).name] = own.union(*(below.get(name, ()) for name in uses.split()))
            others = [h for word in links.split() for h in LINKED.get(word.split(":")[0], [word])]
            ALLOWED[f"{top}/{folder}/"] = (*below[Path(folder).name], *others)


def allowed_for(path: str) -> tuple[str, ...]:
    parts = [part for part in ALLOWED if path.startswith(part)]
    allowed = ALLOWED[max(parts, key=len)] if parts else ()
    if not path.endswith(("_test.cpp", "_test.h")):
        return allowed
    harness = {"impl": (), "model": ("model/",)}.get(path.partition("/")[0], ANY_LAYER)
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


def violations(root: Path) -> Iterator[str]:
    for top in ("model", "impl", "properties", "fuzz", "bench"):
        for file in sorted(f for f in (root / top).rglob("*") if f.suffix in (".h", ".cpp")):
            for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
                if (match := INCLUDE.match(line)) and not is_allowed(root, file, match[1]):
                    yield f"{file.relative_to(root)}:{number}: may not include {match[1]}"


def main() -> int:
    add_layers()
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else PROJECT
    found = list(violations(root))
    print("\n".join(found) or "The layers hold.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
