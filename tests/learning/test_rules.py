"""Each loss, weights, batches, several outputs and temporal differences, on every store."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import any_rule, assert_close, sample
from scipy.special import expit

import mixfast as mf
from mixfast._learning.engines.indexes import review
from mixfast._learning.engines.indexes.nystrom import Nystrom
from mixfast._learning.engines.indexes.tabulated import Tabulated
from mixfast.kernels import RBF, Custom, Features, Linear, Matern, PeriodicSpline, Polynomial
from mixfast.losses import Hinge, Huber, Logistic, Loss, Pinball, Squared

N = 700


class LogCosh(Loss):
    def derivative(self, f, y):
        return np.tanh(f - y)


DERIVATIVES = {
    Squared: lambda f, y: f - y,
    Huber: lambda f, y: np.minimum(np.maximum(f - y, -0.3), 0.3),
    Pinball: lambda f, y: 1.0 * (y < f) - 0.8,
    Logistic: lambda f, y: expit(f) - y,
    Hinge: lambda f, y: (1 - 2 * y) * ((2 * y - 1) * f < 1),
    LogCosh: lambda f, y: np.tanh(f - y),
}


def rational(x, y):
    return 1 / (1 + 2 * ((x[:, None] - y) ** 2).sum(axis=2))


def waves(x):
    return np.cos(x * np.arange(11)) / np.sqrt(11)


# A kernel, dimension, engine and budget for each store, and for each loop of one.
STORES = {
    "direct": (RBF(0.3) + Matern(0.2), 2, "direct", None),
    "repeats": (RBF(0.3), 2, "direct", None),
    "budget": (RBF(0.5), 1, "direct", 40),
    "user's kernel": (Custom(rational, 1), 2, "direct", None),
    "user's budget": (Custom(rational, 1), 1, "direct", 60),
    "features": (Features(waves, c_k=1), 1, "features", None),
    "spectral line": (RBF(0.1), 1, "spectral", None),
    "linear": (Linear() * 0.1, 7, "spectral", None),
    "polynomial": (Polynomial(2) * 0.1, 2, "spectral", None),
    "tensor product": (RBF(0.05), 2, "spectral", None),
    "truncated basis": (RBF(1), 4, "spectral", None),
    "both kinds of basis": (RBF(2) + 0.02 * Polynomial(2), 4, "spectral", None),
    "tiled line": (RBF(0.02), 1, "tiled", None),
    "tiled plane": (RBF(0.1), 2, "tiled", None),
    "tree": (Matern(0.2, 0.5), 1, "tree", None),
    "merged": (Matern(0.03, 2.5), 1, "tree", None),
    "spline": (12 * PeriodicSpline(1), 1, "spline", None),
    "sum": (RBF(0.1) + Matern(0.2, 0.5) + PeriodicSpline(1), 1, "sum", None),
    "hand-over": (RBF(0.2) + Matern(0.2, 0.5), 1, "auto", None),
    "multipole": (Matern(0.2, 0.8), 1, "adaptive", None),
    "box": (RBF(0.5), 2, "adaptive", None),
    "nystrom": (Custom(rational, 1), 1, "adaptive", None),
    "tabulated": (Custom(rational, 1), 1, "adaptive", None),
}
# A learner's options, and those of its samples.
RULES = {
    "huber": {"loss": Huber(0.3)},
    "pinball": {"loss": Pinball(0.8), "average": True},
    "logistic": {"loss": Logistic(), "weighted": True},
    "hinge": {"loss": Hinge(), "average": 100},
    "user's loss": {"loss": LogCosh(), "average": 5, "outputs": 2},
    "weights": {"weighted": True, "average": True},
    "outputs": {"outputs": 5, "weighted": True},
    "many outputs": {"outputs": 37, "average": 300, "loss": Logistic()},
    "batch": {"batch": 3},
    "averaged batch": {"batch": 10, "average": 95, "weighted": True, "outputs": 2},
    "long batch": {"batch": 300, "average": True, "loss": Huber(0.3)},
    "path": {"discount": 0.7},
    "episodes": {"discount": 0.9, "average": True, "breaks": 0.1, "weighted": True},
    "pairs": {"discount": 0.5, "breaks": 1, "outputs": 3, "batch": 4, "average": 10},
}
# These steps make a store rescale, with or without a mean.
GAMMA, LAM = mf.Power(0.6, 0.05), 0.25


@functools.cache
def case(store, rule):
    """The arguments of `update`, the learner's options, and what the plain recursion gives."""
    (kernel, dim, method, budget), options = STORES[store], dict(RULES[rule])
    rng, (path, y) = np.random.default_rng(1), sample(N + 1, dim)
    if store == "repeats":
        path = np.round(3 * path) / 3
    y = y[:N, None] + rng.normal(size=(N, options.pop("outputs", 1)))
    loss = options.setdefault("loss", Squared())
    y = {Logistic: expit(3 * y), Hinge: 1.0 * (y > 0)}.get(type(loss), y)
    is_broken = rng.random((N, 1)) < options.pop("breaks", 0)
    x_next = np.where(is_broken, rng.random((N, dim)), path[1:]) if "discount" in options else None
    weights = rng.choice([0, 0.3, 1, 1.4], N) if options.pop("weighted", False) else None
    known = {k: options[k] for k in ("batch", "discount", "average") if k in options}
    expected = any_rule(
        kernel, path[:N], y, DERIVATIVES[type(loss)], GAMMA, LAM, weights, x_next=x_next, **known
    )
    options |= {"method": method, "budget": budget, "gamma": GAMMA, "lam": LAM, "tol": 1e-13}
    arguments = {"x": path[:N], "y": y, "x_next": x_next, "sample_weight": weights}
    return arguments, options | {"domain": (0, 1)}, expected


