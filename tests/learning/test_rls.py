"""KernelRLS against batch kernel ridge regression and Gaussian processes."""

import os
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, gram, sample
from sklearn import gaussian_process
from sklearn.kernel_ridge import KernelRidge

import mixfast as mf
from mixfast._learning.rls_model import RLSModel, RLSOptions
from mixfast.kernels import RBF, Linear, Matern, Polynomial, Sobolev

KERNELS = [
    RBF([0.2, 0.5]),
    RBF(5),
    Matern(0.3, 0.5),
    Matern(0.3, 2.5),
    Sobolev(),
    Polynomial(3),
    2 * RBF(0.3) + Polynomial(1),
]


def batch(kernel, x, y, at, weights=None, alpha=0.01):
    fitted = KernelRidge(alpha, kernel="precomputed").fit(gram(kernel, x, x), y, weights)
    return fitted.predict(gram(kernel, at, x))


def root_mean_square(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_without_a_budget_it_is_kernel_ridge_regression(kernel, isa):
    (x, y), (at, _) = sample(300, 2), sample(50, 2, seed=1)
    x[::7] = x[3]
    outputs, weights = np.column_stack([y, x[:, 0]]), np.arange(300) % 4 / 2
    g = mf.KernelRLS(kernel, budget=None)
    before = g.update(x, outputs, weights)
    assert_close(g.predict(at), batch(kernel, x, outputs, at, weights), 1e-8)
    assert_close(before[-1:], batch(kernel, x[:-1], outputs[:-1], x[-1:], weights[:-1]), 1e-8)


@pytest.mark.parametrize("alpha", [1e-4, 0.01, 10])
@pytest.mark.parametrize("as_function", [False, True])
def test_mean_and_deviation_are_those_of_a_gaussian_process(alpha, as_function):
    x, y = sample(200, 2)
    at, theirs = np.vstack([x[:5], 2 * x[5:40]]), gaussian_process.kernels.RBF(0.3)
    process = gaussian_process.GaussianProcessRegressor(theirs, alpha=alpha, optimizer=None)
    g = mf.KernelRLS(
        (lambda a, b: theirs(a, b)) if as_function else RBF(0.3), alpha=alpha, budget=None
    )
    g.update(x, y)
    assert_close(g.predict(at, return_std=True), process.fit(x, y).predict(at, True), 1e-8)


@pytest.mark.parametrize(("forget", "n"), [(0.5, 40), (0.9, 200), (0.99, 300), (0.99, 453)])
def test_forgetting_discounts_old_samples(forget, n, isa):
    x, y = sample(n, 1)
    g = mf.KernelRLS(RBF(0.2), budget=None, forget=forget)
    g.update(x, y)
    # At 0.99 the prior is restored every five steps, and fades with the samples in between.
    alpha = 0.01 * (forget ** (n % 5) if forget == 0.99 else 1)
    weights = forget ** np.arange(n)[::-1]
    assert_close(g.predict(x), batch(RBF(0.2), x, y, x, weights, alpha), 1e-8)


@pytest.mark.parametrize("dim", [1, 7, 13, 120])
def test_forgetting_keeps_features_of_very_different_sizes(dim, isa):
    rng = np.random.default_rng(0)
    unit, y = rng.normal(size=(300, dim)), rng.normal(size=(300, 2))
    sizes = rng.permutation(np.geomspace(1e-2, 1e10, dim))
    g = mf.KernelRLS(Linear(), forget=0.99)
    g.update(unit * sizes, y)
    roots = np.sqrt(0.99) ** np.arange(300)[::-1, None]
    rows = np.vstack([roots * unit, np.diag(0.1 / sizes)])
    weights = np.linalg.lstsq(rows, np.vstack([roots * y, np.zeros((dim, 2))]))[0]
    assert_close(g.predict(np.diag(sizes)), weights, 1e-12)


@pytest.mark.parametrize("kernel", [Matern(0.3), Matern(0.3) + Polynomial(1)], ids=str)
def test_an_exchange_keeps_the_posterior_at_the_other_centres(kernel, isa):
    (x, y), n_checked = sample(120, 2), 0
    model = RLSModel(RLSOptions(kernel, 0.01, 35, 1), 2)
    for i in range(len(x)):
        before = model.get_state()
        unbounded = RLSModel.from_state(RLSOptions(kernel, 0.01, None, 1), before)
        for each in (model, unbounded):
            each.learn(x[i : i + 1], y[i : i + 1], np.ones(1))
        if (state := model.get_state())["n_removed"] > before["n_removed"]:
            found, expected = (
                np.column_stack(each.posterior(state["centres"], True))
                for each in (model, unbounded)
            )
            assert_close(found, expected, 1e-10)
            n_checked += 1
    assert n_checked > 5


@pytest.mark.parametrize(
    ("kernel", "dim"), [(RBF(0.1), 2), (Matern(0.5, 1.5), 2), (RBF(0.7), 5)], ids=str
)
def test_a_budget_is_about_as_good_as_a_batch_fit_on_as_many_centres(kernel, dim):
    rng = np.random.default_rng(0)
    x, at = rng.random((5000, dim)), rng.random((1000, dim))
    truth, y = np.sin(4 * at.sum(1)), np.sin(4 * x.sum(1)) + 0.1 * rng.normal(size=len(x))
    g = mf.KernelRLS(kernel)
    g.update(x, y)
    centres = x[:100]
    cross = gram(kernel, x, centres)
    fitted = np.linalg.solve(cross.T @ cross + 0.01 * gram(kernel, centres, centres), cross.T @ y)
    assert g.n_centres == 100
    assert root_mean_square(g.predict(at) - truth) < 1.3 * root_mean_square(
        gram(kernel, at, centres) @ fitted - truth
    )


@pytest.mark.parametrize("forget", [1, 0.999])
def test_centres_move_to_inputs_that_come_late(forget):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.random(3000), 10 + rng.random(3000)])
    g = mf.KernelRLS(RBF(0.2), budget=30, forget=forget)
    g.update(x, np.sin(5 * x) + 0.05 * rng.normal(size=len(x)))
    assert root_mean_square(g.predict(x[3000:]) - np.sin(5 * x[3000:])) < 0.02


