/* The loops that least_squares.h declares. */
#include "least_squares.h"

#include "rows.h"

static double largest_square(const double *X, ptrdiff_t n, ptrdiff_t dim) {
    double largest = 0, total = 0;
    const ptrdiff_t part = (n + MF_STREAMS - 1) / MF_STREAMS;
    for (ptrdiff_t i = 0; i < part; i++) {
        const double *rows[MF_STREAMS];
        vec sums[MF_STREAMS] = {{0}};
        ptrdiff_t j = 0;
        EACH_STREAM rows[s] = X + (s * part + i < n ? s * part + i : i) * dim;
        for (; j + LANES <= dim; j += LANES)
            EACH_STREAM sums[s] += load(rows[s] + j) * load(rows[s] + j);
        EACH_STREAM {
            double square = sum_lanes(sums[s]);
            UNROLL for (int k = 0; k < LANES - 1; k++)
                if (j + k < dim) square += rows[s][j + k] * rows[s][j + k];
            largest = square > largest ? square : largest;
            total += square;
        }
    }
    return total == total ? largest : total;
}

static void descend(const double *X, const double *y, const double *gammas, ptrdiff_t n,
                    ptrdiff_t dim, double lam, double *w) {
    double value = add_and_dot(0, w, 1, 0, X, X, dim);
    for (ptrdiff_t i = 0; i < n; i++, X += dim)
        value = add_and_dot(1, w, 1 - gammas[i] * lam, gammas[i] * (y[i] - value), X,
                            i + 1 < n ? X + dim : X, dim);
}

const mf_least_squares_ops MF_VARIANT(mf_least_squares) = {largest_square, descend};
