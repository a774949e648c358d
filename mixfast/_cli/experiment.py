"""The options of an experiment: its problem, its learner and its runs.

Each is one field, which gives it a flag, a key in study files, a line in --help and a place in the
reported settings. config.py has the machinery, and the types of value.

To add an option of the learner, add a field to `LearnerConfig` with the name of the keyword in
`KernelLearner` or `KernelRLS`. An option of `mixfast.simulate` goes in `RunConfig` in the same way.
A field of `ProblemConfig` must also be used in its `build`, and a new source of inputs is listed
in `INPUT_OPTIONS`.
"""

import argparse
import dataclasses
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

import mixfast as mf
from mixfast._cli import config, functions, specs
from mixfast._cli.config import Config, option
from mixfast._learning.options import methods
from mixfast._simulation.plan import measurement_times

# The problem

DEFAULT_COPULA, DEFAULT_TARGET, DEFAULT_DISCOUNT = "frank(5)", "sine", 0.9
# Each source of inputs, with the options that only some sources take. The first is the default.
INPUT_OPTIONS = {
    "copula": ("marginal", "target", "response", "reward", "discount"),
    "matrix": ("values", "target", "response", "reward", "discount"),
    "process": ("dim", "held_out", "target", "response"),
    "pairs": ("dim", "held_out", "target", "discount"),
    "autoregression": ("order", "n_series", "held_out"),
}
NOISE_OPTIONS = ("noise", "noise_scale", "noise_copula")
# Each option that says how y is made, with those that it replaces.
REPLACED_BY = {
    "response": NOISE_OPTIONS,
    "pairs": NOISE_OPTIONS,
    "reward": ("target", "response", "bound"),
}


