/* What feature_sums.c and feature_rules.c share: the entries of a tensor product's factors, and the
 * two bases that have loops of their own, which are a linear kernel and one RBF on a line. */
#ifndef MF_FEATURE_PRODUCTS_H
#define MF_FEATURE_PRODUCTS_H

#include "feature_recurrences.h"

INLINE void start_product(const mf_basis *basis, const mf_product *product, const double *x,
                          ptrdiff_t n, double *scratch) {
    double column[1 + MF_BATCH];
    for (const mf_factor *f = product->factors; f < product->factors + product->n_factors; f++) {
        gather(x + f->axis, basis->dim, n, column);
        start_factor(f, column + 1, n, recurrences_of(f, scratch));
    }
}

INLINE double *entries_of(const mf_factor *factor, ptrdiff_t sample, double *scratch) {
    const ptrdiff_t padded = (factor->size + MF_ALIGN - 1) & -MF_ALIGN;
    return scratch + factor->scratch + MF_BATCH * MF_RECURRENCE_SIZE + (sample & 1) * padded;
}

INLINE void fill_entries(const mf_factor *factor, const recurrences *from, ptrdiff_t sample,
                         const double *x, double *entries) {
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
    vec sequence = load(from->head[sample]);
    for (ptrdiff_t j = 0; j < size; j += LANES, sequence *= from->ratio[sample])
        store(entries + j, sequence * load(constants + j));
}

/* The entries of one sample, for each factor of a product. */
typedef struct {
    const double *outer, *middle, *last;
} tensor;

INLINE tensor tensor_of(const mf_product *product, ptrdiff_t sample, double *scratch) {
    static const double one = 1;
    const int n_factors = product->n_factors;
    const mf_factor *factors = product->factors;
    return (tensor){n_factors > 1 ? entries_of(factors, sample, scratch) : &one,
                    n_factors > 2 ? entries_of(factors + 1, sample, scratch) : &one,
                    entries_of(factors + n_factors - 1, sample, scratch)};
}

INLINE ptrdiff_t place_of(const mf_product *product, ptrdiff_t sample, double *scratch) {
    ptrdiff_t place = product->start;
    for (int f = 0; f < product->n_factors; f++)
        place += recurrences_of(product->factors + f, scratch)->place[sample];
    return place;
}

/* Whether the features are a constant and then one multiple of x. A square would have a parent. */
INLINE int is_linear(const mf_basis *basis) {
    const mf_factor *factor = basis->products->factors;
    return basis->n_products == 1 && factor->kind == MF_MONOMIALS && factor->size > basis->dim &&
           (factor->size == basis->dim + 1 || factor->parents[2 * (basis->dim + 1)] == 0);
}

INLINE int is_line(const mf_basis *basis) {
    return basis->n_products == 1 && basis->dim == 1 &&
           basis->products->factors->kind != MF_MONOMIALS;
}

#endif
