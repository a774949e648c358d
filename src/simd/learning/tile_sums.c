/* tile_sums.h. A window spans up to two tiles along each axis, so its rows have two parts. */
#include "tile_sums.h"

#include "line_rule.h"

#define EACH_VECTOR UNROLL for (int j = 0; j < n_vectors; j++)

/* A row of a window, whose edge is that of a tile. */
INLINE window row_at(int side, int area, double *weights, const int32_t *tiles, int first) {
    return (window){weights + (ptrdiff_t)tiles[0] * area + first,
                    weights + (ptrdiff_t)tiles[1] * area + first - side, side - first};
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
    const window row = row_at(n_vectors * LANES, area, weights, tiles, first);
    EACH_VECTOR at[j] = weights_at(row, j * LANES);
}

/* A batch of samples. Adding reads its amounts from y. */
typedef struct {
    const mf_tiling *tiling;
    double *weights, *values;
    const mf_position *positions;
    const double *y;
    const mf_steps *steps;
    ptrdiff_t n;
    /* For each axis, and where this batch's samples start in them. */
    const recurrences *from;
    ptrdiff_t first;
    const double *to_previous;
} batch;

/* As in feature_sums.c, a sample is evaluated before the last is added. */
INLINE void learn_line(int n_vectors, int loss, const batch *b) {
    const int side = n_vectors * LANES;
    const double *constants = b->tiling->windows->constants, *y = b->y;
    const ptrdiff_t n_functions = b->tiling->n_functions, size = b->tiling->size, n = b->n;
    const mf_steps steps = *b->steps;
    const mf_position *positions = b->positions;
    double *weights = b->weights, *values = b->values, *at[MOST_VECTORS], *next_at[MOST_VECTORS];
    vec features[MOST_VECTORS], upcoming[MOST_VECTORS];
    run_recurrence(n_vectors, b->from, 0, constants, features);
    find_line(n_vectors, side, weights, positions->tiles, positions->first[0], at);
    vec sum = dot_line(n_vectors, at, 0, features), amount = {0};
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < n; i++) {
        const ptrdiff_t next = i + 1 < n ? i + 1 : i;
        const vec whole = sum + b->to_previous[i] * amount;
        values[i * n_functions] = whole[0];
        amount = amounts_of(loss, &steps, i, splat(y[i]), whole);
        run_recurrence(n_vectors, b->from, next, constants, upcoming);
        find_line(n_vectors, side, weights, positions[next].tiles, positions[next].first[0],
                  next_at);
        sum = dot_line(n_vectors, next_at, 0, upcoming);
        add_line(n_vectors, at, 0, amount, features);
        if (n_functions > 1) {
            values[i * n_functions + 1] = dot_line(n_vectors, at, size, features)[0];
            add_line(n_vectors, at, size, MF_SUM_AMOUNT(steps.weight[i], amount), features);
        }
        EACH_VECTOR features[j] = upcoming[j], at[j] = next_at[j];
    }
}

/* Add `amount` times a sample's features to one function, or return their dot product with it.
 * In one dimension `leading` is a single 1. */
