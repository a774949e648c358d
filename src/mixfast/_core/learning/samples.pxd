# Samples in order. A row of x or x_next has a point, and a row of y has every output.
cdef struct Samples:
    const double* x
    const double* y
    # These two may be NULL. The next states are those of temporal differences.
    const double* x_next
    const double* weights


cdef inline Samples samples_from(Samples samples, Py_ssize_t first, Py_ssize_t dim,
                                 Py_ssize_t n_outputs) noexcept nogil:
    samples.x += first * dim
    samples.y += first * n_outputs
    if samples.x_next != NULL:
        samples.x_next += first * dim
    if samples.weights != NULL:
        samples.weights += first
    return samples


cdef inline double largest_size(const double* numbers, Py_ssize_t n) noexcept nogil:
    cdef double largest = 0
    cdef Py_ssize_t k
    for k in range(n):
        largest = max(largest, abs(numbers[k]))
    return largest
