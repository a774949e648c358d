"""The tree engine's store: Matern and Sobolev kernels on a line, exactly, in O(log t) a step.

Seen from a distance d beyond an anchor, any set of terms is exp(-d) (m0 + m1 d + m2 d^2), with d
in decay lengths; for the Sobolev kernel it is m0 + m1 d. The centres sit in a B+ tree. Each
separator anchors two such sets of moments: those of the child on its left, looking right, and
those of the child on its right, looking left. So f(x) is one vector sum in each node on the way
to x's leaf, every exponential decays, and a new term changes two sets of moments in each.

This is a one-dimensional tree code whose multipole expansions are exact.
src/simd/learning/tree_sums.h has the layout of a node, and the vector work.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memmove, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport mf_kernel, mf_term
from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, bring_up_to_date, mf_functions
from mixfast._core.learning.store cimport BLOCK, Addition, NodeStore, reserve_nodes, update_norm

import numpy as np


cdef extern from "learning/tree_sums.h" nogil:
    enum:
        MF_FAN
        MF_TREE_TERMS
        MF_TREE_HEIGHT
        MF_TREE_GROUP
        MF_MATERN12
        MF_MATERN32
        MF_MATERN52
        MF_SOBOLEV
    const double MF_VACANT
    const double MF_FAR

    int mf_order(int kind)

    ctypedef struct mf_tree:
        mf_kernel kernel
        mf_functions functions
        int height
        Py_ssize_t root, leaf_size, node_size, moments_size
        double* leaves
        double* nodes
        int32_t* children
        int64_t* leaf_epochs
        int64_t* node_epochs
        int64_t epoch
        double* rescalings

    ctypedef struct mf_path:
        Py_ssize_t leaf
        int place
        Py_ssize_t nodes[MF_TREE_HEIGHT]
        int slots[MF_TREE_HEIGHT]

    ctypedef struct mf_decays:
        double at[MF_TREE_HEIGHT][MF_TREE_TERMS][MF_FAN]

    ctypedef struct mf_tree_ops:
        void descend(const mf_tree*, const double* x, Py_ssize_t n, mf_path*) noexcept nogil
        void prefetch_path(const mf_tree*, const mf_path*) noexcept nogil
        void evaluate(const mf_tree*, double x, mf_path*, mf_decays*,
                      double* values) noexcept nogil
        void spread(const mf_tree*, double x, const mf_path*, const mf_decays*,
                    const double* amounts) noexcept nogil
        void decays(const mf_term*, const double* positions, double x, double* out) noexcept nogil

    const mf_tree_ops* mf_tree_sums(int isa)


cdef enum:
    HALF = MF_FAN // 2
    # In a node, from one power's row to the next, and from a rightward row to its leftward one.
    POWER = 2 * MF_FAN
    LEFTWARD = MF_FAN
    # Samples between loading a path and evaluating on it.
    AHEAD = 2
    # The terms in an average leaf.
    USUAL_FILL = 11

MOST_KERNEL_TERMS = MF_TREE_TERMS
# The vector functions of the kernels that separate on a line, and the tree's own number for each.
KINDS = {
    "matern12": MF_MATERN12,
    "matern32": MF_MATERN32,
    "matern52": MF_MATERN52,
    "sobolev": MF_SOBOLEV,
}
ORDERS = {function: mf_order(kind) for function, kind in KINDS.items()}

# Terms as seen from beyond an anchor. The module's docstring has the formula.
cdef struct DecayMoments:
    double m0, m1, m2

# A leaf or node has split: what its parent must add.
cdef struct NodeSplit:
    double separator
    Py_ssize_t right_child
    # A row for each function.
    DecayMoments (*rightward)[MF_TREE_TERMS]
    DecayMoments (*leftward)[MF_TREE_TERMS]


cdef inline DecayMoments point_moments(const mf_term* term, double centre, double a,
                                       bint leftward) noexcept nogil:
    """One term a K(centre, .), anchored at its centre."""
    cdef int order = mf_order(term.kind)
    if term.kind == MF_SOBOLEV:
        return DecayMoments(a * (1 + centre), -a if leftward else 0, 0)
    return DecayMoments(a, a if order > 1 else 0, a * (1.0 / 3) if order > 2 else 0)


cdef inline DecayMoments translated(const mf_term* term, DecayMoments m, double distance,
                                    double decay) noexcept nogil:
    """The same terms, anchored `distance` further along their direction."""
    cdef double d = distance if term.kind == MF_SOBOLEV else min(distance * term.rate, MF_FAR)
    return DecayMoments(decay * (m.m0 + d * (m.m1 + d * m.m2)), decay * (m.m1 + 2 * d * m.m2),
                        decay * m.m2)


cdef inline DecayMoments read(const double* at, int order) noexcept nogil:
    return DecayMoments(at[0], at[POWER] if order > 1 else 0, at[2 * POWER] if order > 2 else 0)


cdef inline void add_to(double* at, int order, DecayMoments m, double times) noexcept nogil:
    at[0] += times * m.m0
    if order > 1:
        at[POWER] += times * m.m1
    if order > 2:
        at[2 * POWER] += times * m.m2


cdef inline void accumulate(DecayMoments* total, DecayMoments m) noexcept nogil:
    total[0] = DecayMoments(total.m0 + m.m0, total.m1 + m.m1, total.m2 + m.m2)


cdef inline void catch_up(const mf_tree* tree, double* a, Py_ssize_t size,
                          int64_t* epoch) noexcept nogil:
    bring_up_to_date(tree.rescalings, tree.epoch, tree.functions, a, size, epoch)


cdef class TreeStore(NodeStore):
    """A B+ tree, for a kernel whose terms have the vector functions with these `names`."""

    cdef mf_tree tree
    cdef mf_term kernel_terms[MF_TREE_TERMS]
    # Of the point that was just evaluated.
    cdef mf_path* path
    cdef mf_decays decays
    # The paths of two groups of the points in hand, since next states may lie far on. For each, its
    # first point or -1. They hold while there are `nodes_at_descent`.
    cdef mf_path paths[2][MF_TREE_GROUP]
    cdef Py_ssize_t firsts[2]
    cdef Py_ssize_t block_size, nodes_at_descent, latest_group
    cdef double[:, :, ::1] split_moments

    def __init__(self, kernel, scaling, names):
        cdef Py_ssize_t t
        self.tree.moments_size = POWER * sum([ORDERS[name] for name in names])
        node_rows = 1 + scaling.n_functions * self.tree.moments_size // MF_FAN
        super().__init__(kernel, scaling, MF_FAN, MF_VACANT, (node_rows, MF_FAN))
        self.split_moments = np.empty((2, self.n_functions, 3 * MF_TREE_TERMS))
        self.tree.kernel = mf_kernel(&self.kernel_terms[0], len(names), 1)
        for t, name in enumerate(names):
            self.kernel_terms[t] = self.kernel.spec.terms[t]
            self.kernel_terms[t].kind = KINDS[name]
        self.tree.functions = self.scaling.functions
        self.tree.leaf_size, self.tree.node_size = self.leaf_size, self.node_size
        self.arrays["leaves"][0, 0], self.n_leaves = MF_VACANT, 1

    # Memory.

    cdef void refresh(self) noexcept nogil:
        self.tree.leaves, self.tree.leaf_epochs = self.leaves, self.leaf_epochs
        self.tree.nodes, self.tree.node_epochs = self.nodes, self.node_epochs
        self.tree.children = self.children
        self.tree.rescalings, self.tree.epoch = self.rescalings, self.epoch

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        # A step can split its leaf and every node above it, and add a root.
        return reserve_nodes(self, n, n * (self.tree.height + 1))

    def expect(self, Py_ssize_t n):
        # Leaves and nodes are at least half full. The rest is what the last block reserves.
        cdef Py_ssize_t spare = min(n, BLOCK)
        self.grow(n // HALF + spare, n // (HALF * (HALF - 1)) + spare * MF_TREE_HEIGHT)

    def bytes_per_sample(self):
        return 8.0 * ((self.tree.leaf_size + 1) / <double> HALF
                      + (self.tree.node_size + HALF + 1) / <double> (HALF * (HALF - 1)))

    cdef Py_ssize_t terms_held(self) noexcept nogil:
        return (self.n_leaves - 1) * USUAL_FILL

    # Steps.

    cdef double cost(self) noexcept nogil:
        return 100.0 * (self.tree.height + 1) * self.tree.kernel.n_terms

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef const mf_tree_ops* ops = mf_tree_sums(active_isa())
        cdef mf_path paths[MF_TREE_GROUP]
        cdef mf_decays decays
        cdef Py_ssize_t i
        for i in range(n):
            if i % MF_TREE_GROUP == 0:
                ops.descend(&self.tree, x + i, min(n - i, MF_TREE_GROUP), paths)
            if (i + AHEAD) % MF_TREE_GROUP >= AHEAD and i + AHEAD < n:
                ops.prefetch_path(&self.tree, &paths[(i + AHEAD) % MF_TREE_GROUP])
            ops.evaluate(&self.tree, x[i], &paths[i % MF_TREE_GROUP], &decays,
                         values + i * self.n_functions)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.block_size, self.nodes_at_descent = n, -1
        return 0

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef const mf_tree_ops* ops = mf_tree_sums(active_isa())
        cdef Py_ssize_t k = i % MF_TREE_GROUP, size = min(self.block_size - i + k, MF_TREE_GROUP)
        if self.nodes_at_descent != self.n_nodes:
            self.firsts[0], self.firsts[1], self.nodes_at_descent = -1, -1, self.n_nodes
        self.latest_group ^= self.firsts[self.latest_group] != i - k
        if self.firsts[self.latest_group] != i - k:
            self.firsts[self.latest_group] = i - k
            ops.descend(&self.tree, x - k, size, self.paths[self.latest_group])
        self.path = &self.paths[self.latest_group][k]
        if k + AHEAD < size:
            ops.prefetch_path(&self.tree, self.path + AHEAD)
        ops.evaluate(&self.tree, x[0], self.path, &self.decays, values)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        update_norm(self, step)
        self.insert(step.x[0], step.amounts)

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        cdef const mf_tree_ops* ops = mf_tree_sums(active_isa())
        cdef double values[MF_MOST_FUNCTIONS]
        self.path = &self.paths[0][0]
        ops.descend(&self.tree, x, 1, self.path)
        ops.evaluate(&self.tree, x[0], self.path, &self.decays, values)
        self.insert(x[0], amounts)

    cdef inline void insert(self, double x, const double* amounts) noexcept nogil:
        """Add a term at the point that was just evaluated."""
        cdef mf_tree* tree = &self.tree
        cdef double* leaf = tree.leaves + self.path.leaf * tree.leaf_size
        cdef Py_ssize_t node
        cdef int level, c
        for level in range(tree.height if tree.epoch else 0):
            node = self.path.nodes[level]
            catch_up(tree, tree.nodes + node * tree.node_size + MF_FAN, tree.moments_size,
                     tree.node_epochs + node)
        mf_tree_sums(active_isa()).spread(tree, x, self.path, &self.decays, amounts)

        # A repeated input adds to its own place, so the centres of a leaf can always be split.
        catch_up(tree, leaf + MF_FAN, MF_FAN, tree.leaf_epochs + self.path.leaf)
        leaf[self.path.place] = x
        for c in range(self.n_functions):
            leaf[(1 + c) * MF_FAN + self.path.place] += amounts[c]
        if self.path.place == MF_FAN - 1:
            self.split_along_path()

    # Splitting. Everything on the path is up to date by now.

    cdef void split_along_path(self) noexcept nogil:
        cdef NodeSplit split
        cdef Py_ssize_t node
        cdef int level
        split.rightward = <DecayMoments (*)[MF_TREE_TERMS]> &self.split_moments[0, 0, 0]
        split.leftward = <DecayMoments (*)[MF_TREE_TERMS]> &self.split_moments[1, 0, 0]
        self.split_leaf(self.path.leaf, &split)
        for level in range(self.tree.height - 1, -1, -1):
            node = self.path.nodes[level]
            self.record_split(node, self.path.slots[level], &split)
            if self.tree.nodes[node * self.tree.node_size + MF_FAN - 2] == MF_VACANT:
                return
            self.split_node(node, &split)
        node = self.new_node()
        self.tree.children[node * MF_FAN] = <int32_t> self.tree.root
        self.record_split(node, 0, &split)
        self.tree.root = node
        self.tree.height += 1

    cdef Py_ssize_t new_node(self) noexcept nogil:
        cdef int k
        for k in range(MF_FAN):
            self.tree.nodes[self.n_nodes * self.tree.node_size + k] = MF_VACANT
        self.tree.node_epochs[self.n_nodes] = self.tree.epoch
        self.n_nodes += 1
        return self.n_nodes - 1

    cdef void split_leaf(self, Py_ssize_t index, NodeSplit* split) noexcept nogil:
        """Move the upper half of a full leaf's centres to a new leaf."""
        cdef mf_tree* tree = &self.tree
        cdef double* left = tree.leaves + index * tree.leaf_size
        cdef double* right = tree.leaves + self.n_leaves * tree.leaf_size
        cdef double ordered[1 + MF_MOST_FUNCTIONS][MF_FAN]
        cdef double decays[MF_FAN]
        cdef const mf_term* term
        cdef DecayMoments rightward, leftward
        cdef Py_ssize_t t
        cdef int k, j, rank, row
        for k in range(MF_FAN):
            rank = 0
            for j in range(MF_FAN):
                rank += left[j] < left[k]
            for row in range(1 + tree.functions.n):
                ordered[row][rank] = left[row * MF_FAN + k]
        for row in range(1 + tree.functions.n):
            for k in range(HALF):
                left[row * MF_FAN + k] = ordered[row][k]
                right[row * MF_FAN + k] = ordered[row][HALF + k]
                left[row * MF_FAN + HALF + k] = 0 if row else MF_VACANT
                right[row * MF_FAN + HALF + k] = 0 if row else MF_VACANT
        split.separator, split.right_child = right[0], self.n_leaves
        tree.leaf_epochs[self.n_leaves] = tree.epoch
        self.n_leaves += 1

        for t in range(tree.kernel.n_terms):
            term = tree.kernel.terms + t
            mf_tree_sums(active_isa()).decays(term, ordered[0], split.separator, decays)
            for row in range(1, 1 + tree.functions.n):
                rightward = leftward = DecayMoments(0, 0, 0)
                for k in range(HALF):
                    accumulate(&rightward, translated(
                        term, point_moments(term, left[k], ordered[row][k], False),
                        split.separator - left[k], decays[k],
                    ))
                    accumulate(&leftward, translated(
                        term, point_moments(term, right[k], ordered[row][HALF + k], True),
                        right[k] - split.separator, decays[HALF + k],
                    ))
                split.rightward[row - 1][t], split.leftward[row - 1][t] = rightward, leftward

    cdef void split_node(self, Py_ssize_t index, NodeSplit* split) noexcept nogil:
        """Split a node's MF_FAN children with a new sibling. Its middle separator moves up."""
        cdef mf_tree* tree = &self.tree
        cdef Py_ssize_t t, row, sibling = self.new_node()
        cdef double* left = tree.nodes + index * tree.node_size
        cdef double* right = tree.nodes + sibling * tree.node_size
        cdef const double* moments = left + MF_FAN
        cdef double decays[MF_FAN]
        cdef const mf_term* term
        cdef int k, c, order
        split.separator, split.right_child = left[HALF - 1], sibling
        for c in range(tree.functions.n):
            for t in range(tree.kernel.n_terms):
                term = tree.kernel.terms + t
                order = mf_order(term.kind)
                mf_tree_sums(active_isa()).decays(term, left, split.separator, decays)
                split.rightward[c][t] = split.leftward[c][t] = DecayMoments(0, 0, 0)
                for k in range(HALF):
                    accumulate(&split.rightward[c][t], translated(
                        term, read(moments + k, order), split.separator - left[k], decays[k],
                    ))
                for k in range(HALF - 1, MF_FAN - 1):
                    accumulate(&split.leftward[c][t], translated(
                        term, read(moments + LEFTWARD + k, order), left[k] - split.separator,
                        decays[k],
                    ))
                moments += order * POWER

        for row in range(tree.node_size // MF_FAN):
            memcpy(right + row * MF_FAN, left + row * MF_FAN + HALF, HALF * sizeof(double))
            for k in range(HALF - 1, MF_FAN):
                left[row * MF_FAN + k] = 0 if row else MF_VACANT
        memcpy(tree.children + sibling * MF_FAN, tree.children + index * MF_FAN + HALF,
               HALF * sizeof(int32_t))
        memset(tree.children + index * MF_FAN + HALF, 0, HALF * sizeof(int32_t))

    cdef void record_split(self, Py_ssize_t index, int slot, const NodeSplit* split) noexcept nogil:
        """Record in a node that its child `slot` has split."""
        cdef mf_tree* tree = &self.tree
        cdef double* node = tree.nodes + index * tree.node_size
        cdef double* moments = node + MF_FAN + slot
        cdef int32_t* children = tree.children + index * MF_FAN + slot
        cdef double decays[MF_FAN]
        cdef const mf_term* term
        cdef Py_ssize_t t, row
        cdef int c, order
        for row in range(tree.node_size // MF_FAN):
            memmove(node + row * MF_FAN + slot + 1, node + row * MF_FAN + slot,
                    (MF_FAN - 1 - slot) * sizeof(double))
            node[row * MF_FAN + slot] = 0
        memmove(children + 1, children, (MF_FAN - 1 - slot) * sizeof(int32_t))
        node[slot], children[1] = split.separator, <int32_t> split.right_child

        for c in range(tree.functions.n):
            for t in range(tree.kernel.n_terms):
                term = tree.kernel.terms + t
                order = mf_order(term.kind)
                mf_tree_sums(active_isa()).decays(term, node, split.separator, decays)
                add_to(moments, order, split.rightward[c][t], 1)
                add_to(moments + LEFTWARD, order, split.leftward[c][t], 1)
                # The separators on either side had the whole child, and keep the nearer half.
                if node[slot + 1] != MF_VACANT:
                    add_to(moments + 1, order, translated(
                        term, split.rightward[c][t], node[slot + 1] - node[slot], decays[slot + 1],
                    ), -1)
                if slot > 0:
                    add_to(moments + LEFTWARD - 1, order, translated(
                        term, split.leftward[c][t], node[slot] - node[slot - 1], decays[slot - 1],
                    ), -1)
                moments += order * POWER

    # For Python.

    def sample_of_centres(self):
        """A centre from each leaf, which makes an even sample of them."""
        return self.arrays["leaves"][:self.n_leaves, 0, 0]

    def tables(self, Py_ssize_t most):
        """The `table` of all leaves, in parts of up to `most` rows."""
        for start in range(0, self.n_leaves, most // MF_FAN):
            yield self.table(start, start + most // MF_FAN)

    def get_state(self):
        return super().get_state() | {"root": self.tree.root, "height": self.tree.height}

    def set_state(self, state):
        super().set_state(state)
        self.tree.root, self.tree.height = state["root"], state["height"]
