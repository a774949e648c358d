/* PCG64 in vector lanes, with the bits of pcg.h. Its 128-bit products are made from 32-bit ones,
 * which repays only with four lanes or more.
 *
 * Every k-th state of the generator is again a linear congruential sequence. So several lanes can
 * take turns at one generator (the leapfrog method), and none waits for another. */
#include "uniforms.h"

#include "vec_elementary.h"

#if LANES >= 4

#if LANES == 8
#define ON_WORDS(op, a, b) (bits) _mm512_##op((__m512i)(a), (__m512i)(b))
#else
#define ON_WORDS(op, a, b) (bits) _mm256_##op((__m256i)(a), (__m256i)(b))
#endif
#define LOW_HALF 0xffffffffu
/* Fewer draws of each generator do not repay loading the lanes. */
#define FEWEST_ROWS 8

/* The halves of a 128-bit number in each lane. */
typedef struct {
    bits low, high;
} wide;

INLINE wide lanes_of(const uint64_t *const *halves) {
    bits low = {0}, high = {0};
    UNROLL for (int l = 0; l < LANES; l++) low[l] = halves[l][0], high[l] = halves[l][1];
    return (wide){low, high};
}

/* The product of the low 32 bits of each. */
INLINE bits times_half(bits x, uint64_t y) { return ON_WORDS(mul_epu32, x, (bits){0} + y); }

/* The low 32 bits of each half of x times the other half of y. */
INLINE bits times_crosswise(bits x, uint64_t y) {
    return ON_WORDS(mullo_epi32, x, (bits){0} + (y << 32 | y >> 32));
}

INLINE wide multiply_add(wide x, mf_uint128 multiplier, wide increment) {
    const uint64_t low = (uint64_t)multiplier, high = multiplier >> 64;
    const bits upper = x.low >> 32;
    const bits first = times_half(x.low, low) + (increment.low & LOW_HALF);
    const bits second = times_half(upper, low) + (increment.low >> 32) + (first >> 32);
    const bits third = times_half(x.low, low >> 32) + (second & LOW_HALF);
    const bits cross =
        ON_WORDS(add_epi32, times_crosswise(x.low, high), times_crosswise(x.high, low));
    return (wide){
        (first & LOW_HALF) | third << 32,
        times_half(upper, low >> 32) + increment.high + times_half(x.low, high) + (second >> 32) +
            (third >> 32) + times_half(x.high, low) + ((cross + (cross >> 32)) << 32),
    };
}

/* A level if `half_width` is NULL, and else a centred draw. */
INLINE vec draws_at(wide state, const double *half_width) {
    const bits mixed = state.high ^ state.low, rotation = state.high >> 58;
    const bits word =
        ON_WORDS(srlv_epi64, mixed, rotation) | ON_WORDS(sllv_epi64, mixed, 64 - rotation);
    const vec from_one_to_two = (vec)(word >> 12 | ONE_BITS);
    if (!half_width) return from_one_to_two - (1 - 0x1p-53);
    /* NumPy takes one more bit. If it is set, 1 becomes 1 - 2^-53. */
    return (from_one_to_two - (vec)(ONE_BITS - (word >> 11 & 1))) * (2 * *half_width) - *half_width;
}

/* Store n >= 1 vectors from each of two states, `stride` apart. Returns the second's last state. */
INLINE wide fill_two(wide x, wide y, mf_uint128 multiplier, wide increment, ptrdiff_t n,
                     ptrdiff_t stride, double *of_x, double *of_y, const double *half_width) {
    for (ptrdiff_t at = 0;; at += stride) {
        store(of_x + at, draws_at(x, half_width)), store(of_y + at, draws_at(y, half_width));
        if (!--n) return y;
        x = multiply_add(x, multiplier, increment), y = multiply_add(y, multiplier, increment);
    }
}

