/* Tables of uniform draws, with a column for each of several PCG64 generators.
 *
 * Draw i of generator j goes to entry i * width + j. A table must have room for MF_SPARE_DRAWS more
 * entries, which may be overwritten. */
#ifndef MF_UNIFORMS_H
#define MF_UNIFORMS_H

#include "isa.h"
#include "pcg.h"

#define MF_SPARE_DRAWS 8

typedef struct {
    /* As `uniform_from` in draws.pxd. If there is an `odd` table, the two take the draws in turn. */
    void (*levels)(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double *out,
                   double *odd);
    /* As NumPy's uniform(-half_width, half_width). */
    void (*centred)(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double half_width,
                    double *out);
} mf_uniforms_ops;

MF_DISPATCH(mf_uniforms_ops, mf_uniforms)

static inline double mf_level_from(uint64_t word) { return ((int64_t)(word >> 12) + 0.5) * 0x1p-52; }

#endif
