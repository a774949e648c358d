"""Many copies of gradient descent on one fixed basis, which advance together.

There is a copy for each pair of a learner and a run. The copies of a learner share its schedule,
and so their scale and weight. The copies in a run share its samples. A block of steps is taken in
one of three ways, which agree to rounding:

- with learners in vector lanes (src/simd/learning/learner_lanes.h), if there are several, all with
  the plain rule and one loss;
- with runs in vector lanes (run_lanes.h), if a step has few features, few samples and one output;
- by each copy in turn, in its learner's own `Descent`. That serves any basis and any rule, the
  steps that a guard must watch or that nearly erase f, and a batch that the block's end cuts.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.descent cimport Descent
from mixfast._core.learning.guard cimport DivergenceGuard, Excursion, GrowthGuard
from mixfast._core.learning.loss cimport mf_loss, mf_rule, mf_steps
from mixfast._core.learning.samples cimport Samples, samples_from
from mixfast._core.learning.scaling cimport MF_MOST_VALUES, Scaling
from mixfast._core.learning.schedule cimport BlockPlan
from mixfast._core.learning.spectral cimport SpectralStore, mf_basis
from mixfast._core.learning.store cimport BLOCK

import numpy as np

from mixfast._core.arrays import aligned_zeros


cdef extern from "learning/run_lanes.h" nogil:
    enum:
        MF_RUNS
        MF_MOST_RUN_FEATURES
        MF_MOST_RUN_POINTS

    ctypedef struct mf_run_samples:
        const double* x
        const double* y
        const double* x_next
        Py_ssize_t stride
        double* largest_f
        double* largest_y

    ctypedef struct mf_run_lane_ops:
        void learn(const mf_basis*, double* weights, int n_runs, const mf_run_samples*,
                   const mf_rule*, Py_ssize_t n, double* scratch) noexcept nogil

    const mf_run_lane_ops* mf_run_lanes(int isa)


cdef extern from "learning/learner_lanes.h" nogil:
    enum:
        MF_LEARNERS
        MF_PASS
        MF_MOST_ROWS

    ctypedef struct mf_panel_step:
        pass

    ctypedef struct mf_panels:
        double* weights
        const mf_panel_step* steps
        Py_ssize_t n_panels, weights_stride, steps_stride, size
        int n_functions
        mf_loss loss

    ctypedef struct mf_learner_lane_ops:
        void gather(const mf_steps*, int n_functions, Py_ssize_t n, mf_panel_step*) noexcept nogil
        void learn(const mf_panels*, const double* rows, const double* y,
                   Py_ssize_t n) noexcept nogil

    const mf_learner_lane_ops* mf_learner_lanes(int isa)


RUN_LANES, LEARNER_LANES, MOST_RUN_FEATURES = MF_RUNS, MF_LEARNERS, MF_MOST_RUN_FEATURES
# The most points of one run's step in lanes: its samples, and any next states.
MOST_RUN_POINTS = MF_MOST_RUN_POINTS // (2 * MF_RUNS)

cdef enum:
    # The runs in one call of the run lanes.
    MOST_RUNS = 2 * MF_RUNS
    # The steps that a panel has room for.
    PANEL_STEPS = BLOCK + MF_PASS
    # The features that are tabulated at once, which stay in the first cache.
    TABLE_SIZE = 2048


# What a `DivergenceGuard` and a `GrowthGuard` remember of one run.
cdef struct Watched:
    double largest_y, first_norm
    Excursion excursion
    double usual


cdef inline void copy(const double* source, Py_ssize_t source_stride, double* target,
                      Py_ssize_t target_stride, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    if source_stride == target_stride == 1:
        memcpy(target, source, n * sizeof(double))
        return
    for j in range(n):
        target[j * target_stride] = source[j * source_stride]


cdef inline void copy_rows(const double* source, Py_ssize_t run, Py_ssize_t n_runs, double* target,
                           Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    """Copy one run's rows, from among those of all runs."""
    cdef Py_ssize_t k
    if n_runs == 1:
        copy(source, 1, target, 1, n * width)
    for k in range(width * (n_runs > 1)):
        copy(source + run * width + k, n_runs * width, target + k, width, n)


