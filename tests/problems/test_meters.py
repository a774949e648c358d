"""Error meters: their shortcuts against a function's values at every point, and shared set-up."""

import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import mixfast as mf
from mixfast._lib.threads import Pool, Stopped
from mixfast._problems import error_meters, nystrom
from mixfast._problems.error_meters import ErrorMeters
from mixfast._problems.first_model import first_descent_model
from mixfast._problems.problem import resolve_plain_problem
from mixfast.kernels import RBF, Matern, PeriodicSpline, Polynomial

POOL = Pool(1)


def chain(**options):
    return mf.CopulaChain(mf.copulas.Frank(5), **options)


def wave(x):
    return np.sin(3 * x.mean(axis=1))


def kinked(x):
    return np.abs(x.sum(axis=1) - 1)


def dynamics(x):
    return 0.3 * np.sin(2 * x)


PROCESS = mf.Problem.autoregression(dynamics, held_out=2048)
ON_A_LINE = mf.Problem(chain(), mf.targets.sine)
SPECTRAL = {"domain": (-5, 5)}
# A problem, a kernel, the learner's options, and whether it is measured without its values.
CASES = {
    "a chain": (ON_A_LINE, RBF(0.1), {}, True),
    "a large basis": (ON_A_LINE, RBF(0.02), {"average": True}, True),
    "tails": (mf.Problem(chain(marginal=scipy.stats.norm()), np.sin), RBF(1), {"lam": 0}, True),
    "two chains": (mf.Problem([chain()] * 2, wave), RBF(0.3) + RBF(1), {}, True),
    "a coarse grid too": (mf.Problem([chain()] * 2, kinked), RBF(0.7), {}, True),
    "a polynomial": (mf.Problem([chain()] * 2, wave), Polynomial(3), {}, True),
    "a process": (PROCESS, RBF(0.5), {}, True),
    "a process, on a basis": (PROCESS, RBF(0.5), SPECTRAL | {"average": True}, True),
    "a process, without lam": (PROCESS, RBF(0.5), SPECTRAL | {"lam": 0}, True),
    "a process, at a high rank": (PROCESS, RBF(0.01), SPECTRAL, False),
    "four chains": (mf.Problem([chain()] * 4, wave), Polynomial(2), {}, True),
    "Matern on a process": (PROCESS, Matern(0.5), {}, False),
    "a spline": (ON_A_LINE, PeriodicSpline(2), {"average": True}, False),
}
ON_A_BASIS = [
    name for name in CASES if name not in ("a process", "Matern on a process", "a spline")
]


def meter_and_model(problem, kernel, **options):
    """A meter, and a model that has learnt some noisy values at the meter's points."""
    resolved = resolve_plain_problem(problem)
    model = first_descent_model(resolved, mf.KernelLearner(kernel, **options))
    meter, rng = ErrorMeters(resolved).for_model(model, POOL), np.random.default_rng(0)
    rule = resolved.held_out.cloud if meter.is_sampled else meter.quadrature.fine
    x = rng.choice(rule.points, 200, p=rule.weights / rule.weights.sum())
    y = resolved.target_at(x) + 0.1 * rng.standard_normal(len(x))
    while model.n_seen < len(x):
        model.learn_some(x[model.n_seen :], y[model.n_seen :], POOL)
    return meter, model, rule, resolved.target_at(rule.points)


@functools.cache
def case(name):
    problem, kernel, options, _ = CASES[name]
    return meter_and_model(problem, kernel, **options)


def by_definition(meter, model, rule, targets):
    """The three errors, from predictions at every point."""
    values, found = model.function.predict(rule.points, POOL), meter.minimiser
    total = np.sqrt(rule.weights @ (values - targets) ** 2)
    if not found:
        return [0, 0, total]
    squared = model.function.norm(POOL) ** 2 + found.coefficients @ (found.values - 2 * values)
    return [np.sqrt(squared), np.sqrt(rule.weights @ (values - found.values) ** 2), total]


@pytest.mark.parametrize("name", CASES)
def test_errors_are_those_of_the_values_at_every_point(name, monkeypatch):
    meter, model, rule, targets = case(name)
    expected = by_definition(meter, model, rule, targets)
    if CASES[name][3]:
        monkeypatch.setattr(type(model.function), "values_on", None)
    assert (meter.coordinate_meter is not None) == (name in ON_A_BASIS)
    errors = meter.errors(model, POOL)
    assert_allclose(errors[0], expected, rtol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(meter)).errors(model, POOL), errors)


@pytest.mark.parametrize("name", ["tails", "a coarse grid too", "a process, on a basis"])
def test_uncertainties_from_coordinates_are_those_from_values(name, monkeypatch):
    meter, model, *_ = case(name)
    found = meter.errors(model, POOL)[1]
    monkeypatch.setattr(meter, "interpolated", None, raising=False)
    expected = meter.from_values(model.function, model.distance_from, POOL)[1]
    assert found[2] > 0
    assert_allclose(found, expected, rtol=1e-8, atol=1e-14)


def test_the_standard_error_is_that_of_batch_means():
    meter, model, rule, targets = case("a process")
    squares = (model.function.predict(rule.points, POOL) - targets) ** 2
    of_square = max(scipy.stats.sem(squares.reshape(n, -1).mean(axis=1)) for n in (8, 32))
    expected = of_square / (2 * np.sqrt(squares.mean()))
    assert meter.errors(model, POOL)[1, 2] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", ON_A_BASIS)
