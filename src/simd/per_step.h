/* The arithmetic around each step: range checks, step sizes and scales. In scalar code it would
 * cost half as much as a spectral step. */
#ifndef MF_PER_STEP_H
#define MF_PER_STEP_H

#include <stddef.h>

#include "isa.h"

/* Outputs need room to be rounded up to 8 entries. */
typedef struct {
    /* Whether every x lies in [low, high]. NaN does not. */
    int (*within)(const double *x, ptrdiff_t n, double low, double high);
    /* The same for n rows, with bounds for each of their `dim` columns. */
    int (*rows_within)(const double *x, ptrdiff_t n, ptrdiff_t dim, const double *low,
                       const double *high);
    /* out[i] is the power series at i spacing. n is a multiple of 64. */
    void (*series)(const double *coefficients, int n_terms, double spacing, ptrdiff_t n,
                   double *out);
    /* scales[i + 1] = scales[i] (1 - gammas[i] lams[i]); gains[i] = gammas[i] / scales[i + 1]. */
    void (*shrink)(const double *gammas, const double *lams, ptrdiff_t n, double *scales,
                   double *gains);
} mf_per_step_ops;

MF_DISPATCH(mf_per_step_ops, mf_per_step)

#endif
