/* The step of each copula family, on n vectors of paths. copula_steps.c runs them.
 *
 * A chain is sequential, so a family keeps its recursion short by running it in a latent variable.
 * It has four functions, which work in place:
 *
 * - `innovate` turns the uniforms in e->a, and in e->b if it takes two, into an innovation;
 * - `enter` turns a state (x->a, x->b) = (u, 1 - u) into the latent variable;
 * - `next` advances the latent variable by an innovation;
 * - `leave` turns it back into (u, 1 - u), each to full relative accuracy.
 *
 * No lane's result may depend on another lane. */
#ifndef MF_COPULA_FAMILIES_H
#define MF_COPULA_FAMILIES_H

#include <math.h>

#include "copula_steps.h"
#include "vec_elementary.h"

typedef struct {
    vec a[MOST_VECTORS], b[MOST_VECTORS], c[MOST_VECTORS];
} vectors;

#define PARAMETERS __attribute__((unused)) const mf_copula *k, __attribute__((unused)) int n
#define INNOVATE(family) INLINE void family##_innovate(PARAMETERS, vectors *e)
#define ENTER(family) INLINE void family##_enter(PARAMETERS, vectors *x)
#define NEXT(family) INLINE void family##_next(PARAMETERS, vectors *x, const vectors *e)
#define LEAVE(family) INLINE void family##_leave(PARAMETERS, vectors *x)

/* A chain with tail dependence would never leave 0 or 1, so states stay this far from them. */
#define TINY 1e-300
#define MINUS_LOG_TINY 690.7755278982137

#define ANY_ABOVE(v, bound) LANE_BITS(v, >, _CMP_GT_OQ, bound)
#define ANY_BELOW(v, bound) LANE_BITS(v, <, _CMP_LT_OQ, bound)
#define RARELY(condition) __builtin_expect((condition) != 0, 0)

INLINE vec with_sign_of(vec sign, vec size) { return (vec)((mask)size | ((mask)sign & INT64_MIN)); }

/* State g becomes (p, 1 - p), or (1 - p, p) in the lanes of `flipped`. */
INLINE void set_state(vectors *x, int g, mask flipped, vec p) {
    x->a[g] = choose(flipped, 1 - p, p), x->b[g] = choose(flipped, p, 1 - p);
}

/* Only the smaller of p and q is used, so that rounding cannot pull their sum from 1. */
INLINE void set_smaller_side(vectors *x, int g, vec p, vec q) {
    set_state(x, g, (mask)(p >= q), vmin(p, q));
}

INLINE void flip(int n, vectors *x) {
    EACH {
        const vec p = x->a[g];
        x->a[g] = x->b[g], x->b[g] = p;
    }
}

/* The state whose logarithm is x->a. */
INLINE void from_logarithm(int n, vectors *x) {
    vexp_both(n, x->a, x->b);
    EACH x->b[g] = -x->b[g];
}

/* A number that might overflow is held as a e^b. While b > 0, |a| is so large that 1 + |a| rounds
 * to |a|. This restores that after a step, which changes a by less than a factor of 1e17. */
INLINE void rescale(int n, vectors *x) {
    EACH {
        const vec size = vabs(x->a[g]);
        if (!RARELY(ANY_ABOVE(size, 1e150) | (ANY_ABOVE(x->b[g], 0) & ANY_BELOW(size, 1e30))))
            continue;
        const vec down = keep((mask)(size < 1e30), vmin(x->b[g], splat(100)));
        vec change = choose((mask)(size > 1e150), splat(-100), down);
        x->b[g] -= change;
        vexp(1, &change);
        x->a[g] *= change;
    }
}

/* Split the exponent in x->a into at most 200, and the b of `rescale`. */
INLINE void split_exponent(int n, vectors *x) {
    EACH x->b[g] = vmax(x->a[g] - 200, splat(0)), x->a[g] = vmin(x->a[g], splat(200));
}

/* A family without a latent variable. Its innovation is the level (p, 1 - p), and `next` is hinv. */
#define STEPS_BY_HINV(family)                                                                      \
    INNOVATE(family) { EACH e->b[g] = 1 - e->a[g]; }                                               \
    ENTER(family) { (void)x; }                                                                     \
    LEAVE(family) { (void)x; }                                                                     \
    NEXT(family)

