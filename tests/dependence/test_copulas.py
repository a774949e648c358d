"""The values of the built-in copulas, against references in high precision and each other."""

import copy
import dataclasses
import itertools
import json
import pickle
from pathlib import Path
from typing import ClassVar

import mpmath as mp
import numpy as np
import pytest
from families import ATOMIC_MIXTURE, CHECKERBOARD, EXTREME, FAMILIES, ORDINARY, SMOOTH_MIXTURE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mixfast import CopulaChain, copulas, mixing
from mixfast._dependence.copulas.copula import BuiltinCopula, law_of
from mixfast._dependence.copulas.law import FamilyLaw, Law
from mixfast._dependence.copulas.prob import Prob
from mixfast._dependence.copulas.scores import scores_for
from mixfast.copulas import Clayton, Frank, Frechet, Gaussian, Gumbel, Mixture, StudentT

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/copula_reference.json").read_text())
GAUSS = np.polynomial.legendre.leggauss(12)
NEAR_EDGES = np.array([0, 1e-300, 1e-100, 1e-14, 1e-3, 0.3, 0.5, 0.8, 1 - 1e-9, 1 - 2**-53, 1])


def test_the_table_has_every_family():
    assert set(copulas.__all__) - set(FAMILIES) <= {"Copula", "Mixture", "Checkerboard", "fit"}


@pytest.mark.parametrize("name", FAMILIES)
def test_reference_values(name):
    rows = [row for row in REFERENCE["values"] + REFERENCE["inverse"] if row["family"] == name]
    assert rows
    for row in rows:
        copula = getattr(copulas, name)(*row["params"])
        for method in ("cdf", "pdf", "h", "hinv"):
            if row.get(method) is not None:
                got = getattr(copula, method)(row["u"], row["p" if method == "hinv" else "v"])
                assert got == pytest.approx(row[method], rel=1e-11, abs=0), (method, row)


def test_values_at_extreme_parameters_and_arguments():
    cases = [
        (Frank(98.11).hinv(0.9, 0.5), 0.899999441000199),
        (Frank(35).hinv(0.99, 0.9), 0.995816772334699),
        (Clayton(200).hinv(0.001, 0.5), 0.00100003454519738),
        (Clayton(1e-10).hinv(0.3, 0.7), 0.699999999994907),
        (Clayton(2).hinv(1e-14, 0.5), 1.30476602650411e-14),
        (Gumbel(2).hinv(0.3, 0.8), 0.570164293963169),
        (Gumbel(2).hinv(0.8, 0.3), 0.610770433481417),
    ]
    assert_allclose(*zip(*cases, strict=True), rtol=1e-13)
    assert Gumbel(63.3).pdf(1 - 0.002115107, 1 - 0.002104631) == pytest.approx(7290.76919051, 1e-10)
    assert Frank(98.11).tau == pytest.approx(0.959913, abs=1e-6)


TEXTBOOK = [
    (name, parameters)
    for name, row in FAMILIES.items()
    for parameters in row.ordinary + row.extreme
    if row.cdf and all(abs(p) <= 300 and p not in (0, 1, -1, 1e-50, 1e-300) for p in parameters)
]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("name", "parameters"), TEXTBOOK, ids=str)
@pytest.mark.slow_cases("^(?!Joe).*-(90|180|270)$")
def test_tails_of_every_rotation_match_the_textbook_formula(name, parameters, degrees):
    row, copula = FAMILIES[name], getattr(copulas, name)(*parameters).rotate(degrees)

    def cdf(u, v):
        def base(a, b):
            return row.cdf(a, b, *map(mp.mpf, parameters))

        if degrees == 180:
            return u + v - 1 + base(1 - u, 1 - v)
        return (
            v - base(1 - u, v) if degrees == 90 else u - base(u, 1 - v) if degrees else base(u, v)
        )

    def h(u, v):
        return (cdf(u + delta, v) - cdf(u - delta, v)) / (2 * delta)

    with mp.workdps(350):
        delta = mp.mpf(10) ** -40
        for u, v in itertools.product([1e-13, 0.37, 1 - 1e-10], [3e-12, 0.41, 1 - 3e-9]):
            exact = [cdf(mp.mpf(u), mp.mpf(v)), h(mp.mpf(u), mp.mpf(v))]
            got = [copula.cdf(u, v), copula.h(u, v)]
            if not row.singular:
                exact.append((h(mp.mpf(u), v + delta) - h(mp.mpf(u), v - delta)) / (2 * delta))
                got.append(copula.pdf(u, v))
            floor = 1e-16 if parameters == (0.3, 0.7) else 1e-100
            assert_allclose(got, np.array(exact, float), rtol=1e-9, atol=floor, err_msg=f"{u, v}")
            # The inverse is right if h passes the level v within a relative 1e-9 of it.
            root = mp.mpf(copula.hinv(u, v))
            assert h(mp.mpf(u), root * (1 - 1e-9)) <= v + floor, (u, v)
            assert root * (1 + 1e-9) >= 1 or h(mp.mpf(u), root * (1 + 1e-9)) >= v - floor, (u, v)


