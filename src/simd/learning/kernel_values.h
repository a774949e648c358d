/* The vector function of each kernel. To add one, write it here and list it in MF_KERNELS.
 *
 * NAME_values puts K(centre, x), without the amplitude, in out[g] for GROUP vectors of centres.
 * Coordinate j of the centres starts at centres[j * MF_TILE].
 * Differences are taken before any scaling, so points far from the origin lose no digits. */
#ifndef MF_KERNEL_VALUES_H
#define MF_KERNEL_VALUES_H

#include <math.h>

#include "../panels.h"
#include "../rows.h"
#include "kernel_sums.h"

/* Each row has the name, RADIAL if `metric` matters or else PLAIN, and the function for K(x, x). */
#define MF_KERNELS(X)                                                                              \
    X(rbf, RADIAL, unit_diagonal)                                                                  \
    X(matern12, RADIAL, unit_diagonal)                                                             \
    X(matern32, RADIAL, unit_diagonal)                                                             \
    X(matern52, RADIAL, unit_diagonal)                                                             \
    X(matern, RADIAL, unit_diagonal)                                                               \
    X(sobolev, PLAIN, sobolev_diagonal)                                                            \
    X(polynomial, PLAIN, polynomial_diagonal)                                                      \
    X(linear, PLAIN, linear_diagonal)                                                              \
    X(spline, PLAIN, spline_diagonal)

/* Vectors in flight: enough to fill the pipelines, few enough to stay in 16 registers. */
#define GROUP 4
#define EACH UNROLL for (int g = 0; g < GROUP; g++)

/* Metrics: one dimension, one length scale for all dimensions, or one for each. */
enum { LINE, ISOTROPIC, STRETCHED };

#define KERNEL_VALUES(name)                                                                        \
    INLINE void name##_values(int metric __attribute__((unused)),                                  \
                              const mf_term *term __attribute__((unused)), ptrdiff_t dim,          \
                              const double *centres, const double *x, vec *out)

INLINE void squared_distances(int metric, const mf_term *term, ptrdiff_t dim, const double *centres,
                              const double *x, vec *out) {
    EACH {
        vec difference = load(centres + g * LANES) - x[0];
        if (metric == STRETCHED) difference *= term->stretch[0];
        out[g] = difference * difference;
    }
    if (metric == LINE) return;
    for (ptrdiff_t j = 1; j < dim; j++) EACH {
        vec difference = x[j] - load(centres + j * MF_TILE + g * LANES);
        if (metric == STRETCHED) difference *= term->stretch[j];
        out[g] += difference * difference;
    }
}

/* exp(-rate r) times the Matern polynomial of the given degree. */
INLINE void decay(int degree, double rate, const vec *r, vec *out) {
    exp2_scaled(GROUP, -LOG2_E * rate, r, out);
    EACH {
        if (degree == 1) out[g] *= 1 + r[g] * rate;
        if (degree == 2) out[g] *= 1 + r[g] * (rate + r[g] * (rate * rate / 3));
        out[g] = keep((mask)(r[g] < MF_FAR / rate), out[g]);
    }
}

static double unit_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
    return (void)term, (void)dim, (void)x, 1;
}

KERNEL_VALUES(rbf) {
    vec squared[GROUP];
    squared_distances(metric, term, dim, centres, x, squared);
    decay(0, term->rate, squared, out);
}

INLINE void matern(int degree, int metric, const mf_term *term, ptrdiff_t dim,
                   const double *centres, const double *x, vec *out) {
    vec r[GROUP];
    if (metric == LINE) {
        EACH r[g] = vabs(load(centres + g * LANES) - x[0]);
    } else {
        squared_distances(metric, term, dim, centres, x, r);
        EACH r[g] = vsqrt(r[g]);
    }
    decay(degree, term->rate, r, out);
}

KERNEL_VALUES(matern12) { matern(0, metric, term, dim, centres, x, out); }
KERNEL_VALUES(matern32) { matern(1, metric, term, dim, centres, x, out); }
KERNEL_VALUES(matern52) { matern(2, metric, term, dim, centres, x, out); }

/* For any other nu, `coefficients` has `degree` rows, from mixfast/_numerics/matern.py. Each is a
 * polynomial on one panel of rate r^2. The panels cut each octave evenly, from `coef0` on. */
#define OCTAVE_BITS 5
#define ROW_SIZE 8
KERNEL_VALUES(matern) {
    const int shift = 52 - OCTAVE_BITS;
    const bits first = (bits)splat(term->coef0);
    const bits last = first + ((uint64_t)(term->degree - 1) << shift);
    squared_distances(metric, term, dim, centres, x, out);
    EACH {
        const bits word = (bits)vmin(vmax(out[g] * term->rate, (vec)first), (vec)last);
        const vec within = (vec)((word & ((1ull << shift) - 1)) | (bits)splat(1));
        out[g] = panel_values(term->coefficients, ROW_SIZE, (word - first) >> shift,
                              within - (1 + 0.5 / (1 << OCTAVE_BITS)));
    }
}

KERNEL_VALUES(sobolev) {
    EACH out[g] = splat(1);
    for (ptrdiff_t j = 0; j < dim; j++)
        EACH out[g] *= 1 + vmin(load(centres + j * MF_TILE + g * LANES), splat(x[j]));
}

static double sobolev_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
    double product = 1;
    for (ptrdiff_t j = 0; j < dim; j++) product *= 1 + x[j];
    return (void)term, product;
}

KERNEL_VALUES(polynomial) {
    vec base[GROUP];
    EACH base[g] = splat(term->coef0), out[g] = splat(1);
    for (ptrdiff_t j = 0; j < dim; j++)
        EACH base[g] += load(centres + j * MF_TILE + g * LANES) * x[j];
    for (int power = term->degree; power; power >>= 1) {
        if (power & 1) EACH out[g] *= base[g];
        EACH base[g] *= base[g];
    }
}

static double polynomial_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
    return pow(term->coef0 + squared_norm(x, dim), term->degree);
}

KERNEL_VALUES(linear) {
    EACH out[g] = splat(0);
    for (ptrdiff_t j = 0; j < dim; j++)
        EACH out[g] += load(centres + j * MF_TILE + g * LANES) * x[j];
}

static double linear_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
    return (void)term, squared_norm(x, dim);
}

/* Each factor is a polynomial in the square of (the distance on the circle - 1/2). */
KERNEL_VALUES(spline) {
    EACH out[g] = splat(1);
    for (ptrdiff_t j = 0; j < dim; j++) {
        vec square[GROUP], factor[GROUP];
        EACH {
            vec difference = vabs(load(centres + j * MF_TILE + g * LANES) - x[j]);
            vec whole = (difference + 0x1p52) - 0x1p52;
            vec offset = keep((mask)(difference < 0x1p52), vabs(difference - whole)) - 0.5;
            square[g] = offset * offset;
            factor[g] = splat(term->coefficients[term->degree]);
        }
        for (int k = term->degree - 1; k >= 0; k--)
            EACH factor[g] = factor[g] * square[g] + term->coefficients[k];
        EACH out[g] *= factor[g];
    }
}

static double spline_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
    double factor = 0, product = 1;
    for (int k = term->degree; k >= 0; k--) factor = factor / 4 + term->coefficients[k];
    for (ptrdiff_t j = 0; j < dim; j++) product *= factor;
    return (void)x, product;
}

#endif
