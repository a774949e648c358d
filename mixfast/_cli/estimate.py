"""`mixfast mixing --data`: beta estimated from a column of a file."""

import argparse
import warnings

import numpy as np

from mixfast import __version__, mixing
from mixfast._cli import output
from mixfast._cli.table import Table
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory


def run(arguments: argparse.Namespace, lags: list[int]) -> None:
    if arguments.column is None:
        raise ValueError("--data needs --column")
    series, lines = _longest_stretch(arguments)
    with warnings.catch_warnings():
        # They are part of the report.
        warnings.simplefilter("ignore", RuntimeWarning)
        found = mixing.estimate(np.diff(series) if arguments.difference else series, lags, rng=0)
    low, high = found.interval
    columns = {
        "lag": [f"{lag:,}" for lag in lags],
        "beta": [f"{each:.4f}" for each in found.beta],
        "95% interval": [f"{a:.4f} .. {b:.4f}" for a, b in zip(low, high, strict=True)],
        "checkerboard": [f"{each:.4f}" for each in found.checkerboard],
    }
    verdict = "Verdict: " + (
        "the fitted chain is in doubt, so take these values as a rough guide."
        if found.warnings
        else "no check contradicts the fitted chain."
    )
    lines += [
        f"Fitted copula: {found.copula!r}\n",
        output.table(columns),
        f"\nThe checkerboard's noise floor at lag 1 is {found.noise_floor:.3f}.",
        *(f"Warning: {each}." for each in found.warnings),
        verdict,
    ]
    document = {
        "version": __version__,
        "n": len(series),
        "copula": repr(found.copula),
        "lags": lags,
        **{name: getattr(found, name) for name in ("beta", "interval", "checkerboard")},
        "noise_floor": found.noise_floor,
        "warnings": found.warnings,
        "verdict": verdict,
    }
    output.emit(arguments, "\n".join(lines), document)
    if arguments.plot is not None:
        from mixfast._cli import plots

        plots.estimate(found, arguments.column).savefig(arguments.plot)


def _longest_stretch(arguments: argparse.Namespace) -> tuple[Floats, list[str]]:
    """Values on two sides of a gap are not consecutive, so only one stretch is used."""
    table = Table(arguments.data, [arguments.column], arguments)
    require_memory(300 * table.n_rows(), f"Estimating from {arguments.data}", "Use a part of it")
    values = np.concatenate([np.empty(0), *(chunk[:, 0] for chunk in table.chunks())])
    gaps = np.concatenate([[-1], np.flatnonzero(np.isnan(values)), [len(values)]])
    longest = int(np.argmax(np.diff(gaps)))
    first, stop = gaps[longest] + 1, gaps[longest + 1]
    note = f"{len(values):,} rows."
    if len(gaps) > 2:
        note = (
            f"{len(values):,} rows, {len(gaps) - 2:,} skipped for empty cells. The longest stretch "
            f"without one is used: rows {first + 1:,} to {stop:,}."
        )
    return values[first:stop], [note]
