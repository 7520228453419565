"""--scheduler, on a real Dask cluster on the loopback interface.

Most tests share one cluster, through the fixture `dask`. A test that kills or stops a part of the
cluster, or that needs two workers, starts a cluster of its own through `own_dask`.
"""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

# A deadline against hanging. It is far below the budget of ALL_NIGHT, which no test waits for.
SOON = 100
ALL_NIGHT = "--seconds 3000 --seed 1 --out night --json"
SPLICE = "seeded:splice-drops-around"
FAILING = "module root linear\nadd root a\nadd root b around\nremove root a\ncall root\n"


class Cluster:
    """A scheduler, and workers with one thread each."""

    def __init__(self, python, top, build, wait_for):
        self.python, self.top, self.wait_for = python, top.resolve(), wait_for
        self.build, self.processes, self.address = build, [], None
        self.run_on_workers('real "$@"')

    def run_on_workers(self, script):
        """Makes the workers run a shell script in place of the command.

        In the script, `real` is the command and `$top` is the test's folder.
        """
        file = self.top / "command"
        real = f'real() {{ exec "{self.build}/hookproof" "$@"; }}'
        file.write_text(f'#!/bin/bash\n{real}\ntop="{Path.cwd()}"\n{script}\n')
        file.chmod(0o755)

    def launch(self, name, tool, *arguments):
        home = self.top / name
        home.mkdir()
        command = [self.python, "-m", f"distributed.cli.{tool}", "--host=127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command += [f"--scheduler-file={self.top}/address", *arguments]
        environment = {**os.environ, "TMPDIR": str(home)}
        environment["HOOKPROOF_WORKER_COMMAND"] = str(self.top / "command")
        with (home / "log").open("w") as log:
            self.processes.append(subprocess.Popen(command, cwd=home, env=environment, stderr=log))
        return self.processes[-1], home

    def start(self, names):
        """Starts a worker for each name, and returns their processes and temporary folders."""
        self.scheduler, _ = self.launch("scheduler", "dask_scheduler", "--port=0")
        workers = [self.launch(name, "dask_worker", "--nthreads=1", "--no-nanny") for name in names]
        self.wait_for(lambda: all("Registered to" in (h / "log").read_text() for _, h in workers))
        self.address = json.loads((self.top / "address").read_text())["address"]
        return workers

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def is_idle(self):
        return not self.commands() and not list(self.top.glob("*/*/out"))

    def commands(self):
        """Returns the processes that run in a task's folder, each with its parent."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if Path(os.readlink(process / "cwd")).parent.parent == self.top:
                    stat = (process / "stat").read_text()
                    found[int(process.name)] = int(stat.rpartition(") ")[2].split()[1])
        return found

    def task(self):
        """Waits for a round or shard, and returns its first process."""
        workers, tasks = {process.pid for process in self.processes}, []

        def look():
            tasks.extend(each for each, parent in self.commands().items() if parent in workers)
            return tasks

        self.wait_for(look)
        return tasks[0]

    def has_counted(self):
        """Whether a round that is running has recorded some programs."""
        with contextlib.suppress(OSError):
            records = self.top.glob("*/*/out/campaign.json")
            return any(json.loads(record.read_text())["counts"] for record in records)


@pytest.fixture(scope="module")
def shared_cluster(build, tmp_path_factory, wait_for):
    if "HOOKPROOF_EXTRAS_PYTHON" not in os.environ:
        pytest.skip("this needs HOOKPROOF_EXTRAS_PYTHON")
    python, top = os.environ["HOOKPROOF_EXTRAS_PYTHON"], tmp_path_factory.mktemp("cluster")
    with contextlib.closing(Cluster(python, top, build, wait_for)) as cluster:
        cluster.start("a")
        yield cluster


@pytest.fixture
def dask(shared_cluster, python_of, hookproof, wait_for):
    """The shared cluster, which is running and has one idle worker."""
    python_of("EXTRAS")
    wait_for(shared_cluster.is_idle)
    shared_cluster.run_on_workers('real "$@"')
    return shared_cluster


@pytest.fixture
def own_dask(python_of, tmp_path, build, wait_for):
    """A cluster for this test alone, which has not been started."""
    with contextlib.closing(Cluster(python_of("EXTRAS"), tmp_path, build, wait_for)) as cluster:
        yield cluster


def finish(process):
    output, errors = process.communicate(timeout=SOON)
    return process.returncode, json.loads(output or "null"), errors


@pytest.mark.long
def test_a_campaign_outlives_a_worker_and_returns_its_corpus_and_findings(
    own_dask, start, wait_for
):
    [(victim, home), _] = own_dask.start("ab")
    address = own_dask.address
    process = start(
        f"fuzz seeded:plan-frozen-when-hot --seconds 12 --seed 1 --out night --json "
        f"--scheduler {address}"
    )
    # Wait for a later round, which has been sent what the earlier rounds found.
    wait_for(lambda: list(Path("night/findings").glob("*")) and list(home.glob("*/out/corpus/*")))
    victim.send_signal(signal.SIGKILL)
    output, errors = process.communicate(timeout=SOON)
    assert process.returncode == 1, errors
    report = json.loads(output)
    assert not any(finding["flaky"] for finding in report["findings"])
    assert all(finding["ops"] <= 103 for finding in report["findings"])
    assert report["stats"]["programs"] > 100
    assert len(list(Path("night/corpus").iterdir())) > 50


@pytest.mark.long
def test_exhaustive_shards_add_up_though_a_worker_is_killed(own_dask, start, wait_for):
    [(victim, home), _] = own_dask.start("ab")
    address = own_dask.address
    process = start(f"check --exhaustive 5 --json --scheduler {address}")
    wait_for(lambda: list(home.glob("*/out")))
    victim.send_signal(signal.SIGKILL)
    output, errors = process.communicate(timeout=SOON)
    assert process.returncode == 0, errors
    assert json.loads(output)["notes"]["exhaustive"].startswith("all 20,398 programs")


def test_exhaustive_shards_return_one_finding_for_one_fault(dask, search):
    status, report = search(f"check {SPLICE} --exhaustive 4 --scheduler {dask.address}")
    assert (status, [(f["law"], f["ops"]) for f in report["findings"]]) == (1, [("once", 4)])


def test_it_runs_from_the_oldest_python(own_dask, python_of, start):
    own_dask.python = python_of("OLDEST_DASK")
    own_dask.start("a")
    address = own_dask.address
    status, report, errors = finish(
        start(f"fuzz seeded:none --seconds 0.5 --seed 1 --out night --json --scheduler {address}")
    )
    assert status == 0, errors
    assert report["stats"]["programs"] > 0


@pytest.mark.parametrize(
    "how",
    [signal.SIGKILL, signal.SIGTERM, pytest.param(signal.SIGSTOP, marks=pytest.mark.long)],
    ids=lambda how: how.name,
)
@pytest.mark.long
def test_a_round_whose_process_is_lost_is_replaced(dask, start, wait_for, how):
    address = dask.address
    process = start(f"fuzz seeded:none {ALL_NIGHT} --scheduler {address}")
    wait_for(dask.has_counted)
    os.kill(victim := dask.task(), how)
    wait_for(lambda: dask.task() != victim and dask.has_counted())
    process.terminate()
    status, _, errors = finish(process)
    assert (status, errors.count("and is replaced"), dask.commands()) == (130, 1, {})


def test_a_shard_whose_process_is_killed_runs_again_and_counts_once(dask, search):
    dask.run_on_workers('[[ $* == *--shard=2/* ]] && mkdir "$top/once" && kill -9 $$; real "$@"')
    status, report = search(f"check seeded:none --exhaustive 3 --scheduler {dask.address}")
    assert (status, report["stats"]["programs"], Path("once").exists()) == (0, 334, True)


@pytest.mark.parametrize("verb", [f"fuzz {ALL_NIGHT}", "check --exhaustive 3"])
def test_a_task_that_is_always_killed_is_given_up_with_the_cause(dask, start, verb):
    dask.run_on_workers("set -m; sleep 600 & kill -9 $$")
    status, _, errors = finish(start(f"{verb} seeded:none --scheduler {dask.address}"))
    assert (status, dask.commands()) == (3, {})
    assert "lost too often. The last time, it was ended by signal 9" in errors


def test_a_worker_that_cannot_run_the_command_is_reported_in_its_own_words(dask, start):
    dask.run_on_workers("echo no such library >&2; exit 3")
    status, _, errors = finish(start(f"fuzz {ALL_NIGHT} --scheduler {dask.address}"))
    assert (status, "exited with status 3: no such library" in errors) == (3, True)


def test_what_a_killed_round_had_saved_is_returned_unchanged(dask, start):
    finding = f"hookproof 1\n# Law `once` is broken: it is.\n#  A comment.\n{FAILING}"
    Path("finding").write_text(finding)
    Path("pending").write_text(f"hookproof 1\n{FAILING}call root\n")
    dask.run_on_workers(
        """mkdir "$top/once" || { cp out/pending/b.hooks "$top/sent"; real "$@"; }
        mkdir -p out/findings out/pending
        cp "$top/finding" out/findings/a.hooks
        cp "$top/pending" out/pending/b.hooks
        kill -9 $$"""
    )
    process = start(f"fuzz {SPLICE} --seconds 8 --out night --json --scheduler {dask.address}")
    assert finish(process)[0] == 1
    assert (Path("sent").exists(), Path("night/pending/b.hooks").exists()) == (True, False)
    assert Path("night/findings/a.hooks").read_text() == finding


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_an_interrupt_stops_the_rounds_and_collects_them(dask, start, wait_for, family, how):
    process = start(f"fuzz seeded:none {ALL_NIGHT} --scheduler {dask.address}")
    wait_for(dask.has_counted)
    os.killpg(process.pid, how)
    status, report, _ = finish(process)
    assert (status, dask.commands(), family(process.pid)) == (130, {}, [])
    assert report["stats"]["programs"] > 0
    assert list(Path("night/corpus").iterdir())


def test_an_interrupt_stops_the_shards(dask, start):
    process = start(f"check seeded:none --exhaustive 10 --json --scheduler {dask.address}")
    dask.task()
    process.send_signal(signal.SIGINT)
    status, report, _ = finish(process)
    assert (status, report["notes"]["exhaustive"][:5], dask.commands()) == (130, "only ", {})


def test_the_rounds_end_when_the_command_is_killed(dask, start, wait_for, family):
    process = start(f"fuzz seeded:none {ALL_NIGHT} --scheduler {dask.address}")
    wait_for(dask.has_counted)
    process.kill()
    wait_for(lambda: not dask.commands() and not family(process.pid))


def test_more_jobs_than_threads_do_not_stretch_the_budget(dask, search):
    dask.run_on_workers('echo "$@" >>"$top/rounds"; real "$@"')
    address = dask.address
    status, _ = search(f"fuzz seeded:none --seconds 2 --jobs 8 --out night --scheduler {address}")
    words = Path("rounds").read_text().split()
    budgets = [float(word[10:]) for word in words if word.startswith("--seconds=")]
    assert (status, 0 < sum(budgets) <= 2) == (0, True)


def test_an_exhaustive_search_ends_with_its_budget_and_says_how_far_it_got(dask, start):
    address = dask.address
    status, report, _ = finish(
        start(f"check seeded:none --exhaustive 10 --seconds 1 --json --scheduler {address}")
    )
    assert (status, dask.commands()) == (0, {})
    assert report["notes"]["exhaustive"].startswith(f"only {report['stats']['programs']:,} of")


@pytest.mark.long
def test_the_budget_holds_beside_a_worker_that_has_stalled(own_dask, start):
    [(stalled, _), _] = own_dask.start("ab")
    address = own_dask.address
    stalled.send_signal(signal.SIGSTOP)
    status, report, errors = finish(
        start(f"fuzz seeded:none --seconds 3 --out night --json --scheduler {address}")
    )
    assert (status, "never began" in errors) == (0, True)
    assert report["stats"]["programs"] > 0


@pytest.mark.parametrize(
    ("victim", "how"),
    [
        ("scheduler", signal.SIGKILL),
        ("worker", signal.SIGSTOP),
        pytest.param("scheduler", signal.SIGSTOP, marks=pytest.mark.long),
        pytest.param("worker", signal.SIGKILL, marks=pytest.mark.long),
    ],
    ids=lambda value: getattr(value, "name", value),
)
@pytest.mark.long
def test_a_cluster_that_stalls_or_dies_is_no_pass(own_dask, start, wait_for, victim, how):
    dask = own_dask
    [(worker, _)] = dask.start("a")
    address = dask.address
    process = start(f"fuzz seeded:none --seconds 6 --out night --json --scheduler {address}")
    dask.task()
    (worker if victim == "worker" else dask.scheduler).send_signal(how)
    status, _, errors = finish(process)
    assert (status, f"the cluster at {address} failed" in errors) == (3, True), errors
    wait_for(lambda: not dask.commands())


@pytest.mark.long
def test_a_cluster_that_dies_does_not_hide_its_findings(own_dask, start, wait_for):
    dask = own_dask
    dask.start("a")
    process = start(f"fuzz {SPLICE} {ALL_NIGHT} --scheduler {dask.address}")
    wait_for(lambda: list(Path("night/findings").glob("*.hooks")))
    dask.scheduler.kill()
    status, report, errors = finish(process)
    assert (status, report["findings"][0]["law"], " failed: " in errors) == (1, "once", True)
    wait_for(lambda: not dask.commands())


@pytest.mark.parametrize("verb", ["fuzz --seconds 0.5 --seed 1", "check --exhaustive 4"])
def test_what_fails_only_on_the_workers_gives_exit_1_each_time(dask, search, verb):
    dask.run_on_workers(f'real "${{@/seeded:none/{SPLICE}}}"')
    address = dask.address
    for _ in range(2):
        status, report = search(f"{verb} seeded:none --out night --scheduler {address}")
        assert (status, {finding["flaky"] for finding in report["findings"]}) == (1, {True})


def test_a_failure_that_is_new_on_a_worker_and_known_to_the_client_gives_exit_1(dask, start):
    dask.run_on_workers('real "${@/--known=known/--no-known}"')
    Path("known").mkdir()
    Path("known/splice.hooks").write_text(
        f"hookproof 1\n# Law `once` is broken: it is.\n# when: remove next:around\n{FAILING}"
    )
    options = "--exhaustive 4 --known known --json"
    assert finish(start(f"check {SPLICE} {options}"))[0] == 0
    assert finish(start(f"check {SPLICE} {options} --scheduler {dask.address}"))[0] == 1


def test_rounds_go_on_after_the_budget_until_each_operation_has_run(dask, start):
    dask.run_on_workers(
        """mkdir "$top/once" || real "$@"
        echo '{"stats": {"cpu_seconds": 1, "counts": {"programs": 1}}}'"""
    )
    command = "fuzz seeded:none --seconds 0.1 --seed 1 --out night --json"
    status, report, errors = finish(start(f"{command} --scheduler {dask.address}"))
    assert (status, report["stats"]["programs"] > 1) == (0, True), errors


def test_a_round_has_the_clients_devices_and_timeout(dask, search):
    dask.run_on_workers('echo "$@" >>"$top/rounds"; real "$@"')
    command = "fuzz hookchain --seconds 1 --hang-seconds 33 --seed 1 --out night"
    status, report = search(f"{command} --scheduler {dask.address}")
    assert (status, "--hang-seconds=33" in Path("rounds").read_text()) == (0, True)
    assert all(report["stats"]["programs_by_profile"].values())


@pytest.mark.long
def test_an_adapters_finding_names_the_adapter_as_the_user_did(dask, launcher, start):
    Path("mine").mkdir()
    faulty = Path(__file__).parents[2] / "properties/tests/faulty.py"
    Path("mine/ours.py").write_text(f"{faulty.read_text()}\nOurs = Freezes\n")
    address = dask.address
    status, report, _ = finish(
        start(f"fuzz mine/ours.py:Ours --profile core --first {ALL_NIGHT} --scheduler {address}")
    )
    text = Path(report["findings"][0]["file"]).read_text()
    assert (status, "adapter/" in text) == (1, False)
    assert "# subject: mine/ours.py:Ours\n" in text


def test_without_dask_it_says_what_to_install(hookproof, tmp_path, monkeypatch):
    subprocess.run(["python3", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv("HOOKPROOF_PYTHON", str(tmp_path / "bare/bin/python"))
    result = hookproof("fuzz", "--seconds", 1, "--out", "night", "--scheduler", "127.0.0.1:0")
    assert (result.returncode, "pip install distributed" in result.stderr) == (3, True)


def test_a_sweep_runs_in_batches_and_its_findings_come_home(dask, start):
    command = f"check torch:RReLU,Tanh --no-known --json --scheduler {dask.address}"
    status, report, errors = finish(start(command))
    assert status == 1, errors
    assert [row["cells"]["checkpoint"] for row in report["networks"]] == ["wrong", "ok"]
    assert "# subject: torch:RReLU\n" in Path(report["findings"][0]["file"]).read_text()


def test_a_campaign_on_architectures_takes_their_folders_along(dask, start):
    command = "fuzz torch:RReLU,Tanh --no-known --seconds 1 --out night --json"
    for runs in (1, 2):
        status, report, errors = finish(start(f"{command} --scheduler {dask.address}"))
        records = [json.loads(file.read_text()) for file in Path("night").glob("*/*/campaign.json")]
        assert status == 1, errors
        assert [row["status"] for row in report["networks"]] == ["checked"] * 2
        assert max(record["runs"] for record in records) == runs
        assert "# subject: torch:" in Path(report["findings"][0]["file"]).read_text()
