/* cell_sums.h. Reading and writing pass through the same records, so one body does both. */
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

INLINE double *cell_of(int n_functions, const mf_cells *cells, const mf_site *site) {
    const ptrdiff_t cell = (site->block << cells->depth) + site->cell;
    return cells->cells + cell * (1 + n_functions * MF_NODES);
}

static void prefetch(const mf_cells *cells, const mf_site *site) {
    if (!site->inside) return;
    const int size = 1 + cells->functions.n * cells->order;
    const ptrdiff_t leaf = ((ptrdiff_t)1 << cells->depth) + site->cell;
    for (int level = 0; level < COLD_LEVELS; level++) {
        const double *pair = moments_of(size, cells, site->block, leaf >> level & -2);
        __builtin_prefetch(pair), __builtin_prefetch(pair + 2 * size - 1);
    }
    for (int at = 0; at <= cells->functions.n * MF_NODES; at += 8)
        __builtin_prefetch(cell_of(cells->functions.n, cells, site) + at);
}

/* What is constant in one copy of the loops. `stale` says that a record may be out of date. */
typedef struct {
    int job, order, stale;
    mf_functions functions;
} variant;

INLINE void bring_up_to_date(variant is, const mf_cells *cells, double *record, int n) {
    if (!is.stale) return;
    const double *since = cells->rescalings + 2 * (ptrdiff_t)record[0];
    mf_rescale(is.functions, record + 1, n, since[0], since[1]);
    record[0] = cells->epoch;
}

INLINE void add_values(variant is, const mf_cells *cells, const double *record, const double *parts,
                       double *values) {
    const double *since = cells->rescalings + 2 * (ptrdiff_t)record[0];
    if (!is.stale) MF_EACH_FUNCTION(is.functions.n) values[c] += parts[c];
    else MF_ADD_RESCALED(is.functions, values, parts, since);
}

/* At the distance d from a record, add its values to `numbers`, or write those amounts to it. */
INLINE void pass_moments(variant is, const mf_cells *cells, double *record, double d, double factor,
                         double *numbers) {
    double parts[is.functions.n];
    if (is.job == WRITE) bring_up_to_date(is, cells, record, is.order);
    MF_EACH_FUNCTION(is.functions.n) {
        double *m = record + 1 + c * is.order;
        const double amount = factor * numbers[c];
        if (is.job == READ) {
            parts[c] = factor * (m[0] + d * (is.order == 2 ? m[1] : m[1] + d * m[2]));
        } else if (is.order == 2) {
            m[0] += amount * (1 + d), m[1] += amount;
        } else {
            m[0] += amount * (1 + d * (1 + d * (1.0 / 3)));
            m[1] += amount * (1 + d * (2.0 / 3)), m[2] += amount * (1.0 / 3);
        }
    }
    if (is.job == READ) add_values(is, cells, record, parts, numbers);
}

INLINE void pass_cell(variant is, const mf_cells *cells, const mf_site *site, double *numbers) {
    double *record = cell_of(is.functions.n, cells, site), parts[is.functions.n];
    const double u = 2 * (site->place - site->cell) - 1;
    vec at_nodes[VECTORS] = {{0}};
    if (is.job == WRITE) {
        bring_up_to_date(is, cells, record, MF_NODES);
        UNROLL for (int k = MF_NODES - 1; k >= 0; k--)
            EACH at_nodes[g] = at_nodes[g] * u + load(cells->lagrange[k] + g * LANES);
    } else {
        for (int k = cells->degree; k >= 0; k--)
            EACH at_nodes[g] =
                at_nodes[g] * vabs(load(cells->nodes + g * LANES) - u) + cells->series[k];
    }
    MF_EACH_FUNCTION(is.functions.n) {
        double *row = record + 1 + c * MF_NODES;
        vec total = {0};
        EACH {
            if (is.job == READ) total += at_nodes[g] * load(row + g * LANES);
            else store(row + g * LANES, load(row + g * LANES) + numbers[c] * at_nodes[g]);
        }
        parts[c] = sum_lanes(total);
    }
    if (is.job == READ) add_values(is, cells, record, parts, numbers);
}

