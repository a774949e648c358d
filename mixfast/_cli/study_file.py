"""A study file: TOML whose lists span a grid of simulations."""

import argparse
import itertools
import math
import re
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

from mixfast import KernelLearner, Problem
from mixfast._cli import options
from mixfast._cli.specs import normal_form
from mixfast._cli.targets import BUILT_IN
from mixfast._lib.checks import count, real
from mixfast._study.study import checkpoints

MOST_POINTS = 10_000
SPECS = ("copula", "marginal", "kernel")
TEXT = (*SPECS, "target", "method")
NUMBERS = ("noise", "bound", "lam", "theta", "step", "t0", "tol", "budget")
ALIASES = {"copulas": "copula", "kernels": "kernel", "n_runs": "runs"}
# Keys with one value for the whole study. A list in any other key is an axis of the grid.
ONCE = ("t", "runs", "seed", "domain")


class Point(NamedTuple):
    settings: dict[str, Any]
    problem: Problem
    learner: KernelLearner


class Grid(NamedTuple):
    points: list[Point]
    t: Any
    runs: int
    seed: int | None


def parse_grid(text: str) -> Grid:
    try:
        given = _flattened(_document(text))
        if "t" not in given:
            raise ValueError("it needs t, the last step, like t = 1e6")
        checkpoints(given["t"])
        _check_domain(given.get("domain"))
        axes = {name: _axis(name, value) for name, value in given.items() if name not in ONCE}
        if (n := math.prod(map(len, axes.values()))) > MOST_POINTS:
            raise ValueError(f"its grid has {n:,} points, over the limit of {MOST_POINTS:,}")
        points = [
            _point(dict(zip(axes, values, strict=True)) | {"domain": given.get("domain")})
            for values in itertools.product(*axes.values())
        ]
        seed = count("seed", given["seed"], 0, 2**63) if "seed" in given else None
        return Grid(points, given["t"], count("runs", given.get("runs", 1), 1), seed)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"in the study: {error}") from None


def _document(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Escapes show up a curly quote or a no-break space.
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        raise ValueError(
            f'{line[:80]!a} is not TOML: {error}. Write lines like lam = 0.1 or target = "sine"'
        ) from None


def _flattened(document: dict[str, Any]) -> dict[str, Any]:
    """All keys in one dictionary. Tables such as [problem] only group them for the reader."""
    flat: dict[str, Any] = {}
    known = (*TEXT, *NUMBERS, "average", *ONCE)
    for key, value in document.items():
        for name, each in value.items() if isinstance(value, dict) else [(key, value)]:
            name = ALIASES.get(name.lower(), name.lower())
            if name not in known:
                raise ValueError(f"{name!r} is not one of the keys {', '.join(known)}")
            if name in flat:
                raise ValueError(f"{name} is given twice")
            values = each if isinstance(each, list) else [each]
            if name not in (*TEXT, "average") and any(isinstance(value, str) for value in values):
                raise ValueError(f"{name} must be a number, without quotes, not {each!r}")
            flat[name] = each
    return flat


def _check_domain(domain: Any) -> None:
    if not (domain is None or isinstance(domain, list)):
        raise ValueError("domain must be a list, like [0, 1]")


def _axis(name: str, given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values:
        raise ValueError(f"{name} is an empty list")
    if name in TEXT and not all(isinstance(value, str) for value in values):
        raise ValueError(f"{name} must be text in quotes, or a list of such")
    if name == "average" and not all(isinstance(value, int) for value in values):
        raise ValueError("average must be true or false, without quotes, or a list of such")
    check: Callable[..., Any] = count if name == "budget" else real
    return [check(name, value) for value in values] if name in NUMBERS else values


def _point(given: dict[str, Any]) -> Point:
    parser = argparse.ArgumentParser()
    options.add_problem_flags(parser)
    options.add_learner_flags(parser)
    flags = parser.parse_args([])
    vars(flags).update(given, copula=[given.get("copula", options.DEFAULT_COPULA)])
    problem, learner = options.problem_from(flags), options.learner_from(flags)
    settings = options.settings(flags) | {"copula": flags.copula[0]}
    specs = {name: normal_form(settings[name]) for name in SPECS if settings[name] is not None}
    if settings["target"].lower() in BUILT_IN:
        settings["target"] = settings["target"].lower()
    return Point(settings | specs, problem, learner)
