"""The compiled linear algebra, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixfast._core import dense
from mixfast._numerics.low_rank import PartialCholesky

pytestmark = pytest.mark.usefixtures("isa")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@pytest.mark.parametrize("m", [1, 2, 4, 8, 16, 29, 56])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (3, 19), (9, 56), (261, 140)])
def test_a_product_and_each_of_its_rows_alone(n, k, m):
    a, whole = normal(n, k), normal(k, m)
    for b in (whole, np.asfortranarray(whole), np.tril(whole), np.triu(np.tril(whole), -5)):
        found = dense.product(a, b)
        assert_allclose(found, a @ b, rtol=0, atol=1e-12)
        assert_array_equal(dense.product(np.asfortranarray(a), b), found)
        for row in (0, n // 2, n - 1):
            assert_array_equal(dense.product(a[row : row + 1], b)[0], found[row])


def test_inner_products():
    rows = normal(101, 77)
    assert_allclose(dense.gram(rows), rows @ rows.T, rtol=0, atol=1e-12)
    assert_allclose(dense.dots(rows, rows[3]), rows @ rows[3], rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="do not match"):
        dense.product(rows, rows)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_distances_of_any_size(size):
    rows, others, weights = normal(5, 111), normal(2, 111), normal(111) ** 2
    squares = (rows - others[:, None]) ** 2
    found = dense.distances(size * rows, size * others, weights, 3) / size
    assert_allclose(found**2, (weights * squares).reshape(2, 5, 3, -1).sum(axis=3), rtol=1e-14)
    found = dense.distances(size * rows, size * others, remainders=np.array([0, 7.0 * size])) / size
    assert_allclose(found[..., 0] ** 2, squares.sum(axis=2) + np.c_[[0, 49]], rtol=1e-14)


@pytest.mark.parametrize("n_points", [7, 90])
def test_an_orthonormal_basis_of_nearly_dependent_rows_of_unlike_sizes(n_points):
    x = np.linspace(0, 1, n_points)
    rows = np.array([0 * x, *(10.0 ** (5 * k - 100) * x**k for k in range(40)), x])
    basis, images = dense.orthonormal_rows(rows)
    assert len(basis) <= min(n_points, 41)
    assert_allclose(basis @ basis.T, np.eye(len(basis)), rtol=0, atol=1e-14)
    assert (np.abs(images @ basis - rows) <= 1e-14 * rows.max(axis=1, keepdims=True)).all()


def test_a_cholesky_factor_finds_the_rank_and_solves():
    matrix, right = (half := normal(37, 21)) @ half.T, normal(37)
    assert len(dense.cholesky(matrix, 0, 1e-9)[1]) == 21
    lower, order = dense.cholesky(matrix, 0.1)
    expected = np.linalg.solve(matrix + 0.1 * np.eye(37), right)
    assert_allclose(dense.solve_factored(lower, order, right), expected, rtol=0, atol=1e-11)
    dense.solve_lower(lower, solved := normal(37, 401))
    assert_allclose(lower @ solved, normal(37, 401), rtol=0, atol=1e-12)


def test_a_partial_factor_does_not_depend_on_how_it_grew():
    x = normal(300)
    matrix = np.exp(-np.abs(x[:, None] - x))
    stepwise, at_once = (
        PartialCholesky(lambda i, j: matrix[i][:, j], np.ones(300), 300) for _ in range(2)
    )
    first, whole = stepwise.grow_to(20).copy(), at_once.grow_to(300)
    assert_array_equal(first, whole[:20])
    assert at_once.trace_beyond(20) == pytest.approx(np.trace(matrix - first.T @ first))
    assert_array_equal(stepwise.grow_to(300), whole)
    assert_allclose(whole.T @ whole, matrix, rtol=0, atol=1e-12)
