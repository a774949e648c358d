"""The sharp bound against exact moments, a second implementation and simulated tails."""

import math
import pickle

import numpy as np
import proof_oracle
import pytest
from finite_cases import KINDS, exact_errors, least_ratio, random_case, random_matrix
from numpy.testing import assert_allclose
from oracle import gram

import mixfast as mf
from mixfast._problems.experiment import Experiment
from mixfast._theory.certify import Certifier
from mixfast._theory.sharp import bound as sharp_bound
from mixfast.copulas import Checkerboard, Clayton, Frank, Gaussian
from mixfast.kernels import RBF, Matern

CHAIN = mf.FiniteChain([[0.7, 0.3, 0], [0, 0.2, 0.8], [0.5, 0.1, 0.4]], [0.1, 0.3, 0.8])
FINITE = mf.Problem(CHAIN, mf.targets.sine, noise=0.3, bound=1)


@pytest.fixture
def exact_steps(monkeypatch):
    """Set the number of exact steps. With few, a test checks the blocks that follow them."""

    def choose(t0):
        monkeypatch.setattr(sharp_bound, "MOST_STEPS", t0)
        monkeypatch.setattr(sharp_bound, "FEWEST_STEPS", min(t0, sharp_bound.FEWEST_STEPS))

    return choose


@pytest.mark.parametrize("seed", range(200))
@pytest.mark.slow_cases(r"\d\d\d|[3-9]\d")
def test_it_is_never_below_the_exact_mean_squares(exact_steps, seed):
    exact_steps([2, 5, 30][seed % 3])
    assert least_ratio(random_case(np.random.default_rng(seed)), 120) >= 1


@pytest.mark.parametrize("kind", KINDS)
def test_early_moments_are_exact_and_late_ones_close(exact_steps, kind):
    rng = np.random.default_rng(1)
    fixed = {"kernel": RBF(0.3), "lam": 0.1, "gamma": mf.Power(0.5, 0.9), "average": 0}
    case = random_case(rng)._replace(noise=1, **fixed)
    case = case._replace(P=random_matrix(rng, kind, len(case.x)))
    exact_steps(1000)
    bound = mf.certify(case.problem, case.learner, np.arange(1, 1501))
    ratios = np.array([bound.mse, bound.mse_rho]) / exact_errors(case, 1500)[:2]
    assert ratios.min() >= 1 and ratios[:, :1000].max() < 1.003
    assert ratios.max() < 1.3 or kind == "slow"


def test_it_stays_close_on_both_sides_of_the_default_number_of_exact_steps():
    learner = mf.KernelLearner(RBF(0.3), lam=0.1)
    t = sharp_bound.MOST_STEPS * np.array([0.5, 1, 2, 1000])
    ratios = mf.certify(FINITE, learner, t).mse / mf.expected_error(FINITE, learner, t).mse_k
    assert ratios.min() > 0.99 and ratios.max() < 1.15


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow_cases(r"^[389]$|[1-9]\d")
def test_a_second_implementation_agrees(isa, exact_steps, seed):
    rng = np.random.default_rng(seed)
    case = random_case(rng, 4)._replace(kernel=Matern(0.3, 0.5), lam=0.05)
    gamma, t0 = case.gamma, [2, 40][seed % 2]
    case = case._replace(gamma=mf.Power(0.02 * gamma.a, gamma.p, gamma.shift))
    exact_steps(t0)
    experiment, t = Experiment(case.problem, case.learner, ""), np.array([2.0, 7, 41, 777, 10**5])
    found = np.array(sharp_bound.SharpBound(experiment, None).at(t))
    K, steps = gram(case.kernel, case.x, case.x), (case.gamma(1), gamma.p, gamma.shift + 1)
    first = K @ case.first, math.sqrt(case.first @ K @ case.first)
    n_compared = 0
    for column, each in enumerate(map(int, t)):
        expected = proof_oracle.sizes(
            *(case.P, K, case.y, case.noise**2 / 3, case.lam, steps, each),
            **{"t0": t0, "first": first, "mean_from": case.average or None},
        )
        # Part 7 of the page adds a margin, and caps a useless bound.
        for ours, theirs in zip(found[..., column], expected, strict=True):
            if not ours[1] == ours[2] == ours[3]:
                assert_allclose(ours, theirs + 1e-3 * theirs[[2, 1, 2, 2]], rtol=3e-4, atol=1e-5)
                n_compared += 1
    assert n_compared >= 2


