import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check_layers.py"


def check(root, path, include):
    file = root / path
    file.parent.mkdir(parents=True)
    file.write_text(f"#include <vector>\n#include {include}\n")
    return subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("path", "include"),
    [
        ("model/chain/a.h", "<torch/torch.h>"),
        ("model/chain/a.cpp", '"properties/engine/run/runner.h"'),
        ("model/program/a.cpp", '"model/text/parse.h"'),
        ("model/chain/a.cpp", "<rapidcheck.h>"),
        ("model/chain/a.cpp", '"../../impl/src/chain.h"'),
        ("impl/src/a.cpp", '"model/program/program.h"'),
        ("impl/src/chain.cpp", "<ATen/ATen.h>"),
        ("properties/engine/run/a.cpp", '"hookchain/hook.h"'),
        ("properties/subjects/hookchain/a.cpp", '"model/chain/reference.h"'),
        ("properties/python/a.cpp", "<torch/extension.h>"),
        ("properties/command/a.cpp", '"fuzz/campaign/verbs.h"'),
        ("properties/unlisted/a.cpp", '"model/program/program.h"'),
    ],
)
def test_a_forbidden_include_is_named(tmp_path, path, include):
    result = check(tmp_path, path, include)
    assert (result.returncode, result.stdout) == (1, f"{path}:2: may not include {include}\n")


def test_an_allowed_include_passes(tmp_path):
    assert check(tmp_path, "fuzz/page/a.cpp", '"model/chain/reference.h"').returncode == 0


def test_the_linker_refuses_a_call_from_a_layer_to_one_above_it(tmp_path):
    for folder, code in {
        "low": "int up();\nint down() { return up(); }",
        "high": "int up() { return 1; }",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.cpp").write_text(code)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(layers CXX)\nset(BUILD_TESTING ON)\n"
        "set(CMAKE_POSITION_INDEPENDENT_CODE ON)\nset(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)\n"
        f'include("{CHECK.with_name("layers.cmake")}")\nadd_layer(low)\nadd_layer(high USES low)\n'
    )
    compiler = shutil.which("clang++") or "c++"
    configure = ["cmake", "-S.", "-Bbuild", f"-DCMAKE_CXX_COMPILER={compiler}"]
    subprocess.run(configure + ["-GNinja"] * bool(shutil.which("ninja")), cwd=tmp_path, check=True)
    results = [
        subprocess.run(
            ["cmake", "--build", "build", "-t", f"hookproof_{layer}_alone"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        for layer in ("high", "low")
    ]
    assert [result.returncode == 0 for result in results] == [True, False]
    assert "up()" in results[1].stdout + results[1].stderr
