"""A held-out stretch is drawn only for work that can finish, and used only if it fits the runs."""

import numpy as np
import pytest
from scipy import stats

import mixfast as mf
from mixfast.kernels import RBF, Matern

LEARNER = mf.KernelLearner(RBF(1), lam=0)
TWO_WELLS = mf.Problem.autoregression(lambda x: 2 * np.tanh(2 * x), held_out=4096)


def never_drawn(n, rng, state):
    pytest.fail("the process was drawn")


def problem_thinned_by(k, dim=1):
    return mf.Problem(mf.Process(never_drawn, dim).thin(k), np.sin)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mf.simulate(problem_thinned_by(10**6), LEARNER, 10**9),
        lambda: mf.simulate(problem_thinned_by(10**6), mf.KernelRLS(RBF(1)), 10**6, n_runs=10**6),
        lambda: mf.simulate(problem_thinned_by(10**9), LEARNER, 2),
        lambda: mf.simulate(problem_thinned_by(1, 4), mf.KernelLearner(Matern(1)), 10**9),
        lambda: mf.sweep({1: (problem_thinned_by(10**6), LEARNER)}, 10**9),
        lambda: mf.sweep({k: (problem_thinned_by(k), LEARNER) for k in (1, 10**6)}, 10**9),
        lambda: problem_thinned_by(10**9).solve(RBF(1), 0.1),
        lambda: problem_thinned_by(10**9).spectrum(RBF(1)),
    ],
)
def test_work_past_the_limit_is_refused_before_any_draw(call):
    with pytest.raises(ValueError, match="over the limit"):
        call()


def test_runs_in_another_regime_are_refused_again_from_a_checkpoint(tmp_path):
    messages = set()
    for folder in (None, tmp_path, tmp_path):
        with pytest.raises(ValueError, match="several regimes") as caught:
            mf.simulate(TWO_WELLS, LEARNER, [3000], n_runs=8, rng=0, checkpoint=folder)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_start_keeps_the_runs_in_the_regime_of_the_stretch():
    result = mf.simulate(TWO_WELLS, LEARNER, [3000], n_runs=8, rng=0, start=2)
    assert result.error_total.max() < 0.1


def test_many_coordinates_are_not_taken_for_another_regime():
    process = mf.Process(lambda n, rng, _: (rng.normal(size=(n, 200)), None), 200, held_out=1024)
    learner = mf.KernelLearner(mf.kernels.Linear(), gamma=1e-3, lam=0)
    result = mf.simulate(mf.Problem(process, lambda x: x[:, 0]), learner, [1, 2000], rng=0)
    assert result.error_total[0, 0] == pytest.approx(1, rel=0.1)


def test_a_stretch_that_drifts_or_has_no_mean_square_is_refused():
    with pytest.raises(ValueError, match="drifts"):
        mf.Problem.autoregression(lambda x: x, held_out=4096).solve(RBF(1), 0.1)
    with pytest.raises(ValueError, match="mean is infinite"):
        mf.simulate(mf.Problem.autoregression(lambda x: x / 2, stats.t(1.5)), LEARNER, 9)
