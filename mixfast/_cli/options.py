"""Flags that several subcommands share, and the objects that they describe."""

import argparse
import decimal
from typing import Any

from mixfast._chains import CopulaChain
from mixfast._cli.specs import parse_copula, parse_kernel, parse_marginal
from mixfast._cli.targets import BUILT_IN, find_target
from mixfast._learner import KernelLearner
from mixfast._limits import limits
from mixfast._problem import Problem
from mixfast._settings import METHODS

DEFAULT_COPULA = "frank(5)"
LEARNER_OPTIONS = ("lam", "theta", "step", "t0", "domain", "method", "tol", "budget", "average")


def whole(text: str) -> int:
    """A whole number, which may be written like 1e7 or 10_000."""
    try:
        number = decimal.Decimal(text)
        if number.adjusted() < 40 and number == int(number) >= 0:
            return int(number)
    except (ArithmeticError, ValueError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 500 or 1e7")


def add_problem_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("problem").add_argument
    add(
        "--copula",
        action="append",
        metavar="SPEC",
        help=f"like {DEFAULT_COPULA} (the default), clayton(2).rotate(90) or "
        "0.3*gumbel(2)+0.7*independence; repeat it for up to three input coordinates",
    )
    add(
        "--marginal", metavar="SPEC", help="a SciPy law like beta(2,5) (default: uniform on (0, 1))"
    )
    add(
        "--target",
        default="sine",
        help=f"{', '.join(BUILT_IN)}, or module:function (default: %(default)s)",
    )
    add("--noise", type=float, default=0.0, help="half-width of the uniform noise (default: 0)")
    add("--bound", type=float, help="sup |target|, if known (the built-in targets have 1)")


def problem_from(arguments: argparse.Namespace) -> Problem:
    marginal = None if arguments.marginal is None else parse_marginal(arguments.marginal)
    arguments.copula = arguments.copula or [DEFAULT_COPULA]
    chains = [CopulaChain(parse_copula(text), marginal) for text in arguments.copula]
    target = find_target(arguments.target)
    bound = 1.0 if arguments.bound is None and target in BUILT_IN.values() else arguments.bound
    chain = chains[0] if len(chains) == 1 else chains
    return Problem(chain, target, noise=arguments.noise, bound=bound)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("copula", "marginal", "target", "noise", "bound", "kernel", *LEARNER_OPTIONS)
    return {name: getattr(arguments, name) for name in names}


def summary(arguments: argparse.Namespace) -> str:
    return (
        f"{' x '.join(arguments.copula)}, target {arguments.target}, noise {arguments.noise:g}; "
        f"{arguments.kernel}, lam {arguments.lam:g}, theta {arguments.theta:g}"
    )


def add_learner_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("learner")
    defaults = KernelLearner.__init__.__kwdefaults__ or {}

    def add(name: str, meaning: str, **options: Any) -> None:
        default = options.setdefault("default", defaults.get(name))
        group.add_argument(
            f"--{name}", help=meaning + " (default: %(default)s)" * bool(default), **options
        )

    add("kernel", "like matern(0.2,1.5) or 2*rbf(1)+sobolev", default="rbf(0.1)", metavar="SPEC")
    add("lam", "regularisation", type=float)
    add("theta", "decay of the step size; 0 is a constant step", type=float)
    add("step", "relative size of the first step", type=float)
    add("t0", "steps over which the decay sets in", type=float)
    add("domain", "range of every input", type=float, nargs=2, metavar=("LOW", "HIGH"))
    add("method", "engine", choices=METHODS)
    add("tol", "allowed deviation from the exact iterate", type=float)
    add("budget", "cap on the stored terms, which approximates", type=whole, metavar="N")
    add("average", "use the running mean of the iterates", action="store_true")
    add("threads", "threads (default: one for each core)", type=whole, metavar="N")
    add(
        "max-hours",
        "refuse a longer run on the direct engine",
        type=float,
        default=limits.direct_hours,
        metavar="H",
    )


def learner_from(arguments: argparse.Namespace) -> KernelLearner:
    limits.direct_hours = arguments.max_hours
    options = {name: getattr(arguments, name) for name in LEARNER_OPTIONS}
    return KernelLearner(parse_kernel(arguments.kernel), n_threads=arguments.threads, **options)
