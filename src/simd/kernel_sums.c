/* Vectors run across centres, so one point at a time is as fast as a block of them.
 * Differences are taken before any scaling, so points far from the origin lose no digits. */
#include "kernel_sums.h"

#include <string.h>

#include "vec.h"

/* Vectors in flight: enough to fill the pipelines, few enough to stay in 16 registers. */
#define GROUP 4
#define EACH UNROLL for (int g = 0; g < GROUP; g++)

enum { LINE, ISOTROPIC, STRETCHED };
enum { ROW, ONE_CHANNEL, TWO_CHANNELS };

INLINE void squared_distances(int metric, const mf_term *term, ptrdiff_t dim,
                              const double *centres, const double *x, vec *out) {
    EACH {
        vec difference = load(centres + g * LANES) - x[0];
        if (metric == STRETCHED) difference *= term->stretch[0];
        out[g] = difference * difference;
    }
    if (metric == LINE) return;
    for (ptrdiff_t j = 1; j < dim; j++) EACH {
        vec difference = x[j] - load(centres + j * MF_TILE + g * LANES);
        if (metric == STRETCHED) difference *= term->stretch[j];
        out[g] += difference * difference;
    }
}

INLINE void kernel_values(int kind, int metric, const mf_term *term, ptrdiff_t dim,
                          const double *centres, const double *x, vec *out) {
    vec r[GROUP];
    if (kind == MF_SOBOLEV) {
        EACH out[g] = splat(1);
        for (ptrdiff_t j = 0; j < dim; j++)
            EACH out[g] *= 1 + vmin(load(centres + j * MF_TILE + g * LANES), splat(x[j]));
        return;
    }
    if (kind == MF_POLYNOMIAL) {
        EACH r[g] = splat(term->coef0), out[g] = splat(1);
        for (ptrdiff_t j = 0; j < dim; j++)
            EACH r[g] += load(centres + j * MF_TILE + g * LANES) * x[j];
        for (int power = term->degree; power; power >>= 1) {
            if (power & 1) EACH out[g] *= r[g];
            EACH r[g] *= r[g];
        }
        return;
    }

    if (kind != MF_RBF && metric == LINE) {
        EACH r[g] = vabs(load(centres + g * LANES) - x[0]);
    } else {
        squared_distances(metric, term, dim, centres, x, r);
        if (kind != MF_RBF) EACH r[g] = vsqrt(r[g]);
    }
    const double rate = term->rate;
    exp2_scaled(GROUP, -LOG2_E * rate, r, out);
    EACH {
        if (kind == MF_MATERN32) out[g] *= 1 + r[g] * rate;
        if (kind == MF_MATERN52) out[g] *= 1 + r[g] * (rate + r[g] * (rate * rate / 3));
        out[g] = keep((mask)(r[g] < MF_FAR / rate), out[g]);
    }
}

INLINE void add_term(int job, int kind, int metric, const mf_layout *layout, const mf_term *shared,
                     const double *tiles, ptrdiff_t n_centres, const double *restrict x,
                     ptrdiff_t n, double *restrict out) {
    const mf_term term = *shared;
    const ptrdiff_t dim = metric == LINE ? 1 : layout->kernel.dim;
    const ptrdiff_t rows = dim + layout->channels;
    for (ptrdiff_t i = 0; i < n; i++) {
        vec first[2] = {{0}}, second = {0};
        /* The first points each fetch a share of the next panel. A thread may have only a few. */
        const double *ahead = n > 1 && i < rows ? tiles + (rows + i) * n_centres : tiles;
        for (ptrdiff_t c = 0; c < n_centres; c += GROUP * LANES) {
            const double *centres = tiles + (c & -MF_TILE) * rows + (c & (MF_TILE - 1));
            const double *coefficients = centres + dim * MF_TILE;
            if (metric != LINE)
                UNROLL for (int at = 0; at < GROUP * LANES; at += 8)
                    __builtin_prefetch(ahead + c + at, 0, 2);
            vec k[GROUP];
            kernel_values(kind, metric, &term, dim, centres, x + i * dim, k);
            EACH {
                const ptrdiff_t at = g * LANES;
                if (job == ROW) store(out + c + at, load(out + c + at) + term.amplitude * k[g]);
                if (job != ROW) first[g % 2] += k[g] * load(coefficients + at);
                if (job == TWO_CHANNELS) second += k[g] * load(coefficients + MF_TILE + at);
            }
        }
        if (job != ROW) out[2 * i] += term.amplitude * sum_lanes(first[0] + first[1]);
        if (job == TWO_CHANNELS) out[2 * i + 1] += term.amplitude * sum_lanes(second);
    }
}

/* Turns each term's kind and metric into constants, which leaves no branch in the loops above. */
INLINE void add_terms(int job, const mf_layout *layout, const double *tiles, ptrdiff_t n_centres,
                      const double *x, ptrdiff_t n, double *out) {
#define ADD(kind, metric) add_term(job, kind, metric, layout, term, tiles, n_centres, x, n, out)
#define RADIAL(kind)                                                                               \
    case kind:                                                                                     \
        if (term->stretch) ADD(kind, STRETCHED);                                                   \
        else if (layout->kernel.dim == 1) ADD(kind, LINE);                                         \
        else ADD(kind, ISOTROPIC);                                                                 \
        break
    for (ptrdiff_t t = 0; t < layout->kernel.n_terms; t++) {
        const mf_term *term = layout->kernel.terms + t;
        switch (term->kind) {
            RADIAL(MF_RBF);
            RADIAL(MF_MATERN12);
            RADIAL(MF_MATERN32);
            RADIAL(MF_MATERN52);
            case MF_SOBOLEV: ADD(MF_SOBOLEV, ISOTROPIC); break;
            case MF_POLYNOMIAL: ADD(MF_POLYNOMIAL, ISOTROPIC); break;
        }
    }
}

static void add_sums(const mf_layout *layout, const double *tiles, ptrdiff_t n_centres,
                     const double *x, ptrdiff_t n, double *sums) {
    for (ptrdiff_t start = 0; start < n_centres; start += layout->panel) {
        const double *panel = tiles + start * (layout->kernel.dim + layout->channels);
        ptrdiff_t size = n_centres - start < layout->panel ? n_centres - start : layout->panel;
        if (layout->channels == 1) add_terms(ONE_CHANNEL, layout, panel, size, x, n, sums);
        else add_terms(TWO_CHANNELS, layout, panel, size, x, n, sums);
    }
}

static void fill_row(const mf_layout *layout, const double *tiles, ptrdiff_t n_centres,
                     const double *x, double *row) {
    memset(row, 0, ((n_centres + MF_TILE - 1) & -MF_TILE) * sizeof(double));
    add_terms(ROW, layout, tiles, n_centres, x, 1, row);
}

const mf_sum_ops MF_VARIANT(mf_sums) = {add_sums, fill_row};
