/* The loops of mixfast.hilbert.least_squares. X has n rows of `dim` entries. */
#ifndef MF_LEAST_SQUARES_H
#define MF_LEAST_SQUARES_H

#include <stddef.h>

#include "isa.h"

typedef struct {
    /* The largest |x|^2 of a row, or NaN if any is NaN. */
    double (*largest_square)(const double *X, ptrdiff_t n, ptrdiff_t dim);
    /* For each of n >= 1 rows, w = (1 - gamma lam) w + gamma (y - w . x) x. */
    void (*descend)(const double *X, const double *y, const double *gammas, ptrdiff_t n,
                    ptrdiff_t dim, double lam, double *w);
} mf_least_squares_ops;

MF_DISPATCH(mf_least_squares_ops, mf_least_squares)

#endif
