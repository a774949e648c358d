"""The predictors that regress a series' next change on its lags and features."""

from libc.math cimport NAN, fabs, isnan, sqrt
from libc.stdint cimport int64_t

from mixfast._core.predictor cimport Predictor
from mixfast._core.regression cimport Regression
from mixfast._core.series cimport Scale, Series, View, clipped

import numpy as np
from mixfast._tune import T

# The ridge of plain least squares, in units of the square of the series' first change.
cdef double PLAIN_NOISE = T("PLAIN", 1e-4)
# No input or forecast is larger, in its own units, so that no sum of squares overflows.
cdef double LARGEST = 1e30
cdef double NOISE_START = T("NOISE_START", 0.5), NOISE_RATE = T("NOISE_RATE", 0.01), NOISE_FLOOR = 1e-8
# In predictive deviations. A larger error weighs less.
cdef double HUBER = T("HUBER", 3)
# In usual sizes. A sample with a larger input weighs less, and a kernel sees the input clipped.
cdef double REACH = 10
cdef double UNIT_SD = T("UNIT_SD", 0), DIFF = T("DIFF", 0)


cdef class LeastSquares(Predictor):
    """Plain recursive least squares, in a frame that does not move.

    The linear inputs are 1, the last value's level, each other lag less the last value, and each
    feature at each of `feature_lags`. `lags` starts with 1, and `priors` has a deviation for each
    input's weight. The first `warm_up` samples are learnt without a forecast.
    """

    cdef readonly Regression regression
    cdef int64_t[::1] lags, feature_lags
    cdef double[::1] priors, inputs, point
    cdef int64_t warm_up, longest_lag
    # Of the sample last looked at. `unit` is 0 if it cannot be learnt.
    cdef double anchor, unit, mean, spread

    def __init__(self, Series series, Regression regression not None, lags, feature_lags, priors,
                 int64_t warm_up):
        super().__init__(series)
        self.regression, self.warm_up = regression, warm_up
        self.lags, self.feature_lags = np.array(lags, np.int64), np.array(feature_lags, np.int64)
        self.priors, self.inputs = np.array(priors, np.float64), np.zeros(len(priors))
        self.point = np.zeros(len(priors))
        self.longest_lag = max(list(lags) + list(feature_lags))
        self.uses_features = len(feature_lags) > 0 and series.n_features > 0

    cdef double centre(self, const Scale* scale) noexcept nogil:
        return scale.origin

    cdef double size(self, const Scale* scale) noexcept nogil:
        return scale.first_step

    cdef double step_size(self) noexcept nogil:
        return self.series.scales.first_step

    cdef bint gather(self, const View* view) noexcept nogil:
        """Fill `inputs`, before the priors. Returns whether all are known."""
        cdef const Scale* scale = self.series.scales
        cdef double* inputs = &self.inputs[0]
        cdef double last, factor, centre, value
        cdef Py_ssize_t j, k, n = 1 + self.lags.shape[0]
        if scale.first_step == 0 or view.origin - self.series.start < self.longest_lag:
            return False
        last, factor = self.series.value(view, view.time - 1), 1 / self.step_size()
        inputs[0], inputs[1] = 1, (last - self.centre(scale)) / self.size(scale)
        for j in range(1, self.lags.shape[0]):
            inputs[1 + j] = (self.series.value(view, view.time - self.lags[j]) - last) * factor
        for k in range(self.series.n_features if self.uses_features else 0):
            scale += 1
            centre, factor = self.centre(scale), 1 / self.size(scale) if scale.first_step else 0
            for j in range(self.feature_lags.shape[0]):
                value = self.series.feature(view, k, view.time - self.feature_lags[j])
                if isnan(value):
                    return False
                inputs[n] = (value - centre) * factor
                n += 1
        self.locate()
        for j in range(n):
            inputs[j] = clipped(inputs[j], LARGEST) * self.priors[j]
        return not isnan(last)

    cdef void locate(self) noexcept nogil:
        """Fill `point` from `inputs`, for a kernel."""

    cdef double first(self, const View* view) except? -1 nogil:
        self.unit = 0
        if not self.gather(view):
            return NAN
        self.spread = self.regression.look_at(&self.inputs[0], &self.point[0])
        self.anchor, self.unit = self.series.value(view, view.time - 1), self.step_size()
        self.mean = self.regression.posterior.means[0]
        if self.regression.n_seen < self.warm_up:
            return NAN
        return self.anchor + self.unit * clipped(self.mean, LARGEST)

    cdef double later(self, const View* view) noexcept nogil:
        if self.regression.n_seen < self.warm_up or not self.gather(view):
            return NAN
        cdef double change = self.regression.mean_at(&self.inputs[0], &self.point[0])
        return self.series.value(view, view.time - 1) + self.step_size() * clipped(change, LARGEST)

    cdef void learn(self, const View* view, double value, double doubt) noexcept nogil:
        cdef double change
        if self.unit:
            change = clipped((value - self.anchor) / self.unit, LARGEST)
            self.regression.observe(&self.point[0], &change, PLAIN_NOISE * doubt)

    cdef void discount(self, double kept) noexcept nogil:
        self.regression.discount(kept)

    cdef void restart(self) noexcept nogil:
        self.regression.discount(1e-200)
        self.regression.n_seen = 0

    cdef double cost(self) noexcept nogil:
        return 200 + self.regression.posterior.size**2

    def get_state(self):
        return self.regression.get_state()

    def set_state(self, state):
        self.regression.set_state(state)


