"""The probability P(X > h, Y > k) of a bivariate normal or t law, to a small relative error.

Let h >= |k|, and let G(R) be the probability that the squared Mahalanobis radius exceeds R. The
corner (h, k) has the squared radius R = h^2 + b^2 = k^2 + c^2, where b = (k - rho h) / spread. The
ray from the origin through the corner cuts the quadrant into two wedges, so for b >= 0

    P = 1 / (4 pi) int_0^inf G(R + q) / (R + q) (h / sqrt(b^2 + q) + k / sqrt(c^2 + q)) dq.

For b < 0, the same integral with -k gives P(X > h, Y < k). For the t law, all lengths are scaled so
that G(R + q) = G(R) (1 + q / (df + 1))^(-df / 2). That factor is then the same for every corner, as
it is for the normal law. It goes into the weights of the quadrature, and a node costs only two
square roots and a division.

The nearest singularity is at q = -b^2. So there is a rule for each range of b, whose nodes are
those of Gauss and Legendre in log(q + b^2) for the least b of the range.
"""

from libc.math cimport M_PI, acos, copysign, exp, expm1, fabs, isinf, log, log1p, sqrt

import functools

import numpy as np

cdef enum:
    N_RULES = 10
    MAX_NODES = 864

# For each rule: the least b^2 that it serves, its number of panels, and the nodes in each. These
# give a relative error of 3e-14 at the smallest df, which is the worst.
cdef tuple RULES = (
    (4, 1, 22), (0.5, 1, 28), (0.05, 1, 36), (5e-3, 1, 46), (2e-4, 1, 54), (1e-8, 2, 54),
    (1e-16, 3, 54), (1e-32, 6, 54), (1e-64, 12, 54), (1e-92, 16, 54),
)


@functools.cache
def _exponential_rules():
    """For each rule, nodes and weights for a function on [0, inf) that decays like exp(-x)."""
    gauss, rules = functools.cache(np.polynomial.legendre.leggauss), []
    for least, n_panels, order in RULES:
        nodes, weights = gauss(order)
        half = log1p(72 / least) / n_panels / 2
        x = least / 2 * np.expm1(half * (1 + 2 * np.arange(n_panels)[:, None] + nodes))
        rules.append((x.ravel(), (half * weights * (x + least / 2)).ravel()))
    return rules


