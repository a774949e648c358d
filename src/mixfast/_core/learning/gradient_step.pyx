"""The learning rule: regularised stochastic gradient descent in a kernel's space.

    f_{t+1} = (1 - gamma_t lam_t) f_t - gamma_t w_t loss'(f_t(x_t), y_t) K(x_t, .)

A step may take the mean over a batch of samples, and each output has its own f. For temporal
differences, y_t is the reward plus the discounted f_t at the next state.

The shrinking is already in the scales of a `BlockPlan`. What a step then adds is in
src/simd/learning/gradient_step.h. A store may apply that in a loop of its own. For the other
stores, this module gives the general loop a way to evaluate and a way to add.

References
----------
Kivinen, J., Smola, A. J. and Williamson, R. C. (2004). Online learning with kernels. IEEE
Transactions on Signal Processing 52(8).
"""

cimport cython
from libc.math cimport fabs
from libc.string cimport memcmp, memcpy

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.loss cimport (
    MF_LOSS_CALLBACK,
    derivative_at,
    mf_loss,
    mf_rules,
    mf_steps,
)
from mixfast._core.learning.samples cimport largest_size
from mixfast._core.learning.scaling cimport MF_SUM_AMOUNT, mf_rescale
from mixfast._core.learning.store cimport Addition, points_at_once
from mixfast._core.learning.sum cimport is_sum

import numpy as np


cdef inline double amplification(GradientRule rule, Py_ssize_t step,
                                 double weighted_diagonal) noexcept nogil:
    """The most by which a planned step can multiply an error's K-norm, given its mean w K(x, x)."""
    cdef double gamma = rule.plan.schedule.gammas[step], lam = rule.plan.schedule.lams[step]
    # The gradient of the loss in f is Lipschitz with this constant.
    cdef double lipschitz = rule.loss.curvature * weighted_diagonal
    return (max(fabs(1 - gamma * lam), fabs(1 - gamma * (lam + lipschitz)))
            + gamma * rule.rule.discount * lipschitz)


cdef inline void rescale_for_step(BlockPlan plan, FunctionStore store,
                                  double* values) noexcept nogil:
    """Multiply the one planned step's scale, which may be exactly 0, into the store."""
    cdef double scale = plan.scales[1], weight = 0 if plan.is_before_mean else store.scaling.weight
    store.rescale(scale, weight)
    mf_rescale(store.scaling.functions, values, 1, scale, weight)
    store.scaling.scale, store.scaling.weight, store.scaling.weight_error = 1, 1, 0


cdef inline double weight_of(GradientRule rule, Py_ssize_t i) noexcept nogil:
    return 1 if rule.now.sample_weights == NULL else rule.now.sample_weights[i]


cdef inline void evaluate_point(GradientRule rule, FunctionStore store, Py_ssize_t i,
                                double* values) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(store.n_functions):
        values[c] = rule.begun[i * store.n_functions + c]
    store.evaluate_step(i, rule.points + i * store.dim, values)
    for c in range(store.n_functions):
        rule.latest_values[c] = values[c]
    rule.latest = i


cdef inline Addition start_step(GradientRule rule, FunctionStore store, Py_ssize_t number,
                                Addition first, double weight) noexcept nogil:
    """Complete the first addition of a planned step, whose samples have this mean weight."""
    first.amplification = amplification(rule, number, weight * rule.c_k_squared)
    if first.amplification > 1 and rule.guard is not None:
        first.amplification = amplification(rule, number, weight * rule.guard.diagonal(first.x))
    if rule.plan.rescales:
        rescale_for_step(rule.plan, store, <double*> first.values)
        return first
    # A store that drops terms weighs them by the factors of the moment.
    store.scaling.scale = rule.plan.scales[number + 1]
    store.scaling.weight = rule.plan.weights[number + 1]
    if rule.plan.is_before_mean:
        store.restart_mean()
    return first


cdef inline void add_sample(GradientRule rule, FunctionStore store, Py_ssize_t i,
                            const double* amounts) noexcept nogil:
    cdef Addition step = Addition(i, rule.points + i * store.dim, 0, &rule.latest_values[0],
                                  amounts, 1)
    cdef Py_ssize_t k, batch = rule.now.batch, number = i if batch == 1 else i // batch
    cdef double weight = 0
    if rule.latest != i:
        evaluate_point(rule, store, i, &rule.latest_values[0])
    rule.latest = -1
    if rule.open_step != NULL:
        step.size, step.amplification = rule.open_step.size, rule.open_step.amplification
        rule.open_step.amplification = 1
        store.add_step(&step)
        return
    if not rule.has_next_states:
        step.size = largest_size(rule.now.y + i * rule.now.y_stride, rule.now.y_stride)
    if i == number * batch:
        for k in range(i, i + batch):
            weight += weight_of(rule, k)
        step = start_step(rule, store, number, step, weight / batch)
    store.add_step(&step)
    store.scaling.n_iterates += i + 1 == (number + 1) * batch and not rule.plan.is_before_mean


