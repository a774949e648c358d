"""A user's function as a kernel: one that gives its values, or one that gives its features.

Nothing is known of such a function, so it is checked as it is used: each result for its shape and
finiteness, trial points for symmetry and positive semi-definiteness, and some pairs for depending
on those two points alone.
"""

import dataclasses
import weakref
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core import dense
from mixfast._learning.kernels.base import Elementary, Kernel, overrides_call, terms_of
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, Floats, real, require_pointwise

# The relative error that a kernel function's values may have.
_SLACK = 1e-6
# The kernels that have passed `require_pointwise`. That is run for each type of result, and for
# each doubling of the matrix up to _CHECKED_PAIRS. The key has an id: a function may be unhashable.
_POINTWISE: weakref.WeakValueDictionary[tuple[object, ...], Any] = weakref.WeakValueDictionary()
_CHECKED_PAIRS = 64


@dataclasses.dataclass(frozen=True, repr=False)
class Custom(Elementary):
    """A kernel of your own. It runs on the adaptive engine.

    A long run takes near-linear time if the kernel is smooth and of moderate rank on the inputs,
    or if they have one or two dimensions. A `domain` makes a smooth kernel on a line faster still.

    A bare function will do too wherever a kernel is taken. Wrap it in this class to state `c_k`,
    or to add or multiply it.

    Parameters
    ----------
    function : callable
        Maps arrays of shape (n, d) and (m, d) to their (n, m) Gram matrix. Threads may call it at
        once. A compiled `mixfast.embed.Kernel` runs without the GIL.
    c_k : float, optional
        The square root of sup K(x, x). By default it is read off the learner's domain; without a
        domain, K(x, x) must be constant.

    Examples
    --------
    >>> import mixfast as mf
    >>> def cauchy(X, Y):
    ...     return 1 / (1 + ((X[:, None] - Y) ** 2).sum(axis=2))
    >>> f = mf.KernelLearner(mf.kernels.Custom(cauchy, c_k=1), lam=0)
    >>> f.update([0.0, 1.0], [1.0, 2.0])
    array([0. , 0.5])
    """

    function: Callable[[Floats, Floats], ArrayLike]
    c_k: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, type):
            raise TypeError(
                "kernel must come from mixfast.kernels, like RBF(0.1), or be a function of two "
                f"arrays, not {self.function!r}"
            )
        if self.c_k is not None:
            vars(self)["c_k"] = real("c_k", self.c_k, 1e-25, 1e25)

    def _gram(self, left: Floats, right: Floats) -> Floats:
        if not np.isfinite(gram := self._raw_gram(left, right)).all():
            i, j = np.argwhere(~np.isfinite(gram))[0]
            raise ValueError(f"the kernel function is {gram[i, j]} at {left[i]} and {right[j]}")
        return gram

    def _raw_gram(self, left: Floats, right: Floats) -> Floats:
        gram, kind = self._gram_and_type(left, right)
        key = id(self), kind, min(gram.size, _CHECKED_PAIRS).bit_length()
        if key not in _POINTWISE and gram.size > 1 and np.isfinite(gram).all():
            self._require_pointwise(left, right, gram := gram.copy())
            _POINTWISE[key] = self
        return gram

    def _require_pointwise(self, left: Floats, right: Floats, gram: Floats) -> None:
        """Check that some entries stay the same when their pairs are passed among others."""
        some = np.linspace(0, gram.size - 1, min(gram.size, _CHECKED_PAIRS), dtype=np.intp)
        i, j = np.unravel_index(np.append(some, gram.argmax()), gram.shape)
        require_pointwise(
            "the kernel function",
            lambda pairs: self._gram_and_type(*np.hsplit(pairs, 2))[0].diagonal(),
            np.hstack([left[i], right[j]]),
            gram[i, j],
        )

    def _gram_and_type(self, left: Floats, right: Floats) -> tuple[Floats, object]:
        result = self.function(left.copy(), right.copy())
        gram = floats("the kernel function's result", result)
        if gram.shape != (len(left), len(right)):
            raise ValueError(
                f"a kernel function must return the Gram matrix: given shapes {left.shape} and "
                f"{right.shape}, it returned {gram.shape}, not {(len(left), len(right))}"
            )
        return gram, getattr(result, "dtype", None)

    def _diagonal(self, x: Floats) -> Floats:
        parts = np.array_split(x, 1 + len(x) // 64)
        return np.concatenate([self._gram(part, part).diagonal() for part in parts])

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        """`c_k` squared, or else the largest K(x, x) at trial points, which are also checked."""
        has_no_domain = bool((high - low == 2 * LARGEST).all())
        x = 0.1 + 3 * _shares(len(low)) if has_no_domain else _trial_points(low, high)
        try:
            diagonal = self._checked_diagonal(x)
        except ValueError as error:
            if not has_no_domain:
                raise
            raise ValueError(
                f"{error}. Without a domain it is tried on [0.1, 3.1]; if it is meant for other "
                "inputs, pass domain=(low, high)"
            ) from error
        if self.c_k is not None:
            return self.c_k**2
        if has_no_domain and np.ptp(diagonal) > _SLACK * diagonal.max():
            raise ValueError(
                "the kernel function's K(x, x) varies, and the step size depends on its supremum; "
                "pass domain=(low, high), or kernels.Custom(function, c_k=...)"
            )
        return float(diagonal.max())

    def _checked_diagonal(self, x: Floats) -> Floats:
        """K(x, x) at trial points. A function that is plainly no kernel is refused."""
        try:
            with np.errstate(all="ignore"):
                # Unequal sizes show a function that returns the transpose.
                gram, diagonal = self._gram(x[:48], x[:47]), self._diagonal(x)
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"the kernel function failed on trial points: {error}. It must map arrays of shape "
                "(n, d) and (m, d) to their (n, m) Gram matrix"
            ) from error
        square, slack = gram[:47], _SLACK * diagonal.max()
        if np.abs(square - square.T).max() > slack or np.linalg.eigvalsh(square)[0] < -47 * slack:
            raise ValueError("the kernel function is not symmetric and positive semi-definite")
        return diagonal

    @property
    def _largest_diagonal_is_estimated(self) -> bool:
        return self.c_k is None

    @property
    def _scalar_function(self) -> embed.Kernel | None:
        return self.function if isinstance(self.function, embed.Kernel) else None

    @property
    def _key(self) -> Hashable:
        return Custom, id(self.function), self.c_k


