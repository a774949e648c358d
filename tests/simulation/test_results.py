"""What a result offers, sweeps, and small versions of the gallery's experiments."""

import dataclasses
import io
import json
import pickle
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from exact_risk import finite_risks, spline_risk
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import assert_same_result
from scipy import stats

import mixfast as mf
from mixfast._cli import plots
from mixfast.kernels import RBF, Linear, PeriodicSpline

CHAIN = mf.CopulaChain(mf.copulas.Frank(5), stats.beta(2, 2))
PROBLEM = mf.Problem(CHAIN, mf.targets.sine, noise=0.3, bound=1)
LEARNER = mf.KernelLearner(RBF(0.2))
FLIPPING = mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [0.5, 1])
STORED = Path(__file__).parents[1] / "stored"


def result_with(t, errors):
    return mf.SimulationResult(
        t=np.array(t), error_k=None, error_rho=None, error_total=errors, method="tree", seed=0
    )


def test_the_settings_are_json_and_the_repr_is_short():
    problem = mf.Problem(CHAIN, np.sin, noise=mf.Noise(stats.t(3), scale=np.abs))
    learner = mf.KernelLearner(RBF(0.2), gamma=mf.Power(1, 0.5), average=10)
    result = mf.simulate(problem, learner, 100, n_runs=50, rng=3, start=0.5, replay=4)
    wanted = {
        "chain": "CopulaChain(copula=Frank(5.0), marginal=beta(2, 2))",
        "noise": "Noise(t(3), scale=absolute)",
        "gamma": "Power(1.0, 0.5)",
    } | {
        "target": "sin",
        "kernel": "RBF(0.2)",
        "average": 10,
        "lam": 0.01,
        "version": mf.__version__,
    }
    wanted |= {"t": 100, "n_runs": 50, "seed": 3, "start": 0.5, "replay": 4}
    assert wanted.items() <= json.loads(json.dumps(result.settings)).items()
    assert repr(result).startswith("SimulationResult(50 runs to t=100,") and len(repr(result)) < 100


def test_the_interval_of_a_rate_holds_its_level():
    rng, t = np.random.default_rng(0), np.array([10, 10**4, 100, 1000, 10**4, 1])
    results = (result_with(t, np.abs(rng.normal(size=(40, 6))) * t**-0.35) for _ in range(400))
    rates = [result.rate(level=0.9) for result in results]
    assert np.mean([rate.slope for rate in rates]) == pytest.approx(-0.7, abs=0.01)
    assert 0.86 < np.mean([low < -0.7 < high for low, high in (r.interval for r in rates)]) < 0.95
    assert rates[0].t_range == (100, 10**4)


