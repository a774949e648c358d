"""Responses, pairs, policy evaluation, vector states and several outputs in a simulation."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfast as mf
from mixfast._lib.threads import Pool
from mixfast._problems.problem import resolve_problem
from mixfast._simulation import samples
from mixfast._simulation.seeds import RootSeed
from mixfast.copulas import Frank, Gaussian
from mixfast.kernels import RBF, Linear, Matern

CHAIN = mf.CopulaChain(Frank(5))
P = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.4, 0, 0.6]])
FEATURES = np.array([[1, 0, 0.5, 0], [0, 1, 0.5, 0], [0.2, 0.3, 0.5, 1]])
VECTORS = mf.FiniteChain(P, FEATURES)
A = np.array([[0.5, 0.4], [-0.4, 0.5]])
SEED = RootSeed.of(0)


def two(x):
    rows = np.reshape(x, (len(x), -1))
    return np.column_stack([np.sin(3 * rows[:, 0]), rows[:, -1] ** 2])


def total(x):
    return x.sum(axis=1)


def label(log_odds, rng):
    """Its draws depend on the size of the request, and on its spawned generators."""
    return rng.spawn(1)[0].logistic(log_odds) > 0.01 * rng.normal(size=log_odds.shape)


def walk(n, rng, state):
    angles = (state or 0.0) + rng.normal(size=n).cumsum()
    x = np.column_stack([np.cos(angles), np.sin(angles)])
    return x, two(x) + rng.normal(size=(n, 2)), angles[-1]


def rotated(x):
    return x @ A.T


def drawn(problem, runs, n):
    stream = samples.SampleStream(resolve_problem(problem), SEED, runs, n)
    pieces = list(stream.blocks(Pool(1), ahead=False))
    assert all(each.x.flags.c_contiguous and each.y.flags.c_contiguous for each in pieces)
    return np.concatenate([each.x for each in pieces]), np.concatenate([each.y for each in pieces])


def generator(run, k):
    return np.random.default_rng(np.random.SeedSequence(SEED.entropy, spawn_key=(run, k)))


PROBLEMS = {
    "labels": mf.Problem(CHAIN, np.sin, response=label),
    "outputs": mf.Problem(CHAIN, two, noise=stats.t(5)),
    "vectors": mf.Problem(VECTORS, two, noise=mf.Noise(0.3, scale=total)),
    "pairs": mf.Problem.from_pairs(walk, two, dim=2, held_out=4096),
    "var": mf.Problem.autoregression(rotated, stats.norm(), n_series=2, held_out=4096),
    "td": mf.Problem.policy_evaluation(mf.CopulaChain(Gaussian(0.5)), np.square, 0.5, noise=0.1),
    "finite td": mf.Problem.policy_evaluation(VECTORS, [0, 1, 2], 0.5),
}


def learner_for(name):
    if "td" in name:
        return mf.KernelTD(Linear() if "finite" in name else RBF(0.3), discount=0.5, average=True)
    if name == "labels":
        return mf.KernelLearner(RBF(0.3), loss=mf.losses.Logistic(), batch=3)
    if name in ("var", "pairs"):
        return mf.KernelLearner(Linear(), gamma=0.05, lam=0)
    return mf.KernelLearner(RBF(0.5), lam=0.1)


def simulate(name, t=(10, 3000, 9000), problem=None, **options):
    options = {"n_runs": 5, "rng": 0, "n_threads": 1} | options
    return mf.simulate(problem or PROBLEMS[name], learner_for(name), t, **options)


# The samples


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_run_has_the_same_samples_for_any_t_and_beside_any_runs(name):
    x, y = drawn(PROBLEMS[name], range(40), 8000)
    for n in (700, 8000):
        alone = drawn(PROBLEMS[name], [3], n)
        assert_allclose(alone[0][:, 0], x[:n, 3], rtol=1e-12)
        assert_allclose(alone[1][:, 0], y[:n, 3], rtol=1e-12, atol=1e-14)


def test_a_response_draws_from_the_targets_values():
    problem = mf.Problem(CHAIN, two, response=lambda mean, rng: rng.poisson(mean))
    x, y = drawn(problem, [1, 2], 5000)
    assert_array_equal(x, drawn(mf.Problem(CHAIN, np.sin), [1, 2], 5000)[0])
    assert_array_equal(y[:, 1], generator(2, 0).poisson(two(x[:, 1])))


@pytest.mark.parametrize("law", [0.5, stats.norm(0, 2), stats.laplace()])
def test_each_output_has_its_own_noise(law):
    x, y = drawn(mf.Problem(CHAIN, two, noise=mf.Noise(law, scale=np.exp)), [1, 2], 3000)
    frozen = stats.uniform(-law, 2 * law) if isinstance(law, float) else law
    noise = frozen.rvs((3000, 2), random_state=generator(2, 0))
    assert_allclose(y[:, 1], two(x[:, 1]) + np.exp(x[:, 1]) * noise, atol=1e-13)


def test_noise_with_memory_needs_a_coordinate_for_each_output():
    signs = mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [[1, -2], [-1, 2]])
    x, y = drawn(mf.Problem(CHAIN, two, noise=signs), [0], 100)
    assert set(map(tuple, (y[:, 0] - two(x[:, 0])).round(9))) == {(1, -2), (-1, 2)}
    with pytest.raises(ValueError, match="one dimension for each output: 1, not 2"):
        drawn(mf.Problem(CHAIN, np.sin, noise=signs), [0], 1)
    with pytest.raises(ValueError, match=r"has the mean 1\.5"):
        mf.Noise(mf.FiniteChain(signs.P, [[1, 1], [-1, 2]]))


def test_a_transition_is_a_reward_and_the_next_input():
    chains = [VECTORS, mf.FiniteChain(P)]
    x, y = drawn(mf.Problem.policy_evaluation(chains, total, 0.5), [0, 1], 5000)
    assert_array_equal(y[:-1, :, 1:], x[1:])
    assert_array_equal(x, drawn(mf.Problem(chains, total), [0, 1], 5000)[0])
    assert_allclose(y[..., 0], x.sum(axis=2))


def lagged(x):
    return 0.6 * x[:, :2] @ A.T - 0.2 * np.tanh(x[:, :1:-1])


@pytest.mark.parametrize(
    "g", [lagged, lambda x: lagged(np.asarray(x, float))], ids=["traced", "not"]
)
def test_a_vector_autoregression_follows_the_plain_recursion(g):
    chain = mf.Autoregression(g, mf.Noise(0.5, scale=lambda x: 1 + np.sin(x[:, 3])), 2, n_series=2)
    x, expected = np.array([[1.0, 2, 3, 4]]), []
    for noise in np.random.default_rng(0).uniform(-0.5, 0.5, (1000, 2)):
        x = np.hstack([lagged(x) + (1 + np.sin(x[0, 3])) * noise, x[:, :2]])
        expected.append(x[0])
    assert_allclose(chain.sample(1000, start=[1, 2, 3, 4], rng=0), expected, atol=1e-12)
    assert (chain._as_source().recursion._program is not None) == (g is lagged)


# The errors


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_run_is_the_learner_on_its_samples(name):
    x, y = (each[:, 0] for each in drawn(PROBLEMS[name], [4], 1500))
    result = simulate(name, [1501], keep=True, observe=x[:3])
    plain = learner_for(name)
    if name == "finite td":
        plain = mf.KernelTD(Linear(), discount=0.5, average=True, domain=result.learners[4].domain)
    plain.update(x, y[:, 0], y[:, 1:]) if "td" in name else plain.update(x, y)
    assert_allclose(result.observed[4, 0], plain.predict(x[:3]), atol=1e-9)
    assert_allclose(result.learners[4].predict(x[:3]), plain.predict(x[:3]), atol=1e-9)
    assert (result.error_k is None) == (name not in ("outputs", "vectors"))


@pytest.mark.parametrize("kernel", [Linear(), RBF(1), Matern(1), lambda a, b: (1 + a @ b.T) ** 2])
@pytest.mark.parametrize("target", [total, two])
def test_errors_on_vector_states_are_exact(kernel, target):
    problem, learner = mf.Problem(VECTORS, target, noise=0.3), mf.KernelLearner(kernel, lam=0.1)
    result = mf.simulate(problem, learner, [200], rng=0, keep=True)
    K, law = learner.kernel(FEATURES, FEATURES), VECTORS.stationary
    values, wanted = (f(FEATURES).reshape(3, -1) for f in (result.learners[0].predict, target))
    gap = values - K @ np.linalg.solve(K + np.diag(0.1 / law), wanted)
    squares = gap * np.linalg.solve(K, gap), law @ gap**2, law @ (values - wanted) ** 2
    found = result.error_k, result.error_rho, result.error_total
    assert_allclose(np.ravel(found), [np.sqrt(each.sum()) for each in squares], rtol=1e-7)
    assert result.standard_errors is None


def test_vector_states_have_a_solution_and_a_spectrum():
    problem, law = mf.Problem(VECTORS, total), VECTORS.stationary
    assert_allclose(problem.solve(Linear(), 0).predict(FEATURES), total(FEATURES))
    expected = np.linalg.eigvalsh(FEATURES.T * law @ FEATURES)[:0:-1]
    assert_allclose(problem.spectrum(Linear()).eigenvalues, expected)


def test_vector_states_go_beside_a_continuous_chain():
    problem = mf.Problem([VECTORS, CHAIN], lambda x: x[:, 0] * x[:, 4])
    result = mf.simulate(problem, mf.KernelLearner(Linear(), lam=0), [1])
    exact = np.sqrt(VECTORS.stationary @ FEATURES[:, 0] ** 2 / 3)
    assert result.error_total[0, 0] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(
    ("inputs", "learner"),
    [
        (CHAIN, mf.KernelLearner(RBF(0.2), lam=0.1, average=True)),
        (CHAIN, mf.KernelLearner(Matern(0.2), lam=0.1)),
        (CHAIN, mf.KernelRLS(RBF(0.2))),
        (mf.Autoregression(np.sin, 1, held_out=4096), mf.KernelLearner(RBF(1), lam=0.1)),
        (mf.Autoregression(np.sin, 1, held_out=4096), mf.KernelLearner(Matern(1), lam=0.1)),
    ],
)
def test_the_errors_of_several_outputs_add_in_squares(inputs, learner):
    def run(target):
        return mf.simulate(mf.Problem(inputs, target), learner, [1, 30, 300], n_runs=4, rng=0)

    both, *each = run(two), run(lambda x: two(x)[:, 0]), run(lambda x: two(x)[:, 1])
    for name in ("error_k", "error_rho", "error_total"):
        if getattr(both, name) is not None or getattr(each[0], name) is not None:
            expected = np.hypot(*(getattr(result, name) for result in each))
            assert_allclose(getattr(both, name), expected, rtol=1e-6)


def test_a_narrow_feature_of_one_output_is_not_missed():
    def spiked(x):
        return np.column_stack([x, 1e4 * (np.abs(x - 0.31234567) < 4e-7)])

    with pytest.raises(ValueError, match="lies between the points"):
        mf.simulate(mf.Problem(CHAIN, spiked), learner_for("outputs"), [10**7], rng=0)


def test_td_takes_pairs_of_a_reward_and_the_next_state():
    def steps(n, rng, state):
        x = rng.normal(size=n)
        return x, np.column_stack([x, 0.5 * x + rng.normal(size=n)]), None

    problem = mf.Problem.from_pairs(steps, lambda x: x / 0.75, held_out=4096)
    learner = mf.KernelTD(Linear(), discount=0.5, gamma=0.01, lam=0, average=1000)
    assert mf.simulate(problem, learner, [10**5], rng=0).error_total < 0.01


def test_errors_below_the_accuracy_of_the_value_function_get_a_warning(monkeypatch):
    monkeypatch.setattr(mf.ValueFunction, "accuracy", 0.05)
    with pytest.warns(mf.AccuracyWarning, match="value function is known only") as caught:
        simulate("td")
    assert caught[0].filename == __file__


# The guarantees


def assert_same(got, expected):
    for name in ("error_k", "error_rho", "error_total", "observed", "standard_errors"):
        np.testing.assert_equal(getattr(got, name), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("replay", [None, 100])
def test_threads_executors_and_interruptions_change_no_bit(name, replay, tmp_path, monkeypatch):
    options = {"observe": drawn(PROBLEMS[name], [0], 2)[0][:, 0], "replay": replay}
    expected = simulate(name, **options)
    with ThreadPoolExecutor(2) as executor:
        elsewhere = {"executor": executor} if replay else {"n_threads": 3}
        assert_same(simulate(name, **elsewhere, **options), expected)
    next_block, positions = samples.SampleStream.next_block, []

    def interrupted(stream):
        positions.append(stream.position)
        if len(positions) == 4:
            raise KeyboardInterrupt
        return next_block(stream)

    monkeypatch.setattr(samples.SampleStream, "next_block", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulate(name, checkpoint=tmp_path, **options)
    assert_same(simulate(name, checkpoint=tmp_path, **options), expected)
    assert positions[4] > 0


@pytest.mark.parametrize("name", PROBLEMS)
def test_problems_pickle_and_results_save(name, tmp_path):
    options = {"t": [50], "keep": True, "observe": (x := drawn(PROBLEMS[name], [0], 2)[0][:, 0])}
    simulate(name, **options).save(tmp_path / "r")
    loaded = mf.load(tmp_path / "r")
    stored = pickle.dumps(PROBLEMS[name])
    assert b"mixfast._dep" not in stored
    assert_same(loaded, simulate(name, problem=pickle.loads(stored), **options))
    assert type(loaded.learners[0]) is type(learner_for(name))
    assert_allclose(loaded.learners[0].predict(x), loaded.observed[0, 0])


def test_a_sweep_gives_what_each_simulation_does():
    cases = {name: (problem, learner_for(name)) for name, problem in PROBLEMS.items()}
    for name, result in mf.sweep(cases, [500], n_runs=5, rng=0).items():
        assert_allclose(result.error_total, simulate(name, [500]).error_total, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "changed", "message"),
    [
        ("labels", {"response": lambda f, rng: rng.logistic(f) > 1}, "the response has other"),
        ("labels", {"response": None}, "the response has other"),
        ("outputs", {"target": lambda x: two(x)[:, ::-1]}, "the target has other"),
        ("outputs", {"target": np.sin}, "the target has other"),
        ("vectors", {"chain": mf.FiniteChain(P, FEATURES[::-1])}, "has other values"),
        ("pairs", {"paired": False}, "paired was True"),
        ("finite td", mf.Problem.policy_evaluation(VECTORS, [0, 1, 3], 0.5), "the reward has"),
    ],
)
def test_a_checkpoint_refuses_another_problem(name, changed, message, tmp_path):
    simulate(name, [10], checkpoint=tmp_path)
    if isinstance(changed, dict):
        changed = dataclasses.replace(PROBLEMS[name], **changed)
    with pytest.raises(ValueError, match=message):
        simulate(name, [10], changed, checkpoint=tmp_path)


# What is refused


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: np.nan, "the response drew nan from .* in run {run} at step {step:,},"),
        (lambda: 2, "in run {run} at step {step:,}, y holds 2"),
        (lambda: 1 / 0, "the response failed in run {run}, among steps 1,025 to 3,072: ZeroDiv"),
    ],
)
def test_a_bad_draw_is_named_by_its_run_and_step(bad, message):
    value = np.sin(drawn(PROBLEMS["labels"], range(4), 2000)[0][1999, 2, 0])

    def response(f, rng):
        return [bad() if each == value else 1 for each in f]

    with pytest.raises(ValueError, match=message.format(run=2, step=2000)):
        simulate("labels", [5000], mf.Problem(CHAIN, np.sin, response=response), n_runs=4)


def pairs_with(y):
    return mf.Problem.from_pairs(lambda n, rng, _: (rng.random(n), *y(n), None), np.sin)


@pytest.mark.parametrize(
    ("problem", "name", "message"),
    [
        (lambda: mf.Problem(CHAIN, np.sin, response=3), "", "response must be a function"),
        (lambda: mf.Problem(CHAIN, np.sin, response=label, noise=1), "", "a response and noise"),
        (lambda: mf.Problem(CHAIN, np.sin, response=lambda f, rng: 1), "", "a y for each value"),
        (
            lambda: mf.Problem(CHAIN, np.sin, response=lambda f, _: stats.norm.rvs(f)),
            "",
            "different draws from one seed",
        ),
        (
            lambda: mf.Problem(CHAIN, lambda x: two(x) - [0, x.mean()]),
            "",
            "output 1 is .* in one batch",
        ),
        (lambda: mf.Problem(CHAIN, lambda x: x - x[:, None]), "", "a row of 7 values"),
        (lambda: pairs_with(lambda n: []), "", r"must return \(x, y, state\)"),
        (lambda: pairs_with(lambda n: [np.ones(n + 1)]), "", "a y for each x"),
        (lambda: pairs_with(lambda n: [np.full(n, np.inf)]), "", "the process's y holds inf"),
        (lambda: pairs_with(lambda n: [np.ones((n, 2))]), "", "y has 2 columns, but .* needs 1"),
        (lambda: pairs_with(lambda n: [np.ones(n)]), "td", "y has 1 column, but .* needs 2"),
        (lambda: PROBLEMS["td"], "", "policy evaluation needs a KernelTD"),
        (lambda: PROBLEMS["labels"], "td", "a KernelTD needs"),
        (lambda: mf.Problem.policy_evaluation(CHAIN, np.sin, 0.9), "td", "discount is 0.5, but"),
        (lambda: mf.Problem.autoregression(total, n_series=2), "var", "a row of 2 values"),
        (lambda: mf.Problem.autoregression(lambda x: 3 * x, n_series=2), "var", "unstable"),
    ],
)
def test_a_wrong_set_up_is_refused(problem, name, message):
    with pytest.raises((ValueError, TypeError), match=message):
        simulate(name, [10], problem())


PLAIN = mf.Problem(mf.FiniteChain(P), np.sin)
THEORY = {
    "expected_error": lambda problem, f: mf.expected_error(problem, f, 100),
    "certify": lambda problem, f: mf.certify(problem, f, 100),
    "steps_needed": lambda problem, f: mf.steps_needed(problem, f, 0.1),
    "tune": lambda problem, f: mf.tune(problem, f.kernel, 100, loss=f.loss, batch=f.batch),
}


@pytest.mark.parametrize("caller", THEORY)
@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        (PROBLEMS["labels"], {}, "a response"),
        (PROBLEMS["pairs"], {}, "a problem from pairs"),
        (PROBLEMS["td"], {}, "policy evaluation"),
        (PROBLEMS["outputs"], {}, "several outputs"),
        (PROBLEMS["var"], {}, "several outputs"),
        (mf.Problem(VECTORS, total), {}, "vector states"),
        (PLAIN, {"loss": mf.losses.Huber(1)}, r"the loss Huber\("),
        (PLAIN, {"batch": 2}, "batches"),
    ],
)
def test_the_theory_names_what_it_does_not_cover(caller, problem, options, cause):
    with pytest.raises(ValueError, match=f"{caller} does not cover {cause}"):
        THEORY[caller](problem, mf.KernelLearner(RBF(1), **options))


def test_the_theory_does_not_cover_td():
    with pytest.raises(ValueError, match="certify does not cover KernelTD"):
        mf.certify(PLAIN, learner_for("td"), 100)


@pytest.mark.parametrize("name", ["labels", "pairs", "td", "outputs"])
def test_there_is_a_spectrum_but_no_solution(name):
    assert PROBLEMS[name].spectrum(RBF(1)).trace == pytest.approx(1)
    with pytest.raises(ValueError, match="solve does not cover"):
        PROBLEMS[name].solve(RBF(1), 0.1)
