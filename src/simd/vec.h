/* A vector of doubles as wide as the instruction set that this file is compiled for.
 * Define MF_MAX_LANES first to get a narrower one. */
#ifndef MF_VEC_H
#define MF_VEC_H

#include <stddef.h>
#include <stdint.h>

#ifndef MF_MAX_LANES
#define MF_MAX_LANES 8
#endif

#if defined(__AVX512F__) && MF_MAX_LANES >= 8
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

typedef double vec __attribute__((vector_size(8 * LANES)));
/* A comparison gives all ones or all zeros in each lane. */
typedef int64_t mask __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef double unaligned_vec __attribute__((vector_size(8 * LANES), aligned(8)));

INLINE vec load(const double *p) { return *(const unaligned_vec *)p; }
INLINE void store(double *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec splat(double x) { return x - (vec){0}; }

/* v where the mask is set, else 0, even where v is NaN. */
INLINE vec keep(mask where, vec v) { return (vec)((mask)v & where); }
INLINE vec vabs(vec v) { return (vec)((mask)v & INT64_MAX); }

INLINE vec choose(mask where, vec yes, vec no) {
#if LANES == 4
    return _mm256_blendv_pd(no, yes, (vec)where);
#else
    return (vec)(((mask)yes & where) | ((mask)no & ~where));
#endif
}

#if LANES == 8
#define X86(op) _mm512_##op##_pd
#elif LANES == 4
#define X86(op) _mm256_##op##_pd
#elif defined(__x86_64__)
#define X86(op) _mm_##op##_pd
#endif

/* vmin and vmax are not defined for NaN. */
#if defined(X86)
INLINE vec vmin(vec a, vec b) { return X86(min)(a, b); }
INLINE vec vmax(vec a, vec b) { return X86(max)(a, b); }
INLINE vec vsqrt(vec v) { return X86(sqrt)(v); }
#elif defined(__aarch64__)
INLINE vec vmin(vec a, vec b) { return vminq_f64(a, b); }
INLINE vec vmax(vec a, vec b) { return vmaxq_f64(a, b); }
INLINE vec vsqrt(vec v) { return vsqrtq_f64(v); }
#else
INLINE vec vmin(vec a, vec b) { return choose((mask)(a < b), a, b); }
INLINE vec vmax(vec a, vec b) { return choose((mask)(a > b), a, b); }
INLINE vec vsqrt(vec v) { return (vec){__builtin_sqrt(v[0]), __builtin_sqrt(v[1])}; }
#endif

/* a * b + c, with one rounding if the instruction set can, whatever the compiler's options. */
#if defined(__FMA__)
INLINE vec vfma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
#elif defined(__aarch64__)
INLINE vec vfma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
#else
INLINE vec vfma(vec a, vec b, vec c) { return a * b + c; }
#endif

/* Bit k is set where lane k of the comparison holds. */
#if LANES == 8
#define LANE_BITS(a, op, code, b) _mm512_cmp_pd_mask(a, splat(b), code)
#elif defined(X86)
#define LANE_BITS(a, op, code, b) X86(movemask)((vec)(a op b))
#else
#define LANE_BITS(a, op, code, b) (((a op b)[0] & 1) | ((a op b)[1] & 2))
#endif

INLINE double sum_lanes(vec v) {
#if LANES == 8
    __m256d four = _mm512_castpd512_pd256(v) + _mm512_extractf64x4_pd(v, 1);
#elif LANES == 4
    __m256d four = v;
#endif
#if LANES >= 4
    __m128d pair = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
    return pair[0] + pair[1];
#else
    return v[0] + v[1];
#endif
}

#define LOG2_E 1.4426950408889634
/* Adding this rounds a double to an integer, which is left in the low bits. */
#define ROUNDER 0x1.8p52

/* out[i] = 2^(rate * v[i]) for i < n <= 8, to a relative 6e-16, for exponents within +-1000.
 * The n polynomials advance together, so that one's latency hides behind the others. */
INLINE void exp2_scaled(int n, double rate, const vec *v, vec *out) {
    /* Chebyshev interpolant of 2^f on [-1/2, 1/2], highest power first. */
    static const double coefficients[] = {
        7.072585949269223e-09, 1.0208690299958306e-07, 1.321544258792169e-06,
        1.5252657260200837e-05, 0.0001540353044173605, 0.0013333558230164974,
        0.009618129107606888, 0.05550410866444772, 0.24022650695910097,
        0.69314718055995, 1.0,
    };
    vec fraction[8], rounded[8], p[8];
    UNROLL for (int i = 0; i < n; i++) {
        rounded[i] = v[i] * rate + ROUNDER;
        fraction[i] = v[i] * rate - (rounded[i] - ROUNDER);
        p[i] = splat(coefficients[0]);
    }
    UNROLL for (int k = 1; k < 11; k++)
        UNROLL for (int i = 0; i < n; i++) p[i] = p[i] * fraction[i] + coefficients[k];
    UNROLL for (int i = 0; i < n; i++) out[i] = (vec)((bits)p[i] + ((bits)rounded[i] << 52));
}

#endif