cdef void evaluate_in_store(void* rule, Py_ssize_t i, int n, double* values) noexcept nogil:
    evaluate_point(<GradientRule> rule, <FunctionStore> (<GradientRule> rule).store, i, values)


cdef void add_in_store(void* rule, Py_ssize_t i, int n, const double* amounts) noexcept nogil:
    add_sample(<GradientRule> rule, <FunctionStore> (<GradientRule> rule).store, i, amounts)


cdef inline double take_plain_step(GradientRule rule, FunctionStore store, Py_ssize_t i,
                                   double others) noexcept nogil:
    """Take step i without the general loop's callbacks, and return the loss's derivative.

    f(x) is the store's value plus `others`. Sample weights must be in the gains.
    """
    cdef const mf_steps* steps = &rule.now.steps
    cdef double* values = &rule.values[i * store.n_functions]
    cdef double amounts[2]
    cdef Addition step = Addition(i, rule.points + i * store.dim, fabs(rule.now.y[i]), values,
                                  &amounts[0], 1)
    store.evaluate_step(i, step.x, values)
    cdef double derivative = derivative_at(&steps.loss, steps.scale[i] * values[0] + others,
                                           rule.now.y[i])
    amounts[0] = steps.gain[i] * -derivative
    amounts[1] = MF_SUM_AMOUNT(steps.weight[i], amounts[0])
    step = start_step(rule, store, i, step, weight_of(rule, i))
    store.add_step(&step)
    store.scaling.n_iterates += not rule.plan.is_before_mean
    return derivative


cdef inline double step_of_rest(GradientRule rule, FunctionStore rest, Py_ssize_t i,
                                double f) noexcept nogil:
    """Take step i in the rest of a sum, given the first part's f(x). Returns the derivative."""
    # A fused loop may ask again.
    if i >= rule.n_taken:
        rule.derivatives[i], rule.n_taken = take_plain_step(rule, rest, i, f), i + 1
    return rule.derivatives[i]


cdef double derivative_in_sum(void* rule, double f, double number) noexcept nogil:
    return step_of_rest(<GradientRule> rule, <FunctionStore> (<GradientRule> rule).store,
                        <Py_ssize_t> number, f)


