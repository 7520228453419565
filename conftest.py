"""What the Python tests in every folder share.

A test that fails shows the commands that it ran, with each one's report and seed. Their findings
are kept under hookproof-findings/tests/, and each has a replay line that runs from the root.

Most commands run in a fork server, so that LibTorch and the Python libraries load only once.
"""

import importlib.util
import json
import os
import re
import select
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent
KEPT = Path("hookproof-findings/tests")
# A search without --seed would otherwise make a test pass or fail by chance.
os.environ.setdefault("HOOKPROOF_SEED", "1")
FIRST_ENVIRONMENT = dict(os.environ)
RUNS = pytest.StashKey[list]()
MOST_RUNS_SHOWN = 12
# JSON lacks the expected and actual events, so this many findings are replayed to show them.
MOST_REPLAYS = 3
REPLAY_LINE = re.compile(r"^  replay  (.*)\n", re.M)
PYTHON_SERVER = ROOT / "properties/tests/patched.py"
PYTHON_SUBJECT = re.compile(
    r"(--subject=)?(diffusers|accelerate|transformers|peft|torch|paddle|.*\.py:\w)[\w+]*"
    r"|(--subject=)?(transformers|diffusers|torch|hf):.*"
)
IS_LONG_RUN = "HOOKPROOF_LONG" in os.environ
# This limit only ends a command that hangs.
SECONDS_FOR_A_COMMAND = 1500 if IS_LONG_RUN else 300


def pytest_configure(config):
    config.addinivalue_line("markers", "long: runs only with HOOKPROOF_LONG=1, as in ci/overnight")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not IS_LONG_RUN:
        pytest.skip("this is a long test, which runs with HOOKPROOF_LONG=1")


class ForkServer:
    """A process that loads the libraries once, and then runs each command in a fork of itself.

    properties/tests/fork_server.cpp is the server for C++ subjects, and patched.py beside it is the
    one for Python subjects. A request is a few lists of words. Each list is sent as its length and
    then its words, with a NUL after each:

    1. The working folder, the file for the output, and the file for the errors.
    2. The changes to the environment: NAME=VALUE sets a variable, and NAME alone removes it.
    3. The command's arguments.
    4. For Python only, the patches to apply.
    5. For Python only, the subjects whose libraries to import before the fork.

    The answer is a line with the fork's exit status.
    """

    def __init__(self, command):
        self.command, self.process = command, None

    def ask(self, arguments, *more):
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(self.command, cwd=ROOT, env=FIRST_ENVIRONMENT, **pipes)
        changes = [f"{n}={value}" for n, value in os.environ.items() - FIRST_ENVIRONMENT.items()]
        changes += FIRST_ENVIRONMENT.keys() - os.environ.keys()
        with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as errors:
            for words in ([os.getcwd(), output.name, errors.name], changes, arguments, *more):
                for word in (str(len(words)), *words):
                    self.process.stdin.write(os.fsencode(word) + b"\0")
            self.process.stdin.flush()
            is_ready, _, _ = select.select([self.process.stdout], [], [], SECONDS_FOR_A_COMMAND)
            status = self.process.stdout.readline() if is_ready else None
            if not status:
                self.close()
                pytest.fail(f"{shlex.join(arguments)} hung, or its fork server has died")
            texts = (file.read().decode() for file in (output, errors))
            return subprocess.CompletedProcess(arguments, int(status), *texts)

    def close(self):
        """Kills the server, and with it any fork. The next request starts a new server."""
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
        self.process = None


class ForkServers:
    """The server for C++ subjects, and a server for each Python. Each starts on first use."""

    def __init__(self, build):
        self.build, self.pythons = build, {}
        self.native = ForkServer([build / "fork_server"])

    def python(self):
        python = os.environ.get("HOOKPROOF_PYTHON") or sys.executable
        command = [python, "-B", PYTHON_SERVER, launcher_in(self.build)]
        return self.pythons.setdefault(python, ForkServer(command))

    def run_command(self, arguments, patches=()):
        subjects = list(filter(PYTHON_SUBJECT.fullmatch, arguments))
        if subjects or patches:
            return self.python().ask(arguments, patches, subjects)
        if self.native.command[0].exists():
            return self.native.ask(arguments)
        return run_executable(self.build, arguments)

    def run_script(self, file, subject, patches=()):
        return self.python().ask(["--script", str(file)], patches, [subject])

    def close(self):
        for server in (self.native, *self.pythons.values()):
            server.close()


