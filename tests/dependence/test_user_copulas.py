"""A user's copula needs only cdf and h, and gets no theorem that was proved for another."""

import dataclasses
import pickle

import numpy as np
import pytest
from families import ORDINARY, Subclass
from numpy.testing import assert_array_equal
from oracle import assert_close
from scipy import stats

import mixfast as mf
from mixfast import mixing
from mixfast.copulas import FGM, Clayton, Copula, Frank, Frechet, Gaussian, Independence, Mixture

U, V = np.random.default_rng(0).random((2, 20))


class Lazy(Copula):
    """It stays at u with probability 1 - u^a, so beta_t falls only as t^(-1 / a)."""

    def __init__(self, a):
        self.a = a

    def cdf(self, u, v):
        m, b = np.minimum(u, v), self.a + 1
        return m - m**b / b + (u * v) ** b / b

    def h(self, u, v):
        return (1 - u**self.a) * (v >= u) + u**self.a * v ** (self.a + 1)


class Diluted(Gaussian):
    """A share of the Gaussian copula, and the rest independence."""

    def __init__(self, rho, share):
        super().__init__(rho)
        self.share = share

    def cdf(self, u, v):
        return self.share * super().cdf(u, v) + (1 - self.share) * np.multiply(u, v)

    def h(self, u, v):
        return self.share * super().h(u, v) + (1 - self.share) * np.asarray(v)


class DilutedWithDensity(Diluted):
    def pdf(self, u, v):
        return self.share * super().pdf(u, v) + 1 - self.share


@dataclasses.dataclass(frozen=True)
class Disguised(FGM):
    """Frank's copula under FGM's name."""

    def cdf(self, u, v):
        return Frank(5).cdf(u, v)

    def h(self, u, v):
        return Frank(5).h(u, v)


def certify(copula):
    problem = mf.Problem(mf.CopulaChain(copula), np.square, noise=0.1, bound=1)
    return mf.certify(problem, mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1), 1000)


@pytest.mark.parametrize(
    "copula",
    [Lazy(1), Lazy(2).rotate(180), Lazy(1).power(2), Mixture([Lazy(1), Lazy(2)], [0.5, 0.5])],
    ids=["alone", "rotated", "power", "mixture"],
)
@pytest.mark.slow_cases("rotated|power|mixture")
def test_a_slow_power_law_gets_no_envelope(copula):
    with pytest.raises(ValueError, match="not shown to decay geometrically"):
        mixing.envelope(copula)


@pytest.mark.slow
def test_the_bound_for_a_slow_power_law_claims_no_decay_and_holds():
    bound = certify(Lazy(1))
    assert (bound.mixing.r, bound.proven) == (1, False)
    rng, grid, squares = np.random.default_rng(0), np.linspace(0, 1, 201), []
    x = np.tile(rng.random(400), (999, 1))
    for t in range(1, 999):
        x[t] = np.where(rng.random(400) < x[t - 1], np.sqrt(rng.random(400)), x[t - 1])
    for path in x.T:
        f = mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1, domain=(0, 1))
        f.update(path, path**2 + rng.uniform(-0.1, 0.1, 999))
        squares.append(np.mean((f.predict(grid) - grid**2) ** 2))
    assert np.mean(squares) < bound.mse_total
    assert np.quantile(squares, 0.95) < bound.error_total**2


@pytest.mark.slow
def test_a_fast_power_law_gets_no_envelope():
    with pytest.raises(ValueError, match="not shown to decay geometrically, since"):
        mixing.envelope(Lazy(0.1))


def test_an_independent_step_proves_a_rate_for_any_copula():
    bound = mixing.envelope(Mixture([Subclass(Frank(2)), Independence()], [0.6, 0.4]))
    assert (bound.D, bound.r, bound.proven) == (1, 0.6, True)


@pytest.mark.parametrize("family", [Diluted, DilutedWithDensity])
def test_a_subclass_of_a_family_is_what_its_overrides_say(family):
    own, model = family(0.6, 0.5), Mixture([Gaussian(0.6), Independence()], [0.5, 0.5])
    for method in ("cdf", "h", "pdf", "hinv"):
        assert_close(getattr(own, method)(U, V), getattr(model, method)(U, V), 1e-7)
    assert_close(own.rotate(90).h(U, V), model.rotate(90).h(U, V), 1e-12)
    assert_close(mixing.beta(own, [1, 3]), mixing.beta(model, [1, 3]), 1e-6)


def test_a_subclass_of_a_family_inherits_no_closed_form_or_theorem():
    own = Disguised(0.1)
    assert own.tau == pytest.approx(Frank(5).tau, abs=1e-7)
    assert_close((own @ own).h(0.3, 0.6), Frank(5).power(2).h(0.3, 0.6), 1e-8)
    bound = certify(own)
    assert not bound.proven
    assert bound.mixing(20) >= mixing.beta(Frank(5), 20)
    ours, theirs = (mf.CopulaChain(each).sample(5, rng=0) for each in (own, Subclass(Frank(5))))
    assert_close(ours, theirs, 1e-12)


def test_members_that_differ_only_in_a_new_parameter_are_not_merged():
    mixture = Mixture([Diluted(0.6, 0.2), Diluted(0.6, 0.8)], [0.5, 0.5])
    assert_close(mixture.h(U, V), Diluted(0.6, 0.5).h(U, V), 1e-12)