def test_a_rows_bits_do_not_depend_on_the_other_rows(name, monkeypatch):
    meter, model, *_ = case(name)
    rows = np.linspace(0, 1.2, 14).reshape(2, 7, 1) * model.coordinates()
    together = (quick := meter.coordinate_meter).errors(rows)
    assert together.shape == (2, 3, 2, 7)
    for place in np.ndindex(2, 7):
        assert_array_equal(quick.errors(rows[place]), together[:, :, *place])
    monkeypatch.setattr(quick, "_at_once", min(quick._at_once, 5))
    assert_array_equal(quick.errors(rows), together)


def test_measuring_stops_with_its_pool():
    meter, model, *_ = case("a chain")
    (pool := Pool(1)).stop()
    with pytest.raises(Stopped):
        meter.coordinate_meter.errors(model.coordinates(), pool)


def test_a_function_that_is_far_from_its_interpolant_is_evaluated_everywhere():
    meter, _, rule, targets = case("a process")
    other = meter_and_model(PROCESS, RBF(0.15))[1]
    expected = by_definition(meter, other, rule, targets)
    assert_allclose(meter.errors(other, POOL)[0, 1:], expected[1:], rtol=1e-12)


@pytest.mark.parametrize("name", ["a chain", "four chains"])
def test_a_tiny_distance_keeps_its_digits(name):
    meter, model, rule, _ = case(name)
    found = meter.minimiser
    f_lambda = model.function.for_expansion(found.grid, found.coefficients).store.coordinates()
    errors = meter.coordinate_meter.errors(f_lambda + 1e-7 * model.coordinates())
    size = rule.norm(model.function.predict(rule.points, POOL))
    assert errors[0, 1] == pytest.approx(1e-7 * size, rel=1e-4)


@pytest.mark.parametrize(("problem", "kernel"), [(ON_A_LINE, Matern(0.1)), (PROCESS, Matern(0.5))])
def test_values_of_lam_share_a_solver_and_keep_their_bits(problem, kernel, monkeypatch):
    resolved, made, make = resolve_plain_problem(problem), [], nystrom.NystromSystem.__init__
    monkeypatch.setattr(nystrom.NystromSystem, "__init__", lambda *a: made.append(1) or make(*a))
    models = [first_descent_model(resolved, mf.KernelLearner(kernel, lam=x)) for x in (1e-6, 0.01)]
    alone = ErrorMeters(resolved).for_model(models[1], POOL).minimiser
    n_for_one, meters = len(made), ErrorMeters(resolved)
    _, after_another = (meters.for_model(each, POOL).minimiser for each in models)
    assert len(made) == 2 * n_for_one
    assert_array_equal(after_another.coefficients, alone.coefficients)
    assert after_another.accuracy_k == alone.accuracy_k


def test_only_a_few_solvers_are_kept_for_all_the_problems(monkeypatch):
    alive, make = weakref.WeakSet(), nystrom.Minimisers.__init__
    monkeypatch.setattr(nystrom.Minimisers, "__init__", lambda s, q: alive.add(s) or make(s, q))
    by_problem = ErrorMeters.for_each(resolve_plain_problem(ON_A_LINE) for _ in range(6))
    for resolved, meters in by_problem.items():
        meters.for_model(first_descent_model(resolved, mf.KernelLearner(Matern(1))), POOL)
    gc.collect()
    assert len(alive) == error_meters.MOST_RECENT


@pytest.mark.parametrize("lam", [0.1, 1e-4, 1e-7])
@pytest.mark.parametrize("kernel", [RBF(0.5), RBF(0.01), Matern(0.5)], ids=repr)
def test_f_lambda_on_held_out_points_is_that_of_a_dense_solve(kernel, lam):
    resolved = resolve_plain_problem(mf.Problem.autoregression(dynamics, held_out=1024))
    model = first_descent_model(resolved, mf.KernelLearner(kernel, lam=lam))
    found = ErrorMeters(resolved).for_model(model, POOL).minimiser
    matrix, n = kernel(found.grid.points), len(found.values)

    def solved(part):
        size, coefficients = len(matrix[part]), np.zeros(n)
        shifted = matrix[part, part] + size * lam * np.eye(size)
        coefficients[part] = np.linalg.solve(shifted, found.target_values[part])
        return coefficients

    whole = solved(slice(n))
    assert_allclose(found.values, matrix @ whole, rtol=0, atol=1e-9)
    gaps = np.array([solved(slice(k, k + n // 4)) - whole for k in range(0, n, n // 4)])
    assert found.accuracy_k == pytest.approx(np.sqrt((gaps @ matrix * gaps).sum() / 12), rel=1e-3)


@pytest.mark.parametrize("options", [{}, SPECTRAL], ids=["tiled", "spectral"])
@pytest.mark.parametrize("size", [2.0**-700, 2.0**300])
def test_interpolated_errors_scale_with_the_target(size, options):
    def errors(size):
        problem = mf.Problem(PROCESS.chain, lambda x: size * np.cos(x))
        learner = mf.KernelLearner(RBF(0.5), **options)
        found = mf.simulate(problem, learner, [1, 30], n_runs=1, rng=0)
        return np.array([found.error_k, found.error_rho, *found.standard_errors.values()]) / size

    assert_allclose(errors(size), errors(1), rtol=1e-9)


def test_a_solution_that_is_lost_in_rounding_says_how_far_off_it_is():
    # K is 1e24 here, and both grids find the same constant in place of a parabola.
    chain = mf.CopulaChain(mf.copulas.Frank(3), scipy.stats.uniform(1e6, 1))
    problem = mf.Problem(chain, lambda x: np.sin(5 * (x - 1e6)), noise=0.1)
    with pytest.warns(mf.AccuracyWarning):
        assert problem.solve(Polynomial(2), 1e-4).accuracy > 0.5
    with pytest.warns(mf.AccuracyWarning, match="f_lambda is known only"):
        mf.simulate(problem, mf.KernelLearner(Polynomial(2), lam=1e-4), [1, 20], rng=1)
