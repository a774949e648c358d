/* feature_sums.h. `sweep` takes a batch of samples to the loops for general tensor products, or
 * to those for one RBF in one dimension, which keep a sample's features in registers.
 * A linear kernel needs no features, and has loops of its own. */
#include <float.h>

#include "feature_products.h"
#include "losses.h"
#include "../rows.h"

/* ADD adds `amount` times a sample's features to the weights, and EVALUATE returns their dot
 * product. LEARN adds, and in the same pass evaluates the next sample, which has the same place. */
INLINE double contract(int job, const mf_product *product, ptrdiff_t sample, double *weights,
                       double amount, double *scratch) {
    const tensor added = tensor_of(product, sample, scratch);
    const tensor read = tensor_of(product, sample + (job == LEARN), scratch);
    weights += place_of(product, sample, scratch);

    vec total = {0};
    for (const mf_row *row = product->rows, *stop = row + product->n_rows; row < stop; row++) {
        const ptrdiff_t outer = row->entry[0], middle = row->entry[1], end = row->end;
        const double share = amount * (added.outer[outer] * added.middle[middle]);
        double *w = weights + row->place;
        vec sum = {0};
        for (ptrdiff_t j = row->first; j < end; j += LANES) {
            vec weight = load(w + j);
            if (job != EVALUATE) store(w + j, weight += share * load(added.last + j));
            if (job != ADD) sum += weight * load(read.last + j);
        }
        total += sum * (read.outer[outer] * read.middle[middle]);
    }
    return job == ADD ? 0 : sum_lanes(total);
}

/* One batch of samples. Adding reads its coefficients from y. */
typedef struct {
    const mf_basis *basis;
    double *weights, *scratch, *values;
    const double *x, *y;
    mf_steps steps;
    ptrdiff_t n;
} batch;

INLINE void fill_products(const batch *b, ptrdiff_t i) {
    EACH_PRODUCT(b->basis)
        for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++)
            fill_entries(f, recurrences_of(f, b->scratch), i, b->x + i * b->basis->dim,
                         entries_of(f, i, b->scratch));
}

static void evaluate_products(const batch *b, ptrdiff_t i) {
    fill_products(b, i);
    for (int c = 0; c < b->basis->n_functions; c++) {
        double sum = 0, *weights = b->weights + c * b->basis->size;
        EACH_PRODUCT(b->basis) sum += contract(EVALUATE, p, i, weights, 0, b->scratch);
        b->values[i * b->basis->n_functions + c] = sum;
    }
}

/* Sample i has been evaluated, and so will the next one be. */
INLINE void learn_products(const batch *b, ptrdiff_t i) {
    const int n_functions = b->basis->n_functions, has_next = i + 1 < b->n;
    const double for_iterate = amount_of(&b->steps, i, b->y[i], b->values[i * n_functions]);
    if (has_next) fill_products(b, i + 1);
    for (int c = 0; c < n_functions; c++) {
        const double amount = c ? MF_SUM_AMOUNT(b->steps.weight[i], for_iterate) : for_iterate;
        double sum = 0, *weights = b->weights + c * b->basis->size;
        EACH_PRODUCT(b->basis) {
            if (has_next && place_of(p, i, b->scratch) == place_of(p, i + 1, b->scratch)) {
                sum += contract(LEARN, p, i, weights, amount, b->scratch);
                continue;
            }
            contract(ADD, p, i, weights, amount, b->scratch);
            if (has_next) sum += contract(EVALUATE, p, i + 1, weights, 0, b->scratch);
        }
        if (has_next) b->values[(i + 1) * n_functions + c] = sum;
    }
}

INLINE void sweep_products(int job, const batch *b) {
    if (job == LEARN) evaluate_products(b, 0);
    for (ptrdiff_t i = 0; i < b->n; i++) {
        if (job == LEARN) learn_products(b, i);
        if (job == EVALUATE) evaluate_products(b, i);
        if (job == ADD) {
            fill_products(b, i);
            EACH_PRODUCT(b->basis) contract(ADD, p, i, b->weights, b->y[i], b->scratch);
        }
    }
}

/* What follows is for one RBF in one dimension. */

INLINE vec dot(int n_vectors, const double *w, const vec *features) {
    vec part[4] = {{0}};
    UNROLL for (int j = 0; j < n_vectors && j < 4; j++) part[j] = load(w + j * LANES) * features[j];
    UNROLL for (int j = 4; j < n_vectors; j++) part[j % 4] += load(w + j * LANES) * features[j];
    return total_of(part);
}

INLINE void add_line(int n_vectors, double *w, vec amount, const vec *features) {
    UNROLL for (int j = 0; j < n_vectors; j++)
        store(w + j * LANES, load(w + j * LANES) + amount * features[j]);
}

