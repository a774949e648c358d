"""Samplers for copula chains: the base class `Step`, and its rotations, mixtures and products.

The method is conditional inversion: from the state u, the next state is hinv(u, p) for a uniform p.
A step advances many paths together, each from its own generator. A subclass overrides one of these:

- `hinv` alone is enough, and also serves the public `Copula.hinv`;
- `advance` takes steps in another way, such as by other steps;
- `walk` also records the states. A `VectorStep` does both in src/simd/copula_steps.c.

The other step_*.pyx have the families and a user's steps. A step holds no state, so threads may
share it.

References
----------
Nelsen (2006). An Introduction to Copulas. Springer.
"""

from cpython.ref cimport PyObject
from libc.math cimport isnan
from libc.string cimport memcpy

from mixfast._core.isa cimport active_isa
from mixfast._core.sampling.draws cimport (
    LockedGenerator, is_inline, mf_pcg_next, mf_pcg_skip, uniform_from,
)

import numpy as np


cdef enum:
    # The most steps that a recorded path takes in a latent variable. A power of 2.
    LATENT_STEPS = 512

# Nominal nanoseconds: of a scalar hinv, and to go to a latent variable and back.
cdef double HINV_COST = 40, CONVERSION_COST = 60
MOST_PATHS = MAX_WIDTH


cdef class Step:
    """One transition of a chain on (0, 1)."""

    def __cinit__(self):
        self.cost, self.period, self.n_uniforms = HINV_COST, 1, 1

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        return p

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        """Take n >= 1 steps on each path."""
        cdef Py_ssize_t _, j
        for _ in range(n):
            for j in range(paths.width):
                set_state(paths, j,
                          self.hinv(Prob(paths.p[j], paths.q[j]), of(next_uniform(paths, j))))
        return 0

    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil:
        """Record n >= 1 states of each path, each `times` steps after the last."""
        cdef const double* u = paths.q if out.flipped else paths.p
        cdef Py_ssize_t i, j
        for i in range(n):
            self.advance(paths, times)
            for j in range(paths.width):
                out.first[i * out.per_draw + j * out.per_path] = below_one(u[j])
        return 0

    cdef void skip(self, mf_pcg* pcg, Py_ssize_t n) noexcept nogil:
        """Pass over the uniforms of n steps. Their number never depends on the state."""
        mf_pcg_skip(pcg, n * self.n_uniforms)

    cdef int draw(self, Prob* states, mf_paths paths, Py_ssize_t n, mf_output out) except -1 nogil:
        """Make n >= 1 draws from up to MAX_WIDTH `states`, of the paths with these generators."""
        cdef double p[MAX_WIDTH]
        cdef double q[MAX_WIDTH]
        cdef Py_ssize_t j, longest = self.period if self.period > 1 else n
        paths.p, paths.q = p, q
        for j in range(paths.width):
            set_state(&paths, j, of(next_uniform(&paths, j)) if isnan(states[j].p) else states[j])
        while n > 0:
            self.walk(&paths, min(n, longest), 1, out)
            out.first += min(n, longest) * out.per_draw
            n -= longest
        for j in range(paths.width):
            states[j] = Prob(p[j], q[j])
        return 0

    cdef int draw_one(self, Prob* state, bitgen_t* rng, Py_ssize_t n, double* out) except -1 nogil:
        cdef mf_paths path = mf_paths(1, NULL, NULL, &rng.state, NULL)
        if not is_inline(rng):
            path.next = rng.next_uint64
        return self.draw(state, path, n, mf_output(out, 1, 0, False))

    def inverse(self, const double[:] u, const double[:] not_u, const double[:] p,
                const double[:] not_p):
        """hinv(u, p) and its complement, as two rows, from u, 1 - u, p and 1 - p."""
        cdef double[:, ::1] out = np.empty((2, u.shape[0]))
        cdef Py_ssize_t i
        cdef Prob v
        with nogil:
            for i in range(u.shape[0]):
                v = self.hinv(Prob(u[i], not_u[i]), Prob(p[i], not_p[i]))
                out[0, i], out[1, i] = v.p, v.q
        return np.asarray(out)

    def fill(self, double[:, ::1] states, double[:, :] out, generator):
        """Fill each row of `out` with a path, from the same row of `states`, which is updated.

        A state is (u, 1 - u), or NaN for a start from the stationary law. The paths draw from
        NumPy's `generator` one after another.
        """
        cdef LockedGenerator draws = LockedGenerator(generator, out.shape[0] * out.shape[1])
        cdef Py_ssize_t path
        if out.shape[1] == 0:
            return
        if out.shape[1] > 1 and out.strides[1] != sizeof(double):
            raise ValueError("the rows of out must be contiguous")
        with draws, nogil:
            for path in range(out.shape[0]):
                self.draw_one(<Prob*> &states[path, 0], draws.rng, out.shape[1], &out[path, 0])

    def split(self, const double[:, ::1] states, Py_ssize_t n, generator):
        """For `fill_paths`, the generators that give the n >= 1 draws of each path in `fill`.

        `generator` is NumPy's PCG64, and passes over those draws.
        """
        cdef LockedGenerator draws = LockedGenerator(generator, 2 ** 30)
        cdef uint64_t[:, ::1] rows = np.empty((states.shape[0], 4), np.uint64)
        cdef Py_ssize_t path
        if not is_inline(draws.rng):
            raise TypeError("only a PCG64 can be split")
        with draws, nogil:
            for path in range(states.shape[0]):
                memcpy(&rows[path, 0], &draws.pcg, sizeof(mf_pcg))
                mf_pcg_skip(&draws.pcg, isnan(states[path, 0]) != 0)
                self.skip(&draws.pcg, n)
        return rows.base

    def fill_paths(self, double[:, ::1] states, double[:, :] out, uint64_t[:, ::1] generators):
        """Like `fill`, but a path is a column of `out`, and has its own generator.

        A row of `generators` is an `mf_pcg` of src/simd/pcg.h, and is updated.
        """
        cdef void* addresses[MAX_WIDTH]
        cdef mf_paths paths = mf_paths(0, NULL, NULL, &addresses[0], NULL)
        cdef Py_ssize_t j, first = 0, size = sizeof(double)
        if not states.shape[0] == out.shape[1] == generators.shape[0]:
            raise ValueError("each path needs a state and a generator")
        with nogil:
            while first < out.shape[1] and out.shape[0] > 0:
                paths.width = min(MAX_WIDTH, out.shape[1] - first)
                for j in range(paths.width):
                    addresses[j] = &generators[first + j, 0]
                self.draw(<Prob*> &states[first, 0], paths, out.shape[0], mf_output(
                    &out[0, first], out.strides[0] // size, out.strides[1] // size, False
                ))
                first += paths.width


