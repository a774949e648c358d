/* Steps of several runs of one learner, each on samples and weights of its own.
 *
 * One run's step waits for the step before it. Here the runs' steps fill each other's waits, and
 * the exponentials and the amounts of several runs share a vector. */
#ifndef MF_RUN_LANES_H
#define MF_RUN_LANES_H

#include "feature_sums.h"

/* A call takes this many runs, or twice as many. */
#define MF_RUNS 4
/* The basis has only products of one factor, with at most this many features in a step. */
#define MF_MOST_RUN_FEATURES 128

typedef struct {
    /* n steps with the inline loss. Run r has the weights from r * n_functions * size on, and its
     * sample i is number i * stride + r of x and y. */
    void (*learn)(const mf_basis *, double *weights, int n_runs, const double *x, const double *y,
                  ptrdiff_t stride, const mf_steps *, ptrdiff_t n, double *scratch);
} mf_run_lane_ops;

MF_DISPATCH(mf_run_lane_ops, mf_run_lanes)

#endif
