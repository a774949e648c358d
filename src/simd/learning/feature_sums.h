/* Weights on a finite feature map p with K(x, x') = p(x) . p(x'), for the spectral engine.
 * mixfast/_learning/features derives the maps.
 *
 * A kernel term's features are the tensor product of up to three factors. A factor yields a short
 * vector at each x, and where that is a window into a longer axis, the window's place. */
#ifndef MF_FEATURE_SUMS_H
#define MF_FEATURE_SUMS_H

#include <stddef.h>
#include <stdint.h>

#include "isa.h"
#include "gradient_step.h"

/* With z = (x - origin) / length, entry j of a factor is constants[j] times:
 *   MF_TAYLOR     exp(-z^2 / 2) z^j
 *   MF_WINDOW     exp(-z^2 + 2 z spacing (j - (size - 1) / 2)), z now measured from x's cell
 *   MF_MONOMIALS  monomial j: monomial parents[2 j] times x[parents[2 j + 1]] / length */
enum { MF_TAYLOR, MF_WINDOW, MF_MONOMIALS };

/* The last factor's size, and the steps of its window, are multiples of this. */
#define MF_ALIGN 4
/* Samples whose exponentials are taken together, and the doubles that start each recurrence. */
#define MF_BATCH 128
#define MF_RECURRENCE_SIZE 6

typedef struct {
    int kind;
    ptrdiff_t axis;
    ptrdiff_t size;
    double origin, length, amplitude;
    double cell_width, first_cell, spacing;
    /* How far the window moves in the weights from one cell to the next. */
    double cell_stride;
    const double *constants;
    const int32_t *parents;
    /* Where its `recurrences` lie in the scratch array. The entries of two samples follow. */
    ptrdiff_t scratch;
} mf_factor;

/* Entries [first, end) of the last factor, times one entry of each other factor. */
typedef struct {
    int32_t place, entry[2], first, end;
} mf_row;

typedef struct {
    mf_factor factors[3];
    int n_factors;
    const mf_row *rows;
    ptrdiff_t n_rows;
    ptrdiff_t start;
} mf_product;

typedef struct {
    const mf_product *products;
    ptrdiff_t n_products;
    ptrdiff_t dim;
    /* Function c's weights are weights[c * size ...]. */
    ptrdiff_t size;
    int n_functions;
} mf_basis;

/* Function c's value at x[i], before learning it, goes to values[i * n_functions + c]. */
typedef struct {
    void (*learn)(const mf_basis *, double *weights, const double *x, const double *y,
                  const mf_steps *, ptrdiff_t n, double *values, double *scratch);
    void (*evaluate)(const mf_basis *, double *weights, const double *x, ptrdiff_t n,
                     double *values, double *scratch);
    /* Add coefficients[i] p(x[i]) to the one function that `weights` starts with. */
    void (*add)(const mf_basis *, double *weights, const double *x, const double *coefficients,
                ptrdiff_t n, double *scratch);
    /* Write p(x[i]) into rows[i * size ...], which hold zeros. */
    void (*features)(const mf_basis *, const double *x, ptrdiff_t n, double *rows, double *scratch);
    /* Where the rows of one product are counted from, for each of n <= MF_BATCH samples. */
    void (*locate)(const mf_basis *, const mf_product *, const double *x, ptrdiff_t n,
                   ptrdiff_t *places, double *scratch);
    /* mf_rescale for one output, on a multiple of MF_ALIGN weights. Without a mean, b is NULL.
     * Those of a that can no longer matter become 0. Returns whether any of a is left. */
    int (*rescale)(double *a, double *b, ptrdiff_t n, double scale, double weight);
} mf_feature_ops;

MF_DISPATCH(mf_feature_ops, mf_features)

/* Take the steps of a rule's n samples, which are the first of at most MF_BATCH points. */
typedef struct {
    void (*follow)(const mf_basis *, double *weights, const double *points, ptrdiff_t n_points,
                   const mf_rule *, mf_functions, ptrdiff_t n, double *values, double *scratch);
} mf_feature_rule_ops;

MF_DISPATCH(mf_feature_rule_ops, mf_feature_rules)

#endif