def test_a_rate_over_a_range_of_one_run_and_of_none():
    result = result_with([1, 10, 100], np.array([[1e-200, 1e-201, 1e-204]]))
    assert result.rate(t_max=10).slope == pytest.approx(-2)
    assert result.rate(t_min=10).slope == pytest.approx(-6)
    assert np.isnan(result.rate().interval).all()
    for options, message in [
        ({"t_min": 50}, "two values of t"),
        ({"error": "error_k"}, "no f_lambda"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.rate(**options)


@pytest.mark.parametrize("learner", [mf.KernelLearner(RBF(0.5), lam=0), mf.KernelRLS(RBF(0.5))])
def test_a_result_is_stored_with_its_learners_and_standard_errors(learner, tmp_path):
    problem = mf.Problem.autoregression(np.cos, held_out=1024)
    result = mf.simulate(problem, learner, [30, 5], n_runs=11, rng=0, keep=True)
    result.save(tmp_path / "r")
    for stored in (mf.load(tmp_path / "r"), pickle.loads(pickle.dumps(result))):
        assert [f.predict(1) for f in stored.learners] == [f.predict(1) for f in result.learners]
        assert stored.to_frame().equals(result.to_frame()) and stored.settings == result.settings
    frame = result.to_frame().set_index(["run", "t"])
    assert list(frame) == ["error_total", "error_total_se"]
    assert frame.error_total[7, 5] == result.error_total[7, 1]
    assert learner.n_seen == 0 and result.learners[0].n_seen == 29


@pytest.mark.parametrize("lam", [0, 0.1])
def test_a_result_is_saved_whole(lam, tmp_path):
    result = mf.simulate(PROBLEM, mf.KernelLearner(RBF(0.1), lam=lam), [50, 3], n_runs=3, rng=0)
    result.save(tmp_path / "result.npz")
    assert_same_result(mf.load(tmp_path / "result.npz"), result)


def test_observed_values_are_stored_and_checked(tmp_path):
    plain, values = result_with([1, 10], np.ones((3, 2))), np.arange(24.0).reshape(3, 2, 4)
    result = dataclasses.replace(plain, observed=values)
    result.save(tmp_path / "r")
    for stored in (mf.load(tmp_path / "r"), pickle.loads(pickle.dumps(result))):
        assert stored.observed.tolist() == values.tolist()
    dataclasses.replace(plain, observed=values[1:]).save(tmp_path / "r")
    with pytest.raises(ValueError, match="observed to have shape"):
        mf.load(tmp_path / "r")


def test_results_of_both_formats_open():
    old, new = (mf.load(STORED / f"simulation-{version}.npz") for version in (1, 2))
    assert (old.settings, old.learners, len(old.to_frame())) == ({}, None, old.error_total.size)
    assert old.observed is new.observed is None
    assert (new.settings["replay"], new.learners[0].average) == (50, 100)
    assert new.learners[0].predict(0.5) == pytest.approx(-0.017766394496372087)


def test_a_plot_shows_mean_squares_and_a_far_bound_does_not_squeeze_them():
    result = mf.simulate(PROBLEM, LEARNER, 1000, n_runs=8, rng=0)
    near = mf.certify(PROBLEM, LEARNER, result.t)
    far = near.setting.published(result.t, theta=0.75, mixing=near.mixing, init_distance=1)
    bare, bounded = Figure().subplots(2)
    assert result.plot(bare, error="error_k", slopes=[-0.75]) is bare
    result.plot(bounded, error="error_k", slopes=[-0.75], bound=far)
    assert_allclose(bare.lines[0].get_ydata(), np.mean(result.error_k**2, axis=0))
    (ends, values), (band,) = bare.lines[1].get_data(), bare.collections
    assert np.diff(np.log(values)) / np.diff(np.log(ends)) == pytest.approx(-0.75)
    assert band.get_paths()[0].vertices[:, 1].min() < bare.lines[0].get_ydata()[-1]
    assert bounded.get_ylim() == bare.get_ylim()
    assert "off the scale" in bounded.get_legend().get_texts()[1].get_text()


@pytest.mark.parametrize("rng", [None, 5, "generator"])
def test_each_result_of_a_sweep_is_that_of_simulate(rng, tmp_path):
    def source(seed):
        return np.random.default_rng(1) if rng == "generator" else seed

    cases = {
        ("rbf", 1): (PROBLEM, LEARNER),
        "_ridge": (PROBLEM, mf.KernelRLS(RBF(0.2)), {"t": 50, "replay": 3}),
    }
    results = mf.sweep(cases, 100, n_runs=2, rng=source(rng), checkpoint=tmp_path)
    for label, (problem, learner, *own) in cases.items():
        options = {"t": 100, "n_runs": 2, "rng": source(results["_ridge"].seed)} | dict(*own)
        assert_same_result(results[label], mf.simulate(problem, learner, **options))
    assert pickle.loads(pickle.dumps(results)).to_frame().label.unique().tolist() == list(cases)
    axes = results.plot(Figure().subplots())
    for line, result in zip(axes.lines[:2], results.values(), strict=True):
        assert_allclose(line.get_xydata().T, [result.t, np.mean(result.error_total**2, axis=0)])
    legend = axes.get_legend()
    assert [text.get_text()[:7] for text in legend.get_texts()[:2]] == ["('rbf',", " _ridge"]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([(PROBLEM, LEARNER)], "must be a dict"),
        ({"a": (PROBLEM, LEARNER), "b": (LEARNER, PROBLEM)}, "at b: problem must be"),
        ({"a": (PROBLEM, LEARNER, {"rng": 1})}, "at a: a case must be"),
    ],
)
def test_a_bad_case_is_named(cases, message):
    with pytest.raises(TypeError, match=message):
        mf.sweep(cases, 10)


def assert_within_monte_carlo_error(errors, exact):
    assert abs(np.mean(errors**2) - exact) < 3.5 * stats.sem(errors**2, axis=None) < 0.3 * exact