INLINE void evaluate_line(int n_vectors, const batch *shared) {
    const batch b = *shared;
    const mf_factor *factor = b.basis->products->factors;
    const recurrences *from = recurrences_of(factor, b.scratch);
    const ptrdiff_t n_functions = b.basis->n_functions, size = b.basis->size;
    for (ptrdiff_t i = 0; i < b.n; i++) {
        vec features[MOST_VECTORS];
        const double *w = b.weights + from->place[i];
        run_recurrence(n_vectors, from, i, factor->constants, features);
        double *values = b.values + i * n_functions;
        values[0] = dot(n_vectors, w, features)[0];
        for (ptrdiff_t c = 1; c < n_functions; c++)
            values[c] = dot(n_vectors, w + c * size, features)[0];
    }
}

/* Each step depends on the last, through the weights. To shorten that chain, a sample is evaluated
 * before the previous one is added, and what that one adds at it comes from the kernel itself. */
INLINE void learn_line(int n_vectors, int n_functions, int loss, const batch *shared,
                       const double *to_previous) {
    const batch b = *shared;
    const mf_factor *factor = b.basis->products->factors;
    const recurrences *from = recurrences_of(factor, b.scratch);
    const double *constants = factor->constants;
    const ptrdiff_t size = b.basis->size;
    vec features[MOST_VECTORS], upcoming[MOST_VECTORS];
    run_recurrence(n_vectors, from, 0, constants, features);
    vec sum = dot(n_vectors, b.weights + from->place[0], features), amount = {0};
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < b.n; i++) {
        const ptrdiff_t next = i + 1 < b.n ? i + 1 : i;
        double *w = b.weights + from->place[i];
        const vec whole = sum + to_previous[i] * amount;
        b.values[i * n_functions] = whole[0];
        amount = amounts_of(loss, &b.steps, i, splat(b.y[i]), whole);
        __builtin_prefetch(b.x + i + MF_BATCH);
        __builtin_prefetch(b.y + i + MF_BATCH);
        run_recurrence(n_vectors, from, next, constants, upcoming);
        sum = dot(n_vectors, b.weights + from->place[next], upcoming);
        add_line(n_vectors, w, amount, features);
        if (n_functions > 1) {
            b.values[i * n_functions + 1] = dot(n_vectors, w + size, features)[0];
            add_line(n_vectors, w + size, MF_SUM_AMOUNT(b.steps.weight[i], amount), features);
        }
        UNROLL for (int j = 0; j < n_vectors; j++) features[j] = upcoming[j];
    }
}

INLINE void sweep_line(int job, int n_vectors, const batch *b, const double *to_previous) {
    const int n_functions = b->basis->n_functions, loss = b->steps.loss.kind;
    if (job == EVALUATE) evaluate_line(n_vectors, b);
    else if (loss != MF_LOSS_squared) learn_line(n_vectors, n_functions, loss, b, to_previous);
    else if (n_functions == 1) learn_line(n_vectors, 1, MF_LOSS_squared, b, to_previous);
    else learn_line(n_vectors, 2, MF_LOSS_squared, b, to_previous);
}

INLINE void sweep_linear(int job, const mf_basis *basis, double *weights, const double *x,
                         const double *y, const mf_steps *steps, ptrdiff_t n, double *values) {
    const mf_factor *factor = basis->products->factors;
    const double constant = factor->constants[0], slope = factor->constants[1] / factor->length;
    const ptrdiff_t dim = basis->dim, size = basis->size, n_functions = basis->n_functions;
    weights += basis->products->start;
    for (ptrdiff_t i = 0; i < (job == LEARN ? n > 0 : n); i++)
        for (ptrdiff_t c = 0; c < n_functions; c++) {
            double *w = weights + c * size;
            const double sum = add_and_dot(0, w + 1, 1, 0, x, x + i * dim, dim);
            values[i * n_functions + c] = slope * sum + constant * w[0];
        }
    if (job != LEARN || n == 0) return;
    double value = values[0];
    /* The sigmoid takes as long as a short row. So the next sample is evaluated meanwhile, and what
     * this one adds there comes from the kernel. */
    const int looks_ahead = steps->loss.kind == MF_LOSS_logistic && dim <= 48;
    for (ptrdiff_t i = 0; i < n; i++, x += dim) {
        const double *next = i + 1 < n ? x + dim : x;
        double ahead = 0, kernel = 0;
        if (looks_ahead) {
            ahead = slope * add_and_dot(0, weights + 1, 1, 0, x, next, dim) + constant * *weights;
            kernel = slope * slope * add_and_dot(0, (double *)x, 1, 0, x, next, dim);
            kernel += constant * constant;
        }
        const double for_iterate = amount_of(steps, i, y[i], value);
        for (ptrdiff_t c = 0; c < n_functions; c++) {
            const double amount = c ? MF_SUM_AMOUNT(steps->weight[i], for_iterate) : for_iterate;
            double *w = weights + c * size;
            double sum = add_and_dot(1, w + 1, 1, slope * amount, x, next, dim);
            w[0] += constant * amount;
            sum = slope * sum + constant * w[0];
            if (looks_ahead && c == 0) sum = ahead + kernel * amount;
            if (c == 0) value = sum;
            if (i + 1 < n) values[(i + 1) * n_functions + c] = sum;
        }
    }
}

