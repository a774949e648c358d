/* What a gradient step, f <- (1 - gamma lam) f - gamma loss'(f(x), y) K(x, .), adds to a store.
 *
 * The plain rule has one output and one sample in a step. A store may take its `mf_steps` in a
 * fused loop, with `amount_of` from losses.h. An `mf_rule` may also have several outputs, batches
 * and temporal differences. Its one loop is `follow_rule` of rule_loop.h. */
#ifndef MF_GRADIENT_STEP_H
#define MF_GRADIENT_STEP_H

#include "isa.h"
#include "scaling.h"

/* Each has a function of this name in losses.h, and a class in mixfast/_learning/losses.py. */
#define MF_LOSSES(X) X(squared) X(huber) X(pinball) X(logistic) X(hinge)

#define MF_LOSS_KIND(name) MF_LOSS_##name,
enum { MF_LOSSES(MF_LOSS_KIND) MF_LOSS_CALLBACK };
#define MF_LOSS_NAME(name) #name " "
#define MF_LOSS_NAMES MF_LOSSES(MF_LOSS_NAME)

/* A loss of the list with its parameter, or else a callback for the derivative. */
typedef struct {
    int kind;
    double parameter;
    double (*callback)(void *object, double f, double y);
    void *object;
} mf_loss;

/* The two negations cancel exactly, so that a residual of 0 adds +0 and not -0. */
#define MF_SQUARED_DERIVATIVE(f, y) (-((y) - (f)))

/* For each step of a block: the scale and weight before it, and gamma over the scale after it. */
typedef struct {
    const double *scale, *weight, *gain;
    mf_loss loss;
} mf_steps;

static inline mf_steps mf_steps_from(mf_steps steps, ptrdiff_t first) {
    return (mf_steps){steps.scale + first, steps.weight + first, steps.gain + first, steps.loss};
}

/* A rule's samples are the first of its points. Any others are next states. */
typedef struct {
    /* Each step takes `batch` samples. */
    mf_steps steps;
    ptrdiff_t batch;
    /* Sample i has its outputs at y + i * y_stride, and the weight sample_weights[i], or else 1. */
    const double *y, *sample_weights;
    ptrdiff_t y_stride;
    /* Unless this is NULL, the discounted f at the point next[i] > i is added to those outputs. */
    const int *next;
    double discount;
    /* Those discounted values are also written here, for each sample and output. */
    double *discounted;
    /* For each sample and output, the weighted derivative. If `are_known`, they are given. */
    double *derivatives;
    int are_known;
} mf_rule;

/* Write the values at a point of at least the first n functions. Or add amounts[c] K(point, .) to
 * each function c, of all n. */
typedef void mf_evaluate(void *context, ptrdiff_t point, int n, double *values);
typedef void mf_add(void *context, ptrdiff_t point, int n, const double *amounts);

typedef struct {
    /* `follow_rule`, for a store that has no loop of its own. */
    void (*follow)(const mf_rule *, mf_functions, ptrdiff_t n, double *values, void *context,
                   mf_evaluate *, mf_add *);
    /* Turn the values before n samples into predictions. Each step has a factor: its scale, or with
     * n_iterates > 0 in the mean before the first step, its weight. */
    void (*predict)(mf_functions, ptrdiff_t batch, const double *values, ptrdiff_t n,
                    const double *factors, ptrdiff_t n_iterates, double *out);
    double (*derivative)(const mf_loss *, double f, double y);
} mf_rule_ops;

MF_DISPATCH(mf_rule_ops, mf_rules)

#endif
