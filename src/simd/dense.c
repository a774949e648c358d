/* dense.h. A product is formed in tiles, from copied panels of b. Its multiplications are fused by
 * name, since every path must round alike and a compiler fuses only where it likes. */
#include "dense.h"

#include <string.h>

#include "tiles.h"

enum { WIDTH = WIDE * LANES, DEPTH = 128, ROWS_IN_CACHE = 256 };

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Add `count` rows of b, times consecutive entries of a's row, to one row of c. */
INLINE void add_rows(int count, ptrdiff_t m, double sign, const double *a, ptrdiff_t a_column,
                     const double *b, ptrdiff_t b_row, double *restrict c) {
    double factors[8];
    UNROLL for (int p = 0; p < count; p++) factors[p] = sign * a[p * a_column];
    ptrdiff_t j = 0;
    for (; j + LANES <= m; j += LANES) {
        vec sum = load(c + j);
        UNROLL for (int p = 0; p < count; p++)
            sum = vfma(splat(factors[p]), load(b + p * b_row + j), sum);
        store(c + j, sum);
    }
    for (; j < m; j++)
        UNROLL for (int p = 0; p < count; p++)
            c[j] = vfma(splat(factors[p]), splat(b[p * b_row + j]), splat(c[j]))[0];
}

/* Copy sign * b into rows of WIDTH, padded with zeros. */
INLINE void fill_panel(ptrdiff_t depth, ptrdiff_t width, double sign, mf_matrix b, double *panel) {
    if (b.column == 1 && width == WIDTH) {
        for (ptrdiff_t p = 0; p < depth; p++) UNROLL for (int v = 0; v < WIDE; v++) {
            __builtin_prefetch(b.at + p * b.row + WIDTH + v * LANES, 0, 2);
            store(panel + p * WIDTH + v * LANES, sign * load(b.at + p * b.row + v * LANES));
        }
        return;
    }
    if (width < WIDTH) memset(panel, 0, depth * WIDTH * sizeof(double));
    for (ptrdiff_t j = 0; j < width; j++)
        for (ptrdiff_t p = 0; p < depth; p++)
            panel[p * WIDTH + j] = sign * b.at[p * b.row + j * b.column];
}

/* Add a tile's product to rows of c that end within a vector. */
INLINE void add_edge(int rows, ptrdiff_t depth, ptrdiff_t width, const double *a, ptrdiff_t a_row,
                     ptrdiff_t a_column, const double *panel, double *c, ptrdiff_t c_row) {
    double edge[TALL][WIDTH] = {{0}};
    for (int i = 0; i < rows; i++) memcpy(edge[i], c + i * c_row, width * sizeof(double));
    product_tile(1, rows, WIDE, depth, a, a_row, a_column, panel, WIDTH, edge[0], WIDTH);
    for (int i = 0; i < rows; i++) memcpy(c + i * c_row, edge[i], width * sizeof(double));
}

static void add_panel(ptrdiff_t n, ptrdiff_t depth, ptrdiff_t width, mf_matrix a,
                      const double *panel, double *c, ptrdiff_t c_row) {
#define ADD_TILES(columns)                                                                         \
    FOR_TILES(n, product_tile(1, rows, columns, depth, a.at + i * a.row, a.row, a.column, panel,   \
                              WIDTH, c + i * c_row, c_row))
    if (width == WIDTH) ADD_TILES(WIDE)
    else if (width == 2 * LANES) ADD_TILES(2)
    else if (width == LANES) ADD_TILES(1)
    else FOR_TILES(n, add_edge(rows, depth, width, a.at + i * a.row, a.row, a.column, panel,
                               c + i * c_row, c_row))
}

INLINE int is_zero(const double *row) {
    vec sizes = {0};
    UNROLL for (int v = 0; v < WIDE; v++) sizes += vabs(load(row + v * LANES));
    return sum_lanes(sizes) == 0;
}

static void add_product(ptrdiff_t n, ptrdiff_t k, ptrdiff_t m, double sign, mf_matrix a,
                        mf_matrix b, double *c, ptrdiff_t c_row) {
    if (n < TALL && b.column == 1) {
        /* So few rows do not repay a copy of b. */
        for (ptrdiff_t i = 0; i < n; i++, a.at += a.row, c += c_row) {
            ptrdiff_t p = 0;
            for (; p + 8 <= k; p += 8)
                add_rows(8, m, sign, a.at + p * a.column, a.column, b.at + p * b.row, b.row, c);
            for (; p < k; p++)
                add_rows(1, m, sign, a.at + p * a.column, a.column, b.at + p * b.row, b.row, c);
        }
        return;
    }
    double panel[DEPTH * WIDTH] __attribute__((aligned(64)));
    for (ptrdiff_t i = 0; i < n; i += ROWS_IN_CACHE)
        for (ptrdiff_t p = 0; p < k; p += DEPTH)
            for (ptrdiff_t j = 0; j < m; j += WIDTH) {
                const ptrdiff_t depth = least(k - p, DEPTH), width = least(m - j, WIDTH);
                const mf_matrix right = {b.at + p * b.row + j * b.column, b.row, b.column};
                fill_panel(depth, width, sign, right, panel);
                /* A triangular or banded b has rows of zeros at the ends of its panels. */
                ptrdiff_t first = 0, end = depth;
                while (first < end && is_zero(panel + first * WIDTH)) first++;
                while (first < end && is_zero(panel + (end - 1) * WIDTH)) end--;
                if (first == end) continue;
                const mf_matrix left = {a.at + i * a.row + (p + first) * a.column, a.row, a.column};
                add_panel(least(n - i, ROWS_IN_CACHE), end - first, width, left,
                          panel + first * WIDTH, c + i * c_row + j, c_row);
            }
}

/* The sum over i < n of TERM(AT), where AT(p) is entry i of p, or a vector that starts there. */
#define AS_VECTOR(p) load(p + i)
#define AS_SCALAR(p) p[i]
#define RETURN_SUM(TERM)                                                                           \
    do {                                                                                           \
        vec sums[4] = {{0}};                                                                       \
        ptrdiff_t i = 0;                                                                           \
        while (i + 4 * LANES <= n)                                                                 \
            UNROLL for (int v = 0; v < 4; v++, i += LANES) sums[v] += TERM(AS_VECTOR);             \
        for (; i + LANES <= n; i += LANES) sums[0] += TERM(AS_VECTOR);                             \
        double total = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));                       \
        for (; i < n; i++) total += TERM(AS_SCALAR);                                               \
        return total;                                                                              \
    } while (0)

#define PRODUCT(AT) (AT(a) * AT(b))
#define GAP(AT) (scale * (AT(a) - AT(b)))
#define SQUARE(AT) (GAP(AT) * GAP(AT))
#define WEIGHTED_SQUARE(AT) (AT(weights) * SQUARE(AT))

static double dot(const double *a, const double *b, ptrdiff_t n) { RETURN_SUM(PRODUCT); }

static double squared_distance(const double *a, const double *b, const double *weights,
                               double scale, ptrdiff_t n) {
    if (weights) RETURN_SUM(WEIGHTED_SQUARE);
    RETURN_SUM(SQUARE);
}

const mf_dense_ops MF_VARIANT(mf_dense) = {add_product, dot, squared_distance};
