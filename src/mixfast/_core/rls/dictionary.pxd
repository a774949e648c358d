from mixfast._core.learning.kernel cimport CompiledKernel, mf_layout


cdef class Dictionary:
    cdef readonly Py_ssize_t size, dim
    cdef Py_ssize_t capacity
    cdef CompiledKernel kernel
    cdef mf_layout layout
    cdef object gram
    # The centres, in the layout of the vectorised kernels: by tile, coordinate and centre.
    cdef double[:, :, ::1] tiles
    # L, and for each centre K(centre, centre) and the diagonal of the inverse Gram matrix.
    cdef double[::1] factor, diagonals, inverse_diagonal
    cdef double[:, ::1] scratch
    # The rotations of the last removal.
    cdef double[::1] cosines, sines

    cdef int grow(self, Py_ssize_t capacity) except -1
    cdef void compiled_row(self, const double* x, double* row, Py_ssize_t first,
                           Py_ssize_t stop) noexcept nogil
    cdef double kernel_row(self, const double* x, double* row, Py_ssize_t first) except? -1 nogil
    cdef Py_ssize_t index_of(self, const double* x) noexcept nogil
    cdef double whiten(self, double* row, Py_ssize_t known, double diagonal) except? -1 nogil
    cdef void coefficients(self, double* weights, double* out) noexcept nogil
    cdef void append(self, const double* x, const double* features, double diagonal,
                     bint removable) noexcept nogil
    cdef const double* inverse_column(self, Py_ssize_t index) noexcept nogil
    cdef void remove(self, Py_ssize_t index, const double* inverse_column) noexcept nogil
    cdef void rotate_out(self, Py_ssize_t index) noexcept nogil
    cdef void refresh_inverse(self) noexcept nogil
