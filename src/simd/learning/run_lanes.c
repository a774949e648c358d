/* run_lanes.h. A step evaluates every run before it adds to any, a vector of runs at a time.
 *
 * An RBF factor's window lies elsewhere in each run, so its vectors go across the features, which
 * are never stored. Monomials have no window, so each of their weights is a vector of runs. */
#include "run_lanes.h"

#include "feature_recurrences.h"
#include "rule_loop.h"

#define MOST_VECTORS_OF_RUNS (2 * MF_RUNS / LANES)
#define EACH_RUN UNROLL for (int l = 0; l < LANES; l++)
#define EACH_VECTOR UNROLL for (int v = 0; v < n_vectors; v++)

/* The recurrences of a vector of runs at one step. Places count from the first run's weights. */
typedef struct {
    const double (*head)[MF_ALIGN], *ratio;
    const int64_t *place;
} windows;

INLINE windows windows_at(const recurrences *from, ptrdiff_t at) {
    return (windows){from->head + at, from->ratio + at, from->place + at};
}

/* The entries are constants times a geometric sequence, so Horner's rule sums them. */
INLINE vec evaluate_rbf(const mf_factor *factor, windows of, const double *weights) {
    const double *w[LANES], *constants = factor->constants;
    vec ratio[LANES], sum[LANES];
    ptrdiff_t j = factor->size - LANES;
    EACH_RUN {
        w[l] = weights + of.place[l];
        ratio[l] = splat(of.ratio[l]), sum[l] = load(w[l] + j) * load(constants + j);
    }
    for (j -= LANES; j >= 0; j -= LANES) {
        EACH_RUN sum[l] = sum[l] * ratio[l] + load(w[l] + j) * load(constants + j);
    }
    EACH_RUN sum[l] *= load(of.head[l]);
    return totals_of(sum);
}

INLINE void add_rbf(const mf_factor *factor, windows to, double *weights, vec amounts) {
    const double *constants = factor->constants;
    double *w[LANES];
    vec ratio[LANES], sequence[LANES];
    EACH_RUN {
        w[l] = weights + to.place[l];
        ratio[l] = splat(to.ratio[l]), sequence[l] = load(to.head[l]) * amounts[l];
    }
    for (ptrdiff_t j = 0, size = factor->size; j < size; j += LANES) {
        const vec constant = load(constants + j);
        EACH_RUN store(w[l] + j, load(w[l] + j) + sequence[l] * constant), sequence[l] *= ratio[l];
    }
}

/* A vector of runs' monomials, before and after their constants, and the weights of A and B. */
typedef struct {
    vec plain, feature, weight[2];
} monomial;

INLINE vec evaluate_monomials(const mf_factor *factor, const double *x, ptrdiff_t dim,
                              monomial *all) {
    const double per_length = 1 / factor->length;
    vec sum = {0};
    all->plain = splat(1);
    for (ptrdiff_t j = 0; j < factor->size; j++) {
        if (j) {
            vec coordinate;
            EACH_RUN coordinate[l] = x[l * dim + factor->parents[2 * j + 1]];
            all[j].plain = all[factor->parents[2 * j]].plain * (coordinate * per_length);
        }
        all[j].feature = all[j].plain * factor->constants[j];
        sum += all[j].weight[0] * all[j].feature;
    }
    return sum;
}

/* Copy the monomials' weights of a vector of runs into lanes, or back. */
static void copy_weights(int back, const mf_basis *basis, double *weights, monomial *all) {
    EACH_PRODUCT(basis) {
        if (p->factors->kind != MF_MONOMIALS) continue;
        for (ptrdiff_t j = 0; j < p->factors->size; j++, all++)
            for (int c = 0; c < basis->n_functions; c++) EACH_RUN {
                double *w = weights + (l * basis->n_functions + c) * basis->size + p->start + j;
                if (back) *w = all->weight[c][l];
                else all->weight[c][l] = *w;
            }
    }
}

/* The runs of a call. Their points in hand are some samples, and then any next states of those. */
typedef struct {
    /* `is_lone_rbf` says that the basis is one RBF factor, which spares a step much bookkeeping. */
    int n_vectors, is_lone_rbf;
    const mf_basis *basis;
    const mf_factor *lone;
    double *weights, *scratch;
    monomial (*monomials)[MF_MOST_RUN_FEATURES];
    const double *x, *x_next;
    ptrdiff_t stride, n_samples;
    /* The point whose monomials are ready. */
    ptrdiff_t latest;
} runs;

