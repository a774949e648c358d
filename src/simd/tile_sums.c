#include "tile_sums.h"

#include "factor_entries.h"

#define EACH_VECTOR UNROLL for (int j = 0; j < n_vectors; j++)

/* A row of a window: vector j is at near[j * LANES] up to the tile's edge, and then at far[...]. */
typedef struct {
    double *near, *far;
    int edge;
} row;

INLINE row row_at(int side, int area, double *weights, const int32_t *tiles, int first) {
    return (row){weights + (ptrdiff_t)tiles[0] * area + first,
                 weights + (ptrdiff_t)tiles[1] * area + first - side, side - first};
}

INLINE double *vector_of(row r, int j) {
    /* Written as arithmetic, since a branch would be mispredicted. */
    return r.near + j * LANES + ((r.far - r.near) & -(ptrdiff_t)(j * LANES >= r.edge));
}

INLINE vec dot_line(int n_vectors, double *const *at, ptrdiff_t shift, const vec *features) {
    vec part[4] = {{0}};
    EACH_VECTOR part[j % 4] += load(at[j] + shift) * features[j];
    return total_of(part);
}

INLINE void add_line(int n_vectors, double *const *at, ptrdiff_t shift, vec amount,
                     const vec *features) {
    EACH_VECTOR store(at[j] + shift, load(at[j] + shift) + amount * features[j]);
}

INLINE void find_line(int n_vectors, int area, double *weights, const int32_t *tiles, int first,
                      double **at) {
    const row r = row_at(n_vectors * LANES, area, weights, tiles, first);
    EACH_VECTOR at[j] = vector_of(r, j);
}

/* A batch of samples. Adding reads its amounts from y. */
typedef struct {
    const mf_tiling *tiling;
    double *weights, *sums;
    const mf_spot *spots;
    const double *y;
    const mf_steps *steps;
    ptrdiff_t n;
    seeds from[2];
    double links[MF_BATCH];
} batch;

/* As in feature_sums.c, a sum is taken before the previous sample is added. */
INLINE void learn_line(int n_vectors, const batch *b) {
    const int side = n_vectors * LANES;
    const double *constants = b->tiling->windows->constants, *y = b->y;
    const ptrdiff_t second = b->tiling->channels == 2 ? b->tiling->size : 0, n = b->n;
    const mf_steps steps = *b->steps;
    const mf_spot *spots = b->spots;
    double *weights = b->weights, *sums = b->sums, *at[MOST_VECTORS], *next_at[MOST_VECTORS];
    vec features[MOST_VECTORS], upcoming[MOST_VECTORS];
    grow_line(n_vectors, b->from, 0, constants, features);
    find_line(n_vectors, side, weights, spots->tiles, spots->first[0], at);
    vec sum = dot_line(n_vectors, at, 0, features), amount = {0};
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < n; i++) {
        const ptrdiff_t next = i + 1 < n ? i + 1 : i;
        const vec whole = sum + b->links[i] * amount;
        sums[2 * i] = whole[0];
        amount = MF_AMOUNT(steps, i, y[i], whole);
        grow_line(n_vectors, b->from, next, constants, upcoming);
        find_line(n_vectors, side, weights, spots[next].tiles, spots[next].first[0], next_at);
        sum = dot_line(n_vectors, next_at, 0, upcoming);
        add_line(n_vectors, at, 0, amount, features);
        if (second) {
            sums[2 * i + 1] = dot_line(n_vectors, at, second, features)[0];
            add_line(n_vectors, at, second, MF_MEAN_AMOUNT(steps, i, amount), features);
        }
        EACH_VECTOR features[j] = upcoming[j], at[j] = next_at[j];
    }
}

/* Add `amount` times a sample's features to one channel, or return their dot product with it. In
 * one dimension `leading` is a single 1. */
INLINE double pass(int job, int n_vectors, const mf_tiling *tiling, double *weights,
                   const mf_spot *spot, const double *leading, const vec *last, double amount) {
    const int side = n_vectors * LANES, is_plane = tiling->dim == 2;
    const int n_rows = is_plane ? tiling->windows->size : 1, area = is_plane ? side * side : side;
    const int first_row = is_plane ? spot->first[0] : 0;
    const int edge = side - first_row < n_rows ? side - first_row : n_rows;
    vec held[MOST_VECTORS], part[4] = {{0}};
    EACH_VECTOR held[j] = job == ADD ? amount * last[j] : splat(0);
    for (int far = 0; far < 2; far++) {
        double *at[MOST_VECTORS];
        find_line(n_vectors, area, weights, spot->tiles + 2 * far, spot->first[is_plane], at);
        for (int i = far ? edge : 0, stop = far ? n_rows : edge; i < stop; i++) {
            const ptrdiff_t shift = (first_row + i - far * side) * side;
            if (job == ADD) add_line(n_vectors, at, shift, splat(leading[i]), held);
            else EACH_VECTOR held[j] += leading[i] * load(at[j] + shift);
        }
    }
    EACH_VECTOR part[j % 4] += held[j] * last[j];
    return total_of(part)[0];
}

