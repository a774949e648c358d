from mixfast cimport embed


cdef extern from "learning/kernel_sums.h" nogil:
    enum:
        MF_TILE
        MF_GROUPS_AHEAD

    ctypedef struct mf_term:
        int kind
        int degree
        double coef0
        double amplitude
        double rate
        const double* stretch
        const double* coefficients

    ctypedef struct mf_kernel:
        const mf_term* terms
        Py_ssize_t n_terms
        Py_ssize_t dim

    ctypedef struct mf_layout:
        mf_kernel kernel
        int n_functions
        Py_ssize_t panel

    ctypedef struct mf_sum_ops:
        void add_sums(const mf_layout*, const double* tiles, Py_ssize_t n_centres, const double* x,
                      Py_ssize_t n, double* values) noexcept nogil
        void add_scattered(const mf_layout*, const double** groups, Py_ssize_t n_groups,
                           const double* x, double* values) noexcept nogil
        void fill_row(const mf_layout*, const double* tiles, Py_ssize_t n_centres, const double* x,
                      double* row) noexcept nogil
        double diagonal(const mf_kernel*, const double* x) noexcept nogil
        const char** names
        int group

    const mf_sum_ops* mf_sums(int isa)


cdef class CompiledKernel:
    cdef mf_kernel spec
    cdef double[:, ::1] stretches, coefficients

    cdef double diagonal(self, const double* x) noexcept nogil
    cdef int fill(self, const double* left, Py_ssize_t n, const double* right, Py_ssize_t m,
                  double* out) except -1 nogil


cdef class UserKernel(CompiledKernel):
    cdef embed.Kernel compiled
    cdef object gram
    cdef double amplitude, c_k_squared
    # What `diagonal` gives. A store sets it from a matrix that it has, since a call may fail.
    cdef double known_diagonal
