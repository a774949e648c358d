"""Runs and learners in vector lanes, against the update rule written out in NumPy."""

import functools
import itertools
import shutil
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same_result
from scipy import stats

import mixfast as mf
from mixfast._learning import batch
from mixfast._lib import threads
from mixfast._lib.threads import Pool
from mixfast._problems.equality import key_of
from mixfast._problems.problem import resolve_problem
from mixfast._simulation import batch_runs, run, tasks
from mixfast._simulation.checkpoint import Checkpoint
from mixfast._simulation.run_state import RunState
from mixfast._simulation.samples import SampleStream
from mixfast._simulation.seeds import RootSeed
from mixfast.kernels import RBF, Linear, Matern, Polynomial

CHAIN = mf.CopulaChain(mf.copulas.Frank(5))
T = [1, 2, 7, 257, 258, 330]
# Between them: the mean, a late mean, many rescalings, steps that erase f, and a watchful guard.
LEARNERS = [
    {"gamma": mf.Power(0.5, 0.6), "lam": 0.01},
    {"gamma": mf.Power(0.3, 0.5, 9), "lam": mf.Power(0.1, 0.3)},
    {"gamma": 0.2, "lam": 2},
    {"gamma": mf.Power(0.1, 0.8), "lam": 10},
    {"gamma": mf.Power(2.5, 0.9), "lam": 0},
    {"gamma": 0.1, "lam": 0.1, "initial": True},
]
KERNELS = {
    "taylor": (RBF(1), 1),
    "window": (RBF(0.1), 1),
    "sum": (0.5 * RBF(0.2) + 0.25 * Linear(), 1),
    "monomials": (0.05 * Polynomial(2), 3),
    "product": (RBF(0.7), 2),
    "truncated": (RBF(6), 4),
}


def problem_in(dim):
    """Beyond one dimension the inputs come from a short process, which is quick to set up."""
    process = mf.Process(lambda n, rng, state: (rng.random((n, dim)), None), dim, held_out=2**11)
    return mf.Problem(CHAIN if dim == 1 else process, mf.targets.sine, noise=0.3)


def points_in(dim):
    return np.random.default_rng(0).random((3, dim))


@functools.cache
def samples(dim, n_runs):
    stream = SampleStream(resolve_problem(problem_in(dim)), RootSeed.of(0), range(n_runs), T[-1])
    return next(stream.blocks(Pool(1), ahead=False))[:2]


def learner_for(name, number, average):
    (kernel, dim), options = KERNELS[name], LEARNERS[number]
    initial = (points_in(dim), [1.0, -2.0, 0.5]) if "initial" in options else None
    options = options | {"initial": initial, "average": average, "domain": (0, 1)}
    return mf.KernelLearner(kernel, method="spectral", **options)


@functools.cache
def iterates(name, number, runs):
    """The values of each f_t at the observed points, by t and run."""
    (kernel, dim), options = KERNELS[name], LEARNERS[number]
    t = np.arange(1, T[-1] + 1)
    gamma, lam = (k(t) if callable(k) else k + 0 * t for k in (options["gamma"], options["lam"]))
    x, y = (each[:, runs] for each in samples(dim, runs[-1] + 1))
    gram = np.array([kernel(np.vstack([points_in(dim), each])) for each in x.swapaxes(0, 1)])
    a, values = np.zeros((len(runs), 3 + len(y), 1)), []
    a[:, :3, 0] = [1, -2, 0.5] if "initial" in options else 0
    for i in range(len(y)):
        values.append((gram[:, :3] @ a)[..., 0])
        residual = (gram[:, None, 3 + i] @ a)[:, 0, 0] - y[i]
        a *= 1 - gamma[i] * lam[i]
        a[:, 3 + i, 0] = -gamma[i] * residual
    return np.array(values)


