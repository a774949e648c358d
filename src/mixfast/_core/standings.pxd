from libc.stdint cimport int64_t

cdef enum:
    N_BANDS = 21
    N_LEVELS = 6


# How one band of horizons is forecast.
cdef struct Terms:
    # The errors' mean square at the band's middle, over the variance of a first step, and the
    # power of the horizon with which it grows there.
    double growth, power
    # For each of the levels, an interval's half-width in deviations.
    double widths[N_LEVELS]


cdef class Standings:
    cdef Py_ssize_t size
    cdef double[:, ::1] losses, widths
    cdef double[::1] counts, squares

    cdef void settle(self, Py_ssize_t n_bands, Terms* terms, double* weights) noexcept nogil
    cdef void score(self, int64_t step, const Terms* terms, const double* errors, double error,
                    double deviation, double unit) noexcept nogil
    cdef void calibrate(self, int64_t step, const Terms* terms, double error,
                        double deviation) noexcept nogil


cdef Py_ssize_t band_of(int64_t step) noexcept nogil
cdef double growth_at(const Terms* terms, int64_t step) noexcept nogil
cdef double width_at(const Terms* terms, double quantile) noexcept nogil
