"""The adaptive engine under its own rule, on awkward inputs and kernels, against direct sums."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, gram, sample

import mixfast as mf
from mixfast._learning.engines.base import Workload
from mixfast._learning.engines.indexes.base import Request
from mixfast._learning.engines.indexes.multipole import Multipole
from mixfast._lib.threads import Pool
from mixfast.kernels import RBF, Custom, Linear, Matern, PeriodicSpline


def exponential(x, y):
    return np.exp(-3 * np.abs(x - y.T))


def store_of(learner):
    return learner._model.engine.store


def checked_against_direct(kernel, x, y, **options):
    fast, direct = (mf.KernelLearner(kernel, method=m, **options) for m in ("adaptive", "direct"))
    assert_close(fast.update(x, y), direct.update(x, y), 1e-11)
    assert_close(fast.predict(x[::50]), direct.predict(x[::50]), 1e-11)
    return fast


def test_a_table_is_kept_if_it_is_fitted_just_as_a_review_falls_due():
    x, y = sample(30_000)
    learner = mf.KernelLearner(lambda a, b: 1 / (1 + (a - b.T) ** 2), domain=(0, 1))
    learner.learn_one(x[0], y[0])
    while store_of(learner).spent < store_of(learner).due:
        learner.learn_one(x[learner.n_seen], y[learner.n_seen])
    learner.update(x, y)
    assert store_of(learner).plan.name == "tabulated"


def test_rounding_takes_no_sample_beyond_the_domain():
    def kernel(x, y):
        assert 0.1 <= min(x.min(), y.min()) <= max(x.max(), y.max()) <= 0.7
        return exponential(x, y)

    x, y = sample(5000)
    learner = checked_against_direct(kernel, 0.1 + 0.6 * x, y, domain=(0.1, 0.7))
    assert store_of(learner).plan.name == "multipole"


@pytest.mark.parametrize("hole", [0, 0.5 + 2**-6], ids=["met by the fit", "met by a later split"])
def test_a_kernel_need_not_be_defined_between_the_inputs(hole):
    def kernel(x, y):
        if hole in x or hole in y:
            raise ZeroDivisionError
        return exponential(x, y)

    x, y = sample(7000)
    x[:5000] = 8 * x[:5000] - 4
    learner = mf.KernelLearner(kernel)
    direct = mf.KernelLearner(exponential, method="direct")
    assert_close(learner.update(x, y), direct.update(x, y), 1e-11)
    assert store_of(learner).plan is None
    assert learner._model.engine.stays_quadratic(Workload(10**5, len(x)), learner._model.schedule)


def test_an_outage_of_the_kernel_does_not_cost_the_index():
    calls_left = np.inf

    def kernel(x, y):
        nonlocal calls_left
        calls_left -= 1
        if calls_left < 0:
            raise OSError
        return exponential(x, y)

    x, y = sample(5000)
    learner, steady = mf.KernelLearner(kernel), mf.KernelLearner(exponential)
    learner.update(x[:1], y[:1])
    # Each try gets further than the last, so that a long fit passes in the end.
    for n_calls in range(1, 1000, 3):
        calls_left = n_calls
        try:
            learner.update(x[learner.n_seen :], y[learner.n_seen :])
        except OSError:
            continue
        break
    calls_left = np.inf
    steady.update(x, y)
    assert store_of(learner).plan.name == "multipole"
    assert_array_equal(learner.predict(x[:99]), steady.predict(x[:99]))


def test_a_tree_for_a_users_kernel_gives_the_same_bits_for_any_calls():
    x, y = sample(5000)
    whole, cut = mf.KernelLearner(exponential), mf.KernelLearner(exponential)
    parts = [cut.update(x[i : i + 333], y[i : i + 333]) for i in range(0, len(x), 333)]
    assert_array_equal(np.concatenate(parts), whole.update(x, y))
    assert store_of(whole).plan.name == "multipole"


def test_a_new_box_has_room_for_drift():
    x, y = sample(60_000, 3)
    learner = mf.KernelLearner(RBF(3.0))
    learner.update(x + np.linspace(0, 12, len(x))[:, None], y)
    assert store_of(learner).plan.name == "box"
    assert store_of(learner).refused.n_terms < 100


def test_an_index_that_refuses_the_inputs_is_dropped_and_old_terms_are_forgotten():
    x, y = sample(35_000, 3)
    x[15_000:] *= 200
    learner = checked_against_direct(RBF(4.0), x, y, theta=0, lam=0.005)
    assert store_of(learner).n_terms < 10_000


def test_a_tree_that_would_sum_nearly_all_terms_is_not_taken():
    def waves(x, y):
        return np.cos(x - y.T)

    x = np.random.default_rng(0).uniform(0, 3000, (6000, 1))
    learner = mf.KernelLearner(waves, tol=1e-9)
    learner.update(x[:1], [1.0])
    engine, table = learner._model.engine, np.hstack([x, np.ones_like(x)])
    with Pool(1) as pool:
        plan = Multipole.fitted(Request(engine.space, 1e-9, x, 1e12, 1e5, pool))
        assert plan
        assert not engine._reviewer._move(engine.store, plan, table, pool)
    assert engine.store.plan is None


def test_rounding_at_a_singular_end_of_the_domain_takes_few_samples():
    n_calls = 0

    def kernel(x, y):
        nonlocal n_calls
        n_calls += 1
        return exponential(np.sqrt(x - 0.1), np.sqrt(y - 0.1))

    x, y = sample(6000)
    mf.KernelLearner(kernel, domain=(0.1, 0.7)).update(0.1 + 0.6 * x, y)
    assert n_calls < 10_000


def test_a_product_that_is_zero_at_the_origin():
    rng, kernel = np.random.default_rng(0), Linear() * Matern(0.3, 1.5)
    x = rng.standard_t(3, (30_000, 1))
    x[0] = 300
    y = np.sin(x.sum(axis=1)) * (np.arange(len(x)) > 0)
    learner = mf.KernelLearner(kernel, gamma=mf.Power(0.02, 0.5))
    learner.update(x, y)
    centres, coefficients = learner._model.engine.terms()
    assert store_of(learner).plan.name == "multipole"
    assert_close(learner.predict(x[1:60]), gram(kernel, x[1:60], centres) @ coefficients, 1e-9)


@pytest.mark.parametrize("length", [3.0, 1e5])
def test_a_periodic_factor_over_thousands_of_periods(length):
    x, y = sample(15_000)
    learner = checked_against_direct(PeriodicSpline(2) * Matern(length, 1.5), 2e6 * x, y)
    assert store_of(learner).plan.name == "multipole"


def test_one_distant_input_does_not_rule_out_a_tree():
    x, y = sample(15_000)
    x[0] = 1e40
    assert store_of(checked_against_direct(Matern(0.3, 0.7), x, y)).plan.name == "multipole"


def test_a_tree_is_saved_although_the_kernel_passes_c_k_a_little():
    x, y = sample(5000)
    learner = mf.KernelLearner(Custom(exponential, c_k=0.998), tol=1e-13)
    learner.update(x, y)
    assert store_of(pickle.loads(pickle.dumps(learner))).plan.name == "multipole"