/* All lanes take turns at one generator. Returns the number of rows filled. */
INLINE ptrdiff_t fill_one_column(mf_pcg *pcg, ptrdiff_t rows, double *out, double *odd,
                                 const double *half_width) {
    const ptrdiff_t stride = odd ? LANES : 2 * LANES;
    mf_uint128 multiplier = 1, sum = 0;
    uint64_t states[2 * LANES][2];
    if (rows < 4 * stride) return 0;
    UNROLL for (int i = 0; i < 2 * LANES; i++) {
        sum += multiplier, multiplier *= MF_PCG_MULTIPLIER;
        mf_pcg_next(pcg);
        states[i][0] = pcg->state[0], states[i][1] = pcg->state[1];
    }
    sum *= MF_UINT128(pcg->increment[0], pcg->increment[1]);
    const wide increment = {(bits){0} + (uint64_t)sum, (bits){0} + (uint64_t)(sum >> 64)};
    const uint64_t *of_x[LANES], *of_y[LANES];
    UNROLL for (int l = 0; l < LANES; l++)
        of_x[l] = states[odd ? 2 * l : l], of_y[l] = states[odd ? 2 * l + 1 : LANES + l];
    const wide y = fill_two(lanes_of(of_x), lanes_of(of_y), multiplier, increment, rows / stride,
                            stride, out, odd ? odd : out + LANES, half_width);
    pcg->state[0] = y.low[LANES - 1], pcg->state[1] = y.high[LANES - 1];
    return rows - rows % stride;
}

/* A generator in each lane, with one vector for its even draws and one for its odd ones. A partial
 * vector comes first, since it overwrites the next row's start. */
INLINE ptrdiff_t fill_columns(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double *out,
                              double *odd, const double *half_width) {
    const mf_uint128 multiplier = MF_PCG_MULTIPLIER;
    if (rows < FEWEST_ROWS) return 0;
    if (!odd) rows -= rows % 2;
    for (ptrdiff_t first = (width - 1) / LANES * LANES; first >= 0; first -= LANES) {
        const uint64_t *states[LANES], *increments[LANES];
        UNROLL for (int l = 0; l < LANES; l++) {
            const mf_pcg *pcg = generators[first + l < width ? first + l : first];
            states[l] = pcg->state, increments[l] = pcg->increment;
        }
        const wide increment = lanes_of(increments);
        wide x = multiply_add(lanes_of(states), multiplier, increment);
        x = fill_two(x, multiply_add(x, multiplier, increment), multiplier * multiplier,
                     multiply_add(increment, multiplier, increment), odd ? rows : rows / 2,
                     odd ? width : 2 * width, out + first, (odd ? odd : out + width) + first,
                     half_width);
        UNROLL for (int l = 0; l < LANES; l++) {
            if (first + l >= width) continue;
            mf_pcg *pcg = generators[first + l];
            pcg->state[0] = x.low[l], pcg->state[1] = x.high[l];
        }
    }
    return rows;
}

#endif

INLINE void fill(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double *out, double *odd,
                 const double *half_width) {
    ptrdiff_t done = 0;
#if LANES >= 4
    done = width == 1 ? fill_one_column(*generators, rows, out, odd, half_width)
                      : fill_columns(generators, width, rows, out, odd, half_width);
#endif
    for (ptrdiff_t j = 0; j < width && done < rows; j++) {
        mf_pcg *generator = generators[j], pcg = *generator;
        for (ptrdiff_t at = done * width + j; at < rows * width; at += width) {
            const uint64_t word = mf_pcg_next(&pcg);
            out[at] = half_width ? (int64_t)(word >> 11) * 0x1p-52 * *half_width - *half_width
                                 : mf_level_from(word);
            if (odd) odd[at] = mf_level_from(mf_pcg_next(&pcg));
        }
        *generator = pcg;
    }
}

static void levels(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double *out,
                   double *odd) {
    fill(generators, width, rows, out, odd, NULL);
}

static void centred(void *const *generators, ptrdiff_t width, ptrdiff_t rows, double half_width,
                    double *out) {
    fill(generators, width, rows, out, NULL, &half_width);
}

const mf_uniforms_ops MF_VARIANT(mf_uniforms) = {levels, centred};
