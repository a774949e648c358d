"""The theory's compiled recursions against slow ones that share no code with them."""

import math

import numpy as np
import pytest
from exact_risk import finite_risks, spline_risk
from finite_cases import exact_errors, random_case
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._core.theory.envelope_recursion import EnvelopeRecursion
from mixfast._problems.experiment import Experiment
from mixfast._theory import certify as certify_module
from mixfast._theory.bounds import formulas
from mixfast._theory.expectation.expected_error import ErrorPredictor, Resolution
from mixfast._theory.expectation.recursion import StepRule
from mixfast._theory.sharp import finite_model
from mixfast.kernels import Matern, PeriodicSpline
from mixfast.targets import Bernoulli, sine

SLOW_NOISE = mf.FiniteChain([[0.9, 0.1], [0.05, 0.95]], [-0.4, 0.2])


def mse_total(problem, kernel, options, t, resolution):
    experiment = Experiment(problem, mf.KernelLearner(kernel, **options), "")
    predictor = ErrorPredictor(experiment, "")
    rule = StepRule(experiment.start.schedule, experiment.options.average or math.inf)
    errors = predictor.errors(rule, np.array(t, float), resolution)
    return errors.total * predictor.modes(resolution.n_cells).unit ** 2


def chain_of_rank(n_states, rank):
    rng = np.random.default_rng(rank)
    P = rng.random((n_states, rank)) ** 4 @ rng.random((rank, n_states)) ** 4
    return mf.FiniteChain(P / P.sum(axis=1, keepdims=True), np.linspace(0, 1, n_states))


# The rank decides the order of the sums, and the sizes leave each kind of part of a tile.
@pytest.mark.parametrize(("n_states", "rank"), [(7, 2), (9, 9), (11, 7)])
def test_the_leading_modes_are_exact_in_single_steps(isa, n_states, rank):
    chain, kernel, t = chain_of_rank(n_states, rank), Matern(0.3, 0.5), np.arange(1, 14)
    options = {"gamma": mf.Power(0.9, 0.3), "lam": 0.05, "average": 6}
    exact = finite_risks(chain, kernel, sine, 12, noise=SLOW_NOISE, scale=np.exp, **options)
    problem = mf.Problem(chain, sine, noise=mf.Noise(SLOW_NOISE, scale=np.exp))
    assert_allclose(
        mse_total(problem, kernel, options, t, Resolution(64, 16, 0)), exact, rtol=1e-11
    )


@pytest.mark.parametrize("average", [False, 20])
@pytest.mark.parametrize("rank", [2, 9])
def test_implicit_steps_converge_to_single_ones(isa, rank, average):
    problem = mf.Problem(chain_of_rank(9, rank), sine, noise=SLOW_NOISE)
    options = {"gamma": mf.Power(0.9, 0.6), "lam": 0.01, "average": average}
    # Three of the nine modes trail.
    single, long, short = (
        mse_total(problem, Matern(0.3, 0.5), options, [1000, 3000], Resolution(64, 6, growth))
        for growth in (0, 0.2, 0.02)
    )
    assert_allclose(short, single, rtol=2e-4)
    assert 2e-4 < np.abs(long / single - 1).max() < 0.02


@pytest.mark.parametrize("average", [False, 30])
def test_the_trailing_modes_against_a_fourier_series(isa, average):
    uniform = mf.CopulaChain(mf.copulas.Independence())
    problem = mf.Problem(uniform, Bernoulli(2), noise=stats.norm(0, 0.1))
    options = {"gamma": mf.Power(6, 0.3), "lam": 1e-3, "average": average}
    found = mse_total(problem, PeriodicSpline(1), options, [101], Resolution(256, 6, 0))
    assert found[0] == pytest.approx(spline_risk(1, 2, 0.1, 100, **options), rel=1e-3)


