"""The base classes of stores. A store holds several functions of one kernel's space.

It evaluates them all at once, and adds a multiple of K(x, .) to each. Function c's number for
point i is always at [i * n_functions + c]. What the functions stand for (outputs, and the sums of
their iterates) is up to its `Scaling`, and what a step adds is up to gradient_step.pyx.

A new store subclasses `FunctionStore`, or `TermStore` if it keeps the kernel terms themselves, or
`NodeStore` if it keeps them in a tree. It defines the first five methods below. An engine in
mixfast/_learning/engines makes it, and checks its saved states.
"""

from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy

from mixfast._core.arrays cimport address
from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, bring_up_to_date, open_epoch

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged


cdef class FunctionStore:
    """Functions of points in `dim` dimensions, which start at 0.

    Callers check their input, and keep two threads from changing one store.
    """

    def __init__(self, Py_ssize_t dim, Scaling scaling not None):
        self.dim, self.scaling, self.n_functions = dim, scaling, scaling.functions.n

    # Every store defines these.

    cdef double cost(self) noexcept nogil:
        """Rough nanoseconds for the next step. It paces the work and never changes a result."""
        return 1

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        """Write the value of each function at each of n points. Threads may call this at once."""
        raise NotImplementedError

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        """Complete the values at x, given what `begin_steps` wrote for it, as point i.

        A point may be asked for often, and out of order, until it is added. This must not fail.
        """
        pass

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        """Add amounts[c] K(x, .) to each function c."""
        pass

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        """Apply `mf_rescale` to all that is held."""
        pass

    # A store may define these, to grow or to be faster.

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil:
        """Say how many of the next n steps, at the points x, may be taken together.

        The first `n_known` >= n points may be read, to call a user's function on many at once.
        Fewer steps may then be taken, or none. A failure leaves the functions as they were.
        """
        return n

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        """Make room for n more additions, so that none can fail half-way."""
        return 0

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        """`add` at n points, given a row of n coefficients for each of the first functions."""
        cdef double amounts[MF_MOST_FUNCTIONS]
        cdef Py_ssize_t i, c
        for i in range(n):
            for c in range(self.n_functions):
                amounts[c] = coefficients[c * n + i] if c < n_rows else 0
            self.reserve(1)
            self.add(x + i * self.dim, amounts)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        """Prepare for n points, and perhaps start on their values. The first are added in order."""
        return 0

    cdef void add_step(self, const Addition* step) noexcept nogil:
        """`add` at the point that `evaluate_step` has just had."""
        self.add(step.x, step.amounts)

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        """Take n >= 0 steps of the plain rule in one loop, or else return False."""
        return False

    cdef Py_ssize_t rule_points(self) noexcept nogil:
        """The most points that any other rule may have at once."""
        return points_at_once(self)

    cdef bint run_rule(self, const double* points, Py_ssize_t n_points, const mf_rule* rule,
                       Py_ssize_t n, double* values) noexcept nogil:
        """Take the steps of such a rule's n samples in one loop, or else return False."""
        return False

    cdef int start_block(self) except -1 nogil:
        """Called before every BLOCK steps, perhaps more than once. A failure changes nothing."""
        return 0

    cdef void end_block(self) noexcept nogil:
        """Called after every BLOCK steps, however the samples were cut into calls."""
        pass

    cdef void restart_mean(self) noexcept nogil:
        """Make f the only iterate in the mean."""
        self.scaling.restart_mean()

    cdef Py_ssize_t terms_held(self) noexcept nogil:
        """Roughly the number of terms, for a store that another takes over from as it grows."""
        return 0

    def expect(self, Py_ssize_t n):
        """Hint that n more samples are coming."""

    def discarded(self):
        """A bound on the K-norm of what the store has dropped."""
        return 0.0

    # Shared by all stores.

    cdef int fill_predictions(self, const double* x, Py_ssize_t n, double* out) except -1 nogil:
        cdef double values[MF_MOST_VALUES]
        cdef Py_ssize_t size, done = 0
        while done < n:
            size = min(points_at_once(self), n - done)
            self.evaluate(x + done * self.dim, size, values)
            self.scaling.predict(values, size, 1, out + done * self.scaling.functions.n_outputs)
            done += size
        return 0

    def predict(self, const double[:, ::1] x, double[::1] out):
        """Write the prediction of each output at each point, point by point."""
        if x.shape[0]:
            with nogil:
                self.fill_predictions(&x[0, 0], x.shape[0], &out[0])

    def values(self, const double[:, ::1] x):
        """The value of each function at each point."""
        cdef double[:, ::1] values = np.empty((x.shape[0], self.n_functions))
        cdef Py_ssize_t first = 0, most = points_at_once(self)
        with nogil:
            while first < x.shape[0]:
                self.evaluate(&x[first, 0], min(most, x.shape[0] - first), &values[first, 0])
                first += most
        return values.base

    def add_terms(self, const double[:, ::1] centres, const double[:, ::1] coefficients):
        """Before any step, add a row of coefficients to each of the first few functions."""
        if centres.shape[0]:
            with nogil:
                self.add_many(&centres[0, 0], centres.shape[0], &coefficients[0, 0],
                              coefficients.shape[0])

    def rescale_by(self, double scale, double weight):
        """`rescale`, for Python. The factors of the scaling stay as they are."""
        self.reserve(1)
        self.rescale(scale, weight)

    def step_cost(self):
        return self.cost()

    def get_state(self):
        return self.scaling.get_state()

    def set_state(self, state):
        """Make a new store hold a state that its engine has checked."""
        self.scaling.set_state(state)


