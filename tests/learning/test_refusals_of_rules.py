"""Bad labels, weights, losses and files, and runs that diverge, are named and do no harm."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracle import assert_close, sample

import mixfast as mf
from mixfast._core.learning.loss import LOSS_NAMES
from mixfast._learning import descent
from mixfast._learning.losses import BuiltinLoss
from mixfast.kernels import RBF, Constant, Custom, Features, Linear, Matern
from mixfast.losses import Hinge, Huber, Logistic, Loss, Pinball

X, Y = sample(400)


def unchanged_by(learner, call, message, kind=ValueError):
    before = learner.__getstate__()
    with pytest.raises(kind, match=message):
        call()
    assert_equal(learner.__getstate__(), before)


@pytest.mark.parametrize(("n_earlier", "shape"), [(0, ()), (25, ()), (25, (3,))])
@pytest.mark.parametrize(
    ("loss", "label", "message"),
    [
        (Logistic(), -1, r"row 7 of y holds -1, but Logistic\(\) takes labels from 0 to 1"),
        (Logistic(), 1.5, "row 7 of y holds 1.5"),
        (Hinge(), 0.5, r"row 7 of y holds 0.5, but Hinge\(\) takes the labels 0 and 1"),
        (Hinge(), np.nan, "row 7 of y holds NaN"),
        (Pinball(), np.inf, "row 7 of y holds inf"),
    ],
)
def test_a_bad_label_is_refused(loss, label, message, n_earlier, shape):
    learner, y = mf.KernelLearner(RBF(0.2), loss=loss, batch=10), np.ones((30, *shape))
    learner.update(X[:n_earlier], y[:n_earlier])
    y.reshape(30, -1)[7, -1] = label
    unchanged_by(learner, lambda: learner.update(X[:30], y), message)
    unchanged_by(learner, lambda: learner.learn_one(0.5, y[7]), "row 0 of y")


@pytest.mark.parametrize("weight", [-1e-9, np.nan, np.inf])
def test_a_bad_weight_is_refused(weight):
    learner, weights = mf.KernelTD(RBF(0.2), discount=0.5), np.ones(400)
    learner.update(X, Y, X)
    weights[11] = weight
    unchanged_by(learner, lambda: learner.update(X, Y, X, weights), "row 11 of sample_weight")
    unchanged_by(learner, lambda: learner.update(X, Y, X, weights[:5]), r"shape \(400,\)")


def test_bad_next_states_and_shapes_are_refused():
    learner = mf.KernelTD(RBF(0.2), discount=0.5, domain=(0, 1))
    learner.update(X, Y, X)
    later = np.where(np.arange(400) == 3, 2.0, X[:, 0])
    unchanged_by(learner, lambda: learner.update(X, Y, later), "row 3 of x_next holds 2.0")
    unchanged_by(learner, lambda: learner.learn_one(0.5, 1.0, 2.0), "row 0 of x_next holds 2.0")
    unchanged_by(learner, lambda: learner.update(X, Y, X[1:]), "400 rows, but x_next has 399")
    unchanged_by(learner, lambda: learner.update(X, X, X), r"reward must have shape \(400,\), as")
    unchanged_by(learner, lambda: learner.update(X, Y, None), "x_next must hold", TypeError)
    with pytest.raises(ValueError, match="at most 256 outputs, not 257"):
        mf.KernelLearner(RBF(1)).update(X, np.zeros((400, 257)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Huber(0), "delta"),
        (lambda: Pinball(1), "tau"),
        (lambda: mf.KernelLearner(RBF(1), loss="huber"), "such as mixfast.losses.Huber"),
        (lambda: mf.KernelLearner(RBF(1), loss=Hinge), r"such as Hinge\(\)"),
        (lambda: mf.KernelLearner(RBF(1), batch=0), "batch"),
        (lambda: mf.KernelTD(RBF(1), discount=1), "discount"),
        (lambda: mf.KernelTD(RBF(1), discount=None), "discount"),
        (lambda: mf.KernelTD(RBF(1), discount=0.5, loss=Logistic()), "takes labels"),
        (lambda: mf.KernelLearner(RBF(1)).predict(0.5, average=True), "has kept no mean"),
        (
            lambda: mf.KernelLearner(RBF(1), loss=Hinge(), lam=9, step=5, theta=0).update(X, Y > 0),
            "diverges",
        ),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def doubling(n):
    """Transitions from the state 1 to the state 2, which linear TD learns without end."""
    return np.ones(n), np.ones(n), np.full(n, 2.0)


@pytest.mark.parametrize(
    "options",
    [
        {"domain": (0, 2)},
        {"gamma": 0.01},
        {"gamma": 0.1, "batch": 7, "average": True},
        {"gamma": 0.01, "method": "direct"},
    ],
)
@pytest.mark.parametrize("n", [50_000, 500])
def test_diverging_temporal_differences_are_undone(options, n):
    learner = mf.KernelTD(Linear(), discount=0.9, lam=0, **options)
    learner.update(np.ones(10), np.ones(10), np.ones(10))
    for _ in range(50_000 // n):
        before = pickle.dumps(learner)
        try:
            learner.update(*doubling(n))
        except ValueError as error:
            message = str(error)
            break
    assert "temporal-difference learning diverges" in message
    assert "same law as x" in message
    earlier = pickle.loads(before)
    assert_equal(learner.__getstate__(), earlier.__getstate__())
    assert_array_equal(*(each.update([1, 1], [0, 0], [0, 0]) for each in (learner, earlier)))


def test_a_first_call_that_diverges_leaves_a_new_learner():
    learner = mf.KernelTD(Linear(), discount=0.9, gamma=1.9)
    unchanged_by(learner, lambda: learner.update(*doubling(5000)), "diverges")
    assert learner.update(np.eye(3), np.ones(3), np.eye(3)).shape == (3,)


def test_single_transitions_stop_before_a_step():
    learner = mf.KernelTD(Linear(), discount=0.9, gamma=0.1, lam=0)
    # The rewards allow a value of 10.
    while learner.predict(1.0) <= 1000:
        learner.learn_one(1.0, 1.0, 2.0)
    unchanged_by(learner, lambda: learner.learn_one(1.0, 1.0, 2.0), "diverges")
    assert learner.learn_one(0.0, 0.0, 0.0) == 0


@pytest.mark.parametrize("intervals", [False, True])
def test_short_calls_on_a_large_learner_are_undone_without_a_copy_each(intervals, monkeypatch):
    options = {"gamma": 0.1, "lam": 0, "domain": (0, 3), "average": True, "intervals": intervals}
    learner = mf.KernelTD(Matern(0.3) + Linear(), discount=0.95, **options)
    path, journals, make = sample(30_001)[0], [], descent.Journal
    learner.update(path[:20_000], path[:20_000, 0], path[1:20_001])
    monkeypatch.setattr(descent, "Journal", lambda *given: journals.append(1) or make(*given))
    for i in range(20_000, 22_000, 20):
        learner.update(path[i : i + 20], path[i : i + 20, 0], path[i + 1 : i + 21])
    ones = np.ones(2000)
    unchanged_by(learner, lambda: learner.update(ones, ones, 3 * ones), "diverges")
    assert len(journals) <= 2
    learner.update(path[:9], path[:9, 0], path[1:10])


class Poisson(Loss):
    def derivative(self, f, y):
        return np.exp(f) - y


def test_outputs_of_zero_are_no_sign_of_divergence():
    counts = mf.KernelLearner(Linear(), loss=Poisson(), gamma=0.01, lam=0)
    assert counts.update(np.ones(3), [0, 0, 2])[1] == -0.01
    values = mf.KernelTD(RBF(0.2), discount=0.9, loss=Pinball())
    assert abs(values.update(X, 1e-4 * Y, X[::-1])).max() < 2


def test_next_states_are_never_reordered():
    states = pd.DataFrame({"a": [0.0, 1, 2]}, index=list("ABC"))
    named, plain = (mf.KernelTD(RBF(0.1), discount=0.5) for _ in "ab")
    with pytest.raises(ValueError, match="same labels in different orders"):
        named.update(states, np.ones(3), states.loc[list("BCA")])
    x, later = states.loc[list("ABAC")], states.loc[list("BACA")]
    named.update(x, Y[:4], later)
    plain.update(x.to_numpy(), Y[:4], later.to_numpy())
    assert_array_equal(named.predict([0, 1, 2]), plain.predict([0, 1, 2]))


def test_bairds_counterexample_is_caught():
    features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
    states = np.random.default_rng(0).integers(7, size=100_000)
    start = np.eye(8), [1, 1, 1, 1, 1, 1, 10, 1]
    learner = mf.KernelTD(Linear(), discount=0.99, gamma=0.01, lam=0, initial=start)
    samples = features[states], 0 * states, features[0 * states + 6]
    unchanged_by(learner, lambda: learner.update(*samples), "diverges")


@pytest.mark.parametrize("kernel", [RBF(0.1), Matern(0.1), RBF(0.1) + Matern(0.1)])
def test_weights_that_overshoot_for_long_are_undone(kernel):
    learner = mf.KernelLearner(kernel)
    learner.update(X[:5], Y[:5])
    unchanged_by(learner, lambda: learner.update(X, Y, 1000), "up to row 1, the steps, times")
    alternating = np.arange(400) % 2 * 1000
    unchanged_by(learner, lambda: learner.update(X, Y, alternating), "within .* samples f")
    unchanged_by(learner, lambda: learner.update(X, Y, 1e50), "diverges")
    # Now and then, a large weight does no harm. Nor do large values from before it.
    learner.update(X, 1e9 * Y)
    learner.update(X, 0 * Y, np.where(np.arange(400) % 100, 1, 500))
    assert 1e3 < abs(learner.predict(X)).max() < 1e10


@pytest.mark.parametrize(("shape", "batch"), [((2,), 1), ((), 5)])
def test_other_rules_with_too_large_a_step_are_undone(shape, batch):
    learner, y = mf.KernelLearner(RBF(1), gamma=3, batch=batch), np.ones((400, *shape))
    unchanged_by(learner, lambda: learner.update(X, y), "overshoot")


def test_steps_that_never_shrink_an_error_are_refused():
    with pytest.raises(ValueError, match="Use gamma < 2"):
        mf.KernelLearner(RBF(1), gamma=2, lam=0).update(X, np.ones((400, 2)))
    with pytest.raises(ValueError, match="a weight must be below 4"):
        mf.KernelLearner(RBF(1), step=0.5, t0=500).update(X, Y, 5)


def test_a_bounded_derivative_or_a_batch_allows_large_steps():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 50))
    learner = mf.KernelLearner(Linear(), gamma=0.5, lam=0, batch=100)
    learner.update(x, x[:, 0])
    assert_close(learner.predict(y[:9]), y[:9, 0], 1e-9)
    classifier = mf.KernelLearner(RBF(0.1), loss=Logistic(), lam=0, step=30, theta=0)
    assert np.mean((classifier.update(X, X[:, 0] > 0.5) > 0) == (X[:, 0] > 0.5)) > 0.95


@dataclasses.dataclass(frozen=True)
class Fussy(Loss):
    fault: str

    def derivative(self, f, y):
        if (y < 5).all():
            return f - y
        return {"nan": f * np.nan, "shape": f.ravel()}[self.fault]


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [("nan", ValueError, "is nan at f ="), ("shape", ValueError, "shape of f"), ("", KeyError, "")],
)
def test_a_users_loss_may_fail(fault, kind, message, tmp_path):
    learner = mf.KernelLearner(RBF(0.2), loss=Fussy(fault), batch=3)
    learner.update(X[:4], Y[:4])
    unchanged_by(learner, lambda: learner.learn_one(0.5, 9.0), message or None, kind)
    y, where = np.where(np.arange(400) == 77, 9, Y), "from row 77" if fault else None
    unchanged_by(learner, lambda: learner.update(X, y), where, kind)
    with pytest.raises(ValueError, match="is code, which a saved model never holds"):
        learner.save(tmp_path / "model")


def test_a_subclass_with_its_own_derivative_is_followed():
    class Doubling:
        def derivative(self, f, y):
            return 2 * super().derivative(f, y)

    class Doubled(Doubling, Huber):
        pass

    ours, plain = (mf.KernelLearner(RBF(0.2), loss=loss) for loss in (Doubled(0.2), Huber(0.2)))
    assert_close(ours.update(X, Y), plain.update(X, Y, 2), 1e-12)


@pytest.mark.parametrize("kind", BuiltinLoss.__subclasses__())
def test_each_compiled_loss_is_its_derivative(isa, kind):
    """With K = 1 and gamma = 1, a step from f gives f less the derivative."""
    assert kind.__name__.lower() in LOSS_NAMES
    sizes = np.concatenate([np.geomspace(1e-12, 1e30, 43), np.linspace(0, 40, 80)])
    f = np.concatenate([sizes, -sizes])
    for y in (0.0, 1.0):
        start = [0.0], f[None]
        learner = mf.KernelLearner(Constant(), loss=kind(), gamma=1, lam=0, initial=start)
        learner.update([0.0], np.full((1, len(f)), y))
        assert_allclose(learner.predict(0), f - kind().derivative(f, y), 4e-16, 4e-16)


def test_a_batch_that_a_kernel_interrupts_is_finished_later():
    calls_left = [np.inf]

    def kernel(x, y):
        calls_left[0] -= 1
        if calls_left[0] < 0:
            raise KeyboardInterrupt
        return np.exp(-((x - y.T) ** 2))

    whole, cut = (mf.KernelLearner(Custom(kernel, 1), batch=300, method="direct") for _ in "ab")
    whole.update(X, Y)
    cut.update(X[:299], Y[:299])
    calls_left[0] = 1
    with pytest.raises(KeyboardInterrupt):
        cut.update(X[299:], Y[299:])
    calls_left[0], state = np.inf, cut.__getstate__()
    assert (cut.n_seen, state["model"]["engine"]["open_batch"]["n_added"]) == (300, 256)
    cut.__setstate__(state)
    assert_array_equal(copy.deepcopy(cut).predict(X), whole.predict(X))
    cut.update(X[300:], Y[300:])
    assert_array_equal(cut.predict(X), whole.predict(X))


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["engine"].update(open_batch=None),
        lambda model: model["engine"].update(n_seen=26),
        lambda model: model["engine"]["open_batch"].update(n_added=3),
        lambda model: model["engine"]["open_batch"].update(step=np.ones(4)),
        lambda model: model["engine"]["open_batch"].update(x=np.full((5, 1), 7.0)),
        lambda model: model["engine"]["open_batch"].update(derivatives=np.ones((5, 3))),
        lambda model: model["engine"].update(usual_size=-1),
        lambda model: model.update(output_shape=[3]),
        lambda model: model.update(output_shape=[2, 1]),
    ],
)
def test_a_damaged_state_is_refused(damage):
    learner = mf.KernelTD(RBF(0.2), discount=0.5, batch=10, domain=(0, 1))
    learner.update(X[:25], np.ones((25, 2)), X[:25])
    damage((state := learner.__getstate__())["model"])
    with pytest.raises(ValueError, match=r"expected|must be"):
        learner.__setstate__(state)
    with pytest.raises(ValueError, match="a discount only for a KernelTD"):
        mf.KernelLearner(RBF(1)).__setstate__(state)


def test_frames_are_read_by_their_labels(tmp_path):
    x = pd.DataFrame(sample(400, 2)[0], columns=["a", "b"])
    y, w = pd.DataFrame({"up": Y, "down": -2 * Y}), pd.Series(X[:, 0])
    later = x.shift(-1).fillna(0.5)
    plain, named = (mf.KernelTD(RBF(0.5), discount=0.5) for _ in "ab")
    for each in (plain, named):
        each.update(x, y, later, w)
    expected = plain.update(*(each.to_numpy() for each in (x, y, later, w)))
    named.save(tmp_path / "model")
    found = mf.load(tmp_path / "model").update(x, y[["down", "up"]], later[["b", "a"]], w)
    assert_array_equal(found, expected[:, ::-1])


def test_features_are_computed_once_along_a_path():
    n_rows = []

    def phi(x):
        n_rows.append(len(x))
        return np.cos(x * np.arange(9)) / 3

    path, y = sample(20_001)
    mf.KernelTD(Features(phi, c_k=1), discount=0.9).update(path[:-1], y[:-1], path[1:])
    assert sum(n_rows) < 1.2 * len(path)
    assert len(n_rows) < 20
