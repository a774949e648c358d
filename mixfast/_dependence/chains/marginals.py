"""One interface to SciPy's two kinds of distribution, for marginals and for noise.

The classic kind, such as `scipy.stats.norm(0, 1)`, has `ppf` and `rvs`. The newer kind, such as
`scipy.stats.Normal()`, has `icdf` and `sample`, and does not survive plain pickling.
The quantile function of either is slow, so a marginal's goes through a `QuantileTable`.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from mixfast._core.sampling.quantile_table import QuantileTable
from mixfast._lib.checks import Floats
from mixfast._lib.text import briefly
from mixfast._storage.upgrades.unversioned import restore_pickled_normals


class Marginal(NamedTuple):
    """The functions of a continuous distribution that a copula chain needs."""

    quantile: Callable[[Floats], Floats]
    cdf: Callable[[Floats], Floats]
    survival: Callable[[Floats], Floats]
    support: tuple[float, float]


UNIFORM = Marginal(np.asarray, np.asarray, lambda x: 1 - x, (0.0, 1.0))


def marginal_of(law: Any) -> Marginal:
    """A user's marginal, checked. None stands for the uniform law on (0, 1)."""
    if law is None:
        return UNIFORM
    # By name, since SciPy does not export the newer base class.
    ancestors = {kind.__name__ for kind in type(getattr(law, "dist", law)).__mro__}
    if ancestors & {"rv_discrete", "DiscreteDistribution"}:
        raise ValueError(
            "marginal must be continuous: a discrete one lumps states together, which breaks "
            "the Markov property"
        )
    names = ("ppf", "cdf", "sf") if hasattr(law, "ppf") else ("icdf", "cdf", "ccdf")
    if isinstance(law, type) or not all(hasattr(law, name) for name in (*names, "support")):
        raise TypeError(
            f"marginal must be a continuous law such as scipy.stats.norm(0, 1), not {briefly(law)}"
        )
    if getattr(law, "numargs", 0):
        raise TypeError(f"marginal lacks its parameters; write {law.name}({law.shapes})")
    if not hasattr(law, "ppf"):
        restore_pickled_normals(law)
    quantile, cdf, survival = (getattr(law, name) for name in names)
    with np.errstate(all="ignore"):
        median = quantile(0.5)
    if np.ndim(median) > 0:
        raise ValueError("marginal must be one law, but its parameters are arrays")
    if not np.isfinite(median):
        raise ValueError(f"marginal has invalid parameters: its median is {median}")
    low, high = map(float, law.support())
    return Marginal(QuantileTable(quantile, low < 0 < high), cdf, survival, (low, high))


def moments_of(name: str, law: Any) -> tuple[float, float]:
    """The mean and the variance of any SciPy law of one variable. They may be infinite or NaN."""
    if getattr(law, "numargs", 0):
        raise TypeError(f"{name} lacks its parameters; write {law.name}({law.shapes})")
    if not hasattr(law, "rvs"):
        restore_pickled_normals(law)
    with np.errstate(all="ignore"):
        mean, variance = law.mean(), law.var() if hasattr(law, "rvs") else law.variance()
    if np.ndim(mean) > 0:
        raise ValueError(f"{name} must be one law, but its parameters are arrays")
    return float(mean), float(variance)


_NUMPY_SAMPLERS = {
    f"scipy.stats._continuous_distns.{family}_gen": name
    for family, name in [("norm", "standard_normal"), ("t", "standard_t"), ("laplace", "laplace")]
}


def draws_of(law: Any, n: int, rng: np.random.Generator) -> Floats:
    """Independent draws from any SciPy law of one variable."""
    if not hasattr(law, "rvs"):
        return np.asarray(law.sample(n, rng=rng), dtype=np.float64)
    # SciPy would round a discrete law, and wrap a circular one, after shifting and scaling it.
    family, shapes, loc, scale = _parts_of(law)
    # For these, SciPy only calls NumPy, after checks that take longer than a thousand draws.
    if name := _numpy_sampler(family):
        return getattr(rng, name)(**shapes, size=n) * scale + loc
    return np.asarray(family.rvs(**shapes, size=n, random_state=rng), np.float64) * scale + loc


def normal_parameters(law: Any) -> tuple[float, float] | None:
    """The loc and the scale of a `scipy.stats.norm`, and None for anything else."""
    is_normal = _numpy_sampler(getattr(law, "dist", law)) == "standard_normal"
    return _parts_of(law)[2:] if is_normal else None


def _parts_of(law: Any) -> tuple[Any, dict[str, Any], float, float]:
    """The family, the shapes, the loc and the scale of a classic law."""
    family, shapes = getattr(law, "dist", law), {}
    if family is not law:
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        shapes = dict(zip(names, law.args, strict=False)) | law.kwds
    loc, scale = shapes.pop("loc", 0.0), shapes.pop("scale", 1.0)
    return family, shapes, loc, scale


def _numpy_sampler(family: Any) -> str | None:
    return _NUMPY_SAMPLERS.get(f"{type(family).__module__}.{type(family).__name__}")


class PicklesDistributions:
    """A base for classes whose attributes may be SciPy laws, so that they pickle and copy."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: picklable(value) for name, value in vars(self).items()}

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate


def picklable(law: Any) -> Any:
    """What to pickle in place of a marginal, so that it loads as the same law."""
    return _Cloudpickled(law) if _is_new_style(law) else law


class _Cloudpickled:
    """A wrapper that unpickles as a newer SciPy law, whose lambdas need cloudpickle."""

    def __init__(self, law: Any) -> None:
        self._law = law

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                # Pickle calls Normal.__new__ without arguments, which makes a StandardNormal.
                if _is_new_style(value):
                    return object.__new__, (type(value),), vars(value)
                return super().reducer_override(value)

        Pickler(packed := io.BytesIO()).dump(self._law)
        return pickle.loads, (packed.getvalue(),)


def _is_new_style(value: Any) -> bool:
    return any(kind.__name__ == "_ProbabilityDistribution" for kind in type(value).__mro__)
