/* Sums of coefficient * K(centre, x) over stored centres.
 *
 * Centres lie in tiles of MF_TILE. A tile has one row for each coordinate, then one row for each
 * of 1 or 2 channels of coefficients. Unused places are zero. */
#ifndef MF_KERNEL_SUMS_H
#define MF_KERNEL_SUMS_H

#include "isa.h"
#include "kernel.h"

#define MF_TILE 32

typedef struct {
    mf_kernel kernel;
    int channels;
    /* Centres summed at a time: whole tiles that fit the first-level cache. Each point's sum is
     * formed panel by panel, so cutting the work at a panel or between points changes no bit. */
    ptrdiff_t panel;
} mf_layout;

typedef struct {
    /* For i < n, add channel c's sum at x[i] to sums[2 i + c]. */
    void (*add_sums)(const mf_layout *, const double *tiles, ptrdiff_t n_centres, const double *x,
                     ptrdiff_t n, double *sums);
    /* K(centre, x) for each centre. `row` has room for whole tiles. */
    void (*fill_row)(const mf_layout *, const double *tiles, ptrdiff_t n_centres, const double *x,
                     double *row);
    /* K(x, x). */
    double (*diagonal)(const mf_kernel *, const double *x);
    /* The name of each kind of term, and then NULL. */
    const char *const *names;
} mf_sum_ops;

MF_DISPATCH(mf_sum_ops, mf_sums)

#endif
