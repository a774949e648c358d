"""Sampling copula chains: the compiled steps against hinv, margins, starts and seeds."""

import copy
import functools
import operator
import pickle

import numpy as np
import pytest
from families import EXTREME, ORDINARY, SMOOTH_MIXTURE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._dependence.copulas.copula import law_of
from mixfast.copulas import (
    Clayton,
    Frank,
    Frechet,
    Gaussian,
    Gumbel,
    Joe,
    MarshallOlkin,
    Mixture,
    StudentT,
)

COMPOSITE = [
    Frank(5).power(10),
    Gumbel(2).rotate(180).power(3),
    Joe(2).rotate(90).power(2),
    SMOOTH_MIXTURE.rotate(180).power(2),
    Mixture([Gumbel(2).power(3), Frank(3) @ Clayton(2), Frank(400)], [0.3, 0.3, 0.4]),
]


def uniforms(seed, n):
    """What the sampler makes of a generator's bits."""
    return ((np.random.default_rng(seed).bit_generator.random_raw(n) >> 12) + 0.5) / 2**52


@pytest.mark.parametrize(
    "copula",
    [
        *(Gaussian(rho) for rho in (0.7, -0.9999)),
        *(StudentT(0.7, df) for df in (4, 0.01)),
        *(Clayton(theta) for theta in (2, 1e-9, 200, 1e4, -0.5, -1e-9, -0.99)),
        *(Frank(theta) for theta in (5, -20, 1e-9, 299, -299, 400, -1e6)),
        *(MarshallOlkin(a, b) for a, b in [(0.3, 0.6), (0.5, 0.5), (1, 0.5), (0.5, 1)]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("start", [0.4, 1e-200])
def test_latent_recursions_take_the_steps_of_hinv(copula, start, isa):
    states = mf.CopulaChain(copula).sample(1300, start=start, rng=5)
    expected = copula.hinv(np.append(start, states[:-1]), uniforms(5, 1300))
    # A state near 1 is rounded on its way out, and the next may be its mirror image.
    kept = np.append(start, states[:-1]) < 1 - 1e-5
    assert kept.sum() > 100
    assert_allclose(states[kept], expected[kept], rtol=1e-9)


@pytest.mark.parametrize("theta", [1 + 1e-9, 1.3, 2, 50, 1e6])
def test_gumbel_takes_the_earlier_of_two_arrivals(theta, isa):
    states = mf.CopulaChain(Gumbel(theta)).sample(1300, start=0.4, rng=5)
    first, second = -np.log(uniforms(5, 2600).reshape(-1, 2).T)
    x = -np.log(np.append(0.4, states[:-1]))
    z = np.minimum(np.log1p(first / x), second / (theta - 1))
    assert_allclose(states, np.exp(-x * np.expm1(theta * z) ** (1 / theta)), rtol=1e-9)


@pytest.mark.parametrize("theta", [1 + 1e-9, 2, 7])
def test_joe_takes_the_earlier_of_two_arrivals(theta, isa):
    states = mf.CopulaChain(Joe(theta)).sample(1300, start=0.4, rng=5)
    first, second = -np.log(uniforms(5, 2600).reshape(-1, 2).T)
    before = (1 - np.append(0.4, states[:-1])) ** theta
    with np.errstate(over="ignore"):
        odds = np.minimum(np.expm1(theta * first), before * np.expm1(second / (1 - 1 / theta)))
    assert_allclose(states, -np.expm1(-np.log1p(1 / odds) / theta), rtol=1e-9)


def test_a_mixture_of_products_takes_each_uniform_in_turn(isa):
    parts = [[Frank(5)] * 3, [Clayton(2), Frank(-400)], [Gaussian(0.6)], [Frank(9), Clayton(-0.5)]]
    products = [functools.reduce(operator.matmul, factors) for factors in parts]
    chain = mf.CopulaChain(Mixture(products, [0.25] * 4))
    levels, expected = iter(uniforms(3, 2000)), np.empty((9, 30))
    for path in expected:
        u = next(levels)
        for t in range(30):
            for factor in parts[int(4 * next(levels))]:
                path[t] = u = factor.hinv(u, next(levels))
    assert_allclose(chain.sample(30, n_chains=9, rng=3), expected, rtol=1e-9)


def test_frank_keeps_the_digits_of_a_state_near_one(isa):
    states, p = np.full((20_000, 2), 0.5), uniforms(0, 20_000)
    law_of(Frank(5)).step.fill(states, np.empty((20_000, 1)), np.random.default_rng(0))
    assert states[:, 1].min() < 1e-3
    assert_allclose(states[:, 1], Frank(5).hinv(0.5, 1 - p), rtol=2e-13)


@pytest.mark.parametrize("copula", ORDINARY + EXTREME + COMPOSITE, ids=repr)
def test_a_path_has_the_same_bits_whatever_paths_are_beside_it(copula, isa):
    step, n = law_of(copula).step, 523
    starts = np.resize([[np.nan] * 2, [1e-200, 1], [0.3, 0.7], [1, 0], [0, 1]], (45, 2))
    ends, alone, generator = starts.copy(), np.empty((45, n)), np.random.default_rng(0)
    step.fill(ends, alone, generator)
    for width in (2, 3, 8, 45):
        shared, states, out = np.random.default_rng(0), starts[:width].copy(), np.empty((n, width))
        pcgs = step.split(states, n, shared)
        following = pcgs[1:].copy()
        step.fill_paths(states, out[:512], pcgs)
        step.fill_paths(states, out[512:], pcgs)
        assert_array_equal(out.T, alone[:width])
        assert_array_equal(states, ends[:width])
        assert_array_equal(pcgs[:-1], following)
    assert shared.bit_generator.state == generator.bit_generator.state


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.Philox])
@pytest.mark.parametrize("copula", [Gumbel(2), Frank(5).power(3), SMOOTH_MIXTURE], ids=repr)
def test_short_chains_draw_from_one_generator_in_turn(copula, bits):
    chain, one, other = mf.CopulaChain(copula), *(np.random.Generator(bits(1)) for _ in range(2))
    expected = [chain.sample(20, rng=one) for _ in range(300)]
    assert_array_equal(chain.sample(20, n_chains=300, rng=other), expected)
    assert one.random() == other.random()


@pytest.mark.parametrize("copula", [Frank(5).power(10), Frank(5) @ Gumbel(2)], ids=repr)
def test_groups_of_chains_have_the_same_bits_on_any_threads(copula):
    chain = mf.CopulaChain(copula)
    one, three = (chain.sample(6000, n_chains=23, rng=0, n_threads=k) for k in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("copula", ORDINARY + EXTREME, ids=repr)
def test_margins_are_uniform_and_pairs_have_the_copula(copula):
    n = 20_000
    states = mf.CopulaChain(copula).sample(12, n_chains=n, rng=0)
    assert ((states > 0) & (states < 1)).all()
    u, v = states[:, -2:].T
    assert stats.kstest(v, "uniform").pvalue > 1e-4
    grid = np.array([0.01, 0.1, 0.3, 0.5, 0.72, 0.9, 0.99])
    observed = ((u <= grid[:, None, None]) & (v <= grid[:, None])).mean(axis=2)
    expected = copula.cdf(grid[:, None], grid)
    assert (
        np.abs(observed - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / n) + 1 / n
    ).all()


@pytest.mark.parametrize(
    "copula", [Gumbel(2), Gumbel(20), Joe(3), Clayton(3).rotate(180), Joe(2).rotate(90)], ids=repr
)
def test_innovations_of_one_long_chain_are_independent_uniforms(copula):
    states = mf.CopulaChain(copula).sample(200_000, rng=1)
    innovations = copula.h(states[:-1], states[1:])
    assert stats.kstest(innovations, "uniform").pvalue > 1e-4
    assert abs(np.corrcoef(innovations, states[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("copula", ORDINARY + EXTREME, ids=repr)
def test_chains_stay_inside_from_either_end(copula):
    states = mf.CopulaChain(copula).sample(1500, n_chains=2, start=[0, 1], rng=2)
    assert ((states > 0) & (states < 1)).all()


@pytest.mark.parametrize("copula", [Gumbel(3), Joe(3)], ids=repr)
def test_a_rotated_chain_keeps_the_digits_of_a_start_near_zero(copula):
    # So far into the tail, each step multiplies the state by a factor that only the seed decides.
    chain = mf.CopulaChain(copula.rotate(180))
    near, nearer = (chain.sample(5, start=start, rng=3) / start for start in (1e-12, 1e-200))
    assert_allclose(nearer, near, rtol=1e-8)


@pytest.mark.parametrize("df", [0.05, 1, 30])
def test_the_median_step_of_an_uncorrelated_t_copula_is_one_half_from_any_state(df):
    assert_allclose(StudentT(0, df).hinv([1e-300, 1e-17, 1e-8, 1 - 1e-15], 0.5), 0.5, rtol=1e-15)


def test_a_tail_dependent_chain_leaves_the_upper_end():
    states = mf.CopulaChain(Gumbel(1.5)).sample(20_000, start=1.0, rng=0)
    assert states[-5000:].mean() == pytest.approx(0.5, abs=0.05)


def test_shapes_seeds_and_threads():
    chain = mf.CopulaChain(Frank(5))
    assert chain.sample(0).shape == (0,)
    assert chain.sample(0, n_chains=3).shape == (3, 0)
    assert_array_equal(chain.sample(5, n_chains=1, rng=0), [chain.sample(5, rng=0)])
    assert_array_equal(chain.sample(300_000, rng=0)[:700], chain.sample(700, rng=0))
    one, two = (chain.sample(1000, n_chains=500, rng=0, n_threads=k) for k in (1, 2))
    assert_array_equal(one, two)
    assert len(np.unique(one[:, 0])) == 500
    generator = np.random.Generator(np.random.MT19937(0))
    assert chain.sample(1, rng=generator) != chain.sample(1, rng=generator)


def test_start_is_the_state_before_the_first():
    chain = mf.CopulaChain(Frechet(0, 1), stats.norm(1, 2))
    assert_allclose(chain.sample(3, start=-3.0), [5, -3, 5])
    assert_allclose(chain.sample(1, n_chains=2, start=[0, 4]), [[2], [-2]])


@pytest.mark.parametrize("law", [stats.gamma(2), stats.norm, stats.cauchy(3, 2)])
def test_a_marginal_transforms_the_uniform_chain(law):
    uniform = mf.CopulaChain(Clayton(2)).sample(100, rng=3)
    x = mf.CopulaChain(Clayton(2), law).sample(100, rng=3)
    assert_allclose(x, law.ppf(uniform), rtol=1e-13)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy's newer distributions")
def test_the_newer_scipy_distributions():
    new, old = (mf.CopulaChain(Frank(5), law) for law in (stats.Normal(), stats.norm()))
    assert_allclose(new.sample(50, start=1.0, rng=0), old.sample(50, start=1.0, rng=0))
    with pytest.raises(ValueError, match="Markov"):
        mf.CopulaChain(Frank(5), stats.Binomial(n=3, p=0.5))


def test_a_chain_can_be_copied_and_moved_to_a_new_process(run_python, tmp_path):
    chain = mf.CopulaChain(StudentT(0.5, 4), stats.beta(2, 3))
    expected = chain.sample(5, rng=0)
    assert_array_equal(copy.deepcopy(chain).sample(5, rng=0), expected)
    (tmp_path / "chain").write_bytes(pickle.dumps(chain))
    code = "import pickle; print(pickle.load(open('chain', 'rb')).sample(5, rng=0).tolist())"
    assert run_python(code) == str(expected.tolist())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mf.CopulaChain(Frank(5), stats.poisson(3)), ValueError, "Markov"),
        (lambda: mf.CopulaChain(Frank(5), stats.poisson), ValueError, "Markov"),
        (lambda: mf.CopulaChain(Frank(5), stats.beta), TypeError, r"beta\(a, b\)"),
        (lambda: mf.CopulaChain(Frank(5), stats.norm(0, -1)), ValueError, "invalid"),
        (lambda: mf.CopulaChain(Frank(5), stats.norm([0, 1])), ValueError, "one law"),
        (lambda: mf.CopulaChain(Frank(5), "norm"), TypeError, "marginal"),
        (lambda: mf.CopulaChain(Frank), TypeError, "copula"),
        (lambda: mf.CopulaChain(Frank(5)).sample(-1), ValueError, "n must"),
        (lambda: mf.CopulaChain(Frank(5)).sample(3, start=1.5), ValueError, "start is 1.5"),
        (lambda: mf.CopulaChain(Frank(5)).sample(3, start=np.nan), ValueError, "start is nan"),
        (lambda: mf.CopulaChain(Frank(5)).sample(10**13), MemoryError, "in parts"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
