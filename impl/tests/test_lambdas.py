"""What the compiler says of a lambda that has the wrong shape."""

import json
import re
import shlex
import subprocess

import pytest

WRONG = {
    "post([](int) {})": "takes one argument",
    "pre([](const at::Tensor&, const at::Tensor&) {})": "takes one argument",
    "post([](const at::Tensor&) { return 1; })": "returns nothing, or a value of the type",
    "pre([](hookchain::Call&) { return 1; })": "changes it in place",
    "around([](hookchain::Call&) {})": "the function of around() takes",
}


def test_each_wrong_lambda_gets_one_error_that_says_what_is_expected(build, tmp_path):
    if not (build / "compile_commands.json").exists():
        pytest.skip("this needs CMAKE_EXPORT_COMPILE_COMMANDS")
    commands = json.loads((build / "compile_commands.json").read_text())
    entry = next(each for each in commands if each["file"].endswith("impl/src/call.cpp"))
    words = shlex.split(entry["command"])
    calls = "".join(f"  hookchain::{call};\n" for call in WRONG)
    source = tmp_path / "wrong.cpp"
    includes = '#include <ATen/core/TensorBody.h>\n#include "hookchain/lambda.h"\n'
    source.write_text(f"{includes}int main() {{\n{calls}}}\n")
    command = [*words[: words.index("-o")], "-fsyntax-only", source]
    said = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True).stderr
    errors = re.findall(r"error: (.*)", said)
    assert len(errors) == len(WRONG), said
    for error, advice in zip(errors, WRONG.values(), strict=True):
        assert "hookchain: " in error, error
        assert advice in error, error