@pytest.mark.parametrize("n", [10**5, 10**7])
@pytest.mark.parametrize("forget", [1, 0.999])
@pytest.mark.parametrize("inputs", ["constant", "repeated", "jittered", "spread"])
@pytest.mark.slow_cases("10000000")
def test_a_long_run_stays_accurate_in_flat_memory(inputs, forget, n):
    rng, g, sizes = np.random.default_rng(0), mf.KernelRLS(RBF(0.3), budget=24, forget=forget), []
    draw = {
        "constant": lambda size: np.full(size, 0.5),
        "repeated": lambda size: rng.integers(5, size=size) / 4,
        "jittered": lambda size: 0.5 + 1e-9 * rng.random(size),
        "spread": rng.random,
    }[inputs]
    for _ in range(10):
        x = draw(n // 10)
        g.update(x, np.cos(3 * x) + 0.1 * rng.normal(size=len(x)))
        sizes.append(len(pickle.dumps(g)))
    mean, std = g.predict(x[:200], return_std=True)
    remembered = n if forget == 1 else 1000
    assert root_mean_square(mean - np.cos(3 * x[:200])) < 0.6 / np.sqrt(remembered)
    assert 0.09 < root_mean_square(std) * np.sqrt(remembered) < 0.4
    assert max(sizes) < sizes[0] + 20


@pytest.mark.parametrize("options", [{"budget": None}, {"budget": 15, "forget": 0.99}], ids=str)
def test_chunks_pickles_and_files_change_no_bit(options, tmp_path):
    x, y = sample(400, 2)
    whole, split = (mf.KernelRLS(Matern(0.3), **options) for _ in range(2))
    expected = whole.update(x, y)
    found = [split.learn_one(x[0], y[0]), *split.update(x[1:100], y[1:100])]
    split.predict(x, return_std=True)
    split = pickle.loads(pickle.dumps(split))
    found.extend(split.update(x[100:207], y[100:207]))
    split.metadata["unit"] = "°C"
    split.save(tmp_path / "model")
    split = mf.load(tmp_path / "model")
    assert_array_equal([*found, *split.update(x[207:], y[207:])], expected)
    assert (repr(split), split.n_seen, split.metadata) == (repr(whole), 400, {"unit": "°C"})


@pytest.mark.parametrize("kernel", [RBF(0.2), Matern(0.3) + Polynomial(2)], ids=str)
@pytest.mark.parametrize(("budget", "forget"), [(None, 1), (None, 0.998), (290, 1)])
def test_blocks_of_samples_have_the_bits_of_single_ones(kernel, budget, forget, isa):
    x, y = sample(420, 3)
    x[200::9] = x[100::9][:25]
    outputs, weights = np.column_stack([y, x[:, 0]]), np.arange(420) % 11 / 4
    whole, single = (mf.KernelRLS(kernel, budget=budget, forget=forget) for _ in range(2))
    found = [single.update(x[[i]], outputs[[i]], weights[[i]])[0] for i in range(len(x))]
    assert_array_equal(found, whole.update(x, outputs, weights))
    assert_array_equal(single.predict(x, return_std=True)[1], whole.predict(x, return_std=True)[1])


@pytest.mark.parametrize("scale", [1e-200, 1e90])
def test_results_scale_with_the_targets(scale):
    x, y = sample(400, 2)
    plain, scaled = (mf.KernelRLS(RBF(0.2), budget=20) for _ in range(2))
    assert_close(scaled.update(x, scale * y) / scale, plain.update(x, y), 1e-9)


def test_a_new_model_gives_the_prior():
    assert mf.KernelRLS(4 * RBF()).predict(0.3, return_std=True) == (0, 2)


def test_columns_are_read_by_name():
    x, y = sample(50, 2)
    frame, g = pd.DataFrame(x, columns=["a", "b"]), mf.KernelRLS(RBF(0.5))
    g.update(frame, y)
    assert_array_equal(pickle.loads(pickle.dumps(g)).predict(frame[["b", "a"]]), g.predict(x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1, np.nan], [1, 2]), "row 1 of x holds NaN"),
        (([0.1, 0.2], [1, np.inf]), "row 1 of y holds inf"),
        (([0.1, 0.2], [[1, 2], [3, 4]]), r"shape \(2,\), as before"),
        (([[0.1, 0.2]], [1]), "1 coordinate"),
        (([0.1, 0.2], [1, 2], [1, -1]), "row 1 of sample_weight"),
        (([0.1, 0.2], [1, 2], [1]), "sample_weight must be a number or"),
        (([0.1, 0.2], np.ma.masked_equal([1, -999], -999)), "masked"),
    ],
)
def test_bad_samples_are_named_and_change_nothing(arguments, message):
    g = mf.KernelRLS(RBF())
    g.learn_one(0.5, 1.0)
    before = pickle.dumps(g)
    with pytest.raises(ValueError, match=message):
        g.update(*arguments)
    assert pickle.dumps(g) == before


