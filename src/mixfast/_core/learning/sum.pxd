cimport cython
from cpython.object cimport PyObject, PyTypeObject

from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, MF_MOST_VALUES
from mixfast._core.learning.store cimport FunctionStore


cdef extern from "Python.h" nogil:
    bint Py_IS_TYPE(PyObject*, PyTypeObject*)


@cython.final
cdef class SumStore(FunctionStore):
    cdef tuple parts
    # `rest` is the other part, or the sum of the others.
    cdef FunctionStore first, rest
    # The same sum with another part first, or None.
    cdef SumStore next_tried
    # What each of the two has begun of the values in hand, and has at the latest point.
    cdef double first_values[MF_MOST_VALUES]
    cdef double rest_values[MF_MOST_VALUES]
    cdef double first_latest[MF_MOST_FUNCTIONS]
    cdef double rest_latest[MF_MOST_FUNCTIONS]

    cdef void share_pool(self) noexcept nogil


cdef inline bint is_sum(FunctionStore store) noexcept nogil:
    return Py_IS_TYPE(<PyObject*> store, <PyTypeObject*> SumStore)
