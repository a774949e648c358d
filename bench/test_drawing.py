"""Many chains, thinned chains and a simulation's samples, each against the plain way."""

import jobs
import numpy as np
import pytest
import rival
from scipy import stats

import mixfast as mf
from mixfast import copulas
from mixfast._lib.threads import Pool
from mixfast._problems.problem import resolve_problem
from mixfast._simulation.samples import SampleStream, keep_blocks_mapped
from mixfast._simulation.seeds import RootSeed


def sampler(copula, n, n_chains=None):
    chain = mf.CopulaChain(copula)
    return lambda: chain.sample(n, n_chains=n_chains, rng=0, n_threads=1)


def test_a_thinned_chain(race, report):
    frank, n = copulas.Frank(5), 10**5
    best = race(thinned=sampler(frank.power(10), n), whole=sampler(frank, 10 * n))
    report(
        "Frank thinned by 10, against every tenth draw of the whole chain",
        best["whole"] / best["thinned"],
        at_least=1,
        detail=f"{1e9 * best['thinned'] / n:.0f} ns a draw",
    )


@pytest.mark.parametrize(
    ("copula", "target"),
    [(copulas.Gumbel(2), 2.5), (copulas.Joe(2), 2.5), (jobs.mixture(), 2)],
    ids=["Gumbel", "Joe", "Mixture"],
)
def test_many_chains_against_one(copula, target, race, report):
    best = race(many=sampler(copula, 3000, 100), one=sampler(copula, 300_000))
    report(
        f"100 chains of {type(copula).__name__}, against one as long as all",
        best["one"] / best["many"],
        at_least=target,
        detail=f"{1e9 * best['many'] / 300_000:.0f} ns a draw",
    )


def test_a_users_hinv(race, report):
    copula, n = jobs.users_copula(), 1000

    def loop():
        rng = np.random.default_rng(0)
        u = rng.random(100)
        for _ in range(n):
            u = copula.hinv(u, rng.random(100))

    best = race(mixfast=sampler(copula, n, 100), loop=loop)
    report(
        "100 chains of a user's hinv, time over that of a bare NumPy loop",
        best["mixfast"] / best["loop"],
        at_most=1.5,
        detail=f"{1e7 * best['mixfast'] / n:.0f} ns a draw",
    )


def stream_of(noise, n_runs, n):
    problem = mf.Problem(mf.CopulaChain(copulas.Frank(rival.FRANK)), mf.targets.sine, noise=noise)
    resolved, seed = resolve_problem(problem), RootSeed.of(0)
    keep_blocks_mapped()

    def run():
        for _ in SampleStream(resolved, seed, range(n_runs), n).blocks(Pool(1), ahead=False):
            pass

    return run


@pytest.mark.parametrize(
    ("n_runs", "n", "rival_block", "target"),
    [
        (4, 200_000, 1000, 4),
        (8, 100_000, 1000, 4),
        (64, 1000, 1000, 4),
        (8, 130_048, 256, 3),
        (64, 1024, 256, 3),
    ],
)
def test_samples_against_the_rival(n_runs, n, rival_block, target, race, report):
    def theirs():
        rng, state = np.random.default_rng(0), np.full(n_runs, 0.5)
        for _ in range(n // rival_block):
            rival.samples(rival_block, state, rng)

    theirs()  # This compiles it.
    best = race(mixfast=stream_of(0.3, n_runs, n), rival=theirs)
    report(
        f"The samples of {n_runs} runs of {n:,}, against numba and NumPy",
        best["rival"] / best["mixfast"],
        at_least=target,
        detail=f"{1e9 * best['mixfast'] / (n_runs * n):.1f} ns a sample",
    )


def test_samples_with_normal_noise(race, report):
    rng, n = np.random.default_rng(0), 100_000
    best = race(mixfast=stream_of(stats.norm(), 8, n), numpy=lambda: rng.standard_normal(8 * n))
    report(
        "Whole samples with normal noise, against NumPy's normals alone",
        best["numpy"] / best["mixfast"],
        at_least=1,
        detail=f"{1e9 * best['mixfast'] / (8 * n):.1f} ns a sample",
    )