@pytest.mark.parametrize("df", [1e-3, 0.05, 1, 4, 75.5, 1e4])
@pytest.mark.slow_cases("10000")
def test_t_tails_match_the_incomplete_beta_function(df):
    def tail(x, freedom):
        return mp.betainc(freedom / 2, 0.5, 0, freedom / (freedom + x * x), regularized=True) / 2

    def score(u):
        def excess(log_x):
            return mp.log(tail(mp.exp(log_x), nu) / u)

        top = 4 - 2 * mp.log(u) / nu
        return -mp.exp(mp.findroot(excess, (-3, top), solver="anderson", maxsteps=200))

    with mp.workdps(40):
        nu, rho = mp.mpf(df), mp.mpf(0.6)
        for u, v in [(0.3, 0.2), (0.31, 0.3), (1e-9, 0.9e-9), (1e-200, 0.99e-200)]:
            x, y = score(u), score(v)
            shock = (y - rho * x) / mp.sqrt((1 - rho**2) * (nu + x * x) / (nu + 1))
            exact = float(tail(shock, nu + 1) if shock < 0 else 1 - tail(shock, nu + 1))
            assert StudentT(0.6, df).h(u, v) == pytest.approx(exact, rel=1e-9, abs=0)
            if 1e-300 < exact < 0.5:
                assert StudentT(0.6, df).hinv(u, exact) == pytest.approx(v, rel=1e-9, abs=0)


def elliptical_cdf(rho, df, u, v):
    """The integral of dC/drho from -1, in s = atanh(rho), on a fine grid in extended range."""
    scores = scores_for(df).score(Prob.of(np.array([u, v])))
    x, y = (mp.mpf(z) if df == np.inf else mp.sinh(z / mp.sqrt(df)) for z in scores)
    along, across = (float(mp.log(z * z / 4)) for z in (x + y, x - y))
    # Panels halve towards the upper limit, where a far tail has all its mass.
    edges = np.arctanh(rho) - np.concatenate([[0], 2.0 ** np.arange(-40, -4), np.r_[1:800] / 16])
    nodes, weights = GAUSS
    half = -np.diff(edges)[:, None] / 2
    s = edges[1:, None] + half * (1 + nodes)
    log_radius = np.logaddexp(along + np.logaddexp(0, -2 * s), across + np.logaddexp(0, 2 * s))
    hazard = np.exp(log_radius) if df == np.inf else df * np.logaddexp(0, log_radius)
    rise = (np.exp(-hazard / 2) / np.cosh(s) * half * weights).sum() / (2 * np.pi)
    return max(min(u, v) - (1 - max(u, v)), 0) + rise


@pytest.mark.parametrize("df", [1e-3, 0.05, 1, 4.5, 300, 1e12, np.inf])
def test_the_elliptical_cdf_keeps_its_relative_accuracy_everywhere(df):
    rng = np.random.default_rng(0)
    for rho in (-0.999999, -0.998, -0.9, 1e-9, 0.5, 0.9999):
        copula = Gaussian(rho) if df == np.inf else StudentT(rho, df)
        small, tiny, near = 10 ** -rng.uniform(1, [12, 200, 15])
        a, b = rng.random(2)
        points = [(a, b), (small, b), (tiny, a), (tiny, 3 * tiny), (small, 1 - near), (a, a)]
        points += [(0.5, 0.5), (0.5, b), (0.5 + near, 0.5), (1 - a, a), (1 - b, b * (1 + near))]
        # Around this point, v is the median given u, and the integrand is nearly singular.
        points += [(a, copula.hinv(a, 0.5 + 0.4 * 10.0**-k)) for k in (0, 1, 2, 3, 6, 12)]
        exact = [elliptical_cdf(rho, df, u, v) for u, v in points]
        assert_allclose(copula.cdf(*np.transpose(points)), exact, rtol=2e-12, atol=1e-300)


