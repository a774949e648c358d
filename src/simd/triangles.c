/* Vectorised triangular solves, and updates of a Cholesky factor.
 *
 * The loops take MF_PAD rows at a time, so that only the small diagonal block is sequential. Those
 * for several samples use each part of a triangle for all of them, while it is in the cache.
 *
 * References: Carlson (1973), "Fast triangular formulation of the square root filter". */
#include "triangles.h"

#include <math.h>
#include <string.h>

#include "tiles.h"

#define EACH_ROW UNROLL for (int r = 0; r < MF_PAD; r++)
#define EACH_VECTOR UNROLL for (int v = 0; v < n_vectors; v++)

INLINE ptrdiff_t rows_in_block(ptrdiff_t first, ptrdiff_t n) {
    return n - first < MF_PAD ? n - first : MF_PAD;
}

/* Finish one block of rows, given their products with the unknowns before the block. */
INLINE void solve_block(const double *block, ptrdiff_t first, ptrdiff_t rows, const vec *sums,
                        double *x) {
    double unknowns[MF_PAD];
    EACH_ROW if (r < rows) {
        const double *row = block + r * (first + MF_PAD) + first;
        double rest = x[first + r] - sum_lanes(sums[r]);
        UNROLL for (int j = 0; j < r; j++) rest -= row[j] * unknowns[j];
        x[first + r] = unknowns[r] = rest * (1 / row[r]);
    }
}

static void solve(const double *T, ptrdiff_t known, ptrdiff_t n, double *x) {
    for (ptrdiff_t first = known; first < n; first += MF_PAD) {
        const double *block = T + mf_row_start(first);
        const ptrdiff_t stride = first + MF_PAD;
        vec sums[MF_PAD] = {{0}};
        for (ptrdiff_t j = 0; j < first; j += LANES)
            EACH_ROW sums[r] += load(block + r * stride + j) * load(x + j);
        solve_block(block, first, rows_in_block(first, n), sums, x);
    }
}

/* Add the products of TALL rows of a block with `columns` vectors, over n entries. */
INLINE void add_products(int columns, ptrdiff_t n, const double *block, ptrdiff_t width,
                         const double *x, ptrdiff_t stride, vec *sums) {
    const int rows = TALL;
    vec held[TALL][WIDE];
    EACH_IN_TILE held[r][c] = sums[c * MF_PAD + r];
    add_dots(rows, columns, n, block, width, x, stride, held);
    EACH_IN_TILE sums[c * MF_PAD + r] = held[r][c];
}

static void solve_many(const double *T, ptrdiff_t n, double *x, ptrdiff_t stride, ptrdiff_t count) {
    /* So many columns of a block stay in the first-level cache. */
    enum { COLUMNS = 256 };
    for (ptrdiff_t first = 0; first < n; first += MF_PAD) {
        const double *block = T + mf_row_start(first);
        const ptrdiff_t width = first + MF_PAD;
        vec sums[MF_MOST_SAMPLES * MF_PAD];
        memset(sums, 0, count * MF_PAD * sizeof(vec));
        for (ptrdiff_t from = 0; from < first; from += COLUMNS) {
            const ptrdiff_t length = first - from < COLUMNS ? first - from : COLUMNS;
#define ADD_PRODUCTS(columns)                                                                      \
    for (int r = 0; r < MF_PAD; r += TALL)                                                         \
        add_products(columns, length, block + r * width + from, width, x + s * stride + from,      \
                     stride, sums + s * MF_PAD + r)
            ptrdiff_t s = 0;
            for (; s + WIDE <= count; s += WIDE) ADD_PRODUCTS(WIDE);
            for (; s < count; s++) ADD_PRODUCTS(1);
        }
        for (ptrdiff_t s = 0; s < count; s++)
            solve_block(block, first, MF_PAD, sums + s * MF_PAD, x + s * stride);
    }
}

