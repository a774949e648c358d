"""f_lambda at lam = 0: the least-squares fit of least K-norm, where the rank is finite."""

import numpy as np

from mixfast._kernels.terms import Terms
from mixfast._lib.checks import Floats
from mixfast._numerics.grid import Grid
from mixfast._numerics.low_rank import partial_cholesky

# An eigenvalue below this share of their sum would leave the fit with few digits.
LEAST_EIGENVALUE = 1e-11
MOST_RANK = 1024


def require_finite_rank(terms: Terms) -> None:
    """A user's own kernel is judged later, by its eigenvalues."""
    if any(term.vector_form and not _is_polynomial(Terms((term,))) for term in terms):
        raise ValueError(
            "lam=0 needs finite chains or a kernel of finite rank, such as Linear or Polynomial: "
            "otherwise a minimiser need not exist. Use lam > 0"
        )


def least_squares(terms: Terms, grid: Grid, right: Floats) -> Floats:
    """The pseudo-inverse of the weighted kernel matrix, times `right`."""
    factor = _factor(terms, grid.points, grid.weights)
    _, roots, vectors = np.linalg.svd(factor, full_matrices=False)
    values, parts = roots**2, vectors @ right
    is_whole = len(values) < MOST_RANK and (values > LEAST_EIGENVALUE * values.sum()).all()
    if _is_polynomial(terms):
        # Scaled inputs span the same functions, and show those that rounding hides.
        is_whole &= len(_factor(terms, _standardised(terms, grid), grid.weights)) <= len(values)
    elif terms.vectorised:
        # The other built-in kernels can take any values at finitely many inputs.
        is_whole &= np.linalg.norm(right - parts @ vectors) <= 1e-6 * np.linalg.norm(right)
    if not is_whole:
        raise ValueError(
            "the minimiser at lam=0 cannot be found: the kernel has eigenvalues that are lost in "
            "rounding, or too many. Use lam > 0, or rescale the inputs"
        )
    return (parts / values) @ vectors


def _is_polynomial(terms: Terms) -> bool:
    forms = [term.vector_form for term in terms]
    return all(form and form.function in ("linear", "polynomial") for form in forms)


def _factor(terms: Terms, points: Floats, weights: Floats) -> Floats:
    root = np.sqrt(weights)
    return partial_cholesky(
        lambda rows: root[rows, None] * terms.gram(points[rows], points) * root,
        weights * terms.diagonal(points),
        min(MOST_RANK, len(points)),
    )


def _standardised(terms: Terms, grid: Grid) -> Floats:
    """Centred too, if the kernel has every lower degree."""
    forms = [term.vector_form for term in terms if term.vector_form]
    top = max(forms, key=lambda form: (max(form.degree, 1), form.coef0))
    points = grid.points - (grid.weights @ grid.points if top.coef0 else 0)
    sizes = np.sqrt(grid.weights @ points**2)
    # A constant input is left with its rounding.
    return points / np.where(sizes > 1e-14 * np.abs(grid.points).max(axis=0), sizes, np.inf)