STEPS_BY_HINV(independence) { EACH x->a[g] = e->a[g], x->b[g] = e->b[g]; }

/* Gaussian: the next score is theta * score + a * shock, with theta = rho and a = sqrt(1 - rho^2).
 * mixfast/_dependence/copulas/scores.py defines the scores and their tables. */

INLINE void to_scores(const mf_table *score_at_hazard, int n, vec *p, const vec *q) {
    vec logarithm[MOST_VECTORS];
    EACH logarithm[g] = 2 * vmin(p[g], q[g]);
    vlog(n, logarithm);
    EACH p[g] = with_sign_of(p[g] - q[g], vabs(table_at(score_at_hazard, logarithm[g])));
}

INLINE void to_shocks(const mf_copula *k, int n, vectors *e) {
    EACH e->b[g] = 1 - e->a[g];
    to_scores(&k->shock_at_hazard, n, e->a, e->b);
}

INNOVATE(gaussian) {
    to_shocks(k, n, e);
    EACH e->a[g] *= k->a;
}
ENTER(gaussian) { to_scores(&k->score_at_hazard, n, x->a, x->b); }
NEXT(gaussian) { EACH x->a[g] = vfma(x->a[g], splat(k->theta), e->a[g]); }
LEAVE(gaussian) {
    vec tail[MOST_VECTORS];
    EACH tail[g] = -table_at(&k->hazard_at_score, x->a[g]);
    vexp(n, tail);
    EACH set_state(x, g, (mask)(x->a[g] >= 0), 0.5 * tail[g]);
}

/* Student t: in angles, sinh(next) = theta sinh(angle) + a cosh(angle) sinh(shock). A score is b
 * times its angle, and a shock's is c times. The latent variable is sinh(angle), rescaled. */

INLINE void vsinh(int n, vec *x) {
    vec power[MOST_VECTORS], rise[MOST_VECTORS];
    EACH power[g] = vabs(x[g]);
    vexp_both(n, power, rise);
    EACH x[g] = with_sign_of(x[g], 0.5 * (rise[g] + rise[g] / power[g]));
}

INNOVATE(student_t) {
    to_shocks(k, n, e);
    EACH e->a[g] *= 1 / k->c;
    vsinh(n, e->a);
    EACH e->a[g] *= k->a;
}
ENTER(student_t) {
    gaussian_enter(k, n, x);
    EACH x->c[g] = x->a[g], x->a[g] = vabs(x->a[g]) * (1 / k->b);
    split_exponent(n, x);
    EACH x->a[g] = with_sign_of(x->c[g], x->a[g]);
    vsinh(n, x->a);
}
NEXT(student_t) {
    EACH x->a[g] = vfma(vsqrt(vfma(x->a[g], x->a[g], splat(1))), e->a[g], k->theta * x->a[g]);
    rescale(n, x);
}
LEAVE(student_t) {
    EACH {
        const vec square = x->a[g] * x->a[g];
        x->c[g] = vabs(x->a[g]) + square / (1 + vsqrt(1 + square));
    }
    vlog1p(n, x->c);
    EACH x->a[g] = with_sign_of(x->a[g], (x->c[g] + x->b[g]) * k->b);
    gaussian_leave(k, n, x);
}

/* Clayton: for x = u^-theta - 1, rescaled, the next x is (1 + x) times a random factor. */

INNOVATE(clayton) {
    vlog(n, e->a);
    EACH e->a[g] *= -k->theta / (1 + k->theta);
    vexpm1(n, e->a);
}
ENTER(clayton) {
    vlog_probability(n, x->a, x->b);
    EACH x->a[g] *= -k->theta;
    split_exponent(n, x);
    vexpm1(n, x->a);
}
NEXT(clayton) {
    EACH x->a[g] = vfma(x->a[g], e->a[g], e->a[g]);
    rescale(n, x);
}
LEAVE(clayton) {
    vlog1p(n, x->a);
    EACH x->a[g] = (x->a[g] + x->b[g]) * (-1 / k->theta);
    from_logarithm(n, x);
}

