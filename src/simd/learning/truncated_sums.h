/* Weights on a truncated tensor basis of an RBF kernel on a box, for the spectral engine.
 * mixfast/_learning/features/truncated_basis.py derives the basis.
 *
 * A table has a row for each partial product of features, and an entry in it for each sample. Row 0
 * is zero, the features of each axis follow, and each later row is the product of two earlier ones.
 * A weight belongs to one row of the table's left range times one of its right range. The right
 * range is cut into panels, and each panel goes with the first few left rows. */
#ifndef MF_TRUNCATED_SUMS_H
#define MF_TRUNCATED_SUMS_H

#include <stddef.h>
#include <stdint.h>

#include "isa.h"
#include "gradient_step.h"

/* The right rows in a panel, and the samples that share one pass over the weights. */
#define MF_PANEL 8
#define MF_GROUP 8
#define MF_MOST_SERIES_TERMS 64

/* Feature j is the sum over k of coefficients[k * stride + j] T_(2k + j % 2)((x - origin) / half),
 * where stride is `size` rounded up to whole panels. The axis takes `stride` rows of the table. */
typedef struct {
    double origin, half, length;
    ptrdiff_t size, n_terms;
    const double *coefficients;
} mf_axis;

/* The features of one kernel term. */
typedef struct {
    const mf_axis *axes;
    /* The two rows whose product is each later row, and each panel's number of left rows. */
    const int32_t *pairs, *heights;
    ptrdiff_t n_pairs, n_panels, left, right;
    /* The root of the amplitude, by which each feature is multiplied. */
    double root;
    /* Where its weights start, panel after panel, and where its table does. */
    ptrdiff_t start, scratch;
} mf_truncated_tensor;

typedef struct {
    const mf_truncated_tensor *terms;
    ptrdiff_t n_terms, dim;
    /* Function c's weights are weights[c * size ...]. */
    ptrdiff_t size;
    int n_functions;
} mf_truncated_basis;

typedef struct {
    /* Function c's value at x[i], before learning it, goes to values[i * n_functions + c]. */
    void (*learn)(const mf_truncated_basis *, double *weights, const double *x, const double *y,
                  const mf_steps *, ptrdiff_t n, double *values, double *scratch);
    /* Add function c's value at x[i] to values[i * n_functions + c]. */
    void (*evaluate)(const mf_truncated_basis *, double *weights, const double *x, ptrdiff_t n,
                     double *values, double *scratch);
    /* The same for one point. It is quicker, but rounds differently. */
    void (*evaluate_point)(const mf_truncated_basis *, double *weights, const double *x,
                           double *values, double *scratch);
    /* Add coefficients[i] p(x[i]) to the one function that `weights` starts with. */
    void (*add)(const mf_truncated_basis *, double *weights, const double *x,
                const double *coefficients, ptrdiff_t n, double *scratch);
    /* Write p(x[i]) into rows[i * size ...]. */
    void (*features)(const mf_truncated_basis *, const double *x, ptrdiff_t n, double *rows,
                     double *scratch);
    /* Take the steps of a rule's n samples, which are the first of at most MF_GROUP points. */
    void (*follow)(const mf_truncated_basis *, double *weights, const double *points,
                   ptrdiff_t n_points, const mf_rule *, mf_functions, ptrdiff_t n, double *values,
                   double *scratch);
} mf_truncated_ops;

MF_DISPATCH(mf_truncated_ops, mf_truncated_sums)

#endif
