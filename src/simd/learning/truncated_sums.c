/* truncated_sums.h. A group of samples is evaluated on the same weights, and then added in one
 * pass. What each adds at the later ones comes from the kernel itself. Both passes are then matrix
 * products, limited by arithmetic and not by memory. A lone sample has its own loops, with vectors
 * across features. */
#include "truncated_sums.h"

#include "rule_loop.h"

enum { EVALUATE, ADD, LEARN };

/* The vectors in a group or a panel. A loop keeps WIDE x LANES totals in eight registers. */
#define WIDE (MF_GROUP / LANES)
#define EACH_VECTOR UNROLL for (int v = 0; v < WIDE; v++)
#define EACH_LANE UNROLL for (int l = 0; l < LANES; l++)
#define EACH_TERM(basis)                                                                          \
    for (const mf_truncated_tensor *t = basis->terms; t < basis->terms + basis->n_terms; t++)

_Static_assert(MF_PANEL == MF_GROUP, "one loop shape serves for both");

INLINE ptrdiff_t stride_of(const mf_axis *axis) { return (axis->size + MF_PANEL - 1) & -MF_PANEL; }

/* Lane l is first[l * stride]. */
INLINE vec strided(const double *first, ptrdiff_t stride) {
    vec lanes;
    EACH_LANE lanes[l] = first[l * stride];
    return lanes;
}

INLINE void axis_of_group(const mf_axis *axis, const vec *u, double *restrict rows) {
    vec chebyshev[2 * MF_MOST_SERIES_TERMS][WIDE], twice[WIDE], now[2][WIDE], before[2][WIDE];
    const ptrdiff_t stride = stride_of(axis), n_terms = axis->n_terms;
    /* The even and the odd polynomials each go two degrees at a time. */
    EACH_VECTOR {
        before[0][v] = 2 * u[v] * u[v] - 1, twice[v] = 2 * before[0][v];
        now[0][v] = splat(1), now[1][v] = before[1][v] = u[v];
    }
    for (ptrdiff_t k = 0; k < n_terms; k++)
        UNROLL for (int odd = 0; odd < 2; odd++) EACH_VECTOR {
            const vec next = twice[v] * now[odd][v] - before[odd][v];
            chebyshev[2 * k + odd][v] = before[odd][v] = now[odd][v], now[odd][v] = next;
        }
    for (ptrdiff_t j = 0; j < stride; j += LANES) {
        vec totals[LANES][WIDE];
        EACH_LANE EACH_VECTOR totals[l][v] = splat(0);
        for (ptrdiff_t k = j < axis->size ? n_terms - 1 : -1; k >= 0; k--)
            EACH_LANE EACH_VECTOR
                totals[l][v] +=
                    axis->coefficients[k * stride + j + l] * chebyshev[2 * k + l % 2][v];
        EACH_LANE EACH_VECTOR store(rows + (j + l) * MF_GROUP + v * LANES, totals[l][v]);
    }
}

INLINE void axis_of_one(const mf_axis *axis, double u, double *restrict rows) {
    vec chebyshev[MF_MOST_SERIES_TERMS], now, before;
    const ptrdiff_t stride = stride_of(axis), n_terms = axis->n_terms;
    const double second = 2 * u * u - 1;
    EACH_LANE now[l] = l % 2 ? u : 1, before[l] = l % 2 ? u : second;
    for (ptrdiff_t k = 0; k < n_terms; k++) {
        const vec next = 2 * second * now - before;
        chebyshev[k] = before = now, now = next;
    }
    for (ptrdiff_t j = 0; j < stride; j += MF_PANEL) {
        vec totals[WIDE] = {{0}};
        for (ptrdiff_t k = n_terms - 1; k >= 0; k--)
            EACH_VECTOR
                totals[v] += load(axis->coefficients + k * stride + j + v * LANES) * chebyshev[k];
        EACH_VECTOR store(rows + j + v * LANES, totals[v]);
    }
}

/* One coordinate of n samples, from the axis's origin. The first sample fills a short group. */
INLINE void offsets_of(const mf_axis *axis, const double *x, ptrdiff_t dim, int n, vec *out) {
    if (n == MF_GROUP) {
        EACH_VECTOR out[v] = strided(x + v * LANES * dim, dim) - axis->origin;
        return;
    }
    double padded[MF_GROUP];
    for (int s = 0; s < MF_GROUP; s++) padded[s] = x[s < n ? s * dim : 0] - axis->origin;
    EACH_VECTOR out[v] = load(padded + v * LANES);
}

