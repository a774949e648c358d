#include "cell_sums.h"

#include <math.h>

#include "vec.h"

enum { READ, WRITE };

#define VECTORS (MF_NODES / LANES)
#define EACH UNROLL for (int g = 0; g < VECTORS; g++)
/* The levels above the cells that do not stay in the cache. */
#define COLD_LEVELS 5

static void locate(const mf_cells *cells, const double *x, ptrdiff_t n, mf_site *sites) {
    const ptrdiff_t n_cells = (ptrdiff_t)1 << cells->depth;
    for (mf_site *site = sites; site < sites + n; site++, x++) {
        const double key = floor(*x * cells->per_width), share = *x * cells->per_width - key;
        ptrdiff_t block = 0;
        for (ptrdiff_t left = cells->n_blocks; left > 1; left -= left / 2)
            block += (cells->keys[block + left / 2] <= key) * (left / 2);
        site->inside = cells->keys[block] == key;
        site->block = block + (cells->keys[block] < key);
        site->key = key, site->place = share * n_cells;
        site->cell = site->place < n_cells ? (ptrdiff_t)site->place : n_cells - 1;
        site->factors[0] = exp(share * cells->span), site->factors[1] = 1 / site->factors[0];
    }
}

INLINE double *moments_of(int size, const mf_cells *cells, ptrdiff_t block, ptrdiff_t record) {
    return cells->moments + (block * (((ptrdiff_t)2 << cells->depth) + 2) + record) * size;
}

INLINE double *cell_of(int channels, const mf_cells *cells, const mf_site *site) {
    return cells->cells + ((site->block << cells->depth) + site->cell) * (1 + channels * MF_NODES);
}

static void prefetch(const mf_cells *cells, const mf_site *site) {
    if (!site->inside) return;
    const int size = 1 + cells->channels * cells->order;
    const ptrdiff_t leaf = ((ptrdiff_t)1 << cells->depth) + site->cell;
    for (int level = 0; level < COLD_LEVELS; level++) {
        const double *pair = moments_of(size, cells, site->block, leaf >> level & -2);
        __builtin_prefetch(pair), __builtin_prefetch(pair + 2 * size - 1);
    }
    for (int at = 0; at <= cells->channels * MF_NODES; at += 8)
        __builtin_prefetch(cell_of(cells->channels, cells, site) + at);
}

/* What is constant in one copy of the loops. `folded` says that a record may be out of date. */
typedef struct {
    int job, order, channels, folded;
} shape;

INLINE void catch_up(shape is, const mf_cells *cells, double *record, int n) {
    if (!is.folded) return;
    const double *fold = cells->folds + 2 * (ptrdiff_t)record[0], scale = fold[0], weight = fold[1];
    UNROLL for (int k = 1; k <= n; k++) {
        if (is.channels == 2) record[n + k] += weight * record[k];
        record[k] *= scale;
    }
    record[0] = cells->epoch;
}

INLINE void add_values(shape is, const mf_cells *cells, const double *record, const double *values,
                       double *sums) {
    const double *fold = cells->folds + 2 * (ptrdiff_t)record[0];
    sums[0] += is.folded ? fold[0] * values[0] : values[0];
    if (is.channels == 2) sums[1] += is.folded ? values[1] + fold[1] * values[0] : values[1];
}

/* Read a record's moments into `numbers`, or write those amounts to it, from the distance d. */
INLINE void meet(shape is, const mf_cells *cells, double *record, double d, double factor,
                 double *numbers) {
    double values[2];
    if (is.job == WRITE) catch_up(is, cells, record, is.order);
    UNROLL for (int c = 0; c < is.channels; c++) {
        double *m = record + 1 + c * is.order;
        const double amount = factor * numbers[c];
        if (is.job == READ) {
            values[c] = factor * (m[0] + d * (is.order == 2 ? m[1] : m[1] + d * m[2]));
        } else if (is.order == 2) {
            m[0] += amount * (1 + d), m[1] += amount;
        } else {
            m[0] += amount * (1 + d * (1 + d * (1.0 / 3)));
            m[1] += amount * (1 + d * (2.0 / 3)), m[2] += amount * (1.0 / 3);
        }
    }
    if (is.job == READ) add_values(is, cells, record, values, numbers);
}

