/* The derivative in f of each loss of MF_LOSSES, on vectors.
 *
 * A step waits for its derivative, so these are written for latency. f is `scale` times `value`,
 * and the scale is known early. */
#ifndef MF_LOSSES_H
#define MF_LOSSES_H

#include "gradient_step.h"
#include "vec.h"

#define LOSS(name)                                                                                 \
    INLINE vec name##_derivative(__attribute__((unused)) double parameter, vec scale, vec value,   \
                                 vec y)

LOSS(squared) { return MF_SQUARED_DERIVATIVE(scale * value, y); }

LOSS(huber) { return vmax(vmin(scale * value - y, splat(parameter)), splat(-parameter)); }

LOSS(pinball) { return choose((mask)(y < scale * value), splat(1 - parameter), splat(-parameter)); }

/* exp(-f) is 2^k (even + odd) / (even - odd), by the [6/6] Pade approximant. So one division gives
 * both that and the sigmoid. */
LOSS(logistic) {
    const double a = 1 / LOG2_E, b = a * a;
    const vec exponent = vmax(vmin(value * (scale * -LOG2_E), splat(1000)), splat(-1000));
    const vec rounded = exponent + ROUNDER;
#if LANES == 4
    const vec r = exponent - _mm256_round_pd(exponent, _MM_FROUND_TO_NEAREST_INT), s = r * r;
#else
    const vec r = exponent - (rounded - ROUNDER), s = r * r;
#endif
    const vec power = (vec)((bits)splat(1) + ((bits)rounded << 52));
    const vec even = (1 + 5 * b / 44 * s) + (s * s) * (b * b / 792 + b * b * b / 665280 * s);
    const vec odd = a / 2 * r + (s * r) * (a * b / 66 + a * b * b / 15840 * s);
    return (even - odd) / ((power + 1) * even + (power - 1) * odd) - y;
}

LOSS(hinge) {
    const vec sign = 2 * y - 1;
    return keep((mask)(sign * scale * value < 1), -sign);
}

/* A callback gets only the first lane. Out of line, it leaves the registers to the other losses. */
static __attribute__((noinline, cold, unused)) double call_loss(const mf_loss *loss, double scale,
                                                                double value, double y) {
    return loss->callback(loss->object, scale * value, y);
}

/* A hot loop has a copy in which `kind` is the constant MF_LOSS_squared. */
INLINE vec derivative_of(int kind, const mf_loss *loss, vec scale, vec value, vec y) {
#define LOSS_CASE(name)                                                                            \
    if (kind == MF_LOSS_##name) return name##_derivative(loss->parameter, scale, value, y);
    MF_LOSSES(LOSS_CASE)
    return splat(call_loss(loss, scale[0], value[0], y[0]));
}

/* The multiples of K(x, .) that step i of the plain rule adds to A, given y and A(x). */
INLINE vec amounts_of(int kind, const mf_steps *steps, ptrdiff_t i, vec y, vec value) {
    return steps->gain[i] * -derivative_of(kind, &steps->loss, splat(steps->scale[i]), value, y);
}

static __attribute__((noinline, unused)) double any_amount(const mf_steps *steps, ptrdiff_t i,
                                                           double y, double value) {
    return amounts_of(steps->loss.kind, steps, i, splat(y), splat(value))[0];
}

/* For loops with no copy for the squared loss. The others are out of line, and leave it be. */
INLINE double amount_of(const mf_steps *steps, ptrdiff_t i, double y, double value) {
    if (__builtin_expect(steps->loss.kind == MF_LOSS_squared, 1))
        return steps->gain[i] * -MF_SQUARED_DERIVATIVE(steps->scale[i] * value, y);
    return any_amount(steps, i, y, value);
}

#endif
