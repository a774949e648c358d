/* Sums of coefficient * K(centre, x) at many rising x, for a kernel of the distance on a line.
 *
 * With d = rate |x - centre|, the kernel is a polynomial in d - middle, perhaps times exp(-d). So
 * is any set of terms, as seen from beyond them. The x are cut into blocks. A term is summed
 * directly in its own block, and reaches the others in one such polynomial from either side. */
#ifndef MF_LINE_SUMS_H
#define MF_LINE_SUMS_H

#include <stddef.h>

#include "isa.h"

enum { MF_LINE_BLOCK = 32, MF_LINE_COEFFICIENTS = 17 };

typedef struct {
    /* Lowest power first. A kernel that decays has at most three, and its `middle` is 0. */
    const double *coefficients;
    int size, decays;
    double rate, middle;
} mf_line_kernel;

typedef struct {
    /* Add the n terms to `values`, at x in whole blocks. `scratch` has
     * (2 size + 1) (n_blocks + 1) zeros. */
    void (*add_sums)(const mf_line_kernel *, const double *centres, const double *coefficients,
                     ptrdiff_t n, const double *x, ptrdiff_t n_blocks, double *values,
                     double *scratch);
} mf_line_ops;

MF_DISPATCH(mf_line_ops, mf_line_sums)

#endif