static void solve_transposed(const double *T, ptrdiff_t n, double *b, double *x) {
    for (ptrdiff_t first = (n - 1) & -MF_PAD; first >= 0; first -= MF_PAD) {
        const double *block = T + mf_row_start(first);
        const ptrdiff_t stride = first + MF_PAD, rows = rows_in_block(first, n);
        double unknowns[MF_PAD] = {0};
        UNROLL for (int r = MF_PAD - 1; r >= 0; r--) if (r < rows) {
            const double *column = block + first + r;
            double rest = b[first + r];
            UNROLL for (int j = MF_PAD - 1; j > r; j--) rest -= column[j * stride] * unknowns[j];
            x[first + r] = unknowns[r] = rest * (1 / column[r * stride]);
        }
        for (ptrdiff_t j = first - LANES; j >= 0; j -= LANES) {
            vec rest = load(b + j);
            EACH_ROW rest -= unknowns[r] * load(block + r * stride + j);
            store(b + j, rest);
        }
    }
}

/* In Carlson's form of the update, no row needs a square root from the row before, so the roots
 * are taken in vectors. */
static void add_outer(double *T, ptrdiff_t n, const double *p, double noise, double *own,
                      double *shared, double *sum) {
    const ptrdiff_t padded = (n + MF_PAD - 1) & -MF_PAD;
    for (ptrdiff_t j = n; j < padded; j++) own[j] = 1, shared[j] = 0;
    for (ptrdiff_t j = n - 1; j >= 0; j--) {
        own[j] = noise, shared[j] = p[j];
        noise += p[j] * p[j];
    }
    for (ptrdiff_t j = 0; j < padded; j += LANES) {
        const vec entry = load(shared + j), ratio = entry / load(own + j);
        const vec growth = vsqrt(1 + entry * ratio);
        store(own + j, growth);
        store(shared + j, ratio / growth);
    }

    memset(sum, 0, padded * sizeof(double));
    for (ptrdiff_t first = 0; first < n; first += MF_PAD) {
        double *block = T + mf_row_start(first), entries[MF_PAD], owns[MF_PAD], shares[MF_PAD];
        const ptrdiff_t stride = first + MF_PAD;
        EACH_ROW {
            entries[r] = first + r < n ? p[first + r] : 0;
            owns[r] = own[first + r], shares[r] = shared[first + r];
        }
        for (ptrdiff_t j = 0; j < stride; j += LANES) {
            vec above = load(sum + j);
            EACH_ROW {
                const vec old = load(block + r * stride + j);
                store(block + r * stride + j, owns[r] * old + shares[r] * above);
                above += entries[r] * old;
            }
            store(sum + j, above);
        }
    }
}

/* A Givens rotation of a row with a sample, whose scale is kept in its noise:
 * (row, sample) = (own row + shared sample, sample - multiple row). */
typedef struct {
    double own, shared, multiple;
} rotation;

/* Find the rotations that clear a sample's entries in one block, and apply them within it. */
INLINE void clear_block(double *block, ptrdiff_t first, ptrdiff_t rows, const double *sample,
                        double *noise, rotation *found) {
    double rest[MF_PAD], variance = *noise;
    EACH_ROW rest[r] = sample[first + r];
    UNROLL for (int r = MF_PAD - 1; r >= 0; r--) {
        found[r] = (rotation){1, 0, 0};
        if (r >= rows) continue;
        double *row = block + r * (first + MF_PAD) + first;
        const double multiple = rest[r] * (1 / row[r]), ratio = multiple / variance;
        const double growth = sqrt(1 + multiple * ratio), own = 1 / growth, shared = ratio * own;
        UNROLL for (int j = 0; j < r; j++) {
            const double old = row[j];
            row[j] = own * old + shared * rest[j];
            rest[j] -= multiple * old;
        }
        row[r] *= growth;
        variance += multiple * multiple;
        found[r] = (rotation){own, shared, multiple};
    }
    *noise = variance;
}

/* Ask for vector v of the next columns: the processor cannot follow so many rows by itself. */
INLINE void prefetch_next(int n_vectors, int v, const double *row) {
    if (v * LANES % 8 == 0) __builtin_prefetch(row + (n_vectors + v) * LANES);
}

