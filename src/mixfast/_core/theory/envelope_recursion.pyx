"""The scalar recursion of the envelope bound, in the symbols of docs/theory.md, which proves it.

Up to t = switch_t the recursion runs step by step. Beyond, it is majorised over blocks of
t / n_blocks steps, within which each of its lines relaxes towards a fixed level.
"""

from libc.math cimport INFINITY, ceil, exp, expm1, ilogb, ldexp, log, log1p, pow, sqrt

import numpy as np


# The recursion's scalars at the time t.
ctypedef struct Scalars:
    double t, Pi, m, b, q1, q2, R, U, V


# A block of n steps: its largest g, and two bounds on its sum of g.
ctypedef struct StepSums:
    double n, g, least_sum, most_sum


cdef inline double relaxed(double x, double level, double slow, double fast) noexcept nogil:
    """x after steps x <- (1 - rho) x + rho level whose -log prod(1 - rho) is in [slow, fast]."""
    cdef double decay = slow if x > level else fast
    return x * exp(-decay) - level * expm1(-decay)


cdef inline double contracted(double x, double level, double rate, double power,
                              const StepSums* block) noexcept nogil:
    """`relaxed` over a block in which 1 - rho = (1 - rate g)^power."""
    return relaxed(x, level, power * rate * block.least_sum,
                   power * rate * block.most_sum / (1 - rate * block.g))