@pytest.mark.parametrize(
    "copula",
    [Gaussian(0.999999), Gaussian(-0.95), StudentT(0.5, 0.05), StudentT(-0.99, 3)],
    ids=repr,
)
def test_elliptical_cdf_is_the_integral_of_h(copula):
    from scipy.integrate import quad

    for u, v in [(0.3, 0.3001), (0.02, 0.9), (0.6, 0.45), (1e-5, 2e-5), (0.5, 0.5)]:
        marks = [m * f for m in (v, 1 - v) for f in (0.99, 1, 1.01) if m * f < u]
        exact = quad(copula.h, 0, u, (v,), points=marks or None, epsabs=0, epsrel=1e-11, limit=200)
        assert copula.cdf(u, v) == pytest.approx(exact[0], rel=1e-9, abs=0)


@pytest.mark.parametrize("copula", ORDINARY + EXTREME, ids=repr)
def test_results_are_finite_ordered_and_right_on_the_edges(copula):
    u, v = NEAR_EDGES[:, None], NEAR_EDGES
    cdf, h, hinv, pdf = copula.cdf(u, v), copula.h(u, v), copula.hinv(u, v), copula.pdf(u, v)
    for values in (cdf, h, hinv):
        assert ((values >= 0) & (values <= 1)).all()
        assert (np.diff(values, axis=1) >= -1e-10 * values[:, 1:] - 1e-299).all()
    assert (pdf >= 0).all()
    assert np.isfinite(pdf[3:-1, 3:-1]).all()
    assert_array_equal([cdf[-1], cdf[:, -1]], [NEAR_EDGES, NEAR_EDGES])
    assert_array_equal([cdf[0], h[:, 0], hinv[:, 0], 1 - h[:, -1]], 0)
    assert -1 <= copula.tau <= 1


@pytest.mark.parametrize("copula", ORDINARY + EXTREME, ids=repr)
def test_hinv_is_the_least_v_that_reaches_p(copula):
    rng = np.random.default_rng(0)
    u, p = np.concatenate([rng.random((2, 300)), 10 ** rng.uniform(-12, 0, (2, 100))], axis=1)
    v = copula.hinv(u, p)
    assert (copula.h(u, np.minimum(v * (1 + 1e-10), 1)) >= p * (1 - 1e-10)).all()
    assert (copula.h(u, v * (1 - 1e-10)) <= p * (1 + 1e-10)).all()


@pytest.mark.parametrize("copula", [CHECKERBOARD, SMOOTH_MIXTURE, StudentT(0.7, 4)], ids=repr)
def test_h_and_pdf_are_derivatives(copula):
    u, v = np.random.default_rng(1).uniform(0.02, 0.98, (2, 50))
    d = 1e-6
    assert_allclose(
        (copula.cdf(u + d, v) - copula.cdf(u - d, v)) / (2 * d), copula.h(u, v), 0, 1e-6
    )
    assert_allclose((copula.h(u, v + d) - copula.h(u, v - d)) / (2 * d), copula.pdf(u, v), 0, 1e-6)


def test_atoms_are_returned_exactly_and_counted_by_h():
    u = np.random.default_rng(2).uniform(0.05, 0.45, 200)
    assert_array_equal(Frechet(0.4, 0.3).hinv(u, 0.3), u)
    assert_array_equal(Frechet(0.4, 0.3).hinv(u, 0.75), 1 - u)
    assert_array_equal(ATOMIC_MIXTURE.hinv(u, ATOMIC_MIXTURE.h(u, u) - 0.1), u)
    p = np.random.default_rng(3).random(200)
    for degrees in (0, 90, 180, 270):
        copula = copulas.MarshallOlkin(0.7, 0.9).rotate(degrees)
        assert (copula.h(u, copula.hinv(u, p)) >= p - 1e-13).all()


@pytest.mark.parametrize("copula", ORDINARY, ids=repr)
def test_tau_is_that_of_a_sample(copula):
    u, p = stats.qmc.Sobol(2, seed=0).random(2**13).T
    assert copula.tau == pytest.approx(stats.kendalltau(u, copula.hinv(u, p))[0], abs=3e-3)


@pytest.mark.parametrize(
    "copula",
    [Frank(0.09), Frank(-3), copulas.Joe(2), copulas.Joe(3), copulas.AliMikhailHaq(0.4)],
    ids=repr,
)
def test_numerical_tau_agrees_with_closed_forms(copula):
    with np.errstate(all="ignore"):
        assert Law.tau(law_of(copula)) == pytest.approx(copula.tau, abs=1e-8)


