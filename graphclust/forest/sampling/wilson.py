"""Wilson's algorithm: exact draws of rooted forests, with probability proportional to edge and root weights.

Each node draws a successor, either a neighbor or the ground (which makes it a root), and successors on a cycle are
redrawn. The popped cycles are independent of the final forest (Propp and Wilson, 1998), so aborting the draws that
exceed a step limit does not bias the others.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.runtime.intrinsics import multiply_high, prefetch
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import raise_if_cancelled, run_tasks, split_range
from graphclust.runtime.random_streams import draw_bits, draw_uniform

STEPS_PER_CALL = 1 << 20  # bounds the duration of a kernel call, so that Ctrl-C is handled
_ENTRIES_PER_TASK = 1 << 16  # about 1 ms
_PREFETCH_DISTANCE = 16  # in nodes: enough to hide one cache miss
_FRESH, _USED = -1, -2  # markers in ``roots``: whether the node's successor has been followed


class AliasTables(NamedTuple):
    """One alias table per node, with a slot for each neighbor and one for the ground, whose index is n_nodes.

    A slot packs a threshold and two node indices into 64 bits. ``remainder`` holds the threshold's lower digits and
    decides ties, so that no probability is rounded to zero.
    """

    indptr: IntArray  # (n_nodes + 1,) int64
    slots: Array  # (2 * n_edges + n_nodes,) uint64
    remainder: FloatArray  # (2 * n_edges + n_nodes,) float32
    node_bits: int


def build_alias_tables(adjacency: Adjacency, root_weight: FloatArray) -> AliasTables:
    """Build the transition tables of the random walk, in O(n_nodes + n_edges) time and 12 bytes per slot.

    Parameters
    ----------
    adjacency : Adjacency
        The similarities.
    root_weight : ndarray of shape (n_nodes,)
        Each component with edges needs a positive entry. A node without any weight becomes a root.

    Returns
    -------
    tables : AliasTables
    """
    n_nodes = len(root_weight)
    n_slots = len(adjacency.indices) + n_nodes
    tables = AliasTables(
        adjacency.indptr + np.arange(n_nodes + 1),
        np.empty(n_slots, np.uint64),
        np.empty(n_slots, "f4"),
        n_nodes.bit_length(),
    )
    weights, root_weight = np.ascontiguousarray(adjacency.weights, float), np.ascontiguousarray(root_weight, float)
    run_tasks(
        lambda bounds: _fill_alias_tables(tables, adjacency.indices, weights, root_weight, *bounds),
        split_range(n_nodes, max(1, _ENTRIES_PER_TASK * n_nodes // n_slots)),
    )
    return tables


@kernel
def _fill_alias_tables(
    tables: AliasTables, indices: IntArray, weights: FloatArray, root_weight: FloatArray, start: int, stop: int
) -> None:
    """Run Vose's alias method for the nodes from ``start`` to ``stop``. O(their slots)."""
    indptr, slots, remainder, node_bits = tables
    max_width = 0
    for node in range(start, stop):
        max_width = max(max_width, indptr[node + 1] - indptr[node])
    probabilities, target = np.empty(max_width), np.empty(max_width, np.int64)
    small, large = np.empty(max_width + 1, np.int64), np.empty(max_width + 1, np.int64)
    n_levels = float(1 << (63 - 2 * node_bits)) * 2
    for node in range(start, stop):
        base, width = indptr[node], indptr[node + 1] - indptr[node]
        probabilities[width - 1], target[width - 1] = root_weight[node], len(root_weight)
        max_weight = root_weight[node]
        for i in range(width - 1):
            probabilities[i], target[i] = weights[base - node + i], indices[base - node + i]
            max_weight = max(max_weight, probabilities[i])
        if max_weight == 0:
            probabilities[width - 1] = max_weight = 1.0
        total = 0.0
        for i in range(width):
            probabilities[i] /= max_weight  # so that the total cannot overflow
            total += probabilities[i]
        n_small = n_large = 0
        for i in range(width):
            probabilities[i] *= width / total
            small[n_small] = large[n_large] = i
            n_small += probabilities[i] < 1
            n_large += probabilities[i] >= 1
        for slot in range(base, base + width):
            n_left = base + width - slot
            if n_small == 0 or n_small == n_left:  # the remaining slots are full, up to rounding
                primary = alias = small[n_left - 1] if n_small else large[n_left - 1]
                n_small -= n_small > 0
                level = 0.0
            else:
                primary, alias = small[n_small - 1], large[n_left - n_small - 1]
                level = probabilities[primary] * n_levels
                probabilities[alias] -= 1 - probabilities[primary]
                small[n_small - 1] = alias
                n_small -= probabilities[alias] >= 1
            threshold = np.uint64(np.int64(level))
            remainder[slot] = level - threshold
            slots[slot] = threshold << np.uint64(2 * node_bits) | np.uint64(
                target[primary] << node_bits | target[alias]
            )