/* Rotate some vectors of two rows, which stay in registers, with each sample in turn. */
INLINE void rotate_pair(int n_vectors, double *rows, ptrdiff_t row_stride, double *sample,
                        ptrdiff_t stride, ptrdiff_t count, const rotation *by) {
    vec held[2][4];
#define EACH_HELD UNROLL for (int r = 0; r < 2; r++) EACH_VECTOR
    EACH_HELD held[r][v] = load(rows + r * row_stride + v * LANES);
    EACH_HELD prefetch_next(n_vectors, v, rows + r * row_stride);
    for (ptrdiff_t s = 0; s < count; s++, sample += stride, by += MF_PAD) {
        vec rest[4];
        EACH_VECTOR rest[v] = load(sample + v * LANES);
        EACH_VECTOR prefetch_next(n_vectors, v, sample);
        UNROLL for (int r = 1; r >= 0; r--) EACH_VECTOR {
            const vec share = by[r].shared * rest[v];
            rest[v] -= by[r].multiple * held[r][v];
            held[r][v] = by[r].own * held[r][v] + share;
        }
        EACH_VECTOR store(sample + v * LANES, rest[v]);
    }
    EACH_HELD store(rows + r * row_stride + v * LANES, held[r][v]);
}

static void add_samples(const mf_system *system, const mf_samples *samples, double *means) {
    const ptrdiff_t n = system->n, n_outputs = system->n_outputs;
    const ptrdiff_t stride = samples->stride, count = samples->count;
    rotation found[MF_MOST_SAMPLES * MF_PAD];
    memset(means, 0, count * n_outputs * sizeof(double));
    for (ptrdiff_t first = (n - 1) & -MF_PAD; first >= 0; first -= MF_PAD) {
        double *block = system->T + mf_row_start(first);
        const ptrdiff_t width = first + MF_PAD, rows = rows_in_block(first, n);
        for (ptrdiff_t s = 0; s < count; s++) {
            rotation *by = found + s * MF_PAD;
            clear_block(block, first, rows, samples->rows + s * stride, samples->noises + s, by);
            for (ptrdiff_t k = 0; k < n_outputs; k++) {
                double *z = system->z + k * system->z_stride + first;
                double mean = means[s * n_outputs + k];
                for (ptrdiff_t r = rows - 1; r >= 0; r--) {
                    const double old = z[r];
                    z[r] = by[r].own * old + by[r].shared * (samples->y[s * n_outputs + k] - mean);
                    mean += by[r].multiple * old;
                }
                means[s * n_outputs + k] = mean;
            }
        }
#define ROTATE_BLOCK(n_vectors)                                                                    \
    for (ptrdiff_t r = (rows - 1) & -2; r >= 0; r -= 2)                                            \
        rotate_pair(n_vectors, block + r * width + j, width, samples->rows + j, stride, count,     \
                    found + r)
        ptrdiff_t j = 0;
        for (; j + 4 * LANES <= first; j += 4 * LANES) ROTATE_BLOCK(4);
        for (; j < first; j += MF_PAD) ROTATE_BLOCK(MF_PAD / LANES);
    }
}

/* n is a multiple of LANES. */
INLINE double dot(const double *a, const double *b, ptrdiff_t n) {
    vec sum = {0};
    for (ptrdiff_t j = 0; j < n; j += LANES) sum += load(a + j) * load(b + j);
    return sum_lanes(sum);
}

#define PANEL (LANES > 4 ? LANES : 4)
#define EACH_REFLECTION UNROLL for (int r = PANEL - 1; r >= 0; r--)

/* Householder reflections of PANEL rows of T, from the last up, each with `count` extra rows. The
 * vector of reflection r is (1 + growth, u[r]), where growth^2 = 1 + |u[r]|^2. */
typedef struct {
    double u[PANEL][MF_MOST_EXTRA], products[PANEL][PANEL], per_growth[PANEL], per_lead[PANEL];
    /* The rows of T are first multiplied by `scale`. */
    double scale;
    ptrdiff_t count, stride;
} reflections;

