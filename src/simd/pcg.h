/* The PCG64 generator (XSL RR 128/64), inlined. It gives the same bits as numpy.random.PCG64.
 *
 * Reference: O'Neill, PCG: A Family of Simple Fast Space-Efficient Statistically Good Algorithms
 * for Random Number Generation. https://www.cs.hmc.edu/tr/hmc-cs-2014-0905.pdf */
#ifndef MF_PCG_H
#define MF_PCG_H

#include <stddef.h>
#include <stdint.h>

/* The low and the high half of the state, and of the increment. */
typedef struct {
    uint64_t state[2], increment[2];
} mf_pcg;

typedef unsigned __int128 mf_uint128;

#define MF_UINT128(low, high) ((mf_uint128)(high) << 64 | (low))
#define MF_PCG_MULTIPLIER MF_UINT128(0x4385DF649FCCF645u, 0x2360ED051FC65DA4u)

static inline uint64_t mf_pcg_output(mf_uint128 state) {
    const uint64_t mixed = (uint64_t)(state >> 64) ^ (uint64_t)state;
    const unsigned rotation = state >> 122;
    return mixed >> rotation | mixed << (-rotation & 63);
}

/* Pass over n draws, by repeated squaring of the step. */
static inline void mf_pcg_skip(mf_pcg *pcg, uint64_t n) {
    mf_uint128 state = MF_UINT128(pcg->state[0], pcg->state[1]), factor = MF_PCG_MULTIPLIER;
    mf_uint128 increment = MF_UINT128(pcg->increment[0], pcg->increment[1]);
    for (; n; n /= 2, increment *= factor + 1, factor *= factor)
        if (n % 2) state = state * factor + increment;
    pcg->state[0] = (uint64_t)state, pcg->state[1] = state >> 64;
}

/* The halves are multiplied apart, since GCC spills a whole 128-bit product. */
static inline uint64_t mf_pcg_next(void *generator) {
    mf_pcg *pcg = generator;
    const uint64_t low = pcg->state[0], high = pcg->state[1], factor = (uint64_t)MF_PCG_MULTIPLIER;
    const mf_uint128 sum =
        (mf_uint128)low * factor + MF_UINT128(pcg->increment[0], pcg->increment[1]);
    const uint64_t rest = low * (uint64_t)(MF_PCG_MULTIPLIER >> 64) + (uint64_t)(sum >> 64);
    pcg->state[0] = (uint64_t)sum, pcg->state[1] = high * factor + rest;
    return mf_pcg_output(MF_UINT128(pcg->state[0], pcg->state[1]));
}

#endif
