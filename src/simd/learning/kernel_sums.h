/* Sums of coefficient * K(centre, x) over stored centres, for the direct engine and KernelRLS.
 *
 * Centres lie in tiles of MF_TILE. A tile has one row for each coordinate, and then one row of
 * coefficients for each function. Unused places are zero. */
#ifndef MF_KERNEL_SUMS_H
#define MF_KERNEL_SUMS_H

#include <stddef.h>

#include "isa.h"

/* A kernel is a sum of terms. kernel_values.h has their functions. */
typedef struct {
    /* The function's place in MF_KERNELS. The other fields are its parameters. */
    int kind;
    int degree;
    double coef0;
    double amplitude;
    /* At distance r, RBF decays as exp(-rate r^2) and Matern as exp(-rate r). */
    double rate;
    /* A factor for each coordinate's difference, or NULL if all are 1. */
    const double *stretch;
    /* Of a polynomial of this `degree`, lowest power first. */
    const double *coefficients;
} mf_term;

typedef struct {
    const mf_term *terms;
    ptrdiff_t n_terms;
    ptrdiff_t dim;
} mf_kernel;

/* Decay past exp(-MF_FAR) counts as zero, which keeps slow subnormal numbers out of the sums. */
#define MF_FAR 500.0

#define MF_TILE 32
#define MF_GROUPS_AHEAD 12

typedef struct {
    mf_kernel kernel;
    int n_functions;
    /* Centres summed at a time: whole tiles that fit the first-level cache. Each point's sum is
     * formed panel by panel, so cutting the work at a panel or between points changes no bit. */
    ptrdiff_t panel;
} mf_layout;

typedef struct {
    /* For i < n, add function c's value at x[i] to values[i * n_functions + c]. */
    void (*add_sums)(const mf_layout *, const double *tiles, ptrdiff_t n_centres, const double *x,
                     ptrdiff_t n, double *values);
    /* The same at one point, for a list of groups of centres, each within some tile. The list must
     * have MF_GROUPS_AHEAD more entries, which are only fetched into the cache. */
    void (*add_scattered)(const mf_layout *, const double *const *groups, ptrdiff_t n_groups,
                          const double *x, double *values);
    /* K(centre, x) for each centre. `row` has room for whole tiles. */
    void (*fill_row)(const mf_layout *, const double *tiles, ptrdiff_t n_centres, const double *x,
                     double *row);
    /* K(x, x). */
    double (*diagonal)(const mf_kernel *, const double *x);
    /* The name of each kind of term, and then NULL. */
    const char *const *names;
    /* The centres in a group. It divides MF_TILE. */
    int group;
} mf_sum_ops;

MF_DISPATCH(mf_sum_ops, mf_sums)

#endif
