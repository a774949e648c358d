"""How well each predictor has done at each horizon, and how wide the intervals must be.

Horizons are pooled in bands. A band with few scores leans on the band before it.
"""

from libc.math cimport exp, fabs, isnan, log, pow, sqrt

import numpy as np
from mixfast._tune import T

# The last step of each band. The last band also serves all later steps.
cdef int64_t[N_BANDS] ENDS = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192,
                              256, 384]
# The levels whose widths are tracked, and the half-widths of the normal law's intervals there.
cdef double[N_LEVELS] LEVELS = [0.2, 0.5, 0.8, 0.9, 0.95, 0.99]
cdef double[N_LEVELS] NORMAL = [0.2533471031357997, 0.6744897501960817, 1.2815515655446004,
                                1.6448536269514722, 1.959963984540054, 2.5758293035489004]
# The share of the past that each score replaces: in the losses, and in the mean square error.
cdef double LOSS_RATE = T("LOSS_RATE", 0.01), SQUARE_RATE = T("SQUARE_RATE", 0.02), LOSS_RATE_H = T("LOSS_RATE_H", 0.01)
cdef double POWER = T("POWER", 8), POWER_H = T("POWER_H", 4), LEAN = T("LEAN", 5), LEAN_W = T("LEAN_W", 5), TRACK = T("TRACK", 0.02), TRACK0 = T("TRACK0", 0.2), TRACK_H = T("TRACK_H", 0.02)
# No single error counts for more than this many usual ones.
cdef double MOST_LOSS = T("MOST_LOSS", 100)
cdef double TINY = 1e-30


cdef Py_ssize_t band_of(int64_t step) noexcept nogil:
    """Steps count from 1."""
    cdef Py_ssize_t band = 0
    while band < N_BANDS - 1 and ENDS[band] < step:
        band += 1
    return band


cdef inline double breadth(Py_ssize_t band) noexcept nogil:
    return ENDS[band] - ENDS[band - 1] if band else 1


cdef inline double middle(Py_ssize_t band) noexcept nogil:
    return ENDS[band] - (breadth(band) - 1) / 2


cdef double growth_at(const Terms* terms, int64_t step) noexcept nogil:
    """`terms` are those of the step's band."""
    cdef double ratio = step / middle(band_of(step))
    return terms.growth * (1 if ratio == 1 else pow(ratio, terms.power))


cdef double width_at(const Terms* terms, double quantile) noexcept nogil:
    """The half-width at the level where the normal law's is `quantile`."""
    cdef const double* widths = terms.widths
    cdef Py_ssize_t j = 1
    if quantile <= NORMAL[0]:
        return widths[0] * quantile / NORMAL[0]
    while j < N_LEVELS - 1 and NORMAL[j] < quantile:
        j += 1
    cdef double share = (quantile - NORMAL[j - 1]) / (NORMAL[j] - NORMAL[j - 1])
    if share > 1:
        # Beyond the last level the tail goes on as it began, but no lighter than the normal's.
        return widths[j] * max(quantile / NORMAL[j], pow(widths[j] / widths[j - 1], share - 1))
    return widths[j - 1] + share * (widths[j] - widths[j - 1])


cdef inline double whole_power(double base, int exponent) noexcept nogil:
    cdef double result = 1
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