def new_learner(store, options):
    return (mf.KernelTD if "discount" in options else mf.KernelLearner)(STORES[store][0], **options)


def learn(learner, arguments, start, stop):
    x, y, x_next, weights = (
        each if each is None else each[start:stop] for each in arguments.values()
    )
    later = [] if x_next is None else [x_next]
    # One output goes in as a vector.
    found = learner.update(x, y[:, 0] if y.shape[1] == 1 else y, *later, sample_weight=weights)
    return found.reshape(y.shape)


@pytest.fixture
def store(request, monkeypatch):
    """The name of a store. The adaptive engine takes the index of that name as soon as it can."""
    if (name := request.param) in ("multipole", "nystrom", "tabulated"):
        request.getfixturevalue("early_tree")
    if name == "box":
        request.getfixturevalue("early_box")
    if kind := {"nystrom": Nystrom, "tabulated": Tabulated}.get(name):
        monkeypatch.setattr(review, "INDEXES", [kind])
        monkeypatch.setattr(kind, "step_cost", 1.0)
    return name


def check_against_recursion(store, rule):
    arguments, options, (predictions, iterate, function) = case(store, rule)
    learner, found = new_learner(store, options), []
    for start, stop in [(0, 1), (1, 2), (2, 133), (133, 520), (520, N)]:
        found.append(learn(learner, arguments, start, stop))
        if store == "merged":
            learner._model.engine.store._merge(np.arange(4.0))
    within = 1e-4 if STORES[store][3] else 2e-11
    assert_close(np.vstack(found), predictions, within)
    x = sample(20, STORES[store][1], seed=2)[0]
    assert_close(learner.predict(x).reshape(20, -1), function.predict(x), within)
    assert_close(learner.predict(x, average=False).reshape(20, -1), iterate.predict(x), within)
    assert learner.norm() == pytest.approx(function.norm(), rel=1e3 * within)
    assert learner.n_seen == N
    return learner


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("store", STORES, indirect=True)
def test_each_rule_follows_the_recursion_on_every_store(store, rule):
    learner = check_against_recursion(store, rule)
    if STORES[store][2] == "adaptive":
        assert learner._model.engine.store.plan.name == store
    if STORES[store][3]:
        function = case(store, rule)[2][2]
        x = np.linspace(0, 1, 50)
        errors = learner.predict(x).reshape(50, -1) - function.predict(x)
        assert np.hypot.reduce(errors, axis=1).max() <= learner.discarded + 1e-14


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "store", ["spectral line", "linear", "tensor product", "truncated basis", "tiled line"]
)
def test_each_rule_follows_the_recursion_on_every_instruction_set(isa, store, rule):
    check_against_recursion(store, rule)


@pytest.mark.parametrize("rule", ["logistic", "outputs", "averaged batch", "long batch", "pairs"])
@pytest.mark.parametrize("store", STORES, indirect=True)
def test_a_stored_learner_goes_on_with_the_same_bits(store, rule, tmp_path):
    arguments, options, _ = case(store, rule)
    learner = new_learner(store, options)
    learn(learner, arguments, 0, 345)
    copies = [pickle.loads(pickle.dumps(learner))]
    if not isinstance(learner.kernel, Custom | Features):
        learner.save(tmp_path / "model")
        copies.append(mf.load(tmp_path / "model"))
    expected = learn(learner, arguments, 345, N)
    for copy in copies:
        assert (type(copy), repr(copy)) == (type(learner), repr(learner))
        assert_array_equal(learn(copy, arguments, 345, N), expected)


@pytest.mark.parametrize("rule", RULES)
def test_single_samples_follow_the_recursion(rule):
    arguments, options, (predictions, *_) = case("spectral line", rule)
    learner = new_learner("spectral line", options)
    x, y, x_next, weights = arguments.values()
    for i in range(320):
        later = [] if x_next is None else [x_next[i, 0]]
        outputs = y[i] if y.shape[1] > 1 else y[i, 0]
        found = learner.learn_one(x[i, 0], outputs, *later, None if weights is None else weights[i])
        assert np.shape(found) == np.shape(outputs)
        assert_close(found, predictions[i].squeeze(), 1e-11)


@pytest.mark.parametrize("method", ["auto", "direct"])
# No sum of kernels is fitted to a basis as large as the tensor product.
@pytest.mark.parametrize("store", [name for name in STORES if "tensor" not in name], indirect=True)
def test_several_outputs_can_be_the_start_of_another_learner(store, method):
    arguments, options, (*_, function) = case(store, "outputs")
    learn(learner := new_learner(store, options), arguments, 0, N)
    later = mf.KernelLearner(
        learner.kernel, domain=(0, 1), method=method, average=True, tol=1e-13, initial=learner
    )
    x = arguments["x"][:30]
    assert_close(later.predict(x), learner.predict(x), 1e-9)
    assert later.norm() == pytest.approx(function.norm(), rel=1e-3 if learner.budget else 1e-5)


@pytest.mark.parametrize("rule", ["logistic", "outputs", "path", "episodes"])
@pytest.mark.parametrize("store", ["direct", "repeats", "budget", "tree", "spline"])
def test_the_exact_engines_have_the_same_bits_in_any_calls(store, rule):
    arguments, options, _ = case(store, rule)
    whole, in_parts = (new_learner(store, options) for _ in range(2))
    found = [learn(in_parts, arguments, *ends) for ends in [(0, 1), (1, 300), (300, N)]]
    assert_array_equal(np.vstack(found), learn(whole, arguments, 0, N))