INLINE void meet_cell(shape is, const mf_cells *cells, const mf_site *site, double *numbers) {
    double *record = cell_of(is.channels, cells, site), values[2];
    const double u = 2 * (site->place - site->cell) - 1;
    vec at_nodes[VECTORS] = {{0}};
    if (is.job == WRITE) {
        catch_up(is, cells, record, MF_NODES);
        UNROLL for (int k = MF_NODES - 1; k >= 0; k--)
            EACH at_nodes[g] = at_nodes[g] * u + load(cells->lagrange[k] + g * LANES);
    } else {
        for (int k = cells->degree; k >= 0; k--)
            EACH at_nodes[g] =
                at_nodes[g] * vabs(load(cells->nodes + g * LANES) - u) + cells->series[k];
    }
    UNROLL for (int c = 0; c < is.channels; c++) {
        double *row = record + 1 + c * MF_NODES;
        vec total = {0};
        EACH {
            if (is.job == READ) total += at_nodes[g] * load(row + g * LANES);
            else store(row + g * LANES, load(row + g * LANES) + numbers[c] * at_nodes[g]);
        }
        values[c] = sum_lanes(total);
    }
    if (is.job == READ) add_values(is, cells, record, values, numbers);
}

INLINE void meet_all(shape is, const mf_cells *cells, const mf_site *site, double *numbers) {
    const int size = 1 + is.channels * is.order, depth = cells->depth;
    const ptrdiff_t n_cells = (ptrdiff_t)1 << depth, cell = site->cell;
    const double span = cells->span, per_cell = span / n_cells, place = site->place;
    const double to_edge[] = {span - place * per_cell, place * per_cell}, *factors = site->factors;
    /* A point reads what the blocks around send. One in no block writes what they get. */
    for (int left = 0; left < 2 && (is.job == READ || !site->inside); left++) {
        const ptrdiff_t record = is.job == READ ? !left : 2 * n_cells + left;
        for (ptrdiff_t b = site->block + (left ? -1 : site->inside); b >= 0 && b < cells->n_blocks;
             b += left ? -1 : 1) {
            const double apart = fabs(cells->keys[b] - site->key);
            if (apart > MF_REACH) break;
            meet(is, cells, moments_of(size, cells, b, record), to_edge[left] + (apart - 1) * span,
                 factors[left] * cells->across[(int)apart], numbers);
        }
    }
    if (!site->inside) return;
    double *records = moments_of(size, cells, site->block, 0);
    for (int left = 0; left < 2; left++) {
        const ptrdiff_t record = is.job == READ ? 2 * n_cells + !left : left;
        meet(is, cells, records + record * size, to_edge[left], factors[left], numbers);
    }
    for (int level = 0; level < depth; level++) {
        const ptrdiff_t own = (n_cells + cell) >> level, middle = (cell >> level | 1) << level;
        meet(is, cells, records + (own ^ (is.job == READ)) * size, fabs(place - middle) * per_cell,
             factors[own & 1], numbers);
    }
    meet_cell(is, cells, site, numbers);
}

INLINE void meet_shaped(int job, const mf_cells *cells, const mf_site *site, double *numbers) {
#define SHAPE(order, channels, folded)                                                             \
    case 4 * order + 2 * channels + folded:                                                        \
        meet_all((shape){job, order, channels, folded}, cells, site, numbers);                     \
        break
    switch (4 * cells->order + 2 * cells->channels + (cells->epoch > 0)) {
        SHAPE(2, 1, 0); SHAPE(2, 1, 1); SHAPE(2, 2, 0); SHAPE(2, 2, 1);
        SHAPE(3, 1, 0); SHAPE(3, 1, 1); SHAPE(3, 2, 0); SHAPE(3, 2, 1);
    }
}

static void read_site(const mf_cells *cells, const mf_site *site, double *sums) {
    double values[2] = {0};
    meet_shaped(READ, cells, site, values);
    sums[0] += cells->amplitude * values[0], sums[1] += cells->amplitude * values[1];
}

static void write_site(const mf_cells *cells, const mf_site *site, double a, double b) {
    meet_shaped(WRITE, cells, site, (double[]){a, b});
}

const mf_cell_ops MF_VARIANT(mf_cell_sums) = {locate, prefetch, read_site, write_site};
