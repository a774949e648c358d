"""The workloads of `make bench-check`. Run as a script, it times each one named on its input.

Each public call that does real work has a row here, or a group of rows. A row has one or more
sizes, and a function that makes the call at a size. A small size shows the cost of set-up. A large
one takes some tens of milliseconds where it can, so that both builds see the same load on a busy
machine. tests/project/test_workloads.py checks that no call is left out.
"""

# A row stays on one line.
# ruff: noqa: E501

import functools
import sys
import time
import warnings

import jobs as j
import numpy as np
from jobs import command, draw, learn, pairs, points, samples, simulate, trained

import mixfast as mf
from mixfast import copulas as c
from mixfast import kernels as k

# A shorter workload is repeated for this many seconds.
SHORTEST = 0.003
CACHED = type(functools.cache(abs))
K, M = 10**3, 10**6


def estimator_rows(name, n):
    rows = {
        "fit": (30, n, lambda n: j.estimator(name).fit(*samples(n, 2))),
        "partial_fit": (30, n, lambda n: j.estimator(name).partial_fit(*samples(n, 2))),
        "predict": (1, n, lambda n: j.fitted(name).predict(points(n, 2))),
        "score": (2, n, lambda n: j.fitted(name).score(*samples(n, 2))),
    }
    return {f"sklearn.{name}.{method}": row for method, row in rows.items()}


def classifier_rows(n):
    def labelled(n):
        return points(n, 2), np.arange(n) % 3

    def new():
        return j.estimator("OnlineKernelClassifier")

    def using(method):
        return 1, n, lambda n: getattr(j.fitted_classifier(), method)(points(n, 2))

    rows = {
        "fit": (30, n, lambda n: new().fit(*labelled(n))),
        "partial_fit": (30, n, lambda n: new().partial_fit(*labelled(n), range(3))),
        "score": (2, n, lambda n: j.fitted_classifier().score(*labelled(n))),
    }
    methods = "decision_function", "predict", "predict_proba", "predict_log_proba"
    rows |= {method: using(method) for method in methods}
    return {f"sklearn.OnlineKernelClassifier.{method}": row for method, row in rows.items()}


def formula_rows(method, n_elliptical):
    def at(n, *copulas):
        return [getattr(copula, method)(*pairs(n)) for copula in copulas]

    return {
        "Gaussian": (1, n_elliptical, lambda n: at(n, c.Gaussian(0.7))),
        "StudentT": (1, n_elliptical, lambda n: at(n, c.StudentT(0.7, 4))),
        "closed forms": (1, 10 * K, lambda n: at(n, *j.closed_forms())),
    }


def bound_rows(name, **constants):
    def call(method, at):
        setting, mixing = getattr(mf.bounds, name)(**constants), mf.mixing.Envelope(1, 0.5, "phi")
        return getattr(setting, method)(at, theta=0.75, mixing=mixing, init_distance=1)

    return {
        f"bounds.{name}.proven": (10, M, lambda t: call("proven", t)),
        f"bounds.{name}.steps_needed": {
            "1 / error": (1, 100, lambda n: call("steps_needed", 1 / n))
        },
    }


def target_row(name):
    return 1, M, lambda n: getattr(mf.targets, name)(points(n)[:, 0])


