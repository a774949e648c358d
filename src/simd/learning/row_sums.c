/* row_sums.h. Multiplications are fused by name, so that every loop gives a value the same bits. */
#include "row_sums.h"

#include "losses.h"

enum { IN_STRIP = MF_STRIP / LANES };

/* The place of a row's last vector, and that vector with 0 in the lanes beyond the row. */
INLINE ptrdiff_t last_place(ptrdiff_t width) { return (width - 1) & -LANES; }

INLINE vec last_vector(const double *row, ptrdiff_t width) {
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const ptrdiff_t last = last_place(width);
    return keep((mask)(load(lanes) < (double)(width - last)), load(row + last));
}

INLINE double dot(const double *a, const double *row, ptrdiff_t width) {
    const ptrdiff_t last = last_place(width);
    vec total = load(a + last) * last_vector(row, width);
    ptrdiff_t j = 0;
    if (last >= 4 * LANES) {
        vec sums[4] = {{0}, {0}, {0}, total};
        for (; j + 4 * LANES <= last; j += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++)
                sums[v] = vfma(load(a + j + v * LANES), load(row + j + v * LANES), sums[v]);
        total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; j < last; j += LANES) total = vfma(load(a + j), load(row + j), total);
    return sum_lanes(total);
}

INLINE void evaluate_row(mf_weights w, const double *row, double *values) {
    MF_EACH_FUNCTION(w.n_functions) values[c] = dot(w.at + c * w.stride, row, w.width);
}

INLINE void add_row(mf_weights w, const double *row, const double *amounts) {
    MF_EACH_FUNCTION(w.n_functions) {
        double *at = w.at + c * w.stride;
        const vec amount = splat(amounts[c]);
        const ptrdiff_t last = last_place(w.width);
        _Pragma("GCC unroll 4") for (ptrdiff_t j = 0; j < last; j += LANES)
            store(at + j, vfma(amount, load(row + j), load(at + j)));
        store(at + last, vfma(amount, last_vector(row, w.width), load(at + last)));
    }
}

/* A point's panel, and its variable there. */
typedef struct {
    const double *at;
    double t;
} location;

INLINE location locate(const mf_feature_table *table, double x) {
    const double place = (x - table->low) * table->panels_per_unit, last = table->n_panels - 1;
    const double below = place < last ? place : last;
    const ptrdiff_t panel = below > 0 ? below : 0;
    return (location){table->coefficients + panel * table->panel_size, 2 * (place - panel) - 1};
}

/* It also brings most of the panel that is `ahead` into the cache. */
INLINE void look_up_row(const mf_feature_table *table, location here, const double *ahead,
                        double *row) {
    const vec t = splat(here.t);
    const double *at = here.at;
    for (ptrdiff_t s = 0; s < table->n_strips; s++, at += MF_STRIP, row += MF_STRIP) {
        vec sums[IN_STRIP];
        UNROLL for (int v = 0; v < IN_STRIP; v++) sums[v] = load(at + v * LANES);
        for (int64_t k = table->degrees[s]; k > 0; k--) {
            __builtin_prefetch(ahead), __builtin_prefetch(ahead + MF_STRIP / 2);
            at += MF_STRIP, ahead += MF_STRIP;
            UNROLL for (int v = 0; v < IN_STRIP; v++)
                sums[v] = vfma(sums[v], t, load(at + v * LANES));
        }
        UNROLL for (int v = 0; v < IN_STRIP; v++) store(row + v * LANES, sums[v]);
    }
}

/* With a table, `rows` is scratch. The next row is looked up while a step waits for its value. */
INLINE void take_steps(int n_functions, mf_weights w, const mf_feature_table *table,
                       const double *x, double *rows, const double *y, mf_steps steps, ptrdiff_t n,
                       double *values) {
    w.n_functions = n_functions;
    location next = {0};
    if (table) next = locate(table, x[n > 1]), look_up_row(table, locate(table, *x), next.at, rows);
    for (ptrdiff_t i = 0; i < n; i++, values += n_functions) {
        const double *row = rows + (table ? i & 1 : i) * w.width;
        evaluate_row(w, row, values);
        const double amount = amount_of(&steps, i, y[i], values[0]);
        const double amounts[2] = {amount, MF_SUM_AMOUNT(steps.weight[i], amount)};
        if (table && i + 1 < n) {
            const location later = locate(table, x[i + 2 < n ? i + 2 : i]);
            look_up_row(table, next, later.at, rows + (~i & 1) * w.width);
            next = later;
        }
        add_row(w, row, amounts);
    }
}

static void learn(const mf_weights *w, const double *rows, const double *y, const mf_steps *steps,
                  ptrdiff_t n, double *values) {
    if (w->n_functions == 1) take_steps(1, *w, NULL, NULL, (double *)rows, y, *steps, n, values);
    else take_steps(2, *w, NULL, NULL, (double *)rows, y, *steps, n, values);
}

static void learn_tabulated(const mf_weights *w, const mf_feature_table *table, const double *x,
                            const double *y, const mf_steps *steps, ptrdiff_t n, double *values,
                            double *scratch) {
    const mf_feature_table own = *table;
    if (w->n_functions == 1) take_steps(1, *w, &own, x, scratch, y, *steps, n, values);
    else take_steps(2, *w, &own, x, scratch, y, *steps, n, values);
}

static void evaluate(const mf_weights *w, const double *row, double *values) {
    evaluate_row(*w, row, values);
}

static void add(const mf_weights *w, const double *row, const double *amounts) {
    add_row(*w, row, amounts);
}

static void look_up(const mf_feature_table *table, double x, double *row) {
    look_up_row(table, locate(table, x), locate(table, x).at, row);
}

static void square(const double *rows, ptrdiff_t width, ptrdiff_t n, double *squares) {
    for (ptrdiff_t i = 0; i < n; i++, rows += width) squares[i] = dot(rows, rows, width);
}

const mf_row_ops MF_VARIANT(mf_row_sums) = {evaluate, add, learn, learn_tabulated, look_up, square};
