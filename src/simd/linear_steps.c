/* The loop that linear_steps.h declares. */
#include "linear_steps.h"

/* Rows are short, and each needs a sum across the lanes. */
#define MF_MAX_LANES 4
#include "vec.h"

/* Up to this dimension the loop is unrolled, and w stays in registers. */
#define SMALL 8

/* a w + b for LANES rows of a, which share the loads of w. `tail` is the last LANES entries of w,
 * with 0 for those that whole vectors cover. */
INLINE vec affine_rows(const double *a, const double *b, const double *w, vec tail, ptrdiff_t dim) {
    vec sums[LANES], out = {0};
    UNROLL for (int r = 0; r < LANES; r++) sums[r] = load(a + (r + 1) * dim - LANES) * tail;
    for (ptrdiff_t j = 0; j + LANES <= dim; j += LANES)
        UNROLL for (int r = 0; r < LANES; r++) sums[r] += load(a + r * dim + j) * load(w + j);
    UNROLL for (int r = 0; r < LANES; r++) out[r] = sum_lanes(sums[r]);
    return out + load(b);
}

/* One step, which also adds w to the total if `averages`. Returns the new 1-norm of w. */
INLINE double large_step(const double *a, const double *b, double gamma, int averages,
                         ptrdiff_t dim, double *w, double *total, double *gradient) {
    const ptrdiff_t last = dim - LANES;
    ptrdiff_t j;
    vec tail = {0};
    UNROLL for (int k = 1; k < LANES; k++) tail[k] = last + k >= dim - dim % LANES ? w[last + k] : 0;
    /* The last rows come first, so that the loads below each match one store. */
    if (dim % LANES) store(gradient + last, affine_rows(a + last * dim, b + last, w, tail, dim));
    for (j = 0; j <= last; j += LANES)
        store(gradient + j, affine_rows(a + j * dim, b + j, w, tail, dim));
    vec sizes = {0};
    for (j = 0; j + LANES <= dim; j += LANES) {
        if (averages) store(total + j, load(total + j) + load(w + j));
        store(w + j, load(w + j) - gamma * load(gradient + j));
        sizes += vabs(load(w + j));
    }
    double size = sum_lanes(sizes);
    for (; j < dim; j++) {
        if (averages) total[j] += w[j];
        size += __builtin_fabs(w[j] -= gamma * gradient[j]);
    }
    return size;
}

INLINE double small_step(const double *a, const double *b, double gamma, int averages,
                         ptrdiff_t dim, double *w, double *total) {
    double gradient[SMALL], size = 0;
    UNROLL for (int r = 0; r < dim; r++) {
        gradient[r] = b[r];
        UNROLL for (int j = 0; j < dim; j++) gradient[r] += a[r * dim + j] * w[j];
    }
    if (averages) UNROLL for (int j = 0; j < dim; j++) total[j] += w[j];
    UNROLL for (int j = 0; j < dim; j++) size += __builtin_fabs(w[j] -= gamma * gradient[j]);
    return size;
}

/* `small` is the dimension as a constant, or 0 for any. */
INLINE void steps(int small, mf_linear_run *saved, const int64_t *states, const double *gammas,
                  ptrdiff_t n) {
    mf_linear_run run = *saved;
    const ptrdiff_t dim = small ? small : run.dim;
    double w[SMALL];
    UNROLL for (int j = 0; j < small; j++) w[j] = run.w[j];
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *a = run.A + states[i] * dim * dim, *b = run.B + states[i] * dim;
        const int averages = run.t++ >= run.mean_from;
        const double size =
            small ? small_step(a, b, gammas[i], averages, dim, w, run.total)
                  : large_step(a, b, gammas[i], averages, dim, run.w, run.total, run.gradient);
        run.limit += gammas[i] * run.rise;
        if (__builtin_expect(!(size <= run.limit), 0)) {
            if (run.far_until != run.t - 1) run.far_from = run.t;
            run.far_until = run.t;
        }
    }
    UNROLL for (int j = 0; j < small; j++) run.w[j] = w[j];
    *saved = run;
}

static void advance(mf_linear_run *run, const int64_t *states, const double *gammas, ptrdiff_t n) {
#define CASE(dim) case dim: steps(dim, run, states, gammas, n); break;
    switch (run->dim) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(SMALL)
        default: steps(0, run, states, gammas, n);
    }
}

const mf_linear_steps_ops MF_VARIANT(mf_linear_steps) = {advance};