cdef inline const mf_family* functions_of(int family) noexcept nogil:
    return &mf_copula_steps(active_isa()).families[family]


cdef class VectorStep(Step):
    """A family of src/simd/copula_families.h. One with a latent variable overrides `hinv`."""

    cdef void use(self, int family, double cost) noexcept:
        self.family, self.cost, self.period = family, cost, LATENT_STEPS
        self.n_uniforms = functions_of(family).n_uniforms

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        functions_of(self.family).invert(&self.constants, &u.p, &u.q, p.p, p.q)
        return u

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        functions_of(self.family).walk(&self.constants, paths, 1, n, NULL)
        return 0

    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil:
        functions_of(self.family).walk(&self.constants, paths, n, times, &out)
        return 0


cdef class IndependenceStep(VectorStep):
    def __cinit__(self):
        self.use(MF_independence, 3)


cdef inline mf_paths complements(const mf_paths* paths) noexcept nogil:
    return mf_paths(paths.width, paths.q, paths.p, paths.generators, paths.next)


cdef inline void flip(const mf_paths* paths) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(paths.width):
        paths.p[j], paths.q[j] = paths.q[j], paths.p[j]


cdef class RotatedStep(Step):
    """Another step, with its start or its end or both replaced by the complement."""

    cdef Step base
    cdef bint before, after

    def __init__(self, Step base not None, bint before, bint after):
        self.base, self.before, self.after = base, before, after
        self.n_uniforms = base.n_uniforms
        if before and after:
            self.cost, self.period = base.cost, base.period
        else:
            self.cost = base.cost + CONVERSION_COST

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        cdef mf_paths other_side = complements(paths)
        cdef Py_ssize_t _
        if self.before and self.after:
            return self.base.advance(&other_side, n)
        for _ in range(n):
            if self.before:
                flip(paths)
            self.base.advance(paths, 1)
            if self.after:
                flip(paths)
        return 0

    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil:
        cdef mf_paths other_side = complements(paths)
        if not (self.before and self.after):
            return Step.walk(self, paths, n, times, out)
        out.flipped = not out.flipped
        return self.base.walk(&other_side, n, times, out)

    cdef void skip(self, mf_pcg* pcg, Py_ssize_t n) noexcept nogil:
        self.base.skip(pcg, n)


