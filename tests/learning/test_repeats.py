"""Inputs that repeat take one term each."""

import numpy as np
import pytest

from mixfast._core.learning.repeats import count_distinct, merged_repeats


@pytest.mark.parametrize(("n", "dim"), [(0, 2), (1, 1), (500, 1), (500, 3), (500, 9)])
def test_merging_a_table_agrees_with_a_dict(n, dim):
    rng = np.random.default_rng(0)
    centres = rng.choice([-0.0, 0.0, 1.0, 1e300], (n, dim))
    table, merged = np.hstack([centres, rng.normal(size=(n, 2))]), {}
    for row in table:
        merged[tuple(row[:dim])] = merged.pop(tuple(row[:dim]), 0) + row[dim:]
    expected = np.reshape([[*centre, *sums] for centre, sums in merged.items()], (-1, dim + 2))
    np.testing.assert_array_equal(merged_repeats(table, dim), expected)
    np.testing.assert_array_equal(table[:, :dim], centres)
    assert count_distinct(centres, len(merged)) == len(merged)
    assert n == 0 or count_distinct(centres, len(merged) - 1) == np.inf
