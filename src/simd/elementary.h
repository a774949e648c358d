/* Elementary functions of whole arrays, in place, to a few units in the last place.
 * An array must have room to be rounded up to 8 entries; the spare ones are overwritten. */
#ifndef MF_ELEMENTARY_H
#define MF_ELEMENTARY_H

#include <stddef.h>

#include "isa.h"

/* x[i] = outer * f(inner * x[i]) */
typedef void (*mf_map)(double *x, ptrdiff_t n, double inner, double outer);

typedef struct {
    /* Logarithms need a normal, finite, positive number. Exponents are clipped to +-700. */
    mf_map log, log1p, exp, expm1;
} mf_elementary_ops;

MF_DISPATCH(mf_elementary_ops, mf_elementary)

#endif
