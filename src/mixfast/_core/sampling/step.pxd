from libc.math cimport exp, expm1, log, log1p
from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t

from mixfast._core.elementary cimport mf_table
from mixfast._core.sampling.draws cimport mf_pcg, mf_pcg_next, uniform_from


cdef extern from "copula_steps.h" nogil:
    enum:
        MF_gaussian, MF_student_t, MF_clayton, MF_negative_clayton, MF_frank, MF_negative_frank
        MF_strong_frank, MF_gumbel, MF_joe, MF_marshall_olkin, MF_independence, MF_fgm
        MF_ali_mikhail_haq, MF_plackett, MF_frechet

    ctypedef struct mf_copula:
        double theta, a, b, c
        mf_table score_at_hazard, hazard_at_score, shock_at_hazard

    ctypedef struct mf_paths:
        Py_ssize_t width
        double* p
        double* q
        void** generators
        uint64_t (*next)(void*) noexcept nogil

    ctypedef struct mf_output:
        double* first
        Py_ssize_t per_draw, per_path
        bint flipped

    ctypedef struct mf_family:
        int n_uniforms
        void walk(const mf_copula*, const mf_paths*, Py_ssize_t n, Py_ssize_t times,
                  const mf_output* out) noexcept nogil
        void invert(const mf_copula*, double* p, double* q, double level,
                    double not_level) noexcept nogil

    ctypedef struct mf_copula_steps_ops:
        const mf_family* families

    const mf_copula_steps_ops* mf_copula_steps(int isa)


cdef enum:
    # The most paths that advance together. A multiple of the widest vector.
    MAX_WIDTH = 256


# A probability p and its complement q, both to full relative accuracy, as in copulas/prob.py.
ctypedef struct Prob:
    double p, q


cdef class Step:
    # The nominal time of a draw on one path, in nanoseconds.
    cdef readonly double cost
    # A path that is drawn in pieces has the same bits, if their lengths are multiples of this.
    cdef readonly Py_ssize_t period
    # The uniforms that a step takes, or 0 if that varies.
    cdef Py_ssize_t n_uniforms

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil
    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil
    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil
    cdef void skip(self, mf_pcg* pcg, Py_ssize_t n) noexcept nogil
    cdef int draw(self, Prob* states, mf_paths paths, Py_ssize_t n, mf_output out) except -1 nogil
    cdef int draw_one(self, Prob* state, bitgen_t* rng, Py_ssize_t n, double* out) except -1 nogil


cdef class VectorStep(Step):
    cdef int family
    cdef mf_copula constants

    cdef void use(self, int family, double cost) noexcept


cdef inline Prob of(double p) noexcept nogil:
    return Prob(p, 1 - p)


cdef inline Prob flipped(Prob u) noexcept nogil:
    return Prob(u.q, u.p)


cdef inline Prob inside(Prob u) noexcept nogil:
    """u kept 1e-300 from the ends: a chain with tail dependence would never leave 0 or 1."""
    return Prob(max(u.p, 1e-300), max(u.q, 1e-300))


cdef inline double below_one(double u) noexcept nogil:
    return min(u, 1 - 2.0 ** -53)


cdef inline double next_uniform(const mf_paths* paths, Py_ssize_t path) noexcept nogil:
    cdef void* generator = paths.generators[path]
    return uniform_from(paths.next(generator) if paths.next else mf_pcg_next(generator))


cdef inline void set_state(const mf_paths* paths, Py_ssize_t path, Prob state) noexcept nogil:
    state = inside(state)
    paths.p[path], paths.q[path] = state.p, state.q


cdef inline double minus_log(Prob u) noexcept nogil:
    return -log(u.p) if u.p < 0.75 else -log1p(-u.q)


cdef inline Prob exp_minus(double x) noexcept nogil:
    return of(exp(-x)) if x > 0.25 else flipped(of(-expm1(-x)))


cdef inline double softplus(double x) noexcept nogil:
    return x + log1p(exp(-x)) if x > 0 else log1p(exp(x))


cdef inline double log_expm1(double x) noexcept nogil:
    """log(e^x - 1), the inverse of softplus."""
    return x + log(-expm1(-x))


cdef inline Py_ssize_t first_at_least(const double* totals, Py_ssize_t n,
                                      double level) noexcept nogil:
    """The index of the first of n increasing totals that is at least `level`, or else n - 1."""
    cdef Py_ssize_t half, first = 0
    while n > 1:
        half = n // 2
        first += half * (totals[first + half - 1] < level)
        n -= half
    return first
