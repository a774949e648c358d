"""Batches of runs, and the other fast paths of a simulation, each against the plain way."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same_result

import mixfast as mf
from mixfast._problems import error_meters
from mixfast._simulation import execution, run
from mixfast.kernels import RBF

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
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_run_has_the_same_bits_in_a_batch_and_alone(learner, replay, monkeypatch):
    sizes = []

    def recorded(plan, runs, *arguments):
        sizes.append(len(runs))
        return run.run_batch(plan, runs, *arguments)

    monkeypatch.setattr(execution, "run_batch", recorded)
    monkeypatch.setattr(run, "GROUP_RUNS", 5)
    together = simulated(learner, n_runs=11, replay=replay, keep=True)
    monkeypatch.setattr(execution, "BATCH_SECONDS", 1e-9)
    alone = simulated(learner, n_runs=11, replay=replay, keep=True)
    assert sizes == [11] + [1] * 11
    assert_same_result(*(dataclasses.replace(each, learners=None) for each in (together, alone)))
    assert_array_equal(*([f.predict(0.5) for f in each.learners] for each in (together, alone)))


def test_a_batch_with_no_step_to_take_measures_f_1():
    errors = simulated(LEARNERS[2], [1], n_runs=9).error_total
    assert_array_equal(errors, np.full((9, 1), simulated(LEARNERS[2], [1, 5]).error_total[0, 0]))


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_tracing_has_the_bits_of_stopping_at_each_t(learner, monkeypatch):
    t, start = [*range(1, 300), 1025, 3000], run.RunGroup.__init__

    def untraced(self, *arguments):
        start(self, *arguments)
        assert self._coordinate_meter
        self._coordinate_meter = None

    traced = simulated(learner, t)
    monkeypatch.setattr(run, "MOST_STEPS", 300)
    monkeypatch.setattr(run, "MOST_MEASURING_WORK", 10**5)
    assert_same_result(simulated(learner, t), traced)
    monkeypatch.setattr(execution, "BATCH_SECONDS", 1e-9)
    monkeypatch.setattr(run.RunGroup, "__init__", untraced)
    assert_same_result(simulated(learner, t), traced)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_errors_from_coordinates_are_those_from_values(learner, monkeypatch):
    quick = simulated(learner)
    monkeypatch.setattr(error_meters, "MOST_COORDINATES", 0)
    plain = simulated(learner)
    for name in ("error_k", "error_rho", "error_total") if learner.lam else ("error_total",):
        assert_allclose(getattr(quick, name), getattr(plain, name), rtol=1e-10)
