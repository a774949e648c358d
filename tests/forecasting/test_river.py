"""The river estimators: its own checks, and agreement with the models that they wrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import checks, datasets, evaluate, metrics
from series import noise, wave

import mixfast as mf
from mixfast.river import Forecaster, KernelRLSRegressor


@pytest.mark.parametrize("model", [KernelRLSRegressor(), Forecaster()], ids=type)
def test_rivers_own_checks(model):
    checks.check_estimator(model)
    assert not model._unit_test_skips()


def test_a_feature_that_appears_late_was_zero_before():
    X, y = noise((300, 3)), noise(300, 1)
    X[:150, 2] = 0
    model, dense = KernelRLSRegressor(mf.kernels.RBF(2)), mf.KernelRLS(mf.kernels.RBF(2))
    rows = [{name: value for name, value in zip("abc", x, strict=True) if value} for x in X]
    for row, target in zip(rows, y, strict=True):
        model.learn_one(row, target)
    dense.update(X, y)
    assert_allclose([model.predict_one(row) for row in rows], dense.predict(X), atol=1e-8)


def test_a_refused_sample_changes_nothing():
    model = KernelRLSRegressor()
    model.learn_one({"a": 1}, 1)
    with pytest.raises(ValueError, match="real numbers"):
        model.learn_one({"a": 1, "b": "text"}, 1)
    assert (model.features, model.learner.n_seen) == (["a"], 1)


def test_the_forecaster_is_mixfasts():
    y, x, model, own = wave(200), noise(200), Forecaster(season=19), mf.Forecaster(season=19)
    for value, feature in zip(y, x, strict=True):
        model.learn_one(value, {"x": feature})
    own.update(y, x)
    assert_array_equal(model.forecast(2, [{"x": 1}, {}]), own.predict(2, [1, np.nan]).mean)
    with pytest.raises(ValueError, match=r"new features \['z'\]"):
        model.learn_one(1, {"z": 1})


def test_rivers_evaluation_runs_on_a_dataset_with_dates():
    errors = evaluate.evaluate(
        datasets.AirlinePassengers(), Forecaster(season=12), metrics.MAE(), 12
    )
    assert errors.get()[0] < 30


def test_a_new_feature_that_would_change_the_kernel_is_refused():
    model = KernelRLSRegressor(mf.kernels.Features(np.cos))
    model.learn_one({"a": 0.5}, 1.0)
    with pytest.raises(ValueError, match="a new feature would change the values"):
        model.learn_one({"a": 0.5, "b": 1.0}, 1.0)
