/* The products that products.h declares. */
#include "products.h"

#include "tiles.h"

#define MULTIPLY_COLUMNS(columns)                                                                  \
    for (; j + columns * LANES <= n; j += columns * LANES)                                         \
        FOR_TILES(count, product_tile(0, rows, columns, depth, a + i * a_row, a_row, a_column,     \
                                      b + j, b_row, out + i * n + j, n))

static void multiply(ptrdiff_t count, ptrdiff_t depth, ptrdiff_t n, const double *a,
                     ptrdiff_t a_row, ptrdiff_t a_column, const double *b, ptrdiff_t b_row,
                     double *out) {
    ptrdiff_t j = 0;
    MULTIPLY_COLUMNS(WIDE) MULTIPLY_COLUMNS(2) MULTIPLY_COLUMNS(1)
}

INLINE void dots_tile(int rows, int columns, ptrdiff_t n, const double *a, const double *b,
                      double *out, ptrdiff_t out_row) {
    vec sums[TALL][WIDE];
    EACH_IN_TILE sums[r][c] = splat(0);
    add_dots(rows, columns, n, a, n, b, n, sums);
    EACH_IN_TILE out[r * out_row + c] = sum_lanes(sums[r][c]);
}

#define DOT_COLUMNS(columns)                                                                       \
    for (; j + columns <= b_count; j += columns)                                                   \
        FOR_TILES(a_count, dots_tile(rows, columns, n, a + i * n, b + j * n,                       \
                                     out + i * out_row + j, out_row))

static void dots(ptrdiff_t a_count, ptrdiff_t b_count, ptrdiff_t n, const double *a,
                 const double *b, double *out, ptrdiff_t out_row) {
    ptrdiff_t j = 0;
    DOT_COLUMNS(WIDE) DOT_COLUMNS(2) DOT_COLUMNS(1)
}

/* The states that the last two functions take at a time, in vectors. */
#define EACH_VECTOR UNROLL for (int s = 0; s < MF_ROW_UNIT / LANES; s++)
#define AT(array, entry) (array + (entry) * n + z + s * LANES)

static void add_product(const double *row, ptrdiff_t i, ptrdiff_t length, int is_symmetric,
                        ptrdiff_t n, const double *v, double *out) {
    for (ptrdiff_t z = 0; z < n; z += MF_ROW_UNIT) {
        vec sum[MF_ROW_UNIT / LANES], v_i[MF_ROW_UNIT / LANES];
        ptrdiff_t j = 0;
        EACH_VECTOR sum[s] = load(AT(out, i));
        if (is_symmetric) {
            EACH_VECTOR v_i[s] = load(AT(v, i));
            for (; j < i; j++) EACH_VECTOR {
                const vec entry = load(AT(row, j));
                sum[s] += entry * load(AT(v, j));
                store(AT(out, j), load(AT(out, j)) + entry * v_i[s]);
            }
        }
        for (; j < length; j++) EACH_VECTOR sum[s] += load(AT(row, j)) * load(AT(v, j));
        EACH_VECTOR store(AT(out, i), sum[s]);
    }
}

static void add_outer(double *row, ptrdiff_t i, ptrdiff_t length, int is_symmetric, ptrdiff_t n,
                      double kept, const double *a, const double *b) {
    for (ptrdiff_t z = 0; z < n; z += MF_ROW_UNIT) {
        vec a_i[MF_ROW_UNIT / LANES], b_i[MF_ROW_UNIT / LANES];
        EACH_VECTOR a_i[s] = load(AT(a, i)), b_i[s] = is_symmetric ? load(AT(b, i)) : splat(0);
        for (ptrdiff_t j = 0; j < length; j++) EACH_VECTOR {
            vec added = a_i[s] * load(AT(b, j));
            if (is_symmetric) added += b_i[s] * load(AT(a, j));
            store(AT(row, j), kept ? kept * load(AT(row, j)) + added : added);
        }
    }
}

const mf_product_ops MF_VARIANT(mf_products) = {multiply, dots, add_product, add_outer};
