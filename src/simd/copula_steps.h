/* Steps of copula chains, with one path in each vector lane.
 * A path has the same bits whatever paths are beside it. */
#ifndef MF_COPULA_STEPS_H
#define MF_COPULA_STEPS_H

#include "elementary.h"
#include "pcg.h"

/* X(family, the uniforms that a step takes, the most vectors of paths that advance together,
 * whether its innovation is so cheap that the recursion should compute it). */
#define MF_LATENT_FAMILIES(X)                                                                      \
    X(gaussian, 1, 2, 0)                                                                           \
    X(student_t, 1, 2, 0)                                                                          \
    X(clayton, 1, 2, 0)                                                                            \
    X(negative_clayton, 1, 2, 0)                                                                   \
    X(frank, 1, 2, 1)                                                                              \
    X(negative_frank, 1, 2, 1)                                                                     \
    X(strong_frank, 1, 4, 0)                                                                       \
    X(gumbel, 2, 4, 0)                                                                             \
    X(joe, 2, 4, 0)                                                                                \
    X(marshall_olkin, 1, 4, 0)
/* The same, for those whose step is hinv itself. */
#define MF_HINV_FAMILIES(X)                                                                        \
    X(independence, 1, 1, 1)                                                                       \
    X(fgm, 1, 4, 1)                                                                                \
    X(ali_mikhail_haq, 1, 4, 1)                                                                    \
    X(plackett, 1, 4, 1)                                                                           \
    X(frechet, 1, 4, 1)
#define MF_FAMILIES(X) MF_LATENT_FAMILIES(X) MF_HINV_FAMILIES(X)

#define MF_FAMILY_NUMBER(family, ...) MF_##family,
enum { MF_FAMILIES(MF_FAMILY_NUMBER) MF_N_FAMILIES };

/* A family's constants, which copula_families.h explains. */
typedef struct {
    double theta, a, b, c;
    mf_table score_at_hazard, hazard_at_score, shock_at_hazard;
} mf_copula;

/* The states (p, q) = (u, 1 - u) of `width` paths. Both arrays have room to be rounded up to 8
 * entries. A path's generator is an mf_pcg if `next` is NULL, and else the argument of `next`. */
typedef struct {
    ptrdiff_t width;
    double *p, *q;
    void **generators;
    uint64_t (*next)(void *);
} mf_paths;

/* Draw i of path j goes to first[i * per_draw + j * per_path], as 1 - u if `flipped`. */
typedef struct {
    double *first;
    ptrdiff_t per_draw, per_path;
    int flipped;
} mf_output;

typedef struct {
    int n_uniforms;
    /* Make n >= 1 draws, each of `times` steps. `out` may be NULL. */
    void (*walk)(const mf_copula *, const mf_paths *, ptrdiff_t n, ptrdiff_t times,
                 const mf_output *out);
    /* For a family whose step is hinv itself: one state becomes hinv(state, level). */
    void (*invert)(const mf_copula *, double *p, double *q, double level, double not_level);
} mf_family;

typedef struct {
    mf_family families[MF_N_FAMILIES];
} mf_copula_steps_ops;

MF_DISPATCH(mf_copula_steps_ops, mf_copula_steps)

#endif
