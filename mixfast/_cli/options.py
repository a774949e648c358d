"""Flags that several subcommands share, and the objects that they describe."""

import argparse
import decimal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mixfast import CopulaChain, KernelLearner, Problem, limits
from mixfast._cli.specs import parse_copula, parse_kernel, parse_marginal
from mixfast._cli.targets import BUILT_IN, find_target
from mixfast._learner.learner import options_of
from mixfast._learner.options import OPTION_NAMES, methods

DEFAULT_COPULA = "frank(5)"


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
        help=f"the copula of consecutive inputs, like {DEFAULT_COPULA} (the default), "
        "clayton(2).rotate(90) or 0.3*gumbel(2)+0.7*independence; "
        "repeat it for up to three input coordinates",
    )
    add(
        "--marginal",
        metavar="SPEC",
        help="the inputs' distribution, from SciPy, like beta(2,5) (default: uniform on (0, 1))",
    )
    add(
        "--target",
        default="sine",
        help=f"the function to learn: {', '.join(BUILT_IN)}, or module:function "
        "(default: %(default)s)",
    )
    add("--noise", type=float, default=0.0, help="half-width of the uniform noise (default: 0)")
    add(
        "--bound",
        type=float,
        help="an upper bound on |target|, if known (1 for the built-in targets)",
    )


def problem_from(arguments: argparse.Namespace) -> Problem:
    marginal = None if arguments.marginal is None else parse_marginal(arguments.marginal)
    arguments.copula = arguments.copula or [DEFAULT_COPULA]
    chains = [CopulaChain(parse_copula(text), marginal) for text in arguments.copula]
    target = find_target(arguments.target)
    bound = 1.0 if arguments.bound is None and target in BUILT_IN.values() else arguments.bound
    chain = chains[0] if len(chains) == 1 else chains
    return Problem(chain, target, noise=arguments.noise, bound=bound)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("copula", "marginal", "target", "noise", "bound", "kernel", *OPTION_NAMES)
    return {name: getattr(arguments, name) for name in names}


def summary(arguments: argparse.Namespace) -> str:
    return (
        f"{' x '.join(arguments.copula)}, target {arguments.target}, noise {arguments.noise:g}; "
        f"{arguments.kernel}, lam {arguments.lam:g}, theta {arguments.theta:g}"
    )


def column_list(given: list[str] | None) -> list[str]:
    """Column names, given as several arguments or as one with commas."""
    if given is not None and len(given) == 1:
        given = given[0].split(",")
    return [name.strip() for name in given or [] if name.strip()]


def add_learner_flags(
    parser: argparse.ArgumentParser, deferred: Mapping[str, Any] | None = None
) -> None:
    """Add a flag for each option of the learner.

    `deferred` holds defaults that the command applies later. The help shows them, but a flag
    that is not given is then None, so that the command can tell which flags were given.
    """
    group = parser.add_argument_group("learner")
    defaults = {**(KernelLearner.__init__.__kwdefaults__ or {}), "kernel": "rbf(0.1)"}

    def add(name: str, meaning: str, **options: Any) -> None:
        shown = {**defaults, **(deferred or {})}.get(name)
        note = "" if shown is None or shown is False else f" (default: {shown})"
        options.setdefault("default", None if deferred else defaults.get(name))
        group.add_argument(f"--{name}", help=meaning + note, **options)

    add("kernel", "the kernel, like matern(0.2,1.5) or 2*rbf(1)+sobolev", metavar="SPEC")
    add("lam", "the strength of the regularisation, lambda", type=float)
    add("theta", "the exponent with which the step size decays; 0 keeps it constant", type=float)
    add("step", "relative size of the first step", type=float)
    add("t0", "about how many steps pass before the step size starts to decay", type=float)
    add(
        "domain",
        "the range in which every input lies",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
    )
    add("method", "the engine that stores the learnt function", choices=methods())
    add("tol", "how far a fast engine may deviate from the exact result", type=float)
    meaning = "keep at most N kernel terms, which makes the result approximate; 0 is no limit"
    add("budget", meaning, type=whole, metavar="N")
    add("average", "predict with the mean of the functions learnt so far", action="store_true")
    add("threads", "the number of threads (default: one for each core)", type=whole, metavar="N")
    add_hours_flag(group.add_argument)


def add_hours_flag(add: Callable[..., Any]) -> None:
    meaning = (
        "refuse a longer run on the direct engine (default: %(default)s); other simulations may "
        "last this long or a week, whichever is longer"
    )
    add("--max-hours", type=float, default=limits.direct_hours, metavar="H", help=meaning)


def _given(arguments: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in ("kernel", *OPTION_NAMES)}
    given = {name: value for name, value in values.items() if value is not None}
    if "kernel" in given:
        given["kernel"] = parse_kernel(given["kernel"])
    if "domain" in given:
        given["domain"] = tuple(given["domain"])
    if given.get("budget") == 0:
        given["budget"] = None
    return given


def learner_from(
    arguments: argparse.Namespace, defaults: Mapping[str, Any] | None = None
) -> KernelLearner:
    limits.direct_hours = arguments.max_hours
    return KernelLearner(n_threads=arguments.threads, **{**(defaults or {}), **_given(arguments)})


def require_same_learner(arguments: argparse.Namespace, learner: KernelLearner, path: Path) -> None:
    limits.direct_hours = arguments.max_hours
    for name, value in _given(arguments).items():
        if value != (own := getattr(options_of(learner), name)):
            raise ValueError(f"--{name} is {value!r}, but {path} has {own!r}; leave the flag out")
