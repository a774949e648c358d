/* The walk of a copula chain, for each family of copula_families.h.
 *
 * It takes a few vectors of paths at a time, and a chunk of their steps. Only the recursion needs a
 * path in each lane. The innovations before it and the probabilities after it are computed on the
 * chunk as one flat array, so that even a single path fills the vectors there.
 *
 * Which loop takes an entry depends on the number of paths. So this file is compiled without
 * contraction, and every loop rounds alike. */
#include "copula_families.h"
#include "uniforms.h"

/* The entries of a chunk, and the vectors that a flat pass takes together. */
#define CHUNK 512
#define FLAT MOST_VECTORS

typedef void (*transform)(const mf_copula *, int n, vectors *);
typedef void (*recursion)(const mf_copula *, int n, vectors *, const vectors *);

/* Step i of path j is at i * width + j. The last vector of a row may reach into the next row. */
typedef struct {
    _Alignas(64) double a[CHUNK + 2 * LANES], b[CHUNK + 2 * LANES], c[CHUNK + 2 * LANES];
} chunk;

INLINE uint64_t next_word(const mf_paths *paths, ptrdiff_t path) {
    return paths->next ? paths->next(paths->generators[path]) : mf_pcg_next(paths->generators[path]);
}

/* As `uniform_from` in draws.pxd. */
INLINE vec uniforms_from(bits words) { return (vec)(words >> 12 | ONE_BITS) - (1 - 0x1p-53); }

/* The uniforms for `rows` steps of some paths, in e->a, and in e->b if a step takes two. */
static void draw(const mf_paths *paths, ptrdiff_t first, ptrdiff_t width, int n_uniforms,
                 ptrdiff_t rows, chunk *e) {
    if (paths->next || rows == 1)
        for (ptrdiff_t at = 0; at < rows * width; at += width)
            for (ptrdiff_t j = 0; j < width; j++) {
                e->a[at + j] = mf_level_from(next_word(paths, first + j));
                if (n_uniforms == 2) e->b[at + j] = mf_level_from(next_word(paths, first + j));
            }
    else
        MF_VARIANT(mf_uniforms).levels(paths->generators + first, width, rows, e->a,
                                       n_uniforms == 2 ? e->b : NULL);
    UNROLL for (int g = 0; g < 2; g++) {
        store(e->a + rows * width + g * LANES, splat(0.5));
        store(e->b + rows * width + g * LANES, splat(0.5));
    }
}

/* A single path fills every lane, so that no other lane takes a branch for it. */
INLINE vec load_row(const double *row, ptrdiff_t width) {
    return width == 1 ? splat(*row) : load(row);
}

INLINE void innovate_some(transform innovate, int n_uniforms, const mf_copula *k, int n, chunk *e,
                          ptrdiff_t at) {
    vectors v;
    EACH {
        v.a[g] = load(e->a + at + g * LANES), v.c[g] = splat(0);
        v.b[g] = n_uniforms == 2 ? load(e->b + at + g * LANES) : splat(0);
    }
    innovate(k, n, &v);
    EACH store(e->a + at + g * LANES, v.a[g]), store(e->b + at + g * LANES, v.b[g]);
    if (n_uniforms == 2) EACH store(e->c + at + g * LANES, v.c[g]);
}

/* Take `rows` steps, and put the state after every `times` of them in `kept`. `due` is the number
 * of steps until the first such state. Returns the number of entries kept.
 *
 * If `innovate` is given, `e` has uniforms. If `pcg` is given too, a single path draws them here
 * instead, which costs nothing while the integer units would wait for the recursion. */
INLINE ptrdiff_t recur(transform innovate, recursion next, const mf_copula *k, int n, mf_pcg *pcg,
                       vectors *state, const chunk *e, ptrdiff_t width, ptrdiff_t rows,
                       ptrdiff_t times, ptrdiff_t due, chunk *kept) {
    vectors x, v;
    ptrdiff_t size = 0;
    EACH x.a[g] = state->a[g], x.b[g] = state->b[g];
    for (ptrdiff_t at = 0; at < rows * width; at += width) {
        EACH {
            const ptrdiff_t i = at + g * LANES, own = n == 1 ? width : LANES;
            v.a[g] = pcg ? uniforms_from((bits){0} + mf_pcg_next(pcg)) : load_row(e->a + i, own);
            if (!innovate) v.b[g] = load_row(e->b + i, own), v.c[g] = load_row(e->c + i, own);
        }
        if (innovate) innovate(k, n, &v);
        next(k, n, &x, &v);
        if (--due) continue;
        EACH store(kept->a + size + g * LANES, x.a[g]), store(kept->b + size + g * LANES, x.b[g]);
        size += width, due = times;
    }
    EACH state->a[g] = x.a[g], state->b[g] = x.b[g];
    return size;
}

