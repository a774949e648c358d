/* Polynomials on a cell of the multipole tree, and the matrices that take moments to them.
 *
 * The basis has the products of Chebyshev polynomials in up to three coordinates, which run from -1
 * to 1 over the cell. They are in order of total degree, and within that by the falling degree of
 * each axis in turn. So the basis for a lower degree is the start of that for a higher one. */
#ifndef MF_CHEBYSHEV_SUMS_H
#define MF_CHEBYSHEV_SUMS_H

#include <stddef.h>
#include <stdint.h>

#include "isa.h"

enum {
    MF_MOST_AXES = 3,
    MF_MOST_DEGREE = 24,
    /* Vectors on the basis are padded with zeros to a multiple of this. */
    MF_BASIS_PANEL = 8,
    MF_MOST_BASIS = 2928,
    MF_MOST_TRANSLATED = 4
};

static inline ptrdiff_t mf_basis_size(int dim, int degree) {
    const ptrdiff_t n = degree + 1;
    return dim == 1 ? n : dim == 2 ? n * (n + 1) / 2 : n * (n + 1) * (n + 2) / 6;
}

static inline ptrdiff_t mf_padded_basis_size(int dim, int degree) {
    return (mf_basis_size(dim, degree) + MF_BASIS_PANEL - 1) & -MF_BASIS_PANEL;
}

/* K(x, x') = basis(x)' A basis(x'), for x in a source cell and x' in a target cell. A's columns are
 * in panels, and a panel has only its first heights[p] rows. The rest are negligible. */
typedef struct {
    const double *entries;
    const int32_t *heights;
    int n_panels, source_degree, target_degree;
} mf_translation;

/* polynomial += S A' S moments. The diagonal S has the `signs` by which a reflection of both cells
 * changes the basis. */
typedef struct {
    const double *moments, *signs;
    double *polynomial;
} mf_translation_use;

typedef struct {
    /* The padded basis at u. `out` has room for one more panel. */
    void (*basis)(int dim, int degree, const double *u, double *out);
    /* values[c] += the value at u of polynomial c, for c < n. They lie a padded size apart. */
    void (*evaluate)(int dim, int degree, const double *u, const double *polynomials, int n,
                     double *values);
    /* Add amounts[c] basis(u) to row c of the moments, which are laid out in the same way. */
    void (*add_moments)(int dim, int degree, const double *u, const double *amounts, int n,
                        double *moments);
    /* Make n <= MF_MOST_TRANSLATED uses of a matrix, in one pass over it. */
    void (*translate)(const mf_translation *, int dim, int n, const mf_translation_use *);
} mf_chebyshev_ops;

MF_DISPATCH(mf_chebyshev_ops, mf_chebyshev_sums)

#endif
