"""`mixfast forecast` on large files: the cost of reading, its memory, and many series."""

import contextlib
import io
import os
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest

import mixfast as mf
from mixfast._cli import main
from mixfast._lib.threads import usable_cores

FORMS = {"ISO": "%Y-%m-%d %H:%M:%S", "US": "%m/%d/%Y %I:%M %p"}


def values(shape):
    noise = np.random.default_rng(0).normal(0, 0.1, shape)
    return (10 + np.sin(np.arange(shape[0]) / 3) + noise.T).T.round(4)


def write_minutes(path, n, form=FORMS["ISO"]):
    rows = pd.DataFrame({"time": pd.date_range("2000", periods=n, freq="min"), "y": values([n])})
    duckdb.from_df(rows).write_csv(str(path), timestamp_format=form)
    return rows.y.to_numpy()


def forecast(path, *flags):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["forecast", str(path), "--target", "y", *map(str, flags)]) == 0


@pytest.mark.parametrize("form", FORMS)
def test_reading_costs_less_than_learning(form, tmp_path, race, report):
    """A model that has seen the file does all the work on it but the learning."""
    path, model, n = tmp_path / "a.csv", tmp_path / "m.npz", 500_000
    y = write_minutes(path, n, FORMS[form])
    forecast(path, "--save", model)
    best = race(
        2, read=lambda: forecast(path, "--resume", model), learn=lambda: mf.Forecaster().update(y)
    )
    report(
        f"forecast, {form} times, reading over learning",
        best["read"] / best["learn"],
        at_most=1,
        detail=f"{1e6 * best['read'] / n:.1f} and {1e6 * best['learn'] / n:.1f} µs a row",
    )


def test_memory_is_flat(tmp_path, race, report):
    path, peaks = tmp_path / "a.csv", {}
    # A child's peak can include that of the process it was forked from, so a small one starts it.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def run(n):
        write_minutes(path, n)
        line = [sys.executable, "-P", "-m", "mixfast", "forecast", path, "--target", "y"]
        out = subprocess.check_output([sys.executable, "-c", launcher, *map(os.fspath, line)])
        peaks[n] = int(out.split()[-1]) / 1e3

    best = race(1, short=lambda: run(10**6), long=lambda: run(10**7))
    report(
        "forecast, peak memory for 1e7 rows over that for 1e6",
        peaks[10**7] / peaks[10**6],
        at_most=1.2,
        detail=f"{peaks[10**7]:.0f} and {peaks[10**6]:.0f} MB; {best['long']:.0f} s for 1e7",
    )


def test_a_thousand_series(tmp_path, race, report):
    path, wide = tmp_path / "a.csv", values([1000, 1000])
    frame = pd.DataFrame(wide, pd.date_range("2020", periods=len(wide), name="date"))
    frame.rename_axis(columns="store").stack().rename("y").to_csv(path)
    best = race(
        1,
        command=lambda: forecast(path, "--by", "store"),
        alone=lambda: forecast(path, "--by", "store", "--threads", 1),
        loop=lambda: [mf.backtest(mf.Forecaster(season=7), y).scores for y in wide.T],
    )
    for name, threads in (("command", f"{usable_cores()} threads"), ("alone", "1 thread")):
        report(
            f"forecast --by, 1000 series of 1000 rows, {threads}, over a loop of backtests",
            best[name] / best["loop"],
            detail=f"{best[name]:.0f} and {best['loop']:.0f} s",
        )
