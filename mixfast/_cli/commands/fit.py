"""Learn a column of a table row by row, predicting each value before learning it."""

import argparse
from pathlib import Path
from typing import Any

from mixfast import KernelLearner, __version__, kernels
from mixfast._cli import options, output, plots, specs, tables
from mixfast._learning import options as _defaults
from mixfast._learning.kernels.base import record_of
from mixfast._lib import text
from mixfast._tables import FitResult, Preprocessing, TableLearner

# With a budget, time per row and memory stay flat.
BUDGET = 200
DEFAULTS = {**_defaults.STANDARDISED_SCHEDULE, "kernel": "rbf(sqrt(inputs))", "budget": BUDGET}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV, TSV or Parquet file")
    add = parser.add_argument_group("samples").add_argument
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--features", nargs="+", metavar="COLUMN", help="columns to predict it from")
    meaning = "predict from the target's last N values; for a series, prefer mixfast forecast"
    add("--lags", type=specs.whole, metavar="N", help=meaning)
    add("--difference", action="store_true", help="learn the target's changes; use it for a trend")
    meaning = (
        "standardise by the first N samples, and learn but do not score them "
        f"(default: {TableLearner.DEFAULT_WARMUP}, or half of a shorter file)"
    )
    add("--warmup", type=specs.whole, metavar="N", help=meaning)
    add("--raw", action="store_true", help="do not standardise the inputs and the target")
    options.add_learner_flags(parser, DEFAULTS)
    add = tables.add_time_flags(parser)
    tables.add_gap_flag(add)
    tables.add_file_flags(parser)
    add = output.add_output_flags(parser, "mixfast-fit.png")
    add("--save", type=Path, metavar="MODEL", help="save the model with its preprocessing")
    tables.add_resume_flags(add)
    add("--predictions", type=Path, metavar="FILE", help="write the scored predictions as CSV")
    output.add_progress_flag(add)


@output.locking_model
def run(arguments: argparse.Namespace) -> None:
    output.check_outputs(arguments, arguments.save, arguments.predictions, inputs=[arguments.data])
    resumed = output.resumed_path(arguments, arguments.predictions)
    output.check_save_path(arguments.save)
    model = _resumed(arguments, resumed) if resumed else _new(arguments)
    has_files = any((arguments.save, arguments.plot, output.json_file(arguments)))
    # Predictions that a closed pipe loses cannot be made again once a resumed model moves on.
    has_files &= not (resumed and arguments.save)
    header = "row", "actual", "prediction"
    result = model.fit(
        arguments.data,
        tables.read_options(arguments),
        tables.resume_options(arguments),
        output.csv_writer(arguments.predictions, header, outlive_pipe=has_files),
        warmup=arguments.warmup,
        standardise=not arguments.raw,
        will_save=arguments.save is not None,
        progress=output.wants_progress(arguments),
    )
    output.write_results(
        arguments,
        _text(model, result),
        _document(model.learner, result),
        lambda: plots.predictions(result.latest, model.preprocessing.target, result.mse),
        written=[arguments.predictions],
        save=model.save,
    )


def _new(arguments: argparse.Namespace) -> TableLearner:
    features = options.column_list(arguments.features)
    if arguments.target is None or not (features or arguments.lags):
        raise ValueError("give --target COLUMN, and --features COLUMN ... or --lags N")
    if arguments.target.strip().casefold() in map(str.casefold, features):
        raise ValueError("the target cannot be its own feature; use --lags for its earlier values")
    preprocessing = Preprocessing.unscaled(
        arguments.target, features, arguments.lags or 0, arguments.difference
    )
    kernel = kernels.RBF(_defaults.length_scale(preprocessing.dim))
    # --method and --domain select an exact engine, which takes no budget.
    exact = arguments.method not in (None, "auto") or arguments.domain is not None
    defaults = DEFAULTS | {"kernel": kernel, "budget": None if exact else BUDGET}
    learner = options.learner_from(arguments, defaults)
    if arguments.save:
        try:
            record_of(learner.kernel)
        except ValueError:
            raise ValueError(
                "a saved model never holds formulas, so --save cannot take a kernel with "
                "features(...). Put them in columns, and use the kernel linear"
            ) from None
    return TableLearner(learner, preprocessing)


def _resumed(arguments: argparse.Namespace, path: Path) -> TableLearner:
    """The saved model. A flag may repeat one of its settings, but not change it."""
    model = TableLearner.saved_in(tables.load_model(path, KernelLearner), path)
    if model is None:
        raise ValueError(f"{path} was not saved by mixfast fit, so it names no columns")
    saved = model.preprocessing
    columns = [arguments.target or saved.target]
    columns += options.column_list(arguments.features) or saved.features
    differs = {
        "--target or --features": [name.casefold() for name in columns]
        != [name.casefold() for name in saved.columns],
        "--lags": arguments.lags not in (None, saved.lags),
        "--difference": arguments.difference > saved.difference,
    }
    output.require_same_flags(differs, path)
    if arguments.raw or arguments.warmup is not None:
        raise ValueError(f"--raw and --warmup set the scale, which {path} already has")
    options.require_same_learner(arguments, model.learner, path)
    return model


def _text(model: TableLearner, result: FitResult) -> str:
    errors, learner = result.mse, model.learner
    columns = {
        "": list(errors),
        "mean squared error": [f"{each:.6g}" for each in errors.values()],
        "relative to the mean's": [
            f"{each / errors['mean']:.3f}" if errors["mean"] else "-" for each in errors.values()
        ],
    }
    lines = [
        f"{result.counts_text}, {result.n_scored:,} scored.",
        *(f"Note: {note}." for note in result.notes),
        f"{learner!r} on the {learner.method} engine has seen {learner.n_seen:,} samples.\n",
        text.table(columns) if errors else "There is nothing to score.",
    ]
    if errors and errors["mixfast"] > errors["last value"] and not model.preprocessing.difference:
        lines.append("\nThe last value does better. If the series drifts, try --difference.")
    if model.preprocessing.lags:
        lines.append(
            "\nTo forecast a series, use mixfast forecast. It is usually far more accurate, and "
            "gives horizons and intervals."
        )
    return "\n".join(lines)


def _document(learner: KernelLearner, result: FitResult) -> dict[str, Any]:
    return {
        "version": __version__,
        "rows": result.n_rows,
        "empty": result.n_empty,
        "no_window": result.n_without_window,
        "warmup": result.n_warmup,
        "scored": result.n_scored,
        "n_seen": learner.n_seen,
        "method": learner.method,
        "mse": {name.replace(" ", "_"): value for name, value in result.mse.items()},
        **({"notes": result.notes} if result.notes else {}),
    }