INLINE void pass_all(variant is, const mf_cells *cells, const mf_site *site, double *numbers) {
    const int size = 1 + is.functions.n * is.order, depth = cells->depth;
    const ptrdiff_t n_cells = (ptrdiff_t)1 << depth, cell = site->cell;
    const double span = cells->span, per_cell = span / n_cells, place = site->place;
    const double to_edge[] = {span - place * per_cell, place * per_cell}, *factors = site->factors;
    /* A point reads the blocks on each side. One in no block writes to their last two records. */
    for (int left = 0; left < 2 && (is.job == READ || !site->inside); left++) {
        const ptrdiff_t record = is.job == READ ? !left : 2 * n_cells + left;
        for (ptrdiff_t b = site->block + (left ? -1 : site->inside); b >= 0 && b < cells->n_blocks;
             b += left ? -1 : 1) {
            const double apart = fabs(cells->keys[b] - site->key);
            if (apart > MF_REACH) break;
            pass_moments(is, cells, moments_of(size, cells, b, record),
                         to_edge[left] + (apart - 1) * span,
                         factors[left] * cells->across[(int)apart], numbers);
        }
    }
    if (!site->inside) return;
    double *records = moments_of(size, cells, site->block, 0);
    for (int left = 0; left < 2; left++) {
        const ptrdiff_t record = is.job == READ ? 2 * n_cells + !left : left;
        pass_moments(is, cells, records + record * size, to_edge[left], factors[left], numbers);
    }
    for (int level = 0; level < depth; level++) {
        const ptrdiff_t own = (n_cells + cell) >> level, middle = (cell >> level | 1) << level;
        pass_moments(is, cells, records + (own ^ (is.job == READ)) * size,
                     fabs(place - middle) * per_cell, factors[own & 1], numbers);
    }
    pass_cell(is, cells, site, numbers);
}

MF_GENERAL void pass_outputs(int job, const mf_cells *cells, const mf_site *site,
                             const double *amounts, double *values) {
    double numbers[cells->functions.n];
    for (int c = 0; c < cells->functions.n; c++) numbers[c] = job == WRITE ? amounts[c] : 0;
    pass_all((variant){job, cells->order, 1, cells->functions}, cells, site, numbers);
    for (int c = 0; c < cells->functions.n && job == READ; c++)
        values[c] += cells->amplitude * numbers[c];
}

/* Each order, with or without a mean, fresh or stale, has its own copy of the loops. */
INLINE void pass_one_output(int job, const mf_cells *cells, const mf_site *site, double *numbers) {
#define COPY(order, n, stale)                                                                      \
    case 4 * order + 2 * n + stale:                                                                \
        pass_all((variant){job, order, stale, {n, 1}}, cells, site, numbers);                      \
        break
    switch (4 * cells->order + 2 * cells->functions.n + (cells->epoch > 0)) {
        COPY(2, 1, 0); COPY(2, 1, 1); COPY(2, 2, 0); COPY(2, 2, 1);
        COPY(3, 1, 0); COPY(3, 1, 1); COPY(3, 2, 0); COPY(3, 2, 1);
    }
}

static void read_site(const mf_cells *cells, const mf_site *site, double *values) {
    if (cells->functions.n_outputs > 1) {
        pass_outputs(READ, cells, site, NULL, values);
        return;
    }
    double numbers[2] = {0};
    pass_one_output(READ, cells, site, numbers);
    values[0] += cells->amplitude * numbers[0];
    if (cells->functions.n > 1) values[1] += cells->amplitude * numbers[1];
}

static void write_site(const mf_cells *cells, const mf_site *site, const double *amounts) {
    const int n = cells->functions.n;
    if (cells->functions.n_outputs > 1) pass_outputs(WRITE, cells, site, amounts, NULL);
    else pass_one_output(WRITE, cells, site, (double[]){amounts[0], amounts[n - 1]});
}

const mf_cell_ops MF_VARIANT(mf_cell_sums) = {locate, prefetch, read_site, write_site};