/* Apply reflection r to an entry of its row and to the extra rows' `column`, given u[r] . column. */
INLINE void reflect_column(const reflections *by, int r, double *entry, double product,
                           double *column) {
    const double old = by->scale * *entry;
    *entry = (old + product) * by->per_growth[r];
    const double lost = (old + *entry) * by->per_lead[r];
    for (ptrdiff_t i = 0; i < by->count; i += LANES)
        store(column + i, load(column + i) - lost * load(by->u[r] + i));
}

/* Find the reflections that clear PANEL columns of the extra rows from `first` on. Apply them to
 * those columns, and to z, whose extra rows are the columns of `targets`. */
INLINE void clear_panel(reflections *by, const mf_system *system, ptrdiff_t first,
                        const double *extra, double (*targets)[MF_MOST_EXTRA]) {
    const ptrdiff_t count = by->count;
    for (ptrdiff_t i = 0; i < count; i++)
        EACH_REFLECTION by->u[r][i] = extra[i * by->stride + first + r];
    EACH_REFLECTION {
        double *row = system->T + mf_row_start(first + r) + first;
        /* A row of padding is 0, and stays so. Dividing by the pivot keeps the squares finite. */
        const double pivot = by->scale * row[r], per_pivot = pivot ? 1 / pivot : 0;
        vec sums[PANEL] = {{0}};
        for (ptrdiff_t i = 0; i < count; i += LANES) {
            const vec u = per_pivot * load(by->u[r] + i);
            store(by->u[r] + i, u);
            UNROLL for (int c = 0; c < PANEL; c++) sums[c] += u * load(by->u[c] + i);
        }
        UNROLL for (int c = 0; c < PANEL; c++) by->products[r][c] = sum_lanes(sums[c]);
        const double growth = sqrt(1 + by->products[r][r]);
        by->per_growth[r] = 1 / growth, by->per_lead[r] = 1 / (1 + growth);
        row[r] = pivot * growth;
        for (ptrdiff_t k = 0; k < system->n_outputs; k++) {
            double *z = system->z + k * system->z_stride + first + r;
            reflect_column(by, r, z, dot(by->u[r], targets[k], count), targets[k]);
        }
        UNROLL for (int c = r - 1; c >= 0; c--)
            reflect_column(by, r, row + c, by->products[r][c], by->u[c]);
    }
}

/* Apply the reflections to some vectors of further columns, in two passes over the extra rows. */
INLINE void reflect(int n_vectors, const reflections *by, double *rows, ptrdiff_t row_stride,
                    double *extra) {
    const ptrdiff_t count = by->count, stride = by->stride;
    vec sums[PANEL][3], entries[3];
    EACH_REFLECTION EACH_VECTOR sums[r][v] = splat(0);
    for (ptrdiff_t i = 0; i < count; i++) {
        EACH_VECTOR entries[v] = load(extra + i * stride + v * LANES);
        EACH_REFLECTION EACH_VECTOR sums[r][v] += by->u[r][i] * entries[v];
    }
    /* Each sum becomes the multiple of u[r] that the extra rows lose. */
    EACH_REFLECTION EACH_VECTOR {
        UNROLL for (int c = PANEL - 1; c > r; c--) sums[r][v] -= by->products[r][c] * sums[c][v];
        const vec old = by->scale * load(rows + r * row_stride + v * LANES);
        const vec reflected = (old + sums[r][v]) * by->per_growth[r];
        store(rows + r * row_stride + v * LANES, reflected);
        sums[r][v] = (old + reflected) * by->per_lead[r];
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        EACH_VECTOR entries[v] = load(extra + i * stride + v * LANES);
        EACH_REFLECTION EACH_VECTOR entries[v] -= by->u[r][i] * sums[r][v];
        EACH_VECTOR store(extra + i * stride + v * LANES, entries[v]);
    }
}

/* The extra rows are those of sqrt(1 - kept) I, a group at a time. No pivot grows by more than a
 * factor of about 1 / sqrt(kept), so the rows need no reordering. */