@inline_kernel
def pick_slot(indptr: IntArray, node: int, bits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return a uniformly random slot of the node's table, and the unused random bits."""
    offset = np.uint64(indptr[np.uint64(node)])
    width = np.uint64(indptr[np.uint64(node + 1)]) - offset
    return offset + multiply_high(bits, width), bits * width


@inline_kernel
def is_tie(packed: np.uint64, bits: np.uint64, node_bits: int) -> np.bool_:
    """Return whether the unused bits equal the slot's threshold, so that its remainder decides."""
    return (packed ^ bits) >> np.uint64(2 * node_bits) == 0


@inline_kernel
def unpack_node(packed: np.uint64, is_primary: bool | np.bool_, node_bits: int) -> int:
    """Return the slot's primary node, or else its alias."""
    return int(np.int64(packed >> np.uint64(node_bits * is_primary)) & ((1 << node_bits) - 1))


def draw_roots(tables: AliasTables, rng_state: Array) -> IntArray:
    """Return each node's root (n_nodes,) in a forest from ``draw_forest``."""
    return draw_forest(tables, rng_state)[1]


def draw_forest(tables: AliasTables, rng_state: Array) -> tuple[IntArray, IntArray]:
    """Draw one forest. The expected number of steps is the trace of (L + Q)^-1 (D + Q).

    Parameters
    ----------
    tables : AliasTables
    rng_state : ndarray of shape (1,)
        Not modified.

    Returns
    -------
    parents, roots : ndarray of shape (n_nodes,)
        Each node's parent, which is -1 for a root, and its root.
    """
    n_nodes, rng_state, cursor = len(tables.indptr) - 1, rng_state.copy(), np.zeros(3, np.int64)
    parents, roots = np.empty(n_nodes, np.int32), np.empty(n_nodes, np.int32)
    while not _continue_walks(tables, rng_state, parents, roots, cursor, STEPS_PER_CALL):
        raise_if_cancelled()
    return parents, roots


@kernel
def _continue_walks(
    tables: AliasTables, rng_state: Array, parents: IntArray, roots: IntArray, cursor: IntArray, max_steps: int
) -> bool:
    """Continue a draw for about ``max_steps`` steps, and return whether it is complete. O(max_steps).

    All first successors are drawn in one sequential pass, so only redraws cause cache misses. ``cursor`` (3,) holds the
    number of nodes with a successor, the start of the current walk and its current node.
    """
    indptr, slots, remainder, node_bits = tables
    n_nodes, n_initialized = len(parents), cursor[0]
    cursor[0] = min(n_nodes, n_initialized + max_steps)
    for node in range(n_initialized, cursor[0]):
        slot, bits = pick_slot(indptr, node, draw_bits(rng_state))
        is_primary = (
            draw_uniform(rng_state) < remainder[slot] if is_tie(slots[slot], bits, node_bits) else bits < slots[slot]
        )
        parents[node] = unpack_node(slots[slot], is_primary, node_bits)
        roots[node] = _FRESH
    if cursor[0] < n_nodes:
        return False
    node = previous = cursor[2]
    for walk_start in range(cursor[1], n_nodes):
        ahead = parents[min(walk_start + _PREFETCH_DISTANCE, n_nodes - 1)]
        prefetch(roots, ahead)
        prefetch(parents, ahead)
        while node != n_nodes and roots[node] < 0:
            if max_steps == 0:
                cursor[1], cursor[2] = walk_start, node
                return False
            if roots[node] == _USED:
                slot, bits = pick_slot(indptr, node, draw_bits(rng_state))
                is_primary = (
                    draw_uniform(rng_state) < remainder[slot]
                    if is_tie(slots[slot], bits, node_bits)
                    else bits < slots[slot]
                )
                parents[node] = unpack_node(slots[slot], is_primary, node_bits)
            roots[node] = _USED
            previous, node, max_steps = node, parents[node], max_steps - 1
        if node == n_nodes:
            parents[previous], roots[previous] = -1, previous
            node = previous
        root, node = roots[node], walk_start
        while roots[node] < 0:
            roots[node] = root
            node = parents[node]
        node = walk_start + 1
    return True
