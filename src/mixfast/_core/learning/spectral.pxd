from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from mixfast._core.learning.factor cimport mf_factor
from mixfast._core.learning.loss cimport mf_rule, mf_steps
from mixfast._core.learning.scaling cimport SparseRescaler, mf_functions
from mixfast._core.learning.store cimport FunctionStore


cdef extern from "learning/feature_sums.h" nogil:
    ctypedef struct mf_row:
        int32_t place, first, end

    ctypedef struct mf_product:
        mf_factor factors[3]
        int n_factors
        const mf_row* rows
        Py_ssize_t n_rows, start

    ctypedef struct mf_basis:
        const mf_product* products
        Py_ssize_t n_products
        Py_ssize_t dim
        Py_ssize_t size
        int n_functions

    ctypedef struct mf_feature_ops:
        void learn(const mf_basis*, double* weights, const double* x, const double* y,
                   const mf_steps*, Py_ssize_t n, double* values, double* scratch) noexcept nogil
        void evaluate(const mf_basis*, double* weights, const double* x, Py_ssize_t n,
                      double* values, double* scratch) noexcept nogil
        void add(const mf_basis*, double* weights, const double* x, const double* coefficients,
                 Py_ssize_t n, double* scratch) noexcept nogil
        void features(const mf_basis*, const double* x, Py_ssize_t n, double* rows,
                      double* scratch) noexcept nogil
        void locate(const mf_basis*, const mf_product*, const double* x, Py_ssize_t n,
                    ptrdiff_t* places, double* scratch) noexcept nogil

    ctypedef struct mf_feature_rule_ops:
        void follow(const mf_basis*, double* weights, const double* points, Py_ssize_t n_points,
                    const mf_rule*, mf_functions, Py_ssize_t n, double* values,
                    double* scratch) noexcept nogil

    const mf_feature_ops* mf_features(int isa)
    const mf_feature_rule_ops* mf_feature_rules(int isa)


cdef extern from "learning/truncated_sums.h" nogil:
    enum:
        MF_GROUP

    ctypedef struct mf_axis:
        double origin, half, length
        Py_ssize_t size, n_terms
        const double* coefficients

    ctypedef struct mf_truncated_tensor:
        const mf_axis* axes
        const int32_t* pairs
        const int32_t* heights
        Py_ssize_t n_pairs, n_panels, left, right
        double root
        Py_ssize_t start, scratch

    ctypedef struct mf_truncated_basis:
        const mf_truncated_tensor* terms
        Py_ssize_t n_terms, dim, size
        int n_functions

    ctypedef struct mf_truncated_ops:
        void learn(const mf_truncated_basis*, double* weights, const double* x, const double* y,
                   const mf_steps*, Py_ssize_t n, double* values, double* scratch) noexcept nogil
        void evaluate(const mf_truncated_basis*, double* weights, const double* x, Py_ssize_t n,
                      double* values, double* scratch) noexcept nogil
        void evaluate_point(const mf_truncated_basis*, double* weights, const double* x,
                            double* values, double* scratch) noexcept nogil
        void add(const mf_truncated_basis*, double* weights, const double* x,
                 const double* coefficients, Py_ssize_t n, double* scratch) noexcept nogil
        void features(const mf_truncated_basis*, const double* x, Py_ssize_t n, double* rows,
                      double* scratch) noexcept nogil
        void follow(const mf_truncated_basis*, double* weights, const double* points,
                    Py_ssize_t n_points, const mf_rule*, mf_functions, Py_ssize_t n, double* values,
                    double* scratch) noexcept nogil

    const mf_truncated_ops* mf_truncated_sums(int isa)


cdef class TruncatedBases:
    cdef mf_truncated_basis spec
    cdef mf_axis* axes
    cdef Py_ssize_t n_scratch
    # Owns the arrays that `spec` points into.
    cdef object owned


cdef class SpectralStore(FunctionStore):
    # Owns the arrays that `spec` points into.
    cdef object basis
    cdef mf_basis spec
    cdef TruncatedBases truncated
    cdef double[:, ::1] vectors
    cdef double[::1] scratch
    cdef SparseRescaler rescaler
    cdef double n_active, basis_cost
    # The start and the stop of the weights of each truncated basis.
    cdef Py_ssize_t[:, ::1] truncated_spans
    # For a small basis, the features of the block in hand, for steps that are not fused.
    cdef double[:, ::1] block_features

    cdef void add_rows(self, const double* x, Py_ssize_t n, const double* coefficients,
                       Py_ssize_t n_rows) noexcept nogil
    cdef void report_writes(self, const double* x, Py_ssize_t n) noexcept nogil
    cdef void mark(self, const mf_product* product, const double* x, Py_ssize_t n) noexcept nogil
    cdef void fill_features(self, const double* x, Py_ssize_t n, double* rows) noexcept nogil
