/* The entries of an RBF kernel's factors by recurrence, for the loops of the spectral and tiled stores.
 *
 * A factor's entries are a geometric sequence times constants. So a sample needs two exponentials,
 * which are taken across a batch of samples, and after that only multiplications. */
#ifndef MF_FEATURE_RECURRENCES_H
#define MF_FEATURE_RECURRENCES_H

#include "feature_sums.h"

/* A wider vector would straddle the stores of the previous sample's window, and stall. */
#define MF_MAX_LANES MF_ALIGN
#include "vec.h"

enum { EVALUATE, ADD, LEARN };

/* The geometric sequence of each sample in a batch, and where its window lies in the weights. */
typedef struct {
    double head[MF_BATCH][MF_ALIGN]; /* the start of the sequence */
    double ratio[MF_BATCH];          /* from one vector to the next */
    int64_t place[MF_BATCH];
} recurrences;

_Static_assert(sizeof(recurrences) == MF_BATCH * MF_RECURRENCE_SIZE * sizeof(double),
               "MF_RECURRENCE_SIZE is out of date");

/* Vectors of samples whose exponentials advance together. */
#define GROUP 4
#define EACH UNROLL for (int g = 0; g < GROUP; g++)

/* One coordinate of n samples, from column[1] on, padded to whole groups and with one before. */
INLINE void gather(const double *x, ptrdiff_t dim, ptrdiff_t n, double *restrict column) {
    if (dim == 1 && n == MF_BATCH) {
        UNROLL for (ptrdiff_t i = 0; i < MF_BATCH; i += LANES) store(column + 1 + i, load(x + i));
    } else {
        for (ptrdiff_t i = 0; i < n; i++) column[1 + i] = x[i * dim];
    }
    for (ptrdiff_t i = n; i % (GROUP * LANES); i++) column[1 + i] = x[0];
    column[0] = x[0];
}

INLINE void store_heads(double (*head)[MF_ALIGN], vec first, vec step, vec square) {
    const vec a = first, b = first * step;
#if LANES == 4
    const vec c = a * square, d = b * square;
    const vec even[] = {_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d)};
    const vec odd[] = {_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d)};
    store(head[0], _mm256_permute2f128_pd(even[0], even[1], 0x20));
    store(head[1], _mm256_permute2f128_pd(odd[0], odd[1], 0x20));
    store(head[2], _mm256_permute2f128_pd(even[0], even[1], 0x31));
    store(head[3], _mm256_permute2f128_pd(odd[0], odd[1], 0x31));
#else
    (void)square;
    store(head[0], (vec){a[0], b[0]});
    store(head[1], (vec){a[1], b[1]});
#endif
}

INLINE void start_recurrences(int kind, const mf_factor *shared, const double *x, ptrdiff_t n,
                              recurrences *restrict out) {
    const mf_factor factor = *shared;
    const double per_length = 1 / factor.length, per_cell = 1 / factor.cell_width;
    for (ptrdiff_t i = 0; i < n; i += GROUP * LANES) {
        vec z[GROUP], exponent[GROUP], first[GROUP], step[GROUP];
        EACH {
            const vec offset = load(x + i + g * LANES) - factor.origin;
            mask place = {0};
            if (kind == MF_WINDOW) {
                const vec cell = (offset * per_cell + ROUNDER) - ROUNDER;
                z[g] = (offset - cell * factor.cell_width) * per_length;
                exponent[g] = z[g] * (z[g] + (factor.size - 1) * factor.spacing);
                place = (mask)((cell - factor.first_cell) * factor.cell_stride + ROUNDER);
            } else {
                step[g] = offset * per_length;
                exponent[g] = step[g] * step[g] * 0.5;
            }
            store((double *)out->place + i + g * LANES, (vec)(place & INT32_MAX));
        }
        exp2_scaled(GROUP, -LOG2_E, exponent, first);
        if (kind == MF_WINDOW) exp2_scaled(GROUP, 2 * factor.spacing * LOG2_E, z, step);
        EACH {
            const vec square = step[g] * step[g];
            store_heads(out->head + i + g * LANES, first[g], step[g], square);
            store(out->ratio + i + g * LANES, LANES == 2 ? square : square * square);
        }
    }
}

static __attribute__((unused)) void start_factor(const mf_factor *factor, const double *x,
                                                 ptrdiff_t n, recurrences *out) {
    if (factor->kind == MF_MONOMIALS) for (ptrdiff_t i = 0; i < n; i++) out->place[i] = 0;
    else if (factor->kind == MF_TAYLOR) start_recurrences(MF_TAYLOR, factor, x, n, out);
    else start_recurrences(MF_WINDOW, factor, x, n, out);
}

INLINE recurrences *recurrences_of(const mf_factor *factor, double *scratch) {
    return (recurrences *)(scratch + factor->scratch);
}

#define EACH_PRODUCT(basis)                                                                        \
    for (const mf_product *p = basis->products; p < basis->products + basis->n_products; p++)

/* Up to this many vectors of a sample's entries stay in registers. */
#define MOST_VECTORS (40 / LANES)

INLINE void run_recurrence(int n_vectors, const recurrences *from, ptrdiff_t i,
                           const double *constants, vec *features) {
    const vec ratio = splat(from->ratio[i]);
    vec sequence = load(from->head[i]);
    UNROLL for (int j = 0; j < n_vectors; j++, sequence *= ratio)
        features[j] = sequence * load(constants + j * LANES);
}

/* The kernel between a[i] and b[i]. Both are padded to whole groups. */
static __attribute__((unused)) void kernel_between(const mf_factor *factor, const double *a,
                                                   const double *b, ptrdiff_t n,
                                                   double *restrict out) {
    const double per_length = 1 / factor->length, amplitude = factor->amplitude;
    for (ptrdiff_t i = 0; i < n; i += GROUP * LANES) {
        vec squared[GROUP], k[GROUP];
        EACH {
            const vec z = (load(b + i + g * LANES) - load(a + i + g * LANES)) * per_length;
            squared[g] = vmin(z * z, splat(200));
        }
        exp2_scaled(GROUP, -LOG2_E / 2, squared, k);
        /* Past the cap it is 0. Even 1e-44 of an outlier would show. */
        EACH store(out + i + g * LANES, keep((mask)(squared[g] < 200), amplitude * k[g]));
    }
}

/* The sum of four parts, in every lane. Each step waits for the last, so it is a shallow tree. */
INLINE vec total_of(const vec *part) {
    vec sum = (part[0] + part[1]) + (part[2] + part[3]);
#if LANES == 4
    sum += (vec){sum[2], sum[3], sum[0], sum[1]};
    return sum + (vec){sum[1], sum[0], sum[3], sum[2]};
#else
    return sum + (vec){sum[1], sum[0]};
#endif
}

/* Lane l is the sum of the lanes of parts[l]. */
INLINE vec totals_of(const vec *parts) {
#if LANES == 4
    vec pairs[2];
    UNROLL for (int k = 0; k < 2; k++) {
        const vec a = parts[2 * k], b = parts[2 * k + 1];
        pairs[k] = _mm256_shuffle_pd(a, b, 5) + _mm256_blend_pd(a, b, 10);
    }
    const vec low = pairs[0], high = pairs[1];
    return _mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 12);
#else
    return (vec){parts[0][0], parts[1][0]} + (vec){parts[0][1], parts[1][1]};
#endif
}

#endif
