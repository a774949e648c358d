"""Where a command's results go. Paths are checked before any work is done."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixfast._lib.archive import replacing
from mixfast._lib.extras import require_extra

STANDARD_OUTPUT = Path("-")


def add_output_flags(parser: argparse.ArgumentParser, plot_name: str) -> Callable[..., Any]:
    """Add --json and --plot. Returns the function that adds further flags to their group."""
    add = parser.add_argument_group("output").add_argument
    add(
        "--json",
        nargs="?",
        type=Path,
        const=STANDARD_OUTPUT,
        metavar="FILE",
        help="write JSON to FILE, or print it in place of the table",
    )
    add(
        "--plot",
        nargs="?",
        type=Path,
        const=Path(plot_name),
        metavar="FILE",
        help=f"draw a plot in FILE, or in {plot_name}",
    )
    return add


def add_progress_flag(add: Callable[..., Any]) -> None:
    meaning = "show a progress bar (default: on a terminal)"
    add("--progress", action=argparse.BooleanOptionalAction, help=meaning)


def wants_progress(arguments: argparse.Namespace) -> bool:
    return sys.stderr.isatty() if arguments.progress is None else arguments.progress


def check_outputs(
    arguments: argparse.Namespace, *others: Path | None, inputs: Sequence[Path | None] = ()
) -> None:
    check_paths([arguments.json, arguments.plot, *others], inputs)
    if arguments.plot is not None:
        check_plot_path(arguments.plot)


def check_paths(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is not None and path != STANDARD_OUTPUT:
            if path.resolve() in taken:
                raise ValueError(f"cannot write {path}: this command already reads or writes it")
            taken.add(path.resolve())
            check_writable(path)


@contextlib.contextmanager
def csv_writer(path: Path | None, header: Sequence[str]) -> Iterator[Callable[..., None]]:
    """Yields a function that takes columns of numbers, with NaN for an empty cell."""
    if path is None:
        yield lambda *columns: None
        return
    with (
        contextlib.nullcontext(sys.stdout.buffer)
        if path == STANDARD_OUTPUT
        else replacing(path) as file
    ):

        def write(*columns: np.ndarray) -> None:
            rows = zip(*(map(repr, column.tolist()) for column in columns), strict=True)
            file.write("".join(",".join(row) + "\n" for row in rows).replace("nan", "").encode())

        file.write((",".join(header) + "\n").encode())
        yield write
        file.flush()


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: permission denied")


def check_plot_path(path: Path) -> None:
    require_extra("matplotlib", "cli", "A plot")
    check_writable(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ValueError(f"cannot tell the format of {path}; end it in .png, .svg, .pdf or .jpg")


def emit(arguments: argparse.Namespace, text: str, document: Mapping[str, Any]) -> None:
    """Print the text, and write the document where --json says."""
    encoded = json.dumps(document, default=lambda array: array.tolist(), allow_nan=False)
    print(encoded if arguments.json == STANDARD_OUTPUT else text)
    if arguments.json not in (None, STANDARD_OUTPUT):
        with replacing(arguments.json) as file:
            file.write(f"{encoded}\n".encode())
