"""The descent in a general Hilbert space."""

import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from oracle import assert_close
from scipy.sparse import csr_array

import mixfast as mf
from mixfast import hilbert, mixing
from mixfast._theory import hilbert as hilbert_module

RNG = np.random.default_rng(0)
ROOTS = RNG.normal(size=(3, 6, 6))
A, B = ROOTS @ ROOTS.transpose(0, 2, 1) + 3 * np.eye(6), RNG.normal(size=(3, 6))
CHAIN = mf.FiniteChain([[0.8, 0.1, 0.1], [0.3, 0.5, 0.2], [0.1, 0.4, 0.5]])


def plain(operators, shifts, theta, eta, w):
    path = [w]
    for t, (a, b) in enumerate(zip(operators, shifts, strict=True), 1):
        path.append(path[-1] - (a @ path[-1] + b) / (eta * t**theta))
    return np.array(path)


@pytest.mark.parametrize("theta", [0, 0.75, 1])
def test_descend_matches_a_plain_loop(theta):
    states, w1 = CHAIN.sample(300, rng=0), np.ones(6)
    path = plain(A[states], B[states], theta, np.linalg.eigvalsh(A).max(), w1)
    assert_close(hilbert.descend(A, B, states, theta=theta, w1=w1), path[-1], 1e-13)
    found = hilbert.descend(A, B, states.tolist(), theta=theta, w1=w1, t=[301, 1, 7, 7])
    assert_close(found, path[[300, 0, 6, 6]], 1e-13)
    assert (w1 == 1).all()


@pytest.mark.parametrize("dim", [1, 5, 47])
def test_least_squares_whole_and_in_parts(dim, isa):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, dim)), rng.normal(size=600)
    eta = 0.1 + (X**2).sum(axis=1).max()
    operators = X[:, :, None] * X[:, None, :] + 0.1 * np.eye(dim)
    path = plain(operators, -y[:, None] * X, 0.75, eta, np.zeros(dim))
    assert_close(hilbert.least_squares(X, y, lam=0.1, t=[50, 201]), path[[49, 200]], 1e-14)
    w = hilbert.least_squares(X[:80], y[:80], lam=0.1, eta=eta)
    w = hilbert.least_squares(X[80:], y[80:], lam=0.1, eta=eta, w1=w, first_t=81)
    assert_close(w, path[-1], 1e-14)
    assert_close(w, hilbert.least_squares(X, y, lam=0.1, eta=eta), 0)


@pytest.mark.parametrize("t", [None, 2, [1, 5, 9, 150]])
@pytest.mark.parametrize(("bad", "eta"), [(np.nan, None), (np.nan, 2), (1e200, None), (1.5, 2)])
def test_least_squares_names_a_bad_row_wherever_it_is(bad, eta, t, isa, monkeypatch):
    monkeypatch.setattr(hilbert_module, "_WORK_AT_ONCE", 5000)
    for row in [0, 1, 99, 100, 101, 150, 301, 302]:
        X = np.full((303, 11), 0.1)
        X[row, row % 11] = bad
        with pytest.raises(ValueError, match=f"row {row} of X"):
            hilbert.least_squares(X, np.ones(303), lam=0.1, eta=eta, t=t)


def test_any_vector_type_and_an_endless_stream():
    targets = [Polynomial([1, 2]), Polynomial([3, 0, 4])]
    found = hilbert.descend_with(
        lambda w, z: w - z, itertools.cycle(targets), Polynomial([9]), eta=1, theta=1, t=[1, 11]
    )
    assert_close(found[0].coef, [9], 0)
    assert_close(found[1].coef, [2, 1, 2], 1e-14)
    assert hilbert.descend_with(lambda w, z: w - z, [1, 2, 6], Fraction(0), eta=1, theta=1) == 3


