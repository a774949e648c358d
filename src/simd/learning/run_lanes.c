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
    const vec low = _mm256_hadd_pd(parts[0], parts[1]), high = _mm256_hadd_pd(parts[2], parts[3]);
    return _mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 12);
#else
    return (vec){parts[0][0], parts[1][0]} + (vec){parts[0][1], parts[1][1]};
#endif
}

/* A vector of runs at the samples from `at` on. Their weights are `gap` apart. */
typedef struct {
    double *weights;
    ptrdiff_t gap, at;
} runs;

/* The entries are constants times a geometric sequence, so Horner's rule sums them. */
INLINE vec evaluate_rbf(const mf_factor *factor, const recurrences *from, runs of) {
    const double *w[LANES], *constants = factor->constants;
    vec ratio[LANES], sum[LANES];
    ptrdiff_t j = factor->size - LANES;
    EACH_RUN {
        w[l] = of.weights + l * of.gap + from->place[of.at + l];
        ratio[l] = splat(from->ratio[of.at + l]), sum[l] = load(w[l] + j) * load(constants + j);
    }
    while ((j -= LANES) >= 0)
        EACH_RUN sum[l] = sum[l] * ratio[l] + load(w[l] + j) * load(constants + j);
    EACH_RUN sum[l] *= load(from->head[of.at + l]);
    return totals_of(sum);
}

INLINE void add_rbf(const mf_factor *factor, const recurrences *from, runs to, vec amounts) {
    const double *constants = factor->constants;
    double *w[LANES];
    vec ratio[LANES], sequence[LANES];
    EACH_RUN {
        w[l] = to.weights + l * to.gap + from->place[to.at + l];
        ratio[l] = splat(from->ratio[to.at + l]);
        sequence[l] = load(from->head[to.at + l]) * amounts[l];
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

INLINE void learn_vectors(int n_vectors, const mf_basis *shared, double *weights, const double *x,
                          const double *y, ptrdiff_t stride, const mf_steps *steps, ptrdiff_t n,
                          double *scratch) {
    const mf_basis copy = *shared, *basis = &copy;
    const ptrdiff_t n_runs = n_vectors * LANES, dim = basis->dim, most = MF_BATCH / n_runs;
    const ptrdiff_t gap = basis->n_functions * basis->size;
    monomial monomials[MOST_VECTORS_OF_RUNS][MF_MOST_RUN_FEATURES];
    double column[MF_BATCH] = {0};
    EACH_VECTOR copy_weights(0, basis, weights + v * LANES * gap, monomials[v]);

    for (ptrdiff_t first = 0; first < n; first += most) {
        const ptrdiff_t stop = n - first < most ? n : first + most;
        /* An RBF kernel has one factor only in one dimension. */
        for (ptrdiff_t i = first; i < stop && dim == 1; i++) EACH_VECTOR
            store(column + (i - first) * n_runs + v * LANES, load(x + i * stride + v * LANES));
        EACH_PRODUCT(basis)
            if (p->factors->kind != MF_MONOMIALS)
                start_factor(p->factors, column, (stop - first) * n_runs,
                             recurrences_of(p->factors, scratch));

        for (ptrdiff_t i = first; i < stop; i++) {
            vec amounts[MOST_VECTORS_OF_RUNS];
#define RUNS(c) (runs){weights + v * LANES * gap + (c) * basis->size + p->start, gap,              \
                       (i - first) * n_runs + v * LANES}
            EACH_VECTOR {
                const ptrdiff_t sample = i * stride + v * LANES;
                monomial *own = monomials[v];
                vec value = {0};
                EACH_PRODUCT(basis) {
                    const mf_factor *f = p->factors;
                    if (f->kind != MF_MONOMIALS)
                        value += evaluate_rbf(f, recurrences_of(f, scratch), RUNS(0));
                    else value += evaluate_monomials(f, x + sample * dim, dim, own), own += f->size;
                }
                amounts[v] = MF_INLINE_AMOUNT(steps, i, load(y + sample), value);
            }
            for (int c = 0; c < basis->n_functions; c++) EACH_VECTOR {
                const vec amount = c ? MF_SUM_AMOUNT(steps->weight[i], amounts[v]) : amounts[v];
                monomial *own = monomials[v];
                EACH_PRODUCT(basis) {
                    const mf_factor *f = p->factors;
                    if (f->kind != MF_MONOMIALS)
                        add_rbf(f, recurrences_of(f, scratch), RUNS(c), amount);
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
    if (n_runs == MF_RUNS)
        learn_vectors(MF_RUNS / LANES, basis, weights, x, y, stride, steps, n, scratch);
    else learn_vectors(2 * MF_RUNS / LANES, basis, weights, x, y, stride, steps, n, scratch);
}

const mf_run_lane_ops MF_VARIANT(mf_run_lanes) = {learn};
