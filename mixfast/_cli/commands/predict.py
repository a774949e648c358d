"""Apply a saved model to a table, without learning from it."""

import argparse
import sys
from pathlib import Path

from mixfast import KernelLearner
from mixfast._cli import options, output, tables
from mixfast._tables import Preprocessing, TableLearner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a file from mixfast fit --save or KernelLearner.save")
    add("data", type=Path, help="a CSV, TSV or Parquet file")
    meaning = "the input columns (default: those that the model was fitted on)"
    add("--features", nargs="+", metavar="COLUMN", help=meaning)
    meaning = "where to write the CSV (default: standard output)"
    add("-o", "--output", type=Path, default=output.STANDARD_OUTPUT, metavar="FILE", help=meaning)
    meaning = "add the columns low and high, a confidence interval for the regularised solution"
    options.add_interval_flags(add, meaning)
    output.add_progress_flag(add)
    tables.add_time_flags(parser)
    tables.add_file_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    output.check_paths([arguments.output], inputs=[arguments.model, arguments.data])
    model = _model(arguments.model, options.column_list(arguments.features))
    level = options.level_from(arguments, model.learner.intervals, arguments.model)
    ends = ("low", "high") if arguments.intervals or arguments.level else ()
    notes = model.predict(
        arguments.data,
        tables.read_options(arguments),
        output.csv_writer(arguments.output, ("row", "actual", "prediction", *ends)),
        level=level if ends else None,
        progress=output.wants_progress(arguments),
    )
    for note in notes:
        print(f"mixfast: {note}", file=sys.stderr)


def _model(path: Path, features: list[str]) -> TableLearner:
    """The saved model, which takes its inputs from the columns `features` if there are any."""
    learner = tables.load_model(path, KernelLearner)
    if (model := TableLearner.saved_in(learner, path)) is None:
        if not features:
            raise ValueError(f"{path} names no columns; give its inputs with --features")
        # A plain learner has no target column, so use a name that no column has.
        return TableLearner(learner, Preprocessing.unscaled("\0", features))
    saved = model.preprocessing
    if features and len(features) != len(saved.features):
        raise ValueError(f"{path} takes {len(saved.features)} features, not {len(features)}")
    saved.features = features or saved.features
    return model
