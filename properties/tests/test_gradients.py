"""The autograd and compile profiles."""

import re
import textwrap
from pathlib import Path

import pytest


def programs(report, known=False):
    found = (f["program"] for f in report["findings"] if f["known"] == known)
    return ["; ".join(text.splitlines()[1:]) for text in found]


def written(name, program):
    Path(f"{name}.hooks").write_text(f"hookproof 1; {program}".replace("; ", "\n"))
    return f"{name}.hooks"


def cause_of(file):
    named = re.search(r"^# cause: (.+)", Path(file).read_text(), re.MULTILINE)
    return named[1] if named else file


def assert_known_bugs_only(search, known, subject, profile, count):
    status, report = search(f"check {subject} --profile {profile} --programs {count} --seed 2")
    assert (status, programs(report)) == (0, [])
    version = f"{subject} {report['versions'][subject]}"
    files = (known / subject / profile).iterdir()
    claimed = {str(file) for file in files if f"# versions: {version}" in file.read_text()}
    reported = {cause_of(finding["known_as"]) for finding in report["findings"]}
    assert reported == {cause_of(file) for file in claimed} != set()
    return sorted(claimed)


@pytest.fixture
def run_exported(hookproof, run_script):
    """Exports a program file as a script, and runs that."""

    def run(file, subject):
        script = hookproof("export", file, "--subject", subject).stdout
        return run_script(script, subject)

    return run


@pytest.mark.parametrize("device", ["cpu", "virtual"])
def test_hookchain_is_clean_and_refuses_a_pack_hook_that_changes_its_input(search, known, device):
    status, report = search(f"check --profile autograd --device {device} --programs 2000 --seed 1")
    assert (status, report["findings"]) == (0, [])
    assert report["stats"]["refused"] > 0
    assert search(f"replay {known}/libtorch {known}/torch/autograd --device {device}")[0] == 0


def test_a_subject_without_that_guard_is_caught(search):
    _, report = search("check seeded:unguarded-pack --first --programs 500 --seed 1")
    assert programs(report) == ["pack by=mutation; mul x x x"]


def test_unaided_it_finds_the_faults_of_libtorchs_own_hooks(search, known):
    _, report = search("check libtorch --no-known --programs 1000 --seed 1")
    assert set(programs(report)) >= {
        "watch x a once; backward x",
        "watch x a adds; backward x",
        "sum x x x; watch x a; inplace x; unwatch a",
    }
    # Removing a hook after a change in place also gives wrong gradients. The seed decides in which
    # program the search meets that, so the plainest one is pinned by shrinking.
    wrong = [finding["program"] for finding in report["findings"] if finding["law"] == "grad"]
    assert any("inplace x" in text and "unwatch a" in text for text in wrong)
    plainest = "sum x x x; watch x a; inplace x; watch x b; unwatch a; backward x"
    noisy = written("a", f"mul y x x; {plainest}; watch x c; backward x")
    assert programs(search(f"shrink {noisy} --subject libtorch")[1]) == [plainest]
    assert_known_bugs_only(search, known, "libtorch", "autograd", 2000)


@pytest.mark.usefixtures("launcher")
def test_torch_has_only_its_known_autograd_bugs(search, run_exported, known):
    assert_known_bugs_only(search, known, "torch", "autograd", 600)
    Path("a.hooks").write_text("hookproof 1\npack by=mutation\nmul x x x\n")
    status, report = search("replay a.hooks --subject torch --no-known")
    assert (status, report["stats"]["refused"]) == (0, 1)
    file = known / "torch/autograd/new-view-hook-lost.hooks"
    ending = run_exported(file, "torch")
    assert (ending.returncode, ending.stdout[:4]) == (1, "Law ")


@pytest.mark.usefixtures("launcher")
def test_torch_has_only_its_known_compile_bugs(search, run_exported, known):
    [file, *_] = assert_known_bugs_only(search, known, "torch", "compile", 24)
    ending = run_exported(file, "torch")
    assert (ending.returncode, ending.stdout[:4]) == (1, "Law ")


def test_paddles_layer_hooks_are_clean(search, python_of):
    python_of("EXTRAS")
    assert search("check paddle --profile core --programs 200 --seed 1")[0] == 0


def test_paddle_has_only_its_known_autograd_bugs(search, run_exported, known, python_of):
    python_of("EXTRAS")
    assert_known_bugs_only(search, known, "paddle", "autograd", 500)
    file = known / "paddle/autograd/view-misses-inplace.hooks"
    ending = run_exported(file, "paddle")
    assert (ending.returncode, ending.stdout[:4]) == (1, "Law ")


def test_paddle_has_only_its_known_compile_bugs(search, known, python_of):
    python_of("EXTRAS")
    assert_known_bugs_only(search, known, "paddle", "compile", 24)


@pytest.mark.parametrize("subject", ["torch", "paddle"])
@pytest.mark.long
def test_a_compiler_remembers_nothing_of_an_earlier_program(search, python_of, launcher, subject):
    if subject == "paddle":
        python_of("EXTRAS")

    def failing(program, copies):
        folder = Path(f"copies-{copies}")
        folder.mkdir()
        for copy in range(copies):
            (folder / f"{copy}.hooks").write_text(f"hookproof 1; {program}".replace("; ", "\n"))
        return len(search(f"replay {folder} --subject {subject} --no-known")[1]["findings"])

    assert failing("if dynamic; scale x x; compile; evaluate", 2) == 0
    # There are more copies than either library would compile before it gave up and ran eagerly.
    program, copies = {
        "torch": ("scale x y; if dynamic; tap y; compile function; evaluate", 10),
        "paddle": ("scale x x; scale x y; compile function; evaluate; hook a inner; evaluate", 24),
    }[subject]
    assert failing(program, copies) == copies


