"""The learner's interface and input rules, on every engine."""

import copy
import os
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast.kernels import RBF, Matern, Polynomial, Sobolev

ENGINES = {
    "direct": (RBF(0.1), {"method": "direct"}),
    "budget": (RBF(0.1), {"budget": 30}),
    "spectral": (RBF(0.1), {}),
    "tree": (Matern(0.1), {}),
}


@pytest.fixture(params=ENGINES)
def make(request):
    kernel, fixed = ENGINES[request.param]
    return lambda **options: mf.KernelLearner(kernel, domain=(0, 1), **fixed, **options)


@pytest.mark.parametrize("options", [{}, {"lam": 0.1, "theta": 0, "average": True}], ids=str)
def test_chunking_changes_nothing(make, options):
    x, y = sample(1000)
    whole, chunked, stepped = (make(**options) for _ in range(3))
    expected = whole.update(x, y)
    parts = [chunked.update(x[a:b], y[a:b]) for a, b in [(0, 1), (1, 8), (8, 8), (8, 1000)]]
    # The spectral engine overlaps consecutive steps of one call, which rounds differently.
    within = 1e-13 if whole.method == "spectral" else 0
    assert_close(np.concatenate(parts), expected, within)
    assert_close([stepped.learn_one(*pair) for pair in zip(x, y, strict=True)], expected, within)
    assert whole.n_seen == chunked.n_seen == stepped.n_seen == 1000
    assert_close([chunked.norm(), stepped.norm()], whole.norm(), within)


@pytest.mark.parametrize("dim", [1, 8])
def test_the_thread_count_changes_no_bit(dim):
    x, y = sample(9000, dim)
    one, three = (mf.KernelLearner(RBF(0.5), n_threads=n) for n in (1, 3))
    assert_array_equal(one.update(x, y), three.update(x, y))
    assert_array_equal(one.predict(x), three.predict(x))


@pytest.mark.parametrize("average", [False, True])
def test_a_copy_continues_bit_for_bit(make, average, run_python, tmp_path):
    x, y = sample(1500)
    learner = make(lam=0.1, theta=0, average=average)
    learner.update(x[:900], y[:900])
    (tmp_path / "saved").write_bytes(pickle.dumps((learner, x[900:], y[900:])))
    copies = [copy.deepcopy(learner), copy.copy(learner)]
    expected = learner.update(x[900:], y[900:])
    for duplicate in copies:
        assert_array_equal(duplicate.update(x[900:], y[900:]), expected)
        assert (duplicate.norm(), duplicate.discarded) == (learner.norm(), learner.discarded)
    code = "import pickle; f, x, y = pickle.load(open('saved', 'rb')); print(f.update(x, y)[-1])"
    assert float(run_python(code)) == expected[-1]


def test_an_empty_learner_is_the_zero_function(make):
    learner = pickle.loads(pickle.dumps(make()))
    assert learner.predict([0.1, 0.2]).tolist() == [0, 0]
    assert learner.update([], []).shape == learner.predict([]).shape == (0,)
    assert (learner.norm(), learner.n_seen, learner.discarded) == (0, 0, 0)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    ("kernel", "dim", "source", "target"),
    [
        *((RBF(0.1), 1, s, t) for s in ("direct", "spectral") for t in ("direct", "spectral")),
        *((Sobolev(), 1, s, t) for s in ("direct", "tree") for t in ("direct", "tree")),
        (RBF(0.6), 2, "spectral", "direct"),
        (Polynomial(3), 4, "spectral", "direct"),
    ],
    ids=str,
)
def test_a_learner_as_initial(kernel, dim, source, target, average):
    x, y = sample(600, dim)
    options = {"lam": 0.05, "theta": 0, "average": average}
    first = mf.KernelLearner(kernel, method=source, domain=(0, 1), **options)
    first.update(x[:400], y[:400])
    start = textbook(kernel, x[:400], y[:400], **options)
    expected = textbook(kernel, x[400:], y[400:], initial=(start.centres, start.coefficients))

    second = mf.KernelLearner(kernel, method=target, domain=(0, 1), initial=first)
    assert second.n_seen == 0
    assert second.norm() == pytest.approx(start.norm(), rel=1e-9)
    assert_close(second.update(x[400:], y[400:]), expected.predictions, 1e-10)
    assert_close(first.predict(x), start.predict(x), 1e-11)


def test_without_regularisation_it_is_kernel_lms():
    learner = mf.KernelLearner(RBF(1e-3), lam=0, theta=0)
    assert learner.update([0, 1, 0, 1, 0], [1, 2, 3, 2, 5]).tolist() == [0, 0, 1, 2, 3]
    assert learner.predict(0) == 5


