# Products of small matrices, whose rows are padded with zeros.

cdef extern from "products.h" nogil:
    enum:
        MF_ROW_UNIT

    ctypedef struct mf_product_ops:
        void multiply(Py_ssize_t count, Py_ssize_t depth, Py_ssize_t n, const double* a,
                      Py_ssize_t a_row, Py_ssize_t a_column, const double* b, Py_ssize_t b_row,
                      double* out) noexcept nogil
        void dots(Py_ssize_t a_count, Py_ssize_t b_count, Py_ssize_t n, const double* a,
                  const double* b, double* out, Py_ssize_t out_row) noexcept nogil
        void add_product(const double* row, Py_ssize_t i, Py_ssize_t length, bint is_symmetric,
                         Py_ssize_t n, const double* v, double* out) noexcept nogil
        void add_outer(double* row, Py_ssize_t i, Py_ssize_t length, bint is_symmetric,
                       Py_ssize_t n, double kept, const double* a, const double* b) noexcept nogil

    const mf_product_ops* mf_products(int isa)


cdef inline Py_ssize_t row_length(Py_ssize_t n) noexcept nogil:
    """The length of a padded row of n values."""
    n = (n + MF_ROW_UNIT - 1) // MF_ROW_UNIT * MF_ROW_UNIT
    # Rows that start a large power of two apart would compete for a few sets of the cache.
    return n if n % 128 else n + MF_ROW_UNIT


cdef inline zero_rows(leading_shape, Py_ssize_t n):
    """Zeros in padded rows, each of which starts a cache line."""
    from mixfast._core.arrays import aligned_zeros

    return aligned_zeros((*leading_shape, row_length(n)))


cdef inline padded(array):
    """A copy in padded rows."""
    *leading_shape, n = array.shape
    rows = zero_rows(leading_shape, n)
    rows[..., :n] = array
    return rows