INLINE void sweep_sized(int job, int n_vectors, const batch *b) {
    const mf_tiling *tiling = b->tiling;
    const int is_plane = tiling->dim == 2;
    if (job == LEARN && !is_plane) {
        learn_line(n_vectors, b);
        return;
    }
    for (ptrdiff_t i = 0; i < b->n; i++) {
        const mf_spot *spot = b->spots + i;
        double leading[MF_WIDEST_WINDOW], amount = 0;
        vec last[MOST_VECTORS];
        if (job == EVALUATE &&
            !(spot->tiles[0] | spot->tiles[1] | spot->tiles[2] | spot->tiles[3])) {
            b->sums[2 * i] = b->sums[2 * i + 1] = 0;
            continue;
        }
        grow_line(n_vectors, b->from + is_plane, i, tiling->windows[is_plane].constants, last);
        vec sequence = load(b->from->head[i]);
        leading[0] = 1;
        for (int k = 0; is_plane && k < tiling->windows->size; k += LANES) {
            store(leading + k, sequence * load(tiling->windows->constants + k));
            sequence *= b->from->ratio[i];
        }
        for (int c = 0; c < tiling->channels; c++) {
            double *weights = b->weights + c * tiling->size;
            if (job != ADD)
                b->sums[2 * i + c] =
                    pass(EVALUATE, n_vectors, tiling, weights, spot, leading, last, 0);
            if (job == ADD) amount = b->y[2 * i + c];
            if (job == LEARN)
                amount = c ? MF_MEAN_AMOUNT(*b->steps, i, amount)
                           : MF_AMOUNT(*b->steps, i, b->y[i], b->sums[2 * i]);
            if (job != EVALUATE) pass(ADD, n_vectors, tiling, weights, spot, leading, last, amount);
        }
    }
}

static void sow_windows(batch *b) {
    for (int axis = 0; axis < b->tiling->dim; axis++) {
        double column[1 + MF_BATCH];
        gather(b->spots->offset + axis, sizeof(mf_spot) / sizeof(double), b->n, column);
        /* Twice the width keeps every offset in cell 0, however it was rounded. */
        mf_factor window = b->tiling->windows[axis];
        window.cell_width *= 2;
        sow_groups(MF_WINDOW, &window, column + 1, b->n, b->from + axis);
    }
}

INLINE void sweep(int job, const mf_tiling *tiling, double *weights, const mf_spot *spots,
                  const double *x, const double *y, const mf_steps *steps, ptrdiff_t n,
                  double *sums) {
    batch b;
    b.tiling = tiling, b.weights = weights, b.sums = sums, b.spots = spots;
    b.y = y, b.steps = steps, b.n = n;
    sow_windows(&b);
    if (job == LEARN && tiling->dim == 1) {
        double column[1 + MF_BATCH];
        gather(x, 1, n, column);
        link_samples(tiling->windows, column + 1, n, b.links);
    }
    switch (tiling->windows[tiling->dim - 1].size) {
#define SIZED(size) case size: sweep_sized(job, size / LANES, &b); break
        SIZED(16); SIZED(24); SIZED(32); SIZED(40);
    }
}

static void learn(const mf_tiling *tiling, double *weights, const mf_spot *spots, const double *x,
                  const double *y, const mf_steps *steps, ptrdiff_t n, double *sums) {
    sweep(LEARN, tiling, weights, spots, x, y, steps, n, sums);
}

static void evaluate(const mf_tiling *tiling, double *weights, const mf_spot *spots, ptrdiff_t n,
                     double *sums) {
    sweep(EVALUATE, tiling, weights, spots, NULL, NULL, NULL, n, sums);
}

static void add(const mf_tiling *tiling, double *weights, const mf_spot *spots,
                const double *amounts, ptrdiff_t n) {
    sweep(ADD, tiling, weights, spots, NULL, amounts, NULL, n, NULL);
}

const mf_tile_ops MF_VARIANT(mf_tile_sums) = {learn, evaluate, add};
