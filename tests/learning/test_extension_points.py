"""A new kernel or engine is one class, and a store holds several functions."""

import dataclasses
import pickle

import numpy as np
import pytest
from oracle import assert_close, gram, sample, textbook

import mixfast as mf
from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines import choice
from mixfast._learning.engines.base import TermEngine
from mixfast._learning.kernels.base import Elementary
from mixfast._learning.space import Space
from mixfast._problems.nystrom import Minimiser
from mixfast.kernels import RBF, Matern, PeriodicSpline, Polynomial, Sobolev

PROBLEM = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.1, bound=1)


@dataclasses.dataclass(frozen=True, repr=False)
class Cauchy(Elementary, storable=True):
    length_scale: float

    def _gram(self, left, right):
        return 1 / (1 + (((left[:, None] - right) / self.length_scale) ** 2).sum(axis=2))


def cauchy(X, Y):
    return 1 / (1 + ((X - Y.T) / 0.3) ** 2)


class Undropped(TermEngine):
    name = "undropped"

    def obstacle(self):
        return "" if self.space.dim == 4 else "it takes four dimensions"

    def _new_store(self, scaling):
        return DirectStore(self.space.terms.compiled(4), scaling, 1.0, 0.0, 1.0)

    def _check_arrays(self, state):
        assert state["terms"].shape[1] == 5


def test_a_new_kernel_learns_and_is_saved(tmp_path):
    x, y = sample(600, 1)
    learner = mf.KernelLearner(2 * Cauchy(0.3) + RBF(0.2), lam=0.1)
    first = learner.update(x[:300], y[:300])
    learner.save(tmp_path / "model")
    second = mf.load(tmp_path / "model").update(x[300:], y[300:])

    f, expected = np.zeros(600), []
    matrix = 2 * cauchy(x, x) + np.exp(-((x - x.T) ** 2) / 0.08)
    for t in range(600):
        expected.append(f @ matrix[t])
        gamma = (t + 1) ** -0.75 / 3.1
        f *= 1 - gamma * 0.1
        f[t] = gamma * (y[t] - expected[-1])
    assert_close(np.append(first, second), np.array(expected), 1e-12)


def test_a_new_kernel_has_simulations_and_theory():
    ours, theirs = (
        mf.KernelLearner(kernel, lam=0.1) for kernel in (Cauchy(0.3), mf.kernels.Custom(cauchy, 1))
    )
    for figure in (
        lambda f: mf.simulate(PROBLEM, f, [200], rng=0).error_k,
        lambda f: mf.expected_error(PROBLEM, f, 200).mse_k,
        lambda f: mf.certify(PROBLEM, f, 200).total,
    ):
        np.testing.assert_allclose(figure(ours), figure(theirs), rtol=1e-9)


def test_a_new_engine_is_chosen_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "ENGINES", [Undropped, *choice.ENGINES])
    x, y = sample(400, 4)
    learner = mf.KernelLearner(RBF(0.5))
    first = learner.update(x[:200], y[:200])
    learner.save(tmp_path / "model")
    loaded = mf.load(tmp_path / "model")
    assert (loaded.method, mf.KernelLearner(RBF(0.5)).method) == ("undropped", "tiled")
    found = np.append(first, loaded.update(x[200:], y[200:]))
    assert_close(found, textbook(RBF(0.5), x, y).predictions, 1e-12)
    with pytest.raises(ValueError, match="cannot serve: it takes four dimensions"):
        mf.KernelLearner(RBF(0.5), method="undropped")


def test_a_solution_builds_its_engine_once(monkeypatch):
    solution, built, build = PROBLEM.solve(RBF(0.3), 0.1), [], Minimiser.engine
    monkeypatch.setattr(Minimiser, "engine", lambda self: built.append(1) or build(self))
    values = [solution.predict(0.5) for _ in range(3)]
    assert (len(built), type(solution)) == (1, mf.Solution)
    assert pickle.loads(pickle.dumps(solution)).predict(0.5) == values[0]


# A kernel, dimension, engine and budget for each store, and for each fused loop of one.
STORES = {
    "direct": (RBF(0.3) + Matern(0.2), 2, "direct", None),
    "budget": (RBF(0.5), 1, "direct", 40),
    "user's kernel": (RBF(0.3), 2, "direct", None),
    "spectral line": (RBF(0.1), 1, "spectral", None),
    "tensor product": (RBF(0.02), 2, "spectral", None),
    "truncated basis": (RBF(1), 4, "spectral", None),
    "both kinds of basis": (RBF(2) + Polynomial(2), 4, "spectral", None),
    "tiled line": (RBF(0.02), 1, "tiled", None),
    "tiled plane": (RBF(0.03), 2, "tiled", None),
    "tree": (Matern(0.2, 0.5) + Sobolev(), 1, "tree", None),
    "merged": (Matern(0.03, 2.5), 1, "tree", None),
    "spline": (12 * PeriodicSpline(1), 1, "spline", None),
    "sum": (RBF(0.1) + Matern(0.2, 0.5) + PeriodicSpline(1), 1, "sum", None),
}


def empty_store(name, scaling):
    kernel, dim, method, budget = STORES[name]
    if name == "user's kernel":
        kernel = mf.kernels.Custom(kernel.__call__, 1)
    space = Space.on_box(kernel._terms, np.zeros(dim), np.ones(dim))
    return choice.choose_engine(space, method, tol=1e-13, budget=budget)._new_store(scaling), space


def merge_the_left_half(store):
    """Move the terms in [0, 0.5) into dense blocks, which a run does only for thousands."""
    store._merge(np.arange(4.0))
    assert store.blocks.plan.width == 1 / 8


@pytest.mark.parametrize(("average", "n_outputs"), [(False, 3), (True, 2), (True, 4)])
@pytest.mark.parametrize("name", STORES)
def test_every_store_holds_several_functions(isa, name, average, n_outputs):
    kernel, dim, *_ = STORES[name]
    x, points = sample(400, dim)[0], sample(30, dim, seed=1)[0]
    store, _ = empty_store(name, scaling := Scaling(average, n_outputs))
    first, second = np.random.default_rng(1).normal(size=(2, scaling.n_functions, 200))
    store.add_terms(x[:200], first)
    store.rescale_by(0.5, 3)
    store.add_terms(x[200:], second)
    if name == "merged":
        merge_the_left_half(store)
    store.rescale_by(-0.25, 2)
    copy, _ = empty_store(name, Scaling(average, n_outputs))
    copy.set_state(store.get_state())

    # With a scale and a weight of 1, the prediction is A, or A + B with a mean.
    values = [gram(kernel, points, x[:200]) @ first.T, gram(kernel, points, x[200:]) @ second.T]
    a = 0.5 * values[0][:, :n_outputs] + values[1][:, :n_outputs]
    expected = -0.25 * a
    if average:
        expected += sum(values)[:, n_outputs:] + 3 * values[0][:, :n_outputs] + 2 * a
    for each in (store, copy):
        each.predict(points, found := np.empty(expected.size))
        assert_close(found, expected.ravel(), 1e-3 if name == "budget" else 1e-9)


def test_too_many_functions_are_refused():
    with pytest.raises(ValueError, match="from 1 to 512 functions"):
        Scaling(True, 257)
