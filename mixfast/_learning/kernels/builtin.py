"""The built-in kernels. Each is one class, which overrides members of `KernelFormula`.

`RBF` and `Matern` depend only on the distance between two points, and share `Radial`. For
`Sobolev`, `Polynomial` and `Linear`, K(x, x) grows with x, so a learner's step size depends on its
domain. `PeriodicSpline` is defined on the circle.

References
----------
Wahba (1990), "Spline Models for Observational Data", for the periodic splines.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from mixfast._learning.features.feature_maps import FeatureMap, GaussianFeatures, PolynomialFeatures
from mixfast._learning.kernels.base import Elementary
from mixfast._learning.kernels.products import combined_lengths
from mixfast._learning.kernels.terms import KernelFormula, Term, Terms, VectorForm
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.columns import Names, coordinate_names
from mixfast._numerics.bernoulli import spline_coefficients

MOST_DEGREE = 100
# For these nu, the Matern kernel is exp(-z) times a polynomial in z, here lowest power first.
MATERN_POLYNOMIALS = {0.5: (1.0,), 1.5: (1.0, 1.0), 2.5: (1.0, 1.0, 1 / 3)}
# From this nu on, it is the RBF kernel to within rounding.
_GAUSSIAN_NU = 1e16


@dataclasses.dataclass(frozen=True, repr=False)
class Radial(Elementary):
    """The base of kernels of r, the distance measured in length scales."""

    # The labels of the length scales are in a slot, because `vars(self)` must hold only the
    # constructor's arguments, which are printed and saved.
    __slots__ = ("_labels",)

    length_scale: Any = 1.0

    def __post_init__(self) -> None:
        given = self.length_scale
        if np.ndim(given) > 1 or np.size(given) == 0:
            raise ValueError("length_scale must be one number, or one for each dimension")
        # Within this range neither a square nor its inverse overflows.
        each = given if np.ndim(given) else [given]
        checked = tuple(real("length_scale", length, 1e-100, 1e100) for length in each)
        vars(self)["length_scale"] = checked if np.ndim(given) else checked[0]
        self.__setstate__(coordinate_names(given))

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self._columns

    def __setstate__(self, labels: Names) -> None:
        object.__setattr__(self, "_labels", labels)

    @property
    def _columns(self) -> Names:
        return getattr(self, "_labels", None)

    @property
    def _length_scales(self) -> tuple[float, ...]:
        scales = self.length_scale
        return scales if isinstance(scales, tuple) else (scales,)

    def _squared_distances(self, left: Floats, right: Floats) -> Floats:
        """The matrix of r^2. It is capped against overflow, far past where RBF and Matern are 0."""
        total = np.zeros((len(left), len(right)))
        for j, length in enumerate(np.broadcast_to(self._length_scales, left.shape[1])):
            total += np.minimum(np.abs(left[:, j, None] - right[:, j]) / length, 1e3) ** 2
        return total

    def _length_and_stretch(self) -> tuple[float, tuple[float, ...] | None]:
        """For a `VectorForm`: (length, None) if isotropic, or else (1, each axis's 1 / length)."""
        scales = self._length_scales
        if len(set(scales)) == 1:
            return scales[0], None
        return 1.0, tuple(1 / each for each in scales)

    def _merged_with(self, other: "Radial", power: int) -> Terms:
        """The product of two kernels exp(-r^power) of one class."""
        lengths = combined_lengths([self._length_scales, other._length_scales], power)
        merged = dataclasses.replace(self, length_scale=lengths if lengths[1:] else lengths[0])
        merged.__setstate__(self._columns or other._columns)
        return merged._terms


@dataclasses.dataclass(frozen=True, repr=False)
class RBF(Radial, storable=True):
    """The Gaussian kernel ``exp(-r^2 / 2)``, where r is the distance in length scales.

    Parameters
    ----------
    length_scale : float or sequence of float, default 1.0
        One for all dimensions, or one for each. A pandas Series is matched to the columns of the
        inputs by label.

    Examples
    --------
    >>> from mixfast.kernels import RBF
    >>> RBF(0.5)([0.0], [0.0, 0.5, 1.0]).round(3)
    array([[1.   , 0.607, 0.135]])
    """

    _rough_nodes = 0

    def _gram(self, left: Floats, right: Floats) -> Floats:
        return np.exp(-self._squared_distances(left, right) / 2)

    @property
    def _vector_form(self) -> VectorForm:
        length, stretch = self._length_and_stretch()
        return VectorForm("rbf", 0.5 / (length * length), stretch)

    @property
    def _feature_map(self) -> FeatureMap:
        return GaussianFeatures(self._length_scales)

    def _times(self, other: KernelFormula) -> Terms | None:
        return self._merged_with(other, 2) if isinstance(other, RBF) else None


@dataclasses.dataclass(frozen=True, repr=False)
class Matern(Radial, storable=True):
    """The Matern kernel, as in scikit-learn. Its functions are rougher than those of RBF.

    Parameters
    ----------
    length_scale : float or sequence of float, default 1.0
        One for all dimensions, or one for each. A pandas Series is matched to the columns of the
        inputs by label.
    nu : float, default 1.5
        The smoothness, which is positive. 0.5 gives exp(-r), where r is the distance in length
        scales, and infinity gives `RBF`. The fastest in one dimension are 0.5, 1.5 and 2.5.

    Examples
    --------
    >>> from mixfast.kernels import Matern
    >>> Matern(0.5, nu=0.5)([0.0], [0.0, 0.5, 1.0]).round(3)
    array([[1.   , 0.368, 0.135]])
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        is_infinite = np.ndim(self.nu) == 0 and self.nu in (math.inf, "inf")
        vars(self)["nu"] = math.inf if is_infinite else real("nu", self.nu, 1e-100)

    @property
    def _terms(self) -> Terms:
        if self.nu < _GAUSSIAN_NU:
            return super()._terms
        limit = RBF(self.length_scale)
        limit.__setstate__(self._columns)
        return limit._terms

    def _record(self) -> dict[str, Any]:
        # JSON has no infinity.
        return super()._record() | ({"nu": "inf"} if self.nu == math.inf else {})

    def _gram(self, left: Floats, right: Floats) -> Floats:
        if self.nu not in MATERN_POLYNOMIALS:
            compiled = self._terms.compiled(left.shape[1])
            return compiled.matrix(*(np.ascontiguousarray(each, float) for each in (left, right)))
        r = np.sqrt(2 * self.nu * self._squared_distances(left, right))
        return np.polyval(MATERN_POLYNOMIALS[self.nu][::-1], r) * np.exp(-r)

    @property
    def _vector_form(self) -> VectorForm:
        nu, (length, stretch) = self.nu, self._length_and_stretch()
        if nu in MATERN_POLYNOMIALS:
            return VectorForm(f"matern{2 * nu:.0f}2", math.sqrt(2 * nu) / length, stretch, nu=nu)
        return VectorForm("matern", 1 / (length * length), stretch, nu=nu)

    @property
    def _rough_nodes(self) -> int:
        return 32768 if self.nu < 1.5 else 8192 if self.nu < 2.5 else 4096

    def _times(self, other: KernelFormula) -> Terms | None:
        if not (isinstance(other, Matern) and self.nu == other.nu == 0.5):
            return None
        is_same_shape = np.ptp(np.divide(self._length_scales, other._length_scales)) == 0
        return self._merged_with(other, 1) if is_same_shape else None


@dataclasses.dataclass(frozen=True, repr=False)
class Sobolev(Elementary, storable=True):
    """The first-order Sobolev kernel ``1 + min(x, x')``, for x >= 0.

    In several dimensions it is the product over the coordinates. A learner needs a `domain`.

    Examples
    --------
    >>> from mixfast.kernels import Sobolev
    >>> Sobolev()([0.5], [0.0, 0.25, 1.0])
    array([[1.  , 1.25, 1.5 ]])
    """

    _bounded = False
    _rough_nodes = 32768
    _vector_form = VectorForm("sobolev")

    def _gram(self, left: Floats, right: Floats) -> Floats:
        product = np.ones((len(left), len(right)))
        for j in range(left.shape[1]):
            product *= 1 + np.minimum(left[:, j, None], right[:, j])
        return product

    def _diagonal(self, x: Floats) -> Floats:
        return (1 + x).prod(axis=1)

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        if low.min() < 0:
            raise ValueError(
                f"Sobolev needs a domain with low >= 0, not {low.min():g}; shift the inputs"
            )
        return super()._largest_diagonal(low, high)

    def _check_points(self, name: str, x: Floats) -> None:
        if (x < 0).any():
            row = np.argwhere(x < 0)[0, 0]
            raise ValueError(f"row {row} of {name} is negative, and Sobolev needs x >= 0")

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        return []


@dataclasses.dataclass(frozen=True, repr=False)
class Polynomial(Elementary, storable=True):
    """The polynomial kernel ``(coef0 + x @ x')^degree``. A learner needs a `domain`.

    Parameters
    ----------
    degree : int
        The power, from 1 to 100.
    coef0 : float, default 1.0
        The constant, which is at least 0.

    Examples
    --------
    >>> from mixfast.kernels import Polynomial
    >>> Polynomial(2)([[1.0, 2.0]], [[3.0, 0.5]])
    array([[25.]])
    """

    degree: int
    coef0: float = 1.0

    _bounded = False
    _rough_nodes = 0

    def __post_init__(self) -> None:
        vars(self)["degree"] = count("degree", self.degree, 1, MOST_DEGREE)
        vars(self)["coef0"] = real("coef0", self.coef0, 0)

    def _gram(self, left: Floats, right: Floats) -> Floats:
        return (self.coef0 + left @ right.T) ** self.degree

    def _diagonal(self, x: Floats) -> Floats:
        return (self.coef0 + (x * x).sum(axis=1)) ** self.degree

    @property
    def _vector_form(self) -> VectorForm:
        return VectorForm("polynomial", degree=self.degree, coef0=self.coef0)

    @property
    def _feature_map(self) -> FeatureMap:
        return PolynomialFeatures(self.degree, self.coef0)

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        return [(states / np.abs(states).max()) ** self.degree]

    def _times(self, other: KernelFormula) -> Terms | None:
        return _polynomial_product(self, other)


@dataclasses.dataclass(frozen=True, repr=False)
class Linear(Elementary, storable=True):
    """The kernel ``x @ x'``, which makes the learner least-squares SGD without an intercept.

    A learner needs a `domain`, or an absolute step `gamma`. Its weights are
    ``f.predict(np.eye(d))``.

    Examples
    --------
    >>> from mixfast.kernels import Linear
    >>> Linear()([[1.0, 2.0]], [[3.0, 0.5]])
    array([[4.]])
    """

    _bounded, _finite_everywhere = False, True
    _rough_nodes = 0
    _vector_form = VectorForm("linear")
    _feature_map = PolynomialFeatures(1, 0.0)

    def _gram(self, left: Floats, right: Floats) -> Floats:
        return left @ right.T

    def _diagonal(self, x: Floats) -> Floats:
        return (x * x).sum(axis=1)

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        return [states / np.abs(states).max()]

    def _times(self, other: KernelFormula) -> Terms | None:
        return _polynomial_product(self, other)


def _polynomial_product(*kernels: KernelFormula) -> Terms | None:
    """The product of two polynomial kernels, as a sum of powers of the one with less coef0."""
    maps = [each._feature_map for each in kernels]
    found = sorted((m.coef0, m.degree) for m in maps if isinstance(m, PolynomialFeatures))
    if len(found) < 2 or sum(degree for _, degree in found) > MOST_DEGREE:
        return None
    (low, m), (high, n) = found
    # A power would raise on overflow.
    amplitudes = (math.comb(n, k) * math.prod([high - low] * (n - k)) for k in range(n + 1))
    return Terms(
        tuple(Term(float(a), Polynomial(m + k, low)) for k, a in enumerate(amplitudes) if a)
    )


@dataclasses.dataclass(frozen=True, repr=False)
class PeriodicSpline(Elementary, storable=True):
    """The spline kernel of order m on the circle, ``(-1)^(m-1) B_2m({x - x'}) / (2m)!``.

    ``B_2m`` is a Bernoulli polynomial, and the braces take the fractional part. The kernel's
    functions have the period 1 and the mean 0, and their norm is that of the m-th derivative. On
    uniform inputs its eigenvalues are ``(2 pi j)^-2m``, each twice. In several dimensions it is the
    product over the coordinates.

    Parameters
    ----------
    order : int
        m, from 1 to 8. K(x, x) is 1/12 for m = 1, and 1/720 for m = 2.

    Examples
    --------
    >>> from mixfast.kernels import PeriodicSpline
    >>> (24 * PeriodicSpline(1)([0.0], [0.0, 0.5, 1.0])).round(12)
    array([[ 2., -1.,  2.]])
    """

    order: int

    _length_scales = (0.15,)

    def __post_init__(self) -> None:
        vars(self)["order"] = count("order", self.order, 1, 8)

    def _gram(self, left: Floats, right: Floats) -> Floats:
        product = np.ones((len(left), len(right)))
        for j in range(left.shape[1]):
            product *= self._at(np.abs(left[:, j, None] % 1 - right[:, j] % 1))
        return product

    def _diagonal(self, x: Floats) -> Floats:
        return self._at(np.zeros(len(x))) ** x.shape[1]

    def _at(self, distances: Floats) -> Floats:
        return np.asarray(
            np.polyval(spline_coefficients(self.order)[::-1], (distances - 0.5) ** 2), np.float64
        )

    @property
    def _vector_form(self) -> VectorForm:
        return VectorForm("spline", degree=self.order, coefficients=spline_coefficients(self.order))

    @property
    def _rough_nodes(self) -> int:
        return {1: 32768, 2: 8192}.get(self.order, 4096)