INLINE void sweep(int job, const mf_basis *basis, double *weights, const double *x, const double *y,
                  const mf_steps *steps, ptrdiff_t n, double *values, double *scratch) {
    if (job != ADD && is_linear(basis)) {
        sweep_linear(job, basis, weights, x, y, steps, n, values);
        return;
    }
    const mf_product *first = basis->products;
    const int line = job != ADD && is_line(basis);
    for (ptrdiff_t at = 0; at < n; at += MF_BATCH) {
        batch b = {.basis = basis, .weights = weights, .scratch = scratch, .x = x + at * basis->dim,
                   .n = n - at < MF_BATCH ? n - at : MF_BATCH};
        if (job != ADD) b.values = values + at * basis->n_functions;
        if (job != EVALUATE) b.y = y + at;
        if (job == LEARN) b.steps = mf_steps_from(*steps, at);
        double column[1 + MF_BATCH], to_previous[MF_BATCH];
        EACH_PRODUCT(basis)
            for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++) {
                gather(b.x + f->axis, basis->dim, b.n, column);
                start_factor(f, column + 1, b.n, recurrences_of(f, scratch));
            }
        if (line && job == LEARN)
            kernel_between(first->factors, column, column + 1, b.n, to_previous);
        switch (line ? first->factors->size : 0) {
#define LINE(size) case size: sweep_line(job, size / LANES, &b, to_previous); break
            LINE(8); LINE(12); LINE(16); LINE(20); LINE(24); LINE(28); LINE(32); LINE(36); LINE(40);
            default: sweep_products(job, &b);
        }
    }
}

static void learn(const mf_basis *basis, double *weights, const double *x, const double *y,
                  const mf_steps *steps, ptrdiff_t n, double *values, double *scratch) {
    sweep(LEARN, basis, weights, x, y, steps, n, values, scratch);
}

static void evaluate(const mf_basis *basis, double *weights, const double *x, ptrdiff_t n,
                     double *values, double *scratch) {
    sweep(EVALUATE, basis, weights, x, NULL, NULL, n, values, scratch);
}

static void add(const mf_basis *basis, double *weights, const double *x, const double *coefficients,
                ptrdiff_t n, double *scratch) {
    sweep(ADD, basis, weights, x, coefficients, NULL, n, NULL, scratch);
}

static void features(const mf_basis *basis, const double *x, ptrdiff_t n, double *rows,
                     double *scratch) {
    for (ptrdiff_t at = 0; at < n; at += MF_BATCH) EACH_PRODUCT(basis) {
        const ptrdiff_t m = n - at < MF_BATCH ? n - at : MF_BATCH;
        start_product(basis, p, x + at * basis->dim, m, scratch);
        for (ptrdiff_t i = 0; i < m; i++) {
            double *row = rows + (at + i) * basis->size;
            /* The entries of a lone factor are the features. */
            for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++)
                fill_entries(f, recurrences_of(f, scratch), i, x + (at + i) * basis->dim,
                             p->n_factors == 1 ? row + place_of(p, i, scratch)
                                               : entries_of(f, i, scratch));
            if (p->n_factors > 1) contract(ADD, p, i, row, 1, scratch);
        }
    }
}

static void locate(const mf_basis *basis, const mf_product *product, const double *x, ptrdiff_t n,
                   ptrdiff_t *places, double *scratch) {
    start_product(basis, product, x, n, scratch);
    for (ptrdiff_t i = 0; i < n; i++) places[i] = place_of(product, i, scratch);
}

/* A weight whose share of the sum of iterates is below this can no longer change that sum. */
#define NEGLIGIBLE 0x1p-60

static int rescale(double *a, double *b, ptrdiff_t n, double scale, double weight) {
    mask left = {0};
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vec scaled = scale * load(a + j);
        mask kept = (mask)(vabs(scaled) >= DBL_MIN);
        if (b) {
            const vec share = weight * load(a + j), sum = load(b + j) + share;
            store(b + j, sum);
            kept &= (mask)(vabs(share) >= NEGLIGIBLE * vabs(sum));
        }
        store(a + j, keep(kept, scaled));
        left |= kept;
    }
    int any = 0;
    for (int l = 0; l < LANES; l++) any |= left[l] != 0;
    return any;
}

const mf_feature_ops MF_VARIANT(mf_features) = {learn, evaluate, add, features, locate, rescale};
