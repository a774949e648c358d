#include "elementary.h"

#include "vec.h"

/* ln 2 in two parts; the first times any exponent is exact. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define SQRT_HALF_BITS 0x3fe6a09e667f3bcdu
#define ONE_BITS 0x3ff0000000000000u

INLINE vec vlog(vec x) {
    /* x = 2^k m with m within a factor sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)). */
    bits biased = ((bits)x + (ONE_BITS - SQRT_HALF_BITS)) >> 52;
    vec m = (vec)((bits)x - (biased << 52) + ONE_BITS);
    vec k = (vec)(biased + (bits)splat(ROUNDER)) - (ROUNDER + 1023);
    vec s = (m - 1) / (m + 1), z = s * s, zz = z * z;
    vec even = splat(2.0 / 19), odd = splat(2.0 / 21);
    UNROLL for (int j = 15; j >= 3; j -= 4) {
        even = even * zz + 2.0 / j;
        odd = odd * zz + 2.0 / (j + 2);
    }
    return k * LN2_HIGH + (2 * s + (s * z * (even + z * odd) + k * LN2_LOW));
}

INLINE vec vlog1p(vec x) {
    vec sum = 1 + x;
    return vlog(sum) + (x - (sum - 1)) / sum;
}

/* exp(x) - less, for less = 0 or 1. */
INLINE vec exp_less(vec x, double less) {
    static const double inverse_factorials[] = {
        1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880,
        1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2,
    };
    x = vmax(vmin(x, splat(700)), splat(-700));
    vec rounded = x * LOG2_E + ROUNDER, k = rounded - ROUNDER;
    vec r = (x - k * LN2_HIGH) - k * LN2_LOW, rr = r * r;
    vec odd = splat(inverse_factorials[0]), even = splat(inverse_factorials[1]);
    UNROLL for (int j = 2; j < 12; j += 2) {
        odd = odd * rr + inverse_factorials[j];
        even = even * rr + inverse_factorials[j + 1];
    }
    vec power = (vec)(((bits)rounded << 52) + ONE_BITS);
    return power * (r + rr * (even + r * odd)) + (power - less);
}

INLINE vec vexp(vec x) { return exp_less(x, 0); }
INLINE vec vexpm1(vec x) { return exp_less(x, 1); }

#define MAP(f)                                                                                     \
    static void f##_all(double *x, ptrdiff_t n, double inner, double outer) {                      \
        /* Left-over bits could be subnormal, which is slow. */                                    \
        for (ptrdiff_t i = n; i % LANES; i++) x[i] = x[0];                                         \
        for (ptrdiff_t i = 0; i < n; i += LANES) store(x + i, outer * f(inner * load(x + i)));     \
    }

MAP(vlog)
MAP(vlog1p)
MAP(vexp)
MAP(vexpm1)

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

static void look_up(const mf_table *shared, const double *x, ptrdiff_t n, double *out) {
    const mf_table table = *shared;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec raw = 1 + vabs(load(x + i)) * table.per_unit;
        const bits word = (bits)choose((mask)(raw < table.last), raw, splat(table.last));
        const bits panel = (word - ONE_BITS) >> (52 - MF_PANEL_BITS);
        const vec z = 2 * (vec)(word << (12 + MF_PANEL_BITS) >> 12 | ONE_BITS) - 3;
        const double *rows[LANES];
        UNROLL for (int l = 0; l < LANES; l++) rows[l] = table.rows + panel[l] * MF_PANEL_TERMS;
        vec total = {0};
        UNROLL for (int k = MF_PANEL_TERMS - 2; k >= 0; k -= 2) {
            const vec even = pairs_of(rows, k), odd = pairs_of(rows + 1, k);
#ifdef X86
            total = (total * z + X86(unpackhi)(even, odd)) * z + X86(unpacklo)(even, odd);
#else
            total = (total * z + (vec){even[1], odd[1]}) * z + (vec){even[0], odd[0]};
#endif
        }
        store(out + i, total);
    }
}

static void copy_inside(const double *u, ptrdiff_t n, double *out) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec inside = vmin(vmax(load(u + i), splat(1e-300)), splat(1 - 0x1p-53));
        if (i + LANES <= n) store(out + i, inside);
        else for (int l = 0; i + l < n; l++) out[i + l] = inside[l];
    }
}

const mf_elementary_ops MF_VARIANT(mf_elementary) = {
    vlog_all, vlog1p_all, vexp_all, vexpm1_all, look_up, copy_inside,
};