/* `width` is the length of a row: MF_GROUP, or 1. */
INLINE void fill_table(int width, const mf_truncated_tensor *t, const double *x, ptrdiff_t dim,
                       int n, double *table) {
    double *row = table + width;
    for (int s = 0; s < width; s++) table[s] = 0;
    for (const mf_axis *axis = t->axes; axis < t->axes + dim; axis++, x++) {
        if (width == 1) {
            axis_of_one(axis, (*x - axis->origin) / axis->half, row);
        } else {
            vec u[WIDE];
            offsets_of(axis, x, dim, n, u);
            EACH_VECTOR u[v] /= axis->half;
            axis_of_group(axis, u, row);
        }
        row += stride_of(axis) * width;
    }
    for (const int32_t *pair = t->pairs, *end = pair + 2 * t->n_pairs; pair < end; pair += 2) {
        const double *a = table + pair[0] * width, *b = table + pair[1] * width;
        if (width == 1) *row = *a * *b;
        else EACH_VECTOR store(row + v * LANES, load(a + v * LANES) * load(b + v * LANES));
        row += width;
    }
}

static void evaluate_group(const mf_truncated_tensor *t, const double *w, const double *table,
                           double *values) {
    const double *left = table + t->left * MF_GROUP, *right = table + t->right * MF_GROUP;
    vec total[WIDE] = {{0}};
    for (ptrdiff_t p = 0; p < t->n_panels; p++) {
        const ptrdiff_t height = t->heights[p];
        for (int j = 0; j < MF_PANEL; j += LANES, right += LANES * MF_GROUP) {
            vec totals[LANES][WIDE];
            EACH_LANE EACH_VECTOR totals[l][v] = splat(0);
            _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < height; i++)
                EACH_LANE EACH_VECTOR
                    totals[l][v] += w[i * MF_PANEL + j + l] * load(left + i * MF_GROUP + v * LANES);
            EACH_LANE EACH_VECTOR total[v] += totals[l][v] * load(right + l * MF_GROUP + v * LANES);
        }
        w += height * MF_PANEL;
    }
    EACH_VECTOR store(values + v * LANES, load(values + v * LANES) + total[v] * t->root);
}

static void add_group(const mf_truncated_tensor *t, double *w, const double *table,
                      const double *amounts) {
    const double *left = table + t->left * MF_GROUP, *right = table + t->right * MF_GROUP;
    for (ptrdiff_t p = 0; p < t->n_panels; p++, right += MF_PANEL * MF_GROUP) {
        const ptrdiff_t height = t->heights[p];
        for (int s = 0; s < MF_GROUP; s += LANES) {
            vec shares[LANES][WIDE];
            EACH_LANE EACH_VECTOR
                shares[l][v] =
                    amounts[s + l] * strided(right + v * LANES * MF_GROUP + s + l, MF_GROUP);
            _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < height; i++) {
                vec row[WIDE];
                EACH_VECTOR row[v] = load(w + i * MF_PANEL + v * LANES);
                EACH_LANE EACH_VECTOR row[v] += left[i * MF_GROUP + s + l] * shares[l][v];
                EACH_VECTOR store(w + i * MF_PANEL + v * LANES, row[v]);
            }
        }
        w += height * MF_PANEL;
    }
}

static void evaluate_one(const mf_truncated_tensor *t, const double *w, const double *table,
                         double *value) {
    const double *left = table + t->left, *right = table + t->right;
    vec total = {0};
    for (ptrdiff_t p = 0; p < t->n_panels; p++, right += MF_PANEL) {
        const ptrdiff_t height = t->heights[p];
        vec even[WIDE] = {{0}}, odd[WIDE] = {{0}};
        ptrdiff_t i = 0;
        for (; i + 1 < height; i += 2, w += 2 * MF_PANEL) EACH_VECTOR {
            even[v] += left[i] * load(w + v * LANES);
            odd[v] += left[i + 1] * load(w + MF_PANEL + v * LANES);
        }
        for (; i < height; i++, w += MF_PANEL) EACH_VECTOR even[v] += left[i] * load(w + v * LANES);
        EACH_VECTOR total += (even[v] + odd[v]) * load(right + v * LANES);
    }
    *value += sum_lanes(total) * t->root;
}

static void add_one(const mf_truncated_tensor *t, double *w, const double *table, double amount) {
    const double *left = table + t->left, *right = table + t->right;
    for (ptrdiff_t p = 0; p < t->n_panels; p++, right += MF_PANEL) {
        vec shares[WIDE];
        EACH_VECTOR shares[v] = amount * load(right + v * LANES);
        for (ptrdiff_t i = 0, height = t->heights[p]; i < height; i++, w += MF_PANEL) {
            const double factor = left[i];
            EACH_VECTOR store(w + v * LANES, load(w + v * LANES) + factor * shares[v]);
        }
    }
}

