"""The inputs and the helpers of the rows in workloads.py.

Only the public API is used, and only inside functions, so that any revision can be measured.
Files are written to the current folder.
"""

import contextlib
import functools
import io
import runpy
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

import mixfast as mf

PREPARED = {}


def prepared(make):
    """Marks an input, which is made once and is not timed."""

    @functools.wraps(make)
    def input_once(*arguments):
        key = make, arguments
        if key not in PREPARED:
            PREPARED[key] = make(*arguments)
        return PREPARED[key]

    return input_once


# Learners


@prepared
def samples(n, dim=1, law="uniform"):
    rng = np.random.default_rng(0)
    x = rng.random((n, dim)) if law == "uniform" else rng.standard_t(3, (n, dim))
    if law == "64 states":
        x = x[np.arange(n) * 37 % min(n, 64)]
    return x.cumsum(axis=0) if law == "walk" else x, rng.normal(size=n)


def points(n, dim=1):
    return samples(n, dim)[0]


@prepared
def floats(n):
    return points(n)[:, 0].tolist()


@prepared
def records(n):
    return [{"a": a, "b": b} for a, b in points(n, 2).tolist()]


def learner(kernel=None, **options):
    return mf.KernelLearner(kernel or mf.kernels.RBF(0.1), n_threads=1, **options)


def learn(n, kernel=None, dim=1, law="uniform", **options):
    f = learner(kernel, domain=(0, 1) if law == "uniform" else None, **options)
    f.update(*samples(n, dim, law))
    return f


def evaluate_policy(n, kernel, **options):
    path, rewards = samples(n + 1)
    values = mf.KernelTD(kernel, discount=0.9, domain=(0, 1), n_threads=1, **options)
    values.update(path[:-1], rewards[:-1], path[1:])
    return values


def log_cosh():
    class LogCosh(mf.losses.Loss):
        def derivative(self, f, y):
            return np.tanh(f - y)

    return LogCosh()


def rational_quadratic(x, y):
    return 1 / (1 + sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T, strict=True)))


def bridge(x, y):
    return np.minimum(x, y.T) - x * y.T


def cosines(m):
    frequencies = np.arange(m)
    return mf.kernels.Features(lambda x: np.cos(x * frequencies), c_k=m**0.5)


def rls(n, **options):
    f = mf.KernelRLS(mf.kernels.RBF(0.3), **options)
    f.update(*samples(n, 4))
    return f


def one_by_one(model, inputs):
    for x in inputs:
        model.learn_one(x, 0.5)
    return model


@prepared
def trained(kind, n=3000):
    rbf = mf.kernels.RBF
    return {
        "spectral": lambda: learn(n),
        "direct": lambda: learn(n, method="direct"),
        "tree": lambda: learn(n, mf.kernels.Matern(0.1)),
        "tiled": lambda: learn(n, rbf(0.5), 1, "heavy tails", method="tiled"),
        "walk": lambda: learn(n, rbf(0.2), 2, "walk", method="tiled"),
        "td": lambda: evaluate_policy(n, rbf(0.1)),
        "intervals": lambda: learn(n, average=True, intervals=True),
        "TD intervals": lambda: evaluate_policy(n, rbf(0.1), average=True, intervals=True),
        "rls": lambda: rls(n, budget=min(n, 400)),
        "Forecaster": lambda: forecaster(n),
        "ForecasterSet": lambda: forecasters(n),
        "river": lambda: one_by_one(river_regressor(), records(300)),
        "river.Forecaster": lambda: river_forecaster(300),
    }[kind]()


def river_regressor():
    return import_module("mixfast.river").KernelRLSRegressor()


def estimator(name):
    return getattr(import_module("mixfast.sklearn"), name)()


@prepared
def fitted(name):
    return estimator(name).fit(*samples(1000, 2))


@prepared
def fitted_classifier():
    return estimator("OnlineKernelClassifier").fit(points(1000, 2), np.arange(1000) % 3)


@prepared
def saved(make, *arguments):
    path = f"saved-{len(PREPARED)}.npz"
    make(*arguments).save(path)
    return path


# Series


@prepared
def series(n):
    return np.random.default_rng(0).normal(size=n).cumsum()


@prepared
def frame(n, n_series):
    pd = import_module("pandas")
    values = series(n * n_series).reshape(n_series, n).T
    return pd.DataFrame(values, pd.date_range("2024-01-01", periods=n, freq="h"))


