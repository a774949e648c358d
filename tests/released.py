"""What users may have stored with a release, and what each thing must still do once loaded.

`python tests/released.py tests/stored/release-N` writes a folder with the installed mixfast. Run it
once for each release, and never again for the same folder. It uses only the public API.
"""

import contextlib
import io
import pickle
import runpy
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.stats

import mixfast as mf
from mixfast import bounds, copulas, hilbert, kernels, mixing
from mixfast.sklearn import OnlineKernelRegressor

ROOT = Path(__file__).parents[1]
X = np.modf(np.arange(1, 41)[:, None] * np.sqrt([2, 3]))[0]
U, V = X.T
SUNSPOTS = str(ROOT / "examples/data/sunspots_yearly.csv")
FIT = ["--target", "value", "--lags", "4", "--difference", "--budget", "30"]


def target(x):
    return np.sin(6 * x) if x.ndim == 1 else np.sin(3 * x.sum(axis=1))


def cauchy(X, Y):
    return 1 / (1 + ((X[:, None] - Y) ** 2).sum(axis=2))


class Tilted(copulas.Copula):
    def __init__(self, amount):
        self.amount = amount

    def cdf(self, u, v):
        return u * v + self.amount * np.sin(np.pi * u) * np.sin(np.pi * v)

    def h(self, u, v):
        return v + self.amount * np.pi * np.cos(np.pi * u) * np.sin(np.pi * v)


def all_kernels():
    return {
        "RBF": kernels.RBF(0.3),
        "RBF, two scales": kernels.RBF([0.3, 0.7]),
        **{f"Matern {nu}": kernels.Matern(0.4, nu) for nu in (0.5, 1.5, 2.5)},
        "Sobolev": kernels.Sobolev(),
        "Polynomial": kernels.Polynomial(3, 0.5),
        "Custom": kernels.Custom(cauchy, 1.0),
        "sum": 2 * (kernels.RBF(0.3) + 0.5 * kernels.Sobolev()) + kernels.Custom(cauchy),
    }


def all_copulas():
    board = copulas.Checkerboard([[0.5, 0.5, 0.0], [0.1, 0.2, 0.7], [0.4, 0.3, 0.3]])
    used = Tilted(0.05)
    assert used.tau > 0  # Whatever a first use caches is then in the pickle.
    return {
        "Independence": copulas.Independence(),
        "Gaussian": copulas.Gaussian(0.7),
        "StudentT": copulas.StudentT(-0.4, 4),
        "Clayton": copulas.Clayton(2),
        "negative Clayton": copulas.Clayton(-0.3),
        "Gumbel": copulas.Gumbel(2),
        "Frank": copulas.Frank(5),
        "Joe": copulas.Joe(2),
        "AliMikhailHaq": copulas.AliMikhailHaq(0.8),
        "FGM": copulas.FGM(-0.5),
        "Plackett": copulas.Plackett(10),
        "Frechet": copulas.Frechet(0.4, 0.2),
        "MarshallOlkin": copulas.MarshallOlkin(0.3, 0.6),
        "Checkerboard": board,
        "Mixture": copulas.Mixture([copulas.Frank(4), copulas.Joe(2).rotate(90)], [0.3, 0.7]),
        **{f"rotated {d}": copulas.Clayton(2).rotate(d) for d in (90, 180, 270)},
        "product": copulas.Frank(5) @ copulas.Gumbel(2),
        "power": copulas.Frank(5).power(3),
        "subclass": Tilted(0.08),
        "used subclass": used,
        "rotated subclass": Tilted(0.08).rotate(90),
    }


def all_chains():
    frank = copulas.Frank(5)
    return {
        "uniform": mf.CopulaChain(frank),
        "frozen marginal": mf.CopulaChain(frank, scipy.stats.beta(2, 5)),
        "finite": mf.FiniteChain([[0.9, 0.1], [0.3, 0.7]], [0.2, 0.8]),
    }


def trained(kernel, dim=1, **options):
    learner = mf.KernelLearner(kernel, domain=(0, 1), **options)
    learner.update(X[:, :dim], target(X[:, :dim]))
    return learner


