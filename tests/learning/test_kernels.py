"""The built-in kernels, their algebra, and a user's function as a kernel."""

import functools
import math
import operator
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from exact_risk import finite_risks
from numpy.testing import assert_array_equal
from oracle import assert_close, gram, sample, textbook
from sklearn.gaussian_process import kernels as sklearn_kernels

import mixfast as mf
from mixfast._learning.kernels.base import terms_of
from mixfast.copulas import Clayton
from mixfast.kernels import RBF, Constant, Custom, Features, Linear, Matern, Polynomial, Sobolev

COMPOUND = 2 * (RBF([0.3, 1]) + Sobolev()) + np.float64(0.5) * Polynomial(3, 2) + Matern(1, 0.5) * 3


@pytest.mark.parametrize("length_scale", [0.3, [0.2, 1.0, 3.0]])
@pytest.mark.parametrize("nu", [0.5, 0.8, 1.5, 2, 2.5, np.inf])
def test_radial_kernels_are_those_of_scikit_learn(length_scale, nu):
    x, z = sample(20, 3)[0], sample(9, 3, seed=1)[0]
    expected = sklearn_kernels.Matern(length_scale, nu=nu)(x, z)
    for kernel in [Matern(length_scale, nu), *[RBF(length_scale)] * (nu == np.inf)]:
        # SciPy's Bessel function loses a digit.
        assert_close(kernel(x, z), expected, 1e-13 if nu == 0.8 else 1e-14)


@functools.cache
def exact_matern(nu, r):
    with mpmath.workdps(25):
        z = mpmath.sqrt(2 * mpmath.mpf(nu)) * r
        if nu > 1000:  # The series in z, whose other part is nil for so large a nu.
            return float(mpmath.hyp0f1(1 - nu, z * z / 4))
        return float(2 * (z / 2) ** nu * mpmath.besselk(nu, z) / mpmath.gamma(nu))


@pytest.mark.parametrize("nu", [0.01, 0.3, 0.999, 3.5, 50.25, 1e4 + 0.5, 1e12 + 0.5])
def test_any_nu_to_rounding(isa, nu):
    r = np.array([1e-140, 1e-30, 3e-9, 1e-5, 0.02, 0.3, 0.99, 1, 1.7, 2.83, 4, 7.5, 30])
    got = Matern(0.5, nu)([0], [0, 1e100, *r / 2])[0]
    assert got[:2].tolist() == [1, 0]
    assert_close(got[2:], [exact_matern(nu, each) for each in r], 7e-16)


def phi(X):
    return np.column_stack([np.ones(len(X)), X, np.sin(3 * X)])


def gaussian(X, Y):
    return gram(RBF(0.3), X, Y)


BUILT_IN_PRODUCTS = [
    2 * (Matern(0.4, 0.8) * RBF([1, 2])) + 1,
    (1 + Sobolev()) * (2 * Matern(0.3)) * (RBF(1) * (Linear() + Polynomial(2))),
    Matern([1, 2], 0.5) * Matern([2, 4], 0.5) * Matern([2, 1], 0.5),
    Constant(3) * Constant(2) + Linear() * Polynomial(2, 3) * Linear(),
]
PRODUCTS = [*BUILT_IN_PRODUCTS, (Features(phi) + 1) * Custom(gaussian) * RBF(2)]


@pytest.mark.parametrize("kernel", PRODUCTS, ids=range(len(PRODUCTS)))
def test_products(kernel):
    x, y = sample(150, 2)
    matrix, terms = gram(kernel, x, x), terms_of(kernel)
    assert_close(kernel(x), matrix, 1e-13 * matrix.max())
    assert_close(terms.diagonal(x), matrix.diagonal(), 1e-14 * matrix.max())
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    learner = mf.KernelLearner(kernel, domain=(0, 0.5))
    assert_close(
        learner.update(x / 2, y), textbook(kernel, x / 2, y, domain=(0, 0.5)).predictions, 1e-12
    )
    ridge = mf.KernelRLS(kernel, alpha=0.1, budget=200)
    ridge.update(x, y)
    assert_close(ridge.predict(x), matrix @ np.linalg.solve(matrix + 0.1 * np.eye(150), y), 1e-4)


