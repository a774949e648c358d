/* tree_sums.h, with vectors across the separators of a node or the centres of a leaf. */
#include "tree_sums.h"

#include "vec.h"

#define VECTORS (MF_FAN / LANES)
/* The top of the tree stays in the cache. */
#define CACHED_LEVELS 3
#define EACH UNROLL for (int g = 0; g < VECTORS; g++)

/* The child that holds x: separators are sorted, and the last is vacant and so above any x. */
INLINE int slot_of(const double *separators, double x) {
    unsigned above = 0;
    EACH above |= LANE_BITS(load(separators + g * LANES), >, _CMP_GT_OQ, x) << g * LANES;
    return __builtin_ctz(above);
}

INLINE int place_of(const double *centres, double x) {
    unsigned usable = 0;
    EACH {
        const vec c = load(centres + g * LANES);
        usable |= (LANE_BITS(c, ==, _CMP_EQ_OQ, x) | LANE_BITS(c, ==, _CMP_EQ_OQ, MF_VACANT))
                  << g * LANES;
    }
    return __builtin_ctz(usable);
}

/* Distances in units of the decay length, and the decay over them. */
INLINE void measure(int kind, double rate, const double *positions, double x, vec *distance,
                    vec *decay) {
    EACH distance[g] = vabs(load(positions + g * LANES) - x);
    if (kind == MF_SOBOLEV) {
        EACH decay[g] = splat(1);
        return;
    }
    EACH distance[g] = vmin(distance[g] * rate, splat(MF_FAR));
    exp2_scaled(VECTORS, -LOG2_E, distance, decay);
    EACH decay[g] = keep((mask)(distance[g] < MF_FAR), decay[g]);
}

/* The (scale, weight) that brings a node or leaf of this epoch up to date. */
INLINE const double *pending(const mf_tree *tree, const int64_t *epoch) {
    static const double none[] = {1, 0};
    return tree->epoch ? tree->rescalings + 2 * *epoch : none;
}

/* Add the values of kernel term t to those of the earlier terms. */
INLINE void evaluate_term(int kind, mf_functions functions, const mf_tree *tree, ptrdiff_t t,
                          ptrdiff_t offset, double x, const mf_path *path, mf_decays *decays,
                          double *values) {
    const mf_term *term = tree->kernel.terms + t;
    const int order = mf_order(kind);
    vec total[functions.n], part[functions.n], distance[VECTORS], decay[VECTORS];
    MF_EACH_FUNCTION(functions.n) total[c] = (vec){0};
    for (int level = 0; level < tree->height; level++) {
        const double *node = tree->nodes + path->nodes[level] * tree->node_size;
        MF_EACH_FUNCTION(functions.n) part[c] = (vec){0};
        measure(kind, term->rate, node, x, distance, decay);
        EACH {
            const mask rightward = (mask)(load(node + g * LANES) <= x);
            store(decays->at[level][t] + g * LANES, decay[g]);
            MF_EACH_FUNCTION(functions.n) {
                const double *moments = node + offset + c * tree->moments_size + g * LANES;
                vec polynomial = {0};
                UNROLL for (int power = order - 1; power >= 0; power--) {
                    const double *pair = moments + 2 * MF_FAN * power;
                    const vec moment = choose(rightward, load(pair), load(pair + MF_FAN));
                    polynomial = power == order - 1 ? moment : polynomial * distance[g] + moment;
                }
                part[c] += polynomial * decay[g];
            }
        }
        const double *since = pending(tree, tree->node_epochs + path->nodes[level]);
        MF_ADD_RESCALED(functions, total, part, since);
    }

    const double *leaf = tree->leaves + path->leaf * tree->leaf_size;
    MF_EACH_FUNCTION(functions.n) part[c] = (vec){0};
    measure(kind, term->rate, leaf, x, distance, decay);
    EACH {
        vec k = decay[g];
        if (kind == MF_MATERN32) k *= 1 + distance[g];
        if (kind == MF_MATERN52) k *= 1 + distance[g] * (1 + distance[g] * (1.0 / 3));
        if (kind == MF_SOBOLEV) k = 1 + vmin(load(leaf + g * LANES), splat(x));
        MF_EACH_FUNCTION(functions.n)
            part[c] += k * load(leaf + (1 + c) * MF_FAN + g * LANES);
    }
    const double *since = pending(tree, tree->leaf_epochs + path->leaf);
    MF_ADD_RESCALED(functions, total, part, since);
    MF_EACH_FUNCTION(functions.n)
        values[c] = (t ? values[c] : 0) + term->amplitude * sum_lanes(total[c]);
}

MF_GENERAL void evaluate_term_general(const mf_tree *tree, ptrdiff_t t, ptrdiff_t offset, double x,
                                      const mf_path *path, mf_decays *decays, double *values) {
    evaluate_term(tree->kernel.terms[t].kind, tree->functions, tree, t, offset, x, path, decays,
                  values);
}

/* Calls `job` for each kernel term t, whose moments start at `offset` in a node. For one output,
 * its kind and the number of functions are constants. */
#define KIND(kind, job, ...)                                                                       \
    case kind:                                                                                     \
        if (tree->functions.n == 1) job(kind, (mf_functions){1, 1}, tree, t, offset, __VA_ARGS__); \
        else job(kind, (mf_functions){2, 1}, tree, t, offset, __VA_ARGS__);                        \
        break