@pytest.mark.parametrize("options", [{"alpha": 0}, {"budget": 0}, {"forget": 0}, {"forget": 1.1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mf.KernelRLS(RBF(), **options)


def test_an_alpha_below_rounding_warns():
    with pytest.warns(mf.AccuracyWarning, match="Raise alpha"):
        mf.KernelRLS(RBF(), alpha=1e-16).update(*sample(50, 1))


def test_a_kernel_that_is_not_positive_is_refused():
    with pytest.raises(ValueError, match="positive semi-definite"):
        mf.KernelRLS(lambda a, b: 1 - (a - b.T) ** 2).update([0.0, 3.0], [1, 2])


def test_too_many_exact_samples_are_refused_unless_they_repeat():
    x, g = np.random.default_rng(0).random(10**6), mf.KernelRLS(RBF(), budget=None)
    with pytest.raises(MemoryError, match="Set a budget"):
        g.update(x, x)
    g.update(x.round(), x)
    assert (g.n_seen, g.n_centres) == (10**6, 2)


def test_ctrl_c_leaves_a_model_of_the_samples_so_far():
    x, y = sample(10**6, 2)
    g, again = mf.KernelRLS(RBF(0.1)), mf.KernelRLS(RBF(0.1))
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        g.update(x, y)
    again.update(x[: g.n_seen], y[: g.n_seen])
    assert g.n_seen < len(x)
    assert pickle.dumps(g) == pickle.dumps(again)


def test_a_kernel_function_is_not_checked_again_at_each_step():
    calls = []

    def kernel(a, b):
        calls.append(len(a))
        return RBF(0.5)(a, b)

    g, x = mf.KernelRLS(kernel, budget=20), np.random.default_rng(0).random((600, 2))
    g.update(x[:100], x[:100, 0])
    calls.clear()
    g.update(x[100:], x[100:, 0])
    assert len(calls) <= 2 * 500