@cython.final
cdef class Copies:
    """One learner's copies, with a row of `weights` for each run. Its `Descent` can hold any one.

    A copy learns nothing of use until `keep` has given it a state.
    """

    cdef Descent descent
    cdef BlockPlan plan
    cdef DivergenceGuard guard
    cdef GrowthGuard growth
    cdef SpectralStore store
    cdef Scaling scaling
    cdef double scale, weight, weight_error
    cdef double[:, :] weights
    cdef bytearray memory
    cdef char* has_state
    cdef Watched* watched
    # For each run, the record of its open batch, if there can be one.
    cdef double[:, ::1] open_batches

    def __init__(self, Descent descent not None, weights):
        self.descent, self.plan, self.guard = descent, descent.plan, descent.guard
        self.store, self.scaling, self.weights = descent.store, descent.store.scaling, weights
        self.growth, self.scale, self.weight = descent.growth, 1, 1
        if descent.open_batch is not None:
            self.open_batches = np.zeros((len(weights), descent.open_batch.record_size()))
        self.memory = bytearray(len(weights) * (sizeof(Watched) + 1))
        self.watched = <Watched*> <char*> self.memory
        self.has_state = <char*> (self.watched + self.weights.shape[0])

    cdef keep(self, runs):
        cdef Py_ssize_t run, size = self.store.spec.size * self.scaling.functions.n_outputs
        cdef double ratio = self.scale / self.scaling.scale
        if (self.scale, self.weight) != (self.scaling.scale, self.scaling.weight):
            # The other copies take on the new factors, and stand for the same functions.
            a, b = np.split(np.asarray(self.weights), [size], axis=1)
            if self.scaling.averages:
                b += (self.weight - ratio * self.scaling.weight) * a
            a *= ratio
        self.save_factors()
        for run in runs:
            self.save(run)
            self.has_state[run] = True

    cdef void load(self, Py_ssize_t run, int64_t n_seen) noexcept nogil:
        copy(&self.weights[run, 0], self.weights.strides[1] // sizeof(double),
             &self.store.vectors[0, 0], 1, self.weights.shape[1])
        self.store.rescaler.tracking = False
        self.load_factors()
        self.descent.move_to(n_seen)
        if self.guard is not None:
            self.guard.largest_y = self.watched[run].largest_y
            self.guard.first_norm = self.watched[run].first_norm
            self.guard.excursion = self.watched[run].excursion
        if self.growth is not None:
            self.growth.usual = self.watched[run].usual
        if self.descent.open_batch is not None:
            self.descent.open_batch.exchange(&self.open_batches[run, 0], True)

    cdef void save(self, Py_ssize_t run) noexcept nogil:
        """The inverse of `load`, but for the factors, which all copies share."""
        copy(&self.store.vectors[0, 0], 1, &self.weights[run, 0],
             self.weights.strides[1] // sizeof(double), self.weights.shape[1])
        if self.guard is not None:
            self.watched[run].largest_y = self.guard.largest_y
            self.watched[run].first_norm = self.guard.first_norm
            self.watched[run].excursion = self.guard.excursion
        if self.growth is not None:
            self.watched[run].usual = self.growth.usual
        if self.descent.open_batch is not None:
            self.descent.open_batch.exchange(&self.open_batches[run, 0], False)

    cdef void load_factors(self) noexcept nogil:
        self.scaling.scale, self.scaling.weight = self.scale, self.weight
        self.scaling.weight_error = self.weight_error

    cdef void save_factors(self) noexcept nogil:
        self.scale, self.weight = self.scaling.scale, self.scaling.weight
        self.weight_error = self.scaling.weight_error

    cdef Py_ssize_t plan_scales(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """Plan up to n steps for vector lanes, and return how many. 0 if those cannot take them."""
        cdef Py_ssize_t run, planned
        cdef int64_t step = n_seen // self.descent.batch
        n = self.plan.uncut(step, n)
        self.load_factors()
        planned = self.plan.plan_scales(self.scaling, step, n)
        if (self.plan.schedule.gammas[0] * self.plan.schedule.lams[0] > 0.5
                or self.guard is not None and not self.guard.is_idle(self.plan.schedule)):
            return 0
        if planned == n and not self.plan.rescales:
            return n
        # Rescaling early keeps each learner's rescalings from cutting the others' blocks short.
        for run in range(self.weights.shape[0]):
            self.load(run, n_seen)
            self.store.rescale(self.scale, 0 if self.plan.is_before_mean else self.weight)
            self.save(run)
        self.scale, self.weight, self.weight_error = 1, 0, 0
        self.load_factors()
        return self.plan.plan_scales(self.scaling, step, n)

    cdef const mf_rule* plan_steps(self, Py_ssize_t n) noexcept nogil:
        """Complete the plan of n steps, and move the factors past them."""
        self.load_factors()
        self.plan.plan_weights(self.scaling, n)
        self.plan.update_factors(self.scaling, n)
        if self.plan.is_before_mean:
            self.scaling.restart_mean()
        self.save_factors()
        return &self.descent.rule.rule


@cython.final
cdef class DescentLanes:
    """`n_runs` copies of each of the `descents`, from the step `n_seen` on.

    The descents share one `SpectralStore`, a compiled loss and a batch. The caller says what goes
    in vector lanes: the learners, or the runs, of which there are then whole vectors, or neither.
    """

    cdef readonly int64_t n_seen
    # The copy that took its turn last, for the message of a failure.
    cdef readonly Py_ssize_t latest_learner, latest_run
    cdef list learners
    cdef size_t[::1] addresses
    cdef SpectralStore store
    cdef bint has_learner_lanes, has_run_lanes
    cdef Py_ssize_t n_runs, n_outputs, batch
    # By panel of learners, run, weight of A or B, and lane. Without such lanes, a panel has one.
    cdef double[:, :, :, ::1] weights
    # One run's samples, some of their features, and the steps of each panel.
    cdef double[::1] x, y, x_next
    cdef double[:, ::1] rows
    cdef double[:, :, ::1] panel_steps

    def __init__(self, descents, Py_ssize_t n_runs, int64_t n_seen, bint learner_lanes,
                 bint run_lanes):
        cdef Py_ssize_t k, size, width = MF_LEARNERS if learner_lanes else 1
        cdef Py_ssize_t n_panels = (len(descents) - 1) // width + 1
        self.store, self.n_runs, self.n_seen = descents[0].store, n_runs, n_seen
        self.has_learner_lanes, self.has_run_lanes = learner_lanes, run_lanes
        size = self.store.spec.size
        self.weights = weights = aligned_zeros(
            (n_panels, n_runs, self.store.n_functions * size, width)
        )
        self.learners = [Copies(descents[k], weights[k // width, :, :, k % width])
                         for k in range(len(descents))]
        self.addresses = np.array([id(each) for each in self.learners], np.uintp)
        self.n_outputs, self.batch = self.store.scaling.n_outputs, (<Descent> descents[0]).batch
        self.x, self.x_next = np.empty((2, BLOCK * self.store.dim))
        self.y = np.zeros(PANEL_STEPS * self.n_outputs)
        if learner_lanes:
            n_rows = min(max(TABLE_SIZE // size // 16 * 16, 8), MF_MOST_ROWS)
            self.rows = aligned_zeros((n_rows, size))
            self.panel_steps = aligned_zeros(
                (n_panels, PANEL_STEPS, sizeof(mf_panel_step) // sizeof(double))
            )

    def select(self, Py_ssize_t learner, Py_ssize_t run):
        """Make the learner's `Descent` hold its copy for this run."""
        (<Copies> self.learners[learner]).load(run, self.n_seen)

    def keep(self, Py_ssize_t learner, runs):
        """Give the state of the learner's `Descent` to its copies for these runs."""
        (<Copies> self.learners[learner]).keep(runs)

    def learn(self, const double[:, :, ::1] x, const double[:, :, ::1] y, const int64_t[::1] times,
              double[:, :, :, ::1] coordinates, const double[:, :, ::1] x_next=None):
        """Learn the samples, which are indexed by step and run.

        If f_t is held on the way, for t = times[k], coordinates[learner, run, k] gets its weights.
        """
        cdef int64_t stop, first = self.n_seen, end = first + y.shape[0]
        cdef Py_ssize_t k, i
        cdef Samples samples = Samples(NULL, NULL, NULL, NULL)
        if y.shape[0]:
            samples.x, samples.y = &x[0, 0, 0], &y[0, 0, 0]
            if x_next is not None:
                samples.x_next = &x_next[0, 0, 0]
        with nogil:
            for k in range(times.shape[0] + 1):
                stop = min(end, times[k] - 1) if k < times.shape[0] else end
                while self.n_seen < stop:
                    i = (self.n_seen - first) * self.n_runs
                    self.advance(samples_from(samples, i, self.store.dim, self.n_outputs),
                                 stop - self.n_seen)
                if k == times.shape[0] or times[k] - 1 > end:
                    break
                if self.n_seen == times[k] - 1:
                    self.copy_coordinates(coordinates, k)

    cdef void copy_coordinates(self, double[:, :, :, ::1] out, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t learner, run
        for learner in range(self.addresses.shape[0]):
            for run in range(self.n_runs):
                (<Copies> <PyObject*> self.addresses[learner]).load(run, self.n_seen)
                self.store.scaling.predict(&self.store.vectors[0, 0], 1, self.store.spec.size,
                                           &out[learner, run, k, 0])

    cdef int advance(self, Samples samples, Py_ssize_t n) except -1 nogil:
        """Let every copy learn from 1 to n samples."""
        cdef Py_ssize_t k, in_lanes = 0, waiting = self.n_seen % self.batch
        if self.has_learner_lanes or self.has_run_lanes:
            n = min(n, BLOCK - self.n_seen % BLOCK, self.batch - waiting if waiting else n)
            in_lanes = n // self.batch
        for k in range(self.addresses.shape[0]):
            if in_lanes:
                in_lanes = (<Copies> <PyObject*> self.addresses[k]).plan_scales(self.n_seen,
                                                                                in_lanes)
        for k in range(self.addresses.shape[0]):
            self.latest_learner = k
            if not in_lanes:
                self.learn_in_turn(<Copies> <PyObject*> self.addresses[k], samples, n)
            elif not self.has_learner_lanes:
                self.learn_in_run_lanes(<Copies> <PyObject*> self.addresses[k], samples, in_lanes)
        if in_lanes and self.has_learner_lanes:
            self.learn_in_learner_lanes(samples, in_lanes)
        self.n_seen += in_lanes * self.batch or n
        return 0

    cdef void plan_panel(self, Py_ssize_t panel, Py_ssize_t n) noexcept nogil:
        """Lanes without a learner repeat the first one's steps."""
        cdef mf_steps steps[MF_LEARNERS]
        cdef Py_ssize_t lane, k = panel * MF_LEARNERS
        for lane in range(MF_LEARNERS):
            if k + lane < self.addresses.shape[0]:
                steps[lane] = (<Copies> <PyObject*> self.addresses[k + lane]).plan_steps(n).steps
            else:
                steps[lane] = steps[0]
        mf_learner_lanes(active_isa()).gather(steps, self.store.n_functions, n,
                                              <mf_panel_step*> &self.panel_steps[panel, 0, 0])

    cdef void learn_in_learner_lanes(self, Samples samples, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t run, m, done, size = self.store.spec.size
        cdef mf_panels panels = mf_panels(
            NULL, NULL, self.weights.shape[0], self.weights.strides[0] // sizeof(double),
            PANEL_STEPS, size, self.store.n_functions,
            (<Copies> <PyObject*> self.addresses[0]).descent.rule.rule.steps.loss,
        )
        for m in range(panels.n_panels):
            self.plan_panel(m, n)
        for run in range(self.n_runs):
            self.gather(samples, run, n)
            panels.weights, done = &self.weights[0, run, 0, 0], 0
            while done < n:
                m = min(self.rows.shape[0], n - done)
                self.store.fill_features(&self.x[done * self.store.dim], m, &self.rows[0, 0])
                if m % MF_PASS:
                    memset(&self.rows[m, 0], 0, (MF_PASS - m % MF_PASS) * size * sizeof(double))
                panels.steps = <mf_panel_step*> &self.panel_steps[0, done, 0]
                mf_learner_lanes(active_isa()).learn(&panels, &self.rows[0, 0], &self.y[done], m)
                done += m

    cdef int learn_in_run_lanes(self, Copies copies, Samples samples,
                                Py_ssize_t n_steps) except -1 nogil:
        cdef const mf_rule* rule = copies.plan_steps(n_steps)
        cdef double largest[2][MOST_RUNS]
        cdef mf_run_samples given
        cdef Samples own
        cdef Py_ssize_t k, width, run = 0, n = n_steps * self.batch
        while run < self.n_runs:
            memset(largest, 0, sizeof(largest))
            own = samples_from(samples, run, self.store.dim, 1)
            given = mf_run_samples(own.x, own.y, own.x_next, self.n_runs, &largest[0][0],
                                   &largest[1][0])
            width = min(MOST_RUNS, self.n_runs - run)
            mf_run_lanes(active_isa()).learn(&self.store.spec, &copies.weights[run, 0], width,
                                             &given, rule, n, &self.store.scratch[0])
            for k in range(0 if copies.growth is None else width):
                if copies.has_state[run + k]:
                    self.latest_run = run + k
                    copies.growth.usual = copies.watched[run + k].usual
                    copies.growth.note(largest[0][k], largest[1][k], self.n_seen + n)
                    copies.watched[run + k].usual = copies.growth.usual
                    copies.growth.require_no_excess()
            run += width
        return 0

    cdef int learn_in_turn(self, Copies copies, Samples samples, Py_ssize_t n) except -1 nogil:
        cdef double unwanted[MF_MOST_VALUES]
        cdef Samples own
        cdef Py_ssize_t run, m, done, taken, dim = self.store.dim, width = self.n_outputs
        copies.load_factors()
        for run in range(self.n_runs):
            if not copies.has_state[run]:
                continue
            self.latest_run, done = run, 0
            copies.load(run, self.n_seen)
            while done < n:
                m = min(n - done, BLOCK - (self.n_seen + done) % BLOCK)
                own = self.gather(samples_from(samples, done * self.n_runs, dim, width), run, m)
                taken = 0
                while taken < m:
                    taken += copies.descent.advance(samples_from(own, taken, dim, width), unwanted,
                                                    m - taken)
                done += m
            if copies.growth is not None:
                copies.growth.require_no_excess()
            copies.save(run)
        copies.save_factors()
        return 0

    cdef Samples gather(self, Samples samples, Py_ssize_t run, Py_ssize_t n) noexcept nogil:
        """Copy one run's next n samples."""
        copy_rows(samples.x, run, self.n_runs, &self.x[0], n, self.store.dim)
        copy_rows(samples.y, run, self.n_runs, &self.y[0], n, self.n_outputs)
        if samples.x_next != NULL:
            copy_rows(samples.x_next, run, self.n_runs, &self.x_next[0], n, self.store.dim)
            samples.x_next = &self.x_next[0]
        samples.x, samples.y = &self.x[0], &self.y[0]
        return samples