/* Add K(x_j, x_s) to gram[j][s], at least for s > j. */
INLINE void add_gram(const mf_truncated_tensor *t, const double *x, ptrdiff_t dim, int n,
                       double (*gram)[MF_GROUP]) {
    vec squares[WIDE][MF_GROUP - 1];
#define EACH_EARLIER UNROLL for (int j = 0; j < (v + 1) * LANES - 1; j++)
    EACH_VECTOR EACH_EARLIER squares[v][j] = splat(0);
    for (const mf_axis *axis = t->axes; axis < t->axes + dim; axis++, x++) {
        vec z[WIDE];
        offsets_of(axis, x, dim, n, z);
        EACH_VECTOR z[v] *= 1 / axis->length;
        EACH_VECTOR EACH_EARLIER {
            const vec gap = z[v] - z[j / LANES][j % LANES];
            squares[v][j] += gap * gap;
        }
    }
    EACH_VECTOR {
        vec k[MF_GROUP - 1];
        EACH_EARLIER squares[v][j] = vmin(squares[v][j], splat(200));
        exp2_scaled((v + 1) * LANES - 1, -LOG2_E / 2, squares[v], k);
        EACH_EARLIER {
            double *entry = gram[j] + v * LANES;
            store(entry, load(entry) + t->root * t->root * k[j]);
        }
    }
}

/* Samples [at, at + n) of a call. Adding reads its coefficients from y. */
INLINE void sweep_group(int job, int width, const mf_truncated_basis *basis, double *weights,
                        const double *x, const double *y, const mf_steps *steps, ptrdiff_t at,
                        int n, double *values, double *scratch) {
    const int n_functions = job == ADD ? 1 : basis->n_functions;
    /* Only evaluating has more functions than A and B. */
    double found[n_functions][MF_GROUP], amounts[2][MF_GROUP] = {{0}};
    MF_EACH_FUNCTION(n_functions) EACH_VECTOR store(found[c] + v * LANES, splat(0));
    double gram[MF_GROUP - 1][MF_GROUP] = {{0}};
    x += at * basis->dim;
    EACH_TERM(basis) {
        double *table = scratch + t->scratch;
        if (job == LEARN && width > 1) add_gram(t, x, basis->dim, n, gram);
        fill_table(width, t, x, basis->dim, n, table);
        for (int c = 0; c < n_functions && job != ADD; c++)
            (width == 1 ? evaluate_one : evaluate_group)(t, weights + c * basis->size + t->start,
                                                         table, found[c]);
    }
    UNROLL for (int s = 0; s < width; s++) {
        if (s >= n) break;
        if (job == ADD) amounts[0][s] = y[at + s];
        for (int c = 0; c < n_functions && job == EVALUATE; c++)
            values[(at + s) * n_functions + c] += found[c][s];
        if (job != LEARN) continue;
        UNROLL for (int j = 0; j < s; j++) found[0][s] += gram[j][s] * amounts[0][j];
        values[(at + s) * n_functions] = found[0][s];
        amounts[0][s] = amount_of(steps, at + s, y[at + s], found[0][s]);
        if (n_functions == 1) continue;
        UNROLL for (int j = 0; j < s; j++) found[1][s] += gram[j][s] * amounts[1][j];
        values[(at + s) * n_functions + 1] = found[1][s];
        amounts[1][s] = MF_SUM_AMOUNT(steps->weight[at + s], amounts[0][s]);
    }
    if (job == EVALUATE) return;
    EACH_TERM(basis) for (int c = 0; c < n_functions; c++) {
        double *w = weights + c * basis->size + t->start, scaled[MF_GROUP];
        UNROLL for (int s = 0; s < width; s++) scaled[s] = amounts[c][s] * t->root;
        if (width == 1) add_one(t, w, scratch + t->scratch, scaled[0]);
        else add_group(t, w, scratch + t->scratch, scaled);
    }
}

INLINE void sweep(int job, const mf_truncated_basis *basis, double *weights, const double *x,
                  const double *y, const mf_steps *steps, ptrdiff_t n, double *values,
                  double *scratch) {
    ptrdiff_t at = 0;
    /* Up to three samples are quicker alone than in a padded group. But a prediction must have the
     * same bits wherever it lies in a call. */
    for (; at + (job == EVALUATE ? 0 : 3) < n; at += MF_GROUP)
        sweep_group(job, MF_GROUP, basis, weights, x, y, steps, at,
                    n - at < MF_GROUP ? n - at : MF_GROUP, values, scratch);
    for (; at < n; at++) sweep_group(job, 1, basis, weights, x, y, steps, at, 1, values, scratch);
}

