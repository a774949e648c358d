"""The built-in kernels, their algebra, and a user's function as a kernel."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, gram, sample, textbook
from sklearn.gaussian_process import kernels as sklearn_kernels

import mixfast as mf
from mixfast.copulas import Clayton
from mixfast.kernels import RBF, Custom, Matern, Polynomial, Sobolev

COMPOUND = 2 * (RBF([0.3, 1]) + Sobolev()) + np.float64(0.5) * Polynomial(3, 2) + Matern(1, 0.5) * 3


@pytest.mark.parametrize("length_scale", [0.3, [0.2, 1.0, 3.0]])
@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_radial_kernels_are_those_of_scikit_learn(length_scale, nu):
    x, z = sample(20, 3)[0], sample(9, 3, seed=1)[0]
    kernel = RBF(length_scale) if nu == np.inf else Matern(length_scale, nu)
    assert_close(kernel(x, z), sklearn_kernels.Matern(length_scale, nu=nu)(x, z), 1e-14)


def test_scalings_and_sums():
    x = sample(20, 2)[0]
    assert_close(COMPOUND(x), gram(COMPOUND, x, x), 1e-13)


def test_a_flat_array_is_a_column_of_points():
    assert Sobolev()([0.5, 2], [1, 3, 0]).tolist() == [[1.5, 1.5, 1], [2, 3, 1]]


def test_points_far_from_the_origin_keep_their_digits():
    assert RBF(0.1)([1e12], [1e12 + 0.125])[0, 0] == pytest.approx(np.exp(-0.78125), rel=1e-15)
    assert Matern(1e-100, 2.5)([0], [1e100])[0, 0] == 0


def test_kernels_are_immutable_values():
    copy = pickle.loads(pickle.dumps(COMPOUND))
    assert copy == COMPOUND != RBF(1) and hash(copy) == hash(COMPOUND)
    assert repr(2 * (RBF(0.1) + Matern(1, 0.5))) == "2.0 * (RBF(0.1) + Matern(1.0, 0.5))"
    with pytest.raises(AttributeError):
        RBF(1).length_scale = 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RBF(0), "length_scale"),
        (lambda: RBF([1, np.nan]), "length_scale"),
        (lambda: RBF([]), "one for each dimension"),
        (lambda: Matern(1, 2), "nu must be 0.5, 1.5 or 2.5"),
        (lambda: Polynomial(2.5), "whole number"),
        (lambda: Polynomial(2, -1), "coef0"),
        (lambda: -1 * RBF(1), "factor"),
        (lambda: RBF([1, 2]) + RBF([1, 2, 3]), "2 and 3 length scales"),
        (lambda: RBF([1, 2])(np.ones((4, 3))), "2 coordinates"),
        (lambda: RBF(1)([0, np.nan]), "row 1 of X holds NaN"),
        (lambda: Sobolev()([1], [0, -2]), "row 1 of Y is negative"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def gaussian(X, Y):
    return gram(RBF(0.3), X, Y)


@pytest.mark.parametrize("options", [{}, {"lam": 2, "theta": 0, "average": True}], ids=str)
@pytest.mark.parametrize("dim", [1, 3])
def test_a_function_is_a_kernel(dim, options):
    x, y = sample(1500, dim)
    learner, exact = mf.KernelLearner(gaussian, **options), textbook(RBF(0.3), x, y, **options)
    first = [learner.learn_one(x[0], y[0])]
    learner = pickle.loads(pickle.dumps(learner))
    assert_close([*first, *learner.update(x[1:], y[1:])], exact.predictions, 1e-12)
    assert_close(learner.predict(x[:300]), exact.predict(x[:300]), 1e-12)
    assert (learner.norm(), learner.method) == (pytest.approx(exact.norm()), "direct")


def test_sums_and_the_supremum_on_a_domain():
    x, y = sample(200, 2)
    kernel = 2 * Custom(lambda a, b: (1 + a @ b.T) ** 2) + RBF(0.2)
    expected = textbook(2 * Polynomial(2) + RBF(0.2), x, y).predictions
    assert_close(mf.KernelLearner(kernel, domain=(0, 1)).update(x, y), expected, 1e-12)


def test_a_function_can_be_simulated():
    problem = mf.Problem(mf.CopulaChain(Clayton(1)), np.sin, noise=0.1)
    ours, theirs = (
        mf.simulate(problem, mf.KernelLearner(k), 500, rng=0) for k in (RBF(0.3), gaussian)
    )
    assert_close(theirs.error_k, ours.error_k, 1e-6)


def test_a_failing_kernel_changes_nothing():
    def fragile(X, Y):
        if (X == 7).any():
            raise ZeroDivisionError
        return gaussian(X, Y)

    x, y = sample(100)
    learner, twin = mf.KernelLearner(fragile), mf.KernelLearner(fragile)
    assert_array_equal(learner.update(x, y), twin.update(x, y))
    with pytest.raises(ZeroDivisionError):
        learner.update([0.5, 7], [1, 1])
    assert_array_equal(learner.update(x, y), twin.update(x, y))


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (lambda a, b: np.exp(-((a - b.T) ** 2)).sum(axis=0), {}, "Gram matrix"),
        (lambda a, b: np.abs(a - b.T) + 1, {}, "positive semi-definite"),
        (lambda a, b: a @ b.T, {}, "pass domain"),
        (Custom(lambda a, b: 1 + a @ b.T, c_k=1), {}, "was taken to be 1"),
        (lambda a, b: np.nan * a @ b.T, {}, "is nan at"),
        (gaussian, {"method": "tree"}, "cannot serve"),
    ],
)
def test_bad_functions_are_refused(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        mf.KernelLearner(kernel, **options).update(*sample(10))


def test_a_kernel_for_part_of_the_line_asks_for_its_domain():
    bridge = mf.kernels.Custom(lambda X, Y: np.minimum(X, Y.T) - X * Y.T, c_k=1.5)
    for kernel in (bridge, lambda X, Y: np.sqrt(1 - X) * np.sqrt(1 - Y.T)):
        with pytest.raises(ValueError, match=r"tried on \[0.1, 3.1\].*pass domain"):
            mf.KernelLearner(kernel).update([0.2, 0.7], [1, 2])
    got = mf.KernelLearner(bridge, domain=(0, 1)).update([0.2, 0.7], [1, 2])
    assert got == pytest.approx([0, 0.06 / 2.26])


def test_a_kernel_subclass_that_overrides_its_values_is_used():
    class Squared(mf.kernels.RBF):
        def __call__(self, X, Y=None):
            return super().__call__(X, Y) ** 2

    x = np.linspace(0, 1, 20)
    expected = mf.KernelLearner(mf.kernels.RBF(0.5**0.5)).update(x, x)
    assert mf.KernelLearner(Squared(1), domain=(0, 1)).update(x, x) == pytest.approx(expected)
    with pytest.raises(TypeError, match="overrides __call__"):
        2 * Squared(1)
