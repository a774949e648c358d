/* The loop of an `mf_rule`. It is inlined with a store's own ways to evaluate and to add. */
#ifndef MF_RULE_LOOP_H
#define MF_RULE_LOOP_H

#include "losses.h"

/* Whole vectors of outputs, and then the others singly. */
#define EACH_OUTPUT(n_outputs, statement)                                                          \
    do {                                                                                           \
        int c = 0;                                                                                 \
        for (const int is_whole = 1; c + LANES <= (n_outputs); c += LANES) statement;              \
        for (const int is_whole = 0; c < (n_outputs); c++) statement;                              \
    } while (0)

/* The one function of such a statement, or each of its vector of them. */
#define EACH_IN_PASS UNROLL for (int l = 0; l < 1 + is_whole * (LANES - 1); l++)

INLINE vec get(int is_whole, const double *at) { return is_whole ? load(at) : splat(*at); }

INLINE void put(int is_whole, double *at, vec v) {
    if (is_whole) store(at, v);
    else *at = v[0];
}

/* Take the steps of n samples, and write the functions' values at each before its step.
 *
 * `evaluate` comes first at the next state and then at the sample. So in a batch of one, `add` is
 * at the point that was just evaluated. `batch` is the rule's, or the same as a constant. */
INLINE void follow_rule(const mf_rule *shared, mf_functions functions, ptrdiff_t batch, ptrdiff_t n,
                        double *restrict values, void *context, mf_evaluate *evaluate,
                        mf_add *add) {
    const mf_rule rule = *shared;
    const mf_steps *steps = &rule.steps;
    const int n_outputs = functions.n_outputs;
    double *restrict derivatives = rule.derivatives, ahead[functions.n], amounts[functions.n];
    for (ptrdiff_t step = 0, first = 0; first < n; step++, first += batch) {
        const vec scale = splat(steps->scale[step]), discount = rule.discount * scale;
        for (ptrdiff_t i = first; i < first + batch && !rule.are_known; i++) {
            const double *y = rule.y + i * rule.y_stride;
            double *here = values + i * functions.n, *own = derivatives + i * n_outputs;
            if (rule.next) evaluate(context, rule.next[i], n_outputs, ahead);
            evaluate(context, i, functions.n, here);
            EACH_OUTPUT(n_outputs, ({
                vec target = get(is_whole, y + c);
                if (rule.next) {
                    const vec later = discount * get(is_whole, ahead + c);
                    put(is_whole, rule.discounted + i * n_outputs + c, later);
                    target += later;
                }
                vec found = derivative_of(steps->loss.kind, &shared->steps.loss, scale,
                                          get(is_whole, here + c), target);
                if (rule.sample_weights) found *= rule.sample_weights[i];
                put(is_whole, own + c, found);
            }));
        }
        const double gain = batch == 1 ? steps->gain[step] : steps->gain[step] / batch;
        for (ptrdiff_t i = first; i < first + batch && i < n; i++) {
            EACH_OUTPUT(n_outputs, ({
                const vec amount = gain * -get(is_whole, derivatives + i * n_outputs + c);
                put(is_whole, amounts + c, amount);
                if (functions.n > n_outputs)
                    put(is_whole, amounts + n_outputs + c,
                        MF_SUM_AMOUNT(steps->weight[step], amount));
            }));
            add(context, i, functions.n, amounts);
        }
    }
}

/* `follow_rule`, with copies for one output, whose numbers then stay in registers. */
INLINE void follow_by_cases(const mf_rule *rule, mf_functions functions, ptrdiff_t n,
                            double *values, void *context, mf_evaluate *evaluate, mf_add *add) {
    const mf_functions iterate = {1, 1}, with_mean = {2, 1};
    const ptrdiff_t batch = rule->batch;
#define FOLLOW(held, batch) follow_rule(rule, held, batch, n, values, context, evaluate, add)
    if (functions.n_outputs > 1) FOLLOW(functions, batch);
    else if (functions.n == 1) batch == 1 ? FOLLOW(iterate, 1) : FOLLOW(iterate, batch);
    else FOLLOW(with_mean, batch);
#undef FOLLOW
}

#endif
