/* The loop of mixfast.hilbert.descend: w -= gamma (A[z] w + B[z]) for each state z of a path. */
#ifndef MF_LINEAR_STEPS_H
#define MF_LINEAR_STEPS_H

#include <stddef.h>
#include <stdint.h>

#include "isa.h"

typedef struct {
    const double *A, *B;
    ptrdiff_t dim;
    /* w_t, the sum of the iterates from `mean_from` to t - 1, and room for one more vector. */
    double *w, *total, *gradient;
    int64_t t, mean_from;
    /* w is far while its 1-norm is over `limit`, to which each step adds gamma times `rise`. */
    double limit, rise;
    /* The first and the last t of the latest stretch in which w was far. */
    int64_t far_from, far_until;
} mf_linear_run;

typedef struct {
    void (*advance)(mf_linear_run *run, const int64_t *states, const double *gammas, ptrdiff_t n);
} mf_linear_steps_ops;

MF_DISPATCH(mf_linear_steps_ops, mf_linear_steps)

#endif
