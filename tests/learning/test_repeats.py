"""Inputs that repeat take one term each."""

import functools
import pickle

import numpy as np
import pytest
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast._core.learning.repeats import count_distinct, merged_repeats
from mixfast.kernels import RBF, Custom, Features, Matern

KERNEL = Matern(0.7, 1.5) + 0.5 * RBF(0.4)


class Counted:
    """KERNEL as a user's function, whose last digits depend on the shapes that it is given."""

    def __init__(self):
        self.n_calls, self.calls_left = 0, np.inf

    def __call__(self, left, right):
        self.n_calls, self.calls_left = self.n_calls + 1, self.calls_left - 1
        if self.calls_left < 0:
            raise RuntimeError("no more calls")
        return KERNEL(left, right) * (1 - 2e-16 * ((len(left) + len(right)) % 5))


def on_states(n, n_states, dim=3):
    rng = np.random.default_rng(n_states)
    states = rng.random((n_states, dim)).round(3)
    states[::3, 0] = 0
    x = states[rng.integers(n_states, size=n)]
    x[::2][x[::2] == 0] = -0.0
    return x, np.sin(4 * x.sum(axis=1)) + rng.normal(0, 0.1, n)


def in_phases():
    """Few states; then with a new input now and then; then mostly new ones; then few again."""
    x, y = on_states(2000, 20)
    fresh = sample(2000, 3)[0]
    x[500:1000:23], x[1050:1200] = fresh[500:1000:23], fresh[1050:1200]
    return x, y


@functools.cache
def exact_in_phases(**options):
    return textbook(KERNEL, *in_phases(), **options)


def direct(kernel, **options):
    return mf.KernelLearner(kernel, method="direct", domain=(0, 1), **options)


def store_of(learner):
    return learner._model.engine.store


@pytest.mark.parametrize(("n", "dim"), [(0, 2), (1, 1), (500, 1), (500, 3), (500, 9)])
def test_merging_a_table_agrees_with_a_dict(n, dim):
    rng = np.random.default_rng(0)
    centres = rng.choice([-0.0, 0.0, 1.0, 1e300], (n, dim))
    table, merged = np.hstack([centres, rng.normal(size=(n, 2))]), {}
    for row in table:
        merged[tuple(row[:dim])] = merged.pop(tuple(row[:dim]), 0) + row[dim:]
    expected = np.reshape([[*centre, *sums] for centre, sums in merged.items()], (-1, dim + 2))
    np.testing.assert_array_equal(merged_repeats(table, dim), expected)
    np.testing.assert_array_equal(table[:, :dim], centres)
    assert count_distinct(centres, len(merged)) == len(merged)
    assert n == 0 or count_distinct(centres, len(merged) - 1) == np.inf


@pytest.mark.parametrize("is_users", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"average": True}, {"average": 700}, {"theta": 0}], ids=str
)
def test_the_iterate_is_exact_as_repeats_come_and_go(is_users, options):
    x, y = in_phases()
    options = {"lam": 0.05} | options
    learner = direct(Counted() if is_users else KERNEL, **options)
    predictions, is_cached = [], []
    for part in np.split(np.arange(len(y)), [900, 1290]):
        predictions.append(learner.update(x[part], y[part]))
        is_cached.append(store_of(learner).is_cached)
    assert is_cached == [True, False, True]
    exact = exact_in_phases(**options)
    assert_close(np.concatenate(predictions), exact.predictions, 1e-12)
    assert_close(learner.predict(x[::9]), exact.predict(x[::9]), 1e-12)
    assert learner.norm() == pytest.approx(exact.norm(), rel=1e-9)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("n_states", [1, 30, 1000, 1600])
def test_there_is_one_term_for_each_input(n_states, average):
    x, y = on_states(256 * 80, n_states, 6)
    if n_states == 1000:
        x = np.resize(np.unique(x, axis=0), x.shape)  # In turn, so that no block has a repeat.
    learner = direct(KERNEL, average=average)
    learner.update(x, y)
    assert store_of(learner).n_terms == len(np.unique(x + 0.0, axis=0))
    assert store_of(learner).is_cached == (n_states <= 1000)


def test_a_users_kernel_is_called_only_for_new_inputs():
    x, y = on_states(3000, 30)
    learner = direct(function := Counted())
    learner.update(x[:600], y[:600])
    x[2000], before = 0.5, function.n_calls
    learner.update(x[600:], y[600:])
    assert function.n_calls == before + 1


