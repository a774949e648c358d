"""Simulations that are interrupted and resumed."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same_result
from scipy import stats

import mixfast as mf
from mixfast._learning.batch import LaneBatch
from mixfast._simulation import run, samples
from mixfast._simulation.checkpoint import locked
from mixfast._storage import archive
from mixfast._storage.upgrades.to_version_3 import ADDED_SETTINGS, RENAMED_SETTINGS
from mixfast.copulas import Checkerboard, Frank, Gaussian
from mixfast.kernels import RBF, Custom, Matern

CHAIN = mf.CopulaChain(Gaussian(0.7))
LEARNER = mf.KernelLearner(RBF(0.1))


@pytest.fixture
def blocks(monkeypatch):
    """Records each block that is made, and raises at the one numbered `fail_at`."""

    class Record(list):
        fail_at, error = None, KeyboardInterrupt

    record, original = Record(), samples.SampleStream.next_block

    def next_block(source):
        record.append(source.position)
        if len(record) == record.fail_at:
            raise record.error
        return original(source)

    monkeypatch.setattr(samples.SampleStream, "next_block", next_block)
    return record


def simulate(chain=CHAIN, target=np.sin, learner=LEARNER, t=10_000, noise=0.2, **options):
    options = {"n_runs": 3, "rng": 0, "n_threads": 1} | options
    return mf.simulate(mf.Problem(chain, target, noise=noise), learner, t, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learner": mf.KernelLearner(Matern(0.1), average=True)},
        {"learner": mf.KernelLearner(RBF(0.1), method="direct", lam=0)},
        {"learner": mf.KernelLearner(RBF(0.1), budget=20), "n_threads": 2},
        {"chain": mf.FiniteChain([[0.9, 0.1], [0.4, 0.6]]), "rng": None},
    ],
    ids=["spectral", "tree", "direct", "budget", "finite"],
)
def test_an_interrupted_simulation_resumes_where_it_was(options, blocks, tmp_path):
    blocks.fail_at = 7
    with pytest.raises(KeyboardInterrupt):
        simulate(checkpoint=tmp_path, **options)
    resumed = simulate(checkpoint=tmp_path, **options)
    # Each run has four blocks. One that is stopped as it draws makes that and the last one again.
    assert len(blocks) <= 12 + 2 * options.get("n_threads", 1)
    blocks.clear()
    assert_same_result(simulate(checkpoint=tmp_path, **options), resumed)
    assert not blocks
    blocks.fail_at = None
    assert_same_result(resumed, simulate(**options | {"rng": resumed.seed}))


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    calls = []

    def filling(descriptor):
        calls.append(descriptor)
        if len(calls) > 12:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(run, "SAVE_SECONDS", 0)
        patch.setattr(os, "fsync", filling)
        with pytest.raises(OSError, match="No space"):
            simulate(checkpoint=tmp_path, n_runs=20)
    assert list(tmp_path.glob("run-*"))
    assert not list(tmp_path.glob("*.partial"))
    assert_same_result(simulate(checkpoint=tmp_path, n_runs=20), simulate(n_runs=20))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow_cases("^2$|SIGINT")
def test_a_killed_command_resumes(signal_number, tmp_path, command):
    line = f"simulate -t 4e6 --runs 2 --noise 0.3 --checkpoint {tmp_path}/work --save result"
    code = (
        "import sys, signal, time, mixfast._cli, mixfast._simulation.run as run\n"
        "from mixfast._learning.batch import LaneBatch as e\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "run.SAVE_SECONDS, learn = 0.05, e.learn_some\n"
        "e.learn_some = lambda *a: (time.sleep(0.2), learn(*a))[1]\n"
        "sys.exit(mixfast._cli.main(sys.argv[1:]))"
    )
    with subprocess.Popen([sys.executable, "-c", code, *line.split()]) as process:
        while not list(tmp_path.glob("work/run-*")) and process.poll() is None:
            time.sleep(0.01)
        assert "is using the checkpoint" in command(line)[2]
        process.send_signal(signal_number)
    assert process.returncode == (130 if signal_number == signal.SIGINT else -9)
    assert command(line)[0] == 0
    resumed = mf.load("result")
    assert command(f"simulate -t 4e6 --runs 2 --noise 0.3 --seed {resumed.seed} --save b")[0] == 0
    assert_same_result(resumed, mf.load("b"))


def contaminated(chance):
    return stats.rv_discrete(values=([-50, 0, 50], [chance, 1 - 2 * chance, chance]))


BOARD = np.full((13, 13), 1 / 13)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"rng": 1}, "the seed was 0, and is now 1"),
        ({}, {"n_runs": 2}, "n_runs was 3"),
        ({}, {"t": 50}, "the last t was 100"),
        ({}, {"t": [7, 100]}, "t has other values"),
        ({"t": 600}, {"t": [7, 700]}, "went past t = 7"),
        ({}, {"replay": 10}, "replay was None"),
        ({"start": 0.5}, {}, "the start was"),
        (*({"noise": contaminated(chance)} for chance in (1e-5, 2e-5)), "the noise's law"),
        ({"noise": stats.t(3)}, {"noise": stats.t(4)}, "the noise's law has other"),
        ({"noise": stats.t(3)}, {"noise": mf.Noise(stats.t(3), scale=abs)}, "the noise's scale"),
        ({}, {"learner": mf.KernelLearner(RBF(0.1), gamma=0.5)}, "gamma was None"),
        ({}, {"learner": mf.KernelRLS(RBF(0.1))}, "alpha was None"),
        ({}, {"noise": 0.1}, "noise was 0.2"),
        ({}, {"target": lambda x: np.sin(x) + 1e-9 * (x > 0.99)}, "the target has other"),
        ({}, {"chain": mf.CopulaChain(Frank(2))}, r"Gaussian\(0.7\), and is now Frank"),
        ({}, {"learner": mf.KernelLearner(RBF(0.2))}, "the kernel was RBF"),
        ({}, {"learner": mf.KernelLearner(RBF(0.1), lam=0.5)}, "lam was 0.01"),
        ({}, {"learner": mf.KernelLearner(RBF(0.1), initial=([0.5], [1]))}, "initial function"),
        (*({"learner": mf.KernelLearner(Custom(RBF(1), c_k), lam=0)} for c_k in (1, 3)), "C_K"),
        (
            {"chain": mf.CopulaChain(Checkerboard(BOARD))},
            {"chain": mf.CopulaChain(Checkerboard((BOARD + np.eye(13)) / 2))},
            "the chain was",
        ),
    ],
)
def test_other_settings_are_refused_by_name(first, second, message, tmp_path):
    base = {"t": 100, "checkpoint": tmp_path}
    simulate(**base | first)
    with pytest.raises(ValueError, match=f"different settings: .*{message}"):
        simulate(**base | second)


def test_a_target_is_known_by_its_values(tmp_path):
    first = simulate(t=100, checkpoint=tmp_path)
    again = simulate(target=lambda x: np.sin(x), t=100, checkpoint=tmp_path, rng=None, n_threads=2)
    assert_same_result(again, first)


def test_a_damaged_or_foreign_run_is_named(tmp_path):
    for folder in "ab":
        simulate(t=100, checkpoint=tmp_path / folder)
    shutil.copy(tmp_path / "b/run-000001.npz", tmp_path / "a")
    (tmp_path / "b/run-000002.npz").write_bytes(b"PK\x03\x04")
    for folder, name in [("a", "run-000001"), ("b", "run-000002")]:
        with pytest.raises(ValueError, match=f"{name}.*Delete it"):
            simulate(t=100, checkpoint=tmp_path / folder)


def test_a_damaged_model_is_named_by_the_worker_that_resumes_it(tmp_path):
    simulate(t=[1000], checkpoint=tmp_path)
    with archive.reading(path := tmp_path / "run-000001.npz") as stored:
        stored["model"]["engine"]["n_seen"] -= 1
    archive.write(path, "run", stored)
    with ThreadPoolExecutor(1) as executor, pytest.raises(ValueError, match=r"000001.*Delete it"):
        simulate(t=[1000, 2000], checkpoint=tmp_path, executor=executor)


@pytest.mark.parametrize("when", ["before", "after"])
def test_ctrl_c_beside_a_trace_loses_no_measurement(when, tmp_path, monkeypatch):
    trace, t = LaneBatch.learn_some, [1, 10, 1025, 2000, 3073, 5000]

    def interrupted(model, *arguments):
        if when == "after" or model.n_seen == 0:
            trace(model, *arguments)
        if model.n_seen > 1024 or (when == "before" and len(arguments[1]) > 1024):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LaneBatch, "learn_some", interrupted)
        simulate(t=t, checkpoint=tmp_path)
    assert (tmp_path / "run-000000.npz").exists()
    assert_same_result(simulate(t=t, checkpoint=tmp_path), simulate(t=t))


def test_the_draft_of_a_killed_process_is_removed(tmp_path):
    (draft := tmp_path / ".run-000000.npz.a1b2.partial").mkdir()
    (draft / "complete").touch()
    (draft_of_format_two := tmp_path / ".run-000001.npz.0.partial").touch()
    simulate(t=10, checkpoint=tmp_path)
    assert not draft.exists() and not draft_of_format_two.exists()


def test_a_checkpoint_of_format_one_still_resumes(tmp_path, blocks):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/checkpoint-1", tmp_path / "work")
    resumed = simulate(checkpoint=folder, rng=None)
    assert (len(blocks), resumed.seed) == (7, 0)
    np.testing.assert_allclose(resumed.error_k, simulate().error_k, rtol=1e-8)


@pytest.mark.parametrize("raises", [False, True])
def test_a_failing_target_is_reported_with_its_run_and_step(raises, tmp_path):
    seen = []
    simulate(target=lambda x: seen.append(x) or np.sin(x), n_runs=4)
    # The target gets the four runs' inputs step by step.
    poison = [x for x in seen if len(x) == 4 * 4096][-1][4 * 5 + 2]

    def target(x):
        if raises and (x == poison).any():
            raise ZeroDivisionError("poisoned")
        return np.where(x == poison, np.nan, np.sin(x))

    cause = "ZeroDivisionError: poisoned" if raises else "target is nan"
    for checkpoint in (None, tmp_path):
        with pytest.raises(ValueError, match=f"in run 2 at step 3,078: {cause}"):
            simulate(target=target, checkpoint=checkpoint, n_runs=4)
    assert len(list(tmp_path.glob("run-*"))) == 4
    assert_same_result(simulate(checkpoint=tmp_path, n_runs=4), simulate(n_runs=4))


def is_refused(folder):
    try:
        simulate(t=10, checkpoint=folder)
    except ValueError as error:
        assert "is using the checkpoint" in str(error)
        return True
    return False


def test_a_second_thread_is_refused_under_any_name_of_the_folder(tmp_path):
    folder, link, refusals = tmp_path / "work", tmp_path / "link", []
    link.symlink_to(folder)

    def target(x):
        if not refusals:
            with ThreadPoolExecutor(1) as other:
                refusals.extend(other.map(is_refused, [folder, link, tmp_path / "elsewhere"]))
        return np.sin(x)

    simulate(target=target, t=10, checkpoint=folder)
    assert refusals == [True, True, False]
    assert not is_refused(link)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_only_while_its_parents_call_lasts(tmp_path):
    forking = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, forking) as child:
        with locked(tmp_path):
            # The refusal of a second call in this process must not release the lock.
            assert is_refused(tmp_path)
            assert child.submit(is_refused, tmp_path).result()
        assert not is_refused(tmp_path)
        assert not child.submit(is_refused, tmp_path).result()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP])
def test_a_killed_job_resumes_on_a_file_system_without_locks(code, tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    # The copy is what a job leaves that is killed while it has the folder.
    with locked(tmp_path / "running"):
        shutil.copytree(tmp_path / "running", tmp_path / "killed")
    assert not is_refused(tmp_path / "killed")


def test_an_orphan_of_a_killed_process_does_not_hold_the_checkpoint(tmp_path):
    code = (
        "import os, sys\n"
        "from mixfast._simulation.checkpoint import locked\n"
        "with locked(sys.argv[1]):\n"
        "    if os.fork() == 0:\n"
        "        print('started', flush=True)\n"
        "        sys.stdin.read()\n"
        "    os._exit(0)"
    )
    # The orphan lives until its input is closed, at the end of this block.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as parent:
        assert parent.wait() == 0
        # A child closes its copy of the lock as it starts, which may be after its parent's end.
        assert parent.stdout.readline() == b"started\n"
        assert not is_refused(tmp_path)


def with_outliers(rate):
    def sample(n, rng, state):
        return rng.normal(size=n) * np.where(rng.random(n) < rate, 100, 1), None

    return mf.Process(sample)


def stretched_late(factor):
    def sample(n, rng, state):
        return rng.random(n) * (factor if (state or 0) > 2**17 else 1), (state or 0) + n

    return mf.Process(sample, held_out=2**12)


def with_a_spike(height):
    return lambda x: np.sin(x) + height * (np.abs(x - 0.12345) < 1e-4)


def cut_off(distance):
    def kernel(X, Y):
        gaps = np.abs(X - Y.T)
        return np.exp(-gaps / 100) * (gaps < distance)

    return mf.KernelLearner(Custom(kernel, 1), lam=0)


HEAVY, UNREGULARISED = mf.CopulaChain(Frank(5), stats.t(3)), mf.KernelLearner(RBF(1), lam=0)
RARE_CHANGES = {
    "outliers": lambda k: {"noise": with_outliers(0.01 * k)},
    "rare outliers": lambda k: {"noise": with_outliers(2e-4 * k)},
    "short runs": lambda k: {"noise": with_outliers(2e-3 * k), "t": 100, "n_runs": 40},
    "inputs": lambda k: {
        "chain": stretched_late(1 - k / 2),
        "t": 300_000,
        "n_runs": 1,
        "learner": UNREGULARISED,
    },
    "clipped": lambda k: {
        "chain": HEAVY,
        "target": lambda x: x.clip(-20 * 50**k, 20 * 50**k),
        "learner": UNREGULARISED,
        "t": 100,
    },
    "spike": lambda k: {"target": with_a_spike(100 * k), "t": [10]},
    "low spike": lambda k: {"target": with_a_spike(k), "t": [10]},
    "scale": lambda k: {"noise": mf.Noise(1, scale=with_a_spike(k))},
    "kernel": lambda k: {"chain": HEAVY, "learner": cut_off(50 * 1e9**k), "t": 30},
}


@pytest.mark.filterwarnings("ignore::mixfast.AccuracyWarning")
@pytest.mark.parametrize("name", RARE_CHANGES)
def test_a_problem_that_seldom_differs_is_refused(name, tmp_path):
    first = simulate(checkpoint=tmp_path, **RARE_CHANGES[name](0))
    with pytest.raises(ValueError, match="is from different settings"):
        simulate(checkpoint=tmp_path, **RARE_CHANGES[name](1))
    assert_same_result(simulate(checkpoint=tmp_path, **RARE_CHANGES[name](0)), first)


def rewrite_settings_as_version_2(folder):
    old_names = {new: old for old, new in RENAMED_SETTINGS.items()}
    with archive.reading(folder / "settings.npz") as stored:
        kept = stored["settings"].keys() - {*ADDED_SETTINGS, "noise_sampler"}
        settings = {old_names.get(name, name): stored["settings"][name] for name in kept}
    changed = {"version": 2, "settings": settings}
    archive.write(folder / "settings.npz", "checkpoint", stored | changed)


def test_runs_with_misdrawn_noise_are_not_resumed(tmp_path):
    noise = stats.bernoulli(0.5, loc=-0.5)
    simulate(noise=noise, t=100, checkpoint=tmp_path)
    rewrite_settings_as_version_2(tmp_path)
    with pytest.raises(ValueError, match="drew its noise from a wrong law"):
        simulate(noise=noise, t=100, checkpoint=tmp_path)


def test_an_old_checkpoint_knows_a_narrow_feature_by_its_first_error(tmp_path):
    simulate(target=with_a_spike(0), t=10, checkpoint=tmp_path)
    rewrite_settings_as_version_2(tmp_path)
    simulate(target=with_a_spike(0), t=10, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=r"at t = 1 was 0\.522, and is now 1\.51"):
        simulate(target=with_a_spike(100), t=10, checkpoint=tmp_path)


SPAWNING = {
    "spawn": lambda n, rng, state: (rng.spawn(2)[1].random(n) - 0.5, None),
    "hypercube": lambda n, rng, state: (stats.qmc.LatinHypercube(1, seed=rng).random(n) - 0.5, 0),
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("role", ["chain", "noise"])
@pytest.mark.parametrize("name", SPAWNING)
def test_a_process_that_spawns_generators_is_extended(name, role, version, tmp_path):
    options = {role: mf.Process(SPAWNING[name], held_out=2**14), "n_runs": 1}
    options["learner"] = mf.KernelLearner(RBF(0.3), lam=0, domain=(-1, 1))
    simulate(t=[5000], checkpoint=tmp_path, **options)
    if version == 2:
        with archive.reading(tmp_path / "run-000000.npz") as stored:
            del stored["origin"]["children"], stored["checksums"], stored["range_count"]
        archive.write(tmp_path / "run-000000.npz", "run", stored | {"version": 2})
    extended = simulate(t=[5000, 20_000], checkpoint=tmp_path, **options)
    assert_same_result(extended, simulate(t=[5000, 20_000], **options))
