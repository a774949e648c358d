"""The classifier, and the losses, weights, outputs and shuffled fits that both estimators share."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import any_rule, assert_close, gram, sample
from scipy.special import expit
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mixfast as mf
from mixfast._estimators.frequencies import unit_steps
from mixfast.kernels import RBF, Matern
from mixfast.sklearn import OnlineKernelClassifier, OnlineKernelRegressor

X, Y = sample(120, 2)
LABELS, WEIGHTS = np.digitize(Y, [-0.4, 0.4]), np.random.default_rng(1).uniform(0, 1.5, 120)
# With lam = 0.25 and K(x, x) = 1, these steps are GAMMA.
STEPS, GAMMA = {"lam": 0.25, "step": 1, "theta": 0.5, "t0": 4}, mf.Power(1.6, 0.5, shift=3)


def logistic(f, y):
    return expit(f) - y


def hinge(f, y):
    return -(2 * y - 1) * ((2 * y - 1) * f < 1)


@pytest.mark.parametrize(("loss", "derivative"), [("logistic", logistic), ("hinge", hinge)])
@pytest.mark.parametrize(("k", "batch"), [(2, 1), (3, 1), (3, 7)])
def test_the_classifier_in_order_is_the_recursion(loss, derivative, k, batch):
    y = LABELS % k
    outputs, weights = np.eye(k)[y][:, 1:] if k == 2 else np.eye(k)[y], WEIGHTS * (1 + (y == 1))
    *_, f = any_rule(RBF(1), X, outputs, derivative, GAMMA, 0.25, weights, batch, average=1)
    model = OnlineKernelClassifier(
        loss=loss, batch=batch, shuffle=False, class_weight={1: 2}, fit_intercept=False, **STEPS
    )
    parts = copy.copy(model).partial_fit(X[:1], y[:1], range(k), WEIGHTS[:1])
    parts.partial_fit(X[1:], y[1:], sample_weight=WEIGHTS[1:])
    for each in (model.fit(X, y, WEIGHTS), parts):
        assert_close(each.decision_function(X), f.predict(X).squeeze(), 1e-12)
    assert hasattr(model, "predict_proba") == (loss == "logistic")
    if loss == "logistic":
        p = expit(f.predict(X))
        expected = np.hstack([1 - p, p]) if k == 2 else p / p.sum(axis=1, keepdims=True)
        assert_close(model.predict_proba(X), expected, 1e-12)


@pytest.mark.parametrize(
    ("loss", "derivative"),
    [
        ("squared", np.subtract),
        ("huber", lambda f, y: np.clip(f - y, -1, 1)),
        (mf.losses.Pinball(0.9), lambda f, y: (y < f) - 0.9),
    ],
)
def test_the_regressor_is_the_recursion_with_weights_and_outputs(loss, derivative):
    y = pd.DataFrame({"a": Y, "b": 3 * X[:, 0]})
    *_, f = any_rule(RBF(0.5), X, y.to_numpy(), derivative, GAMMA, 0.25, WEIGHTS, 3)
    model = OnlineKernelRegressor(length_scale=0.5, loss=loss, batch=3, **STEPS)
    model.fit(X[:50], y[:50], WEIGHTS[:50]).partial_fit(X[50:], y[["b", "a"]][50:], WEIGHTS[50:])
    assert_close(model.predict(X), f.predict(X), 1e-12)


def test_a_loss_of_ones_own_and_a_column_of_targets():
    class Half(mf.losses.Loss):
        def derivative(self, f, y):
            return (f - y) / 2

    found = OnlineKernelRegressor(loss=Half(), step=1).fit(X, Y[:, None]).predict(X)
    assert found.shape == Y.shape
    assert_close(found, OnlineKernelRegressor().fit(X, Y).predict(X), 1e-12)


def shuffled_order(y, n_passes):
    steps, rng = unit_steps(X, y, None)[0], np.random.RandomState(0)
    return np.concatenate([steps[rng.permutation(len(steps))] for _ in range(n_passes)])


@pytest.mark.parametrize("kernel", [Matern(0.3), lambda a, b: gram(Matern(0.3), a, b)])
@pytest.mark.parametrize(("batch", "average"), [(1, True), (4, 100), (1, False)])
def test_a_fit_on_all_its_rows_as_centres_is_exact_and_goes_on(kernel, batch, average):
    order = np.append(shuffled_order(LABELS, 2), range(30))
    outputs = np.eye(3)[LABELS[order]]
    *_, f = any_rule(
        Matern(0.3), X[order], outputs, logistic, GAMMA, 0.25, batch=batch, average=average
    )
    for budget in (200, None):
        options = {"budget": budget, "batch": batch, "average": average, "n_passes": 2}
        model = OnlineKernelClassifier(kernel, fit_intercept=False, **options, **STEPS).fit(
            X, LABELS
        )
        model.partial_fit(X[:30], LABELS[:30])
        assert_close(model.decision_function(X), f.predict(X), 1e-10)
        assert model.learner_.norm() == pytest.approx(f.norm())


@pytest.mark.parametrize("n_passes", [1, 3])
def test_a_fit_on_few_centres_projects_each_step(n_passes, tmp_path):
    order, kernel = shuffled_order(Y, n_passes), Matern(0.3)
    centres, a = X[order[:15]], np.zeros(15)
    for t, row in enumerate(order, 1):
        values = gram(kernel, X[[row]], centres)[0]
        projection = np.linalg.solve(gram(kernel, centres, centres), values)
        a = (1 - GAMMA(t) * 0.25) * a + GAMMA(t) * (Y[row] - values @ a) * projection
    model = OnlineKernelRegressor(kernel, shuffle=True, budget=15, n_passes=n_passes, **STEPS)
    model.fit(X, Y).learner_.save(tmp_path / "f.npz")
    for each in (model, mf.load(tmp_path / "f.npz"), pickle.loads(pickle.dumps(model))):
        assert_close(each.predict(X), gram(kernel, X, centres) @ a, 1e-11)


@pytest.mark.parametrize("x", [X, X.round(1), np.c_[X, np.full(120, 1e30)]], ids=range(3))
def test_shuffled_weights_are_frequencies(x):
    counts, mixed = np.arange(120) % 4, np.random.default_rng(0).permutation(120)
    model = OnlineKernelClassifier(budget=20, class_weight="balanced")
    expected = model.fit(x.repeat(counts, 0), LABELS.repeat(counts)).predict_proba(x)
    assert_close(model.fit(x[mixed], LABELS[mixed], counts[mixed]).predict_proba(x), expected, 1e-9)


def test_whole_numbers_are_targets_too():
    model = OnlineKernelRegressor(shuffle=True, budget=20)
    assert_close(model.fit(X, LABELS).predict(X), model.fit(X, 1.0 * LABELS).predict(X), 0)


def test_extreme_weights_neither_stall_nor_overshoot():
    model = OnlineKernelRegressor(length_scale=0.3, shuffle=True)
    expected = model.fit(X, Y).predict(X)
    assert_close(model.fit(X, Y, 1e-9).predict(X), expected, 1e-9)
    assert model.fit(X, Y, 1e40).score(X, Y) > 0.9
    assert model.learner_.n_seen < 101_000


def test_the_intercept_favours_the_commoner_class_far_from_the_data():
    for fit_intercept, sign in [(True, -1), (False, 0)]:
        model = OnlineKernelClassifier(fit_intercept=fit_intercept).fit(X, np.arange(120) < 12)
        assert np.sign(model.decision_function([[1e3, 1e3]]).round(9)) == sign


def test_balanced_classes_have_even_odds_where_the_features_say_nothing():
    x, y = np.random.default_rng(0).normal(size=(3000, 1)), np.arange(3000) % 10 == 0
    for class_weight, share in [(None, 0.1), ("balanced", 0.5)]:
        model = OnlineKernelClassifier(step=0.5, class_weight=class_weight).fit(x, y)
        assert model.predict_proba(x)[:, 1].mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    "names", [["b", "a", "c"], [7, -1, 3], [2.0, 0.0, 5.0], pd.Categorical(["z", "x", "y"])]
)
def test_any_labels(names):
    y = pd.Series(names).iloc[LABELS].reset_index(drop=True)
    model = OnlineKernelClassifier(length_scale=0.2).fit(X, y).partial_fit(X, y, list(names))
    assert model.classes_.tolist() == sorted(names)
    assert (model.predict(X) == y).mean() == model.score(X, y) > 0.8


@pytest.mark.parametrize(
    ("data", "most"),
    [
        (datasets.load_iris(return_X_y=True), 0.15),
        (datasets.load_breast_cancer(return_X_y=True), 0.11),
        (datasets.make_moons(1000, noise=0.3, random_state=0), 0.24),
        ((np.random.default_rng(0).normal(size=(500, 5)), np.arange(500) % 2), 0.8),
    ],
    ids=["iris", "cancer", "moons", "noise"],
)
def test_the_defaults_give_a_good_log_loss(data, most):
    model = make_pipeline(StandardScaler(), OnlineKernelClassifier())
    assert -cross_val_score(model, *data, scoring="neg_log_loss").mean() < most


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.partial_fit(X[:2], [0, 5]), "row 1 of y holds 5"),
        (lambda m: m.partial_fit(X[:2], ["0", "1"]), "row 0 of y holds '0'"),
        (lambda m: m.partial_fit(X, LABELS, [0, 1]), "classes must stay"),
        (lambda m: m.partial_fit(X[:2], [0, 1], sample_weight=[1, -1]), "row 1 of sample_weight"),
        (lambda m: m.fit(X[:2], [0, 1], [1, np.nan]), "row 1 of sample_weight"),
        (lambda m: m.fit(X, Y), "Unknown label type"),
        (lambda m: m.fit(X, np.ma.masked_equal(LABELS, 1)), "masked"),
        (lambda m: m.fit(X, np.zeros(120)), "1 class"),
        (lambda m: m.fit(np.zeros((900, 2)), np.arange(900) % 300), "OneVsRestClassifier"),
        (lambda m: m.set_params(domain=(0, 1)).fit([[0], [1], [2]], [0, 1, 0]), "row 2 of X"),
        (lambda m: m.set_params(loss="huber").fit(X, LABELS), "one of logistic, hinge"),
        (lambda m: m.set_params(loss="hinge").partial_fit(X, LABELS), "loss cannot change"),
        (lambda m: m.set_params(n_passes=0).fit(X, LABELS), "n_passes"),
        (lambda m: m.set_params(class_weight={0: -1}).fit(X, LABELS), "class_weight"),
        (lambda m: m.set_params(class_weight="balanced").partial_fit(X, LABELS), "only for fit"),
        (lambda m: type(m)().partial_fit(X, LABELS), "classes must be passed"),
        (lambda m: OnlineKernelRegressor(loss=mf.losses.Hinge()).fit(X, Y), "one of squared"),
        (lambda m: OnlineKernelRegressor().fit(X, Y, 100), "diverges"),
    ],
)
def test_a_refused_call_names_the_cause_and_changes_nothing(call, message):
    model = OnlineKernelClassifier().fit(X, LABELS)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_close(model.predict_proba(X), before, 0)
    assert model.classes_.tolist() == [0, 1, 2]
