"""The spectral engine's store: for each function, a vector of weights on a finite basis.

Each term of the kernel has a tensor product of features, or a truncated tensor basis. Each kind has
a fused loop of its own (feature_sums.c and truncated_sums.c in src/simd/learning), so a basis with
both is learnt a step at a time. mixfast/_learning/features builds the bases.
"""

from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.factor cimport MF_BATCH, MF_RECURRENCE_SIZE, compiled_factor
from mixfast._core.learning.loss cimport mf_rule, mf_steps
from mixfast._core.learning.scaling cimport SparseRescaler
from mixfast._core.learning.store cimport BLOCK, Addition, FunctionStore, points_at_once

import numpy as np

from mixfast._core.arrays import aligned_zeros

# Up to this size, steps that are not fused get the features of their whole block at once.
cdef Py_ssize_t SMALL_BASIS = 64


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    """The size is a multiple of MF_ALIGN, which is 4."""
    cdef double first = 0, second = 0, third = 0, fourth = 0
    cdef Py_ssize_t j
    for j in range(0, size, 4):
        first, second = first + a[j] * b[j], second + a[j + 1] * b[j + 1]
        third, fourth = third + a[j + 2] * b[j + 2], fourth + a[j + 3] * b[j + 3]
    return (first + third) + (second + fourth)