static void shrink(const mf_system *system, double kept, double *scratch) {
    double (*targets)[MF_MOST_EXTRA] = (void *)scratch;
    _Alignas(64) double on_stack[MF_EXTRA_ON_STACK];
    reflections by;
    by.scale = sqrt(kept);
    for (ptrdiff_t stop = (system->n + PANEL - 1) & -PANEL, size; stop > 0; stop -= size) {
        by.stride = mf_sample_stride(stop);
        size = MF_EXTRA_ON_STACK / by.stride & -PANEL;
        double *extra = size < MF_LEAST_EXTRA ? targets[system->n_outputs] : on_stack;
        size = size < MF_LEAST_EXTRA ? MF_LEAST_EXTRA : size < MF_MOST_EXTRA ? size : MF_MOST_EXTRA;
        memset(targets, 0, system->n_outputs * sizeof *targets);
        by.count = 0;
        for (ptrdiff_t first = stop - PANEL; first >= 0; first -= PANEL) {
            double *rows = system->T + mf_row_start(first);
            const ptrdiff_t width = (first & -MF_PAD) + MF_PAD;
            /* An extra row joins at the panel that has its one entry. */
            for (ptrdiff_t j; by.count < size && (j = stop - 1 - by.count) >= first; by.count++) {
                double *row = memset(extra + by.count * by.stride, 0, width * sizeof(double));
                if (j < system->n) row[j] = sqrt(1 - kept);
            }
            clear_panel(&by, system, first, extra, targets);
            ptrdiff_t j = 0;
            for (; j + 3 * LANES <= first; j += 3 * LANES)
                reflect(3, &by, rows + j, width, extra + j);
            if (j + 2 * LANES == first) reflect(2, &by, rows + j, width, extra + j);
            if (j + LANES == first) reflect(1, &by, rows + j, width, extra + j);
        }
        by.scale = 1;
    }
}

static void rotate(double *a, double *b, ptrdiff_t n, double cosine, double sine) {
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vec first = load(a + j), second = load(b + j);
        store(a + j, cosine * first - sine * second);
        store(b + j, sine * first + cosine * second);
    }
}

/* Each rotation of a row waits for the one before, so the rows of a block share the lanes. */
static void rotate_columns(double *T, ptrdiff_t row, ptrdiff_t first, ptrdiff_t stop,
                           const double *cosines, const double *sines) {
    const ptrdiff_t top = row & -MF_PAD, stride = top + MF_PAD;
    const ptrdiff_t shared = top - 1 > first ? top - 1 : first;
    double *entries = T + mf_row_start(row);
    if (row == top) {
        vec carried[MF_PAD / LANES] = {{0}}, next[MF_PAD / LANES] = {{0}}, done[MF_PAD / LANES];
        EACH_ROW carried[r / LANES][r % LANES] = entries[r * stride + first];
        for (ptrdiff_t j = first; j < shared; j++) {
            const double cosine = cosines[j - first], sine = sines[j - first];
            EACH_ROW next[r / LANES][r % LANES] = entries[r * stride + j + 1];
            UNROLL for (int v = 0; v < MF_PAD / LANES; v++) {
                done[v] = cosine * carried[v] + sine * next[v];
                carried[v] = cosine * next[v] - sine * carried[v];
            }
            EACH_ROW entries[r * stride + j] = done[r / LANES][r % LANES];
        }
        EACH_ROW entries[r * stride + shared] = carried[r / LANES][r % LANES];
    }
    double carried = entries[shared];
    for (ptrdiff_t j = shared; j < stop; j++) {
        const double cosine = cosines[j - first], sine = sines[j - first], next = entries[j + 1];
        entries[j] = cosine * carried + sine * next;
        carried = cosine * next - sine * carried;
    }
    entries[stop] = carried;
}

const mf_triangle_ops MF_VARIANT(mf_triangles) = {
    solve, solve_many, solve_transposed, add_outer, add_samples, shrink, rotate, rotate_columns,
};