cdef class CompositeStep(Step):
    """The base of steps that call other steps, whose addresses can be read without the GIL."""

    cdef tuple steps
    cdef size_t[::1] addresses

    def __init__(self, steps):
        cdef Step each
        self.steps = tuple(steps)
        self.addresses = np.array([<size_t> <PyObject*> each for each in self.steps], np.uintp)

    cdef inline PyObject* part(self, Py_ssize_t k) noexcept nogil:
        return <PyObject*> self.addresses[k]


cdef class MixtureStep(CompositeStep):
    """One of several steps, chosen at random each time."""

    cdef double[::1] totals

    def __init__(self, steps, weights):
        super().__init__(steps)
        self.totals = np.cumsum(weights, dtype=np.float64)
        self.cost = CONVERSION_COST + np.dot(weights, [each.cost for each in self.steps])
        counts = {(<Step> each).n_uniforms for each in self.steps}
        self.n_uniforms = 1 + min(counts) if len(counts) == 1 and min(counts) else 0

    cdef inline Py_ssize_t choice(self, double level) noexcept nogil:
        return first_at_least(&self.totals[0], self.totals.shape[0], level)

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t _
        for _ in range(n):
            if paths.width == 1:
                (<Step> self.part(self.choice(next_uniform(paths, 0)))).advance(paths, 1)
            else:
                self.step_in_groups(paths)
        return 0

    cdef int step_in_groups(self, const mf_paths* paths) except -1 nogil:
        """Gather the paths that choose the same step, and advance them together."""
        cdef double p[MAX_WIDTH]
        cdef double q[MAX_WIDTH]
        cdef void* generators[MAX_WIDTH]
        cdef int choices[MAX_WIDTH]
        cdef int waiting[MAX_WIDTH]
        cdef int members[MAX_WIDTH]
        cdef mf_paths group = mf_paths(0, &p[0], &q[0], &generators[0], paths.next)
        cdef Py_ssize_t j, k, path, n_members, n_waiting = paths.width
        for j in range(paths.width):
            choices[j], waiting[j] = self.choice(next_uniform(paths, j)), j
        while n_waiting:
            k, n_members = choices[waiting[0]], 0
            # A branch here would be mispredicted, so each path is written to both lists.
            for j in range(n_waiting):
                path = members[n_members] = waiting[j]
                waiting[j - n_members] = path
                n_members += choices[path] == k
            group.width, n_waiting = n_members, n_waiting - n_members
            for j in range(n_members):
                path = members[j]
                p[j], q[j], generators[j] = paths.p[path], paths.q[path], paths.generators[path]
            (<Step> self.part(k)).advance(&group, 1)
            for j in range(n_members):
                paths.p[members[j]], paths.q[members[j]] = p[j], q[j]
        return 0

    cdef void skip(self, mf_pcg* pcg, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t _
        if self.n_uniforms:
            Step.skip(self, pcg, n)
            return
        for _ in range(n):
            (<Step> self.part(self.choice(uniform_from(mf_pcg_next(pcg))))).skip(pcg, 1)


cdef class ProductStep(CompositeStep):
    """Several steps one after another, each a number of times."""

    cdef Py_ssize_t[::1] times

    def __init__(self, steps, times):
        super().__init__(steps)
        self.times = np.array(times, np.intp)
        counts = [(<Step> each).n_uniforms for each in self.steps]
        self.n_uniforms = np.dot(times, counts) if all(counts) else 0
        self.cost = np.dot(times, [each.cost for each in self.steps])
        if len(times) == 1:
            self.period = max(1, self.steps[0].period >> int(times[0] - 1).bit_length())
        if self.period == 1:
            self.cost += CONVERSION_COST * len(times)

    cdef int advance(self, const mf_paths* paths, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t k, _
        for _ in range(n):
            for k in range(self.times.shape[0]):
                (<Step> self.part(k)).advance(paths, self.times[k])
        return 0

    cdef int walk(self, const mf_paths* paths, Py_ssize_t n, Py_ssize_t times,
                  mf_output out) except -1 nogil:
        """A thinned chain stays in its latent variable between draws."""
        if self.period == 1:
            return Step.walk(self, paths, n, times, out)
        return (<Step> self.part(0)).walk(paths, n, times * self.times[0], out)

    cdef void skip(self, mf_pcg* pcg, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t k, _
        if self.n_uniforms:
            Step.skip(self, pcg, n)
            return
        for _ in range(n):
            for k in range(self.times.shape[0]):
                (<Step> self.part(k)).skip(pcg, self.times[k])
