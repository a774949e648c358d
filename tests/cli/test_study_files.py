"""`mixfast sweep`: the grid that a study file spans, and its table and plot."""

import csv
from pathlib import Path

import numpy as np
import pytest
from drawn import assert_drawn, assert_nothing_is_covered, mean_square
from scipy import stats

import mixfast as mf
from mixfast._cli.study_file import parse_study
from mixfast.kernels import RBF

STUDY = """
t = 100
runs = 2
seed = 1
lam = 0
kernel = "rbf(0.5)"

[[case]]
label = "=dynamics; $"
autoregression = "-0.9 * sin(2 * x)"
held-out = 2048
noise = "t(5, scale=0.1)"
gamma = [0.2, "power(1, 0.5)"]
average = 10
replay = 7

[[Case]]
t = 50
learner = "rls"
target = "source(0.5)"
"""


def read_results():
    return list(csv.DictReader(Path("study-results.csv").read_text().splitlines()))


def curve(rows, error, **settings):
    """The times of the point with these `settings`, and its mean squared error over two runs."""
    own = [row for row in rows if settings.items() <= row.items()]
    t, errors = np.array([[row["t"], row[error]] for row in own], float).T.reshape(2, 2, -1)
    return t[0], mean_square(errors)


def test_a_case_replaces_how_y_is_made():
    study = """
    t = 10
    target = "x"
    noise = 0.1
    [[case]]
    reward = "x"
    discount = [0.5, 0.9]
    [[case]]
    response = "bernoulli"
    loss = ["squared", "Huber(1)"]
    batch = 2
    """
    (*rewards, _, labels), varied = parse_study(study)
    assert [(p.problem.discount, p.learner.discount, p.problem.noise) for p in rewards] == [
        (0.5, 0.5, 0.1),
        (0.9, 0.9, 0.1),
    ]
    assert (labels.problem.noise, labels.learner.loss) == (0, mf.losses.Huber(1))
    assert {"discount", "loss"} <= set(varied) and labels.settings["batch"] == 2


def test_a_study_with_cases(command, figures):
    Path("study.toml").write_text(STUDY)
    status, out, err = command("sweep study.toml")
    assert (status, err) == (0, "") and "t = 50 or 100" in out
    assert Path("study-results.png").read_bytes().startswith(b"\x89PNG")
    rows = read_results()
    problem = mf.Problem.autoregression(
        lambda x: -0.9 * np.sin(2 * x), stats.t(5, scale=0.1), held_out=2048
    )
    learner = mf.KernelLearner(RBF(0.5), gamma=mf.Power(1, 0.5), lam=0, average=10)
    expected = mf.simulate(problem, learner, 100, n_runs=2, rng=1, replay=7).to_frame()
    for name in ("error_total", "error_total_se"):
        found = [float(row[name]) for row in rows if row["gamma"] == "power(1.0, 0.5)"]
        assert found == pytest.approx(expected[name].tolist())
    assert (rows[0]["label"], rows[0]["autoregression"][:2]) == ("'=dynamics; $", "'-")
    assert (rows[-1]["engine"], rows[-1]["t"], rows[-1]["error_total_se"]) == ("rls", "50", "")

    (axes,) = figures[0].axes
    for label, settings in [
        (r"=dynamics; \$, gamma 0.2", {"gamma": "0.2"}),
        (r"=dynamics; \$, gamma power", {"gamma": "power(1.0, 0.5)"}),
        ("learner rls", {"engine": "rls"}),
    ]:
        assert_drawn(axes, label, *curve(rows, "error_total", **settings))


def test_a_large_study_has_a_panel_for_each_value_of_its_other_axes(command, figures):
    Path("study.toml").write_text("""t = 10
runs = 2
matrix = "[[0.9, 0.1], [0.2, 0.8]]"
noise = 0.3
lam = [0.1, 0.2]
theta = [0.5, 0.6, 0.7, 0.8]
""")
    assert command("sweep study.toml")[::2] == (0, "")
    assert [axes.get_title() for axes in figures[0].axes] == ["lam 0.1", "lam 0.2"]
    for axes, lam in zip(figures[0].axes, ("0.1", "0.2"), strict=True):
        for theta in ("0.5", "0.6", "0.7", "0.8"):
            t, errors = curve(read_results(), "error_k", lam=lam, theta=theta)
            assert_drawn(axes, f"theta {theta}", t, errors)
    assert assert_nothing_is_covered(figures[0]) == 4


@pytest.mark.parametrize(("lam", "n"), [("0.1", 1), ("[0.1, 0.1]", 2)])
def test_points_that_no_setting_tells_apart_are_all_reported(command, lam, n):
    Path("study.toml").write_text(
        f't = 100\nseed = 0\nmatrix = "[[1]]"\nnoise = 1\ntarget = "x+1"\nlam = {lam}'
    )
    status, out, _ = command("sweep study.toml")
    errors = np.array([row["error_k"] for row in read_results()], float).reshape(n, -1, 9)
    t = np.array([row["t"] for row in read_results()[:9]], float)
    slope = np.polyfit(np.log(t), np.log(mean_square(errors[0])), 1)[0]
    assert (status, out.count(f"  {slope:.2f}\n")) == (0, n)


def test_compared_learners_each_take_only_their_own_options():
    study = 't = 10\nlearner = ["descent", "RLS"]\nlam = [0.1, 0.2]\nalpha = 1\naverage = 5'
    points, varied = parse_study(study)
    assert varied == ["lam", "learner"]
    assert [repr(point.learner) for point in points] == [
        repr(mf.KernelLearner(RBF(0.1), lam=0.1, average=5)),
        repr(mf.KernelLearner(RBF(0.1), lam=0.2, average=5)),
        repr(mf.KernelRLS(RBF(0.1), alpha=1)),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('lam = "0.1"', "lam must be a number, without quotes"),
        ("lam = 0,1", "'lam = 0,1' is not TOML"),
        ("lam =\N{NO-BREAK SPACE}1", r"'lam =\xa01' is not TOML"),
        ("lam = [1", "'lam = [1' is not TOML"),
    ],
    ids=range(4),
)
def test_a_mistyped_study_line_is_shown(command, line, message):
    Path("study.toml").write_text(f"t = 10\n{line}\n", encoding="utf-8")
    status, _, err = command("sweep study.toml")
    assert status == 1 and message in err
