/* projection.h, by greedy forward selection: a Cholesky factorisation with pivoting. */
#include "projection.h"

#include <math.h>
#include <string.h>

#include "vec.h"

/* Added to the neighbours' Gram matrix. It keeps coefficients moderate among nearly equal centres,
 * and makes the computed residual an upper bound despite rounding. */
#define RIDGE 1e-13
/* A further neighbour must remove this share of the squared residual. */
#define LEAST_GAIN 1e-3

#define VECTORS (MF_TILE / LANES)
#define EACH UNROLL for (int g = 0; g < VECTORS; g++)

INLINE double closeness(const mf_centres *centres, const double *row, ptrdiff_t i) {
    return row[i] * row[i] * centres->per_diagonal[i];
}

INLINE int count_above(const int32_t *ranks, ptrdiff_t n, int32_t level) {
    int count = 0;
    for (ptrdiff_t i = 0; i < n; i++) count += ranks[i] > level;
    return count;
}

/* Up to a tile of the centres most aligned with the term. A closeness's top 32 bits rank it, and
 * bisection finds the rank that lets a tile through, without a sort's mispredicted branches. */
static int find_nearest(const mf_centres *centres, ptrdiff_t term, const double *row,
                        ptrdiff_t *nearest) {
    int32_t *restrict ranks = centres->ranks, low = 0, high = 0;
    const ptrdiff_t n = centres->n;
    for (ptrdiff_t i = 0; i < n; i++) {
        const double value = closeness(centres, row, i);
        int64_t word;
        memcpy(&word, &value, sizeof word);
        ranks[i] = (uint64_t)word >> 32;
    }
    ranks[term] = 0;
    for (ptrdiff_t i = 0; i < n; i++) high = ranks[i] > high ? ranks[i] : high;
    /* At most a tile lie above `high`. Unless they are equal, more lie above `low`. */
    if (count_above(ranks, n, 0) <= MF_TILE) high = 0;
    for (int32_t reach = 1 << 21; high - low > 1; reach = reach < 1 << 30 ? 2 * reach : reach) {
        const int32_t level = high - (reach < (high - low) / 2 ? reach : (high - low) / 2);
        const int count = count_above(ranks, n, level);
        if (count >= MF_TILE) low = level;
        if (count <= MF_TILE) high = level;
    }
    int found = 0;
    for (ptrdiff_t i = 0; i < n; i++) nearest[found] = i, found += ranks[i] > high;
    /* Equal ranks share the places that are left. */
    for (; found < MF_TILE && low < high; found++) {
        ptrdiff_t best = -1;
        for (ptrdiff_t i = 0; i < n; i++)
            if (ranks[i] == high &&
                (best < 0 || closeness(centres, row, i) > closeness(centres, row, best)))
                best = i;
        nearest[found] = best, ranks[best] = 0;
    }
    return found;
}

/* Entry k is the kernel between neighbours k and `pivot`. */
INLINE void fill_column(const mf_centres *centres, const ptrdiff_t *nearest, int pivot,
                        vec *column) {
    if (centres->gram) {
        const double *row = centres->gram + nearest[pivot] * centres->stride;
        EACH {
            vec lanes = {0};
            UNROLL for (int l = 0; l < LANES; l++) lanes[l] = row[nearest[g * LANES + l]];
            column[g] = lanes;
        }
        return;
    }
    const ptrdiff_t dim = centres->layout->kernel.dim;
    double *centre = centres->neighbours + dim * MF_TILE, values[MF_TILE];
    for (ptrdiff_t j = 0; j < dim; j++) centre[j] = centres->neighbours[j * MF_TILE + pivot];
    MF_VARIANT(mf_sums).fill_row(centres->layout, centres->neighbours, MF_TILE, centre, values);
    EACH column[g] = load(values + g * LANES);
}

/* The first neighbour that would remove the most, if that is over `least`, or else -1. */
INLINE int best_pivot(const vec *overlap, const vec *unexplained, double least) {
    vec gains[VECTORS], largest[VECTORS];
    EACH largest[g] = gains[g] =
        keep((mask)(unexplained[g] > 0), overlap[g] * overlap[g] / unexplained[g]);
    UNROLL for (int half = VECTORS / 2; half; half /= 2)
        UNROLL for (int g = 0; g < half; g++) largest[g] = vmax(largest[g], largest[g + half]);
    double best = least;
    UNROLL for (int l = 0; l < LANES; l++) best = largest[0][l] > best ? largest[0][l] : best;
    unsigned equal = 0;
    EACH equal |= (unsigned)LANE_BITS(gains[g], ==, _CMP_EQ_OQ, best) << g * LANES;
    return best > least ? __builtin_ctz(equal) : -1;
}

/* Least squares by a Cholesky factor that takes the most useful neighbour next. */
static void project(const mf_centres *centres, ptrdiff_t term, const double *row,
                    mf_projection *out) {
    const ptrdiff_t dim = centres->layout->kernel.dim, rows = dim + centres->layout->n_functions;
    const double diagonal = centres->diagonals[term];
    ptrdiff_t nearest[MF_TILE + 1];
    union { vec vectors[VECTORS]; double at[MF_TILE]; } overlap, unexplained, columns[MF_TILE];
    double residual = diagonal, per_root[MF_TILE];
    int pivots[MF_TILE], size = 0;

    const int found = find_nearest(centres, term, row, nearest);
    for (int k = 0; k < MF_TILE; k++) {
        const ptrdiff_t i = nearest[k] = k < found ? nearest[k] : 0;
        overlap.at[k] = row[i];
        unexplained.at[k] = k < found ? (1 + RIDGE) * centres->diagonals[i] : -INFINITY;
        for (ptrdiff_t j = 0; j < dim && !centres->gram; j++)
            centres->neighbours[j * MF_TILE + k] =
                centres->tiles[(i & -MF_TILE) * rows + j * MF_TILE + i % MF_TILE];
    }

    static const double places[MF_TILE] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                           11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                           22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    for (; residual > 2 * RIDGE * diagonal; size++) {
        const int pivot = best_pivot(overlap.vectors, unexplained.vectors, LEAST_GAIN * residual);
        if (pivot < 0) break;
        const double inverse = 1 / sqrt(unexplained.at[pivot]), along = overlap.at[pivot] * inverse;
        vec column[VECTORS];
        fill_column(centres, nearest, pivot, column);
        for (int m = 0; m < size; m++)
            EACH column[g] -= columns[m].at[pivot] * columns[m].vectors[g];
        EACH {
            const vec entry = columns[size].vectors[g] = column[g] * inverse;
            overlap.vectors[g] -= along * entry;
            /* Whole vectors are written, so that the next search need not wait for the cache. */
            unexplained.vectors[g] = keep((mask)(load(places + g * LANES) != (double)pivot),
                                          unexplained.vectors[g] - entry * entry);
        }
        residual -= along * along;
        pivots[size] = pivot, per_root[size] = inverse;
        out->onto[size] = nearest[pivot], out->shares[size] = along;
    }

    for (int k = size - 1; k >= 0; k--) {
        const double share = out->shares[k] *= per_root[k];
        for (int m = k - 1; m >= 0; m--) out->shares[m] -= columns[m].at[pivots[k]] * share;
    }
    out->term = term, out->size = size;
    /* A user's kernel that is not positive definite can leave it below 0, which is no better. */
    out->residual_squared = fabs(residual) + RIDGE * diagonal;
}

const mf_projection_ops MF_VARIANT(mf_projections) = {project};