/* For theta < 0, w = u^-theta is a probability, and a step moves a random share of it to 1 - w and
 * then swaps the two. The latent variable is (w, 1 - w). */

INLINE void raise_to(double exponent, int n, vectors *x) {
    vlog_probability(n, x->a, x->b);
    EACH x->a[g] *= exponent;
    from_logarithm(n, x);
}

INNOVATE(negative_clayton) {
    EACH e->b[g] = 1 - e->a[g];
    raise_to(-k->theta / (1 + k->theta), n, e);
}
ENTER(negative_clayton) { raise_to(-k->theta, n, x); }
NEXT(negative_clayton) {
    EACH {
        const vec w = x->a[g];
        x->a[g] = vfma(w, e->a[g], x->b[g]), x->b[g] = w * e->b[g];
    }
}
LEAVE(negative_clayton) { raise_to(-1 / k->theta, n, x); }

/* Frank: with theta = |theta| <= 300, a = expm1(theta) and w = expm1(theta u), the latent variable
 * is any multiple of (w, a - w). A step is linear in it, and waits for no division. */

/* Multiplying by a power of 2 is exact, so it does not matter which lane asks for it. */
INLINE void normalise(int n, vectors *x, const vec *sum, int out_of_range) {
    if (!RARELY(out_of_range)) return;
    EACH {
        const vec scale = (vec)((2046 - ((bits)sum[g] >> 52)) << 52);
        x->a[g] *= scale, x->b[g] *= scale;
    }
}

INNOVATE(frank) { independence_innovate(k, n, e); }
ENTER(frank) {
    EACH x->a[g] *= k->theta;
    vexpm1(n, x->a);
    EACH x->b[g] = k->a - x->a[g];
}
NEXT(frank) {
    vec sum[MOST_VECTORS];
    int small = 0;
    EACH {
        sum[g] = x->a[g] + x->b[g], small |= ANY_BELOW(sum[g], 1e-100);
        x->a[g] = e->a[g] * vfma(x->b[g], splat(1 / (1 + k->a)), x->a[g]);
        x->b[g] = e->b[g] * sum[g];
    }
    normalise(n, x, sum, small);
}
LEAVE(frank) {
    vec below[MOST_VECTORS];
    EACH {
        const vec a = x->a[g], b = x->b[g];
        x->a[g] = k->a * a, x->c[g] = a + b;
        x->b[g] = k->a * b, below[g] = vfma(a, splat(1 + k->a), b);
    }
    vlog1p_ratio(n, x->a, x->c), vlog1p_ratio(n, x->b, below);
    EACH x->a[g] *= 1 / k->theta, x->b[g] *= 1 / k->theta;
}

#define negative_frank_innovate frank_innovate
#define negative_frank_enter frank_enter
#define negative_frank_leave frank_leave
NEXT(negative_frank) {
    vec sum[MOST_VECTORS];
    int out_of_range = 0;
    EACH {
        const vec a = x->a[g];
        x->a[g] = e->a[g] * (a + x->b[g]), x->b[g] = e->b[g] * vfma(a, splat(1 + k->a), x->b[g]);
        sum[g] = x->a[g] + x->b[g];
        out_of_range |= ANY_BELOW(sum[g], 1e-100) | ANY_ABOVE(sum[g], 1e100);
    }
    normalise(n, x, sum, out_of_range);
}

/* For |theta| > 300 that variable could overflow, but e^(-|theta| / 2) is negligible. In the half
 * where v is small, |theta| v is then the softplus of |theta| u plus a logistic variable. */

INNOVATE(strong_frank) {
    EACH e->a[g] /= 1 - e->a[g];
    vlog(n, e->a);
}
#define strong_frank_enter independence_enter
#define strong_frank_leave independence_leave
NEXT(strong_frank) {
    const double size = fabs(k->theta);
    mask upper[MOST_VECTORS];
    if (k->theta < 0) flip(n, x);
    EACH {
        const vec from_zero = vfma(x->a[g], splat(size), e->a[g]);
        const vec from_one = vfma(x->b[g], splat(size), -e->a[g]);
        upper[g] = (mask)(from_zero > from_one), x->c[g] = vmin(from_zero, from_one);
    }
    vsoftplus(n, x->c);
    EACH set_state(x, g, upper[g], x->c[g] * (1 / size));
}

