"""A user's own network, on models that need only torch."""

import re
import shutil
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

NETWORKS = Path(__file__).resolve().parents[2] / "corpus/networks"
LAWS = "once gone order isolate ready grad restore release atomic balance safe".split()  # noqa: SIM905
OPENING = """
import torch
from torch import nn
import hookproof as hp
from hookproof import Toggle, toggles
from models import mlp, on_vectors

def remove(model, handle): handle.remove()
def nothing(model): pass
def hook(function, **options):
    add = lambda model: model[1].register_forward_hook(lambda *args: function(args[2]))
    return Toggle(add, remove, **options)
def network(build=mlp, call=on_vectors, **toggles): return hp.Network(build, {"f": call}, toggles)

look = hook(lambda output: None)
steer = hook(lambda output: output + 1, changes_output=True)
"""
BUDGET = "--programs 30 --seed 1"


@pytest.fixture
def declare(hookproof, launcher):
    """Writes mine.py, which must define `net`, and gives the subject's name."""

    def write(code):
        for file in ("models.py", "seeded.py"):
            shutil.copy(NETWORKS / file, file)
        Path("mine.py").write_text(OPENING + textwrap.dedent(code))
        return "mine.py:net"

    return write


def lines(finding):
    return finding["program"].splitlines()[1:]


def cells(report):
    return {(pair["first"], pair["second"]): pair["result"] for pair in report["pairs"]}


@pytest.mark.parametrize("law", LAWS)
def test_a_seeded_toggle_breaks_each_law_and_its_export_fails(
    declare, search, hookproof, run_script, law
):
    declare("")
    status, report = search(f"check seeded.py:{law} {BUDGET}")
    finding = next(finding for finding in report["findings"] if finding["law"] == law)
    assert status == 1
    assert len(lines(finding)) <= 5
    script = hookproof("export", finding["file"], "--subject", f"seeded.py:{law}").stdout
    result = run_script(script, "seeded.py:")
    assert result.returncode == 1
    assert ("Can't call numpy()" if law == "safe" else f"Law `{law}` is broken") in result.stderr


