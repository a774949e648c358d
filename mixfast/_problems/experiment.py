"""A problem and a `KernelLearner`, checked as a pair: the input of expected errors and bounds."""

from mixfast._dependence.chains.marginals import moments_of
from mixfast._learning.learner import KernelLearner
from mixfast._learning.losses import is_squared
from mixfast._learning.model import StoredLearner, public_class_of
from mixfast._lib.text import briefly, described
from mixfast._lib.threads import Pool
from mixfast._problems.error_meters import ErrorMeters, QuadratureMeter
from mixfast._problems.first_model import first_descent_model
from mixfast._problems.problem import Problem, resolve_plain_problem
from mixfast._problems.resolved import ResolvedProblem

# Theory deals in squares of errors. For smaller outputs than this, those would underflow.
SMALLEST_SIZE = 1e-140
# The points at which the target is scanned for narrow features. A simulation can afford fewer.
THEORY_SCAN_POINTS = 4_000_000


class Experiment:
    """A problem and a learner that the theory covers. Any other pair is refused.

    `resolved` is the problem, and `start` is the learner's model at f_1, on a domain that holds the
    chain; it is never stepped. `caller` is the public function that messages name.
    """

    def __init__(self, problem: Problem, learner: KernelLearner, caller: str) -> None:
        self.resolved = resolved = resolve_plain_problem(problem)
        if not isinstance(learner, StoredLearner):
            raise TypeError(f"learner must be a KernelLearner, not {briefly(learner)}")
        if uncovered := _uncovered(resolved, learner):
            raise ValueError(f"{caller} does not cover {uncovered}; simulate it")
        self.start = first_descent_model(resolved, learner)
        self.options = self.start.options
        if resolved.dim > 1:
            raise ValueError(f"{caller} covers one input dimension, not {resolved.dim}")
        self._meter: QuadratureMeter | None = None

    def meter(self, pool: Pool) -> QuadratureMeter:
        """The error meter, which holds f_lambda. Only the first call solves for it."""
        if self._meter is None:
            meters = ErrorMeters(self.resolved, THEORY_SCAN_POINTS)
            self._meter = QuadratureMeter(meters, self.start, pool)
        return self._meter

    @property
    def noise_mean(self) -> float:
        """The mean of the unscaled noise. A problem accepts one near 0, which still biases f_t."""
        noise = self.resolved.noise
        if noise.chain:
            return noise.chain.moments[0]
        law = noise.noise.law
        return 0.0 if isinstance(law, float) else moments_of("noise", law)[0]

    def checked_size(self, caller: str, target_norm: float, noise_size: float) -> float:
        """The size of the outputs and of f_1, which must be 0 or have a usable square."""
        with Pool(1) as pool:
            size = max(target_norm, noise_size, self.start.engine.norm(pool))
        if 0 < size < SMALLEST_SIZE:
            raise ValueError(
                f"{caller} works with squared errors, which underflow for a target and noise of "
                f"size {size:.0e}; rescale them to at least {SMALLEST_SIZE:g}"
            )
        return size


def _uncovered(resolved: ResolvedProblem, learner: StoredLearner) -> str:
    """Words for the first thing about the pair that the theory does not cover, or else ""."""
    if not isinstance(learner, KernelLearner):
        return public_class_of(learner).__name__
    obstacles = {
        resolved.kind_without_f_lambda: True,
        "several outputs": resolved.target_at.shape,
        "a process or an autoregression, whose law is unknown": resolved.process,
        "vector states": len(resolved.chains) < resolved.dim,
        f"the loss {described(learner.loss)}": not is_squared(learner.loss),
        "batches": learner.batch > 1,
        "a budget, which changes the iterate": learner.budget,
    }
    return next((words for words, applies in obstacles.items() if words and applies), "")
