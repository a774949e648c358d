/* Logarithms, exponentials and piecewise polynomials of vectors, to a few units in the last place.
 *
 * Each function works in place on n <= MOST_VECTORS vectors, where n is known at compile time. They
 * advance together, so that one's latency hides behind the others. */
#ifndef MF_VEC_ELEMENTARY_H
#define MF_VEC_ELEMENTARY_H

#include "elementary.h"
#include "panels.h"

#define MOST_VECTORS 4
#define EACH UNROLL for (int g = 0; g < n; g++)

/* ln 2 in two parts; the first times any exponent is exact. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define SQRT_HALF_BITS 0x3fe6a09e667f3bcdu
#define ONE_BITS 0x3ff0000000000000u

/* The polynomial with these coefficients, lowest power first, by Horner's rule on pairs of them. */
INLINE void polynomial(int n, const double *coefficients, int count, const vec *x, vec *out) {
    UNROLL for (int j = (count - 1) / 2; j >= 0; j--) EACH {
        vec pair = splat(coefficients[2 * j]);
        if (2 * j + 1 < count) pair = vfma(x[g], splat(coefficients[2 * j + 1]), pair);
        out[g] = 2 * j + 2 < count ? vfma(out[g], x[g] * x[g], pair) : pair;
    }
}

/* The biased exponent of the power of 2 that is within a factor sqrt(2) of x, and x over it. */
INLINE bits nearest_exponent(vec x) { return ((bits)x + (ONE_BITS - SQRT_HALF_BITS)) >> 52; }
INLINE vec reduced(vec x, bits exponent) { return (vec)((bits)x - (exponent << 52) + ONE_BITS); }

/* s becomes log(2^k (1 + s) / (1 - s)), for |s| up to 0.2. `exponent` is k, biased. */
INLINE void log_of_parts(int n, const bits *exponent, vec *s) {
    /* A minimax fit of (2 atanh(s) - 2 s) / s^3 in s^2. The logarithm's relative error is 2e-17. */
    static const double series[] = {
        0.666666666666728, 0.39999999996112934, 0.2857142940398093, 0.22222137794498234,
        0.18186384951395537, 0.15249611763142873, 0.1537267122647297,
    };
    vec z[MOST_VECTORS], sum[MOST_VECTORS];
    EACH z[g] = s[g] * s[g];
    polynomial(n, series, 7, z, sum);
    EACH {
        const vec k = (vec)(exponent[g] + (bits)splat(ROUNDER)) - (ROUNDER + 1023);
        s[g] = vfma(s[g] * z[g], sum[g], vfma(k, splat(LN2_HIGH + LN2_LOW), s[g] + s[g]));
    }
}

/* f becomes log(2^k (1 + f)). */
INLINE void log_of_reduced(int n, const bits *exponent, vec *f) {
    EACH f[g] /= 2 + f[g];
    log_of_parts(n, exponent, f);
}

/* The number whose logarithm is taken must be between 1e-307 and 1e307. */
INLINE void vlog(int n, vec *x) {
    bits exponent[MOST_VECTORS];
    EACH exponent[g] = nearest_exponent(x[g]), x[g] = reduced(x[g], exponent[g]) - 1;
    log_of_reduced(n, exponent, x);
}

INLINE void vlog1p(int n, vec *x) {
    bits exponent[MOST_VECTORS];
    EACH {
        exponent[g] = nearest_exponent(1 + x[g]);
        const vec scale = (vec)((2046 - exponent[g]) << 52);
        x[g] = vfma(x[g], scale, scale - 1);
    }
    log_of_reduced(n, exponent, x);
}

/* x becomes log(1 + x / y) in one division, for x >= 0 and y > 0. Read as integers, the bits of two
 * doubles differ by their logarithms to within 0.09, which is enough to choose a power of 2. */
INLINE void vlog1p_ratio(int n, vec *x, const vec *y) {
    bits exponent[MOST_VECTORS];
    EACH {
        const vec sum = x[g] + y[g];
        exponent[g] = ((bits)sum - (bits)y[g] + (ONE_BITS + (1ull << 51))) >> 52;
        const vec scaled = y[g] * (vec)(exponent[g] << 52);
        x[g] = (x[g] + (y[g] - scaled)) / (sum + scaled);
    }
    log_of_parts(n, exponent, x);
}

/* The logarithm of a probability p, whose complement is q. */
INLINE void vlog_probability(int n, vec *p, const vec *q) {
    bits exponent[MOST_VECTORS];
    EACH {
        exponent[g] = nearest_exponent(p[g]);
        p[g] = choose((mask)(p[g] > 0.75), -q[g], reduced(p[g], exponent[g]) - 1);
    }
    log_of_reduced(n, exponent, p);
}

/* x becomes exp(x), and `less_one` gets exp(x) - 1. Exponents are clipped to +-700. */
INLINE void vexp_both(int n, vec *x, vec *less_one) {
    /* A minimax fit of (expm1(r) - r) / r^2. The relative error of expm1 is 3e-17. */
    static const double series[] = {
        0.5000000000000006, 0.16666666666666594, 0.0416666666665761, 0.008333333333385783,
        0.0013888888931723317, 0.00019841269727415727, 2.480150512211605e-05,
        2.7557399876553914e-06, 2.762608826558843e-07, 2.5056236971472922e-08,
    };
    vec power[MOST_VECTORS], r[MOST_VECTORS], sum[MOST_VECTORS];
    EACH {
        const vec clipped = vmax(vmin(x[g], splat(700)), splat(-700));
        const vec rounded = vfma(clipped, splat(LOG2_E), splat(ROUNDER)), k = rounded - ROUNDER;
        r[g] = vfma(k, splat(-LN2_LOW), vfma(k, splat(-LN2_HIGH), clipped));
        power[g] = (vec)(((bits)rounded << 52) + ONE_BITS);
    }
    polynomial(n, series, 10, r, sum);
    EACH {
        const vec rise = vfma(r[g] * r[g], sum[g], r[g]);
        x[g] = vfma(power[g], rise, power[g]), less_one[g] = vfma(power[g], rise, power[g] - 1);
    }
}

INLINE void vexp(int n, vec *x) {
    vec unused[MOST_VECTORS];
    vexp_both(n, x, unused);
}

INLINE void vexpm1(int n, vec *x) {
    vec exponents[MOST_VECTORS];
    EACH exponents[g] = x[g];
    vexp_both(n, exponents, x);
}

/* x becomes log(1 + e^x). */
INLINE void vsoftplus(int n, vec *x) {
    vec rest[MOST_VECTORS];
    EACH rest[g] = -vabs(x[g]);
    vexp(n, rest);
    vlog1p(n, rest);
    EACH x[g] = vmax(x[g], splat(0)) + rest[g];
}

/* The table's value at |x|, for one vector. */
INLINE vec table_at(const mf_table *table, vec x) {
    const vec raw = vfma(vabs(x), splat(table->per_unit), splat(1));
    const bits word = (bits)choose((mask)(raw < table->last), raw, splat(table->last));
    const bits panel = (word - ONE_BITS) >> (52 - MF_PANEL_BITS);
    const vec z = vfma((vec)(word << (12 + MF_PANEL_BITS) >> 12 | ONE_BITS), splat(2), splat(-3));
    return panel_values(table->rows, MF_PANEL_TERMS, panel, z);
}

#endif
