/* `follow_rule` for one RBF on a line, wherever the weights of a point's window lie.
 *
 * With batches of one, each step waits for the last. To shorten that chain, a sample is added only
 * after the next one has been evaluated, and what it adds there comes from the kernel itself. */
#ifndef MF_LINE_RULE_H
#define MF_LINE_RULE_H

#include "feature_recurrences.h"
#include "rule_loop.h"

/* A window's weights in the first function. Weight j is near[j] up to `edge`, and then far[j]. */
typedef struct {
    double *near, *far;
    int edge;
} window;

typedef struct {
    const mf_factor *factor;
    const recurrences *from;
    /* Each point's window. Without `windows`, it is in one piece, at its place in `weights`. */
    const window *windows;
    double *weights;
    /* The weights of one function. */
    ptrdiff_t size;

    /* The rest is for this file. With a delay, sample `waiting` has yet to add its `amounts`. */
    int is_delayed;
    ptrdiff_t waiting;
    double *amounts;
    /* The kernel between the sample before each and that one, or its next state. */
    const double *to_sample, *to_next;
} line;

INLINE double *weights_at(window in, ptrdiff_t j) {
    /* Written as arithmetic, since a branch would be mispredicted. */
    return in.near + j + ((in.far - in.near) & -(ptrdiff_t)(j >= in.edge));
}

/* Evaluate one function, or a whole vector of them, from number c on. Or add the amounts. */
INLINE vec pass_window(int job, int is_whole, const line *b, ptrdiff_t i, int c,
                       const double *amounts) {
    const ptrdiff_t size = b->size, n_features = b->factor->size;
    const double *constants = b->factor->constants;
    double *const whole = b->weights + b->from->place[i];
    const window in = b->windows ? b->windows[i] : (window){whole, whole, 0};
    const vec ratio = splat(b->from->ratio[i]), twice = ratio * ratio, head = load(b->from->head[i]);
    /* The even and the odd vectors have chains of their own. */
    vec sequence[2] = {head, head * ratio}, own[2][LANES] = {{{0}}};
    if (job == ADD) EACH_IN_PASS own[0][l] = splat(amounts[c + l]);
    for (ptrdiff_t j = 0; j < n_features; j += 2 * LANES) UNROLL for (int odd = 0; odd < 2; odd++) {
        if (odd && j + LANES == n_features) break;
        const vec features = sequence[odd] * load(constants + j + odd * LANES);
        double *w = weights_at(in, j + odd * LANES) + c * size;
        EACH_IN_PASS {
            if (job == ADD) store(w + l * size, load(w + l * size) + own[0][l] * features);
            else own[odd][l] += load(w + l * size) * features;
        }
        sequence[odd] *= twice;
    }
    EACH_IN_PASS own[0][l] += own[1][l];
    return is_whole ? totals_of(own[0]) : splat(sum_lanes(own[0][0]));
}

INLINE void evaluate_on_line(void *context, ptrdiff_t i, int n_functions, double *values) {
    const line *b = context;
    const ptrdiff_t now = b->waiting + 1;
    EACH_OUTPUT(n_functions, ({
        vec found = pass_window(EVALUATE, is_whole, b, i, c, NULL);
        if (b->is_delayed)
            found += (i == now ? b->to_sample : b->to_next)[now] * get(is_whole, b->amounts + c);
        put(is_whole, values + c, found);
    }));
}

INLINE void add_on_line(void *context, ptrdiff_t i, int n_functions, const double *amounts) {
    line *b = context;
    const ptrdiff_t due = b->is_delayed ? b->waiting : i;
    if (due >= 0)
        EACH_OUTPUT(n_functions,
                    pass_window(ADD, is_whole, b, due, c, b->is_delayed ? b->amounts : amounts));
    if (!b->is_delayed) return;
    EACH_OUTPUT(n_functions, put(is_whole, b->amounts + c, get(is_whole, amounts + c)));
    b->waiting = i;
}

INLINE void follow_on_line(line b, const double *points, const mf_rule *rule,
                           mf_functions functions, ptrdiff_t n, double *values) {
    double samples[1 + MF_BATCH], next[MF_BATCH], to_sample[MF_BATCH], to_next[MF_BATCH];
    double amounts[functions.n];
    const mf_factor factor = *b.factor;
    b.factor = &factor, b.waiting = -1, b.amounts = amounts;
    b.to_sample = to_sample, b.to_next = to_next, b.is_delayed = rule->batch == 1;
    if (b.is_delayed) {
        for (int c = 0; c < functions.n; c++) amounts[c] = 0;
        gather(points, 1, n, samples);
        kernel_between(&factor, samples, samples + 1, n, to_sample);
    }
    if (b.is_delayed && rule->next) {
        for (ptrdiff_t i = 0; i < n; i++) next[i] = points[rule->next[i]];
        for (ptrdiff_t i = n; i % (GROUP * LANES); i++) next[i] = next[0];
        kernel_between(&factor, samples, next, n, to_next);
    }
    follow_by_cases(rule, functions, n, values, &b, evaluate_on_line, add_on_line);
    if (b.is_delayed) EACH_OUTPUT(functions.n, pass_window(ADD, is_whole, &b, n - 1, c, amounts));
}

#endif
