/* Dense products whose bits depend on neither threads nor the other rows, unlike those of BLAS. */
#ifndef MF_DENSE_H
#define MF_DENSE_H

#include <stddef.h>

#include "isa.h"

/* Entry (i, j) is at[i * row + j * column]. */
typedef struct {
    const double *at;
    ptrdiff_t row, column;
} mf_matrix;

typedef struct {
    /* Add sign * a b to the n rows of c, which lie `c_row` apart. a is n by k, and b is k by m.
     * Each entry takes its k products in order. */
    void (*add_product)(ptrdiff_t n, ptrdiff_t k, ptrdiff_t m, double sign, mf_matrix a,
                        mf_matrix b, double *c, ptrdiff_t c_row);
    double (*dot)(const double *a, const double *b, ptrdiff_t n);
    /* The sum of weights * (scale * (a - b))^2. NULL stands for weights of 1. */
    double (*squared_distance)(const double *a, const double *b, const double *weights,
                               double scale, ptrdiff_t n);
} mf_dense_ops;

MF_DISPATCH(mf_dense_ops, mf_dense)

#endif
