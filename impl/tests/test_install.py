"""hookchain in a separate CMake project."""

import re
import subprocess
from pathlib import Path

import pytest

IMPL = Path(__file__).parents[1]
MAIN = """
#include <torch/nn/modules/linear.h>

#include "hookchain/hookchain.h"

int main() {
  const hookchain::Hooked<torch::nn::Linear> layer(2, 3);
  layer.hooks().add(std::make_shared<hookchain::Skip>());
  return layer(torch::ones({2})).numel() == 2 ? 0 : 1;
}
"""


def run_project(build, folder, line):
    """Builds with the same compiler and LibTorch, and none of our other dependencies."""
    cache = (build / "CMakeCache.txt").read_text()
    options = [
        "-D" + re.search(f"^{name}:.*", cache, re.M)[0]
        for name in ("CMAKE_CXX_COMPILER", "CMAKE_PREFIX_PATH", "Torch_DIR")
    ]
    options += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("GTest", "rapidcheck")]
    (folder / "main.cpp").write_text(MAIN)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(user CXX)\n{line}\n"
        "add_executable(user main.cpp)\ntarget_link_libraries(user hookchain::hookchain)\n"
    )
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", *options], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return subprocess.run([folder / "build/user"]).returncode


@pytest.mark.long
def test_find_package_finds_an_installed_copy(build, tmp_path):
    subprocess.run(["cmake", "--install", build / "impl", "--prefix", tmp_path / "usr"], check=True)
    line = f'find_package(hookchain REQUIRED PATHS "{tmp_path}/usr")'
    assert run_project(build, tmp_path, line) == 0


@pytest.mark.long
def test_add_subdirectory_works_too(build, tmp_path):
    assert run_project(build, tmp_path, f'add_subdirectory("{IMPL}" hookchain)') == 0
