/* Packed lower triangular matrices that grow a row at a time, for recursive least squares.
 *
 * Rows are stored in order, each padded with zeros to a multiple of MF_PAD. Every vector that is
 * passed with a triangle of n rows has room for n rounded up likewise. */
#ifndef MF_TRIANGLES_H
#define MF_TRIANGLES_H

#include <stddef.h>

#include "isa.h"

#define MF_PAD 8

static inline ptrdiff_t mf_row_start(ptrdiff_t row) {
    const ptrdiff_t block = row / MF_PAD;
    return MF_PAD * (block + 1) * (MF_PAD / 2 * block + row % MF_PAD);
}

/* The most samples that share one pass over a triangle. */
#define MF_MOST_SAMPLES 48
/* `shrink` adds rows of the identity: in one pass, as many as fit in MF_EXTRA_ON_STACK doubles,
 * within these limits. So only a large triangle needs scratch for them. */
#define MF_LEAST_EXTRA 32
#define MF_MOST_EXTRA 112
#define MF_EXTRA_ON_STACK (MF_MOST_EXTRA * 120)

/* Room for n entries, in an odd number of cache lines, so that such rows share no cache sets. */
static inline ptrdiff_t mf_sample_stride(ptrdiff_t n) {
    return ((n + MF_PAD - 1) & -MF_PAD) | MF_PAD;
}

/* The doubles of scratch that `shrink` needs for up to n rows, a multiple of MF_PAD. */
static inline ptrdiff_t mf_shrink_scratch(ptrdiff_t n, ptrdiff_t n_outputs) {
    const ptrdiff_t least = MF_LEAST_EXTRA * mf_sample_stride(n);
    return n_outputs * MF_MOST_EXTRA + (least > MF_EXTRA_ON_STACK ? least : 0);
}

/* The least-squares problems T w = z, for each output's row z. */
typedef struct {
    double *T, *z;
    ptrdiff_t n, n_outputs, z_stride;
} mf_system;

/* Further equations: rows[s] . w = y[s], with an error of variance noises[s]. */
typedef struct {
    double *rows, *noises;
    const double *y;
    ptrdiff_t count, stride;
} mf_samples;

typedef struct {
    /* Solve T x = b. On entry `x` has `known` unknowns, a multiple of MF_PAD, and the rest of b. */
    void (*solve)(const double *T, ptrdiff_t known, ptrdiff_t n, double *x);
    /* The same bits for several b, with none known. n is a multiple of MF_PAD. */
    void (*solve_many)(const double *T, ptrdiff_t n, double *x, ptrdiff_t stride, ptrdiff_t count);
    /* Solve T' x = b. `b` is destroyed. */
    void (*solve_transposed)(const double *T, ptrdiff_t n, double *b, double *x);
    /* With T' p = v, add v v' / noise to T' T. Row j becomes own[j] times itself, plus shared[j]
     * times the sum of p[i] T[i] over i < j. `own` and `shared` are outputs; `sum` is scratch. */
    void (*add_outer)(double *T, ptrdiff_t n, const double *p, double noise, double *own,
                      double *shared, double *sum);
    /* Add the samples in turn, and put the means that were predicted for each in a row of `means`.
     * Their rows and noises are destroyed. No bit depends on how samples are split into calls. */
    void (*add_samples)(const mf_system *, const mf_samples *, double *means);
    /* Make T' T into kept T' T + (1 - kept) I, and T' z into kept T' z. T' T is about I or more. */
    void (*shrink)(const mf_system *, double kept, double *scratch);
    /* (a, b) = (cosine a - sine b, sine a + cosine b), for two rows and their padding. */
    void (*rotate)(double *a, double *b, ptrdiff_t n, double cosine, double sine);
    /* In one row, (t[j], t[j + 1]) = (c t[j] + s t[j + 1], c t[j + 1] - s t[j]) for j from `first`
     * to before `stop`, which is row - 1 or row. c and s start at j = first. Call it for each row
     * from first + 1 on, in turn: the top row of a block does part of the work for the others. */
    void (*rotate_columns)(double *T, ptrdiff_t row, ptrdiff_t first, ptrdiff_t stop,
                           const double *cosines, const double *sines);
} mf_triangle_ops;

MF_DISPATCH(mf_triangle_ops, mf_triangles)

#endif