# fmt: off
TABLE = {
    "KernelLearner.update": {
        "direct, d = 1": (100, 8 * K, lambda n: learn(n, method="direct")),
        "direct, d = 8": (6 * K, lambda n: learn(n, k.RBF(1), 8)),
        "direct, any nu": (100, 5 * K, lambda n: learn(n, k.Matern(0.2, 0.8), 2, method="direct")),
        "direct, product": (100, 5 * K, lambda n: learn(n, k.Matern(0.2) * k.RBF(1), 2, method="direct")),
        "budget, d = 8": (3 * K, lambda n: learn(n, k.RBF(1), 8, budget=100)),
        "budget, d = 12": (4 * K, lambda n: learn(n, k.RBF(1), 12, budget=200)),
        "spectral, d = 1": (100, M, learn),
        "spectral, d = 2": (100, 100 * K, lambda n: learn(n, k.RBF(0.2), 2)),
        "spectral, d = 3": (20 * K, lambda n: learn(n, k.RBF(0.2), 3)),
        "spectral, d = 4": (20 * K, lambda n: learn(n, k.RBF(0.5), 4)),
        "spectral, d = 8": (100, 20 * K, lambda n: learn(n, k.RBF(2), 8)),
        "50 learners, d = 2": (100, lambda n: [learn(n, k.RBF(0.2), 2) for _ in range(50)]),
        "50 learners, d = 8": (100, lambda n: [learn(n, k.RBF(2), 8) for _ in range(50)]),
        "windows, d = 2": (50 * K, lambda n: learn(n, k.RBF(0.02), 2)),
        "averaged": (500 * K, lambda n: learn(n, average=True)),
        "Linear, d = 100": (100, 30 * K, lambda n: learn(n, k.Linear(), 100)),
        "Polynomial, d = 3": (100 * K, lambda n: learn(n, k.Polynomial(3), 3)),
        "Features, m = 3": (100, 500 * K, lambda n: learn(n, j.cosines(3))),
        "Features, m = 100": (20 * K, lambda n: learn(n, j.cosines(100))),
        "tabulated": (300 * K, lambda n: learn(n, j.rational_quadratic)),
        "Nystroem, d = 2": (10 * K, lambda n: learn(n, j.rational_quadratic, 2)),
        "multipole, any nu": (K, 50 * K, lambda n: learn(n, k.Matern(0.2, 0.8))),
        "multipole, user's kernel": (K, 20 * K, lambda n: learn(n, j.bridge)),
        "multipole, d = 2": (50 * K, lambda n: learn(n, k.Matern(0.2), 2)),
        "multipole, Sobolev, d = 2": (50 * K, lambda n: learn(n, k.Sobolev(), 2)),
        "box, d = 3": (K, 100 * K, lambda n: learn(n, k.RBF(8), 3, "heavy tails")),
        "tiled, d = 1": (300 * K, lambda n: learn(n, k.RBF(0.5), 1, "heavy tails")),
        "tiled, d = 2": (100, 20 * K, lambda n: learn(n, k.RBF(0.5), 2, "heavy tails")),
        "tiled, walk": (20 * K, lambda n: learn(n, k.RBF(0.2), 2, "walk")),
        "tree, Matern 1.5": (100, 100 * K, 10 * M, lambda n: learn(n, k.Matern(0.1))),
        "tree, Matern 2.5": (300 * K, 10 * M, lambda n: learn(n, k.Matern(0.1, 2.5))),
        "with intervals": (M, lambda n: learn(n, average=True, intervals=True)),
        "tree, Sobolev": (100 * K, lambda n: learn(n, k.Sobolev())),
        "PeriodicSpline": (50 * K, lambda n: learn(n, k.PeriodicSpline(2))),
        "sum, RBF + Matern": (100, 100 * K, lambda n: learn(n, k.RBF(0.1) + k.Matern(0.2))),
        "sum, two tiled": (100 * K, lambda n: learn(n, 1 + k.RBF(0.5) + k.RBF(2), 1, "heavy tails")),
        "repeats, d = 6": (200 * K, lambda n: learn(n, k.Matern(1), 6, "64 states")),
        "budget, user's kernel": (K, lambda n: learn(n, lambda a, b: k.RBF(1)(a, b), 8, budget=100)),
        "logistic loss": (300 * K, lambda n: j.learner(domain=(0, 1), loss=mf.losses.Logistic()).update(points(n), np.ones(n))),
        "user's loss": (K, lambda n: learn(n, loss=j.log_cosh())),
        "weights": (300 * K, lambda n: j.learner(domain=(0, 1)).update(*samples(n), 0.5)),
        "batches": (300 * K, lambda n: learn(n, batch=10)),
        "eight outputs": (100 * K, lambda n: j.learner(domain=(0, 1)).update(points(n), points(n, 8))),
    },
    "KernelTD.update": {
        "spectral": (10, 300 * K, lambda n: j.evaluate_policy(n, k.RBF(0.1))),
        "tree": (100 * K, lambda n: j.evaluate_policy(n, k.Matern(0.1))),
    },
    "KernelTD.learn_one": (10, 30 * K, lambda n: [*map(j.evaluate_policy(1, k.RBF(0.1)).learn_one, *[j.floats(n)] * 3)]),
    "KernelTD.predict": (1, M, lambda n: trained("td").predict(points(n))),
    "KernelTD.norm": (10, 100 * K, lambda n: trained("td", n).norm()),
    "KernelTD.save": (10, 100 * K, lambda n: trained("td", n).save("out.npz")),
    "KernelLearner.learn_one": (10, 30 * K, lambda n: j.one_by_one(j.learner(domain=(0, 1)), j.floats(n))),
    "KernelLearner.predict": {
        "spectral": (1, M, lambda n: trained("spectral").predict(points(n))),
        "direct": (1, 10 * K, lambda n: trained("direct").predict(points(n))),
        "tree": (1, 100 * K, lambda n: trained("tree").predict(points(n))),
        "tiled": (1, 300 * K, lambda n: trained("tiled").predict(points(n))),
    },
    "KernelLearner.confidence_interval": (1, 100 * K, lambda n: trained("intervals", 100 * K).confidence_interval(points(n))),
    "KernelTD.confidence_interval": (1, 100 * K, lambda n: trained("TD intervals", 100 * K).confidence_interval(points(n))),
    "KernelLearner.norm": (10, 10 * K, lambda n: trained("walk", n).norm()),
    "KernelLearner.save": (10, 100 * K, lambda n: trained("tree", n).save("out.npz")),
    "KernelRLS.update": {
        "at the budget": (10, 5 * K, j.rls),
        "no budget": (1500, lambda n: j.rls(n, budget=None)),
        "forgetting": (2 * K, lambda n: j.rls(n, forget=0.99)),
    },
    "KernelRLS.learn_one": (10, 500, lambda n: j.one_by_one(mf.KernelRLS(k.RBF(0.3)), points(n, 4))),
    "KernelRLS.predict": {
        "mean": (1, 30 * K, lambda n: trained("rls").predict(points(n, 4))),
        "with std": (1, K, lambda n: trained("rls").predict(points(n, 4), return_std=True)),
    },
    "KernelRLS.save": (10, 3 * K, lambda n: trained("rls", n).save("out.npz")),
    "kernels.Kernel.__call__": (1, 500, lambda n: [f(points(n, 2)) for f in (k.RBF(1), k.Matern(1), k.Polynomial(3))]),
    "load": {
        "learner": (10, 100 * K, lambda n: mf.load(j.saved(trained, "tree", n))),
        "Forecaster": (3 * K, lambda n: mf.load(j.saved(trained, "Forecaster", n))),
        "result": (2, K, lambda n: mf.load(j.saved(j.result, n))),
        "Sweep": (16, lambda n: mf.load(j.saved(j.results, n, True))),
    },
    **estimator_rows("OnlineKernelRegressor", 5 * K),
    **classifier_rows(10 * K),
    **estimator_rows("KernelRLSRegressor", 5 * K),
    "river.KernelRLSRegressor.learn_one": (10, 300, lambda n: j.one_by_one(j.river_regressor(), j.records(n))),
    "river.KernelRLSRegressor.predict_one": (1, K, lambda n: [*map(trained("river").predict_one, j.records(n))]),
    "river.Forecaster.learn_one": (10, 300, j.river_forecaster),
    "river.Forecaster.forecast": (1, 100, lambda n: trained("river.Forecaster").forecast(n)),

    "Forecaster.update": {
        "array": (30, 3 * K, j.forecaster),
        "a row at a time": (300, lambda n: j.forecaster(n, rows=1)),
        "pandas": (30, 3 * K, lambda n: mf.Forecaster().update(j.frame(n, 1)[0])),
    },
    "Forecaster.predict": (1, 500, lambda n: trained("Forecaster").predict(n)),
    "Forecaster.save": (30, 3 * K, lambda n: trained("Forecaster", n).save("out.npz")),
    "ForecasterSet.update": (2, 20, j.forecasters),
    "ForecasterSet.predict": (2, 50, lambda n: trained("ForecasterSet", n).predict(12)),
    "ForecasterSet.save": (2, 20, lambda n: trained("ForecasterSet", n).save("out.npz")),
    "backtest": (100, K, lambda n: mf.backtest(mf.Forecaster(), j.series(n), horizon=12)),
    "backtest_chunks": (200, 2 * K, lambda n: [*mf.backtest_chunks(mf.Forecaster(), j.series(n).reshape(-1, 100))]),

    "CopulaChain.sample": {
        "Independence": (3 * M, lambda n: draw(n, c.Independence())),
        "Gaussian": (10, M, lambda n: draw(n, c.Gaussian(0.7))),
        "StudentT": (10, 300 * K, lambda n: draw(n, c.StudentT(0.7, 4))),
        "Clayton": (2 * M, lambda n: draw(n, c.Clayton(2))),
        "Gumbel": (300 * K, lambda n: draw(n, c.Gumbel(2))),
        "Frank": (10, 2 * M, draw),
        "Joe": (50 * K, lambda n: draw(n, c.Joe(2))),
        "AliMikhailHaq": (600 * K, lambda n: draw(n, c.AliMikhailHaq(0.7))),
        "FGM": (600 * K, lambda n: draw(n, c.FGM(0.7))),
        "Plackett": (500 * K, lambda n: draw(n, c.Plackett(9))),
        "Frechet": (M, lambda n: draw(n, c.Frechet(0.4, 0.2))),
        "MarshallOlkin": (300 * K, lambda n: draw(n, c.MarshallOlkin(0.3, 0.6))),
        "Checkerboard": (600 * K, lambda n: draw(n, c.Checkerboard(j.band(3)))),
        "Mixture": (200 * K, lambda n: draw(n, j.mixture())),
        "thinned by 10": (10, 100 * K, lambda n: draw(n, j.chain().thin(10))),
        "beta marginal": (10, 300 * K, lambda n: draw(n, marginal=("beta", 2, 5))),
        "gamma marginal": (300 * K, lambda n: draw(n, marginal=("gamma", 2))),
        "t marginal": (300 * K, lambda n: draw(n, marginal=("t", 5))),
        "100 chains, Frank": (20 * K, lambda n: draw(n, None, 100)),
        "100 chains, Gumbel": (3 * K, lambda n: draw(n, c.Gumbel(2), 100)),
        "100 chains, StudentT": (3 * K, lambda n: draw(n, c.StudentT(0.7, 4), 100)),
        "100 chains, Joe": (3 * K, lambda n: draw(n, c.Joe(2), 100)),
        "100 chains, Mixture": (3 * K, lambda n: draw(n, j.mixture(), 100)),
        "100 chains, a user's hinv": (100, lambda n: draw(n, j.users_copula(), 100)),
    },
    "FiniteChain.sample": (10, 3 * M, lambda n: draw(n, j.finite())),
    "FiniteChain.stationary": (3, 2 * K, lambda n: j.finite(n).stationary),
    "FiniteChain.thin": (3, 300, lambda n: j.finite(n).thin(10)),
    "Process.sample": {
        "a user's": (10, M, lambda n: mf.Process(j.circling).sample(n, rng=0)),
        "traced": (10, 300 * K, lambda n: mf.Autoregression(j.dynamics, 0.5).sample(n, rng=0)),
        "in segments": (100 * K, lambda n: mf.Autoregression(j.untraceable, 0.5).sample(n, rng=0)),
    },
    "copulas.Copula.cdf": formula_rows("cdf", 10 * K),
    "copulas.Copula.h": formula_rows("h", 30 * K),
    "copulas.Copula.hinv": formula_rows("hinv", 30 * K),
    "copulas.Copula.pdf": formula_rows("pdf", 30 * K),
    "copulas.Copula.power": (2, 100, lambda n: c.Checkerboard(j.band(n)).power(10)),
    "copulas.Copula.tau": (2, 20, lambda n: c.Mixture([c.Frank(5), c.Checkerboard(j.band(n))], [0.5, 0.5]).tau),
    "copulas.fit": (100, 5 * K, lambda n: c.fit(j.path(n))),
    "mixing.beta": {
        "Clayton(2)": (1, 10, lambda n: mf.mixing.beta(c.Clayton(2), range(1, n + 1))),
        "Clayton(10)": (100, lambda n: mf.mixing.beta(c.Clayton(10), range(1, n + 1))),
        "Clayton(-0.5)": (100, lambda n: mf.mixing.beta(c.Clayton(-0.5), range(1, n + 1))),
        "Frank(20)": (100, lambda n: mf.mixing.beta(c.Frank(20), range(1, n + 1))),
        "finite chain": (3, 200, lambda n: mf.mixing.beta(j.finite(n), range(1, 31))),
    },
    "mixing.phi": (1, 100, lambda n: mf.mixing.phi(c.Frank(5), range(1, n + 1))),
    "mixing.envelope": {
        "finite chain": (3, 30, lambda n: mf.mixing.envelope(j.finite(n))),
        "Frank": (5, lambda n: mf.mixing.envelope(c.Frank(n))),
    },
    "mixing.estimate": (200, 20 * K, lambda n: mf.mixing.estimate(j.path(n), [1, 5], n_boot=40, rng=0)),
    **{f"targets.{name}": target_row(name) for name in ("sine", "bump", "tent", "step")},
    "targets.Bernoulli.__call__": (1, M, lambda n: mf.targets.Bernoulli(3)(points(n)[:, 0])),

    "simulate": {
        "one run": (100, M, simulate),
        "64 runs": (K, 20 * K, lambda t: simulate(t, 64)),
        "1000 runs": (K, lambda t: simulate(t, K)),
        "observe": (K, lambda t: simulate(t, 64, observe=np.linspace(0, 1, 100))),
        "a NumPy target": (M, lambda t: simulate(t, 1, j.problem(target=np.square))),
        "finite chain": (20 * K, lambda t: simulate(t, 16, j.problem(j.finite(10)))),
        "autoregression": (K, lambda t: simulate(t, 8, j.autoregression(), k.RBF(0.5))),
        "labels": (100 * K, lambda t: simulate(t, 8, j.labels(), j.learner(None, loss=mf.losses.Logistic()))),
        "eight outputs": (K, 100 * K, lambda t: simulate(t, 8, j.problem(target=lambda x: x[:, None] * np.arange(8)))),
        "policy evaluation": (100 * K, lambda t: simulate(t, 8, j.rewards(j.finite(30)), mf.KernelTD(k.RBF(0.1), discount=0.9))),
        "vector autoregression": (100 * K, lambda t: simulate(t, 4, j.five_series(), mf.KernelLearner(k.Linear(), gamma=0.01, lam=0))),
        "Matern": (K, lambda t: simulate(t, 32, None, k.Matern(0.1))),
        "PeriodicSpline": (K, lambda t: simulate(t, 16, None, k.PeriodicSpline(2))),
        "KernelRLS": (K, lambda t: simulate(t, 8, None, mf.KernelRLS(k.RBF(0.1)))),
        "two chains": (K, lambda t: simulate(t, 16, j.on_chains(2), k.RBF(0.2))),
        "two chains, Matern": (100, lambda t: simulate(t, 1, j.on_chains(2), k.Matern(0.2))),
        "five chains": (100, lambda t: simulate(t, 4, j.on_chains(5), k.RBF(1))),
    },
    "sweep": {
        "64 cases": (100, 10 * K, j.sweep),
        "9 cases, Matern": (10 * K, lambda t: j.sweep(t, k.Matern(0.1), 3)),
        "a grid of 9": (100, 100 * K, lambda t: j.sweep_grid(t, 3)),
    },
    "SimulationResult.rate": (2, K, lambda n: j.result(n).rate()),
    "SimulationResult.to_frame": (2, K, lambda n: j.result(n).to_frame()),
    "SimulationResult.save": (2, K, lambda n: j.result(n).save("out.npz")),
    "SimulationResult.plot": (2, K, lambda n: j.result(n).plot(j.new_figure().subplots())),
    "Sweep.to_frame": (1, 16, lambda n: j.results(n).to_frame()),
    "Sweep.plot": (1, 16, lambda n: j.results(n).plot(j.new_figure().subplots())),
    "Sweep.plot_grid": (1, 16, lambda n: j.results(n, True).plot_grid(hue="theta", col="lam", figure=j.new_figure())),
    "Sweep.rates": (1, 16, lambda n: j.results(n, True).rates()),
    "Sweep.save": (1, 16, lambda n: j.results(n, True).save("out.npz")),
    "Problem.solve": {
        "finite chain": (3, 300, lambda n: j.problem(j.finite(n)).solve(k.RBF(0.1), 0.01)),
        "Matern, 1 / lam": (100, lambda n: j.problem().solve(k.Matern(0.1), 1 / n)),
    },
    "Problem.spectrum": (3, 300, lambda n: j.problem(j.finite(n)).spectrum(k.RBF(0.1))),
    "Solution.predict": (1, 100 * K, lambda n: j.solution().predict(points(n))),
    "ValueFunction.__call__": {
        "copula": (1, 100 * K, lambda n: j.rewards(j.chain()).target(points(n)[:, 0])),
        "states": (3, K, lambda n: j.rewards(j.finite(n)).target(0)),
    },
    "SourceTarget.__call__": (1, 100 * K, lambda n: j.source_target()(points(n)[:, 0])),

    "expected_error": (10, M, lambda t: mf.expected_error(*j.experiment(), t)),
    "certify": {
        "finite chain": (10, M, lambda t: mf.certify(*j.experiment(j.finite()), t)),
        "copula chain": (M, lambda t: mf.certify(*j.experiment(), t)),
    },
    "steps_needed": {
        "finite chain, 1 / error": (2, lambda n: mf.steps_needed(*j.experiment(j.finite()), 1 / n)),
        "copula chain, 1 / error": (20, lambda n: mf.steps_needed(*j.experiment(), 1 / n)),
    },
    "tune": {
        "finite chain": (10, lambda t: mf.tune(j.problem(j.finite()), k.RBF(0.2), t)),
        "copula chain": (K, lambda t: mf.tune(j.problem(), k.RBF(0.2), t)),
    },
    **bound_rows("RKHS", lam=0.1, c_k=1, M=1),
    **bound_rows("Hilbert", kappa=1, eta=2, sigma=1),
    "hilbert.constants": (3, 300, lambda n: mf.hilbert.constants(*j.quadratics(n), j.finite(n))),
    "hilbert.descend": (10, M, lambda n: mf.hilbert.descend(*j.quadratics(3), j.states(n))),
    "hilbert.descend_with": (10, 10 * K, lambda n: mf.hilbert.descend_with(np.subtract, j.floats(n), 0.0, eta=1)),
    "hilbert.least_squares": (10, 30 * K, lambda n: mf.hilbert.least_squares(*samples(n, 100), lam=0.01)),

    "mixfast demo": (1, lambda _: command("demo")),
    "mixfast simulate": {
        "report": (100, M, lambda t: command(f"simulate -t {t} --seed 0")),
        "plot": (100 * K, lambda t: command(f"simulate {j.FLAGS} -t {t} --runs 32 --seed 0 --plot")),
    },
    "mixfast sweep": (100, M, lambda t: command(f"sweep {j.study(t)}")),
    "mixfast plan": (10, M, lambda t: command(f"plan {j.FLAGS} -t {t}")),
    "mixfast bound": (10, M, lambda t: command(f"bound --matrix [[0.9,0.1],[0.2,0.8]] --lam 0.1 --noise 0.3 -t {t}")),
    "mixfast mixing": (2, 100, lambda n: command(f"mixing frank(5) --lags 1-{n}")),
    "mixfast forecast": (100, 10 * K, lambda n: command(f"forecast {j.table(n)} --target y")),
    "mixfast fit": (300, 30 * K, lambda n: command(f"fit {j.table(n)} --target y --lags 2")),
    "mixfast predict": (100, 100 * K, lambda n: command(f"predict {j.model_file()} {j.table(n)} -o out.csv")),
}
# fmt: on