def flavours(tmp_path):
    x = np.round(sample(64, 2)[0] * 64) / 64
    frozen = x.copy()
    frozen.flags.writeable = False
    np.save(tmp_path / "x.npy", x)
    unaligned = np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)
    yield from (frozen, unaligned, np.load(tmp_path / "x.npy", mmap_mode="r"), x[:, 0], x[::-1])
    yield from (np.asfortranarray(x), np.lib.stride_tricks.sliding_window_view(x.ravel(), 3))
    yield from (x.astype(np.float32), x.astype(">f8"), (9 * x).astype(int), x > 0.5, x.tolist())
    yield from (pd.DataFrame(x), pd.Series(x[:, 1], index=range(64, 0, -1)))


def test_any_array_gives_what_a_float64_copy_gives(tmp_path):
    for x in flavours(tmp_path):
        plain = np.array(x, dtype=np.float64, order="C")
        y = np.arange(2 * len(plain))[::2]
        expected = mf.KernelLearner(RBF(0.5)).update(plain, y.astype(float))
        assert_array_equal(mf.KernelLearner(RBF(0.5)).update(x, pd.Series(y)), expected)
        stepped = mf.KernelLearner(RBF(0.5))
        rows = zip(np.asarray(x), y.astype(float), strict=True)
        assert_array_equal([stepped.learn_one(*row) for row in rows], expected)
        assert_array_equal(x, plain)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("update", ([0.1, np.nan], [1, 2]), "row 1 of x holds NaN"),
        ("update", ([0.1, 0.2, 0.3], [1, 2, np.inf]), "row 2 of y holds inf"),
        ("update", ([0.1, 0.2], [1, 1e200]), "row 1 of y .* rescale"),
        ("update", ([0.1, 1.5], [1, 2]), r"row 1 of x holds 1.5, outside the domain \[0.0, 1.0\]"),
        ("update", ([0.1, 0.2], [1]), r"y must have shape \(2,\)"),
        ("update", ([0.1, 0.2], [[1], [2]]), r"y must have shape \(2,\)"),
        ("update", ([[0.1, 0.2]], [1]), "points here have 1 coordinate"),
        ("update", (["0.1"], [1]), "x must be an array of real numbers"),
        ("update", ([0.1], [1j]), "y must be an array of real numbers"),
        ("update", ([0.1, None], [1, 2]), "row 1 of x holds NaN"),
        ("update", (np.ma.array([0.1], mask=True), [1]), "masked"),
        ("learn_one", (np.nan, 1.0), "x holds NaN"),
        ("learn_one", (0.5, np.nan), "y holds NaN"),
        ("learn_one", (-0.5, 1.0), "outside the domain"),
        ("learn_one", (np.array([0.1, 0.2]), 1.0), "1 coordinate"),
        ("learn_one", (0.5, [1.0, 2.0]), "one point and one number"),
        ("predict", ([0.5, 1.01],), "row 1 of x .* outside the domain"),
        ("predict", (np.ones((2, 2, 2)),), r"shape \(n,\) or \(n, d\)"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(make, call, arguments, message):
    learner = make()
    learner.update(*sample(50))
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match=message):
        getattr(learner, call)(*arguments)
    assert pickle.dumps(learner) == before