#define EACH_TERM(job, ...)                                                                        \
    for (ptrdiff_t t = 0, offset = MF_FAN; t < tree->kernel.n_terms; t++) {                        \
        const int kind = tree->kernel.terms[t].kind;                                               \
        if (tree->functions.n_outputs > 1) job##_general(tree, t, offset, __VA_ARGS__);            \
        else switch (kind) {                                                                       \
            KIND(MF_MATERN12, job, __VA_ARGS__);                                                   \
            KIND(MF_MATERN32, job, __VA_ARGS__);                                                   \
            KIND(MF_MATERN52, job, __VA_ARGS__);                                                   \
            KIND(MF_SOBOLEV, job, __VA_ARGS__);                                                    \
        }                                                                                          \
        offset += 2 * MF_FAN * mf_order(kind);                                                     \
    }

static void evaluate(const mf_tree *tree, double x, mf_path *path, mf_decays *decays,
                     double *values) {
    ptrdiff_t at = tree->root;
    if (tree->height) {
        /* A leaf may have split since the descent. */
        const ptrdiff_t node = path->nodes[tree->height - 1];
        const int slot = slot_of(tree->nodes + node * tree->node_size, x);
        path->slots[tree->height - 1] = slot;
        at = tree->children[node * MF_FAN + slot];
    }
    path->leaf = at;
    path->place = place_of(tree->leaves + at * tree->leaf_size, x);

    EACH_TERM(evaluate_term, x, path, decays, values)
}

/* Whole vectors are written, so that the next step can read them without waiting for the cache. */
INLINE void spread_term(int kind, mf_functions functions, const mf_tree *tree, ptrdiff_t t,
                        ptrdiff_t offset, double x, const mf_path *path, const mf_decays *decays,
                        const double *restrict amounts) {
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const double rate = tree->kernel.terms[t].rate;
    const ptrdiff_t size = tree->moments_size;
    for (int level = 0; level < tree->height; level++) {
        double *node = tree->nodes + path->nodes[level] * tree->node_size;
        UNROLL for (int leftward = 0; leftward < 2; leftward++) {
            const int slot = path->slots[level] - leftward, at = slot & (MF_FAN - LANES);
            const vec separators = load(node + at);
            const mask chosen = (load(lanes) == (double)(slot - at)) & (separators != MF_VACANT);
            const vec decay = keep(chosen, load(decays->at[level][t] + at));
            const vec gap = keep(chosen, vabs(separators - x)), d = vmin(gap * rate, splat(MF_FAR));
            /* The kernel's polynomial, expanded about the separator. */
            vec m[] = {splat(1), splat(1), splat(1.0 / 3)};
            if (kind == MF_MATERN32) m[0] += d;
            if (kind == MF_MATERN52) m[0] += d * (1 + d * m[2]), m[1] += d * (2.0 / 3);
            if (kind == MF_SOBOLEV) m[0] = 1 + (leftward ? x - gap : splat(x)), m[1] *= -leftward;
            UNROLL for (int power = 0; power < 3; power++) {
                if (power >= mf_order(kind)) continue;
                double *row = node + offset + (2 * power + leftward) * MF_FAN + at;
                MF_EACH_FUNCTION(functions.n)
                    store(row + c * size, load(row + c * size) + amounts[c] * (decay * m[power]));
            }
        }
    }
}

MF_GENERAL void spread_term_general(const mf_tree *tree, ptrdiff_t t, ptrdiff_t offset, double x,
                                    const mf_path *path, const mf_decays *decays,
                                    const double *amounts) {
    spread_term(tree->kernel.terms[t].kind, tree->functions, tree, t, offset, x, path, decays,
                amounts);
}

static void spread(const mf_tree *tree, double x, const mf_path *path, const mf_decays *decays,
                   const double *amounts) {
    EACH_TERM(spread_term, x, path, decays, amounts)
}

static void decays(const mf_term *term, const double *positions, double x, double *out) {
    vec distance[VECTORS], decay[VECTORS];
    measure(term->kind, term->rate, positions, x, distance, decay);
    EACH store(out + g * LANES, decay[g]);
}

INLINE void prefetch(const double *start, ptrdiff_t size) {
    for (ptrdiff_t at = 0; at < size; at += 8) __builtin_prefetch(start + at);
}

/* The points descend together, so that their waits and cache misses overlap. */
static void descend(const mf_tree *tree, const double *x, ptrdiff_t n, mf_path *paths) {
    for (ptrdiff_t i = 0; i < n; i++) paths[i].leaf = tree->root;
    for (int level = 0; level < tree->height; level++)
        for (ptrdiff_t i = 0; i < n; i++) {
            const ptrdiff_t node = paths[i].nodes[level] = paths[i].leaf;
            const int slot = slot_of(tree->nodes + node * tree->node_size, x[i]);
            paths[i].slots[level] = slot;
            const ptrdiff_t child = paths[i].leaf = tree->children[node * MF_FAN + slot];
            if (level + 1 >= CACHED_LEVELS && level + 1 < tree->height) {
                __builtin_prefetch(tree->children + child * MF_FAN);
                prefetch(tree->nodes + child * tree->node_size, MF_FAN);
            }
        }
}

static void prefetch_path(const mf_tree *tree, const mf_path *path) {
    if (tree->height < CACHED_LEVELS) return;
    for (int level = CACHED_LEVELS; level < tree->height; level++) {
        const double *node = tree->nodes + path->nodes[level] * tree->node_size;
        prefetch(node + MF_FAN, tree->node_size - MF_FAN);
        if (tree->epoch) __builtin_prefetch(tree->node_epochs + path->nodes[level]);
    }
    prefetch(tree->leaves + path->leaf * tree->leaf_size, tree->leaf_size);
    if (tree->epoch) __builtin_prefetch(tree->leaf_epochs + path->leaf);
}

const mf_tree_ops MF_VARIANT(mf_tree_sums) = {descend, prefetch_path, evaluate, spread, decays};