@pytest.mark.parametrize(
    ("copula", "kernel", "options"),
    [
        (Frank(5), RBF(0.2), {"lam": 0.1, "theta": 0.6}),
        (Clayton(2), RBF(0.3), {"lam": 0.05, "theta": 0, "step": 0.001}),
        (Gaussian(-0.6), Matern(0.5, 2.5), {"lam": 0.1, "average": 2000}),
    ],
    ids=str,
)
@pytest.mark.parametrize("t0", [400, "default"])
@pytest.mark.slow_cases("Clayton|default")
def test_it_is_close_to_a_simulation_on_a_copula_chain(exact_steps, copula, kernel, options, t0):
    if t0 != "default":
        exact_steps(t0)
    problem = mf.Problem(mf.CopulaChain(copula), mf.targets.sine, noise=0.3, bound=1)
    learner, t = mf.KernelLearner(kernel, **options), [300, 12_000]
    bound = mf.certify(problem, learner, t, delta=0.1)
    result = mf.simulate(problem, learner, t, n_runs=150, rng=0)
    for norm in ("k", "rho", "total"):
        errors, limit = getattr(result, f"error_{norm}"), getattr(bound, f"error_{norm}")
        ratios = np.sqrt(getattr(bound, f"mse_{norm}") / np.mean(errors**2, axis=0))
        assert ratios.min() > 0.92 and ratios.max() < 2
        assert (errors > limit).mean() <= 0.1 and (
            limit < 4 * np.quantile(errors, 0.9, axis=0)
        ).all()
    assert "cells" in bound.assumptions[-1] and not bound.why_loose


@pytest.mark.parametrize("n", [5, 8])
@pytest.mark.slow_cases("8")
def test_cells_do_not_leak_between_the_blocks_of_a_checkerboard(exact_steps, n):
    """The same chain, with 12 points in each block, is the reference."""
    exact_steps(16)
    blocks, learner = 0.999 * np.eye(n) + 0.001 / n, mf.KernelLearner(RBF(0.3), lam=0.1)
    fine = mf.FiniteChain(
        np.kron(blocks, np.full((12, 12), 1 / 12)), (np.arange(12 * n) + 0.5) / (12 * n)
    )
    problem = mf.Problem(mf.CopulaChain(Checkerboard(blocks).rotate(180)), mf.targets.sine)
    truth = mf.expected_error(mf.Problem(fine, mf.targets.sine), learner, 1e12).mse_k
    assert 0.99 * truth < mf.certify(problem, learner, 1e12).mse < 1.3 * truth
    assert mf.expected_error(problem, learner, 1e12).mse_k == pytest.approx(truth, rel=0.05)


def test_extreme_requests(exact_steps):
    exact_steps(20)
    still = mf.Problem(mf.FiniteChain([[1.0]]), np.cos, bound=1)
    late = mf.KernelLearner(RBF(1), lam=0.1, gamma=1e-20, average=2**53)
    assert mf.certify(still, late, 2**53 + 4).total == pytest.approx(1 / 1.1, rel=0.01)
    assert np.isfinite(
        mf.certify(FINITE, mf.KernelLearner(RBF(1)), [1, 9], delta=1e-308).total
    ).all()
    with pytest.raises(ValueError, match="give the learner a domain"):
        mf.certify(FINITE, mf.KernelLearner(mf.kernels.Linear(), gamma=0.1), 9)


def test_steps_needed_sees_a_bound_that_goes_up_and_down(exact_steps):
    exact_steps(2000)
    problem = mf.Problem(mf.FiniteChain(np.roll(np.eye(8), 1, 1)), np.cos, bound=1)
    learner, t = mf.KernelLearner(RBF(1), lam=0.1), np.arange(1, 2000)
    totals = mf.certify(problem, learner, t).total
    assert (
        mf.steps_needed(problem, learner, totals[1000]).proven == t[totals > totals[1000]][-1] + 1
    )


def test_it_is_the_smaller_of_the_two_bounds(exact_steps):
    exact_steps(100)
    t = np.logspace(0, 300, 151)
    for delta in (0.05, 1e-12):
        bound = mf.certify(FINITE, mf.KernelLearner(RBF(0.2), lam=0.1), t, delta=delta)
        given = {"mixing": bound.mixing, "init_distance": bound.init_distance, "delta": delta}
        loose = bound.setting.proven(t, theta=0.75, **given)
        assert (bound.total <= loose.total).all() and (bound.mse <= loose.mse).all()
        assert (bound.total[4] < loose.total[4] / 2) == (delta == 0.05)
        assert_allclose(bound.init + np.sqrt(bound.samp_sq), bound.total)
    assert_allclose(pickle.loads(pickle.dumps(bound)).error_total, bound.error_total)