def test_the_constants_feed_the_bounds():
    known = hilbert.constants(A, B, CHAIN)
    assert_close(CHAIN.stationary @ (A @ known.w_star + B), 0, 1e-14)
    assert hilbert.constants(A, B, CHAIN.stationary).sigma == known.sigma > known.sigma_rms
    t, distance = [10, 1000, 30_000], np.linalg.norm(known.w_star)
    runs = [hilbert.descend(A, B, z, t=t) for z in CHAIN.sample(29_999, n_chains=50, rng=0)]
    errors = np.linalg.norm(np.array(runs) - known.w_star, axis=2)
    options = {"theta": 0.75, "mixing": mixing.envelope(CHAIN, "phi"), "init_distance": distance}
    assert (errors <= known.setting.proven(t, **options).total).all()
    assert errors[:, 2].mean() < errors[:, 0].mean() / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hilbert.constants(ROOTS, B, CHAIN), "not symmetric.*bounds.*need symmetric"),
        (lambda: hilbert.constants(A * [[[1]], [[-1]], [[1]]], B, CHAIN), r"A\[1\] is not pos"),
        (lambda: hilbert.constants([np.ones((2, 2))], [[0, 0]], [1]), "need strong convexity"),
        (lambda: hilbert.descend(0 * A, B, [0]), "pass gamma"),
        (lambda: hilbert.descend(A, B, [0], gamma=0.1, theta=1), "leave out theta"),
        (lambda: hilbert.descend(A, B, [0], gamma=0), "gamma must"),
        (lambda: hilbert.descend(A, B, [0], average=0), "average must"),
        (lambda: hilbert.descend(A, B, np.array([0, 1, -1], np.int8)), "row 2 of states"),
        (lambda: hilbert.descend(A, B, [0, np.nan]), "row 1 of states"),
        (lambda: hilbert.descend(A[0], B, [0]), r"shape \(S, n, n\)"),
        (lambda: hilbert.descend(A, B.T, [0]), "B must have shape"),
        (lambda: hilbert.descend(A, B * np.nan, [0]), "NaN"),
        (lambda: hilbert.descend(A, B, [0, 3]), "row 1 of states"),
        (lambda: hilbert.descend(A, B, [0.5]), "row 0 of states"),
        (lambda: hilbert.descend(A, B, [0, 1], t=4), "from 1 to 3"),
        (lambda: hilbert.descend(A, B, [0], w1=[1]), "w1 must"),
        (lambda: hilbert.constants(A, B, [0.5, 0.5]), "3 states"),
        (lambda: hilbert.least_squares(B, [1, 2, 3], lam=0), "not positive definite"),
        (lambda: hilbert.least_squares(B, [1, 2, 3], lam=1, eta=1.1), "above eta"),
        (lambda: hilbert.least_squares(B, [1, 2, 3], lam=1, first_t=5), "same eta"),
        (lambda: hilbert.descend_with(max, [1.0], 0.0, eta=1, t=5), "only 1"),
        (lambda: hilbert.descend_with(lambda w, z: z * w, [1e9] * 99, 1.0, eta=1), "diverged"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


X3, Y3 = B[:, :2], [1.0, 2.0, 3.0]
ARRAY_ARGUMENTS = [
    (hilbert.descend, {"A": A, "B": B, "states": [0, 1, 2], "w1": np.ones(6), "t": [1, 2]}),
    (partial(hilbert.least_squares, lam=1), {"X": X3, "y": Y3, "w1": [1, 1], "t": [1, 2]}),
    (hilbert.constants, {"A": A, "B": B, "chain": [1, 0, 0]}),
    (partial(hilbert.descend_with, np.subtract, Y3, 0.0, eta=1), {"t": [1, 2]}),
]


def masked(values):
    return np.ma.array(values, mask=np.arange(np.size(values)).reshape(np.shape(values)) == 1)


@pytest.mark.parametrize("spoil", [masked, "datetime64[ns]", "timedelta64[ns]"])
@pytest.mark.parametrize(("function", "arguments"), ARRAY_ARGUMENTS)
def test_masked_entries_and_dates_are_refused(function, arguments, spoil):
    function(**arguments)
    for name, values in arguments.items():
        bad = spoil(values) if callable(spoil) else np.array(values, np.int64).astype(spoil)
        with pytest.raises(ValueError, match=rf"\b{name}\b.*(masked|date|time)"):
            function(**arguments | {name: bad})


def test_masked_samples_and_starts_of_any_gradient_are_refused():
    with pytest.raises(ValueError, match="samples has masked"):
        hilbert.descend_with(np.subtract, masked(Y3), 0.0, eta=1)
    with pytest.raises(ValueError, match="w1 has masked"):
        hilbert.descend_with(np.subtract, Y3, masked(Y3), eta=1)


def test_a_sparse_matrix_is_honoured_or_refused_by_name():
    try:
        found = hilbert.least_squares(csr_array(X3), Y3, lam=1)
    except ValueError as error:
        assert str(error).startswith("X ")
    else:
        assert_close(found, hilbert.least_squares(X3, Y3, lam=1), 0)
