"""Runs on executors and on a real Dask cluster, and `mixfast sweep`."""

import csv
import itertools
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from oracle import assert_same_result

import mixfast as mf
from mixfast._lib.threads import Stopped
from mixfast._simulation.run import RunGroup
from mixfast.copulas import Frank
from mixfast.kernels import RBF, Matern

CHAIN = mf.CopulaChain(Frank(5))
STUDY = """
t = 3000
runs = 2
seed = 5
[grid]
noise = 0.1
copulas = ["frank(5)", "t(0.5, 4)"]
kernel = "matern(0.2, 1.5)"
lam = [0.1, 0]
"""


def simulate(target=lambda x: np.sin(3 * x), kernel=None, t=20_000, n_runs=4, **options):
    learner = mf.KernelLearner(kernel or RBF(0.1))
    problem = mf.Problem(CHAIN, target, noise=0.2)
    return mf.simulate(problem, learner, t, n_runs=n_runs, rng=0, **options)


def test_threads_and_processes_give_the_local_bits():
    spawning = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(2, spawning) as processes:
        for kernel in (RBF(0.1), Matern(0.1)):
            for executor in (threads, processes):
                assert_same_result(
                    simulate(kernel=kernel, executor=executor), simulate(kernel=kernel)
                )


def test_samples_never_travel():
    sizes = []

    class Measuring(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            sizes.append(len(arguments[1]))
            future = super().submit(work, *arguments)
            sizes.append(len(pickle.dumps(future.result())))
            return future

    with Measuring(1) as executor:
        simulate(t=10**6, executor=executor)
    assert max(sizes) < 100_000


def test_a_task_carries_a_batch_of_short_runs():
    batches = []

    class Recording(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            batches.extend(arguments[2].groups)
            return super().submit(work, *arguments)

    with Recording(1) as executor:
        result = simulate(t=5, n_runs=600, executor=executor)
    assert [index for batch in batches for index in batch] == list(range(600))
    assert {len(batch) for batch in batches} == {256, 88}
    assert_same_result(result, simulate(t=5, n_runs=600))


def test_a_failure_stops_the_others_and_keeps_what_is_done(tmp_path, monkeypatch):
    original = RunGroup.__init__

    def start(group, batches, runs, pool):
        if 8 in runs:
            raise ZeroDivisionError
        original(group, batches, runs, pool)

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as executor:
        patch.setattr(RunGroup, "__init__", start)
        with pytest.raises(ZeroDivisionError):
            simulate(executor=executor, checkpoint=tmp_path, n_runs=12)
        assert {f"run-{run:06}.npz" for run in range(8)} <= set(os.listdir(tmp_path))
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as executor:
        patch.setattr(RunGroup, "__init__", start)
        with pytest.raises(ZeroDivisionError):
            simulate(t=10**13, executor=executor, n_runs=12)
    assert_same_result(simulate(checkpoint=tmp_path, n_runs=12), simulate(n_runs=12))


def test_a_task_that_starts_after_its_caller_has_failed_stops_too():
    tasks = []

    class Late:
        def submit(self, *task):
            tasks.append(task)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        simulate(executor=Late())
    work, *arguments = tasks[0]
    with pytest.raises(Stopped):
        work(*arguments)


def test_runs_under_way_are_kept_when_another_fails(tmp_path, monkeypatch):
    original, all_started = RunGroup.finish, threading.Barrier(3)

    def finish(group, *arguments):
        if all_started.wait() == 0:
            raise ZeroDivisionError
        time.sleep(0.2)
        return original(group, *arguments)

    monkeypatch.setattr(RunGroup, "finish", finish)
    with ThreadPoolExecutor(4) as executor, pytest.raises(ZeroDivisionError):
        simulate(executor=executor, checkpoint=tmp_path, n_runs=12)
    assert len(list(tmp_path.glob("run-*"))) == 8


def test_bad_executors_and_targets_are_refused():
    with pytest.raises(TypeError, match="executor must be"):
        simulate(executor="threads")
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as executor, pytest.raises(ValueError, match="sent to workers"):
        simulate(lambda x: x + lock.locked(), executor=executor)


@pytest.mark.parametrize("way", ["client", "executor", "named workers"])
def test_dask_runs_under_way_are_kept_and_queued_ones_are_not_awaited(way, tmp_path, monkeypatch):
    original, all_started, calls = RunGroup.finish, threading.Barrier(3), itertools.count()

    def finish(group, *arguments):
        if next(calls) < 3 and all_started.wait(60) == 0:
            raise ZeroDivisionError
        time.sleep(0.5)
        return original(group, *arguments)

    monkeypatch.setattr("mixfast._simulation.tasks.MOST_BUFFERED", 1)  # A task is then one run.
    # The worker is in this process, so it sees the patch.
    local = LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    )
    folder = tmp_path / "work"
    with monkeypatch.context() as patch, local, Client(local, set_as_default=False) as client:
        patch.setattr(RunGroup, "finish", finish)
        # Tasks for named workers are all handed out at once, and wait in the workers' queues.
        options = {"workers": list(client.nthreads())} if way == "named workers" else {}
        executor = client if way == "client" else client.get_executor(**options)
        with pytest.raises(ZeroDivisionError):
            simulate(t=100, n_runs=40, executor=executor, checkpoint=folder)
        assert 2 <= len(list(folder.glob("run-*"))) < 20
    assert_same_result(simulate(t=100, n_runs=40, checkpoint=folder), simulate(t=100, n_runs=40))


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler with two worker processes, all on loopback."""
    home = tmp_path / "cluster"
    home.mkdir()
    file = home / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", str(file)]
    worker = ["dask_worker", "--no-nanny", "--nthreads", "1", "--local-directory", str(home)]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{name}", *flags, *shared],
            cwd=home,
            stderr=subprocess.DEVNULL,
        )
        for name, *flags in (["dask_scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield json.loads(file.read_text())["address"], client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_on_a_dask_cluster(cluster, command, tmp_path):
    address, client, workers = cluster
    assert_same_result(simulate(executor=client), simulate())
    for t in ([1000], [1000, 3000]):
        extended = simulate(t=t, executor=client, checkpoint=tmp_path / "work")
    assert_same_result(extended, simulate(t=t))

    Path("mine.py").write_text("def target(x):\n    return x * x\n")
    Path("study.toml").write_text(STUDY + 'target = "mine:target"')
    assert command("sweep study.toml -o local.csv")[0] == 0
    assert command(f"sweep study.toml -o remote.csv --scheduler {address}")[0] == 0
    assert Path("remote.csv").read_text() == Path("local.csv").read_text()

    victim = workers[0].pid

    def deadly(x):
        if os.getpid() == victim and len(x) > 2000:
            os.kill(victim, signal.SIGKILL)
        time.sleep(0.05)
        return np.sin(3 * x)

    # The runs may be a single task, so the scheduler is told to try the victim first.
    (first,) = (name for name, pid in client.run(os.getpid).items() if pid == victim)
    executor = client.get_executor(workers=[first], allow_other_workers=True)
    assert_same_result(simulate(deadly, executor=executor), simulate())
    assert workers[0].wait(10) == -signal.SIGKILL


def test_sweep_writes_a_table_and_a_plot_and_resumes(command, figures):
    Path("study.toml").write_text(STUDY.replace("seed = 5", ""))
    status, out, err = command("sweep study.toml --checkpoint work")
    assert (status, err) == (0, "")
    assert "t(0.5, 4)" in out
    assert Path("study-results.png").exists()
    table = Path("study-results.csv").read_text()
    rows = list(csv.DictReader(table.splitlines()))
    expected = mf.simulate(
        mf.Problem(CHAIN, mf.targets.sine, noise=0.1),
        mf.KernelLearner(Matern(0.2), lam=0.1),
        3000,
        n_runs=2,
        rng=int(rows[0]["seed"]),
    )
    assert len(rows) == 4 * expected.error_k.size
    assert [float(row["error_k"]) for row in rows[: len(rows) // 4]] == list(expected.error_k.flat)
    curves = [line.get_ydata() for axes in figures[0].axes for line in axes.lines]
    mean_square = np.mean(expected.error_total**2, axis=0)
    assert any(len(y) == len(mean_square) and np.allclose(y, mean_square) for y in curves)
    assert [rows[-1][key] for key in ("lam", "error_k", "version")] == ["0.0", "", mf.__version__]

    Path("work/point-0002/run-000001.npz").unlink()
    assert command("sweep study.toml --checkpoint work")[0] == 0
    assert Path("study-results.csv").read_text() == table
    Path("study.toml").write_text(STUDY.replace("noise = 0.1", "noise = 0.2"))
    assert "noise was 0.1" in command("sweep study.toml --checkpoint work")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs = 2", "needs t"),
        ("t = 10\nlambda = 1", "'lambda' is not one of the keys"),
        ("t = 10\ncopula = frank(5)", "line 2"),
        ("t = 10\nlam = []", "empty list"),
        ("t = 10\nlam = ['a']", "lam must be a number"),
        ("t = 10\nkernel = 3", "text in quotes"),
        ("t = 1e12\nmethod = 'direct'", "at copula frank(5), kernel rbf(0.1)"),
    ],
)
def test_a_bad_study_gets_one_line(command, text, message):
    Path("study.toml").write_text(text)
    status, _, err = command("sweep study.toml")
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