@dataclasses.dataclass(frozen=True)
class ProblemConfig(Config):
    """The options that describe a `Problem`."""

    TITLE = "problem"
    DESCRIPTION = (
        "The inputs x come from one of --copula, --matrix, --process, --pairs and\n"
        "--autoregression. Each output is y = target(x) + noise, unless --response,\n"
        "--pairs or --reward says otherwise."
    )

    copula: Sequence[str] | None = option(
        config.COPULAS,
        "a Markov chain with this copula of consecutive inputs, like clayton(2).rotate(90) or "
        "0.3*gumbel(2)+0.7*independence; repeat the flag for up to 64 input coordinates "
        f"(default: {DEFAULT_COPULA})",
        metavar="SPEC",
    )
    marginal: str | None = option(
        config.spec(specs.parse_marginal),
        "the distribution of that chain's inputs, from scipy.stats, like beta(2,5) "
        "(default: uniform on (0, 1))",
        metavar="SPEC",
    )
    matrix: str | None = option(
        config.NUMBER_LIST,
        "a finite Markov chain with this transition matrix, like [[0.9,0.1],[0.1,0.9]]",
        metavar="LIST",
    )
    values: str | None = option(
        config.NUMBER_LIST,
        "the input in each state of that chain, like [0.5,1], or its features, like [[1,0],[1,2]]",
        metavar="LIST",
    )
    process: str | None = option(
        config.IMPORTED_FUNCTION,
        "your own process, as a function sample(n, rng, state)",
        metavar="MODULE:FUNCTION",
    )
    pairs: str | None = option(
        config.IMPORTED_FUNCTION,
        "your own samples, as such a function that returns (x, y, state); it needs --target",
        metavar="MODULE:FUNCTION",
    )
    dim: int | None = option(
        config.WHOLE, "the dimension of the x of either (default: 1)", metavar="D"
    )
    autoregression: str | None = option(
        config.FUNCTION,
        "learn g from the series x' = g(x) + noise; G is a formula like 0.9*sin(2*x), one like "
        "0.5*x1-0.3*x2 in the last values, newest first, a list like [0.5*x2,-0.3*x1] for "
        "several series, or module:function",
        metavar="G",
    )
    order: int | None = option(
        config.WHOLE,
        "the number of last values that g takes (default: as in the formula, or 1)",
        metavar="P",
    )
    n_series: int | None = option(
        config.WHOLE,
        "the number of series in that autoregression (default: as in the formula, or 1)",
        metavar="K",
    )
    held_out: int | None = option(
        config.WHOLE,
        "for a process, pairs or an autoregression, measure the errors on N held-out inputs",
        metavar="N",
    )
    thin: int | None = option(config.WHOLE, "keep only every K-th sample", metavar="K")
    target: str | None = option(
        config.TARGET,
        f"the function to learn: {', '.join(functions.BUILT_IN)}, bernoulli(k), source(nu) for "
        "one with that source condition, a formula like x**2, a list like [x,x**2] for several "
        "outputs, or module:function "
        f"(default: {DEFAULT_TARGET})",
        metavar="FUNCTION",
    )
    response: str | None = option(
        config.RESPONSE,
        "draw y from the target, in place of noise: a label for which it is the probability "
        "(bernoulli) or the log-odds (logistic), a count for which it is the mean (poisson), or "
        "by your module:function of (values, rng)",
        metavar="NAME",
    )
    reward: str | None = option(
        config.REWARD,
        "in place of a target, learn the chain's value function for this reward, by temporal "
        "differences; it is written like a target, or for --matrix as a list like [0,1]",
        metavar="FUNCTION",
    )
    discount: float | None = option(
        config.NUMBER,
        f"the discount of that reward (default: {DEFAULT_DISCOUNT}); with --pairs, it says that "
        "y is a reward and the next state",
    )
    noise: float | str = option(
        config.number_or_spec(specs.parse_noise, "t(3)"),
        "the half-width of uniform noise, or a distribution with mean 0 from scipy.stats, like "
        "t(3) or norm(0,0.1)",
        default=0.0,
        metavar="SPEC",
    )
    noise_scale: str | None = option(
        config.FUNCTION, "a function of x that multiplies the noise, like abs(x)", metavar="FORMULA"
    )
    noise_copula: str | None = option(
        config.spec(specs.parse_copula),
        "make the noise a Markov chain with this copula, like gaussian(0.8)",
        metavar="SPEC",
    )
    bound: float | None = option(
        config.NUMBER,
        "an upper bound on |target(x)|, if you know one (default: 1 for "
        f"{', '.join(functions.BUILT_IN)})",
        metavar="B",
    )

    def __post_init__(self) -> None:
        source, given = self.source, self.given()
        if others := [name for name in INPUT_OPTIONS if name in given and name != source]:
            raise ValueError(f"{source} and {others[0]} both give the inputs; leave one out")
        for name in sorted(given.keys() - INPUT_OPTIONS[source]):
            if owners := " or ".join(each for each, own in INPUT_OPTIONS.items() if name in own):
                raise ValueError(f"{name.replace('_', '-')} goes with {owners}, not with {source}")
        for name in sorted(REPLACED_BY.keys() & given.keys()):
            if others := [each for each in REPLACED_BY[name] if given.get(each)]:
                raise ValueError(
                    f"{name} takes the place of {others[0].replace('_', '-')}; leave one out"
                )
        if source == "pairs" and self.target is None:
            raise ValueError("pairs needs a target, from which to measure the errors")
        if self.discount is not None and self.reward is None and source != "pairs":
            raise ValueError("discount goes with reward or pairs")
        # These defaults depend on the other options.
        if source == "copula" and self.copula is None:
            object.__setattr__(self, "copula", [DEFAULT_COPULA])
        if self.reward is not None:
            object.__setattr__(self, "discount", given.get("discount", DEFAULT_DISCOUNT))
        elif "target" in INPUT_OPTIONS[source] and self.target is None:
            object.__setattr__(self, "target", DEFAULT_TARGET)

    @property
    def source(self) -> str:
        """The option that gives the inputs."""
        return next((name for name in INPUT_OPTIONS if name in self.given()), "copula")

    def build(self, kernel: mf.kernels.Kernel) -> mf.Problem:
        """Make the problem. The learner's `kernel` matters only to the target source(nu)."""
        noise = self._noise()
        if self.source == "autoregression":
            g = self.parsed("autoregression")
            keywords = self._given_among("order", "n_series", "thin", "held_out")
            if isinstance(g, functions.Formula):
                k = len(g.outputs)
                keywords = {"order": math.ceil(g.dim / k), "n_series": k} | keywords
            problem = mf.Problem.autoregression(g, noise, **keywords)
            return dataclasses.replace(problem, bound=self.bound)
        inputs = self._inputs()
        if self.reward is not None:
            reward, discount = self.parsed("reward"), self.parsed("discount")
            return mf.Problem.policy_evaluation(inputs, reward, discount, noise=noise)
        if (nu := functions.source_exponent(str(self.target))) is None:
            target = self.parsed("target")
        else:
            # The spectrum does not depend on the target, so any will do.
            target = mf.Problem(inputs, mf.targets.sine).spectrum(kernel).source_target(nu)
        bound = 1.0 if self.bound is None and target in functions.BUILT_IN.values() else self.bound
        response, paired = self.parsed("response"), self.source == "pairs"
        return mf.Problem(
            inputs, target, noise=noise, response=response, bound=bound, paired=paired
        )

    def _inputs(self) -> Any:
        """A chain or a process, or a list of chains with one for each coordinate."""
        sources: list[Any]
        if self.source == "process":
            sources = [mf.Process(self.parsed("process"), **self._given_among("dim", "held_out"))]
        elif self.source == "pairs":
            sizes = self._given_among("dim", "held_out")
            sources = [mf.Problem.from_pairs(self.parsed("pairs"), mf.targets.sine, **sizes).chain]
        elif self.source == "matrix":
            sources = [mf.FiniteChain(self.parsed("matrix"), self.parsed("values"))]
        else:
            marginal = self.parsed("marginal")
            sources = [mf.CopulaChain(copula, marginal) for copula in self.parsed("copula")]
        if self.thin not in (None, 1):
            sources = [each.thin(self.thin) for each in sources]
        return sources[0] if len(sources) == 1 else sources

    def _noise(self) -> Any:
        law = self.parsed("noise")
        if self.noise_copula is None and self.noise_scale is None:
            return law
        if law == 0:
            raise ValueError("noise-scale and noise-copula need some noise, such as norm(0, 0.1)")
        if self.noise_copula is not None:
            if isinstance(law, float):
                law = specs.parse_noise(f"uniform({-law}, {2 * law})")
            law = mf.CopulaChain(self.parsed("noise_copula"), law)
        return mf.Noise(law, scale=self.parsed("noise_scale"))

    def _given_among(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.given().items() if name in names}


