"""The numba loops that a researcher would write in place of `simulate` and `sweep`.

They serve one problem: the chain is Frank(5), the target sin(2 pi x), and the noise uniform on
(-0.3, 0.3). The kernel is RBF(0.1) on [0, 1], as a Fourier series that is within 1e-12 of it. The
innermost loops go over the runs, or over the cases of a sweep, so that they vectorise.
"""

import numpy as np
from numba import njit

LENGTH, FRANK, REACH = 0.1, 5.0, np.sqrt(-2 * np.log(1e-12))
PERIOD = 1 + REACH * LENGTH
OMEGA = 2 * np.pi / PERIOD
ORDERS = np.arange(int(REACH / LENGTH / OMEGA) + 1)
SPECTRUM = LENGTH * np.sqrt(2 * np.pi) / PERIOD * np.exp(-0.5 * (ORDERS * OMEGA * LENGTH) ** 2)
SPECTRUM[1:] *= 2
NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)
NODES, WEIGHTS = (NODES + 1) / 2, WEIGHTS / 2
TARGET = np.sin(2 * np.pi * NODES)[:, None]
compiled = njit(fastmath=True, error_model="numpy")


@compiled
def frank_steps(p, state):
    """Overwrite the uniforms p with exp(-FRANK x), for one chain in each column."""
    q = np.expm1(-FRANK)
    for i in range(len(p)):
        for r in range(len(state)):
            state[r] = p[i, r] = 1 + p[i, r] * q / (p[i, r] + (1 - p[i, r]) * state[r])


def samples(n, state, rng):
    p = rng.random((n, len(state)))
    frank_steps(p, state)
    x = np.log(p) / -FRANK
    return x, np.sin(2 * np.pi * x) + rng.uniform(-0.3, 0.3, x.shape)


@compiled
def learn_runs(cosine, sine, y, gamma, lam, A, B):
    """A and B have the coefficients of the cosines and the sines, with a column for each run."""
    n_orders, n_runs = A.shape
    C, S, f = np.ones(A.shape), np.zeros(A.shape), np.empty(n_runs)
    for i in range(len(y)):
        c, s = cosine[i], sine[i]
        for r in range(n_runs):
            f[r] = A[0, r]
        for k in range(1, n_orders):
            c0, s0, c1, s1, a, b = C[k - 1], S[k - 1], C[k], S[k], A[k], B[k]
            for r in range(n_runs):
                u, v = c0[r] * c[r] - s0[r] * s[r], s0[r] * c[r] + c0[r] * s[r]
                c1[r], s1[r] = u, v
                f[r] += a[r] * u + b[r] * v
        g = gamma[i]
        keep = 1 - g * lam
        for r in range(n_runs):
            f[r] = g * (y[i, r] - f[r])
        for k in range(n_orders):
            mu, c1, s1, a, b = SPECTRUM[k], C[k], S[k], A[k], B[k]
            for r in range(n_runs):
                amount = mu * f[r]
                a[r] = keep * a[r] + amount * c1[r]
                b[r] = keep * b[r] + amount * s1[r]


def simulate(times, n_runs, lam=0.01, theta=0.75):
    """`error_total` as (times, runs), and the last iterates as (nodes, runs)."""
    rng, t, errors = np.random.default_rng(0), 1, []
    A, B = np.zeros((2, len(ORDERS), n_runs))
    state, phase = np.exp(-FRANK * rng.random(n_runs)), np.outer(NODES, OMEGA * ORDERS)
    cosines, sines = np.cos(phase), np.sin(phase)
    for stop in times:
        while t < stop:
            x, y = samples(min(256, stop - t), state, rng)
            gamma = np.arange(t, t + len(y)) ** -theta / (1 + lam)
            learn_runs(np.cos(OMEGA * x), np.sin(OMEGA * x), y, gamma, lam, A, B)
            t += len(y)
        values = cosines @ A + sines @ B
        errors.append(np.sqrt(WEIGHTS @ (values - TARGET) ** 2))
    return np.array(errors), values


@compiled
def features(x):
    table, roots = np.empty((len(x), 2 * len(ORDERS))), np.sqrt(SPECTRUM)
    for i in range(len(x)):
        turn, z = np.exp(1j * OMEGA * x[i]), 1 + 0j
        for k in range(len(ORDERS)):
            table[i, 2 * k], table[i, 2 * k + 1] = roots[k] * z.real, roots[k] * z.imag
            z *= turn
    return table


@compiled
def learn_cases(table, y, gamma, lam, W):
    """W has a column of weights for each case."""
    n_features, n_cases = W.shape
    f, keep = np.empty(n_cases), np.empty(n_cases)
    for i in range(len(y)):
        f[:] = 0
        for k in range(n_features):
            value, w = table[i, k], W[k]
            for r in range(n_cases):
                f[r] += value * w[r]
        for r in range(n_cases):
            f[r], keep[r] = gamma[i, r] * (y[i] - f[r]), 1 - gamma[i, r] * lam[r]
        for k in range(n_features):
            value, w = table[i, k], W[k]
            for r in range(n_cases):
                w[r] = keep[r] * w[r] + value * f[r]


def sweep(lams, thetas, times, n_runs):
    """`error_total` as (times, runs, cases), and the last iterates as (runs, nodes, cases)."""
    rng, t, errors, lam = np.random.default_rng(0), 1, [], np.repeat(lams, len(thetas))
    W, at_nodes = np.zeros((n_runs, 2 * len(ORDERS), len(lam))), features(NODES)
    state = np.exp(-FRANK * rng.random(n_runs))
    for stop in times:
        while t < stop:
            x, y = samples(min(512, stop - t), state, rng)
            gamma = np.tile(np.arange(t, t + len(y))[:, None] ** -thetas, len(lams)) / (1 + lam)
            for r in range(n_runs):
                learn_cases(features(x[:, r].copy()), y[:, r].copy(), gamma, lam, W[r])
            t += len(y)
        values = at_nodes @ W
        errors.append(np.sqrt(WEIGHTS @ (values - TARGET) ** 2))
    return np.array(errors), values