def test_a_new_family_needs_only_its_ranges_and_three_formulas():
    @dataclasses.dataclass(frozen=True)
    class BareLaw(FamilyLaw):
        theta: float

        ranges: ClassVar = {"theta": (-1, 1)}

        def cdf(self, u, v):
            return u.p * v.p * (1 + self.theta * u.q * v.q)

        def h(self, u, v):
            return Prob.of(v.p * (1 + self.theta * (u.q - u.p) * v.q))

        def pdf(self, u, v):
            return 1 + self.theta * (u.q - u.p) * (v.q - v.p)

    @dataclasses.dataclass(frozen=True, repr=False)
    class Bare(BuiltinCopula, law=BareLaw):
        theta: float

    bare, fgm = Bare(0.5), copulas.FGM(0.5)
    assert bare.hinv(0.3, 0.6) == pytest.approx(fgm.hinv(0.3, 0.6), rel=1e-12)
    assert_allclose(*(CopulaChain(each).sample(5, rng=0) for each in (bare, fgm)), rtol=1e-12)
    assert mixing.beta(bare, 2) == pytest.approx(mixing.beta(fgm, 2), abs=1e-6)
    with pytest.raises(ValueError, match="Bare's theta"):
        Bare(2)


def test_mixture_tau_has_its_cross_terms():
    mixture = Mixture([Frechet(1, 0), Frechet(0, 1), copulas.Independence()], [0.5, 0.2, 0.3])
    assert mixture.tau == pytest.approx(Frechet(0.5, 0.2).tau, abs=1e-7)


def test_rotations_follow_their_definition():
    for copula in ORDINARY:
        u, v = 0.31, 0.58
        assert copula.rotate(90).cdf(u, v) == pytest.approx(v - copula.cdf(1 - u, v))
        assert copula.rotate(-90).cdf(u, v) == pytest.approx(u - copula.cdf(u, 1 - v))
        assert copula.rotate(180).cdf(u, v) == pytest.approx(u + v - 1 + copula.cdf(1 - u, 1 - v))
    assert Clayton(2).rotate(180).rotate(180) == Clayton(2).rotate(360) == Clayton(2)
    assert Gaussian(0.5).rotate(90) == Gaussian(-0.5)


@pytest.mark.parametrize("copula", ORDINARY, ids=repr)
def test_copulas_survive_pickle_copy_and_repr(copula):
    copula.hinv(0.3, 0.4)
    rebuilt = eval(repr(copula), vars(copulas))
    for other in (pickle.loads(pickle.dumps(copula)), copy.deepcopy(copula), rebuilt):
        assert other == copula
        assert hash(other) == hash(copula)
    assert b"_dependence" not in pickle.dumps(copula)


def test_arguments_broadcast_like_ufuncs():
    for copula in (Frank(5), Gaussian(0.3), CHECKERBOARD, SMOOTH_MIXTURE, Clayton(2).rotate(180)):
        for method in (copula.cdf, copula.pdf, copula.h, copula.hinv):
            assert isinstance(method(0.3, 0.4), float)
            grid = method([[0.3], [0.6]], np.float32([0.25, 0.5, 0.75])[::-1])
            assert grid.shape == (2, 3)
            assert grid[1, 2] == pytest.approx(method(0.6, 0.25), rel=1e-14)
            assert method([], 0.5).shape == (0,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Clayton(-1.5), "theta"),
        (lambda: Gumbel(0.5), "theta"),
        (lambda: Frank(np.nan), "theta"),
        (lambda: Gaussian(1.01), "rho"),
        (lambda: StudentT(0.5, 0), "df"),
        (lambda: copulas.Plackett(0), "theta"),
        (lambda: Frechet(0.6, 0.5), r"a \+ b"),
        (lambda: Mixture([Frank(1), Frank(2)], [0.5, 0.6]), "sum to 1"),
        (lambda: Mixture([Frank(1), Frank(2)], [1]), "shape"),
        (lambda: copulas.Checkerboard([[0.5, 0.5], [0.9, 0.1]]), "column 0"),
        (lambda: copulas.Checkerboard([[1.5, -0.5], [-0.5, 1.5]]), r"entry \[0, 0\]"),
        (lambda: Frank(5).rotate(45), "multiple of 90"),
        (lambda: Frank(5).h([0.5, 1.5], 0.5), r"u\[1\] is 1.5"),
        (lambda: Frank(5).hinv(0.5, np.nan), "p is nan"),
        (lambda: Frank(5).cdf([0.1, 0.2], [0.1, 0.2, 0.3]), "broadcast"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
