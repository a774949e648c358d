/* What loops over the rows of a matrix share: a step of gradient descent on a linear function, and
 * the fastest order of reading. */
#ifndef MF_ROWS_H
#define MF_ROWS_H

#include "vec.h"

/* One core reads memory half as fast again from several places at once as from one. */
#define MF_STREAMS 4
#define EACH_STREAM UNROLL for (int s = 0; s < MF_STREAMS; s++)

/* If `adds`, w = kept w + amount x. Then returns w . next, from the same pass. */
INLINE double add_and_dot(int adds, double *w, double kept, double amount, const double *x,
                          const double *next, ptrdiff_t dim) {
    vec sums[4] = {{0}};
    double rest = 0;
    ptrdiff_t j = 0;
#define ADD_AND_DOT(sum)                                                                           \
    {                                                                                              \
        vec weight = load(w + j);                                                                  \
        if (adds) store(w + j, weight = kept * weight + amount * load(x + j));                     \
        sum += weight * load(next + j), j += LANES;                                                \
    }
    while (j + 4 * LANES <= dim) UNROLL for (int k = 0; k < 4; k++) ADD_AND_DOT(sums[k])
    UNROLL for (int k = 0; k < 3; k++) if (j + LANES <= dim) ADD_AND_DOT(sums[k])
#undef ADD_AND_DOT
    UNROLL for (int k = 1; k < LANES; k++, j++) if (j < dim) {
        if (adds) w[j] = kept * w[j] + amount * x[j];
        rest += w[j] * next[j];
    }
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest;
}

INLINE double squared_norm(const double *x, ptrdiff_t dim) {
    return add_and_dot(0, (double *)x, 1, 0, x, x, dim);
}

#endif
