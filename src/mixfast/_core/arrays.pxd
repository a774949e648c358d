cdef inline void* address(array) except NULL:
    """Where a contiguous NumPy array of any type starts. The caller must keep the array alive."""
    cdef unsigned char[::1] view = array.reshape(-1).view("uint8")
    return &view[0]

cdef object copy_of(const double* at, Py_ssize_t n, Py_ssize_t width)
