/* line_sums.h. Each block has a polynomial for the terms on its left, anchored at its first x, and
 * one for the terms on its right, anchored at the next block's. */
#include "line_sums.h"

#include "kernel_sums.h"
#include "vec.h"

enum { GROUP = 4, SEARCHES = 8 };

/* exp(-d) for n vectors, or ones for a kernel that does not decay. This also limits d. */
INLINE void decay_of(int n, int decays, vec *d, vec *out) {
    UNROLL for (int g = 0; g < n; g++) out[g] = splat(1);
    if (!decays) return;
    UNROLL for (int g = 0; g < n; g++) d[g] = vmin(d[g], splat(MF_FAR));
    exp2_scaled(n, -LOG2_E, d, out);
    UNROLL for (int g = 0; g < n; g++) out[g] = keep((mask)(d[g] < MF_FAR), out[g]);
}

/* Add `amount` times a polynomial in d - middle, with its decay from `anchor`, to a block. */
INLINE void add_to_block(int size, int decays, double rate, const double *polynomial, double middle,
                         double amount, double anchor, const double *x, double *values) {
    for (int at = 0; at < MF_LINE_BLOCK; at += GROUP * LANES) {
        vec d[GROUP], decay[GROUP];
        UNROLL for (int g = 0; g < GROUP; g++)
            d[g] = rate * vabs(load(x + at + g * LANES) - anchor);
        decay_of(GROUP, decays, d, decay);
        UNROLL for (int g = 0; g < GROUP; g++) {
            const vec offset = decays ? d[g] : d[g] - middle;
            vec sum = splat(polynomial[size - 1]);
            for (int k = size - 2; k >= 0; k--) sum = sum * offset + polynomial[k];
            store(values + at + g * LANES, load(values + at + g * LANES) + amount * decay[g] * sum);
        }
    }
}

/* What moving its anchor on by d adds to each coefficient of a polynomial. */
INLINE void gains_of(int size, const vec *polynomial, vec d, vec *gains) {
    for (int k = 0; k < size; k++) gains[k] = splat(0);
    for (int j = 0; j < size - 1; j++)
        for (int k = size - 2; k >= j; k--) gains[k] += d * (polynomial[k + 1] + gains[k + 1]);
}

/* Add a term to the polynomials of two edges, which lie at these distances from its centre. */
INLINE void add_to_edges(int size, int decays, const mf_line_kernel *kernel, double amount,
                         vec distances, double *first, double *second) {
    vec d = kernel->rate * distances, decay, own[MF_LINE_COEFFICIENTS], gains[MF_LINE_COEFFICIENTS];
    decay_of(1, decays, &d, &decay);
    for (int k = 0; k < size; k++) own[k] = splat(kernel->coefficients[k]);
    gains_of(size, own, d - kernel->middle, gains);
    for (int k = 0; k < size; k++) {
        const vec added = amount * decay * (own[k] + gains[k]);
        first[k] += added[0], second[k] += added[1];
    }
}

/* Pass each edge's polynomial on to the later edges, from the left and from the right at once. The
 * sums are compensated, since without a decay their errors would add up over all the blocks. */
INLINE void pass_on(int size, int decays, double rate, const double *edges, ptrdiff_t n_blocks,
                    double *left, double *right) {
    vec held[MF_LINE_COEFFICIENTS], gains[MF_LINE_COEFFICIENTS], lost[MF_LINE_COEFFICIENTS];
    right += n_blocks * size;
    for (int k = 0; k < size; k++) held[k] = (vec){left[k], right[k]}, lost[k] = splat(0);
    for (ptrdiff_t b = 0, back = n_blocks; b < n_blocks; b++, back--) {
        vec d = rate * (vec){edges[b + 1] - edges[b], edges[back] - edges[back - 1]}, decay;
        decay_of(1, decays, &d, &decay);
        gains_of(size, held, d, gains);
        left += size, right -= size;
        for (int k = 0; k < size; k++) {
            const vec step = decay * (gains[k] + lost[k]) + (vec){left[k], right[k]};
            const vec kept = decay * held[k];
            held[k] = kept + step, lost[k] = step - (held[k] - kept);
            left[k] = held[k][0], right[k] = held[k][1];
        }
    }
}

INLINE void add_sums_of(int size, int decays, const mf_line_kernel *kernel, const double *centres,
                        const double *coefficients, ptrdiff_t n, const double *x,
                        ptrdiff_t n_blocks, double *values, double *scratch) {
    const double rate = kernel->rate, middle = kernel->middle, *own = kernel->coefficients;
    /* At each edge of a block: its x, the terms on its left and those on its right. */
    double *edges = scratch, *left = edges + n_blocks + 1, *right = left + (n_blocks + 1) * size;
    double unused[MF_LINE_COEFFICIENTS] = {0};
    for (ptrdiff_t b = 0; b <= n_blocks; b++) edges[b] = x[b * MF_LINE_BLOCK - (b == n_blocks)];

    for (ptrdiff_t start = 0; start < n; start += SEARCHES) {
        /* Several bisections at once, whose waits overlap. */
        ptrdiff_t below[SEARCHES] = {0};
        double at[SEARCHES];
        UNROLL for (int i = 0; i < SEARCHES; i++)
            at[i] = centres[start + i < n ? start + i : start];
        for (ptrdiff_t span = n_blocks + 1; span > 1; span -= span / 2)
            UNROLL for (int i = 0; i < SEARCHES; i++)
                below[i] += span / 2 & -(ptrdiff_t)(edges[below[i] + span / 2] <= at[i]);
        for (int i = 0; i < SEARCHES && start + i < n; i++) {
            const double centre = at[i], amount = coefficients[start + i];
            const ptrdiff_t b = below[i] - (centre < edges[0]);
            const int has_next = b < n_blocks, has_last = b >= 0;
            const vec gaps = {has_next ? edges[b + 1] - centre : 0,
                              has_last ? centre - edges[b] : 0};
            add_to_edges(size, decays, kernel, amount, gaps,
                         has_next ? left + (b + 1) * size : unused,
                         has_last ? right + b * size : unused);
            if (has_next && has_last)
                add_to_block(size, decays, rate, own, middle, amount, centre,
                             x + b * MF_LINE_BLOCK, values + b * MF_LINE_BLOCK);
        }
    }
    pass_on(size, decays, rate, edges, n_blocks, left, right);
    for (ptrdiff_t b = 0; b < n_blocks; b++, x += MF_LINE_BLOCK, values += MF_LINE_BLOCK) {
        add_to_block(size, decays, rate, left + b * size, 0, 1, edges[b], x, values);
        add_to_block(size, decays, rate, right + (b + 1) * size, 0, 1, edges[b + 1], x, values);
    }
}

static void add_sums(const mf_line_kernel *kernel, const double *centres,
                     const double *coefficients, ptrdiff_t n, const double *x, ptrdiff_t n_blocks,
                     double *values, double *scratch) {
#define ADD(size, decays)                                                                          \
    add_sums_of(size, decays, kernel, centres, coefficients, n, x, n_blocks, values, scratch)
    const int size = kernel->size;
    if (kernel->decays) size == 1 ? ADD(1, 1) : size == 2 ? ADD(2, 1) : ADD(3, 1);
    else size == 3 ? ADD(3, 0) : size == 5 ? ADD(5, 0) : ADD(size, 0);
}

const mf_line_ops MF_VARIANT(mf_line_sums) = {add_sums};