def test_a_subclass_with_its_familys_formulas_keeps_its_draws():
    class Named(Clayton):
        label = "mine"

    class Wrapped(Clayton):
        def pdf(self, u, v):
            return super().pdf(u, v)

    expected = mf.CopulaChain(Clayton(2)).sample(20, rng=0)
    for own in (Named(2), Wrapped(2)):
        assert_array_equal(mf.CopulaChain(own).sample(20, rng=0), expected)
    assert mixing.envelope(Named(2)) == mixing.envelope(Clayton(2))


@pytest.mark.parametrize("method", ["cdf", "h", "pdf", "hinv"])
def test_an_override_that_contradicts_the_other_methods_is_refused(method):
    def override(self, u, v):
        return getattr(Frank(-3), method)(u, v)

    own = type("Odd", (Frank,), {method: override})(5)
    for _ in range(2):
        with pytest.raises(ValueError, match=rf"Odd\.{method}\("):
            getattr(own.rotate(90), method)(0.3, 0.4)


def test_a_slight_contradiction_is_warned_of():
    class Nearly(Frank):
        def h(self, u, v):
            return Frank(5.1).h(u, v)

    with pytest.warns(mf.AccuracyWarning, match=r"derivative of Nearly\.cdf"):
        Nearly(5).hinv(0.3, 0.4)


@pytest.mark.parametrize("seed", range(8))
def test_pickles_give_the_same_values_and_draws(seed):
    rng = np.random.default_rng(seed)
    own = [Diluted(0.6, rng.random()), Disguised(0.1), Lazy(1), Subclass(Clayton(2))][seed % 4]
    other = ORDINARY[rng.integers(len(ORDINARY))]
    mixture = Mixture([own, other], [0.3, 0.7])
    for copula in (own, other, own.rotate(90), mixture, Frank(2) @ Clayton(rng.uniform(1, 3))):
        loaded = pickle.loads(pickle.dumps(copula))
        assert type(loaded) is type(copula)
        assert_array_equal(loaded.h(U[:3], V[:3]), copula.h(U[:3], V[:3]))
        assert_array_equal(*(mf.CopulaChain(each).sample(3, rng=0) for each in (loaded, copula)))
    bound = mixing.Envelope(rng.random(), rng.random(), "beta", proven=seed < 4)
    loaded = pickle.loads(pickle.dumps(bound))
    assert_array_equal(loaded([1, 7]), bound([1, 7]))
    assert (loaded.kind, loaded.proven) == (bound.kind, bound.proven)


@pytest.mark.parametrize("model", [Clayton(2), Frechet(0.5, 0.2)], ids=repr)
@pytest.mark.slow_cases("Frechet")
def test_a_subclass_needs_only_cdf_and_h(model):
    own, (u, v) = Subclass(model), np.random.default_rng(0).random((2, 20))
    assert_close(own.hinv(u, v), model.hinv(u, v), 1e-12)
    assert_close(own.pdf(u, v), model.pdf(u, v), 1e-7)
    assert_close(own.rotate(90).h(u, v), model.rotate(90).h(u, v), 1e-12)
    states = mf.CopulaChain(own).sample(600, rng=0)
    assert stats.kendalltau(states[:-1], states[1:])[0] == pytest.approx(model.tau, abs=0.12)


def test_a_python_hinv_is_called_once_for_a_step_of_all_chains():
    sizes = []

    class Counted(Subclass):
        def hinv(self, u, p):
            sizes.append(len(u))
            return self.model.hinv(u, p)

    own = Counted(Frank(5))
    mf.CopulaChain(own).sample(1)
    sizes.clear()
    ours, theirs = (mf.CopulaChain(c).sample(700, n_chains=200, rng=0) for c in (own, Frank(5)))
    assert_close(ours, theirs, 1e-12)
    assert sizes == [200] * 700


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda v: v + 1, "outside"),
        (lambda v: v * np.nan, "is nan"),
        (lambda v: v[1:], "returned shape"),
        (lambda v: v[:, None], "returned shape"),
        (lambda v: np.ma.masked_all(3), "masked"),
    ],
)
def test_a_chain_checks_every_result_of_a_python_hinv(spoil, message):
    class Spoilt(Subclass):
        def hinv(self, u, p):
            v = self.model.hinv(u, p)
            return spoil(v) if len(u) == 3 else v.tolist()

    chain = mf.CopulaChain(Spoilt(Frank(5)))
    assert_close(chain.sample(9, rng=0), mf.CopulaChain(Frank(5)).sample(9, rng=0), 1e-12)
    with pytest.raises(ValueError, match=message):
        chain.sample(9, n_chains=3)


def test_a_numerical_hinv_does_not_depend_on_the_points_beside_it():
    class Noisy(Subclass):
        def h(self, u, v):
            return self.model.h(u, v) * (1 - 1e-12 * np.sin(1e17 * v) ** 2)

    own, (u, p) = Noisy(FGM(0.5)), np.random.default_rng(0).random((2, 600))
    together = own.hinv(u, p)
    assert_close(together, FGM(0.5).hinv(u, p), 1e-11)
    for n in (1, 7, 100):
        assert_array_equal(own.hinv(u[:n], p[:n]), together[:n])


def test_a_subclass_with_the_wrong_derivative_is_refused():
    class Swapped(Subclass):
        def h(self, u, v):
            return self.model.h(v, u)

    with pytest.raises(ValueError, match=r"derivative of Swapped\.cdf"):
        mf.CopulaChain(Swapped(Clayton(2))).sample(3)


def test_a_family_without_parameters_runs_the_post_init_of_another_base():
    class Checked:
        def __post_init__(self):
            raise ValueError("checked")

    @dataclasses.dataclass(frozen=True)
    class Labelled(Independence, Checked):
        label: str

    with pytest.raises(ValueError, match="checked"):
        Labelled("a")
