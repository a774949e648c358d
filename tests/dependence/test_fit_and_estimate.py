"""Fitting a copula to a series, and estimating beta from it."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import signal

import mixfast as mf
from mixfast import copulas, mixing
from mixfast._dependence.copulas import fitting
from mixfast._dependence.copulas.fitting import consecutive_pairs, pseudo_observations, ranked_fits
from mixfast._dependence.mixing.interval import confidence_limits
from mixfast.copulas import FGM, Clayton, Frank, Gaussian, Gumbel, Independence, StudentT

NOISE = np.random.default_rng(0).normal(size=2000)


def series(copula, n=2000, seed=0):
    return mf.CopulaChain(copula).sample(n, rng=seed)


def warnings_for(values, **options):
    with pytest.warns(mf.DataWarning) as caught:
        found = mixing.estimate(values, [1, 2], n_boot=20, rng=0, **options)
    assert found.warnings == tuple(str(each.message) for each in caught)
    return " ".join(found.warnings)


@pytest.mark.parametrize(
    "copula",
    [Independence(), Gaussian(-0.7), Frank(8), Gumbel(2).rotate(90), StudentT(0.5, 3)],
    ids=repr,
)
def test_fit_finds_the_family_and_rotation(copula):
    found = copulas.fit(series(copula, 6000))
    assert type(found) is type(copula)
    assert getattr(found, "degrees", 0) == getattr(copula, "degrees", 0)
    assert found.tau == pytest.approx(copula.tau, abs=0.03)


def test_the_fit_depends_only_on_the_ranks():
    x = series(Frank(5))
    assert copulas.fit(x) == copulas.fit(np.tan(np.pi * (x - 0.5)).tolist())


def test_a_long_series_is_screened_and_then_fitted_whole():
    found = copulas.fit(series(Frank(0.1), 100_000), [Frank, "independence", "CLAYTON"])
    assert found.tau == pytest.approx(Frank(0.1).tau, abs=0.005)


def test_a_family_reaches_the_other_sign_by_rotation():
    assert copulas.fit(series(Gaussian(-0.6)), [Clayton]).tau < -0.25


@pytest.mark.parametrize("copula", [Gaussian(0.7), Clayton(2), Frank(5)], ids=repr)
@pytest.mark.slow_cases("Clayton|Frank")
def test_the_bias_is_small(copula):
    lags, families = [1, 2, 5], [Gaussian, Clayton, Frank]
    fits = [copulas.fit(series(copula, seed=seed), families) for seed in range(30)]
    mean = np.mean([mixing.beta(each, lags) for each in fits], axis=0)
    assert np.abs(mean - mixing.beta(copula, lags)).max() < 0.015


@pytest.mark.parametrize("copula", [Independence(), Frank(5), StudentT(0.5, 4)], ids=repr)
@pytest.mark.slow_cases("StudentT")
def test_a_series_from_a_chain_gets_an_interval_and_no_warning(copula):
    found = mixing.estimate(series(copula, seed=3), [5, 1], n_boot=60, rng=0)
    (low, high), truth = found.interval, mixing.beta(copula, [5, 1])
    assert_array_equal(found.beta, mixing.beta(found.copula, [5, 1]))
    assert ((low <= truth) & (truth <= high) & (high < truth + 0.06)).all()
    assert found.noise_floor == pytest.approx(0.107, abs=1e-3)
    assert found.checkerboard[1] == pytest.approx(max(truth[1], found.noise_floor), abs=0.04)


@pytest.mark.parametrize("copula", [Clayton(4), Gaussian(-0.9), Gumbel(3), Frank(12)], ids=repr)
@pytest.mark.slow_cases("Gaussian|Gumbel|Frank")
def test_the_interval_covers_under_strong_dependence(copula):
    rng, covered = np.random.default_rng(0), []
    for x in mf.CopulaChain(copula).sample(300, n_chains=50, rng=rng):
        u = pseudo_observations(x)
        weakest, strongest = confidence_limits(
            ranked_fits(consecutive_pairs(u), [type(copula)])[0], u, 0.95, 30, rng
        )
        covered.append(abs(weakest.tau) <= abs(copula.tau) <= abs(strongest.tau))
    assert np.mean(covered) >= 0.9


def test_the_interval_covers_the_true_family_when_another_fits_better():
    x = mf.CopulaChain(Clayton(6)).sample(2000, n_chains=200, rng=0)[5]
    found = mixing.estimate(x, 10, families=[Clayton, Gumbel], n_boot=20, rng=0)
    assert isinstance(found.copula.base, Gumbel)
    assert found.interval[0] < mixing.beta(Clayton(6), 10) < found.interval[1]


def test_a_higher_confidence_widens_the_interval_even_with_few_simulated_series():
    options = {"families": [Gaussian], "n_boot": 20, "rng": 0}
    lows, highs = np.transpose(
        [
            mixing.estimate(series(Gaussian(0.5), 500), 1, confidence=level, **options).interval
            for level in (0.8, 0.99, 0.9999)
        ]
    )
    assert (np.diff(lows) < 0).all()
    assert (np.diff(highs) > 0).all()


def test_ties_are_not_ranked_by_time():
    levels = np.clip(np.round(NOISE), -1, 1)
    with pytest.warns(mf.DataWarning, match="ties"):
        assert mixing.estimate(levels, 1, n_boot=20, rng=0).beta < 0.02
    with pytest.warns(mf.DataWarning, match="ties"):
        assert abs(copulas.fit(levels).tau) < 0.03


def test_what_the_model_cannot_explain_is_reported():
    assert "non-stationary" in warnings_for(NOISE + np.linspace(0, 2, 2000))
    assert "non-stationary" in warnings_for(NOISE[:500].cumsum(), families=[Gaussian])
    assert "first-order Markov" in warnings_for(NOISE[1:] + NOISE[:-1])
    assert "disagree" in warnings_for(series(Clayton(2), 10_000), families=[Gaussian])
    assert "end of its family's range" in warnings_for(series(Frank(10)), families=[FGM])
    assert "the one before" in warnings_for(series(copulas.Frechet(0.3, 0)), families=[Frank])


@pytest.mark.parametrize("name", ["elnino_monthly", "sunspots_yearly"])
def test_real_series_with_cycles_are_not_markov(name):
    path = Path(__file__).parents[2] / f"examples/data/{name}.csv"
    assert "first-order Markov" in warnings_for(
        np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    )


def test_the_shortest_series_gets_a_wide_interval():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.DataWarning)
        low, high = mixing.estimate(NOISE[:20], 1, n_boot=50, rng=0).interval
    assert low < 0.05 < 0.1 < high


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (NOISE[:5], "at least 20"),
        (np.ones(50), "constant"),
        (np.arange(50), "monotone"),
        (np.append(NOISE, np.nan), "row 2000 of series holds NaN"),
        (NOISE.reshape(-1, 2), r"shape \(n,\)"),
    ],
)
def test_bad_series_are_refused(values, message):
    for call in (copulas.fit, lambda x: mixing.estimate(x, 1)):
        with pytest.raises(ValueError, match=message):
            call(values)


@pytest.mark.parametrize("families", [[], ["frechet"], [Frank(2)], [copulas.Mixture]], ids=repr)
def test_bad_families_are_refused(families):
    with pytest.raises(ValueError, match="Choose classes or names"):
        copulas.fit(NOISE, families)


def test_a_series_with_a_cycle_gets_each_lag_from_its_own_pairs():
    x, lags = (
        signal.lfilter([1], [1, -1, 0.9], np.random.default_rng(0).normal(size=4000)),
        [1, 3, 6],
    )
    rho = [1, 1 / 1.9]
    while len(rho) < 7:
        rho.append(rho[-1] - 0.9 * rho[-2])
    exact = [mixing.beta(Gaussian(rho[lag]), 1) for lag in lags]
    with pytest.warns(mf.DataWarning) as caught:
        found = mixing.estimate(x, lags, families=[Gaussian], n_boot=20, rng=0)
    assert "first-order Markov" in str([each.message for each in caught])
    np.testing.assert_allclose(found.beta, exact, atol=0.03)
    np.testing.assert_allclose(found.checkerboard, exact, atol=0.05)
    assert (found.interval[0] <= exact).all()
    assert (found.interval[1] == 1).all()
    with pytest.raises(ValueError, match="Ask for lags up to 2,000"):
        mixing.estimate(x, 2001, families=[Gaussian])


@pytest.mark.parametrize("spacing", [1, 2.0**-52])
def test_ranks_are_right_even_if_values_differ_only_in_their_last_bits(spacing):
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(1, 65), (3, 1)), axis=1)
    for values in (1 + spacing * ranks, spacing * ranks - 1, spacing * (ranks - 30.0)):
        assert (fitting.pseudo_observations(values) == ranks / 65).all()


@pytest.mark.parametrize("least", [-1, 0, 1e-3, 0.05, 2, 4.99, 5, 7])
def test_the_search_finds_a_minimum_at_or_near_an_end(least):
    tried = []

    def cost(x):
        tried.append(x)
        return np.log1p((x - least) ** 2)

    (found,), _ = fitting._minimum(cost, [(0, 5)], ())
    assert found == pytest.approx(np.clip(least, 0, 5), abs=1e-4)
    assert 0 <= least <= 5 or len(tried) <= 8