def run_executable(build, arguments):
    command = [build / "hookproof", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS_FOR_A_COMMAND)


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
        """Saves the finding or adapter that the word names, and returns its path from the root."""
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
    """Takes the arguments of Run, and records the command to be shown if the test fails."""
    runs = request.node.stash.setdefault(RUNS, [])
    return lambda *facts: runs.append(Run(*facts))


@pytest.fixture(scope="session")
def build():
    if "HOOKPROOF_BUILD" not in os.environ:
        pytest.fail("run these tests with ci/test, or set HOOKPROOF_BUILD to a build folder")
    return Path(os.environ["HOOKPROOF_BUILD"]).absolute()


def launcher_in(build):
    path = build / "properties/python/launch.py"
    if not path.exists():
        pytest.skip("this build has no Python subjects")
    return path


@pytest.fixture(scope="session")
def launcher(build):
    return launcher_in(build)


@pytest.fixture(scope="session")
def fork_servers(build):
    servers = ForkServers(build)
    yield servers
    servers.close()


@pytest.fixture
def hookproof(build, fork_servers, tmp_path, monkeypatch, note_run):
    """Runs the built command in an empty folder.

    It runs in a fork server. Pass `fresh=True` to start the executable itself, if the test concerns
    start-up, the hand-over to Python, or what happens while a library is imported.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOOKPROOF_COMMAND", raising=False)

    def spell(arguments):
        return [build / "hookproof", *arguments]

    def run(*arguments, fresh=False):
        words = list(map(str, arguments))
        result = run_executable(build, words) if fresh else fork_servers.run_command(words)
        note_run(spell, words, result.returncode, result.stdout, result.stderr)
        return result

    return run


@pytest.fixture
def search(hookproof):
    """Runs a command that must not be refused, and gives its exit status and its JSON."""

    def run(command, **options):
        result = hookproof(*command.split(), "--json", **options)
        assert result.returncode < 2, result.stderr
        return result.returncode, json.loads(result.stdout)

    return run


@pytest.fixture
def patched(launcher, fork_servers, tmp_path, monkeypatch, note_run):
    """Runs commands on patched libraries, and returns each one's exit status and its JSON or text.

    The first argument lists the patches for every command, with commas between them. A command may
    begin with more of its own, as in `fix_copy | break_reset | check diffusers`.
    """
    for library in ("diffusers", "accelerate"):
        if importlib.util.find_spec(library) is None:
            pytest.skip(f"this needs {library}")
    monkeypatch.chdir(tmp_path)

    def run_one(common, command):
        *own, last = command.split(" | ")
        patches, arguments = [*filter(None, common.split(",")), *own], shlex.split(last)
        python = os.environ.get("HOOKPROOF_PYTHON") or sys.executable
        opening = [python, "-B", PYTHON_SERVER, launcher, ",".join(patches)]
        result = fork_servers.run_command(arguments, patches)
        status = result.returncode
        note_run(lambda words: [*opening, *words], arguments, status, result.stdout, result.stderr)
        assert status in (0, 1, 2, 3), result.stderr
        return status, json.loads(result.stdout) if "--json" in arguments else result.stdout

    return lambda patches, *commands: [run_one(patches, command) for command in commands]


@pytest.fixture
def run_script(fork_servers, tmp_path, monkeypatch):
    """Runs Python code that uses a subject's library, after applying the patches.

    The code can import hookproof, unless one of the patches is `hide_hookproof`.
    """
    monkeypatch.chdir(tmp_path)

    def run(code, subject, *patches):
        Path("script.py").write_text(code)
        return fork_servers.run_script("script.py", subject, patches)

    return run


@pytest.fixture
def python_of(monkeypatch):
    """Makes the command use one of the Pythons that ci/test or ci/matrix installs."""

    def use(name):
        python = os.environ.get(f"HOOKPROOF_{name}_PYTHON")
        if not python:
            pytest.skip(f"this needs HOOKPROOF_{name}_PYTHON")
        monkeypatch.setenv("HOOKPROOF_PYTHON", python)
        return python

    return use
