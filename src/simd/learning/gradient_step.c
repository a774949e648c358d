/* gradient_step.h. */
#define MF_MAX_LANES 4
#include "rule_loop.h"

static void follow(const mf_rule *rule, mf_functions functions, ptrdiff_t n, double *values,
                   void *context, mf_evaluate *evaluate, mf_add *add) {
    if (functions.n == 1 && rule->batch == 1)
        follow_rule(rule, (mf_functions){1, 1}, 1, n, values, context, evaluate, add);
    else follow_rule(rule, functions, rule->batch, n, values, context, evaluate, add);
}

static double derivative(const mf_loss *loss, double f, double y) {
    return derivative_of(loss->kind, loss, splat(1), splat(f), splat(y))[0];
}

const mf_rule_ops MF_VARIANT(mf_rules) = {follow, derivative};
