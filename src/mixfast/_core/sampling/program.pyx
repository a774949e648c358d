"""A register machine that iterates an autoregression without the GIL.

mixfast/_dependence/processes/tracing.py records a user's NumPy function as its instructions. A new
function of one number is an entry in LIBRARY, with its NumPy name at the same place in OPERATIONS.
"""

from libc cimport math
from libc.stdint cimport int32_t, uintptr_t

import numpy as np


cdef enum:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, REMAINDER, MAXIMUM, MINIMUM, LESS, LESS_EQUAL, EQUAL
    WHERE, ABSOLUTE, SQRT, MATMUL, CALL, CALL_WITH_ARRAY, FIRST_OF_LIBRARY

ctypedef double (*ScalarFunction)(double) noexcept nogil
ctypedef double (*ArrayFunction)(int, double*) noexcept nogil

cdef ScalarFunction[20] LIBRARY = [
    math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh, math.tanh,
    math.asinh, math.exp, math.exp2, math.expm1, math.log, math.log2, math.log10, math.log1p,
    math.cbrt, math.floor, math.erf,
]
# By NumPy's names, in the order of the two lists above.
OPERATIONS = {name: code for code, name in enumerate("""
    add subtract multiply divide power remainder maximum minimum less less_equal equal
    where absolute sqrt times_matrix call call_with_array
    sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh exp exp2 expm1 log log2 log10 log1p
    cbrt floor erf
""".split())}

# The operations between two chances to see Ctrl-C.
cdef Py_ssize_t OPERATIONS_PER_CALL = 2 ** 21


cdef inline double remainder(double a, double b) noexcept nogil:
    """a modulo b, with the sign of b, as in NumPy."""
    cdef double rest = math.fmod(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


cdef inline void arithmetic(int operation, const double* a, const double* b, double* out,
                            Py_ssize_t n, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    if operation == ADD:
        for i in range(n):
            out[i * stride] = a[i * stride] + b[i * stride]
    elif operation == SUBTRACT:
        for i in range(n):
            out[i * stride] = a[i * stride] - b[i * stride]
    else:
        for i in range(n):
            out[i * stride] = a[i * stride] * b[i * stride]


cdef inline void times_matrix(const double* row, const double* matrix, double* out) noexcept nogil:
    """A row times a constant matrix, whose entries follow its numbers of rows and of columns."""
    cdef Py_ssize_t i, j, first = 0, n = <Py_ssize_t> matrix[0], width = <Py_ssize_t> matrix[1]
    cdef double[4] sums
    cdef double total
    matrix += 2
    while first + 4 <= width:
        for j in range(4):
            sums[j] = row[0] * matrix[first + j]
        for i in range(1, n):
            for j in range(4):
                sums[j] += row[i] * matrix[i * width + first + j]
        for j in range(4):
            out[first + j] = sums[j]
        first += 4
    for j in range(first, width):
        total = row[0] * matrix[j]
        for i in range(1, n):
            total += row[i] * matrix[i * width + j]
        out[j] = total


cdef class Program:
    """Straight-line code for g(x) and scale(x) in the recursion x' = g(x) + scale(x) * noise.

    An instruction is a row: an operation, the register of its result, and those of three operands.
    MATMUL has several of each: see `times_matrix`. The registers start as `values`, and the first
    `dim` take the input. g(x) ends in the registers `outputs`, and scale(x) in `factor`. `address`
    is the C function that a call instruction calls.
    """

    cdef const int32_t[:, ::1] instructions
    cdef object initial_registers
    cdef Py_ssize_t n_registers
    cdef const int32_t[::1] outputs
    cdef int dim, factor
    cdef uintptr_t address

    def __init__(self, int dim, instructions, values, outputs, int factor, uintptr_t address):
        self.dim, self.instructions, self.initial_registers = dim, instructions, values
        self.outputs, self.factor, self.address = outputs, factor, address
        self.n_registers = len(values)

    cdef inline void run(self, double* table, Py_ssize_t n_paths) noexcept nogil:
        """Run on each path's row of registers. The paths take turns, which hides their latency."""
        cdef const int32_t* instruction
        cdef double* registers
        cdef double a, b, result
        cdef Py_ssize_t k, path
        cdef int operation
        for k in range(self.instructions.shape[0]):
            instruction = &self.instructions[k, 0]
            operation = instruction[0]
            # For these, choosing the operation on each path would take longer than doing it.
            if operation <= MULTIPLY:
                arithmetic(operation, table + instruction[2], table + instruction[3],
                           table + instruction[1], n_paths, self.n_registers)
                continue
            if operation == MATMUL:
                for path in range(n_paths):
                    registers = table + path * self.n_registers
                    times_matrix(registers + instruction[2], table + instruction[3],
                                 registers + instruction[1])
                continue
            for path in range(n_paths):
                registers = table + path * self.n_registers
                a, b = registers[instruction[2]], registers[instruction[3]]
                if operation == DIVIDE:
                    result = a / b
                elif operation == POWER:
                    result = math.pow(a, b)
                elif operation == REMAINDER:
                    result = remainder(a, b)
                elif operation == MAXIMUM:
                    result = a if a > b or a != a else b
                elif operation == MINIMUM:
                    result = a if a < b or a != a else b
                elif operation == LESS:
                    result = a < b
                elif operation == LESS_EQUAL:
                    result = a <= b
                elif operation == EQUAL:
                    result = a == b
                elif operation == WHERE:
                    result = b if a != 0 else registers[instruction[4]]
                elif operation == ABSOLUTE:
                    result = math.fabs(a)
                elif operation == SQRT:
                    result = math.sqrt(a)
                elif operation == CALL:
                    result = (<ScalarFunction> self.address)(a)
                elif operation == CALL_WITH_ARRAY:
                    result = (<ArrayFunction> self.address)(self.dim, registers)
                else:
                    result = LIBRARY[operation - FIRST_OF_LIBRARY](a)
                registers[instruction[1]] = result

    def iterate(self, double[:, :, ::1] paths, const double[:, :, ::1] draws):
        """Extend paths, by step, path and series, past their first input. Returns the steps."""
        cdef Py_ssize_t n_paths = paths.shape[1], width = paths.shape[2], order = self.dim // width
        cdef double[:, ::1] registers = np.tile(self.initial_registers, (n_paths, 1))
        cdef Py_ssize_t n = min(draws.shape[0], 1 + OPERATIONS_PER_CALL // registers.size)
        cdef Py_ssize_t i, j, lag, path
        with nogil:
            for i in range(n):
                for lag in range(order):
                    for j in range(width):
                        for path in range(n_paths):
                            registers[path, lag * width + j] = paths[i + order - 1 - lag, path, j]
                self.run(&registers[0, 0], n_paths)
                for j in range(width):
                    for path in range(n_paths):
                        paths[i + order, path, j] = (
                            registers[path, self.outputs[j]]
                            + registers[path, self.factor] * draws[i, path, j]
                        )
        return n

    def values(self, const double[:, ::1] x):
        """The first output of g at each row of x."""
        cdef double[::1] registers = self.initial_registers.copy(), out = np.empty(x.shape[0])
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(x.shape[0]):
                for j in range(self.dim):
                    registers[j] = x[i, j]
                self.run(&registers[0], 1)
                out[i] = registers[self.outputs[0]]
        return np.asarray(out)
