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
        ("model/a.h", "<torch/torch.h>"),
        ("model/a.cpp", '"properties/engine/runner.h"'),
        ("model/a.cpp", "<rapidcheck.h>"),
        ("model/a.cpp", '"../impl/src/chain.h"'),
        ("impl/src/a.cpp", '"model/program.h"'),
        ("impl/src/chain.cpp", "<ATen/ATen.h>"),
        ("properties/engine/a.cpp", '"hookchain/hook.h"'),
        ("properties/subjects/a.cpp", '"model/reference.h"'),
        ("properties/python/a.cpp", "<torch/extension.h>"),
        ("properties/command/a.cpp", '"fuzz/mutator.h"'),
        ("properties/unlisted/a.cpp", '"model/program.h"'),
    ],
)
def test_a_forbidden_include_is_named(tmp_path, path, include):
    result = check(tmp_path, path, include)
    assert (result.returncode, result.stdout) == (1, f"{path}:2: may not include {include}\n")


def test_an_allowed_include_passes(tmp_path):
    assert check(tmp_path, "properties/subjects/a.cpp", '"hookproof/adapter.h"').returncode == 0


def test_an_include_in_a_raw_string_is_only_text(tmp_path):
    result = check(tmp_path, "model/a.cpp", '<map>\nR"(\n#include <a/b.h>\n)"\n#include <c/d.h>')
    assert result.stdout == "model/a.cpp:6: may not include <c/d.h>\n"
