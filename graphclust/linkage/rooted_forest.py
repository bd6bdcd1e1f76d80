"""Algorithms on a rooted forest: paths, cuts with a minimum cluster size, and the linkage matrix."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.components import find_root
from graphclust.runtime.jit import inline_kernel, kernel


class RootedForest(NamedTuple):
    """A forest in which the subtree of node v has the preorder ranks ``rank[v]`` to ``rank[v] + size[v] - 1``."""

    parent: IntArray  # (n_nodes,) or -1 for a root
    edge: IntArray  # (n_nodes,) the edge to the parent
    child: IntArray  # (n_edges,) the child endpoint of each edge
    rank: IntArray  # (n_nodes,)
    size: IntArray  # (n_nodes,)


def build_rooted_forest(n_nodes: int, source: IntArray, target: IntArray) -> RootedForest:
    """Choose a root for each tree of the forest with the edges (``source``, ``target``)."""
    return RootedForest(*_root_by_leaf_removal(n_nodes, source, target))


def find_path(forest: RootedForest, first: int, second: int) -> tuple[list[int], list[int]]:
    """Return the nodes from ``first`` to ``second``, and the edges between them. Both are empty if there is no path."""
    up, down = [first], [second]
    while not 0 <= forest.rank[second] - forest.rank[up[-1]] < forest.size[up[-1]]:
        if forest.parent[up[-1]] < 0:
            return [], []
        up.append(int(forest.parent[up[-1]]))
    while down[-1] != up[-1]:
        down.append(int(forest.parent[down[-1]]))
    return up + down[-2::-1], forest.edge[up[:-1] + down[-2::-1]].tolist()


@kernel
def _root_by_leaf_removal(
    n_nodes: int, source: IntArray, target: IntArray
) -> tuple[IntArray, IntArray, IntArray, IntArray, IntArray]:
    """Return the arrays of a ``RootedForest``. The XOR of a leaf's edge indices is its one edge. O(n_nodes)."""
    degree, edge = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
    for index in range(len(source)):
        for node in (source[index], target[index]):
            degree[node] += 1
            edge[node] ^= index
    parent, size, rank = np.full(n_nodes, -1, np.int32), np.ones(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
    child, removal_order, n_removed = np.empty(len(source), np.int32), np.empty(len(source), np.int32), 0
    for node in range(n_nodes):
        leaf = node
        while degree[leaf] == 1:
            parent_node = source[edge[leaf]] + target[edge[leaf]] - leaf
            parent[leaf], child[edge[leaf]], removal_order[n_removed], rank[leaf] = (
                parent_node,
                leaf,
                leaf,
                size[parent_node],
            )
            size[parent_node] += size[leaf]
            edge[parent_node] ^= edge[leaf]
            degree[leaf], degree[parent_node] = 0, degree[parent_node] - 1
            leaf, n_removed = parent_node, n_removed + 1
    total = 0
    for node in range(n_nodes):
        if parent[node] < 0:
            rank[node], total = total, total + size[node]
    for step in range(n_removed - 1, -1, -1):
        rank[removal_order[step]] += rank[parent[removal_order[step]]]
    return parent, edge, child, rank, size


@kernel
def cut_with_min_size(forest: RootedForest, n_cuts: int, min_cluster_size: int) -> BoolArray:
    """Return a mask of the edges that remain when up to ``n_cuts`` are removed, starting from the last edge.

    An edge is removed only if both sides keep ``min_cluster_size`` nodes. A Fenwick tree holds each component's size at
    the rank of its root, and a segment tree maps each rank to that root. O(n_nodes log n_nodes).
    """
    n_nodes = len(forest.parent)
    is_kept = np.ones(len(forest.child), np.bool_)
    component_sizes, fenwick_tree, segment_tree = (
        np.zeros(n_nodes, np.int64),
        np.zeros(n_nodes + 1, np.int64),
        np.zeros(2 * n_nodes, np.int32),
    )
    for node in range(n_nodes):
        if forest.parent[node] < 0:
            _add_component_size(component_sizes, fenwick_tree, forest.rank[node], forest.size[node])
            _assign_root(segment_tree, forest.rank[node], forest.size[node])
    for edge in range(len(is_kept) - 1, -1, -1):
        rank, size = forest.rank[forest.child[edge]], forest.size[forest.child[edge]]
        if n_cuts and size >= min_cluster_size:
            subtree_size, root_rank = (
                size - _sum_prefix(fenwick_tree, rank + size) + _sum_prefix(fenwick_tree, rank),
                _get_root_rank(segment_tree, rank),
            )
            if min_cluster_size <= subtree_size <= component_sizes[root_rank] - min_cluster_size:
                _add_component_size(component_sizes, fenwick_tree, root_rank, -subtree_size)
                _add_component_size(component_sizes, fenwick_tree, rank, subtree_size)
                _assign_root(segment_tree, rank, size)
                is_kept[edge], n_cuts = False, n_cuts - 1
    return is_kept


@inline_kernel
def _add_component_size(component_sizes: IntArray, fenwick_tree: IntArray, rank: int, delta: int) -> None:
    component_sizes[rank] += delta
    index = rank + 1
    while index < len(fenwick_tree):
        fenwick_tree[index] += delta
        index += index & -index


@inline_kernel
def _sum_prefix(fenwick_tree: IntArray, rank: int) -> int:
    total, index = 0, rank + 0
    while index:
        total += fenwick_tree[index]
        index -= index & -index
    return total


@inline_kernel
def _assign_root(segment_tree: IntArray, rank: int, size: int) -> None:
    low, high = len(segment_tree) // 2 + rank, len(segment_tree) // 2 + rank + size
    while low < high:
        if low & 1:
            segment_tree[low] = max(segment_tree[low], rank)
        if high & 1:
            segment_tree[high - 1] = max(segment_tree[high - 1], rank)
        low, high = (low + 1) // 2, high // 2


@inline_kernel
def _get_root_rank(segment_tree: IntArray, rank: int) -> int:
    root_rank, index = 0, len(segment_tree) // 2 + rank
    while index:
        root_rank, index = max(root_rank, segment_tree[index]), index // 2
    return root_rank


@kernel
def build_linkage_matrix(n_nodes: int, source: IntArray, target: IntArray) -> FloatArray:
    """Return scipy's linkage matrix (n_nodes - 1, 4) for merges along the edges of a tree, with heights of 0."""
    rows = np.zeros((n_nodes - 1, 4))
    parent, size = np.arange(2 * n_nodes - 1), np.ones(2 * n_nodes - 1)
    for edge in range(n_nodes - 1):
        a, b = find_root(parent, source[edge]), find_root(parent, target[edge])
        parent[a] = parent[b] = n_nodes + edge
        size[n_nodes + edge] = size[a] + size[b]
        rows[edge, 0], rows[edge, 1], rows[edge, 3] = min(a, b), max(a, b), size[n_nodes + edge]
    return rows
