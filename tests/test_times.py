"""Times from np.geomspace and np.logspace, which miss whole numbers by a rounding error."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mixfast as mf

PROBLEM = mf.Problem(mf.FiniteChain([[0.6, 0.4], [0.3, 0.7]]), np.cos, noise=0.1)
LEARNER = mf.KernelLearner(mf.kernels.RBF(1))
SETTING = mf.bounds.RKHS(0.1, 1, 1)
ENVELOPE = mf.mixing.envelope(PROBLEM.chain)
USES = {
    "simulate": lambda t: mf.simulate(PROBLEM, LEARNER, t, rng=0).error_k,
    "certify": lambda t: mf.certify(PROBLEM, LEARNER, t).total,
    "expected_error": lambda t: mf.expected_error(PROBLEM, LEARNER, t).mse_k,
    "bounds": lambda t: SETTING.proven(t, theta=0.75, mixing=ENVELOPE, init_distance=1).total,
    "hilbert": lambda t: mf.hilbert.descend_with(np.subtract, range(1024), 0.0, eta=1, t=t),
}


@pytest.mark.parametrize("use", USES)
def test_a_time_within_rounding_of_a_whole_number_is_that_number(use):
    assert_array_equal(USES[use](np.geomspace(1, 1024, 11)), USES[use](2 ** np.arange(11)))
    assert_array_equal(USES[use](np.nextafter(8, 0)), USES[use](8))
    for wrong in (7.999999, np.nan, np.inf):
        with pytest.raises(ValueError, match="whole number"):
            USES[use]([1, wrong])
