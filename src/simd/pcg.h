/* O'Neill's PCG64 (XSL RR 128/64), as numpy.random.PCG64 has it, for drawing many at once. */
#ifndef MF_PCG_H
#define MF_PCG_H

#include <stddef.h>
#include <stdint.h>

/* The low and the high half of the state, and of the increment. */
typedef struct {
    uint64_t state[2], increment[2];
} mf_pcg;

typedef unsigned __int128 mf_wide;

#define MF_WIDE(low, high) ((mf_wide)(high) << 64 | (low))
#define MF_PCG_MULTIPLIER MF_WIDE(0x4385DF649FCCF645u, 0x2360ED051FC65DA4u)

static inline uint64_t mf_pcg_output(mf_wide state) {
    const uint64_t mixed = (uint64_t)(state >> 64) ^ (uint64_t)state;
    const unsigned turn = state >> 122;
    return mixed >> turn | mixed << (-turn & 63);
}

/* out[i] = low + (the top `n_bits` of draw i + `shift`) * unit. */
static inline void mf_pcg_fill(mf_pcg *pcg, int n_bits, double shift, double unit, double low,
                               double *out, ptrdiff_t n) {
    const mf_wide increment = MF_WIDE(pcg->increment[0], pcg->increment[1]);
    const mf_wide square = MF_PCG_MULTIPLIER * MF_PCG_MULTIPLIER;
    const mf_wide leap = increment * MF_PCG_MULTIPLIER + increment;
    mf_wide state = MF_WIDE(pcg->state[0], pcg->state[1]);
#define MF_DRAW(state) (low + ((int64_t)(mf_pcg_output(state) >> (64 - n_bits)) + shift) * unit)
    /* Two steps at a time halve the wait for the multiplier. */
    for (ptrdiff_t i = 0; i + 1 < n; i += 2) {
        out[i] = MF_DRAW(state * MF_PCG_MULTIPLIER + increment);
        out[i + 1] = MF_DRAW(state = state * square + leap);
    }
    if (n % 2) out[n - 1] = MF_DRAW(state = state * MF_PCG_MULTIPLIER + increment);
    pcg->state[0] = (uint64_t)state, pcg->state[1] = state >> 64;
}

static inline uint64_t mf_pcg_next(void *generator) {
    mf_pcg *pcg = generator;
    const mf_wide state = MF_WIDE(pcg->state[0], pcg->state[1]) * MF_PCG_MULTIPLIER +
                          MF_WIDE(pcg->increment[0], pcg->increment[1]);
    pcg->state[0] = (uint64_t)state, pcg->state[1] = state >> 64;
    return mf_pcg_output(state);
}

#endif
