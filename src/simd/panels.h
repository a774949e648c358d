/* Piecewise polynomials of a vector, where each lane has its own panel. */
#ifndef MF_PANELS_H
#define MF_PANELS_H

#include "vec.h"

/* Entries k and k + 1 of every second row. */
INLINE vec pairs_of(const double *const *rows, int k) {
#if LANES == 8
    const __m256d low = _mm256_loadu2_m128d(rows[2] + k, rows[0] + k);
    const __m256d high = _mm256_loadu2_m128d(rows[6] + k, rows[4] + k);
    return _mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1);
#elif LANES == 4
    return _mm256_loadu2_m128d(rows[2] + k, rows[0] + k);
#else
    return load(rows[0] + k);
#endif
}

/* The table has a row for each panel: an even number of coefficients, lowest power first. */
INLINE vec panel_values(const double *table, int size, bits panel, vec z) {
    const double *rows[LANES];
    UNROLL for (int l = 0; l < LANES; l++) rows[l] = table + panel[l] * size;
    vec total = {0};
    UNROLL for (int k = size - 2; k >= 0; k -= 2) {
        const vec even = pairs_of(rows, k), odd = pairs_of(rows + 1, k);
#ifdef X86
        const vec pair = vfma(X86(unpackhi)(even, odd), z, X86(unpacklo)(even, odd));
#else
        const vec pair = vfma((vec){even[1], odd[1]}, z, (vec){even[0], odd[0]});
#endif
        total = k == size - 2 ? pair : vfma(total, z * z, pair);
    }
    return total;
}

#endif
