/* logarithms.h. Each function has a vector formula for ordinary arguments, and one from libm for
 * those whose results overflow, underflow or are undefined. */
#include "logarithms.h"

#include <math.h>
#include <string.h>

#include "vec_elementary.h"

enum { n = MOST_VECTORS, BLOCK = n * LANES };

INLINE mask within(vec x, double low, double high) { return (mask)(x >= low) & (mask)(x <= high); }

INLINE void vasinh(vec *x) {
    vec size[n], root[n];
    EACH size[g] = vabs(x[g]), root[g] = 1 + vsqrt(1 + x[g] * x[g]);
    EACH size[g] *= size[g] + root[g];
    vlog1p_ratio(n, size, root);
    EACH x[g] = choose((mask)(x[g] < 0), -size[g], size[g]);
}

INLINE void vlog_one_minus_exp(vec *x) {
    vec power[n];
    EACH power[g] = -x[g];
    vexp_both(n, power, x);
    EACH x[g] = -x[g];
    vlog_probability(n, x, power);
}

/* cosh x = 1 + (e^x - 1)^2 / (2 e^x). */
INLINE void vlog_cosh(vec *x) {
    vec power[n];
    EACH power[g] = vabs(x[g]);
    vexp_both(n, power, x);
    EACH x[g] *= x[g] / 2;
    vlog1p_ratio(n, x, power);
}

INLINE void vminus_log(vec *p, const vec *q) {
    vlog_probability(n, p, q);
    EACH p[g] = -p[g];
}

/* `vectors` replaces v by the results. They count where `is_ordinary` holds of the vectors x and y,
 * and elsewhere `scalar` of the doubles x and y does. All entries go through the same instructions,
 * so that no result depends on its place in the array. */
#define FUNCTION(name, vectors, is_ordinary, scalar)                                               \
    static void name##_block(const double *xs, const double *ys, double *out) {                    \
        vec v[n], w[n];                                                                            \
        mask is_done[n], all = ~(mask){0};                                                         \
        EACH {                                                                                     \
            const vec x = v[g] = load(xs + g * LANES), y = w[g] = load(ys + g * LANES);            \
            all &= is_done[g] = is_ordinary, (void)y;                                              \
        }                                                                                          \
        vectors, (void)w;                                                                          \
        EACH store(out + g * LANES, v[g]);                                                         \
        if (sum_lanes(keep(all, splat(1))) == LANES) return;                                       \
        for (int i = 0; i < BLOCK; i++) {                                                          \
            const double x = xs[i], y = ys[i];                                                     \
            if (!is_done[i / LANES][i % LANES]) out[i] = scalar, (void)y;                          \
        }                                                                                          \
    }                                                                                              \
    static void name##_all(const double *x, const double *y, ptrdiff_t size, double *out) {        \
        in_blocks(name##_block, x, y, size, out);                                                  \
    }

__attribute__((noinline)) static void
in_blocks(void (*volatile block)(const double *, const double *, double *), const double *x,
          const double *y, ptrdiff_t size, double *out) {
    for (; size >= BLOCK; size -= BLOCK, x += BLOCK, y += BLOCK, out += BLOCK) block(x, y, out);
    double last[3][BLOCK];
    for (int i = 0; i < BLOCK; i++)
        last[0][i] = i < size ? x[i] : 0.5, last[1][i] = i < size ? y[i] : 0.5;
    block(last[0], last[1], last[2]);
    memcpy(out, last[2], size * sizeof(double));
}

FUNCTION(log1p, vlog1p(n, v), within(vabs(x), 1e-300, 1e300) & (mask)(x > -1), log1p(x))
FUNCTION(expm1, vexpm1(n, v), within(vabs(x), 1e-300, 700), expm1(x))
FUNCTION(asinh, vasinh(v), within(vabs(x), 1e-300, 1e150), asinh(x))
FUNCTION(softplus, vsoftplus(n, v), within(x, -690, 1e300), x > 0 ? x : exp(x))
FUNCTION(log_one_minus_exp, vlog_one_minus_exp(v), within(x, 1e-300, 690),
         x > 1 ? -exp(-x) : log(x))
FUNCTION(log_cosh, vlog_cosh(v), within(vabs(x), 1e-150, 300),
         fabs(x) < 1 ? x * x / 2 : fabs(x) - (LN2_HIGH + LN2_LOW))
FUNCTION(minus_log, vminus_log(v, w), within(x, 1e-300, 1) & within(y, 1e-300, 1),
         x < 0.5 ? -log(x) : -log1p(y > 0.5 ? -0.5 : -y))

const mf_logarithm_ops MF_VARIANT(mf_logarithms) = {
    log1p_all,    expm1_all,     asinh_all, softplus_all, log_one_minus_exp_all,
    log_cosh_all, minus_log_all,
};
