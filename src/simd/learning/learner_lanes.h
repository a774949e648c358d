/* Steps of several learners on the same samples, each in a vector lane of its own.
 *
 * The samples come as dense rows of features, so any basis will do. A few samples are evaluated on
 * the same weights, and then added in one pass; what each adds at the later ones comes from their
 * inner products. Both passes are then matrix products, limited by arithmetic and not by memory. */
#ifndef MF_LEARNER_LANES_H
#define MF_LEARNER_LANES_H

#include <stddef.h>

#include "gradient_step.h"
#include "isa.h"

/* The learners in a panel, and the samples in a pass. */
#define MF_LEARNERS 8
#define MF_PASS 4
/* The most samples in a call. */
#define MF_MOST_ROWS 64

/* One step's numbers from an `mf_steps`, for each learner of a panel. */
typedef struct {
    double scale[MF_LEARNERS], gain[MF_LEARNERS], weight[MF_LEARNERS];
} mf_panel_step;

/* Weight j of function c of learner l is weights[(c * size + j) * MF_LEARNERS + l] in each panel.
 * The weights and the steps of the next panel are the given number of entries further on. */
typedef struct {
    double *weights;
    const mf_panel_step *steps;
    ptrdiff_t n_panels, weights_stride, steps_stride, size;
    int n_functions;
    /* All the learners have this loss, which is no callback. */
    mf_loss loss;
} mf_panels;

typedef struct {
    /* Gather n steps of each of a panel's learners. Only B needs the weights. */
    void (*gather)(const mf_steps *of, int n_functions, ptrdiff_t n, mf_panel_step *out);
    /* n steps of the plain rule. Rows of zeros, with finite y and steps, fill the last pass. */
    void (*learn)(const mf_panels *, const double *rows, const double *y, ptrdiff_t n);
} mf_learner_lane_ops;

MF_DISPATCH(mf_learner_lane_ops, mf_learner_lanes)

#endif