@dataclasses.dataclass(frozen=True, repr=False)
class Features(Elementary):
    """The kernel ``phi(x) @ phi(x')``, which makes the learner least-squares SGD on your features.

    A learner needs a `domain`, a `c_k`, or an absolute step `gamma`.

    Parameters
    ----------
    phi : callable
        Maps an array of shape (n, d) to its (n, m) features. A flat result is one feature. Threads
        may call it at once.
    c_k : float, optional
        The supremum of the length of phi(x). By default it is read off the learner's domain.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast.kernels import Features
    >>> Features(lambda X: np.hstack([X, X**2]))([1.0, 2.0])
    array([[ 2.,  6.],
           [ 6., 20.]])
    """

    # For each dimension, the number of features and the kinds of result that have been checked.
    __slots__ = ("_seen",)
    _seen: ClassVar[dict[int, tuple[int, set[Hashable]]]]

    phi: Callable[[Floats], ArrayLike]
    c_k: float | None = None

    _finite_everywhere = True

    def __post_init__(self) -> None:
        if not callable(self.phi) or isinstance(self.phi, type):
            raise TypeError(f"phi must be a function of an (n, d) array, not {self.phi!r}")
        if self.c_k is not None:
            vars(self)["c_k"] = real("c_k", self.c_k, 1e-25, 1e25)
        object.__setattr__(self, "_seen", {})

    @property
    def _feature_function(self) -> Callable[..., Floats]:
        return self._rows

    def _rows(self, x: Floats, finite: bool = True) -> Floats:
        rows, kind = self._rows_and_type(x)
        width, checked = self._seen.setdefault(x.shape[1], (rows.shape[1], set()))
        if rows.shape[1] != width:
            raise ValueError(
                f"phi gave {width} features for each point, and now {rows.shape[1]}; their number "
                "must not depend on the points"
            )
        key = kind, min(len(x), _CHECKED_PAIRS).bit_length()
        is_new = key not in checked and len(x) > 1
        if (finite or is_new) and not np.isfinite(rows).all():
            i, j = np.argwhere(~np.isfinite(rows))[0]
            raise ValueError(f"feature {j} of phi is {rows[i, j]} at {x[i]}")
        if is_new:
            self._require_pointwise(x, rows := rows.copy())
            checked.add(key)
        return rows

    def _require_pointwise(self, x: Floats, rows: Floats) -> None:
        """Check that some rows stay the same when their points are passed among others."""
        some = np.linspace(0, len(x) - 1, min(len(x), _CHECKED_PAIRS), dtype=np.intp)
        sizes = np.abs(rows).max(axis=0)
        weights = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.maximum(sizes, 1e-6)
        require_pointwise(
            "a weighted sum of phi's features",
            lambda points: self._rows_and_type(points)[0] @ weights,
            x[some],
            rows[some] @ weights,
        )

    def _rows_and_type(self, x: Floats) -> tuple[Floats, object]:
        result = self.phi(x.copy())
        rows = floats("phi's result", result)
        if rows.ndim not in (1, 2) or len(rows) != len(x) or not rows.size:
            raise ValueError(
                f"phi must return a row of features for each point: given the shape {x.shape}, it "
                f"returned {rows.shape}, not ({len(x)}, m)"
            )
        return rows if rows.ndim == 2 else rows[:, None], getattr(result, "dtype", None)

    def _gram(self, left: Floats, right: Floats) -> Floats:
        if not (len(left) and len(right)):
            return np.zeros((len(left), len(right)))
        # The copy guards against a function that returns the same buffer at each call.
        return dense.product(self._rows(left).copy(), self._rows(right).T)

    def _diagonal(self, x: Floats) -> Floats:
        diagonal = np.empty(len(x))
        for start in range(0, len(x), 1024):
            diagonal[start : start + 1024] = (self._rows(x[start : start + 1024]) ** 2).sum(axis=1)
        return diagonal

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        """`c_k` squared, or else the largest K(x, x) found by a search from trial points."""
        if self.c_k is not None:
            return self.c_k**2
        with np.errstate(all="ignore"):
            values = self._diagonal(x := _trial_points(low, high))
            best, largest = x[values.argmax()], values.max()
            # In many dimensions no trial point is near the maximum, so each axis is searched twice.
            for axis in [*range(len(low))] * 2:
                x = np.tile(best, (33, 1))
                x[:, axis] = np.linspace(low[axis], high[axis], len(x))
                if (values := self._diagonal(x)).max() > largest:
                    best, largest = x[values.argmax()], values.max()
        return float(largest)

    @property
    def _bounded(self) -> bool:
        return self.c_k is not None

    @property
    def _largest_diagonal_is_estimated(self) -> bool:
        return self.c_k is None

    @property
    def _key(self) -> Hashable:
        return Features, id(self.phi), self.c_k


def _shares(dim: int) -> Floats:
    """Points of the unit cube, some of them on its faces."""
    return np.random.default_rng(0).uniform(-0.1, 1.1, (1024, dim)).clip(0, 1)


def _trial_points(low: Floats, high: Floats) -> Floats:
    extremes = [low, high, np.clip(0, low, high)]
    return np.vstack([low + _shares(len(low)) * (high - low), *extremes]).clip(low, high)


def as_kernel(kernel: Any) -> Kernel:
    """The kernel itself, or a `Custom` around a function or a subclass with its own values."""
    return kernel if isinstance(kernel, Kernel) and not overrides_call(kernel) else Custom(kernel)


def kernel_key(kernel: Kernel) -> Hashable:
    """A key for equal kernels. A user's function need have no hash, so its identity stands in."""
    return tuple((amplitude, each._key) for amplitude, each in terms_of(kernel))
