"""A register machine that iterates an autoregression without the GIL.

mixfast/_dependence/processes/tracing.py records a user's NumPy function as its instructions. A new
function of one number is an entry in LIBRARY, with its NumPy name at the same place in OPERATIONS.
"""

from libc cimport math
from libc.stdint cimport int32_t, uintptr_t

import numpy as np


cdef enum:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, REMAINDER, MAXIMUM, MINIMUM, LESS, LESS_EQUAL, EQUAL
    WHERE, ABSOLUTE, SQRT, CALL, CALL_WITH_ARRAY, FIRST_OF_LIBRARY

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
    where absolute sqrt call call_with_array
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


cdef class Program:
    """Straight-line code for g(x) and scale(x) in the recursion x' = g(x) + scale(x) * noise.

    An instruction is a row: an operation, the register of its result, and those of three operands.
    The registers start as `values`, and the first `order` take the input. g(x) ends in the register
    `value`, and scale(x) in `factor`. `address` is the C function that a call instruction calls.
    """

    cdef const int32_t[:, ::1] instructions
    cdef object initial_registers
    cdef Py_ssize_t n_registers
    cdef int order, value, factor
    cdef uintptr_t address

    def __init__(self, int order, instructions, values, int value, int factor, uintptr_t address):
        self.order, self.instructions, self.initial_registers = order, instructions, values
        self.value, self.factor, self.address = value, factor, address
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
                    result = (<ArrayFunction> self.address)(self.order, registers)
                else:
                    result = LIBRARY[operation - FIRST_OF_LIBRARY](a)
                registers[instruction[1]] = result

    def iterate(self, double[:, ::1] paths, const double[:, ::1] draws):
        """Extend each column past its first `order` values. Returns the rows of draws it used."""
        cdef Py_ssize_t i, j, path, n_paths = paths.shape[1]
        cdef double[:, ::1] registers = np.tile(self.initial_registers, (n_paths, 1))
        cdef Py_ssize_t n = min(draws.shape[0], 1 + OPERATIONS_PER_CALL // registers.size)
        with nogil:
            for i in range(n):
                for j in range(self.order):
                    for path in range(n_paths):
                        registers[path, j] = paths[i + self.order - 1 - j, path]
                self.run(&registers[0, 0], n_paths)
                for path in range(n_paths):
                    paths[i + self.order, path] = (
                        registers[path, self.value] + registers[path, self.factor] * draws[i, path]
                    )
        return n

    def values(self, const double[:, ::1] x):
        """g at each row of x."""
        cdef double[::1] registers = self.initial_registers.copy(), out = np.empty(x.shape[0])
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(x.shape[0]):
                for j in range(self.order):
                    registers[j] = x[i, j]
                self.run(&registers[0], 1)
                out[i] = registers[self.value]
        return np.asarray(out)
