"""A user's function as a kernel.

Nothing is known of such a function, so it is checked as it is used: each result for its shape and
finiteness, trial points for symmetry and positive semi-definiteness, and some pairs for depending
on those two points alone.
"""

import dataclasses
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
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
    """A kernel of your own. It runs on the direct engine.

    A bare function will do too wherever a kernel is taken. Wrap it in this class to state `c_k`,
    or to scale or add it.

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
        gram, kind = self._gram_and_type(left, right)
        key = id(self), kind, min(gram.size, _CHECKED_PAIRS).bit_length()
        if key not in _POINTWISE and gram.size > 1:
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
        if not np.isfinite(gram).all():
            i, j = np.argwhere(~np.isfinite(gram))[0]
            raise ValueError(f"the kernel function is {gram[i, j]} at {left[i]} and {right[j]}")
        return gram, getattr(result, "dtype", None)

    def _diagonal(self, x: Floats) -> Floats:
        parts = np.array_split(x, 1 + len(x) // 64)
        return np.concatenate([self._gram(part, part).diagonal() for part in parts])

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        """`c_k` squared, or else the largest K(x, x) at trial points, which are also checked."""
        has_no_domain = bool((high - low == 2 * LARGEST).all())
        shares = np.random.default_rng(0).uniform(-0.1, 1.1, (1024, len(low))).clip(0, 1)
        if has_no_domain:
            x = 0.1 + 3 * shares
        else:
            extremes = [low, high, np.clip(0, low, high)]
            x = np.vstack([low + shares * (high - low), *extremes]).clip(low, high)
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


def as_kernel(kernel: Any) -> Kernel:
    """The kernel itself, or a `Custom` around a function or a subclass with its own values."""
    return kernel if isinstance(kernel, Kernel) and not overrides_call(kernel) else Custom(kernel)


def kernel_key(kernel: Kernel) -> Hashable:
    """A key for equal kernels. A user's function need have no hash, so its identity stands in."""
    return tuple(
        (amplitude, (id(each.function), each.c_k) if isinstance(each, Custom) else each)
        for amplitude, each in terms_of(kernel)
    )
