"""Steps of the Gaussian and Student t copulas: recursions in the score.

SciPy's t functions take 400 ns a call, and their C signatures change between its releases. So
scores come from the tables of mixfast.copulas._scores, which also says what a t score is.
"""

from libc.math cimport asinh, copysign, cosh, exp, fabs, log, sinh, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from mixfast._isa cimport active_isa
from mixfast._step cimport (
    STRIDE,
    Prob,
    Step,
    flipped,
    inside,
    mf_elementary,
    mf_elementary_ops,
    of,
    uniform,
)

import numpy as np

cdef enum:
    PANEL_BITS = 4
    TERMS = 8

PANELS_PER_OCTAVE = 1 << PANEL_BITS
TERMS_PER_PANEL = TERMS


cdef class Table:
    """A function of x >= 0, in panels that split each octave of 1 + x / unit evenly.

    A row holds one panel's polynomial in a variable from -1 to 1, lowest power first.
    """

    cdef const double[:, ::1] rows
    cdef double per_unit, last

    def __init__(self, rows, double unit, double end):
        self.rows, self.per_unit, self.last = rows, 1 / unit, 1 + end / unit

    cdef inline double at(self, double x) noexcept nogil:
        cdef uint64_t word, one = (<uint64_t> 1023) << 52
        cdef double z = 1 + x * self.per_unit, zz
        if not 1 <= z < self.last:
            z = 1 if z < 1 else self.last
        memcpy(&word, &z, 8)
        cdef const double* c = &self.rows[(word - one) >> (52 - PANEL_BITS), 0]
        word = (word << (12 + PANEL_BITS) >> 12) | one
        memcpy(&z, &word, 8)
        z = 2 * z - 3
        zz = z * z
        return ((c[0] + c[1] * z) + zz * (c[2] + c[3] * z)
                + zz * zz * ((c[4] + c[5] * z) + zz * (c[6] + c[7] * z)))

    def __call__(self, const double[:] x):
        cdef double[::1] out = np.empty(x.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(x.shape[0]):
                out[i] = self.at(x[i])
        return np.asarray(out)


cdef class Gaussian(Step):
    # A depth is -log(2 * the smaller tail).
    cdef Table score_at_depth, depth_at_score, shock_at_depth
    cdef double rho, spread

    def __init__(self, double rho, scores, shocks):
        self.rho, self.spread = rho, sqrt((1 - rho) * (1 + rho))
        self.score_at_depth, self.depth_at_score = scores.score_at_depth, scores.depth_at_score
        self.shock_at_depth = shocks.score_at_depth

    cdef void recur(self, double score, double* shocks, Py_ssize_t n) noexcept nogil:
        """Replace the shocks by the scores that they lead to."""
        cdef double rho = self.rho, spread = self.spread
        cdef Py_ssize_t i
        for i in range(n):
            score = rho * score + spread * shocks[i]
            shocks[i] = score

    cdef inline Prob probability(self, double score) noexcept nogil:
        cdef Prob tail = of(exp(-self.depth_at_score.at(fabs(score))) / 2)
        return tail if score < 0 else flipped(tail)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double score = score_of(self.shock_at_depth, p)
        self.recur(score_of(self.score_at_depth, u), &score, 1)
        return self.probability(score)

    cdef int walk(self, Prob* state, bitgen_t* rng, double* out, Py_ssize_t n) except -1 nogil:
        cdef const mf_elementary_ops* ops = mf_elementary(active_isa())
        cdef double scores[STRIDE]
        cdef Py_ssize_t i
        for i in range(n):
            scores[i] = uniform(rng) - 0.5
            out[i] = 0.5 - fabs(scores[i])
        ops.log(out, n, 2, -1)
        for i in range(n):
            scores[i] = copysign(self.shock_at_depth.at(out[i]), scores[i])
        self.recur(score_of(self.score_at_depth, state[0]), scores, n)
        for i in range(n):
            out[i] = self.depth_at_score.at(fabs(scores[i]))
        ops.exp(out, n, -1, 0.5)
        for i in range(n):
            out[i] = (0.5 + copysign(0.5, scores[i])) - copysign(out[i], scores[i])
        state[0] = inside(self.probability(scores[n - 1]))
        return 0


cdef inline double score_of(Table score_at_depth, Prob u) noexcept nogil:
    return copysign(score_at_depth.at(-log(2 * min(u.p, u.q))), u.p - u.q)


cdef class StudentT(Gaussian):
    cdef double root_df, root_shock_df

    def __init__(self, double rho, scores, shocks):
        super().__init__(rho, scores, shocks)
        self.root_df, self.root_shock_df = sqrt(scores.df), sqrt(shocks.df)

    cdef void recur(self, double score, double* shocks, Py_ssize_t n) noexcept nogil:
        """In angles, sinh(next) = rho sinh(angle) + spread cosh(angle) sinh(shock)."""
        cdef double angle = score / self.root_df, shock, ratio
        cdef double sine = sinh(angle), cosine = cosh(angle)
        cdef Py_ssize_t i
        for i in range(n):
            shock = self.spread * sinh(shocks[i] / self.root_shock_df)
            if cosine < 1e50 and fabs(shock) < 1e50:
                sine = self.rho * sine + cosine * shock
                angle, cosine = asinh(sine), sqrt(1 + sine * sine)
            else:
                ratio = shock + self.rho * (sine / cosine if cosine < 1e50 else copysign(1, angle))
                angle = log(fabs(ratio)) + (log(2 * cosine) if cosine < 1e50 else fabs(angle))
                angle = copysign(angle if angle > 30 else asinh(exp(angle) / 2), ratio)
                sine, cosine = sinh(angle), cosh(angle)
            shocks[i] = angle * self.root_df
