"""What all commands share: the declaration of options, --help, --average and --max-hours."""

import dataclasses
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mixfast as mf
from mixfast._cli import COMMANDS, main
from mixfast._cli.commands import simulate
from mixfast._cli.experiment import DESCENT_DEFAULTS, OPTIONS, RLS_DEFAULTS, ExperimentConfig


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(command, name):
    status, out, err = command(f"{name} --help")
    assert (status, err) == (0, "") and out.startswith(f"usage: mixfast {name}")


def test_the_list_of_commands_imports_none_of_them(run_python):
    code = """
import contextlib, sys
from mixfast._cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
print([name for name in sys.modules if name.startswith(("mixfast._cli.", "scipy", "matplotlib"))])
"""
    *lines, loaded = run_python(code).splitlines()
    assert loaded == "[]"
    assert set(COMMANDS) <= {word for line in lines for word in line.split()[:1]}


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert '".[cli]"' in command("demo")[2]


def test_every_keyword_of_the_learners_is_an_option():
    others = {"initial", "intervals", "n_threads"}
    assert (DESCENT_DEFAULTS | RLS_DEFAULTS).keys() - OPTIONS.keys() == others


def test_a_configuration_is_not_changed_by_its_use():
    config = ExperimentConfig.from_values({"lam": "power(1, 0.5)", "budget": 0, "domain": [0, 1]})
    before = dataclasses.asdict(config)
    _, learner = config.build()
    settings = config.settings(learner)
    assert (learner.lam, learner.budget, learner.domain) == (mf.Power(1, 0.5), None, (0, 1))
    assert [settings[name] for name in ("copula", "lam", "theta")] == [
        ["frank(5)"],
        "power(1, 0.5)",
        0.75,
    ]
    assert dataclasses.asdict(config) == before


def test_a_tuned_learner_keeps_options_that_are_given_at_their_defaults(monkeypatch):
    monkeypatch.setitem(vars(mf), "tune", lambda problem, **keywords: keywords)
    given = {"learner": "tuned", "lam": 0.01, "average": False, "theta": 0.75, "t": 30}
    _, keywords = ExperimentConfig.from_values(given).build()
    fixed = {"kernel": mf.kernels.RBF(0.1), "lam": 0.01, "average": False}
    assert keywords == fixed | {"t": 30, "n_threads": None}


def test_fit_takes_an_absolute_step_and_an_average(command):
    Path("a.csv").write_text("x,y\n" + "".join(f"{k % 7},{k % 5}\n" for k in range(300)))
    flags = "--target y --features x --save m"
    assert command(f"fit a.csv {flags} --gamma power(1,0.5) --average 50")[0] == 0
    assert (mf.load("m").gamma, mf.load("m").average) == (mf.Power(1, 0.5), 50)
    assert command(f"fit a.csv --average {flags}")[0] == 0
    assert mf.load("m").average is True
    status, _, err = command(f"fit --average a.csv {flags}")
    assert status == 2 and "'a.csv' is not a whole number" in err and "put it first" in err


@pytest.mark.parametrize(
    "line",
    [
        "simulate -t 1e5 --lam 0 --method direct",
        "sweep study.toml",
        "fit a.csv --target y --features x --method direct",
    ],
    ids=lambda line: line.split()[0],
)
def test_max_hours_holds_for_one_command(command, line):
    Path("study.toml").write_text('t = 1e5\nlam = 0\nmethod = "direct"')
    Path("a.csv").write_text("x,y\n" + "".join(f"{k % 7},{k % 5}\n" for k in range(300)))
    before = dataclasses.astuple(mf.limits)
    status, _, err = command(f"{line} --max-hours 1e-12")
    assert status == 1 and "over the limit of 1e-12 hours" in err
    assert dataclasses.astuple(mf.limits) == before


def test_commands_in_two_threads_each_have_their_own_max_hours(command, monkeypatch):
    seen, first_runs, second_runs = [], threading.Event(), threading.Event()

    def run(arguments):
        (second_runs if first_runs.is_set() else first_runs).set()
        # The first command gives the second a chance to overlap it.
        second_runs.wait(0.2)
        seen.append((arguments.max_hours, mf.limits.direct_hours))

    monkeypatch.setattr(simulate, "run", run)
    before = mf.limits.direct_hours
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(main, [["simulate", f"--max-hours={h}"] for h in (1, 2)])) == [0, 0]
    assert (sorted(seen), mf.limits.direct_hours) == ([(1, 1), (2, 2)], before)