#define EACH_FACTOR                                                                                \
    for (ptrdiff_t k = 0; k < (r->is_lone_rbf ? 1 : r->basis->n_products); k++)                    \
        for (const mf_factor *f = r->is_lone_rbf ? r->lone : r->basis->products[k].factors; f;     \
             f = NULL)
#define IS_RBF (r->is_lone_rbf || f->kind != MF_MONOMIALS)
#define WINDOWS windows_at(recurrences_of(f, r->scratch), (i * r->n_vectors + v) * LANES)

INLINE const double *point_of(const runs *r, ptrdiff_t i) {
    const ptrdiff_t gap = r->stride * r->basis->dim;
    return r->x_next && i >= r->n_samples ? r->x_next + (i - r->n_samples) * gap : r->x + i * gap;
}

INLINE void start_points(const runs *r, ptrdiff_t n_points, double *column) {
    const mf_basis *basis = r->basis;
    const int n_vectors = r->n_vectors, n_runs = n_vectors * LANES;
    const ptrdiff_t gap = basis->n_functions * basis->size;
    /* An RBF kernel has one factor only in one dimension. */
    for (ptrdiff_t i = 0; i < n_points && basis->dim == 1; i++) EACH_VECTOR
        store(column + i * n_runs + v * LANES, load(point_of(r, i) + v * LANES));
    EACH_PRODUCT(basis) {
        if (p->factors->kind == MF_MONOMIALS) continue;
        recurrences *own = recurrences_of(p->factors, r->scratch);
        const ptrdiff_t start = p->start;
        start_factor(p->factors, column, n_points * n_runs, own);
        for (ptrdiff_t i = 0; i < n_points; i++)
            UNROLL for (int run = 0; run < n_runs; run++)
                own->place[i * n_runs + run] += run * gap + start;
    }
}

/* The value of A at point i, in the runs of vector v. */
INLINE vec value_in(const runs *r, ptrdiff_t i, int v) {
    const ptrdiff_t dim = r->basis->dim;
    monomial *own = r->monomials[v];
    vec value = splat(-0.0);
    EACH_FACTOR {
        if (IS_RBF) value += evaluate_rbf(f, WINDOWS, r->weights);
        else value += evaluate_monomials(f, point_of(r, i) + v * LANES * dim, dim, own), own += f->size;
    }
    return value;
}

/* Add to function c there, after `value_in`. */
INLINE void add_in(const runs *r, ptrdiff_t i, int v, int c, vec amount) {
    monomial *own = r->monomials[v];
    EACH_FACTOR {
        if (IS_RBF) add_rbf(f, WINDOWS, r->weights + c * r->basis->size, amount);
        else for (ptrdiff_t j = 0; j < f->size; j++, own++) own->weight[c] += amount * own->feature;
    }
}

INLINE void take_plain_steps(const runs *r, int loss, const mf_steps *steps, const double *y) {
    const int n_vectors = r->n_vectors;
    for (ptrdiff_t i = 0; i < r->n_samples; i++, y += r->stride) {
        vec amounts[MOST_VECTORS_OF_RUNS];
        EACH_VECTOR amounts[v] = amounts_of(loss, steps, i, load(y + v * LANES), value_in(r, i, v));
        UNROLL for (int c = 0; c < 2; c++) EACH_VECTOR {
            if (c == r->basis->n_functions) break;
            add_in(r, i, v, c, c ? MF_SUM_AMOUNT(steps->weight[i], amounts[v]) : amounts[v]);
        }
    }
}

/* To `follow_rule`, the runs are the outputs. No value of B is needed. */
INLINE void evaluate_runs(void *context, ptrdiff_t i, int n, double *values) {
    runs *r = context;
    (void)n;
    const int n_vectors = r->n_vectors;
    EACH_VECTOR store(values + v * LANES, value_in(r, i, v));
    r->latest = i;
}

INLINE void add_to_runs(void *context, ptrdiff_t i, int n, const double *amounts) {
    runs *r = context;
    (void)n;
    const int n_vectors = r->n_vectors;
    if (!r->is_lone_rbf && r->latest != i) EACH_VECTOR value_in(r, i, v);
    for (int c = 0; c < r->basis->n_functions; c++) EACH_VECTOR
        add_in(r, i, v, c, load(amounts + (c * n_vectors + v) * LANES));
    r->latest = -1;
}

