from mixfast._core.engine cimport TermEngine
from mixfast._core.kernel cimport mf_kernel


cdef extern from "kernel_sums.h" nogil:
    enum:
        MF_TILE

    ctypedef struct mf_layout:
        mf_kernel kernel
        int channels
        Py_ssize_t panel

    ctypedef struct mf_sum_ops:
        void add_sums(const mf_layout*, const double* tiles, Py_ssize_t n_centres, const double* x,
                      Py_ssize_t n, double* sums) noexcept nogil
        void fill_row(const mf_layout*, const double* tiles, Py_ssize_t n_centres, const double* x,
                      double* row) noexcept nogil

    const mf_sum_ops* mf_sums(int isa)


cdef class Direct(TermEngine):
    cdef mf_layout layout
    cdef object storage
    cdef double* tiles
    cdef readonly Py_ssize_t n_terms
    cdef Py_ssize_t capacity, rows
    cdef double pair_cost, c_k, tol, largest_value
    cdef double lost, lost_from_sum
    cdef const double* shared_x
    cdef Py_ssize_t shared_centres

    cdef int grow(self, Py_ssize_t n_terms) except -1


cdef inline double* term_at(Direct engine, Py_ssize_t index) noexcept nogil:
    """The term's first coordinate. The others, then its coefficients, follow MF_TILE apart."""
    return engine.tiles + (index - index % MF_TILE) * engine.rows + index % MF_TILE
