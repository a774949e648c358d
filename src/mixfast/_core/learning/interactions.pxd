cimport cython
from libc.stdint cimport int32_t

from mixfast._core.learning.kernel cimport CompiledKernel


cdef extern from "learning/chebyshev_sums.h" nogil:
    enum:
        MF_MOST_AXES
        MF_MOST_DEGREE
        MF_BASIS_PANEL
        MF_MOST_BASIS
        MF_MOST_TRANSLATED

    ctypedef struct mf_translation:
        const double* entries
        const int32_t* heights
        int n_panels, source_degree, target_degree

    ctypedef struct mf_translation_use:
        const double* moments
        const double* signs
        double* polynomial

    ctypedef struct mf_chebyshev_ops:
        void basis(int dim, int degree, const double* u, double* out) noexcept nogil
        void evaluate(int dim, int degree, const double* u, const double* polynomials, int n,
                      double* values) noexcept nogil
        void add_moments(int dim, int degree, const double* u, const double* amounts, int n,
                         double* moments) noexcept nogil
        void translate(const mf_translation*, int dim, int n,
                       const mf_translation_use*) noexcept nogil

    const mf_chebyshev_ops* mf_chebyshev_sums(int isa)
    Py_ssize_t mf_basis_size(int dim, int degree)
    Py_ssize_t mf_padded_basis_size(int dim, int degree)


cdef struct Box:
    double centre[MF_MOST_AXES]
    double half[MF_MOST_AXES]


@cython.final
cdef class Interaction:
    # A bit for each axis of each cell along which the kernel is not smooth. If there is none,
    # `matrix` gives it.
    cdef int rough_in_source, rough_in_target
    cdef mf_translation matrix
    cdef Py_ssize_t n_entries
    cdef void* storage
    # Whether three nodes along each axis were enough, so that the probes alone gave it.
    cdef bint is_from_probes


@cython.final
cdef class InteractionFitter:
    cdef CompiledKernel kernel
    cdef int dim, most_nodes
    cdef double error, pair_cost, widest_touching
    # For each axis, a power of two whose multiples are exact throughout the tree.
    cdef const double[::1] grains
    cdef bint is_stationary
    # The corners of the box that holds all cells.
    cdef const double[:] low, high
    # By size and distance of cells, then direction: the latest interaction, and K at its probes.
    cdef dict latest
    cdef const double[:, ::1] probes, fibres, nodes
    cdef const double[:, :, ::1] transforms
    cdef const int32_t[::1] places, degrees
    # For each set of axes that a reflection flips: where each probe goes, and the basis's signs.
    cdef const Py_ssize_t[:, ::1] images
    cdef const double[:, ::1] signs
    # What the last call of `between` spent on its own pairs alone: nominal nanoseconds, and bytes.
    cdef double own_cost, own_bytes

    cdef list between(self, const Box* sources, Py_ssize_t n, const Box* targets, Py_ssize_t m,
                      pool)
    cdef bint is_reflection(self, const double[:, :] known, const double[:, :] values,
                            int flips) noexcept
    cdef Interaction guessed(self, Interaction earlier, const Box* source, const Box* target,
                             const double[:, :] at_probes)
    cdef object sampled(self, const Box* left, Py_ssize_t n, const double[:, ::1] on_left,
                        const Box* right, Py_ssize_t m, const double[:, ::1] on_right)
    cdef int count_nodes(self, const double[:, :] on_fibres, int* sizes) noexcept
    cdef int fit_or_refine(self, Interaction out, const Box* source, const Box* target, int* sizes,
                           const double[:, :] at_probes, pool) except -1
    cdef bint fit(self, Interaction out, const Box* source, const Box* target, const int* sizes,
                  const double[:, :] at_probes, pool) except -1
    cdef int transform(self, double* tensor, const int* sizes, pool) except -1
    cdef void fill_grid(self, const Box* box, const int* sizes, double* points,
                        int32_t* places) noexcept
    cdef int truncate(self, Interaction out, const double* tensor, const int32_t* rows,
                      Py_ssize_t n, const int32_t* columns, Py_ssize_t m, double least) except -1
    cdef void fill_section(self, const mf_translation* matrix, const double* u,
                           double* polynomial) noexcept nogil
    cdef void place_probes(self, const Box* box, double* u) noexcept
    cdef bint agrees(self, Interaction found, const Box* source, const Box* target,
                     const double[:, :] at_probes) noexcept


cdef inline int rough_axes(Interaction found) noexcept:
    return found.rough_in_source | found.rough_in_target


cdef inline void to_cell(const Box* box, int dim, const double* x, Py_ssize_t step,
                         double* u) noexcept nogil:
    """The coordinates within a cell of a point whose own lie `step` apart."""
    cdef int j
    for j in range(dim):
        u[j] = (x[j * step] - box.centre[j]) / box.half[j]
