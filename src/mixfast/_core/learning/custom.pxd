from mixfast._core.learning.direct cimport DirectStore


cdef int evaluate_by_calls(DirectStore store, const double* x, Py_ssize_t n,
                           double* values) except -1 nogil
cdef int require_moderate_terms(DirectStore store) except -1 nogil
