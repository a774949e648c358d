"""Sweeps on a grid: labels, frames, rates, files and figures."""

import dataclasses
import io
import itertools
import pickle
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from drawn import assert_drawn, assert_nothing_is_covered, mean_square
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import assert_same_result
from scipy import stats

import mixfast as mf
from mixfast._storage import archive
from mixfast.copulas import Frank, Independence
from mixfast.kernels import RBF

PROBLEM = mf.Problem(mf.FiniteChain([[0.9, 0.1], [0.2, 0.8]]), np.cos, noise=0.3)
LEARNER = mf.KernelLearner(RBF(0.5))
T = np.array([1, 10, 100, 1000, 10_000])


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def make(lam, copula):
    problem = mf.Problem(mf.CopulaChain(copula), np.sin, noise=0.3)
    return problem, mf.KernelLearner(RBF(0.5), lam=lam)


def result_with(squares, t=T):
    errors = np.sqrt(np.outer([0.7, 1, 1.3], squares))
    return mf.SimulationResult(
        t=t, error_k=None, error_rho=None, error_total=errors, method="tree", seed=0
    )


def power_laws(**sizes):
    """A sweep whose axes have the values 0, 1, ..., and whose every case has its own slope."""
    labels = list(itertools.product(*map(range, sizes.values())))
    powers = np.linspace(0, 1.5, len(labels))
    labels = [each if len(sizes) > 1 else each[0] for each in labels]
    return mf.Sweep({x: result_with(T**-p) for x, p in zip(labels, powers, strict=True)}, sizes)


def over(**grid):
    return mf.sweep(lambda **_: (PROBLEM, LEARNER), [2, 5], grid=grid, rng=0)


def test_a_grid_has_the_results_frame_and_rates_of_its_cases(tmp_path):
    grid = {"lam": np.array([0.1, 0]), "copula": [Independence(), Frank(5)]}
    results = mf.sweep(make, 100, grid=grid, n_runs=3, rng=1, keep=True)
    assert list(results) == list(itertools.product([0.1, 0], grid["copula"]))
    assert results.axes == {"lam": [0.1, 0], "copula": grid["copula"]}
    assert repr(results) == "Sweep(4 results: lam=[0.1, 0], copula=[Independence(), Frank(5.0)])"
    frame, rates = results.to_frame(), results.rates("error_k", t_min=3, level=0.8)
    assert list(frame) == ["lam", "copula", "run", "t", "error_k", "error_rho", "error_total"]
    assert frame.attrs["kernel"] == "RBF(0.5)" and "lam" not in frame.attrs
    for (lam, copula), result in results.items():
        alone = mf.simulate(*make(lam, copula), 100, n_runs=3, rng=1)
        rows = frame[(frame.lam == lam) & (frame.copula == repr(copula))].dropna(axis=1)
        assert_allclose(rows.iloc[:, 2:], alone.to_frame(), rtol=1e-9)
        assert results[{"copula": copula, "lam": lam}] is result
    rate = results[0.1, Frank(5)].rate("error_k", t_min=3, level=0.8)
    assert rates.iloc[1].tolist() == [0.1, "Frank(5.0)", rate.slope, *rate.interval, 3, 100, False]
    assert rates.slope.isna().tolist() == [False, False, True, True]

    results.save(tmp_path / "s")
    for stored in (mf.load(tmp_path / "s"), pickle.loads(pickle.dumps(results))):
        assert stored.to_frame().equals(frame) and list(stored.axes) == ["lam", "copula"]
        for label, result in results.items():
            assert stored[label].learners[2].predict(0.3) == result.learners[2].predict(0.3)


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (np.arange(2), [0, 1]),
        ([None, 100, True], [None, 100, True]),
        ([np.inf, 0.1 * 3], [np.inf, 0.1 * 3]),
        ([[0, 1], np.array([[0.5], [2]])], [(0, 1), ((0.5,), (2,))]),
        ([{"a": 1}, {"a": 2}], ["{'a': 1}", "{'a': 2}"]),
        ([RBF(0.1), stats.beta(2, 2), np.sin], ["RBF(0.1)", "beta(2, 2)", "sin"]),
        ([(Frank(1), 2), Path("a")], [("Frank(1.0)", 2), "a"]),
    ],
)
def test_any_value_is_passed_as_given_and_finds_its_case(values, cells, tmp_path):
    passed = []
    results = mf.sweep(lambda x: passed.append(x) or (PROBLEM, LEARNER), [2], grid={"x": values})
    assert list(map(type, passed)) == list(map(type, values))
    results.save(tmp_path / "s")
    for each in (results, mf.load(tmp_path / "s")):
        assert each.to_frame().x.tolist() == cells
        for value, cell, result in zip(values, cells, each.values(), strict=True):
            assert each[value] is each[cell] is each[(value,)] is result
            assert list(each.select(x=value).values()) == [result]


