/* Windows of an RBF kernel's features on square tiles of weights, in one or two dimensions.
 * src/mixfast/_core/learning/tiled.pyx describes and maintains the tiles. */
#ifndef MF_TILE_SUMS_H
#define MF_TILE_SUMS_H

#include "feature_sums.h"

#define MF_WIDEST_WINDOW 40

typedef struct {
    /* The last window's size is the side of a tile. */
    mf_factor windows[2];
    int dim, n_functions;
    /* Function c's weights are weights[c * size ...]. */
    ptrdiff_t size;
} mf_tiling;

/* Where a sample's window lies. */
typedef struct {
    /* The tile in which it starts, the next along the last axis, and the two beyond those along the
     * first. Tile 0 is all zeros, and stands for a missing one. */
    int32_t tiles[4];
    /* For each axis: the window's first node in its tile, and the sample's offset from its cell. */
    int32_t first[2];
    double offset[2];
} mf_position;

/* For n <= MF_BATCH samples. Function c's value at sample i, before it is learnt, goes to
 * values[i * n_functions + c]. Only `evaluate` allows missing tiles. */
typedef struct {
    void (*learn)(const mf_tiling *, double *weights, const mf_position *, const double *x,
                  const double *y, const mf_steps *, ptrdiff_t n, double *values);
    void (*evaluate)(const mf_tiling *, double *weights, const mf_position *, ptrdiff_t n,
                     double *values);
    /* Add amounts[i * n_functions + c] times sample i's features to function c. */
    void (*add)(const mf_tiling *, double *weights, const mf_position *, const double *amounts,
                ptrdiff_t n);
    /* For samples that are taken one at a time. `start` begins the features of all n from their
     * offsets, in scratch of 2 MF_BATCH MF_RECURRENCE_SIZE doubles. The others take sample i. */
    void (*start)(const mf_tiling *, const mf_position *, ptrdiff_t n, double *scratch);
    void (*evaluate_one)(const mf_tiling *, double *weights, const mf_position *,
                         const double *scratch, ptrdiff_t i, double *values);
    void (*add_one)(const mf_tiling *, double *weights, const mf_position *, const double *scratch,
                    ptrdiff_t i, const double *amounts);
    /* On a line, take the steps of a rule's n samples, which are the first of its points. */
    void (*follow)(const mf_tiling *, double *weights, const mf_position *, const double *points,
                   ptrdiff_t n_points, const mf_rule *, mf_functions, ptrdiff_t n, double *values);
} mf_tile_ops;

MF_DISPATCH(mf_tile_ops, mf_tile_sums)

#endif