# The learner

DEFAULT_KERNEL = "rbf(0.1)"
# The options that set the step size unless gamma does.
RELATIVE_STEPS = ("step", "theta", "t0")


def _defaults_of(learner_class: type) -> dict[str, Any]:
    """The keywords that a learner takes, with the defaults from its signature."""
    parameters = inspect.signature(learner_class).parameters
    return {name: each.default for name, each in parameters.items()} | {"kernel": DEFAULT_KERNEL}


DESCENT_DEFAULTS, RLS_DEFAULTS = _defaults_of(mf.KernelLearner), _defaults_of(mf.KernelRLS)
Learner: TypeAlias = mf.KernelLearner | mf.KernelRLS | mf.KernelTD
# Each kind of learner, with the keywords that it takes.
LEARNER_KEYWORDS = {
    "descent": set(DESCENT_DEFAULTS),
    "td": set(DESCENT_DEFAULTS),
    "rls": set(RLS_DEFAULTS),
    "tuned": set(DESCENT_DEFAULTS) - {"gamma", *RELATIVE_STEPS},
}


@dataclasses.dataclass(frozen=True)
class LearnerConfig(Config):
    """The options that describe a `KernelLearner`, a `KernelTD` or a `KernelRLS`."""

    TITLE = "learner"
    LIBRARY_DEFAULTS = RLS_DEFAULTS | DESCENT_DEFAULTS | {"loss": "squared"}

    kernel: str | None = option(
        config.spec(specs.parse_kernel),
        "the kernel K, like matern(0.2,1.5) or 1+2*rbf(1)*sobolev",
        metavar="SPEC",
    )
    loss: str | None = option(
        config.spec(specs.parse_loss),
        "the loss: squared, huber(delta), pinball(tau), logistic or hinge",
        metavar="SPEC",
    )
    batch: int | None = option(
        config.WHOLE, "take one step for each N samples, on their mean gradient", metavar="N"
    )
    lam: float | str | None = option(
        config.SCHEDULE,
        "the strength of the regularisation, lambda: a number, or power(a,p,shift) for "
        "a (t + shift)^-p",
    )
    gamma: float | str | None = option(
        config.SCHEDULE,
        "the step size, in place of --theta, --step and --t0: a number, or power(a,p,shift)",
    )
    theta: float | None = option(
        config.NUMBER, "the step size decays as t^-THETA; 0 keeps it constant"
    )
    step: float | None = option(
        config.NUMBER, "the first step size, as a multiple of 1 / (lambda + max K(x, x))"
    )
    t0: float | None = option(
        config.NUMBER, "about how many steps pass before the step size starts to decay"
    )
    domain: Sequence[float] | None = option(
        config.INTERVAL, "the range in which every input lies", metavar=("LOW", "HIGH")
    )
    method: str | None = option(
        config.choice(methods()), "the engine that stores the learnt function"
    )
    tol: float | None = option(
        config.NUMBER, "how far a fast engine may deviate from the exact result"
    )
    budget: int | None = option(
        config.LIMIT,
        "keep at most N kernel terms, which makes the result approximate; 0 is no limit",
        metavar="N",
    )
    average: bool | int | None = option(
        config.BOOLEAN_OR_TIME,
        "predict with the mean of the functions learnt so far, or of those from t = N on",
        metavar="N",
    )
    learner: str | None = option(
        config.choice(tuple(LEARNER_KEYWORDS)),
        "descent is stochastic gradient descent; rls is kernel ridge regression by recursive least "
        "squares, which takes only --kernel, --alpha, --forget and --budget (100 if not given); "
        "tuned is the descent with the least expected error at the last t; td is descent on "
        "temporal differences (default: descent, or td if there is a discount)",
    )
    alpha: float | None = option(config.NUMBER, "for rls, the strength of the regularisation")
    forget: float | None = option(
        config.NUMBER, "for rls, the factor by which each step discounts all earlier samples"
    )

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as keyword arguments of the learner."""
        return {name: self.parsed(name) for name in self.given() if name != "learner"}

    def build_kernel(self) -> mf.kernels.Kernel:
        """Make the kernel, which the problem may need before there is a learner."""
        return specs.parse_kernel(DEFAULT_KERNEL) if self.kernel is None else self.parsed("kernel")

    def build(
        self, problem: mf.Problem, last_t: int, discount: float | None, n_threads: int | None
    ) -> Learner:
        """Make the learner. A tuned one is the best for `problem` at `last_t`."""
        kind = self.learner or ("descent" if discount is None else "td")
        # An option that this kind does not take is ignored if it only repeats the default.
        keywords: dict[str, Any] = {
            name: value
            for name, value in self.keywords().items()
            if name in LEARNER_KEYWORDS[kind] or value != DESCENT_DEFAULTS.get(name)
        } | {"kernel": self.build_kernel()}
        if kind == "rls":
            if others := [name for name in keywords if name not in RLS_DEFAULTS]:
                raise ValueError(
                    f"{others[0]} is no option of rls, which has alpha, forget and budget"
                )
            return mf.KernelRLS(**keywords)
        if others := [name for name in keywords if name not in DESCENT_DEFAULTS]:
            raise ValueError(f"{others[0]} is an option of rls; choose that as the learner")
        if kind == "tuned":
            return mf.tune(problem, t=last_t, n_threads=n_threads, **keywords)
        if kind == "td":
            if discount is None:
                raise ValueError("td needs a reward, or pairs with a discount")
            return mf.KernelTD(discount=discount, n_threads=n_threads, **keywords)
        return mf.KernelLearner(n_threads=n_threads, **keywords)

    def settings(self, learner: Learner) -> dict[str, Any]:
        """The options of the `learner` that `build` made, including defaults and tuned values."""
        if isinstance(learner, mf.KernelRLS):
            own = {name: getattr(learner, name) for name in RLS_DEFAULTS}
            return own | {"kernel": self.kernel or DEFAULT_KERNEL, "learner": self.learner}
        # The loss and the batch are reported only if they are given.
        defaults = DESCENT_DEFAULTS | {"loss": None, "batch": None}
        settings = defaults | self.given() | {"average": learner.average}
        if learner.gamma is not None:
            settings |= dict.fromkeys(RELATIVE_STEPS)
            for name, value in [("gamma", learner.gamma), ("lam", learner.lam)]:
                settings[name] = repr(value).lower() if isinstance(value, mf.Power) else value
        return settings


# The runs


@dataclasses.dataclass(frozen=True)
class RunConfig(Config):
    """The arguments of `mixfast.simulate` that affect its results."""

    TITLE = "runs"
    # All the cases of a sweep share these.
    SHARED = ("runs", "seed")

    t: int | Sequence[int] = option(
        config.TIMES, "the number of steps in a run, which may be written like 1e7", default=10**6
    )
    runs: int = option(
        config.single_whole(1), "the number of independent runs", default=1, metavar="N"
    )
    seed: int | None = option(
        config.single_whole(0, 2**63), "the random seed (default: a new one, which is reported)"
    )
    start: float | str | None = option(
        config.number_or_spec(specs.parse_numbers, "[1, 2]"),
        "the state just before the first input: a number, or a list like [0.1,0.2] "
        "(default: drawn from the stationary distribution)",
        metavar="STATE",
    )
    replay: int | None = option(
        config.WHOLE, "gather N samples at a time, and learn them newest first", metavar="N"
    )

    @property
    def times(self) -> NDArray[np.int64]:
        return measurement_times(self.t)

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of `mixfast.simulate` that a case of a sweep may set for itself."""
        return {name: self.parsed(name) for name in self.options() if name not in self.SHARED}


