/* Logarithms, exponentials and piecewise polynomials of vectors, to a few units in the last place.
 *
 * Each function works in place on n <= MOST_VECTORS vectors, where n is known at compile time. They
 * advance together, so that one's latency hides behind the others. */
#ifndef MF_VEC_ELEMENTARY_H
#define MF_VEC_ELEMENTARY_H

#include "elementary.h"
#include "vec.h"

#define MOST_VECTORS 4
#define EACH UNROLL for (int g = 0; g < n; g++)

/* ln 2 in two parts; the first times any exponent is exact. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define SQRT_HALF_BITS 0x3fe6a09e667f3bcdu
#define ONE_BITS 0x3ff0000000000000u

/* a * b + c, with one rounding if the instruction set can, whatever the compiler's options. */
INLINE vec vfma(vec a, vec b, vec c) {
#if LANES >= 4
    return X86(fmadd)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* The polynomial with these coefficients, lowest power first, as four interleaved Horner sums. */
INLINE void polynomial(int n, const double *coefficients, int count, const vec *x, vec *out) {
    vec square[MOST_VECTORS], fourth[MOST_VECTORS], sums[2][MOST_VECTORS];
    EACH square[g] = x[g] * x[g], fourth[g] = square[g] * square[g];
    UNROLL for (int j = (count - 1) / 2; j >= 0; j--) EACH {
        vec pair = splat(coefficients[2 * j]);
        if (2 * j + 1 < count) pair = vfma(x[g], splat(coefficients[2 * j + 1]), pair);
        sums[j % 2][g] = 2 * j + 4 < count ? vfma(sums[j % 2][g], fourth[g], pair) : pair;
    }
    EACH out[g] = vfma(sums[1][g], square[g], sums[0][g]);
}

/* The biased exponent of the power of 2 that is within a factor sqrt(2) of x, and x over it. */
INLINE bits nearest_exponent(vec x) { return ((bits)x + (ONE_BITS - SQRT_HALF_BITS)) >> 52; }
INLINE vec reduced(vec x, bits exponent) { return (vec)((bits)x - (exponent << 52) + ONE_BITS); }

/* f becomes log(2^k (1 + f)), by log(1 + f) = 2 atanh(f / (2 + f)). `exponent` is k, biased. */
INLINE void log_of_parts(int n, const bits *exponent, vec *f) {
    static const double series[] = {
        2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19,
    };
    vec s[MOST_VECTORS], z[MOST_VECTORS], sum[MOST_VECTORS];
    EACH s[g] = f[g] / (2 + f[g]), z[g] = s[g] * s[g];
    polynomial(n, series, 9, z, sum);
    EACH {
        const vec k = (vec)(exponent[g] + (bits)splat(ROUNDER)) - (ROUNDER + 1023);
        f[g] = vfma(s[g] * z[g], sum[g], vfma(k, splat(LN2_HIGH + LN2_LOW), s[g] + s[g]));
    }
}

/* The number whose logarithm is taken must be between 1e-307 and 1e307. */
INLINE void vlog(int n, vec *x) {
    bits exponent[MOST_VECTORS];
    EACH exponent[g] = nearest_exponent(x[g]), x[g] = reduced(x[g], exponent[g]) - 1;
    log_of_parts(n, exponent, x);
}

INLINE void vlog1p(int n, vec *x) {
    bits exponent[MOST_VECTORS];
    EACH {
        exponent[g] = nearest_exponent(1 + x[g]);
        const vec scale = (vec)((2046 - exponent[g]) << 52);
        x[g] = vfma(x[g], scale, scale - 1);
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
    log_of_parts(n, exponent, p);
}

/* x becomes exp(x), and `less_one` gets exp(x) - 1. Exponents are clipped to +-700. */
INLINE void vexp_both(int n, vec *x, vec *less_one) {
    static const double inverse_factorials[] = {
        1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
        1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800,
    };
    vec power[MOST_VECTORS], r[MOST_VECTORS], sum[MOST_VECTORS];
    EACH {
        const vec clipped = vmax(vmin(x[g], splat(700)), splat(-700));
        const vec rounded = vfma(clipped, splat(LOG2_E), splat(ROUNDER)), k = rounded - ROUNDER;
        r[g] = vfma(k, splat(-LN2_LOW), vfma(k, splat(-LN2_HIGH), clipped));
        power[g] = (vec)(((bits)rounded << 52) + ONE_BITS);
    }
    polynomial(n, inverse_factorials, 12, r, sum);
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

/* Entries k and k + 1 of every second row. */
INLINE vec pairs_of(const double *const *rows, int k) {
#if LANES == 8
    const __m256d low = _mm256_loadu2_m128d(rows[2] + k, rows[0] + k);
    const __m256d high = _mm256_loadu2_m128d(rows[6] + k, rows[4] + k);
    return _mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1);
#elif LANES == 4
    return _mm256_loadu2_m128d(rows[2] + k, rows[0] + k);
#else
    return load(rows[0] + k);
#endif
}

/* The table's value at |x|, for one vector. */
INLINE vec table_at(const mf_table *table, vec x) {
    const vec raw = vfma(vabs(x), splat(table->per_unit), splat(1));
    const bits word = (bits)choose((mask)(raw < table->last), raw, splat(table->last));
    const bits panel = (word - ONE_BITS) >> (52 - MF_PANEL_BITS);
    const vec z = vfma((vec)(word << (12 + MF_PANEL_BITS) >> 12 | ONE_BITS), splat(2), splat(-3));
    const double *rows[LANES];
    UNROLL for (int l = 0; l < LANES; l++) rows[l] = table->rows + panel[l] * MF_PANEL_TERMS;
    vec total = {0};
    UNROLL for (int k = MF_PANEL_TERMS - 2; k >= 0; k -= 2) {
        const vec even = pairs_of(rows, k), odd = pairs_of(rows + 1, k);
#ifdef X86
        const vec pair = vfma(X86(unpackhi)(even, odd), z, X86(unpacklo)(even, odd));
#else
        const vec pair = vfma((vec){even[1], odd[1]}, z, (vec){even[0], odd[0]});
#endif
        total = k == MF_PANEL_TERMS - 2 ? pair : vfma(total, z * z, pair);
    }
    return total;
}

#endif