def all_objects():
    chain, _, finite = all_chains().values()
    problem = mf.Problem(chain, target, noise=0.3, bound=1)
    plane = mf.Problem([chain, finite], target, noise=0.1)
    template = mf.KernelLearner(kernels.RBF(0.2), lam=0.1)
    envelope = mixing.envelope(chain, "phi")
    options = {"theta": 0.75, "mixing": envelope, "init_distance": 1}
    potentials = [np.diag([1, 2]), np.diag([2, 1])], [[1, 0], [0, -1]]
    return {
        **{f"kernel: {name}": each for name, each in all_kernels().items()},
        **{f"copula: {name}": each for name, each in all_copulas().items()},
        **{f"chain: {name}": each for name, each in all_chains().items()},
        "problem": problem,
        "problem in a plane": plane,
        "solution: RBF": problem.solve(kernels.RBF(0.2), 0.1),
        "solution: plane": plane.solve(kernels.RBF([0.5, 1]) + kernels.Polynomial(2, 0.5), 0.1),
        "solution: rough": mf.Problem(finite, target).solve(
            kernels.Matern(0.3, 2.5) + 2 * kernels.Sobolev() + kernels.Matern(1, 0.5), 0.1
        ),
        "solution: custom": mf.Problem(finite, target).solve(kernels.Custom(cauchy, 1.0), 0.1),
        "learner: new": template,
        "learner: spectral": trained(kernels.RBF([0.1, 2]), 2, average=True),
        "learner: tree": trained(kernels.Matern(0.2)),
        "learner: budget": trained(kernels.RBF(0.3), 2, budget=10),
        "learner: custom": trained(cauchy, 2),
        "envelope": envelope,
        "estimate": mixing.estimate(chain.sample(300, rng=0), [1, 2], n_boot=20, rng=0),
        "RKHS": bounds.RKHS(0.1, 1, 2, sigma=0.5),
        "Hilbert": bounds.Hilbert(0.1, 1, 2, sigma_rms=0.5),
        "bound: published": bounds.Hilbert(0.1, 1, 2).published([10, 100], **options),
        "bound: certified": mf.certify(problem, template, [10, 100]),
        "constants": hilbert.constants(*potentials, finite),
        "forecast": mf.forecast(problem, template, [10, 100]),
        "result": mf.simulate(problem, template, [10, 100], n_runs=2, rng=0),
        "estimator": OnlineKernelRegressor().fit(X, target(X)),
        "estimator: kernel": OnlineKernelRegressor(kernels.Matern(0.5), budget=9).fit(X, U),
        "limits": mf.limits,
    }


def all_names():
    """Every public class and function, since a pickle may hold one by its name."""
    modules = mf, bounds, copulas, hilbert, kernels, mixing
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    return {name: each for name, each in found.items() if callable(each)}


def behaviour(value):
    """What an object does, as nested plain values. This may change a learner."""
    if isinstance(value, kernels.Kernel):
        return value(X[:5], X[5:9])
    if isinstance(value, copulas.Copula):
        return [getattr(value, name)(U[:4], V[:4]) for name in ("cdf", "h", "hinv")]
    if isinstance(value, mf.CopulaChain | mf.FiniteChain):
        return value.sample(8, rng=0)
    if isinstance(value, mf.Problem):
        learner = mf.KernelLearner(kernels.RBF(0.5))
        return behaviour(mf.simulate(value, learner, [50], rng=0))
    if isinstance(value, mf.KernelLearner):
        dim = 1 if value.method == "tree" else 2
        return [value.n_seen, value.update(X[::-1, :dim], U), value.norm(), value.method]
    if isinstance(value, OnlineKernelRegressor):
        return [value.predict(X), value.partial_fit(X, V).predict(X)]
    if type(value).__name__ == "Solution":
        with contextlib.suppress(ValueError):
            return [value.predict(U), value.norm(), value.approximation_error]
        return [value.predict(X), value.norm(), value.approximation_error]
    if hasattr(value, "__dataclass_fields__"):
        return {name: behaviour(getattr(value, name)) for name in value.__dataclass_fields__}
    return value


