/* Reading the tree that src/mixfast/_tree.pyx describes and maintains. */
#ifndef MF_TREE_SUMS_H
#define MF_TREE_SUMS_H

#include <stdint.h>

#include "isa.h"
#include "kernel.h"

/* Places in a leaf or a node. The last is always vacant between steps. */
#define MF_FAN 16
#define MF_VACANT 1e300
#define MF_TREE_TERMS 8
#define MF_TREE_HEIGHT 12

/* The coefficients in a term's polynomial. */
static inline int mf_order(int kind) {
    return kind == MF_MATERN12 ? 1 : kind == MF_MATERN52 ? 3 : 2;
}

/* Leaves and nodes are rows of MF_FAN doubles.
 *   leaf: the centres, then each channel's coefficients
 *   node: the separators, then for each channel, term and power a rightward and a leftward row */
typedef struct {
    mf_kernel kernel;
    int channels;
    int height;
    ptrdiff_t root;
    ptrdiff_t leaf_size, node_size;
    /* The doubles of one channel's moments in a node. */
    ptrdiff_t moments_size;
    double *leaves, *nodes;
    int32_t *children;
    int64_t *leaf_epochs, *node_epochs;
    int64_t epoch;
    /* For each epoch, the (scale, weight) of the single fold that brings it up to date. */
    double *folds;
} mf_tree;

typedef struct {
    ptrdiff_t leaf;
    /* The place in the leaf that holds x already, or else the first vacant one. */
    int place;
    /* From the root down. */
    ptrdiff_t nodes[MF_TREE_HEIGHT];
    int slots[MF_TREE_HEIGHT];
    double decays[MF_TREE_HEIGHT][MF_TREE_TERMS][MF_FAN];
} mf_path;

typedef struct {
    /* Put channel c's value at x in sums[c], and the way to x's leaf in path. */
    void (*visit)(const mf_tree *, double x, mf_path *path, double *sums);
    /* exp(-rate |positions[k] - x|) for k < MF_FAN; ones for the Sobolev kernel. */
    void (*decays)(const mf_term *, const double *positions, double x, double *out);
    /* Start loading the lowest node above x, and return it. The tree must have a node. */
    ptrdiff_t (*prefetch_node)(const mf_tree *, double x);
    /* Start loading the leaf below that node. A node that has split since does no harm. */
    void (*prefetch_leaf)(const mf_tree *, ptrdiff_t node, double x);
} mf_tree_ops;

MF_DISPATCH(mf_tree_ops, mf_tree_sums)

#endif
