/* learner_lanes.h. */
#include "learner_lanes.h"

#include "losses.h"

/* The vectors of learners that advance together. Their sums for a pass fill eight registers. */
#define WIDE (LANES == MF_LEARNERS ? 1 : 2)
#define EACH_VECTOR UNROLL for (int v = 0; v < WIDE; v++)
#define EACH_SAMPLE UNROLL for (int s = 0; s < MF_PASS; s++)
#define EACH_EARLIER UNROLL for (int e = 0; e < s; e++)
/* The size of every basis is a multiple of this. */
#define STRETCH 4

/* What all learners share of one pass: the features that are not 0, and the kernel's values. */
typedef struct {
    ptrdiff_t first, end;
    double gram[MF_PASS][MF_PASS];
} pass;

typedef double stretch __attribute__((vector_size(8 * STRETCH), aligned(8)));
typedef int64_t stretch_bits __attribute__((vector_size(8 * STRETCH), aligned(8), may_alias));

INLINE int are_zero(const double *rows, ptrdiff_t size) {
    stretch_bits any = {0};
    EACH_SAMPLE any |= *(const stretch_bits *)(rows + s * size);
    return !(any[0] | any[1] | any[2] | any[3]);
}

INLINE void describe(const double *rows, ptrdiff_t size, pass *out) {
    ptrdiff_t first = 0, end = size;
    while (first < end && are_zero(rows + first, size)) first += STRETCH;
    while (first < end && are_zero(rows + end - STRETCH, size)) end -= STRETCH;
    stretch sums[MF_PASS][MF_PASS] = {{{0}}};
    for (ptrdiff_t j = first; j < end; j += STRETCH) EACH_SAMPLE EACH_EARLIER
        sums[s][e] +=
            *(const stretch *)(rows + s * size + j) * *(const stretch *)(rows + e * size + j);
    EACH_SAMPLE EACH_EARLIER
        out->gram[s][e] = (sums[s][e][0] + sums[s][e][2]) + (sums[s][e][1] + sums[s][e][3]);
    out->first = first, out->end = end;
}

INLINE void add(double *w, const double *rows, ptrdiff_t size, const pass *of,
                vec (*amounts)[WIDE]) {
    for (ptrdiff_t at = of->first, end = of->end; at < end; at += STRETCH)
        UNROLL for (ptrdiff_t k = 0; k < STRETCH; k++) {
            const ptrdiff_t j = at + k;
            vec weights[WIDE];
            EACH_VECTOR weights[v] = load(w + j * MF_LEARNERS + v * LANES);
            EACH_SAMPLE EACH_VECTOR weights[v] += amounts[s][v] * rows[s * size + j];
            EACH_VECTOR store(w + j * MF_LEARNERS + v * LANES, weights[v]);
        }
}

/* One pass, for the learners from `lane` on in one panel. */
INLINE void learn_pass(int loss, const mf_panels *panels, double *w, const mf_panel_step *steps,
                       int lane, const double *rows, const double *y, const pass *of) {
    const ptrdiff_t size = panels->size;
    EACH_SAMPLE __builtin_prefetch(steps[s].scale), __builtin_prefetch(steps[s].gain);
    /* The values of A, which become the amounts. */
    vec sums[MF_PASS][WIDE] = {{{0}}};
    for (ptrdiff_t at = of->first; at < of->end; at += STRETCH)
        UNROLL for (ptrdiff_t k = 0; k < STRETCH; k++) EACH_SAMPLE EACH_VECTOR
            sums[s][v] += load(w + (at + k) * MF_LEARNERS + v * LANES) * rows[s * size + at + k];
    EACH_SAMPLE EACH_VECTOR {
        const ptrdiff_t at = lane + v * LANES;
        EACH_EARLIER sums[s][v] += of->gram[s][e] * sums[e][v];
        sums[s][v] = load(steps[s].gain + at) * -derivative_of(loss, &panels->loss,
                                                               load(steps[s].scale + at),
                                                               sums[s][v], splat(y[s]));
    }
    add(w, rows, size, of, sums);
    if (panels->n_functions == 1) return;
    EACH_SAMPLE EACH_VECTOR
        sums[s][v] = MF_SUM_AMOUNT(load(steps[s].weight + lane + v * LANES), sums[s][v]);
    add(w + size * MF_LEARNERS, rows, size, of, sums);
}

INLINE void learn_with(int loss, const mf_panels *shared, const double *rows, const double *y,
                       ptrdiff_t n) {
    const mf_panels panels = *shared;
    pass passes[MF_MOST_ROWS / MF_PASS];
    for (ptrdiff_t i = 0; i < n; i += MF_PASS)
        describe(rows + i * panels.size, panels.size, passes + i / MF_PASS);
    /* Each panel's wait for its amounts is filled by the next panel's work. */
    for (ptrdiff_t i = 0; i < n; i += MF_PASS)
        for (ptrdiff_t p = 0; p < panels.n_panels; p++)
            for (int lane = 0; lane < MF_LEARNERS; lane += WIDE * LANES)
                learn_pass(loss, &panels, panels.weights + p * panels.weights_stride + lane,
                           panels.steps + p * panels.steps_stride + i, lane,
                           rows + i * panels.size, y + i, passes + i / MF_PASS);
}

static void learn(const mf_panels *panels, const double *rows, const double *y, ptrdiff_t n) {
#define LEARN_WITH(name)                                                                           \
    if (panels->loss.kind == MF_LOSS_##name) learn_with(MF_LOSS_##name, panels, rows, y, n);
    MF_LOSSES(LEARN_WITH)
}

#define GATHER(field)                                                                              \
    for (ptrdiff_t i = 0; i < n; i++) {                                                            \
        vec lanes;                                                                                 \
        UNROLL for (int l = 0; l < LANES; l++) lanes[l] = own[l].field[i];                         \
        store(out[i].field + lane, lanes);                                                         \
    }

static void gather(const mf_steps *of, int n_functions, ptrdiff_t n, mf_panel_step *restrict out) {
    for (int lane = 0; lane < MF_LEARNERS; lane += LANES) {
        const mf_steps *restrict own = of + lane;
        GATHER(scale)
        GATHER(gain)
        if (n_functions > 1) GATHER(weight)
    }
}

const mf_learner_lane_ops MF_VARIANT(mf_learner_lanes) = {gather, learn};