def exact(name, number, average, runs):
    values, first = iterates(name, number, runs), {t: min(t, int(average) or t) for t in T}
    return np.stack([values[first[t] - 1 : t].mean(axis=0) for t in T], axis=1)


@pytest.fixture
def lanes(monkeypatch):
    """The numbers of learners and runs in each compiled batch, and what it has in lanes."""
    made, original = [], batch.DescentLanes

    def recorded(descents, n_runs, n_seen, *kinds):
        made.append((len(descents), n_runs, *kinds))
        return original(descents, n_runs, n_seen, *kinds)

    monkeypatch.setattr(batch, "DescentLanes", recorded)
    return made


@pytest.mark.filterwarnings("ignore::mixfast.AccuracyWarning")
@pytest.mark.parametrize("average", [False, True, 300])
@pytest.mark.parametrize("name", ["taylor", "window", "sum", "monomials"])
def test_runs_in_lanes_give_the_exact_iterates(name, average, isa, lanes):
    dim, runs = KERNELS[name][1], (0, 5, 11, 14, 18, 20)
    for number in range(len(LEARNERS)):
        learner, options = learner_for(name, number, average), {"observe": points_in(dim)}
        result = mf.simulate(problem_in(dim), learner, T, n_runs=21, rng=0, **options)
        assert_allclose(result.observed[runs, ...], exact(name, number, average, runs), atol=1e-11)
    assert set(lanes) == {(1, 20, False, True), (1, 1, False, False)}


@pytest.mark.filterwarnings("ignore::mixfast.AccuracyWarning")
@pytest.mark.parametrize("averages", [[False, False], [True, 300]])
@pytest.mark.parametrize("name", KERNELS)
def test_learners_in_lanes_give_the_exact_iterates(name, averages, isa, lanes):
    dim = KERNELS[name][1]
    cases = [*itertools.product(range(len(LEARNERS)), averages)]
    pairs = {k: (problem_in(dim), learner_for(name, *case)) for k, case in enumerate(cases)}
    results = mf.sweep(pairs, T, n_runs=3, rng=0, observe=points_in(dim))
    for k, case in enumerate(cases):
        assert_allclose(results[k].observed, exact(name, *case, (0, 1, 2)), atol=1e-11)
    assert lanes == [(12, 3, True, False)]


def study(lam, theta, kernel=None):
    """A new problem each time, as a user's function would make."""
    scale = 3.0
    chain = mf.CopulaChain(mf.copulas.Frank(5), stats.beta(2, 2))
    problem = mf.Problem(chain, lambda x: np.sin(scale * x), noise=stats.norm(0, 0.1))
    return problem, mf.KernelLearner(kernel or RBF(0.2), lam=lam, theta=theta, average=True)


GRID = {"lam": [0.3, 0.01, 0], "theta": [0, 0.6, 0.9]}


def swept(t=(1, 30, 1500, 4000), **options):
    usual = {"grid": GRID, "n_runs": 5, "rng": 0, "n_threads": 1, "observe": [0.2, 0.7]}
    return mf.sweep(study, list(t), **usual | options)


def assert_same_sweep(first, second):
    for label in first:
        assert_same_result(first[label], second[label])


def test_the_cases_of_a_sweep_share_their_samples_and_agree_with_simulate(monkeypatch):
    streams, start = [], SampleStream.__init__
    monkeypatch.setattr(SampleStream, "__init__", lambda *a: streams.append(a[3]) or start(*a))
    results = swept(grid=GRID | {"kernel": [RBF(0.2), RBF(0.3)]}, t=[1, 30, 300], n_runs=4)
    assert streams == [range(4)]
    for label, result in results.items():
        alone = mf.simulate(*study(*label), [1, 30, 300], n_runs=2, rng=0, observe=[0.2, 0.7])
        for name in ("error_total", "observed", *["error_k", "error_rho"] * (label[0] > 0)):
            assert_allclose(getattr(result, name)[:2], getattr(alone, name), atol=1e-12)