cdef class Standings:
    def __init__(self, Py_ssize_t size):
        self.size, self.losses = size, np.zeros((N_BANDS, size))
        self.counts, self.squares = np.zeros(N_BANDS), np.zeros(N_BANDS)
        self.widths = np.tile(np.array(NORMAL), (N_BANDS, 1))

    cdef void settle(self, Py_ssize_t n_bands, Terms* terms, double* weights) noexcept nogil:
        """Fill the terms of the first bands, and a row of the predictors' weights for each."""
        cdef double least, total, trust, expected, evidence
        cdef Py_ssize_t band, earlier, j, k
        cdef const double* losses
        cdef double* own
        for band in range(n_bands):
            losses, own = &self.losses[band, 0], weights + band * self.size
            least, total = losses[0], 0
            for k in range(self.size):
                least = min(least, losses[k])
            for k in range(self.size):
                own[k] = whole_power((least + TINY) / (losses[k] + TINY), <int> (POWER_H if band else POWER))
                total += own[k]
            evidence = self.counts[band]
            trust = evidence / (evidence + LEAN_W) if band else 1
            for k in range(self.size):
                own[k] *= trust / total
                if band:
                    own[k] += (1 - trust) * own[k - self.size]

            expected = terms[band - 1].growth * pow(middle(band) / middle(band - 1), terms[band - 1].power) if band else 1
            trust = evidence / (evidence + LEAN)
            terms[band].growth = max(expected + trust * (self.squares[band] - expected), TINY)
            terms[band].power = 1
            if band >= 3:
                earlier = max(band - 4, 0)
                terms[band].power = log(terms[band].growth / terms[earlier].growth) / log(middle(band) / middle(earlier))
                terms[band].power = min(max(terms[band].power, 0), 2)
            for j in range(N_LEVELS):
                terms[band].widths[j] = max(self.widths[band, j], terms[band].widths[j - 1] if j else 0)

    cdef void score(self, int64_t step, const Terms* terms, const double* errors, double error,
                    double deviation, double unit) noexcept nogil:
        """Count the predictors' `errors` and the mixture's, where a first step had `deviation`."""
        cdef Py_ssize_t k, band = band_of(step)
        cdef double* losses = &self.losses[band, 0]
        cdef double share = 1 / breadth(band), least = losses[0], loss, factor = 1 / unit**2, most
        self.calibrate(step, terms, error, deviation)
        self.counts[band] += share
        cdef double rate = share * max(1 / self.counts[band], LOSS_RATE_H if band else LOSS_RATE)
        for k in range(self.size):
            least = min(least, losses[k])
        most = MOST_LOSS * max(least, TINY) if self.counts[band] > 4 else 1e30
        if error**2 * factor > most:
            factor = most / error**2
        for k in range(self.size):
            # A predictor that had no forecast counts as a little worse than the mixture.
            loss = (1.2 * error**2 if isnan(errors[k]) else errors[k]**2) * factor
            losses[k] += rate * (min(loss, 10 * most) - losses[k])
        rate = share * max(1 / self.counts[band], SQUARE_RATE)
        loss = (error / deviation)**2 * terms.growth / growth_at(terms, step)
        self.squares[band] += rate * (min(loss, 50 * terms.growth) - self.squares[band])

    cdef void calibrate(self, int64_t step, const Terms* terms, double error,
                        double deviation) noexcept nogil:
        """Each interval widens after a miss and narrows after a hit, in balance at its level."""
        cdef Py_ssize_t j, band = band_of(step)
        cdef double size = fabs(error) / (deviation * sqrt(growth_at(terms, step))), rest, width
        cdef double rate = max(TRACK0 / sqrt(1 + self.counts[band] / 4), TRACK_H if band else TRACK) / breadth(band)
        for j in range(N_LEVELS):
            rest = 1 - LEVELS[j]
            width = self.widths[band, j]
            if size > terms.widths[j]:
                width *= 1 + rate * LEVELS[j] / sqrt(rest * LEVELS[j])
            else:
                width *= exp(-rest / LEVELS[j] * log(1 + rate * LEVELS[j] / sqrt(rest * LEVELS[j])))
            self.widths[band, j] = min(max(width, 1e-2 * NORMAL[j]), 30 * NORMAL[j])

    def get_state(self):
        return {"losses": np.array(self.losses), "counts": np.array(self.counts),
                "squares": np.array(self.squares), "widths": np.array(self.widths)}

    def set_state(self, state):
        self.losses, self.counts = state["losses"].copy(), state["counts"].copy()
        self.squares, self.widths = state["squares"].copy(), state["widths"].copy()
