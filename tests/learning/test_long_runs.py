"""Runs that are slow or endless: the warning, the refusal, and Ctrl-C."""

import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._dependence.chains.base import chain_source_of
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.copulas.copula import law_of
from mixfast._simulation import execution
from mixfast.copulas import Clayton, Frank, Gaussian, Gumbel, Mixture
from mixfast.kernels import RBF, Matern

CHAIN = mf.CopulaChain(Frank(5))
DEEP = mf.CopulaChain(Gumbel(2).power(10**6))


class Started(Exception):
    pass


@pytest.fixture
def no_runs(monkeypatch):
    """A simulation that is accepted raises Started."""

    def start(*arguments):
        raise Started

    monkeypatch.setattr(execution, "run_task", start)


def simulate(t, chain=CHAIN, kernel=None, **options):
    learner = mf.KernelLearner(kernel or RBF(0.1))
    return mf.simulate(mf.Problem(chain, np.sin), learner, t, **{"n_threads": 1} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"t": 1e15},
        {"t": 1e11, "n_runs": 1000},
        {"t": 1e8, "chain": DEEP},
        {"t": 1e15, "chain": mf.FiniteChain([[0.5, 0.5]] * 2), "kernel": Matern(1)},
    ],
)
def test_an_endless_simulation_is_refused_until_the_limit_is_raised(no_runs, monkeypatch, options):
    with pytest.raises(ValueError, match=r"about [\d,]+ days .*limits\.simulation_hours"):
        simulate(**options)
    monkeypatch.setattr(mf.limits, "simulation_hours", np.inf)
    with pytest.raises(Started):
        simulate(**options)


@pytest.mark.parametrize("options", [{"t": 1e12}, {"t": 1e11, "n_runs": 400, "n_threads": 8}])
def test_a_simulation_of_hours_is_accepted(no_runs, options):
    with pytest.raises(Started):
        simulate(**options)


def test_a_refusal_leaves_the_checkpoint_free_for_a_shorter_run(tmp_path):
    with pytest.raises(ValueError, match="days"):
        simulate(1e15, checkpoint=tmp_path)
    assert simulate(10, checkpoint=tmp_path).t[-1] == 10


def test_the_commands_refuse_an_endless_run(no_runs, command):
    Path("grid.toml").write_text("t = 1e13\nlam = [0.1, 0.2, 0.3]")
    for line in ("simulate -t 1e15", "sweep grid.toml --threads 1"):
        status, _, error = command(line)
        assert status == 1
        assert "days" in error
        assert "--max-hours" in error
    with pytest.raises(Started):
        command("simulate -t 1e15 --max-hours 1e5")


def single_precision(a, b):
    return np.exp(-np.abs(a - b.T).astype(np.float32))


@pytest.mark.parametrize(
    ("kernel", "dim", "options", "reason"),
    [
        (RBF(0.1) + Matern(1), 4, {"domain": (0, 1)}, "In 4 dimensions, only a kernel of low rank"),
        (RBF(1e-3), 5, {"domain": (0, 1)}, "too many features. Use a longer length scale"),
        (Matern(0.1), 2, {"tol": 0}, "Raise tol"),
        (single_precision, 1, {}, "single precision. Use a budget, .* a larger tol"),
    ],
    ids=["rough", "short", "tol", "single precision"],
)
def test_a_long_quadratic_run_warns_with_its_reason_before_it_starts(kernel, dim, options, reason):
    x, y = np.random.default_rng(0).random((50_000, dim)), np.ones(50_000)
    learner = mf.KernelLearner(kernel, **options)
    # The tests turn warnings into errors.
    with pytest.raises(mf.SpeedWarning, match=reason):
        learner.update(x, y)
    assert learner.n_seen == 0


def test_simulate_warns_of_quadratic_time_before_it_runs(no_runs):
    problem = mf.Problem(mf.CopulaChain(Frank(5), stats.t(3)), np.tanh)
    with (
        pytest.warns(mf.SpeedWarning, match="square of the") as caught,
        pytest.raises(Started),
    ):
        mf.simulate(problem, mf.KernelLearner(Matern(1, 0.8), lam=0, tol=0), 8e4)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "copula",
    [
        Frank(5).power(3000),
        (Gumbel(2) @ Gaussian(0.5).rotate(90)).power(40).rotate(180),
        Mixture([Clayton(30).power(2000), Gaussian(0.9)], [0.5, 0.5]),
    ],
    ids=str,
)
def test_a_block_drawn_in_pieces_has_the_draws_of_a_whole_one(copula):
    whole = np.empty((1, 2048))
    law_of(copula).step.fill(np.full((1, 2), np.nan), whole, np.random.default_rng(0))
    stream = chain_source_of(mf.CopulaChain(copula)).stream(Generators.of(0))
    pieces = list(stream.pieces(2048))
    assert len(pieces) > 1
    assert_array_equal(np.concatenate(pieces).ravel(), whole[0])


@pytest.mark.parametrize("n_runs", [1, 2])
def test_ctrl_c_stops_a_deep_product_within_its_block(n_runs):
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        simulate(2000, DEEP, n_runs=n_runs, n_threads=2)
    # The first block takes over a minute.
    assert time.monotonic() - start < 10
