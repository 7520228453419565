"""What the Python tests in every folder share.

A test that fails shows the commands that it ran, with each one's report and seed. Their findings
are kept under hookproof-findings/tests/, and each has a replay line that runs from the root.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent
KEPT = Path("hookproof-findings/tests")
FIRST_ENVIRONMENT = dict(os.environ)
RUNS = pytest.StashKey[list]()
MOST_RUNS_SHOWN = 12
# JSON lacks the expected and actual events, so this many findings are replayed to show them.
MOST_REPLAYS = 3
REPLAY_LINE = re.compile(r"^  replay  (.*)\n", re.M)


def bytes_in(path):
    return Path(path).read_bytes() if os.path.isfile(path) else None


class Run:
    """A command that a test ran. `spell` turns hookproof's arguments into a whole command."""

    def __init__(self, spell, arguments, status, output, errors):
        self.spell, self.arguments, self.status = spell, arguments, status
        self.output, self.errors, self.folder = output or "", errors or "", os.getcwd()
        self.variables = [
            f"{name}={shlex.quote(value)}"
            for name, value in os.environ.items()
            if FIRST_ENVIRONMENT.get(name) != value and not name.startswith("PYTEST_")
        ]
        try:
            self.report = json.loads(self.output)
            self.replays = list(self.replays_in_json())
        except (ValueError, KeyError, TypeError):
            self.report = None
            self.replays = list(self.replays_in_text())
        # They are read now, because the test may go on to change or delete them.
        named = {word.rpartition(".py:")[0] + ".py" for words in self.replays for word in words}
        self.files = {name: bytes_in(name) for name in named | {words[0] for words in self.replays}}

    def replays_in_json(self):
        """Yields the arguments of `replay` for each new finding, with its file first."""
        options = re.findall(r"--device[ =]\w+|--no-known", " ".join(self.arguments))
        for finding in self.report["findings"]:
            if finding["file"] and not finding["known"]:
                subject = ["--subject", self.report["subject"]]
                yield [finding["file"], *subject, *" ".join(options).split()]

    def replays_in_text(self):
        for line in REPLAY_LINE.findall(self.output):
            try:
                words = shlex.split(line)
                yield words[words.index("replay") + 1 :]
            except ValueError:
                continue

    def line(self, arguments):
        return " ".join([*self.variables, shlex.join(map(str, self.spell(arguments)))])

    def keep(self, word, folder):
        """If the word names a finding or an adapter, returns one that does so from the root."""
        adapter, _, name = word.rpartition(".py:")
        file, suffix = (f"{adapter}.py", f":{name}") if adapter else (word, "")
        if self.files.get(file) is None:
            return word
        if (original := Path(self.folder, file).resolve()).is_relative_to(ROOT):
            return f"{original.relative_to(ROOT)}{suffix}"
        (ROOT / folder).mkdir(parents=True, exist_ok=True)
        # An artifact's files cannot have some characters, such as quotes and colons.
        kept = folder / re.sub(r"[^\w.+-]", "-", Path(file).name)
        (ROOT / kept).write_bytes(self.files[file])
        return f"{kept}{suffix}"

    def describe(self, folder, replays_left):
        lines = [f"$ {self.line(self.arguments)}", f"exit {self.status}, in {self.folder}"]
        if self.report:
            lines += [f"seed {self.report['seed']}, {self.report['stats']['programs']} programs"]
            new = [finding for finding in self.report["findings"] if not finding["known"]]
            lines += [f"{finding['message']}\n{finding['program']}" for finding in new]
        else:
            lines += [REPLAY_LINE.sub("", self.output)[-20_000:]]
        lines += [self.errors[-4000:]]
        for words in self.replays:
            line = self.line(["replay", *(self.keep(word, folder) for word in words)])
            if self.report and next(replays_left, None) is not None:
                command = ["timeout", "--kill-after=5", "60", "sh", "-c", line]
                shown = subprocess.run(command, cwd=ROOT, capture_output=True).stdout
                lines += [REPLAY_LINE.sub("", shown.decode(errors="replace"))]
            lines += [f"  replay  {line}"]
        return "\n".join(filter(None, lines)) + "\n"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not report.failed or not (runs := item.stash.get(RUNS, [])):
        return
    folder = KEPT / re.sub(r"[^\w.+-]+", "-", f"{item.path.stem}-{item.name}")[:120]
    # The latest commands that failed are the likeliest cause.
    order = sorted(range(len(runs)), key=lambda i: (runs[i].status == 0, -i))[:MOST_RUNS_SHOWN]
    replays_left = iter(range(MOST_REPLAYS))
    texts = {i: runs[i].describe(folder / str(i + 1), replays_left) for i in order}
    for i in sorted(texts):
        report.sections.append((f"hookproof command {i + 1} of {len(runs)}", texts[i]))


@pytest.fixture
def note_run(request):
    """Takes what Run does, and has the command shown if the test fails."""
    runs = request.node.stash.setdefault(RUNS, [])
    return lambda *facts: runs.append(Run(*facts))


@pytest.fixture(scope="session")
def build():
    if "HOOKPROOF_BUILD" not in os.environ:
        pytest.fail("run these tests with ci/test, or set HOOKPROOF_BUILD to a build folder")
    return Path(os.environ["HOOKPROOF_BUILD"])


@pytest.fixture(scope="session")
def launcher(build):
    path = build / "properties/python/launch.py"
    if not path.exists():
        pytest.skip("this build has no Python subjects")
    return path


@pytest.fixture
def hookproof(build, tmp_path, monkeypatch, note_run):
    """Runs the built command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOOKPROOF_COMMAND", raising=False)

    def spell(arguments):
        return [build / "hookproof", *arguments]

    def run(*arguments):
        words = list(map(str, arguments))
        result = subprocess.run(spell(words), capture_output=True, text=True, timeout=300)
        note_run(spell, words, result.returncode, result.stdout, result.stderr)
        return result

    return run


@pytest.fixture
def search(hookproof):
    """Runs a command that must not be refused, and gives its exit status and its JSON."""

    def run(command):
        result = hookproof(*command.split(), "--json")
        assert result.returncode < 2, result.stderr
        return result.returncode, json.loads(result.stdout)

    return run


@pytest.fixture
def python_of(monkeypatch):
    """Has the command use one of the Pythons that ci/test or ci/matrix makes."""

    def use(name):
        python = os.environ.get(f"HOOKPROOF_{name}_PYTHON")
        if not python:
            pytest.skip(f"this needs HOOKPROOF_{name}_PYTHON")
        monkeypatch.setenv("HOOKPROOF_PYTHON", python)
        return python

    return use