def forecaster(n, rows=None):
    """One that has learnt n values, `rows` at a time."""
    model = mf.Forecaster()
    for part in np.split(series(n), n // (rows or n)):
        model.update(part)
    return model


def forecasters(n_series):
    models = mf.ForecasterSet()
    models.update(frame(100, n_series), n_threads=1)
    return models


def river_forecaster(n):
    model = import_module("mixfast.river").Forecaster()
    for y in series(n).tolist():
        model.learn_one(y)
    return model


# Dependent data


def chain(copula=None, marginal=None):
    """`marginal` is the name of a SciPy distribution, and its parameters."""
    law = marginal and getattr(import_module("scipy.stats"), marginal[0])(*marginal[1:])
    return mf.CopulaChain(copula or mf.copulas.Frank(5), law)


def draw(n, source=None, n_chains=None, marginal=None):
    source = source if hasattr(source, "sample") else chain(source, marginal)
    return source.sample(n, n_chains=n_chains, rng=0, n_threads=1)


@prepared
def path(n):
    return draw(n)


@prepared
def band(n):
    """The doubly stochastic matrix of a lazy walk on n states."""
    matrix = (np.eye(n, k=-1) + np.eye(n) + np.eye(n, k=1)) / 3
    matrix[[0, -1], [0, -1]] += 1 / 3
    return matrix


def finite(n=3):
    return mf.FiniteChain(band(n), np.linspace(0, 1, n))


def mixture():
    parts = [mf.copulas.Frank(5), mf.copulas.Clayton(2).rotate(90)]
    return mf.copulas.Mixture(parts, [0.5, 0.5])


def users_copula():
    class Users(mf.copulas.Copula):
        """FGM(0.5)."""

        def cdf(self, u, v):
            return u * v * (1 + (1 - u) * (1 - v) / 2)

        def h(self, u, v):
            return v * (1 + (0.5 - u) * (1 - v))

        def hinv(self, u, p):
            return 2 * p / (1.5 - u + np.sqrt((1.5 - u) ** 2 - 4 * (0.5 - u) * p))

    return Users()


def closed_forms():
    c = mf.copulas
    return c.Clayton(2), c.Frank(5), c.Gumbel(2), c.Joe(2), c.AliMikhailHaq(0.7), c.Plackett(9)


def pairs(n):
    return points(n, 2).T


def dynamics(x):
    return 0.9 * np.sin(2 * x)


def untraceable(x):
    return np.interp(x, [-2, 0, 2], [0.5, -0.5, 0.5])


def circling(n, rng, state):
    angles = (state or 0) + rng.normal(size=n).cumsum()
    return np.cos(angles), angles[-1]


# Simulations and theory


def problem(inputs=None, target=None):
    return mf.Problem(inputs or chain(), target or mf.targets.sine, noise=0.3, bound=1)


def labels():
    return mf.Problem(chain(), mf.targets.sine, response=lambda f, rng: rng.logistic(f) > 0)


def rewards(states):
    return mf.Problem.policy_evaluation(states, mf.targets.sine, 0.9)


def five_series():
    A = 0.9 * np.roll(np.eye(5), 1, axis=0)
    return mf.Problem.autoregression(lambda x: x @ A.T, n_series=5, held_out=2**14)


def on_chains(dim):
    return problem([chain() for _ in range(dim)], lambda x: np.sin(2 * np.pi * x.mean(axis=1)))


def autoregression():
    return mf.Problem.autoregression(dynamics)


def simulate(t, n_runs=1, on=None, kernel=None, **options):
    f = kernel if hasattr(kernel, "update") else learner(kernel)
    return mf.simulate(on or problem(), f, t, n_runs=n_runs, rng=0, n_threads=1, **options)


def axes(size):
    return {"lam": np.logspace(-3, -1, size), "theta": np.linspace(0.55, 0.95, size)}


def sweep(t, kernel=None, size=8):
    shared, (lams, thetas) = problem(), axes(size).values()
    cases = {(a, b): (shared, learner(kernel, lam=a, theta=b)) for a in lams for b in thetas}
    return mf.sweep(cases, t, n_runs=4, rng=0, n_threads=1)


def sweep_grid(t, size=8):
    def make(**options):
        return problem(), learner(**options)

    return mf.sweep(make, t, grid=axes(size), n_runs=4, rng=0, n_threads=1)


@prepared
def result(n_runs):
    return simulate(100, n_runs)


@prepared
def results(n_cases, with_axes=False):
    size = round(n_cases**0.5)
    return sweep_grid(100, size) if with_axes else sweep(100, size=size)


def new_figure():
    return import_module("matplotlib.figure").Figure()


def experiment(inputs=None):
    return problem(inputs), learner(mf.kernels.RBF(0.2), lam=0.1)


@prepared
def solution():
    return problem().solve(mf.kernels.RBF(0.1), 0.01)


@prepared
def spectrum():
    return problem().spectrum(mf.kernels.RBF(0.1))


@prepared
def source_target():
    return spectrum().source_target(1)


@prepared
def quadratics(n_states, dim=5):
    """A and B for the gradients A[z] w - B[z]."""
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(n_states, dim, dim))
    return roots @ roots.mT + np.eye(dim), rng.normal(size=(n_states, dim))


@prepared
def states(n):
    return np.random.default_rng(0).integers(3, size=n)


# Commands

FLAGS = "--copula frank(5) --kernel rbf(0.2) --lam 0.1 --noise 0.3"


def command(line):
    """Run it in this process, so that starting Python is not timed."""
    before, sys.argv, said = sys.argv, ["mixfast", *line.split()], io.StringIO()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
            runpy.run_module("mixfast", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(said.getvalue()) from None
    finally:
        sys.argv = before


@prepared
def table(n):
    np.savetxt(name := f"{n}.csv", series(n), "%.6f", header="y", comments="")
    return name


@prepared
def study(t):
    Path(name := f"{t}.toml").write_text(f"t = {t}\nruns = 4\nseed = 0\nlam = [0.1, 0.01]\n")
    return name


@prepared
def model_file():
    command(f"fit {table(300)} --target y --lags 2 --save model.npz")
    return "model.npz"
