/* Each factor's entries are a geometric sequence times constants, so a sample needs two
 * exponentials, taken across a batch of samples, and then only multiplications. */
#include "feature_sums.h"

/* A wider vector would straddle the stores of the previous sample's window, and stall. */
#define MF_MAX_LANES MF_ALIGN
#include "vec.h"

enum { EVALUATE, ADD, LEARN };

typedef struct {
    double head[MF_ALIGN]; /* the start of the sequence */
    double ratio;          /* from one vector to the next */
    int64_t place;
} seed;

INLINE seed *seeds_of(const mf_factor *factor, double *scratch) {
    return (seed *)(scratch + factor->scratch);
}

INLINE double *entries_of(const mf_factor *factor, double *scratch) {
    return scratch + factor->scratch + MF_BATCH * MF_SEED;
}

static void sow(const mf_factor *shared, ptrdiff_t dim, const double *x, ptrdiff_t n,
                seed *restrict seeds) {
    const mf_factor factor = *shared;
    if (factor.kind == MF_MONOMIALS) {
        for (ptrdiff_t i = 0; i < n; i++) seeds[i].place = 0;
        return;
    }
    const double per_length = 1 / factor.length, per_cell = 1 / factor.cell_width;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec offset = {0}, power[2], exponent[2];
        mask place = {0};
        UNROLL for (int l = 0; l < LANES; l++)
            offset[l] = x[(i + l < n ? i + l : i) * dim + factor.axis];
        offset -= factor.origin;
        if (factor.kind == MF_WINDOW) {
            vec cell = (offset * per_cell + ROUNDER) - ROUNDER;
            vec z = (offset - cell * factor.cell_width) * per_length;
            exponent[0] = -z * (z + (factor.size - 1) * factor.spacing);
            exponent[1] = z * (2 * factor.spacing);
            exp2_scaled(2, LOG2_E, exponent, power);
            place = (mask)((cell - factor.first_cell) * factor.cell_stride + ROUNDER) & INT32_MAX;
        } else {
            power[1] = offset * per_length;
            exponent[0] = power[1] * power[1];
            exp2_scaled(1, -LOG2_E / 2, exponent, power);
        }
        const vec square = power[1] * power[1], second = power[0] * power[1];
        const vec head[] = {power[0], second, power[0] * square, second * square};
        const vec ratio = LANES == 2 ? square : square * square;
        UNROLL for (int l = 0; l < LANES; l++) {
            UNROLL for (int j = 0; j < LANES; j++) seeds[i + l].head[j] = head[j][l];
            seeds[i + l].ratio = ratio[l];
            seeds[i + l].place = place[l];
        }
    }
}

INLINE void grow(const mf_factor *factor, const seed *from, const double *x, double *entries) {
    const ptrdiff_t size = factor->size;
    const double *constants = factor->constants;
    if (factor->kind == MF_MONOMIALS) {
        const int32_t *parents = factor->parents;
        const double per_length = 1 / factor->length;
        entries[0] = 1;
        for (ptrdiff_t j = 1; j < size; j++)
            entries[j] = entries[parents[2 * j]] * (x[parents[2 * j + 1]] * per_length);
        for (ptrdiff_t j = 0; j < size; j++) entries[j] *= constants[j];
        return;
    }
    vec sequence = load(from->head);
    for (ptrdiff_t j = 0; j < size; j += LANES, sequence *= from->ratio)
        store(entries + j, sequence * load(constants + j));
}

/* With `adding`, weights += amount * features. Without, the dot product of the two. */
INLINE double contract(int adding, const mf_product *product, ptrdiff_t sample, double *weights,
                       double amount, double *scratch) {
    static const double one = 1;
    const int n_factors = product->n_factors;
    const mf_factor *factors = product->factors;
    const double *outer = n_factors > 1 ? entries_of(factors, scratch) : &one;
    const double *middle = n_factors > 2 ? entries_of(factors + 1, scratch) : &one;
    const double *last = entries_of(factors + n_factors - 1, scratch);
    weights += product->start;
    for (int f = 0; f < n_factors; f++) weights += seeds_of(factors + f, scratch)[sample].place;

    vec total = {0};
    for (const mf_row *row = product->rows, *stop = row + product->n_rows; row < stop; row++) {
        const double leading = outer[row->entry[0]] * middle[row->entry[1]];
        const ptrdiff_t end = row->end;
        double *w = weights + row->place;
        vec sum = {0};
        for (ptrdiff_t j = row->first; j < end; j += LANES) {
            if (adding) store(w + j, load(w + j) + (amount * leading) * load(last + j));
            else sum += load(w + j) * load(last + j);
        }
        total += sum * leading;
    }
    return adding ? 0 : sum_lanes(total);
}

/* One batch of samples. Adding reads its coefficients from y. */
typedef struct {
    const mf_basis *basis;
    double *weights, *scratch, *sums;
    const double *x, *y;
    mf_steps steps;
    ptrdiff_t n;
} batch;