cdef class Quadrants:
    """The quadrants of the law with `df` degrees of freedom. An infinite `df` gives the normal."""

    cdef double df
    cdef double[N_RULES] least
    cdef int[N_RULES] sizes
    cdef double[:, ::1] nodes, weights

    def __init__(self, double df):
        self.df = df
        self.nodes, self.weights = nodes, weights = np.zeros((2, N_RULES, MAX_NODES))
        for i, (x, dx) in enumerate(_exponential_rules()):
            self.least[i], self.sizes[i] = RULES[i][0], len(x)
            nodes[i, :len(x)] = 2 * x if isinf(df) else (df + 1) * np.expm1(2 * x / (df + 1))
            weights[i, :len(x)] = dx * np.exp(x * (3 / (df + 1) - 1)) / (2 * M_PI)

    def __call__(self, double rho, const double[::1] x, const double[::1] y,
                 const double[::1] tail, const double[::1] gap):
        """The smaller of P(X < x, Y < y) and P(X > x, Y > y), for scores x and y and |rho| < 1.

        Of the two probabilities beyond |x| and |y|, `tail` is the smaller and `gap` the difference.
        """
        cdef double[::1] out = np.empty(x.shape[0])
        cdef double h, k
        cdef Py_ssize_t i
        with nogil:
            for i in range(x.shape[0]):
                h, k = max(fabs(x[i]), fabs(y[i])), min(fabs(x[i]), fabs(y[i]))
                out[i] = self.beyond(rho, h, copysign(k, x[i] * y[i]), tail[i], gap[i])
        return out.base

    cdef double beyond(self, double rho, double h, double k, double tail,
                       double gap) noexcept nogil:
        if h < 1e-30:
            return acos(-rho) / (2 * M_PI)
        cdef double spread = sqrt((1 - rho) * (1 + rho)), side = copysign(1, rho)
        cdef double log_cosh = 0, root_df = sqrt(self.df), radial_tail, scale, c
        if not isinf(self.df):
            log_cosh = over_cosh(h / root_df, k / root_df, &h, &k)
        cdef double b = ((k - side * h) + (side - rho) * h) / spread
        # This is c^2 - b^2. It must come from the same rounded h and k as b does.
        cdef double difference = (h - k) * (h + k)
        if isinf(self.df):
            radial_tail = exp(-(h * h + b * b) / 2)
        else:
            radial_tail = exp(-self.df * (log_cosh + log1p(b * b) / 2))
            scale = sqrt((self.df + 1) / (1 + b * b))
            h, k, b, difference = scale * h, scale * k, scale * b, scale * scale * difference

        if radial_tail == 0:
            return 0 if b >= 0 else tail
        if b >= 0:
            return radial_tail * self.wedges(h, k, b, difference)
        if rho < 0 and spread * max(h, 1) < 0.1:
            # The quadrant is so narrow that the subtraction below would cancel.
            c = sqrt(b * b + difference)
            return radial_tail * (self.sector(h, -b) + self.sector(-k, c)) - gap / 2
        return tail - radial_tail * self.wedges(h, -k, b, difference)

    cdef double wedges(self, double h, double k, double b, double difference) noexcept nogil:
        """The integral at the top of this file, over G(R)."""
        cdef double b2 = b * b, c2 = b2 + difference, radius = b2 + h * h, first, second
        # Nearer to 0 than this, q adds nothing to the integral.
        cdef double resolution = max(b2, 1e-31 * min(radius, 1))
        cdef int i, rule = 0
        for i in range(N_RULES - 1):
            rule += resolution < self.least[i]
        cdef const double* q = &self.nodes[rule, 0]
        cdef const double* weights = &self.weights[rule, 0]
        cdef int n = self.sizes[rule]
        # The terms are stored before they are summed, which lets the compiler vectorise them.
        cdef double[MAX_NODES] terms
        if k >= 0:
            for i in range(n):
                first, second = sqrt(b2 + q[i]), sqrt(c2 + q[i])
                terms[i] = (h * second + k * first) / (first * second * (radius + q[i]))
        else:
            for i in range(n):
                first, second = sqrt(b2 + q[i]), sqrt(c2 + q[i])
                terms[i] = difference / (first * second * (h * second - k * first))
        first = second = 0
        for i in range(0, n, 2):
            first += weights[i] * terms[i]
            second += weights[i + 1] * terms[i + 1]
        return first + second

    cdef double sector(self, double h, double b) noexcept nogil:
        """Owen's T(h, b / h) over G(R): what a wedge lacks of half the tail beyond h.

        Gauss's rule of 8 nodes suffices, since b and b / h are about 0.1 at most.
        """
        cdef double[4] nodes = [
            0.1834346424956498, 0.525532409916329, 0.7966664774136267, 0.9602898564975363,
        ]
        cdef double[4] weights = [
            0.362683783378362, 0.31370664587788727, 0.22238103445337448, 0.10122853629037626,
        ]
        cdef double q, log_ratio, total = 0
        cdef int i
        for i in range(4):
            q = b * b * (nodes[i] * nodes[i] - 1)
            log_ratio = q if isinf(self.df) else self.df * log1p(q / (self.df + 1))
            total += weights[i] * exp(-log_ratio / 2) / (h * h + b * b + q)
        return total * h * b / (2 * M_PI)


cdef inline double over_cosh(double a, double b, double* h, double* k) noexcept nogil:
    """Set h and k to sinh(a) and sinh(b) over cosh(a), for a >= |b|. Return log(cosh(a))."""
    cdef double first = expm1(-a), second = expm1(-fabs(b))
    cdef double scaled_cosh = 1 + (1 + first) * (1 + first)
    h[0] = -first * (2 + first) / scaled_cosh
    k[0] = copysign(exp(fabs(b) - a) * second * (2 + second) / scaled_cosh, b)
    return a + log(scaled_cosh / 2) if a > 1 else log1p(first * first / (2 + 2 * first))
