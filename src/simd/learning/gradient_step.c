/* gradient_step.h. */
#define MF_MAX_LANES 4
#include "rule_loop.h"

static void follow(const mf_rule *rule, mf_functions functions, ptrdiff_t n, double *values,
                   void *context, mf_evaluate *evaluate, mf_add *add) {
    follow_rule(rule, functions, rule->batch, n, values, context, evaluate, add);
}

INLINE void predict_with(mf_functions functions, ptrdiff_t batch, const double *restrict values,
                         ptrdiff_t n, const double *restrict factors, double n_iterates,
                         double *restrict out) {
    const int n_outputs = functions.n_outputs;
    for (int step = 0, n_steps = n / batch; step < n_steps; step++)
        for (ptrdiff_t i = step * batch; i < (step + 1) * batch; i++) {
            const double *a = values + i * functions.n, *b = a + n_outputs;
            double *own = out + i * n_outputs;
            if (n_outputs == 1)
                *own = n_iterates ? MF_SUM(factors[step], *a, *b) / (n_iterates + step)
                                  : factors[step] * *a;
            else EACH_OUTPUT(n_outputs, put(is_whole, own + c,
                n_iterates ? MF_SUM(factors[step], get(is_whole, a + c), get(is_whole, b + c)) /
                                 (n_iterates + step)
                           : factors[step] * get(is_whole, a + c)));
        }
}

static void predict(mf_functions functions, ptrdiff_t batch, const double *values, ptrdiff_t n,
                    const double *factors, ptrdiff_t n_iterates, double *out) {
    if (functions.n_outputs > 1 || batch > 1)
        predict_with(functions, batch, values, n, factors, n_iterates, out);
    else if (functions.n == 1) predict_with((mf_functions){1, 1}, 1, values, n, factors, 0, out);
    else predict_with((mf_functions){2, 1}, 1, values, n, factors, n_iterates, out);
}

static double derivative(const mf_loss *loss, double f, double y) {
    return derivative_of(loss->kind, loss, splat(1), splat(f), splat(y))[0];
}

const mf_rule_ops MF_VARIANT(mf_rules) = {follow, predict, derivative};