@pytest.mark.parametrize(
    ("order", "degree", "options"),
    [
        (1, 2, {"gamma": mf.Power(12, 0.6, shift=10), "lam": mf.Power(1 / 12, 0.4, shift=10)}),
        (2, 2, {"gamma": 720, "lam": 0, "average": True}),
        (1, 3, {"gamma": 12 * 500**-0.6, "lam": 0, "average": 100}),
        (2, 1, {"gamma": 720, "lam": 0, "average": True}),
    ],
)
def test_splines_against_their_exact_risk(order, degree, options):
    uniform = mf.CopulaChain(mf.copulas.Independence())
    problem = mf.Problem(uniform, mf.targets.Bernoulli(degree), noise=stats.norm(0, 0.1))
    learner = mf.KernelLearner(PeriodicSpline(order), **options)
    errors = mf.simulate(problem, learner, [501], n_runs=80, rng=0).error_total
    assert_within_monte_carlo_error(errors, spline_risk(order, degree, 0.1, 500, **options))


@pytest.mark.parametrize(
    ("gamma", "k", "exact"), [(0.5, 1, 0.1333), (0.25, 1, 0.0857), (0.5, 10, 0.007)]
)
def test_the_bias_of_a_constant_step_on_a_chain(gamma, k, exact):
    problem, options = mf.Problem(FLIPPING.thin(k), np.ones_like), {"gamma": gamma, "average": True}
    learner = mf.KernelLearner(Linear(), lam=0, **options)
    (last,) = mf.simulate(problem, learner, [2 * 10**6], rng=0, keep=True).learners
    assert last.predict(1) - 1.2 == pytest.approx(exact, abs=0.002)
    early = mf.simulate(problem, learner, [31], n_runs=200, rng=0).error_total
    risks = finite_risks(problem.chain, Linear(), np.ones_like, 30, **options)
    assert_within_monte_carlo_error(early, risks[-1])


def test_replay_removes_the_bias_of_learning_a_system_from_its_own_path():
    problem = mf.Problem.autoregression(lambda x: 0.9 * np.sin(2 * x), noise=0.5, held_out=2**16)
    learner = mf.KernelLearner(RBF(0.5), gamma=0.2, lam=0, average=True)
    results = mf.sweep({n: (problem, learner, {"replay": n}) for n in (None, 1000)}, [10**6], rng=0)
    assert results[None].error_total[0, 0] == pytest.approx(0.059, rel=0.05)
    assert results[1000].error_total[0, 0] < 0.003


def test_the_error_of_a_mean_under_dependent_noise():
    """With x = 1 and steps of 1 / t, the learner holds the mean of the outputs."""
    noise = mf.CopulaChain(mf.copulas.Gaussian(0.8), stats.norm())
    problem = mf.Problem(mf.FiniteChain([[1.0]], [1.0]), np.zeros_like, noise=noise)
    learner, lags = mf.KernelLearner(Linear(), gamma=mf.Power(1, 1), lam=0), np.arange(-99, 100)
    errors = mf.simulate(problem, learner, [101], n_runs=500, rng=0).error_total
    assert_within_monte_carlo_error(errors, (100 - np.abs(lags)) @ 0.8 ** np.abs(lags) / 100**2)


def test_a_rate_says_when_the_error_is_at_its_floor():
    problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), mf.targets.sine, noise=0.3)

    def run(**options):
        learner = mf.KernelLearner(mf.kernels.RBF(0.2), **options)
        return mf.simulate(problem, learner, 10**5, n_runs=8, rng=0)

    regularised, constant = run(lam=0.1), run(lam=0, gamma=0.3)
    assert "distance of f_lambda from the target. Fit error_k" in repr(regularised.rate())
    assert "constant step" in constant.rate().floor
    for falling in (regularised.rate("error_k"), constant.rate(t_max=100), run(lam=0).rate()):
        assert (falling.floor, falling.slope < -0.2) == ("", True)
    assert not run(lam=0, gamma=1e-8).rate().floor


@pytest.mark.parametrize("label", ["cost_$5_to_$9 US$ % of A$", r"_a\$^$$"])
def test_labels_and_titles_are_drawn_as_plain_text(label):
    problem = mf.Problem(mf.FiniteChain([[1]]), np.cos, noise=1)
    result = mf.simulate(problem, mf.KernelLearner(mf.kernels.RBF()), 100, rng=0)
    figures = [
        mf.Sweep({label: result}).plot(plots.new_figure(5, 4).subplots()).figure,
        plots.mixing([1, 2], {"beta": np.array([0.2, 0.1])}, {}, label),
        plots.predictions(np.ones((2, 3)), label, {}, None),
    ]
    for figure in figures:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(picture := io.StringIO(), format="svg")
        assert label in picture.getvalue()
