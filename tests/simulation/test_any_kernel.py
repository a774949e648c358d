"""Simulations on the engines that take any kernel, and the estimates of their cost."""

import numpy as np
import pytest
import scipy.stats

import mixfast as mf
from mixfast.kernels import RBF, Features, Matern

UNIFORM = mf.CopulaChain(mf.copulas.Frank(5))


def cauchy(X, Y):
    return 1 / (1 + 4 * (X - Y.T) ** 2)


def harmonics(X):
    return np.hstack([np.ones_like(X), np.sin(6 * X), np.cos(6 * X)])


def first_coordinate(x):
    return np.tanh(x[:, 0])


def normal_process(dim, scale):
    def draw(n, rng, state):
        return scale * rng.normal(size=(n, dim)), None

    return mf.Process(draw, dim)


def numbers_of(result):
    return np.hstack(
        [result.error_k, result.error_rho, result.error_total, result.observed[..., 0]]
    )


@pytest.mark.parametrize(
    ("kernel", "method"),
    [
        (cauchy, "adaptive"),
        (Matern(0.2, nu=0.8), "adaptive"),
        (RBF(0.1) + Matern(0.2), "sum"),
        (Features(harmonics), "features"),
    ],
)
def test_a_simulation_agrees_with_the_direct_engine_and_can_be_extended(kernel, method, tmp_path):
    def run(t, method="auto", **options):
        learner = mf.KernelLearner(kernel, method=method, average=100)
        problem = mf.Problem(UNIFORM, np.sin, noise=0.3)
        return mf.simulate(problem, learner, t, rng=1, observe=[0.4], **options)

    fast = run([7000, 8000], n_threads=1)
    assert fast.method == method
    np.testing.assert_allclose(numbers_of(fast), numbers_of(run([7000, 8000], "direct")), atol=1e-9)
    run([7000], checkpoint=tmp_path)
    extended = run([7000, 8000], checkpoint=tmp_path, n_threads=2)
    np.testing.assert_allclose(numbers_of(extended), numbers_of(fast), atol=1e-11)


class Accepted(Exception):
    pass


@pytest.fixture
def stops_once_accepted(monkeypatch):
    def stop(*args):
        raise Accepted

    monkeypatch.setattr("mixfast._learning.descent.DescentModel.prepare_for", stop)


def narrow_gaussian(X, Y):
    return np.exp(-1e4 * ((X[:, None] - Y) ** 2).sum(axis=2))


@pytest.mark.usefixtures("stops_once_accepted")
@pytest.mark.parametrize(
    ("inputs", "kernel", "domain"),
    [
        (normal_process(4, 1e-3), narrow_gaussian, None),
        (normal_process(4, 1), RBF(3), (-1000, 1000)),
        ([mf.CopulaChain(mf.copulas.Frank(5), scipy.stats.norm())] * 4, RBF(3), (-100, 100)),
    ],
)
def test_a_long_run_is_accepted_if_its_own_inputs_allow_an_index(inputs, kernel, domain):
    problem = mf.Problem(inputs, first_coordinate)
    with pytest.raises(Accepted):
        mf.simulate(problem, mf.KernelLearner(kernel, lam=0, domain=domain), 12_000_000)


@pytest.mark.usefixtures("stops_once_accepted")
def test_a_long_run_is_refused_if_its_own_inputs_allow_no_index():
    problem = mf.Problem(normal_process(4, 100), first_coordinate)
    with pytest.raises(ValueError, match="on the direct engine, over the limit"):
        mf.simulate(problem, mf.KernelLearner(RBF(3), lam=0), 12_000_000)


@pytest.mark.usefixtures("stops_once_accepted")
def test_the_time_of_a_simulation_is_estimated_by_its_index():
    problem, learner = mf.Problem([UNIFORM] * 2, first_coordinate), mf.KernelLearner(Matern(0.3))
    with pytest.raises(ValueError, match="simulation_hours"):
        mf.simulate(problem, learner, 10**6, n_runs=500_000, n_threads=1)


def test_a_table_that_one_case_of_a_sweep_gets_does_not_change_another():
    problem = mf.Problem(UNIFORM, np.sin, noise=0.3)
    forgetful = problem, mf.KernelLearner(cauchy, lam=1, theta=0)
    cases = {"tabulates": (problem, mf.KernelLearner(cauchy, lam=0)), "forgets": forgetful}
    options = {"t": [2, 300, 60_000], "rng": 1, "observe": np.linspace(0, 1, 9)}
    found, alone = mf.sweep(cases, **options)["forgets"], mf.simulate(*forgetful, **options)
    np.testing.assert_array_equal(found.observed, alone.observed)


@pytest.mark.usefixtures("stops_once_accepted")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dim", "kernel", "tol", "outcome"),
    [
        (5, RBF(2.2), 1e-12, Accepted),
        (3, Matern(1), 1e-6, Accepted),
        (3, Matern(1), 1e-12, mf.SpeedWarning),
        (4, Matern(1), 1e-12, mf.SpeedWarning),
    ],
)
def test_no_warning_foretells_quadratic_time_that_an_index_will_end(dim, kernel, tol, outcome):
    problem = mf.Problem(normal_process(dim, 1), first_coordinate)
    with pytest.raises(outcome):
        mf.simulate(problem, mf.KernelLearner(kernel, lam=0, tol=tol, domain=(-1e3, 1e3)), 50_001)
