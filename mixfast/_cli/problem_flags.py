"""The flags that describe a problem."""

import argparse
import dataclasses
from typing import Any

from mixfast import CopulaChain, FiniteChain, Noise, Problem, Process
from mixfast._cli.formulas import Formula
from mixfast._cli.options import number_or_text, whole
from mixfast._cli.specs import parse_copula, parse_kernel, parse_law, parse_marginal, parse_numbers
from mixfast._cli.targets import BUILT_IN, find_function, imported, source_exponent

DEFAULT_COPULA, DEFAULT_TARGET = "frank(5)", "sine"
# Each way to give the inputs, with the flags that belong to it. The first is the default.
INPUTS = {
    "copula": ("marginal", "target"),
    "matrix": ("values", "target"),
    "process": ("dim", "held_out", "target"),
    "autoregression": ("order", "held_out"),
}
USUAL_NAMES = ("copula", "marginal", "target", "noise", "bound")
FURTHER_NAMES = (
    *("matrix", "values", "process", "dim", "autoregression", "order", "held_out", "thin"),
    *("noise_scale", "noise_copula"),
)


def add_problem_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "inputs", "Give one of --copula, --matrix, --process and --autoregression."
    ).add_argument
    add(
        "--copula",
        action="append",
        metavar="SPEC",
        help=f"the copula of consecutive inputs, like {DEFAULT_COPULA} (the default), "
        "clayton(2).rotate(90) or 0.3*gumbel(2)+0.7*independence; "
        "repeat it for up to 64 input coordinates",
    )
    add(
        "--marginal",
        metavar="SPEC",
        help="the inputs' distribution, from SciPy, like beta(2,5) (default: uniform on (0, 1))",
    )
    add("--matrix", metavar="LIST", help="a finite chain's, like [[0.9,0.1],[0.1,0.9]]")
    add("--values", metavar="LIST", help="the input for each of its states, like [0.5,1]")
    add("--process", metavar="MODULE:FUNCTION", help="your own sample(n, rng, state)")
    add("--dim", type=whole, metavar="D", help="the process's dimension (default: 1)")
    add(
        "--autoregression",
        metavar="G",
        help="learn g from x' = g(x) + noise: a formula like 0.9*sin(2*x), or 0.5*x1-0.3*x2 in "
        "the last values, newest first; or module:function",
    )
    add("--order", type=whole, metavar="P", help="its order (default: that of the formula, or 1)")
    meaning = "the length of the stretch on which a process or an autoregression is measured"
    add("--held-out", type=whole, metavar="N", help=meaning)
    add("--thin", type=whole, metavar="K", help="keep every K-th sample")

    add = parser.add_argument_group("outputs").add_argument
    add(
        "--target",
        help=f"the function to learn: {', '.join(BUILT_IN)}, bernoulli(k), source(nu) for that "
        f"source condition, a formula like x**2, or module:function (default: {DEFAULT_TARGET})",
    )
    add(
        "--noise",
        type=number_or_text,
        default=0.0,
        metavar="SPEC",
        help="the half-width of uniform noise, or a law from SciPy with mean 0, like t(3) or "
        "norm(0,0.1) (default: 0)",
    )
    add("--noise-scale", metavar="FORMULA", help="a function of x that multiplies it, like abs(x)")
    add(
        "--noise-copula",
        metavar="SPEC",
        help="the copula of consecutive noises, like gaussian(0.8)",
    )
    add(
        "--bound",
        type=float,
        help="an upper bound on |target|, if known (1 for sine, bump, tent and step)",
    )


def problem_from(arguments: argparse.Namespace) -> Problem:
    """It fills in the defaults of --copula and --target, where those apply."""
    kind, noise = _kind_of_inputs(arguments), _noise(arguments)
    stride = 1 if arguments.thin is None else arguments.thin
    held_out = {} if arguments.held_out is None else {"held_out": arguments.held_out}
    if kind == "autoregression":
        g = find_function(arguments.autoregression, "autoregression")
        order = (
            (g.dim if isinstance(g, Formula) else 1) if arguments.order is None else arguments.order
        )
        problem = Problem.autoregression(g, noise, order, thin=stride, **held_out)
        return dataclasses.replace(problem, bound=arguments.bound)

    chains: list[Any]
    if kind == "process":
        dim = 1 if arguments.dim is None else arguments.dim
        chains = [Process(imported(arguments.process, "process"), dim, **held_out)]
    elif kind == "matrix":
        values = arguments.values and parse_numbers(arguments.values, "values")
        chains = [FiniteChain(parse_numbers(arguments.matrix, "matrix"), values)]
    else:
        marginal = None if arguments.marginal is None else parse_marginal(arguments.marginal)
        arguments.copula = arguments.copula or [DEFAULT_COPULA]
        chains = [CopulaChain(parse_copula(text), marginal) for text in arguments.copula]
    chains = [chain if stride == 1 else chain.thin(stride) for chain in chains]
    chain = chains[0] if len(chains) == 1 else chains

    arguments.target = DEFAULT_TARGET if arguments.target is None else arguments.target
    if (nu := source_exponent(arguments.target)) is None:
        target = find_function(arguments.target, "target")
    else:
        spectrum = Problem(chain, BUILT_IN[DEFAULT_TARGET]).spectrum(parse_kernel(arguments.kernel))
        target = spectrum.source_target(nu)
    bound = 1.0 if arguments.bound is None and target in BUILT_IN.values() else arguments.bound
    return Problem(chain, target, noise=noise, bound=bound)


def _kind_of_inputs(arguments: argparse.Namespace) -> str:
    kind, *others = [name for name in INPUTS if getattr(arguments, name) is not None] or ["copula"]
    if others:
        raise ValueError(f"{kind} and {others[0]} both give the inputs; leave one out")
    for name in sorted({name for names in INPUTS.values() for name in names} - set(INPUTS[kind])):
        if getattr(arguments, name) is not None:
            owners = " or ".join(each for each, names in INPUTS.items() if name in names)
            raise ValueError(f"{name.replace('_', '-')} goes with {owners}, not with {kind}")
    return kind


def _noise(arguments: argparse.Namespace) -> Any:
    law = parse_law(arguments.noise) if isinstance(arguments.noise, str) else arguments.noise
    if arguments.noise_copula is None and arguments.noise_scale is None:
        return law
    if law == 0:
        raise ValueError("noise-scale and noise-copula need some noise, such as norm(0, 0.1)")
    if arguments.noise_copula is not None:
        marginal = parse_law(f"uniform({-law}, {2 * law})") if isinstance(law, float) else law
        law = CopulaChain(parse_copula(arguments.noise_copula), marginal)
    scale = arguments.noise_scale
    return Noise(law, scale=None if scale is None else find_function(scale, "noise scale"))
