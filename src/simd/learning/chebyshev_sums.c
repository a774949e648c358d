/* chebyshev_sums.h, with vectors along the basis. */
#include "chebyshev_sums.h"

#include "vec.h"

enum { ROOM = MF_MOST_DEGREE + 1 + MF_BASIS_PANEL, VECTORS = MF_BASIS_PANEL / LANES };

#define EACH UNROLL for (int v = 0; v < VECTORS; v++)

/* T_k(u) at out[k * step]. Even and odd degrees advance together, which halves the latency. */
INLINE void fill_axis(int degree, double u, double *out, int step) {
    const double factor = 4 * u * u - 2;
    double even = 1, odd = u, even_before = factor / 2, odd_before = u;
    for (int k = 0; k <= degree; k += 2) {
        out[k * step] = even, out[(k + 1) * step] = odd;
        const double next_even = factor * even - even_before, next_odd = factor * odd - odd_before;
        even_before = even, odd_before = odd, even = next_even, odd = next_odd;
    }
}

/* A degree's last vector runs into the next degree, which then overwrites it. */
INLINE void fill_plane(int degree, const double *u, double *out) {
    double falling[1 + ROOM], rising[ROOM], *first = falling + 1 + degree;
    EACH store(first + v * LANES, splat(0)), store(rising + degree + v * LANES, splat(0));
    fill_axis(degree, u[0], first, -1);
    fill_axis(degree, u[1], rising, 1);
    for (int total = 0; total <= degree; out += ++total)
        for (int k = 0; k <= total; k += LANES)
            store(out + k, load(first - total + k) * load(rising + k));
}

static void fill_space(int degree, const double *u, double *out) {
    double first[ROOM], plane[ROOM * ROOM / 2] = {0};
    fill_axis(degree, u[0], first, 1);
    fill_plane(degree, u + 1, plane);
    for (int total = 0; total <= degree; total++)
        for (int rest = 0; rest <= total; out += ++rest)
            for (int k = 0; k <= rest; k += LANES)
                store(out + k, first[total - rest] * load(plane + rest * (rest + 1) / 2 + k));
}

static void basis(int dim, int degree, const double *u, double *out) {
    if (dim == 1) fill_axis(degree, u[0], out, 1);
    else if (dim == 2) fill_plane(degree, u, out);
    else fill_space(degree, u, out);
    EACH store(out + mf_basis_size(dim, degree) + v * LANES, splat(0));
}

static void evaluate(int dim, int degree, const double *u, const double *polynomials, int n,
                     double *values) {
    const ptrdiff_t size = mf_padded_basis_size(dim, degree);
    double at[MF_MOST_BASIS + MF_BASIS_PANEL] __attribute__((aligned(64)));
    basis(dim, degree, u, at);
    for (int c = 0; c < n; c++, polynomials += size) {
        vec sums[VECTORS] = {{0}};
        /* The smallest terms come first. */
        for (ptrdiff_t k = size - MF_BASIS_PANEL; k >= 0; k -= MF_BASIS_PANEL)
            EACH sums[v] += load(polynomials + k + v * LANES) * load(at + k + v * LANES);
        UNROLL for (int v = 1; v < VECTORS; v++) sums[0] += sums[v];
        values[c] += sum_lanes(sums[0]);
    }
}

static void add_moments(int dim, int degree, const double *u, const double *amounts, int n,
                        double *moments) {
    const ptrdiff_t size = mf_padded_basis_size(dim, degree);
    double at[MF_MOST_BASIS + MF_BASIS_PANEL] __attribute__((aligned(64)));
    basis(dim, degree, u, at);
    for (int c = 0; c < n; c++, moments += size) {
        const double amount = amounts[c];
        for (ptrdiff_t k = 0; amount != 0 && k < size; k += LANES)
            store(moments + k, load(moments + k) + amount * load(at + k));
    }
}

/* Four sums are in flight: of several uses, or else of several rows. */
INLINE void translate_some(int n, const mf_translation *matrix, int dim,
                           const mf_translation_use *uses) {
    const ptrdiff_t size = mf_padded_basis_size(dim, matrix->source_degree);
    const double *row = matrix->entries;
    const int rows = MF_MOST_TRANSLATED / n;
    double moments[n * size];
    UNROLL for (int k = 0; k < n; k++)
        for (ptrdiff_t i = 0; i < size; i += LANES)
            store(moments + k * size + i, load(uses[k].moments + i) * load(uses[k].signs + i));
#define ADD_ROW(r)                                                                                 \
    {                                                                                              \
        __builtin_prefetch(row + 48 * MF_BASIS_PANEL);                                             \
        UNROLL for (int k = 0; k < n; k++)                                                         \
            EACH sums[r * n + k][v] += moments[k * size + i] * load(row + v * LANES);              \
        i++, row += MF_BASIS_PANEL;                                                                \
    }
    for (int p = 0; p < matrix->n_panels; p++) {
        const int height = matrix->heights[p];
        vec sums[MF_MOST_TRANSLATED][VECTORS];
        UNROLL for (int k = 0; k < MF_MOST_TRANSLATED; k++) EACH sums[k][v] = splat(0);
        int i = 0;
        _Pragma("GCC unroll 1") while (i + rows <= height) {
            UNROLL for (int r = 0; r < rows; r++) ADD_ROW(r)
        }
        _Pragma("GCC unroll 1") while (i < height) ADD_ROW(0)
        UNROLL for (int k = 0; k < n; k++) EACH {
            const ptrdiff_t at = p * MF_BASIS_PANEL + v * LANES;
            UNROLL for (int r = 1; r < rows; r++) sums[k][v] += sums[r * n + k][v];
            store(uses[k].polynomial + at,
                  load(uses[k].polynomial + at) + sums[k][v] * load(uses[k].signs + at));
        }
    }
}

static void translate(const mf_translation *matrix, int dim, int n, const mf_translation_use *uses) {
    if (n == 1) translate_some(1, matrix, dim, uses);
    if (n == 2) translate_some(2, matrix, dim, uses);
    if (n == 3) translate_some(3, matrix, dim, uses);
    if (n == 4) translate_some(4, matrix, dim, uses);
}

const mf_chebyshev_ops MF_VARIANT(mf_chebyshev_sums) = {basis, evaluate, add_moments, translate};