@cython.final
cdef class GradientRule:
    """Takes the steps that `plan` holds, in stores like `store`.

    K(x, x) is at most `c_k_squared`; a guard may know it. `discount` is None without next states.
    """

    def __init__(self, BlockPlan plan not None, FunctionStore store not None,
                 CompiledLoss loss not None, Py_ssize_t batch, discount, double c_k_squared,
                 DivergenceGuard guard):
        cdef Py_ssize_t size = points_at_once(store) * store.n_functions
        self.plan, self.loss, self.c_k_squared, self.guard = plan, loss, c_k_squared, guard
        self.rule.steps = mf_steps(&plan.scales[0], &plan.weights[0], &plan.gains[0], loss.spec)
        self.rule.batch, self.rule.y_stride = batch, store.scaling.functions.n_outputs
        self.has_next_states, self.rule.discount = discount is not None, discount or 0
        self.is_plain = batch == 1 == self.rule.y_stride and not self.has_next_states
        self.values, self.derivatives, self.begun = np.empty(size), np.empty(size), np.empty(size)
        self.latest_values = np.zeros(store.n_functions)
        self.rule.derivatives = &self.derivatives[0]
        if self.has_next_states:
            self.gathered = np.empty(BLOCK * store.dim)
            self.discounted = np.empty(size)
            self.rule.discounted = &self.discounted[0]
        for i in range(BLOCK):
            self.numbers[i], self.following[i] = i, i + 1

    cdef Py_ssize_t most_samples(self, FunctionStore store, Samples samples,
                                 Py_ssize_t n) noexcept nogil:
        """How many of n samples `take_steps` can have at once, from 1 up."""
        cdef Py_ssize_t dim = store.dim, most = BLOCK if self.is_plain else store.rule_points()
        if not self.has_next_states:
            return min(n, most)
        # Along a path, a next state is the following sample, and needs no point of its own.
        self.n_on_path = min(n, most) - 1
        if memcmp(samples.x_next, samples.x + dim, self.n_on_path * dim * sizeof(double)) == 0:
            return min(n, most - 1)
        self.n_on_path = 0
        return min(n, most // 2)

    cdef Py_ssize_t gather_points(self, Samples samples, Py_ssize_t n,
                                  Py_ssize_t dim) noexcept nogil:
        """Follow the samples by the next states that are not among them, and count them all."""
        cdef Py_ssize_t i, j, n_points = n
        cdef double* points = &self.gathered[0]
        cdef bint continues
        if n <= self.n_on_path:
            self.now.next = self.following
            return n + 1
        self.points = <double*> memcpy(points, samples.x, n * dim * sizeof(double))
        for i in range(n):
            continues = i + 1 < n
            for j in range(dim):
                points[n_points * dim + j] = samples.x_next[i * dim + j]
                continues &= points[n_points * dim + j] == points[(i + 1) * dim + j]
            self.places[i] = i + 1 if continues else n_points
            n_points += not continues
        self.now.next = self.places
        return n_points

    cdef int take_steps(self, FunctionStore store, Samples samples, double* out,
                        Py_ssize_t n) except -1 nogil:
        """Take the planned steps of n samples, and write the prediction before each.

        A failure changes nothing. A step that rescales must have one sample.
        """
        cdef Py_ssize_t n_points = n, n_iterates = store.scaling.n_iterates
        cdef double weight = store.scaling.weight
        self.now, self.points, self.open_step = self.rule, samples.x, NULL
        self.now.y, self.now.sample_weights = samples.y, samples.weights
        if self.has_next_states:
            n_points = self.gather_points(samples, n, store.dim)
        if self.is_plain and not self.plan.rescales:
            self.take_plain_steps(store, n)
        else:
            self.follow(store, n_points, n, not self.plan.rescales)
        if not self.plan.rescales:
            self.plan.update_factors(store.scaling, n // self.rule.batch)
        self.fill_predictions(store, weight, n_iterates, n, out)
        return 0

    cdef OpenStep open(self, FunctionStore store, double size, double mean_weight) noexcept nogil:
        """Take the one planned step, but for its additions. Those are left to `take_known`."""
        if self.plan.rescales:
            rescale_for_step(self.plan, store, &self.latest_values[0])
        else:
            self.plan.update_factors(store.scaling, 1)
        return OpenStep(self.plan.gains[0], self.plan.weights[0], size * (not self.has_next_states),
                        amplification(self, 0, mean_weight * self.c_k_squared))

    cdef int take_known(self, FunctionStore store, OpenStep* step, const double* x,
                        double* derivatives, Py_ssize_t n) except -1 nogil:
        """Add n of an open step's samples, given their weighted derivatives."""
        self.now, self.points, self.open_step = self.rule, x, step
        self.now.steps.gain, self.now.steps.weight = &step.gain, &step.weight
        self.now.derivatives, self.now.are_known = derivatives, True
        return self.follow(store, n, n, True)

    cdef int follow(self, FunctionStore store, Py_ssize_t n_points, Py_ssize_t n,
                    bint may_fuse) except -1 nogil:
        if may_fuse and store.run_rule(self.points, n_points, &self.now, n, &self.values[0]):
            return 0
        store.begin_steps(self.points, n_points, &self.begun[0])
        self.store, self.latest = <void*> store, -1
        mf_rules(active_isa()).follow(&self.now, store.scaling.functions, n, &self.values[0],
                                      <void*> self, evaluate_in_store, add_in_store)
        return 0

    cdef int take_plain_steps(self, FunctionStore store, Py_ssize_t n) except -1 nogil:
        """Take them in a store's own loop, if it has one. Sample weights go into the gains."""
        cdef Py_ssize_t i
        if self.now.sample_weights != NULL:
            for i in range(n):
                self.gains[i] = self.plan.gains[i] * self.now.sample_weights[i]
            self.now.steps.gain = self.gains
        if (self.run_fused_part(<SumStore> store, n) if is_sum(store)
                else store.run_fused(self.points, self.now.y, &self.now.steps, n, &self.values[0])):
            return 0
        store.begin_steps(self.points, n, &self.values[0])
        for i in range(n):
            take_plain_step(self, store, i, -0.0)
        return 0

    cdef bint run_fused_part(self, SumStore store, Py_ssize_t n) except -1 nogil:
        """Run the fused loop of a sum's first part, with a loss that takes the rest's steps.

        In place of each output, that loss is given the number of the step.
        """
        cdef mf_steps steps = self.now.steps
        cdef Py_ssize_t k
        # A run of no steps tells whether there is such a loop.
        if not store.first.run_fused(self.points, self.numbers, &steps, 0, store.first_values):
            return store.next_tried is not None and self.run_fused_part(store.next_tried, n)
        steps.loss = mf_loss(MF_LOSS_CALLBACK, 0, derivative_in_sum, <void*> self)
        self.store, self.n_taken = <void*> store.rest, 0
        store.rest.begin_steps(self.points, n, &self.values[0])
        store.first.run_fused(self.points, self.numbers, &steps, n, store.first_values)
        for k in range(n * store.n_functions):
            self.values[k] += store.first_values[k]
        return True

    cdef void fill_predictions(self, FunctionStore store, double weight, Py_ssize_t n_iterates,
                               Py_ssize_t n, double* out) noexcept nogil:
        """Write them for the n samples in hand, given the weight and the iterates before those."""
        cdef const double* weights = &weight if self.plan.rescales else self.plan.weights
        cdef bint is_mean = store.scaling.averages and not self.plan.is_before_mean
        mf_rules(active_isa()).predict(store.scaling.functions, self.rule.batch, &self.values[0], n,
                                       weights if is_mean else &self.plan.scales[0],
                                       n_iterates * is_mean, out)
