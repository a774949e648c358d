"""Samplers for the families whose hinv is explicit: the root of a quadratic, or piecewise."""

from libc.math cimport pow

from mixfast._core.sampling.step cimport (
    MF_ali_mikhail_haq, MF_fgm, MF_frechet, MF_marshall_olkin, MF_plackett, Prob, Step, VectorStep,
    exp_minus, first_at_least, minus_log,
)

import numpy as np


cdef class FGMStep(VectorStep):
    def __init__(self, double theta):
        self.constants.theta = theta
        self.use(MF_fgm, 20)


cdef class AliMikhailHaqStep(VectorStep):
    def __init__(self, double theta):
        self.constants.theta = theta
        self.use(MF_ali_mikhail_haq, 20)


cdef class PlackettStep(VectorStep):
    def __init__(self, double theta):
        self.constants.theta = theta
        self.use(MF_plackett, 20)


cdef class FrechetStep(VectorStep):
    def __init__(self, double a, double b, double rest):
        self.constants.a, self.constants.b, self.constants.c = a, b, rest
        self.use(MF_frechet, 12)


cdef class MarshallOlkinStep(VectorStep):
    def __init__(self, double a, double b):
        self.constants.a, self.constants.b = a, b
        self.constants.c = -minus_log(Prob(1 - a, a))
        self.use(MF_marshall_olkin, 40)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        """Unlike the chain's step, this lands on the atom with the very bits that h expects."""
        cdef double a = self.constants.a, b = self.constants.b
        cdef double x = minus_log(u), level = minus_log(p), atom = x * a / b
        if level < (1 - b) * atom:
            return exp_minus(level / (1 - b))
        level += a * x + self.constants.c
        if level > atom:
            return exp_minus(level)
        if a == b:
            return u
        return Prob(pow(u.p, a / b) if u.p <= 0.999 else exp_minus(atom).p, exp_minus(atom).q)


cdef class CheckerboardStep(Step):
    # Each row's running totals from 0: from the left, and from the right.
    cdef double[:, :, ::1] totals

    def __init__(self, matrix):
        rows = np.pad(np.stack([matrix, matrix[:, ::-1]]), ((0, 0), (0, 0), (1, 0)))
        self.totals = np.cumsum(rows, axis=2)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef Py_ssize_t m = self.totals.shape[1], row = min(<Py_ssize_t> (u.p * m), m - 1)
        cdef int upper = p.p > p.q
        cdef const double* totals = &self.totals[upper, row, 0]
        # The least v: from the right, a level that ends a cell belongs to the next one with mass.
        # Indexing by the side avoids a branch, which would be mispredicted half the time.
        cdef double[2] sides = [p.p, p.q * (1 + 2.0 ** -52)]
        cdef double level = sides[upper]
        cdef Py_ssize_t cell = first_at_least(totals + 1, m, level)
        cdef double v = (cell + (level - totals[cell]) / (totals[cell + 1] - totals[cell])) / m
        sides = [v, 1 - v]
        return Prob(sides[upper], sides[1 - upper])
