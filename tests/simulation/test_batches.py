"""Batches of runs, and the other fast paths of a simulation, each against the plain way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same_result

import mixfast as mf
from mixfast._learning import batch
from mixfast._problems import error_meters
from mixfast._simulation import batch_runs, tasks
from mixfast._simulation.plan import SimulationPlan
from mixfast.kernels import RBF, Matern

CHAIN = mf.CopulaChain(mf.copulas.Frank(5))


def test_the_sine_is_numpys_to_rounding_for_any_number_of_turns(isa):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=301) * 10.0 ** rng.integers(-30, 18, 301), [0, 0.5, 1e99])
    assert_allclose(mf.targets.sine(x), np.sin(2 * np.pi * x), rtol=1e-15)


def test_the_bump_is_numpys_out_to_underflow(isa):
    x = np.append(np.linspace(-4, 5, 1501), [np.nan, np.inf, 1e200])
    with np.errstate(over="ignore"):
        assert_allclose(mf.targets.bump(x), np.exp(-50 * (x - 0.5) ** 2), rtol=1e-15, atol=1e-320)


@pytest.mark.parametrize("name", ["sine", "bump", "tent", "step", "Bernoulli"])
def test_a_target_takes_numbers_rows_and_nothing(name):
    target = mf.targets.Bernoulli(3) if name == "Bernoulli" else getattr(mf.targets, name)
    rows = np.random.default_rng(0).normal(size=(3, 700)).T
    assert_allclose(target(rows), [target(row.mean()) for row in rows], atol=1e-14)
    assert target([]).shape == target(rows[:0]).shape == (0,)


LEARNERS = [
    mf.KernelLearner(RBF(0.1)),
    mf.KernelLearner(RBF(0.3), lam=0, average=40),
    mf.KernelLearner(RBF(1), gamma=0.5, initial=([0.5], [1.0])),
]


def simulated(learner, t=(1, 2, 50, 1025, 3000), n_runs=3, **options):
    problem = mf.Problem(CHAIN, np.square, noise=0.3)
    return mf.simulate(problem, learner, list(t), n_runs=n_runs, rng=0, n_threads=1, **options)


@pytest.mark.parametrize("replay", [None, 700])
@pytest.mark.parametrize("learner", [*LEARNERS, mf.KernelLearner(Matern(1), lam=0)], ids=repr)
def test_a_run_in_a_group_agrees_with_the_same_run_alone(learner, replay, monkeypatch):
    together = simulated(learner, n_runs=17, replay=replay, keep=True)
    monkeypatch.setattr(tasks, "MOST_BUFFERED", 1)
    monkeypatch.setattr(batch, "MOST_WEIGHTS", 0)
    alone = simulated(learner, n_runs=17, replay=replay, keep=True)
    assert_allclose(together.error_total, alone.error_total, rtol=0, atol=1e-13)
    values = ([f.predict(0.5) for f in each.learners] for each in (together, alone))
    assert_allclose(*values, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("n_runs", "t", "widths"),
    [
        (3, 10**7, [1, 1, 1]),
        (8, 10**7, [4, 4]),
        (29, 10**7, [8, 8, 4, 4, 4, 1]),
        (101, 10, [100, 1]),
        (100, 1000, [48, 48, 4]),
        (1024, 10, [256] * 4),
    ],
)
def test_the_groups_do_not_depend_on_the_workers(n_runs, t, widths, monkeypatch):
    found = []

    def recorded(plans, n_workers):
        found.extend([*tasks.tasks_for(plans, n)] for n in (1, 2, 256))
        raise ZeroDivisionError

    monkeypatch.setattr("mixfast._simulation.execution.tasks_for", recorded)
    with pytest.raises(ZeroDivisionError):
        simulated(LEARNERS[0], [t], n_runs)
    for each in found:
        groups = [group for task in each for group in task.groups]
        assert [len(group) for group in groups] == widths
        assert [run for group in groups for run in group] == list(range(n_runs))


@pytest.mark.parametrize("learner", [LEARNERS[0], mf.KernelLearner(Matern(1))], ids=repr)
def test_the_runs_share_each_call_of_a_python_hinv(learner):
    sizes = []

    class Counted(mf.copulas.Frank):
        def hinv(self, u, p):
            sizes.append(len(u))
            return CHAIN.copula.hinv(u, p)

    ours, compiled = (
        mf.simulate(mf.Problem(chain, np.square, noise=0.3), learner, [200], n_runs=37, rng=0)
        for chain in (mf.CopulaChain(Counted(5)), CHAIN)
    )
    assert_allclose(ours.error_total, compiled.error_total, rtol=1e-10)
    assert sizes.count(37) == 199


def test_a_batch_with_no_step_to_take_measures_f_1():
    errors = simulated(LEARNERS[2], [1], n_runs=9).error_total
    assert_array_equal(errors, np.full((9, 1), simulated(LEARNERS[2], [1, 5]).error_total[0, 0]))


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_tracing_has_the_bits_of_stopping_at_each_t(learner, monkeypatch):
    t = [*range(1, 300), 1025, 3000]
    traced = simulated(learner, t, n_runs=5)
    monkeypatch.setattr(batch, "_SLICE", 1)
    monkeypatch.setattr(batch_runs, "MOST_TRACED", 2000)
    assert_same_result(simulated(learner, t, n_runs=5), traced)
    monkeypatch.setattr(SimulationPlan, "measures_coordinates", False)
    assert_same_result(simulated(learner, t, n_runs=5), traced)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_errors_from_coordinates_are_those_from_values(learner, monkeypatch):
    quick = simulated(learner)
    monkeypatch.setattr(error_meters, "MOST_COORDINATES", 0)
    plain = simulated(learner)
    for name in ("error_k", "error_rho", "error_total") if learner.lam else ("error_total",):
        assert_allclose(getattr(quick, name), getattr(plain, name), rtol=1e-10)
