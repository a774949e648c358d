"""Specs and formulas: any text makes the library's object, or an error that names the trouble."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixfast import copulas, kernels
from mixfast._cli.functions import Formula
from mixfast._cli.specs import normal_form, parse_copula, parse_kernel, parse_marginal
from mixfast._cli.study_file import KEYS, parse_study
from mixfast._dependence.copulas.copula import law_of
from mixfast.kernels import RBF, Matern, Polynomial, Sobolev


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_copula, "frank(5)", copulas.Frank(5)),
        (parse_copula, " Frank( -5e0 ) ", copulas.Frank(-5)),
        (parse_copula, "independence", copulas.Independence()),
        (parse_copula, "student_t(0.5, df=4)", copulas.StudentT(0.5, 4)),
        (parse_copula, "amh(0.3)", copulas.AliMikhailHaq(0.3)),
        (parse_copula, "clayton(2).rotate(90)", copulas.Clayton(2).rotate(90)),
        (parse_copula, "checkerboard([[0, 1], [1, 0]])", copulas.Checkerboard([[0, 1], [1, 0]])),
        (
            parse_copula,
            "0.25*joe(2) + fgm(1)*0.25 + 0.5*iid",
            copulas.Mixture(
                [copulas.Joe(2), copulas.FGM(1), copulas.Independence()], [0.25, 0.25, 0.5]
            ),
        ),
        (parse_kernel, "rbf(0.1)", RBF(0.1)),
        (parse_kernel, "MATERN([1, 2], nu=2.5)", Matern([1, 2], 2.5)),
        (parse_kernel, "2*(sobolev + polynomial(3))", 2 * (Sobolev() + Polynomial(3))),
        (parse_kernel, "1 + matern(0.2, nu=0.8) * rbf(1)", 1 + Matern(0.2, 0.8) * RBF(1)),
        (parse_kernel, "constant(2) * (sobolev + 3)", kernels.Constant(2) * (Sobolev() + 3)),
        (parse_kernel, "matern(2, inf)", Matern(2, np.inf)),
    ],
)
def test_a_spec_and_a_repr_give_the_object(parse, text, expected):
    assert parse(text) == expected == parse(repr(expected))


def test_features_are_formulas():
    x, text = np.linspace(-1, 2, 5), "2 * features(1, (2*x)^2, sin(pi * x), c_k=3)"
    rows = np.column_stack([x**0, 4 * x**2, np.sin(np.pi * x)])
    for kernel in (parse_kernel(text), parse_kernel(normal_form(text))):
        assert kernel(x) == pytest.approx(2 * rows @ rows.T)
        assert kernel.kernel.c_k == 3
    for bad, message in [("features", "write formulas in x"), ("features(y)", "'y' is none of")]:
        with pytest.raises(ValueError, match=message):
            parse_kernel(bad)


def test_a_marginal_is_a_scipy_law():
    assert parse_marginal("Beta(2, 6, scale=4)").mean() == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frenk(5)", "'frenk' is not one of .*frank"),
        ("frank", r"write frank\(theta\)"),
        ("frank(1, 2)", r"write frank\(theta\)"),
        ("gumbel(0.5)", "theta"),
        ("frank(1) + joe(2)", "give each part a weight"),
        ("0.5 * frank(1)", "weights"),
        ("frank(5", r"write it like frank\(5\)"),
        ("", "cannot read"),
        ("5", "cannot read"),
        ("frank(9**9**9)", "cannot read"),
        ("__import__('os').mkdir('made')", "cannot read"),
        ("(" * 500 + ")" * 500, "cannot read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_spec_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        parse_copula(text)


def test_a_formula_is_its_numpy_expression():
    x = np.linspace(-2, 2, 9)
    found = Formula("-X^2 + Where(x >= 0, max(x, 1), pi) % 2 + (x < 1) * e")(x)
    assert found == pytest.approx(
        -(x**2) + np.where(x >= 0, np.maximum(x, 1), np.pi) % 2 + (x < 1) * np.e
    )


NAMES = st.sampled_from([*copulas.__all__, *kernels.__all__, "t", "iid", "__import__", "x"])
NUMBER = st.sampled_from(
    ["0", "1", "2", "90", "-1", "0.5", "0.3", "1e-320", "1e999", "True", "1j", "None", "9" * 400]
)
SPECS = st.recursive(
    NAMES | NUMBER,
    lambda inner: st.one_of(
        st.builds("{}({})".format, NAMES, st.lists(inner, max_size=3).map(",".join)),
        st.builds("{}(theta={})".format, NAMES, inner),
        st.builds("[{}]".format, st.lists(inner, max_size=3).map(",".join)),
        st.builds("({}).{}({})".format, inner, st.sampled_from(["rotate", "power", "h"]), inner),
        st.builds("{}{}{}".format, inner, st.sampled_from("+*@-,"), inner),
    ),
    max_leaves=6,
)
VALUES = st.recursive(
    NUMBER | st.sampled_from(["nan", "true", "1979-05-27", '"sine"']) | SPECS.map('"{}"'.format),
    lambda inner: (
        st.builds("[{}]".format, st.lists(inner, max_size=3).map(",".join))
        | st.builds("{{a={}}}".format, inner)
    ),
    max_leaves=4,
)
LINES = st.builds("{} = {}".format, st.sampled_from(list(KEYS)), VALUES)


@contextlib.contextmanager
def clear_error(subject):
    try:
        yield
    except ValueError as error:
        assert subject in str(error)


@settings(max_examples=200)
@given(SPECS | st.text(max_size=30))
def test_any_spec(text):
    with clear_error("the copula"):
        assert 0 <= law_of(parse_copula(text)).regularity.min_density <= 1 + 1e-9
    with clear_error("the kernel"):
        assert parse_kernel(text)._terms


@settings(max_examples=400)
@given(st.lists(LINES, max_size=3).map("\n".join) | st.text(max_size=30), st.booleans())
def test_any_study(text, with_t):
    with clear_error("in the study"):
        points, _ = parse_study("t = 10\n" * with_t + text)
        assert points
