"""The tabulated and the Nystroem index, against sums of the true kernel."""

import pickle

import numpy as np
import pytest
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast._core.learning.descent import Descent
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.schedule import DecayingSchedule
from mixfast._learning.engines.indexes.base import Request
from mixfast._learning.engines.indexes.nystrom import Nystrom
from mixfast._learning.engines.indexes.tabulated import Tabulated
from mixfast._learning.losses import compiled_loss
from mixfast._lib.threads import Pool
from mixfast._storage.stored_model import options_of
from mixfast.kernels import RBF, Custom, Matern


def squares(x, y):
    return sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T, strict=True))


def rational(x, y):
    return 1 / (1 + 2 * squares(x, y))


def periodic(x, y):
    return np.exp(-2 * np.sin(np.pi * (x - y.T) / 0.25) ** 2)


def with_bump(width):
    def bump(x):
        return np.exp(-squares(x, np.full((1, x.shape[1]), 0.37)) / width**2)

    return Custom(lambda x, y: rational(x, y) + bump(x) * bump(y).T, c_k=2)


def with_warp(width):
    """K(x, x) is 1, so only pairs of distinct points show the warp."""

    def warp(x):
        return x + 0.1 * np.exp(-(((x - 0.37) / width) ** 2))

    return Custom(lambda x, y: rational(warp(x), warp(y)))


def fitted(kind, kernel, centres, domain=(0, 1), tol=1e-12, most_set_up=1e9):
    space = options_of(mf.KernelLearner(kernel, domain=domain)).space(centres.shape[1])
    with Pool(1) as pool:
        return kind.fitted(Request(space, tol, centres, most_set_up, 1e5, pool))


def learn(store, index, x, y, gamma=0.3, lam=0.01):
    space, out, done = index.space, np.empty(len(y)), 0
    steps = DecayingSchedule((gamma, 0, 1), (lam, 0, 1))
    loss = compiled_loss(mf.losses.Squared())
    descent = Descent(store, steps, loss, space.c_k_squared, space.low, space.high)
    while done < len(y):
        done += descent.learn(x[done:], y[done:, None], out[done:, None])
    return out


def values(store, x):
    store.predict(x, out := np.empty(len(x)))
    return out


@pytest.mark.parametrize(
    ("kernel", "origin", "average"),
    [(Custom(rational), 1e6, False), (Custom(periodic), 0, True), (RBF(0.04), -1, True)],
    ids=["rational", "periodic", "RBF"],
)
def test_a_table_gives_the_iterate(isa, kernel, origin, average):
    x, y = sample(500)
    x = origin + np.vstack([x[2:], [[0], [1]]])
    index = fitted(Tabulated, kernel, x[:50], (origin, origin + 1))
    index = Tabulated.from_record(index.space, index.tol, index.record())
    store = index.new_store(Scaling(average))
    expected = textbook(kernel, x, y, gamma=0.3, lam=0.1, average=average)
    assert_close(learn(store, index, x, y, lam=0.1), expected.predictions, 1e-12)
    assert_close(values(store, x), expected.predict(x), 1e-12)
    centres, coefficients = np.hsplit(store.table(), [1])
    held = kernel(x, centres) @ store.scaling.combine(coefficients.T)
    assert_close(held, expected.predict(x), 1e-12)
    aa, _, _ = store.inner_products()
    assert aa == pytest.approx(coefficients[:, 0] @ kernel(centres) @ coefficients[:, 0])


@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(Matern(0.2), id="kink"),
        pytest.param(lambda x, y: rational(x, y) + 1e-9 * np.minimum(x, y.T), id="faint kink"),
        pytest.param(lambda x, y: rational(x, y) + 1e-9 * (x == y.T), id="nugget"),
        pytest.param(lambda x, y: rational(x, y) - 1e-9 * np.cos(60 * (x - y.T)), id="indefinite"),
        pytest.param(with_bump(1e-5), id="bump"),
        pytest.param(with_warp(1e-5), id="warp"),
    ],
)
def test_a_table_turns_down(kernel):
    assert fitted(Tabulated, kernel, sample(50)[0]) is None


def test_a_table_is_checked_at_the_centres_and_needs_a_domain():
    assert fitted(Tabulated, with_bump(1e-8), np.array([[0.37]])) is None
    assert fitted(Tabulated, rational, sample(50)[0], domain=None) is None