INLINE double pass(int job, int n_vectors, const mf_tiling *tiling, double *weights,
                   const mf_position *position, const double *leading, const vec *last,
                   double amount) {
    const int side = n_vectors * LANES, is_plane = tiling->dim == 2;
    const int n_rows = is_plane ? tiling->windows->size : 1, area = is_plane ? side * side : side;
    const int first_row = is_plane ? position->first[0] : 0;
    const int edge = side - first_row < n_rows ? side - first_row : n_rows;
    vec held[MOST_VECTORS], part[4] = {{0}};
    EACH_VECTOR held[j] = job == ADD ? amount * last[j] : splat(0);
    for (int far = 0; far < 2; far++) {
        double *at[MOST_VECTORS];
        find_line(n_vectors, area, weights, position->tiles + 2 * far, position->first[is_plane],
                  at);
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
    const int is_plane = tiling->dim == 2, n_functions = tiling->n_functions;
    if (job == LEARN && !is_plane) {
        if (b->steps->loss.kind == MF_LOSS_squared) learn_line(n_vectors, MF_LOSS_squared, b);
        else learn_line(n_vectors, b->steps->loss.kind, b);
        return;
    }
    for (ptrdiff_t i = 0; i < b->n; i++) {
        const mf_position *position = b->positions + i;
        double leading[MF_WIDEST_WINDOW], amount = 0;
        vec last[MOST_VECTORS];
        if (job == EVALUATE &&
            !(position->tiles[0] | position->tiles[1] | position->tiles[2] | position->tiles[3])) {
            for (int c = 0; c < n_functions; c++) b->values[i * n_functions + c] = 0;
            continue;
        }
        run_recurrence(n_vectors, b->from + is_plane, b->first + i,
                       tiling->windows[is_plane].constants, last);
        vec sequence = load(b->from->head[b->first + i]);
        leading[0] = 1;
        for (int k = 0; is_plane && k < tiling->windows->size; k += LANES) {
            store(leading + k, sequence * load(tiling->windows->constants + k));
            sequence *= b->from->ratio[b->first + i];
        }
        for (int c = 0; c < n_functions; c++) {
            double *weights = b->weights + c * tiling->size;
            if (job != ADD)
                b->values[i * n_functions + c] =
                    pass(EVALUATE, n_vectors, tiling, weights, position, leading, last, 0);
            if (job == ADD) amount = b->y[i * n_functions + c];
            if (job == LEARN)
                amount = c ? MF_SUM_AMOUNT(b->steps->weight[i], amount)
                           : amount_of(b->steps, i, b->y[i], b->values[i * n_functions]);
            if (job != EVALUATE)
                pass(ADD, n_vectors, tiling, weights, position, leading, last, amount);
        }
    }
}

static void start(const mf_tiling *tiling, const mf_position *positions, ptrdiff_t n,
                  double *scratch) {
    for (int axis = 0; axis < tiling->dim; axis++) {
        double column[1 + MF_BATCH];
        gather(positions->offset + axis, sizeof(mf_position) / sizeof(double), n, column);
        /* Twice the width keeps every offset in cell 0, however it was rounded. */
        mf_factor window = tiling->windows[axis];
        window.cell_width *= 2;
        start_recurrences(MF_WINDOW, &window, column + 1, n, (recurrences *)scratch + axis);
    }
}

INLINE void sweep_started(int job, const batch *b) {
    switch (b->tiling->windows[b->tiling->dim - 1].size) {
#define SIZED(size) case size: sweep_sized(job, size / LANES, b); break
        SIZED(16); SIZED(24); SIZED(32); SIZED(40);
    }
}

INLINE void sweep(int job, const mf_tiling *tiling, double *weights, const mf_position *positions,
                  const double *x, const double *y, const mf_steps *steps, ptrdiff_t n,
                  double *values) {
    recurrences from[2];
    double to_previous[MF_BATCH];
    start(tiling, positions, n, (double *)from);
    if (job == LEARN && tiling->dim == 1) {
        double column[1 + MF_BATCH];
        gather(x, 1, n, column);
        kernel_between(tiling->windows, column, column + 1, n, to_previous);
    }
    sweep_started(job,
                  &(batch){tiling, weights, values, positions, y, steps, n, from, 0, to_previous});
}

static void learn(const mf_tiling *tiling, double *weights, const mf_position *positions,
                  const double *x, const double *y, const mf_steps *steps, ptrdiff_t n,
                  double *values) {
    sweep(LEARN, tiling, weights, positions, x, y, steps, n, values);
}

static void evaluate(const mf_tiling *tiling, double *weights, const mf_position *positions,
                     ptrdiff_t n, double *values) {
    sweep(EVALUATE, tiling, weights, positions, NULL, NULL, NULL, n, values);
}

static void add(const mf_tiling *tiling, double *weights, const mf_position *positions,
                const double *amounts, ptrdiff_t n) {
    sweep(ADD, tiling, weights, positions, NULL, amounts, NULL, n, NULL);
}

static void evaluate_one(const mf_tiling *tiling, double *weights, const mf_position *position,
                         const double *scratch, ptrdiff_t i, double *values) {
    sweep_started(EVALUATE, &(batch){tiling, weights, values, position, NULL, NULL, 1,
                                     (const recurrences *)scratch, i, NULL});
}

static void add_one(const mf_tiling *tiling, double *weights, const mf_position *position,
                    const double *scratch, ptrdiff_t i, const double *amounts) {
    sweep_started(ADD, &(batch){tiling, weights, NULL, position, amounts, NULL, 1,
                                (const recurrences *)scratch, i, NULL});
}

static void follow(const mf_tiling *tiling, double *weights, const mf_position *positions,
                   const double *points, ptrdiff_t n_points, const mf_rule *rule,
                   mf_functions functions, ptrdiff_t n, double *values) {
    recurrences from;
    window windows[MF_BATCH];
    const int side = tiling->windows->size;
    start(tiling, positions, n_points, (double *)&from);
    for (ptrdiff_t i = 0; i < n_points; i++)
        windows[i] = row_at(side, side, weights, positions[i].tiles, positions[i].first[0]);
    const line b = {.factor = tiling->windows, .from = &from, .windows = windows,
                    .weights = weights, .size = tiling->size};
    follow_on_line(b, points, rule, functions, n, values);
}

const mf_tile_ops MF_VARIANT(mf_tile_sums) = {learn, evaluate, add, start, evaluate_one, add_one,
                                              follow};