/* Unlike vmax, this passes over NaN. */
INLINE void raise_to(double *largest, vec v) {
    store(largest, choose((mask)(vabs(v) > load(largest)), vabs(v), load(largest)));
}

INLINE void take_steps(runs *r, mf_rule rule, const mf_run_samples *of) {
    const int n_vectors = r->n_vectors, n_runs = n_vectors * LANES;
    const mf_functions functions = {2 * n_runs, n_runs};
    double values[2 * MF_BATCH], derivatives[MF_BATCH], discounted[MF_BATCH];
    int next[MF_BATCH];
    for (int i = 0; i < r->n_samples; i++) next[i] = r->n_samples + i;
    rule.next = r->x_next ? next : NULL, rule.derivatives = derivatives;
    rule.discounted = discounted;
    follow_rule(&rule, functions, rule.batch, r->n_samples, values, r, evaluate_runs, add_to_runs);
    for (ptrdiff_t step = 0, i = 0; i < r->n_samples; step++)
        for (const ptrdiff_t stop = i + rule.batch; i < stop; i++) EACH_VECTOR {
            const vec value = load(values + i * functions.n + v * LANES);
            raise_to(of->largest_f + v * LANES, rule.steps.scale[step] * value);
            raise_to(of->largest_y + v * LANES, load(rule.y + i * r->stride + v * LANES));
        }
}

INLINE void learn_vectors(int n_vectors, int is_lone_rbf, int is_plain, const mf_basis *shared,
                          double *weights, const mf_run_samples *of, const mf_rule *shared_rule,
                          ptrdiff_t n, double *scratch) {
    const mf_basis copy = *shared, *basis = &copy;
    const mf_factor lone = *basis->products->factors;
    const mf_rule rule = *shared_rule;
    const ptrdiff_t batch = is_plain ? 1 : rule.batch, stride = of->stride;
    const ptrdiff_t gap = basis->n_functions * basis->size, each = !is_plain && of->x_next ? 2 : 1;
    const ptrdiff_t most = MF_BATCH / (n_vectors * LANES * each * batch) * batch;
    monomial monomials[MOST_VECTORS_OF_RUNS][MF_MOST_RUN_FEATURES];
    double column[MF_BATCH] = {0};
    EACH_VECTOR copy_weights(0, basis, weights + v * LANES * gap, monomials[v]);
    for (ptrdiff_t first = 0; first < n; first += most) {
        const ptrdiff_t at = first * stride * basis->dim;
        runs r = {n_vectors, is_lone_rbf, basis, &lone, weights, scratch, monomials, of->x + at,
                  each == 2 ? of->x_next + at : NULL, stride, n - first < most ? n - first : most, -1};
        mf_rule now = rule;
        now.steps = mf_steps_from(rule.steps, first / batch);
        now.y = of->y + first * stride, now.y_stride = stride;
        now.sample_weights = NULL, now.are_known = 0;
        start_points(&r, each * r.n_samples, column);
        if (!is_plain) take_steps(&r, now, of);
        else if (now.steps.loss.kind != MF_LOSS_squared)
            take_plain_steps(&r, now.steps.loss.kind, &now.steps, now.y);
        else take_plain_steps(&r, MF_LOSS_squared, &now.steps, now.y);
    }
    EACH_VECTOR copy_weights(1, basis, weights + v * LANES * gap, monomials[v]);
}

static void learn(const mf_basis *basis, double *weights, int n_runs, const mf_run_samples *of,
                  const mf_rule *rule, ptrdiff_t n, double *scratch) {
#define LEARN_RUNS(n_runs, is_lone_rbf)                                                            \
    (rule->batch == 1 && !of->x_next                                                               \
         ? learn_vectors((n_runs) / LANES, is_lone_rbf, 1, basis, weights, of, rule, n, scratch)   \
         : learn_vectors((n_runs) / LANES, is_lone_rbf, 0, basis, weights, of, rule, n, scratch))
    if (basis->n_products == 1 && basis->products->factors->kind != MF_MONOMIALS)
        n_runs == MF_RUNS ? LEARN_RUNS(MF_RUNS, 1) : LEARN_RUNS(2 * MF_RUNS, 1);
    else n_runs == MF_RUNS ? LEARN_RUNS(MF_RUNS, 0) : LEARN_RUNS(2 * MF_RUNS, 0);
}

const mf_run_lane_ops MF_VARIANT(mf_run_lanes) = {learn};
