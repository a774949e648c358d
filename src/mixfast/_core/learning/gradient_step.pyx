"""The learning rule: regularised stochastic gradient descent in a kernel's space, for one output.

    f_{t+1} = (1 - gamma_t lam_t) f_t - gamma_t loss'(f_t(x_t), y_t) K(x_t, .)

The shrinking is already in the scales of a `BlockPlan`. What each step then adds is `mf_amount` of
src/simd/learning/gradient_step.h. A store may apply that in a fused loop of its own, and for the
other stores the loop is here. A rule of another form would stand beside `GradientRule`.

References
----------
Kivinen, J., Smola, A. J. and Williamson, R. C. (2004). Online learning with kernels. IEEE
Transactions on Signal Processing 52(8).
"""

cimport cython
from libc.math cimport fabs

from mixfast._core.learning.loss cimport MF_SQUARED_DERIVATIVE, fill_amounts, mf_loss
from mixfast._core.learning.scaling cimport MF_SUM, MF_SUM_AMOUNT, mf_rescale
from mixfast._core.learning.store cimport Addition
from mixfast._core.learning.sum cimport is_sum


cdef inline Addition addition(GradientRule rule, Py_ssize_t i, const double* x, double y,
                              const double* values) noexcept nogil:
    """What step i adds, given the functions' values at its x, and the rule's `amounts`."""
    cdef double gamma = rule.plan.schedule.gammas[i], lam = rule.plan.schedule.lams[i]
    # The gradient of the loss in f is Lipschitz, with the constant l'' K(x, x).
    cdef double lipschitz = rule.loss.curvature * rule.c_k_squared
    if rule.guard is not None and gamma * (lam + lipschitz) > 2:
        lipschitz = rule.loss.curvature * rule.guard.diagonal(x)
    return Addition(i, x, y, values, &rule.amounts[0],
                    max(fabs(1 - gamma * lam), fabs(1 - gamma * (lam + lipschitz))))


cdef inline void add_planned(GradientRule rule, FunctionStore store, Py_ssize_t i, const double* x,
                             double y, const double* values) noexcept nogil:
    cdef Addition step = addition(rule, i, x, y, values)
    # A store that drops terms weighs them by the factors of the moment.
    store.scaling.scale, store.scaling.weight = rule.plan.scales[i + 1], rule.plan.weights[i + 1]
    if rule.plan.is_before_mean:
        store.restart_mean()
    store.add_step(&step)
    store.scaling.n_iterates += not rule.plan.is_before_mean


cdef inline double step_of_rest(GradientRule rule, FunctionStore rest, Py_ssize_t i,
                                double f) noexcept nogil:
    """Take step i in the rest of a sum, given the first part's f(x). Returns the derivative."""
    cdef const double* x = rule.x + i * rest.dim
    cdef double* values = rule.values + i * rest.n_functions
    cdef double derivative
    if i < rule.n_taken:
        return rule.derivatives[i]  # A fused loop may ask again.
    rest.evaluate_step(i, x, values)
    f += rule.steps.scale[i] * values[0]
    if rule.steps.loss.derivative == NULL:
        derivative = MF_SQUARED_DERIVATIVE(f, rule.y[i])
    else:
        derivative = rule.loss.derivative(f, rule.y[i])
    rule.amounts[0] = rule.steps.gain[i] * -derivative
    rule.amounts[1] = MF_SUM_AMOUNT(rule.steps.weight[i], rule.amounts[0])
    add_planned(rule, rest, i, x, rule.y[i], values)
    rule.derivatives[i], rule.n_taken = derivative, i + 1
    return derivative


cdef double derivative_in_sum(void* rule, double f, double number) noexcept nogil:
    return step_of_rest(<GradientRule> rule, <FunctionStore> (<GradientRule> rule).rest,
                        <Py_ssize_t> number, f)


@cython.final
cdef class GradientRule:
    """Takes the steps that `plan` holds. K(x, x) is at most `c_k_squared`; a guard may know it."""

    def __init__(self, BlockPlan plan not None, Loss loss not None, double c_k_squared,
                 DivergenceGuard guard):
        self.plan, self.loss, self.c_k_squared, self.guard = plan, loss, c_k_squared, guard
        self.steps = mf_steps(&plan.scales[0], &plan.weights[0], &plan.gains[0], loss.callback)
        for i in range(BLOCK):
            self.numbers[i] = i

    cdef int take_steps(self, FunctionStore store, const double* x, const double* y, double* out,
                        Py_ssize_t n) except -1 nogil:
        """Take n planned steps, and write the prediction before each. A failure changes nothing."""
        cdef const double* scales = self.plan.scales
        cdef const double* weights = self.plan.weights
        cdef Py_ssize_t i, stride = store.n_functions, n_iterates = store.scaling.n_iterates
        if self.plan.rescales:
            return self.take_rescaling_step(store, x, y[0], out)
        if not (self.run_fused_part(<SumStore> store, x, y, n) if is_sum(store)
                else store.run_fused(x, y, &self.steps, n, self.values)):
            store.begin_steps(x, n, self.values)
            for i in range(n):
                store.evaluate_step(i, x, self.values + i * stride)
                fill_amounts(&self.steps, i, y[i], self.values[i * stride], self.amounts)
                add_planned(self, store, i, x, y[i], self.values + i * stride)
                x += store.dim
        self.plan.update_factors(store.scaling, n)

        if store.scaling.averages and not self.plan.is_before_mean:
            for i in range(n):
                out[i] = (MF_SUM(weights[i], self.values[2 * i], self.values[2 * i + 1])
                          / (n_iterates + i))
        else:
            for i in range(n):
                out[i] = scales[i] * self.values[i * stride]
        return 0

    cdef bint run_fused_part(self, SumStore store, const double* x, const double* y,
                             Py_ssize_t n) except -1 nogil:
        """Run the fused loop of a sum's first part, with a loss that takes the rest's steps.

        In place of each output, that loss is given the number of the step.
        """
        cdef mf_steps steps = self.steps
        cdef Py_ssize_t k
        # A run of no steps tells whether there is such a loop.
        if not store.first.run_fused(x, y, &steps, 0, store.first_values):
            return store.next_tried is not None and self.run_fused_part(store.next_tried, x, y, n)
        steps.loss = mf_loss(derivative_in_sum, <void*> self)
        self.rest, self.x, self.y, self.n_taken = <void*> store.rest, x, y, 0
        store.rest.begin_steps(x, n, self.values)
        store.first.run_fused(x, self.numbers, &steps, n, store.first_values)
        for k in range(n * store.n_functions):
            self.values[k] += store.first_values[k]
        return True

    cdef int take_rescaling_step(self, FunctionStore store, const double* x, double y,
                                 double* out) except -1 nogil:
        """One step that multiplies its new scale, which may be exactly 0, into the store."""
        cdef double scale = self.plan.scales[1]
        cdef double weight = 0 if self.plan.is_before_mean else store.scaling.weight
        cdef Addition step
        store.begin_steps(x, 1, self.values)
        store.evaluate_step(0, x, self.values)
        store.scaling.predict(self.values, 1, 1, out)
        fill_amounts(&self.steps, 0, y, self.values[0], self.amounts)
        step = addition(self, 0, x, y, self.values)
        store.rescale(scale, weight)
        mf_rescale(store.scaling.functions, self.values, 1, scale, weight)
        store.scaling.scale, store.scaling.weight, store.scaling.weight_error = 1, 1, 0
        store.add_step(&step)
        return 0
