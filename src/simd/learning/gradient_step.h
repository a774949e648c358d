/* What a gradient step, f <- (1 - gamma lam) f - gamma loss'(f(x), y) K(x, .), adds to a store.
 *
 * Every store learns through `mf_amount`: in a fused loop of its own, or else in the general loop
 * of src/mixfast/_core/learning/gradient_step.pyx.
 *
 * There is one output, so A is function 0, and B, if there is one, is function 1. */
#ifndef MF_GRADIENT_STEP_H
#define MF_GRADIENT_STEP_H

#include "scaling.h"

/* A `Loss` of loss.pyx, as a callback. Without a `derivative` it is the squared loss, inlined. */
typedef struct {
    double (*derivative)(void *object, double f, double y);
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

static inline int mf_loss_is_inline(const mf_steps *steps) { return !steps->loss.derivative; }

/* `mf_amount` for the inline loss. As a macro it also takes a vector. */
#define MF_INLINE_AMOUNT(steps, i, y, value)                                                       \
    ((steps)->gain[i] * -MF_SQUARED_DERIVATIVE((steps)->scale[i] * (value), y))

/* Out of line, or its product would be shared with the squared loss, which then could not fuse it
 * into a multiply-add. */
static __attribute__((noinline, unused)) double mf_call_loss(mf_loss loss, double scale,
                                                             double value, double y) {
    return loss.derivative(loss.object, scale * value, y);
}

/* The multiple of K(x, .) that step i adds to A, given y and A(x). */
static inline double mf_amount(const mf_steps *steps, ptrdiff_t i, double y, double value) {
    if (__builtin_expect(mf_loss_is_inline(steps), 1)) return MF_INLINE_AMOUNT(steps, i, y, value);
    return steps->gain[i] * -mf_call_loss(steps->loss, steps->scale[i], value, y);
}

#endif