def test_the_trailing_modes_allow_for_repeated_inputs():
    n, kernel, options = 12, Matern(0.1, 0.5), {"gamma": 0.5, "lam": 0.02}
    chain = mf.FiniteChain(0.7 * np.eye(n) + 0.3 / n, np.linspace(0, 1, n))
    noise = mf.FiniteChain([[0.5, 0.5], [0.5, 0.5]], [-1, 1])
    exact = finite_risks(chain, kernel, sine, 40, noise=noise, **options)[[10, 40]]
    problem = mf.Problem(chain, sine, noise=noise)
    found = mse_total(problem, kernel, options, [11, 41], Resolution(64, 4, 0))
    assert_allclose(found, exact, rtol=0.05)


@pytest.mark.parametrize(("n_states", "n_rows"), [(3, 3), (9, 9), (17, 17), (17, 4), (10, 1)])
def test_the_exact_steps_of_the_sharp_bound(isa, monkeypatch, n_states, n_rows):
    monkeypatch.setattr(finite_model, "UNBROKEN_WORK", 2e5)
    rng, x = np.random.default_rng(n_states), np.linspace(0, 1, n_states)
    P = rng.random((n_rows, n_states))[np.arange(n_states) % n_rows] ** 4
    case = random_case(rng)._replace(
        P=P / P.sum(axis=1, keepdims=True),
        x=x,
        y=sine(x),
        first=rng.normal(size=n_states) / n_states,
        kernel=Matern(0.3, 0.5),
        gamma=mf.Power(0.5, 0.9),
        lam=0.1,
        noise=1,
        average=0,
    )
    bound = mf.certify(case.problem, case.learner, np.arange(1, 21))
    # The bound adds 0.1% to each root.
    assert_allclose(bound.mse, 1.001**2 * exact_errors(case, 20)[0], rtol=1e-6)


ENVELOPES = [(0, 0, False), (1, 0.5, False), (2, 0.9, True), (1, 1 - 1e-5, True)]


@pytest.mark.parametrize("envelope", ENVELOPES, ids=str)
@pytest.mark.parametrize(("alpha", "theta"), [(1, 0.51), (0.1, 0.75), (1e-4, 0.6), (0.3, 1)])
def test_a_rough_envelope_bound_is_a_little_above_the_usual_one(envelope, alpha, theta):
    arguments, t = (theta, alpha, 1, 0.3, *envelope, 50), np.array([3e4, 2e5, 1e8, 1e11])
    usual = EnvelopeRecursion(*arguments, 2e5).at(t)[1:]
    ratios = EnvelopeRecursion(*arguments, **formulas.ROUGH).at(t)[1:] / usual
    assert ratios.min() >= 1 - 1e-12 and ratios.max() < formulas.ROUGH_EXCESS


def test_an_envelope_bound_does_not_depend_on_earlier_calls():
    arguments = 0.75, 0.1, 1, 0.3, 1, 0.5, False, 50, 1000, 64
    used, t = EnvelopeRecursion(*arguments), np.array([1, 2, 7, 999, 1024, 1025, 4100, 1e9, 1e30])
    fresh = np.hstack([EnvelopeRecursion(*arguments).at(each) for each in t[:, None]])
    for part in (np.s_[5:7], np.s_[8:], np.s_[1::2], np.s_[:]):
        assert_array_equal(used.at(t[part].copy()), fresh[:, part])


def test_rough_bounds_change_no_result(monkeypatch):
    """Early and very late the envelope bound is the least, and in between the sharp one."""
    chain = mf.FiniteChain([[0.7, 0.3], [0.4, 0.6]], [0.1, 0.8])
    problem = mf.Problem(chain, sine, noise=0.3, bound=1)
    learner, t = mf.KernelLearner(Matern(0.3, 0.5), lam=0.1, theta=1), [2, 3e4, 1e5, 1e6]
    monkeypatch.setattr("mixfast._theory.sharp.bound.MOST_STEPS", 16)
    found = mf.certify(problem, learner, t)
    monkeypatch.setattr(certify_module, "ROUGH_EXCESS", 1e100)
    everywhere = mf.certify(problem, learner, t)
    assert_array_equal([found.total, found.mse], [everywhere.total, everywhere.mse])