def test_a_failed_first_call_does_not_fix_the_dimension():
    learner = mf.KernelLearner(RBF(1))
    with pytest.raises(ValueError, match="NaN"):
        learner.update([[1, 2]], [np.nan])
    assert learner.learn_one([1, 2, 3], 4) == 0


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (RBF(1), {"step": 2.5, "theta": 0}, "step=2.5 .* diverge"),
        (RBF(1), {"step": 40, "t0": 100}, "diverge"),
        (RBF(1), {"step": 0}, "step"),
        (RBF(1), {"lam": -1}, "lam"),
        (RBF(1), {"theta": 1.1}, r"theta must be a finite number in \[0, 1\]"),
        (RBF(1), {"t0": np.nan}, "t0"),
        (RBF(1), {"budget": 0}, "budget"),
        (RBF(1), {"n_threads": 0}, "n_threads"),
        (RBF(1), {"method": "fast"}, "method must be one of"),
        (RBF(1), {"domain": (1, 0)}, "low < high"),
        (RBF(1), {"domain": (0, np.inf)}, "finite"),
        (RBF(1), {"domain": [(0, 1), (0, 1), (0, 1)]}, r"domain must be \(low, high\)"),
        (RBF([1, 2]), {"domain": (0, [1, 1, 1])}, "2 length scales, but domain has 3"),
        (Sobolev(), {"domain": (-1, 1)}, "low >= 0"),
        (Polynomial(2), {}, "pass domain"),
        (Polynomial(90), {"domain": (0, 1e9)}, "rescale the inputs"),
        (Polynomial(2), {"domain": (0, 0.1)}, "outside the domain"),
        (RBF(1), {"method": "spectral"}, "needs domain"),
        (RBF(1), {"method": "tree"}, "only Matern and Sobolev"),
        (Matern(1), {"method": "spectral", "domain": (0, 1)}, "only RBF and polynomial"),
        (Matern([1, 2]), {"method": "tree"}, "one input dimension"),
        (Matern(1), {"method": "tree", "budget": 9}, "only to the direct engine"),
        (RBF(1), {"method": "spectral", "domain": (0, [1] * 65)}, "at most 64 dimensions"),
        (RBF(1), {"method": "spectral", "domain": (0, [17] * 4)}, "at most 16 length scales"),
        (RBF([1, 1, 1]), {"method": "tiled"}, "at most 2 dimensions"),
        (RBF(1) + RBF(2), {"method": "tiled"}, "only a single RBF"),
        (RBF(1e-9), {"method": "spectral", "domain": (0, 1)}, "features, over its cap"),
        (RBF(1), {"initial": ([0, 1], [1])}, "2 centres"),
        (RBF(1), {"initial": ([0], [np.nan])}, "coefficients holds NaN"),
        (RBF(1), {"initial": ([2], [1]), "domain": (0, 1)}, "centres holds 2.0, outside"),
        (RBF(1), {"initial": mf.KernelLearner(RBF(2))}, r"initial has the kernel RBF\(2.0\)"),
    ],
    ids=str,
)
def test_bad_settings_name_their_cause(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        mf.KernelLearner(kernel, **options).update([0.5], [1])


@pytest.mark.parametrize(
    ("kernel", "dim", "options", "method"),
    [
        (RBF(0.1), 3, {"domain": (0, 1)}, "spectral"),
        (RBF(0.1) + Polynomial(2), 1, {"domain": (0, 1)}, "spectral"),
        (Polynomial(2), 10, {"domain": (0, 1)}, "spectral"),
        (Matern(0.1), 1, {}, "tree"),
        (2 * Sobolev(), 1, {"domain": (0, 1)}, "tree"),
        (RBF(0.1), 1, {}, "tiled"),
        (RBF(1e-4), 2, {"domain": (0, 1)}, "tiled"),
        (RBF(2), 8, {"domain": (0, 1)}, "spectral"),
        (RBF(0.1), 3, {}, "adaptive"),
        (RBF(0.5), 12, {"domain": (0, 1)}, "adaptive"),
        (RBF(0.001), 3, {"domain": (0, 1)}, "adaptive"),
        (Polynomial(9), 20, {"domain": (0, 1)}, "adaptive"),
        (Matern(0.1), 2, {}, "adaptive"),
        (Matern(0.1) + RBF(1), 1, {"domain": (0, 1)}, "sum"),
        (Matern(0.1), 1, {"budget": 100}, "direct"),
    ],
    ids=str,
)
def test_the_automatic_choice(kernel, dim, options, method):
    learner = mf.KernelLearner(kernel, **options)
    learner.update(*sample(3, dim))
    assert learner.method == method


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_a_long_run_that_stays_quadratic_warns_once(one_at_a_time):
    x, y = sample(49_999, 4)
    # It forgets after some 13,000 steps.
    learner = mf.KernelLearner(RBF(0.01), lam=0.003, theta=0)
    learner.update(x, y)
    with pytest.warns(mf.SpeedWarning, match="will take about .* too many features") as caught:
        learner.learn_one(x[0], 1.0) if one_at_a_time else learner.update(x[:9], y[:9])
    assert [warning.filename for warning in caught] == [__file__]
    learner.update(x[:999], y[:999])


@pytest.mark.parametrize("options", [{"method": "direct"}, {"budget": 2}, {}], ids=str)
def test_a_long_run_that_is_chosen_or_keeps_few_terms_is_silent(options):
    learner = mf.KernelLearner(RBF(0.01), lam=1, theta=0, **options)
    assert np.isfinite(learner.update(*sample(60_000, 4))).all()


def test_a_spectral_run_that_remembers_too_long_warns():
    x, y = sample(100_000)
    mf.KernelLearner(RBF(0.1), lam=1e-3, theta=0, domain=(0, 1), tol=1e-6).update(x, y)
    mf.KernelLearner(RBF(0.1), lam=0, domain=(0, 1), tol=1e-6).update(x, y)
    mf.KernelLearner(RBF(0.1), lam=0, theta=0, domain=(0, 1)).update(x, y)
    with pytest.warns(mf.AccuracyWarning, match="lam=0 .* may add up"):
        mf.KernelLearner(RBF(0.1), lam=0, theta=0, domain=(0, 1), tol=1e-6).update(x, y)


def test_a_run_of_days_is_refused_with_an_estimate_and_a_way_out():
    x = np.random.default_rng(0).random((12_000_000, 4))
    learner = mf.KernelLearner(Matern(0.1) + Matern(1) + Matern(2), lam=0)
    with pytest.raises(ValueError, match=r"about \d+ days .* Set a budget"):
        learner.update(x, np.zeros(len(x)))
    assert learner.n_seen == 0


def test_the_limits_can_be_changed(monkeypatch):
    x, y = sample(20_000)
    monkeypatch.setattr(mf.limits, "direct_hours", 1e-5)
    with pytest.raises(ValueError, match=r"mixfast\.limits\.direct_hours"):
        mf.KernelLearner(RBF(1), method="direct").update(x, y)
    # It forgets, and so stays cheap.
    mf.KernelLearner(RBF(1), method="direct", lam=1, theta=0).update(x, y)
    monkeypatch.setattr(mf.limits, "memory_bytes", 1e5)
    with pytest.raises(MemoryError, match=r"mixfast\.limits\.memory_bytes"):
        mf.KernelLearner(Matern(1)).update(x, y)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_leaves_a_learner_that_can_go_on(n_threads):
    x, y = sample(1_000_000)
    learner = mf.KernelLearner(RBF(0.1), method="direct", n_threads=n_threads)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        learner.update(x, y)
    n = learner.n_seen
    assert 0 < n < 200_000
    unbroken = mf.KernelLearner(RBF(0.1), method="direct").update(x[: n + 9], y[: n + 9])
    assert_array_equal(learner.update(x[n : n + 9], y[n : n + 9]), unbroken[n:])


def test_threads_that_share_a_learner_take_turns(make):
    x, y = sample(2000)
    shared, alone = make(), make()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (shared.update(x, y), shared.predict(x)), range(4)))
    alone.update(np.tile(x, (4, 1)), np.tile(y, 4))
    assert_array_equal(shared.predict(x), alone.predict(x))


