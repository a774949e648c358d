/* Vectorised log, exp, sine and piecewise polynomials of whole arrays, for the samplers and the
 * step sizes. The elementary functions reduce the argument and sum a polynomial, and are
 * accurate to a few units in the last place.
 * An array must have room to be rounded up to 8 entries; the spare ones are overwritten. */
#ifndef MF_ELEMENTARY_H
#define MF_ELEMENTARY_H

#include <stddef.h>

#include "isa.h"

/* x[i] = outer * f(inner * x[i]) */
typedef void (*mf_map)(double *x, ptrdiff_t n, double inner, double outer);

/* A function of x >= 0, in panels that split each octave of 1 + x / unit evenly. A row holds one
 * panel's polynomial in a variable from -1 to 1, lowest power first. */
#define MF_PANEL_BITS 4
#define MF_PANEL_TERMS 8
typedef struct {
    const double *rows;
    /* 1 + x / unit is clipped to [1, last]. */
    double per_unit, last;
} mf_table;

typedef struct {
    /* log1p needs 1 + x from 1e-307 to 1e307. Exponents are clipped to +-700. */
    mf_map log1p, exp, expm1;
    /* out[i] = sin(inner * x[i]), for any x and inner > 0. Neither array needs spare room. */
    void (*sine)(const double *x, ptrdiff_t n, double inner, double *out);
    /* out[i] is the table's value at |x[i]|. */
    void (*look_up)(const mf_table *, const double *x, ptrdiff_t n, double *out);
} mf_elementary_ops;

MF_DISPATCH(mf_elementary_ops, mf_elementary)

#endif