/* Gumbel: with x = -log u and z = log(log C(u, v) / log u), -log h = x expm1(z) + (theta - 1) z.
 * Each term is a cumulative hazard in z, so z is the earlier of two arrival times, and no root is
 * needed. The next x is x e^z (1 - e^(-theta z))^(1 / theta). */

INLINE void gumbel_root(const mf_copula *k, int n, vec *z) {
    EACH z[g] *= -k->theta;
    vexpm1(n, z);
    EACH z[g] = -z[g];
    vlog(n, z);
    EACH z[g] *= 1 / k->theta;
    vexp(n, z);
}

/* The first hazard's level; and of the second arrival, expm1(z) and the factor of x. */
INNOVATE(gumbel) {
    vec power[MOST_VECTORS];
    vlog(n, e->a);
    vlog(n, e->b);
    EACH e->a[g] = -e->a[g], e->c[g] = power[g] = e->b[g] * (-1 / (k->theta - 1));
    vexp_both(n, power, e->b);
    gumbel_root(k, n, e->c);
    EACH e->c[g] *= power[g];
}
ENTER(gumbel) {
    vlog_probability(n, x->a, x->b);
    EACH x->a[g] = -x->a[g];
}
NEXT(gumbel) {
    vec lead[MOST_VECTORS], root[MOST_VECTORS];
    int any_first = 0;
    EACH {
        lead[g] = vfma(x->a[g], e->b[g], -e->a[g]), any_first |= ANY_ABOVE(lead[g], 0);
        root[g] = e->a[g] / x->a[g];
    }
    if (any_first) {
        vlog1p(n, root);
        gumbel_root(k, n, root);
        EACH x->a[g] = choose((mask)(lead[g] > 0), (x->a[g] + e->a[g]) * root[g], x->a[g] * e->c[g]);
    } else {
        EACH x->a[g] *= e->c[g];
    }
    EACH x->a[g] = vmax(x->a[g], splat(TINY));
}
LEAVE(gumbel) {
    EACH x->a[g] = -x->a[g];
    from_logarithm(n, x);
}

/* Joe: with x = -theta log(1 - u), a = 1 - 1 / theta and y the logit of (1 - v)^theta,
 * -log h = softplus(y) / theta + a softplus(y + x). So y is the earlier of two arrival times. */

/* A uniform becomes the y at which softplus(y) / rate is its hazard. */
INLINE void arrival(double rate, int n, vec *y) {
    vec rest[MOST_VECTORS];
    vlog(n, y);
    EACH rest[g] = y[g] *= rate;
    vexpm1(n, rest);
    EACH rest[g] = -rest[g];
    vlog(n, rest);
    EACH y[g] = rest[g] - y[g];
}

INNOVATE(joe) { arrival(k->theta, n, e->a), arrival(1 / k->a, n, e->b); }
ENTER(joe) {
    vlog_probability(n, x->b, x->a);
    EACH x->a[g] = x->b[g] * -k->theta;
}
NEXT(joe) {
    EACH x->a[g] = vmin(vmax(-e->a[g], x->a[g] - e->b[g]), splat(MINUS_LOG_TINY * k->theta));
    vsoftplus(n, x->a);
}
LEAVE(joe) {
    EACH x->a[g] *= -1 / k->theta;
    from_logarithm(n, x);
    flip(n, x);
}

/* Marshall-Olkin, with c = log(1 - a), in logarithms. The state itself is carried, so that on the
 * diagonal, where a = b, it repeats exactly. */

INNOVATE(marshall_olkin) { vlog(n, e->a); }
#define marshall_olkin_enter independence_enter
#define marshall_olkin_leave independence_leave
NEXT(marshall_olkin) {
    vectors v;
    mask stays[MOST_VECTORS];
    EACH v.a[g] = vmax(x->a[g], splat(TINY)), v.b[g] = vmax(x->b[g], splat(TINY));
    vlog_probability(n, v.a, v.b);
    EACH {
        const vec atom = v.a[g] * (k->a / k->b), above = e->a[g] * (1 / (1 - k->b));
        const vec below = vfma(v.a[g], splat(k->a), e->a[g] - k->c);
        v.a[g] = vmax(above, vmin(below, atom)), stays[g] = (mask)(v.a[g] == atom);
    }
    from_logarithm(n, &v);
    EACH {
        const mask same = k->a == k->b ? stays[g] : (mask){0};
        x->a[g] = choose(same, x->a[g], v.a[g]), x->b[g] = choose(same, x->b[g], v.b[g]);
    }
}