@pytest.mark.parametrize("kernel", [*BUILT_IN_PRODUCTS, Matern(0.3, np.inf)], ids=range(5))
def test_built_in_kernels_are_printed_and_saved(kernel, tmp_path):
    x, y = sample(100, 2)
    assert eval(repr(kernel), vars(mf.kernels) | {"inf": np.inf}) == kernel
    learner = mf.KernelLearner(kernel, domain=(0, 1), budget=20)
    learner.update(x, y)
    learner.save(tmp_path / "learner.npz")
    loaded = mf.load(tmp_path / "learner.npz")
    assert loaded.kernel == kernel
    assert_array_equal(loaded.update(x, y), learner.update(x, y))


def test_a_sum_starts_from_zero():
    assert sum([RBF(1), Sobolev()]) == RBF(1) + Sobolev() + 0
    assert np.float64(2) + RBF(1) == Constant(2) + RBF(1) != RBF(1) + 2


def test_like_terms_of_a_product_are_gathered():
    power = math.prod([Matern(1) + Sobolev()] * 20, start=Constant())
    assert len(terms_of(power)) == 21
    assert power([1], [1])[0, 0] == pytest.approx(3**20)
    with pytest.raises(ValueError, match="over 4,096 terms"):
        math.prod(1 + Matern(k) for k in range(1, 14))


@pytest.mark.parametrize("other", [RBF(1), Matern(1)], ids=repr)
def test_a_product_keeps_the_labels_of_length_scales(other):
    frame = pd.DataFrame(sample(5, 2)[0], columns=["b", "a"])
    kernel = other * Matern(pd.Series({"a": 0.1, "b": 2}), np.inf)
    assert_close(kernel(frame), gram(other * RBF([2, 0.1]), *[frame.to_numpy()] * 2), 1e-14)


def test_a_product_needs_a_domain_where_a_factor_does():
    x, y = sample(50)
    kernel = Linear() * Matern(0.3)
    with pytest.raises(ValueError, match=r"pass domain=.*or an absolute step"):
        mf.KernelLearner(kernel).update(x, y)
    got = mf.KernelLearner(kernel, gamma=0.5).update(x, y)
    assert_close(got, textbook(kernel, x, y, gamma=0.5).predictions, 1e-12)
    with pytest.raises(ValueError, match="can overflow"):
        mf.KernelLearner(kernel * Sobolev(), gamma=0.5).update(x, y)
    with pytest.raises(ValueError, match=r"gamma \(lam \+ K\(x, x\)\) = 5000"):
        mf.KernelLearner(RBF(1) * kernel, gamma=0.5, lam=0).update([100] * 50, y)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (Features(phi), {"domain": (0, 0.5)}),
        (Features(phi), {"gamma": 0.1}),
        (Features(phi, c_k=3), {"gamma": 0.1}),
        (Features(phi) * Matern(1) + RBF(1), {"gamma": 0.1}),
        (Features(lambda X: X.sum(axis=1)), {"domain": (0, 0.5)}),
    ],
    ids=["domain", "gamma", "c_k", "compound", "flat"],
)
def test_features(kernel, options):
    x, y = sample(300, 2)
    got = mf.KernelLearner(kernel, **options).update(x / 2, y)
    assert_close(got, textbook(kernel, x / 2, y, **options).predictions, 1e-12)


@pytest.mark.parametrize(
    "kernel", [Features(phi), Features(phi) * RBF(1)], ids=["alone", "product"]
)
def test_features_without_a_domain_are_guarded(kernel):
    with pytest.raises(ValueError, match=r"gamma \(lam \+ K\(x, x\)\) = 5001"):
        mf.KernelLearner(kernel, gamma=0.5, lam=0).update([0.5] * 9 + [100] * 50, np.ones(59))


def test_the_longest_features_are_found_in_many_dimensions():
    kernel = Features(lambda X: np.sin(3 * X))
    largest = terms_of(kernel).largest_diagonal(np.zeros(30), np.ones(30))
    assert largest == pytest.approx(30, rel=2e-3)


def test_a_bare_function_is_no_operand():
    for combine in (operator.add, operator.mul):
        with pytest.raises(TypeError, match=r"wrap it in kernels\.Custom"):
            combine(RBF(1), sklearn_kernels.RBF())


CHAIN = mf.FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.6, 0, 0.4]], [0, 0.4, 1])


