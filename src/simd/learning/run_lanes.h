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

/* The most points of a step, in all of a call's runs. */
#define MF_MOST_RUN_POINTS MF_BATCH

/* Sample i of run r is number i * stride + r of x, of y and, unless it is NULL, of x_next. */
typedef struct {
    const double *x, *y, *x_next;
    ptrdiff_t stride;
    /* With batches or next states, each run's entry is raised to its largest |f(x)|, and |y|. */
    double *largest_f, *largest_y;
} mf_run_samples;

typedef struct {
    /* Learn n samples, by the rule's steps, batch and discount, with a loss that is no callback.
     * Run r has one output, with the weights from r * n_functions * size on. */
    void (*learn)(const mf_basis *, double *weights, int n_runs, const mf_run_samples *,
                  const mf_rule *, ptrdiff_t n, double *scratch);
} mf_run_lane_ops;

MF_DISPATCH(mf_run_lane_ops, mf_run_lanes)

#endif