/* The families whose hinv is the root of a quadratic, or piecewise linear. */

STEPS_BY_HINV(fgm) {
    EACH {
        /* The density runs linearly from `left` at v = 0 to `right` at v = 1. */
        const vec u = x->a[g], not_u = x->b[g], p = e->a[g], q = e->b[g];
        const vec left = vfma(not_u, splat(1 + k->theta), (1 - k->theta) * u);
        const vec right = vfma(not_u, splat(1 - k->theta), (1 + k->theta) * u);
        const vec middle = vsqrt(vfma(q * left, left, p * right * right));
        set_smaller_side(x, g, 2 * p / (left + middle), 2 * q / (right + middle));
    }
}

STEPS_BY_HINV(ali_mikhail_haq) {
    const double theta = k->theta, rest = 1 - theta;
    EACH {
        const vec u = x->a[g], not_u = x->b[g], p = e->a[g], q = e->b[g];
        const vec a = vfma(not_u, splat(rest), u), b = rest - 2 * p * theta * not_u * a;
        const vec right = vfma(not_u, splat(rest), (1 + theta) * u);
        const vec root = vsqrt(vfma(p * right, right, q * rest * rest));
        const vec leading = 2 * theta * (q + p * (rest + theta * u * (1 + not_u)));
        const mask positive = (mask)(b >= 0);
        const vec v = choose(positive, 2 * p * a * a, root - b) / choose(positive, b + root, leading);
        set_smaller_side(x, g, v, 2 * q / (q * (1 + theta) + p * right + root));
    }
}

STEPS_BY_HINV(plackett) {
    const double theta = k->theta, square = theta * theta, excess = (theta - 1) * (theta - 1);
    EACH {
        /* Work from the end that p is nearer to. */
        const vec p = e->a[g], q = e->b[g], a = p * q;
        const mask upper = (mask)(p > q);
        const vec u = choose(upper, x->b[g], x->a[g]), not_u = choose(upper, x->a[g], x->b[g]);
        const vec root = vsqrt(vfma(x->a[g] * x->b[g], 4 * theta * excess * a, splat(square)));
        const vec shared = vfma(vabs(q - p), root, theta * (1 - 2 * a)), factor = not_u + theta * u;
        const vec near = 2 * a * (factor * factor / (2 * a * (u * square + not_u) + shared));
        const vec far = (2 * a * (not_u * square + u) + shared) / (2 * (theta + a * excess));
        set_state(x, g, upper ^ (mask)(near >= far), vmin(near, far));
    }
}

/* a and b are the masses of the two diagonals, and c is the rest. */
STEPS_BY_HINV(frechet) {
    EACH {
        const vec p = e->a[g], q = e->b[g];
        const mask in_order = (mask)(x->a[g] <= x->b[g]);
        const vec low = vmin(x->a[g], x->b[g]), high = vmax(x->a[g], x->b[g]), outer = k->c * low;
        const vec low_mass = choose(in_order, splat(k->a), splat(k->b));
        const vec high_mass = choose(in_order, splat(k->b), splat(k->a));
        const mask below = (mask)(p < outer), above = (mask)(q < outer), beyond = below | above;
        const mask at_low = (mask)(p <= outer + low_mass) & (mask)(low_mass > 0) & ~beyond;
        const mask at_high = ((mask)(q <= outer + high_mass) | -(int64_t)(k->c == 0)) & ~beyond;
        const vec from_zero = choose(beyond, p, p - low_mass);
        const vec from_one = choose(beyond, q, q - high_mass);
        set_state(x, g, (mask)(from_zero >= from_one), vmin(from_zero, from_one) / k->c);
        x->a[g] = choose(at_low, low, choose(at_high, high, x->a[g]));
        x->b[g] = choose(at_low, high, choose(at_high, low, x->b[g]));
    }
}

#endif