/* The latent variables in `kept` become draws in `to`, inside (0, 1). Since `flipped` is a
 * constant, the compiler drops the work for the other side. */
INLINE void leave_some(transform leave, int flipped, const mf_copula *k, int n, const chunk *kept,
                       double *to, ptrdiff_t at) {
    vectors x;
    EACH x.a[g] = load(kept->a + at + g * LANES), x.b[g] = load(kept->b + at + g * LANES);
    leave(k, n, &x);
    EACH {
        const vec u = vmax(flipped ? x.b[g] : x.a[g], splat(TINY));
        store(to + at + g * LANES, vmin(u, splat(1 - 0x1p-53)));
    }
}

static void write_out(const mf_output *out, double *to, ptrdiff_t width, ptrdiff_t size,
                      const double *u) {
    const ptrdiff_t per_draw = out->per_draw, per_path = out->per_path;
    if (per_path == 1 && width % LANES == 0)
        for (ptrdiff_t at = 0; at < size; at += width, to += per_draw)
            for (ptrdiff_t j = 0; j < width; j += LANES) store(to + j, load(u + at + j));
    else
        for (ptrdiff_t j = 0; j < width; j++, to += per_path)
            for (ptrdiff_t at = j, i = 0; at < size; at += width, i += per_draw) to[i] = u[at];
}

#define FLAT_PASS(size, some)                                                                      \
    {                                                                                              \
        ptrdiff_t at = 0;                                                                          \
        for (; at + (FLAT - 1) * LANES < (size); at += FLAT * LANES) some(FLAT, at);               \
        for (; at < (size); at += LANES) some(1, at);                                              \
    }

/* The states of up to LANES paths. Spare lanes get 1/2. */
INLINE void load_states(const mf_paths *paths, ptrdiff_t first, vectors *x) {
    const ptrdiff_t width = paths->width - first;
    vec lane;
    UNROLL for (int l = 0; l < LANES; l++) lane[l] = l;
    const mask used = (mask)(lane < (double)(width == 1 ? LANES : width));
    x->a[0] = choose(used, load_row(paths->p + first, width), splat(0.5));
    x->b[0] = choose(used, load_row(paths->q + first, width), splat(0.5));
}

INLINE void store_states(transform leave, const mf_copula *k, vectors *x, const mf_paths *paths,
                         ptrdiff_t first) {
    leave(k, 1, x);
    store(paths->p + first, vmax(x->a[0], splat(TINY)));
    store(paths->q + first, vmax(x->b[0], splat(TINY)));
}

/* One step of up to LANES paths. It stays in registers, since mixtures wait for each such step. */
INLINE void step_once(transform innovate, transform enter, recursion next, transform leave,
                      int n_uniforms, const mf_copula *k, const mf_paths *paths) {
    vectors x, e;
    load_states(paths, 0, &x);
    UNROLL for (int j = 0; j < n_uniforms; j++) {
        bits words = (bits){0} + next_word(paths, 0);
        UNROLL for (int l = 1; l < LANES; l++)
            if (l < paths->width) words[l] = next_word(paths, l);
        (j ? e.b : e.a)[0] = uniforms_from(words);
    }
    innovate(k, 1, &e), enter(k, 1, &x), next(k, 1, &x, &e);
    store_states(leave, k, &x, paths, 0);
}

