"""Adapters of the user's own, in Python and in C++."""

import importlib.util
import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs/adapters.md"


@pytest.fixture
def adapter(launcher, tmp_path):
    """The guide's adapter, as a file."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("this needs torch")
    file = tmp_path / "ours.py"
    file.write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[1])
    return file


def extend(file, code):
    file.write_text(file.read_text() + code)


def test_the_guides_adapter_passes_and_its_mistakes_are_found(hookproof, adapter):
    assert hookproof("check", "ours.py:Ours", "--programs", 500, "--seed", 1).returncode == 0
    adapter.write_text(
        adapter.read_text().replace("list(self.hooks.values())", "self.hooks.values()")
    )
    found = hookproof("check", "ours.py:Ours", "--first", "--programs", 2000, "--seed", 1)
    assert "post:(" in found.stdout
    replay = re.search("replay  hookproof (.*)", found.stdout)[1].split()
    assert (found.returncode, hookproof(*replay).returncode) == (1, 1)


@pytest.mark.parametrize(
    ("mischief", "ending"),
    [
        ("ctypes.string_at(0)", "crashed (Segmentation fault)"),
        ("time.sleep(1000)", "hung"),
        ("os._exit(0)", "exited with status 0"),
        ("sys.exit(0)", "threw SystemExit"),
    ],
)
def test_a_subject_that_dies_gives_a_shrunk_finding(hookproof, adapter, mischief, ending):
    code = f"""
import ctypes, os, sys, time
class Dying(Ours):
    def remove(self, module, name, recurse):
        if name in module.hooks and len(module.hooks) > 1:
            os.write(2, b"last words")
            {mischief}
        super().remove(module, name, recurse)
"""
    extend(adapter, code)
    options = "--first --programs 2000 --seed 1 --json --hang-seconds 1"
    result = hookproof("check", "ours.py:Dying", *options.split())
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["law"], finding["ops"]) == (1, "safe", 3)
    assert ending in finding["message"]
    if "sys.exit" not in mischief:  # That is an exception, and loses no process.
        assert result.stderr.count("last words") == 1
    if "os._exit" in mischief:
        replay = ["replay", finding["file"], "--subject", "ours.py:Dying"]
        assert "last words" in hookproof(*replay, "--known", finding["file"]).stderr


def test_a_wrong_declaration_is_named(patched, adapter):
    wrong = {
        "features = ['post', 'magic']": "unknown feature 'magic'",
        "features = 'post'": "lists, not strings",
        "features = ['post', 'state']": "needs the method reset",
        "features = ['around']": "'around' needs the order 'nested'",
        "features = ['list']": "needs the feature pre, around or post",
        "dialect = {'order': 'random'}": "unknown order 'random'; expected one of nested, flat",
        "dialect = {'colour': 'red'}": "unknown dialect field 'colour'",
        "def list(self, module): return ['a']": "must give probes",
        "def __init__(self, modules): raise KeyError('no luck')": "KeyError: 'no luck'",
    }
    extend(adapter, "".join(f"class Wrong{i}(Ours):\n    {line}\n" for i, line in enumerate(wrong)))
    commands = [f"show_errors | check ours.py:Wrong{i} --seed 1" for i in range(len(wrong))]
    for (status, output), cause in zip(patched("", *commands), wrong.values(), strict=True):
        assert status == 3
        assert cause in output


@pytest.mark.usefixtures("adapter")
@pytest.mark.parametrize(
    ("subject", "status", "cause"),
    [
        ("absent.py:Ours", 2, "there is no file absent.py"),
        ("ours.py:Theirs", 2, "no subclass of hookproof.Adapter named 'Theirs'; it has Ours"),
        ("ours.py", 2, "FILE.py:NAME"),
        ("broken.py:Ours", 3, "SyntaxError"),
    ],
)
def test_an_adapter_that_cannot_be_loaded_is_named(hookproof, subject, status, cause):
    Path("broken.py").write_text("class")
    result = hookproof("check", subject)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr


def test_the_pytest_helper_sees_the_tests_own_patches(launcher, adapter, monkeypatch, capsys):
    monkeypatch.chdir(adapter.parent)
    runpy.run_path(str(launcher))
    import hookproof

    names = runpy.run_path(str(adapter))
    exec(re.search(r"```py\n(.*?)```", GUIDE.read_text(), re.S)[1] + "test_hooks()", names)
    assert "no findings in 1,000 programs" in capsys.readouterr().out
    monkeypatch.setattr(names["Hookable"], "unhook", lambda self, name: None)
    with pytest.raises(AssertionError, match="Law `gone` is broken"):
        hookproof.check(names["Ours"], programs=200)
    with pytest.raises(RuntimeError, match="unknown subject 'nothing'"):
        hookproof.check("nothing")


def test_the_example_in_cpp_finds_its_registrys_bug(build, tmp_path):
    def check(profile):
        command = [build / "properties/examples/own_registry", "check", "--json", "--seed", "1"]
        command += ["--programs", "500", "--profile", profile]
        result = subprocess.run(command, capture_output=True, cwd=tmp_path)
        return result.returncode, [f["program"] for f in json.loads(result.stdout)["findings"]]

    assert check("core") == (0, [])
    status, programs = check("lifecycle")
    assert status == 1
    assert any("add root a post post:(remove root a)\nadd root b post\n" in p for p in programs)