static void learn(const mf_truncated_basis *basis, double *weights, const double *x,
                  const double *y, const mf_steps *steps, ptrdiff_t n, double *values,
                  double *scratch) {
    sweep(LEARN, basis, weights, x, y, steps, n, values, scratch);
}

static void evaluate(const mf_truncated_basis *basis, double *weights, const double *x, ptrdiff_t n,
                     double *values, double *scratch) {
    sweep(EVALUATE, basis, weights, x, NULL, NULL, n, values, scratch);
}

static void evaluate_point(const mf_truncated_basis *basis, double *weights, const double *x,
                           double *values, double *scratch) {
    sweep_group(EVALUATE, 1, basis, weights, x, NULL, NULL, 0, 1, values, scratch);
}

static void add(const mf_truncated_basis *basis, double *weights, const double *x,
                const double *coefficients, ptrdiff_t n, double *scratch) {
    sweep(ADD, basis, weights, x, coefficients, NULL, n, NULL, scratch);
}

/* A rule's points, as one group: each function's values there, and what it is yet to gain. */
typedef struct {
    double (*found)[MF_GROUP], (*amounts)[MF_GROUP], gram[MF_GROUP][MF_GROUP];
} group;

INLINE void read_value(void *context, ptrdiff_t s, int n_functions, double *values) {
    const group *g = context;
    for (int c = 0; c < n_functions; c++) values[c] = g->found[c][s];
}

/* Only later points are read again. */
INLINE void note_amounts(void *context, ptrdiff_t s, int n_functions, const double *amounts) {
    const group *g = context;
    for (int c = 0; c < n_functions; c++) {
        g->amounts[c][s] = amounts[c];
        EACH_VECTOR {
            double *found = g->found[c] + v * LANES;
            store(found, load(found) + amounts[c] * load(g->gram[s] + v * LANES));
        }
    }
}

static void follow(const mf_truncated_basis *basis, double *weights, const double *points,
                   ptrdiff_t n_points, const mf_rule *rule, mf_functions functions, ptrdiff_t n,
                   double *values, double *scratch) {
    double found[functions.n][MF_GROUP], amounts[functions.n][MF_GROUP];
    group g = {found, amounts, {{0}}};
    for (int c = 0; c < functions.n; c++)
        for (int s = 0; s < MF_GROUP; s++) found[c][s] = amounts[c][s] = 0;
    EACH_TERM(basis) {
        double *table = scratch + t->scratch;
        add_gram(t, points, basis->dim, n_points, g.gram);
        fill_table(MF_GROUP, t, points, basis->dim, n_points, table);
        for (int c = 0; c < functions.n && !rule->are_known; c++)
            evaluate_group(t, weights + c * basis->size + t->start, table, found[c]);
    }
    follow_rule(rule, functions, rule->batch, n, values, &g, read_value, note_amounts);
    EACH_TERM(basis) for (int c = 0; c < functions.n; c++) {
        double scaled[MF_GROUP];
        UNROLL for (int s = 0; s < MF_GROUP; s++) scaled[s] = amounts[c][s] * t->root;
        add_group(t, weights + c * basis->size + t->start, scratch + t->scratch, scaled);
    }
}

static void features(const mf_truncated_basis *basis, const double *x, ptrdiff_t n, double *rows,
                     double *scratch) {
    for (ptrdiff_t at = 0; at < n; at += MF_GROUP) EACH_TERM(basis) {
        const int m = n - at < MF_GROUP ? n - at : MF_GROUP;
        fill_table(MF_GROUP, t, x + at * basis->dim, basis->dim, m, scratch);
        for (int s = 0; s < m; s++) {
            const double *left = scratch + t->left * MF_GROUP + s;
            const double *right = scratch + t->right * MF_GROUP + s;
            double *row = rows + (at + s) * basis->size + t->start;
            for (ptrdiff_t p = 0; p < t->n_panels; p++, right += MF_PANEL * MF_GROUP) {
                vec shares[WIDE];
                EACH_VECTOR shares[v] = t->root * strided(right + v * LANES * MF_GROUP, MF_GROUP);
                for (ptrdiff_t i = 0, height = t->heights[p]; i < height; i++, row += MF_PANEL)
                    EACH_VECTOR store(row + v * LANES, left[i * MF_GROUP] * shares[v]);
            }
        }
    }
}

const mf_truncated_ops MF_VARIANT(mf_truncated_sums) = {learn, evaluate, evaluate_point, add,
                                                        features, follow};
