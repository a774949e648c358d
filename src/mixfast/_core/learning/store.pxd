from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from mixfast._core.learning.kernel cimport CompiledKernel
from mixfast._core.learning.loss cimport mf_rule, mf_steps
from mixfast._core.learning.scaling cimport MF_MOST_VALUES, RunningNorm, Scaling, add_to_norm


cdef enum:
    # Steps are taken in blocks that end at multiples of this.
    BLOCK = 256

# What one step adds: amounts[c] K(x, .) to function c.
cdef struct Addition:
    # The sample's place in its block, its point, and the functions' values there just before.
    # `size` is the largest |y|, to which tol is relative, or 0 if no term may be dropped.
    Py_ssize_t i
    const double* x
    double size
    const double* values
    const double* amounts
    # The most by which this step can multiply the K-norm of an earlier error in f.
    double amplification


cdef class FunctionStore:
    cdef readonly Py_ssize_t dim
    cdef readonly Scaling scaling
    cdef int n_functions
    # Rough nanoseconds for a rescaling, where that matters.
    cdef double rescale_cost
    # The threads of the call in hand, or None.
    cdef object pool

    cdef double cost(self) noexcept nogil
    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil
    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil
    cdef void add(self, const double* x, const double* amounts) noexcept nogil
    cdef void rescale(self, double scale, double weight) noexcept nogil

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil
    cdef int reserve(self, Py_ssize_t n) except -1 nogil
    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil
    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil
    cdef void add_step(self, const Addition* step) noexcept nogil
    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil
    cdef Py_ssize_t rule_points(self) noexcept nogil
    cdef bint run_rule(self, const double* points, Py_ssize_t n_points, const mf_rule* rule,
                       Py_ssize_t n, double* values) noexcept nogil
    cdef int start_block(self) except -1 nogil
    cdef void end_block(self) noexcept nogil
    cdef void restart_mean(self) noexcept nogil
    cdef Py_ssize_t terms_held(self) noexcept nogil

    cdef int fill_predictions(self, const double* x, Py_ssize_t n, double* out) except -1 nogil


cdef class TermStore(FunctionStore):
    cdef CompiledKernel kernel
    cdef readonly RunningNorm norm


cdef class NodeStore(TermStore):
    # The arrays by their keys in a saved state, and where each one starts.
    cdef dict arrays
    cdef double* leaves
    cdef double* nodes
    cdef int32_t* children
    cdef int64_t* leaf_epochs
    cdef int64_t* node_epochs
    cdef double* rescalings
    cdef int64_t epoch
    cdef double vacant
    # The doubles in a leaf and in a node.
    cdef Py_ssize_t leaf_size, node_size
    cdef Py_ssize_t n_leaves, n_nodes, leaf_capacity, node_capacity, epoch_capacity

    cdef int grow(self, Py_ssize_t more_leaves, Py_ssize_t more_nodes) except -1
    cdef void refresh(self) noexcept nogil


cdef inline int check_running(pool) except -1:
    """Raise if the call that has this pool, or None, has been interrupted."""
    PyErr_CheckSignals()
    if pool is not None:
        pool.check_running()
    return 0


cdef inline Py_ssize_t points_at_once(FunctionStore store) noexcept nogil:
    """The most points that `evaluate` and `begin_steps` may be given."""
    return min(BLOCK, MF_MOST_VALUES // store.n_functions)


cdef inline void update_norm(TermStore store, const Addition* step) noexcept nogil:
    add_to_norm(store.norm, step.values, step.amounts, store.kernel.diagonal(step.x))


cdef inline int reserve_nodes(NodeStore store, Py_ssize_t n_leaves,
                              Py_ssize_t n_nodes) except -1 nogil:
    """Make room for so many more leaves and nodes, and for one more epoch."""
    if (store.n_leaves + n_leaves > store.leaf_capacity or store.epoch + 2 > store.epoch_capacity
            or store.n_nodes + n_nodes > store.node_capacity):
        with gil:
            store.grow(n_leaves, n_nodes)
    return 0
