/* Tiles of a matrix product, whose sums stay in registers. `rows` and `columns` are known at
 * compile time. Each sum takes its terms in order, so no bit depends on the tile's shape. */
#ifndef MF_TILES_H
#define MF_TILES_H

#include "vec.h"

/* Twelve sums and their operands fill the sixteen registers of AVX2. */
enum { TALL = 4, WIDE = 3 };

#define EACH_IN_TILE                                                                               \
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int c = 0; c < columns; c++)

/* Runs `tile` on each of `count` rows, with a constant number of `rows` from i on. */
#define FOR_TILES(count, tile)                                                                     \
    {                                                                                              \
        ptrdiff_t i = 0;                                                                           \
        for (const int rows = TALL; i + rows <= (count); i += rows) tile;                          \
        for (const int rows = 2; i + rows <= (count); i += rows) tile;                             \
        for (const int rows = 1; i + rows <= (count); i += rows) tile;                             \
    }

/* out = a b, or out += a b if `adds`. A row of b or of out has `columns` vectors. */
INLINE void product_tile(int adds, int rows, int columns, ptrdiff_t depth, const double *a,
                         ptrdiff_t a_row, ptrdiff_t a_column, const double *b, ptrdiff_t b_row,
                         double *out, ptrdiff_t out_row) {
    vec sums[TALL][WIDE];
    EACH_IN_TILE sums[r][c] = adds ? load(out + r * out_row + c * LANES) : splat(0);
    for (ptrdiff_t k = 0; k < depth; k++, a += a_column, b += b_row)
        EACH_IN_TILE sums[r][c] = vfma(splat(a[r * a_row]), load(b + c * LANES), sums[r][c]);
    EACH_IN_TILE store(out + r * out_row + c * LANES, sums[r][c]);
}

/* Add to sums[r][c] the products of row r of a with row c of b, over n entries, in whole vectors. */
INLINE void add_dots(int rows, int columns, ptrdiff_t n, const double *a, ptrdiff_t a_row,
                     const double *b, ptrdiff_t b_row, vec sums[TALL][WIDE]) {
    for (ptrdiff_t k = 0; k < n; k += LANES)
        EACH_IN_TILE sums[r][c] += load(a + r * a_row + k) * load(b + c * b_row + k);
}

#endif
