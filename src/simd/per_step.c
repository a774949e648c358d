/* The vector work for each sample that per_step.h declares. */
#include "per_step.h"

#include "rows.h"

static int within(const double *x, ptrdiff_t n, double low, double high) {
    mask inside = ~(mask){0};
    ptrdiff_t i = 0;
    _Pragma("GCC unroll 4") for (; i + LANES <= n; i += LANES)
        inside &= (mask)(load(x + i) >= low) & (mask)(load(x + i) <= high);
    int all = 1;
    for (int l = 0; l < LANES; l++) all &= inside[l] != 0;
    for (; i < n; i++) all &= x[i] >= low && x[i] <= high;
    return all;
}

static int rows_within(const double *x, ptrdiff_t n, ptrdiff_t dim, const double *low,
                       const double *high) {
    mask inside = ~(mask){0};
    int all = 1;
    const ptrdiff_t part = (n + MF_STREAMS - 1) / MF_STREAMS;
    for (ptrdiff_t i = 0; i < part; i++) {
        const double *rows[MF_STREAMS];
        EACH_STREAM rows[s] = x + (s * part + i < n ? s * part + i : i) * dim;
        if (dim < LANES) {
            for (ptrdiff_t j = 0; j < dim; j++)
                EACH_STREAM all &= (rows[s][j] >= low[j]) & (rows[s][j] <= high[j]);
            continue;
        }
        for (ptrdiff_t next = 0; next < dim; next += LANES) {
            const ptrdiff_t j = next < dim - LANES ? next : dim - LANES;
            mask each[MF_STREAMS];
            EACH_STREAM each[s] = (mask)(load(rows[s] + j) >= load(low + j)) &
                                  (mask)(load(rows[s] + j) <= load(high + j));
            EACH_STREAM inside &= each[s];
        }
    }
    for (int l = 0; l < LANES; l++) all &= inside[l] != 0;
    return all;
}

static void series(const double *restrict coefficients, int n_terms, double spacing, ptrdiff_t n,
                   double *restrict out) {
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    enum { AT_ONCE = 8 };
    vec index = load(lanes);
    for (ptrdiff_t i = 0; i < n; i += AT_ONCE * LANES) {
        vec at[AT_ONCE], total[AT_ONCE];
        UNROLL for (int v = 0; v < AT_ONCE; v++, index += LANES)
            at[v] = index * spacing, total[v] = splat(coefficients[n_terms - 1]);
        for (int k = n_terms - 2; k >= 0; k--)
            UNROLL for (int v = 0; v < AT_ONCE; v++) total[v] = total[v] * at[v] + coefficients[k];
        UNROLL for (int v = 0; v < AT_ONCE; v++) store(out + i + v * LANES, total[v]);
    }
}

static void shrink(const double *restrict gammas, const double *restrict lams, ptrdiff_t n,
                   double *restrict scales, double *restrict gains) {
    /* The divisions trail the products, which hide them. */
    enum { LAG = 16 };
    double scale = scales[0];
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        UNROLL for (int l = 0; l < LANES; l++)
            scales[i + l + 1] = scale *= 1 - gammas[i + l] * lams[i + l];
        if (i >= LAG) store(gains + i - LAG, load(gammas + i - LAG) / load(scales + i - LAG + 1));
    }
    for (ptrdiff_t j = i; j < n; j++) scales[j + 1] = scale *= 1 - gammas[j] * lams[j];
    for (i = i > LAG ? i - LAG : 0; i < n; i++) gains[i] = gammas[i] / scales[i + 1];
}

const mf_per_step_ops MF_VARIANT(mf_per_step) = {within, rows_within, series, shrink};
