"""Losses, batches, several outputs and temporal differences in lanes, against the recursion."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import any_rule, assert_close

import mixfast as mf
from mixfast._learning.batch import LaneBatch, lane_key, learners_in_batch, run_lanes_for
from mixfast._learning.descent import DescentModel
from mixfast._lib.threads import Pool
from mixfast._storage.stored_model import options_of
from mixfast.kernels import RBF, Linear, Polynomial
from mixfast.losses import Hinge, Huber, Logistic, Pinball

N = 600
KERNELS = {
    "window": (RBF(0.1), 1),
    "sum": (0.5 * RBF(0.2) + 0.25 * Linear(), 1),
    "monomials": (0.05 * Polynomial(2), 3),
    "product": (RBF(0.7), 2),
}
RULES = {
    "huber": {"loss": Huber(0.2)},
    "pinball": {"loss": Pinball(0.3), "average": True},
    "logistic": {"loss": Logistic(), "average": 100},
    "hinge": {"loss": Hinge()},
    "batch": {"batch": 3, "average": 50},
    "long batch": {"batch": 40, "loss": Logistic()},
    "td": {"discount": 0.8, "average": True},
    "td in batches": {"discount": 0.8, "batch": 5},
    "outputs": {"batch": 2, "outputs": 3},
}
STEPS = [(mf.Power(0.5, 0.3), 0.01), (0.3, 0.6), (mf.Power(0.2, 0.5), 0)]


@functools.cache
def samples(dim, n_outputs):
    rng = np.random.default_rng(0)
    return rng.random((N, 12, dim)), 1.0 * (rng.random((N, 12, n_outputs)) < 0.6)


@functools.cache
def exact(kernel, rule, number, run):
    (kernel, dim), options = KERNELS[kernel], dict(RULES[rule])
    x, y = (each[:, run] for each in samples(dim, options.pop("outputs", 1)))
    derivative = options.pop("loss", mf.losses.Squared()).derivative
    x_next = x[::-1] if "discount" in options else None
    return any_rule(kernel, x, y, derivative, *STEPS[number], x_next=x_next, **options)[2]


@pytest.mark.parametrize(("n_learners", "n_runs"), [(1, 12), (3, 1), (1, 2)])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", KERNELS)
def test_each_copy_follows_the_recursion(isa, name, rule, n_learners, n_runs):
    (kernel, dim), options = KERNELS[name], dict(RULES[rule])
    k = options.pop("outputs", 1)
    x, y = (each[:, :n_runs].copy() for each in samples(dim, k))
    kind = mf.KernelTD if "discount" in options else mf.KernelLearner
    if kind is mf.KernelTD:
        y = np.concatenate([y, x[::-1]], axis=2)
    numbers = range(n_learners) if n_learners > 1 else [1]
    models = [
        DescentModel.new(
            options_of(kind(kernel, gamma=STEPS[j][0], lam=STEPS[j][1], domain=(0, 1), **options)),
            dim,
            (k,),
        )
        for j in numbers
    ]
    batch, no_times = LaneBatch(models, n_runs, 0), np.empty(0, np.int64)
    for learner, model in enumerate(models):
        batch.set_model(learner, range(n_runs), model)
    for stop in (101, N):
        while (n := batch.n_seen) < stop:
            batch.learn_some(x[n:stop], y[n:stop], no_times, np.empty((0, 0, 0, 0)), Pool(1))
    for learner, number in enumerate(numbers):
        for run in {0, n_runs - 1}:
            found = batch.model(learner, run).function.predict(x[:9, 0].copy(), Pool(1))
            assert_close(
                found.reshape(9, k), exact(name, rule, number, run).predict(x[:9, 0]), 2e-11
            )


@pytest.mark.parametrize("rule", ["logistic", "batch", "td"])
def test_those_rules_do_get_lanes(rule):
    kind = mf.KernelTD if rule == "td" else mf.KernelLearner
    model = DescentModel.new(options_of(kind(RBF(0.1), domain=(0, 1), **RULES[rule])), 1)
    assert lane_key(model)
    assert run_lanes_for(model) > 1
    assert (learners_in_batch(model, 16, 1) > 1) == (rule == "logistic")


@pytest.mark.parametrize("rule", ["batch", "long batch", "td in batches"])
def test_a_checkpoint_in_the_middle_of_a_batch_gives_the_same_bits(rule, tmp_path):
    chain, options = mf.CopulaChain(mf.copulas.Frechet(0.2, 0)), RULES[rule]
    problem, kind = mf.Problem(chain, np.square), mf.KernelLearner
    if "discount" in options:
        problem, kind = mf.Problem.policy_evaluation(chain, np.square, 0.8), mf.KernelTD
    run = functools.partial(mf.simulate, problem, kind(RBF(0.2), **options), n_runs=8, rng=0)
    run([1, 600], checkpoint=tmp_path)
    resumed = run([1, 600, 2000], checkpoint=tmp_path)
    assert_array_equal(resumed.error_total, run([1, 600, 2000]).error_total)


@pytest.mark.parametrize("n_runs", [1, 8])
def test_a_run_that_diverges_is_named(n_runs):
    problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square)
    with pytest.raises(ValueError, match="in run 0, the iteration diverges"):
        mf.simulate(
            problem, mf.KernelLearner(RBF(1), gamma=3, batch=2), [500], n_runs=n_runs, rng=0
        )


@pytest.mark.parametrize("average", [False, True])
def test_a_checkpoint_of_several_outputs_resumes(average, tmp_path):
    problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), lambda x: np.c_[x, x * x, 1 - x])
    learner = mf.KernelLearner(RBF(0.3), gamma=0.3, lam=0.01, average=average)
    run = functools.partial(mf.simulate, problem, learner, n_runs=2, rng=0)
    run([500], checkpoint=tmp_path)
    resumed = run([500, 900], checkpoint=tmp_path)
    assert_array_equal(resumed.error_total, run([500, 900]).error_total)


def test_a_checkpoint_tells_a_users_losses_apart(tmp_path):
    class Coupled(mf.losses.Loss):
        def __init__(self, delta):
            self.delta = delta

        def derivative(self, f, y):
            return np.clip((f - y) @ np.eye(2), -self.delta, self.delta)

    problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), lambda x: 1e4 * np.c_[x, x * x])

    def run(delta):
        learner = mf.KernelLearner(RBF(0.3), loss=Coupled(delta))
        return mf.simulate(problem, learner, [50], rng=0, checkpoint=tmp_path).error_total

    assert_array_equal(run(200), run(200))
    with pytest.raises(ValueError, match="loss has other values"):
        run(2000)