cdef inline void add_multiple(double* a, double amount, const double* b,
                              Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        a[j] += amount * b[j]


cdef class TruncatedBases:
    """The truncated tensor bases of a kernel's terms, as the C code sees them.

    `placed` has each with the start of its weights, among the `size` of a function.
    """

    def __init__(self, placed, Py_ssize_t dim, Py_ssize_t size, int n_functions):
        cdef mf_truncated_tensor* terms
        cdef const int32_t[:, ::1] pairs
        cdef const int32_t[::1] heights
        cdef const double[:, ::1] series
        cdef Py_ssize_t t, j
        terms = <mf_truncated_tensor*> calloc(len(placed), sizeof(mf_truncated_tensor))
        self.spec, self.owned = mf_truncated_basis(terms, len(placed), dim, size, n_functions), []
        self.axes = <mf_axis*> calloc(len(placed) * dim, sizeof(mf_axis))
        if terms == NULL or self.axes == NULL:
            raise MemoryError
        for t, (start, tensor) in enumerate(placed):
            for j, axis in enumerate(tensor.axes):
                series = axis.padded_coefficients
                self.owned.append(series)
                self.axes[t * dim + j] = mf_axis(axis.origin, axis.half, axis.length, axis.n_stored,
                                                 series.shape[0], &series[0, 0])
            layout = tensor.layout
            pairs, heights = layout.pairs, tensor.heights
            terms[t] = mf_truncated_tensor(
                axes=self.axes + t * dim, pairs=NULL,
                heights=&heights[0], n_pairs=pairs.shape[0], n_panels=heights.shape[0],
                left=layout.left.rows[0], right=layout.right.rows[0],
                root=sqrt(tensor.amplitude), start=start, scratch=self.n_scratch,
            )
            if pairs.shape[0]:
                terms[t].pairs = &pairs[0, 0]
            self.owned += [pairs, heights]
            self.n_scratch += layout.n_rows * MF_GROUP

    def __dealloc__(self):
        free(<void*> self.spec.terms)
        free(self.axes)


cdef class SpectralStore(FunctionStore):
    """Weights on a `Basis`. Its features are orthonormal in K, to within its error."""

    def __init__(self, basis, Py_ssize_t dim, scaling):
        cdef mf_product* products = <mf_product*> calloc(len(basis.products), sizeof(mf_product))
        cdef const int32_t[:, ::1] rows
        cdef Py_ssize_t p, f, n_scratch = 0
        if products == NULL:
            raise MemoryError
        self.spec.products = products
        super().__init__(dim, scaling)
        self.basis = basis
        tensors, truncated_terms = basis.placed
        self.spec = mf_basis(products, len(tensors), self.dim, basis.size, self.n_functions)
        for p, (start, product) in enumerate(tensors):
            rows = product.rows
            products[p].rows, products[p].n_rows = <const mf_row*> &rows[0, 0], rows.shape[0]
            products[p].start, products[p].n_factors = start, len(product.factors)
            for f, factor in enumerate(product.factors):
                products[p].factors[f] = compiled_factor(factor, f, product.strides[f], n_scratch)
                n_scratch += MF_BATCH * MF_RECURRENCE_SIZE + 2 * len(factor.padded_constants)
        if truncated_terms:
            self.truncated = TruncatedBases(truncated_terms, dim, basis.size, self.n_functions)
            spans = [(start, start + each.size) for start, each in truncated_terms]
            self.truncated_spans = np.array(spans, np.intp)
            n_scratch = max(n_scratch, self.truncated.n_scratch)
        self.vectors = aligned_zeros((self.n_functions, basis.size))
        self.block_features = np.empty((BLOCK, min(basis.size, SMALL_BASIS)))
        self.scratch = aligned_zeros(n_scratch)
        self.rescaler, self.n_active = SparseRescaler(self.vectors, scaling), basis.n_active
        self.rescale_cost, self.basis_cost = basis.size, basis.cost

    def __dealloc__(self):
        free(<void*> self.spec.products)

    cdef double cost(self) noexcept nogil:
        return self.n_functions * self.basis_cost

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef double* scratch = <double*> malloc(self.scratch.shape[0] * sizeof(double))
        if scratch == NULL:
            raise MemoryError
        memset(values, 0, n * self.n_functions * sizeof(double))
        if self.spec.n_products:
            mf_features(active_isa()).evaluate(&self.spec, &self.vectors[0, 0], x, n, values,
                                               scratch)
        if self.truncated is not None:
            mf_truncated_sums(active_isa()).evaluate(&self.truncated.spec, &self.vectors[0, 0], x,
                                                     n, values, scratch)
        free(scratch)
        return 0

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        if self.truncated is None:
            mf_features(active_isa()).learn(&self.spec, &self.vectors[0, 0], x, y, steps, n, values,
                                            &self.scratch[0])
        elif self.spec.n_products == 0:
            mf_truncated_sums(active_isa()).learn(&self.truncated.spec, &self.vectors[0, 0], x, y,
                                                  steps, n, values, &self.scratch[0])
        else:
            return False
        self.report_writes(x, n)
        return True

    cdef Py_ssize_t rule_points(self) noexcept nogil:
        return min(MF_BATCH if self.spec.n_products else MF_GROUP, points_at_once(self))

    cdef bint run_rule(self, const double* points, Py_ssize_t n_points, const mf_rule* rule,
                       Py_ssize_t n, double* values) noexcept nogil:
        if self.truncated is None:
            mf_feature_rules(active_isa()).follow(&self.spec, &self.vectors[0, 0], points, n_points,
                                                  rule, self.scaling.functions, n, values,
                                                  &self.scratch[0])
        elif self.spec.n_products == 0:
            mf_truncated_sums(active_isa()).follow(&self.truncated.spec, &self.vectors[0, 0],
                                                   points, n_points, rule, self.scaling.functions,
                                                   n, values, &self.scratch[0])
        else:
            return False
        self.report_writes(points, n)
        return True

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if self.spec.size <= SMALL_BASIS:
            self.fill_features(x, n, &self.block_features[0, 0])
        return 0

    cdef void add_step(self, const Addition* step) noexcept nogil:
        cdef Py_ssize_t c
        if self.spec.size > SMALL_BASIS:
            self.add(step.x, step.amounts)
            return
        for c in range(self.n_functions):
            add_multiple(&self.vectors[c, 0], step.amounts[c], &self.block_features[step.i, 0],
                         self.spec.size)
        self.report_writes(step.x, 1)

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef Py_ssize_t c
        if self.spec.size <= SMALL_BASIS:
            for c in range(self.n_functions):
                values[c] = dot(&self.vectors[c, 0], &self.block_features[i, 0], self.spec.size)
            return
        memset(values, 0, self.n_functions * sizeof(double))
        if self.spec.n_products:
            mf_features(active_isa()).evaluate(&self.spec, &self.vectors[0, 0], x, 1, values,
                                               &self.scratch[0])
        if self.truncated is not None:
            mf_truncated_sums(active_isa()).evaluate_point(&self.truncated.spec,
                                                           &self.vectors[0, 0], x, values,
                                                           &self.scratch[0])

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        self.add_rows(x, 1, amounts, self.n_functions)

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        self.add_rows(x, n, coefficients, n_rows)
        return 0

    cdef void add_rows(self, const double* x, Py_ssize_t n, const double* coefficients,
                       Py_ssize_t n_rows) noexcept nogil:
        cdef double* weights
        cdef Py_ssize_t c
        for c in range(n_rows):
            weights = &self.vectors[c, 0]
            if self.spec.n_products:
                mf_features(active_isa()).add(&self.spec, weights, x, coefficients + c * n, n,
                                              &self.scratch[0])
            if self.truncated is not None:
                mf_truncated_sums(active_isa()).add(&self.truncated.spec, weights, x,
                                                    coefficients + c * n, n, &self.scratch[0])
        self.report_writes(x, n)

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.rescaler.rescale(scale, weight)

    cdef void report_writes(self, const double* x, Py_ssize_t n) noexcept nogil:
        """Tell the rescaler which weights the samples x have changed, if it wants to know."""
        cdef Py_ssize_t p, done = 0
        if not self.rescaler.wants_marks(n * self.n_active):
            return
        for p in range(0 if self.truncated is None else self.truncated_spans.shape[0]):
            self.rescaler.mark(self.truncated_spans[p, 0], self.truncated_spans[p, 1])
        while done < n:
            for p in range(self.spec.n_products):
                self.mark(self.spec.products + p, x + done * self.dim, min(MF_BATCH, n - done))
            done += MF_BATCH

    cdef void mark(self, const mf_product* product, const double* x, Py_ssize_t n) noexcept nogil:
        cdef ptrdiff_t places[MF_BATCH]
        cdef const mf_row* row
        cdef Py_ssize_t i, r
        mf_features(active_isa()).locate(&self.spec, product, x, n, places, &self.scratch[0])
        for i in range(n):
            for r in range(product.n_rows):
                row = product.rows + r
                self.rescaler.mark(places[i] + row.place + row.first,
                                   places[i] + row.place + row.end)

    cdef void fill_features(self, const double* x, Py_ssize_t n, double* rows) noexcept nogil:
        memset(rows, 0, n * self.spec.size * sizeof(double))
        if self.spec.n_products:
            mf_features(active_isa()).features(&self.spec, x, n, rows, &self.scratch[0])
        if self.truncated is not None:
            mf_truncated_sums(active_isa()).features(&self.truncated.spec, x, n, rows,
                                                     &self.scratch[0])

    def features(self, const double[:, ::1] x):
        """A dense row of features for each point."""
        cdef double[:, ::1] rows = np.empty((x.shape[0], self.spec.size))
        if x.shape[0]:
            self.fill_features(&x[0, 0], x.shape[0], &rows[0, 0])
        return rows.base

    def coordinates(self):
        """The weights of the function that predicts, for each output in turn."""
        cdef double[::1] out = np.empty(self.scaling.functions.n_outputs * self.spec.size)
        self.scaling.predict(&self.vectors[0, 0], 1, self.spec.size, &out[0])
        return out.base

    def set_initial_coordinates(self, coordinates):
        np.asarray(self.vectors)[:self.scaling.n_outputs] = coordinates.reshape(-1, self.spec.size)
        self.rescaler.tracking = False

    def get_state(self):
        return super().get_state() | {"vectors": np.array(self.vectors)}

    def set_state(self, state):
        cdef const double[:, :] vectors = state["vectors"]
        super().set_state(state)
        self.vectors[...] = vectors
        self.rescaler.tracking = False
