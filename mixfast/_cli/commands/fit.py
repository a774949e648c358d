"""Learn a column of a table row by row, predicting each value before learning it."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from mixfast import KernelLearner, __version__, kernels, losses
from mixfast._cli import options, output, plots, specs, tables
from mixfast._learning import options as _defaults
from mixfast._learning.kernels.base import record_of
from mixfast._lib import text
from mixfast._tables import Band, FitResult, Preprocessing, TableLearner

# With a budget, time per row and memory stay flat.
BUDGET = 200
DEFAULTS = {**_defaults.STANDARDISED_SCHEDULE, "kernel": "rbf(sqrt(inputs))", "budget": BUDGET}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV, TSV or Parquet file")
    add = parser.add_argument_group("samples").add_argument
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--features", nargs="+", metavar="COLUMN", help="columns to predict it from")
    add("--weights", metavar="COLUMN", help="a column that multiplies each row's step")
    meaning = "predict from the target's last N values; for a series, prefer mixfast forecast"
    add("--lags", type=specs.whole, metavar="N", help=meaning)
    add("--difference", action="store_true", help="learn the target's changes; use it for a trend")
    meaning = (
        "standardise by the first N samples, and learn but do not score them "
        f"(default: {TableLearner.DEFAULT_WARMUP}, or half of a shorter file)"
    )
    add("--warmup", type=specs.whole, metavar="N", help=meaning)
    add("--raw", action="store_true", help="do not standardise the inputs and the target")
    add = options.add_learner_flags(parser, DEFAULTS)
    meaning = (
        "draw a confidence band for the regularised solution, and let the saved model give one; "
        "this implies --average and --budget 0"
    )
    options.add_interval_flags(add, meaning)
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
    level = options.level_from(arguments, model.learner.intervals, resumed)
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
    band = None
    if model.learner.intervals and result.latest_samples and result.n_scored:
        try:
            band = model.band(result.latest_samples, level)
        except ValueError as refusal:
            # The model is still worth saving, and more rows may lift the refusal.
            result.notes.append(f"there is no confidence band: {refusal}")
    output.write_results(
        arguments,
        _text(model, result, band),
        _document(model.learner, result, band),
        lambda: plots.predictions(result.latest, model.preprocessing.target, result.mse, band),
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
        arguments.target, features, arguments.lags or 0, arguments.difference, arguments.weights
    )
    kernel = kernels.RBF(_defaults.length_scale(preprocessing.dim))
    # --method and --domain select an exact engine, which takes no budget.
    exact = arguments.method not in (None, "auto") or arguments.domain is not None
    defaults = DEFAULTS | {"kernel": kernel, "budget": None if exact else BUDGET}
    if arguments.intervals:
        defaults |= {"intervals": True, "average": True, "budget": None}
    model = TableLearner(options.learner_from(arguments, defaults), preprocessing)
    if model.has_labels and arguments.difference:
        raise ValueError(f"{model.learner.loss!r} learns labels, so leave out --difference")
    if arguments.save:
        try:
            record_of(model.learner.kernel)
        except ValueError:
            raise ValueError(
                "a saved model never holds formulas, so --save cannot take a kernel with "
                "features(...). Put them in columns, and use the kernel linear"
            ) from None
    return model


def _resumed(arguments: argparse.Namespace, path: Path) -> TableLearner:
    """The saved model. A flag may repeat one of its settings, but not change it."""
    model = TableLearner.saved_in(tables.load_model(path, KernelLearner), path)
    if model is None:
        raise ValueError(f"{path} was not saved by mixfast fit, so it names no columns")
    saved = model.preprocessing
    columns = [arguments.target or saved.target]
    columns += options.column_list(arguments.features) or saved.features
    columns += [arguments.weights] if arguments.weights else saved.weight_columns
    differs = {
        "--target, --features or --weights" if arguments.weights else "--target or --features": [
            name.casefold() for name in columns
        ]
        != [name.casefold() for name in saved.columns],
        "--lags": arguments.lags not in (None, saved.lags),
        "--difference": arguments.difference > saved.difference,
    }
    output.require_same_flags(differs, path)
    if arguments.raw or arguments.warmup is not None:
        raise ValueError(f"--raw and --warmup set the scale, which {path} already has")
    options.require_same_learner(arguments, model.learner, path)
    return model


def _text(model: TableLearner, result: FitResult, band: Band | None) -> str:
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
    if band:
        lines.append(
            f"\nThe {100 * band.level:g}% confidence band for the regularised solution has the "
            f"median width {_width(band):.3g}. It is not a range for single values."
        )
    may_drift = not (model.preprocessing.difference or model.has_labels)
    if errors and isinstance(learner.loss, losses.Pinball):
        share = result.n_below / result.n_scored
        lines.append(f"\n{share:.1%} of the values fell below their predicted quantile.")
    elif errors and errors["mixfast"] > errors["last value"] and may_drift:
        lines.append("\nThe last value does better. If the series drifts, try --difference.")
    if model.preprocessing.lags:
        lines.append(
            "\nTo forecast a series, use mixfast forecast. It is usually far more accurate, and "
            "gives horizons and intervals."
        )
    return "\n".join(lines)


def _width(band: Band) -> float:
    return float(np.median(band.values[2] - band.values[1]))


def _document(learner: KernelLearner, result: FitResult, band: Band | None) -> dict[str, Any]:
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
        **({"below": result.n_below} if isinstance(learner.loss, losses.Pinball) else {}),
        **({"band": {"level": band.level, "median_width": _width(band)}} if band else {}),
        **({"notes": result.notes} if result.notes else {}),
    }