def test_a_time_has_the_same_bound_in_any_call(exact_steps):
    exact_steps(50)
    t, learner = np.array([[10**7, 3], [51, 50]]), mf.KernelLearner(RBF(0.2), average=9)
    alone = [mf.certify(FINITE, learner, each).error_rho for each in t.flat]
    assert_allclose(mf.certify(FINITE, learner, t).error_rho, np.reshape(alone, (2, 2)), rtol=1e-12)
    assert mf.certify(FINITE, learner, []).total.shape == (0,)


@pytest.mark.parametrize(
    ("problem", "kernel", "lam", "reason"),
    [
        (mf.Problem(mf.CopulaChain(Frank(1)), np.square), RBF(0.3), 1e-11, "rounding"),
        (mf.Problem(mf.CopulaChain(Frank(1)), np.square), RBF(0.002), 0.1, "do not resolve"),
        (
            mf.Problem(mf.CopulaChain(Frank(1)), lambda x: 1.0 * (abs(x - 0.7) < 1e-4)),
            RBF(0.3),
            1,
            "do not resolve",
        ),
        (mf.Problem(mf.FiniteChain(np.full((150, 150), 1 / 150)), np.sin), RBF(0.3), 1, "too many"),
        (mf.Problem(mf.FiniteChain([[1, 1e-13], [1e-13, 1]]), np.cos), RBF(1), 1, "remembers"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_it_cannot_resolve_gets_the_envelope_bound(problem, kernel, lam, reason):
    bound = mf.certify(problem, mf.KernelLearner(kernel, lam=lam), 10**6)
    loose = bound.setting.proven(
        10**6, theta=0.75, mixing=bound.mixing, init_distance=bound.init_distance
    )
    assert reason in bound.why_loose and bound.total == pytest.approx(loose.total)


def test_without_either_bound_it_says_why():
    stuck = mf.Problem(mf.FiniteChain([[1, 1e-13], [1e-13, 1]]), np.cos)
    with pytest.raises(ValueError, match=r"no bound: the chain remembers .* paper's schedule"):
        mf.certify(stuck, mf.KernelLearner(RBF(1), average=True), 10)


@pytest.mark.parametrize("measure", ["error_k", "error_rho", "error_total"])
@pytest.mark.slow_cases("rho|total")
def test_steps_needed_is_where_each_curve_crosses(exact_steps, measure):
    exact_steps(300)
    learner, error = mf.KernelLearner(RBF(0.2), lam=0.01, theta=0.6), 0.04
    steps = mf.steps_needed(FINITE, learner, error, 0.1, measure=measure)
    t = steps.proven * np.array([1, 1, 2, 1000]) - [1, 0, 0, 0]
    before, *after = getattr(Certifier(Experiment(FINITE, learner, "")).at(1.0 * t, 0.1), measure)
    assert before > error >= max(after)
    expected = mf.expected_error(FINITE, learner, steps.expected)
    assert getattr(expected, measure.replace("error", "mse")) == pytest.approx(error**2, rel=0.05)
    assert 1 < steps.expected < steps.proven and pickle.loads(pickle.dumps(steps)) == steps


@pytest.mark.parametrize(("power", "lam"), [(1.2, 0.1), (1.1, 0.1), (1, 1e-4)])
def test_the_bound_on_an_average_does_not_overflow(exact_steps, power, lam):
    exact_steps(100)
    gamma = mf.Power(0.9 * 1000**power, power, 999)
    learner = mf.KernelLearner(RBF(0.2), lam=lam, gamma=gamma, average=True)
    first, *later = mf.certify(FINITE, learner, np.logspace(12, 300, 25)).total
    assert max(later) <= 1.1 * first < 0.01
    assert mf.steps_needed(FINITE, learner, 0.1).proven < 1e12


def test_an_error_that_is_never_reached_or_at_once(exact_steps):
    exact_steps(100)
    learner = mf.KernelLearner(RBF(0.2), lam=0.1, theta=0, step=0.01)
    found = [mf.steps_needed(FINITE, learner, error) for error in (1e-4, 0.05, 1e3)]
    assert [each.proven for each in found] == [math.inf, math.inf, 1]
    assert found[0].expected == math.inf > found[1].expected > found[2].expected == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"error": 0}, "error"),
        ({"error": 0.1, "delta": 1}, "delta"),
        ({"error": 0.1, "measure": "k"}, "one of error_k"),
    ],
)
def test_bad_requests_for_steps_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        mf.steps_needed(FINITE, mf.KernelLearner(RBF(0.2)), **arguments)