def test_values_that_print_alike_stay_apart(tmp_path):
    functions = [lambda x: x, lambda x: -x]
    results = over(f=functions, p=[0.1234567, 0.1234568])
    assert results[functions[1], 0.1234568] is list(results.values())[3]
    labels = [line.get_label() for line in results.plot(slopes=()).lines]
    assert labels[3].startswith("f <lambda> #2, p 0.1234568")
    results.save(tmp_path / "s")
    assert mf.load(tmp_path / "s").axes["f"] == ["<lambda> #1", "<lambda> #2"]
    assert (functions[0], 0.1234567) not in mf.load(tmp_path / "s")

    given = []
    named = {"f": {"up": functions[0], "again": functions[0]}}
    results = mf.sweep(lambda f: given.append(f) or (PROBLEM, LEARNER), 2, grid=named)
    assert (list(results), given) == (["up", "again"], functions[:1] * 2)


def test_looking_up_and_selecting():
    results = over(a=np.arange(1, 4) * 0.1, self=["x", "y"])
    assert results[0.3, "y"] is list(results.values())[-1]
    assert list(results.select(a=[0.2, 0.1], self="y")) == [(0.1, "y"), (0.2, "y")]
    assert (0.31, "x") not in results and results.get([1]) is None
    with pytest.raises(KeyError, match=r"no case has the a 0\.5; there are 0\.1, 0\.2, 0\.3"):
        results[0.5, "x"]
    with pytest.raises(KeyError, match="a value for each of a, self"):
        results[0.1]
    with pytest.raises(ValueError, match="no axis b; the axes are a, self"):
        results.select(b=1)


def test_an_axis_that_is_named_like_a_column_keeps_both():
    grid = {"t": [3, 6], "t_axis": [0], "slope": [1]}
    results = mf.sweep(lambda t, **_: (PROBLEM, LEARNER, {"t": [2, t]}), 1, grid=grid)
    frame = results.to_frame()
    assert (frame.t_axis_axis.tolist(), frame.t.tolist()) == ([3, 3, 6, 6], [2, 3, 2, 6])
    assert list(results.rates())[:4] == ["t", "t_axis", "slope_axis", "slope"]


def test_a_mapping_keeps_its_labels_in_a_file(tmp_path):
    labels = ["a", ("b", 1), None, 2.5, 10**30]
    results = mf.sweep(cases=dict.fromkeys(labels, (PROBLEM, LEARNER)), t=10)
    results.save(tmp_path / "s")
    stored = mf.load(tmp_path / "s")
    assert (list(stored), stored.axes, stored.rates().label.tolist()) == (labels, {}, labels)
    assert_same_result(stored["b", 1], results["b", 1])


@pytest.mark.parametrize(
    "change", [{"labels": "[[0], [0]]"}, {"labels": "[[0]]"}, {"axes": ["a", "b"]}, {"axes": [1]}]
)
def test_an_inconsistent_file_is_refused(change, tmp_path):
    power_laws(a=2).save(path := tmp_path / "s")
    with archive.reading(path) as document:
        archive.write(path, "sweep", document | change)
    with pytest.raises(ValueError, match="inconsistent"):
        mf.load(path)


def test_any_error_in_making_a_case_names_it():
    with pytest.raises(ZeroDivisionError, match="at n 0: "):
        mf.sweep(lambda n: (PROBLEM, mf.KernelLearner(RBF(1), lam=1 / n)), 9, grid={"n": [1, 0]})


def test_a_sweep_may_have_one_case_and_no_points_to_observe():
    results = mf.sweep({"a": (PROBLEM, LEARNER)}, [5, 9], observe=[])
    assert repr(results) == "Sweep(1 result: 'a')" and results["a"].observed.shape == (1, 2, 0)


def test_any_axis_of_a_checkpointed_grid_can_grow(tmp_path):
    def run(**grid):
        def case(lam, theta):
            return PROBLEM, mf.KernelLearner(RBF(0.5), lam=lam, theta=theta)

        return mf.sweep(case, 20, grid=grid, checkpoint=tmp_path)

    first, more = run(lam=[0.1], theta=[0.6]), run(theta=[0.7, 0.6], lam=[0.2, 0.1])
    assert_same_result(more[0.6, 0.1], first[0.1, 0.6])
    assert next(iter(more)) == (0.7, 0.2) and more[0.7, 0.2].settings["theta"] == 0.7
    assert len(list(tmp_path.glob("point-*"))) == 4


