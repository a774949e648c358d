# The declarations of src/simd/triangles.h, which describes them.

cdef extern from "triangles.h" nogil:
    enum:
        MF_PAD
        MF_MOST_SAMPLES

    Py_ssize_t mf_row_start(Py_ssize_t row)
    Py_ssize_t mf_sample_stride(Py_ssize_t n)
    Py_ssize_t mf_shrink_scratch(Py_ssize_t n, Py_ssize_t n_outputs)

    ctypedef struct mf_system:
        double* T
        double* z
        Py_ssize_t n, n_outputs, z_stride

    ctypedef struct mf_samples:
        double* rows
        double* noises
        const double* y
        Py_ssize_t count, stride

    ctypedef struct mf_triangle_ops:
        void solve(const double* T, Py_ssize_t known, Py_ssize_t n, double* x) noexcept nogil
        void solve_many(const double* T, Py_ssize_t n, double* x, Py_ssize_t stride,
                        Py_ssize_t count) noexcept nogil
        void solve_transposed(const double* T, Py_ssize_t n, double* b, double* x) noexcept nogil
        void add_outer(double* T, Py_ssize_t n, const double* p, double noise, double* own,
                       double* shared, double* sum) noexcept nogil
        void add_samples(const mf_system*, const mf_samples*, double* means) noexcept nogil
        void shrink(const mf_system*, double kept, double* scratch) noexcept nogil
        void rotate(double* a, double* b, Py_ssize_t n, double cosine, double sine) noexcept nogil
        void rotate_columns(double* T, Py_ssize_t row, Py_ssize_t first, Py_ssize_t stop,
                            const double* cosines, const double* sines) noexcept nogil

    const mf_triangle_ops* mf_triangles(int isa)


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t j
    for j in range(1, n, 2):
        even += a[j - 1] * b[j - 1]
        odd += a[j] * b[j]
    return even + odd + (a[n - 1] * b[n - 1] if n % 2 else 0)


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + MF_PAD - 1) // MF_PAD * MF_PAD