def first_draws():
    """Of every sampler: alone, in a group that shares a generator, and from a given start."""
    chains = {name: mf.CopulaChain(each) for name, each in all_copulas().items()} | all_chains()
    return {
        name: [
            chain.sample(12, rng=1),
            chain.sample(4, n_chains=3, rng=2),
            chain.sample(4, start=1 if name == "finite" else 0.25, rng=3),
        ]
        for name, chain in chains.items()
    } | {"many groups": chains["Frank"].sample(70_000, n_chains=3, rng=4)[:, [0, 1, -1]]}


class Interrupting:
    """A target that stops the run at its call number `calls`, as Ctrl-C would."""

    def __init__(self, calls=np.inf):
        self.calls = calls

    def __call__(self, x):
        self.calls -= len(x) == 4096
        if self.calls == 0:
            raise KeyboardInterrupt
        return target(x)


def simulation(name, function, folder=None):
    chain, beta, finite = all_chains().values()
    heavy = mf.CopulaChain(copulas.Frank(5), scipy.stats.t(3))
    chains, kernel, options = {
        "spectral": ([beta, finite], kernels.RBF(0.5), {"average": True}),
        "tree": (finite, kernels.Matern(0.2), {}),
        "budget": (chain, kernels.RBF(0.2), {"budget": 20, "lam": 0}),
        "mixture": (mf.CopulaChain(all_copulas()["Mixture"]), kernels.RBF(0.2), {}),
        "direct": (heavy, kernels.RBF(0.1), {"theta": 0, "lam": 0.05}),
        "product": (mf.CopulaChain(all_copulas()["product"]), kernels.RBF(0.2), {}),
    }[name]
    problem = mf.Problem(chains, function, noise=0.2)
    learner = mf.KernelLearner(kernel, n_threads=1, **options)
    return mf.simulate(problem, learner, 8000, n_runs=2, rng=5, checkpoint=folder)


SIMULATIONS = ("spectral", "tree", "budget", "mixture", "product", "direct")


def command(*arguments):
    argv, sys.argv = sys.argv, ["mixfast", *map(str, arguments)]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            runpy.run_module("mixfast", run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0
    finally:
        sys.argv = argv


def uses_of_fitted(model, scratch):
    """What `predict` and a resumed `fit` write for a model from `mixfast fit`."""
    later = scratch / "later.csv"
    later.write_text("value\n" + "\n".join(map(str, 100 * U)))
    command("predict", model, SUNSPOTS, "--output", scratch / "predicted.csv")
    command("fit", later, "--resume", model, "--predictions", scratch / "resumed.csv")
    names = "predicted.csv", "resumed.csv"
    return [np.genfromtxt(scratch / name, delimiter=",", skip_header=1) for name in names]


def write(folder):
    folder.mkdir()
    (scratch := folder / "scratch").mkdir()
    pickles = {name: pickle.dumps(each) for name, each in all_objects().items()}
    expected = {name: behaviour(pickle.loads(each)) for name, each in pickles.items()}
    names = {name: pickle.dumps(each) for name, each in all_names().items()}
    for name in SIMULATIONS:
        with contextlib.suppress(KeyboardInterrupt):
            simulation(name, Interrupting(2), folder / f"checkpoint-{name}")
        (folder / f"checkpoint-{name}" / ".lock").unlink()
        expected[f"checkpoint: {name}"] = behaviour(simulation(name, target))
    command("fit", SUNSPOTS, *FIT, "--save", folder / "fitted.npz")
    expected["fitted"] = uses_of_fitted(folder / "fitted.npz", scratch)
    expected["draws"] = first_draws()
    shutil.rmtree(scratch)
    shutil.copy(ROOT / "src/mixfast/embed.pxd", folder)
    for name, content in {"objects": pickles, "names": names, "expected": expected}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(content))


if __name__ == "__main__":
    warnings.simplefilter("error")
    # Pickles must name this file as the tests import it.
    import released

    released.write(Path(sys.argv[1]))