cdef class Expert(LeastSquares):
    """Robust Bayesian regression in the series' running scale, with a ridge that tunes itself.

    A kernel sees the series' lags and each feature's first `n_feature_lags`. With `is_anchored`,
    the lags are taken from the last value, so that a shape is the same at any level.
    """

    cdef bint is_anchored
    cdef Py_ssize_t n_kernel_lags, n_feature_lags
    cdef double[::1] stretches
    # Running mean squares: of the errors, and of the anchored lags.
    cdef double noise, reach
    # Of the inputs last gathered: the largest, and the anchored lags' mean square.
    cdef double largest, own_reach, looked_largest, looked_reach

    def __init__(self, series, regression, lags, feature_lags, priors, warm_up, bint is_anchored,
                 stretches, Py_ssize_t n_feature_lags):
        super().__init__(series, regression, lags, feature_lags, priors, warm_up)
        self.is_anchored, self.stretches = is_anchored, np.array(stretches, np.float64)
        self.n_kernel_lags, self.n_feature_lags = len(stretches), n_feature_lags
        self.noise, self.reach = NOISE_START, 1

    cdef double centre(self, const Scale* scale) noexcept nogil:
        return scale.level

    cdef double size(self, const Scale* scale) noexcept nogil:
        return sqrt(scale.variance)

    cdef double step_size(self) noexcept nogil:
        return sqrt(self.series.scales.variance if UNIT_SD else self.series.scales.step_variance)

    cdef void locate(self) noexcept nogil:
        cdef double* inputs = &self.inputs[0]
        cdef double* point = &self.point[0]
        cdef double level = inputs[1], total = 0, largest = 0
        cdef double ratio = self.step_size() / self.size(self.series.scales)
        cdef Py_ssize_t j, k, n = self.n_kernel_lags, n_lags = self.lags.shape[0]
        for j in range(1, n_lags):
            largest = max(largest, fabs(inputs[1 + j]))
        self.largest = largest * ratio
        for j in range(1, n):
            total += inputs[1 + j]**2
        self.own_reach = total / max(n - 1, 1)
        if self.is_anchored and UNIT_SD == 0:
            ratio = 1 / sqrt(self.reach)
        for j in range(n):
            point[j] = level if j == 0 else ratio * inputs[1 + j] + (0 if self.is_anchored else level)
            point[j] = self.stretches[j] * clipped(point[j], REACH)
        for k in range(self.series.n_features if self.uses_features else 0):
            for j in range(self.n_feature_lags):
                point[n] = clipped(inputs[1 + n_lags + k * self.feature_lags.shape[0] + j], REACH)
                n += 1
        if DIFF:
            for j in range(n_lags - 1, 1, -1):
                inputs[1 + j] -= inputs[j]

    cdef double first(self, const View* view) except? -1 nogil:
        cdef double forecast = LeastSquares.first(self, view)
        self.variance = (self.spread + self.noise) * self.unit**2
        self.looked_largest, self.looked_reach = self.largest, self.own_reach
        return forecast

    cdef void learn(self, const View* view, double value, double doubt) noexcept nogil:
        if self.unit == 0:
            return
        cdef double change = clipped((value - self.anchor) / self.unit, LARGEST)
        cdef double error = change - self.mean, noise = self.noise * doubt
        cdef double variance = self.spread + noise
        cdef double excess = max(1, fabs(error) / (HUBER * sqrt(variance)))
        cdef double rate = max(1.0 / (self.regression.n_seen + 2), NOISE_RATE)
        noise += (excess - 1) * variance
        noise *= max(1, self.looked_largest / REACH)**4
        self.regression.observe(&self.point[0], &change, noise)
        self.noise = max(self.noise + rate * ((error / excess)**2 / doubt - self.noise), NOISE_FLOOR)
        rate = max(2.0 / (self.regression.n_seen + 2), 2e-4)
        self.reach = max(self.reach + rate * (min(self.looked_reach, 100 * self.reach) - self.reach), 1e-3)

    cdef void restart(self) noexcept nogil:
        self.noise = NOISE_START

    def get_state(self):
        return super().get_state() | {"noise": self.noise, "reach": self.reach}

    def set_state(self, state):
        super().set_state(state)
        self.noise, self.reach = state["noise"], state["reach"]