@pytest.mark.parametrize("make", [with_bump, with_warp])
def test_detail_that_the_scan_misses_stops_the_run(make):
    x, y = sample(200_000)
    index = fitted(Tabulated, make(1e-8), x[:50])
    for cluster in (slice(4001, 4002), slice(150_001, 150_257)):
        (inputs := x.copy())[cluster] = 0.37
        with pytest.raises(ValueError, match=r"not smooth .* near x = 0\.37,"):
            learn(index.new_store(Scaling(False)), index, inputs, y)
    store = index.new_store(Scaling(False))
    store.add_terms(x[:20], y[None, :20])
    at = np.array([[0.2], [0.37]])
    assert_close(values(store, at), make(1e-8)(at, x[:20]) @ y[:20], 1e-11)


def test_a_long_run_checks_few_inputs():
    pairs, (x, y) = [], sample(300_000)
    index = fitted(Tabulated, lambda a, b: pairs.append(len(a) * len(b)) or rational(a, b), x[:50])
    pairs.clear()
    learn(index.new_store(Scaling(False)), index, x, y)
    assert 0 < sum(pairs) < len(x)


@pytest.mark.parametrize(
    ("kernel", "dim", "domain"),
    [(Custom(rational), 2, (0, 1)), (RBF(1.5), 3, None), (lambda x, y: (x @ y.T) ** 2, 9, (0, 1))],
    ids=["rational", "RBF", "finite rank"],
)
def test_nystrom_gives_the_sum(isa, kernel, dim, domain):
    x, y = sample(2000, dim)
    index = fitted(Nystrom, kernel, x[:1500], domain, most_set_up=1e8)
    index = Nystrom.from_record(index.space, index.tol, index.record())
    store = index.new_store(Scaling(False))
    store.add_terms(x[1500:1800], y[None, 1500:1800] / 30)
    expected = kernel(x[1800:], x[1500:1800]) @ y[1500:1800] / 30
    assert_close(values(store, x[1800:]), expected, 1e-12 * index.space.c_k_squared)


@pytest.mark.parametrize("n_far", [1, 30])
def test_nystrom_gives_nan_just_where_it_would_be_wrong(n_far):
    x, y = sample(700)
    index = fitted(Nystrom, with_bump(1e-7), x[:600], domain=None)
    store = index.new_store(Scaling(False))
    store.add_terms(x[:600], y[None, :600] / 600)
    at = np.vstack([[[0.37], [0.37], [0.37 + 3e-7]], 5 + 99 * x[:n_far], 0.1 + 0.8 * x[600:]])
    got = values(store, at)
    assert np.isnan(got[: 3 + n_far]).all()
    assert_close(got[-100:], with_bump(1e-7)(at[-100:], x[:600]) @ y[:600] / 600, 1e-12)


def test_nystrom_refuses_a_pair_at_which_the_kernel_is_not_definite():
    def kernel(x, y):
        return rational(x, y) + 1e-6 * ((x == 0.25) & (y.T == 0.75) | (x == 0.75) & (y.T == 0.25))

    store = fitted(Nystrom, kernel, sample(600)[0]).new_store(Scaling(False))
    at = np.linspace(0, 1, 33)[:, None]
    assert at[np.isnan(values(store, at)), 0].tolist() == [0.25, 0.75]


def test_nystrom_turns_down_a_high_rank_early():
    pairs = []

    def rough(x, y):
        pairs.append(len(x) * len(y))
        return np.exp(-np.sqrt(squares(x, y)))

    assert fitted(Nystrom, rough, sample(2000, 2)[0], most_set_up=1e8) is None
    assert sum(pairs) < 3e6


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: {"degrees": record["degrees"] + 1},
        lambda record: {"table": record["table"][:0]},
        lambda record: {"pivots": record["pivots"] + 1},
        lambda record: {"lower": record["lower"][1:]},
    ],
)
def test_a_damaged_record_is_refused(damage):
    index = fitted(Tabulated, RBF(0.3), sample(9)[0])
    with pytest.raises(ValueError, match="expected"):
        Tabulated.from_record(index.space, index.tol, index.record() | damage(index.record()))


def index_of(learner):
    return learner._model.engine.store.plan.name


def on_features(x, y, **options):
    """The iterate for `of_features`, from an engine that is exact."""
    f = mf.KernelLearner(mf.kernels.Features(features, c_k=2), **options)
    return f, f.update(x, y)


