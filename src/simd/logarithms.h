/* The logarithms and exponentials in the copulas' formulas, for whole arrays of any doubles. Each
 * keeps its relative accuracy, to a few units in the last place, over its whole domain. */
#ifndef MF_LOGARITHMS_H
#define MF_LOGARITHMS_H

#include <stddef.h>

#include "isa.h"

/* out[i] = f(x[i], y[i]), where only minus_log uses y. `out` overlaps neither. */
typedef void (*mf_function)(const double *x, const double *y, ptrdiff_t n, double *out);

typedef struct {
    mf_function log1p, expm1, asinh;
    /* log(1 + e^x), log(1 - e^-x) and log(cosh x) */
    mf_function softplus, log_one_minus_exp, log_cosh;
    /* -log x, for a probability x whose complement is y. */
    mf_function minus_log;
} mf_logarithm_ops;

MF_DISPATCH(mf_logarithm_ops, mf_logarithms)

#endif