SOUND = {
    "no toggles": "net = network()",
    "batch norm and dropout in training mode": """
        net = network(lambda: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()),
                      look=look, steer=steer)""",
    "an optimizer step": """
        @torch.enable_grad()
        def step(model, device):
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            (loss := on_vectors(model, device).square().mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()
        net = hp.Network(mlp, {"f": on_vectors, "step": step}, {"look": look, "steer": steer})""",
    "classes as functions, and a wrapper": """
        class Wrapper(nn.Module):
            def __init__(self, model):
                super().__init__()
                self.inner = model
            def forward(self, x): return self.inner(x)
        class Model(nn.Sequential):
            def __init__(self): super().__init__(*mlp())
        net = network(Model, wrap=Toggle(Wrapper, lambda model: model.inner, wraps=True),
                      look=toggles.torch.forward_hook("2"))""",
    "a pipeline": """
        class Pipeline:
            def __init__(self): self.first, self.second = mlp(), mlp()
            def __call__(self, x): return {"x": self.second(self.first(x)), "steps": 2, "text": "a"}
        def double(pipe): return pipe.first.register_forward_hook(lambda m, a, output: output * 2)
        net = network(Pipeline, double=Toggle(double, remove, changes_output=True))""",
    "a lazy module": """
        net = network(lambda: nn.Sequential(nn.LazyLinear(4), nn.Tanh()), steer=steer)""",
    "a forward that calls its own hooks": """
        class Model(nn.Linear):
            def forward(self, x):
                for hook in self._forward_pre_hooks.values(): hook(self, (x,))
                return super().forward(x)
        net = network(lambda: Model(4, 4))""",
    "a reference that deletes a dropout": """
        def skip(model): return model[1].register_forward_hook(lambda m, args, output: args[0])
        def delete(model): model[1] = nn.Identity()
        net = network(skip=Toggle(skip, remove, reference=delete, other_draws=True))""",
    "toggles that change the whole process": """
        def enter(model): return torch.autocast("cpu").__enter__()
        def watch(model): return nn.modules.module.register_module_forward_hook(lambda *_: None)
        leave = lambda model, handle: handle.__exit__(None, None, None)
        net = network(cast=Toggle(enter, leave, changes_output=True),
                      watch=Toggle(watch, remove))""",
    "a tolerance": "net = network(half=hook(lambda output: output.half().float(), rtol=0.01))",
    "what a toggle leaves": """
        freeze = Toggle(lambda m: m.requires_grad_(False), nothing, trains=False,
                        leaves="requires_grad")
        net = network(freeze=freeze)""",
    "a toggle that is meant to freeze weights": """
        switch = lambda flag: lambda model: model[0].requires_grad_(flag)
        net = network(freeze=Toggle(switch(False), switch(True), changes_output=True))""",
    "a call that reads accelerate's hook, which a probe must not hide": """
        from accelerate.hooks import AlignDevicesHook, add_hook_to_module, remove_hook_from_module
        def align(model):
            add_hook_to_module(model, AlignDevicesHook("cpu"), append=False).is_aligned = True
        def stop(model): remove_hook_from_module(model).is_aligned = False
        def call(model):
            is_aligned = getattr(model, "is_aligned", False)
            return on_vectors(model, model._hf_hook.execution_device if is_aligned else "cpu")
        net = network(call=call, align=Toggle(align, stop))""",
    "torch's ready-made toggles": """
        made = toggles.torch
        net = network(prune=made.prune(), checkpoint=made.checkpointing("1"),
                      pre=made.pre_hook("1"), backward=made.backward_hook("2"))""",
    "recurrent layers on the virtual device": """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm, self.gru = nn.LSTM(4, 4), nn.GRU(4, 4)
            def forward(self, x): return self.gru(self.lstm(x)[0])
        move = Toggle(lambda model, device: model.to(device), nn.Module.cpu, moves=True)
        net = network(Model, move=move)""",
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_network_has_no_finding(declare, search, case):
    status, report = search(f"check {declare(SOUND[case])} {BUDGET}")
    assert (status, report["findings"]) == (0, [])
    assert set(cells(report).values()) <= {"ok"}


MISTAKES = {
    "network(mlp())": "`build` is a Sequential",
    "network(lambda m=mlp(): m)": "returned the same model twice",
    "network(call=lambda model: model(torch.ones(5)))": "call f raised .*mine.py.*shapes cannot",
    "network(call=lambda model, inputs: 1)": "the call f asks for `inputs`",
    "network(call=lambda model: torch.tensor(torch.nan))": "the output f is NaN",
    "network(call=lambda model: object())": "the call f returns nothing to compare",
    "network(call=lambda model: __import__('time').time_ns())": "two builds disagree in the call f",
    "network(call=lambda model: __import__('os').abort())": "crashed",
    "network(t=nothing)": "the toggle t is a function",
    "network(t=Toggle(lambda model: model.missing))": "`enable` of the toggle t .*AttributeError",
    "network(t=Toggle(nothing, changes_output=True))": "t has changes_output.*init_lora_weights",
    "network(t=Toggle(nothing, wraps=True))": "toggle t returned a NoneType",
    "network(t=toggles.torch.pre_hook('typo'), u=look)": "toggle t raised .*no module 'typo'",
    "network(t=Toggle(lambda model: model.train(1)))": "the toggle t is refused on a fresh build",
    "network(t=Toggle(lambda model: int('x')), u=look)": "`enable` of the toggle t raised",
    "network(t=Toggle(nothing, needs=['u']))": "toggle t needs .?u",
    "network(t=Toggle(nothing, leaves=['mess']))": "leaves 'mess'",
    "network(t=Toggle(nothing, options={'size': [1]}))": "no parameter for the option size",
    "network(call=lambda m, device: torch.eye(2).to_sparse().to(device).to_dense(),"
    " t=Toggle(nothing, moves=True))": "the virtual device lacks .* a limit of hookproof",
}


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_gets_exit_3_and_its_cause(declare, hookproof, code):
    result = hookproof("check", declare(f"net = {code}"))
    assert result.returncode == 3
    assert re.search(MISTAKES[code], result.stderr, re.S), result.stderr


def test_a_call_that_does_not_end_is_named(declare, hookproof):
    subject = declare("import time\nnet = network(call=lambda model: time.sleep(600))")
    result = hookproof("check", subject, "--hang-seconds", "1")
    assert result.returncode == 3
    assert "the call f did not end" in result.stderr


EVERY_RESULT = """
    def mark(model): model.is_marked = True
    def unmark(model): del model.is_marked
    def fussy(model):
        if hasattr(model, "is_marked"): raise ValueError("not when marked")
    def fragile(model):
        if hasattr(model, "is_marked"): raise OSError("not when marked")
    def spoiler(model):
        def spoil(root, args, output): return output * 2 if hasattr(root, "is_marked") else None
        return model.register_forward_hook(spoil)
    net = hp.Network(mlp, {"f": on_vectors}, {
        "mark": Toggle(mark, unmark),
        "fussy": Toggle(fussy, nothing),
        "fragile": Toggle(fragile, nothing, excludes=["fussy"]),
        "<b>|spoil it": Toggle(spoiler, remove),
    })
"""


def test_the_table_has_each_result_in_json_and_in_markdown(declare, search):
    _, report = search(f"check {declare(EVERY_RESULT)} --programs 70 --markdown t.md --junit t.xml")
    table = cells(report)
    assert [table["mark", other] for other in ("mark", "fussy", "fragile", "<b>|spoil it")] == [
        *("ok", "refused", "raises", "wrong")
    ]
    assert (table["fussy", "mark"], table["fussy", "fragile"]) == ("ok", "excluded")
    pair = next(pair for pair in report["pairs"] if pair["result"] == "raises")
    assert Path(pair["file"]).read_text().endswith("enable mark\nenable fragile\n")
    markdown = Path("t.md").read_text()
    assert "|  | mark | fussy | fragile | \\<b\\>\\|spoil it |\n" in markdown
    assert "| mark | ok | refused | raises 1 | wrong 2 |\n" in markdown
    assert len(ET.parse("t.xml").findall(".//failure")) == len(report["findings"]) == 2


@pytest.mark.parametrize(
    ("deed", "laws"), [("pass", []), ("model[0][0].bias.data += 1", ["atomic"])]
)
def test_a_toggle_that_is_always_refused_is_shown_and_must_leave_no_trace(
    declare, search, deed, laws
):
    subject = declare(f"""
        def unsupported(model):
            {deed}
            raise NotImplementedError("not for this model")
        net = network(t=Toggle(unsupported, nothing), look=look)""")
    status, report = search(f"check {subject} --programs 20 --seed 1")
    assert (status, [*{finding["law"] for finding in report["findings"]}]) == (len(laws), laws)
    assert cells(report)["t", "t"] == ("wrong" if laws else "refused")


def test_cells_are_untried_if_the_budget_ends_first(declare, search):
    _, report = search(f"check {declare('net = network(a=look, b=steer)')} --programs 2")
    assert [*cells(report).values()] == ["ok", "untried", "untried", "ok"]


def test_a_finding_of_a_random_program_shows_in_its_cell(declare, search):
    subject = declare("""
        def count(model): model.times = getattr(model, "times", 0) + 1
        def fail(model):
            if getattr(model, "times", 0) == 2: raise OSError("after the second time")
        net = network(count=Toggle(count, nothing), fail=Toggle(fail, nothing))""")
    _, report = search(f"check {subject} --programs 300 --seed 1")
    assert cells(report)["count", "fail"] == "raises"


def test_options_are_drawn_and_shrunk(declare, search):
    subject = declare("""
        def scale(model, size, stream, tmp_path):
            assert not any(tmp_path.iterdir())
            factor = 2 if size == 3 and stream else 1
            return model.register_forward_hook(lambda module, args, output: output * factor)
        options = {"size": [1, 2, 3], "stream": [False, True]}
        net = network(cache=Toggle(scale, remove, options=options))""")
    _, report = search(f"check {subject} --programs 200 --seed 1")
    assert [*map(lines, report["findings"])] == [["enable cache size=3 stream=True", "run f"]]


def test_a_fault_does_not_hide_another_that_has_its_lines_and_fails_in_another_way(declare, search):
    subject = declare("""
        def spoil(model, how):
            change = {"add": lambda output: output + 1, "cut": lambda output: output[..., :1]}[how]
            return model[1].register_forward_hook(lambda *args: change(args[2]))
        net = network(spoil=Toggle(spoil, remove, options={"how": ["add", "cut"]}))""")
    _, report = search(f"check {subject} {BUDGET}")
    found = {finding["law"]: finding for finding in report["findings"] if "run f" in lines(finding)}
    assert lines(found["ready"]) == ["enable spoil", "run f"]
    assert lines(found["safe"]) == ["enable spoil how=cut", "run f"]
    assert not found["safe"]["follows"]


def test_a_finding_that_only_adds_lines_to_another_joins_its_group(declare, search):
    subject = declare("""
        def check(output): assert output.max() < 50
        net = network(spoil=hook(lambda output: output + 100), strict=hook(check))""")
    _, report = search(f"check {subject} {BUDGET}")
    programs = [*map(lines, report["findings"])]
    longer = report["findings"][programs.index(["enable spoil", "enable strict", "run f"])]
    assert (longer["law"], longer["follows"]) == ("safe", programs.index(["enable spoil", "run f"]))


def test_a_hook_that_is_left_behind_is_one_group_in_an_inspection_and_a_cycle(declare, search):
    subject = declare("net = network(t=Toggle(look.enable, nothing))")
    _, report = search(f"check {subject} {BUDGET}")
    assert [(lines(finding)[-1], finding["follows"]) for finding in report["findings"]] == [
        ("clone saved", None),
        ("cycle t", None),
        ("inspect", 1),
    ]


def test_the_table_follows_an_exception_with_another_call(declare, search):
    subject = declare("""
        def guard(model):
            busy = []
            return [model.register_forward_pre_hook(lambda *_: busy.append(1)),
                    model.register_forward_hook(lambda *_: busy.clear()),
                    model[0].register_forward_hook(
                        lambda m, args, output: output + len(busy) * (len(args[0]) == 1))]
        def first_layer(model): return model[0](torch.ones(1, 4))
        off = lambda model, handle: [each.remove() for each in handle]
        calls = {"f": on_vectors, "g": first_layer}
        net = hp.Network(mlp, calls, {"guard": Toggle(guard, off)})""")
    # The table has eight programs, so no random one runs.
    _, report = search(f"check {subject} --programs 8 --seed 1")
    [finding] = report["findings"]
    assert (finding["law"], lines(finding)[-1]) == ("balance", "run g")


def test_weights_that_stay_on_the_accelerator_break_release(declare, search):
    subject = declare("net = network(t=Toggle(lambda m, device: m.to(device), offloads=True))")
    _, report = search(f"check {subject} --programs 5")
    assert report["device"] == "virtual"
    assert "was still on the accelerator" in report["findings"][0]["message"]


def test_a_finding_is_replayed_shrunk_and_known(declare, search, hookproof):
    declare("")
    subject = "seeded.py:isolate"
    Path("long.hooks").write_text(
        "hookproof 1\nprobe a root\nenable shift\ntrain forward\nclone\nenable count\nrun forward\n"
    )
    assert search(f"replay long.hooks --subject {subject}")[0] == 1
    _, report = search(f"shrink long.hooks --subject {subject} --out known")
    assert lines(report["findings"][0]) == ["enable shift", "enable count", "run forward"]

    status, report = search(f"check {subject} {BUDGET} --known known")
    assert status == 0
    assert cells(report)["shift", "count"] == "wrong"

    # The names are constants, so the known pair does not hide another pair.
    subject = declare("""
        import seeded
        more = {**seeded.isolate.toggles, "again": Toggle(seeded.count, nothing)}
        net = hp.Network(mlp, seeded.isolate.calls, more)""")
    status, report = search(f"check {subject} {BUDGET} --known known")
    new = [lines(finding) for finding in report["findings"] if not finding["known"]]
    assert (status, new) == (1, [["enable shift", "enable again", "run forward"]])

    Path("typo.hooks").write_text("hookproof 1\nenable shfit\n")
    result = hookproof("replay", "typo.hooks", "--subject", subject)
    assert result.returncode == 2
    assert "typo.hooks:2" in result.stderr
    assert "shfit" in result.stderr


def test_a_campaign_finds_a_fault(declare, search):
    declare("")
    status, report = search("fuzz seeded.py:order --first --seconds 120 --seed 1 --out campaign")
    assert (status, report["findings"][0]["law"]) == (1, "order")


def test_an_export_fails_and_passes_once_the_fault_is_gone(declare, search, hookproof, run_script):
    subject = declare("net = network(norm=toggles.torch.weight_norm(), look=look)")
    Path("a.hooks").write_text("hookproof 1\nenable norm\ndisable norm\ninspect\n")
    script = hookproof("export", "a.hooks", "--subject", subject).stdout
    assert "_load_state_dict_pre_hooks" in run_script(script, subject).stderr
    declare("""
        norm = toggles.torch.weight_norm()
        def remove_all(model, handle):
            norm.disable(model, handle)
            handle._load_state_dict_pre_hooks.clear()
        net = network(norm=Toggle(norm.enable, remove_all, rtol=1e-4))""")
    assert run_script(script, subject).returncode == 0


def test_check_from_a_test_gives_the_report(declare, run_script):
    declare("")
    result = run_script(
        "import sys\nsys.path.insert(0, '.')\nimport hookproof, mine, seeded\n"
        "mine.mlp()(mine.torch.ones(4)).sum().backward()\n"
        "hookproof.check(mine.network(steer=mine.steer), programs=20)\n"
        "hookproof.check(seeded.grad, seconds=1)\n",
        "mine.py:",
    )
    assert ": no findings in 20 programs" in result.stdout
    assert "AssertionError: hookproof:" in result.stderr
    assert "Law `grad` is broken" in result.stderr
    assert "--subject seeded.py:grad" in result.stderr


def test_a_command_in_a_fork_leaves_no_temporary_folder(declare, run_script):
    subject = declare("net = network(steer=steer)")
    Path("temporary").mkdir()
    result = run_script(
        "import os, sys, tempfile\nfrom hookproof.__main__ import main\n"
        "tempfile.tempdir = os.path.abspath('temporary')\n"
        f"sys.argv[1:] = ['check', {subject!r}, '--programs=2']\n"
        "os._exit(main())\n",
        subject,
    )
    assert result.returncode == 0, result.stderr
    assert list(Path("temporary").glob("hookproof-*")) == []


def test_declaring_toggles_imports_no_library(launcher):
    code = (
        f"import runpy, sys\nrunpy.run_path({str(launcher)!r})\nfrom hookproof import toggles\n"
        "toggles.peft.lora(), toggles.diffusers.group_offload(), toggles.torch.compile()\n"
        "print([name for name in ('torch', 'peft', 'diffusers') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-B", "-c", code], text=True) == "[]\n"
