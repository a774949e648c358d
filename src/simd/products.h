/* Products of small matrices, for the recursions of the error's moments. At these sizes a BLAS call
 * would spend much of its time on packing. The length n of a row is a multiple of MF_ROW_UNIT. */
#ifndef MF_PRODUCTS_H
#define MF_PRODUCTS_H

#include <stddef.h>

#include "isa.h"

enum { MF_ROW_UNIT = 8 };

typedef struct {
    /* out[i] = the sum over k < depth of a[i * a_row + k * a_column] b[k], for i < count. The rows
     * of b start b_row apart, and those of out n apart. */
    void (*multiply)(ptrdiff_t count, ptrdiff_t depth, ptrdiff_t n, const double *a,
                     ptrdiff_t a_row, ptrdiff_t a_column, const double *b, ptrdiff_t b_row,
                     double *out);
    /* out[i * out_row + j] = a[i] . b[j], for a_count and b_count contiguous rows. */
    void (*dots)(ptrdiff_t a_count, ptrdiff_t b_count, ptrdiff_t n, const double *a,
                 const double *b, double *out, ptrdiff_t out_row);
    /* The last two work on row i of a matrix at n states at once: each entry of the row and of the
     * vectors is n values. The row has `length` entries. If the matrix is symmetric, they end at
     * the diagonal, and stand for column i too.
     *
     * Adds the row's part of the matrix times v to out. */
    void (*add_product)(const double *row, ptrdiff_t i, ptrdiff_t length, int is_symmetric,
                        ptrdiff_t n, const double *v, double *out);
    /* Sets the row to `kept` times itself plus that of a b', and of b a' if symmetric. */
    void (*add_outer)(double *row, ptrdiff_t i, ptrdiff_t length, int is_symmetric, ptrdiff_t n,
                      double kept, const double *a, const double *b);
} mf_product_ops;

MF_DISPATCH(mf_product_ops, mf_products)

#endif
