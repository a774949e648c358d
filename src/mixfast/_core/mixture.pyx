"""The forecaster's loop."""

from libc.math cimport NAN, fabs, fmod, isnan, sqrt
from libc.stdint cimport int64_t

from mixfast._core.predictor cimport Predictor
from mixfast._core.series cimport Series, View, clipped
from mixfast._core.standings cimport N_BANDS, Standings, Terms, band_of, growth_at, width_at
from mixfast._core.team cimport Baselines, Rollout, Team, place

import numpy as np
from mixfast._tune import T

cdef double SLICE = 3e7, SHOCK = T("SHOCK", 12), YOUTH = T("YOUTH", 256), THIN = T("THIN", 6), BEATEN = T("BEATEN", 2), VOL = T("VOL", 0.02)
cdef enum:
    N_PROBES = 24

cdef struct Probe:
    Rollout rollout
    double offset, deviation, unit
    Terms terms[N_BANDS]

cdef struct Shocks:
    double offset, jump, recent, n_resolved, persisted, response, n_in_a_row
    int64_t time


cdef class Mixture(Team):
    cdef readonly Baselines baselines
    cdef readonly Standings standings
    cdef Terms terms[N_BANDS]
    cdef double[:, ::1] weights
    cdef double[:, :, ::1] probe_weights
    cdef double[::1] probe_paths, errors
    cdef Probe probes[N_PROBES]
    cdef double due[3]
    cdef double deviation, own_variance, mean
    cdef Shocks shocks
    cdef int64_t[::1] periods
    cdef double[::1] removed
    cdef Py_ssize_t plain, n_simple
    cdef readonly int64_t n_shocks, n_restarts

    def __init__(self, series, predictors, Baselines baselines not None, periods, plain):
        super().__init__(series, predictors)
        self.baselines, self.standings, self.plain = baselines, Standings(self.size), plain
        self.weights, self.errors = np.zeros((N_BANDS, self.size)), np.zeros(self.size)
        self.probe_weights = np.zeros((N_PROBES, N_BANDS, self.size))
        self.periods, self.removed = np.array(periods, np.int64), np.zeros(self.series.capacity)
        lengths = [12] * 12 + [48] * 9 + [384] * 3
        self.probe_paths = np.zeros(sum(lengths) * self.size)
        for j, length in enumerate(lengths):
            self.probes[j].rollout = Rollout(-1000, &self.probe_paths[sum(lengths[:j]) * self.size], length, -1)

    cdef inline double unit(self) noexcept nogil:
        return sqrt(self.series.scales.step_variance)

    cdef double mixed(self, const Rollout* rollout, int64_t time, const double* weights) noexcept nogil:
        cdef double total = 0, weight = 0, forecast, base = place(rollout, 0, time)[0]
        cdef Py_ssize_t k
        for k in range(self.size):
            forecast = place(rollout, k, time)[0]
            if not isnan(forecast):
                total += (weights[k] + 1e-100) * (forecast - base)
                weight += weights[k] + 1e-100
        return base + total / weight

    cdef double threshold(self) noexcept nogil:
        return SHOCK * sqrt(max(self.series.scales.step_variance, self.shocks.recent))

    cdef double persistence(self) noexcept nogil:
        return (0.5 * min(max(self.shocks.response, 0), 1) + self.shocks.persisted) / (0.5 + self.shocks.n_resolved)

    cdef int look(self, const double* features) except -1 nogil:
        cdef int64_t time = self.series.time
        cdef Py_ssize_t k, band = band_of(time - self.current.origin + 1)
        cdef double total = 0, weight = 0, last, variance
        cdef double* forecast
        self.stride = self.threshold()
        Team.look(self, features)
        self.standings.settle(band + 1, self.terms, &self.weights[0, 0])
        if time == self.current.origin:
            last = self.series.at(time - 1)[0]
            for k in range(self.size):
                forecast = place(&self.current, k, time)
                if not (<Predictor> self.members[k]).uses_features:
                    forecast[0] = last + clipped(forecast[0] - last, self.stride)
                variance = (<Predictor> self.members[k]).variance
                if not isnan(forecast[0]):
                    total += self.weights[0, k] * (self.own_variance if isnan(variance) else variance)
                    weight += self.weights[0, k]
            self.deviation = sqrt(total / weight) if self.standings.counts[0] > 0 and weight > 0 else self.unit()
            self.deviation = max(self.deviation, 1e-15 * self.unit())
        self.mean = self.mixed(&self.current, time, &self.weights[band, 0])
        self.baselines.look(features)
        return 0

    cdef void project(self, const double* features, Py_ssize_t horizon, double quantile, double* out) noexcept nogil:
        cdef int64_t time, step, now = self.series.time
        cdef Py_ssize_t k, band
        cdef double mean, half, share = self.persistence(), jump = self.shocks.jump
        self.branch()
        self.standings.settle(band_of(now + horizon - self.current.origin) + 1, self.terms, &self.weights[0, 0])
        for time in range(now, now + horizon):
            for k in range(self.size if time > now else 0):
                self.extend(&self.ahead, k, time, features)
            step = time - self.current.origin + 1
            band = band_of(step)
            mean = self.mixed(&self.ahead, time, &self.weights[band, 0]) + self.shocks.offset + share * jump
            half = self.deviation * sqrt(growth_at(&self.terms[band], step)) * width_at(&self.terms[band], quantile)
            half += fabs(jump) * max(share, 1 - share)
            out[0], out[1], out[2] = mean, mean - half, mean + half
            out += 3

    cdef void score(self, const Rollout* rollout, const Terms* terms, const double* weights, double value, double deviation, double unit) noexcept nogil:
        cdef int64_t time = self.series.time, step = time - rollout.origin + 1
        cdef Py_ssize_t k, band = band_of(step)
        for k in range(self.size):
            self.errors[k] = value - place(rollout, k, time)[0]
        self.standings.score(step, &terms[band], &self.errors[0], value - self.mixed(rollout, time, weights + band * self.size), deviation, unit)

    cdef void launch(self, Py_ssize_t j, const double* features) noexcept nogil:
        cdef Probe* probe = &self.probes[j]
        cdef int64_t time, now = self.series.time
        cdef Py_ssize_t k
        probe.rollout.origin, probe.offset = now, self.shocks.offset
        probe.deviation, probe.unit = self.deviation, self.unit()
        self.standings.settle(band_of(probe.rollout.length) + 1, probe.terms, &self.probe_weights[j, 0, 0])
        for k in range(self.size):
            place(&probe.rollout, k, now)[0] = place(&self.current, k, now)[0]
            if not (<Predictor> self.members[k]).uses_features:
                for time in range(now + 1, now + probe.rollout.length):
                    self.extend(&probe.rollout, k, time, NULL)

    cdef void run_probes(self, double value, const double* features, bint is_shock) noexcept nogil:
        cdef int64_t now = self.series.time
        cdef Py_ssize_t j, k, tier
        cdef Probe* probe
        cdef double thinning = min(max(self.standings.counts[0] / YOUTH, 1), THIN), interval
        for j in range(N_PROBES):
            probe = &self.probes[j]
            if now - probe.rollout.origin < probe.rollout.length:
                for k in range(self.size):
                    if (<Predictor> self.members[k]).uses_features:
                        self.extend(&probe.rollout, k, now, features)
                if not isnan(value):
                    self.score(&probe.rollout, probe.terms, &self.probe_weights[j, 0, 0], value - probe.offset, probe.deviation, probe.unit)
        if now > self.current.origin or self.series.scales.count < 4:
            return
        for j in range(N_PROBES):
            probe = &self.probes[j]
            tier = (j >= 12) + (j >= 21)
            if now >= self.due[tier] and now - probe.rollout.origin >= probe.rollout.length - 1 and 3 * self.standings.counts[0] >= probe.rollout.length - 12:
                self.launch(j, features)
                interval = thinning if tier == 0 else 6 * thinning if tier == 1 else 64 * max(thinning, 2)
                self.due[tier] = now + max(interval * (0.5 + fmod(now * 0.6180339887498949, 1)) - 0.5, 1)

    cdef bint is_shock(self, double error, const double* features) noexcept nogil:
        cdef Py_ssize_t k
        cdef double earlier
        if self.series.scales.count < 8 or not fabs(error) > self.threshold() or self.series.has_jump_in(features):
            return False
        for k in range(self.periods.shape[0]):
            earlier = self.removed[(self.series.time - self.periods[k]) & (self.series.capacity - 1)]
            if fabs(earlier - error) < 0.5 * fabs(error):
                return False
        return True

    cdef double response(self, const double* features, double jump) noexcept nogil:
        """The share of a jump that a linear model carries into the next value."""
        cdef int64_t now = self.series.time
        cdef double path = self.mean
        cdef View view = View(now, now + 1, &path, 0, NULL)
        cdef double without = (<Predictor> self.members[self.plain]).later(&view)
        path += jump
        cdef double share = ((<Predictor> self.members[self.plain]).later(&view) - without) / jump
        return 1 if isnan(share) else share

    cdef double resolve(self, double error) noexcept nogil:
        cdef Shocks* shocks = &self.shocks
        cdef double jump = shocks.jump, share = error / jump
        cdef double as_spike = fabs(share), as_shift = fabs(share - 1), as_news = fabs(share - shocks.response)
        shocks.persisted = 0.9 * shocks.persisted + min(max(share, 0), 1)
        shocks.n_resolved = 0.9 * shocks.n_resolved + 1
        shocks.jump = 0
        if min(as_spike, as_shift, as_news) * fabs(jump) > self.threshold():
            return error
        if as_news < 0.5 * min(as_spike, as_shift) and min(as_spike, as_shift) * fabs(jump) > 2 * self.deviation and self.series.time == shocks.time + 1:
            self.series.at(shocks.time)[0] += jump
            self.series.measure(self.series.at(shocks.time)[0])
            shocks.recent += jump**2 / 64
            return error - shocks.response * jump
        if as_shift < as_spike:
            shocks.offset += jump
            return error - jump
        return error

    cdef void restart(self) noexcept nogil:
        cdef Py_ssize_t k
        self.n_restarts += 1
        self.shocks.recent = self.shocks.n_in_a_row = self.own_variance = 0
        for k in range(self.size):
            (<Predictor> self.members[k]).restart()
        for k in range(N_PROBES):
            self.probes[k].rollout.origin = -1000
        self.standings.counts[:] = 0

    cdef void review(self) noexcept nogil:
        cdef Py_ssize_t k
        cdef double* losses = &self.standings.losses[0, 0]
        cdef double least = min(losses[0], losses[1])
        for k in range(2, self.size):
            if losses[k] > BEATEN * least:
                (<Predictor> self.members[k]).discount(max((least / losses[k])**3, 1e-6))

    cdef int take(self, double given, const double* features) except -1 nogil:
        cdef int64_t now = self.series.time, step = now - self.current.origin + 1
        cdef double error = given - self.shocks.offset - self.mean, value, change, doubt = 1
        cdef bint was_pending = self.shocks.jump != 0, is_shock
        cdef Terms* terms = &self.terms[band_of(step)]
        cdef Py_ssize_t k
        self.baselines.take(given, features)
        self.removed[now & (self.series.capacity - 1)] = 0
        if was_pending and not isnan(given):
            error = self.resolve(error)
        if step > 1 and self.deviation > 0:
            doubt = max(growth_at(terms, step) / self.terms[0].growth, 1)
        is_shock = self.is_shock(error / sqrt(doubt), features)
        self.run_probes(given, features, is_shock)
        if isnan(given):
            self.series.push(self.mean, features)
            return 0
        value = given - self.shocks.offset
        if is_shock:
            self.n_shocks += 1
            self.shocks.n_in_a_row += 1
            if self.shocks.n_in_a_row <= 4:
                self.standings.calibrate(step, terms, error, self.deviation)
                self.shocks.recent += self.threshold()**2 / 32
                self.shocks.response = self.response(features, error)
                self.shocks.jump, self.shocks.time = error, now
                self.removed[now & (self.series.capacity - 1)] = error
                self.series.push(self.mean, features)
                return 0
            self.series.restart(value)
            self.restart()
            self.series.values[0, :] = value
            self.teach(value, features, 1)
            self.series.push(value, features)
            return 0
        self.shocks.n_in_a_row = 0
        if self.series.scales.first_step > 0 and self.deviation > 0 and not was_pending:
            self.score(&self.current, self.terms, &self.weights[0, 0], value, self.deviation, self.unit())
            if step == 1:
                self.own_variance += max(1 / self.standings.counts[0], 0.01) * (min(error**2, 25 * self.deviation**2) - self.own_variance)
        self.teach(value, features, doubt)
        if self.series.start >= 0:
            change = value - self.series.at(now - 1)[0]
            self.shocks.recent += (change**2 - self.shocks.recent) / 32
        if self.series.measure(value):
            self.restart()
        self.series.push(value, features)
        if now % 64 == 63:
            self.review()
        return 0

    def learn(self, const double[::1] y, const double[:, ::1] features, double[::1] out):
        cdef Py_ssize_t done = 0
        with nogil:
            while done < y.shape[0]:
                self.look(&features[done, 0])
                out[done] = self.mean + self.shocks.offset + self.persistence() * self.shocks.jump
                self.take(y[done], &features[done, 0])
                done += 1
        return done

    def backtest(self, const double[::1] y, const double[:, ::1] features, double quantile, double[:, :, ::1] out, double[:, :, ::1] baselines):
        cdef Py_ssize_t done = 0
        with nogil:
            while done < y.shape[0]:
                self.look(&features[done, 0])
                self.project(&features[done, 0], out.shape[1], quantile, &out[done, 0, 0])
                self.baselines.project(&features[done, 0], out.shape[1], &baselines[done, 0, 0])
                self.take(y[done], &features[done, 0])
                done += 1
        return done
