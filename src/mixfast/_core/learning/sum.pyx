"""The store for a sum of kernels: a store for each part, which all get the same terms."""

cimport cython

from mixfast._core.learning.scaling cimport RunningNorm, mf_rescale
from mixfast._core.learning.store cimport Addition, points_at_once


@cython.final
cdef class SumStore(FunctionStore):
    """Two or more stores that share a `Scaling`.

    gradient_step.pyx has the fused loop of one part take the steps of all. It uses the first of the
    parts in `tried` that has such a loop at the time.
    """

    def __init__(self, parts, tried=()):
        self.parts, self.first = tuple(parts), (tried or parts)[0]
        self.next_tried = SumStore(parts, tried[1:]) if len(tried) > 1 else None
        others = [part for part in parts if part is not self.first]
        self.rest = SumStore(others) if len(others) > 1 else others[0]
        super().__init__(self.first.dim, self.first.scaling)
        self.rescale_cost = self.first.rescale_cost + self.rest.rescale_cost

    cdef double cost(self) noexcept nogil:
        return self.first.cost() + self.rest.cost()

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef double others[MF_MOST_VALUES]
        cdef Py_ssize_t k
        self.first.evaluate(x, n, values)
        self.rest.evaluate(x, n, others)
        for k in range(n * self.n_functions):
            values[k] += others[k]
        return 0

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef Py_ssize_t c, at = i * self.n_functions
        for c in range(self.n_functions):
            self.first_latest[c] = self.first_values[at + c]
            self.rest_latest[c] = self.rest_values[at + c]
        self.first.evaluate_step(i, x, self.first_latest)
        self.rest.evaluate_step(i, x, self.rest_latest)
        for c in range(self.n_functions):
            values[c] = self.first_latest[c] + self.rest_latest[c]

    cdef void add_step(self, const Addition* step) noexcept nogil:
        """Each part follows its own norm, so it is given its own values."""
        cdef Addition own = step[0]
        own.values = self.first_latest
        self.first.add_step(&own)
        own.values = self.rest_latest
        self.rest.add_step(&own)

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        self.first.add_many(x, n, coefficients, n_rows)
        return self.rest.add_many(x, n, coefficients, n_rows)

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.first.rescale(scale, weight)
        self.rest.rescale(scale, weight)
        # A step that rescales does so between taking its values and adding its term.
        mf_rescale(self.scaling.functions, self.first_latest, 1, scale, weight)
        mf_rescale(self.scaling.functions, self.rest_latest, 1, scale, weight)

    cdef void share_pool(self) noexcept nogil:
        if self.first.pool is not self.pool:
            with gil:
                self.first.pool = self.rest.pool = self.pool

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil:
        self.share_pool()
        return self.rest.prepare(x, self.first.prepare(x, n, n_known), n_known)

    cdef Py_ssize_t rule_points(self) noexcept nogil:
        return min(self.first.rule_points(), self.rest.rule_points())

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        self.first.reserve(n)
        return self.rest.reserve(n)

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.first.begin_steps(x, n, self.first_values)
        return self.rest.begin_steps(x, n, self.rest_values)

    cdef int start_block(self) except -1 nogil:
        self.share_pool()
        self.first.start_block()
        return self.rest.start_block()

    cdef void end_block(self) noexcept nogil:
        self.first.end_block()
        self.rest.end_block()

    cdef void restart_mean(self) noexcept nogil:
        self.first.restart_mean()
        self.rest.restart_mean()

    def expect(self, Py_ssize_t n):
        for part in self.parts:
            part.expect(n)

    def discarded(self):
        return sum([part.discarded() for part in self.parts])

    def get_state(self):
        shared = super().get_state()
        return shared | {"parts": {
            str(k): {name: each for name, each in part.get_state().items() if name not in shared}
            for k, part in enumerate(self.parts)
        }}

    def set_state(self, state):
        for k, part in enumerate(self.parts):
            part.set_state(state["parts"][str(k)] | {n: state[n] for n in self.scaling.get_state()})


def recount_norm(RunningNorm norm not None, FunctionStore store not None,
                 const double[:, ::1] centres, const double[:, ::1] coefficients, pool):
    """Start a part's running norm, given all its terms, with a column for each function.

    By the reproducing property, <A, B> is the sum of A's coefficients times B at the centres.
    """
    cdef double values[MF_MOST_VALUES]
    cdef double a, b, aa = 0, ab = 0, bb = 0, size_aa = 0, size_bb = 0
    cdef Py_ssize_t i, c, start, n, stride = store.n_functions
    # How far the B of an output lies after its A. Without a mean, A stands in for it.
    cdef Py_ssize_t gap = stride - store.scaling.functions.n_outputs
    for start in range(0, centres.shape[0], points_at_once(store)):
        if pool is not None:
            pool.check_running()
        n = min(points_at_once(store), centres.shape[0] - start)
        with nogil:
            store.evaluate(&centres[start, 0], n, values)
        for i in range(n):
            for c in range(stride - gap):
                a, b = values[i * stride + c], values[i * stride + gap + c]
                aa, ab = aa + coefficients[start + i, c] * a, ab + coefficients[start + i, c] * b
                bb += coefficients[start + i, gap + c] * b
                size_aa += abs(coefficients[start + i, c] * a)
                size_bb += abs(coefficients[start + i, gap + c] * b)
    norm.aa, norm.peak_aa = aa, size_aa
    if store.scaling.averages:
        norm.ab, norm.bb, norm.peak_bb = ab, bb, size_bb
