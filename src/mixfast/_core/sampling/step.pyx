"""Samplers for copula chains: the base class `Step`, and its rotations, mixtures and products.

The method is conditional inversion: from the state u, the next state is hinv(u, p) for a uniform p.
A subclass overrides one or more of three methods:

- `hinv` alone is enough, and also serves the public `Copula.hinv`;
- `step` draws one state in another way, such as from two uniforms;
- `walk` draws a block. A chain is sequential, so the common families run a short recursion in a
  latent variable, between vectorised passes over the block.

The families are in the other step_*.pyx. A step holds no state, so threads may share it.

References
----------
Nelsen (2006). An Introduction to Copulas. Springer.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from mixfast cimport embed
from mixfast._core.sampling.draws cimport LockedGenerator, fill_uniform, mf_pcg_next, uniform
from mixfast._core.elementary cimport mf_elementary
from mixfast._core.isa cimport active_isa

import numpy as np


cdef class Step:
    """One transition of a chain on (0, 1). The base class ignores the state: independence."""

    cdef Prob hinv(self, Prob u, Prob p) noexcept nogil:
        return p

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        state[0] = inside(self.hinv(state[0], of(uniform(rng))))
        return 0

    cdef int walk(self, Prob* state, bitgen_t* rng, double* out, Py_ssize_t n) except -1 nogil:
        """Take n steps, 1 <= n <= STRIDE. All of out[:STRIDE] may serve as scratch."""
        cdef Py_ssize_t i
        for i in range(n):
            self.step(state, rng)
            out[i] = state.p
        return 0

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

        A state is (u, 1 - u), or NaN for a start from the stationary law.
        """
        cdef LockedGenerator draws = LockedGenerator(generator, out.shape[0] * out.shape[1])
        cdef bitgen_t* rng = draws.rng
        cdef double block[STRIDE]
        cdef Py_ssize_t chain, done, n
        cdef Prob state
        if out.shape[1] == 0:
            return
        if out.shape[1] > 1 and out.strides[1] != sizeof(double):
            raise ValueError("the rows of out must be contiguous")
        with draws, nogil:
            for chain in range(out.shape[0]):
                state = Prob(states[chain, 0], states[chain, 1])
                state = inside(state) if state.p == state.p else of(uniform(rng))
                done = 0
                while done < out.shape[1]:
                    n = min(STRIDE, out.shape[1] - done)
                    self.walk(&state, rng, block, n)
                    mf_elementary(active_isa()).copy_inside(block, n, &out[chain, done])
                    done += n
                states[chain, 0], states[chain, 1] = state.p, state.q

    def fill_paths(self, double[:, ::1] states, double[:, ::1] out, uint64_t[:, ::1] generators):
        """Like `fill`, but a path is a column of `out`, and has its own generator.

        A row of `generators` is an `mf_pcg` of src/simd/pcg.h, and is updated.
        """
        cdef bitgen_t rng
        cdef double block[STRIDE]
        cdef Py_ssize_t path, done, n, i
        cdef Prob state
        if not states.shape[0] == out.shape[1] == generators.shape[0]:
            raise ValueError("each path needs a state and a generator")
        if out.shape[0] == 0:
            return
        rng.next_uint64, rng.next_raw = mf_pcg_next, NULL
        with nogil:
            for path in range(out.shape[1]):
                rng.state = &generators[path, 0]
                state = Prob(states[path, 0], states[path, 1])
                state = inside(state) if state.p == state.p else of(uniform(&rng))
                done = 0
                while done < out.shape[0]:
                    n = min(STRIDE, out.shape[0] - done)
                    self.walk(&state, &rng, block, n)
                    mf_elementary(active_isa()).copy_inside(block, n, block)
                    for i in range(n):
                        out[done + i, path] = block[i]
                    done += n
                states[path, 0], states[path, 1] = state.p, state.q


cdef class BlockStep(Step):
    """A step that draws even a single state through its `walk`."""

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        cdef double scratch[STRIDE]
        return self.walk(state, rng, scratch, 1)


cdef class IndependenceStep(Step):
    cdef int walk(self, Prob* state, bitgen_t* rng, double* out, Py_ssize_t n) except -1 nogil:
        fill_uniform(rng, out, n)
        state[0] = of(out[n - 1])
        return 0


cdef class RotatedStep(Step):
    """Another step, with its start or its end or both replaced by the complement."""

    cdef Step base
    cdef bint before, after

    def __init__(self, Step base not None, bint before, bint after):
        self.base, self.before, self.after = base, before, after

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        if self.before:
            state[0] = flipped(state[0])
        self.base.step(state, rng)
        if self.after:
            state[0] = flipped(state[0])
        return 0

    cdef int walk(self, Prob* state, bitgen_t* rng, double* out, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t i
        if not (self.before and self.after):
            return Step.walk(self, state, rng, out, n)
        state[0] = flipped(state[0])
        self.base.walk(state, rng, out, n)
        state[0] = flipped(state[0])
        for i in range(n):
            out[i] = 1 - out[i]
        return 0


cdef class CompositeStep(Step):
    """The base of steps that call other steps, whose addresses can be read without the GIL."""

    cdef tuple steps
    cdef size_t[::1] addresses

    def __init__(self, steps):
        cdef Step each
        self.steps = tuple(steps)
        self.addresses = np.array([<size_t> <PyObject*> each for each in self.steps], np.uintp)

    cdef inline int step_by(self, Py_ssize_t k, Prob* state, bitgen_t* rng) except -1 nogil:
        return (<Step> <PyObject*> self.addresses[k]).step(state, rng)


cdef class MixtureStep(CompositeStep):
    """One of several steps, chosen at random each time."""

    cdef double[::1] totals

    def __init__(self, steps, weights):
        super().__init__(steps)
        self.totals = np.cumsum(weights, dtype=np.float64)

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k = first_at_least(&self.totals[0], self.totals.shape[0], uniform(rng))
        return self.step_by(k, state, rng)


cdef class ProductStep(CompositeStep):
    """Several steps one after another, each a number of times."""

    cdef Py_ssize_t[::1] times

    def __init__(self, steps, times):
        super().__init__(steps)
        self.times = np.array(times, np.intp)

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k, _
        for k in range(self.times.shape[0]):
            for _ in range(self.times[k]):
                self.step_by(k, state, rng)
        return 0


cdef class PythonStep(Step):
    """A step by a Python function, which maps (u, 1 - u, p, 1 - p) to (v, 1 - v)."""

    cdef object function

    def __init__(self, function):
        self.function = function

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        cdef double p = uniform(rng)
        with gil:
            state.p, state.q = self.function(state.p, state.q, p, 1 - p)
        state[0] = inside(state[0])
        return 0


cdef class UserSamplerStep(Step):
    """A step by a user's compiled hinv."""

    cdef embed.Sampler sampler

    def __init__(self, embed.Sampler sampler not None):
        self.sampler = sampler

    cdef int step(self, Prob* state, bitgen_t* rng) except -1 nogil:
        cdef double u = min(state.p, 1 - 2.0 ** -53), p = uniform(rng)
        cdef double v = self.sampler.hinv(u, p)
        if not 0 <= v <= 1:
            with gil:
                raise ValueError(f"the sampler's hinv({u}, {p}) is {v}, outside [0, 1]")
        state[0] = inside(of(v))
        return 0
