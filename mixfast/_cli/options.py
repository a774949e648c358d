"""Flags that several commands share, besides those of an experiment, which are in experiment.py.

The execution flags set the threads, the time limit, the checkpoint and the Dask cluster. The
learner functions serve a command with defaults of its own, or with a saved model, as `fit` has.
"""

import argparse
import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import mixfast as mf
from mixfast._cli import output
from mixfast._cli.experiment import DESCENT_DEFAULTS, RELATIVE_STEPS, LearnerConfig
from mixfast._cli.specs import whole
from mixfast._lib.checks import real, require_extra
from mixfast._storage.stored_model import options_of


def column_list(given: list[str] | None) -> list[str]:
    """Column names, given as several arguments or as one with commas."""
    if given is not None and len(given) == 1:
        given = given[0].split(",")
    return [name.strip() for name in given or [] if name.strip()]


def add_execution_flags(parser: argparse.ArgumentParser, *, simulates: bool = False) -> None:
    """Add --threads and --max-hours, and the flags for long runs if the command `simulates`."""
    add = parser.add_argument_group("execution").add_argument
    meaning = "the number of threads (default: one for each core)"
    add("--threads", type=whole, metavar="N", help=meaning)
    meaning = (
        "refuse work that would take over H hours of one core in quadratic time (default: "
        f"{mf.limits.direct_hours:g}); any other simulation may last H hours or a week, "
        "whichever is longer"
    )
    # `main` applies it while the command runs.
    add("--max-hours", type=float, metavar="H", help=meaning)
    if simulates:
        meaning = "save progress in the folder DIR, and resume from it"
        add("--checkpoint", type=Path, metavar="DIR", help=meaning)
        add("--scheduler", metavar="ADDRESS", help="do the runs on the Dask cluster at ADDRESS")
        output.add_progress_flag(add)


@contextlib.contextmanager
def execution(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The execution flags as keywords of `simulate` or `sweep`, with any Dask client connected."""
    keywords = {"n_threads": arguments.threads, "checkpoint": arguments.checkpoint}
    keywords["progress"] = output.wants_progress(arguments)
    if (address := arguments.scheduler) is None:
        yield keywords
        return
    require_extra("distributed", "dask", "--scheduler")
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet; waiting", mf.SpeedWarning, stacklevel=1)
        try:
            yield keywords | {"executor": client}
        except (CancelledError, KilledWorker) as error:
            raise ValueError(
                f"the cluster was lost, or a run kept killing workers: {error}"
            ) from None


def add_learner_flags(
    parser: argparse.ArgumentParser, defaults: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Add the flags of a `KernelLearner`, and return the function that adds more to their section.

    The help shows the command's own `defaults`. A flag that is not given is None all the same, so
    that a resumed model can be compared with the flags that were.
    """
    add = LearnerConfig.add_flags(parser, DESCENT_DEFAULTS, defaults)
    add_execution_flags(parser)
    return add


def add_interval_flags(add: Callable[..., Any], meaning: str) -> None:
    add("--intervals", action="store_true", help=meaning)
    add("--level", type=float, help="the confidence level of the intervals (default: 0.95)")


def level_from(arguments: argparse.Namespace, has_intervals: bool, path: Path | None) -> float:
    """The level of the intervals. They may be asked of the model in `path` only if it has them."""
    if not has_intervals and (arguments.intervals or arguments.level is not None):
        if path is None:
            raise ValueError("--level needs --intervals")
        raise ValueError(f"{path} keeps no record for intervals; fit it anew with --intervals")
    level = 0.95 if arguments.level is None else arguments.level
    return real("--level", level, 0, 1, open_low=True, open_high=True)


def learner_from(arguments: argparse.Namespace, defaults: Mapping[str, Any]) -> mf.KernelLearner:
    """Make a learner from the flags, and from the command's own `defaults`, with a kernel."""
    given = LearnerConfig.from_values(vars(arguments)).keywords()
    if "gamma" in given:
        defaults = {name: value for name, value in defaults.items() if name not in RELATIVE_STEPS}
    return mf.KernelLearner(n_threads=arguments.threads, **{**defaults, **given})


def require_same_learner(
    arguments: argparse.Namespace, learner: mf.KernelLearner, path: Path
) -> None:
    """Refuse a flag that contradicts the `learner` that was loaded from `path`."""
    for name, value in LearnerConfig.from_values(vars(arguments)).keywords().items():
        if value != (own := getattr(options_of(learner), name)):
            raise ValueError(f"--{name} is {value!r}, but {path} has {own!r}; leave the flag out")