def test_a_sweep_has_the_same_bits_for_any_workers():
    options = {"grid": GRID | {"kernel": [RBF(0.2), Matern(0.5)]}, "t": [1, 30, 1100]}
    options["grid"]["lam"] = [0, mf.Power(0.1, 0.2), mf.Power(1, 0.2)]
    expected = swept(**options)
    assert_same_sweep(swept(**options, n_threads=5), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_same_sweep(swept(**options, executor=executor), expected)


@pytest.mark.parametrize("replay", [None, 700])
@pytest.mark.parametrize("grid", [GRID, {"lam": [0.3, 0], "theta": [0]}], ids=["learners", "runs"])
@pytest.mark.slow_cases("learners-700")
def test_runs_saved_at_different_steps_resume_with_the_same_bits(
    grid, replay, tmp_path, monkeypatch
):
    """A process that is killed as it saves a group leaves some files newer than the others."""
    options, folder = {"grid": grid, "n_runs": 4, "replay": replay}, tmp_path / "work"
    expected, advance, stages = swept(**options, keep=True), batch_runs.BatchRuns.advance, []

    for stop in (29, 1024, 3500, 4000):

        def stopping(runs, *arguments, stop=stop):
            if runs.models.n_seen >= stop:
                raise KeyboardInterrupt
            return advance(runs, *arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(batch_runs.BatchRuns, "advance", stopping)
            swept(**options, checkpoint=folder)
            raise KeyboardInterrupt
        stages.append(shutil.copytree(folder, tmp_path / str(stop)))

    rng = np.random.default_rng(0)
    for first in range(3):
        for path in sorted(stages[-1].glob("*/run-*")):
            name = path.relative_to(stages[-1])
            shutil.copy(stages[rng.integers(first, len(stages))] / name, folder / name)
        if first == 0:
            (folder / name).unlink()
        resumed = swept(**options, checkpoint=folder, keep=first == 1)
        for label, result in resumed.items():
            assert_array_equal(result.error_total, expected[label].error_total)
            assert_array_equal(result.observed, expected[label].observed)
            for ours, theirs in zip(result.learners or (), expected[label].learners, strict=False):
                assert ours.predict(0.4) == theirs.predict(0.4)


def test_a_group_goes_on_from_where_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SAVE_SECONDS", 1e9)
    swept(t=[30, 3600], n_runs=4, checkpoint=tmp_path)
    positions, next_block = [], SampleStream.next_block
    monkeypatch.setattr(
        SampleStream, "next_block", lambda s: positions.append(s.position) or next_block(s)
    )
    extended = swept(t=[30, 3600, 5000], n_runs=4, checkpoint=tmp_path)
    assert positions == [3072]
    assert_same_sweep(extended, swept(t=[30, 3600, 5000], n_runs=4))


def test_a_grid_that_has_grown_resumes_with_the_same_bits(tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    options = {
        "t": [600],
        "n_runs": 1,
        "grid": {"lam": [0, 0.03, 0.1, 0.9], "theta": [0, 0.1, 0.3]},
    }
    swept(**options | {"grid": options["grid"] | {"lam": [0.9]}}, checkpoint=tmp_path / "whole")
    shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch_runs.BatchRuns, "advance", interrupted)
        swept(**options, checkpoint=tmp_path / "cut")
    assert_same_sweep(*(swept(**options, checkpoint=tmp_path / k) for k in ("whole", "cut")))


def test_ctrl_c_does_not_wait_for_all_the_files_of_a_large_group(tmp_path, monkeypatch):
    def interrupted(runs, *arguments):
        raise KeyboardInterrupt

    clock = itertools.count(step=0.1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch_runs.BatchRuns, "pause", interrupted)
        patch.setattr(threads, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
        patch.setattr(run, "GRACE_SECONDS", 2)
        swept(checkpoint=tmp_path)
    assert 0 < len(list(tmp_path.glob("*/run-*"))) < 20
    assert_same_sweep(swept(checkpoint=tmp_path), swept())


def test_a_case_that_diverges_among_others_is_named():
    problem = problem_in(1)
    gammas = [*np.linspace(0.1, 1, 8), 3.0]
    cases = {g: (problem, mf.KernelLearner(RBF(1), gamma=mf.Power(g, 1e-3))) for g in gammas}
    with pytest.raises(ValueError, match=r"at 3\.0: in run \d, the iteration diverges"):
        mf.sweep(cases, 10**4, n_runs=4, rng=0)


def test_a_warning_before_the_runs_names_its_case():
    problem = mf.Problem(mf.FiniteChain(np.full((2, 2), 0.5)), np.sin)
    cases = {
        tol: (problem, mf.KernelLearner(RBF(1), tol=tol, gamma=1, lam=0)) for tol in (1e-14, 1e-6)
    }
    with pytest.warns(mf.AccuracyWarning, match="^at 1e-06: ") as caught:
        mf.sweep(cases, [10**5], rng=0)
    assert [each.filename for each in caught] == [__file__]


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x

    def __getstate__(self):
        return {}


class Shapes:
    """Its methods have one name, as those do that a plain decorator has wrapped."""

    rising, falling = lambda self, x: x, lambda self, x: -x


def test_two_methods_of_one_object_are_two_targets():
    shapes, learner = Shapes(), mf.KernelLearner(RBF(0.2))
    cases = {k: (mf.Problem(CHAIN, getattr(shapes, k)), learner) for k in ("rising", "falling")}
    rising, falling = mf.sweep(cases, [100], rng=0, observe=[0.5]).values()
    assert rising.observed.item() == -falling.observed.item() > 0.2
    assert key_of(shapes.rising) == key_of(shapes.rising)


def test_only_problems_that_are_built_alike_count_as_equal():
    def make(scale=1.0, default=2, tau=5, law=stats.norm, weights=(1, 2), function=np.sin, thin=1):
        weights = np.array(weights)
        chain = mf.CopulaChain(mf.copulas.Frank(tau)).thin(thin)
        return mf.Problem(
            chain, lambda x, k=default: function(scale * k * x) * weights[0], noise=law()
        )

    changes = {"scale": 1, "default": 3, "tau": 4, "law": stats.laplace, "weights": (1, 3)}
    changes |= {"function": np.cos, "thin": 2}
    problems = [make(), *(make(**{name: value}) for name, value in changes.items())]
    problems += [make(function=each) for each in (Scaled(1), Scaled(2), abs, lambda x: x)]
    problems += [make(function=functools.partial(np.add, k)) for k in (1, 2)]
    problems += [make(function=each.__call__) for each in (Scaled(1), Scaled(2))]
    assert len({key_of(each) for each in problems}) == len(problems)
    assert key_of(make()) == key_of(problems[0])


@pytest.mark.parametrize(
    "learner",
    [
        mf.KernelLearner(RBF(0.2), average=True),
        mf.KernelLearner(Matern(0.2)),
        mf.KernelRLS(RBF(0.2)),
        mf.KernelLearner(Linear(), gamma=0.5),
    ],
    ids=repr,
)
def test_observed_values_are_the_predictions_at_each_t(learner, tmp_path):
    points, options = [0.3, -0.5, 1.5], {"n_runs": 4, "rng": 0}
    result = mf.simulate(problem_in(1), learner, [300, 1, 20], observe=points, **options)
    x, y = samples(1, 4)
    for run_number, (column, t) in itertools.product(range(4), enumerate([300, 1, 20])):
        alone = type(learner)(learner.kernel, **_changed_options(learner))
        alone.update(x[: t - 1, run_number], y[: t - 1, run_number])
        assert_allclose(result.observed[run_number, column], alone.predict(points), atol=1e-9)
    result.save(tmp_path / "result")
    assert_array_equal(mf.load(tmp_path / "result").observed, result.observed)
    assert mf.simulate(problem_in(1), learner, 5).observed is None


def _changed_options(learner):
    return {k: getattr(learner, k) for k in ("average", "gamma") if hasattr(learner, k)}


@pytest.mark.parametrize(
    ("learner", "points", "message"),
    [
        ({}, [[0.1, 0.2]], r"observe has shape \(1, 2\)"),
        ({}, [0.1, np.nan], "observe"),
        ({"domain": (0, 1)}, [0.5, 2], "row 1 of observe holds 2.0, outside the domain"),
        ({"kernel": Polynomial(2)}, 2, "row 0 of observe holds 2.0, outside the domain"),
    ],
)
def test_bad_points_to_observe_are_named(learner, points, message):
    learner = mf.KernelLearner(**{"kernel": RBF(0.2)} | learner)
    with pytest.raises(ValueError, match=message):
        mf.simulate(problem_in(1), learner, 10, observe=points)


def test_cases_do_not_each_hold_the_features_of_the_observed_points():
    grid = {"lam": np.linspace(0.1, 1, 16), "theta": [0.6], "kernel": [RBF(0.01)]}
    points = np.linspace(0, 1, 2000)
    tracemalloc.start()
    try:
        results = swept(t=[9], grid=grid, n_runs=1, observe=points, keep=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6
    for result in results.values():
        assert_allclose(result.observed[0, 0], result.learners[0].predict(points), atol=1e-13)


def test_the_large_models_of_many_short_cases_are_not_all_held_at_once(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_IN_TASK", 2**17)
    held, start = [], run.RunGroup.__init__

    def recorded(group, batches, runs, pool):
        cases = itertools.chain(*batches)
        held.append(len(runs) * sum(case.plan.first_model.basis.size for case in cases))
        start(group, batches, runs, pool)

    monkeypatch.setattr(run.RunGroup, "__init__", recorded)
    problem = mf.Problem(mf.FiniteChain(np.full((2, 2), 0.5)), np.sin)
    learner = mf.KernelLearner(RBF(0.01), domain=(-50, 50), method="spectral", lam=0)
    mf.sweep(dict.fromkeys(range(16), (problem, learner)), [3], n_runs=16, n_threads=1)
    assert max(held) < 2**18 < sum(held) / 8


def test_a_stopped_task_neither_reads_nor_builds_more_models(tmp_path, monkeypatch):
    """Only the main thread sees Ctrl-C, so the others must look for it as they set up."""
    swept(t=[300], checkpoint=tmp_path)
    for owner, name in [(Checkpoint, "resumable"), (RunState, "checked_model")]:
        pools, calls, original = [], [], getattr(owner, name)

        def stopping(*arguments, pools=pools, calls=calls, original=original):
            calls.append(pools[0].stop())
            return original(*arguments)

        with monkeypatch.context() as patch, pytest.raises(threads.Stopped):
            patch.setattr(Pool, "__enter__", lambda pool, pools=pools: pools.append(pool) or pool)
            patch.setattr(owner, name, stopping)
            swept(t=[300, 400], checkpoint=tmp_path)
        assert len(calls) == 1


def test_a_sweep_is_refused_if_its_results_do_not_fit_together(monkeypatch):
    monkeypatch.setattr(mf.limits, "memory_bytes", 10**7)
    with pytest.raises(MemoryError, match="Holding 1,800,000 observed values"):
        swept(observe=np.linspace(0, 1, 10**4))
    with pytest.raises(MemoryError, match="Holding 45,000 runs"):
        swept(t=[2], n_runs=5000)


def test_a_checkpoint_refuses_other_points_to_observe(tmp_path):
    swept(t=[10], checkpoint=tmp_path)
    for points in (None, [0.2, 0.8]):
        with pytest.raises(ValueError, match="different settings: observe has other values"):
            swept(t=[10], checkpoint=tmp_path, observe=points)
