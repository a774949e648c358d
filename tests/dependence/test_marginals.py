"""Marginals: their tabulated quantiles, and that they survive a copy, a pickle and a process."""

import copy
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._dependence.chains.marginals import marginal_of
from mixfast.copulas import Frank, Independence
from mixfast.kernels import RBF


def normal():
    return stats.Normal(mu=3, sigma=0.5)


MARGINALS = {
    "normal": normal,
    "standard": stats.Normal,
    "uniform": lambda: stats.Uniform(a=1, b=3),
    "made": lambda: 2 * stats.make_distribution(stats.gamma)(a=2.5) + 1,
    "shifted": lambda: 2 * normal() + 1,
    "truncated": lambda: stats.truncate(normal(), 2, 3.5),
    "exp": lambda: stats.exp(normal()),
    "order": lambda: stats.order_statistic(normal(), r=1, n=3),
    "mixture": lambda: stats.Mixture([normal(), stats.Normal(mu=0, sigma=2)], weights=[0.3, 0.7]),
    "frozen": lambda: stats.gamma(2, loc=1, scale=3),
    "histogram": lambda: stats.rv_histogram(([1, 2], [0, 1, 2])),
}


def behaviour(chain):
    start = chain.sample(1, rng=0)[0]
    return [*chain.sample(20, start=start, rng=1), chain.marginal.mean()]


def errors(marginal, learner=None, **options):
    problem = mf.Problem(mf.CopulaChain(Frank(5), marginal), np.tanh)
    return mf.simulate(problem, learner or mf.KernelLearner(RBF(1)), 99, rng=0, **options).error_k


@pytest.mark.parametrize("name", MARGINALS)
@pytest.mark.slow_cases("made|order")
def test_a_copy_of_a_problem_draws_what_the_original_does(name):
    chain = mf.CopulaChain(Frank(5), MARGINALS[name]())
    problem = mf.Problem(chain, np.sin)
    twins = [pickle.loads(pickle.dumps(problem)).chain, copy.deepcopy(problem).chain]
    for twin in twins:
        assert_array_equal(behaviour(twin), behaviour(chain))
    assert copy.copy(chain) == chain


@pytest.mark.parametrize("name", ["normal", "standard", "shifted", "truncated", "mixture"])
def test_a_marginal_that_went_through_plain_pickle_is_mended(name):
    """As in a chain that the first release pickled."""
    chain = mf.CopulaChain(Frank(5), MARGINALS[name]())
    loaded = mf.CopulaChain(Frank(5), pickle.loads(pickle.dumps(chain.marginal)))
    assert_array_equal(behaviour(loaded), behaviour(chain))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_process_draws_from_the_same_marginal():
    with ProcessPoolExecutor(1) as executor:
        for name in ("shifted", "exp"):
            marginal = MARGINALS[name]()
            assert_array_equal(errors(marginal, executor=executor), errors(marginal))


def with_last_bin_to(end):
    return stats.rv_histogram(([1, 1e-5], [0, 1, end]), density=False)


@pytest.mark.parametrize(
    ("first", "second"),
    [(normal(), stats.Normal(mu=3, sigma=0.6)), (with_last_bin_to(2), with_last_bin_to(3))],
)
def test_a_checkpoint_tells_marginals_apart(first, second, tmp_path):
    learner = mf.KernelLearner(RBF(1), domain=(-9, 9))
    errors(first, learner, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="marginal has other values"):
        errors(second, learner, checkpoint=tmp_path)


class Counted:
    """A law with a given quantile function, which counts the values that it is asked for."""

    cdf = sf = None

    def __init__(self, function, support=(-np.inf, np.inf)):
        self.function, self.support, self.n_values = function, lambda: support, 0

    def ppf(self, u):
        self.n_values += np.size(u)
        return self.function(u)


def levels():
    rng = np.random.default_rng(0)
    small, tiny = 10 ** -rng.uniform(0.4, 15.9, 200), 10 ** -rng.uniform(0, 60, 50)
    return np.concatenate([rng.random(5000), small, 1 - small, tiny, [0.25, 0.5, 0.75]])


