"""`mixfast simulate` and `mixfast demo` report and draw what the library gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from drawn import assert_drawn, assert_nothing_is_covered, mean_square
from scipy import stats
from scipy.special import expit

import mixfast as mf
from mixfast import copulas
from mixfast._cli.commands import demo
from mixfast.kernels import RBF, Linear, PeriodicSpline

# How the legend names each error.
SQUARES = {
    "error_k": r"$\|f_t - f_\lambda\|_K^2$",
    "error_rho": r"$\|f_t - f_\lambda\|_\rho^2$",
    "error_total": r"$\|f_t - f_\rho\|_\rho^2$",
}
FRANK = mf.CopulaChain(mf.copulas.Frank(5))
NORMAL = mf.CopulaChain(mf.copulas.Gaussian(0.8), stats.norm())
WALK = """
def walk(n, rng, state):
    return rng.random((n, 2)), None

def pairs(n, rng, state):
    return rng.random(n), rng.random((n, 2)), None
"""


def walk(n, rng, state):
    return rng.random((n, 2)), None


def pairs(n, rng, state):
    return rng.random(n), rng.random((n, 2)), None


CASES = {
    "--target 4*x-2 --response logistic --loss logistic --batch 4": (
        mf.Problem(
            FRANK, lambda x: 4 * x - 2, response=lambda f, rng: rng.random(len(f)) < expit(f)
        ),
        mf.KernelLearner(RBF(0.1), loss=mf.losses.Logistic(), batch=4),
        {},
    ),
    "--target [x,1] --response Poisson --loss huber(2)": (
        mf.Problem(FRANK, lambda x: x[:, None] ** [1, 0], response=lambda f, rng: rng.poisson(f)),
        mf.KernelLearner(RBF(0.1), loss=mf.losses.Huber(2)),
        {},
    ),
    "--reward x^2 --noise 0.1": (
        mf.Problem.policy_evaluation(FRANK, np.square, 0.9, noise=0.1),
        mf.KernelTD(RBF(0.1), discount=0.9),
        {},
    ),
    "--matrix [[0.9,0.1],[0.1,0.9]] --values [[1,0],[1,2]] --reward [0,1] --discount 0.5": (
        mf.Problem.policy_evaluation(
            mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [[1, 0], [1, 2]]), [0, 1], 0.5
        ),
        mf.KernelTD(RBF(0.1), discount=0.5),
        {},
    ),
    "--pairs my_walk:pairs --held-out 2048 --target 1 --discount 0.5 --thin 2": (
        mf.Problem.from_pairs(pairs, np.ones_like, held_out=2048, thin=2),
        mf.KernelTD(RBF(0.1), discount=0.5),
        {},
    ),
    "--autoregression [0.5*x2,-0.3*x3] --noise 0.5 --held-out 2048 --kernel rbf(2) --lam 0": (
        mf.Problem.autoregression(
            lambda x: x[:, 1:3] * [0.5, -0.3], order=2, n_series=2, held_out=2048
        ),
        mf.KernelLearner(RBF(2), lam=0),
        {},
    ),
    "--copula iid --target bernoulli(2) --noise norm(0,0.1) --kernel spline(3) "
    "--gamma power(12,0.6,shift=10) --lam Power(1/12,0.4,10)": (
        mf.Problem(
            mf.CopulaChain(mf.copulas.Independence()),
            mf.targets.Bernoulli(2),
            noise=stats.norm(0, 0.1),
        ),
        mf.KernelLearner(
            PeriodicSpline(3), gamma=mf.Power(12, 0.6, 10), lam=mf.Power(1 / 12, 0.4, 10)
        ),
        {},
    ),
    "--matrix [[0.9,0.1],[0.1,0.9]] --values [0.5,1] --thin 10 --target 1 --kernel linear "
    "--gamma 0.5 --lam 0 --average 20 --start 1": (
        mf.Problem(mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [0.5, 1]).thin(10), np.ones_like),
        mf.KernelLearner(Linear(), gamma=0.5, lam=0, average=20),
        {"start": 1},
    ),
    "--target x^2 --noise norm --noise-copula gaussian(0.8) --noise-scale abs(x) --average 5": (
        mf.Problem(FRANK, np.square, noise=mf.Noise(NORMAL, scale=np.abs)),
        mf.KernelLearner(RBF(0.1), average=5),
        {},
    ),
    "--autoregression 0.5*x1-sin(x2)/4 --noise 0.5 --held-out 2048 --start [1,2] --replay 10 "
    "--learner RLS --kernel rbf(1) --alpha 0.1": (
        mf.Problem.autoregression(
            lambda x: 0.5 * x[:, 0] - np.sin(x[:, 1]) / 4, order=2, held_out=2048
        ),
        mf.KernelRLS(RBF(1), alpha=0.1),
        {"start": [1, 2], "replay": 10},
    ),
    "--process my_walk:walk --dim 2 --held-out 2048 --target x1*x2 --lam 0": (
        mf.Problem(mf.Process(walk, 2, held_out=2048), lambda x: x[:, 0] * x[:, 1]),
        mf.KernelLearner(RBF(0.1), lam=0),
        {},
    ),
}


@pytest.mark.parametrize("flags", CASES)
def test_flags_give_what_the_library_gives(command, flags):
    Path("my_walk.py").write_text(WALK)
    status, out, err = command(f"simulate {flags} -t 200 --runs 3 --seed 1 --json --keep --save r")
    assert (status, err) == (0, "")
    problem, learner, options = CASES[flags]
    expected, document = (
        mf.simulate(problem, learner, 200, n_runs=3, rng=1, **options),
        json.loads(out),
    )
    np.testing.assert_allclose(document["error_total"], expected.error_total, rtol=1e-10)
    assert document["mse_rates"]["error_total"]["interval"] == pytest.approx(
        expected.rate().interval
    )
    assert mf.load("r").learners[2].n_seen == 199


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--reward x --target x", "reward takes the place of target"),
        ("--response poisson --noise 1", "response takes the place of noise"),
        ("--response bernoulli", "bernoulli needs probabilities"),
        ("--response probit", "neither module:function nor one of bernoulli"),
        ("--discount 0.5", "discount goes with reward or pairs"),
        ("--learner td", "td needs"),
        ("--reward x --learner rls", "policy evaluation needs a KernelTD"),
        ("--pairs a:b", "pairs needs a target"),
        ("--loss huber(-1)", "in the loss 'huber(-1)'"),
    ],
)
def test_flags_that_do_not_go_together(command, flags, message):
    status, _, err = command(f"simulate {flags} -t 10")
    assert status == 1 and message in err


def test_a_plot_says_what_the_theory_does_not_cover(command):
    status, out, _ = command("simulate --loss pinball(0.5) -t 10 --plot")
    assert status == 0 and "the theory does not cover the loss Pinball" in out


def test_json_holds_what_the_library_gives(command, tmp_path):
    (tmp_path / "my_targets.py").write_text("def product(x):\n    return x[:, 0] * x[:, 1]\n")
    status, out, err = command(
        "simulate --copula clayton(2) --copula frank(5) --kernel rbf(0.5) --noise 0.1 --lam 0.1 "
        "--theta 0.6 --step 0.5 --t0 3 --average --target my_targets:product -t 2e3 --runs 3 "
        "--seed 4 --json"
    )
    chains = [mf.CopulaChain(copulas.Clayton(2)), mf.CopulaChain(copulas.Frank(5))]
    problem = mf.Problem(chains, lambda x: x[:, 0] * x[:, 1], noise=0.1)
    learner = mf.KernelLearner(RBF(0.5), lam=0.1, theta=0.6, step=0.5, t0=3, average=True)
    expected = mf.simulate(problem, learner, 2000, n_runs=3, rng=4)
    document = json.loads(out)
    assert (status, err, document["settings"]["seed"]) == (0, "", 4)
    for name in ("t", "error_k", "error_rho", "error_total"):
        assert document[name] == getattr(expected, name).tolist()


@pytest.mark.parametrize("flags", ["--runs 4", "--lam 0 --target step", "--marginal beta(2,2)"])
def test_the_table_and_the_plot_show_the_errors_in_the_json(command, figures, flags):
    status, out, err = command(f"simulate -t 1000 --plot --json out.json --progress {flags}")
    document = json.loads(Path("out.json").read_text())
    last = out.split("\n\n")[1].splitlines()[-1].split()
    assert (status, last[0]) == (0, "1,000")
    shown = float(last[-4] if "runs" in flags else last[-1])
    assert shown == pytest.approx(np.median(document["error_total"], axis=0)[-1], rel=0.01)
    assert "step/s" in err

    (figure,) = figures
    assert len(figure.axes) == (1 if "--lam 0" in flags else 2)
    for name, label in SQUARES.items():
        if document[name] is not None:
            axes = figure.axes[0 if name == "error_k" else -1]
            assert_drawn(axes, label, document["t"], mean_square(document[name]))
    assert Path("mixfast-simulate.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_the_expected_error_and_both_bounds(command, figures):
    chain = "--matrix [[0.9,0.1],[0.2,0.8]] --target x --bound 1"
    assert command(f"simulate {chain} --noise 0.3 --lam 0.1 -t 30 --plot")[::2] == (0, "")
    problem = mf.Problem(mf.FiniteChain([[0.9, 0.1], [0.2, 0.8]]), abs, noise=0.3, bound=1)
    learner, t = mf.KernelLearner(RBF(0.1), lam=0.1), [1, 2, 3, 6, 10, 18, 30]
    expected, bound = (
        mf.expected_error(problem, learner, t),
        mf.certify(problem, learner, t, delta=0.1),
    )
    published = bound.setting.published(
        t, theta=0.75, mixing=bound.mixing, delta=0.1, init_distance=bound.init_distance
    )
    left, right = figures[0].axes
    assert_drawn(left, "expected", t, np.where(expected.reliable, expected.mse_k, np.nan))
    assert_drawn(left, "proven bound, 90%", t, bound.total**2)
    assert_drawn(left, "published bound", t, published.total**2)
    assert_drawn(right, "proven bound, 90%", t, bound.error_rho**2)
    assert assert_nothing_is_covered(figures[0]) == 4


def test_a_plot_says_what_theory_does_not_cover(command):
    assert "No bounds: certify covers only" in command("simulate -t 1000 --step 1.5 --plot")[1]
    assert "No expected error or bounds" in command("simulate -t 1000 --budget 9 --plot")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kernel rbf(-1)", "length_scale"),
        ("--marginal poisson(3)", "Markov"),
        ("--marginal describe(3)", "no distribution named"),
        ("--target sin", "sine, bump"),
        ("--target nowhere:f", "No module named 'nowhere'"),
        ("--target math:pi", "not a function"),
        ("--target math:sin", "failed on an array"),
        ("--step 2.5 --theta 0", "diverge"),
        ("-t 1.5", "not a whole number"),
        ("-t nan", "not a whole number"),
        ("-t 1e9 --method direct", "days"),
        ("-t 1e5 --method direct --max-hours 1e-6", "over the limit"),
        ("-t 1e13 --plot missing/a.png", "no folder missing"),
        ("-t 1e13 --plot a.doc", ".png"),
        ("-t 1e13 --json .", "is a folder"),
    ],
)
def test_a_bad_value_or_path_gets_one_line(command, flags, message):
    status, out, err = command(f"simulate {flags}")
    assert status != 0 and out == ""
    assert message in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gamma 0.1 --theta 0.5", "leave out theta"),
        ("--gamma sqrt(t)", "gamma must be a number, or power"),
        ("--gamma 3 --lam 0", "diverge"),
        ("--noise expon", "must have the mean 0"),
        ("--noise-scale x", "need some noise"),
        ("--autoregression x --copula frank(2)", "both give the inputs"),
        ("--autoregression x/2 --target sine", "target goes with"),
        ("--order 2", "order goes with autoregression"),
        ("--target x2", "an input has only x"),
        ("--target __import__('os')", "not one of the functions"),
        ("--target x.real", "not a formula"),
        ("--learner rls --gamma 1", "no option of rls"),
        ("--alpha 1", "an option of rls"),
        ("--learner tuned --theta 0.6", "leave out theta"),
        ("--keep", "--save"),
    ],
)
def test_an_impossible_experiment_gets_one_line(command, flags, message):
    status, out, err = command(f"simulate -t 1000 {flags}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.usefixtures("few_exact_steps")
def test_the_demo_shows_that_dependence_slows_learning(command, figures, monkeypatch):
    monkeypatch.setattr(demo, "LAST_T", 10**4)
    status, out, _ = command("demo")
    rows = [line.split() for line in out.splitlines() if line.lstrip()[:2] in ("10", "1,")]
    assert status == 0 and len(rows) == 4
    assert all(float(independent) < float(dependent) for _, independent, dependent in rows)
    assert Path("mixfast-demo.png").read_bytes().startswith(b"\x89PNG")

    (left, right), x = figures[0].axes, np.linspace(0, 1, 400)
    assert_drawn(left, "target", x, np.sin(2 * np.pi * x))
    for (name, copula), samples in zip(demo.COPULAS.items(), left.collections, strict=True):
        problem = mf.Problem(mf.CopulaChain(copula), mf.targets.sine, noise=0.3)
        learner = mf.KernelLearner(RBF(0.1), lam=0.02, theta=0.6, domain=(0, 1))
        result = mf.simulate(problem, learner, 10**4, n_runs=8, rng=0)
        assert_drawn(right, name, result.t, mean_square(result.error_k))
        learner.update(*np.array(samples.get_offsets()).T)
        assert learner.n_seen == 200
        assert_drawn(left, name, x, learner.predict(x))