def test_a_threaded_call_works_again_after_fork(run_python):
    code = """
import multiprocessing, numpy as np, mixfast as mf
def last(_):
    x = np.linspace(0, 1, 9000)
    return mf.KernelLearner(mf.kernels.RBF(0.1), n_threads=2).update(x, x)[-1]
before = last(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(last, range(2)) == [before] * 2)
"""
    assert run_python(code) == "True"


@pytest.mark.parametrize(("options", "n"), [({"domain": (0, 1)}, 500_000), ({"budget": 8}, 10_000)])
def test_memory_stays_flat_over_a_stream(options, n):
    x, y = sample(n)
    learner = mf.KernelLearner(RBF(0.1), **options)
    tracemalloc.start()
    held = []
    for _ in range(20):
        learner.update(x, y)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < 20_000


FORK_DURING_AN_UPDATE = """
import os, threading, warnings, numpy as np, mixfast as mf
warnings.simplefilter("ignore", DeprecationWarning)
inside, forked = threading.Event(), threading.Event()
def kernel(X, Y):
    if threading.current_thread() is not threading.main_thread():
        inside.set()
        forked.wait()
    return np.exp(-abs(X - Y.T))
busy, idle = mf.KernelLearner(kernel), mf.KernelLearner(kernel)
busy.learn_one(0.5, 1.0), idle.learn_one(0.5, 1.0)
threading.Thread(target=busy.update, args=([0.2], [1.0])).start()
inside.wait()
if os.fork() == 0:
    for use in (busy.norm, lambda: busy.predict(0.5), lambda: busy.update([0.1], [1.0])):
        try:
            use()
        except RuntimeError as error:
            print("forked" in str(error))
    print(round(idle.predict(0.5), 2), flush=True)
    os._exit(0)
os.wait()
forked.set()
"""


def test_a_fork_during_an_update_is_an_error_in_the_child(run_python):
    assert run_python(FORK_DURING_AN_UPDATE).split() == ["True", "True", "True", "0.99"]
