"""The scikit-learn estimators: its own checks, and agreement with the learners."""

import copy

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, sample, textbook
from sklearn import datasets
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixfast.kernels import Matern
from mixfast.sklearn import KernelRLSRegressor, OnlineKernelClassifier, OnlineKernelRegressor


def excused(estimator):
    reason = "it shuffles the rows, whose order matters with shuffle=False"
    is_in_order = not getattr(estimator, "shuffle", True)
    return {"check_sample_weight_equivalence_on_dense_data": reason} if is_in_order else {}


@parametrize_with_checks(
    [
        OnlineKernelClassifier(),
        OnlineKernelClassifier(loss="hinge", budget=None),
        OnlineKernelRegressor(),
        OnlineKernelRegressor(shuffle=True),
        KernelRLSRegressor(),
    ],
    expected_failed_checks=excused,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_fit_is_the_recursion_and_partial_fit_continues_it():
    x, y = sample(300, 2)
    options = {"lam": 0.1, "theta": 0.6, "step": 1, "t0": 3}
    expected = textbook(Matern(0.4, 2.5), x, y, **options).predict(x)
    model = OnlineKernelRegressor("Matern", length_scale=0.4, nu=2.5, **options)
    assert_close(model.fit(x[::-1], y).fit(x, y).predict(x), expected, 1e-12)
    assert_close(model.fit(x[:90], y[:90]).partial_fit(x[90:], y[90:]).predict(x), expected, 1e-12)


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (datasets.load_diabetes(return_X_y=True), 0.4),
        (datasets.make_friedman1(2000, noise=1, random_state=0), 0.75),
    ],
    ids=["diabetes", "friedman"],
)
def test_the_defaults_are_useful_on_standardised_data(data, least):
    model = make_pipeline(StandardScaler(), OnlineKernelRegressor())
    assert cross_val_score(model, *data).mean() > least


def test_grid_search_in_processes_on_a_data_frame():
    x, y = sample(400, 2)
    frame = pd.DataFrame(x, columns=["a", "b"])
    search = GridSearchCV(OnlineKernelRegressor(), {"length_scale": [0.2, 20]}, n_jobs=2, cv=2)
    best = search.fit(frame, pd.Series(y)).best_estimator_
    assert (best.length_scale, list(best.feature_names_in_)) == (0.2, ["a", "b"])
    with pytest.raises(ValueError, match="feature names"):
        best.predict(frame[["b", "a"]])


def test_an_unknown_kernel_is_named():
    with pytest.raises(ValueError, match="not 'cubic'"):
        OnlineKernelRegressor("cubic").fit(np.eye(3), np.ones(3))


def test_partial_fit_follows_set_params():
    X, y = np.array([[0.0], [1.0]]), np.array([1.0, 2.0])
    model = OnlineKernelRegressor(theta=0).partial_fit(X[:1], y[:1])
    before = model.predict(X[1:])
    model.set_params(step=0.01).partial_fit(X[1:], y[1:])
    assert model.predict(X[1:]) == pytest.approx(before + 0.01 * (2 - before))
    assert (model.learner_.step, model.learner_.n_seen) == (0.01, 2)

    for name, value in [("length_scale", 3), ("average", True), ("budget", 5), ("domain", (0, 1))]:
        original = model.get_params()[name]
        with pytest.raises(ValueError, match=r"cannot change.*call fit"):
            model.set_params(**{name: value}).partial_fit(X, y)
        model.set_params(**{name: original})
    assert model.partial_fit(X, y).learner_.n_seen == 4


def test_the_rls_regressor_is_kernel_ridge_regression_in_any_number_of_calls():
    x, y = sample(200, 2)
    weights = np.arange(200) % 3
    expected = KernelRidge(0.1, kernel="rbf", gamma=2).fit(x, y, weights).predict(x)
    model = KernelRLSRegressor(length_scale=0.5, alpha=0.1, budget=None)
    model.fit(x[:70], y[:70], weights[:70]).partial_fit(x[70:], y[70:], weights[70:])
    assert_close(model.predict(x), expected, 1e-10)
    for name, value in [("length_scale", 3), ("alpha", 1), ("budget", 5), ("forget", 0.5)]:
        with pytest.raises(ValueError, match=r"cannot change.*call fit"):
            copy.deepcopy(model).set_params(**{name: value}).partial_fit(x, y)


@pytest.mark.parametrize("regressor", [OnlineKernelRegressor, KernelRLSRegressor])
def test_a_refused_fit_keeps_the_last_one(regressor):
    model = regressor().fit([[0.0], [1.0]], [1.0, 2.0])
    before = model.predict([[0.5]])
    with pytest.raises(ValueError, match="past"):
        model.fit([[0.0, 1.0]], [1e200])
    assert model.predict([[0.5]]) == before


@pytest.mark.parametrize("kind", [OnlineKernelRegressor, KernelRLSRegressor])
def test_a_learner_that_is_assigned_is_scored_and_goes_on(kind):
    x, y = sample(40, 2)
    fitted, given = kind().fit(x, y), kind()
    given.learner_ = copy.deepcopy(fitted.learner_)
    assert given.score(x, y) == fitted.score(x, y)
    assert given.partial_fit(x, y).learner_.n_seen == 80