def features(x):
    return np.cos(x.sum(axis=1, keepdims=True) * np.arange(30)) / (1 + np.arange(30))


of_features = Custom(lambda x, y: features(x) @ features(y).T, c_k=2)


@pytest.mark.parametrize("average", [False, 3000])
@pytest.mark.parametrize(
    ("dim", "size", "index"), [(1, 40_000, "tabulated"), (1, 900, "tabulated"), (5, 900, "nystrom")]
)
def test_a_learner_gets_an_index(dim, size, index, average):
    x, y = sample(40_000 if dim == 1 else 6000, dim)
    options = {"domain": (0, 1), "average": average, "theta": 0.3, "initial": (x[:3], y[:3])}
    exact, expected = on_features(x, y, **options)
    f = mf.KernelLearner(of_features, **options)
    got = [f.update(x[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]
    assert index_of(f) == index
    assert_close(np.concatenate(got), expected, 1e-12)
    assert f.norm() == pytest.approx(exact.norm(), rel=1e-9)
    for each in (f, mf.KernelLearner(of_features, domain=(0, 1), initial=f)):
        assert_close(each.predict(x[:99]), exact.predict(x[:99]), 1e-12)


@pytest.mark.parametrize(("dim", "index"), [(1, "tabulated"), (3, "nystrom")])
def test_a_saved_learner_goes_on_with_the_same_bits(tmp_path, dim, index):
    x, y = sample(30_000, dim)
    kernel = RBF(3) * mf.kernels.Polynomial(2) + Matern(30, nu=12.3)
    f = mf.KernelLearner(kernel, domain=(0, 1), average=True, method="adaptive")
    f.update(x[:29_500], y[:29_500])
    f.save(tmp_path / "f.npz")
    copies = [mf.load(tmp_path / "f.npz"), pickle.loads(pickle.dumps(f))]
    expected = f.update(x[29_500:], y[29_500:])
    for each in copies:
        assert index_of(each) == index
        got = [each.learn_one(x[i], y[i]) for i in range(29_500, 29_600)]
        np.testing.assert_array_equal([*got, *each.update(x[29_600:], y[29_600:])], expected)


@pytest.mark.parametrize("order", ["sorted", "late cluster"])
@pytest.mark.parametrize("width", [1e-4, 1e-7])
def test_a_narrow_bump_gives_the_iterate(order, width):
    x, y = sample(5000)
    x[-300:] = 0.37 + 16 * width * (x[-300:] - 0.5)
    x = np.sort(x, axis=0) if order == "sorted" else x
    got, expected = (
        mf.KernelLearner(with_bump(width), domain=(0, 1), method=method).update(x, y)
        for method in ("auto", "direct")
    )
    assert_close(got, expected, 1e-12)


def test_a_table_is_a_part_of_a_sum():
    x, y = sample(20_000)
    f, exact = (
        mf.KernelLearner(kernel + Matern(0.2), domain=(0, 1), average=True)
        for kernel in (of_features, mf.kernels.Features(features, c_k=2))
    )
    assert_close(f.update(x, y), exact.update(x, y), 1e-12)
    assert f._model.engine.parts[-1].store.plan.name == "tabulated"
    assert f.norm() == pytest.approx(exact.norm(), rel=1e-9)


def test_a_faster_basis_is_preferred():
    f = mf.KernelLearner(RBF(3**0.5))
    f.update(*sample(8000, 3))
    assert index_of(f) == "box"


@pytest.mark.parametrize("kernel", [3 * Custom(rational), RBF(0.5) + RBF(1)], ids=["own", "RBF"])
def test_nystrom_treats_a_lone_point_as_it_does_one_of_many(isa, kernel):
    rng = np.random.default_rng(0)
    centres, coefficients = rng.random((2000, 2)), rng.normal(size=(1, 100))
    store = fitted(Nystrom, kernel, centres, domain=None).new_store(Scaling(False))
    store.add_terms(centres[:100], coefficients)
    x = np.vstack([rng.uniform(0.1, 0.9, (20, 2)), [[3.0, 0.5], [1e3, 0]]])
    alone = np.concatenate([values(store, each[None]) for each in x])
    np.testing.assert_array_equal(alone, values(store, x))
    assert np.isnan(alone[20:]).all()
    assert_close(alone[:20], kernel(x[:20], centres[:100]) @ coefficients[0], 1e-10)
