/* PCG64 in vector lanes, with the bits of pcg.h. Its 128-bit products are made from 32-bit ones,
 * which repays only with four lanes or more. */
#ifndef MF_VEC_PCG_H
#define MF_VEC_PCG_H

#include "pcg.h"
#include "vec.h"

#if LANES >= 4

#if LANES == 8
#define ON_WORDS(op, a, b) (bits) _mm512_##op((__m512i)(a), (__m512i)(b))
#else
#define ON_WORDS(op, a, b) (bits) _mm256_##op((__m256i)(a), (__m256i)(b))
#endif
#define LOW_HALF 0xffffffffu

/* The halves of each lane's state and increment. The lanes share a multiplier. */
typedef struct {
    bits low, high, add_low, add_high;
} pcg_lanes;

INLINE pcg_lanes lanes_of(const mf_pcg *each) {
    bits low = {0}, high = {0}, add_low = {0}, add_high = {0};
    UNROLL for (int l = 0; l < LANES; l++) {
        low[l] = each[l].state[0], high[l] = each[l].state[1];
        add_low[l] = each[l].increment[0], add_high[l] = each[l].increment[1];
    }
    return (pcg_lanes){low, high, add_low, add_high};
}

INLINE void get_state(const pcg_lanes *lanes, int l, mf_pcg *pcg) {
    pcg->state[0] = lanes->low[l], pcg->state[1] = lanes->high[l];
}

/* The product of the low 32 bits of each. */
INLINE bits times_half(bits x, uint64_t y) { return ON_WORDS(mul_epu32, x, (bits){0} + y); }

/* The low 32 bits of each half of x times the other half of y. */
INLINE bits times_crosswise(bits x, uint64_t y) {
    return ON_WORDS(mullo_epi32, x, (bits){0} + (y << 32 | y >> 32));
}

INLINE void advance_lanes(pcg_lanes *g, mf_uint128 multiplier) {
    const uint64_t low = (uint64_t)multiplier, high = multiplier >> 64;
    const bits x = g->low, upper = x >> 32;
    const bits first = times_half(x, low) + (g->add_low & LOW_HALF);
    const bits second = times_half(upper, low) + (g->add_low >> 32) + (first >> 32);
    const bits third = times_half(x, low >> 32) + (second & LOW_HALF);
    const bits cross = ON_WORDS(add_epi32, times_crosswise(x, high), times_crosswise(g->high, low));
    g->low = (first & LOW_HALF) | third << 32;
    g->high = times_half(upper, low >> 32) + g->add_high + times_half(x, high) + (second >> 32) +
              (third >> 32) + times_half(g->high, low) + ((cross + (cross >> 32)) << 32);
}

INLINE bits output_of_lanes(const pcg_lanes *g) {
    const bits mixed = g->high ^ g->low, rotation = g->high >> 58;
    return ON_WORDS(srlv_epi64, mixed, rotation) | ON_WORDS(sllv_epi64, mixed, 64 - rotation);
}

#endif
#endif