cdef class EnvelopeRecursion:
    """The recursion for alpha <= A <= 1, |Y| <= s, E |Y|^2 <= v^2 and |e_t| <= cap.

    D r^t bounds the chain's beta coefficients if `beta` is true, or else its phi coefficients.
    """

    cdef double theta, alpha, s, v, D, r, cap, c, w, k, L, switch_t, n_blocks
    cdef bint beta
    # The first state that was reached from each power of 2 on, so that a later call starts there.
    cdef Scalars[1024] kept

    def __init__(self, double theta, double alpha, double s, double v, double D, double r,
                 bint beta, double cap, double switch_t=1e7, double n_blocks=4096):
        self.theta, self.alpha, self.s, self.v, self.cap = theta, alpha, s, v, cap
        self.D, self.r, self.beta, self.switch_t, self.n_blocks = D, r, beta, switch_t, n_blocks
        self.c, self.w, self.k = (1 + alpha) / 2, (1 - alpha) / 2, sqrt(alpha)
        self.L = v * v
        if D * r * v > 0:
            self.L += 4 * D * r / (1 - r) * s * (s if beta else v) if r < 1 else INFINITY

    def at(self, const double[::1] rising_t):
        """Rows of Pi, m, H and R, with a column for each time."""
        cdef double[:, ::1] out = np.empty((4, rising_t.shape[0]))
        cdef Scalars z = Scalars(1, 1, 0, 0, 0, 0, 0, 0, 0), last
        cdef Py_ssize_t j
        cdef double t
        cdef int octave
        for j in range(rising_t.shape[0]):
            t = rising_t[j]
            for octave in range(ilogb(z.t) + 1, ilogb(t) + 1):
                if self.kept[octave].t == 0:
                    with nogil:
                        self.run_to(&z, t, octave)
                    if ilogb(z.t) == octave:
                        self.kept[octave] = z
                elif self.kept[octave].t <= t:
                    z = self.kept[octave]
            with nogil:
                self.run_to(&z, t, 1023)
            # A part of a block is not kept, so one t's value does not depend on the others.
            last = z
            if last.t < t:
                self.run_block(&last, t - last.t)
            out[0, j], out[1, j], out[3, j] = last.Pi, last.m, last.R
            out[2, j] = (sqrt(last.U) + sqrt(last.V)) ** 2
        return np.asarray(out)

    cdef void run_to(self, Scalars* z, double t, int octave) noexcept nogil:
        """Take whole steps and blocks up to t, or until the time is at least 2^octave."""
        cdef double n, enough = ldexp(1, octave)
        self.run_steps(z, min(t, enough, self.switch_t))
        while z.t < min(t, enough):
            n = ceil(z.t / (self.n_blocks if z.t < 1e18 else min(self.n_blocks / 8, 64)))
            if z.t + n > t:
                break
            self.run_block(z, n)

    cdef void run_steps(self, Scalars* state, double until) noexcept nogil:
        cdef Scalars z = state[0]
        cdef double g, a, q, x, root_m = sqrt(z.m), root_r = sqrt(self.r), root_D = sqrt(self.D)
        cdef double s = self.s, v = self.v, w = self.w, k = self.k
        while z.t < until:
            g = pow(z.t, -self.theta)
            a = 1 - self.alpha * g
            q = min(z.q1, z.q2) if self.beta else z.q1
            x = w * root_m + v
            z.m = a * a * z.m + g * g * v * v + 4 * g * a * s * q + 2 * g * g * w * v * z.b
            z.b = a * z.b + 2 * w * g * q
            z.q1 = self.r * ((1 - self.c * g) * z.q1
                             + self.D * g * (w * z.R + s if self.beta else x))
            z.q2 = root_r * ((1 - self.c * g) * z.q2 + root_D * g * x)
            z.R = min(a * z.R + g * s, self.cap)
            z.V = a * z.V + g * (1 - k) * (1 - k) * z.U
            z.U = (1 - k * g) * (1 - k * g) * z.U + g * g
            z.m = min(z.m, self.L * (z.U + z.V + 2 * sqrt(z.U * z.V)), z.R * z.R)
            root_m = sqrt(z.m)
            z.b = min(z.b, root_m)
            z.Pi = z.Pi * a if z.Pi > 1e-300 else 0
            z.t += 1
        state[0] = z

    cdef double q_after(self, double q, double r, double source,
                        const StepSums* block) noexcept nogil:
        """q after a block of q <- r ((1 - c g) q + g source)."""
        if r == 0:
            return 0
        cdef double memory = -block.n * log(r), rate = self.c
        return relaxed(q, r * block.g * source / (1 - r + r * rate * block.g),
                       memory + rate * block.least_sum,
                       memory + rate * block.most_sum / (1 - rate * block.g))

    cdef void run_block(self, Scalars* z, double n) noexcept nogil:
        cdef double alpha = self.alpha, s = self.s, v = self.v, w = self.w, k = self.k
        cdef double g = pow(z.t, -self.theta), growth = log1p(n / z.t), power = 1 - self.theta
        cdef double integral = z.t * g * (expm1(power * growth) / power if power else growth)
        cdef StepSums block = StepSums(n, g, integral, integral - g * expm1(-self.theta * growth))
        cdef Scalars end = z[0]
        cdef double top_m, top_R, top_q, top_b, x, forcing
        cdef int _
        end.t += n
        end.Pi *= exp(-alpha * integral)
        end.R = min(contracted(z.R, s / alpha, alpha, 1, &block), self.cap)
        end.U = contracted(z.U, g / (k * (2 - k * g)), k, 2, &block)
        end.V = contracted(z.V, (1 - k) ** 2 * max(z.U, end.U) / alpha, alpha, 1, &block)
        top_R = max(z.R, end.R)
        top_m = min(self.L * (sqrt(max(z.U, end.U)) + sqrt(max(z.V, end.V))) ** 2, top_R * top_R)
        # Any bound on m throughout the block leads to another, and soon to the least.
        for _ in range(16):
            x = w * sqrt(top_m) + v
            end.q1 = self.q_after(z.q1, self.r, self.D * (w * top_R + s if self.beta else x),
                                  &block)
            end.q2 = self.q_after(z.q2, sqrt(self.r), sqrt(self.D) * x, &block)
            top_q = min(max(z.q1, end.q1), max(z.q2, end.q2) if self.beta else INFINITY)
            end.b = contracted(z.b, 2 * w * top_q / alpha, alpha, 1, &block)
            top_b = min(max(z.b, end.b), sqrt(top_m))
            forcing = g * v * v + 4 * s * top_q + 2 * g * w * v * top_b
            end.m = contracted(z.m, forcing / (alpha * (2 - alpha * g)), alpha, 2, &block)
            if not max(z.m, end.m) < top_m * (1 - 1e-5):
                break
            top_m = max(z.m, end.m)
        end.m = min(end.m, self.L * (sqrt(end.U) + sqrt(end.V)) ** 2, end.R * end.R)
        end.b = min(end.b, sqrt(end.m))
        z[0] = end
