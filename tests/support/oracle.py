"""The textbook loop and the kernels' formulas, sharing no code with mixfast."""

import math
from dataclasses import dataclass

import mpmath
import numpy as np
from scipy import special

from mixfast import kernels


def distances(x, centres, length_scale):
    return np.sqrt((((x[:, None] - centres) / length_scale) ** 2).sum(axis=2))


def bernoulli(k, x):
    numbers = [float(mpmath.bernoulli(j)) for j in range(k + 1)]
    return np.polyval([math.comb(k, j) * b for j, b in enumerate(numbers)], x)


def value_at(sequence, t):
    """Of a number or a Power."""
    return sequence if np.isscalar(sequence) else sequence.a / (t + sequence.shift) ** sequence.p


def gram(kernel, x, centres):
    x, centres = (np.reshape(points, (len(points), -1)) for points in (x, centres))
    match kernel:
        case kernels.RBF():
            return np.exp(-0.5 * distances(x, centres, kernel.length_scale) ** 2)
        case kernels.Matern():
            r = np.sqrt(2 * kernel.nu) * distances(x, centres, kernel.length_scale)
            if kernel.nu not in (0.5, 1.5, 2.5):
                z, nu = np.maximum(r, 1e-30), kernel.nu
                values = 2 * (z / 2) ** nu * special.kv(nu, z) / math.gamma(nu)
                return np.where(r > 0, values, 1)
            return {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r * r / 3}[kernel.nu] * np.exp(-r)
        case kernels.Sobolev():
            return (1 + np.minimum(x[:, None], centres)).prod(axis=2)
        case kernels.Polynomial():
            return (kernel.coef0 + x @ centres.T) ** kernel.degree
        case kernels.Linear():
            return x @ centres.T
        case kernels.PeriodicSpline(order=m):
            values = bernoulli(2 * m, (x[:, None] - centres) % 1) / math.factorial(2 * m)
            return ((-1) ** (m - 1) * values).prod(axis=2)
        case kernels.Constant():
            return np.full((len(x), len(centres)), kernel.value)
        case kernels.Features():
            return np.inner(*(kernel.phi(each).reshape(len(each), -1) for each in (x, centres)))
        case kernels.Custom():
            return kernel.function(x, centres)
        case kernels.Kernel(factor=factor):
            return factor * gram(kernel.kernel, x, centres)
    combine = {"Sum": np.add, "Product": np.multiply}[type(kernel).__name__]
    return combine(gram(kernel.left, x, centres), gram(kernel.right, x, centres))


@dataclass
class Expansion:
    kernel: kernels.Kernel
    centres: np.ndarray
    coefficients: np.ndarray
    predictions: np.ndarray | None = None

    def predict(self, x):
        return gram(self.kernel, x, self.centres) @ self.coefficients

    def norm(self):
        return np.sqrt(np.sum(self.coefficients * self.predict(self.centres)))


def textbook(
    kernel,
    x,
    y,
    *,
    lam=0.01,
    gamma=None,
    theta=0.75,
    step=1.0,
    t0=1.0,
    domain=(0, 1),
    average=False,
    initial=None,
):
    x = np.reshape(x, (len(x), -1))
    corner = np.maximum(*(np.abs(np.broadcast_to(side, (1, x.shape[1]))) for side in domain))
    eta = value_at(lam, 1) + gram(kernel, corner, corner)[0, 0]
    first, start = initial or (x[:0], [])
    centres = np.concatenate([np.reshape(first, (-1, x.shape[1])), x])
    a = np.concatenate([start, np.zeros(len(x))])
    total, n_summed, predictions = a.copy(), 1, np.empty(len(x))
    for i, k in enumerate(range(len(start), len(a))):
        row = gram(kernel, x[i : i + 1], centres[: k + 1])[0]
        value = row @ a[: k + 1]
        predictions[i] = row @ total[: k + 1] / n_summed if average else value
        size = value_at(gamma, i + 1) if gamma else step / (eta * (1 + i / t0) ** theta)
        a *= 1 - size * value_at(lam, i + 1)
        a[k] = size * (y[i] - value)
        # `a` is now f_(i + 2).
        total, n_summed = (total + a, n_summed + 1) if i + 2 > average else (a.copy(), 1)
    return Expansion(kernel, centres, total / n_summed if average else a, predictions)


def any_rule(
    kernel, x, y, derivative, gamma, lam, weights=None, batch=1, x_next=None, discount=0, average=0
):
    """The predictions, the last iterate and the function that predicts. y has the shape (n, k)."""
    matrix = gram(kernel, x, x)
    ahead = 0 * matrix if x_next is None else gram(kernel, x_next, x)
    weights = np.ones(len(x)) if weights is None else weights
    a, predictions = np.zeros(y.shape), np.empty(y.shape)
    total, n_summed = a.copy(), 1
    for k, first in enumerate(range(0, len(x), batch), 1):
        own = slice(first, first + batch)
        predictions[own] = matrix[own] @ (total / n_summed if average else a)
        if first + batch > len(x):
            break
        slopes = derivative(matrix[own] @ a, y[own] + discount * ahead[own] @ a)
        a *= 1 - value_at(gamma, k) * value_at(lam, k)
        a[own] -= value_at(gamma, k) * weights[own, None] * slopes / batch
        # `a` is now f_t for t from first + batch + 1 to first + 2 batch.
        is_later = first + batch + 1 > average
        total, n_summed = (total + a, n_summed + 1) if is_later else (a.copy(), 1)
    return predictions, *(Expansion(kernel, x, c) for c in (a, total / n_summed if average else a))


def sample(n, dim=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, dim))
    return x, np.sin(6 * x.sum(axis=1)) + rng.uniform(-0.3, 0.3, n)


def assert_close(got, expected, within):
    np.testing.assert_allclose(got, expected, rtol=0, atol=within, equal_nan=False)


def assert_same_result(got, expected):
    """A target is known by its values, so its name may differ."""
    for name, value in vars(expected).items():
        found = getattr(got, name)
        if name == "settings":
            found = found | {"target": value["target"]}
        np.testing.assert_equal(found, value, err_msg=name)
