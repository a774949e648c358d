/* run_lanes.h. A step evaluates every run before it adds to any, a vector of runs at a time.
 *
 * An RBF factor's window lies elsewhere in each run, so its vectors go across the features, which
 * are never stored. Monomials have no window, so each of their weights is a vector of runs. */
#include "run_lanes.h"

#include "feature_recurrences.h"

#define MOST_VECTORS_OF_RUNS (2 * MF_RUNS / LANES)
#define EACH_RUN UNROLL for (int l = 0; l < LANES; l++)
#define EACH_VECTOR UNROLL for (int v = 0; v < n_vectors; v++)

/* Lane l is the sum of the lanes of parts[l]. */
INLINE vec totals_of(const vec *parts) {
#if LANES == 4
    vec pairs[2];
    UNROLL for (int k = 0; k < 2; k++) {
        const vec a = parts[2 * k], b = parts[2 * k + 1];
        pairs[k] = _mm256_shuffle_pd(a, b, 5) + _mm256_blend_pd(a, b, 10);
    }
    const vec low = pairs[0], high = pairs[1];
    return _mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 12);
#else
    return (vec){parts[0][0], parts[1][0]} + (vec){parts[0][1], parts[1][1]};
#endif
}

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

/* `is_lone_rbf` says that the basis is one RBF factor, which spares each step much bookkeeping. */
INLINE void learn_vectors(int n_vectors, int is_lone_rbf, const mf_basis *shared, double *weights,
                          const double *x, const double *y, ptrdiff_t stride,
                          const mf_steps *shared_steps, ptrdiff_t n, double *scratch) {
    const mf_basis copy = *shared, *basis = &copy;
    const mf_steps steps = *shared_steps;
    const mf_factor lone = *basis->products->factors;
    const ptrdiff_t n_runs = n_vectors * LANES, dim = basis->dim, most = MF_BATCH / n_runs;
    const ptrdiff_t gap = basis->n_functions * basis->size;
    monomial monomials[MOST_VECTORS_OF_RUNS][MF_MOST_RUN_FEATURES];
    double column[MF_BATCH] = {0};
    EACH_VECTOR copy_weights(0, basis, weights + v * LANES * gap, monomials[v]);

#define EACH_FACTOR                                                                                \
    for (ptrdiff_t k = 0; k < (is_lone_rbf ? 1 : basis->n_products); k++)                          \
        for (const mf_factor *f = is_lone_rbf ? &lone : basis->products[k].factors; f; f = NULL)
#define IS_RBF (is_lone_rbf || f->kind != MF_MONOMIALS)
#define WINDOWS windows_at(recurrences_of(f, scratch), (i - first) * n_runs + v * LANES)

    for (ptrdiff_t first = 0; first < n; first += most) {
        const ptrdiff_t stop = n - first < most ? n : first + most;
        /* An RBF kernel has one factor only in one dimension. */
        for (ptrdiff_t i = first; i < stop && dim == 1; i++) EACH_VECTOR
            store(column + (i - first) * n_runs + v * LANES, load(x + i * stride + v * LANES));
        EACH_PRODUCT(basis) {
            if (p->factors->kind == MF_MONOMIALS) continue;
            recurrences *own = recurrences_of(p->factors, scratch);
            const ptrdiff_t start = p->start;
            start_factor(p->factors, column, (stop - first) * n_runs, own);
            for (ptrdiff_t i = 0; i < stop - first; i++)
                UNROLL for (int r = 0; r < n_runs; r++)
                    own->place[i * n_runs + r] += r * gap + start;
        }

        for (ptrdiff_t i = first; i < stop; i++) {
            vec amounts[MOST_VECTORS_OF_RUNS];
            EACH_VECTOR {
                const ptrdiff_t sample = i * stride + v * LANES;
                monomial *own = monomials[v];
                vec value = splat(-0.0);
                EACH_FACTOR {
                    if (IS_RBF) value += evaluate_rbf(f, WINDOWS, weights);
                    else value += evaluate_monomials(f, x + sample * dim, dim, own), own += f->size;
                }
                amounts[v] = MF_INLINE_AMOUNT(&steps, i, load(y + sample), value);
            }
            UNROLL for (int c = 0; c < 2; c++) EACH_VECTOR {
                if (c == basis->n_functions) break;
                const vec amount = c ? MF_SUM_AMOUNT(steps.weight[i], amounts[v]) : amounts[v];
                monomial *own = monomials[v];
                EACH_FACTOR {
                    if (IS_RBF) add_rbf(f, WINDOWS, weights + c * basis->size, amount);
                    else for (ptrdiff_t j = 0; j < f->size; j++, own++)
                        own->weight[c] += amount * own->feature;
                }
            }
        }
    }
    EACH_VECTOR copy_weights(1, basis, weights + v * LANES * gap, monomials[v]);
}

static void learn(const mf_basis *basis, double *weights, int n_runs, const double *x,
                  const double *y, ptrdiff_t stride, const mf_steps *steps, ptrdiff_t n,
                  double *scratch) {
#define LEARN_RUNS(n_runs, is_lone_rbf)                                                            \
    learn_vectors((n_runs) / LANES, is_lone_rbf, basis, weights, x, y, stride, steps, n, scratch)
    if (basis->n_products == 1 && basis->products->factors->kind != MF_MONOMIALS)
        n_runs == MF_RUNS ? LEARN_RUNS(MF_RUNS, 1) : LEARN_RUNS(2 * MF_RUNS, 1);
    else n_runs == MF_RUNS ? LEARN_RUNS(MF_RUNS, 0) : LEARN_RUNS(2 * MF_RUNS, 0);
}

const mf_run_lane_ops MF_VARIANT(mf_run_lanes) = {learn};
