"""beta at lags 1 to 100, against powers of the copula's transition matrix on 2000 equal cells."""

import json
from pathlib import Path

import numpy as np
import pytest

from mixfast import copulas, mixing

LAGS = np.arange(1, 101)
REFERENCE = {
    getattr(copulas, row["family"])(*row["params"]): row
    for row in json.loads(
        (Path(__file__).parents[1] / "tests/reference/mixing_reference.json").read_text()
    )
}


def matrix_powers(copula, m=2000):
    edges = np.linspace(0, 1, m + 1)
    step = m * np.diff(np.diff(copula.cdf(edges[:, None], edges), axis=0), axis=1) - 1 / m
    power, values = step, []
    for _ in LAGS:
        values.append(np.abs(power).sum() / (2 * m))
        power = power @ step
    return np.array(values)


@pytest.mark.parametrize(
    "copula", [copulas.Frank(20), copulas.Clayton(10), copulas.Clayton(-0.5)], ids=repr
)
def test_a_hundred_lags(copula, race, report):
    found, row = {}, REFERENCE[copula]
    best = race(
        1,
        mixfast=lambda: found.update(mixfast=mixing.beta(copula, LAGS)),
        peer=lambda: found.update(peer=matrix_powers(copula)),
    )
    ours, theirs = (
        np.abs(v[np.array(row["lags"]) - 1] - row["beta"]).max() for v in found.values()
    )
    seconds = f"{best['mixfast']:.2f} and {best['peer']:.0f} s"
    report(
        f"beta, {copula}, 100 lags, over a 2000-cell matrix",
        best["peer"] / best["mixfast"],
        detail=f"{seconds}; errors {ours:.0e} and {theirs:.0e}",
    )
