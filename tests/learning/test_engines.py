"""Every engine against the textbook loop."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast.kernels import RBF, Constant, Linear, Matern, PeriodicSpline, Polynomial, Sobolev

ROUGH = [Matern(0.2, 0.5), Matern(0.2, 1.5), Matern(0.2, 2.5), Sobolev()]
CASES = [
    *(("direct", k, d) for k in [RBF(0.3), Polynomial(3), *ROUGH] for d in (1, 3)),
    ("direct", RBF([0.2, 1.0]), 2),
    ("direct", Matern([0.2, 1.0, 0.5], 2.5), 3),
    ("direct", RBF(2.0), 50),
    ("direct", 2 * RBF(0.1) + 0.5 * (Matern(1, 0.5) + Polynomial(2, 0)) + Sobolev(), 2),
    *(("spectral", RBF(length), 1) for length in (0.005, 0.1, 0.4, 10)),
    *(("spectral", RBF(length), d) for length in (0.2, 1.0) for d in (2, 3)),
    ("spectral", RBF([0.02, 3.0]), 2),
    ("spectral", RBF([2.0, 0.1, 0.7]), 3),
    *(("spectral", RBF(length), d) for length, d in [(0.5, 4), (1.0, 5), (2.0, 8), (300.0, 40)]),
    ("spectral", RBF([0.2, 9.0, 1.0, 0.6]), 4),
    ("spectral", 2 * RBF(1.0) + RBF(4.0) + Polynomial(2), 4),
    *(("tiled", RBF(length), d) for length in (0.01, 0.3) for d in (1, 2)),
    ("tiled", 3 * RBF([0.02, 3.0]), 2),
    ("spectral", Polynomial(4, 0.5), 1),
    ("spectral", Polynomial(3, 0), 6),
    ("spectral", 3 * RBF(0.1) + 0.2 * RBF(1) + Polynomial(2), 1),
    ("spectral", RBF(0.3) + 2 * Polynomial(2), 2),
    *(("tree", k, 1) for k in ROUGH),
    ("tree", 2 * Matern(0.01, 2.5) + Sobolev() + 0.5 * Matern(1, 0.5), 1),
    *(("spline", PeriodicSpline(order), 1) for order in (1, 2, 3, 8)),
    ("spline", PeriodicSpline(1) + 50 * PeriodicSpline(2), 1),
    *(("direct", PeriodicSpline(order), d) for order, d in [(1, 1), (4, 1), (2, 2)]),
    *((method, Linear(), d) for method in ("direct", "spectral") for d in (1, 5)),
    *(("spectral", 2 * Polynomial(1, 0.5), d) for d in (3, 47)),
    ("direct", Matern([0.2, 1.0], 0.8), 2),
    ("direct", RBF(0.1) + Matern(0.3) * (2 + Sobolev()) * PeriodicSpline(1) + Linear(), 1),
    ("direct", RBF([0.2, 1.0]) * Matern(0.5, 2.5) * Polynomial(2), 2),
    *(("spectral", 2 + RBF(0.5) * RBF(1.0), d) for d in (1, 4)),
    ("spectral", Polynomial(2) * (3 + Linear()) * Polynomial(1, 0.5), 2),
    ("tree", Matern(0.2, 0.5) * Constant(3) * Matern(0.1, 0.5), 1),
]
ONE_OF_EACH = [("direct", RBF(0.1)), ("spectral", RBF(0.1)), ("tree", Matern(0.1, 2.5))]
ONE_OF_EACH += [("spline", 12 * PeriodicSpline(1)), ("tiled", RBF(0.02))]


def by_the_textbook(kernel, x, y, **options):
    f = textbook(kernel, x, y, **options)
    return f.predictions, f.predict(x[::7]), f.norm()


@functools.cache  # Every instruction set has the same reference.
def reference(kernel, dim, average):
    return by_the_textbook(kernel, *sample(600, dim), average=average)


def check(method, kernel, x, y, *, within=1e-12, domain=(0, 1), expected=None, **options):
    predictions, values, norm = expected or by_the_textbook(kernel, x, y, domain=domain, **options)
    learner = mf.KernelLearner(kernel, method=method, domain=domain, **options)
    scale = np.abs(y).max()
    assert_close(learner.update(x, y), predictions, within * scale)
    assert_close(learner.predict(x[::7]), values, within * scale)
    assert learner.norm() == pytest.approx(norm, rel=1e-9)
    assert (learner.method, learner.n_seen) == (method, len(y))


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("method", "kernel", "dim"), CASES, ids=str)
def test_every_kernel(isa, method, kernel, dim, average):
    expected = reference(kernel, dim, average)
    check(method, kernel, *sample(600, dim), expected=expected, average=average)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("method", "kernel"), ONE_OF_EACH, ids=str)
@pytest.mark.parametrize(
    "schedule",
    [
        {"lam": 0, "theta": 0},
        {"theta": 1},
        {"lam": 0.1, "theta": 0.6, "step": 1.7, "t0": 30},
        {"theta": 0.9, "t0": 1e6, "step": 0.5},
        {"lam": 0.1, "step": 3.0},
        pytest.param({"lam": 5, "theta": 0}, id="shrink factor underflows"),
        pytest.param({"lam": 0.05, "theta": 0}, id="many rescalings"),
        pytest.param({"lam": 4, "theta": 0, "step": 1.25}, id="shrink factor is zero"),
        pytest.param({"lam": 9, "theta": 0, "step": 1.5}, id="shrink factor is negative"),
    ],
    ids=str,
)
@pytest.mark.slow_cases(r"^\{.*True$")
def test_every_schedule(method, kernel, schedule, average):
    check(method, kernel, *sample(1200), average=average, **schedule)


@pytest.mark.parametrize(("method", "kernel"), ONE_OF_EACH, ids=str)
@pytest.mark.parametrize("origin", [1e9, -1e12, 1.5])
def test_inputs_far_from_the_origin(isa, method, kernel, origin):
    x, y = sample(500)
    check(method, kernel, origin + x, y, domain=(origin, origin + 1))


@pytest.mark.parametrize(
    ("method", "kernel", "dim"),
    [
        *(("direct", k, d) for k in (RBF(1e-7), Matern(1e-7, 2.5)) for d in (1, 2)),
        ("direct", RBF([1e-7, 1e-8]), 2),
        ("direct", Matern([1e-100, 1e-99], 1.5), 2),
        ("spectral", RBF(1e-6), 1),
        *(("tiled", RBF(1e-7), d) for d in (1, 2)),
        *(("tree", Matern(1e-7, nu), 1) for nu in (0.5, 1.5, 2.5)),
    ],
    ids=str,
)
def test_clusters_millions_of_length_scales_apart(isa, method, kernel, dim):
    x, y = sample(500, dim)
    clusters = np.random.default_rng(1).choice([0.0, 0.3, 0.7, 0.99], (500, 1))
    check(method, kernel, clusters + 5e-7 * x, y)


def orders(n):
    x = np.random.default_rng(2).random(n)
    return {
        "sorted": np.sort(x),
        "reversed": np.sort(x)[::-1],
        "clustered": np.round(x, 1) * 0.99 + 1e-9 * x[::-1],
        "repeated": np.round(x, 2),
        "constant": np.full(n, 0.5),
        "converging": 0.5 + 0.5 * (-0.998) ** np.arange(n),
    }


@pytest.mark.parametrize("order", orders(1))
@pytest.mark.parametrize(
    "kernel", [Matern(1e-6, 0.5), Matern(1e-3), Matern(5, 2.5), Sobolev()], ids=str
)
def test_a_deep_tree_matches_the_direct_engine(order, kernel):
    x = orders(12_000)[order]
    y = np.sign(x - 0.4) + sample(len(x))[1]
    options = {"domain": (0, 1), "lam": 1e-3, "theta": 0.1, "average": order == "reversed"}
    tree, direct = (mf.KernelLearner(kernel, method=m, **options) for m in ("tree", "direct"))
    assert_close(tree.update(x, y), direct.update(x, y), 1e-11)
    assert_close(tree.predict(x[::9]), direct.predict(x[::9]), 1e-11)


def test_a_tree_too_large_for_the_cache_matches_the_direct_engine():
    x, y = sample(40_000)
    options = {"lam": 0.01, "theta": 0, "average": True}
    tree, direct = (mf.KernelLearner(Matern(0.01), method=m, **options) for m in ("tree", "direct"))
    assert_close(tree.update(x, y), direct.update(x, y), 1e-11)
    assert_close(tree.predict(x[:999]), direct.predict(x[:999]), 1e-11)


@pytest.mark.parametrize("average", [False, True])
def test_a_linear_kernel_has_the_same_bits_in_any_parts(isa, average):
    x, y = sample(300, 47)
    whole, split = (mf.KernelLearner(Linear(), domain=(0, 1), average=average) for _ in range(2))
    found = [split.update(x[part], y[part]) for part in np.split(np.arange(300), [1, 2, 9, 170])]
    assert_close(np.concatenate(found), whole.update(x, y), 0)


@pytest.mark.parametrize("dim", [3, 11])
@pytest.mark.parametrize("bad", [np.nan, -0.5, 1.5])
def test_an_input_outside_the_domain_is_found_in_any_row_and_column(isa, dim, bad):
    x, y = sample(7, dim)
    learner = mf.KernelLearner(Linear(), domain=(0, 1))
    for row, column in np.ndindex(x.shape):
        spoilt = x.copy()
        spoilt[row, column] = bad
        with pytest.raises(ValueError, match=f"row {row} "):
            learner.update(spoilt, y)


@pytest.mark.parametrize("theta", [0.51, 1.0])
def test_late_step_sizes_follow_the_schedule(theta):
    """Past 65,536 steps they come from a series. With K = 1 the iterate is one number."""
    y = sample(150_000)[1] + 1
    learner = mf.KernelLearner(RBF(1e90), theta=theta, domain=(0, 1))
    expected, f = np.empty(len(y)), 0.0
    for i, target in enumerate(y.tolist()):
        expected[i] = f
        f += (target - 1.01 * f) / (1.01 * (i + 1) ** theta)
    assert_close(learner.update(np.zeros(len(y)), y), expected, 1e-13)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize(
    ("length", "dim"), [(0.005, 1), (0.1, 1), (0.5, 1), (10, 1), (0.1, 2), (1, 2), (0.4, 3), (1, 5)]
)
def test_the_spectral_deviation_follows_tol(tol, length, dim):
    x, y = sample(3000, dim)
    y = np.sign(y)
    options = {"lam": 1e-3, "theta": 0.1, "domain": (0, 1)}
    exact = mf.KernelLearner(RBF(length), method="direct", tol=0, **options).update(x, y)
    spectral = mf.KernelLearner(RBF(length), method="spectral", tol=tol, **options)
    assert_close(spectral.update(x, y), exact, 100 * tol)


def test_a_looser_tol_buys_a_smaller_basis():
    sizes = [
        mf.KernelLearner(RBF(0.1), domain=(0, 1), tol=tol)._options.engine(2).basis.n_active
        for tol in (1e-3, 1e-6, 1e-9, 1e-12)
    ]
    assert np.all(np.diff(sizes) > 0)


@pytest.mark.parametrize("length", [0.013, 0.1, 0.37])
def test_the_spectral_engine_is_right_at_the_corners_of_its_domain(isa, length):
    x = np.random.default_rng(3).choice([-2.0, -0.5, 1.0], (100, 2))
    check("spectral", RBF(length), x, sample(100)[1], domain=(-2, 1))


@settings(max_examples=60)
@given(
    case=st.sampled_from(CASES),
    lam=st.sampled_from([0, 1e-3, 0.3, 30]),
    theta=st.floats(0, 1),
    step=st.floats(0.01, 1.9),
    average=st.booleans(),
    n=st.integers(1, 300),
    size=st.sampled_from([1e-80, 1, 1e80]),
)
def test_random_settings_from_a_given_start(case, lam, theta, step, average, n, size):
    method, kernel, dim = case
    x, y = sample(n + 5, dim, seed=n)
    options = {"lam": lam, "theta": theta, "step": step, "average": average}
    initial = (x[:5], size * y[:5] / 50)
    check(method, kernel, x[5:], size * (y[5:] + 2), within=1e-11, initial=initial, **options)
