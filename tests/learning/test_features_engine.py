"""The engine for `kernels.Features`, against the textbook loop and the direct engine."""

import pickle

import numpy as np
import pytest
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast.kernels import Features


def powers(x):
    return np.hstack([x**0, x, x**2, x**3])


def waves(m):
    return Features(lambda x: np.sin(x.sum(axis=1, keepdims=True) * np.arange(1, m + 1)), m**0.5)


@pytest.mark.parametrize("average", [False, True, 100])
@pytest.mark.parametrize("m", [1, 3, 8, 21, 47, 1000])
def test_any_number_of_features(isa, m, average):
    x, y = sample(300, 2)
    rows, options = waves(m).phi(x), {"gamma": 0.5 / m, "lam": 0.1 * m, "average": average}
    expected = textbook(mf.kernels.Linear(), rows[:150], y[:150], **options)
    f = mf.KernelLearner(waves(m), **options)
    assert_close(f.update(x[:150], y[:150]), expected.predictions, 1e-13)
    assert_close(f.predict(x), expected.predict(rows), 1e-13)
    assert (f.method, f.norm()) == ("features", pytest.approx(expected.norm(), rel=1e-9))


def test_sums_and_initial_terms():
    kernel, (x, y) = 2 * Features(powers) + Features(np.sqrt), sample(400, 2)
    options = {"domain": (0, 1), "initial": (x[:5], y[:5]), "gamma": 0.05}
    f = mf.KernelLearner(kernel, **options)
    assert_close(f.update(x, y), textbook(kernel, x, y, **options).predictions, 1e-12)
    assert f.method == "features"


@pytest.mark.parametrize("other", [mf.kernels.Constant(1), mf.kernels.Matern(0.2)], ids=str)
def test_as_a_part_of_a_sum(other):
    x, y = sample(3000)
    options = {"domain": (0, 1), "average": True, "theta": 0.1}
    f, g = (
        mf.KernelLearner(Features(powers) + other, method=method, **options)
        for method in ("sum", "direct")
    )
    assert_close(f.update(x, y), g.update(x, y), 1e-12)
    assert f.norm() == pytest.approx(g.norm(), rel=1e-9)


def test_the_bits_survive_cuts_single_steps_and_pickling():
    x, y = sample(9000)
    whole, f = (mf.KernelLearner(Features(powers), domain=(0, 1), average=True) for _ in range(2))
    got = [pickle.loads(pickle.dumps(f)).predict(x[:0]), f.update(x[:700], y[:700])]
    f = pickle.loads(pickle.dumps(f))
    got += [[f.learn_one(x[i], y[i]) for i in range(700, 800)], f.update(x[800:], y[800:])]
    np.testing.assert_array_equal(np.concatenate(got), whole.update(x, y))


def test_phi_gets_many_rows_and_may_reuse_its_array():
    rates, buffer, calls = np.linspace(0, 3, 9), np.empty((20_000, 9)), []
    x, y = sample(20_000)

    def phi(points):
        calls.append(len(points))
        return np.exp(rates * points, out=buffer[: len(points)])

    # Some steps overshoot, so the guard calls phi between the steps of one set of rows.
    options = {"gamma": mf.Power(0.02, 0.5), "lam": 0}
    got = mf.KernelLearner(Features(phi), **options).update(x, y)
    expected = mf.KernelLearner(mf.kernels.Linear(), **options).update(np.exp(rates * x), y)
    np.testing.assert_allclose(got, expected, rtol=1e-9)
    assert 1 in calls
    assert len(calls) < 200


def test_a_failure_of_phi_leaves_the_learner_usable():
    def phi(points):
        if (points == 0.5).any():
            raise KeyError("no such input")
        return powers(points)

    x, y = sample(6000)
    f, g = (mf.KernelLearner(Features(phi, c_k=2)) for _ in range(2))
    with pytest.raises(KeyError):
        f.update(np.vstack([x[:5999], [0.5]]), y)
    done = f.n_seen
    later = x[::-1][done:]
    expected = g.update(np.vstack([x[:done], later]), y)
    np.testing.assert_array_equal(f.update(later, y[done:]), expected[done:])


@pytest.mark.parametrize("row", [300, 3233, 3234, 3999])
def test_a_late_feature_that_is_not_finite_is_named(row):
    x, y = sample(4000)
    x[row] = 0.5
    kernel = Features(lambda x: np.where(x == 0.5, np.nan, x) * np.ones(10), c_k=4)
    with pytest.raises(ValueError, match=r"feature 0 of phi is nan at \[0.5\]"):
        mf.KernelLearner(kernel).update(x, y)


def test_the_guard_knows_the_diagonal():
    with pytest.raises(ValueError, match=r"gamma \(lam \+ K\(x, x\)\) = 42.5"):
        mf.KernelLearner(Features(powers), gamma=0.5, lam=0).update([0.0, 2.0] * 200, [1.0] * 400)


@pytest.mark.parametrize("domain", [None, (0, 1)])
@pytest.mark.parametrize("method", ["auto", "direct"])
def test_initial_from_a_learner(method, domain):
    x, y = sample(500)
    first = mf.KernelLearner(Features(powers), gamma=0.2, domain=domain, average=True)
    first.update(x, y)
    f = mf.KernelLearner(first.kernel, gamma=0.1, domain=domain, method=method, initial=first)
    assert_close(f.predict(x), first.predict(x), 1e-10)


def test_weights_that_no_trial_point_reaches_are_not_rewritten():
    first = mf.KernelLearner(Features(lambda x: np.hstack([x, x == 0.3]), c_k=2), domain=(0, 1))
    first.update([0.3], [1.0])
    with pytest.raises(ValueError, match="cannot be rewritten"):
        mf.KernelLearner(first.kernel, domain=(0, 1), method="direct", initial=first)


def test_simulate_agrees_with_the_direct_engine():
    problem = mf.Problem(mf.CopulaChain(mf.copulas.Gaussian(0.5)), np.sin, noise=0.1)
    options = {"kernel": Features(powers, c_k=2), "initial": ([0.5], [1.0])}
    got, expected = (
        mf.simulate(problem, mf.KernelLearner(method=method, **options), 400, n_runs=2, rng=0)
        for method in ("auto", "direct")
    )
    assert got.method == "features"
    for name in ("error_k", "error_rho"):
        np.testing.assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-6)
