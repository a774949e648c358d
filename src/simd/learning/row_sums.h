/* Weights on dense rows of features, which are given or come from a table. See rows.pyx. */
#ifndef MF_ROW_SUMS_H
#define MF_ROW_SUMS_H

#include <stdint.h>

#include "gradient_step.h"
#include "isa.h"

/* So many finite numbers must follow the last row. A table's rows are made of strips. */
enum { MF_ROW_PADDING = 8, MF_STRIP = 16 };

/* A row has `width` features. So many weights of each function are padded with 0 to `stride`. */
typedef struct {
    double *at;
    ptrdiff_t width, stride;
    int n_functions;
} mf_weights;

/* Polynomials on equal panels, in a variable that runs from -1 to 1 on each. A panel has, for each
 * strip of features in turn, degree + 1 rows of coefficients, highest power first. */
typedef struct {
    const double *coefficients;
    const int64_t *degrees;
    ptrdiff_t n_strips, n_panels, panel_size;
    double low, panels_per_unit;
} mf_feature_table;

typedef struct {
    void (*evaluate)(const mf_weights *, const double *row, double *values);
    void (*add)(const mf_weights *, const double *row, const double *amounts);
    /* Take n steps, and write the functions' values before each. */
    void (*learn)(const mf_weights *, const double *rows, const double *y, const mf_steps *,
                  ptrdiff_t n, double *values);
    /* The same at the points x. `scratch` holds two rows. */
    void (*learn_tabulated)(const mf_weights *, const mf_feature_table *, const double *x,
                            const double *y, const mf_steps *, ptrdiff_t n, double *values,
                            double *scratch);
    void (*look_up)(const mf_feature_table *, double x, double *row);
    /* Write the squared length of each of n rows. */
    void (*square)(const double *rows, ptrdiff_t width, ptrdiff_t n, double *squares);
} mf_row_ops;

MF_DISPATCH(mf_row_ops, mf_row_sums)

#endif
