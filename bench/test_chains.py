"""Chains and copulas against pyvinecopulib, at Kendall's tau 0.5, and against SciPy."""

import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import linalg, stats

import mixfast as mf
from mixfast import copulas

# mixfast's copula, the peer's family and parameters, and the target for one chain.
CASES = {
    "Gaussian": (copulas.Gaussian(0.7071), "gaussian", [0.7071], 150),
    "Clayton": (copulas.Clayton(2), "clayton", [2.0], 150),
    "Frank": (copulas.Frank(5.736), "frank", [5.736], 150),
    "Gumbel": (copulas.Gumbel(2), "gumbel", [2.0], 25),
    "Student t": (copulas.StudentT(0.7071, 4), "student", [0.7071, 4.0], 25),
}


def peer_chains(family, parameters, n, n_chains):
    """The uniforms are drawn beforehand, so that only the calls of hinv1 are timed."""
    copula = pv.Bicop(family=getattr(pv.BicopFamily, family), parameters=np.c_[parameters])
    levels = np.random.default_rng(0).random((n + 1, n_chains))
    pair = np.empty((n_chains, 2), order="F")

    def run():
        pair[:, 0] = levels[0]
        for level in levels[1:]:
            pair[:, 1] = level
            pair[:, 0] = copula.hinv1(pair)

    return run


@pytest.mark.published
@pytest.mark.parametrize("n_chains", [1, 1000])
@pytest.mark.parametrize("name", CASES)
def test_chains(name, n_chains, race, report, publish):
    copula, family, parameters, target = CASES[name]
    n, peer_n = 10**6 // n_chains, 5000 if n_chains == 1 else 50
    chain = mf.CopulaChain(copula)
    best = race(
        mixfast=lambda: chain.sample(n, n_chains=n_chains, rng=0, n_threads=1),
        peer=peer_chains(family, parameters, peer_n, n_chains),
    )
    ours, theirs = 1e9 * best["mixfast"] / (n * n_chains), 1e9 * best["peer"] / (peer_n * n_chains)
    report(
        f"{n_chains} chain{'s' * (n_chains > 1)}, {name}, against pyvinecopulib",
        theirs / ours,
        at_least=target if n_chains == 1 else 3,
        detail=f"{ours:.1f} ns against {theirs:,.0f} ns a draw",
    )
    work = f"{name} copula, {'one chain' if n_chains == 1 else f'{n_chains} chains at once'}"
    is_headline = (name, n_chains) == ("Clayton", 1)
    publish("sampling", work, ours / 1e9, "draw", {"pyvinecopulib": theirs / ours}, is_headline)


@pytest.mark.parametrize("name", ["Gaussian", "Student t"])
def test_elliptical_cdf(name, race, report):
    copula, family, parameters, _ = CASES[name]
    peer = pv.Bicop(family=getattr(pv.BicopFamily, family), parameters=np.c_[parameters])
    u = np.random.default_rng(0).random((2, 10**5))
    best = race(mixfast=lambda: copula.cdf(*u), peer=lambda: peer.cdf(u.T))
    report(f"{name} cdf, against pyvinecopulib", best["peer"] / best["mixfast"], at_least=0.5)


@pytest.mark.parametrize("law", [stats.beta(2, 5), stats.gamma(2), stats.t(5)])
def test_marginal(law, race, report):
    u = np.random.default_rng(0).random(10**6)
    best = race(
        mixfast=lambda: mf.CopulaChain(copulas.Frank(5), law).sample(len(u), rng=0),
        peer=lambda: law.ppf(u),
    )
    report(f"A {law.dist.name} marginal, against ppf", best["peer"] / best["mixfast"], at_least=12)


@pytest.mark.parametrize(("band", "target"), [(5, 1.2), (3000, 0.5)])
def test_stationary_law(band, target, race, report):
    P = np.tril(np.triu(np.random.default_rng(0).random((3000, 3000)), -band), band)
    P /= P.sum(axis=1, keepdims=True)
    best = race(mixfast=lambda: mf.FiniteChain(P).stationary, peer=lambda: linalg.lu_factor(P))
    ratio = best["peer"] / best["mixfast"]
    report(f"A stationary law with a band of {band}, against dense LU", ratio, at_least=target)