# The whole experiment

OPTIONS = ProblemConfig.options() | LearnerConfig.options() | RunConfig.options()
# The settings in JSON and CSV output start with these. Other options follow if they are given.
ALWAYS_REPORTED = (
    *("copula", "marginal", "target", "noise", "bound", "kernel", "lam", "theta", "step", "t0"),
    *("domain", "method", "tol", "budget", "average"),
)
# Each command reports these in its own way.
NOT_REPORTED = ("t", *RunConfig.SHARED)
# The line that heads a report and its plot leaves these out, to stay short.
NOT_IN_SUMMARY = {"dim", "order", "n_series", "held_out", "bound"}
NOT_IN_SUMMARY |= {"step", "t0", "domain", "method", "tol", "budget"}


@dataclasses.dataclass(frozen=True)
class ExperimentConfig:
    """All that flags, or one point of a study file, say about an experiment."""

    problem: ProblemConfig
    learner: LearnerConfig
    run: RunConfig

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser, of_runs: Sequence[str] | None = None) -> None:
        ProblemConfig.add_flags(parser)
        LearnerConfig.add_flags(parser)
        RunConfig.add_flags(parser, only=of_runs)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Pick the options by name. One that is absent or None has its default."""
        return cls(
            ProblemConfig.from_values(values),
            LearnerConfig.from_values(values),
            RunConfig.from_values(values),
        )

    def build(self, n_threads: int | None = None) -> tuple[mf.Problem, Any]:
        """Make the problem and the learner."""
        problem = self.problem.build(self.learner.build_kernel())
        last_t = int(self.run.times.max())
        return problem, self.learner.build(problem, last_t, self.problem.discount, n_threads)

    def settings(self, learner: Learner) -> dict[str, Any]:
        """The options as JSON and CSV output report them, for the `learner` that `build` made."""
        values = self.problem.given() | self.learner.settings(learner) | self.run.given()
        given = [name for name in OPTIONS if values.get(name) is not None]
        names = [name for name in (*ALWAYS_REPORTED, *given) if name not in NOT_REPORTED]
        return {name: values.get(name) for name in names}


def summary(settings: Mapping[str, Any]) -> str:
    """The main `settings` on one line: those of the samples, and then those of the learner."""

    def phrases(*names: str) -> str:
        shown = (name for name in dict.fromkeys(names) if name not in NOT_IN_SUMMARY)
        return ", ".join(filter(None, (_phrase(name, settings.get(name)) for name in shown)))

    samples = phrases(*ProblemConfig.options(), *RunConfig.options())
    return f"{samples}; {phrases('kernel', 'learner', *LearnerConfig.options())}"


def _phrase(name: str, value: Any) -> str:
    if value is None or value is False:
        return ""
    if name == "copula":
        return " x ".join(value)
    if name == "kernel":
        return value
    if value is True:
        return name
    shown = f"{value:g}" if isinstance(value, float) else str(value)[:80]
    return f"{name.replace('_', ' ')} {shown}"
