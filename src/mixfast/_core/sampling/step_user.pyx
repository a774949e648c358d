"""Steps by a user's own hinv, in Python or compiled."""

cimport numpy as cnp
from libc.string cimport memcpy

from mixfast cimport embed
from mixfast._core.sampling.step cimport (
    MAX_WIDTH, Prob, Step, below_one, mf_output, mf_paths, next_uniform, of, set_state,
)

import numpy as np

cnp.import_array()


cdef inline cnp.ndarray new_array(cnp.npy_intp n):
    return cnp.PyArray_EMPTY(1, &n, cnp.NPY_DOUBLE, 0)


cdef class PythonStep(Step):
    """A step by a Python function, which maps arrays (u, 1 - u, p, 1 - p) to (v, 1 - v).

    A `plain` function, from u and p to a contiguous array of doubles, is tried first. The other is
    then called only to correct or refuse a result that is not one state for each path.
    """

    cdef object function, plain

    def __init__(self, function, double cost, plain=None):
        self.function, self.cost, self.plain = function, cost, plain

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t _
        with gil:
            for _ in range(n):
                self.call(paths)
        return 0

    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil:
        # Waiting for the GIL at each step would let another thread hold it for milliseconds.
        with gil:
            return Step.walk(self, paths, n, times, out)

    cdef int call(self, const mf_paths* paths) except -1:
        cdef double levels[MAX_WIDTH]
        cdef double[:, ::1] rows
        cdef const double[:] v, not_v
        cdef Py_ssize_t j
        for j in range(paths.width):
            levels[j] = next_uniform(paths, j)
        if self.plain is not None and self.call_plain(paths, levels):
            return 0
        rows = np.empty((4, paths.width))
        for j in range(paths.width):
            rows[0, j], rows[1, j] = paths.p[j], paths.q[j]
            rows[2, j], rows[3, j] = levels[j], 1 - levels[j]
        v, not_v = self.function(*rows.base)
        for j in range(paths.width):
            set_state(paths, j, Prob(v[j], not_v[j]))
        return 0

    cdef bint call_plain(self, const mf_paths* paths, const double* levels) except -1:
        """Take the step, unless the result is invalid."""
        cdef Py_ssize_t j, width = paths.width
        cdef cnp.ndarray u = new_array(width), p = new_array(width), result
        for j in range(width):
            (<double*> cnp.PyArray_DATA(u))[j] = below_one(paths.p[j])
        memcpy(cnp.PyArray_DATA(p), levels, width * sizeof(double))
        result = self.plain(u, p)
        if cnp.PyArray_NDIM(result) != 1 or cnp.PyArray_SIZE(result) != width:
            return False
        cdef const double* v = <const double*> cnp.PyArray_DATA(result)
        for j in range(width):
            if not 0 <= v[j] <= 1:
                return False
        for j in range(width):
            set_state(paths, j, of(v[j]))
        return True


cdef class UserSamplerStep(Step):
    """A step by a user's compiled hinv."""

    cdef embed.Sampler sampler

    def __init__(self, embed.Sampler sampler not None):
        self.sampler = sampler

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        cdef double u, p, v
        cdef Py_ssize_t _, j
        for _ in range(n):
            for j in range(paths.width):
                u, p = below_one(paths.p[j]), next_uniform(paths, j)
                v = self.sampler.hinv(u, p)
                if not 0 <= v <= 1:
                    with gil:
                        raise ValueError(f"the sampler's hinv({u}, {p}) is {v}, outside [0, 1]")
                set_state(paths, j, of(v))
        return 0
