"""Samplers for the Gaussian and Student t copulas, as autoregressions in the normal or t score.

SciPy's t functions take 400 ns a call, and their C signatures change between its releases. So
scores come from the tables of mixfast/_dependence/copulas/scores.py, which defines the score of a
t variable, its angle, and the cumulative hazard. A shock is the innovation of the autoregression.
"""

from libc.math cimport asinh, copysign, cosh, exp, fabs, log, sinh, sqrt

from mixfast._core.elementary cimport MF_PANEL_BITS, MF_PANEL_TERMS, mf_elementary, mf_table
from mixfast._core.isa cimport active_isa
from mixfast._core.sampling.step cimport MF_gaussian, MF_student_t, Prob, VectorStep, flipped, of

import numpy as np

PANELS_PER_OCTAVE = 1 << MF_PANEL_BITS
TERMS_PER_PANEL = MF_PANEL_TERMS


cdef class PiecewisePolynomial:
    """A function of x >= 0, tabulated as an `mf_table` of src/simd/elementary.h."""

    cdef const double[:, ::1] rows
    cdef mf_table spec

    def __init__(self, rows, double unit, double end):
        self.rows = rows
        self.spec = mf_table(&self.rows[0, 0], 1 / unit, 1 + end / unit)

    cdef inline double at(self, double x) noexcept nogil:
        cdef double lanes[8]
        lanes[:] = [x, x, x, x, x, x, x, x]
        mf_elementary(active_isa()).look_up(&self.spec, lanes, 1, lanes)
        return lanes[0]

    def __call__(self, x):
        cdef double[::1] values = np.concatenate([x, np.zeros(8)])
        with nogil:
            mf_elementary(active_isa()).look_up(&self.spec, &values[0], values.shape[0] - 8,
                                                &values[0])
        return np.asarray(values)[:len(x)]


cdef class GaussianStep(VectorStep):
    """The next score is rho * score + spread * shock, where spread = sqrt(1 - rho^2)."""

    cdef PiecewisePolynomial score_at_hazard, hazard_at_score, shock_at_hazard

    def __init__(self, double rho, scores, shocks):
        self.score_at_hazard, self.hazard_at_score = scores.score_at_hazard, scores.hazard_at_score
        self.shock_at_hazard = shocks.score_at_hazard
        self.constants.theta, self.constants.a = rho, sqrt((1 - rho) * (1 + rho))
        self.constants.score_at_hazard = self.score_at_hazard.spec
        self.constants.hazard_at_score = self.hazard_at_score.spec
        self.constants.shock_at_hazard = self.shock_at_hazard.spec
        self.use(MF_gaussian, 10)

    cdef double next_score(self, double score, double shock) noexcept nogil:
        return self.constants.theta * score + self.constants.a * shock

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double score = self.next_score(score_of(self.score_at_hazard, u),
                                            score_of(self.shock_at_hazard, p))
        cdef Prob tail = of(exp(-self.hazard_at_score.at(score)) / 2)
        return tail if score < 0 else flipped(tail)


cdef inline double score_of(PiecewisePolynomial score_at_hazard, Prob u) noexcept nogil:
    # At the median the table leaves a rounding error, which a heavy tail would magnify.
    return copysign(score_at_hazard.at(-log(2 * min(u.p, u.q))), u.p - u.q) if u.p != u.q else 0


cdef class StudentTStep(GaussianStep):
    def __init__(self, double rho, scores, shocks):
        super().__init__(rho, scores, shocks)
        self.constants.b, self.constants.c = sqrt(scores.df), sqrt(shocks.df)
        self.use(MF_student_t, 25)

    cdef double next_score(self, double score, double shock) noexcept nogil:
        """In angles, sinh(next) = rho sinh(angle) + spread cosh(angle) sinh(shock)."""
        cdef double rho = self.constants.theta, root_df = self.constants.b, ratio
        cdef double angle = score / root_df, sine = sinh(angle), cosine = cosh(angle)
        shock = self.constants.a * sinh(shock / self.constants.c)
        if cosine < 1e50 and fabs(shock) < 1e50:
            return asinh(rho * sine + cosine * shock) * root_df
        ratio = shock + rho * (sine / cosine if cosine < 1e50 else copysign(1, angle))
        angle = log(fabs(ratio)) + (log(2 * cosine) if cosine < 1e50 else fabs(angle))
        return copysign(angle if angle > 30 else asinh(exp(angle) / 2), ratio) * root_df
