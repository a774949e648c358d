"""The learner's recursion in other tools. Each loop returns the prediction before each step."""

import numpy as np

LAM, THETA = 0.01, 0.75


def sample(n, dim=1):
    rng = np.random.default_rng(0)
    x = rng.random((n, dim))
    return x, np.sin(2 * np.pi * x.mean(axis=1)) + rng.uniform(-0.3, 0.3, n)


def step_sizes(n):
    return 1 / ((LAM + 1) * np.arange(1, n + 1) ** THETA)


def numpy_loop(x, y, length):
    a, predictions = np.zeros(len(y)), np.empty(len(y))
    for t, gamma in enumerate(step_sizes(len(y))):
        difference = x[:t] - x[t]
        squared = np.einsum("ij,ij->i", difference, difference)
        predictions[t] = a[:t] @ np.exp(squared * (-0.5 / length**2))
        a[:t] *= 1 - gamma * LAM
        a[t] = gamma * (y[t] - predictions[t])
    return predictions


def make_numba_linear():
    """The loop for a linear kernel, on its weights. It returns them too, and checks no input."""
    import numba

    @numba.njit(fastmath=True)
    def loop(x, y, eta):
        w, predictions = np.zeros(x.shape[1]), np.empty(len(y))
        for t in range(len(y)):
            value = 0.0
            for j in range(len(w)):
                value += w[j] * x[t, j]
            gamma = 1 / (eta * (t + 1) ** THETA)
            for j in range(len(w)):
                w[j] = (1 - gamma * LAM) * w[j] + gamma * (y[t] - value) * x[t, j]
            predictions[t] = value
        return predictions, w

    return loop


def make_feature_loop():
    """loop(phi, x, y, eta) for a feature map, which gets `chunk` rows at a time."""
    import numba

    @numba.njit(fastmath=True)
    def steps(rows, y, gammas, w, predictions):
        for t in range(len(y)):
            value = 0.0
            for j in range(len(w)):
                value += w[j] * rows[t, j]
            shrink, amount = 1 - gammas[t] * LAM, gammas[t] * (y[t] - value)
            for j in range(len(w)):
                w[j] = shrink * w[j] + amount * rows[t, j]
            predictions[t] = value

    def loop(phi, x, y, eta=1 + LAM, chunk=2048):
        w, predictions = np.zeros(phi(x[:1]).shape[1]), np.empty(len(y))
        gammas = step_sizes(len(y)) * ((1 + LAM) / eta)
        for start in range(0, len(y), chunk):
            part = slice(start, start + chunk)
            steps(phi(x[part]), y[part], gammas[part], w, predictions[part])
        return predictions

    return loop


def nystroem_features(kernel, error=1e-13):
    """The map X -> K(X, Z) @ N, on the fewest greedy pivots Z of [0, 1] that give K so closely."""
    from scipy import linalg

    grid = (1 - np.cos(np.linspace(0, np.pi, 601)))[:, None] / 2
    factor, order, rank, _ = linalg.lapack.dpstrf(kernel(grid, grid), tol=error, lower=1)
    pivots = grid[order[:rank] - 1]
    normaliser = linalg.solve_triangular(factor[:rank, :rank], np.eye(rank), lower=True).T
    return lambda x: kernel(x, pivots) @ normaliser


def make_numba_approximation():
    """Linear stochastic approximation with the steps a t^-p, and the mean of its iterates."""
    import numba

    @numba.njit(fastmath=True)
    def loop(A, B, states, a, p):
        dim = B.shape[1]
        w, total, gradient = np.zeros(dim), np.zeros(dim), np.empty(dim)
        for t, z in enumerate(states):
            gamma = a * (t + 1.0) ** -p if p else a
            for i in range(dim):
                value = B[z, i]
                for j in range(dim):
                    value += A[z, i, j] * w[j]
                gradient[i] = value
            for i in range(dim):
                w[i] -= gamma * gradient[i]
                total[i] += w[i]
        return total / (len(states) + 1)

    return loop


def make_numba_loop(dim):
    """A tuned loop: the dimension is a compile-time constant, and shrinking changes one scalar."""
    import numba

    @numba.njit(fastmath=True)
    def loop(x, y, length):
        a, predictions = np.zeros(len(y)), np.empty(len(y))
        scale, rate = 1.0, -0.5 / length**2
        for t in range(len(y)):
            total = 0.0
            for i in range(t):
                squared = 0.0
                for j in range(dim):
                    squared += (x[i, j] - x[t, j]) ** 2
                total += a[i] * np.exp(rate * squared)
            predictions[t] = scale * total
            gamma = 1 / ((LAM + 1) * (t + 1) ** THETA)
            scale *= 1 - gamma * LAM
            a[t] = gamma * (y[t] - predictions[t]) / scale
        return predictions

    return loop


def make_jax_scan(pieces=16):
    """A scan needs fixed shapes, so it runs in pieces, each over only the centres up to its end."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp

    @jax.jit
    def scan(a, centres, steps, rate):
        def step(a, inputs):
            t, x, y, gamma = inputs
            squared = sum((column - value) ** 2 for column, value in zip(centres, x, strict=True))
            prediction = a @ jnp.exp(rate * squared)
            return (a * (1 - gamma * LAM)).at[t].set(gamma * (y - prediction)), prediction

        return jax.lax.scan(step, a, steps)

    def run(x, y, length):
        a, predictions, gammas = np.zeros(0), [], step_sizes(len(y))
        for t in np.array_split(np.arange(len(y)), pieces):
            a = np.concatenate([a, np.zeros(len(t))])
            a, part = scan(a, tuple(x[: len(a)].T), (t, x[t], y[t], gammas[t]), -0.5 / length**2)
            predictions.append(part)
        return np.concatenate(predictions)

    return run
