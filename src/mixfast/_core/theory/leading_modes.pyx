"""The first and second moments of the error e = f_t - f_lambda, in the kernel's first modes.

With phi the modes' values at the chain's cell, a step takes e to

    (1 - gamma lam) e - gamma lam f_lambda - gamma r mu phi,      r = phi . e + offset + noise

where r is the residual f_t(x) - y. If lam is 0 or falls, f_lambda stands for the target's
projection on the modes. The moments are followed exactly, given the chain's next cell. Each changes
by a linear map of itself, and by a source that the lower moments give.

The other modes (`trailing_modes`) enter only through the offset. Its mean and variance at each cell
are the two rows of an argument `offset`. Every array over the cells has padded rows.
"""

cimport cython
from libc.math cimport M_SQRT1_2, fabs, sqrt
from libc.string cimport memcpy, memset

from mixfast._core.theory.implicit_steps cimport GammaAndLam, ImplicitStep, LinearSystem
from mixfast._core.theory.products cimport padded, row_length, zero_rows

import numpy as np


@cython.final
cdef class Moment:
    """A matrix with a column for each mode, as a function of the chain's next cell.

    `value` has a row for each function of the `TransitionBasis`, with the matrix's rows one after
    another. A symmetric matrix's rows end at the diagonal. `change` is what one step adds.
    """

    cdef double[:, ::1] value, change
    cdef Py_ssize_t rows, columns, width, size
    # A first moment has a row for its product with each function of the noise's state.
    cdef bint is_first, is_symmetric

    def __init__(self, n_functions, rows, columns, is_first=False, is_symmetric=False):
        self.rows, self.columns = rows, columns
        self.is_first, self.is_symmetric = is_first, is_symmetric
        self.width = row_length(self.start(rows))
        self.size = n_functions * self.width
        self.value, self.change = zero_rows([2, n_functions], self.width)

    cdef inline Py_ssize_t start(self, Py_ssize_t i) noexcept nogil:
        return i * (i + 1) // 2 if self.is_symmetric else i * self.columns

    cdef inline Py_ssize_t length(self, Py_ssize_t i) noexcept nogil:
        return i + 1 if self.is_symmetric else self.columns

    cdef inline Py_ssize_t place(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.start(j) + i if self.is_symmetric and j > i else self.start(i) + j

    cdef inline double stepped(self, Py_ssize_t b, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """An entry after one step."""
        return self.value[b, self.place(i, j)] + self.change[b, self.place(i, j)]

    cdef void step(self) noexcept nogil:
        add(&self.value[0, 0], 1, &self.change[0, 0], self.size)


@cython.final
cdef class LeadingModes(LinearSystem):
    """The moments of the first n modes, from t = 1. As a system, it is an implicit step's."""

    # E e and E e e'. Once averaging has begun, E s and E s e' for the sum s over the iterates.
    cdef Moment m, S, sum_m, C
    # Only the overall mean of each mode's s^2, and what one step adds to it.
    cdef double[::1] sum_square, added_square
    cdef bint is_averaging, is_reversible
    cdef Py_ssize_t n, n_cells, n_functions
    cdef const double[::1] mu, f_lambda, sigma
    # `sections` has the coordinates of K(x, .). The rest are as in `TransitionBasis`, in rows.
    cdef const double[:, ::1] phi, sections, functions, from_cells, transition, noise_transition
    # The present schedule and offset, and the mean of r^2 at each cell.
    cdef GammaAndLam sizes
    cdef const double[:, ::1] offset
    cdef double[::1] squares
    # The moment that is being solved for, its entries' weights and units, and a preconditioner.
    cdef void* unknown
    cdef double[::1] early, late, units, per_unit, per_diagonal, rms, sum_rms
    cdef const double[:, ::1] inverse
    # Scratch space. `with_r` is the product of r with each row's variable, at each cell.
    # `residuals` has the mean of r, and of r without the noise times the noise's first function.
    cdef double[:, ::1] with_r, residuals, at_cells, carried_mean, matrix
    cdef double[::1] carried, solution, scaled

    def __init__(self, modes, Py_ssize_t n, f_lambda):
        functions, from_cells, transition = modes.basis
        n_functions, n_noise = len(transition), len(modes.noise_transition)
        self.n, self.n_cells, self.n_functions = n, row_length(len(functions)), n_functions
        self.mu, self.f_lambda, self.sigma = modes.mu[:n].copy(), f_lambda[:n], padded(modes.sigma)
        self.phi, self.sections = padded(modes.phi[:, :n].T), padded((modes.mu * modes.phi).T[:n])
        self.functions, self.from_cells = padded(functions.T), padded(from_cells)
        self.transition, self.noise_transition = transition.copy(), modes.noise_transition.copy()
        self.is_reversible = np.abs(transition - np.diag(transition.diagonal())).max() < 0.01

        self.m, self.sum_m = [Moment(n_functions, n_noise, n, is_first=True) for _ in range(2)]
        self.S, self.C = Moment(n_functions, n, n, is_symmetric=True), Moment(n_functions, n, n)
        e_1 = modes.f_1[:n] - f_lambda[:n]
        np.asarray(self.m.value)[0, :n] = e_1
        np.asarray(self.S.value)[0, :self.S.start(n)] = np.outer(e_1, e_1)[np.tril_indices(n)]

        size = max(self.m.size, self.C.size)
        super().__init__(size)
        self.sum_square, self.added_square, self.rms, self.sum_rms = np.zeros((4, n))
        self.early, self.late, self.units, self.per_unit = zero_rows([4], size)
        self.per_diagonal, self.carried, self.solution, self.scaled = zero_rows([4], size)
        self.with_r, self.at_cells = zero_rows([2, max(n, n_noise)], self.n_cells)
        self.squares, self.residuals = zero_rows([], self.n_cells), zero_rows([2], self.n_cells)
        self.carried_mean = zero_rows([n_functions], n)
        self.matrix = np.empty((max(n, n_noise), n))

    @property
    def squared_residuals(self):
        """The mean of r^2 at each cell. `prepare` and `advance` update this array in place."""
        return self.squares

    def start_averaging(self):
        cdef Py_ssize_t b, i, j
        self.is_averaging, self.sum_m.value[:, :] = True, self.m.value
        for i in range(self.n):
            self.sum_square[i] = self.S.value[0, self.S.place(i, i)]
            for j in range(self.n):
                for b in range(self.n_functions):
                    self.C.value[b, i * self.n + j] = self.S.value[b, self.S.place(i, j)]

    def write_moments(self, double count, double[:, ::1] out):
        """Rows of each mode's mean and mean square, in the iterate or the average of so many."""
        cdef Py_ssize_t i
        for i in range(self.n):
            if self.is_averaging:
                out[0, i] = self.sum_m.value[0, i] / count
                out[1, i] = self.sum_square[i] / (count * count)
            else:
                out[0, i], out[1, i] = self.m.value[0, i], self.S.value[0, self.S.place(i, i)]

    def prepare(self, ImplicitStep step, const double[:, ::1] offset):
        """Find what the first of these steps adds to each moment."""
        cdef Py_ssize_t i
        self.sizes, self.offset = step.before, offset
        with nogil:
            self.find_change(self.m, &self.m.change[0, 0])
            self.find_change(self.S, &self.S.change[0, 0])
            if self.is_averaging:
                self.find_change(self.sum_m, &self.sum_m.change[0, 0])
                self.find_change(self.C, &self.C.change[0, 0])
        for i in range(self.n if self.is_averaging else 0):
            self.added_square[i] = self.square_added(i)

    def step(self):
        """Take the one step that was prepared."""
        self.m.step()
        self.S.step()
        if self.is_averaging:
            self.sum_m.step()
            self.C.step()
            add(&self.sum_square[0], 1, &self.added_square[0], self.n)

    def advance(self, ImplicitStep step, const double[:, ::1] offset):
        """Take all the steps that were prepared, given the offset at their end."""
        cdef Py_ssize_t i
        cdef double largest = 0
        self.sizes, self.offset = step.after, offset
        if not self.is_reversible:
            self.inverse = inverse_of_cycles(np.asarray(self.transition), step.n)
        with nogil:
            for i in range(self.n):
                self.rms[i] = sqrt(fabs(self.S.value[0, self.S.place(i, i)]))
                largest = max(largest, self.rms[i])
            for i in range(self.n):
                self.rms[i] += 1e-9 * largest + 1e-100
                self.sum_rms[i] = sqrt(fabs(self.sum_square[i])) + self.rms[i]
            self.solve_for(self.m, step)
            self.solve_for(self.S, step)
            if self.is_averaging:
                self.find_change(self.m, &self.m.change[0, 0])
                self.find_change(self.S, &self.S.change[0, 0])
                self.solve_for(self.sum_m, step)
                self.solve_for(self.C, step)
                self.find_change(self.C, &self.C.change[0, 0])
                for i in range(self.n):
                    self.sum_square[i] = step.summed(
                        self.sum_square[i], self.added_square[i], self.square_added(i))
            else:
                self.multiply_by_r(self.S, &self.S.value[0, 0], True)

    cdef double square_added(self, Py_ssize_t i) noexcept nogil:
        return 2 * self.C.stepped(0, i, i) - self.S.stepped(0, i, i)

    # One step.

    cdef void find_change(self, Moment moment, double* out) noexcept nogil:
        """What one step adds. A sum needs the `change` of the moment that it sums."""
        cdef Py_ssize_t b, i, j, n = self.n
        cdef double shrink = self.sizes.gamma * self.sizes.lam, mean_i, mean_j
        cdef const double* f = &self.f_lambda[0]
        cdef double* row
        self.map(moment, &moment.value[0, 0], True, out)
        if moment is self.m:
            add(out, -shrink, f, n)
            return
        if moment is self.sum_m:
            add(out, 1, &self.m.value[0, 0], moment.size)
            add(out, 1, &self.m.change[0, 0], moment.size)
            return
        self.ops.multiply(self.n_functions, self.n_functions, row_length(n), &self.transition[0, 0],
                          self.n_functions, 1, self.first_of(moment), self.m.width,
                          &self.carried_mean[0, 0])
        for b in range(self.n_functions):
            for i in range(n):
                row, mean_i = out + b * moment.width + moment.start(i), self.carried_mean[b, i]
                for j in range(moment.length(i)):
                    if moment is self.C:
                        row[j] += self.S.stepped(b, i, j) - shrink * mean_i * f[j]
                    else:
                        mean_j = self.carried_mean[b, j]
                        row[j] -= shrink * (1 - shrink) * (mean_i * f[j] + mean_j * f[i])
                if b == 0 and moment is self.S:
                    add(row, shrink * shrink * f[i], f, i + 1)

    cdef const double* first_of(self, Moment second) noexcept nogil:
        """The first moment of the variable in the rows of S or C."""
        return &self.m.value[0, 0] if second is self.S else &self.sum_m.value[0, 0]

    cdef void map(self, Moment moment, const double* z, bint is_forced, double* out) noexcept nogil:
        """The linear part of a step's change in z, and if `is_forced` the sources that r gives."""
        cdef double shrink = self.sizes.gamma * self.sizes.lam
        cdef double* carried = &self.carried[0]
        cdef Py_ssize_t i
        self.ops.multiply(self.n_functions, self.n_functions, moment.width, &self.transition[0, 0],
                          self.n_functions, 1, z, moment.width, carried)
        self.step_noise(moment, carried)
        memset(out, 0, moment.size * sizeof(double))
        if moment is self.sum_m:
            shrink = 0
        else:
            self.multiply_by_r(moment, z, is_forced)
            self.learn(moment, is_forced, out)
            self.step_noise(moment, out)
        if moment.is_symmetric:
            shrink *= 2 - shrink
        for i in range(moment.size):
            out[i] += (carried[i] - z[i]) - shrink * carried[i]

    cdef void step_noise(self, Moment moment, double* z) noexcept nogil:
        """A first moment given the noise's present state, as one given the next."""
        cdef Py_ssize_t b, i, j, n = self.n
        cdef double* old = &self.at_cells[0, 0]
        for b in range(self.n_functions if moment.is_first and moment.rows > 1 else 0):
            memcpy(old, z + b * moment.width, moment.rows * n * sizeof(double))
            memset(z + b * moment.width, 0, moment.rows * n * sizeof(double))
            for i in range(moment.rows):
                for j in range(moment.rows):
                    add(z + b * moment.width + i * n, self.noise_transition[i, j], old + j * n, n)

    cdef double* to_cells(self, const double* z, Py_ssize_t width, Py_ssize_t count) noexcept nogil:
        """The values at each cell of `count` entries of a moment, until the next call."""
        self.ops.multiply(count, self.n_functions, self.n_cells, z, 1, width, &self.functions[0, 0],
                          self.n_cells, &self.at_cells[0, 0])
        return &self.at_cells[0, 0]

    cdef void multiply_by_r(self, Moment moment, const double* z, bint is_forced) noexcept nogil:
        """Find `with_r`, and for S the means of r^2 and, if `is_forced`, of r."""
        cdef Py_ssize_t i, k, n = self.n, cells = self.n_cells
        cdef double* with_r = &self.with_r[0, 0]
        cdef double* squares = &self.squares[0]
        cdef double* first
        cdef double* mean
        cdef const double* phi = &self.phi[0, 0]
        cdef const double* forcing
        self.multiply_by_phi(moment, z)
        if moment.is_symmetric:
            memset(squares, 0, cells * sizeof(double))
            if is_forced:
                memcpy(squares, &self.offset[1, 0], cells * sizeof(double))
                add_products(squares, &self.sigma[0], &self.sigma[0], cells)
        # The forcing is the offset's mean times 1, plus sigma times the noise's first function.
        for k in range(min(self.m.rows, 2) if is_forced else 0):
            forcing = &self.sigma[0] if k else &self.offset[0, 0]
            if moment.is_first:
                add(with_r + k * cells, 1, forcing, cells)
                continue
            first = self.to_cells(self.first_of(moment) + k * n, self.m.width, n)
            for i in range(n):
                add_products(with_r + i * cells, first + i * cells, forcing, cells)
            if moment.is_symmetric:
                mean = &self.residuals[k, 0]
                memset(mean, 0, cells * sizeof(double))
                add(mean, k == 0, forcing, cells)
                self.ops.add_product(first, 0, n, False, cells, phi, mean)
                add_products(squares, mean, forcing, cells)
        if moment.is_symmetric:
            self.ops.add_product(with_r, 0, n, False, cells, phi, squares)

    cdef void learn(self, Moment moment, bint is_forced, double* out) noexcept nogil:
        """The part of the change that is a multiple of mu phi, given the next cell."""
        cdef double gamma = self.sizes.gamma, shrink = gamma * self.sizes.lam
        cdef Py_ssize_t i, c, cells = self.n_cells
        cdef const double* squares = &self.squares[0]
        cdef const double* section
        cdef double* row
        for i in range(moment.rows):
            row = &self.with_r[i, 0]
            if not moment.is_symmetric:
                for c in range(cells):
                    row[c] *= -gamma
            else:
                section = &self.sections[i, 0]
                for c in range(cells):
                    row[c] = gamma * (gamma / 2 * squares[c] * section[c] - (1 - shrink) * row[c])
                if is_forced:
                    add(row, gamma * shrink * self.f_lambda[i], &self.residuals[0, 0], cells)
        self.multiply_by_sections(moment, out)

    # The two products that take nearly all the time. Each sums over the functions and the modes.

    cdef bint is_by_function(self, Moment moment) noexcept nogil:
        """Whether it is quicker to take one function at a time than one of the moment's rows."""
        return self.n_functions < (min(self.n, 6) if moment.is_symmetric else self.n)

    cdef void multiply_by_phi(self, Moment moment, const double* z) noexcept nogil:
        """Set `with_r` to z phi at each cell."""
        cdef Py_ssize_t b, i, j, n = self.n, cells = self.n_cells
        cdef double* with_r = &self.with_r[0, 0]
        memset(with_r, 0, moment.rows * cells * sizeof(double))
        if not self.is_by_function(moment):
            for i in range(moment.rows):
                self.to_cells(z + moment.start(i), moment.width, moment.length(i))
                self.ops.add_product(&self.at_cells[0, 0], i, moment.length(i),
                                     moment.is_symmetric, cells, &self.phi[0, 0], with_r)
            return
        for b in range(self.n_functions):
            for i in range(moment.rows):
                for j in range(n):
                    self.matrix[i, j] = z[b * moment.width + moment.place(i, j)]
            self.ops.multiply(moment.rows, n, cells, &self.matrix[0, 0], n, 1, &self.phi[0, 0],
                              cells, &self.at_cells[0, 0])
            self.ops.add_outer(with_r, 0, moment.rows, False, cells, 1, &self.functions[b, 0],
                               &self.at_cells[0, 0])

    cdef void multiply_by_sections(self, Moment moment, double* out) noexcept nogil:
        """The outer product of `with_r` with mu phi, made symmetric for S, given the next cell."""
        cdef Py_ssize_t b, i, j, cells = self.n_cells
        cdef double* products = &self.at_cells[0, 0]
        cdef double* row
        if not self.is_by_function(moment):
            for i in range(moment.rows):
                self.ops.add_outer(products, i, moment.length(i), moment.is_symmetric, cells, 0,
                                   &self.with_r[0, 0], &self.sections[0, 0])
                self.ops.dots(self.n_functions, moment.length(i), cells, &self.from_cells[0, 0],
                              products, out + moment.start(i), moment.width)
            return
        for b in range(self.n_functions):
            self.ops.add_outer(products, 0, moment.rows, False, cells, 0, &self.from_cells[b, 0],
                               &self.with_r[0, 0])
            self.ops.dots(moment.rows, self.n, cells, products, &self.sections[0, 0],
                          &self.matrix[0, 0], self.n)
            for i in range(moment.rows):
                row = out + b * moment.width + moment.start(i)
                for j in range(moment.length(i)):
                    row[j] = self.matrix[i, j] + (self.matrix[j, i] if moment.is_symmetric else 0)

    # Many steps.

    cdef int solve_for(self, Moment moment, ImplicitStep step) except -1 nogil:
        """Take the moment to the step's end, once the lower moments are there."""
        cdef Py_ssize_t i
        cdef double* z = &moment.value[0, 0]
        cdef double* before = &moment.change[0, 0]
        cdef double* right = &self.scaled[0]
        cdef double* decay = &self.per_diagonal[0]
        self.unknown = <void*>moment
        self.find_decays_and_units(moment, step.mean, decay)
        step.weights(decay, moment.size, &self.early[0], &self.late[0])
        self.find_change(moment, right)
        for i in range(moment.size):
            right[i] = self.early[i] * before[i] + self.late[i] * right[i]
            self.per_diagonal[i] = 1 / (1 + self.late[i] * decay[i])
            self.per_unit[i] = 1 / self.units[i]
        self.precondition(moment, right, &self.solution[0])
        self.solve(&self.solution[0], moment.size)
        add_products(z, &self.solution[0], &self.units[0], moment.size)
        return 0

    cdef void find_decays_and_units(self, Moment moment, GammaAndLam mean,
                                    double* decay) noexcept nogil:
        """The share of each entry that is learnt or forgotten in a step, and its typical size."""
        cdef Py_ssize_t b, i, j, at
        cdef double of_row, unit, gamma = 0 if moment is self.sum_m else mean.gamma
        cdef const double* rms = &self.sum_rms[0] if moment is self.sum_m else &self.rms[0]
        for at in range(moment.size):
            decay[at], self.units[at] = 0, 1
        for b in range(self.n_functions):
            for i in range(moment.rows):
                at, of_row = b * moment.width + moment.start(i), 1 - self.transition[b, b]
                if moment.is_first:
                    of_row, unit = 1 - self.transition[b, b] * self.noise_transition[i, i], 1
                elif moment.is_symmetric:
                    # An entry below the diagonal counts twice in a norm.
                    of_row, unit = of_row + gamma * (self.mu[i] + mean.lam), M_SQRT1_2 * rms[i]
                else:
                    unit = self.sum_rms[i]
                for j in range(moment.length(i)):
                    decay[at + j] = of_row + gamma * (self.mu[j] + mean.lam)
                    self.units[at + j] = unit * rms[j]
                if moment.is_symmetric:
                    self.units[at + i] /= M_SQRT1_2

    cdef void apply(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t i, size = (<Moment>self.unknown).size
        cdef double* dz = &self.scaled[0]
        cdef const double* units = &self.units[0]
        cdef const double* late = &self.late[0]
        for i in range(size):
            dz[i] = x[i] * units[i]
        self.map(<Moment>self.unknown, dz, False, out)
        for i in range(size):
            dz[i] -= late[i] * out[i]
        self.precondition(<Moment>self.unknown, dz, out)

    cdef void precondition(self, Moment moment, double* z, double* out) noexcept nogil:
        """Apply a rough inverse of the system to z, which is overwritten, and divide by units."""
        cdef Py_ssize_t i, size = moment.size, width = moment.width
        cdef const double* per_diagonal = &self.per_diagonal[0]
        cdef const double* per_unit = &self.per_unit[0]
        for i in range(size):
            z[i] *= per_diagonal[i]
        if not self.is_reversible:
            self.ops.multiply(self.n_functions, self.n_functions, width, &self.inverse[0, 0],
                              self.n_functions, 1, z, width, out)
            z = out
        for i in range(size):
            out[i] = z[i] * per_unit[i]


cdef inverse_of_cycles(transition, double n):
    """The preconditioner's part for a chain that turns the basis functions into each other."""
    identity = np.eye(len(transition))
    decay = identity - transition + identity / n
    inverse = np.linalg.inv(decay) * decay.diagonal()
    inverse[0, 0] = 1
    return inverse


cdef inline void add(double* sums, double factor, const double* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        sums[i] += factor * a[i]


cdef inline void add_products(double* sums, const double* a, const double* b,
                              Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        sums[i] += a[i] * b[i]
