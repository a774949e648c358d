cimport cython
from libc.stdint cimport int32_t

from mixfast._core.learning.kernel cimport CompiledKernel


cdef extern from "learning/chebyshev_sums.h" nogil:
    enum:
        MF_MOST_AXES
        MF_MOST_DEGREE
        MF_BASIS_PANEL
        MF_MOST_BASIS

    ctypedef struct mf_translation:
        const double* entries
        const int32_t* heights
        int n_panels, source_degree, target_degree

    ctypedef struct mf_chebyshev_ops:
        void basis(int dim, int degree, const double* u, double* out) noexcept nogil
        void evaluate(int dim, int degree, const double* u, const double* polynomials, int n,
                      double* values) noexcept nogil
        void add_moments(int dim, int degree, const double* u, const double* amounts, int n,
                         double* moments) noexcept nogil
        void translate(const mf_translation*, const double* moments,
                       double* polynomial) noexcept nogil

    const mf_chebyshev_ops* mf_chebyshev_sums(int isa)
    Py_ssize_t mf_basis_size(int dim, int degree)
    Py_ssize_t mf_padded_basis_size(int dim, int degree)


cdef struct Box:
    double centre[MF_MOST_AXES]
    double half[MF_MOST_AXES]


@cython.final
cdef class Interaction:
    # A bit for each axis along which the kernel is not smooth. If none is, `matrix` gives it.
    cdef int rough_axes
    cdef mf_translation matrix
    cdef Py_ssize_t n_entries
    cdef object storage


@cython.final
cdef class InteractionFitter:
    cdef CompiledKernel kernel
    cdef int dim
    cdef double error, pair_cost
    # For each size and offset of cells: the latest interaction, and the kernel at its probes.
    cdef dict latest
    cdef const double[:, ::1] probes, fibres, nodes
    cdef const double[:, :, ::1] transforms
    cdef const int32_t[::1] places, degrees
    # What the last call of `between` spent on its own pairs alone: nominal nanoseconds, and bytes.
    cdef double own_cost, own_bytes

    cdef list between(self, const Box* sources, Py_ssize_t n, const Box* targets, Py_ssize_t m,
                      pool)
    cdef object sampled(self, const Box* left, Py_ssize_t n, const double[:, ::1] on_left,
                        const Box* right, Py_ssize_t m, const double[:, ::1] on_right)
    cdef int count_nodes(self, const double[:, :] on_fibres, int* sizes) noexcept
    cdef bint fit(self, Interaction out, const Box* source, const Box* target, const int* sizes,
                  const double[:, :] at_probes, pool) except -1
    cdef void fill_grid(self, const Box* box, const int* sizes, double* points,
                        int32_t* places) noexcept
    cdef int truncate(self, Interaction out, const double* tensor, const int32_t* rows,
                      Py_ssize_t n, const int32_t* columns, Py_ssize_t m, double least) except -1
    cdef bint agrees(self, Interaction found, const double[:, :] at_probes) noexcept


cdef void fill_section(const mf_translation* matrix, int dim, const double* u,
                       double* polynomial) noexcept nogil


cdef inline void to_cell(const Box* box, int dim, const double* x, Py_ssize_t step,
                         double* u) noexcept nogil:
    """The coordinates within a cell of a point whose own lie `step` apart."""
    cdef int j
    for j in range(dim):
        u[j] = (x[j * step] - box.centre[j]) / box.half[j]