INLINE void sweep_products(int job, const batch *b) {
    const mf_basis *basis = b->basis;
    const mf_product *first = basis->products, *stop = first + basis->n_products;
    const int channels = job == ADD ? 1 : basis->channels;
    for (ptrdiff_t i = 0; i < b->n; i++) {
        for (const mf_product *p = first; p < stop; p++)
            for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++)
                grow(f, seeds_of(f, b->scratch) + i, b->x + i * basis->dim,
                     entries_of(f, b->scratch));
        for (int c = 0; job != ADD && c < channels; c++) {
            double sum = 0;
            for (const mf_product *p = first; p < stop; p++)
                sum += contract(0, p, i, b->weights + c * basis->size, 0, b->scratch);
            b->sums[2 * i + c] = sum;
        }
        if (job == EVALUATE) continue;
        double amount = b->y[i];
        if (job == LEARN) amount = b->steps.gain[i] * (amount - b->steps.scale[i] * b->sums[2 * i]);
        for (int c = 0; c < channels; c++)
            for (const mf_product *p = first; p < stop; p++)
                contract(1, p, i, b->weights + c * basis->size,
                         c ? -b->steps.weight[i] * amount : amount, b->scratch);
    }
}

/* One RBF in one dimension: a sample's features stay in registers. */
#define MOST_VECTORS (40 / LANES)

/* The dot product in every lane. Each step waits for the last, so the sum is a shallow tree. */
INLINE vec dot(int n_vectors, const double *w, const vec *features) {
    vec part[4] = {{0}};
    UNROLL for (int j = 0; j < n_vectors && j < 4; j++) part[j] = load(w + j * LANES) * features[j];
    UNROLL for (int j = 4; j < n_vectors; j++) part[j % 4] += load(w + j * LANES) * features[j];
    vec sum = (part[0] + part[1]) + (part[2] + part[3]);
#if LANES == 4
    sum += (vec){sum[2], sum[3], sum[0], sum[1]};
    return sum + (vec){sum[1], sum[0], sum[3], sum[2]};
#else
    return sum + (vec){sum[1], sum[0]};
#endif
}

INLINE void sweep_line(int job, int n_vectors, const batch *shared) {
    const batch b = *shared;
    const mf_factor *factor = b.basis->products->factors;
    const seed *seeds = seeds_of(factor, b.scratch);
    const double *constants = factor->constants;
    const ptrdiff_t second = b.basis->channels == 2 ? b.basis->size : 0;
    for (ptrdiff_t i = 0; i < b.n; i++) {
        vec features[MOST_VECTORS], sequence = load(seeds[i].head);
        const vec ratio = splat(seeds[i].ratio);
        UNROLL for (int j = 0; j < n_vectors; j++, sequence *= ratio)
            features[j] = sequence * load(constants + j * LANES);
        double *w = b.weights + seeds[i].place;
        const vec sum = dot(n_vectors, w, features);
        b.sums[2 * i] = sum[0];
        if (second) b.sums[2 * i + 1] = dot(n_vectors, w + second, features)[0];
        if (job == EVALUATE) continue;
        const double gain = b.steps.gain[i];
        vec amount = gain * b.y[i] - (gain * b.steps.scale[i]) * sum;
        UNROLL for (int j = 0; j < n_vectors; j++)
            store(w + j * LANES, load(w + j * LANES) + amount * features[j]);
        if (!second) continue;
        amount *= -b.steps.weight[i];
        w += second;
        UNROLL for (int j = 0; j < n_vectors; j++)
            store(w + j * LANES, load(w + j * LANES) + amount * features[j]);
    }
}

INLINE void sweep(int job, const mf_basis *basis, double *weights, const double *x, const double *y,
                  const mf_steps *steps, ptrdiff_t n, double *sums, double *scratch) {
    const mf_product *first = basis->products, *stop = first + basis->n_products;
    const int line = job != ADD && basis->n_products == 1 && basis->dim == 1 &&
                     first->factors->kind != MF_MONOMIALS;
    for (ptrdiff_t at = 0; at < n; at += MF_BATCH) {
        batch b = {.basis = basis, .weights = weights, .scratch = scratch, .x = x + at * basis->dim,
                   .n = n - at < MF_BATCH ? n - at : MF_BATCH};
        if (job != ADD) b.sums = sums + 2 * at;
        if (job != EVALUATE) b.y = y + at;
        if (job == LEARN)
            b.steps = (mf_steps){steps->scale + at, steps->weight + at, steps->gain + at};
        for (const mf_product *p = first; p < stop; p++)
            for (const mf_factor *f = p->factors; f < p->factors + p->n_factors; f++)
                sow(f, basis->dim, b.x, b.n, seeds_of(f, scratch));
        switch (line ? first->factors->size : 0) {
#define LINE(size) case size: sweep_line(job, size / LANES, &b); break
            LINE(8); LINE(12); LINE(16); LINE(20); LINE(24); LINE(28); LINE(32); LINE(36); LINE(40);
            default: sweep_products(job, &b);
        }
    }
}

static void learn(const mf_basis *basis, double *weights, const double *x, const double *y,
                  const mf_steps *steps, ptrdiff_t n, double *sums, double *scratch) {
    sweep(LEARN, basis, weights, x, y, steps, n, sums, scratch);
}

static void evaluate(const mf_basis *basis, double *weights, const double *x, ptrdiff_t n,
                     double *sums, double *scratch) {
    sweep(EVALUATE, basis, weights, x, NULL, NULL, n, sums, scratch);
}

static void add(const mf_basis *basis, double *weights, const double *x, const double *coefficients,
                ptrdiff_t n, double *scratch) {
    sweep(ADD, basis, weights, x, coefficients, NULL, n, NULL, scratch);
}

const mf_feature_ops MF_VARIANT(mf_features) = {learn, evaluate, add};
