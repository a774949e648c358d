/* The formulas by which a store's functions stand for an iterate and for the mean of the iterates:
 *
 *     f = scale A        the sum of the iterates = weight A + B
 *
 * src/mixfast/_core/learning/scaling.pyx explains them. Those that are macros serve for vectors as
 * well as for doubles. */
#ifndef MF_SCALING_H
#define MF_SCALING_H

#include <stddef.h>

/* A store holds n functions: the A of each output and then, if it averages, the B of each. */
typedef struct {
    int n, n_outputs;
} mf_functions;

/* The lengths of buffers with an entry for each function, and for each at each of some points. */
#define MF_MOST_FUNCTIONS 512
#define MF_MOST_VALUES 4096

#define MF_EACH_FUNCTION(n) _Pragma("GCC unroll 2") for (int c = 0; c < (n); c++)

/* The trees' loops are inlined for one output, where the number of functions is a constant. The
 * copy for several outputs is declared with this, which keeps it small and out of their way. */
#define MF_GENERAL static __attribute__((noinline, cold))

/* The sum of the iterates. */
#define MF_SUM(weight, a, b) ((weight) * (a) + (b))

/* What B must gain when A gains `amount`, so that the earlier iterates stay as they were. */
#define MF_SUM_AMOUNT(weight, amount) (-(weight) * (amount))

/* B += weight A, and then A *= scale. Each function in turn has `size` of the numbers. */
static inline __attribute__((always_inline)) void mf_rescale(
    mf_functions functions, double *numbers, ptrdiff_t size, double scale, double weight) {
    const ptrdiff_t n = functions.n_outputs * size;
    if (functions.n > functions.n_outputs)
        for (ptrdiff_t j = 0; j < n; j++) numbers[n + j] += weight * numbers[j];
    for (ptrdiff_t j = 0; j < n; j++) numbers[j] *= scale;
}

/* Add parts[c] to totals[c], as rescaled by the pair (scale, weight) that `since` points to. */
#define MF_ADD_RESCALED(functions, totals, parts, since)                                           \
    MF_EACH_FUNCTION((functions).n)                                                                \
        if (c < (functions).n_outputs) (totals)[c] += (since)[0] * (parts)[c];                     \
        else (totals)[c] += (parts)[c] + (since)[1] * (parts)[c - (functions).n_outputs]

#endif
