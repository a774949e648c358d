/* kernel_sums.h, with vectors across centres, so that one point is as fast as a block of them. */
#include "kernel_sums.h"

#include <string.h>

#include "kernel_values.h"

/* A pass over the centres fills a row of the Gram matrix, or evaluates one function or two. Over
 * scattered groups of centres, `where` is their list, and it evaluates the one or two that remain. */
enum { ROW, ONE_FUNCTION, TWO_FUNCTIONS, SCATTERED };

/* A product is a term whose `degree` factors follow it in the list of terms. */
#define KIND(name, ...) KIND_##name,
enum { MF_KERNELS(KIND) KIND_product };

#define NAME(name, ...) #name,
static const char *const names[] = {MF_KERNELS(NAME) "product", NULL};

INLINE void kernel_values(int kind, int metric, const mf_term *term, ptrdiff_t dim,
                          const double *centres, const double *x, vec *out) {
#define VALUES(name, ...)                                                                          \
    if (kind == KIND_##name) name##_values(metric, term, dim, centres, x, out);
    MF_KERNELS(VALUES)
}

/* Calls RUN(kind, metric) with the term's kind and metric as constants. */
#define PLAIN(kind) RUN(kind, ISOTROPIC)
#define RADIAL(kind)                                                                               \
    if (term->stretch) RUN(kind, STRETCHED);                                                       \
    else if (dim == 1) RUN(kind, LINE);                                                            \
    else RUN(kind, ISOTROPIC)
#define CASE(name, BY_METRIC, diagonal) case KIND_##name: BY_METRIC(KIND_##name); break;

static const mf_term *next_term(const mf_term *term) {
    return term + 1 + (term->kind == KIND_product ? term->degree : 0);
}

static void product_values(const mf_term *product, ptrdiff_t dim, const double *centres,
                           const double *x, vec *restrict out) {
#define RUN(kind, metric) kernel_values(kind, metric, term, dim, centres, x, k)
    EACH out[g] = splat(1);
    for (const mf_term *term = product + 1; term <= product + product->degree; term++) {
        vec k[GROUP];
        switch (term->kind) {
            MF_KERNELS(CASE)
            default: __builtin_unreachable();
        }
        EACH out[g] *= k[g];
    }
    EACH out[g] = keep((mask)(vabs(out[g]) > exp(-MF_FAR)), out[g]);
#undef RUN
}

/* It evaluates the functions from number `function` on, and `out` starts at that one's value. */
INLINE void add_term(int job, int kind, int metric, const mf_layout *layout, const mf_term *shared,
                     int function, const void *where, ptrdiff_t n_centres,
                     const double *restrict x, ptrdiff_t n, double *restrict out) {
    const mf_term term = *shared;
    const ptrdiff_t dim = metric == LINE ? 1 : layout->kernel.dim;
    const ptrdiff_t n_functions = layout->n_functions, rows = dim + n_functions;
    const int has_second = job == SCATTERED ? function + 1 < n_functions : job == TWO_FUNCTIONS;
    const double *tiles = where, *const *groups = where;
    for (ptrdiff_t i = 0; i < n; i++) {
        vec first[2] = {{0}}, second = {0};
        /* The first points each fetch a share of the next panel. A thread may have only a few. */
        const double *ahead = n > 1 && i < rows ? tiles + (rows + i) * n_centres : tiles;
        for (ptrdiff_t c = 0; c < n_centres; c += GROUP * LANES) {
            const double *centres =
                job == SCATTERED ? *groups++ : tiles + (c & -MF_TILE) * rows + (c & (MF_TILE - 1));
            const double *coefficients = centres + (dim + function) * MF_TILE;
            if (job == SCATTERED)
                for (ptrdiff_t row = 0; row < rows; row++)
                    UNROLL for (int at = 0; at < GROUP * LANES; at += 8)
                        __builtin_prefetch(groups[MF_GROUPS_AHEAD - 1] + row * MF_TILE + at);
            else if (metric != LINE)
                UNROLL for (int at = 0; at < GROUP * LANES; at += 8)
                    __builtin_prefetch(ahead + c + at, 0, 2);
            vec k[GROUP];
            if (kind == KIND_product) product_values(shared, dim, centres, x + i * dim, k);
            else kernel_values(kind, metric, &term, dim, centres, x + i * dim, k);
            EACH {
                const ptrdiff_t at = g * LANES;
                if (job == ROW) store(out + c + at, load(out + c + at) + term.amplitude * k[g]);
                if (job != ROW) first[g % 2] += k[g] * load(coefficients + at);
                if (has_second) second += k[g] * load(coefficients + MF_TILE + at);
            }
        }
        if (job != ROW) out[i * n_functions] += term.amplitude * sum_lanes(first[0] + first[1]);
        if (has_second) out[i * n_functions + 1] += term.amplitude * sum_lanes(second);
    }
}

/* Turns each term's kind and metric into constants, which leaves no branch in the loops above. */
INLINE void add_terms(int job, const mf_layout *layout, int function, const void *where,
                      ptrdiff_t n_centres, const double *x, ptrdiff_t n, double *out) {
#define RUN(kind, metric)                                                                          \
    add_term(job, kind, metric, layout, term, function, where, n_centres, x, n, out)
    const ptrdiff_t dim = layout->kernel.dim;
    const mf_term *term = layout->kernel.terms, *end = term + layout->kernel.n_terms;
    for (; term < end; term = next_term(term)) {
        switch (term->kind) { MF_KERNELS(CASE) CASE(product, PLAIN, ) }
    }
}

static void add_sums(const mf_layout *layout, const double *tiles, ptrdiff_t n_centres,
                     const double *x, ptrdiff_t n, double *values) {
    for (ptrdiff_t start = 0; start < n_centres; start += layout->panel) {
        const double *panel = tiles + start * (layout->kernel.dim + layout->n_functions);
        ptrdiff_t size = n_centres - start < layout->panel ? n_centres - start : layout->panel;
        for (int c = 0; c < layout->n_functions; c += 2) {
            if (c + 1 == layout->n_functions)
                add_terms(ONE_FUNCTION, layout, c, panel, size, x, n, values + c);
            else add_terms(TWO_FUNCTIONS, layout, c, panel, size, x, n, values + c);
        }
    }
}

static void add_scattered(const mf_layout *layout, const double *const *groups, ptrdiff_t n_groups,
                          const double *x, double *values) {
    for (int c = 0; c < layout->n_functions; c += 2)
        add_terms(SCATTERED, layout, c, groups, n_groups * GROUP * LANES, x, 1, values + c);
}

static void fill_row(const mf_layout *layout, const double *tiles, ptrdiff_t n_centres,
                     const double *x, double *row) {
    memset(row, 0, ((n_centres + MF_TILE - 1) & -MF_TILE) * sizeof(double));
    add_terms(ROW, layout, 0, tiles, n_centres, x, 1, row);
}

static double term_diagonal(const mf_term *term, ptrdiff_t dim, const double *x) {
#define DIAGONAL(name, by_metric, function)                                                        \
    if (term->kind == KIND_##name) return function(term, dim, x);
    MF_KERNELS(DIAGONAL)
    double product = 1;
    for (int k = 1; k <= term->degree; k++) product *= term_diagonal(term + k, dim, x);
    return product;
}

static double diagonal(const mf_kernel *kernel, const double *x) {
    const mf_term *term = kernel->terms, *end = term + kernel->n_terms;
    double total = 0;
    for (; term < end; term = next_term(term))
        total += term->amplitude * term_diagonal(term, kernel->dim, x);
    return total;
}

const mf_sum_ops MF_VARIANT(mf_sums) = {
    add_sums, add_scattered, fill_row, diagonal, names, GROUP * LANES,
};