def test_paddle_remembers_nothing_of_a_trace_that_it_refused(run_script, python_of):
    python_of("EXTRAS")
    code = """
        import json
        from unittest import mock

        from hookproof._registries.paddle.statements import PaddleCompiled
        from paddle.jit.dy2static.parameter_recorder import _global_parameter_recorder as recorder

        subject = PaddleCompiled([], "cpu")

        def perform(keyword, **words):
            return subject.perform(json.dumps({"keyword": keyword, "module": 0, "words": words}))

        perform("layer", result="x", tensor="x")
        perform("tap", tensor="x", on="", closure="closure")
        perform("compile", whole="whole", function="")
        with mock.patch.object(recorder, "save", wraps=recorder.save) as save:
            assert not perform("evaluate", negative="")
        assert save.called and not recorder.params_dict
    """
    result = run_script(textwrap.dedent(code), "paddle")
    assert result.returncode == 0, result.stderr


@pytest.mark.usefixtures("launcher")
def test_torch_runs_a_late_hook_if_it_is_asked_to_guard(search):
    late = "compile function; evaluate; hook a inner; evaluate; hook b at=pre; evaluate"
    status, report = search(f"replay {written('a', f'guard; {late}')} --subject torch --no-known")
    assert (status, report["stats"]["counts"]["checked/outputs against a twin"]) == (0, 3)


def test_the_gradient_hooks_accept_a_missing_gradient(run_script):
    code = """
        import torch
        from hookproof._registries.torch.statements import TorchAutograd
        from hookproof._statements.compiled import triple

        class Cut(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, gradient: None)

        graph = TorchAutograd([], "cpu")
        x = graph.leaf(1.0) * 2
        x.register_hook(triple)
        graph.add_hook(x, "a", 1, {})
        Cut.apply(x).backward()
        assert graph.seen == {"a": ["nothing"]}
    """
    result = run_script(textwrap.dedent(code), "torch")
    assert result.returncode == 0, result.stderr


@pytest.mark.usefixtures("launcher")
def test_a_refused_evaluation_leaves_the_taps_that_an_eager_one_would(search):
    program = "tap x on=attribute; if; if dynamic; compile whole; evaluate; evaluate negative"
    status, report = search(f"replay {written('a', program)} --subject torch --no-known")
    assert (status, report["stats"]["refused"]) == (0, 1)


def test_unaided_it_finds_the_to_static_bug_in_paddle_2_6(search, python_of):
    python_of("OLD_PADDLE")
    _, report = search("check paddle --profile compile --no-known --programs 600 --seed 2")
    assert "tap x on=attribute; compile whole; evaluate" in programs(report)


# Each word of a dialect, with a program whose outcome depends on it.
DEPENDS_ON = {
    "removal-is-live": "watch x a removes=b; watch x b; backward x",
    "adding-is-live": "watch x a adds; backward x",
    "scopes-do-not-nest": "pack; pack; mul x x x",
    "hooked-output-is-fixed": "module m linear; watch-module m a; apply m y x; inplace y",
    "view-hooks-stay-behind": "sum x x x; view y x; watch y a; inplace x; backward x",
    "change-consumes-view": "sum x x x; view x x; watch x a; inplace x; backward x",
}


def assert_flips_fail(patched, subject, words):
    commands = []
    for word in words:
        replay = f"replay {written(word, DEPENDS_ON[word])} --subject {subject} --no-known"
        commands += [replay, f"{word}@{subject} | {replay}"]
    assert [status for status, _ in patched("", *commands)] == [0, 1] * len(words)


def test_flipping_a_word_of_its_dialect_makes_torch_fail(patched):
    assert_flips_fail(patched, "torch", DEPENDS_ON.keys() - {"scopes-do-not-nest"})


def test_flipping_a_word_of_its_dialect_makes_paddle_fail(patched, python_of):
    python_of("EXTRAS")
    words = DEPENDS_ON.keys() - {"hooked-output-is-fixed"}
    assert_flips_fail(patched, "paddle", words)


def test_libtorch_leaves_a_views_hook_behind_where_hookchain_keeps_it(search):
    # The model's own tests show that the two dialects expect different gradients here.
    file = written("a", DEPENDS_ON["view-hooks-stay-behind"])
    assert search(f"replay {file} --subject libtorch --no-known")[0] == 0
    assert search(f"replay {file} --subject hookchain --no-known")[0] == 0


@pytest.mark.parametrize(
    ("subject", "word", "program"),
    [
        ("torch", "empty-tables-are-unguarded", "compile; evaluate; hook a inner; evaluate"),
        (
            "paddle",
            "whole-traces-once",
            "hook a inner; compile whole; evaluate; unhook a; evaluate",
        ),
        ("paddle", "whole-refuses-taps", "scale x x; tap x closure; compile whole; evaluate"),
    ],
)
def test_a_compiler_fails_without_a_word_of_its_dialect(patched, python_of, subject, word, program):
    if subject == "paddle":
        python_of("EXTRAS")
    replay = f"replay {written('a', program)} --subject {subject} --no-known"
    results = patched("", replay, f"{word}@{subject}:1 | {replay}")
    assert [status for status, _ in results] == [0, 1]
