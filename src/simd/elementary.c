/* The elementary functions of whole arrays that elementary.h declares. */
#include "elementary.h"

#include <math.h>

#include "per_step.h"
#include "vec_elementary.h"

/* The vectors that advance together. */
#define GROUP 4

/* pi in three parts; the first two times a whole number up to MAX_REDUCED / pi are exact. */
#define PI_HIGH 0x1.921fb544p+1
#define PI_MIDDLE 0x1.0b4611a6p-33
#define PI_LOW 0x1.3198a2e037073p-68
#define MAX_REDUCED 1e6

INLINE void vsin(int n, vec *x) {
    /* A minimax fit of (sin r - r) / r^3 in r^2, highest power first, to 5e-18 of sin r. */
    static const double series[] = {
        2.7211711382391684e-15, -7.642991112701174e-13, 1.605893969075598e-10,
        -2.505210687248326e-08, 2.7557319211133523e-06, -0.00019841269841209194,
        0.008333333333333194, -0.16666666666666666,
    };
    vec r[GROUP], z[GROUP], sum[GROUP];
    EACH {
        const vec rounded = x[g] * M_1_PI + ROUNDER, k = rounded - ROUNDER;
        const vec rest = ((x[g] - k * PI_HIGH) - k * PI_MIDDLE) - k * PI_LOW;
        r[g] = (vec)((bits)rest ^ (bits)rounded << 63);
    }
    EACH z[g] = r[g] * r[g], sum[g] = splat(series[0]);
    UNROLL for (int j = 1; j < 8; j++) EACH sum[g] = sum[g] * z[g] + series[j];
    EACH x[g] = vmax(vmin(r[g] + r[g] * z[g] * sum[g], splat(1)), splat(-1));
}

/* to[i] = outer * f(inner * from[i]), on whole vectors. */
#define APPLY(f, from, to, size, inner, outer)                                                     \
    for (ptrdiff_t i = 0; i < (size);) {                                                           \
        vec v[GROUP];                                                                              \
        if (i + GROUP * LANES <= (size)) STEP(f, GROUP, from, to, inner, outer)                    \
        else STEP(f, 1, from, to, inner, outer)                                                    \
    }
#define STEP(f, count, from, to, inner, outer)                                                     \
    {                                                                                              \
        const int n = count;                                                                       \
        EACH v[g] = (inner) * load(from + i + g * LANES);                                          \
        f(n, v);                                                                                   \
        EACH store(to + i + g * LANES, (outer) * v[g]);                                            \
        i += n * LANES;                                                                            \
    }

#define MAP(f)                                                                                     \
    static void f##_all(double *x, ptrdiff_t size, double inner, double outer) {                   \
        /* The spare entries could be subnormal, which is slow. */                                 \
        for (ptrdiff_t i = size; i % LANES; i++) x[i] = x[0];                                      \
        APPLY(f, x, x, size, inner, outer)                                                         \
    }

MAP(vlog1p)
MAP(vexp)
MAP(vexpm1)

static void sine_of_vectors(const double *x, ptrdiff_t size, double inner, double *out) {
    APPLY(vsin, x, out, size, inner, 1)
}

static void sine(const double *x, ptrdiff_t n, double inner, double *out) {
    const ptrdiff_t whole = n - n % LANES;
    double last[LANES] = {0};
    for (ptrdiff_t i = whole; i < n; i++) last[i - whole] = x[i];
    sine_of_vectors(x, whole, inner, out);
    sine_of_vectors(last, LANES, inner, last);
    for (ptrdiff_t i = whole; i < n; i++) out[i] = last[i - whole];
    /* The reduction above loses digits for large arguments, so those go to libm. */
    if (MF_VARIANT(mf_per_step).within(x, n, -MAX_REDUCED / inner, MAX_REDUCED / inner)) return;
    for (ptrdiff_t i = 0; i < n; i++)
        if (!(fabs(x[i]) <= MAX_REDUCED / inner)) out[i] = sin(inner * x[i]);
}

static void look_up(const mf_table *shared, const double *x, ptrdiff_t n, double *out) {
    const mf_table table = *shared;
    for (ptrdiff_t i = 0; i < n; i += LANES) store(out + i, table_at(&table, load(x + i)));
}

const mf_elementary_ops MF_VARIANT(mf_elementary) = {
    vlog1p_all, vexp_all, vexpm1_all, sine, look_up,
};