@pytest.mark.parametrize(
    ("cases", "grid", "message"),
    [
        (make, None, "needs a grid"),
        ({"a": (PROBLEM, LEARNER)}, {"lam": [1]}, "must be a function"),
        (make, {}, "grid must be a dict"),
        (make, {1: [1]}, "grid must be a dict"),
        (make, {"lam": 0.1}, r"grid\['lam'\] must be a list"),
        (make, {"lam": "0.1"}, r"grid\['lam'\] must be a list"),
        (make, {"lam": []}, "has no values"),
        (make, {"lam": [1, 2, np.float64(2)]}, r"has 2\.0 twice"),
        (make, {"lam": [1]}, "at lam 1: .*missing .*'copula'"),
        (make, {"lam": [1, -1], "copula": [Frank(2)]}, r"at lam -1, Frank\(2\.0\): lam must"),
        (lambda lam: None, {"lam": [1]}, "at lam 1: a case must be .* it is None"),
        (make, dict.fromkeys("abcdef", range(1000)), "A grid of 1,000,000,000,000,000,000 cases"),
    ],
)
def test_a_bad_grid_is_named(cases, grid, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        mf.sweep(cases, 10, grid=grid)


def test_a_bad_request_for_rates_or_panels_is_named_and_opens_no_figure():
    results = power_laws(a=2, b=2)
    for call, message in [
        (lambda: results.rates("error_k"), "no f_lambda"),
        (lambda: results.rates(level=2), "level"),
        (lambda: results.plot_grid(hue="c"), "hue must be one of the axes a, b, not 'c'"),
        (lambda: results.plot_grid(hue="a", col="a"), "named twice"),
        (lambda: results.plot_grid(error="error_k"), "at a 0, b 0: there is no error_k"),
        (lambda: results.plot_grid(figure=Figure().subplots()), "no axes yet"),
        (lambda: mf.Sweep({}).to_frame(), "empty"),
        (lambda: mf.Sweep({1: results[0, 0]}, ["a", "b"]), r"must be a tuple \(a, b\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("sizes", "roles", "shape", "last_title", "last_label"),
    [
        ({"a": 2, "b": 3}, {}, (1, 1), "", "a 1, b 2"),
        ({"a": 2, "b": 2, "c": 2}, {}, (2, 2), "a 1, b 1", "c 1"),
        ({"a": 2, "b": 3}, {"hue": "a", "row": "b"}, (3, 1), "b 2", "a 1"),
        ({"a": 2, "b": 2, "c": 2}, {"hue": "c", "col": "a"}, (1, 2), "a 1", "b 1, c 1"),
        ({"a": 2, "b": 6, "c": 3}, {"hue": "c", "col": "a"}, (1, 2), "a 1", "b 5, c 2"),
        ({"a": 7}, {"col": "a"}, (3, 3), "a 6", "mean"),
    ],
)
def test_every_case_has_its_own_curve_in_its_panel(sizes, roles, shape, last_title, last_label):
    results = power_laws(**sizes)
    panels = results.plot_grid(**roles, slopes=()).axes
    assert (panels[0].get_gridspec().get_geometry(), panels[-1].get_title()) == (shape, last_title)
    assert_drawn(panels[-1], last_label, T, mean_square(list(results.values())[-1].error_total))
    assert sum(len(axes.lines) for axes in panels) == len(results)
    # Each line has a look of its own, which is the same in every panel.
    looks = [
        {x.get_label(): (x.get_color(), str(x._unscaled_dash_pattern)) for x in axes.lines}
        for axes in panels
    ]
    assert len(set(looks[0].values())) == len(panels[0].lines) and looks[-1] == looks[0]


@pytest.mark.parametrize("sizes", [{"a": 1}, {"a": 3, "b": 2, "c": 3}, {"a": 2, "b": 32}], ids=str)
@pytest.mark.slow_cases("32")
def test_slopes_and_legends_keep_off_the_data_of_a_sweep(sizes):
    results = power_laws(**sizes)
    together = results.plot()
    assert len(together.get_legend().get_texts()) == len(results) + 2
    for figure in (together.figure, results.plot(Figure().subplots()).figure):
        assert assert_nothing_is_covered(figure) == 2
    figure = results.plot_grid(hue=list(sizes)[-1], col="a" if len(sizes) > 1 else None)
    assert assert_nothing_is_covered(figure) == 2 * sizes["a"]


def test_slopes_and_the_legend_move_when_results_are_added_to_the_axes():
    axes = Figure().subplots()
    for k, result in enumerate(
        [
            result_with([1, 0.5, 0.4, 0.4, 0.4]),
            result_with([1e-3, 1e-9], t=np.array([30, 300])),
            result_with([1e-9, 0, 1e-12, 1e-3, 1], t=T[::-1]),
            result_with([1e-14], t=np.array([5000])),
        ]
    ):
        result.plot(axes, label=f"a rather long label, number {k}", slopes=[-1, 0.5][: k + 1])
        assert assert_nothing_is_covered(axes.figure) == min(k + 1, 2)


def test_a_single_time_or_no_error_has_no_slopes():
    for result in (result_with([1], t=T[:1]), result_with(0 * T)):
        assert len(result.plot().lines) == len(mf.Sweep({0: result}).plot_grid().axes[0].lines) == 1


def test_names_and_values_are_drawn_as_plain_text():
    result = result_with(1 / T)
    labels = itertools.product(["_a", "$5 to $9"], ["$x^$", "y"], ["$$"])
    results = mf.Sweep({x: dataclasses.replace(result) for x in labels}, ["label", "$c$", "$d"])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        results.plot_grid(col="$c$", slopes=()).savefig(picture := io.StringIO(), format="svg")
    assert all(
        each in picture.getvalue() for each in ["_a<", ">$5 to $9<", ">$c$ $x^$<", ">$d $$<"]
    )