@pytest.mark.parametrize(
    "kernel",
    [Constant(2), 1 + Linear(), Linear() * Matern(0.3, 0.8), Features(lambda X: X * [1, 2]) + 1],
    ids=["constant", "affine", "zero at a state", "dependent features"],
)
def test_solutions_and_expected_errors(kernel):
    problem, x, root = mf.Problem(CHAIN, np.cos), CHAIN.values, np.sqrt(CHAIN.stationary)
    matrix = root[:, None] * gram(kernel, x, x) * root
    for lam in (0, 0.1):
        fit = matrix @ np.linalg.pinv(matrix + lam * np.eye(3), 1e-12) @ (root * np.cos(x)) / root
        assert_close(problem.solve(kernel, lam).predict(x), fit, 1e-12)
    steps = {"gamma": 0.1, "lam": 0.1}
    error = mf.expected_error(problem, mf.KernelLearner(kernel, **steps), 21).mse_total
    assert error == pytest.approx(finite_risks(CHAIN, kernel, np.cos, 20, **steps)[-1])


def test_least_squares_refuses_features_that_are_lost_in_rounding():
    with pytest.raises(ValueError, match="lost in rounding"):
        mf.Problem(CHAIN, np.cos).solve(Features(lambda X: np.hstack([X**0, 1e-9 * X])), 0)


def test_a_tuned_learner_has_the_domain_that_its_function_needs():
    learner = mf.tune(mf.Problem(CHAIN, np.cos), sklearn_kernels.DotProduct(), 50)
    assert learner.update([0.4, 1], [1, 1])[1] > 0


def test_features_may_reuse_their_array_but_cannot_be_saved(tmp_path):
    buffer = np.empty((2000, 1))
    kernel = Features(lambda X: np.square(X, out=buffer[: len(X)]))
    assert kernel([2], [3]).tolist() == [[36]]
    with pytest.raises(ValueError, match="store this learner with pickle"):
        mf.KernelLearner(1 + kernel * RBF(1), domain=(0, 1)).save(tmp_path / "learner.npz")


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Features(lambda X: np.array([X[:, 0], X[:, 0] ** 2])), "a row of features for each point"),
        (Features(lambda X: np.log(X)), r"feature 0 of phi is -inf at \[0.\]"),
        (Features(lambda X: X - X.mean()), "depend on its own input alone"),
        (Features(lambda X: np.eye(1 + int(3 * X.max()))[0] * X), "must not depend on the points"),
        (Features(lambda X: 1 + X, c_k=1), "taken to be 1"),
    ],
    ids=["transposed", "infinite", "centred", "varying width", "c_k too small"],
)
def test_bad_features_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        mf.KernelLearner(kernel, domain=(0, 1)).update([0.1, 0.2], [1, 2])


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
        (lambda: Matern(1, 0), "nu must be"),
        (lambda: Matern(1, np.nan), "nu must be"),
        (lambda: Polynomial(2.5), "whole number"),
        (lambda: Polynomial(2, -1), "coef0"),
        (lambda: -1 * RBF(1), "factor"),
        (lambda: -1 + RBF(1), "constant kernel's value"),
        (lambda: RBF([1, 2]) * Matern([1, 2, 3]), "multiply kernels with 2 and 3"),
        (lambda: (RBF(1) * Sobolev())([-1]), "row 0 of X is negative"),
        (lambda: RBF([1, 2]) + RBF([1, 2, 3]), "2 and 3 length scales"),
        (lambda: RBF([1, 2])(np.ones((4, 3))), "2 coordinates"),
        (lambda: RBF(1)([0, np.nan]), "row 1 of X holds NaN"),
        (lambda: Sobolev()([1], [0, -2]), "row 1 of Y is negative"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("options", [{}, {"lam": 2, "theta": 0, "average": True}], ids=str)
@pytest.mark.parametrize("dim", [1, 3])
def test_a_function_is_a_kernel(dim, options):
    x, y = sample(1500, dim)
    learner, exact = mf.KernelLearner(gaussian, **options), textbook(RBF(0.3), x, y, **options)
    first = [learner.learn_one(x[0], y[0])]
    learner = pickle.loads(pickle.dumps(learner))
    assert_close([*first, *learner.update(x[1:], y[1:])], exact.predictions, 1e-12)
    assert_close(learner.predict(x[:300]), exact.predict(x[:300]), 1e-12)
    assert (learner.norm(), learner.method) == (pytest.approx(exact.norm()), "adaptive")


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