INLINE void walk(transform innovate, transform enter, recursion next, transform leave,
                 int n_uniforms, int most, int is_cheap, const mf_copula *shared,
                 const mf_paths *paths, ptrdiff_t n_draws, ptrdiff_t times, const mf_output *out) {
    const mf_copula constants = *shared, *k = &constants;
    chunk e, kept;
    for (ptrdiff_t first = 0, width; first < paths->width; first += width) {
        const ptrdiff_t left = paths->width - first;
        const int n = most >= 4 && left > 3 * LANES ? 4 : most >= 2 && left > LANES ? 2 : 1;
        width = left < n * LANES ? left : n * LANES;
        const ptrdiff_t spare = width == 1 ? 0 : n * LANES - width;

        vectors state;
        for (int g = 0; g < n; g++) {
            vectors x;
            load_states(paths, first + g * LANES, &x);
            enter(k, 1, &x);
            state.a[g] = x.a[0], state.b[g] = x.b[0];
        }

        const ptrdiff_t n_steps = n_draws * times, most_rows = n_steps == 1 ? 1 : CHUNK / width;
        for (ptrdiff_t done = 0; done < n_steps; done += most_rows) {
            const ptrdiff_t rows = n_steps - done < most_rows ? n_steps - done : most_rows;
            const ptrdiff_t row = times == 1 ? done : done / times, due = (row + 1) * times - done;
            ptrdiff_t size;
#define INNOVATE_SOME(count, at) innovate_some(innovate, n_uniforms, k, count, &e, at)
#define RECUR(count, pcg, width)                                                                   \
    recur(is_cheap ? innovate : NULL, next, k, count, pcg, &state, &e, width, rows, times, due, &kept)
            if (is_cheap && width == 1 && !paths->next) {
                mf_pcg *generator = paths->generators[first], pcg = *generator;
                size = RECUR(1, &pcg, 1);
                *generator = pcg;
            } else {
                draw(paths, first, width, n_uniforms, rows, &e);
                if (!is_cheap) FLAT_PASS(rows * width + spare, INNOVATE_SOME)
                if (most >= 4 && n == 4) size = RECUR(4, NULL, width);
                else if (most >= 2 && n == 2) size = RECUR(2, NULL, width);
                else size = RECUR(1, NULL, width);
            }
            if (size == 0 || !out) continue;
            store(kept.a + size, splat(1)), store(kept.b + size, splat(1));
            double *to = out->first + row * out->per_draw + first * out->per_path;
            const int is_flat = out->per_draw == width && (out->per_path == 1 || width == 1);
            double *draws = is_flat && size % LANES == 0 ? to : kept.a;
#define LEAVE_SOME(count, at) leave_some(leave, 0, k, count, &kept, draws, at)
#define LEAVE_FLIPPED(count, at) leave_some(leave, 1, k, count, &kept, draws, at)
            if (out->flipped) FLAT_PASS(size, LEAVE_FLIPPED)
            else FLAT_PASS(size, LEAVE_SOME)
            if (draws != to) write_out(out, to, width, size, draws);
        }
        for (int g = 0; g < n; g++) {
            vectors x;
            x.a[0] = state.a[g], x.b[0] = state.b[g];
            store_states(leave, k, &x, paths, first + g * LANES);
        }
    }
}

INLINE void invert(recursion hinv, const mf_copula *k, double *p, double *q, double level,
                   double not_level) {
    vectors x, e;
    x.a[0] = splat(*p), x.b[0] = splat(*q), e.a[0] = splat(level), e.b[0] = splat(not_level);
    hinv(k, 1, &x, &e);
    *p = x.a[0][0], *q = x.b[0][0];
}

#define PARTS(family) family##_innovate, family##_enter, family##_next, family##_leave
#define DEFINE(family, n_uniforms, most, is_cheap)                                                 \
    static __attribute__((noinline)) void family##_chunks(                                         \
        const mf_copula *k, const mf_paths *paths, ptrdiff_t n, ptrdiff_t times,                   \
        const mf_output *out) {                                                                    \
        walk(PARTS(family), n_uniforms, most, is_cheap, k, paths, n, times, out);                  \
    }                                                                                              \
    static void family##_walk(const mf_copula *k, const mf_paths *paths, ptrdiff_t n,              \
                              ptrdiff_t times, const mf_output *out) {                             \
        if (out || n * times > 1 || paths->width > LANES) family##_chunks(k, paths, n, times, out);\
        else step_once(PARTS(family), n_uniforms, k, paths);                                       \
    }
MF_FAMILIES(DEFINE)

#define DEFINE_INVERSE(family, ...)                                                                \
    static void family##_invert(const mf_copula *k, double *p, double *q, double level,            \
                                double not_level) {                                                \
        invert(family##_next, k, p, q, level, not_level);                                          \
    }
MF_HINV_FAMILIES(DEFINE_INVERSE)

#define LATENT_ROW(family, n_uniforms, ...) {n_uniforms, family##_walk, NULL},
#define HINV_ROW(family, n_uniforms, ...) {n_uniforms, family##_walk, family##_invert},
const mf_copula_steps_ops MF_VARIANT(mf_copula_steps) = {
    {MF_LATENT_FAMILIES(LATENT_ROW) MF_HINV_FAMILIES(HINV_ROW)},
};
