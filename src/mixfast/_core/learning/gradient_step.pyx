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

from mixfast._core.learning.loss cimport fill_amounts
from mixfast._core.learning.scaling cimport MF_SUM, mf_rescale
from mixfast._core.learning.store cimport Addition


cdef inline Addition addition(GradientRule rule, Py_ssize_t i, const double* x, double y,
                              const double* values) noexcept nogil:
    """What step i adds, given the functions' values at its x."""
    cdef double gamma = rule.plan.schedule.gammas[i], lam = rule.plan.schedule.lams[i]
    # The gradient of the loss in f is Lipschitz, with the constant l'' K(x, x).
    cdef double lipschitz = rule.loss.curvature * rule.c_k_squared
    if rule.guard is not None and gamma * (lam + lipschitz) > 2:
        lipschitz = rule.loss.curvature * rule.guard.diagonal(x)
    fill_amounts(&rule.steps, i, y, values[0], rule.amounts)
    return Addition(i, x, y, values, &rule.amounts[0],
                    max(fabs(1 - gamma * lam), fabs(1 - gamma * (lam + lipschitz))))


@cython.final
cdef class GradientRule:
    """Takes the steps that `plan` holds. K(x, x) is at most `c_k_squared`; a guard may know it."""

    def __init__(self, BlockPlan plan not None, Loss loss not None, double c_k_squared,
                 DivergenceGuard guard):
        self.plan, self.loss, self.c_k_squared, self.guard = plan, loss, c_k_squared, guard
        self.steps = mf_steps(&plan.scales[0], &plan.weights[0], &plan.gains[0], loss.callback)

    cdef int take_steps(self, FunctionStore store, const double* x, const double* y, double* out,
                        Py_ssize_t n) except -1 nogil:
        """Take n planned steps, and write the prediction before each. A failure changes nothing."""
        cdef const double* scales = self.plan.scales
        cdef const double* weights = self.plan.weights
        cdef Py_ssize_t i, stride = store.n_functions, n_iterates = store.scaling.n_iterates
        cdef Addition step
        if self.plan.rescales:
            return self.take_rescaling_step(store, x, y[0], out)
        if not store.run_fused(x, y, &self.steps, n, self.values):
            store.begin_steps(x, n, self.values)
            for i in range(n):
                store.evaluate_step(i, x, self.values + i * stride)
                step = addition(self, i, x, y[i], self.values + i * stride)
                # A store that drops terms weighs them by the factors of the moment.
                store.scaling.scale, store.scaling.weight = scales[i + 1], weights[i + 1]
                if self.plan.is_before_mean:
                    store.restart_mean()
                store.add_step(&step)
                store.scaling.n_iterates += not self.plan.is_before_mean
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

    cdef int take_rescaling_step(self, FunctionStore store, const double* x, double y,
                                 double* out) except -1 nogil:
        """One step that multiplies its new scale, which may be exactly 0, into the store."""
        cdef double scale = self.plan.scales[1]
        cdef double weight = 0 if self.plan.is_before_mean else store.scaling.weight
        cdef Addition step
        store.begin_steps(x, 1, self.values)
        store.evaluate_step(0, x, self.values)
        store.scaling.predict(self.values, 1, 1, out)
        step = addition(self, 0, x, y, self.values)
        store.rescale(scale, weight)
        mf_rescale(store.scaling.functions, self.values, 1, scale, weight)
        store.scaling.scale, store.scaling.weight, store.scaling.weight_error = 1, 1, 0
        store.add_step(&step)
        return 0
