"""Sums of kernels at all the points of a grid, against the kernel's own matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixfast as mf
from mixfast._learning.engines.structured_sums import LineSum, product_by_axes
from mixfast._learning.kernels.base import terms_of
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Axis, Cloud, Grid
from mixfast.kernels import RBF, Matern, PeriodicSpline, Polynomial, Sobolev

pytestmark = pytest.mark.usefixtures("isa")

ON_A_LINE = [
    *(Matern(length, nu) for length in (1e-4, 0.1, 50) for nu in (0.5, 1.5, 2.5)),
    *(PeriodicSpline(order) for order in (1, 2, 5)),
    Sobolev(),
    2 * Sobolev() + Matern(0.1) + 0.5 * Matern(0.3, 2.5),
    PeriodicSpline(1) + 30 * PeriodicSpline(2),
]


def assert_is_the_sum(values, kernel, centres, coefficients, points):
    matrix = terms_of(kernel).gram(points, centres)
    rounding = 1e-14 * np.abs(matrix).max() * np.abs(coefficients).sum()
    assert_allclose(values, matrix @ coefficients, rtol=0, atol=rounding)


@pytest.mark.parametrize("kernel", ON_A_LINE, ids=repr)
def test_sums_on_a_line(kernel):
    rng, line = np.random.default_rng(0), LineSum.of(terms_of(kernel), 1)
    for n_points, n_terms in [(1, 3), (32, 8), (500, 1), (333, 201)]:
        # The points are unsorted and repeat. Centres lie on them, between them and beyond them.
        points = rng.uniform(0.2, 0.8, (n_points, 1)).round(3)
        centres = np.vstack([points[:2], [[0], [1]], rng.random((n_terms, 1))])
        if "Spline" in repr(kernel):
            points, centres = (x + rng.integers(-1, 2, x.shape) for x in (points, centres))
        coefficients = rng.standard_normal(len(centres))
        values = line.values(centres, coefficients, Cloud(points))
        assert_is_the_sum(values, kernel, centres, coefficients, points)


def test_other_kernels_have_no_sums_on_a_line():
    assert LineSum.of(terms_of(Matern(1)), 2) is None
    for kernel in (RBF(1), Matern(1) + PeriodicSpline(2), Matern(1, 0.8), Matern(1) * Sobolev()):
        assert LineSum.of(terms_of(kernel), 1) is None


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("kernel", [Matern(0.1), PeriodicSpline(2)], ids=repr)
def test_a_learners_values_on_a_grid_are_its_predictions(kernel, average, monkeypatch):
    rng, grid = np.random.default_rng(0), Cloud(np.linspace(0, 1, 20_000)[:, None])
    # So large a lam rescales the terms, which each leaf takes up only when it is next used.
    learner = mf.KernelLearner(kernel, lam=5, theta=0.1, average=average, domain=(0, 1))
    learner.update(np.sort(rng.random(2000)), rng.standard_normal(2000))
    expected, engine = learner.predict(grid.points), learner._model.engine
    assert len(engine.store.get_state()["folds"]) > 1
    monkeypatch.setattr(engine, "predict", None)
    assert_allclose(engine.values_on(grid, Pool(1)), expected, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "make",
    [
        lambda lengths: 2 * RBF(lengths) + Sobolev(),
        lambda lengths: PeriodicSpline(2),
        *(lambda lengths, nu=nu: Matern(lengths, nu) for nu in (0.1, 0.5, 1.5, 2.5, 40)),
        lambda lengths: 3 + RBF(lengths),
    ],
)
def test_products_by_axes(make, dim):
    rng, kernel = np.random.default_rng(0), make([0.05, 0.4, 3][:dim])
    first, second = (
        Grid([Axis(np.sort(rng.random(n + k)), np.ones(n + k)) for k in range(dim)]) for n in (4, 6)
    )
    coefficients = rng.standard_normal(len(first.points))
    for target in (first, second):
        values = product_by_axes(terms_of(kernel), first, target, np.inf).times(
            coefficients, Pool(1)
        )
        assert_is_the_sum(values, kernel, first.points, coefficients, target.points)
    assert product_by_axes(terms_of(kernel + Polynomial(2)), first, second, np.inf) is None


def test_a_compiled_kernel_matrix():
    terms = terms_of(RBF([0.3, 1, 2]) + 2 * Matern(0.5) + Polynomial(3))
    left, right = (np.random.default_rng(n).random((n, 3)) for n in (5, 71))
    assert_allclose(terms.compiled(3).matrix(left, right), terms.gram(left, right), 1e-14)
