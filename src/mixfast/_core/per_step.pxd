cdef extern from "per_step.h" nogil:
    ctypedef struct mf_per_step_ops:
        bint within(const double* x, Py_ssize_t n, double low, double high) noexcept nogil
        bint rows_within(const double* x, Py_ssize_t n, Py_ssize_t dim, const double* low,
                         const double* high) noexcept nogil
        void series(const double* coefficients, int n_terms, double spacing, Py_ssize_t n,
                    double* out) noexcept nogil
        void shrink(const double* gammas, const double* lams, Py_ssize_t n, double* scales,
                    double* gains) noexcept nogil

    const mf_per_step_ops* mf_per_step(int isa)
