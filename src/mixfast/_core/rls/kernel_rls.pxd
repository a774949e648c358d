from libc.stdint cimport int64_t

from mixfast._core.rls.dictionary cimport Dictionary
from mixfast._core.rls.linear_rls cimport LinearRLS


cdef class SparseKernelRLS(LinearRLS):
    cdef readonly Dictionary dictionary
    # The samples whose noise, alpha / weight, was below what rounding allows.
    cdef readonly int64_t n_unresolved
    cdef int64_t n_removed
    cdef readonly Py_ssize_t budget
    cdef double alpha, novelty_threshold, turnover
    # The importance of the weakest centre, when the centres were last rated.
    cdef double least_importance
    # The discounted sum of the novelties since the budget filled, and the number of
    # exchanges that are allowed at present.
    cdef double total_novelty, credit
    # Of the point last evaluated: K(x, x), the part of it that the centres leave unexplained, the
    # variance of the part that they explain, and whether it is a centre.
    cdef double diagonal, novelty, variance
    cdef bint is_centre
    cdef double[::1] features, row, importances
    # The features of a block of samples, in a row for each.
    cdef double[:, ::1] block
    # For each output, the multiple of each centre's kernel in its mean, if `is_solved`.
    cdef double[:, ::1] coefficients
    # For each linear feature, if they are monomials of x: its factor, and its axes, padded with -1.
    cdef const double[::1] monomial_factors
    cdef const Py_ssize_t[:, ::1] monomial_axes
    cdef double[::1] monomials

    cdef const double* monomials_at(self, const double* x) except NULL nogil
    cdef int require_resolved(self, double noise) except -1 nogil
    cdef int make_room(self, Py_ssize_t n_more) except -1 nogil
    cdef int find_features(self, const double* linear, const double* x, double* features,
                           Py_ssize_t known) except -1 nogil
    cdef double place(self, const double* x, double* features, const double* y,
                      double noise) noexcept nogil
    cdef bint has_room(self) noexcept nogil
    cdef bint admits(self, const double* y, double noise) noexcept nogil
    cdef Py_ssize_t start_block(self, const double* x, Py_ssize_t count) except -1 nogil
    cdef Py_ssize_t learn_block(self, const double[:, ::1] x, const double[:, ::1] y,
                                const double[:] weights, double[:, ::1] out,
                                Py_ssize_t first) except -1 nogil
    cdef void remove_weakest(self) noexcept nogil
    cdef void update_importances(self) noexcept nogil
    cdef Py_ssize_t weakest(self) noexcept nogil
    cdef double cost(self) noexcept nogil