@pytest.mark.parametrize("budget", [None, 40])
@pytest.mark.parametrize("is_users", [False, True])
def test_a_pickled_learner_goes_on_bit_for_bit(is_users, budget):
    x, y = in_phases()
    kept, copied = (direct(Counted() if is_users else KERNEL, budget=budget) for _ in range(2))
    for part in np.array_split(np.arange(len(y)), 13):
        np.testing.assert_array_equal(
            kept.update(x[part], y[part]), copied.update(x[part], y[part])
        )
        copied = pickle.loads(pickle.dumps(copied))
    assert (kept.norm(), kept.discarded) == (copied.norm(), copied.discarded)


@pytest.mark.parametrize("budget", [None, 15])
def test_a_failure_of_the_kernel_changes_nothing(budget):
    x, y = in_phases()
    failing, sound = (direct(Counted(), budget=budget) for _ in range(2))
    for learner in (failing, sound):
        learner.update(x[:600], y[:600])
    failing.kernel.function.calls_left = 0 if budget else 2
    with pytest.raises(RuntimeError, match="no more calls"):
        failing.update(*sample(10, 3, seed=5))
    failing.kernel.function.calls_left = np.inf
    np.testing.assert_array_equal(failing.update(x[600:], y[600:]), sound.update(x[600:], y[600:]))


@pytest.mark.parametrize("size", [500, 60_000])
def test_a_long_run_on_few_inputs_is_neither_refused_nor_warned_of(monkeypatch, size):
    monkeypatch.setattr(mf.limits, "direct_hours", 1e-3)
    x, y = on_states(size, 200, 6)
    learner = mf.KernelLearner(Custom(Counted(), c_k=1.5**0.5))
    for _ in range(120_000 // size):
        learner.update(x, y)
    assert learner.n_seen == 120_000


def test_nor_is_a_simulation_of_a_finite_chain(monkeypatch):
    monkeypatch.setattr(mf.limits, "direct_hours", 1e-3)
    chain = mf.FiniteChain(np.full((5, 5), 0.2))
    learner = mf.KernelLearner(Custom(Counted(), c_k=1.5**0.5))
    result = mf.simulate(mf.Problem(chain, np.sin), learner, t=[10, 200_000], n_runs=1, rng=0)
    assert result.error_k[0, -1] < 0.1 * result.error_k[0, 0]


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("budget", [1, 7, 60, 450])
def test_a_users_kernel_has_the_budget_of_a_built_in_one(budget, average):
    x, y = sample(700, 3)
    initial = x[:70][::-1], y[:70] / 70
    options = {"budget": budget, "average": average, "initial": initial}
    built_in, users = direct(KERNEL, **options), direct(function := Counted(), **options)
    before = function.n_calls
    assert_close(users.update(x, y), built_in.update(x, y), 1e-8)
    assert function.n_calls - before <= 6
    assert store_of(users).n_terms == budget
    assert users.discarded == pytest.approx(built_in.discarded, rel=1e-3)
    assert users.norm() == pytest.approx(built_in.norm(), rel=1e-7)


@pytest.mark.parametrize("budget", [None, 40])
def test_a_kernel_with_no_bound_is_not_taken_to_diverge(budget):
    x, y = on_states(1000, 20)
    kernel = Features(np.square) + KERNEL
    learner = mf.KernelLearner(kernel, gamma=0.1, method="direct", budget=budget)
    assert_close(learner.update(x, y), textbook(kernel, x, y, gamma=0.1).predictions, 1e-5)


def test_a_function_that_is_no_kernel_on_the_inputs_does_not_pass_for_one():
    def kernel(left, right):
        gaps = np.abs(left - right.T)
        return np.where(gaps > 10, -0.9, np.exp(-gaps))

    x = np.resize([0.0, 100.0, 200.0, 300.0], 200_000)
    options = {"method": "direct", "lam": 0, "theta": 0, "step": 0.2}
    learner, capped = (mf.KernelLearner(kernel, budget=each, **options) for each in (None, 3))
    capped.update(x[:50], np.ones(50))
    assert capped.discarded > 1
    with pytest.raises(ValueError, match="not positive definite"):
        learner.update(x, np.ones(len(x)))