cdef class TermStore(FunctionStore):
    """A store of the kernel terms themselves. Its `add_step` must call `update_norm`."""

    def __init__(self, CompiledKernel kernel not None, Scaling scaling):
        super().__init__(kernel.spec.dim, scaling)
        self.kernel, self.norm = kernel, RunningNorm(scaling)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        update_norm(self, step)
        self.add(step.x, step.amounts)

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.norm.rescale(scale, weight)

    def running_norm(self):
        """The K-norm of the function that predicts, or None if it must come from the terms."""
        return self.norm.value()

    def get_state(self):
        return super().get_state() | self.norm.get_state()

    def set_state(self, state):
        super().set_state(state)
        self.norm.set_state(state)


cdef class NodeStore(TermStore):
    """The memory of a tree of terms on a line, which is rescaled lazily.

    A leaf has a row of `places` centres, which are `vacant` where unused, and then a row of
    coefficients for each function. A node has the given shape, and a child for each column.
    """

    def __init__(self, kernel, scaling, Py_ssize_t places, double vacant, tuple node_shape):
        super().__init__(kernel, scaling)
        self.vacant = vacant
        *_, fan = node_shape
        self.arrays = {
            "leaves": aligned_zeros((1, 1 + self.n_functions, places)),
            "leaf_epochs": np.zeros(1, np.int64),
            "nodes": aligned_zeros((1, *node_shape)),
            "children": aligned_zeros((1, fan), np.int32),
            "node_epochs": np.zeros(1, np.int64),
            "folds": np.array([[1.0, 0.0]]),
        }
        self.leaf_size, self.node_size = self.arrays["leaves"].size, self.arrays["nodes"].size
        self.grow(0, 0)

    def _rows(self, more_leaves, more_nodes, more_epochs):
        """The rows in use of each array, with so many more."""
        leaves, nodes = self.n_leaves + more_leaves, self.n_nodes + more_nodes
        return dict(zip(self.arrays, [leaves] * 2 + [nodes] * 3 + [self.epoch + 1 + more_epochs]))

    cdef int grow(self, Py_ssize_t more_leaves, Py_ssize_t more_nodes) except -1:
        if max(self.n_leaves + more_leaves, self.n_nodes + more_nodes) > INT32_MAX:
            raise MemoryError("the tree and spline engines hold at most 2^31 leaves of terms")
        used = self._rows(0, 0, 0)
        try:
            for name, needed in self._rows(more_leaves, more_nodes, 1).items():
                self.arrays[name] = enlarged(self.arrays[name], used[name], needed)
        finally:
            self.leaves = <double*> address(self.arrays["leaves"])
            self.leaf_epochs = <int64_t*> address(self.arrays["leaf_epochs"])
            self.nodes = <double*> address(self.arrays["nodes"])
            self.children = <int32_t*> address(self.arrays["children"])
            self.node_epochs = <int64_t*> address(self.arrays["node_epochs"])
            self.rescalings = <double*> address(self.arrays["folds"])
            self.refresh()
        rows = [len(array) for array in self.arrays.values()]
        self.leaf_capacity, self.node_capacity = min(rows[:2]), min(rows[2:5])
        self.epoch_capacity = rows[5]
        return 0

    cdef void refresh(self) noexcept nogil:
        """Called when an array may have moved or the epoch has changed."""
        pass

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        TermStore.rescale(self, scale, weight)
        self.epoch = open_epoch(self.rescalings, self.epoch, scale, weight)
        self.refresh()

    def bytes_held(self):
        return 8.0 * (self.n_leaves * self.leaf_size + self.n_nodes * self.node_size)

    def terms(self):
        """The centres and coefficients of the function that predicts."""
        columns = self._columns(0, self.n_leaves)
        return columns[0, :, None], self.scaling.combine(columns[1:])

    def table(self, Py_ssize_t start, Py_ssize_t stop):
        """A row for each term in these leaves: its centre, and then its coefficients."""
        return self._columns(start, min(stop, self.n_leaves)).T.copy()

    def _columns(self, Py_ssize_t start, Py_ssize_t stop):
        """The transpose of `table`."""
        cdef Py_ssize_t i, j, c, k = 0, n = 0, n_rows = 1 + self.n_functions
        cdef Py_ssize_t places = self.leaf_size // n_rows
        cdef double[:, ::1] columns = np.empty((n_rows, max(stop - start, 0) * places + 1))
        cdef double[::1] leaf = np.empty(self.leaf_size)
        cdef int64_t epoch
        for i in range(start, stop):
            memcpy(&leaf[0], self.leaves + i * self.leaf_size, 8 * self.leaf_size)
            epoch = self.leaf_epochs[i]
            bring_up_to_date(self.rescalings, self.epoch, self.scaling.functions, &leaf[places],
                             places, &epoch)
            for c in range(n_rows):
                # A vacant place is overwritten by the next, which saves a branch.
                k = n
                for j in range(places):
                    columns[c, k] = leaf[c * places + j]
                    k += leaf[j] != self.vacant
            n = k
        return columns.base[:, :n]

    def get_state(self):
        used = self._rows(0, 0, 0)
        return super().get_state() | {name: self.arrays[name][:used[name]].copy() for name in used}

    def set_state(self, state):
        super().set_state(state)
        self.grow(len(state["leaves"]), len(state["nodes"]))
        self.arrays["folds"] = np.array(state["folds"], order="C")
        for name, array in self.arrays.items():
            array[:len(state[name])] = state[name]
        self.n_leaves, self.n_nodes = len(state["leaves"]), len(state["nodes"])
        self.epoch = len(state["folds"]) - 1
        self.grow(0, 0)
