/* `follow_rule` on tensor products of features, for feature_sums.h. */
#include "feature_products.h"
#include "rule_loop.h"
#include "../rows.h"

_Static_assert(MF_RULE_POINTS <= MF_BATCH, "all of a rule's recurrences start at once");

typedef struct {
    const mf_basis *basis;
    double *weights, *scratch;
    const double *points;
    int n_functions;
    /* For a line, the vectors of features. For products, the even and the odd point with entries. */
    int n_vectors;
    ptrdiff_t filled[2];
} block;

/* Any products. A pass serves a vector of functions, or one. */

INLINE void fill(block *b, ptrdiff_t i) {
    if (b->filled[i & 1] == i) return;
    b->filled[i & 1] = i;
    EACH_PRODUCT(b->basis)
        for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++)
            fill_entries(f, recurrences_of(f, b->scratch), i, b->points + i * b->basis->dim,
                         entries_of(f, i, b->scratch));
}

#define EACH_IN_PASS UNROLL for (int l = 0; l < 1 + is_whole * (LANES - 1); l++)

INLINE vec pass(int job, int is_whole, const block *b, ptrdiff_t i, int first,
                const double *amounts) {
    const ptrdiff_t size = b->basis->size;
    vec totals[LANES] = {{0}};
    EACH_PRODUCT(b->basis) {
        const tensor of = tensor_of(p, i, b->scratch);
        double *weights = b->weights + first * size + place_of(p, i, b->scratch);
        for (const mf_row *row = p->rows, *stop = row + p->n_rows; row < stop; row++) {
            const double factor = of.outer[row->entry[0]] * of.middle[row->entry[1]];
            double *w = weights + row->place;
            vec own[LANES];
            EACH_IN_PASS own[l] = splat(job == ADD ? amounts[l] * factor : 0);
            for (ptrdiff_t j = row->first, end = row->end; j < end; j += LANES) {
                const vec entries = load(of.last + j);
                EACH_IN_PASS {
                    double *at = w + l * size + j;
                    if (job == ADD) store(at, load(at) + own[l] * entries);
                    else own[l] += load(at) * entries;
                }
            }
            EACH_IN_PASS totals[l] += own[l] * factor;
        }
    }
    return is_whole ? totals_of(totals) : splat(sum_lanes(totals[0]));
}

INLINE void evaluate_products(void *context, ptrdiff_t i, double *values) {
    block *b = context;
    fill(b, i);
    EACH_OUTPUT(b->n_functions, put(is_whole, values + c, pass(EVALUATE, is_whole, b, i, c, NULL)));
}

INLINE void add_products(void *context, ptrdiff_t i, const double *amounts) {
    block *b = context;
    fill(b, i);
    EACH_OUTPUT(b->n_functions, pass(ADD, is_whole, b, i, c, amounts + c));
}

/* One RBF on a line. */

INLINE double *window_at(const block *b, ptrdiff_t i, vec *features) {
    const mf_factor *factor = b->basis->products->factors;
    const recurrences *from = recurrences_of(factor, b->scratch);
    run_recurrence(b->n_vectors, from, i, factor->constants, features);
    return b->weights + from->place[i];
}

INLINE vec dots(int is_whole, const block *b, const double *w, const vec *features) {
    if (!is_whole) return dot(b->n_vectors, w, features);
    const ptrdiff_t size = b->basis->size;
    vec totals[LANES];
    EACH_IN_PASS totals[l] = load(w + l * size) * features[0];
    UNROLL for (int j = 1; j < b->n_vectors; j++)
        EACH_IN_PASS totals[l] += load(w + l * size + j * LANES) * features[j];
    return totals_of(totals);
}

INLINE void evaluate_line(void *context, ptrdiff_t i, double *values) {
    const block *b = context;
    vec features[MOST_VECTORS];
    const double *w = window_at(b, i, features);
    EACH_OUTPUT(b->n_functions,
                put(is_whole, values + c, dots(is_whole, b, w + c * b->basis->size, features)));
}

INLINE void add_to_line(void *context, ptrdiff_t i, const double *amounts) {
    const block *b = context;
    vec features[MOST_VECTORS];
    double *w = window_at(b, i, features);
    for (int c = 0; c < b->n_functions; c++, w += b->basis->size)
        add_line(b->n_vectors, w, splat(amounts[c]), features);
}

/* A linear kernel, whose features are a constant and then a multiple of x. */

INLINE void sweep_linear(int job, const block *b, ptrdiff_t i, double *numbers) {
    const mf_factor *factor = b->basis->products->factors;
    const double constant = factor->constants[0], slope = factor->constants[1] / factor->length;
    const ptrdiff_t dim = b->basis->dim;
    const double *x = b->points + i * dim;
    double *w = b->weights + b->basis->products->start;
    for (int c = 0; c < b->n_functions; c++, w += b->basis->size) {
        if (job == ADD) w[0] += constant * numbers[c];
        if (job == ADD) add_and_dot(1, w + 1, 1, slope * numbers[c], x, x, dim);
        else numbers[c] = slope * add_and_dot(0, w + 1, 1, 0, x, x, dim) + constant * w[0];
    }
}

INLINE void evaluate_linear(void *b, ptrdiff_t i, double *values) {
    sweep_linear(EVALUATE, b, i, values);
}

INLINE void add_linear(void *b, ptrdiff_t i, const double *amounts) {
    sweep_linear(ADD, b, i, (double *)amounts);
}

/* With one function and no batch, a step waits for the last. Its numbers then stay in registers. */
INLINE void follow_with(block b, const mf_rule *rule, mf_functions functions, ptrdiff_t n,
                        double *values, mf_evaluate *evaluate, mf_add *add) {
    if (functions.n == 1 && rule->batch == 1) {
        b.n_functions = 1;
        follow_rule(rule, (mf_functions){1, 1}, 1, n, values, &b, evaluate, add);
    } else follow_rule(rule, functions, rule->batch, n, values, &b, evaluate, add);
}

static void follow(const mf_basis *shared, double *weights, const double *points,
                   ptrdiff_t n_points, const mf_rule *rule, mf_functions functions, ptrdiff_t n,
                   double *values, double *scratch) {
    const mf_basis copy = *shared, *basis = &copy;
    block b = {basis, weights, scratch, points, functions.n, 0, {-1, -1}};
    if (is_linear(basis)) {
        follow_with(b, rule, functions, n, values, evaluate_linear, add_linear);
        return;
    }
    EACH_PRODUCT(basis) start_product(basis, p, points, n_points, scratch);
    switch (is_line(basis) ? basis->products->factors->size : 0) {
#define LINE(size)                                                                                 \
    case size:                                                                                     \
        b.n_vectors = size / LANES;                                                                \
        follow_with(b, rule, functions, n, values, evaluate_line, add_to_line);                    \
        break
        LINE_SIZES(LINE);
        default: follow_with(b, rule, functions, n, values, evaluate_products, add_products);
    }
}

const mf_feature_rule_ops MF_VARIANT(mf_feature_rules) = {follow};