def rows_of(call):
    return TABLE[call] if isinstance(TABLE[call], dict) else {"": TABLE[call]}


WORKLOADS = {
    ", ".join(filter(None, [call, variant, str(size)])): functools.partial(job, size)
    for call in TABLE
    for variant, (*sizes, job) in rows_of(call).items()
    for size in sizes
}


def cache_clearer():
    """A function that empties mixfast's caches, which would hide the cost of set-up."""
    modules = [module for name, module in sys.modules.items() if name.startswith("mixfast.")]
    values = (value for module in modules for value in vars(module).values())
    caches = {value for value in values if isinstance(value, CACHED)}

    def clear():
        for cache in caches:
            cache.cache_clear()

    return clear


def seconds(workload):
    """The processor's time for one call."""
    before, clear, total, n_calls = (len(j.PREPARED), len(sys.modules)), cache_clearer(), 0.0, 0
    while total < SHORTEST:
        clear()
        start = time.process_time()
        workload()
        total, n_calls = total + time.process_time() - start, n_calls + 1
    # A call that made its inputs or imported a module does not count.
    return total / n_calls if before == (len(j.PREPARED), len(sys.modules)) else seconds(workload)


def serve():
    """Answer each name with a time, or with the error of a revision that cannot do the work."""
    # An older revision may warn that it is slow.
    warnings.simplefilter("ignore")
    print(mf.__file__, *WORKLOADS, sep="\t", flush=True)
    for name in map(str.strip, sys.stdin):
        try:
            print(seconds(WORKLOADS[name]), flush=True)
        except Exception as error:
            print(type(error).__name__ + ":", *str(error).split(), flush=True)


if __name__ == "__main__":
    serve()
