/* `follow_rule` on tensor products of features, for feature_sums.h. */
#include "feature_products.h"
#include "line_rule.h"
#include "../rows.h"

typedef struct {
    const mf_basis *basis;
    double *weights, *scratch;
    const double *points;
    /* The even and the odd point whose entries are in the scratch. */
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

INLINE void evaluate_products(void *context, ptrdiff_t i, int n_functions, double *values) {
    block *b = context;
    fill(b, i);
    EACH_OUTPUT(n_functions,
                put(is_whole, values + c, pass(EVALUATE, is_whole, b, i, c, NULL)));
}

INLINE void add_products(void *context, ptrdiff_t i, int n_functions, const double *amounts) {
    block *b = context;
    fill(b, i);
    EACH_OUTPUT(n_functions, pass(ADD, is_whole, b, i, c, amounts + c));
}

/* A linear kernel, whose features are a constant and then a multiple of x. */

INLINE vec pass_linear(int job, int is_whole, const block *b, ptrdiff_t i, int first,
                       const double *amounts) {
    const mf_factor *factor = b->basis->products->factors;
    const double constant = factor->constants[0], slope = factor->constants[1] / factor->length;
    const ptrdiff_t dim = b->basis->dim, size = b->basis->size;
    const double *x = b->points + i * dim;
    double *w = b->weights + b->basis->products->start + first * size;
    if (!is_whole && job == EVALUATE)
        return splat(slope * add_and_dot(0, w + 1, 1, 0, x, x, dim) + constant * w[0]);
    vec own[LANES], rest = {0};
    ptrdiff_t j = 0;
    EACH_IN_PASS own[l] = splat(job == ADD ? slope * amounts[l] : 0);
    for (; j + LANES <= dim; j += LANES) EACH_IN_PASS {
        double *at = w + l * size + 1 + j;
        if (job == ADD) store(at, load(at) + own[l] * load(x + j));
        else own[l] += load(at) * load(x + j);
    }
    for (; j < dim; j++) {
        vec column = {0};
        EACH_IN_PASS {
            if (job == ADD) w[l * size + 1 + j] += own[l][0] * x[j];
            else column[l] = w[l * size + 1 + j];
        }
        rest += column * x[j];
    }
    vec intercepts = {0};
    if (constant) EACH_IN_PASS {
        if (job == ADD) w[l * size] += constant * amounts[l];
        else intercepts[l] = w[l * size];
    }
    return job == ADD ? rest : slope * (totals_of(own) + rest) + constant * intercepts;
}

INLINE void evaluate_linear(void *context, ptrdiff_t i, int n_functions, double *values) {
    const block *b = context;
    EACH_OUTPUT(n_functions,
                put(is_whole, values + c, pass_linear(EVALUATE, is_whole, b, i, c, NULL)));
}

INLINE void add_linear(void *context, ptrdiff_t i, int n_functions, const double *amounts) {
    const block *b = context;
    EACH_OUTPUT(n_functions, pass_linear(ADD, is_whole, b, i, c, amounts + c));
}

static void follow(const mf_basis *shared, double *weights, const double *points,
                   ptrdiff_t n_points, const mf_rule *rule, mf_functions functions, ptrdiff_t n,
                   double *values, double *scratch) {
    const mf_basis copy = *shared, *basis = &copy;
    const mf_factor *factor = basis->products->factors;
    block b = {basis, weights, scratch, points, {-1, -1}};
    if (is_linear(basis)) {
        follow_by_cases(rule, functions, n, values, &b, evaluate_linear, add_linear);
        return;
    }
    EACH_PRODUCT(basis) start_product(basis, p, points, n_points, scratch);
    const line on_line = {.factor = factor, .from = recurrences_of(factor, scratch),
                          .weights = weights, .size = basis->size};
    if (is_line(basis)) follow_on_line(on_line, points, rule, functions, n, values);
    else follow_rule(rule, functions, rule->batch, n, values, &b, evaluate_products, add_products);
}

const mf_feature_rule_ops MF_VARIANT(mf_feature_rules) = {follow};
