"""Samplers for the Clayton, Frank, Gumbel and Joe copulas. step.pyx explains the methods.

Their chains run in the latent variables of src/simd/copula_families.h. Each `hinv` here holds for
any level p, and takes its powers in logarithms, so that no theta overflows.
"""

from libc.math cimport exp, expm1, fabs, log, log1p

from mixfast._core.sampling.step cimport (
    MF_clayton, MF_frank, MF_gumbel, MF_joe, MF_negative_clayton, MF_negative_frank,
    MF_strong_frank, Prob, VectorStep, exp_minus, flipped, log_expm1, minus_log, of, softplus,
)

# A cap on Newton's method for Gumbel and Joe. Each equation is convex, and the start is right of
# the root, so fewer than ten iterations are needed.
cdef int MAX_ITERATIONS = 60


cdef class ClaytonStep(VectorStep):
    def __init__(self, double theta):
        self.constants.theta = theta
        self.use(MF_clayton if theta > 0 else MF_negative_clayton, 10)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double theta = self.constants.theta, r
        cdef double a = theta * minus_log(u), k = minus_log(p) * theta / (1 + theta)
        if theta > 0:
            return exp_minus(softplus(a + log_expm1(k)) / theta)
        r = exp(a) * expm1(k)
        return exp_minus((log1p(r) if r > -0.5 else log(exp(a + k) - expm1(a))) / theta)


cdef class FrankStep(VectorStep):
    """The step for a negative theta is the one for `size` = |theta|, taken from 1 - u."""

    cdef double size, log_range
    cdef bint negative

    def __init__(self, double theta):
        self.size, self.negative = fabs(theta), theta < 0
        self.log_range = log(-expm1(-self.size))
        if self.size > 300:
            self.constants.theta = theta
            self.use(MF_strong_frank, 45)
        else:
            self.constants.theta, self.constants.a = self.size, expm1(self.size)
            self.use(MF_negative_frank if self.negative else MF_frank, 6)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double z, log_odds = log(p.p / p.q)
        if self.negative:
            u = flipped(u)
        # By symmetry, work in the half where v is small.
        cdef bint upper = log_odds + self.size * (u.p - 0.5) > 0
        z = self.size * u.q - log_odds if upper else self.size * u.p + log_odds
        cdef Prob v = of(softplus(z + self.log_range - softplus(z - self.size)) / self.size)
        return flipped(v) if upper else v


cdef class GumbelStep(VectorStep):
    """With x = -log u and z = log(log C(u, v) / log u), -log h = x expm1(z) + (theta - 1) z."""

    def __init__(self, double theta):
        self.constants.theta = theta
        self.use(MF_gumbel, 60)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double theta = self.constants.theta
        cdef double x = minus_log(u), level = minus_log(p), excess = theta - 1
        cdef double grown, change, z = min(log1p(level / x), level / excess)
        cdef int _
        for _ in range(MAX_ITERATIONS):
            grown = x * expm1(z)
            change = (grown + excess * z - level) / (grown + x + excess)
            z -= change
            if not change > 1e-9 * min(z, 1.0):
                break
        return exp_minus(x * exp(log_expm1(theta * z) / theta))


cdef class JoeStep(VectorStep):
    """With a = theta log(1 - u) and y the logit of (1 - v)^theta,

    -log h = softplus(y) / theta + share softplus(y - a), where share = 1 - 1 / theta.
    """

    def __init__(self, double theta):
        self.constants.theta, self.constants.a = theta, (theta - 1) / theta
        self.use(MF_joe, 60)

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        cdef double theta = self.constants.theta, share = self.constants.a
        cdef double a = -theta * minus_log(flipped(u)), level = minus_log(p), change
        cdef double y = min(log_expm1(level), a + log_expm1(level / share))
        cdef int _
        for _ in range(MAX_ITERATIONS):
            change = (softplus(y) / theta + share * softplus(y - a) - level) / (
                1 / (theta * (1 + exp(-y))) + share / (1 + exp(a - y))
            )
            if not change > 0:
                break
            y -= change
            if change < 1e-9:
                break
        return flipped(exp_minus(softplus(-y) / theta))
