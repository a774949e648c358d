"""The samples of a group of runs, against each run drawn alone from NumPy's own generators."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._core.sampling.normals import numpys_ziggurat
from mixfast._lib.threads import Pool
from mixfast._problems.problem import resolve_problem
from mixfast._simulation.samples import SampleStream, replayed
from mixfast._simulation.seeds import RootSeed
from mixfast.copulas import Clayton, Frank, Gaussian

SEED, RUNS, N = RootSeed.of(0), [3, 4, 5, 6, 7], 16_000
# The blocks that hold N samples.
BLOCKS = [1024, 2048, 4096, 8192, 16384]
CHAIN = mf.CopulaChain(Frank(5))
NORMAL_CHAIN = mf.CopulaChain(Gaussian(0.8), stats.norm())
FINITE = mf.FiniteChain([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.4, 0, 0.6]], [0, 1, 2])


def numpys(run, k, entropy=SEED.entropy):
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(run, k)))


def stream_of(problem, runs=RUNS, n=N, checksums=None):
    return SampleStream(resolve_problem(problem), SEED, runs, n, checksums)


def joined(pieces):
    pieces = list(pieces)
    assert all(each.x.flags.c_contiguous and each.y.flags.c_contiguous for each in pieces)
    assert [each.position for each in pieces[1:]] == [each.end for each in pieces[:-1]]
    return np.concatenate([each.x for each in pieces]), np.concatenate([each.y for each in pieces])


def samples(problem, runs=RUNS, n=N, ahead=False):
    return joined(stream_of(problem, runs, n).blocks(Pool(1), ahead=ahead))


def spawning(n, rng, state):
    """A process whose draws depend on the size of each request, and on its spawned generators."""
    x = rng.spawn(1)[0].random((2, n)).T + rng.integers(2, dtype=np.int32)
    return x, None


def mean_sine(x):
    return np.sin(np.reshape(x, (len(x), -1)).mean(axis=1))


@pytest.mark.parametrize("entropy", [[2**62 + 1, 5, 0, 2**32], [1, 2, 3, 4], [2**63 - 1] * 4])
@pytest.mark.parametrize("k", [0, 2])
def test_seeds_in_bulk_are_numpys(entropy, k):
    runs = [*range(20), 2**31 + 1]
    generators = RootSeed(None, entropy, True).generators(runs, k)
    plain = [numpys(run, k, entropy) for run in runs]
    states = [each.bit_generator.state for each in plain]
    assert generators.snapshot() == states
    assert [each.bit_generator.state for each in generators.as_numpy()] == states
    assert generators.as_numpy()[3].spawn(1)[0].random() == plain[3].spawn(1)[0].random()


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 13])
def test_uniform_noise_is_numpys_and_leaves_each_generator_where_numpy_would(width, isa):
    generators, plain = SEED.generators(range(width), 0), [numpys(run, 0) for run in range(width)]
    for n in (0, 1, 7, 8, 9, 64, 501):
        expected = np.column_stack([each.uniform(-0.3, 0.3, n) for each in plain])
        assert_allclose(generators.centred_uniform(0.3, n), expected, rtol=0, atol=6e-17)
        assert generators.snapshot() == [each.bit_generator.state for each in plain]


@pytest.mark.parametrize("runs", [[2], RUNS, list(range(64))], ids=len)
@pytest.mark.parametrize("chain", [CHAIN, mf.CopulaChain(Clayton(2), stats.expon()), FINITE])
def test_each_run_has_the_draws_of_its_own_generators(chain, runs):
    x, y = samples(mf.Problem([chain, CHAIN], mean_sine, noise=0.3), runs, n := 5000)
    for column, run in list(enumerate(runs))[::3]:
        own = np.column_stack(
            [chain.sample(n, rng=numpys(run, 1)), CHAIN.sample(n, rng=numpys(run, 2))]
        )
        assert_allclose(x[:, column], own, rtol=1e-10)
        noise = numpys(run, 0).uniform(-0.3, 0.3, n)
        assert_allclose(y[:, column], mean_sine(own) + noise, atol=1e-10)


def test_a_process_and_a_scipy_law_are_asked_for_the_same_blocks_in_any_group():
    law, process = stats.skewnorm(0), mf.Process(spawning, dim=2).thin(2)
    x, y = samples(mf.Problem(process, mean_sine, noise=mf.Noise(law, scale=mean_sine)))
    for column, run in enumerate(RUNS):
        rng, noise_rng = numpys(run, 1), numpys(run, 0)
        calls = [min(2 * n, 4096) for n in BLOCKS for _ in range(0, 2 * n, 4096)]
        own = np.concatenate([spawning(n, rng, None)[0] for n in calls])[1::2][:N]
        noise = np.concatenate([law.rvs(min(n, 8192), random_state=noise_rng) for n in BLOCKS])
        assert_array_equal(x[:, column], own)
        assert_allclose(y[:, column], mean_sine(own) * (1 + noise[:N]), atol=1e-14)


@pytest.mark.parametrize("law", [stats.norm(0, 2), stats.t(3, scale=2), stats.laplace()])
def test_common_noise_has_scipys_draws(law):
    _, y = samples(mf.Problem(CHAIN, np.zeros_like, noise=law), n=1000)
    assert_array_equal(y.T, [law.rvs(size=1000, random_state=numpys(run, 0)) for run in RUNS])


def test_normals_in_bulk_are_numpys_out_into_the_tails():
    assert numpys_ziggurat() is not None
    generators, plain = SEED.generators(range(3), 0), [numpys(run, 0) for run in range(3)]
    for n in (0, 1, 300_000):
        expected = np.column_stack([each.standard_normal(n) for each in plain])
        assert_array_equal(generators.standard_normal(n), expected)
    assert generators.snapshot() == [each.bit_generator.state for each in plain]
    assert expected.min() < -4 < 4 < expected.max()


def test_normal_noise_is_the_same_without_the_ziggurat(monkeypatch):
    def noise():
        return samples(mf.Problem(CHAIN, np.zeros_like, noise=stats.norm(1e-9, 3)), n=1500)[1]

    compiled = noise()
    monkeypatch.setattr("mixfast._dependence.processes.noise.numpys_ziggurat", lambda: None)
    assert_array_equal(noise(), compiled)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_autoregressions_side_by_side_follow_their_own_noise(is_compiled):
    def g(x):
        x = x if is_compiled else np.asarray(x, np.float64)
        return 0.6 * np.sin(x[:, 0]) - 0.2 * x[:, 1]

    x, y = samples(mf.Problem.autoregression(g, noise=0.3, order=2))
    noise = np.column_stack([numpys(run, 1).uniform(-0.3, 0.3, 8192 + N) for run in RUNS])
    assert_array_equal(x[1:], np.stack([y[:-1], x[:-1, :, 0]], axis=2))
    assert_allclose(y, g(x.reshape(-1, 2)).reshape(y.shape) + noise[8192:], atol=1e-14)


@pytest.mark.parametrize(
    "problem",
    [
        mf.Problem([CHAIN, FINITE], mean_sine, noise=NORMAL_CHAIN),
        mf.Problem(NORMAL_CHAIN, np.sin, noise=0.3),
        mf.Problem(CHAIN.thin(3), np.sin, noise=stats.norm()),
        mf.Problem(mf.Process(spawning, dim=2), mean_sine, noise=stats.t(3)),
        mf.Problem.autoregression(np.cos, noise=NORMAL_CHAIN),
    ],
)
def test_a_group_has_the_same_bits_resumed_cut_short_or_drawn_ahead(problem):
    runs = range(3, 13)
    checksums = [{} for _ in runs]
    pieces = list(stream_of(problem, runs, checksums=checksums).blocks(Pool(1), ahead=False))
    x, y = joined(pieces)
    assert all(each.position % 256 == 0 for each in pieces)
    for column, own in enumerate(checksums):
        assert list(own) == [0, 1024, 3072, 7168, 15360]
        parts = x[7168:15360, column], y[7168:15360, column]
        sums = [f(part).sum() for f in (np.positive, np.abs) for part in parts]
        assert_allclose(own[7168], [7168, 8192, *sums], rtol=1e-11)

    # This piece lies within its block.
    assert pieces[-2].position > 7168
    resumed = stream_of(problem, runs, N - 1)
    resumed.rewind_to(json.loads(json.dumps(pieces[-2].origins)))
    again = joined(resumed.blocks(Pool(1), ahead=True))
    assert_array_equal(again[0], x[7168:-1])
    assert_array_equal(again[1], y[7168:-1])


def test_a_group_is_replayed_newest_first():
    problem = mf.Problem(CHAIN, np.sin, noise=0.3)
    found = joined(replayed(stream_of(problem).blocks(Pool(1), ahead=False), 8000))
    for ours, plain in zip(found, samples(problem), strict=True):
        assert_array_equal(ours, np.concatenate([plain[:8000][::-1], plain[8000:][::-1]]))


def test_a_failing_target_is_reported_with_its_run_and_step():
    x, _ = samples(mf.Problem(CHAIN, np.sin))
    problem = mf.Problem(CHAIN, lambda u: np.where(u == x[14_000, 2, 0], np.nan, u))
    with pytest.raises(ValueError, match="target failed in run 5 at step 14,001:"):
        samples(problem)


@pytest.mark.parametrize(("step", "steps"), [(2000, "1,025 to 3,072"), (140_000, "130,049 to")])
def test_a_failing_source_is_reported_with_its_run_and_block(step, steps):
    marked = numpys(6, 1).random(step)[-1]

    def failing(n, rng, state):
        x = rng.random(n)
        return np.where(x == marked, np.nan, x), None

    with pytest.raises(ValueError, match=f"in run 6, among steps {steps}"):
        samples(mf.Problem(mf.Process(failing), np.sin), n=step)