# A law, and the largest share of its draws that may be left to its own quantile function.
TABULATED = {
    "beta": (stats.beta(2, 5), 0),
    "steep at both ends": (stats.beta(0.1, 0.1), 0),
    "gamma": (stats.gamma(2), 0),
    "heavy tails": (stats.t(0.7), 0),
    "zero at the median": (stats.norm(), 0),
    "zero elsewhere": (stats.norm(1, 2), 0.02),
    "kink": (stats.triang(0.3), 0.005),
    "no density at the median": (stats.dweibull(2), 0.005),
    "gap": (stats.rv_histogram(([1, 0, 2, 5, 1], [0, 1, 2, 3, 4, 6]), density=False), 0.005),
    "steps": (stats.geom(0.3), 0.02),
}


@pytest.mark.parametrize("name", TABULATED)
def test_the_table_keeps_the_relative_accuracy_of_the_quantiles(name):
    (law, share), u = TABULATED[name], levels()
    counted = Counted(law.ppf, law.support())
    quantile = marginal_of(counted).quantile
    x = quantile(u)
    assert_allclose(x, law.ppf(u), rtol=1e-13)
    assert law.support()[0] <= x.min() <= x.max() <= law.support()[1]
    counted.n_values = 0
    assert_array_equal(quantile(u[:5000].reshape(50, 100).T), x[:5000].reshape(50, 100).T)
    assert counted.n_values <= share * 5000


def test_the_table_keeps_the_digits_near_the_median_and_far_from_zero():
    u = 0.5 + np.outer([1, -1], np.logspace(-16, -1, 50))
    assert_allclose(marginal_of(stats.norm()).quantile(u), stats.norm.ppf(u), rtol=1e-13)
    far, u = stats.triang(0.3, loc=1e9), levels()
    assert_allclose(marginal_of(far).quantile(u), far.ppf(u), rtol=0, atol=2e-6)


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-9, 1e-11, 1e-12, 3e-13])
def test_the_table_finds_a_small_jump_or_kink_anywhere(size):
    u = np.linspace(0.25, 0.5, 2001)
    for at in np.random.default_rng(0).uniform(0.25, 0.5, 20):
        for flaw in (np.sign, np.abs):
            law = Counted(lambda u, at=at, flaw=flaw: np.exp(u) + size * flaw(u - at))
            assert_allclose(marginal_of(law).quantile(u), law.ppf(u), rtol=1.5e-13)


def test_a_noisy_quantile_function_is_used_as_it_is_and_costs_few_values():
    law, u = Counted(lambda u: np.log(u) + 1e-11 * np.sin(1e9 * u**0.1)), levels()[:5000] / 2
    assert_array_equal(marginal_of(law).quantile(u), law.function(u))
    # Splitting every piece would take over ten times as many.
    assert law.n_values < 3 * len(u)


def test_a_quantile_function_may_fail_where_no_draw_falls():
    def function(u):
        if np.min(u) < 0.01:
            raise ValueError("below the range")
        return np.where(u > 0.99, np.nan, np.exp(u))

    quantile, u = marginal_of(Counted(function)).quantile, np.linspace(0.01, 0.99, 99)
    assert_allclose(quantile(u), np.exp(u), rtol=1e-13)
    assert_array_equal(quantile(u[40:60]), marginal_of(Counted(function)).quantile(u[40:60]))
    with pytest.raises(ValueError, match="below the range"):
        quantile(np.array([0.009]))


@pytest.mark.parametrize("name", ["beta", "zero elsewhere", "gap"])
def test_a_draw_depends_on_neither_earlier_draws_nor_threads(name):
    def new():
        return mf.CopulaChain(Independence(), TABULATED[name][0])

    used = new()
    paths = used.sample(70_000, n_chains=4, rng=1, n_threads=4)
    assert_array_equal(new().sample(70_000, n_chains=4, rng=1, n_threads=1), paths)
    path = used.sample(3000, rng=0)
    for n in (1, 7, 300):
        assert_array_equal(new().sample(n, rng=0), path[:n])
