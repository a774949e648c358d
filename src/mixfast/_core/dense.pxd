cdef extern from "dense.h" nogil:
    ctypedef struct mf_matrix:
        const double* at
        Py_ssize_t row, column

    ctypedef struct mf_dense_ops:
        void add_product(Py_ssize_t n, Py_ssize_t k, Py_ssize_t m, double sign, mf_matrix a,
                         mf_matrix b, double* c, Py_ssize_t c_row) noexcept nogil
        double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil
        double squared_distance(const double* a, const double* b, const double* weights,
                                double scale, Py_ssize_t n) noexcept nogil

    const mf_dense_ops* mf_dense(int isa)
